//! The queue at one moment, from its files and the daemon's board. This is `status --json`.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::words;
use crate::events::live_status::{LiveStatus, PauseInfo};
use crate::events::{PauseScope, Phase};
use crate::layout::Layout;
use crate::prd::Prd;
use crate::queue::archive::{self, Archived};
use crate::queue::cache::PrdCache;
use crate::queue::{Entry, Queue, State, dependencies, lock, objective};
use crate::state::Store;
use crate::state::pauses::Pauses;

#[derive(Clone, Debug, Serialize)]
pub struct Snapshot {
    pub daemon: Option<Daemon>,
    /// In the order in which they are taken; then the archive's.
    pub prds: Vec<Row>,
    pub pauses: BTreeMap<PauseScope, PauseInfo>,
    pub merge_queue: Vec<String>,
    #[serde(skip)]
    pub zone: TimeZone,
}

#[derive(Clone, Debug, Serialize)]
pub struct Daemon {
    pub pid: i32,
    /// Absent while it starts.
    pub started: Option<Timestamp>,
    pub workers: usize,
    pub target: String,
    pub runtime: String,
    pub draining: bool,
    /// Why the config on disk is not the one in use.
    pub config_problem: Option<String>,
    /// Since it started, as is the cost.
    pub done: usize,
    pub cost_usd: Option<f64>,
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
    /// In its slot so far or, once it is done, from first claim to landing.
    pub seconds: Option<u64>,
    /// What a person can do about it.
    pub next_step: Option<String>,
    /// The iterations until one reflects; 0 if this one does.
    pub next_reflection: Option<u32>,
    /// When it first got a slot.
    pub started: Option<Timestamp>,
    /// The objective, or the slug where two PRDs have the same.
    #[serde(skip)]
    pub name: String,
    /// Absent once it is archived.
    #[serde(skip)]
    pub entry: Option<Entry>,
}

impl Snapshot {
    pub fn shorten_names(&mut self) {
        let mut owners: HashMap<String, Option<String>> = HashMap::new();
        for row in &self.prds {
            let owner = owners.entry(objective(&row.slug).to_owned()).or_insert_with(|| Some(row.slug.clone()));
            owner.take_if(|slug| *slug != row.slug);
        }
        for row in &mut self.prds {
            let short = objective(&row.slug);
            row.name = if owners.get(short).is_some_and(Option::is_some) { short } else { &row.slug }.to_owned();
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
        }
    }

    pub fn archived(layout: &Layout, archived: &Archived) -> Self {
        let mut row = Self::new(&archived.slug, State::Done, layout.show(&archived.folder), None);
        if let Some(summary) = archived.summary() {
            (row.stories_total, row.stories_done) = (summary.stories, summary.stories);
            row.cost_usd = summary.usage.cost_usd;
            row.seconds = Some(words::seconds_between(summary.started, summary.finished));
            row.detail = Some(words::delivery(&summary));
            (row.branch, row.started) = (Some(summary.branch), Some(summary.started));
        } else if let Some(prd) = archived.prd_file().and_then(|file| Prd::read(&file).ok()) {
            (row.stories_total, row.stories_done) = (prd.stories.len(), prd.done_count());
        }
        row
    }

    pub fn read_prd(&self, layout: &Layout) -> Option<Prd> {
        let path = layout.root().join(&self.path);
        let in_archive = || Archived { slug: self.slug.clone(), folder: path.clone() }.prd_file();
        let file = if self.entry.is_none() && self.state == State::Done { in_archive()? } else { path };
        Prd::read(&file).ok()
    }

    /// The note that was left for a person.
    pub fn note(&self, layout: &Layout) -> Option<PathBuf> {
        let note = if self.state == State::Conflict { Layout::conflict_note } else { Layout::failure_note };
        Some(note(layout, &self.slug)).filter(|path| self.state.is_parked() && path.exists())
    }
}

/// Which of the PRDs that are done a snapshot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoneRows {
    None,
    /// The last daemon's latest, newest first.
    Recent,
    All,
}

