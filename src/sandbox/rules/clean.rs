//! What survives when a slot is cleaned for a new job.

use std::path::{Path, PathBuf};

use super::roots;
use crate::git::worktree::WorktreeStatus;
use crate::patterns::Patterns;
use crate::sandbox::slot_state::StoredSlotState;

pub struct WorktreeCleanPlan {
    /// The slot's state after the clean. Store it before removing anything.
    pub stored: StoredSlotState,
    /// The files and folders to remove. Remove all empty folders afterwards.
    pub remove: Vec<PathBuf>,
    /// Whether anything of an earlier setup is left. If not, remove the slot's home folder too.
    pub is_warm: bool,
}

/// Plans [`Sandbox::clean`](crate::sandbox::Sandbox::clean). `is_missing` tells whether one of the
/// `setup_roots` is gone from the worktree.
pub fn plan_clean(
    status: &WorktreeStatus,
    before: &StoredSlotState,
    keep: &Patterns,
    cold: bool,
    is_missing: impl Fn(&Path) -> bool,
) -> WorktreeCleanPlan {
    let mut remove = status.untracked.clone();
    remove.extend(roots(&status.ignored).into_iter().cloned());
    let mut stored = StoredSlotState::default();
    if cold {
        remove.extend_from_slice(&status.kept);
        return WorktreeCleanPlan { stored, remove, is_warm: false };
    }

    let is_still_kept = |path: &&String| status.kept.iter().any(|kept| kept == Path::new(path));
    stored.kept = before.kept.iter().filter(is_still_kept).cloned().collect();

    let kept_roots: Vec<&String> =
        before.setup_roots.iter().filter(|path| keep.covers(Path::new(path), true)).collect();
    let has_lost_a_root = kept_roots.iter().any(|path| is_missing(Path::new(path)));
    // Setup need not run again if it made nothing in the worktree, or if its kept folders are all still there.
    let is_setup_intact = !has_lost_a_root && (before.setup_roots.is_empty() || !status.kept.is_empty());
    if is_setup_intact {
        stored.stamps.clone_from(&before.stamps);
        stored.setup_empty_folders.clone_from(&before.setup_empty_folders);
        stored.setup_roots = kept_roots.into_iter().cloned().collect();
    }
    let is_warm = !status.kept.is_empty() || !stored.stamps.is_empty();
    WorktreeCleanPlan { stored, remove, is_warm }
}

#[cfg(test)]
mod tests {
    use super::super::tests::{names, paths, patterns};
    use super::*;

    fn after_setup(roots: &str) -> StoredSlotState {
        StoredSlotState {
            stamps: [("install".to_owned(), "digest".to_owned())].into(),
            setup_outputs: names("generated"),
            setup_roots: names(roots),
            setup_empty_folders: names("logs"),
            ..StoredSlotState::default()
        }
    }

    fn status(kept: &str) -> WorktreeStatus {
        WorktreeStatus {
            untracked: paths("notes"),
            ignored: paths("out out/a.o generated"),
            kept: paths(kept),
            ..WorktreeStatus::default()
        }
    }

    #[test]
    fn kept_paths_and_their_stamps_survive_and_all_else_goes() {
        let before = after_setup("deps generated");
        let plan = plan_clean(&status("deps"), &before, &patterns("deps"), false, |_| false);
        assert_eq!(plan.remove, paths("notes out generated"));
        assert_eq!(plan.stored, StoredSlotState { setup_outputs: names(""), setup_roots: names("deps"), ..before });
        assert!(plan.is_warm);
    }

    #[test]
    fn a_cold_clean_keeps_nothing() {
        let before = StoredSlotState { kept: names("deps"), ..after_setup("deps") };
        let plan = plan_clean(&status("deps"), &before, &patterns("deps"), true, |_| false);
        assert_eq!(plan.remove, paths("notes out generated deps"));
        assert_eq!(plan.stored, StoredSlotState::default());
        assert!(!plan.is_warm);
    }

    #[test]
    fn setup_runs_again_if_one_of_its_kept_paths_is_gone() {
        let is_missing = |path: &Path| path == Path::new("cache");
        let plan = plan_clean(&status("deps"), &after_setup("deps cache"), &patterns("deps cache"), false, is_missing);
        assert_eq!(plan.stored, StoredSlotState::default());
        assert!(plan.is_warm, "the other kept path is still there");
    }

    #[test]
    fn a_missing_path_that_is_not_kept_changes_nothing() {
        let is_missing = |path: &Path| path == Path::new("out");
        let plan = plan_clean(&status("deps"), &after_setup("deps out"), &patterns("deps"), false, is_missing);
        assert!(!plan.stored.stamps.is_empty());
    }

    #[test]
    fn with_nothing_kept_setup_counts_only_if_it_made_nothing_in_the_worktree() {
        let inside = plan_clean(&status(""), &after_setup("out"), &patterns(""), false, |_| false);
        assert!(inside.stored.stamps.is_empty() && !inside.is_warm);
        let outside = plan_clean(&status(""), &after_setup(""), &patterns(""), false, |_| false);
        assert!(!outside.stored.stamps.is_empty() && outside.is_warm);
    }

    #[test]
    fn a_kept_path_that_is_gone_is_no_longer_excluded() {
        let before = StoredSlotState { kept: names("a/cache b/cache"), ..StoredSlotState::default() };
        let plan = plan_clean(&status("a/cache"), &before, &patterns("cache"), false, |_| false);
        assert_eq!(plan.stored.kept, names("a/cache"));
    }
}
