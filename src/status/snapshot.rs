//! The queue and its daemon at one moment. `status --json` prints these types.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

pub use super::reader::{DoneRows, StatusReader, unique_name};
use super::{WaitReason, words};
use crate::events::live_status::PauseInfo;
use crate::events::{PauseScope, Phase};
use crate::git::{Change, Oid, Repo};
use crate::layout::Layout;
use crate::prd::Prd;
use crate::queue::account::{Account, Concern};
use crate::queue::archive::{Archived, Summary};
use crate::queue::{Entry, State, objective};

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub daemon: Option<Daemon>,
    /// The queued PRDs in the order in which the scheduler takes them, and then the archived ones.
    pub prds: Vec<Row>,
    pub pauses: BTreeMap<PauseScope, PauseInfo>,
    pub merge_queue: Vec<String>,
    /// The files in `.ralph/` that are not read because of their name.
    pub misnamed: Vec<String>,
    #[serde(skip)]
    pub zone: TimeZone,
}

#[derive(Clone, Debug, Serialize)]
pub struct Daemon {
    pub pid: i32,
    /// Absent while the daemon starts.
    pub started: Option<Timestamp>,
    pub workers: usize,
    pub target: String,
    pub runtime: String,
    pub draining: bool,
    /// Why the config on disk is not the one in use.
    pub config_problem: Option<String>,
    /// This and the cost are counted since the daemon started.
    pub done: usize,
    pub cost_usd: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::EnumString, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Approve,
    Reject,
    Answer,
    Retry,
    Cancel,
    Undo,
}

#[derive(Clone, Debug, Serialize)]
pub struct Row {
    pub slug: String,
    pub state: State,
    pub stories_total: usize,
    pub stories_done: usize,
    pub slot: Option<usize>,
    pub reason: Option<String>,
    pub cost_usd: Option<f64>,
    /// The PRD, or its folder in the archive, from the top of the checkout.
    pub path: String,
    pub branch: Option<String>,
    pub phase: Option<Phase>,
    pub detail: Option<String>,
    pub activity: Option<String>,
    /// The time in its slot so far. For a PRD that is done, the time from its first start to its landing.
    pub seconds: Option<u64>,
    /// What a person can do about it.
    pub next_step: Option<String>,
    /// The number of iterations before the next one that reflects; 0 if the current one does.
    pub next_reflection: Option<u32>,
    /// When it first got a slot.
    pub started: Option<Timestamp>,
    /// What a blocked agent has said that it needs.
    pub question: Option<String>,
    /// What the owner can do with it now.
    pub actions: Vec<Action>,
    /// Whether its work has landed, and has been reverted since.
    pub undone: bool,
    /// The objective, or the slug where two PRDs have the same.
    #[serde(skip)]
    pub name: String,
    /// Absent once it is archived.
    #[serde(skip)]
    pub entry: Option<Entry>,
    /// Its work as it passed the gate, if it is done or waits for its owner.
    #[serde(skip)]
    pub summary: Option<Summary>,
    #[serde(skip)]
    pub account: Account,
    #[serde(skip)]
    pub is_held_by_guard: bool,
    /// The commit of the PRD on whose branch it is built.
    #[serde(skip)]
    pub built_on: Option<Oid>,
    /// For a ready PRD that waits, the value whose text is `reason`.
    #[serde(skip)]
    pub wait_reason: Option<WaitReason>,
}

impl Snapshot {
    /// Names each row by its objective, unless PRDs with different slugs share that objective.
    pub fn shorten_names(&mut self) {
        let mut slugs_by_objective: HashMap<String, HashSet<String>> = HashMap::new();
        for row in &self.prds {
            slugs_by_objective.entry(objective(&row.slug).to_owned()).or_default().insert(row.slug.clone());
        }
        for row in &mut self.prds {
            let short = objective(&row.slug);
            let is_unique = slugs_by_objective.get(short).is_some_and(|slugs| slugs.len() == 1);
            row.name = if is_unique { short.to_owned() } else { row.slug.clone() };
        }
    }
}

impl Row {
    pub fn new(slug: &str, state: State, path: String, prd: Option<&Prd>) -> Self {
        Self {
            slug: slug.to_owned(),
            state,
            stories_total: prd.map_or(0, |prd| prd.stories.len()),
            stories_done: prd.map_or(0, Prd::done_count),
            slot: None,
            reason: None,
            cost_usd: None,
            path,
            branch: None,
            phase: None,
            detail: None,
            activity: None,
            seconds: None,
            next_step: None,
            next_reflection: None,
            started: None,
            name: slug.to_owned(),
            entry: None,
            wait_reason: None,
            question: None,
            is_held_by_guard: false,
            actions: Vec::new(),
            undone: false,
            summary: None,
            account: Account::default(),
            built_on: None,
        }
    }

    pub(super) fn archived(layout: &Layout, archived: &Archived) -> Self {
        let mut row = Self::new(&archived.slug, State::Done, layout.show(&archived.folder), None);
        if let Some(summary) = archived.summary() {
            row.stories_total = summary.stories;
            row.stories_done = summary.stories;
            row.cost_usd = summary.usage.cost_usd;
            row.seconds = Some(words::seconds_between(summary.started, summary.finished));
            row.detail = Some(words::delivery(&summary));
            row.branch = Some(summary.branch.clone());
            row.started = Some(summary.started);
            row.account = summary.account.clone();
            row.summary = Some(summary);
        } else if let Some(prd) = archived.prd_file().and_then(|file| Prd::read(&file).ok()) {
            row.stories_total = prd.stories.len();
            row.stories_done = prd.done_count();
        }
        row
    }

    /// What a person should look at first.
    pub fn concerns(&self) -> Vec<Concern> {
        self.summary.as_ref().map_or_else(|| self.account.concerns(&[], &[]), Summary::concerns)
    }

    /// What the PRD has changed, whether that has landed or not. `target` is the name of the target branch.
    pub fn change(&self, repo: &Repo, target: Option<&str>) -> Result<Option<Change>> {
        if let Some(summary) = self.summary.as_ref().filter(|_| self.entry.is_none()) {
            return summary.change(repo);
        }
        let Some(to) = self.branch.as_ref().map_or(Ok(None), |branch| repo.tip(branch))? else { return Ok(None) };
        let target = self.summary.as_ref().map(|summary| summary.target.as_str()).or(target);
        let Some(below) = self.built_on.or(target.map_or(Ok(None), |name| repo.newest_tip(name))?) else {
            return Ok(None);
        };
        Ok(repo.merge_base(to, below)?.filter(|from| *from != to).map(|from| Change { from, to }))
    }

    /// The state, as a word for people.
    pub fn state_name(&self) -> &'static str {
        if self.undone { "undone" } else { self.state.name() }
    }

    pub fn read_prd(&self, layout: &Layout) -> Option<Prd> {
        let path = layout.root().join(&self.path);
        let is_archived = self.entry.is_none() && self.state == State::Done;
        let file = if is_archived { Archived { slug: self.slug.clone(), folder: path }.prd_file()? } else { path };
        Prd::read(&file).ok()
    }

    /// The note that was left for a person.
    pub fn note(&self, layout: &Layout) -> Option<PathBuf> {
        let path = match self.state {
            State::Conflict => layout.conflict_note(&self.slug),
            State::Failed | State::Blocked => layout.failure_note(&self.slug),
            _ => return None,
        };
        path.exists().then_some(path)
    }
}
