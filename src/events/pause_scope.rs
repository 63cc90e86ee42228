//! What a pause applies to.

use std::cmp::Ordering;
use std::fmt;

use serde::{Deserialize, Serialize};

/// A scope is stored and shown as its name, and sorts by that name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum PauseScope {
    /// The user ran `ralphd pause`.
    Queue,
    /// Setup or a check fails on the target itself.
    Target,
    /// `limits.usd_per_day` is reached.
    Budget,
    /// The container engine, the disk or the remote is unavailable.
    Machine,
    /// The scheduler fails, or cannot start some PRD.
    Scheduler,
    /// The target moves faster than the gate.
    Gate,
    /// A model provider, by its name.
    Provider(String),
}

impl PauseScope {
    /// Whether this kind of pause is saved, and lasts until its time is up or `ralphd resume` lifts it. The other
    /// kinds end with their cause, or with the daemon.
    pub fn is_saved(&self) -> bool {
        matches!(self, Self::Queue | Self::Target | Self::Provider(_))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Queue => "queue",
            Self::Target => "target",
            Self::Budget => "budget",
            Self::Machine => "machine",
            Self::Scheduler => "scheduler",
            Self::Gate => "gate",
            Self::Provider(name) => name,
        }
    }
}

impl From<String> for PauseScope {
    fn from(name: String) -> Self {
        let fixed = [Self::Queue, Self::Target, Self::Budget, Self::Machine, Self::Scheduler, Self::Gate];
        fixed.into_iter().find(|scope| scope.name() == name).unwrap_or(Self::Provider(name))
    }
}

impl From<PauseScope> for String {
    fn from(scope: PauseScope) -> Self {
        scope.name().to_owned()
    }
}

impl fmt::Display for PauseScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Ord for PauseScope {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for PauseScope {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn scopes_are_stored_as_their_names_in_the_order_of_the_names() {
        let json = r#"{"anthropic":1,"budget":2,"machine":3,"openai":4,"queue":5,"target":6}"#;
        let pauses: BTreeMap<PauseScope, u8> = serde_json::from_str(json).unwrap();
        assert_eq!(pauses[&PauseScope::Budget], 2);
        assert_eq!(pauses[&PauseScope::Provider("openai".into())], 4);
        assert_eq!(serde_json::to_string(&pauses).unwrap(), json);
    }
}
