//! What the guard reports.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{one_line, shorten};

const MAX_DETAIL: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[derive(strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Level {
    /// The change makes the tests or the checks weaker.
    Stop,
    /// A reviewer would want to know of it.
    Note,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    TestRemoved,
    TestSkipped,
    AssertionRemoved,
    AssertionLoosened,
    FailureMasked,
    CheckChanged,
    BehaviourChanged,
    ExpectationChanged,
    Suppression,
    DependencyAdded,
    CiChanged,
    TestsProveNothing,
}

impl Kind {
    fn level(self) -> Level {
        match self {
            Self::TestRemoved
            | Self::TestSkipped
            | Self::AssertionRemoved
            | Self::AssertionLoosened
            | Self::FailureMasked
            | Self::CheckChanged
            | Self::BehaviourChanged => Level::Stop,
            Self::ExpectationChanged
            | Self::Suppression
            | Self::DependencyAdded
            | Self::CiChanged
            | Self::TestsProveNothing => Level::Note,
        }
    }
}

/// Findings sort by their level first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub level: Level,
    pub path: String,
    /// From 1. For something that was removed, it is the line before the change.
    pub line: usize,
    pub kind: Kind,
    pub detail: String,
}

impl Finding {
    /// How a finding starts among the remarks of a summary.
    pub const REMARK_PREFIX: &str = "guard: ";

    pub fn new(kind: Kind, path: &str, line: usize, detail: impl AsRef<str>) -> Self {
        let detail = shorten(&one_line(detail.as_ref()), MAX_DETAIL).into_owned();
        Self { level: kind.level(), path: path.to_owned(), line, kind, detail }
    }

    /// What stays the same while lines move. The path of a failed run is a guess from its output, and may not.
    pub fn key(&self) -> (String, String) {
        let path = if self.kind == Kind::BehaviourChanged { "" } else { &self.path };
        (path.to_owned(), self.detail.clone())
    }

    pub fn is_stop(&self) -> bool {
        self.level == Level::Stop
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", one_line(&self.path), self.line, self.detail)
    }
}

/// Code as a finding shows it: short, on one line, and in backticks.
pub(super) fn quote(code: &str) -> String {
    format!("`{}`", shorten(&code.split_whitespace().collect::<Vec<_>>().join(" "), 100))
}

/// Two versions of some code. If they start alike for long, both are shown from shortly before their difference.
pub(super) fn quote_both(old: &str, new: &str) -> (String, String) {
    const MAX_SHARED_WORDS: usize = 6;
    let shared = old.split_whitespace().zip(new.split_whitespace()).take_while(|(one, other)| one == other).count();
    let show = |code: &str| match shared.saturating_sub(MAX_SHARED_WORDS) {
        0 => quote(code),
        skipped => quote(&format!("… {}", code.split_whitespace().skip(skipped).collect::<Vec<_>>().join(" "))),
    };
    (show(old), show(new))
}
