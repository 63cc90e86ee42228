//! Turns each labelled open issue into one PRD.

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::api::{Address, Api, Issue, Post, RateLimited};
use super::ledger::{Ledger, Ticket};
use super::trust::{IssueEvent, Trust};
use super::{Tracker, number_in, wording};
use crate::queue::{Queue, archive};
use crate::sync::blocking;
use crate::text::{count, one_line, shorten};

#[derive(Default)]
pub struct IntakeOptions {
    /// Issues to take once more, as they are now.
    pub again: Vec<u64>,
    /// Only say what would be done.
    pub dry_run: bool,
}

/// What became of a labelled open issue.
pub enum Standing {
    /// With the PRD's slug.
    Queued(String),
    Known(String),
    /// With the reason.
    LeftOut(String),
}

/// The PRDs that are named after issues. They keep an issue from being taken twice where `state/` is lost.
struct Traces {
    queued: Vec<String>,
    archived: Vec<String>,
    landed: Vec<String>,
}

struct Intake<'a> {
    tracker: &'a Tracker<'a>,
    wish: &'a IntakeOptions,
    address: Address,
    ledger: Ledger,
    traces: Option<Traces>,
    /// The time in the next slug. It rises with each, so that the oldest issue runs first.
    time: Timestamp,
}

impl Tracker<'_> {
    /// Returns each issue's number and standing, oldest first.
    pub async fn take(&self, wish: &IntakeOptions) -> Result<Vec<(u64, Standing)>> {
        let settings = self.settings();
        let address = Address::parse(settings.repo.as_deref())?;
        let filters = [("state", "open"), ("labels", &settings.label), ("sort", "created"), ("direction", "asc")];
        let mut issues: Vec<Issue> = Api { layout: self.layout, address: &address }.list("issues", &filters).await?;
        issues.retain(|issue| issue.pull_request.is_none());
        // A page can shift while the list is read.
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        if let Some(number) = wish.again.iter().find(|number| issues.iter().all(|issue| issue.number != **number)) {
            bail!("#{number} is not an open issue with the label `{}`", settings.label);
        }

        let ledger = Ledger::open(self.layout).await?;
        let mut intake = Intake { tracker: self, wish, address, ledger, traces: None, time: Timestamp::now() };
        let mut standings = Vec::new();
        for issue in &issues {
            standings.push((
                issue.number,
                match intake.take(issue).await {
                    Err(error) if error.is::<RateLimited>() => return Err(error),
                    Err(error) => Standing::LeftOut(format!("{error:#}")),
                    Ok(standing) => standing,
                },
            ));
        }
        Ok(standings)
    }
}

impl Intake<'_> {
    async fn take(&mut self, issue: &Issue) -> Result<Standing> {
        let Tracker { layout, config, events, .. } = self.tracker;
        let (number, is_again) = (issue.number, self.wish.again.contains(&issue.number));
        let known = self.ledger.tickets.iter().find(|ticket| (ticket.id, ticket.number) == (issue.id, number));
        let earlier = known.map(|ticket| ticket.slug.clone());
        match earlier.map_or_else(|| self.adopt(issue), |slug| Ok(Some(slug)))? {
            Some(slug) if !is_again => return Ok(Standing::Known(slug)),
            Some(slug) if self.traces()?.queued.contains(&slug) => {
                bail!("its PRD {slug} is still in the queue; retry that, or delete it first")
            }
            // Two PRDs of one issue must differ in name, however quickly they follow each other.
            Some(slug) if slug == self.slug(issue) => self.time += SignedDuration::from_secs(1),
            _ => {}
        }

        let (settings, ticket) = (config.github.clone().unwrap_or_default(), self.ticket(issue, self.slug(issue)));
        let (api, trust) = (Api { layout, address: &ticket.address }, Trust(&settings.trust));
        let mut approved = None;
        if !trust.covers(&issue.post) {
            let history: Vec<IssueEvent> = api.list(&format!("issues/{number}/events"), &[]).await?;
            approved = trust.approval(issue, &history, &settings.label);
            if approved.is_none() {
                bail!(
                    "{} is no collaborator, and no maintainer gave it the label; \
                     remove the label and add it yourself, or add them to github.trust",
                    one_line(issue.post.author())
                );
            }
        }
        let mut comments: Vec<Post> = api.list(&format!("issues/{number}/comments"), &[]).await?;
        comments.retain(|comment| !wording::is_ours(comment));
        let (comments, others): (Vec<_>, Vec<_>) =
            comments.into_iter().partition(|it| trust.admits(it, issue, approved));

        self.time += SignedDuration::from_secs(1);
        if !self.wish.dry_run {
            self.ledger.enqueue(&ticket, &wording::prd(issue, &comments))?;
            let title = shorten(&one_line(&issue.title), 80).into_owned();
            events.info(format!("Queued issue #{number} as {}: {title}", ticket.slug));
            if !others.is_empty() {
                let others = count(others.len(), "comment", "comments");
                events.info(format!("Left out {others} on #{number} by people who are not in github.trust"));
            }
        }
        Ok(Standing::Queued(ticket.slug))
    }

    fn slug(&self, issue: &Issue) -> String {
        let time = self.time.to_zoned_datetime(self.tracker.config.timezone());
        format!("{}-{}", time.strftime("%Y-%m-%d-%H%M%S"), wording::objective(issue))
    }

    /// It names the repository outright, so that a change of remotes never closes another's issue.
    fn ticket(&self, issue: &Issue, slug: String) -> Ticket {
        let own =
            issue.repository_url.as_deref().and_then(|url| Address::parse(Some(url.rsplit_once("/repos/")?.1)).ok());
        let address = Address { name: own.map_or(self.address.name.clone(), |it| it.name), ..self.address.clone() };
        Ticket {
            id: issue.id,
            number: issue.number,
            address,
            slug,
            told: Default::default(),
            summary: None,
            settled: false,
        }
    }

    fn traces(&mut self) -> Result<&Traces> {
        let Tracker { layout, repo, target, .. } = self.tracker;
        let read = || -> Result<Traces> {
            Ok(Traces {
                queued: Queue::new(layout).scan()?.entries.into_iter().map(|entry| entry.id.slug).collect(),
                archived: archive::list(layout)?.into_iter().rev().map(|archived| archived.slug).collect(),
                landed: repo.landed_slugs(target.known_tip()?)?,
            })
        };
        let traces = self.traces.take().map_or_else(|| blocking(read), Ok)?;
        Ok(self.traces.insert(traces))
    }

    /// Gives the issue a ticket for the PRD that it has had already, if there is one.
    fn adopt(&mut self, issue: &Issue) -> Result<Option<String>> {
        let claimed: Vec<String> = self.ledger.tickets.iter().map(|ticket| ticket.slug.clone()).collect();
        let Traces { queued, archived, landed } = self.traces()?;
        let here = queued.iter().chain(archived).map(|slug| (slug, false));
        let mut all = here.chain(landed.iter().map(|slug| (slug, true)));
        let found = all.find(|(slug, _)| number_in(slug) == Some(issue.number) && !claimed.contains(slug));
        let Some((slug, settled)) = found.map(|(slug, settled)| (slug.clone(), settled)) else { return Ok(None) };
        if !self.wish.dry_run {
            self.ledger.save(&Ticket { settled, ..self.ticket(issue, slug.clone()) })?;
        }
        Ok(Some(slug))
    }
}
