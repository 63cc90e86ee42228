//! Slots and scheduling. Each pass decides from what is on disk; an event only means "look again".

mod dependencies;
mod issues;
mod reconcile;
mod recovery;
mod reload;
mod scheduler;
mod startup;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use dependencies::Prerequisites;
use scheduler::Outlook;
pub use startup::{inspect, preflight};
use tokio::sync::Notify;
use tokio::task::{self, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::config::Overrides;
use crate::events::{EventKind, PauseScope};
use crate::job::{self, Context, Outcome};
use crate::queue::archive::Archived;
use crate::queue::cache::{Fingerprint, PrdCache};
use crate::queue::watch::Watcher;
use crate::queue::{Entry, PrdId, State};
use crate::state::Controls;
use crate::state::pauses::PauseCause;
use crate::sync::{blocking, lock};

/// The least time between two scans while every slot is busy.
const BUSY_SCAN: Duration = Duration::from_millis(200);
const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Default)]
pub struct Options {
    /// End when nothing runs and nothing can start.
    pub once: bool,
    /// How long `once` waits for a provider or the machine.
    pub max_wait: Option<Duration>,
    /// Run these PRDs and no others. Empty for the whole queue.
    pub only: Vec<PrdId>,
    pub overrides: Overrides,
}

impl Options {
    fn covers(&self, id: &PrdId) -> bool {
        self.only.is_empty() || self.only.contains(id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Nothing could start, or `--max-wait` ran out, or the owner asked for a drain.
    Finished,
    /// `--once` cannot go on without new credentials or credit.
    NoAccess,
    Signalled,
}

pub struct Report {
    pub end: End,
    /// The PRDs that were ready during the run, and are not done.
    pub not_done: usize,
}

struct Running {
    entry: Entry,
    cancel: CancellationToken,
    provider: Option<String>,
    task: task::Id,
    missing_since: Option<Instant>,
}

struct Supervisor {
    context: Arc<Context>,
    options: Options,
    controls: Controls,
    workers: usize,
    config_files: Vec<Fingerprint>,
    jobs: JoinSet<Outcome>,
    running: BTreeMap<usize, Running>,
    /// Slots that may hold work which only the next start can save.
    unsettled: HashSet<usize>,
    readings: PrdCache,
    prerequisites: Prerequisites,
    github: issues::Watch,
    /// Why each ready PRD waits, as last announced.
    waiting: HashMap<PrdId, String>,
    /// The provider that a PRD gave up its slot for.
    yielded: HashMap<PrdId, String>,
    /// The PRDs that were taken and are not done, and whether that has been announced.
    tally: HashMap<PrdId, bool>,
    done: usize,
    done_announced: usize,
    hinted: HashSet<String>,
    complaints: HashSet<String>,
    over_budget: bool,
    is_config_refused: bool,
    scanned: Instant,
    tended: Option<Instant>,
    runs_expired: Option<Instant>,
    stuck_since: Option<Instant>,
}

/// Recovers, then serves the queue until `context.shutdown` or, with `once`, until it is drained.
pub async fn run(context: Arc<Context>, options: Options, hangup: Arc<Notify>) -> Result<Report> {
    let config_files = reload::config_fingerprints(&context.layout);
    recovery::recover(&context).await?;
    let folders = [context.layout.ralph(), context.store.control_folder()];
    let _watcher = Watcher::start(&[&folders[0], &folders[1]], context.wake.clone()).inspect_err(|error| {
        context.events.warn(format!("no file events ({error}); only the rescan will notice changes"))
    });
    let mut supervisor = Supervisor {
        controls: context.store.controls()?,
        workers: context.settings().config.workers,
        context,
        options,
        config_files,
        jobs: JoinSet::new(),
        running: BTreeMap::new(),
        unsettled: HashSet::new(),
        readings: PrdCache::default(),
        prerequisites: Prerequisites::default(),
        github: issues::Watch::default(),
        waiting: HashMap::new(),
        yielded: HashMap::new(),
        tally: HashMap::new(),
        done: 0,
        done_announced: 0,
        hinted: HashSet::new(),
        complaints: HashSet::new(),
        over_budget: false,
        is_config_refused: false,
        scanned: Instant::now(),
        tended: None,
        runs_expired: None,
        stuck_since: None,
    };
    supervisor.announce_start();
    let end = supervisor.serve(&hangup).await;
    Ok(supervisor.stop(end).await)
}

impl Supervisor {
    fn announce_start(&self) {
        let (context, events) = (&self.context, &self.context.events);
        let (target, runtime) = (context.target.name.clone(), context.settings().runtime.describe());
        events.emit(EventKind::Started { pid: std::process::id(), workers: self.workers, target, runtime });
        let stops = context.pauses.current();
        for (provider, pause) in stops.providers {
            let scope = PauseScope::Provider(provider);
            events.emit(EventKind::Paused { scope, reason: pause.reason, until: Some(pause.until) });
        }
        if let Some(hold) = stops.hold {
            events.emit(EventKind::Paused { scope: PauseScope::Target, reason: hold.reason, until: None });
        }
    }

    async fn serve(&mut self, hangup: &Notify) -> End {
        let context = self.context.clone();
        while !context.shutdown.is_cancelled() {
            self.reload(false).await;
            let mut outlook = Outlook::default();
            let trouble = blocking(|| self.pass(&mut outlook)).err();
            let is_stalled = trouble.as_ref().is_some_and(crate::error::is_transient);
            trouble.into_iter().for_each(|error| self.complain(format!("{error:#}")));
            if let Some(end) = self.end_now(&mut outlook, is_stalled) {
                return end;
            }
            let poll = context.settings().config.poll.0;
            tokio::select! {
                biased;
                () = context.shutdown.cancelled() => {}
                Some(result) = self.jobs.join_next_with_id() => self.job_ended(result),
                () = hangup.notified() => self.reload(true).await,
                () = context.wake.notified() => {}
                () = tokio::time::sleep(outlook.wake.map_or(poll, |wake| wake.min(poll))) => {}
            }
        }
        End::Signalled
    }

    fn pass(&mut self, outlook: &mut Outlook) -> Result<()> {
        while let Some(result) = self.jobs.try_join_next_with_id() {
            self.job_ended(result);
        }
        self.github.tend(&self.context, self.options.only.is_empty() && !self.controls.drain);
        self.obey()?;
        // Every job's own renames ring the bell, and with no slot to fill nothing is urgent.
        if self.running.len() >= self.workers && self.scanned.elapsed() < BUSY_SCAN {
            outlook.wake_in(BUSY_SCAN);
            return Ok(());
        }
        self.scanned = Instant::now();
        let mut scan = self.context.queue.scan()?;
        self.notice_cancellations(&scan.entries, outlook);
        if self.tend_parked(&scan.entries)? {
            scan = self.context.queue.scan()?;
        }
        self.hint_at_misnamed(scan.misnamed);
        self.readings.retain(&scan.entries);
        if !self.waiting.is_empty() {
            let ready = scan.entries.iter().filter(|entry| entry.state == State::Ready);
            let ready: HashSet<&PrdId> = ready.map(|entry| &entry.id).collect();
            self.waiting.retain(|id, _| ready.contains(id));
        }
        if !self.controls.drain && !self.context.shutdown.is_cancelled() {
            self.dispatch(&scan.entries, outlook)?;
        }
        if self.runs_expired.is_none_or(|last| last.elapsed() > DAY) {
            self.runs_expired = Some(Instant::now());
            recovery::expire_runs(&self.context, &scan.entries)?;
        }
        Ok(())
    }

    /// Says a thing once, though every pass may meet it.
    fn complain(&mut self, complaint: String) {
        if self.complaints.insert(complaint.clone()) {
            self.context.events.warn(complaint);
        }
    }

    fn job_ended(&mut self, result: Result<(task::Id, Outcome), JoinError>) {
        let (task, outcome) = result.unwrap_or_else(|error| (error.id(), Outcome::Unsettled));
        let Some((slot, running)) = self.running.extract_if(.., |_, running| running.task == task).next() else {
            return;
        };
        match outcome {
            Outcome::Done(archived) => self.note_done(&running.entry.id, archived),
            Outcome::Yielded { provider } => drop(self.yielded.insert(running.entry.id, provider)),
            Outcome::NotDone => {}
            Outcome::Unsettled => drop(self.unsettled.insert(slot)),
        }
        self.tended = None;
        self.github.note_ending();
    }

    fn note_done(&mut self, id: &PrdId, archived: Archived) {
        self.done += 1;
        self.github.note_ending();
        self.tally.remove(id);
        self.prerequisites.note_archived(archived);
    }

    fn end_now(&mut self, outlook: &mut Outlook, is_stalled: bool) -> Option<End> {
        let stalled = lock(&self.context.stalled).len();
        let is_stuck = stalled == self.running.len() && (stalled > 0 || is_stalled || outlook.provider_wait);
        self.stuck_since = is_stuck.then(|| self.stuck_since.unwrap_or_else(Instant::now));
        if let (Some(since), Some(max_wait), true) = (self.stuck_since, self.options.max_wait, self.options.once) {
            if since.elapsed() >= max_wait {
                self.context.events.warn("giving up on the wait (--max-wait)");
                return Some(End::Finished);
            }
            outlook.wake_in(max_wait.saturating_sub(since.elapsed()));
        }
        if !self.running.is_empty() {
            return None;
        } else if self.github.is_busy() {
            outlook.wake_in(Duration::from_millis(100));
            return None;
        } else if self.controls.drain {
            return Some(End::Finished);
        } else if self.prerequisites.is_asking_remote() {
            outlook.wake_in(Duration::from_millis(100));
            return None;
        } else if is_stuck || outlook.settling {
            return None;
        }
        let has_no_access =
            self.context.pauses.current().providers.values().any(|pause| pause.trouble == PauseCause::Access);
        let not_done = self
            .tally
            .values_mut()
            .map(|announced| std::mem::replace(announced, true))
            .filter(|announced| !announced)
            .count();
        let done = self.done - std::mem::replace(&mut self.done_announced, self.done);
        if done + not_done > 0 {
            self.context.events.emit(EventKind::Drained { done, not_done });
        }
        self.options.once.then_some(if has_no_access { End::NoAccess } else { End::Finished })
    }

    async fn stop(mut self, end: End) -> Report {
        let context = self.context.clone();
        if !self.running.is_empty() {
            context.events.info("Stopping: saving the work of the running PRDs");
        }
        context.shutdown.cancel();
        while let Some(result) = self.jobs.join_next_with_id().await {
            self.job_ended(result);
        }
        if let Err(error) = self.dismantle_slots().await {
            context.events.warn(format!("cannot remove the worktrees: {error:#}"));
        }
        let ready =
            context.queue.scan().unwrap_or_default().entries.into_iter().filter(|entry| entry.state == State::Ready);
        let ready = ready.map(|entry| entry.id).filter(|id| self.options.covers(id));
        let not_done = ready.chain(self.tally.into_keys()).collect::<HashSet<_>>().len();
        let reason = match end {
            End::Finished if self.controls.drain => "drained",
            End::Finished => "nothing more to do",
            End::NoAccess => "the provider refuses the credentials",
            End::Signalled => "by a signal",
        };
        context.events.emit(EventKind::Stopped { reason: reason.to_owned(), done: self.done, not_done });
        Report { end, not_done }
    }

    /// Worktrees go at exit, unless they are kept warm or still hold work.
    async fn dismantle_slots(&self) -> Result<()> {
        let job::Settings { config, runtime } = self.context.settings();
        for slot in runtime
            .used_slots()
            .into_iter()
            .filter(|slot| (config.setup.keep.is_empty() || !runtime.keeps_slots()) && !self.unsettled.contains(slot))
        {
            runtime.sandbox(slot, &config)?.destroy().await?;
        }
        Ok(())
    }
}
