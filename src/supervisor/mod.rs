//! The daemon's main loop. Each tick decides from what is on disk, and an event only causes a tick.

mod config_guard;
mod controls;
mod github;
mod overlap;
mod own_files;
mod progress;
mod reconcile;
mod recovery;
mod reload;
mod remote_poll;
mod scheduler;
mod shutdown;
mod slots;
mod startup;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use controls::AppliedControls;
use github::GitHubPoller;
use own_files::OwnFiles;
use progress::Progress;
use reconcile::{Change, Reconciler};
use reload::Reloader;
use scheduler::Scheduler;
use shutdown::{DaemonActivity, Decision};
use slots::{EndedJob, Slots};
pub use startup::{Preflight, preflight};
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Overrides;
use crate::error::is_transient;
use crate::events::{EventKind, PauseScope, ShutdownReason};
use crate::job::{self, Context, JobOutcome, PendingExit, Stalled};
use crate::process::STOP_GRACE;
use crate::process::bounded::Bounds;
use crate::queue::archive::Archived;
use crate::queue::lock::Lock;
use crate::queue::{Entry, PrdId, State};
use crate::sync::blocking;

/// The least time between two scans while every slot is busy.
const BUSY_SCAN_INTERVAL: Duration = Duration::from_millis(200);
/// The time limit for one call of git in a tick. No command of the owner's is seen while a tick runs.
const GIT_TIMEOUT_IN_TICK: Duration = Duration::from_secs(60);

/// How often old run files are removed.
const RUN_EXPIRY_INTERVAL: Duration = Duration::from_secs(24 * 60 * 60);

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
    fn includes(&self, id: &PrdId) -> bool {
        self.only.is_empty() || self.only.contains(id)
    }
}

pub struct RunSummary {
    pub reason: ShutdownReason,
    /// The number of PRDs that were ready during the run, and are not done.
    pub not_done: usize,
}

/// What one tick found out about the work that is still to come.
#[derive(Default)]
struct TickResult {
    /// The time until the next tick, if something is due before the usual rescan.
    next_tick_in: Option<Duration>,
    /// Whether a PRD's file may still be being written.
    has_settling_file: bool,
    /// Whether a ready PRD could not start.
    has_waiting_prd: bool,
    /// Whether a PRD waits for a provider's pause that will end by itself.
    waits_for_provider: bool,
    /// Whether the tick was cut short by a problem of the machine.
    has_transient_error: bool,
    /// Why one PRD could not be started or ended. The tick went on with the others.
    failure: Option<String>,
    /// Whether the tick left the queue unread, and so knows of no failure.
    is_skipped: bool,
}

impl TickResult {
    fn tick_again_in(&mut self, delay: Duration) {
        self.next_tick_in = Some(self.next_tick_in.map_or(delay, |earlier| earlier.min(delay)));
    }
}

struct Supervisor<'a> {
    context: Arc<Context>,
    options: Options,
    slots: Slots,
    scheduler: Scheduler,
    progress: Progress,
    controls: AppliedControls,
    own_files: OwnFiles<'a>,
    /// The jobs that have left their slots, but whose PRDs could not be given their next state yet.
    pending_exits: Vec<PendingExit>,
    /// Why the scheduler is shown as paused.
    failure: Option<String>,
    reconciler: Reconciler,
    github: GitHubPoller,
    /// The texts that [`Supervisor::warn_once`] has logged.
    warnings: HashSet<String>,
    last_scan: Instant,
    last_run_expiry: Option<Instant>,
    /// Since when all the work has been waiting for a provider or the machine.
    stuck_since: Option<Instant>,
}

