//! Builds a worktree's status from the lists of paths that git printed in the pod.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::payload::Reply;
use crate::git::worktree::WorktreeStatus;
use crate::patterns::Patterns;
use crate::sandbox::rules::has_trailing_slash;

/// Reads the reply to `list_status` in `sidecar.sh`. `tracked` are the files in the index.
///
/// `touched` and `missing` stay empty, because git compares the tracked files in the pod. `folders` has
/// only the empty folders and their parents, and only after `list_empty_folders`.
pub fn read_status(reply: &Reply, tracked: Vec<PathBuf>, keep: &Patterns) -> WorktreeStatus {
    let is_kept = |path: &PathBuf| keep.covers(&without_trailing_slash(path), has_trailing_slash(path));
    let is_not_top = |path: &&Path| !path.as_os_str().is_empty();
    let untracked = reply.paths("untracked");

    // Git also lists a folder that holds nothing but kept paths, so the list is matched again here.
    let named = reply.paths("kept").into_iter().filter(is_kept).map(|path| without_trailing_slash(&path));
    // What git does not ignore is source code, whatever its name.
    let sources: HashSet<&Path> = untracked.iter().flat_map(|path| path.ancestors()).collect();
    let kept: Vec<PathBuf> = named.filter(|path| !sources.contains(path.as_path())).collect();

    let files: Vec<PathBuf> = tracked.into_iter().chain(untracked.iter().cloned()).collect();
    // Git lists only files. A folder counts as ignored if everything in it is ignored.
    let not_ignored: HashSet<&Path> = files.iter().chain(&kept).flat_map(|path| path.ancestors()).collect();
    let unkept = reply.paths("unkept");
    let candidates = unkept.iter().filter(|path| !is_kept(path)).flat_map(|path| path.ancestors()).filter(is_not_top);
    let ignored: BTreeSet<PathBuf> =
        candidates.filter(|path| !not_ignored.contains(path)).map(without_trailing_slash).collect();

    let empty = reply.paths("empty");
    let folders = empty.iter().filter(|path| !keep.covers(path, true)).flat_map(|path| path.ancestors());
    let folders: BTreeSet<PathBuf> = folders.filter(is_not_top).map(without_trailing_slash).collect();

    WorktreeStatus {
        untracked,
        ignored: ignored.into_iter().collect(),
        kept,
        folders: folders.into_iter().collect(),
        files,
        ..WorktreeStatus::default()
    }
}

fn without_trailing_slash(path: &Path) -> PathBuf {
    path.components().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(words: &str) -> Vec<PathBuf> {
        words.split_whitespace().map(PathBuf::from).collect()
    }

    #[test]
    fn gits_lists_become_the_same_status_as_for_a_local_worktree() {
        let reply = Reply::of_lists(&[
            ("untracked", "notes src/cache/new.rs"),
            ("kept", "cache/ src/cache/ web/ web/cache/"),
            ("unkept", "notes out/deep/a.o src/a.o ../outside"),
            ("empty", "./logs/today ./cache/empty"),
        ]);
        let status = read_status(&reply, paths("src/a.rs"), &Patterns::new(&["cache"]).unwrap());
        assert_eq!(status.untracked, paths("notes src/cache/new.rs"));
        assert_eq!(status.kept, paths("cache web/cache"));
        assert_eq!(status.ignored, paths("out out/deep out/deep/a.o src/a.o"));
        assert_eq!(status.empty_folders(), paths("logs logs/today"));
    }
}
