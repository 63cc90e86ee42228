//! Cleans up after the last daemon, which was ralphd or the opentabs daemon. Every start runs this.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::git::branch_ref;
use crate::job::{self, Context};
use crate::json_file::is_damaged;
use crate::layout::FOLDER;
use crate::prd::Prd;
use crate::queue::{Entry, PrdId, State};
use crate::sandbox::{self, MAX_READ_BACK};
use crate::state::Record;
use crate::state::pauses::PauseCause;
use crate::{files, text};

pub(super) async fn recover(context: &Arc<Context>) -> Result<()> {
    crate::git::remove_stale_refs_lock(&context.repo)?;
    if let Some(obstacle) = context.target.recover()? {
        context.events.warn(format!("an interrupted landing cannot finish yet, because {obstacle}"));
    }
    let entries = context.queue.scan()?;
    adopt_opentabs_worktrees(context, &entries)?;
    // A running PRD always has a record, unless it came with the repository.
    let is_unrecorded =
        |entry: &Entry| entry.state == State::Running && matches!(context.store.record(&entry.id), Ok(None));
    let mut has_lost_record = entries.iter().any(is_unrecorded);
    for record in context.store.records()? {
        match record {
            Ok(record) => recover_record(context, record, &entries).await?,
            Err(error) if is_damaged(&error) => has_lost_record = true,
            Err(error) => return Err(error),
        }
    }
    for slot in context.settings().runtime.used_slots() {
        job::rescue_slot(context, slot, has_lost_record).await?;
    }
    for entry in context.queue.scan()?.iter().filter(|entry| entry.state == State::Running) {
        requeue(context, entry)?;
    }
    for item in fs::read_dir(context.layout.ralph())?.flatten() {
        if item.file_name().to_string_lossy().starts_with(files::TEMPORARY_PREFIX) {
            files::remove_any(&item.path())?;
        }
    }
    // A restart may bring new credentials, so it ends the pauses for bad ones.
    context.pauses.change(|pauses| pauses.providers.retain(|_, pause| pause.cause != PauseCause::Access))
}

/// Saves the work of an interrupted job, and completes an archiving that was interrupted.
async fn recover_record(context: &Arc<Context>, mut record: Record, entries: &[Entry]) -> Result<()> {
    let is_in_progress = |entry: &&Entry| matches!(entry.state, State::Running | State::Done);
    let entry = entries.iter().filter(|entry| entry.id == record.id).max_by_key(is_in_progress);
    if let Some(entry) = entry.filter(|_| !record.stories_are_upgraded) {
        keep_stories(context, entry, &mut record)?;
    }
    context.repo.unlock_ref(&branch_ref(&record.branch))?;
    let mut record = job::recover(context, record, entry).await?;
    if record.archive.is_none() {
        return Ok(());
    }
    match (entry.filter(is_in_progress), record.landing.clone()) {
        (Some(entry), Some(summary)) => {
            job::finish(context, &context.events.about(entry.slug(), None), entry, &mut record, summary)?;
        }
        _ => context.store.forget(&record.id)?,
    }
    Ok(())
}

/// Makes sure that a PRD on which the first release has worked keeps its stories and their ids.
fn keep_stories(context: &Context, entry: &Entry, record: &mut Record) -> Result<()> {
    let path = context.queue.path(entry);
    // A file that cannot be read is reported when its turn comes.
    while record.runs > 0
        && let Ok(bytes) = fs::read(&path)
    {
        let Some(changed) = Prd::with_v1_reading(&entry.file_name, &bytes) else { break };
        if files::replace_if_unchanged(&path, &bytes, &changed)? {
            let message =
                "An earlier ralphd started this PRD and found other stories in it; a new last line keeps those";
            context.events.about(entry.slug(), None).info(message);
            break;
        }
    }
    record.stories_are_upgraded = true;
    context.store.save(record)
}

/// The PRD's record. A damaged one is moved aside with a warning, and the PRD goes on from its branch.
pub(super) fn read_record(context: &Context, id: &PrdId) -> Result<Option<Record>> {
    match context.store.record(id) {
        Err(error) if is_damaged(&error) => {
            let kept = context.layout.show(&context.store.set_aside(id)?);
            let warning = format!("its record is damaged, and was moved to {kept}; the PRD continues from its branch");
            context.events.about(&id.slug, None).warn(warning);
            Ok(None)
        }
        read => read,
    }
}

/// Makes a `~running` PRD ready again, unless its file came with the repository.
fn requeue(context: &Context, entry: &Entry) -> Result<()> {
    let record = read_record(context, &entry.id)?;
    if record.is_none() && context.repo.tracks(&Path::new(FOLDER).join(&entry.file_name))? {
        context.events.info(format!(
            "{} came with the repository, so ralphd does not run it; to run it here, use `ralphd retry --all`",
            entry.file_name
        ));
        return Ok(());
    }
    // An ending on a ready PRD means a retry, with a fresh budget. An interrupted ending must not count as one.
    if let Some(mut record) = record.filter(|record| record.ending.is_some()) {
        record.ending = None;
        context.store.save(&record)?;
    }
    context.queue.rename(entry, State::Ready)?;
    context.events.about(entry.slug(), None).info("Recovered, and back to ready");
    Ok(())
}

/// Saves what the opentabs daemon keeps only in `worktrees/<slug>`: a PRD's marks, notes and uncommitted files.
fn adopt_opentabs_worktrees(context: &Context, entries: &[Entry]) -> Result<()> {
    let Context { layout, repo, store, .. } = context;
    for folder in files::if_exists(fs::read_dir(layout.worktrees()))?.into_iter().flatten() {
        let folder = folder?;
        let dir = folder.path();
        let slug = folder.file_name().to_string_lossy().into_owned();
        let events = context.events.about(&slug, None);
        let leftover = match sandbox::adopt_leftover(repo, &context.identity, &dir) {
            Ok(Some(leftover)) => leftover,
            Ok(None) => continue,
            Err(error) => {
                events.warn(format!("{} is kept, because its work cannot be saved: {error:#}", layout.show(&dir)));
                continue;
            }
        };
        let read = |name: String| files::read_untrusted(&dir, &Path::new(FOLDER).join(name), MAX_READ_BACK);
        if let Some(notes) = read(format!("progress-{slug}.txt")) {
            files::write_durably(&layout.progress(&slug), &notes)?;
        }
        if let Some(entry) = entries.iter().find(|entry| entry.slug() == slug) {
            let mut record =
                store.record(&entry.id)?.unwrap_or_else(|| Record::new(entry.id.clone(), leftover.branch.clone()));
            let agents_copy = read(entry.id.file_name(State::Running, 1));
            let prd = Prd::read(&context.queue.path(entry)).ok();
            let marks = agents_copy.zip(prd).and_then(|(copy, prd)| prd.claimed_in(&copy).ok());
            record.unverified_marks = marks.filter(|marks| !marks.is_empty());
            store.save(&record)?;
        }
        events.info(format!("Recovered the work in {}; it is on {}", layout.show(&dir), leftover.branch));
        leftover.remove()?;
    }
    Ok(())
}

/// Removes the run files of PRDs that left the queue more than `log.keep_runs` ago.
pub(super) fn expire_runs(context: &Context, entries: &[Entry]) -> Result<()> {
    let old = crate::clean::old_runs(&context.layout, entries, context.settings().config.log.keep_runs.0)?;
    for folder in &old {
        files::remove_any(folder)?;
    }
    if !old.is_empty() {
        let prds = text::count(old.len(), "PRD", "PRDs");
        context.events.info(format!("Removed the run files of {prds} (log.keep_runs)"));
    }
    Ok(())
}
