//! Finds the line by which an agent says that it is done, such as `<promise>DONE</promise>`.
//!
//! Models decorate that line in many ways. They also mention it when they are not done. So any doubt gives a near
//! miss, which costs one more run.

use std::sync::LazyLock;

use regex::Regex;

use crate::text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Given,
    /// The message has the line, but in a place where it may only be talked about.
    NearMiss,
    Absent,
}

/// Words with which a text denies, postpones or only reports something.
static DOUBT: LazyLock<Regex> = LazyLock::new(|| {
    let words = "not|cannot|never|unable|yet|until|once|when|if|unless|before|after|will|would|should|must|instead|but\
        |however|still|next|remaining|remains?|left|todo|incomplete|unfinished|failing|blocked|says?|asks?|told|example\
        |fails?|failed|broken|open|pending|more|needs?|partly|partial|partially";
    text::pattern(&format!(r"(?i)\b({words})\b|n['’]t\b|['’]ll\b"))
});

/// Ways to say that nothing is left. They have words of doubt, but mean the opposite.
static NOTHING_LEFT: LazyLock<Regex> = LazyLock::new(|| {
    let phrase = r"(?i)\b(nothing|no(?: \w+){0,2}) (?:is |are )?(left|remaining|remains?|open|more|pending)\b";
    text::pattern(phrase)
});

fn has_doubt(text: &str) -> bool {
    DOUBT.is_match(&NOTHING_LEFT.replace_all(text, ""))
}

pub fn find(message: &str, sentinel: &str) -> Promise {
    let Some(found) = pattern(sentinel).and_then(|pattern| pattern.find_iter(message).last()) else {
        return Promise::Absent;
    };
    let (earlier, before) = split_last_line(&message[..found.start()]);
    let (after, later) = message[found.end()..].split_once('\n').unwrap_or((&message[found.end()..], ""));
    let is_fence = |line: &str| line.trim_start().starts_with("```");
    let is_fenced = earlier.lines().filter(|line| is_fence(line)).count() % 2 == 1;
    let line_above = earlier.lines().rfind(|line| !line.trim().is_empty() && !is_fence(line)).unwrap_or_default();
    let summary = format!("{after}\n{later}");
    let has_summary = summary.contains(char::is_alphanumeric);

    let before = before.trim_matches(is_decoration);
    let starts_sentence = before.is_empty() || (before.ends_with(['.', '!']) && !has_doubt(before));
    let after = after.trim_matches(is_decoration);
    let ends_sentence = after.is_empty() || after.starts_with(['.', '!']);
    let line_above = line_above.trim_matches(is_decoration);
    let is_quoted = if has_summary {
        let follows_sentence = line_above.is_empty() || line_above.ends_with(['.', '!']);
        is_fenced || !follows_sentence || has_doubt(line_above) || has_doubt(&summary)
    } else {
        line_above.ends_with(':') && has_doubt(line_above)
    };
    if starts_sentence && ends_sentence && !is_quoted { Promise::Given } else { Promise::NearMiss }
}

fn split_last_line(text: &str) -> (&str, &str) {
    text.rsplit_once('\n').unwrap_or(("", text))
}

/// A tag may have spaces inside it, and any case. A bare word may not.
fn pattern(sentinel: &str) -> Option<Regex> {
    let pattern = match sentinel.strip_prefix("<promise>").and_then(|rest| rest.strip_suffix("</promise>")) {
        Some(text) => {
            let words: Vec<String> = text.split_whitespace().map(regex::escape).collect();
            format!(r"(?i)<\s*promise\s*>\s*{}[.!]?\s*<\s*/\s*promise\s*>", words.join(r"\s+"))
        }
        None => regex::escape(sentinel),
    };
    Regex::new(&pattern).ok()
}

/// Quotation marks, `>` and the `~` that strikes text out are no decorations.
fn is_decoration(c: char) -> bool {
    c.is_whitespace() || "*_`#✅✓✔🎉\u{fe0f}".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DONE: &str = "<promise>DONE</promise>";

    #[test]
    fn the_usual_decorations_count() {
        for message in [
            "It did not need much.\n @\r\n\n",
            "**@**",
            "`@`",
            "Done.\n```xml\n@\n```",
            "@.",
            "✅ @",
            "Everything is finished. @",
            "No tasks are open! **@**",
            "Nothing left to do. @",
            "There are no more tasks remaining. @",
            "Status:\n@",
            "@\n\nI added the flag and its tests.",
            "<promise> done </promise>",
            "<PROMISE>\nDONE\n</PROMISE>",
        ] {
            assert_eq!(find(&message.replace('@', DONE), DONE), Promise::Given, "{message}");
        }
        assert_eq!(find("**RALPH_COMPLETE**", "RALPH_COMPLETE"), Promise::Given);
    }

    #[test]
    fn a_negated_or_quoted_promise_is_a_near_miss() {
        for message in [
            "I will say @",
            "I can't print @.",
            "This is not finished. @",
            "Not @",
            "\"@\"",
            "> @",
            "~~@~~",
            "@ is what I print at the end.",
            "@\nbut not yet",
            "@\nTwo items are still open.",
            "I cannot honestly say:\n\n@",
            "The prompt asks for this line:\n```\n@\n```",
            "```\n@\n```\nThat is the format.",
            "@?",
            "The task ends with\n@\nSo I am leaving it out.",
            "@\nTwo tests fail.",
        ] {
            assert_eq!(find(&message.replace('@', DONE), DONE), Promise::NearMiss, "{message}");
        }
        for message in ["NOT_RALPH_COMPLETE", "RALPH_COMPLETE_SOON"] {
            assert_eq!(find(message, "RALPH_COMPLETE"), Promise::NearMiss, "{message}");
        }
        assert_eq!(find("<promise>NOT DONE</promise>", DONE), Promise::Absent);
    }
}