/// Takes snapshots, and parses a PRD again only when it has changed.
pub struct StatusReader {
    layout: Layout,
    zone: TimeZone,
    readings: PrdCache,
}

impl StatusReader {
    pub fn new(layout: &Layout, zone: TimeZone) -> Self {
        Self { layout: layout.clone(), zone, readings: PrdCache::default() }
    }

    pub fn take(&mut self, done: DoneRows) -> Result<Snapshot> {
        let (layout, store) = (self.layout.clone(), Store::new(&self.layout));
        let entries = Queue::new(&layout).scan()?.entries;
        self.readings.retain(&entries);
        let (pid, last) = (lock::holder(&layout), LiveStatus::read(&layout).unwrap_or_default());
        let recent = last.recent.clone();
        let board = match pid {
            Some(pid) if i64::from(pid) == i64::from(last.pid) => last,
            Some(_) => LiveStatus::default(),
            None => LiveStatus { waiting: last.waiting, ..LiveStatus::default() },
        };
        let daemon = pid.map(|pid| Daemon {
            pid,
            started: board.started,
            workers: board.workers,
            target: board.target.clone(),
            runtime: board.runtime.clone(),
            draining: store.controls().is_ok_and(|controls| controls.drain),
            config_problem: board.config_problem.clone(),
            done: board.done,
            cost_usd: board.usage.cost_usd,
        });
        let (pauses, merge_queue) = (pauses(&store, &board, pid.is_some()), board.merge_queue.clone());
        let mut snapshot = Snapshot { daemon, prds: Vec::new(), pauses, merge_queue, zone: self.zone.clone() };
        for entry in entries.iter().filter(|entry| entry.state != State::Done || done != DoneRows::None) {
            let row = self.row(entry, &entries, &board, &snapshot);
            snapshot.prds.push(row);
        }
        let archived = match done {
            DoneRows::None => Vec::new(),
            DoneRows::All => archive::list(&layout)?,
            DoneRows::Recent => (recent.into_iter().rev())
                .map(|finished| Archived { slug: finished.slug, folder: layout.root().join(finished.folder) })
                .collect(),
        };
        snapshot.prds.extend(archived.iter().map(|archived| Row::archived(&layout, archived)));
        snapshot.shorten_names();
        Ok(snapshot)
    }

    fn row(&mut self, entry: &Entry, entries: &[Entry], board: &LiveStatus, snapshot: &Snapshot) -> Row {
        let (layout, queue) = (&self.layout, Queue::new(&self.layout));
        let prd = self.readings.read(&queue, entry).prd;
        let record = Store::new(layout).record(&entry.id).ok().flatten();
        let mut row = Row::new(entry.slug(), entry.state, layout.show(&queue.path(entry)), prd.as_deref().ok());
        row.cost_usd = record.as_ref().and_then(|record| record.usage.cost_usd);
        row.next_reflection = record.as_ref().and_then(|record| record.steering.countdown);
        row.branch = record.as_ref().map(|record| record.branch.clone());
        (row.started, row.entry) = (record.as_ref().map(|record| record.started), Some(entry.clone()));
        match (entry.state, &prd) {
            (State::Running, _) if record.is_none() => row.reason = Some("no ralphd here started it".to_owned()),
            (State::Running, _) if snapshot.daemon.is_none() => {
                row.reason = Some("interrupted; it goes on when ralphd starts".to_owned());
            }
            (State::Running, _) => {
                row.slot = record.and_then(|record| Some(record.open_run?.slot));
                if let Some((slot, work)) = board.slots.iter().find(|(_, work)| work.slug == entry.slug()) {
                    (row.slot, row.phase, row.activity) = (Some(*slot), work.phase, work.activity.clone());
                    row.detail = Some(work.detail.clone()).filter(|detail| !detail.is_empty());
                    row.seconds = Some(words::seconds_between(work.since, Timestamp::now()));
                }
            }
            (State::Ready | State::Draft, Err(error)) if !error.is_io() => row.reason = Some(error.to_string()),
            (State::Ready, Ok(prd)) => row.reason = why_it_waits(entry, prd, entries, board, snapshot),
            (state, _) if state.is_parked() => {
                let ending = record.and_then(|record| record.ending).filter(|ending| ending.state == state);
                row.reason = Some(ending.map_or_else(|| noted_reason(layout, entry), |ending| ending.reason));
                row.next_step = Some(words::next_step(layout, state, entry.slug(), &unique_name(entry, entries)));
            }
            _ => {}
        }
        row
    }
}

