//! What is kept about a PRD's work once it has passed the gate.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::account::{Account, Concern};
use crate::config::MergeMode;
use crate::git::{Change, CommitFingerprint, FileChange, Oid, Repo, Reverts};
use crate::guard::{Finding, Kind};
use crate::usage::Usage;

/// How a finished PRD's work was delivered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Delivery {
    #[serde(rename = "landed")]
    Landed,
    #[serde(rename = "merged by hand")]
    MergedByHand,
    #[serde(rename = "pull request")]
    PullRequest,
    #[serde(rename = "branch")]
    Branch,
    #[serde(rename = "nothing to do")]
    NothingToDo,
    /// The result is [`Summary::document`].
    #[serde(rename = "written")]
    Written,
}

/// The content of `summary.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Summary {
    pub slug: String,
    pub result: Delivery,
    /// The commit on the target.
    pub commit: Option<Oid>,
    pub target: String,
    pub branch: String,
    /// The branch's tip.
    pub head: Option<Oid>,
    /// The commit from which the branch's own change is counted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<Oid>,
    /// The branch's tip that the owner approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Oid>,
    /// The last commit that people have pushed to the branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pushed: Option<Oid>,
    /// The PRD on whose branch this one is built.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prerequisite: Option<Prerequisite>,
    /// Finds the branch's work in a target that was rebased.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<CommitFingerprint>,
    pub pull_request: Option<String>,
    #[serde(default, skip_serializing_if = "Following::is_empty")]
    pub following: Following,
    /// The file that `prd` or `convert` wrote.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub document: Option<String>,
    /// The commands that passed at the gate.
    pub checks: Vec<String>,
    /// What a reader should know, such as "unchecked".
    pub remarks: Vec<String>,
    /// All that the guard found. The remarks have the first few.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    #[serde(flatten)]
    pub account: Account,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FileChange>,
    pub stories: usize,
    pub iterations: u32,
    pub started: Timestamp,
    pub finished: Timestamp,
    #[serde(flatten)]
    pub usage: Usage,
}

/// A PRD whose work is not in the target yet, and on which another one builds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Prerequisite {
    pub slug: String,
    pub branch: String,
    pub head: Oid,
    /// How it was handed in. It is `None` while it waits in the queue.
    pub delivery: Option<Delivery>,
}

impl Prerequisite {
    /// Whether a branch on top of this one may be handed in now. That must publish nothing that is held back.
    pub fn allows_delivery(&self, mode: MergeMode) -> bool {
        matches!((mode, self.delivery), (MergeMode::Branch, Some(_)) | (MergeMode::Pr, Some(Delivery::PullRequest)))
    }
}

/// What has happened to a pull request since it was opened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Following {
    /// How often it was given back to a job.
    pub rounds: u32,
    /// The comments, failures and conflicts that have had their round.
    pub handled: BTreeSet<String>,
    pub ending: Option<PullEnding>,
    pub merge_commit: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PullEnding {
    Merged,
    Closed,
}

impl Following {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Summary {
    pub fn concerns(&self) -> Vec<Concern> {
        self.account.concerns(&self.findings, &self.remarks)
    }

    /// Whether a check passes only because the branch has changed the tests.
    pub fn fails_old_tests(&self) -> bool {
        self.findings.iter().any(|finding| finding.kind == Kind::BehaviourChanged)
    }

    /// The PRD's own change. It is `None` if there is none, or if `git gc` has removed its commits.
    pub fn change(&self, repo: &Repo) -> Result<Option<Change>> {
        if let Some(to) = self.commit
            && repo.has_commit(to)?
        {
            return Ok(repo.first_parent(to)?.map(|from| Change { from, to }));
        }
        let Some(to) = self.head.filter(|head| repo.has_commit(*head).unwrap_or(false)) else { return Ok(None) };
        let from = match (self.base, repo.newest_tip(&self.target)?) {
            (Some(base), _) => Some(base),
            (None, Some(target)) => repo.merge_base(to, target)?,
            (None, None) => None,
        };
        Ok(from.filter(|from| *from != to).map(|from| Change { from, to }))
    }

    /// Whether the work is on a branch or in a pull request, where it waits for a person.
    pub fn is_open(&self, repo: &Repo) -> Result<bool> {
        if !matches!(self.result, Delivery::Branch | Delivery::PullRequest) || self.following.ending.is_some() {
            return Ok(false);
        }
        let (Some(head), Some(target)) = (self.head, repo.newest_tip(&self.target)?) else { return Ok(false) };
        Ok(repo.tip(&self.branch)?.is_some() && !repo.has_landed(target, head)?)
    }

    /// Whether `target` has had the work, and has it no longer.
    pub fn is_undone(&self, repo: &Repo, target: Oid, reverts: &mut Reverts) -> Result<bool> {
        let mut changes = Vec::from_iter(self.change(repo)?);
        // After GitHub's squash, a revert names a commit that ralphd did not make.
        if let Some(to) = self.following.merge_commit
            && repo.has_commit(to)?
        {
            changes.extend(repo.first_parent(to)?.map(|from| Change { from, to }));
        }
        for change in changes {
            if reverts.is_undone(repo, target, change)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
