//! Which ready PRD gets a free slot, and why the others wait.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::{Running, Supervisor};
use crate::error::{Problem, Unavailable};
use crate::events::{EventKind, PauseScope};
use crate::job::{self, Job, Parking, SETTLE};
use crate::prd::Prd;
use crate::queue::failure_report::{self};
use crate::queue::{Entry, State, branch_name};
use crate::state::pauses::PauseCause;
use crate::state::spend::MIN_USD;
use crate::state::{Attempt, Record};
use crate::sync::lock;
use crate::{agent, failpoint, files, text, workflow};

/// Half of a Markdown or YAML file can read as a whole one, so one with nothing left to do must be this old.
const WHOLE: Duration = Duration::from_secs(1);

enum Admission {
    Start {
        prd: Arc<Prd>,
        provider: Option<String>,
    },
    Bad(String),
    /// It may still be being written.
    Settling(Duration),
    /// `ends_in` is set where `--once` waits too.
    Wait {
        reason: String,
        ends_in: Option<Duration>,
    },
}

/// What `--once` has to wait for, after a pass over the queue.
#[derive(Default)]
pub(super) struct Outlook {
    /// When to look again.
    pub wake: Option<Duration>,
    pub settling: bool,
    pub provider_wait: bool,
}

impl Outlook {
    pub fn wake_in(&mut self, time: Duration) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }
}

fn wait(reason: impl Into<String>) -> Admission {
    Admission::Wait { reason: reason.into(), ends_in: None }
}

impl Supervisor {
    pub(super) fn dispatch(&mut self, entries: &[Entry], outlook: &mut Outlook) -> Result<()> {
        self.lift_hold()?;
        for entry in entries.iter().filter(|entry| entry.state == State::Ready) {
            let Some(slot) = self.free_slot() else { break };
            if !self.options.covers(&entry.id) {
                continue;
            }
            let result = self.admit(entry, entries).and_then(|admission| match admission {
                Admission::Start { prd, provider } => self.start(slot, entry, &prd, provider, entries).map(|()| None),
                Admission::Bad(cause) => self.reject(entry, cause, entries).map(|()| None),
                Admission::Settling(time) => {
                    outlook.settling = true;
                    outlook.wake_in(time);
                    Ok(None)
                }
                Admission::Wait { reason, ends_in } => {
                    outlook.provider_wait |= ends_in.is_some();
                    ends_in.into_iter().for_each(|time| outlook.wake_in(time));
                    Ok(Some(reason))
                }
            });
            match result {
                Err(error) if crate::error::is_transient(&error) => return Err(error),
                Err(error) => self.set_waiting(entry, Some(format!("cannot be started: {error:#}"))),
                Ok(reason) => self.set_waiting(entry, reason),
            }
        }
        let has_conflict = entries.iter().any(|entry| entry.state == State::Conflict);
        self.prerequisites.ask_remote(&self.context, has_conflict || self.context.pauses.current().hold.is_some());
        Ok(())
    }

    fn set_waiting(&mut self, entry: &Entry, reason: Option<String>) {
        if self.waiting.get(&entry.id) != reason.as_ref() {
            match &reason {
                Some(reason) => self.waiting.insert(entry.id.clone(), reason.clone()),
                None => self.waiting.remove(&entry.id),
            };
            self.context.events.about(entry.slug(), None).emit(EventKind::Waiting { reason });
        }
    }

    fn free_slot(&self) -> Option<usize> {
        let is_free = |slot: &usize| !self.running.contains_key(slot) && !self.unsettled.contains(slot);
        (0..self.workers).find(is_free).filter(|_| self.running.len() < self.workers)
    }

    /// The hold on a red target ends when the target or the settings change.
    fn lift_hold(&self) -> Result<()> {
        let context = &self.context;
        if let Some(hold) = context.pauses.current().hold
            && (hold.target != context.target.known_tip()? || hold.settings != context.settings().digest())
        {
            context.pauses.change(|stops| stops.hold = None)?;
            context.events.emit(EventKind::Resumed { scope: PauseScope::Target });
        }
        Ok(())
    }

