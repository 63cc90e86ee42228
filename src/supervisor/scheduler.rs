//! Gives free slots to ready PRDs. It gathers the facts, lets [`policy`] decide, and acts on the answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, Result};
use jiff::Timestamp;

use super::controls::reached_daily_cap;
use super::overlap::{Overlap, Overlaps};
use super::progress::Progress;
use super::remote_poll::RemotePoll;
use super::slots::Slots;
use super::{Options, TickResult, recovery};
use crate::error::{Problem, Unavailable, is_transient};
use crate::events::{EventKind, PauseScope};
use crate::job::{self, Context, HALF_SAVED_TIMEOUT, Job, Parking};
use crate::prd::Prd;
use crate::queue::archive::Archived;
use crate::queue::cache::PrdCache;
use crate::queue::dependencies::{CycleFinder, DependencyName, QueueIndex};
use crate::queue::{Entry, PrdId, State, branch_name, failure_report};
use crate::state::{Attempt, Record, Reopened};
use crate::status::WaitReason;
use crate::status::policy::{self, Needs, PauseFacts, QueueFacts, Wait};
use crate::{failpoint, files, text, workflow};

/// What happens to a ready PRD for which a slot is free.
enum Admission {
    Start(Candidate),
    /// Its file is invalid, for this cause.
    Reject(String),
    /// Its file may still be being written, and is left alone for this long.
    Settling(Duration),
    Wait(Wait),
}

/// A PRD that may start.
struct Candidate {
    prd: Arc<Prd>,
    provider: Option<String>,
}

/// What one call of [`Scheduler::dispatch`] works on.
struct Round<'a> {
    queue: QueueIndex<'a>,
    cycles: CycleFinder<'a>,
    is_paused: bool,
    slots: &'a mut Slots,
    progress: &'a mut Progress,
    result: &'a mut TickResult,
}

impl Round<'_> {
    /// Whether the PRD's own job has made it ready again, and is about to end. The job's end causes another tick.
    fn is_leaving_its_slot(&self, entry: &Entry) -> bool {
        let is_running_file = |other: &Entry| other.state == State::Running && other.id.key() == entry.id.key();
        self.slots.runs_same_name(&entry.id) && !self.queue.entries.iter().any(is_running_file)
    }
}

pub(super) struct Scheduler {
    context: Arc<Context>,
    options: Options,
    prds: PrdCache,
    overlaps: Overlaps,
    remote_poll: RemotePoll,
    /// Why each ready PRD waits, as last announced.
    announced_reasons: HashMap<PrdId, String>,
    /// For each PRD that gave up its slot because of a provider, that provider.
    yielded: HashMap<PrdId, String>,
}

impl Scheduler {
    pub fn new(context: Arc<Context>, options: Options) -> Self {
        Self {
            context,
            options,
            prds: PrdCache::default(),
            overlaps: Overlaps::default(),
            remote_poll: RemotePoll::default(),
            announced_reasons: HashMap::new(),
            yielded: HashMap::new(),
        }
    }

    pub fn record_yield(&mut self, id: PrdId, provider: String) {
        self.yielded.insert(id, provider);
    }

    pub fn is_polling_remote(&self) -> bool {
        self.remote_poll.is_running()
    }

    /// Forgets the files that have left the queue, and the reasons of the PRDs that are no longer ready.
    pub fn retain(&mut self, entries: &[Entry]) {
        self.prds.retain(entries);
        self.overlaps.retain(entries);
        if !self.announced_reasons.is_empty() {
            let ready = entries.iter().filter(|entry| entry.state == State::Ready);
            let ready: HashSet<&PrdId> = ready.map(|entry| &entry.id).collect();
            self.announced_reasons.retain(|id, _| ready.contains(id));
        }
    }

    /// Goes through the ready PRDs in order, for as long as a slot is free. Each one starts, fails or waits.
    /// Those that share a file with a running PRD come after the others.
    pub fn dispatch(
        &mut self,
        entries: &[Entry],
        is_paused: bool,
        slots: &mut Slots,
        progress: &mut Progress,
        result: &mut TickResult,
    ) -> Result<()> {
        self.lift_outdated_hold()?;
        let (queue, cycles) = (QueueIndex::new(entries), CycleFinder::default());
        let mut round = Round { queue, cycles, is_paused, slots, progress, result };
        self.retry_wrongly_failed(&mut round)?;
        let mut ready: Vec<&Entry> = entries.iter().filter(|entry| entry.state == State::Ready).collect();
        ready.sort_by_cached_key(|entry| self.context.early_failures.has_paused_provider(&entry.id));
        ready.retain(|entry| self.options.includes(&entry.id));
        let mut overlapping = Vec::new();
        for entry in ready {
            let Some(slot) = round.slots.free_slot() else { break };
            if self.overlap(entry, &round).is_some() {
                overlapping.push(entry);
            } else {
                self.offer_slot(slot, entry, None, &mut round)?;
            }
        }
        for entry in overlapping {
            let Some(slot) = round.slots.free_slot() else { break };
            // More PRDs may have started since the first look.
            let overlap = self.overlap(entry, &round);
            self.offer_slot(slot, entry, overlap, &mut round)?;
        }
        let has_conflict = entries.iter().any(|entry| entry.state == State::Conflict);
        let waits_for_target = has_conflict || self.context.pauses.current().hold.is_some();
        self.remote_poll.start_if_due(&self.context, waits_for_target);
        Ok(())
    }

