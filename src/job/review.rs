//! A fresh agent reads each story's diff before the story counts. What it changes is checked again.

use super::Job;
use super::agent_run::Task;
use super::next::MAX_FAILED_RUNS;
use super::stop::Flow;
use crate::agent::ends_with_sentinel;
use crate::config::{CheckLevel, Stage};
use crate::git::Oid;
use crate::prompt::{Brief, ReviewBrief};
use crate::sandbox::CheckoutSpec;

/// A longer diff is left for the reviewer to read in parts.
const MAX_DIFF: usize = 48 << 10;

impl Job {
    /// Notes where the work begins that the next review is about, unless an earlier iteration began it.
    pub(super) fn open_review(&mut self, head: Oid) -> anyhow::Result<()> {
        match self.record.steering.unreviewed_from {
            Some(from) if self.context.repo.is_ancestor(from, head)? => {}
            _ => self.record.steering.unreviewed_from = Some(head),
        }
        Ok(())
    }

    /// Whether work with these marks is whole enough for a review.
    pub(super) fn is_reviewable(&self, marks: &[String]) -> bool {
        match self.stage() {
            Stage::Implement => !marks.is_empty(),
            // These have no stories, so each iteration stands for one.
            stage => matches!(stage, Stage::Loop | Stage::Build),
        }
    }

    /// Whether green work with these marks is owed another pass.
    pub(super) fn review_is_due(&self, marks: &[String], view: &CheckoutSpec) -> anyhow::Result<bool> {
        let (repo, steering) = (&self.context.repo, &self.record.steering);
        let is_owed = self.is_reviewable(marks) && steering.reviews < self.config.r#loop.review_passes;
        match steering.unreviewed_from.filter(|_| is_owed) {
            Some(from) if repo.has_commit(from)? => Ok(repo.tree_of(from)? != repo.tree_of(view.commit)?),
            _ => Ok(false),
        }
    }

    /// The marks stay claimed meanwhile, so that the next step checks whatever the reviewer left.
    pub(super) async fn review(&mut self, marks: &[String], view: CheckoutSpec) -> Flow<()> {
        if self.record.attempt.failed_in_a_row >= MAX_FAILED_RUNS {
            return Err(self.too_many_failed_runs());
        }
        let marked = self.prd.stories.iter().filter(|story| marks.contains(&story.id));
        let story = marked.clone().next().or(self.prd.next_story()).cloned();
        let from = self.record.steering.unreviewed_from.unwrap_or(view.commit);
        let diff = Some(self.context.repo.diff(from, view.commit)?).filter(|diff| diff.len() <= MAX_DIFF);
        let other_stories = marked.skip(1).map(|story| story.id.clone()).collect();
        let review = Some(ReviewBrief { from: from.to_string(), diff, other_stories });
        self.set_up_for_agent(&view).await?;
        self.run_agent(Task {
            stage: Stage::Review,
            title: story.as_ref().map(|story| story.title.clone()).unwrap_or_default(),
            attempt: self.record.steering.reviews + 1,
            budget: self.config.r#loop.review_passes,
            brief: Brief { review, ..self.brief(story.as_ref(), CheckLevel::Story) },
            story,
            view,
        })
        .await
    }

    /// Counts a pass that ran to its end.
    pub(super) fn note_review(&mut self, said: &str, changed: bool) {
        self.record.steering.reviews += 1;
        if changed {
            self.events.info("The reviewer added a fix, which is checked next");
        } else if ends_with_sentinel(said, "<review>OK</review>") {
            self.events.info("The reviewer approves");
        } else if ends_with_sentinel(said, "<review>SKIP</review>") {
            self.events.info("The reviewer skips: there is nothing to review");
        } else {
            self.events.warn("the reviewer changed nothing and gave no verdict, which counts as a skip");
            self.record.remarks.insert("a review ended without a verdict".to_owned());
        }
    }

    /// The claimed work is judged. With `accepted`, the next review begins after it.
    pub(super) fn close_review(&mut self, accepted: bool) {
        self.record.steering.reviews = 0;
        if accepted {
            self.record.steering.unreviewed_from = None;
        }
    }
}
