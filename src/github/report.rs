//! Tells each issue how its work ended. What to say comes from the queue and from git, never from an event.

use std::fs;

use anyhow::{Context, Result};
use serde_json::json;

use super::api::{Api, Post, RateLimited, Refused};
use super::ledger::{Ledger, Ticket};
use super::{Tracker, wording};
use crate::git::Oid;
use crate::github::pull_request;
use crate::queue::archive::{self, Delivery, Summary};
use crate::queue::{Entry, Queue, State};
use crate::state::Store;
use crate::sync::blocking;
use crate::{failpoint, text};

const GONE: u16 = 410;

struct News {
    /// The same for the same happening, whenever it is looked at.
    occasion: String,
    text: String,
    closes: bool,
}

impl Tracker<'_> {
    /// Returns the troubles with single issues, which do not keep the others from being told.
    pub async fn report(&self) -> Result<Vec<String>> {
        let ledger = Ledger::open(self.layout).await?;
        let mut troubles = Vec::new();
        for mut ticket in ledger.tickets.iter().filter(|ticket| !ticket.settled).cloned() {
            match self.report_on(&ledger, &mut ticket).await {
                Err(error) if error.is::<RateLimited>() => return Err(error),
                Err(error) if error.downcast_ref::<Refused>().is_some_and(|refused| refused.status == GONE) => {
                    self.events.warn(format!("issue #{} was deleted, so it is told nothing more", ticket.number));
                    ledger.save(&Ticket { settled: true, ..ticket })?;
                }
                Err(error) => troubles.push(format!("cannot update issue #{}: {error:#}", ticket.number)),
                Ok(()) => {}
            }
        }
        Ok(troubles)
    }

    async fn report_on(&self, ledger: &Ledger, ticket: &mut Ticket) -> Result<()> {
        if ticket.summary.is_none() {
            if let Some(entry) = Queue::new(self.layout).current(&ticket.prd_id())? {
                let Some(news) = self.failure(&entry)? else { return Ok(()) };
                return self.tell(ledger, ticket, &news).await;
            }
            let archived = blocking(|| archive::list(self.layout))?.into_iter().rfind(|it| it.slug == ticket.slug);
            ticket.summary = archived.and_then(|archived| archived.summary());
        }
        let Some(summary) = ticket.summary.clone() else { return Ok(()) };
        let Summary { target, branch, .. } = &summary;
        let news = |occasion: &str, text: String| News { occasion: occasion.to_owned(), text, closes: false };
        let news = match (self.landing(&summary).await?, &summary.pull_request) {
            (Some(commit), _) => {
                News { closes: true, ..news("landed", format!("The work for this issue is in `{target}` ({commit}).")) }
            }
            (None, Some(url)) => news("delivered", format!("The work for this issue waits to be merged: {url}")),
            (None, None) if summary.result == Delivery::Branch => {
                news("delivered", format!("The work for this issue waits to be merged, on the branch `{branch}`."))
            }
            (None, None) => return Ok(()),
        };
        self.tell(ledger, ticket, &news).await
    }

    fn failure(&self, entry: &Entry) -> Result<Option<News>> {
        let Some(record) = Store::new(self.layout).record(&entry.id)? else { return Ok(None) };
        // A block that lifts by itself is about the owner's checkout, and no news for the readers.
        let ending = record.ending.filter(|it| it.state == entry.state && it.state.is_parked() && it.block.is_none());
        let Some(ending) = ending else { return Ok(None) };
        let (note, what) = match entry.state {
            State::Conflict => (self.layout.conflict_note(entry.slug()), "has a merge conflict"),
            State::Blocked => (self.layout.failure_note(entry.slug()), "needs a person"),
            _ => (self.layout.failure_note(entry.slug()), "has failed"),
        };
        // Each failure writes its note anew. Without one, a retry has just begun.
        let Ok(written) = fs::metadata(note).and_then(|meta| meta.modified()) else { return Ok(None) };
        let reason = ending.reason.replace(&*self.layout.root().to_string_lossy(), ".");
        let text = format!(
            "The work on this issue {what}, and nothing has landed:\n\n{}\n\nTo try again: `ralphd retry {}`",
            wording::as_code(&reason),
            entry.slug(),
        );
        Ok(Some(News { occasion: jiff::Timestamp::try_from(written)?.to_string(), text, closes: false }))
    }

    /// A commit that holds the work, if the target has it now. Delivered is not landed.
    async fn landing(&self, summary: &Summary) -> Result<Option<Oid>> {
        let Some(head) = summary.head.filter(|_| summary.result != Delivery::NothingToDo) else { return Ok(None) };
        let target = match &summary.target {
            name if *name != self.target.name => self.repo.tip(name)?.with_context(|| format!("{name} is gone"))?,
            _ if self.repo.has_landed(self.target.known_tip()?, head)? => self.target.known_tip()?,
            _ => self.target.tip().await?,
        };
        if self.repo.has_landed(target, head)? {
            return Ok(Some(summary.commit.unwrap_or(head)));
        }
        // GitHub's squash and rebase leave neither the commit nor its trailer.
        let Some(url) = &summary.pull_request else { return Ok(None) };
        let merged = pull_request::merge_commit(self.layout.root(), &summary.branch, url).await?;
        Ok(merged.filter(|commit| self.repo.has_landed(target, *commit).unwrap_or(false)))
    }

    async fn tell(&self, ledger: &Ledger, ticket: &mut Ticket, news: &News) -> Result<()> {
        let (marker, number) = (wording::marker(&ticket.slug, &news.occasion), ticket.number);
        if ticket.told.contains(&marker) {
            return Ok(());
        }
        let (api, path) = (Api { layout: self.layout, address: &ticket.address }, format!("issues/{number}/comments"));
        // A crash, or an answer that got lost, leaves a comment that only GitHub knows of.
        let comments: Vec<Post> = api.list(&path, &[]).await?;
        if !comments.iter().any(|comment| comment.text().contains(&marker)) {
            // Before the comment, which thus proves it: an issue that is reopened stays open.
            if news.closes {
                let closed = json!({"state": "closed", "state_reason": "completed"});
                api.send("PATCH", &format!("issues/{number}"), closed).await?;
                failpoint::hit("issue-closed");
            }
            api.send("POST", &path, json!({"body": format!("{}\n\n{marker}", text::plain(&news.text))})).await?;
            failpoint::hit("issue-commented");
            self.events.info(format!("{} issue #{number}", if news.closes { "Closed" } else { "Commented on" }));
        }
        ticket.told.insert(marker);
        ticket.settled = news.closes;
        ledger.save(ticket)
    }
}
