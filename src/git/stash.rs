//! The user's stashes.

use std::fs;

use anyhow::Result;

use super::{Oid, Repo};

pub const STASH_REF: &str = "refs/stash";
const AUTOSTASH_FILES: [&str; 3] = ["rebase-merge/autostash", "rebase-apply/autostash", "MERGE_AUTOSTASH"];
/// Older stashes are not looked at.
const MAX_STASHES: usize = 20;

pub struct Stash {
    /// The commit on which the stash was made.
    pub base: Oid,
    /// The commits that hold the stashed files: the tracked ones and, after `git stash -u`, the untracked ones.
    pub files: Vec<Oid>,
}

/// The newest stashes, and that of a rebase or a merge with `--autostash` that is under way.
pub fn list(repo: &Repo) -> Result<Vec<Stash>> {
    let read_id = |name: &str| fs::read_to_string(repo.git_dir.join(name)).ok()?.parse().ok();
    let mut ids: Vec<Oid> = AUTOSTASH_FILES.into_iter().filter_map(read_id).collect();
    repo.with(|repo| {
        // For a ref without a log, libgit2 would create one.
        if repo.reference_has_log(STASH_REF)? {
            ids.extend(repo.reflog(STASH_REF)?.iter().take(MAX_STASHES).map(|entry| Oid(entry.id_new())));
        }
        let commits = ids.iter().filter_map(|id| repo.find_commit(id.0).ok());
        let stashes = commits.filter_map(|commit| {
            let files = [commit.id()].into_iter().chain(commit.parent_id(2).ok()).map(Oid).collect();
            Some(Stash { base: Oid(commit.parent_id(0).ok()?), files })
        });
        Ok(stashes.collect())
    })
}
