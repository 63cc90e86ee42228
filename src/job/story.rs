//! One iteration: an agent on a story, then the checks that decide whether its marks count.

use std::fs;

use anyhow::anyhow;

use super::Job;
use super::agent_run::Task;
use super::next::{self, MAX_FAILED_RUNS};
use super::stop::{Flow, Stop};
use crate::config::CheckLevel;
use crate::error::Problem;
use crate::events::EventKind;
use crate::git::Oid;
use crate::prd::Prd;
use crate::{failpoint, files, text};

impl Job {
    /// A checkpoint calls for the full checks, unless the gate is about to run them anyway.
    fn depth_after(&self, marks: &[String]) -> CheckLevel {
        let is_checkpoint = marks.iter().filter_map(|id| self.prd.story(id)).any(|story| story.e2e_checkpoint);
        if is_checkpoint && !self.completes(marks) { CheckLevel::Checkpoint } else { CheckLevel::Story }
    }

    fn completes(&self, marks: &[String]) -> bool {
        self.prd.stories.iter().all(|story| story.passes || marks.contains(&story.id))
    }

    pub(super) async fn implement(&mut self, id: &str) -> Flow<()> {
        let story = self.prd.story(id).cloned().ok_or_else(|| anyhow!("the story {id} is gone"))?;
        let view = self.branch_view()?;
        if self.stage().writes_document() {
            self.require_answers()?;
        } else {
            self.set_up_for_agent(&view).await?;
        }
        self.open_review(view.commit)?;
        let depth = if story.e2e_checkpoint { CheckLevel::Checkpoint } else { CheckLevel::Story };
        self.run_agent(Task {
            stage: self.stage(),
            title: story.title.clone(),
            attempt: self.record.attempt.iterations + 1,
            budget: next::budget(&self.record, &self.config.limits),
            brief: self.brief(Some(&story), depth),
            story: Some(story),
            view,
        })
        .await
    }

    pub(super) async fn verify(&mut self) -> Flow<()> {
        let mut marks = self.record.claimed.clone().unwrap_or_default();
        marks.retain(|id| self.prd.story(id).is_some_and(|story| !story.passes));
        let view = self.branch_view()?;
        let commands = self.checks(self.depth_after(&marks));
        if !commands.is_empty() {
            self.set_up_patiently(&view).await?;
        }
        let mut red = self.check(&view, &commands, true).await?;
        if red.as_ref().is_some_and(|red| red.after_skipped) {
            // It may need the output of a check that passed in a slot which is gone.
            red = self.check(&view, &commands, false).await?;
        }
        failpoint::hit("checked");
        self.record.attempt.red_check = red.as_ref().map(|red| red.ran.command.clone());
        if let Some(red) = red {
            if !marks.is_empty() {
                self.events
                    .info(format!("The checks are red, so the mark is taken back: {}", text::some_of(&marks, 8)));
            }
            self.record.attempt.last_failure = Some(red.ran.headline());
            self.record.feedback.push(red.ran.report());
            self.close_review(false);
        } else if !marks.is_empty()
            && self.completes(&marks)
            && self.changed_nothing(view.commit, view.target_commit)?
        {
            // Unsaved, so that a retry has a story to work on.
            self.record.claimed = None;
            return Err(nothing_changed());
        } else if self.review_is_due(&marks, &view)? {
            return self.review(&marks, view).await;
        } else {
            self.tag_iteration(view.commit)?;
            self.save_marks(&marks).await?;
            self.close_review(self.is_reviewable(&marks));
            self.record.green = Some(view.commit);
        }
        self.record.claimed = None;
        Ok(self.save()?)
    }

    pub(super) fn changed_nothing(&self, head: Oid, target: Oid) -> anyhow::Result<bool> {
        let repo = &self.context.repo;
        let base = repo.merge_base(head, target)?.filter(|_| !self.may_change_nothing());
        base.map_or(Ok(false), |base| Ok(self.baseline(base, head)? == repo.tree_of(head)?))
    }

    /// Marks the user's file as it is at this moment, so that no edit of theirs is overwritten.
    async fn save_marks(&mut self, marks: &[String]) -> Flow<()> {
        let path = self.context.queue.path(&self.entry);
        while !marks.is_empty() {
            self.reread().await?;
            let Some(bytes) = files::if_exists(fs::read(&path))? else { continue };
            let Ok(current) = Prd::parse(&self.entry.file_name, &bytes) else { continue };
            let marked = current.with_marks(marks)?;
            if files::replace_if_unchanged(&path, &bytes, &marked)? {
                failpoint::hit("marks-saved");
                self.prd = Prd::parse(&self.entry.file_name, &marked)?;
                let (stories_total, stories_done) = (self.prd.stories.len(), self.prd.done_count());
                self.events.emit(EventKind::StoriesPassed { stories: marks.to_vec(), stories_total, stories_done });
                break;
            }
        }
        Ok(())
    }

    fn runs_advice(&self) -> String {
        let layout = &self.context.layout;
        format!(
            "Read the last runs in {}, and mend the story or what is in its way.",
            layout.show(&layout.runs(self.entry.slug()))
        )
    }

    pub(super) fn too_many_failed_runs(&self) -> Stop {
        let how = self.record.attempt.last_failure.as_deref().unwrap_or_default();
        Stop::Fail(Problem::new(
            format!("{MAX_FAILED_RUNS} agent runs in a row failed, the last with: {how}"),
            self.runs_advice(),
        ))
    }

    pub(super) async fn out_of_iterations(&mut self) -> Flow<Stop> {
        let open: Vec<&str> = self.prd.order().iter().map(|story| story.id.as_str()).collect();
        let attempt = &self.record.attempt;
        let mut reason =
            format!("out of iterations ({}), with {} still open", attempt.iterations, text::some_of(&open, 5));
        if let Some(how) =
            attempt.last_failure.as_ref().filter(|_| attempt.red_check.is_some() || attempt.failed_in_a_row > 0)
        {
            reason += &format!(": {how}");
        }
        let why = Problem::new(reason, self.runs_advice()).with_output(self.record.feedback.join("\n\n"));
        Ok(Stop::Fail(match attempt.red_check.clone() {
            Some(command) => self.suspect_target(why, &command).await?,
            None => why,
        }))
    }
}

pub(super) fn nothing_changed() -> Stop {
    let advice = "Read the progress file. If the work was there already, delete the PRD; if not, make its stories more concrete.";
    Stop::Block(Problem::new("its agents marked every story done, but changed nothing", advice), None)
}
