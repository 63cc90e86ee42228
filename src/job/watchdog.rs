//! Follows a running command, and ends it when a limit is reached.

use std::future::Future;
use std::pin::pin;
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::mpsc;
use tokio::time::MissedTickBehavior;
use tokio_util::sync::CancellationToken;

use crate::process::{CommandIo, Stream};
use crate::sandbox::Sandbox;

const TICK: Duration = Duration::from_millis(100);

/// A gap between ticks that is longer than this was spent asleep, and does not count.
const MAX_AWAKE_GAP: Duration = Duration::from_millis(500);

pub struct Limits {
    pub total: Duration,
    /// With no output and no change in the worktree.
    pub idle: Option<Duration>,
    /// From its result to its exit.
    pub grace: Duration,
}

/// Why we ended a command.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Interrupted,
    Total,
    Idle,
    Grace,
}

/// Runs a command to its end. `read` gets its output, and returns whether it has given its result.
pub async fn follow<T, Run: Future<Output = T>>(
    sandbox: &dyn Sandbox,
    limits: &Limits,
    interrupt: &CancellationToken,
    start: impl FnOnce(CommandIo) -> Run,
    mut read: impl FnMut(Stream, &[u8]) -> bool,
) -> (T, Option<Cut>) {
    let (output, mut chunks) = mpsc::channel(16);
    let stop = CancellationToken::new();
    let mut run = pin!(start(CommandIo { output, stop: stop.clone() }));
    let mut ticks = tokio::time::interval(TICK);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut awake, mut last_tick) = (Duration::ZERO, Instant::now());
    let (mut last_sign, mut result_at, mut cut) = (Duration::ZERO, None, None);
    let mut looked = SystemTime::now();
    let result = loop {
        tokio::select! {
            result = &mut run => break result,
            Some((stream, chunk)) = chunks.recv() => {
                last_sign = awake;
                result_at = read(stream, &chunk).then(|| result_at.unwrap_or(awake));
            }
            () = interrupt.cancelled(), if cut.is_none() => cut = Some(Cut::Interrupted),
            _ = ticks.tick(), if cut.is_none() => {
                awake += std::mem::replace(&mut last_tick, Instant::now()).elapsed().min(MAX_AWAKE_GAP);
                if result_at.is_some_and(|at| awake - at >= limits.grace) {
                    cut = Some(Cut::Grace);
                } else if awake >= limits.total {
                    cut = Some(Cut::Total);
                } else if let Some(idle) = limits.idle.filter(|idle| awake - last_sign >= *idle) {
                    let since = std::mem::replace(&mut looked, SystemTime::now());
                    match sandbox.last_change().await.filter(|change| *change > since) {
                        Some(change) => last_sign = awake - change.elapsed().unwrap_or_default().min(idle),
                        None => cut = Some(Cut::Idle),
                    }
                }
            }
        }
        if cut.is_some() {
            stop.cancel();
        }
    };
    while let Ok((stream, chunk)) = chunks.try_recv() {
        read(stream, &chunk);
    }
    (result, cut)
}
