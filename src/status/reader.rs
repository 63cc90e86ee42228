//! Reads a [`Snapshot`] from the queue's files and the daemon's live status.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fs;

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::policy::{self, DaemonActivity, Needs, ObservedQueue};
use super::snapshot::{Action, Daemon, Row, Snapshot};
use super::words;
use crate::agent::{self, AgentPreference, Host};
use crate::config::{self, Config, Stage};
use crate::events::PauseScope;
use crate::events::live_status::{Finished, LiveStatus, PauseInfo};
use crate::git::{Repo, Reverts};
use crate::layout::Layout;
use crate::prd::Prd;
use crate::queue::archive::{self, Archived};
use crate::queue::cache::PrdCache;
use crate::queue::summary::{Delivery, PullEnding};
use crate::queue::{Entry, Found, Queue, State, failure_report, lock, objective};
use crate::state::pauses::Pauses;
use crate::state::{DaemonInfo, Record, Store};
use crate::text::shell_word;

const MAX_EARLIER: usize = 50;

/// Which of the PRDs that are done a snapshot holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DoneRows {
    None,
    /// The ones that the last daemon finished last, newest first.
    Recent,
    /// The same, followed by the newest of those that earlier daemons finished.
    Latest,
    All,
}

/// Takes snapshots, and parses a PRD again only when it has changed.
pub struct StatusReader {
    layout: Layout,
    zone: TimeZone,
    prds: PrdCache,
    /// Is opened for the first archived PRD.
    repo: OnceCell<Option<Repo>>,
    reverts: Reverts,
    /// The newest archived PRDs, as they were at the first snapshot.
    earlier: Option<Vec<Archived>>,
}

impl StatusReader {
    pub fn new(layout: &Layout, zone: TimeZone) -> Self {
        Self {
            layout: layout.clone(),
            zone,
            prds: PrdCache::default(),
            repo: OnceCell::new(),
            reverts: Reverts::default(),
            earlier: None,
        }
    }

    /// The row of one PRD, as it is now.
    pub fn row(&mut self, found: &Found) -> Result<Row> {
        let entry = match found {
            Found::Archived(archived) => return Ok(self.archived_row(archived)),
            Found::Queued(entry) => entry,
        };
        let mut rows = self.take(DoneRows::Recent)?.prds;
        rows.retain(|row| row.slug == entry.slug());
        // The PRD may have been renamed, or may have landed, since it was found.
        let same_file = rows.iter().position(|row| row.entry.as_ref() == Some(entry));
        rows.into_iter().nth(same_file.unwrap_or(0)).context("that PRD is no longer in the queue")
    }

    pub fn archived_row(&mut self, archived: &Archived) -> Row {
        let mut row = Row::archived(&self.layout, archived);
        // The queue can be shown without git's answers.
        let _ = self.add_facts_from_git(&mut row);
        row
    }

    fn archived_prds(&mut self, done: DoneRows, recent: Vec<Finished>) -> Result<Vec<Archived>> {
        let root = self.layout.root();
        let recent = recent.into_iter().rev().map(|it| Archived { slug: it.slug, folder: root.join(it.folder) });
        Ok(match done {
            DoneRows::None => Vec::new(),
            DoneRows::Recent => recent.collect(),
            DoneRows::Latest => {
                if self.earlier.is_none() {
                    let mut all = archive::list(&self.layout)?;
                    all.sort_by_cached_key(|archived| {
                        Reverse(archived.folder.metadata().and_then(|it| it.modified()).ok())
                    });
                    all.truncate(MAX_EARLIER);
                    self.earlier = Some(all);
                }
                recent.chain(self.earlier.iter().flatten().cloned()).collect()
            }
            DoneRows::All => archive::list(&self.layout)?,
        })
    }

    fn add_facts_from_git(&mut self, row: &mut Row) -> Result<()> {
        let repo = self.repo.get_or_init(|| Repo::discover(self.layout.root()).ok());
        let (Some(repo), Some(summary)) = (repo, &row.summary) else { return Ok(()) };
        let Some(target) = repo.newest_tip(&summary.target)? else { return Ok(()) };
        let is_closed = summary.following.ending == Some(PullEnding::Closed);
        if summary.is_undone(repo, target, &mut self.reverts)? {
            row.undone = true;
            row.detail = row.detail.take().map(|detail| format!("undone; it was {detail}"));
        } else if summary.is_open(repo)? {
            row.actions.extend((summary.result == Delivery::Branch).then_some(Action::Approve));
            row.actions.push(Action::Reject);
        } else if !is_closed && summary.change(repo)?.is_some() {
            row.actions.push(Action::Undo);
        }
        Ok(())
    }