    /// Makes each PRD ready again that failed for what turned out to be an error of its provider.
    fn retry_wrongly_failed(&self, round: &mut Round) -> Result<()> {
        let context = &self.context;
        for entry in round.queue.entries.iter().filter(|entry| entry.state == State::Failed) {
            if context.early_failures.take_retry(&entry.id) {
                files::if_exists(context.queue.rename(entry, State::Ready))?;
                failure_report::remove(&context.layout, entry.slug())?;
                context.events.about(entry.slug(), None).info("Back to ready: the provider caused its failure");
                round.result.has_settling_file = true;
                round.result.tick_again_in(Duration::ZERO);
            }
        }
        Ok(())
    }

    /// The hold on a red target ends when the target or the settings change.
    fn lift_outdated_hold(&self) -> Result<()> {
        let context = &self.context;
        if let Some(hold) = context.pauses.current().hold
            && (hold.target != context.target.known_tip()? || hold.settings != context.settings().digest())
        {
            context.pauses.change(|pauses| pauses.hold = None)?;
            context.events.emit(EventKind::Resumed { scope: PauseScope::Target });
        }
        Ok(())
    }

    /// What a ready PRD shares with a running one. The order is only a saving, so an error here means "nothing".
    fn overlap(&mut self, entry: &Entry, round: &Round) -> Option<Overlap> {
        let prd = self.prds.read(&self.context.queue, entry).prd.ok()?;
        self.overlaps.find(&self.context, &mut self.prds, &entry.id, &prd, round.slots).ok()?
    }