/// Recovers, then serves the queue until `context.shutdown` or, with `once`, until nothing more can start.
pub async fn run(context: Arc<Context>, lock: &Lock, options: Options, hangup: Arc<Notify>) -> Result<RunSummary> {
    recovery::recover(&context).await?;
    let reloading = Reloader::new(context.clone(), options.overrides.clone()).run(hangup);
    let _reloader = AbortOnDropHandle::new(tokio::spawn(reloading));
    let mut supervisor = Supervisor {
        controls: AppliedControls::load(&context.store)?,
        slots: Slots::new(context.settings().config.workers),
        scheduler: Scheduler::new(context.clone(), options.clone()),
        progress: Progress::default(),
        reconciler: Reconciler::default(),
        github: GitHubPoller::default(),
        warnings: HashSet::new(),
        last_scan: Instant::now(),
        last_run_expiry: None,
        stuck_since: None,
        own_files: OwnFiles::watch(&context, lock),
        pending_exits: Vec::new(),
        failure: None,
        context,
        options,
    };
    supervisor.announce_start();
    let reason = supervisor.serve().await;
    Ok(supervisor.stop(reason).await)
}

impl Supervisor<'_> {
    fn announce_start(&self) {
        let Context { events, target, pauses, .. } = &*self.context;
        events.emit(EventKind::Started {
            pid: std::process::id(),
            workers: self.slots.workers(),
            target: target.name.clone(),
            runtime: self.context.settings().runtime.describe(),
        });
        let pauses = pauses.current();
        for (provider, pause) in pauses.providers {
            let scope = PauseScope::Provider(provider);
            events.emit(EventKind::Paused { scope, reason: pause.reason, until: Some(pause.until) });
        }
        if let Some(hold) = pauses.hold {
            events.emit(EventKind::Paused { scope: PauseScope::Target, reason: hold.reason, until: None });
        }
    }

    async fn serve(&mut self) -> ShutdownReason {
        let context = self.context.clone();
        while !context.shutdown.is_cancelled() {
            context.settings.look_again.notify_one();
            let mut result = TickResult::default();
            let ticked = Bounds::of(GIT_TIMEOUT_IN_TICK).apply_to_sync(|| blocking(|| self.tick(&mut result)));
            self.report_failure(ticked.err(), &mut result);
            if self.slots.is_idle() {
                self.let_runtime_go_idle().await;
            }
            if let Some(reason) = self.check_shutdown(&mut result) {
                return reason;
            }
            let poll = context.settings().config.poll.0;
            let delay = result.next_tick_in.map_or(poll, |delay| delay.min(poll));
            tokio::select! {
                biased;
                () = context.shutdown.cancelled() => {}
                Some(ended) = self.slots.join_next() => self.handle_ended_job(ended),
                () = context.wake.notified() => {}
                () = tokio::time::sleep(delay) => {}
            }
        }
        ShutdownReason::Signal
    }

    /// Brings the running jobs in line with the files. What is in `result` counts even if this fails halfway.
    fn tick(&mut self, result: &mut TickResult) -> Result<()> {
        while let Some(ended) = self.slots.try_join_next() {
            self.handle_ended_job(ended);
        }
        self.own_files.restore(&self.context, &self.options.overrides)?;
        let may_add_work = self.options.only.is_empty() && !self.controls.is_draining();
        self.github.poll_if_due(&self.context, may_add_work);
        // Without its controls the queue starts nothing, but a PRD can still be cancelled.
        let controls = self.controls.apply_controls(&self.context, &mut self.slots);
        // Each job's own renames wake the supervisor, and with no slot to fill a scan is not urgent.
        if self.slots.is_full() && self.last_scan.elapsed() < BUSY_SCAN_INTERVAL {
            result.tick_again_in(BUSY_SCAN_INTERVAL);
            result.is_skipped = true;
            return controls;
        }
        self.last_scan = Instant::now();
        self.retry_pending_exits(result);
        let mut entries = self.context.queue.scan()?;
        self.slots.cancel_withdrawn(&self.context.queue, &entries, result);
        controls?;
        let has_queue_changed = self.reconcile(&entries)?;
        if has_queue_changed {
            entries = self.context.queue.scan()?;
        }
        self.reconciler.warn_about_misnamed(&self.context);
        self.scheduler.retain(&entries);
        if !self.controls.is_draining() && !self.context.shutdown.is_cancelled() {
            let is_paused = self.controls.is_paused();
            self.scheduler.dispatch(&entries, is_paused, &mut self.slots, &mut self.progress, result)?;
        }
        if self.last_run_expiry.is_none_or(|last| last.elapsed() > RUN_EXPIRY_INTERVAL) {
            self.last_run_expiry = Some(Instant::now());
            recovery::expire_runs(&self.context, &entries)?;
        }
        Ok(())
    }

    /// Shows what keeps the queue from moving as a pause, so that it reaches `status` and the notifications.
    fn report_failure(&mut self, error: Option<anyhow::Error>, result: &mut TickResult) {
        let Context { events, stalls, .. } = &*self.context;
        match error {
            Some(error) if is_transient(&error) => {
                result.has_transient_error = true;
                stalls.set(Stalled::Supervisor, &format!("{error:#}"));
                return;
            }
            Some(error) => result.failure = Some(format!("{error:#}")),
            None if result.is_skipped => return,
            None => {}
        }
        stalls.clear(Stalled::Supervisor);
        if result.failure != self.failure {
            let scope = PauseScope::Scheduler;
            events.emit(match result.failure.clone() {
                Some(reason) => EventKind::Paused { scope, reason, until: None },
                None => EventKind::Resumed { scope },
            });
            self.failure = result.failure.take();
        }
    }

    fn retry_pending_exits(&mut self, result: &mut TickResult) {
        for mut exit in std::mem::take(&mut self.pending_exits) {
            match exit.apply() {
                Ok(outcome) => self.record_outcome(exit.entry.id, outcome),
                Err(error) => {
                    result.has_transient_error |= is_transient(&error);
                    result.failure = Some(format!("the state of {} cannot be saved: {error:#}", exit.entry.slug()));
                    self.pending_exits.push(exit);
                }
            }
        }
    }

    /// Archives what has landed by hand, and lifts the blocks whose cause is gone. Returns whether the queue changed.
    fn reconcile(&mut self, entries: &[Entry]) -> Result<bool> {
        if !self.slots.is_idle() && !self.reconciler.is_due(self.context.settings().config.poll.0) {
            return Ok(false);
        }
        self.reconciler.mark_run();
        let mut has_changed = false;
        for entry in entries {
            let is_candidate = matches!(entry.state, State::Conflict | State::Blocked | State::Done);
            let is_pending = self.pending_exits.iter().any(|exit| exit.entry.id == entry.id);
            if !is_candidate || is_pending || self.slots.runs_same_name(&entry.id) {
                continue;
            }
            match reconcile::reconcile_entry(&self.context, entry, self.context.target.known_tip()?) {
                Ok(Change::None) => {}
                Ok(Change::Moved) => has_changed = true,
                Ok(Change::Archived(archived)) => {
                    self.record_done(&entry.id, archived);
                    has_changed = true;
                }
                Err(error) => self.warn_once(format!("{}: {error:#}", entry.file_name)),
            }
        }
        Ok(has_changed)
    }

    /// Logs a warning the first time only, since every tick may meet the same problem.
    fn warn_once(&mut self, warning: String) {
        let is_new = self.warnings.insert(warning.clone());
        if is_new {
            self.context.events.warn(warning);
        }
    }

    fn handle_ended_job(&mut self, EndedJob { slot, id, outcome }: EndedJob) {
        if let JobOutcome::Unsettled = outcome {
            self.slots.mark_unsettled(slot);
            if !self.context.shutdown.is_cancelled() {
                let reason = format!("slot {slot} may contain unsaved work; restart ralphd to use it again");
                self.context.stalls.set(Stalled::Slot(slot), &reason);
            }
        }
        self.record_outcome(id, outcome);
    }

    fn record_outcome(&mut self, id: PrdId, outcome: JobOutcome) {
        match outcome {
            JobOutcome::Done(archived) => self.record_done(&id, archived),
            JobOutcome::Yielded { provider } => self.scheduler.record_yield(id, provider),
            JobOutcome::Pending(exit) => self.pending_exits.push(*exit),
            JobOutcome::NotDone | JobOutcome::Unsettled => {}
        }
        self.reconciler.make_due();
        self.github.request_report();
    }

    fn record_done(&mut self, id: &PrdId, archived: Archived) {
        self.progress.record_done(id);
        self.github.request_report();
        self.context.dependencies.record_archived(archived);
    }

    /// Asks [`shutdown::decide`] whether the daemon ends now, and announces what it decides.
    fn check_shutdown(&mut self, result: &mut TickResult) -> Option<ShutdownReason> {
        let stalls = &self.context.stalls;
        // A job whose slot cannot be emptied tries for ever, and must not keep `--once` or a drain from ending.
        let running_jobs = self.slots.in_use().filter(|slot| !stalls.contains(Stalled::Slot(*slot))).count();
        let is_stuck = shutdown::is_stuck(running_jobs, stalls.job_count(), result);
        self.stuck_since = is_stuck.then(|| self.stuck_since.unwrap_or_else(Instant::now));
        let activity = DaemonActivity {
            stuck_for: self.stuck_since.map(|since| since.elapsed()),
            has_running_job: running_jobs > 0,
            is_polling_issues: self.github.is_busy(),
            is_draining: self.controls.is_draining(),
            is_polling_remote: self.scheduler.is_polling_remote(),
            has_settling_file: result.has_settling_file,
            has_access_pause: result.has_waiting_prd && self.context.pauses.current().has_access_pause(),
        };
        match shutdown::decide(&activity, &self.options) {
            Decision::Continue { check_again_in } => {
                if let Some(delay) = check_again_in {
                    result.tick_again_in(delay);
                }
                None
            }
            Decision::GiveUp(reason) => {
                self.context.events.warn("giving up, because the wait is longer than --max-wait");
                Some(reason)
            }
            Decision::Drained => Some(ShutdownReason::Drained),
            Decision::Idle(reason) => {
                let (done, not_done) = self.progress.take_unannounced();
                if done + not_done > 0 {
                    self.context.events.emit(EventKind::Drained { done, not_done });
                }
                reason
            }
        }
    }

    async fn stop(mut self, reason: ShutdownReason) -> RunSummary {
        let context = self.context.clone();
        if !self.slots.is_idle() {
            context.events.info("Stopping: saving the work of the running PRDs");
        }
        context.shutdown.cancel();
        while let Some(ended) = self.slots.join_next().await {
            self.handle_ended_job(ended);
        }
        let mut result = TickResult::default();
        self.retry_pending_exits(&mut result);
        if let Some(failure) = result.failure {
            context.events.warn(format!("{failure}; the next start recovers it"));
        }
        self.let_runtime_go_idle().await;
        if let Err(error) = self.destroy_sandboxes().await {
            context.events.warn(format!("cannot remove the worktrees: {error:#}"));
        }
        let entries = context.queue.scan().unwrap_or_default();
        let ready = entries.iter().filter(|entry| entry.state == State::Ready && self.options.includes(&entry.id));
        let not_done = self.progress.count_not_done(ready.map(|entry| &entry.id));
        context.events.emit(EventKind::Stopped { reason: reason.clone(), done: self.progress.done(), not_done });
        RunSummary { reason, not_done }
    }

    /// What is not ended here ends by itself, so the supervisor does not wait long for the engine.
    async fn let_runtime_go_idle(&self) {
        let ended = tokio::time::timeout(STOP_GRACE, self.context.settings().runtime.go_idle()).await;
        if !matches!(ended, Ok(Ok(()))) {
            tracing::debug!(?ended, "the runtime has not gone idle");
        }
    }

    /// Removes each slot's worktree, unless it is kept warm for the next daemon or may still hold work.
    async fn destroy_sandboxes(&self) -> Result<()> {
        let job::Settings { config, runtime } = self.context.settings();
        let are_kept_warm = !config.setup.keep.is_empty() && runtime.keeps_slots();
        for slot in runtime.used_slots() {
            if !are_kept_warm && !self.slots.is_unsettled(slot) {
                runtime.sandbox(slot, &config)?.destroy().await?;
            }
        }
        Ok(())
    }
}
