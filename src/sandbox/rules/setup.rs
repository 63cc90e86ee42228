//! What setup commands and checks left in the worktree. It is recorded, so that it is never committed.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{roots, stored_path};
use crate::git::worktree::WorktreeStatus;
use crate::patterns::Patterns;
use crate::sandbox::slot_state::StoredSlotState;

/// A folder that holds more of setup's files than this is excluded as a whole.
const MAX_LISTED_FILES: usize = 200;

/// Records the untracked files that `keep` names, after a setup command or a check. Returns whether there
/// were any. If so, the excludes have changed and `status` is out of date.
pub fn record_kept(stored: &mut StoredSlotState, status: &WorktreeStatus, keep: &Patterns) -> bool {
    let kept_files: Vec<&PathBuf> = status.untracked.iter().filter(|file| keep.covers(file, false)).collect();
    if kept_files.is_empty() {
        return false;
    }
    let tracked = tracked_paths(status);
    for file in kept_files {
        let folder = outermost_folder(file, |folder| !tracked.contains(folder) && keep.covers(folder, true));
        stored.kept.insert(stored_path(folder.unwrap_or(file)));
    }
    true
}

/// Records what one setup command added, from the status before it and the status after it.
pub fn record_setup(stored: &mut StoredSlotState, before: &WorktreeStatus, after: &WorktreeStatus) {
    let tracked = tracked_paths(after);
    let mut file_counts: HashMap<&Path, usize> = HashMap::new();
    for folder in after.untracked.iter().flat_map(|file| file.ancestors().skip(1)) {
        *file_counts.entry(folder).or_default() += 1;
    }
    let is_excluded_whole = |folder: &Path| file_counts[folder] > MAX_LISTED_FILES && !tracked.contains(folder);
    for file in &after.untracked {
        if let Some(folder) = outermost_folder(file, is_excluded_whole) {
            stored.setup_outputs.insert(stored_path(folder) + "/");
            stored.setup_roots.insert(stored_path(folder));
        } else {
            stored.setup_outputs.insert(stored_path(file));
            stored.setup_roots.insert(stored_path(file));
        }
    }

    let old: HashSet<&PathBuf> = before.ignored.iter().chain(&before.kept).collect();
    let new = roots(&after.ignored).into_iter().chain(&after.kept).filter(|path| !old.contains(path));
    stored.setup_roots.extend(new.map(|path| stored_path(path)));
    stored.setup_empty_folders.extend(after.empty_folders().iter().map(|folder| stored_path(folder)));
}

/// The files that are not untracked, and the folders above them.
fn tracked_paths(status: &WorktreeStatus) -> HashSet<&Path> {
    let untracked: HashSet<&PathBuf> = status.untracked.iter().collect();
    status.files.iter().filter(|file| !untracked.contains(file)).flat_map(|file| file.ancestors()).collect()
}

/// The highest folder above `file` that `matches`. The worktree itself does not count.
fn outermost_folder(file: &Path, matches: impl Fn(&Path) -> bool) -> Option<&Path> {
    file.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty() && matches(folder)).last()
}

#[cfg(test)]
mod tests {
    use super::super::tests::{names, paths, patterns};
    use super::*;

    fn status(tracked: &str, untracked: &str) -> WorktreeStatus {
        let files = [paths(tracked), paths(untracked)].concat();
        WorktreeStatus { files, untracked: paths(untracked), ..WorktreeStatus::default() }
    }

    fn recorded(before: &WorktreeStatus, after: &WorktreeStatus) -> StoredSlotState {
        let mut stored = StoredSlotState::default();
        record_setup(&mut stored, before, after);
        stored
    }

    fn files_in(folder: &str, count: usize) -> String {
        (0..count).map(|number| format!("{folder}/{number} ")).collect()
    }

    #[test]
    fn a_kept_folder_is_recorded_whole_unless_it_holds_tracked_files() {
        let mut stored = StoredSlotState::default();
        let status = status("src/cache/mod.rs", "web/cache/a/1 web/cache/b src/cache/new notes");
        assert!(record_kept(&mut stored, &status, &patterns("cache")));
        assert_eq!(stored.kept, names("web/cache src/cache/new"));
    }

    #[test]
    fn files_that_are_not_kept_are_not_recorded_as_kept() {
        let mut stored = StoredSlotState::default();
        assert!(!record_kept(&mut stored, &status("cache/tracked", "notes"), &patterns("cache")));
        assert_eq!(stored, StoredSlotState::default());
    }

    #[test]
    fn only_what_the_command_added_belongs_to_setup() {
        let before = WorktreeStatus { ignored: paths("old"), kept: paths("old-cache"), ..status("src/a", "") };
        let after = WorktreeStatus {
            ignored: paths("old old/more deps deps/lib"),
            kept: paths("old-cache cache"),
            folders: paths("src logs logs/today"),
            ..status("src/a", "src/generated")
        };
        let stored = recorded(&before, &after);
        assert_eq!(stored.setup_outputs, names("src/generated"));
        assert_eq!(stored.setup_roots, names("src/generated deps cache"));
        assert_eq!(stored.setup_empty_folders, names("logs logs/today"));
    }

    #[test]
    fn a_folder_of_many_files_is_excluded_whole_unless_it_holds_tracked_files() {
        let empty = WorktreeStatus::default();
        let many = files_in("web/vendor/lib", MAX_LISTED_FILES + 1);
        let stored = recorded(&empty, &status("web/index", &many));
        assert_eq!(stored.setup_outputs, names("web/vendor/"));
        assert_eq!(stored.setup_roots, names("web/vendor"));

        assert_eq!(recorded(&empty, &status("web/vendor/lib/tracked", &many)).setup_outputs, names(&many));
        let few = files_in("vendor", MAX_LISTED_FILES);
        assert_eq!(recorded(&empty, &status("", &few)).setup_outputs, names(&few));
    }
}
