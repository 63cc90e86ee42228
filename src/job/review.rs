//! A fresh agent reads each story's diff before the story counts. What it changes is checked again.

use anyhow::Result;

use super::Job;
use super::agent::Task;
use super::exit::StepResult;
use super::next::MAX_FAILED_RUNS;
use crate::config::{CheckLevel, Stage};
use crate::git::Oid;
use crate::prompt::{self, Brief, ReviewBrief};
use crate::sandbox::CheckoutSpec;

impl Job {
    /// Notes that the next review starts at `head`, unless earlier work is still waiting for it.
    pub(super) fn begin_review_range(&mut self, head: Oid) -> Result<()> {
        if let Some(from) = self.record.steering.unreviewed_from
            && self.context.repo.is_ancestor(from, head)?
        {
            return Ok(());
        }
        self.record.steering.unreviewed_from = Some(head);
        Ok(())
    }

    /// Whether the green work at `head` needs another review before its marks count.
    pub(super) fn review_is_due(&self, marks: &[String], head: Oid) -> Result<bool> {
        let steering = &self.record.steering;
        if !self.kind.is_reviewable(marks) || steering.reviews >= self.config.r#loop.review_passes {
            return Ok(false);
        }
        let Some(from) = steering.unreviewed_from else { return Ok(false) };
        let repo = &self.context.repo;
        Ok(repo.has_commit(from)? && repo.tree_of(from)? != repo.tree_of(head)?)
    }

    /// Runs a reviewer. The marks stay claimed, so the next step checks whatever the reviewer left.
    pub(super) async fn review(&mut self, marks: &[String], checkout: CheckoutSpec) -> StepResult<()> {
        if self.record.attempt.failed_in_a_row >= MAX_FAILED_RUNS {
            return Err(self.too_many_failed_runs());
        }
        let mut marked = self.prd.stories.iter().filter(|story| marks.contains(&story.id));
        let story = marked.next().or(self.prd.next_story()).cloned();
        let from = self.record.steering.unreviewed_from.unwrap_or(checkout.commit);
        let review = ReviewBrief {
            from: from.to_string(),
            diff: prompt::diff_if_short(&self.context.repo, from, checkout.commit)?,
            other_stories: marked.map(|story| story.id.clone()).collect(),
        };
        self.set_up_for_agent(&checkout).await?;
        self.run_agent(Task {
            stage: Stage::Review,
            title: story.as_ref().map(|story| story.title.clone()).unwrap_or_default(),
            number: self.record.steering.reviews + 1,
            budget: self.config.r#loop.review_passes,
            brief: Brief { review: Some(review), ..self.brief(story.as_ref(), CheckLevel::Story)? },
            story,
            checkout,
        })
        .await
    }
}
