//! Turns each labelled open issue into one PRD.

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};

use super::api::{Api, Issue, Post, RateLimited, RepoAddress};
use super::ledger::{IssueRecord, Ledger};
use super::trust::{IssueEvent, Trust};
use super::{Tracker, host, issue_number, render};
use crate::error::Problem;
use crate::queue::{Queue, archive};
use crate::sync::blocking;
use crate::text::{count, one_line, shorten};

#[derive(Default)]
pub struct IntakeOptions {
    /// The issues to queue once more, with the text that they have now.
    pub again: Vec<u64>,
    /// Only say what would be done.
    pub dry_run: bool,
}

/// What happened to a labelled open issue.
pub enum Standing {
    /// A PRD with this slug was queued.
    Queued(String),
    /// The issue already has the PRD with this slug.
    Known(String),
    /// The issue was skipped for this reason.
    LeftOut(String),
}

/// The slugs of the PRDs that exist or have landed. If `state/` is lost, they keep an issue from being
/// queued twice.
struct KnownSlugs {
    queued: Vec<String>,
    archived: Vec<String>,
    landed: Vec<String>,
}

/// The comments on an issue, apart from ralphd's own.
struct Comments {
    allowed: Vec<Post>,
    untrusted_count: usize,
}

struct Intake<'a> {
    tracker: &'a Tracker<'a>,
    options: &'a IntakeOptions,
    address: RepoAddress,
    ledger: Ledger,
    /// Read when they are first needed.
    known_slugs: Option<KnownSlugs>,
    /// The time in the next slug. It rises with each PRD, so that the oldest issue runs first.
    slug_time: Timestamp,
}

impl Tracker<'_> {
    /// Queues a PRD for each new issue. Returns each issue's number and what happened to it, oldest first.
    pub async fn take(&self, options: &IntakeOptions) -> Result<Vec<(u64, Standing)>> {
        let settings = self.settings();
        let address = host::find_repository(self.repo, settings.repo.as_deref()).await?;
        let filters = [("state", "open"), ("labels", &settings.label), ("sort", "created"), ("direction", "asc")];
        let mut issues: Vec<Issue> = Api { layout: self.layout, address: &address }.list("issues", &filters).await?;
        issues.retain(|issue| issue.pull_request.is_none());
        // An issue can appear on two pages if the list changes while it is read.
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        if let Some(number) = options.again.iter().find(|number| issues.iter().all(|issue| issue.number != **number)) {
            bail!("#{number} is not an open issue with the label `{}`", settings.label);
        }

        let ledger = Ledger::open(self.layout).await?;
        let mut intake =
            Intake { tracker: self, options, address, ledger, known_slugs: None, slug_time: Timestamp::now() };
        let mut standings = Vec::new();
        for issue in &issues {
            let standing = match intake.queue_issue(issue).await {
                Ok(standing) => standing,
                Err(error) if error.is::<RateLimited>() => return Err(error),
                Err(error) => Standing::LeftOut(format!("{error:#}")),
            };
            standings.push((issue.number, standing));
        }
        Ok(standings)
    }
}

