//! Notices what has changed for the files that do not wait for a slot: parked PRDs, done ones and misnamed files.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::events::EventKind;
use crate::git::{Merge, Oid};
use crate::job::{self, Context};
use crate::prd::Prd;
use crate::queue::archive::{self, Archived, Delivery};
use crate::queue::{Entry, State, failure_report, misnamed};
use crate::state::{BlockCause, Record};

/// While jobs run, the parked PRDs are checked at this interval, or at `poll` if that is shorter.
const MAX_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Reconciler {
    last_run: Option<Instant>,
    /// The misnamed files of the last scan, which have had their warning.
    misnamed: HashSet<String>,
}

impl Reconciler {
    pub fn is_due(&self, poll: Duration) -> bool {
        self.last_run.is_none_or(|last| last.elapsed() >= poll.min(MAX_INTERVAL))
    }

    pub fn mark_run(&mut self) {
        self.last_run = Some(Instant::now());
    }

    pub fn make_due(&mut self) {
        self.last_run = None;
    }

    pub fn warn_about_misnamed(&mut self, context: &Context) {
        let names = misnamed::find(&context.layout);
        for name in names.iter().filter(|name| !self.misnamed.contains(*name)) {
            context.events.warn(misnamed::explain(name).to_string());
        }
        self.misnamed = names.into_iter().collect();
    }
}

/// What became of a PRD's file in [`reconcile_entry`].
pub(super) enum Change {
    None,
    /// It is ready again, or it had left the queue already.
    Moved,
    Archived(Archived),
}

/// Moves on a `~done`, `~conflict` or `~blocked` PRD that no job works on. `target` is the target's tip.
pub(super) fn reconcile_entry(context: &Context, entry: &Entry, target: Oid) -> Result<Change> {
    match (entry.state, context.store.record(&entry.id)?) {
        (State::Done, _) => archive_done(context, entry),
        (State::Conflict, Some(record)) => finish_if_merged(context, entry, record, target),
        (State::Blocked, Some(record)) => unblock_if_clear(context, entry, record),
        _ => Ok(Change::None),
    }
}

/// Archives a `~done` PRD that no job is about to archive.
fn archive_done(context: &Context, entry: &Entry) -> Result<Change> {
    // A job may have archived the PRD since the scan.
    if !context.queue.path(entry).exists() {
        return Ok(Change::Moved);
    }
    let folder = archive::free_folder(&context.layout, entry.slug(), &context.settings().config.timezone());
    let archived = archive::store(&context.layout, entry, &folder, None)?;
    failure_report::remove(&context.layout, entry.slug())?;
    context.store.forget(&entry.id)?;
    context.events.about(entry.slug(), None).info(format!("Archived in {}", context.layout.show(&archived.folder)));
    Ok(Change::Archived(archived))
}

/// Archives a `~conflict` PRD whose branch the user has merged by hand.
fn finish_if_merged(context: &Context, entry: &Entry, mut record: Record, target: Oid) -> Result<Change> {
    let Some(head) = job::merged_head(&context.repo, &record, target)? else { return Ok(Change::None) };
    let stories = Prd::read(&context.queue.path(entry)).map_or(0, |prd| prd.stories.len());
    let summary = job::summary(context, &record, Delivery::MergedByHand, Some(head), stories);
    let events = context.events.about(entry.slug(), None);
    Ok(Change::Archived(job::finish(context, &events, entry, &mut record, summary)?))
}

/// After other PRDs have landed, works out again what the blocked one would change in the owner's checkout. So it goes
/// through the gate again only when it can land.
fn refresh_blocked_landing(context: &Context, record: &mut Record) -> Result<()> {
    let Context { repo, target, .. } = context;
    let block = record.ending.as_mut().and_then(|ending| ending.block.as_mut());
    let (Some(BlockCause::Checkout { from, to }), Some(head)) = (block, repo.tip(&record.branch)?) else {
        return Ok(());
    };
    let (local_tip, base) = (target.local_tip()?, target.known_tip()?);
    if local_tip != *from
        && repo.merge_base(base, head)?.is_some_and(|fork_point| fork_point != head)
        && let Merge::Clean { tree } = repo.merge(base, head, base)?
    {
        (*from, *to) = (local_tip, repo.commit(&context.identity, tree, &[base], "What would land")?);
        context.store.save(record)?;
    }
    Ok(())
}

/// Makes a `~blocked` PRD ready again if the cause of the block is gone.
fn unblock_if_clear(context: &Context, entry: &Entry, mut record: Record) -> Result<Change> {
    let repo = &context.repo;
    refresh_blocked_landing(context, &mut record)?;
    let is_clear = match record.ending.as_ref().and_then(|ending| ending.block.as_ref()) {
        None | Some(BlockCause::Guard | BlockCause::Approval | BlockCause::Question) => false,
        Some(BlockCause::Template { digest }) => *digest != crate::prompt::tags::digest(&context.layout),
        Some(BlockCause::BranchInUse) => repo.checked_out_at(&record.branch, &context.layout.worktrees())?.is_none(),
        Some(BlockCause::Checkout { from, to }) => {
            context.target.local_tip()? != *from || !repo.has_commit(*to)? || context.target.is_way_clear(*to)?
        }
    };
    if !is_clear {
        return Ok(Change::None);
    }
    record.ending = None;
    context.queue.rename(entry, State::Ready)?;
    context.store.save(&record)?;
    failure_report::remove(&context.layout, entry.slug())?;
    let reason = "nothing blocks it any more".to_owned();
    context.events.about(entry.slug(), None).emit(EventKind::Ended { state: State::Ready, reason });
    Ok(Change::Moved)
}
