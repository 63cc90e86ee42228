//! What the next agent is told about the run before it.

use std::fmt;

use serde::{Deserialize, Serialize};

/// This is a part of the stored format, so it never changes.
const FAILED_COMMAND_PREFIX: &str = "Run by the supervisor, ";
const FAILED_RUN: &str = "The last agent run failed. Its work so far is committed on this branch.";

/// A record stores each of these as text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum Feedback {
    /// A setup command or a check failed. The text names it and has the end of its output.
    FailedCommand(String),
    /// The last agent crashed or timed out.
    FailedRun,
    Note(String),
}

impl fmt::Display for Feedback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FailedCommand(details) => write!(f, "ralphd found that {details}"),
            Self::FailedRun => f.write_str(FAILED_RUN),
            Self::Note(text) => f.write_str(text),
        }
    }
}

impl From<Feedback> for String {
    fn from(feedback: Feedback) -> Self {
        match feedback {
            Feedback::FailedCommand(details) => format!("{FAILED_COMMAND_PREFIX}{details}"),
            other => other.to_string(),
        }
    }
}

impl From<String> for Feedback {
    fn from(text: String) -> Self {
        if let Some(details) = text.strip_prefix(FAILED_COMMAND_PREFIX) {
            Self::FailedCommand(details.to_owned())
        } else if text == FAILED_RUN {
            Self::FailedRun
        } else {
            Self::Note(text)
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn feedback_is_stored_as_text() {
        let stored = json!([
            "Run by the supervisor, the check `false` failed (exit 1).",
            "The last agent run failed. Its work so far is committed on this branch.",
            "The last agent left a stash.",
        ]);
        let typed = vec![
            Feedback::FailedCommand("the check `false` failed (exit 1).".into()),
            Feedback::FailedRun,
            Feedback::Note("The last agent left a stash.".into()),
        ];
        assert_eq!(serde_json::to_value(&typed).unwrap(), stored);
        assert_eq!(serde_json::from_value::<Vec<Feedback>>(stored).unwrap(), typed);
    }
}
