//! The worktree rules: what is kept, removed, hidden from an agent and committed.
//!
//! Each rule is a pure function of a [`WorktreeStatus`](crate::git::worktree::WorktreeStatus) and the
//! slot's state. The back ends only read the status and carry out the result, so a worktree on this disk
//! and one in a pod follow the same rules, and the tests here cover both.

mod changes;
mod check_outputs;
mod clean;
mod excludes;
mod hiding;
mod home;
mod setup;

use std::collections::{BTreeSet, HashSet};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub use changes::{RunInspection, SetupCondition};
pub use check_outputs::{check_outputs, paths_after_setup};
pub use clean::plan_clean;
pub use excludes::IgnoreRules;
pub use hiding::{HidingInput, is_hidden_from_agents, is_shown, plan_hiding};
pub use home::{HomeFile, home_files};
pub use setup::{record_kept, record_setup};

/// A path in the form that the slot's stored state uses.
pub fn stored_path(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Whether git listed `path` as a folder. Git does so for a nested repository.
pub fn has_trailing_slash(path: &Path) -> bool {
    path.as_os_str().as_bytes().ends_with(b"/")
}

/// Those of `paths` whose parent folder is not among them.
fn roots(paths: &[PathBuf]) -> Vec<&PathBuf> {
    let all: HashSet<&Path> = paths.iter().map(PathBuf::as_path).collect();
    paths.iter().filter(|path| path.parent().is_none_or(|parent| !all.contains(parent))).collect()
}

/// Whether `path` is one of `roots`, or is inside one.
fn is_within(path: &Path, roots: &BTreeSet<String>) -> bool {
    path.ancestors().any(|ancestor| roots.contains(ancestor.to_string_lossy().as_ref()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Oid;
    use crate::patterns::Patterns;

    pub fn paths(words: &str) -> Vec<PathBuf> {
        words.split_whitespace().map(PathBuf::from).collect()
    }

    pub fn names(words: &str) -> BTreeSet<String> {
        words.split_whitespace().map(String::from).collect()
    }

    pub fn patterns(words: &str) -> Patterns {
        Patterns::new(&words.split_whitespace().collect::<Vec<_>>()).unwrap()
    }

    pub fn oid(digit: u8) -> Oid {
        digit.to_string().repeat(40).parse().unwrap()
    }

    #[test]
    fn a_root_stands_for_all_that_is_inside_it() {
        assert_eq!(roots(&paths("a a/b a/b/c ab src/x.o")), paths("a ab src/x.o").iter().collect::<Vec<_>>());
        assert!(is_within(Path::new("a"), &names("a")));
        assert!(is_within(Path::new("a/b/c"), &names("a")));
        assert!(!is_within(Path::new("ab"), &names("a")));
    }
}
