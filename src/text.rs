//! Other people's text, made safe and short enough to show.

use std::borrow::Cow;
use std::time::Duration;

use sha2::{Digest, Sha256};

/// The text of a file that a person saved: UTF-8, or the encoding that its byte order mark names.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    Decoded { text, is_damaged }
}

pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Whether some bytes were not valid, and were replaced.
    pub is_damaged: bool,
}

/// Removes terminal escapes and control characters, keeping line breaks and tabs.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.chars().any(|c| is_hidden(c) && c != '\n' && c != '\t') {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\x1b' if chars.next_if_eq(&'[').is_some() => {
                while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
                chars.next_if(|c| ('@'..='~').contains(c));
            }
            '\x1b' if chars.next_if_eq(&']').is_some() => {
                while chars.next_if(|c| !c.is_control()).is_some() {}
                if chars.next_if_eq(&'\x1b').is_some() {
                    chars.next_if_eq(&'\\');
                }
            }
            '\r' if chars.peek() == Some(&'\n') => {}
            '\r' | '\n' | '\u{85}' | '\u{2028}' | '\u{2029}' => out.push('\n'),
            c if c == '\t' || !is_hidden(c) => out.push(c),
            _ => {}
        }
    }
    Cow::Owned(out)
}

/// Controls, Unicode line breaks, and the overrides that reorder what a reader sees.
fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// [`plain`] text on a single line, so that it cannot pose as a line of ours.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return Cow::Borrowed(text);
    }
    let plain = plain(text);
    let parts: Vec<&str> = plain.split(['\n', '\t']).map(str::trim).collect();
    Cow::Owned(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" "))
}

/// At most `max` characters, with an ellipsis where some were cut.
pub fn shorten(text: &str, max: usize) -> Cow<'_, str> {
    if text.len() <= max || text.chars().nth(max).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.chars().take(max.saturating_sub(1)).chain(['…']).collect())
}

/// The last `max` bytes or slightly fewer, starting on a character.
pub fn tail(text: &str, max: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max))..]
}

/// "a, b, c and 4 more".
pub fn some_of<T: AsRef<str>>(items: &[T], max: usize) -> String {
    let shown: Vec<&str> = items.iter().take(max).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(max) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// "1 story", "2 stories".
pub fn count(n: usize, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}

/// "0.4s", "42s", "3m 05s", "2h 07m".
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s => format!("{}h {:02}m", s / 3600, s % 3600 / 60),
    }
}

/// One word for `sh`, whatever it holds.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_else(|_| Cow::Owned(shell_word(&word.replace('\0', "")).into_owned()))
}

/// A stable digest of several parts, as 32 hex digits.
pub fn digest<T: AsRef<[u8]>>(parts: impl IntoIterator<Item = T>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.as_ref().len() as u64).to_le_bytes());
        hasher.update(part);
    }
    hasher.finalize().iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}

/// The candidate that `word` is most likely a slip for.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| {
            let contained = candidate.len() > 3 && word.contains(candidate);
            let likeness = strsim::jaro_winkler(&word, candidate);
            (if contained { likeness.max(0.85) } else { likeness }, candidate)
        })
        .filter(|(likeness, _)| *likeness > 0.75)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_breaks_cannot_forge_a_line() {
        let forged = "ok\x1b[2J\x1b]0;title\x07\r\n12:00:00 [ralphd] landed\u{2028}x\u{9b}\u{202e}";
        assert_eq!(one_line(forged), "ok 12:00:00 [ralphd] landed x");
        assert_eq!(plain("a\x1b[31mb\x1b[0m\n\tc"), "ab\n\tc");
    }

    #[test]
    fn cutting_respects_characters() {
        assert_eq!(shorten("日本語のテキスト", 4), "日本語…");
        assert_eq!(shorten("日本語", 3), "日本語");
        assert_eq!(tail("日本語", 4), "語");
    }
}
