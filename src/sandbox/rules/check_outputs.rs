//! What checks left in ignored paths. A fresh clone has none of it, so it is removed before another tree is checked.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::roots;
use crate::git::worktree::WorktreeStatus;

/// Every path that is there after a setup command, and is not tracked. No check has made any of them.
pub fn paths_after_setup(status: &WorktreeStatus) -> HashSet<PathBuf> {
    let untracked = status.untracked.iter().flat_map(|file| file.ancestors()).map(Path::to_owned);
    status.ignored.iter().chain(&status.folders).cloned().chain(untracked).collect()
}

/// The roots of the ignored paths that setup did not make. A folder that holds a kept path stays, as does one that
/// holds any of `needed`.
pub fn check_outputs(status: &WorktreeStatus, after_setup: &HashSet<PathBuf>, needed: &[PathBuf]) -> Vec<PathBuf> {
    let staying: HashSet<&Path> = status.kept.iter().chain(needed).flat_map(|path| path.ancestors()).collect();
    let is_output = |path: &&PathBuf| !after_setup.contains(*path) && !staying.contains(path.as_path());
    let outputs: Vec<PathBuf> = status.ignored.iter().filter(is_output).cloned().collect();
    roots(&outputs).into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(names: &str) -> Vec<PathBuf> {
        names.split(' ').map(PathBuf::from).collect()
    }

    #[test]
    fn what_a_check_added_goes_even_from_a_folder_that_setup_made() {
        let setup = WorktreeStatus { ignored: paths("deps deps/a"), untracked: paths("gen/x"), ..Default::default() };
        let later = WorktreeStatus {
            ignored: paths("deps deps/a deps/b gen gen/x out out/c build build/log"),
            kept: paths("build/cache"),
            ..Default::default()
        };
        assert_eq!(check_outputs(&later, &paths_after_setup(&setup), &[]), paths("deps/b out build/log"));
    }
}
