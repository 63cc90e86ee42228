//! Which checks apply.

use super::ChecksConfig;

/// How much of the project's checks a tree has to pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CheckLevel {
    /// After a story: `checks.fast`.
    Story,
    /// After a story that is a checkpoint: `checks.full` too.
    Checkpoint,
    /// Before landing: `checks.always` too.
    Gate,
}

impl ChecksConfig {
    /// The commands to run at `level`, in order. A PRD's own `qualityChecks` command replaces
    /// `fast` and `full`, but never `always`.
    pub(crate) fn commands(&self, level: CheckLevel, prd_command: Option<&str>) -> Vec<String> {
        let mut commands = match (prd_command, level) {
            (Some(command), _) => vec![command.to_owned()],
            (None, CheckLevel::Story) => self.fast.clone(),
            (None, CheckLevel::Checkpoint | CheckLevel::Gate) => [self.fast.as_slice(), &self.full].concat(),
        };
        if level == CheckLevel::Gate {
            commands.extend_from_slice(&self.always);
        }
        commands
    }

    /// These checks, without those that `other` has too. A check of `always` must be there in `other`, because a
    /// PRD can replace the other two lists.
    pub(crate) fn without(&self, other: &Self) -> Self {
        let theirs = other.commands(CheckLevel::Gate, None);
        let mut rest = self.clone();
        rest.fast.retain(|command| !theirs.contains(command));
        rest.full.retain(|command| !theirs.contains(command));
        rest.always.retain(|command| !other.always.contains(command));
        rest
    }

    /// Adds those checks of `other` that these lack, and returns their commands.
    pub(crate) fn add_missing(&mut self, other: &Self) -> Vec<String> {
        let missing = other.without(self);
        self.fast.extend_from_slice(&missing.fast);
        self.full.extend_from_slice(&missing.full);
        self.always.extend_from_slice(&missing.always);
        missing.commands(CheckLevel::Gate, None)
    }

    /// Whether the project has no checks at any level.
    pub(crate) fn is_empty(&self) -> bool {
        self.commands(CheckLevel::Gate, None).is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::CheckLevel::{Checkpoint, Gate, Story};
    use super::*;

    fn checks() -> ChecksConfig {
        let one = |command: &str| vec![command.to_owned()];
        ChecksConfig { fast: one("fast"), full: one("full"), always: one("always"), ..ChecksConfig::default() }
    }

    #[test]
    fn each_level_adds_to_the_one_before() {
        assert_eq!(checks().commands(Story, None), ["fast"]);
        assert_eq!(checks().commands(Checkpoint, None), ["fast", "full"]);
        assert_eq!(checks().commands(Gate, None), ["fast", "full", "always"]);
    }

    #[test]
    fn a_prd_replaces_every_check_but_always() {
        assert_eq!(checks().commands(Story, Some("own")), ["own"]);
        assert_eq!(checks().commands(Checkpoint, Some("own")), ["own"]);
        assert_eq!(checks().commands(Gate, Some("own")), ["own", "always"]);
    }

    #[test]
    fn a_check_at_the_gate_alone_still_counts_as_one() {
        assert!(ChecksConfig::default().is_empty());
        assert!(!ChecksConfig { always: checks().always, ..ChecksConfig::default() }.is_empty());
    }
}
