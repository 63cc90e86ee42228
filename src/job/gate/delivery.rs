//! Where a green branch goes: onto the target, into a pull request, or nowhere.

use anyhow::Result;

use crate::config::{CheckLevel, MergeMode};
use crate::error::{Problem, Unavailable, is_transient};
use crate::failpoint;
use crate::git::remote::Pushed;
use crate::git::{CommitFingerprint, Oid, branch_ref};
use crate::job::exit::{JobExit, StepResult};
use crate::job::{Context, Job, finish};
use crate::landing::Landing;
use crate::landing::message::LandingMessage;
use crate::queue::archive::{Delivery, Summary};
use crate::state::{APPROVED, BlockCause};

impl Job {
    /// Moves the target from `base` to `commit`. Returns `None` if the target is no longer at `base`.
    pub(super) async fn land(&mut self, base: Oid, commit: Oid, head: Oid) -> StepResult<Option<Summary>> {
        self.workspace.ensure_can_run(&self.cancel)?;
        let mut summary = Summary { commit: Some(commit), ..self.summary(Delivery::Landed, Some(head)) };
        if self.merge_mode() == MergeMode::Squash {
            summary.fingerprint = CommitFingerprint::of_last_change(&self.context.repo, commit)?;
        }
        // The record is saved first, so that after a crash the next job can tell whether this commit landed.
        self.record.landing = Some(summary.clone());
        self.save()?;
        match self.context.target.land(base, commit).await {
            Ok(Landing::Landed { remark }) => {
                if let Some(remark) = remark {
                    self.events.warn(remark);
                }
                Ok(Some(summary))
            }
            Ok(Landing::Raced) => Ok(None),
            Ok(Landing::Refused(reason)) => Err(push_refused(&reason)),
            Ok(Landing::Unwritable(reason)) => {
                Err(JobExit::block(reason, "Fix the problem that git reports. The branch has passed the gate."))
            }
            Ok(Landing::Obstructed { reason, from }) => Err(obstructed(reason, from, commit)),
            Err(error) if self.context.target.remote.is_some() => Err(self.remote_failed(&error)),
            Err(error) => Err(error.into()),
        }
    }

    /// Finishes or undoes this job's last landing, if an error interrupted it. If that happened later, the work
    /// would land twice.
    pub(super) fn settle_last_landing(&self) -> StepResult<()> {
        let Some(commit) = self.record.landing.as_ref().and_then(|summary| summary.commit) else { return Ok(()) };
        match self.context.target.recover()? {
            Some(reason) => Err(obstructed(reason, self.context.target.local_tip()?, commit)),
            None => Ok(()),
        }
    }

    pub(in crate::job) fn merge_mode(&self) -> MergeMode {
        self.record.merge_mode(self.config.merge.mode)
    }

    /// Pushes the branch or opens a pull request, for green work that does not land now. Returns `None` if the branch
    /// has to be checked again.
    pub(super) async fn deliver(&mut self, head: Oid) -> StepResult<Option<Summary>> {
        let mode = self.merge_mode();
        if let Some(prerequisite) = self.record.tips.prerequisite.clone()
            && !prerequisite.allows_delivery(mode)
        {
            self.record.waits_for_prerequisite = true;
            self.keep_for_owner(head)?;
            return Err(JobExit::Held(format!(
                "it passes the checks on top of {}, and waits for that PRD",
                prerequisite.slug
            )));
        }
        if let Some(summary) = self.pull_request_has_ended().await? {
            return Ok(Some(summary));
        }
        if self.take_pushed_commits().await? {
            return Ok(None);
        }
        let context = self.context.clone();
        if context.target.remote.is_some() {
            match context.target.push(head, &branch_ref(&self.record.branch)).await {
                Ok(Pushed::Yes) => failpoint::hit("pushed"),
                Ok(Pushed::Refused(_)) if self.take_pushed_commits().await? => return Ok(None),
                Ok(Pushed::Refused(reason)) => return Err(push_refused(&reason)),
                Err(error) => return Err(self.remote_failed(&error)),
            }
        }
        if mode != MergeMode::Pr {
            return Ok(Some(self.summary(Delivery::Branch, Some(head))));
        }
        match context.target.over_network(self.publish(head)).await {
            Ok(summary) => Ok(Some(summary)),
            Err(error) => Err(self.remote_failed(&error)),
        }
    }

    pub(super) fn message(&self, head: Oid) -> Result<LandingMessage<'_>> {
        let Context { repo, target, .. } = &*self.context;
        Ok(LandingMessage { repo, slug: self.entry.slug(), prd: &self.prd, head, target: target.known_tip()? })
    }

    pub(super) fn landing_message(&self, head: Oid) -> Result<String> {
        Ok(self.context.secrets.redact(&self.message(head)?.render(self.config.merge.message.as_ref())?).into_owned())
    }

    pub(in crate::job) fn summary(&self, result: Delivery, head: Option<Oid>) -> Summary {
        let mut summary = finish::summary(&self.context, &self.record, result, head, self.prd.stories.len());
        let passed_the_gate = !matches!(result, Delivery::NothingToDo | Delivery::MergedByHand);
        if passed_the_gate {
            let checks = self.checks(CheckLevel::Gate);
            summary.checks = checks.iter().map(|check| self.context.secrets.redact(check).into_owned()).collect();
            summary.remarks.extend_from_slice(&self.gate_remarks);
            if let Some(guard) = &self.record.guard {
                summary.remarks.extend(guard.remarks());
                summary.findings.clone_from(&guard.findings);
            }
            let is_approved = head.is_some() && head == self.record.approved;
            if is_approved && !summary.remarks.iter().any(|remark| remark == APPROVED) {
                summary.remarks.push(APPROVED.to_owned());
            }
            if summary.checks.is_empty() {
                summary.remarks.push("unchecked".to_owned());
            } else if self.prd.quality_checks.is_some() {
                summary.remarks.push("the PRD's own qualityChecks replaced the project's checks".to_owned());
            }
        }
        summary
    }

    /// A failed push or pull request is tried again after each of `limits.retry_delays`. The remote
    /// has just answered a fetch, so if it still fails after that, it needs a person.
    pub(super) fn remote_failed(&mut self, error: &anyhow::Error) -> JobExit {
        self.remote_failures += 1;
        let cause = format!("{error:#}");
        if is_transient(error) || self.remote_failures <= self.config.limits.retry_delays.len() {
            return Unavailable::new(cause).into();
        }
        JobExit::block(cause, "Check your access to the remote. The branch has passed the gate.")
    }
}

fn obstructed(reason: String, from: Oid, to: Oid) -> JobExit {
    let hint = "Commit, stash or move those files, or finish the git operation that is in progress. The PRD then \
                lands automatically.";
    JobExit::Block(Problem::new(reason, hint), Some(BlockCause::Checkout { from, to }))
}

fn push_refused(output: &str) -> JobExit {
    let hint = "Check your access to the remote, and the rules for that branch. If the rules require signed \
                commits, set commit.gpgsign in git. If they require a linear history, set merge.mode = \"squash\".";
    JobExit::Block(Problem::new("the remote refused the push", hint).with_output(output), None)
}
