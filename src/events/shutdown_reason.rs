//! Why a daemon stopped.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A reason is stored and shown as the same text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ShutdownReason {
    /// The user asked the daemon to finish the running PRDs and then stop.
    Drained,
    /// With `--once`, no more PRDs could start.
    NothingToDo,
    /// With `--once`, a provider refused the credentials.
    NoAccess,
    Signal,
    /// A reason that a later release wrote.
    Other(String),
}

impl ShutdownReason {
    fn as_str(&self) -> &str {
        match self {
            Self::Drained => "drained",
            Self::NothingToDo => "nothing more to do",
            Self::NoAccess => "the provider refuses the credentials",
            Self::Signal => "by a signal",
            Self::Other(text) => text,
        }
    }
}

impl From<String> for ShutdownReason {
    fn from(text: String) -> Self {
        let known = [Self::Drained, Self::NothingToDo, Self::NoAccess, Self::Signal];
        known.into_iter().find(|reason| reason.as_str() == text).unwrap_or(Self::Other(text))
    }
}

impl From<ShutdownReason> for String {
    fn from(reason: ShutdownReason) -> Self {
        reason.as_str().to_owned()
    }
}

impl fmt::Display for ShutdownReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::ShutdownReason::{self, Drained, NoAccess, NothingToDo, Other, Signal};

    #[test]
    fn reasons_are_stored_as_their_text_and_an_unknown_one_still_loads() {
        let json = r#"["drained","nothing more to do","the provider refuses the credentials","by a signal","new"]"#;
        let reasons: Vec<ShutdownReason> = serde_json::from_str(json).unwrap();
        assert_eq!(reasons, [Drained, NothingToDo, NoAccess, Signal, Other("new".into())]);
        assert_eq!(serde_json::to_string(&reasons).unwrap(), json);
    }
}
