//! The ways in which a branch differs from what its agents left. Each is named to the next agent, and in the summary.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::text::some_of;

const MAX_NAMED: usize = 20;
/// The most paths of one kind that a record holds.
const MAX_STORED: usize = 200;

/// Tools make these wherever they run, and they never hold an agent's work.
const CACHES: [&str; 6] = ["__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".eslintcache", ".DS_Store"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Adjustment {
    /// A new file that the agent did not commit was committed for it.
    Added,
    /// A new path that git ignores was removed.
    Ignored,
    /// A change to a hidden file, or a commit of a file that setup made, was undone.
    Discarded,
    /// A file that git had only given other line endings was put back.
    LineEndings,
    /// A change to `.ralph/` or to `loop.never_touch` was undone.
    Protected,
    /// A file was empty or half written after an interrupted run. If a commit had its content, that was put back.
    Emptied,
    /// A change inside a submodule was undone, or a pin to a commit that the user does not have.
    Submodule,
}

impl Adjustment {
    /// A line for the log and for the summary.
    pub fn describe(self, paths: &BTreeSet<String>) -> String {
        let what = match self {
            Self::Added => "committed files that the agent created and left uncommitted",
            Self::Ignored => "removed git-ignored files that the agent created",
            Self::Discarded => "dropped changes to files that agents may not see or commit",
            Self::LineEndings => "dropped changes that only git made to line endings",
            Self::Protected => "dropped changes to protected paths",
            Self::Emptied => "restored the committed version of files that an interrupted run left half-written",
            Self::Submodule => "dropped changes to submodules",
        };
        format!("{what}: {}", names(paths))
    }

    /// What the next agent is told.
    pub fn advice(self, paths: &BTreeSet<String>) -> String {
        let advice = match self {
            Self::Added => {
                "The last agent left these new files uncommitted, so ralphd committed them. If one is build \
                 output or a temporary file, remove it with `git rm`"
            }
            Self::Ignored => {
                "Git ignores these new paths, so they were removed after the last run. If one belongs in the \
                 project, write it again and commit it with `git add -f`, or fix .gitignore"
            }
            Self::Discarded => {
                "Changes to these files were dropped, because they are hidden from agents or made by setup. If your \
                 task needs such a change, say so in your notes. The owner can allow a .env file with agent.env_files"
            }
            Self::LineEndings => {
                "Git changed only the line endings of these files, so they were restored. To change line endings on \
                 purpose, convert the file itself"
            }
            Self::Protected => "Changes to these protected paths were undone; do not change them",
            Self::Emptied => {
                "The last run was interrupted, and left these files empty or half written. They now have their last \
                 committed content, if there is any. Check whether they need to be written again"
            }
            Self::Submodule => {
                "A submodule is another repository, so these changes were dropped. Solve the task outside it, or say \
                 in your notes what the submodule needs"
            }
        };
        format!("{advice}: {}", names(paths))
    }
}

fn names(paths: &BTreeSet<String>) -> String {
    some_of(&Vec::from_iter(paths), MAX_NAMED)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Adjustments(BTreeMap<Adjustment, BTreeSet<String>>);

impl Adjustments {
    pub fn add<P: AsRef<Path>>(&mut self, kind: Adjustment, paths: impl IntoIterator<Item = P>) {
        for path in paths {
            let path = path.as_ref();
            if kind != Adjustment::Ignored || !CACHES.iter().any(|cache| path.ends_with(cache)) {
                self.0.entry(kind).or_default().insert(path.to_string_lossy().into_owned());
            }
        }
    }

    /// Makes `kind` the one thing that has happened to `paths`.
    pub fn replace_paths(&mut self, kind: Adjustment, paths: &[PathBuf]) {
        for names in self.0.values_mut() {
            names.retain(|name| !paths.iter().any(|path| path == Path::new(name)));
        }
        self.add(kind, paths);
    }

    pub fn iter(&self) -> impl Iterator<Item = (Adjustment, &BTreeSet<String>)> {
        self.0.iter().filter(|(_, paths)| !paths.is_empty()).map(|(kind, paths)| (*kind, paths))
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    /// Adds the adjustments of one more run. An earlier one no longer holds if that run `changed` its path.
    pub fn update(&mut self, changed: &[PathBuf], later: &Self) {
        for kind in [Adjustment::Added, Adjustment::Ignored, Adjustment::Emptied] {
            if let Some(paths) = self.0.get_mut(&kind) {
                paths.retain(|path| !changed.iter().any(|file| file.starts_with(path)));
            }
        }
        for (kind, paths) in later.iter() {
            let stored = self.0.entry(kind).or_default();
            let room = MAX_STORED.saturating_sub(stored.len());
            stored.extend(paths.iter().take(room).cloned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines(adjustments: &Adjustments) -> Vec<String> {
        adjustments.iter().map(|(kind, paths)| kind.describe(paths)).collect()
    }

    #[test]
    fn a_tools_cache_is_not_worth_a_word() {
        let mut adjustments = Adjustments::default();
        adjustments.add(Adjustment::Ignored, ["src/__pycache__", ".pytest_cache"]);
        assert!(adjustments.is_empty());
        adjustments.add(Adjustment::Added, ["src/__pycache__"]);
        assert!(!adjustments.is_empty());
    }

    #[test]
    fn a_path_that_a_later_agent_dealt_with_is_forgotten() {
        let mut all = Adjustments::default();
        all.add(Adjustment::Ignored, ["web/lib", "dist"]);
        all.add(Adjustment::Added, ["a.out"]);
        let mut later = Adjustments::default();
        later.add(Adjustment::Added, ["b.out"]);
        all.update(&["web/lib/api.js".into(), "a.out".into(), "b.out".into()], &later);
        assert_eq!(
            lines(&all),
            [
                "committed files that the agent created and left uncommitted: b.out",
                "removed git-ignored files that the agent created: dist"
            ]
        );
    }
}
