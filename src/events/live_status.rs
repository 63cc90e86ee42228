//! What the daemon is doing right now: a summary of its events, kept in `state/board.json`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::tail::Position;
use super::{Event, EventKind, PauseScope, Phase, Sink};
use crate::files;
use crate::layout::Layout;
use crate::redact::Secrets;
use crate::text::shorten;
use crate::usage::Usage;

/// The shortest time between two writes of the file.
const WRITE_INTERVAL: Duration = Duration::from_millis(50);
/// The interval while only agent output arrives. There is a lot of it, and no command waits for it.
const AGENT_OUTPUT_WRITE_INTERVAL: Duration = Duration::from_millis(500);
const MAX_RECENT: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveStatus {
    pub pid: u32,
    /// Absent until start-up is over.
    pub started: Option<Timestamp>,
    pub workers: usize,
    pub target: String,
    pub runtime: String,
    /// This daemon's log file. A path inside the checkout is relative, because a checkout may be moved or copied.
    pub log: Option<PathBuf>,
    /// Where this daemon's lines begin in that file.
    pub log_start: Option<Position>,
    pub slots: BTreeMap<usize, SlotStatus>,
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

/// The PRD in a slot, and its progress.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SlotStatus {
    pub slug: String,
    pub since: Timestamp,
    pub stories_total: usize,
    pub stories_done: usize,
    pub phase: Option<Phase>,
    /// The story, or whatever else the phase is about.
    pub detail: String,
    /// The last thing that the agent did or said.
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
    /// The PRD's folder in the archive, relative to the checkout.
    pub folder: String,
}

fn file_path(layout: &Layout) -> PathBuf {
    layout.state().join("board.json")
}

impl LiveStatus {
    /// Reads what the latest daemon wrote. Only the lock tells whether that daemon still runs.
    pub fn read(layout: &Layout) -> Option<Self> {
        serde_json::from_slice(&fs::read(file_path(layout)).ok()?).ok()
    }

    fn apply(&mut self, event: &Event, secrets: &Secrets) {
        let slug = event.slug.clone().unwrap_or_default();
        let redact = |text: &str| secrets.redact(text).into_owned();
        match &event.kind {
            EventKind::Started { pid, workers, target, runtime } => {
                self.pid = *pid;
                self.started = Some(event.time);
                self.workers = *workers;
                self.target.clone_from(target);
                self.runtime.clone_from(runtime);
            }
            EventKind::Scaled { workers } => self.workers = *workers,
            EventKind::Paused { scope, reason, until } => {
                self.pauses.insert(scope.clone(), PauseInfo { reason: redact(reason), until: *until });
            }
            EventKind::Resumed { scope } => {
                self.pauses.remove(scope);
            }
            EventKind::Reloaded { problem } => self.config_problem = problem.as_deref().map(redact),
            EventKind::MergeQueue { slugs } => self.merge_queue.clone_from(slugs),
            EventKind::Waiting { reason: Some(reason) } => {
                self.waiting.insert(slug, redact(reason));
            }
            EventKind::Waiting { reason: None } => {
                self.waiting.remove(&slug);
            }
            &EventKind::Claimed { stories_total, stories_done, .. } => {
                self.waiting.remove(&slug);
                if let Some(slot) = event.slot {
                    self.slots.insert(slot, SlotStatus::new(slug, event.time, stories_total, stories_done));
                }
            }
            EventKind::AgentEnded { usage, .. } => self.usage += *usage,
            EventKind::Done { folder, .. } => {
                self.done += 1;
                self.recent.push(Finished { slug, folder: folder.clone() });
                self.recent.drain(..self.recent.len().saturating_sub(MAX_RECENT));
                self.free_slot(event.slot);
            }
            EventKind::Ended { .. } => self.free_slot(event.slot),
            EventKind::Stopped { .. } => self.slots.clear(),
            kind => {
                if let Some(status) = event.slot.and_then(|slot| self.slots.get_mut(&slot)) {
                    status.apply(kind, secrets);
                }
            }
        }
    }

    fn free_slot(&mut self, slot: Option<usize>) {
        if let Some(slot) = slot {
            self.slots.remove(&slot);
        }
    }

    /// Errors are ignored. No decision depends on this file, and a full disk is reported by the work that it stops.
    fn save(&self, path: &Path) {
        if let Ok(json) = serde_json::to_vec(self) {
            let _ = files::write_atomically(path, &json);
        }
    }
}

impl SlotStatus {
    fn new(slug: String, since: Timestamp, stories_total: usize, stories_done: usize) -> Self {
        Self { slug, since, stories_total, stories_done, phase: None, detail: String::new(), activity: None }
    }

    fn apply(&mut self, kind: &EventKind, secrets: &Secrets) {
        let clean = |text: &str| shorten(&secrets.redact(text), 200).into_owned();
        match kind {
            EventKind::Phase { phase, detail } => {
                self.phase = Some(*phase);
                self.detail = clean(detail);
                self.activity = None;
            }
            EventKind::AgentStarted { stage, title, .. } => {
                let label = kind.iteration_story().unwrap_or(stage.name());
                self.detail = clean(&format!("{label}: {title}"));
                self.activity = None;
            }
            EventKind::StoriesPassed { stories_total, stories_done, .. } => {
                self.stories_total = *stories_total;
                self.stories_done = *stories_done;
            }
            kind if kind.is_agent_output() => self.activity = kind.describe(&TimeZone::UTC).as_deref().map(clean),
            _ => {}
        }
    }
}

/// The sink that keeps the file current. It writes from its own thread, which sleeps while nothing happens.
pub struct LiveStatusFile {
    sender: Option<Sender<Event>>,
    writer: Option<JoinHandle<()>>,
}

impl LiveStatusFile {
    pub fn open(layout: &Layout, log: &Path, secrets: Secrets) -> io::Result<Self> {
        let log_start = Position::end_of(log);
        let log = std::path::absolute(log)?;
        // JSON cannot hold a path that is not UTF-8.
        let log = log.strip_prefix(layout.root()).unwrap_or(&log).to_str().map(PathBuf::from);
        let status = LiveStatus { pid: std::process::id(), log, log_start, ..LiveStatus::default() };
        let path = file_path(layout);
        status.save(&path);

        let (sender, events) = mpsc::channel();
        let writer = thread::Builder::new()
            .name("live-status".into())
            .spawn(move || write_loop(status, &path, &events, &secrets))?;
        Ok(Self { sender: Some(sender), writer: Some(writer) })
    }
}

/// Applies events to `status` and saves it, until the sender is dropped. Events that come close together
/// share one write.
fn write_loop(mut status: LiveStatus, path: &Path, events: &Receiver<Event>, secrets: &Secrets) {
    let mut last_write = Instant::now();
    while let Ok(mut event) = events.recv() {
        let mut next_write = last_write + AGENT_OUTPUT_WRITE_INTERVAL;
        loop {
            status.apply(&event, secrets);
            if !event.kind.is_agent_output() {
                next_write = last_write + WRITE_INTERVAL;
            }
            let Some(time_left) = next_write.checked_duration_since(Instant::now()) else { break };
            let Ok(next) = events.recv_timeout(time_left) else { break };
            event = next;
        }
        status.save(path);
        last_write = Instant::now();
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
