//! How much changed between two commits.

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

    pub fn first_parent(&self, commit: Oid) -> Result<Option<Oid>> {
        self.with(|repo| Ok(repo.find_commit(commit.0)?.parent_ids().next().map(Oid)))
    }

    pub fn diffstat(&self, from: Oid, to: Oid) -> Result<Vec<FileChange>> {
        self.with(|repo| {
            let (old, new) = (repo.find_commit(from.0)?.tree()?, repo.find_commit(to.0)?.tree()?);
            let diff = repo.diff_tree_to_tree(Some(&old), Some(&new), None)?;
            let mut changes = Vec::new();
            for (index, delta) in diff.deltas().enumerate() {
                let path = String::from_utf8_lossy(delta.new_file().path_bytes().unwrap_or_default()).into_owned();
                let patch = Patch::from_diff(&diff, index)?.filter(|patch| !patch.delta().flags().is_binary());
                let stats = patch.map(|patch| patch.line_stats()).transpose()?;
                changes.push(FileChange { path, lines: stats.map(|(_, added, removed)| (added, removed)) });
            }
            Ok(changes)
        })
    }
}
