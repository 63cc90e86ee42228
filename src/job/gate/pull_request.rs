//! The pull request of a branch that was pushed.

use anyhow::Result;

use crate::config::MergeMode;
use crate::git::Oid;
use crate::github::pull_request::{NewPull, Pulls};
use crate::github::{follow, pull_text};
use crate::job::exit::StepResult;
use crate::job::{Context, Job};
use crate::queue::summary::{Delivery, Summary};

impl Job {
    /// Opens the pull request, or says on it what a further round has done. This can be repeated.
    pub(super) async fn publish(&self, head: Oid) -> Result<Summary> {
        let Context { repo, layout, target, secrets, .. } = &*self.context;
        let mut summary = self.summary(Delivery::PullRequest, Some(head));
        if let Some(reopened) = &self.record.reopened
            && let Some(pull) = follow::Pull::of(layout, &reopened.delivered)
        {
            if reopened.delivered.prerequisite.is_some() && summary.prerequisite.is_none() {
                pull.move_to(&target.name).await?;
            }
            let since = self.record.tips.remote.unwrap_or(head);
            let mut commits = repo.commits(head, since)?;
            let base = summary.base.unwrap_or(since);
            commits.retain(|commit| !repo.is_ancestor(commit.id, base).unwrap_or(false));
            let reply = pull_text::reply(&reopened.delivered, &summary, &commits);
            pull.comment_once(&format!("{head} {}", summary.iterations), &secrets.redact(&reply)).await?;
            return Ok(summary);
        }
        let is_markdown = self.entry.id.extension.eq_ignore_ascii_case("md");
        let title = self.message(head)?.title(self.config.merge.message.as_ref(), is_markdown)?;
        let message = self.landing_message(head)?;
        let (_subject, description) = message.split_once("\n\n").unwrap_or_default();
        let pulls = Pulls::find(repo, target, &self.config).await?;
        let body = pull_text::body(&summary, description);
        let new = NewPull {
            branch: &self.record.branch,
            head,
            base: if pulls.can_stack() { self.base_branch() } else { &target.name },
            title: &secrets.redact(&title),
            body: &secrets.redact(&body),
        };
        summary.pull_request = Some(pulls.ensure(&new).await?);
        Ok(summary)
    }

    /// The summary, if a pull request that came back for more work has been merged or closed meanwhile.
    pub(in crate::job) async fn pull_request_has_ended(&mut self) -> StepResult<Option<Summary>> {
        let context = self.context.clone();
        let Some(reopened) = self.record.reopened.clone().filter(|_| self.merge_mode() == MergeMode::Pr) else {
            return Ok(None);
        };
        let mut summary = reopened.delivered;
        let Some(pull) = follow::Pull::of(&context.layout, &summary) else { return Ok(None) };
        match context.target.over_network(pull.read()).await {
            Ok(state) => state.note_ending(&mut summary.following),
            Err(error) => return Err(self.remote_failed(&error)),
        }
        let Some(ending) = summary.following.ending else { return Ok(None) };
        (summary.usage, summary.iterations) = (self.record.usage, self.record.runs);
        if context.repo.tip(&summary.branch)?.is_some_and(|tip| Some(tip) != summary.head) {
            summary
                .remarks
                .push(format!("it was {ending} before the last work was pushed; that is on {}", summary.branch));
        }
        Ok(Some(summary))
    }
}
