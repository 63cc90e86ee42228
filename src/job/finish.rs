//! Moves a PRD out of `~running`: to the archive, back to ready, or to a state that waits for a person.
//! Each of these can be repeated after a crash.

use std::io::{self, ErrorKind};

use anyhow::Result;
use jiff::Timestamp;

use super::Context;
use super::branch::Branch;
use crate::egress::Refusal;
use crate::error::Problem;
use crate::events::{EventKind, Events, worker_tag};
use crate::git::{CommitFingerprint, Oid};
use crate::queue::archive::{self, Archived, Delivery, Summary};
use crate::queue::failure_report::{self, Conflict};
use crate::queue::{Entry, Queue, State};
use crate::state::{BlockCause, ExitState, Record};
use crate::text::some_of;
use crate::{failpoint, files};

pub enum Parking {
    Failed,
    Blocked(Option<BlockCause>),
}

pub fn summary(context: &Context, record: &Record, result: Delivery, head: Option<Oid>, stories: usize) -> Summary {
    let adjustments = record.adjustments.iter().map(|(kind, paths)| kind.describe(paths));
    let remarks =
        record.remarks.iter().cloned().chain(Refusal::describe_all(&record.attempt.refusals)).chain(adjustments);
    let prerequisite = record.tips.prerequisite.clone();
    let base = head.and_then(|head| {
        let below = prerequisite.as_ref().map(|prerequisite| prerequisite.head).or(context.target.known_tip().ok())?;
        // A branch that was merged by hand is a part of the target.
        context.repo.merge_base(head, below).ok()?.filter(|base| *base != head).or(record.tips.base)
    });
    let mut files = base.zip(head).and_then(|(base, head)| context.repo.diffstat(base, head).ok()).unwrap_or_default();
    for file in &mut files {
        file.path = context.secrets.redact(&file.path).into_owned();
    }
    let mut account = record.account.clone();
    for note in &mut account.notes {
        note.text = context.secrets.redact(&note.text).into_owned();
    }
    let delivered = record.reopened.as_ref().map(|reopened| &reopened.delivered);
    Summary {
        slug: record.id.slug.clone(),
        result: if record.document.is_some() { Delivery::Written } else { result },
        commit: None,
        target: context.target.name.clone(),
        branch: record.branch.clone(),
        head,
        fingerprint: head.and_then(|head| CommitFingerprint::of_last_change(&context.repo, head).ok()?),
        base,
        approved: record.approved,
        pushed: record.tips.pushed,
        prerequisite,
        pull_request: delivered.and_then(|delivered| delivered.pull_request.clone()),
        following: delivered.map(|delivered| delivered.following.clone()).unwrap_or_default(),
        document: record.document.clone(),
        checks: Vec::new(),
        remarks: remarks.map(|remark| context.secrets.redact(&remark).into_owned()).collect(),
        findings: Vec::new(),
        account,
        files,
        stories,
        iterations: record.runs,
        started: record.started,
        finished: Timestamp::now(),
        usage: record.usage,
    }
}

/// Marks the PRD done, deletes its branch if that has landed, and archives it.
pub fn finish(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    summary: Summary,
) -> Result<Archived> {
    let Context { layout, store, queue, .. } = context;
    let zone = context.settings().config.timezone();
    let earlier_folder = record.reopened.as_ref().map(|reopened| reopened.folder.clone());
    let free_folder = || earlier_folder.unwrap_or_else(|| archive::free_folder(layout, entry.slug(), &zone));
    let folder = record.archive.get_or_insert_with(free_folder).clone();
    record.landing = Some(summary.clone());
    store.save(record)?;

    let done = mark_done(queue, entry)?;
    failpoint::hit("marked-done");
    let branch = Branch::new(context, events, record);
    if !matches!(summary.result, Delivery::PullRequest | Delivery::Branch) {
        branch.delete_if_landed(summary.head)?;
    }
    branch.delete_extra_refs()?;
    failure_report::remove(layout, entry.slug())?;
    store.remove_note(&entry.id)?;
    let archived = match done {
        Some(done) => archive::store(layout, &done, &folder, Some(&summary))?,
        None => Archived { slug: entry.id.slug.clone(), folder: layout.archive().join(folder) },
    };
    store.forget(&entry.id)?;

    let details: Vec<String> =
        summary.pull_request.into_iter().chain(summary.document).chain(summary.remarks).collect();
    events.emit(EventKind::Done {
        result: summary.result,
        target: summary.target,
        commit: summary.commit,
        detail: details.join("; "),
        folder: layout.show(&archived.folder),
    });
    Ok(archived)
}

