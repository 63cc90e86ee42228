//! Tells checks that the owner removed from checks that only went missing from the config file.
//!
//! The file lies in the user's checkout, so their git commands and their editor change it too. Everything here is
//! pure. `supervisor::config_guard` supplies the versions of the file.

use super::{ChecksConfig, checks_in};

/// The versions of the project's config file. A file that does not exist is empty here.
#[derive(Default)]
pub struct ConfigVersions {
    pub on_disk: Vec<u8>,
    /// The file as it was last accepted.
    pub last: Vec<u8>,
    pub on_target: Vec<u8>,
    /// The file in the commit that the user has checked out.
    pub on_head: Vec<u8>,
    pub stashes: Vec<StashedVersion>,
}

pub struct StashedVersion {
    pub stashed: Vec<u8>,
    /// The file in the commit on which the stash was made.
    pub base: Vec<u8>,
}

/// Why a file with fewer checks than before cannot be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// It is missing or blank.
    Gone,
    /// It is the beginning of the last one, as after a save that was cut short.
    CutShort,
}

impl ConfigVersions {
    /// The target's checks that the user's checkout lacks, because it is on another branch or on an older commit.
    pub fn checks_only_on_target(&self) -> ChecksConfig {
        checks_in(&self.on_target).without(&checks_in(&self.on_head))
    }

    /// Those of the checks `in_force` that the user has put away with `git stash`.
    pub fn stashed_checks(&self, in_force: &ChecksConfig) -> ChecksConfig {
        let mut stashed = ChecksConfig::default();
        for stash in &self.stashes {
            stashed.add_missing(&checks_in(&stash.stashed).without(&checks_in(&stash.base)));
        }
        in_force.without(&in_force.without(&stashed))
    }

    /// Whether the file is as another branch has it, and that branch lacks some of the target's checks.
    pub fn is_from_another_branch(&self) -> bool {
        self.on_disk == self.on_head && !self.checks_only_on_target().is_empty()
    }

    /// What is wrong with the file on the disk, if it has lost checks. A version that the owner committed on the
    /// target is meant as it is.
    pub fn damage(&self) -> Option<Damage> {
        if self.on_disk.trim_ascii().is_empty() {
            return Some(Damage::Gone);
        }
        let is_beginning = self.on_disk.len() < self.last.len() && self.last.starts_with(&self.on_disk);
        (is_beginning && self.on_disk != self.on_target).then_some(Damage::CutShort)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::CheckLevel;

    const ONE: &[u8] = b"checks.fast = ['lint']\n";
    const TWO: &[u8] = b"checks.fast = ['lint']\nchecks.always = ['test']\n";

    fn names(checks: &ChecksConfig) -> Vec<String> {
        checks.commands(CheckLevel::Gate, None)
    }

    #[test]
    fn another_branch_cannot_take_away_the_targets_checks() {
        let switched =
            ConfigVersions { on_disk: ONE.into(), on_head: ONE.into(), on_target: TWO.into(), ..Default::default() };
        assert_eq!(names(&switched.checks_only_on_target()), ["test"]);
        assert!(switched.is_from_another_branch());

        let edited = ConfigVersions { on_head: TWO.into(), ..switched };
        assert!(edited.checks_only_on_target().is_empty() && !edited.is_from_another_branch());
    }

    #[test]
    fn a_check_that_a_prd_could_replace_is_weaker_than_one_in_always() {
        let on_head = b"checks.fast = ['lint', 'test']\n".into();
        let versions = ConfigVersions { on_head, on_target: TWO.into(), ..Default::default() };
        assert_eq!(versions.checks_only_on_target().always, ["test"]);
    }

    #[test]
    fn a_stash_keeps_only_what_it_took_away_and_what_was_in_force() {
        let stashes = vec![StashedVersion { stashed: TWO.into(), base: ONE.into() }];
        let versions = ConfigVersions { stashes, ..Default::default() };
        assert_eq!(names(&versions.stashed_checks(&checks_in(TWO))), ["test"]);
        assert!(versions.stashed_checks(&checks_in(ONE)).is_empty());
    }

    #[test]
    fn the_beginning_of_the_last_file_is_damaged_unless_it_is_committed() {
        let damage = |on_disk: &[u8], on_target: &[u8]| {
            ConfigVersions {
                on_disk: on_disk.into(),
                on_target: on_target.into(),
                last: TWO.into(),
                ..Default::default()
            }
            .damage()
        };
        assert_eq!(damage(b" \n", b""), Some(Damage::Gone));
        assert_eq!(damage(ONE, TWO), Some(Damage::CutShort));
        assert_eq!(damage(ONE, ONE), None);
        assert_eq!(damage(b"checks.fast = []\n", TWO), None);
    }
}
