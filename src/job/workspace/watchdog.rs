//! Follows a running command, and ends it when a time limit is reached.

use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::config::LimitsConfig;
use crate::process::{CommandIo, Stream};
use crate::sandbox::Sandbox;

const TICK: Duration = Duration::from_millis(100);

/// A longer gap between two ticks means that the machine was asleep. That time counts against no limit.
const MAX_AWAKE_GAP: Duration = Duration::from_millis(500);

pub struct Limits {
    pub total: Duration,
    /// The longest time without output and without a change in the worktree.
    pub idle: Option<Duration>,
    /// The longest time between an agent's result and its exit.
    pub grace: Duration,
}

impl Limits {
    pub fn for_agent(configured: &LimitsConfig) -> Self {
        Self { total: configured.iteration.0, idle: Some(configured.idle.0), grace: configured.result_grace.0 }
    }
}

/// Why ralphd ended a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KillReason {
    Interrupted,
    TimedOut,
    Idle,
    /// The agent gave its result, but did not exit.
    GraceExpired,
}

/// The times of one run, counted from its start while the machine is awake.
struct Timer {
    elapsed: Duration,
    last_activity: Duration,
    result_at: Option<Duration>,
    last_tick: Instant,
    /// When the worktree was last searched for changes.
    last_scan: SystemTime,
}

/// Runs a command to its end. `read` gets its output, and returns whether it has given its result.
pub async fn follow<T, Run: Future<Output = T>>(
    sandbox: &dyn Sandbox,
    limits: &Limits,
    cancel: &CancellationToken,
    start: impl FnOnce(CommandIo) -> Run,
    mut read: impl FnMut(Stream, &[u8]) -> bool,
) -> (T, Option<KillReason>) {
    let (output, mut chunks) = mpsc::channel(16);
    let stop = CancellationToken::new();
    let mut run = pin!(start(CommandIo { output, stop: stop.clone() }));
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut timer = Timer::start();
    let mut killed = None;
    let result = loop {
        tokio::select! {
            result = &mut run => break result,
            Some((stream, chunk)) = chunks.recv() => {
                let has_result = read(stream, &chunk);
                timer.note_output(has_result);
            }
            () = cancel.cancelled(), if killed.is_none() => killed = Some(KillReason::Interrupted),
            _ = ticks.tick(), if killed.is_none() => killed = timer.tick(limits, sandbox).await,
        }
        if killed.is_some() {
            stop.cancel();
        }
    };
    while let Ok((stream, chunk)) = chunks.try_recv() {
        read(stream, &chunk);
    }
    (result, killed)
}

impl Timer {
    fn start() -> Self {
        Self {
            elapsed: Duration::ZERO,
            last_activity: Duration::ZERO,
            result_at: None,
            last_tick: Instant::now(),
            last_scan: SystemTime::now(),
        }
    }

    fn note_output(&mut self, has_result: bool) {
        self.last_activity = self.elapsed;
        // An agent can go back to work after a result, and its grace period then starts again.
        self.result_at = if has_result { self.result_at.or(Some(self.elapsed)) } else { None };
    }

    /// Returns the limit that is reached, if one is.
    async fn tick(&mut self, limits: &Limits, sandbox: &dyn Sandbox) -> Option<KillReason> {
        self.elapsed += self.last_tick.elapsed().min(MAX_AWAKE_GAP);
        self.last_tick = Instant::now();
        if self.result_at.is_some_and(|result_at| self.elapsed - result_at >= limits.grace) {
            return Some(KillReason::GraceExpired);
        }
        if self.elapsed >= limits.total {
            return Some(KillReason::TimedOut);
        }
        let idle_limit = limits.idle?;
        if self.elapsed - self.last_activity < idle_limit {
            return None;
        }

        // Searching the worktree is slow, so it is done only once the output has been silent for too long.
        let previous_scan = self.last_scan;
        self.last_scan = SystemTime::now();
        match sandbox.last_change().await {
            Some(changed_at) if changed_at > previous_scan => {
                self.last_activity = self.elapsed - changed_at.elapsed().unwrap_or_default().min(idle_limit);
                None
            }
            _ => Some(KillReason::Idle),
        }
    }
}
