//! Drives a job from its start to its end, whatever goes wrong on the way.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;

use super::agent::Collector;
use super::exit::{JobExit, StepResult};
use super::finish::{Parking, finish, park, park_conflict, requeue};
use super::workspace::Workspace;
use super::{Context, Job};
use crate::error::Problem;
use crate::events::EventKind;
use crate::prd::Prd;
use crate::queue::Entry;
use crate::queue::archive::{Archived, Summary};
use crate::state::Record;

pub enum JobOutcome {
    Done(Archived),
    /// The PRD is ready again, and waits until agents can run on `provider`.
    Yielded {
        provider: String,
    },
    NotDone,
    /// The PRD's final state could not be saved. The slot may still hold its work, so it must not be used.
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

        // Even a cancelled job keeps its slot until the work in it is safe, so only a shutdown ends this loop.
        let context = self.context.clone();
        let slot = self.workspace.slot();
        let mut round = 0;
        let outcome = loop {
            match self.end(&mut result).await {
                Ok(outcome) => break outcome,
                Err(error) if self.workspace.is_machine_error(&error) && !context.shutdown.is_cancelled() => {
                    context.stalls.set(slot, &format!("{error:#}"));
                    context.shutdown.run_until_cancelled(tokio::time::sleep(machine_retry_delay(round))).await;
                    round += 1;
                }
                Err(error) => {
                    self.events.warn(format!("cannot put this PRD away ({error:#}); the next start recovers it"));
                    break JobOutcome::Unsettled;
                }
            }
        };
        context.stalls.clear(slot);
        outcome
    }

    /// A step that fails because of the machine is repeated until it works.
    async fn run_steps(&mut self) -> StepResult<Summary> {
        let mut round = 0;
        loop {
            let error = match self.step().await {
                Ok(Some(summary)) => return Ok(summary),
                Ok(None) => {
                    round = 0;
                    continue;
                }
                Err(JobExit::Error(error)) if self.workspace.is_machine_error(&error) => error,
                Err(exit) => return Err(exit),
            };
            if self.cancel.is_cancelled() {
                return Err(JobExit::Interrupted);
            }
            let reason = format!("{error:#}");
            self.context.stalls.set(self.workspace.slot(), &reason);
            // Once the remote has failed, the waits follow `limits.retry_delays`.
            let remote_delay = self.remote_failures.checked_sub(1).and_then(|n| self.config.limits.retry_delays.get(n));
            let delay = remote_delay.map_or(machine_retry_delay(round), |delay| delay.0);
            self.wait(delay, &format!("to try again: {reason}")).await?;
            round += 1;
        }
    }

    /// Empties the slot and gives the PRD its next state. This can be repeated after an error.
    async fn end(&mut self, result: &mut StepResult<Summary>) -> Result<JobOutcome> {
        if let Some(problem) = self.collector().save_work_and_release().await? {
            *result = Err(JobExit::Fail(problem));
        }
        if result.is_err() {
            self.branch().delete_if_empty()?;
        }
        let slot = self.workspace.slot();
        let Self { context, events, entry, record, .. } = self;
        match result {
            Ok(summary) => return finish(context, events, entry, record, summary.clone()).map(JobOutcome::Done),
            Err(JobExit::Yield { provider, reason }) => {
                requeue(context, events, entry, record, reason)?;
                return Ok(JobOutcome::Yielded { provider: provider.clone() });
            }
            Err(JobExit::Interrupted) => {
                let reason = if context.shutdown.is_cancelled() { "ralphd is stopping" } else { "it was interrupted" };
                requeue(context, events, entry, record, reason)?;
            }
            Err(JobExit::Fail(problem)) => park(context, events, entry, record, problem, Parking::Failed)?,
            Err(JobExit::Block(problem, cause)) => {
                park(context, events, entry, record, problem, Parking::Blocked(cause.clone()))?;
            }
            Err(JobExit::Conflict(conflict)) => park_conflict(context, events, entry, record, conflict, slot)?,
            Err(JobExit::Error(error)) => {
                let hint = "Mend the cause. If it is not on your side, please report it.";
                park(context, events, entry, record, &Problem::new(format!("{error:#}"), hint), Parking::Failed)?;
            }
        }
        Ok(JobOutcome::NotDone)
    }
}

/// After a crash, saves the work of the agent run that `record` still has open. If the PRD is gone or
/// unreadable there are no marks to read, but the commits and the notes are saved all the same.
pub async fn recover(context: &Context, mut record: Record, entry: Option<&Entry>) -> Result<Record> {
    let Some(run) = &record.open_run else { return Ok(record) };
    let prd = entry.and_then(|entry| Prd::read(&context.queue.path(entry)).ok());
    let mut workspace = Workspace::open(context, run.slot, &record.id.slug)?;
    let unsaved = Collector::new(context, &mut workspace, &mut record, prd.as_ref()).save_work_and_release().await?;
    if let Some(problem) = unsaved {
        workspace.events().warn(format!("{}. {}", problem.cause, problem.hint.unwrap_or_default()));
    }
    context.store.save(&record)?;
    Ok(record)
}

/// The wait before try number `round` while the machine is at fault. It doubles up to 16 seconds.
fn machine_retry_delay(round: u32) -> Duration {
    Duration::from_millis(250 << round.min(6))
}

fn crashed(panic: &(dyn Any + Send)) -> JobExit {
    let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    anyhow!("its job crashed, which is a bug in ralphd: {}", message.unwrap_or_default()).into()
}
