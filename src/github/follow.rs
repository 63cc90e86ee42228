//! Follows each open pull request until it is merged or closed, and gives it back to a job when it needs work.
//!
//! What has been handled is in the PRD's summary. A round takes that into the job's record in the same step that
//! queues the PRD, so a crash neither loses a comment nor hands it out twice.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, Post, RateLimited, RepoAddress};
use super::feedback::{self, Feedback};
use super::{Tracker, render};
use crate::control::{self, Reopening};
use crate::failpoint;
use crate::git::{Oid, branch_ref};
use crate::layout::Layout;
use crate::queue::Queue;
use crate::queue::archive::{self, Archived};
use crate::queue::summary::{Delivery, Following, PullEnding, Summary};
use crate::state::Store;
use crate::sync::blocking;
use crate::text::some_of;

const MAX_ROUNDS: u32 = 5;
/// Is among the handled things once people have been told that the rounds are used up.
const GAVE_UP: &str = "no more rounds";

pub struct Pull<'a> {
    layout: &'a Layout,
    address: RepoAddress,
    slug: String,
    pub(super) number: u64,
}

#[derive(Deserialize)]
pub struct PullState {
    state: String,
    #[serde(default)]
    merged: bool,
    merge_commit_sha: Option<Oid>,
    /// `None` while GitHub works it out.
    mergeable: Option<bool>,
    pub(super) head: Side,
    base: Side,
}

#[derive(Deserialize)]
pub(super) struct Side {
    #[serde(rename = "ref")]
    branch: String,
    pub sha: Oid,
}

impl PullState {
    pub fn note_ending(&self, following: &mut Following) {
        if self.merged {
            (following.ending, following.merge_commit) = (Some(PullEnding::Merged), self.merge_commit_sha);
        } else if self.state == "closed" {
            following.ending = Some(PullEnding::Closed);
        }
    }
}

impl<'a> Pull<'a> {
    pub fn of(layout: &'a Layout, summary: &Summary) -> Option<Self> {
        let (address, number) = RepoAddress::of_pull_request(summary.pull_request.as_ref()?)?;
        Some(Self { layout, address, slug: summary.slug.clone(), number })
    }

    pub(super) fn api(&self) -> Api<'_> {
        Api { layout: self.layout, address: &self.address }
    }

    pub async fn read(&self) -> Result<PullState> {
        self.api().get(&format!("pulls/{}", self.number)).await
    }

    pub async fn move_to(&self, base: &str) -> Result<()> {
        self.api().send("PATCH", &format!("pulls/{}", self.number), json!({ "base": base })).await
    }

    /// Posts `text`, unless a comment with this `key` is there.
    pub async fn comment_once(&self, key: &str, text: &str) -> Result<()> {
        let (path, marker) = (format!("issues/{}/comments", self.number), render::marker(&self.slug, key));
        let comments: Vec<Post> = self.api().list(&path, &[]).await?;
        if !comments.iter().any(|comment| comment.text().contains(&marker)) {
            self.api().send("POST", &path, json!({"body": format!("{text}\n\n{marker}")})).await?;
            failpoint::hit("replied");
        }
        Ok(())
    }
}

