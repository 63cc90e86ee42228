//! What the supervisor notices about PRDs that are not waiting for a slot.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::scheduler::Outlook;
use super::{Supervisor, recovery};
use crate::events::EventKind;
use crate::git::{BranchMove, Oid};
use crate::job;
use crate::prd::Prd;
use crate::queue::archive::Delivery;
use crate::queue::{Entry, State, failure_report};
use crate::state::BlockCause;

/// An editor that saves by renaming leaves a moment without the file.
const GONE: Duration = Duration::from_millis(500);

impl Supervisor {
    /// Renaming a running PRD, or deleting it, cancels its job.
    pub(super) fn notice_cancellations(&mut self, entries: &[Entry], outlook: &mut Outlook) {
        for running in self.running.values_mut().filter(|running| !running.cancel.is_cancelled()) {
            if self.context.queue.path(&running.entry).exists() {
                running.missing_since = None;
            } else if entries.iter().any(|entry| entry.id == running.entry.id && entry.state == State::Draft)
                || running.missing_since.get_or_insert_with(Instant::now).elapsed() >= GONE
            {
                running.cancel.cancel();
            } else {
                outlook.wake_in(GONE);
            }
        }
    }

    pub(super) fn hint_at_misnamed(&mut self, names: Vec<String>) {
        let names: HashSet<String> = names.into_iter().collect();
        for name in names.difference(&self.hinted) {
            let rule = "a PRD is a regular file named prd-<name>.json, .md or .yaml; `ralphd add FILE` queues any";
            self.context.events.warn(format!("{name} looks meant for the queue, but is not taken: {rule}"));
        }
        self.hinted = names;
    }

    /// Archives what has landed by hand, and lifts the blocks whose cause is gone. Returns whether it did.
    pub(super) fn tend_parked(&mut self, entries: &[Entry]) -> Result<bool> {
        let is_due = self
            .tended
            .is_none_or(|last| last.elapsed() >= self.context.settings().config.poll.0.min(Duration::from_secs(1)));
        if !is_due && !self.running.is_empty() {
            return Ok(false);
        }
        self.tended = Some(Instant::now());
        let mut changed = false;
        for entry in
            entries.iter().filter(|entry| matches!(entry.state, State::Conflict | State::Blocked | State::Done))
        {
            if self.running.values().any(|running| running.entry.id.key() == entry.id.key()) {
                continue;
            }
            match self.tend(entry, self.context.target.known_tip()?) {
                Ok(did) => changed |= did,
                Err(error) => self.complain(format!("{}: {error:#}", entry.file_name)),
            }
        }
        Ok(changed)
    }

    fn tend(&mut self, entry: &Entry, target: Oid) -> Result<bool> {
        let context = self.context.clone();
        let (repo, events) = (&context.repo, context.events.about(entry.slug(), None));
        let record = context.store.record(&entry.id)?;
        if entry.state == State::Done {
            // The scan may be older than the job that has just archived it.
            if context.queue.path(entry).exists() {
                self.note_done(&entry.id, recovery::archive_stray(&context, entry)?);
            }
            return Ok(true);
        }
        let Some(mut record) = record else { return Ok(false) };
        if entry.state == State::Conflict {
            let Some(head) = job::merged_head(&context, &record, target)? else { return Ok(false) };
            let stories = Prd::read(&context.queue.path(entry)).map_or(0, |prd| prd.stories.len());
            let summary = job::summary(&context, &record, Delivery::MergedByHand, Some(head), stories);
            self.note_done(&entry.id, job::finish(&context, &events, entry, &mut record, summary)?);
            return Ok(true);
        }
        let is_clear = match record.ending.as_ref().and_then(|ending| ending.block.as_ref()) {
            None => false,
            Some(BlockCause::Template { digest }) => *digest != crate::prompt::tags::digest(&context.layout),
            Some(BlockCause::BranchInUse) => {
                repo.checked_out_at(&record.branch, &context.layout.worktrees())?.is_none()
            }
            Some(BlockCause::Checkout { from, to }) => {
                context.target.local_tip()? != *from
                    || !repo.has_commit(*to)?
                    || BranchMove { repo, branch: &context.target.name, from: *from, to: *to }.obstacle()?.is_none()
            }
        };
        if is_clear {
            record.ending = None;
            context.queue.rename(entry, State::Ready)?;
            context.store.save(&record)?;
            failure_report::remove(&context.layout, entry.slug())?;
            events.emit(EventKind::Ended { state: State::Ready, reason: "the way is clear".to_owned() });
        }
        Ok(is_clear)
    }
}