/// Renames the PRD to `~done`, and returns the file to archive, if there still is one.
fn mark_done(queue: &Queue, entry: &Entry) -> io::Result<Option<Entry>> {
    if entry.state == State::Done {
        return Ok(Some(entry.clone()));
    }
    match queue.rename(entry, State::Done) {
        // An earlier try has renamed it, or the user cancelled it just as it landed.
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let is_renamed = |other: &Entry| other.id == entry.id && matches!(other.state, State::Done | State::Draft);
            Ok(queue.scan()?.into_iter().filter(is_renamed).max_by_key(|other| other.state))
        }
        renamed => renamed.map(Some),
    }
}

/// Writes the failure note, and renames the PRD to `~failed` or `~blocked`.
pub fn park(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    problem: &Problem,
    parking: Parking,
) -> Result<()> {
    let (state, block) = match parking {
        Parking::Failed => (State::Failed, None),
        Parking::Blocked(cause) => (State::Blocked, cause),
    };
    let now = Timestamp::now().to_zoned_datetime(context.settings().config.timezone());
    let branch_with_work = record.tips.head.is_some().then_some(record.branch.as_str());
    // A refused host is often the real cause, and tools show it only as "403".
    let causes = [vec![problem.cause.clone()], Refusal::describe_all(&record.attempt.refusals)].concat();
    let problem = &Problem { cause: causes.join("; "), ..problem.clone() };
    let note = failure_report::failure(entry, state, problem, branch_with_work, &now);
    files::write_durably(&context.layout.failure_note(entry.slug()), context.secrets.redact(&note).as_bytes())?;
    set_state(context, events, entry, record, ExitState { state, reason: problem.cause.clone(), block })
}

/// Writes the conflict note, and renames the PRD to `~conflict`.
pub fn park_conflict(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    conflict: &Conflict,
    slot: usize,
) -> Result<()> {
    let now = Timestamp::now().to_zoned_datetime(context.settings().config.timezone());
    let note = failure_report::conflict_note(entry, conflict, &worker_tag(slot, entry.slug()), &now);
    let path = context.layout.conflict_note(entry.slug());
    files::write_durably(&path, context.secrets.redact(&note).as_bytes())?;
    let files = some_of(&conflict.files, 5);
    let reason = format!("it conflicts with {} in {files}; see {}", conflict.target, context.layout.show(&path));
    set_state(context, events, entry, record, ExitState { state: State::Conflict, reason, block: None })
}

/// Makes the PRD ready again. It keeps its budget as it is.
pub fn requeue(context: &Context, events: &Events, entry: &Entry, record: &mut Record, reason: &str) -> Result<()> {
    set_state(context, events, entry, record, ExitState { state: State::Ready, reason: reason.to_owned(), block: None })
}

/// Renames the PRD to `exit.state`. If the user has taken the file away, the PRD counts as cancelled.
fn set_state(
    context: &Context,
    events: &Events,
    entry: &Entry,
    record: &mut Record,
    mut exit: ExitState,
) -> Result<()> {
    exit.reason = context.secrets.redact(&exit.reason).into_owned();
    record.ending = (exit.state != State::Ready).then(|| exit.clone());
    context.store.save(record)?;

    let renamed = files::if_exists(context.queue.rename(entry, exit.state))?;
    if renamed.is_none() {
        let reason = context.secrets.redact(&format!("its branch {} is kept", record.branch)).into_owned();
        exit = ExitState { state: State::Draft, reason, block: None };
        record.ending = Some(exit.clone());
        // The next file of this name may use the same story ids for other work.
        record.unverified_marks = None;
        record.withdraw_approval();
        failure_report::remove(&context.layout, entry.slug())?;
        context.store.save(record)?;
    }
    events.emit(EventKind::Ended { state: exit.state, reason: exit.reason });
    Ok(())
}
