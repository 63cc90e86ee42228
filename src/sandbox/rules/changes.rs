//! What an agent's run changed: which files are its work, which are removed, and whether setup survived.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::{check_outputs, has_trailing_slash, is_within, roots};
use crate::git::worktree::WorktreeStatus;
use crate::sandbox::slot_state::{RunBaseline, StoredSlotState};
use crate::state::{Adjustment, Adjustments};

/// An agent's run whose work is being collected.
pub struct RunInspection<'a> {
    stored: &'a StoredSlotState,
    baseline: &'a RunBaseline,
    /// Every path that was ignored when the run began. It is unknown after a restart.
    ignored_before: Option<&'a HashSet<PathBuf>>,
    frozen: Vec<PathBuf>,
    frozen_set: HashSet<PathBuf>,
}

impl<'a> RunInspection<'a> {
    pub fn new(
        stored: &'a StoredSlotState,
        baseline: &'a RunBaseline,
        ignored_before: Option<&'a HashSet<PathBuf>>,
    ) -> Self {
        let setup_files = stored.setup_outputs.iter().filter(|path| !path.ends_with('/'));
        let mut frozen: Vec<PathBuf> = baseline.hidden.iter().chain(setup_files).map(PathBuf::from).collect();
        frozen.extend_from_slice(&baseline.input_files);
        let frozen_set = frozen.iter().cloned().collect();
        Self { stored, baseline, ignored_before, frozen, frozen_set }
    }

    /// The paths that keep their content from before the run, whatever the agent did to them: the hidden
    /// files, setup's files and the agent's input.
    pub fn frozen(&self) -> &[PathBuf] {
        &self.frozen
    }

    pub fn is_frozen(&self, path: &Path) -> bool {
        self.frozen_set.contains(path)
    }

    /// Whether an untracked path is the agent's work, and so is committed.
    pub fn is_new_work(&self, path: &Path) -> bool {
        // A change to `.gitignore` must not turn what was there before into the agent's work.
        !self.was_ignored(path) && !self.is_frozen(path) && !has_trailing_slash(path)
    }

    fn was_ignored(&self, path: &Path) -> bool {
        match self.ignored_before {
            Some(ignored) => ignored.contains(path),
            None => is_within(path, &self.baseline.ignored_roots),
        }
    }

    /// Decides what the changes outside the agent's commits mean, from the status after the run.
    pub fn classify_changes(&self, status: &WorktreeStatus) -> Changes {
        let setup_roots = &self.stored.setup_roots;
        let ignored_additions = self.ignored_additions(status);
        let expected = setup_roots.iter().filter(|path| !self.baseline.hidden.contains(path));
        let is_exposed = |path: &PathBuf| self.was_ignored(path) && is_within(path, setup_roots);
        Changes {
            expected: expected.map(PathBuf::from).collect(),
            exposes_setup: status.untracked.iter().any(is_exposed),
            adds_to_setup: ignored_additions.iter().any(|path| is_within(path, setup_roots)),
        }
    }

    /// The paths to remove after the run: the agent's ignored additions, and what earlier checks left. The agent may
    /// have changed that, or stopped git from ignoring it. `after_setup` is from [`super::paths_after_setup`].
    pub fn paths_to_remove(&self, status: &WorktreeStatus, after_setup: &HashSet<PathBuf>) -> Vec<PathBuf> {
        // After a restart nothing tells them from setup's files, but the next job cleans the slot anyway.
        if self.ignored_before.is_none() {
            return Vec::new();
        }
        let is_exposed =
            |path: &&PathBuf| self.was_ignored(path) && !after_setup.contains(*path) && !self.is_frozen(path);
        let mut paths = check_outputs(status, after_setup, &self.baseline.input_files);
        paths.extend(status.untracked.iter().filter(is_exposed).cloned());
        paths.extend(self.ignored_additions(status));
        paths
    }

