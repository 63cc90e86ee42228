//! Drives a job from its start to its end, whatever goes wrong on the way.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use futures_util::FutureExt;

use super::branch::Branch;
use super::exit::{JobExit, StepResult};
use super::finish::{Parking, finish, park, park_conflict, requeue};
use super::{Context, Job, Stalled};
use crate::error::Problem;
use crate::events::{EventKind, Events};
use crate::git::durability::was_collected_since;
use crate::process::bounded::Bounds;
use crate::queue::Entry;
use crate::queue::archive::{Archived, Summary};
use crate::state::Record;

/// Git gets `limits.step` for one call, but never less than this.
const MIN_GIT_TIMEOUT: Duration = Duration::from_secs(20);
/// The time for one call of git while the work of a cancelled job is saved.
const GIT_TIMEOUT_AFTER_CANCEL: Duration = Duration::from_secs(60);
/// How often a job repeats a step that failed while the user's `git gc` ran.
const MAX_REPEATS_AFTER_GC: u32 = 3;
/// A slot that cannot be emptied is reported after this many tries.
const MAX_QUIET_TRIES: u32 = 4;

pub enum JobOutcome {
    Done(Archived),
    /// The PRD is ready again, and waits until agents can run on `provider`.
    Yielded {
        provider: String,
    },
    NotDone,
    /// The slot is free, but the PRD's next state could not be saved yet.
    Pending(Box<PendingExit>),
    /// The slot may still hold the PRD's work, so it must not be used.
    Unsettled,
}

impl Job {
    pub async fn run(mut self) -> JobOutcome {
        self.events.emit(EventKind::Claimed {
            branch: self.record.branch.clone(),
            stories_total: self.prd.stories.len(),
            stories_done: self.prd.done_count(),
        });
        for warning in &self.prd.warnings {
            self.events.warn(warning);
        }
        let steps = AssertUnwindSafe(self.run_steps()).catch_unwind().await;
        let mut result = steps.unwrap_or_else(|panic| Err(crashed(&*panic)));
        self.record.attempt.refusals.extend(self.workspace.network.refusals());

        let slot = self.workspace.slot();
        let emptied = self.empty_slot().await;
        self.context.stalls.clear(Stalled::Job(slot));
        self.context.stalls.clear(Stalled::Slot(slot));
        match emptied {
            Ok(None) => {}
            Ok(Some(unsaved)) => result = Err(JobExit::Fail(unsaved)),
            Err(error) => {
                self.events.warn(format!("cannot save this PRD's work ({error:#}); the next start recovers it"));
                return JobOutcome::Unsettled;
            }
        }
        let Self { context, events, entry, record, .. } = self;
        let mut exit = PendingExit { context, events, entry, record, slot, result };
        // The supervisor tries again, and reports the error if it lasts.
        exit.apply().unwrap_or_else(|_| JobOutcome::Pending(Box::new(exit)))
    }

    fn git_timeout(&self) -> Duration {
        self.config.limits.step.0.max(MIN_GIT_TIMEOUT)
    }

    /// A step that fails because of the machine is repeated until it works.
    async fn run_steps(&mut self) -> StepResult<Summary> {
        let mut round = 0;
        let mut repeats_after_gc = 0;
        loop {
            let began = SystemTime::now();
            let bounds = Bounds { timeout: self.git_timeout(), cancel: Some(self.cancel.clone()) };
            let error = match bounds.apply_to(self.step()).await {
                Ok(Some(summary)) => return Ok(summary),
                Ok(None) => {
                    round = 0;
                    continue;
                }
                Err(JobExit::Error(error)) if self.workspace.is_machine_error(&error) => error,
                Err(JobExit::Error(error))
                    if repeats_after_gc < MAX_REPEATS_AFTER_GC && was_collected_since(&self.context.repo, began) =>
                {
                    repeats_after_gc += 1;
                    self.events
                        .info(format!("A step failed while `git gc` was running, so ralphd retries it: {error:#}"));
                    continue;
                }
                Err(exit) => return Err(exit),
            };
            if self.cancel.is_cancelled() {
                return Err(JobExit::Interrupted);
            }
            let reason = format!("{error:#}");
            self.context.stalls.set(Stalled::Job(self.workspace.slot()), &reason);
            let delay = self.remote_retry_delay().unwrap_or(machine_retry_delay(round));
            self.wait(delay, &format!("to try again: {reason}")).await?;
            round += 1;
        }
    }

