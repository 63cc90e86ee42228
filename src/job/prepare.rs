//! A job's first step, which gets the branch and the slot ready.

use anyhow::Result;

use super::Job;
use super::exit::{JobExit, StepResult};
use crate::failpoint;
use crate::git::Oid;
use crate::queue::State;
use crate::queue::archive::{Delivery, Summary};
use crate::status::omissions;
use crate::text::{count, shell_word};

impl Job {
    /// Returns a summary if it finds that there is nothing left to do.
    pub(super) async fn prepare(&mut self) -> StepResult<Option<Summary>> {
        failpoint::panic_in(self.entry.slug());
        let target = self.context.target.tip().await?;
        let is_complete = self.prd.next_story().is_none();
        if let Some(summary) = self.already_landed(target)?
            && is_complete
        {
            return Ok(Some(summary));
        }

        if let Some(summary) = self.pull_request_has_ended().await? {
            return Ok(Some(summary));
        }
        self.branch().check_not_in_use()?;
        if self.record.reopened.is_some() && self.context.repo.tip(&self.record.branch)?.is_some() {
            self.take_pushed_commits().await?;
        }
        // A conflict is left for the gate.
        self.settle_dependencies(target).await?;
        let target = self.context.target.known_tip()?;
        if let Some(tip) = self.branch().unlanded_tip(target)? {
            self.branch().resume_at(tip, target)?;
            self.catch_up_with_target(tip, target)?;
        } else {
            self.check_branch_not_reset(target)?;
            if is_complete {
                self.check_reading_is_sure()?;
                return Ok(Some(self.summary(Delivery::NothingToDo, None)));
            }
            self.branch().start_at(target)?;
            self.record.landing = None;
        }

        self.prepare_workflow(target)?;
        if self.kind.workflow().is_none()
            && let Some(problem) = omissions::of_prd(&self.context.repo, &self.prd, target)?
        {
            self.events.warn(problem.to_string());
        }
        self.workspace.prepare().await?;
        self.is_prepared = true;
        Ok(None)
    }

    /// A retry or a hold often ends with a fix on the target, and setup and the stories' checks have to see that fix.
    fn catch_up_with_target(&mut self, tip: Oid, target: Oid) -> Result<()> {
        let has_waited = std::mem::take(&mut self.record.attempt.waited_for_target);
        let retried_state = self.record.attempt.retry_of.take();
        let has_open_story = self.prd.next_story().is_some();
        if has_waited || retried_state.is_some_and(|state| state == State::Failed || has_open_story) {
            let base = if self.is_stacked() { self.branch().base_tip()? } else { target };
            self.branch().merge_target_if_clean(tip, base)?;
            self.save()?;
        }
        Ok(())
    }

    /// Blocks a PRD that only seems to be done, because its open work may be in the lines that were set aside.
    fn check_reading_is_sure(&self) -> StepResult<()> {
        if !self.prd.is_guess {
            return Ok(());
        }
        let hint = "Run `ralphd validate` to see the unclear lines. Fix them and retry, or remove the file if its \
                    work is done.";
        Err(JobExit::block(
            "every story seems to be done, but ralphd is not sure that it read the file correctly",
            hint,
        ))
    }

    /// Blocks a PRD whose stories are marked as passed while the commits that passed them are gone.
    fn check_branch_not_reset(&mut self, target: Oid) -> StepResult<()> {
        let Some(lost_head) = self.branch().take_lost_head(target)? else { return Ok(()) };
        self.record.unverified_marks = None;
        if self.prd.done_count() == 0 {
            return Ok(());
        }
        let branch = &self.record.branch;
        let passed = count(self.prd.done_count(), "passed story", "passed stories");
        let hint = format!(
            "Restore the work with `git branch -f {} {lost_head}`, or reopen those stories in the PRD. If the work \
             has landed in some other way, just retry.",
            shell_word(branch)
        );
        Err(JobExit::block(format!("{branch} was deleted or reset, so the work of {passed} is missing"), hint))
    }

    fn prepare_workflow(&mut self, target: Oid) -> StepResult<()> {
        let Some(workflow) = self.kind.workflow().cloned() else { return Ok(()) };
        if workflow.push && self.context.target.remote.is_none() {
            return Err(JobExit::block(
                "it was started with --push, and this daemon does not push",
                "Stop the daemon and run the job's command again, or start the daemon with --push.",
            ));
        }
        if self.prd.next_story().is_none() {
            return Ok(());
        }
        let has_moved = self.branch().add_input_docs(&workflow.input_docs, target)?;
        if has_moved {
            self.save()?;
        }
        Ok(())
    }
}