    /// How the branch will differ from what the agent left. `committed` are the paths that its commits changed, and
    /// `normalized` those that are put back because only git changed their line endings.
    pub fn adjustments(&self, status: &WorktreeStatus, committed: &[PathBuf], normalized: &[PathBuf]) -> Adjustments {
        let is_input = |path: &&PathBuf| self.baseline.input_files.contains(path);
        let hidden: HashSet<&Path> = self.baseline.hidden.iter().map(Path::new).collect();
        let written = status.touched.iter().chain(&status.untracked).chain(&status.ignored);
        let rewritten = written.filter(|path| hidden.contains(path.as_path()));
        let discarded = rewritten.chain(committed.iter().filter(|path| self.is_frozen(path)));

        let mut adjustments = Adjustments::default();
        adjustments.add(Adjustment::Added, status.untracked.iter().filter(|path| self.is_new_work(path)));
        let ignored = self.ignored_additions(status);
        adjustments.add(Adjustment::Ignored, ignored.iter().map(|root| innermost_folder(root, &status.ignored)));
        adjustments.add(Adjustment::Discarded, discarded.filter(|path| !is_input(path)));
        adjustments.add(Adjustment::LineEndings, normalized.iter().filter(|path| committed.contains(path)));
        adjustments
    }

    fn ignored_additions(&self, status: &WorktreeStatus) -> Vec<PathBuf> {
        // Without the full list, the agent's files cannot be told from setup's.
        let Some(before) = self.ignored_before else { return Vec::new() };
        let holds_input = |path: &Path| self.baseline.input_files.iter().any(|input| input.starts_with(path));
        let added: Vec<PathBuf> =
            status.ignored.iter().filter(|path| !before.contains(*path) && !holds_input(path)).cloned().collect();
        roots(&added).into_iter().cloned().collect()
    }
}

/// The deepest folder that holds all of `paths` below `root`. If `web` holds only `web/lib`, that name says more.
fn innermost_folder<'a>(root: &'a Path, paths: &'a [PathBuf]) -> &'a Path {
    let inside: Vec<&PathBuf> = paths.iter().filter(|path| path.starts_with(root)).collect();
    let deepest = inside.iter().max_by_key(|path| path.components().count());
    let holds_all = |folder: &&Path| inside.iter().all(|path| path.starts_with(folder) || folder.starts_with(path));
    let folder = deepest.and_then(|path| path.ancestors().skip(1).find(holds_all));
    folder.filter(|folder| folder.starts_with(root)).unwrap_or(root)
}

pub struct Changes {
    /// Setup's paths that must still exist after [`RunInspection::paths_to_remove`] are gone.
    pub expected: Vec<PathBuf>,
    /// Whether a file of setup's is no longer ignored. The next checkout removes such a file.
    exposes_setup: bool,
    /// Whether the agent added an ignored path inside a folder that setup made.
    adds_to_setup: bool,
}

/// The state of what setup made, after an agent's run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetupCondition {
    Intact,
    /// The agent's additions were removed from a folder that setup made.
    Disturbed,
    /// Something that setup made is gone. Call [`StoredSlotState::forget_setup`].
    Lost,
}