    fn admit(&mut self, entry: &Entry, entries: &[Entry]) -> Result<Admission> {
        let context = self.context.clone();
        if self.running.values().any(|running| running.entry.id.key() == entry.id.key()) {
            return Ok(wait("waits for the running PRD of the same name"));
        } else if self.controls.paused {
            return Ok(wait("the queue is paused; `ralphd resume` goes on"));
        } else if !lock(&context.stalled).is_empty() {
            return Ok(wait("waits until the running PRDs can go on"));
        }
        let reading = self.readings.read(&context.queue, entry);
        let prd = match reading.prd.clone() {
            Err(_) if reading.age() < SETTLE => return Ok(Admission::Settling(SETTLE.saturating_sub(reading.age()))),
            Err(error) if error.is_transient() => return Err(Unavailable::new(error.to_string()).into()),
            Err(error) => return Ok(Admission::Bad(error.to_string())),
            Ok(prd) if prd.next_story().is_none() && entry.id.extension != "json" && reading.age() < WHOLE => {
                return Ok(Admission::Settling(WHOLE.saturating_sub(reading.age())));
            }
            Ok(prd) => prd,
        };
        if let Some(reason) = self.prerequisites.unmet(&context, &mut self.readings, entry, &prd.depends_on, entries)? {
            return Ok(wait(reason));
        }
        // A job that the owner started by a command may well be the one that mends the target.
        if let Some(hold) = context.pauses.current().hold.filter(|_| workflow::Workflow::of(&prd).is_none()) {
            let ending = context.store.record(&entry.id)?.and_then(|record| record.ending);
            if !ending.is_some_and(|ending| ending.state.is_parked()) {
                return Ok(wait(hold.reason));
            }
        }
        let for_story = || {
            prd.next_story()
                .map(|story| agent::provider(&job::choose(&context, workflow::stage_of(&prd), &prd, Some(story))))
        };
        // What waits for a reviewer does not wait for the story's own agent.
        let is_claimed =
            || context.store.record(&entry.id).ok().flatten().is_some_and(|record| record.claimed.is_some());
        let yielded = self.yielded.get(&entry.id).filter(|_| prd.next_story().is_none() || is_claimed());
        let provider = yielded.cloned().or_else(for_story);
        Ok(provider
            .as_deref()
            .and_then(|provider| self.agents_must_wait(provider))
            .unwrap_or(Admission::Start { prd, provider }))
    }

    fn agents_must_wait(&self, provider: &str) -> Option<Admission> {
        let (context, config) = (&self.context, self.context.settings().config);
        if let Some(cap) = config.limits.usd_per_day.filter(|cap| cap - context.spend.on(context.today()) < MIN_USD) {
            return Some(wait(format!("waits for tomorrow: limits.usd_per_day (${cap:.2}) is reached")));
        }
        let pause = context.pauses.current().providers.remove(provider)?;
        let until = pause.until.to_zoned_datetime(config.timezone()).strftime("%F %T %Z").to_string();
        let reason = format!("{provider} is paused until {until}: {}", pause.reason);
        let left = Duration::try_from(pause.until.duration_since(Timestamp::now())).ok();
        let is_probed = self.running.values().any(|running| running.provider.as_deref() == Some(provider));
        match left {
            _ if pause.trouble == PauseCause::Access && self.options.once => Some(wait(reason)),
            Some(left) => Some(Admission::Wait { reason, ends_in: Some(left) }),
            // One PRD finds out whether it works again.
            None => is_probed.then(|| wait(reason)),
        }
    }

    /// The PRD's record: a new one, the one that it has, or that one with a fresh budget after a retry.
    fn record_for(&self, entry: &Entry, entries: &[Entry]) -> Result<Record> {
        let store = &self.context.store;
        let stored = store.record(&entry.id).unwrap_or_else(|error| {
            self.context.events.warn(format!("{error:#}"));
            None
        });
        if let Some(mut record) = stored.filter(|record| record.archive.is_none()) {
            if let Some(ending) = record.ending.take() {
                let (merged_target, retry_of) = (record.attempt.merged_target, Some(ending.state));
                record.attempt = Attempt { merged_target, retry_of, ..Attempt::default() };
            }
            return Ok(record);
        }
        // Another PRD of the same name may have unfinished work on the usual branch.
        let mut branch = branch_name(entry.slug());
        let namesakes = entries.iter().filter(|other| other.id != entry.id && other.id.key() == entry.id.key());
        let mut records = namesakes.filter_map(|other| store.record(&other.id).ok().flatten());
        if records.any(|other| other.head.is_some() && other.branch.eq_ignore_ascii_case(&branch)) {
            branch = format!("{branch}-{}", &text::digest([&entry.file_name])[..6]);
        }
        Ok(Record::new(entry.id.clone(), branch))
    }

    fn reject(&mut self, entry: &Entry, cause: String, entries: &[Entry]) -> Result<()> {
        let (context, why) =
            (&self.context, Problem::new(cause, "Correct the file. `ralphd validate` shows what is understood of it."));
        self.tally.insert(entry.id.clone(), false);
        job::park(
            context,
            &context.events.about(entry.slug(), None),
            entry,
            &mut self.record_for(entry, entries)?,
            &why,
            Parking::Failed,
        )
    }

    fn start(
        &mut self,
        slot: usize,
        entry: &Entry,
        prd: &Prd,
        provider: Option<String>,
        entries: &[Entry],
    ) -> Result<()> {
        let context = self.context.clone();
        let record = self.record_for(entry, entries)?;
        // Saved first: recovery tells our `~running` files from a clone's by their records.
        context.store.save(&record)?;
        failure_report::remove(&context.layout, entry.slug())?;
        let Some(running) = files::if_exists(context.queue.rename(entry, State::Running))? else { return Ok(()) };
        failpoint::hit("claimed");
        let cancel = context.shutdown.child_token();
        let job = Job::new(&context, slot, running.clone(), record, prd.clone(), cancel.clone()).inspect_err(|_| {
            // If this fails too, the next start recovers it.
            let _ = context.queue.rename(&running, State::Ready);
        })?;
        self.set_waiting(entry, None);
        self.yielded.remove(&entry.id);
        self.tally.insert(entry.id.clone(), false);
        let task = self.jobs.spawn(job.run()).id();
        self.running.insert(slot, Running { entry: running, cancel, provider, task, missing_since: None });
        Ok(())
    }
}
