//! Recognises a commit after a rebase has given it a new id.

use anyhow::Result;
use git2::{Commit, Repository, Sort};
use serde::{Deserialize, Serialize};

use super::trees::differing_paths;
use super::{Oid, Repo};
use crate::text;

/// A commit's two dates can come from machines whose clocks differ.
const CLOCK_MARGIN_SECONDS: i64 = 24 * 60 * 60;

/// What a rebase keeps of a commit, even if it meets a conflict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommitFingerprint {
    author_time: i64,
    /// A digest of the subject and of the paths that the commit changes.
    digest: String,
}

impl CommitFingerprint {
    /// The fingerprint of the newest commit on the first-parent line of `head` that a rebase would keep.
    pub fn of_last_change(repo: &Repo, head: Oid) -> Result<Option<Self>> {
        repo.with(|repo| {
            let mut commit = repo.find_commit(head.0)?;
            loop {
                if let Some(fingerprint) = Self::of(repo, &commit)? {
                    return Ok(Some(fingerprint));
                }
                let Some(parent) = commit.parents().next() else { return Ok(None) };
                commit = parent;
            }
        })
    }

    /// Merges and empty commits have none, because a rebase drops them.
    fn of(repo: &Repository, commit: &Commit<'_>) -> Result<Option<Self>> {
        if commit.parent_count() != 1 {
            return Ok(None);
        }
        let paths = differing_paths(repo, Some(&commit.parent(0)?.tree()?), &commit.tree()?)?;
        if paths.is_empty() {
            return Ok(None);
        }
        let names = paths.iter().map(|path| path.as_os_str().as_encoded_bytes());
        let digest = text::digest(commit.summary_bytes().into_iter().chain(names));
        Ok(Some(Self { author_time: commit.author().when().seconds(), digest }))
    }

    /// Whether the history of `tip` has a commit with this fingerprint.
    pub fn is_in(&self, repo: &Repo, tip: Oid) -> Result<bool> {
        repo.with(|repo| {
            let mut walk = repo.revwalk()?;
            walk.set_sorting(Sort::NONE)?;
            walk.push(tip.0)?;
            for id in walk {
                let commit = repo.find_commit(id?)?;
                if commit.time().seconds() < self.author_time.saturating_sub(CLOCK_MARGIN_SECONDS) {
                    break;
                }
                let has_same_time = commit.author().when().seconds() == self.author_time;
                if has_same_time && Self::of(repo, &commit)?.as_ref() == Some(self) {
                    return Ok(true);
                }
            }
            Ok(false)
        })
    }
}