    pub fn take(&mut self, done: DoneRows) -> Result<Snapshot> {
        let layout = &self.layout;
        let store = Store::new(layout);
        let entries = Queue::new(layout).scan()?;
        self.prds.retain(&entries);
        let pid = lock::holder(layout);
        let stored = LiveStatus::read(layout).unwrap_or_default();
        let recent = stored.recent.clone();
        let live = match pid {
            Some(pid) if i64::from(pid) == i64::from(stored.pid) => stored,
            // The daemon is starting, and the file is still that of the last one.
            Some(_) => LiveStatus::default(),
            None => LiveStatus { waiting: stored.waiting, ..LiveStatus::default() },
        };
        let daemon = pid.map(|pid| describe_daemon(pid, &live, &store));
        let pauses = current_pauses(&store, &live, pid.is_some());

        let activity = daemon_activity(daemon.as_ref(), &live);
        let queue = ObservedQueue { daemon: activity, entries: &entries, pauses: &pauses, zone: &self.zone };
        let builder = RowBuilder { layout, live: &live, queue, agent_settings: OnceCell::new() };
        let shown = entries.iter().filter(|entry| entry.state != State::Done || done != DoneRows::None);
        let mut prds: Vec<Row> = shown.map(|entry| builder.row(entry, &mut self.prds)).collect();
        let mut folders = HashSet::new();
        for archived in self.archived_prds(done, recent)? {
            // A pull request that gets more work leaves the archive, and returns to the same folder.
            if folders.insert(archived.folder.clone()) && !archived.is_back_in(&entries) {
                prds.push(self.archived_row(&archived));
            }
        }

        let misnamed = crate::queue::misnamed::find(&self.layout);
        let zone = self.zone.clone();
        let mut snapshot = Snapshot { daemon, prds, pauses, merge_queue: live.merge_queue, misnamed, zone };
        snapshot.shorten_names();
        Ok(snapshot)
    }
}

fn describe_daemon(pid: i32, live: &LiveStatus, store: &Store) -> Daemon {
    Daemon {
        pid,
        started: live.started,
        workers: live.workers,
        target: live.target.clone(),
        runtime: live.runtime.clone(),
        draining: store.controls().is_ok_and(|controls| controls.drain),
        config_problem: live.config_problem.clone(),
        done: live.done,
        cost_usd: live.usage.cost_usd,
    }
}

fn daemon_activity(daemon: Option<&Daemon>, live: &LiveStatus) -> DaemonActivity {
    match daemon {
        None => DaemonActivity::NotRunning,
        Some(daemon) if daemon.draining => DaemonActivity::Draining,
        Some(daemon) if daemon.started.is_none() || live.slots.len() < daemon.workers => DaemonActivity::Scheduling,
        Some(_) => DaemonActivity::AllSlotsBusy,
    }
}

/// The saved pauses, and from the live status the kinds that end with the daemon.
fn current_pauses(store: &Store, live: &LiveStatus, has_daemon: bool) -> BTreeMap<PauseScope, PauseInfo> {
    let saved = Pauses::load(store).map(|pauses| pauses.current()).unwrap_or_default();
    let mut all = live.pauses.clone();
    all.retain(|scope, _| !scope.is_saved());
    for (provider, pause) in saved.providers {
        if has_daemon || pause.until > Timestamp::now() {
            all.insert(PauseScope::Provider(provider), PauseInfo { reason: pause.reason, until: Some(pause.until) });
        }
    }
    if let Some(hold) = saved.hold {
        all.insert(PauseScope::Target, PauseInfo { reason: hold.reason, until: None });
    }
    if store.controls().is_ok_and(|controls| controls.paused) {
        all.insert(PauseScope::Queue, PauseInfo { reason: words::PAUSED_BY_OWNER.to_owned(), until: None });
    }
    all
}

/// Builds the rows of the queued PRDs for one snapshot.
struct RowBuilder<'a> {
    layout: &'a Layout,
    live: &'a LiveStatus,
    queue: ObservedQueue<'a>,
    /// What decides a PRD's provider. It is loaded only if something is paused.
    agent_settings: OnceCell<(Config, Host)>,
}

