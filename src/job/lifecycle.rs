//! Drives a job from its claim to its end, whatever goes wrong on the way.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures_util::FutureExt;
use jiff::Timestamp;

use super::ending::{Parking, finish, leave, park};
use super::stop::{Flow, Stop};
use super::{Context, Job};
use crate::error::{Problem, is_transient};
use crate::events::{EventKind, worker_tag};
use crate::files;
use crate::git::branch_ref;
use crate::prd::Prd;
use crate::queue::archive::{Archived, Summary};
use crate::queue::failure_report::{self};
use crate::queue::{Entry, State};
use crate::state::{ExitState, Record};
use crate::text::some_of;

pub enum Outcome {
    Done(Archived),
    /// Back to ready, until agents can run on `provider`.
    Yielded {
        provider: String,
    },
    NotDone,
    /// Its ending could not be written. The slot may hold its work, and must not be used.
    Unsettled,
}

/// The wait before try number `round` at something that the machine keeps from working.
fn patience(round: u32) -> Duration {
    Duration::from_millis(250 << round.min(6))
}

impl Job {
    pub async fn run(mut self) -> Outcome {
        let (stories_total, stories_done) = (self.prd.stories.len(), self.prd.done_count());
        self.events.emit(EventKind::Claimed { branch: self.record.branch.clone(), stories_total, stories_done });
        self.prd.warnings.iter().for_each(|warning| self.events.warn(warning.clone()));
        let cancel = self.interrupt.clone();
        let mut result = AssertUnwindSafe(self.work()).catch_unwind().await.unwrap_or_else(|panic| {
            let said = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(anyhow!("its job crashed, which is a bug in ralphd: {}", said.unwrap_or_default()).into())
        });
        self.interrupt = cancel;
        // Not even a cancelled job may leave its slot before the work in it is safe.
        let mut round = 0;
        let outcome = loop {
            match self.end(&mut result).await {
                Ok(outcome) => break outcome,
                Err(error) if self.is_machine_trouble(&error) && !self.context.shutdown.is_cancelled() => {
                    self.context.set_stalled(self.slot, Some(&format!("{error:#}")));
                    self.context.shutdown.run_until_cancelled(tokio::time::sleep(patience(round))).await;
                    round += 1;
                }
                Err(error) => {
                    self.events.warn(format!("cannot put this PRD away ({error:#}); the next start recovers it"));
                    break Outcome::Unsettled;
                }
            }
        };
        self.context.set_stalled(self.slot, None);
        outcome
    }

    fn is_machine_trouble(&self, error: &anyhow::Error) -> bool {
        is_transient(error) || self.has_room().is_err()
    }

    async fn work(&mut self) -> Flow<Summary> {
        let mut round = 0;
        loop {
            match self.step().await {
                Ok(Some(summary)) => return Ok(summary),
                Ok(None) => round = 0,
                Err(Stop::Error(error)) if self.is_machine_trouble(&error) => {
                    if self.interrupt.is_cancelled() {
                        return Err(Stop::Interrupted);
                    }
                    let reason = format!("{error:#}");
                    self.context.set_stalled(self.slot, Some(&reason));
                    let delay =
                        self.config.limits.retry_delays.get(self.remote_failures.wrapping_sub(1)).map(|delay| delay.0);
                    self.wait(delay.unwrap_or(patience(round)), &format!("to try again: {reason}")).await?;
                    round += 1;
                }
                Err(stop) => return Err(stop),
            }
        }
    }

    /// Takes the work of an open run out of the slot, or else moves it out of the slot's way.
    async fn secure_work(&mut self) -> Result<Option<Problem>> {
        let mut trouble = None;
        if self.record.open_run.is_some()
            && let Err(error) = self.collect().await
        {
            if self.is_machine_trouble(&error) {
                return Err(error);
            }
            let place = self.sandbox.set_aside(self.entry.slug()).await?;
            let advice = place
                .map(|place| format!("The files as the agent left them are in {}.", self.context.layout.show(&place)));
            trouble = Some(Problem::new(
                format!("the agent's work cannot be saved to the branch: {error:#}"),
                advice.unwrap_or_default(),
            ));
            self.record.open_run = None;
        }
        self.sandbox.release().await?;
        Ok(trouble)
    }

