//! Reports on each issue how its PRD ended. The facts come from the queue and from git, never from an event.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;

use super::api::{Api, Post, RateLimited, RequestRefused};
use super::ledger::{IssueRecord, Ledger};
use super::pull_request::Pulls;
use super::{Tracker, render};
use crate::git::Oid;
use crate::queue::archive::{self, Delivery, Summary};
use crate::queue::{Entry, Queue, State};
use crate::state::{BlockCause, Store};
use crate::sync::blocking;
use crate::{failpoint, text};

/// The HTTP status of a deleted issue.
const GONE: u16 = 410;

/// A comment to post on an issue.
struct IssueUpdate {
    /// Identifies what happened. It is the same in every poll, so the comment is posted only once.
    key: String,
    text: String,
    closes_issue: bool,
}

impl Tracker<'_> {
    /// Updates every issue. An error with one issue does not stop the others, and its message is returned.
    pub async fn report(&self) -> Result<Vec<String>> {
        let ledger = Ledger::open(self.layout).await?;
        let mut errors = Vec::new();
        for mut record in ledger.records.iter().filter(|record| !record.is_finished).cloned() {
            match self.report_on(&ledger, &mut record).await {
                Ok(()) => {}
                Err(error) if error.is::<RateLimited>() => return Err(error),
                Err(error) if error.downcast_ref::<RequestRefused>().is_some_and(|refused| refused.status == GONE) => {
                    self.events.warn(format!("issue #{} was deleted, so it gets no more updates", record.number));
                    ledger.save(&IssueRecord { is_finished: true, ..record })?;
                }
                Err(error) => errors.push(format!("cannot update issue #{}: {error:#}", record.number)),
            }
        }
        Ok(errors)
    }

    async fn report_on(&self, ledger: &Ledger, record: &mut IssueRecord) -> Result<()> {
        if record.summary.is_none() {
            if let Some(entry) = Queue::new(self.layout).current(&record.prd_id())? {
                let Some(update) = self.failure_update(&entry)? else { return Ok(()) };
                return self.post_once(ledger, record, &update).await;
            }
            let archives = blocking(|| archive::list(self.layout))?;
            let latest = archives.into_iter().rfind(|archived| archived.slug == record.slug);
            record.summary = latest.and_then(|archived| archived.summary());
        }
        let Some(summary) = &record.summary else { return Ok(()) };
        let Some(update) = self.success_update(summary).await? else { return Ok(()) };
        self.post_once(ledger, record, &update).await
    }

    /// The update for a PRD that is done: its work has landed, or waits to be merged.
    async fn success_update(&self, summary: &Summary) -> Result<Option<IssueUpdate>> {
        if let Some(commit) = self.landed_commit(summary).await? {
            let text = format!("The work for this issue is in `{}` ({commit}).", summary.target);
            return Ok(Some(IssueUpdate { key: "landed".to_owned(), text, closes_issue: true }));
        }
        let text = if let Some(url) = &summary.pull_request {
            format!("The work for this issue waits to be merged: {url}")
        } else if summary.result == Delivery::Branch {
            format!("The work for this issue waits to be merged, on the branch `{}`.", summary.branch)
        } else {
            return Ok(None);
        };
        Ok(Some(IssueUpdate { key: "delivered".to_owned(), text, closes_issue: false }))
    }

    /// The update for a PRD that has failed, is blocked or has a conflict.
    fn failure_update(&self, entry: &Entry) -> Result<Option<IssueUpdate>> {
        let Some(job_record) = Store::new(self.layout).record(&entry.id)? else { return Ok(None) };
        let awaits_approval = job_record.awaiting_approval().is_some();
        let Some(ending) = job_record.ending else { return Ok(None) };
        if ending.state != entry.state || !ending.state.is_parked() {
            return Ok(None);
        }
        // A block that ends by itself is about the user's checkout, which does not concern the issue's readers.
        if ending.block.as_ref().is_some_and(BlockCause::ends_by_itself) {
            return Ok(None);
        }
        let (note, outcome) = match entry.state {
            State::Conflict => (self.layout.conflict_note(entry.slug()), "has a merge conflict"),
            State::Blocked => (self.layout.failure_note(entry.slug()), "needs a person"),
            _ => (self.layout.failure_note(entry.slug()), "has failed"),
        };
        // Each failure writes the note again, so its time identifies the failure. If there is no note, a
        // retry has just begun.
        let Ok(written) = fs::metadata(note).and_then(|metadata| metadata.modified()) else { return Ok(None) };
        let reason = ending.reason.replace(&*self.layout.root().to_string_lossy(), ".");
        let step = if awaits_approval { "To let it land: `ralphd approve" } else { "To try again: `ralphd retry" };
        let text = format!(
            "The work on this issue {outcome}, and nothing has landed:\n\n{}\n\n{step} {}`",
            render::as_code(&reason),
            entry.slug(),
        );
        Ok(Some(IssueUpdate { key: jiff::Timestamp::try_from(written)?.to_string(), text, closes_issue: false }))
    }

    /// A commit that holds the work, if the target has the work now. An open pull request does not count.
    async fn landed_commit(&self, summary: &Summary) -> Result<Option<Oid>> {
        if summary.result == Delivery::NothingToDo {
            return Ok(None);
        }
        let Some(head) = summary.head else { return Ok(None) };
        let target = self.target_tip(&summary.target, head).await?;
        if self.repo.has_landed(target, head)? {
            return Ok(Some(summary.commit.unwrap_or(head)));
        }
        // After GitHub's squash or rebase, the target has neither the commit nor its trailer.
        let Some(url) = &summary.pull_request else { return Ok(None) };
        let merged = Pulls::at(self.repo, url).merge_commit(&summary.branch, url).await?;
        Ok(merged.filter(|commit| self.repo.has_landed(target, *commit).unwrap_or(false)))
    }

    /// The tip of the branch `name`. The current target is fetched, unless it is known to hold `head`.
    async fn target_tip(&self, name: &str, head: Oid) -> Result<Oid> {
        if name != self.target.name {
            return self.repo.tip(name)?.with_context(|| format!("{name} no longer exists"));
        }
        if self.repo.has_landed(self.target.known_tip()?, head)? {
            return self.target.known_tip();
        }
        self.target.tip().await
    }

    async fn post_once(&self, ledger: &Ledger, record: &mut IssueRecord, update: &IssueUpdate) -> Result<()> {
        let marker = render::marker(&record.slug, &update.key);
        if record.posted_markers.contains(&marker) {
            return Ok(());
        }
        let number = record.number;
        let api = Api { layout: self.layout, address: &record.address };
        let path = format!("issues/{number}/comments");
        // After a crash or a lost response, GitHub may have a comment that the record does not list.
        let comments: Vec<Post> = api.list(&path, &[]).await?;
        if !comments.iter().any(|comment| comment.text().contains(&marker)) {
            // The issue is closed first, so the comment proves that it was closed. If someone reopens the
            // issue later, it stays open.
            if update.closes_issue {
                let closed = json!({"state": "closed", "state_reason": "completed"});
                api.send("PATCH", &format!("issues/{number}"), closed).await?;
                failpoint::hit("issue-closed");
            }
            api.send("POST", &path, json!({"body": format!("{}\n\n{marker}", text::plain(&update.text))})).await?;
            failpoint::hit("issue-commented");
            let action = if update.closes_issue { "Closed" } else { "Commented on" };
            self.events.info(format!("{action} issue #{number}"));
        }
        record.posted_markers.insert(marker);
        record.is_finished = update.closes_issue;
        ledger.save(record)
    }
}
