//! What changed between two commits.

use anyhow::Result;
use git2::Patch;

use super::{Oid, Repo};

#[derive(Clone, Debug)]
pub struct FileChange {
    pub path: String,
    /// Lines added and removed; `None` for a binary file.
    pub lines: Option<(usize, usize)>,
}

impl Repo {
    /// The patch between two commits. None of the user's diff programs runs.
    pub fn diff(&self, from: Oid, to: Oid) -> Result<String> {
        let flags = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];
        self.git().args(flags).args([from.to_string(), to.to_string()]).text()
    }

    pub fn diffstat(&self, from: Oid, to: Oid) -> Result<Vec<FileChange>> {
        self.with(|repo| {
            let old = repo.find_commit(from.0)?.tree()?;
            let new = repo.find_commit(to.0)?.tree()?;
            let diff = repo.diff_tree_to_tree(Some(&old), Some(&new), None)?;
            let mut changes = Vec::new();
            for (index, delta) in diff.deltas().enumerate() {
                let path = String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default()).into_owned();
                let lines = match Patch::from_diff(&diff, index)? {
                    Some(patch) if !patch.delta().flags().is_binary() => {
                        let (_context, added, removed) = patch.line_stats()?;
                        Some((added, removed))
                    }
                    _ => None,
                };
                changes.push(FileChange { path, lines });
            }
            Ok(changes)
        })
    }
}
