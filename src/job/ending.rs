//! How a PRD leaves `~running`. Each step can be repeated after a crash.

use std::io::ErrorKind;

use anyhow::Result;
use jiff::Timestamp;

use super::Context;
use super::repair::refused_ref;
use crate::error::Problem;
use crate::events::{EventKind, Events};
use crate::git::{Oid, branch_ref};
use crate::queue::archive::{self, Archived, Delivery, Summary};
use crate::queue::failure_report::{self};
use crate::queue::{Entry, State};
use crate::sandbox::stash_ref;
use crate::state::{BlockCause, ExitState, Record};
use crate::{failpoint, files};

pub fn summary(context: &Context, record: &Record, result: Delivery, head: Option<Oid>, stories: usize) -> Summary {
    Summary {
        slug: record.id.slug.clone(),
        result: if record.document.is_some() { Delivery::Written } else { result },
        commit: None,
        target: context.target.name.clone(),
        branch: record.branch.clone(),
        head,
        pull_request: None,
        document: record.document.clone(),
        checks: Vec::new(),
        remarks: record.remarks.iter().map(|remark| context.secrets.redact(remark).into_owned()).collect(),
        stories,
        iterations: record.runs,
        started: record.started,
        finished: Timestamp::now(),
        usage: record.usage,
    }
}

/// The branch's tip, if it has commits of its own and they are in `target`.
pub fn merged_head(context: &Context, record: &Record, target: Oid) -> Result<Option<Oid>> {
    let Some(known) = record.head else { return Ok(None) };
    let tip = context.repo.tip(&record.branch)?.unwrap_or(known);
    // A branch that someone reset to an old commit of the target has not landed.
    let is_behind = tip != known && context.repo.is_ancestor(tip, known)?;
    let head = if is_behind { known } else { tip };
    Ok(context.repo.has_landed(target, head)?.then_some(head))
}

/// Marks the PRD done, deletes its branch if that has landed, and archives it.
pub fn finish(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    mut summary: Summary,
) -> Result<Archived> {
    let Context { layout, store, queue, repo, .. } = context;
    let zone = context.settings().config.timezone();
    let folder = record.archive.get_or_insert_with(|| archive::free_folder(layout, entry.slug(), &zone)).clone();
    summary.checks = summary.checks.iter().map(|check| context.secrets.redact(check).into_owned()).collect();
    record.landing = Some(summary.clone());
    store.save(record)?;

    let done = match if entry.state == State::Done { Ok(entry.clone()) } else { queue.rename(entry, State::Done) } {
        // It was renamed in the instant in which it landed, or by an earlier try of this.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let same = queue.scan()?.entries.into_iter().filter(|other| other.id == entry.id);
            same.filter(|other| matches!(other.state, State::Done | State::Draft)).max_by_key(|other| other.state)
        }
        other => Some(other?),
    };
    failpoint::hit("marked-done");
    let is_delivered_only = matches!(summary.result, Delivery::PullRequest | Delivery::Branch);
    if let Some(tip) = repo.tip(&record.branch)?.filter(|_| !is_delivered_only) {
        let has_landed = Some(tip) == summary.head || repo.is_ancestor(tip, context.target.known_tip()?)?;
        if has_landed
            && record.branch != context.target.name
            && repo.checked_out_at(&record.branch, &layout.worktrees())?.is_none()
        {
            repo.delete_ref(&branch_ref(&record.branch), tip)?;
        }
    }
    for kept in [refused_ref(&record.branch), stash_ref(&record.branch)] {
        repo.resolve(&kept)?.map(|commit| repo.delete_ref(&kept, commit)).transpose()?;
    }
    repo.forget_carried(context.target.known_tip()?)?;
    failure_report::remove(layout, entry.slug())?;
    store.remove_note(&entry.id)?;
    let archived = match done {
        Some(done) => archive::store(layout, &done, &folder, Some(&summary))?,
        None => Archived { slug: entry.id.slug.clone(), folder: layout.archive().join(folder) },
    };
    store.forget(&entry.id)?;
    let detail =
        summary.pull_request.into_iter().chain(summary.document).chain(summary.remarks).collect::<Vec<_>>().join("; ");
    events.emit(EventKind::Done {
        result: summary.result,
        target: summary.target,
        commit: summary.commit,
        detail,
        folder: layout.show(&archived.folder),
    });
    Ok(archived)
}

/// Leaves a note, and renames the PRD to `~failed` or `~blocked`.
pub fn park(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    why: &Problem,
    how: Parking,
) -> Result<()> {
    let (state, block) = match how {
        Parking::Failed => (State::Failed, None),
        Parking::Blocked(block) => (State::Blocked, block),
    };
    let now = Timestamp::now().to_zoned_datetime(context.settings().config.timezone());
    let note = failure_report::failure(entry, state, why, record.head.map(|_| record.branch.as_str()), &now);
    files::write_durably(&context.layout.failure_note(entry.slug()), context.secrets.redact(&note).as_bytes())?;
    leave(context, events, entry, record, ExitState { state, reason: why.cause.clone(), block })
}

pub enum Parking {
    Failed,
    Blocked(Option<BlockCause>),
}

/// Renames the PRD to `ending.state`, unless the user has taken it away: that is a cancellation.
pub fn leave(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    mut ending: ExitState,
) -> Result<()> {
    ending.reason = context.secrets.redact(&ending.reason).into_owned();
    record.ending = (ending.state != State::Ready).then(|| ending.clone());
    context.store.save(record)?;
    if ending.state != State::Draft && files::if_exists(context.queue.rename(entry, ending.state))?.is_none() {
        let cancelled =
            ExitState { state: State::Draft, reason: format!("its branch {} is kept", record.branch), block: None };
        // The next file of this name may mean other work by the same story ids.
        record.claimed = None;
        failure_report::remove(&context.layout, entry.slug())?;
        return leave(context, events, entry, record, cancelled);
    }
    events.emit(EventKind::Ended { state: ending.state, reason: ending.reason });
    Ok(())
}
