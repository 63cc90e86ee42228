//! One iteration: an agent works on a story, and then the checks decide whether its marks count.

use std::fs;

use anyhow::{Result, anyhow};

use super::Job;
use super::agent::Task;
use super::exit::{JobExit, StepResult};
use super::next::{self, MAX_FAILED_RUNS, MAX_IDLE_RUNS};
use super::workspace::{CachePolicy, FailedCheck};
use crate::config::CheckLevel;
use crate::error::Problem;
use crate::events::EventKind;
use crate::git::Oid;
use crate::prd::Prd;
use crate::sandbox::CheckoutSpec;
use crate::{failpoint, files, text};

impl Job {
    pub(super) async fn implement(&mut self, story_id: &str) -> StepResult<()> {
        let story =
            self.prd.story(story_id).cloned().ok_or_else(|| anyhow!("the story {story_id} is no longer in the PRD"))?;
        self.take_in_target()?;
        let checkout = self.branch().checkout_of_tip()?;
        if self.kind.writes_document() {
            super::agent::require_answers(&self.context.store, &self.kind, &mut self.record)?;
        } else {
            self.set_up_for_agent(&checkout).await?;
        }
        self.begin_review_range(checkout.commit)?;
        let level = if story.e2e_checkpoint { CheckLevel::Checkpoint } else { CheckLevel::Story };
        let brief = self.brief(Some(&story), level)?;
        self.run_agent(Task {
            stage: self.kind.stage(),
            title: story.title.clone(),
            number: self.record.attempt.iterations + 1,
            budget: next::budget(&self.record, &self.config.limits),
            brief,
            story: Some(story),
            checkout,
        })
        .await
    }

    /// Between two stories, merges the target into the branch if that is clean. The next agent then builds on what has
    /// landed meanwhile, and cannot conflict with it.
    fn take_in_target(&mut self) -> StepResult<()> {
        let tip = self.branch().tip()?;
        let is_between_stories = self.record.tips.green == Some(tip)
            && self.record.tips.head.is_some()
            && self.record.steering.unreviewed_from.is_none();
        if !is_between_stories || self.is_stacked() || self.kind.workflow().is_some() {
            return Ok(());
        }
        // A commit of the owner's may be red, and the story's checks would then fail through no fault of its own.
        let target = self.context.target.known_tip()?;
        let checks = self.config.checks.commands(CheckLevel::Gate, None);
        if self.workspace.has_passed(target, &checks, &self.context.check_cache)? {
            self.branch().merge_target_if_clean(tip, target)?;
        }
        Ok(())
    }

    /// Checks the last agent's work, and then saves its marks or takes them back.
    pub(super) async fn verify(&mut self) -> StepResult<()> {
        let mut marks = self.record.unverified_marks.clone().unwrap_or_default();
        marks.retain(|id| self.prd.story(id).is_some_and(|story| !story.passes));
        let checkout = self.branch().checkout_of_tip()?;
        let failed = self.check_story(&checkout, level_after(&self.prd, &marks)).await?;
        failpoint::hit("checked");
        self.record.attempt.red_check = failed.as_ref().map(|failed| failed.result.command.clone());

        let claims_all = !marks.is_empty() && completes(&self.prd, &marks);
        if let Some(failed) = failed {
            self.target_probe().requeue_if_repaired(checkout.commit, &failed.result).await?;
            self.target_probe().try_first_red(&failed.result).await?;
            if !marks.is_empty() {
                let stories = text::some_of(&marks, 8);
                self.events.info(format!("The checks failed, so these stories stay open: {stories}"));
            }
            self.record.attempt.last_failure = Some(failed.result.headline());
            self.target_state.add_failure(&mut self.record.feedback, &failed.result, &self.context.target.name);
        } else if claims_all && self.lacks_required_changes(checkout.commit, checkout.target_commit)? {
            // The marks are not saved, so that a retry has a story to work on.
            self.record.unverified_marks = None;
            return Err(nothing_changed());
        } else if self.review_is_due(&marks, checkout.commit)? {
            return self.review(&marks, checkout).await;
        } else {
            self.accept(checkout.commit, &marks).await?;
        }
        self.record.steering.reviews = 0;
        self.record.unverified_marks = None;
        Ok(self.save()?)
    }

    async fn check_story(&mut self, checkout: &CheckoutSpec, level: CheckLevel) -> StepResult<Option<FailedCheck>> {
        let commands = self.checks(level);
        if !commands.is_empty() {
            self.ensure_first_setup(checkout).await?;
        }
        let cancel = self.cancel.clone();
        let failed = self.run_checks(checkout, &commands, CachePolicy::SkipPassed, &cancel).await?;
        if failed.as_ref().is_some_and(|failed| failed.follows_skipped_check) {
            // The failed check may need the output of a skipped one, so all of them run again.
            return self.run_checks(checkout, &commands, CachePolicy::RunAll, &cancel).await;
        }
        Ok(failed)
    }