impl Intake<'_> {
    async fn queue_issue(&mut self, issue: &Issue) -> Result<Standing> {
        let number = issue.number;
        if let Some(slug) = self.earlier_prd(issue)? {
            if !self.options.again.contains(&number) {
                return Ok(Standing::Known(slug));
            }
            if self.known_slugs()?.queued.contains(&slug) {
                bail!(Problem::new(
                    format!("its PRD {slug} is still in the queue"),
                    "retry that PRD, or delete it first"
                ));
            }
            // Two PRDs for one issue need different names, even if they are made in the same second.
            if slug == self.next_slug(issue) {
                self.slug_time += SignedDuration::from_secs(1);
            }
        }

        let record = self.new_record(issue, self.next_slug(issue));
        let comments = self.check_trust_and_read_comments(issue, &record.address).await?;
        self.slug_time += SignedDuration::from_secs(1);
        if !self.options.dry_run {
            self.ledger.enqueue(&record, &render::prd(issue, &comments.allowed))?;
            let events = self.tracker.events;
            let title = shorten(&one_line(&issue.title), 80).into_owned();
            events.info(format!("Queued issue #{number} as {}: {title}", record.slug));
            if comments.untrusted_count > 0 {
                let untrusted = count(comments.untrusted_count, "comment", "comments");
                events.info(format!("Ignored {untrusted} on #{number} by people who are not in github.trust"));
            }
        }
        Ok(Standing::Queued(record.slug))
    }

    /// Fails if the issue's author is not trusted, and no maintainer has approved the issue.
    async fn check_trust_and_read_comments(&self, issue: &Issue, address: &RepoAddress) -> Result<Comments> {
        let number = issue.number;
        let settings = self.tracker.settings();
        let api = Api { layout: self.tracker.layout, address };
        let mut trust = Trust::new(&settings.trust);
        trust.look_up(&api, &issue.post).await?;
        let mut approved = None;
        if !trust.trusts_author(&issue.post) {
            let history: Vec<IssueEvent> = api.list(&format!("issues/{number}/events"), &[]).await?;
            approved = trust.approval_time(issue, &history, &settings.label);
            if approved.is_none() {
                let author = one_line(issue.post.author());
                bail!(Problem::new(
                    format!("{author} is not a collaborator, and no maintainer added the label"),
                    "remove the label and add it yourself, or add the author to github.trust",
                ));
            }
        }
        let mut comments: Vec<Post> = api.list(&format!("issues/{number}/comments"), &[]).await?;
        comments.retain(|comment| !render::is_ours(comment));
        for comment in &comments {
            trust.look_up(&api, comment).await?;
        }
        let (allowed, untrusted): (Vec<_>, Vec<_>) =
            comments.into_iter().partition(|comment| trust.allows_comment(comment, issue, approved));
        Ok(Comments { allowed, untrusted_count: untrusted.len() })
    }

    fn next_slug(&self, issue: &Issue) -> String {
        let time = self.slug_time.to_zoned_datetime(self.tracker.config.timezone());
        format!("{}-{}", time.strftime("%Y-%m-%d-%H%M%S"), render::objective(issue))
    }

    /// The record holds the repository's full name. So if the git remotes change, ralphd does not close an
    /// issue of another repository.
    fn new_record(&self, issue: &Issue, slug: String) -> IssueRecord {
        let mut address = self.address.clone();
        if let Some(url) = &issue.repository_url
            && let Some((_, name)) = url.rsplit_once("/repos/")
            && let Ok(parsed) = RepoAddress::parse(Some(name))
        {
            address.name = parsed.name;
        }
        IssueRecord {
            id: issue.id,
            number: issue.number,
            address,
            slug,
            posted_markers: Default::default(),
            summary: None,
            is_finished: false,
        }
    }

    fn known_slugs(&mut self) -> Result<&KnownSlugs> {
        let slugs = match self.known_slugs.take() {
            Some(slugs) => slugs,
            None => blocking(|| KnownSlugs::read(self.tracker))?,
        };
        Ok(self.known_slugs.insert(slugs))
    }

    /// The slug of the PRD that the issue already has.
    fn earlier_prd(&mut self, issue: &Issue) -> Result<Option<String>> {
        match self.ledger.records.iter().find(|record| record.id == issue.id && record.number == issue.number) {
            Some(record) => Ok(Some(record.slug.clone())),
            None => self.restore_record(issue),
        }
    }

    /// Looks for a PRD that is named after the issue and has no record. Saves a record for it, and returns
    /// its slug.
    fn restore_record(&mut self, issue: &Issue) -> Result<Option<String>> {
        let recorded: Vec<String> = self.ledger.records.iter().map(|record| record.slug.clone()).collect();
        let is_match = |slug: &&String| issue_number(slug) == Some(issue.number) && !recorded.contains(slug);
        let KnownSlugs { queued, archived, landed } = self.known_slugs()?;
        let on_disk = queued.iter().chain(archived).find(is_match);
        let Some(slug) = on_disk.or_else(|| landed.iter().find(is_match)).cloned() else { return Ok(None) };
        // A PRD that only the target's history names has no files from which to report.
        let is_finished = on_disk.is_none();
        if !self.options.dry_run {
            self.ledger.save(&IssueRecord { is_finished, ..self.new_record(issue, slug.clone()) })?;
        }
        Ok(Some(slug))
    }
}

impl KnownSlugs {
    fn read(Tracker { layout, repo, target, .. }: &Tracker<'_>) -> Result<Self> {
        Ok(Self {
            queued: Queue::new(layout).scan()?.into_iter().map(|entry| entry.id.slug).collect(),
            archived: archive::list(layout)?.into_iter().rev().map(|archived| archived.slug).collect(),
            landed: repo.landed_slugs(target.known_tip()?)?,
        })
    }
}
