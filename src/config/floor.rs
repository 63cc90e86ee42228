//! The floor is the set of checks that apply whatever the config file says at the moment. The rules here tell a
//! check that the owner removed from one that only went missing from the file.
//!
//! The file lies in the user's checkout, so their git commands and their editor change it too. Everything here is
//! pure. `supervisor::config_guard` supplies the versions of the file.

use super::load::settings_in;
use super::{Approval, ChecksConfig, MergeConfig, checks_in, never_touch_in};

/// The versions of the project's config file. A file that does not exist is empty here.
#[derive(Default)]
pub struct ConfigVersions {
    pub on_disk: Vec<u8>,
    /// The file as it was last accepted.
    pub last: Vec<u8>,
    pub on_target: Vec<u8>,
    /// The file in the commit that the user has checked out.
    pub on_head: Vec<u8>,
    /// The file in the user's index, if it is there.
    pub staged: Option<Vec<u8>>,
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
    /// It ends in the middle of the last one, as after a save that was cut short.
    CutShort,
}

impl ConfigVersions {
    /// The target's checks that the user's checkout lacks, because it is on another branch or on an older commit.
    pub fn checks_only_on_target(&self) -> ChecksConfig {
        let on_target = checks_in(&self.on_target);
        let mut lacking = on_target.without(&checks_in(&self.on_head));
        lacking.add_missing(&on_target.without(&checks_in(self.staged_or_on_head())));
        lacking
    }

    /// The same for the patterns of `loop.never_touch`.
    pub fn never_touch_only_on_target(&self) -> Vec<String> {
        let on_head = never_touch_in(&self.on_head);
        let staged = never_touch_in(self.staged_or_on_head());
        let is_lacking = |pattern: &String| !on_head.contains(pattern) || !staged.contains(pattern);
        never_touch_in(&self.on_target).into_iter().filter(is_lacking).collect()
    }

    /// Adds to `merge` the approvals that the target asks for, and the user's checkout does not.
    pub fn keep_approvals_of_target(&self, merge: &mut MergeConfig) {
        let on_target = settings_in(&self.on_target).merge;
        let own = [&self.on_head, self.staged_or_on_head()].map(|version| settings_in(version).merge);
        if on_target.approval == Approval::Always && own.iter().any(|own| own.approval != Approval::Always) {
            merge.approval = Approval::Always;
        }
        for pattern in on_target.approval_paths {
            let is_lacking = own.iter().any(|own| !own.approval_paths.contains(&pattern));
            if is_lacking && !merge.approval_paths.contains(&pattern) {
                merge.approval_paths.push(pattern);
            }
        }
    }

    /// A `git switch` that fails at its last step leaves the other branch's files staged, and HEAD where it was.
    fn staged_or_on_head(&self) -> &[u8] {
        self.staged.as_deref().unwrap_or(&self.on_head)
    }

    /// Those of the checks `in_force` that the user has put away with `git stash`.
    pub fn stashed_checks(&self, in_force: &ChecksConfig) -> ChecksConfig {
        let mut stashed = ChecksConfig::default();
        for stash in &self.stashes {
            stashed.add_missing(&checks_in(&stash.stashed).without(&checks_in(&stash.base)));
        }
        let not_stashed = in_force.without(&stashed);
        in_force.without(&not_stashed)
    }

    /// Whether the file is as another branch or an older commit has it, and not as the target has it.
    pub fn is_from_another_branch(&self) -> bool {
        self.on_disk == self.on_head && self.on_head != self.on_target
    }

    /// What is wrong with the file on the disk, if it has lost checks. A version that the owner committed on the
    /// target is meant as it is.
    pub fn damage(&self) -> Option<Damage> {
        if self.on_disk.trim_ascii().is_empty() {
            return Some(Damage::Gone);
        }
        (self.ends_early() && self.on_disk != self.on_target).then_some(Damage::CutShort)
    }

    /// Whether the file stops where the last one went on. The save may also have changed an earlier line.
    fn ends_early(&self) -> bool {
        let is_beginning = self.on_disk.len() < self.last.len() && self.last.starts_with(&self.on_disk);
        let Some(final_line) = lines(&self.on_disk).last() else { return is_beginning };
        let old_lines: Vec<&[u8]> = lines(&self.last).collect();
        is_beginning
            || (old_lines.last() != Some(&final_line) && old_lines.iter().any(|old| old.starts_with(final_line)))
    }
}

/// The lines that are not blank.
fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty())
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
        assert_eq!(damage(b"workers = 3\nchecks.fast = ['lint']\n", TWO), Some(Damage::CutShort));
        assert_eq!(damage(b"checks.always = ['test']\n", TWO), None);
        assert_eq!(damage(b"checks.fast = ['lint']\n# on purpose\n", TWO), None);
    }
}