    async fn end(&mut self, result: &mut Flow<Summary>) -> Result<Outcome> {
        if let Some(why) = self.secure_work().await? {
            *result = Err(Stop::Fail(why));
        }
        let Self { context, events, entry, record, .. } = self;
        let stop = match result {
            Ok(summary) => return finish(context, events, entry, record, summary.clone()).map(Outcome::Done),
            Err(stop) => stop,
        };
        drop_empty_branch(context, record)?;
        let back_to_ready = |reason: &str| ExitState { state: State::Ready, reason: reason.to_owned(), block: None };
        match stop {
            Stop::Interrupted if context.shutdown.is_cancelled() => {
                leave(context, events, entry, record, back_to_ready("ralphd is stopping"))?
            }
            Stop::Interrupted => leave(context, events, entry, record, back_to_ready("it was interrupted"))?,
            Stop::Yield { provider, reason } => {
                leave(context, events, entry, record, back_to_ready(reason))?;
                return Ok(Outcome::Yielded { provider: provider.clone() });
            }
            Stop::Fail(why) => park(context, events, entry, record, why, Parking::Failed)?,
            Stop::Block(why, block) => park(context, events, entry, record, why, Parking::Blocked(block.clone()))?,
            Stop::Error(error) => {
                let why =
                    Problem::new(format!("{error:#}"), "Mend the cause. If it is not on your side, please report it.");
                park(context, events, entry, record, &why, Parking::Failed)?;
            }
            Stop::Conflict(conflict) => {
                let now = Timestamp::now().to_zoned_datetime(self.config.timezone());
                let note = failure_report::breadcrumb(entry, conflict, &worker_tag(self.slot, entry.slug()), &now);
                let path = context.layout.conflict_note(entry.slug());
                files::write_durably(&path, context.secrets.redact(&note).as_bytes())?;
                let (files, path) = (some_of(&conflict.files, 5), context.layout.show(&path));
                let reason = format!("it conflicts with {} in {files}; see {path}", conflict.target);
                leave(context, events, entry, record, ExitState { state: State::Conflict, reason, block: None })?;
            }
        }
        Ok(Outcome::NotDone)
    }

    /// After a crash: saves the work of the run that `record` has open. The PRD may be gone by now.
    pub async fn recover(context: &Arc<Context>, record: Record, entry: Option<&Entry>) -> Result<Record> {
        let Some(slot) = record.open_run.as_ref().map(|run| run.slot) else { return Ok(record) };
        let prd = entry.and_then(|entry| Prd::read(&context.queue.path(entry)).ok());
        // Without the PRD there are no marks to read, but commits and notes to save.
        let prd = prd.map_or_else(|| Prd::parse("prd.md", b"- [x] gone\n"), Ok)?;
        let entry =
            Entry { file_name: record.id.file_name(State::Running, 1), id: record.id.clone(), state: State::Running };
        let mut job = Self::new(context, slot, entry, record, prd, context.shutdown.clone())?;
        if let Some(why) = job.secure_work().await? {
            job.events.warn(format!("{}. {}", why.cause, why.hint.unwrap_or_default()));
        }
        job.save()?;
        Ok(job.record)
    }
}

/// A branch without a commit of its own holds nothing, and would only be out of date next time.
fn drop_empty_branch(context: &Context, record: &Record) -> Result<()> {
    let Context { repo, layout, target, .. } = context;
    let Some(tip) = repo.tip(&record.branch)?.filter(|_| record.head.is_none() && record.branch != target.name) else {
        return Ok(());
    };
    if repo.is_ancestor(tip, target.known_tip()?)?
        && repo.checked_out_at(&record.branch, &layout.worktrees())?.is_none()
    {
        repo.delete_ref(&branch_ref(&record.branch), tip)?;
    }
    Ok(())
}
