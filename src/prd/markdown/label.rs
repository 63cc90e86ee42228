//! The id or number that a story's title starts with.

use std::sync::LazyLock;

use regex::Regex;

use crate::prd::words::fold;
use crate::text::pattern;

#[derive(Default)]
pub struct Label<'a> {
    /// The kind of label: `us` for `US-001`, `task` for `Task 3`, and empty for `3.`. It is `None` without a label.
    pub family: Option<String>,
    /// A name that stays the same when stories move, such as `US-001` or `#7`.
    pub id: Option<&'a str>,
    /// A position such as `3` or `2.1`. It cannot be an id, because people renumber their stories.
    pub number: Option<&'a str>,
    pub title: String,
}

impl<'a> Label<'a> {
    pub fn id_or_number(&self) -> Option<&'a str> {
        self.id.or(self.number)
    }
}

static LABEL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ (?: \x1b\[[0-9;]*m | [^0-9\#\pL] )* (?:
            (?: (?i:user\ +story|story|task|feature) :?\ +)?
            (?<id> (?<prefix> [A-Z]{1,8} ) [0-9]{0,2} (?:-[A-Z]{1,8})? -[0-9]+(?:\.[0-9]+)*[a-z]?
              | (?<short> US|T|S ) [0-9]+(?:\.[0-9]+)*[a-z]? | \#[0-9]+ )
          | (?<word> (?i:user\ +story|story|task|iteration|ticket|feature|step|phase|stage|milestone|item|issue) )
            (?: \ +\#? (?<nth> [0-9]+(?:\.[0-9]+)*[a-z]? ) | \ +(?<letter> [A-Z][0-9]* ): | : )
          | (?<number> [0-9]{1,4}(?:\.[0-9]+)+ | [0-9]{1,4}[.):] )
        ) (?: [\]*_.:)]* (?:\s+|$|[–—]) (?:[-–—:]\s+)? )",
    )
});

pub fn of(text: &str) -> Label<'_> {
    // `UTF-8` and `SHA-256` look like ids, but are part of the title.
    let is_standard = |found: &regex::Captures| {
        let prefix = found.name("prefix").map(|prefix| prefix.as_str());
        matches!(prefix, Some("UTF" | "SHA" | "ISO" | "RFC" | "AES" | "GPT"))
    };
    let Some(found) = LABEL.captures(text).filter(|found| !is_standard(found)) else {
        return Label { title: tidy(text), ..Label::default() };
    };
    let part = |name| found.name(name).map(|part| part.as_str());
    let rest = tidy(&text[found[0].len()..]);
    let number = part("nth").or(part("letter")).or(part("number"));
    Label {
        family: Some(fold(part("prefix").or(part("short")).or(part("word")).unwrap_or_default())),
        id: part("id"),
        number: number.map(|number| number.trim_end_matches(['.', ')', ':'])),
        title: if rest.is_empty() { tidy(text) } else { rest },
    }
}

/// `title` on one line and without emphasis, because removing a label may leave half a pair of `**`.
fn tidy(title: &str) -> String {
    crate::text::plain(title).replace("**", "").replace("~~", "").split_whitespace().collect::<Vec<_>>().join(" ")
}
