//! Holds green work for its owner, where the config asks for that. An approval is for one change.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::config::Approval;
use crate::error::Problem;
use crate::git::{Merge, Oid};
use crate::guard::Finding;
use crate::job::Job;
use crate::job::exit::JobExit;
use crate::patterns::Patterns;
use crate::queue::summary::Delivery;
use crate::state::{BlockCause, GuardState};
use crate::text::{shell_word, some_of};
use crate::workflow::undo;

pub(super) enum ApprovalReason {
    Always,
    Paths(Vec<String>),
    /// It is no longer what the owner approved.
    Changed,
    /// It is still what the owner rejected.
    Unchanged,
    /// An agent has changed it since the owner rejected it.
    Revised,
}

impl Job {
    /// Why the owner has to approve the branch at `head`, if they have to.
    pub(super) fn approval_reason(&self, head: Oid, base: Oid) -> Result<Option<ApprovalReason>> {
        let (repo, merge) = (&self.context.repo, &self.config.merge);
        let is_wanted = merge.approval == Approval::Always || self.record.must_land() || self.record.rejected.is_some();
        if !is_wanted && merge.approval_paths.is_empty() || self.is_approved(head, base)? {
            return Ok(None);
        }
        let mut paths = BTreeSet::from_iter(repo.changed_paths(repo.merge_base(head, base)?.unwrap_or(base), head)?);
        // A merge follows the files that the target has moved.
        if let Merge::Clean { tree } = repo.merge(base, head, base)? {
            paths.extend(repo.changed_paths(base, tree)?);
        }
        let patterns = Patterns::new(&merge.approval_paths)?;
        let named = paths.iter().filter(|path| patterns.covers(path, false));
        let named: Vec<String> = named.map(|path| path.to_string_lossy().into_owned()).collect();
        Ok(match self.record.approved {
            _ if !is_wanted && named.is_empty() => None,
            Some(_) => Some(ApprovalReason::Changed),
            None if self.record.rejected == Some(head) => Some(ApprovalReason::Unchanged),
            None if self.record.rejected.is_some() => Some(ApprovalReason::Revised),
            None if named.is_empty() => Some(ApprovalReason::Always),
            None => Some(ApprovalReason::Paths(named)),
        })
    }

    /// Whether `head` makes the same change to `base` as the commit that the owner approved.
    pub(super) fn is_approved(&self, head: Oid, base: Oid) -> Result<bool> {
        let repo = &self.context.repo;
        let Some(approved) = self.record.approved else { return Ok(false) };
        if approved == head || !repo.has_commit(approved)? {
            return Ok(approved == head);
        }
        Ok(match (repo.merge(base, approved, base)?, repo.merge(base, head, base)?) {
            (Merge::Clean { tree: seen }, Merge::Clean { tree }) => seen == tree,
            _ => false,
        })
    }

    /// Whether the owner approved the findings together with the branch. An undo removes the tests that came with the
    /// work, and a delivered branch was shown with its findings.
    pub(super) fn has_accepted(&self, state: &GuardState, head: Oid, base: Oid) -> Result<bool> {
        let shown: Vec<_> =
            self.record.reopened.iter().flat_map(|it| &it.delivered.findings).map(Finding::key).collect();
        let are_known = undo::undone_by(&self.prd).is_some() || state.stops().all(|stop| shown.contains(&stop.key()));
        Ok(are_known && self.is_approved(head, base)?)
    }

    /// Saves what the owner is shown while the branch waits.
    pub(super) fn keep_for_owner(&mut self, head: Oid) -> Result<()> {
        self.record.held = Some(self.summary(Delivery::Branch, Some(head)));
        self.save()
    }

    pub(super) fn hold_for_approval(&mut self, head: Oid, reason: &ApprovalReason) -> Result<JobExit> {
        self.record.approved = None;
        self.keep_for_owner(head)?;
        let slug = shell_word(self.entry.slug());
        let hint = format!(
            "It has passed the gate. Read it with `ralphd show {slug}` and `ralphd diff {slug}`. Then run `ralphd approve {slug}`, or \
             `ralphd reject {slug} --note TEXT`. A retry only checks it again."
        );
        let cause = match reason {
            ApprovalReason::Always => "it needs your approval".to_owned(),
            ApprovalReason::Unchanged => {
                "it needs your approval, and has not changed since you sent it back".to_owned()
            }
            ApprovalReason::Revised => {
                "an agent has worked on your note, and the result needs your approval".to_owned()
            }
            ApprovalReason::Paths(paths) => format!("it needs your approval, because it changes {}", some_of(paths, 5)),
            ApprovalReason::Changed => {
                "it needs your approval, because it has changed since you approved it".to_owned()
            }
        };
        let problem = Problem::new(cause, hint);
        Ok(JobExit::Block(problem, Some(BlockCause::Approval)))
    }
}