/// The shortest name that commands take for this PRD alone.
fn unique_name(entry: &Entry, entries: &[Entry]) -> String {
    let others = || entries.iter().filter(|other| *other != entry);
    let short = objective(entry.slug());
    if !others().any(|other| objective(other.slug()).to_lowercase() == short.to_lowercase()) && !short.starts_with('-')
    {
        short.to_owned()
    } else if others().any(|other| other.slug() == entry.slug()) || entry.slug().starts_with('-') {
        entry.file_name.clone()
    } else {
        entry.slug().to_owned()
    }
}

/// For a PRD that was parked without a record: by hand, or in another clone.
fn noted_reason(layout: &Layout, entry: &Entry) -> String {
    let note = fs::read_to_string(layout.failure_note(entry.slug())).unwrap_or_default();
    match note.lines().next() {
        Some(line) => line.split_once(&format!(" is {}: ", entry.state)).map_or(line, |(_, why)| why).to_owned(),
        None if entry.state == State::Conflict => "its branch conflicts with the target".to_owned(),
        None => format!("its file is named ~{}", entry.state),
    }
}

/// What is saved is the truth; the board adds the pauses that end with the daemon.
fn pauses(store: &Store, board: &LiveStatus, is_running: bool) -> BTreeMap<PauseScope, PauseInfo> {
    let stops = Pauses::load(store).map(|pauses| pauses.current()).unwrap_or_default();
    let mut all = board.pauses.clone();
    all.retain(|scope, _| *scope == PauseScope::Budget || *scope == PauseScope::Machine);
    let providers = stops.providers.into_iter().filter(|(_, pause)| is_running || pause.until > Timestamp::now());
    all.extend(providers.map(|(name, pause)| {
        (PauseScope::Provider(name), PauseInfo { reason: pause.reason, until: Some(pause.until) })
    }));
    all.extend(stops.hold.map(|hold| (PauseScope::Target, PauseInfo { reason: hold.reason, until: None })));
    if store.controls().is_ok_and(|controls| controls.paused) {
        all.insert(PauseScope::Queue, PauseInfo { reason: "by `ralphd pause`".to_owned(), until: None });
    }
    all
}

/// The daemon weighs a PRD only while it has a slot for it, so at other times its word may be stale.
fn why_it_waits(
    entry: &Entry,
    prd: &Prd,
    entries: &[Entry],
    board: &LiveStatus,
    snapshot: &Snapshot,
) -> Option<String> {
    if let Some(daemon) = &snapshot.daemon {
        if daemon.draining {
            return Some("waits for the next start: ralphd is stopping".to_owned());
        } else if daemon.started.is_none() || board.slots.len() < board.workers {
            return board.waiting.get(entry.slug()).cloned();
        }
    }
    let is_needed = |other: &&Entry| {
        *other != entry
            && !matches!(other.state, State::Done | State::Ready)
            && prd.depends_on.iter().any(|name| dependencies::names(name, other.slug()))
    };
    if let Some(needed) = entries.iter().find(is_needed) {
        Some(format!("waits for {}, which is ~{}", needed.slug(), needed.state))
    } else if let Some((scope, pause)) = snapshot.pauses.iter().next() {
        let until = pause.until.map(|until| until.to_zoned_datetime(snapshot.zone.clone()));
        let until = until.map(|until| format!(" until {}", until.strftime("%F %T %Z"))).unwrap_or_default();
        Some(format!("{scope} is paused{until}: {}", pause.reason))
    } else {
        let last_word = board.waiting.get(entry.slug()).filter(|_| snapshot.daemon.is_none());
        last_word.map(|reason| format!("when ralphd last ran: {reason}"))
    }
}
