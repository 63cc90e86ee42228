//! Where a green branch goes: onto the target, into a pull request, or nowhere.

use anyhow::anyhow;

use super::Job;
use super::stop::{Flow, Stop};
use crate::config::{CheckLevel, MergeMode};
use crate::error::{Problem, Unavailable, is_transient};
use crate::git::remote::Pushed;
use crate::git::{Oid, branch_ref};
use crate::github::pull_request;
use crate::landing::{self, Landing};
use crate::queue::archive::{Delivery, Summary};
use crate::state::BlockCause;

fn refused(reason: &str) -> Stop {
    let why = Problem::new(
        "the remote refused the push",
        "See to your access to the remote, or to the rules for that branch.",
    );
    Stop::Block(why.with_output(reason), None)
}

impl Job {
    pub(super) fn summary(&self, result: Delivery, head: Option<Oid>) -> Summary {
        let mut summary = super::summary(&self.context, &self.record, result, head, self.prd.stories.len());
        if !matches!(result, Delivery::NothingToDo | Delivery::MergedByHand) {
            summary.checks = self.checks(CheckLevel::Gate);
            if summary.checks.is_empty() {
                summary.remarks.push("unchecked".to_owned());
            } else if self.prd.quality_checks.is_some() {
                summary.remarks.push("the PRD's own qualityChecks replaced the project's checks".to_owned());
            }
        }
        summary
    }

    /// `None` if the target has moved from `base`.
    pub(super) async fn land(&mut self, base: Oid, commit: Oid, head: Oid) -> Flow<Option<Summary>> {
        self.may_go_on()?;
        let summary = Summary { commit: Some(commit), ..self.summary(Delivery::Landed, Some(head)) };
        self.record.landing = Some(summary.clone());
        self.save()?;
        match self.context.target.land(base, commit).await {
            Ok(Landing::Landed { remark }) => {
                remark.into_iter().for_each(|remark| self.events.warn(remark));
                Ok(Some(summary))
            }
            Ok(Landing::Raced) => Ok(None),
            Ok(Landing::Refused(reason)) => Err(refused(&reason)),
            Ok(Landing::Unwritable(reason)) => {
                let advice = "See to what git says there. The branch has passed the gate.";
                Err(Stop::Block(Problem::new(reason, advice), None))
            }
            Ok(Landing::Obstructed { reason, from }) => {
                let advice =
                    "Commit, stash or move those files, or finish what is in progress. The PRD then lands by itself.";
                Err(Stop::Block(Problem::new(reason, advice), Some(BlockCause::Checkout { from, to: commit })))
            }
            Err(error) if self.context.target.remote.is_some() => Err(self.remote_failed(error)),
            Err(error) => Err(error.into()),
        }
    }

    /// For the modes that leave the target alone.
    pub(super) async fn deliver(&mut self, head: Oid) -> Flow<Option<Summary>> {
        let (context, branch) = (self.context.clone(), self.record.branch.clone());
        if context.target.remote.is_some() {
            match context.target.push(head, &branch_ref(&branch)).await {
                Ok(Pushed::Yes) => crate::failpoint::hit("pushed"),
                Ok(Pushed::Refused(reason)) => return Err(refused(&reason)),
                Err(error) => return Err(self.remote_failed(error)),
            }
        }
        if self.config.merge.mode != MergeMode::Pr {
            return Ok(Some(self.summary(Delivery::Branch, Some(head))));
        }
        let message = context.secrets.redact(&landing::message(self.entry.slug(), &self.prd, head)).into_owned();
        let request = pull_request::ensure(context.layout.root(), &branch, head, &context.target.name, &message);
        match context.target.over_network(request).await {
            Ok(url) => Ok(Some(Summary { pull_request: Some(url), ..self.summary(Delivery::PullRequest, Some(head)) })),
            Err(error) => Err(self.remote_failed(error)),
        }
    }

    /// A remote that answers fetches but keeps failing this needs a person.
    fn remote_failed(&mut self, error: anyhow::Error) -> Stop {
        self.remote_failures += 1;
        if is_transient(&error) || self.remote_failures <= self.config.limits.retry_delays.len() {
            return anyhow!(Unavailable::new(format!("{error:#}"))).into();
        }
        Stop::Block(
            Problem::new(format!("{error:#}"), "See to your access to the remote. The branch has passed the gate."),
            None,
        )
    }
}