    fn offer_slot<'a>(
        &mut self,
        slot: usize,
        entry: &'a Entry,
        overlap: Option<Overlap>,
        round: &mut Round<'a>,
    ) -> Result<()> {
        if round.is_leaving_its_slot(entry) {
            return Ok(());
        }
        let admission = self.admit(entry, overlap, round);
        let reason = match admission.and_then(|admission| self.act_on_admission(slot, entry, admission, round)) {
            Ok(reason) => reason,
            Err(error) if is_transient(&error) => return Err(error),
            Err(error) => Some(WaitReason::StartFailed(format!("{error:#}"))),
        };
        if let Some(failure @ WaitReason::StartFailed(_)) = &reason {
            round.result.failure.get_or_insert_with(|| format!("{} {failure}", entry.slug()));
        }
        self.announce_reason(entry, reason);
        Ok(())
    }

    /// Returns why the PRD waits, if it does.
    fn act_on_admission<'a>(
        &mut self,
        slot: usize,
        entry: &'a Entry,
        admission: Admission,
        round: &mut Round<'a>,
    ) -> Result<Option<WaitReason>> {
        match admission {
            Admission::Start(candidate) => self.start(slot, entry, candidate, round)?,
            Admission::Reject(cause) => self.reject(entry, cause, round)?,
            Admission::Settling(delay) => {
                round.result.has_settling_file = true;
                round.result.tick_again_in(delay);
            }
            Admission::Wait(Wait { reason, ends_in }) => {
                round.result.has_waiting_prd = true;
                if let Some(delay) = ends_in {
                    round.result.waits_for_provider = true;
                    round.result.tick_again_in(delay);
                }
                return Ok(Some(reason));
            }
        }
        Ok(None)
    }

    /// Emits a PRD's reason to wait, if it differs from the last one.
    fn announce_reason(&mut self, entry: &Entry, reason: Option<WaitReason>) {
        let reason = reason.map(|reason| reason.to_string());
        if self.announced_reasons.get(&entry.id) == reason.as_ref() {
            return;
        }
        match &reason {
            Some(reason) => self.announced_reasons.insert(entry.id.clone(), reason.clone()),
            None => self.announced_reasons.remove(&entry.id),
        };
        self.context.events.about(entry.slug(), None).emit(EventKind::Waiting { reason });
    }

    /// Decides whether this PRD may start. It gathers the facts, and [`policy`] judges them.
    fn admit<'a>(&mut self, entry: &'a Entry, overlap: Option<Overlap>, round: &mut Round<'a>) -> Result<Admission> {
        let context = &self.context;
        let queue_facts = QueueFacts {
            is_same_name_running: round.slots.runs_same_name(&entry.id),
            is_paused: round.is_paused,
            has_stalled_job: context.stalls.job_count() > 0,
        };
        if let Some(reason) = policy::queue_wait(queue_facts) {
            return Ok(Admission::Wait(reason.into()));
        }

        let file = self.prds.read(&context.queue, entry);
        if let Some(delay) = policy::time_to_settle(entry, file.prd.as_deref().ok(), file.age(), HALF_SAVED_TIMEOUT) {
            return Ok(Admission::Settling(delay));
        }
        let prd = match file.prd {
            Ok(prd) => prd,
            Err(error) if error.is_transient() => return Err(Unavailable::new(error.to_string()).into()),
            Err(error) => return Ok(Admission::Reject(error.to_string())),
        };

        if let Some(reason) = self.dependency_wait(entry, &prd, round)? {
            self.overlaps.record_other_wait(&entry.id);
            return Ok(Admission::Wait(reason.into()));
        }
        if let Some(Overlap { slug, file, is_conflict_likely: true }) = overlap {
            return Ok(Admission::Wait(WaitReason::LikelyConflict { slug, file }.into()));
        }

        let context = &self.context;
        let pauses = context.pauses.current();
        let may_fix_target = match &pauses.hold {
            Some(hold) => hold.repairer.as_deref() == Some(entry.slug()) || self.is_requested_by_owner(entry, &prd)?,
            None => false,
        };
        let config = context.settings().config;
        let (reached_cap, zone) = (reached_daily_cap(context), config.timezone());
        let providers = match self.next_provider(entry, &prd) {
            Some(provider) => job::with_fallbacks(&config, &context.host, provider).into_iter().map(Some).collect(),
            None => vec![None],
        };
        let mut waits = Vec::new();
        for provider in providers {
            let is_provider_in_use = provider.as_deref().is_some_and(|provider| round.slots.uses_provider(provider));
            let (once, now) = (self.options.once, Timestamp::now());
            let facts = PauseFacts { pauses: &pauses, reached_cap, is_provider_in_use, once, now, zone: &zone };
            let needs = Needs { provider, may_fix_target };
            match policy::pause_wait(&needs, &facts) {
                Some(wait) => waits.push(wait),
                None => return Ok(Admission::Start(Candidate { prd, provider: needs.provider })),
            }
        }
        let first_to_end = waits.into_iter().min_by_key(|wait| wait.ends_in.unwrap_or(Duration::MAX));
        Ok(Admission::Wait(first_to_end.context("a PRD has at least one provider to wait for")?))
    }

    fn dependency_wait<'a>(
        &mut self,
        entry: &'a Entry,
        prd: &Prd,
        round: &mut Round<'a>,
    ) -> Result<Option<WaitReason>> {
        let context = &self.context;
        let read_names = |other: &Entry| match self.prds.read(&context.queue, other).prd {
            Ok(prd) => DependencyName::list(&prd.depends_on),
            Err(_) => Vec::new(),
        };
        if let Some(slugs) = round.cycles.through(entry, &round.queue, read_names) {
            return Ok(Some(WaitReason::Cycle(slugs)));
        }
        // A damaged record is dealt with at the start.
        let record = context.store.record(&entry.id).ok().flatten();
        let Some(unmet) = context.dependencies.unmet(context, entry, prd, record.as_ref(), &round.queue)? else {
            return Ok(None);
        };
        let merge = &context.settings().config.merge;
        let finished = record.filter(|record| record.waits_for_prerequisite && prd.next_story().is_none());
        let can_go_on = unmet.prerequisite.is_some_and(|prerequisite| {
            merge.stack && finished.is_none_or(|record| prerequisite.allows_delivery(record.merge_mode(merge.mode)))
        });
        Ok((!can_go_on).then_some(unmet.reason))
    }

    /// Whether the owner started this job with a command such as `loop` or `undo`, or retried it after it was parked.
    fn is_requested_by_owner(&self, entry: &Entry, prd: &Prd) -> Result<bool> {
        if workflow::Workflow::of(prd).is_some() || workflow::undo::undone_by(prd).is_some() {
            return Ok(true);
        }
        let ending = self.context.store.record(&entry.id)?.and_then(|record| record.ending);
        Ok(ending.is_some_and(|ending| ending.state.is_parked()))
    }

    /// The provider of the PRD's next agent run, as far as that is known before it starts.
    fn next_provider(&self, entry: &Entry, prd: &Prd) -> Option<String> {
        let context = &self.context;
        let story = prd.next_story();
        let config = context.settings().config;
        let yielded_to = self.yielded.get(&entry.id);
        let needs_record = yielded_to.is_some() || config.agent.escalate.is_some();
        let record = needs_record.then(|| context.store.record(&entry.id).ok().flatten()).flatten();
        let is_claimed = record.as_ref().is_some_and(|record| record.unverified_marks.is_some());
        // A PRD that yielded in a review or at the gate needs that provider again, and not the one of its next story.
        if let Some(provider) = yielded_to
            && (story.is_none() || is_claimed)
        {
            return Some(provider.clone());
        }
        let attempt = record.filter(|record| record.ending.is_none()).map(|record| record.attempt).unwrap_or_default();
        Some(job::choose(&config, &context.host, workflow::stage_of(prd), prd, Some(story?), &attempt).provider)
    }

    /// Fails a PRD whose file is invalid.
    fn reject(&self, entry: &Entry, cause: String, round: &mut Round) -> Result<()> {
        let context = &self.context;
        let problem = Problem::new(cause, "Fix the file. Run `ralphd validate` to see how ralphd reads it.");
        round.progress.record_attempt(&entry.id);
        let mut record = record_for(context, entry, round.queue.entries)?;
        job::park(context, &context.events.about(entry.slug(), None), entry, &mut record, &problem, Parking::Failed)
    }

    fn start(&mut self, slot: usize, entry: &Entry, candidate: Candidate, round: &mut Round) -> Result<()> {
        let context = self.context.clone();
        let record = record_for(&context, entry, round.queue.entries)?;
        // The record is saved first, because recovery ignores a `~running` file with no record, as from a clone.
        context.store.save(&record)?;
        failure_report::remove(&context.layout, entry.slug())?;
        let Some(running) = files::if_exists(context.queue.rename(entry, State::Running))? else { return Ok(()) };
        failpoint::hit("claimed");
        let branch = record.branch.clone();
        let cancel = context.shutdown.child_token();
        let prd = Prd::clone(&candidate.prd);
        let job = Job::new(&context, slot, running.clone(), record, prd, cancel.clone()).inspect_err(|_| {
            // If this rename fails too, the next start recovers the PRD.
            let _ = context.queue.rename(&running, State::Ready);
        })?;
        self.announce_reason(entry, None);
        self.yielded.remove(&entry.id);
        self.overlaps.record_start(&entry.id, branch);
        round.progress.record_attempt(&entry.id);
        round.slots.spawn(slot, running, candidate.provider, cancel, job.run());
        Ok(())
    }
}