impl Changes {
    /// `is_any_missing` tells whether any of the `expected` paths is gone.
    pub fn setup_condition(&self, is_any_missing: bool) -> SetupCondition {
        if is_any_missing || self.exposes_setup {
            SetupCondition::Lost
        } else if self.adds_to_setup {
            SetupCondition::Disturbed
        } else {
            SetupCondition::Intact
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{names, oid, paths};
    use super::*;

    const IGNORED_BEFORE: &str = "deps deps/lib generated local.cfg old.log";

    /// Calls `test` on a run after a setup that made `deps/`, `generated`, `local.cfg` and `vendor/`.
    fn with_run<T>(after_restart: bool, test: impl FnOnce(&RunInspection<'_>) -> T) -> T {
        let stored = StoredSlotState {
            setup_outputs: names("generated vendor/"),
            setup_roots: names("deps generated local.cfg vendor"),
            ..StoredSlotState::default()
        };
        let baseline = RunBaseline {
            commit: oid(1),
            files: oid(1),
            target: oid(2),
            hidden: vec![".env".into(), "local.cfg".into()],
            input_files: paths(".ralph/prd.json"),
            ignored_roots: names("deps generated local.cfg old.log"),
            gitlinks: Vec::new(),
        };
        let ignored = paths(IGNORED_BEFORE).into_iter().collect();
        test(&RunInspection::new(&stored, &baseline, (!after_restart).then_some(&ignored)))
    }

    fn classify(after_restart: bool, untracked: &str, newly_ignored: &str) -> Changes {
        let ignored = [paths(IGNORED_BEFORE), paths(newly_ignored)].concat();
        let status = WorktreeStatus { untracked: paths(untracked), ignored, ..WorktreeStatus::default() };
        with_run(after_restart, |run| run.classify_changes(&status))
    }

    fn to_remove(after_restart: bool, newly_ignored: &str) -> Vec<PathBuf> {
        let ignored = [paths(IGNORED_BEFORE), paths(newly_ignored)].concat();
        let status = WorktreeStatus { ignored, ..WorktreeStatus::default() };
        let after_setup = paths(IGNORED_BEFORE).into_iter().collect();
        let removed = with_run(after_restart, |run| run.paths_to_remove(&status, &after_setup));
        std::collections::BTreeSet::from_iter(removed).into_iter().collect()
    }

    fn new_work(after_restart: bool, untracked: &str) -> Vec<PathBuf> {
        with_run(after_restart, |run| paths(untracked).into_iter().filter(|path| run.is_new_work(path)).collect())
    }

    #[test]
    fn hidden_files_setups_files_and_the_input_are_frozen() {
        with_run(false, |run| assert_eq!(run.frozen(), paths(".env local.cfg generated .ralph/prd.json")));
    }

    #[test]
    fn only_files_that_are_new_and_not_frozen_are_the_agents_work() {
        let untracked = "src/new .env generated .ralph/prd.json old.log deps/lib deps/new nested/";
        assert_eq!(new_work(false, untracked), paths("src/new deps/new"));
        assert_eq!(new_work(true, untracked), paths("src/new"), "after a restart, only the roots are known");
    }

    #[test]
    fn a_dropped_folder_is_named_where_its_files_are() {
        let ignored = paths("a.log out out/a out/b out/b/c web web/lib web/lib/api.js");
        let names = ["a.log", "out", "web"].map(|root| innermost_folder(Path::new(root), &ignored).to_owned());
        assert_eq!(names.to_vec(), paths("a.log out web/lib"));
    }

    #[test]
    fn ignored_additions_are_removed_but_the_input_is_not() {
        let changes = classify(false, "src/new", "out out/a.o .ralph .ralph/prd.json .ralph/scratch");
        assert_eq!(to_remove(false, "out out/a.o .ralph .ralph/prd.json .ralph/scratch"), paths(".ralph/scratch out"));
        assert_eq!(changes.setup_condition(false), SetupCondition::Intact);
    }

    #[test]
    fn nothing_is_removed_after_a_restart() {
        let changes = classify(true, "", "out deps/new");
        assert_eq!(to_remove(true, "out deps/new"), paths(""));
        assert_eq!(changes.setup_condition(false), SetupCondition::Intact);
    }

    #[test]
    fn an_addition_to_one_of_setups_folders_disturbs_setup() {
        assert_eq!(classify(false, "", "deps/new").setup_condition(false), SetupCondition::Disturbed);
    }

    #[test]
    fn setup_is_lost_if_one_of_its_paths_is_gone_and_was_not_hidden() {
        let changes = classify(false, "", "deps/new");
        assert_eq!(changes.expected, paths("deps generated vendor"));
        assert_eq!(changes.setup_condition(true), SetupCondition::Lost);
    }

    #[test]
    fn setup_is_lost_if_one_of_its_files_is_no_longer_ignored() {
        for after_restart in [false, true] {
            assert_eq!(classify(after_restart, "deps/lib", "").setup_condition(false), SetupCondition::Lost);
            assert_eq!(classify(after_restart, "old.log", "").setup_condition(false), SetupCondition::Intact);
        }
    }
}