    /// Makes `commit`, which has passed its checks and its review, the base of all later work.
    async fn accept(&mut self, commit: Oid, marks: &[String]) -> StepResult<()> {
        let wants_tags = self.kind.workflow().is_some_and(|workflow| workflow.tag);
        if wants_tags && self.record.steering.ended_well && self.record.tips.green != Some(commit) {
            self.branch().tag_iteration(commit)?;
        }
        if !marks.is_empty() {
            self.save_marks(marks).await?;
        }
        let is_loop = self.kind.workflow().is_some();
        self.record.attempt.misses.retain(|story, _| !is_loop && !marks.contains(story));
        if self.kind.is_reviewable(marks) {
            self.record.steering.unreviewed_from = None;
        }
        self.branch().mark_green(commit);
        Ok(())
    }

    /// Marks the user's file as it is at this moment, so that none of their edits is overwritten.
    async fn save_marks(&mut self, marks: &[String]) -> StepResult<()> {
        let path = self.context.queue.path(&self.entry);
        let marked = loop {
            self.reload_prd().await?;
            let Some(bytes) = files::if_exists(fs::read(&path))? else { continue };
            let Ok(current) = Prd::parse(&self.entry.file_name, &bytes) else { continue };
            let marked = current.with_marks(marks)?;
            let is_saved = files::replace_if_unchanged(&path, &bytes, &marked)?;
            if is_saved {
                break marked;
            }
        };
        failpoint::hit("marks-saved");
        self.prd = Prd::parse(&self.entry.file_name, &marked)?;
        self.events.emit(EventKind::StoriesPassed {
            stories: marks.to_vec(),
            stories_total: self.prd.stories.len(),
            stories_done: self.prd.done_count(),
        });
        Ok(())
    }

    /// Whether agents have changed nothing at `head`, in a kind of job that has to change something.
    pub(super) fn lacks_required_changes(&mut self, head: Oid, target: Oid) -> Result<bool> {
        Ok(!self.kind.may_change_nothing() && self.branch().has_no_agent_changes(head, target)?)
    }

    pub(super) fn too_many_failed_runs(&self) -> JobExit {
        let last_failure = self.record.attempt.last_failure.as_deref().unwrap_or_default();
        let cause = format!("{MAX_FAILED_RUNS} agent runs in a row failed, the last with: {last_failure}");
        JobExit::fail(cause, self.read_runs_hint())
    }

    pub(super) async fn out_of_iterations(&mut self) -> StepResult<JobExit> {
        let open: Vec<&str> = self.prd.order().iter().map(|story| story.id.as_str()).collect();
        let iterations = self.record.attempt.iterations;
        let unfinished = if self.kind.workflow().is_some() { "the task".to_owned() } else { text::some_of(&open, 5) };
        let cause = format!("reached the iteration limit ({iterations}) before finishing {unfinished}");
        let hint = format!("{} If it only needs more iterations, retry it.", self.read_runs_hint());
        self.give_up(cause, hint).await
    }

    pub(super) async fn stuck(&mut self) -> StepResult<JobExit> {
        let cause = format!("it is stuck: {MAX_IDLE_RUNS} runs in a row changed nothing, and it is not done");
        self.give_up(cause, self.read_runs_hint()).await
    }

    /// Fails the PRD for `cause`, and adds what went wrong in the last run.
    async fn give_up(&mut self, mut cause: String, hint: String) -> StepResult<JobExit> {
        let attempt = &self.record.attempt;
        let last_run_failed = attempt.red_check.is_some() || attempt.failed_in_a_row > 0;
        if last_run_failed && let Some(last_failure) = &attempt.last_failure {
            cause += &format!(": {last_failure}");
        }
        if let Some(escalate) = &self.config.agent.escalate
            && attempt.misses.values().max() == Some(&escalate.after)
        {
            cause += "; no attempt was left for agent.escalate, so lower its `after` or raise limits.iterations";
        }
        if let Some(call) = &attempt.denied {
            cause += &format!("; {}", crate::agent::explain_denial(call));
        }
        let feedback: Vec<String> = self.record.feedback.iter().map(ToString::to_string).collect();
        let mut problem = Problem::new(cause, hint).with_output(feedback.join("\n\n"));
        if let Some(command) = attempt.red_check.clone() {
            problem = self.target_probe().try_final_failure(problem, &command).await?;
        }
        Ok(JobExit::Fail(problem))
    }

    fn read_runs_hint(&self) -> String {
        let layout = &self.context.layout;
        let runs = layout.show(&layout.runs(self.entry.slug()));
        format!("Read the last runs in {runs}, then fix the story or the problem that blocks it.")
    }
}

/// A checkpoint story calls for the full checks, unless the gate is about to run them anyway.
fn level_after(prd: &Prd, marks: &[String]) -> CheckLevel {
    let is_checkpoint = marks.iter().filter_map(|id| prd.story(id)).any(|story| story.e2e_checkpoint);
    if is_checkpoint && !completes(prd, marks) { CheckLevel::Checkpoint } else { CheckLevel::Story }
}

/// Whether no story is open once `marks` count.
fn completes(prd: &Prd, marks: &[String]) -> bool {
    prd.stories.iter().all(|story| story.passes || marks.contains(&story.id))
}

pub(super) fn nothing_changed() -> JobExit {
    JobExit::block(
        "its agents marked every story done, but changed nothing",
        "Read the progress file. If the work was already there, delete the PRD. If not, make its stories more \
         specific.",
    )
}
