//! What the daemon is doing right now: the events folded into one value, kept in `state/board.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Event, EventKind, PauseScope, Phase, Sink};
use crate::files;
use crate::layout::Layout;
use crate::redact::Secrets;
use crate::text::shorten;
use crate::usage::Usage;

/// The least time between two writes.
const PACE: Duration = Duration::from_millis(50);
/// Agents talk a lot, and nothing waits on what they say.
const CHATTER_PACE: Duration = Duration::from_millis(500);
const RECENT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveStatus {
    pub pid: u32,
    /// Absent until start-up is over.
    pub started: Option<Timestamp>,
    pub workers: usize,
    pub target: String,
    pub runtime: String,
    /// Where this run's log is: from the top of the checkout if it is inside, since that may be moved or copied.
    pub log: Option<PathBuf>,
    pub slots: BTreeMap<usize, Work>,
    /// Why ready PRDs wait, by slug.
    pub waiting: BTreeMap<String, String>,
    pub merge_queue: Vec<String>,
    pub pauses: BTreeMap<PauseScope, PauseInfo>,
    /// Why the config on disk is not the one in use.
    pub config_problem: Option<String>,
    pub done: usize,
    /// The PRDs that were done last, oldest first.
    pub recent: Vec<Finished>,
    pub usage: Usage,
}

/// One PRD's stay in a slot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Work {
    pub slug: String,
    pub since: Timestamp,
    pub stories_total: usize,
    pub stories_done: usize,
    pub phase: Option<Phase>,
    /// The story, or whatever else the phase is about.
    pub detail: String,
    /// The last thing that its agent did or said.
    pub activity: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PauseInfo {
    pub reason: String,
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finished {
    pub slug: String,
    /// In the archive, from the top of the checkout.
    pub folder: String,
}

fn file(layout: &Layout) -> PathBuf {
    layout.state().join("board.json")
}

impl LiveStatus {
    /// As the last daemon left it. Only the lock tells whether that one still runs.
    pub fn read(layout: &Layout) -> Option<Self> {
        serde_json::from_slice(&fs::read(file(layout)).ok()?).ok()
    }

    pub fn apply(&mut self, event: &Event, secrets: &Secrets) {
        let slug = event.slug.clone().unwrap_or_default();
        match &event.kind {
            EventKind::Started { pid, workers, target, runtime } => {
                (self.pid, self.workers, self.started) = (*pid, *workers, Some(event.time));
                (self.target, self.runtime) = (target.clone(), runtime.clone());
            }
            EventKind::Scaled { workers } => self.workers = *workers,
            EventKind::Paused { scope, reason, until } => {
                self.pauses
                    .insert(scope.clone(), PauseInfo { reason: secrets.redact(reason).into_owned(), until: *until });
            }
            EventKind::Resumed { scope } => drop(self.pauses.remove(scope)),
            EventKind::Reloaded { problem } => {
                self.config_problem = problem.as_ref().map(|it| secrets.redact(it).into())
            }
            EventKind::MergeQueue { slugs } => self.merge_queue.clone_from(slugs),
            EventKind::Waiting { reason: Some(reason) } => {
                drop(self.waiting.insert(slug, secrets.redact(reason).into()))
            }
            EventKind::Waiting { reason: None } => drop(self.waiting.remove(&slug)),
            &EventKind::Claimed { stories_total, stories_done, .. } => {
                self.waiting.remove(&slug);
                let (since, detail) = (event.time, String::new());
                let work = Work { slug, since, stories_total, stories_done, phase: None, detail, activity: None };
                self.slots.extend(event.slot.map(|slot| (slot, work)));
            }
            EventKind::AgentEnded { usage, .. } => self.usage += *usage,
            EventKind::Done { folder, .. } => {
                self.done += 1;
                self.recent.push(Finished { slug, folder: folder.clone() });
                self.recent.drain(..self.recent.len().saturating_sub(RECENT));
                self.slots.retain(|slot, _| Some(*slot) != event.slot);
            }
            EventKind::Ended { .. } => self.slots.retain(|slot, _| Some(*slot) != event.slot),
            EventKind::Stopped { .. } => self.slots.clear(),
            kind => {
                if let Some(work) = event.slot.and_then(|slot| self.slots.get_mut(&slot)) {
                    work.apply(kind, secrets);
                }
            }
        }
    }
}

impl Work {
    fn apply(&mut self, kind: &EventKind, secrets: &Secrets) {
        let brief = |text: &str| shorten(&secrets.redact(text), 200).into_owned();
        match kind {
            EventKind::Phase { phase, detail } => {
                (self.phase, self.detail, self.activity) = (Some(*phase), brief(detail), None);
            }
            EventKind::AgentStarted { stage, story, title, .. } => {
                self.detail = brief(&format!(
                    "{}: {title}",
                    story.as_deref().filter(|_| stage.is_iteration()).unwrap_or(stage.name())
                ));
                self.activity = None;
            }
            EventKind::StoriesPassed { stories_total, stories_done, .. } => {
                (self.stories_total, self.stories_done) = (*stories_total, *stories_done);
            }
            kind if kind.is_agent_output() => self.activity = kind.describe(&TimeZone::UTC).as_deref().map(brief),
            _ => {}
        }
    }
}

/// Keeps the file current from a thread of its own, which sleeps while nothing happens.
pub struct LiveStatusFile {
    sender: Option<Sender<Event>>,
    writer: Option<JoinHandle<()>>,
}

impl LiveStatusFile {
    pub fn open(layout: &Layout, log: &Path, secrets: Secrets) -> io::Result<Self> {
        let log = std::path::absolute(log)?;
        let log = log.strip_prefix(layout.root()).unwrap_or(&log).to_str().map(PathBuf::from);
        let mut board = LiveStatus { pid: std::process::id(), log, ..LiveStatus::default() };
        let (path, (sender, events)) = (file(layout), mpsc::channel::<Event>());
        save(&path, &board);
        let writer = thread::Builder::new().name("board".into()).spawn(move || {
            let mut saved = Instant::now();
            while let Ok(first) = events.recv() {
                let (mut next, mut due): (Result<_, RecvTimeoutError>, _) = (Ok(first), saved + CHATTER_PACE);
                while let Ok(event) = next {
                    board.apply(&event, &secrets);
                    if !event.kind.is_agent_output() {
                        due = saved + PACE;
                    }
                    let Some(left) = due.checked_duration_since(Instant::now()) else { break };
                    next = events.recv_timeout(left);
                }
                save(&path, &board);
                saved = Instant::now();
            }
        })?;
        Ok(Self { sender: Some(sender), writer: Some(writer) })
    }
}

/// No decision rests on the board, and a full disk is reported by the work that it stops.
fn save(path: &Path, board: &LiveStatus) {
    if let Ok(json) = serde_json::to_vec(board) {
        let _ = files::write_atomically(path, &json);
    }
}

impl Sink for LiveStatusFile {
    fn receive(&mut self, event: &Event) {
        if let Some(sender) = &self.sender {
            let _ = sender.send(event.clone());
        }
    }
}

impl Drop for LiveStatusFile {
    fn drop(&mut self) {
        self.sender = None;
        if let Some(writer) = self.writer.take() {
            let _ = writer.join();
        }
    }
}