    /// Once the remote has failed, the waits follow `limits.retry_delays`.
    fn remote_retry_delay(&self) -> Option<Duration> {
        let last_failure = self.remote_failures.checked_sub(1)?;
        Some(self.config.limits.retry_delays.get(last_failure)?.0)
    }

    /// Saves what is left in the slot, and frees it. Returns a problem if work had to be moved aside.
    ///
    /// Even a cancelled job keeps its slot until the work in it is safe, so only a shutdown makes this give up.
    async fn empty_slot(&mut self) -> Result<Option<Problem>> {
        let context = self.context.clone();
        let slot = self.workspace.slot();
        let mut unsaved = None;
        for round in 0.. {
            let timeout = if self.cancel.is_cancelled() { GIT_TIMEOUT_AFTER_CANCEL } else { self.git_timeout() };
            let emptying = async {
                unsaved = self.collector().save_work().await?.or(unsaved.take());
                self.workspace.release().await
            };
            let Err(error) = Bounds::of(timeout).apply_to(emptying).await else { break };
            if context.shutdown.is_cancelled() {
                return Err(error);
            }
            if self.workspace.is_machine_error(&error) {
                context.stalls.set(Stalled::Job(slot), &format!("{error:#}"));
            } else if round >= MAX_QUIET_TRIES {
                context.stalls.set(Stalled::Slot(slot), &format!("slot {slot} cannot be emptied: {error:#}"));
                context.stalls.clear(Stalled::Job(slot));
            }
            context.shutdown.run_until_cancelled(tokio::time::sleep(machine_retry_delay(round))).await;
        }
        Ok(unsaved)
    }
}

/// The end of a job that has left its slot.
pub struct PendingExit {
    context: Arc<Context>,
    events: Events,
    pub entry: Entry,
    record: Record,
    slot: usize,
    result: StepResult<Summary>,
}

impl PendingExit {
    /// Gives the PRD its next state. This can be repeated after an error.
    pub fn apply(&mut self) -> Result<JobOutcome> {
        let Self { context, events, entry, record, slot, result } = self;
        let exit = match result {
            Ok(summary) => return finish(context, events, entry, record, summary.clone()).map(JobOutcome::Done),
            Err(exit) => exit,
        };
        Branch::new(context, events, record).delete_if_empty()?;
        match exit {
            JobExit::Yield { provider, reason } => {
                requeue(context, events, entry, record, reason)?;
                return Ok(JobOutcome::Yielded { provider: provider.clone() });
            }
            JobExit::Held(reason) => requeue(context, events, entry, record, reason)?,
            JobExit::Interrupted => {
                let reason = if context.shutdown.is_cancelled() { "ralphd is stopping" } else { "it was interrupted" };
                requeue(context, events, entry, record, reason)?;
            }
            JobExit::Fail(problem) => park(context, events, entry, record, problem, Parking::Failed)?,
            JobExit::Block(problem, cause) => {
                park(context, events, entry, record, problem, Parking::Blocked(cause.clone()))?;
            }
            JobExit::Conflict(conflict) => park_conflict(context, events, entry, record, conflict, *slot)?,
            JobExit::Error(error) => {
                let mut problem = Problem::from_error(error);
                problem
                    .hint
                    .get_or_insert_with(|| "Fix the cause. If it looks like a bug in ralphd, please report it.".into());
                park(context, events, entry, record, &problem, Parking::Failed)?;
            }
        }
        Ok(JobOutcome::NotDone)
    }
}

/// The wait before try number `round` while the machine is at fault. It doubles up to 16 seconds.
fn machine_retry_delay(round: u32) -> Duration {
    Duration::from_millis(250 << round.min(6))
}

fn crashed(panic: &(dyn Any + Send)) -> JobExit {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    anyhow!("its job crashed, which is a bug in ralphd: {}", message.unwrap_or_default()).into()
}
