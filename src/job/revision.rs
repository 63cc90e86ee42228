//! More work on a branch that was finished: after a rejection, or for a pull request.

use super::Job;
use super::agent::Task;
use super::exit::StepResult;
use super::next::MAX_FAILED_RUNS;
use crate::config::{CheckLevel, Stage};
use crate::prompt::Brief;
use crate::text::count;

impl Job {
    pub(super) async fn revise(&mut self) -> StepResult<()> {
        let checkout = self.branch().checkout_of_tip()?;
        self.set_up_for_agent(&checkout).await?;
        let mut brief = Brief { requests: self.record.requests.clone(), ..self.brief(None, CheckLevel::Gate)? };
        // A rejection is among the notes too, for later agents.
        brief.notes.retain(|note| !note.is_rejection || !brief.requests.iter().any(|it| it.ends_with(&note.text)));
        self.run_agent(Task {
            stage: Stage::Fix,
            story: None,
            title: count(self.record.requests.len(), "change request", "change requests"),
            number: self.record.attempt.failed_in_a_row + 1,
            budget: MAX_FAILED_RUNS,
            brief,
            checkout,
        })
        .await
    }

    /// Takes in what people have pushed to a branch that was delivered. Returns whether the branch has moved.
    pub(super) async fn take_pushed_commits(&mut self) -> StepResult<bool> {
        if self.record.reopened.is_none() || self.record.must_land() {
            return Ok(false);
        }
        let Some(pushed) = self.context.target.fetch_branch(&self.record.branch).await? else { return Ok(false) };
        let has_moved = self.branch().take_pushed(pushed)?;
        self.save()?;
        Ok(has_moved)
    }
}
