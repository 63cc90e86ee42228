//! Helpers for text: encodings, short forms for messages, and making untrusted text safe to show.

use std::borrow::Cow;
use std::iter::Peekable;
use std::str::Chars;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use regex::Regex;
use sha2::{Digest, Sha256};

/// The text of a file that a person saved: UTF-8, or the encoding that its byte order mark names.
pub fn decode(bytes: &[u8]) -> Decoded<'_> {
    let (text, _, is_damaged) = UTF_8.decode(bytes);
    Decoded { text, is_damaged }
}

pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    /// Whether some bytes were not valid, and were replaced.
    pub is_damaged: bool,
}

/// Encodes `text` as UTF-16 if `encoding` says so, and otherwise as UTF-8. It adds no byte order mark.
pub fn encode(text: &str, encoding: &'static Encoding) -> Vec<u8> {
    // `encoding_rs` reads UTF-16, but does not write it.
    if encoding == UTF_16LE {
        text.encode_utf16().flat_map(u16::to_le_bytes).collect()
    } else if encoding == UTF_16BE {
        text.encode_utf16().flat_map(u16::to_be_bytes).collect()
    } else {
        text.as_bytes().to_vec()
    }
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
            '\x1b' => skip_escape_sequence(&mut chars),
            '\r' if chars.peek() == Some(&'\n') => {}
            '\r' | '\n' | '\u{85}' | '\u{2028}' | '\u{2029}' => out.push('\n'),
            c if c == '\t' || !is_hidden(c) => out.push(c),
            _ => {}
        }
    }
    Cow::Owned(out)
}

/// Skips what follows an escape character, if that is a CSI sequence (such as a colour) or an OSC sequence
/// (such as a window title).
fn skip_escape_sequence(chars: &mut Peekable<Chars>) {
    match chars.next_if(|c| matches!(c, '[' | ']')) {
        Some('[') => {
            while chars.next_if(|c| (' '..='?').contains(c)).is_some() {}
            chars.next_if(|c| ('@'..='~').contains(c));
        }
        Some(_) => {
            while chars.next_if(|c| !c.is_control()).is_some() {}
            let terminator = chars.next_if_eq(&'\x1b');
            if terminator.is_some() {
                chars.next_if_eq(&'\\');
            }
        }
        None => {}
    }
}

/// Whether `c` is a control character, a Unicode line break, or an override that reorders what a reader sees.
fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Writes each character that [`plain`] would remove as an escape. A person who reviews code has to see them.
pub fn visible(line: &str) -> String {
    let show = |c: char| if is_hidden(c) && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    line.chars().map(show).collect()
}

/// [`plain`] text on a single line, so that it cannot pass for a line that ralphd wrote.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_hidden) {
        return Cow::Borrowed(text);
    }
    let plain = plain(text);
    let parts: Vec<&str> = plain.split(['\n', '\t']).map(str::trim).filter(|part| !part.is_empty()).collect();
    Cow::Owned(parts.join(" "))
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

/// The line and the column, both from 1, of the character that follows `before`.
pub fn position_after(before: &str) -> (usize, usize) {
    let line = before.matches('\n').count() + 1;
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    (line, column)
}

/// Lists at most `max` items, as in "a, b, c and 4 more".
pub fn some_of<T: AsRef<str>>(items: &[T], max: usize) -> String {
    let shown: Vec<&str> = items.iter().take(max).map(AsRef::as_ref).collect();
    match items.len().saturating_sub(max) {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A number with its noun, as in "1 story" and "2 stories".
pub fn count(n: usize, one: &str, many: &str) -> String {
    format!("{n} {}", if n == 1 { one } else { many })
}

/// A short form of `time`, such as "0.4s", "42s", "3m 05s" or "2h 07m".
pub fn duration(time: Duration) -> String {
    match time.as_secs() {
        0..10 => format!("{:.1}s", time.as_secs_f64()),
        s @ 10..60 => format!("{s}s"),
        s @ 60..3600 => format!("{}m {:02}s", s / 60, s % 60),
        s => format!("{}h {:02}m", s / 3600, s % 3600 / 60),
    }
}

/// Quotes `word` as one word for `sh`. NUL characters cannot be quoted, so they are left out.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_else(|_| Cow::Owned(shell_word(&word.replace('\0', "")).into_owned()))
}

/// Compiles a regular expression that is a constant of the program.
pub fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("the pattern is valid")
}

/// 32 hex digits that nobody can guess.
pub fn random_token() -> Result<String, getrandom::Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)?;
    Ok(format!("{:032x}", u128::from_be_bytes(bytes)))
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

/// The candidate of which `word` is most likely a misspelling.
pub fn closest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const MIN_SIMILARITY: f64 = 0.75;
    const SUBSTRING_SIMILARITY: f64 = 0.85;
    let word = word.to_lowercase();
    let similarity = |candidate: &str| {
        let score = strsim::jaro_winkler(&word, candidate);
        let is_substring = candidate.len() > 3 && word.contains(candidate);
        if is_substring { score.max(SUBSTRING_SIMILARITY) } else { score }
    };
    candidates
        .into_iter()
        .map(|candidate| (similarity(candidate), candidate))
        .filter(|(score, _)| *score > MIN_SIMILARITY)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// A size such as "12 MiB" or "1.5 GiB".
pub fn size(bytes: u64) -> String {
    if bytes >= 1 << 30 {
        format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30))
    } else {
        format!("{} MiB", bytes.div_ceil(1 << 20))
    }
}

/// `text` with its first letter in upper case.
pub fn capitalize(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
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
