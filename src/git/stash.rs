//! The user's stashes.

use anyhow::Result;

use super::{Oid, Repo};

pub const STASH_REF: &str = "refs/stash";
/// Older stashes are not looked at.
const MAX_STASHES: usize = 20;

pub struct Stash {
    /// The commit on which the stash was made.
    pub base: Oid,
    /// The commits that hold the stashed files: the tracked ones and, after `git stash -u`, the untracked ones.
    pub files: Vec<Oid>,
}

/// The newest stashes.
pub fn list(repo: &Repo) -> Result<Vec<Stash>> {
    repo.with(|repo| {
        // For a ref without a log, libgit2 would create one.
        if !repo.reference_has_log(STASH_REF)? {
            return Ok(Vec::new());
        }
        let log = repo.reflog(STASH_REF)?;
        let commits = log.iter().take(MAX_STASHES).filter_map(|entry| repo.find_commit(entry.id_new()).ok());
        let stashes = commits.filter_map(|commit| {
            let files = [commit.id()].into_iter().chain(commit.parent_id(2).ok()).map(Oid).collect();
            Some(Stash { base: Oid(commit.parent_id(0).ok()?), files })
        });
        Ok(stashes.collect())
    })
}