/// The PRD's record: a new one, the one that it has, or that one with a fresh budget after a retry.
fn record_for(context: &Context, entry: &Entry, entries: &[Entry]) -> Result<Record> {
    let stored = recovery::read_record(context, &entry.id)?;
    // A crash can leave the record of a PRD that never came back from the archive.
    let is_still_archived = |reopened: &Reopened| {
        let folder = context.layout.archive().join(&reopened.folder);
        Archived { slug: entry.id.slug.clone(), folder }.prd_file().is_some()
    };
    let is_open =
        |record: &Record| record.archive.is_none() && !record.reopened.as_ref().is_some_and(is_still_archived);
    let Some(mut record) = stored.filter(is_open) else {
        return Ok(Record::new(entry.id.clone(), new_branch_name(context, entry, entries)));
    };
    record.held = None;
    record.waits_for_prerequisite = false;
    let last_ending = record.ending.take();
    if let Some(ending) = last_ending {
        let merged_target = record.attempt.merged_target;
        record.attempt = Attempt { merged_target, retry_of: Some(ending.state), ..Attempt::default() };
    }
    Ok(record)
}

/// The usual branch name, with a suffix if another PRD of the same name has unfinished work on that branch.
fn new_branch_name(context: &Context, entry: &Entry, entries: &[Entry]) -> String {
    let branch = branch_name(entry.slug());
    let same_name = entries.iter().filter(|other| other.id != entry.id && other.id.key() == entry.id.key());
    let mut records = same_name.filter_map(|other| context.store.record(&other.id).ok().flatten());
    let is_taken = records.any(|other| other.tips.head.is_some() && other.branch.eq_ignore_ascii_case(&branch));
    if is_taken { format!("{branch}-{}", &text::digest([&entry.file_name])[..6]) } else { branch }
}