impl Tracker<'_> {
    /// Looks at every open pull request. An error with one does not stop the others, and its message is returned.
    pub async fn follow(&self) -> Result<Vec<String>> {
        let mut errors = Vec::new();
        for archived in blocking(|| archive::list(self.layout))? {
            let Some(summary) = archived.summary() else { continue };
            let is_followed = summary.result == Delivery::PullRequest && summary.following.ending.is_none();
            let Some(pull) = Pull::of(self.layout, &summary).filter(|_| is_followed) else { continue };
            match self.follow_one(&archived, summary, &pull).await {
                Ok(()) => {}
                Err(error) if error.is::<RateLimited>() => return Err(error),
                Err(error) => errors.push(format!("cannot follow pull request #{}: {error:#}", pull.number)),
            }
        }
        Ok(errors)
    }

    async fn follow_one(&self, archived: &Archived, mut summary: Summary, pull: &Pull<'_>) -> Result<()> {
        let queued = || anyhow::Ok(Queue::new(self.layout).scan()?.into_iter().find(|it| it.slug() == archived.slug));
        let entry = queued()?;
        let state = pull.read().await?;
        let events = self.events.about(&archived.slug, None);
        state.note_ending(&mut summary.following);
        // While the PRD is back in the queue, its job looks after the pull request, and archives it once that has ended.
        if let Some(entry) = entry {
            if summary.following.ending.is_some() && entry.state.is_parked() && archived.prd_file().is_none() {
                control::retry(self.layout, &entry, None)?;
            }
            return Ok(());
        }
        let mut news = Vec::new();
        if summary.following.ending.is_some() {
            // PRDs that depend on this one need the merge in the target.
            self.target.tip().await?;
        } else if !summary.following.handled.contains(GAVE_UP) {
            news = self.news(&summary, &state, pull).await?;
        }
        // The owner may have sent it back while GitHub was asked.
        if queued()?.is_some() || archived.summary().is_none_or(|now| now.finished != summary.finished) {
            return Ok(());
        }
        if let Some(ending) = summary.following.ending {
            archived.save_summary(&summary)?;
            events.info(format!("Pull request #{} was {ending}", pull.number));
        } else if !news.is_empty() && summary.following.rounds >= MAX_ROUNDS {
            let text = format!(
                "ralphd has updated this pull request {MAX_ROUNDS} times, which is the limit. Please continue by \
                     hand."
            );
            pull.comment_once(GAVE_UP, &text).await?;
            summary.following.handled.insert(GAVE_UP.to_owned());
            summary.remarks.push(format!(
                "ralphd has updated the pull request {MAX_ROUNDS} times, so you must handle any new feedback"
            ));
            archived.save_summary(&summary)?;
            events.warn(format!(
                "pull request #{} has reached the limit of {MAX_ROUNDS} updates, and needs a person",
                pull.number
            ));
        } else if !news.is_empty() {
            let names: Vec<&str> = news.iter().map(|it| it.name.as_str()).collect();
            let message = format!("Pull request #{} needs more work: {}", pull.number, some_of(&names, 4));
            self.start_round(archived, &summary, news).await?;
            events.info(message);
        }
        Ok(())
    }

    /// What has happened on the pull request that no round has dealt with.
    async fn news(&self, summary: &Summary, state: &PullState, pull: &Pull<'_>) -> Result<Vec<Feedback>> {
        let handled = &summary.following.handled;
        let mut news = feedback::comments(pull, &self.settings().trust, handled).await?;
        news.extend(feedback::failed_checks(pull, state.head.sha, handled).await?);
        // The gate merges the base in. It needs no request to do that, and an agent only for a conflict.
        let mut add = |key: String, name: String| {
            news.extend((!handled.contains(&key)).then_some(Feedback { key, name, request: None }));
        };
        if state.mergeable == Some(false) {
            add(format!("conflict {}", state.head.sha), format!("it conflicts with {}", state.base.branch));
        }
        if let Some(prerequisite) = &summary.prerequisite
            && self.is_merged(&prerequisite.slug)?
        {
            add(format!("merged {}", prerequisite.slug), format!("{} is merged", prerequisite.branch));
        }
        Ok(news)
    }

    /// Whether the pull request of that PRD is merged, and the target has its work.
    fn is_merged(&self, slug: &str) -> Result<bool> {
        let archived = archive::list(self.layout)?.into_iter().rfind(|archived| archived.slug == slug);
        let commit = archived.and_then(|archived| archived.summary()?.following.merge_commit);
        commit.map_or(Ok(false), |commit| self.repo.is_ancestor(commit, self.target.known_tip()?))
    }

    async fn start_round(&self, archived: &Archived, summary: &Summary, news: Vec<Feedback>) -> Result<()> {
        // The owner may have deleted the branch in this clone.
        if self.repo.tip(&summary.branch)?.is_none()
            && let Some(pushed) = self.target.fetch_branch(&summary.branch).await?
        {
            self.repo.set_ref(&branch_ref(&summary.branch), pushed)?;
        }
        let mut reopening = Reopening::of(self.repo, self.layout, archived)?;
        reopening.delivered().following.rounds += 1;
        for Feedback { key, request, .. } in news {
            reopening.delivered().following.handled.insert(key);
            reopening.record.requests.extend(request);
        }
        reopening.commit(&Store::new(self.layout))
    }
}