impl RowBuilder<'_> {
    fn row(&self, entry: &Entry, prds: &mut PrdCache) -> Row {
        let queue = Queue::new(self.layout);
        let prd = prds.read(&queue, entry).prd;
        let record = Store::new(self.layout).record(&entry.id).ok().flatten();
        let mut row = Row::new(entry.slug(), entry.state, self.layout.show(&queue.path(entry)), prd.as_deref().ok());
        row.entry = Some(entry.clone());
        if let Some(record) = &record {
            row.cost_usd = record.usage.cost_usd;
            row.next_reflection = record.steering.countdown;
            row.branch = Some(record.branch.clone());
            row.started = Some(record.started);
            row.account = record.account.clone();
            row.built_on = record.tips.prerequisite.as_ref().map(|prerequisite| prerequisite.head);
        }
        row.actions = match entry.state {
            State::Ready | State::Running => vec![Action::Cancel],
            State::Failed | State::Conflict | State::Blocked => vec![Action::Retry, Action::Cancel],
            State::Draft => vec![Action::Retry],
            State::Done => Vec::new(),
        };
        match (entry.state, &prd) {
            (State::Running, _) => self.fill_running(&mut row, record),
            (State::Failed | State::Conflict | State::Blocked, _) => self.fill_parked(&mut row, entry, record),
            (State::Ready, Ok(prd)) => self.fill_ready(&mut row, prd, record.as_ref()),
            (State::Ready | State::Draft, Err(error)) if !error.is_io() => row.reason = Some(error.to_string()),
            _ => {}
        }
        row
    }

    fn fill_running(&self, row: &mut Row, record: Option<Record>) {
        let Some(record) = record else {
            row.reason = Some("it was not started in this checkout".to_owned());
            row.next_step = Some("to continue such PRDs here: ralphd retry --all".to_owned());
            return;
        };
        if self.queue.daemon == DaemonActivity::NotRunning {
            row.reason = Some("interrupted; it continues when ralphd starts".to_owned());
            return;
        }
        row.slot = record.open_run.map(|run| run.slot);
        if let Some((slot, work)) = self.live.slots.iter().find(|(_, work)| work.slug == row.slug) {
            row.slot = Some(*slot);
            row.phase = work.phase;
            row.activity = work.activity.clone();
            row.detail = Some(work.detail.clone()).filter(|detail| !detail.is_empty());
            row.seconds = Some(words::seconds_between(work.since, Timestamp::now()));
        }
    }

    fn fill_parked(&self, row: &mut Row, entry: &Entry, record: Option<Record>) {
        if let Some(record) = record.as_ref().filter(|_| entry.state == State::Blocked) {
            row.summary = record.awaiting_approval().cloned();
            row.question = record.open_question();
            row.is_held_by_guard = record.is_held_by_guard();
        }
        let ending = record.and_then(|record| record.ending).filter(|ending| ending.state == entry.state);
        row.reason = Some(ending.map_or_else(|| reason_without_record(self.layout, entry), |ending| ending.reason));
        let name = unique_name(entry, self.queue.entries);
        row.next_step = Some(if row.summary.is_some() {
            row.actions = vec![Action::Approve, Action::Reject, Action::Cancel];
            format!("ralphd show {}, then: {}", shell_word(&name), words::decisions(&name, row.is_held_by_guard))
        } else if row.question.is_some() {
            row.actions.insert(0, Action::Answer);
            words::answer_step(&name)
        } else {
            words::next_step(self.layout, entry.state, entry.slug(), &name)
        });
    }

    fn fill_ready(&self, row: &mut Row, prd: &Prd, record: Option<&Record>) {
        row.detail = record.and_then(decision).map(str::to_owned);
        // The hold on a red target is shown for every PRD, since this layer cannot tell which ones are exempt.
        let provider = (!self.queue.pauses.is_empty()).then(|| self.likely_provider(prd));
        let needs = Needs { provider, may_fix_target: false };
        let stored = self.live.waiting.get(&row.slug).map(String::as_str);
        row.wait_reason = policy::reported_reason(&self.queue, &prd.depends_on, &needs, stored);
        row.reason = row.wait_reason.as_ref().map(ToString::to_string);
    }

    /// The provider for the PRD's next story, going by the config and the daemon's flags.
    fn likely_provider(&self, prd: &Prd) -> String {
        let (config, host) = self.agent_settings.get_or_init(|| {
            let flags = DaemonInfo::agent_flags(&Store::new(self.layout));
            (config::load(&self.layout.config_file(), &flags).unwrap_or_default(), Host::current())
        });
        let of_prd = AgentPreference { agent: prd.agent, model: prd.model.as_deref() };
        let of_story =
            prd.next_story().map(|story| AgentPreference { agent: story.agent, model: story.model.as_deref() });
        let choice = agent::choose(config, host, Stage::Implement, of_prd, of_story.unwrap_or_default());
        let is_paused = |provider: &str| self.queue.pauses.contains_key(&PauseScope::Provider(provider.to_owned()));
        choice.or_fallback(config, host, is_paused).provider
    }
}

/// The shortest name that commands take for this PRD and no other.
pub fn unique_name(entry: &Entry, entries: &[Entry]) -> String {
    let others = || entries.iter().filter(|other| *other != entry);
    let short = objective(entry.slug());
    let is_objective_shared = others().any(|other| objective(other.slug()).to_lowercase() == short.to_lowercase());
    // A name that starts with a hyphen would be read as a flag.
    if !is_objective_shared && !short.starts_with('-') {
        short.to_owned()
    } else if others().any(|other| other.slug() == entry.slug()) || entry.slug().starts_with('-') {
        entry.file_name.clone()
    } else {
        entry.slug().to_owned()
    }
}

/// What the owner has decided about a PRD that is back in the queue.
fn decision(record: &Record) -> Option<&'static str> {
    if !record.requests.is_empty() {
        Some("sent back; an agent will change it")
    } else {
        record.approved.filter(|approved| record.tips.head == Some(*approved)).map(|_| "approved; it goes to the gate")
    }
}

/// The reason for a PRD whose record does not give one, because it was parked by hand or in another clone.
fn reason_without_record(layout: &Layout, entry: &Entry) -> String {
    let note = fs::read_to_string(layout.failure_note(entry.slug())).unwrap_or_default();
    match failure_report::reason_in(&note, entry.state) {
        Some(reason) => reason.to_owned(),
        None if entry.state == State::Conflict => "its branch conflicts with the target branch".to_owned(),
        None => format!("its file is named ~{}", entry.state),
    }
}
