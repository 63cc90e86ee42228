//! Settles whatever the last daemon left, ours or the opentabs one. Every start runs this.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use crate::job::{self, Context, Job};
use crate::layout::FOLDER;
use crate::prd::Prd;
use crate::queue::archive::{self, Archived};
use crate::queue::{Entry, State};
use crate::sandbox::{self, MAX_READ_BACK};
use crate::state::Record;
use crate::state::pauses::PauseCause;
use crate::{files, text};

pub async fn recover(context: &Arc<Context>) -> Result<()> {
    context.target.recover()?;
    let entries = context.queue.scan()?.entries;
    adopt_leftovers(context, &entries)?;
    for record in context.store.records()? {
        match record {
            Ok(record) => settle(context, record, &entries).await?,
            Err(error) => context.events.warn(format!("{error:#}")),
        }
    }
    let settings = context.settings();
    for slot in settings.runtime.used_slots() {
        settings.runtime.sandbox(slot, &settings.config)?.release().await?;
    }
    for entry in context.queue.scan()?.entries.iter().filter(|entry| entry.state == State::Running) {
        requeue(context, entry)?;
    }
    for item in fs::read_dir(context.layout.ralph())?.flatten() {
        if item.file_name().to_string_lossy().starts_with(files::TEMPORARY_PREFIX) {
            files::remove_any(&item.path())?;
        }
    }
    // A restart is how new credentials arrive.
    context.pauses.change(|stops| stops.providers.retain(|_, pause| pause.trouble != PauseCause::Access))
}

async fn settle(context: &Arc<Context>, record: Record, entries: &[Entry]) -> Result<()> {
    let own = entries.iter().filter(|entry| entry.id == record.id);
    let entry = own.max_by_key(|entry| matches!(entry.state, State::Running | State::Done));
    context.repo.unlock_branch(&record.branch)?;
    let mut record = Job::recover(context, record, entry).await?;
    match (entry.filter(|entry| matches!(entry.state, State::Running | State::Done)), record.landing.clone()) {
        _ if record.archive.is_none() => {}
        (Some(entry), Some(summary)) => {
            job::finish(context, &context.events.about(entry.slug(), None), entry, &mut record, summary)?;
        }
        _ => context.store.forget(&record.id)?,
    }
    Ok(())
}

fn requeue(context: &Context, entry: &Entry) -> Result<()> {
    let record = context.store.record(&entry.id).ok().flatten();
    if record.is_none() && context.repo.tracks(&Path::new(FOLDER).join(&entry.file_name))? {
        context
            .events
            .info(format!("{} came with the repository, and is left alone; rename it to run it here", entry.file_name));
        return Ok(());
    }
    // An ending that was cut short is not a retry: the budget stays as it was.
    if let Some(mut record) = record.filter(|record| record.ending.is_some()) {
        record.ending = None;
        context.store.save(&record)?;
    }
    context.queue.rename(entry, State::Ready)?;
    context.events.about(entry.slug(), None).info("Recovered, and back to ready");
    Ok(())
}

/// The opentabs daemon keeps a PRD's marks, notes and uncommitted files in `worktrees/<slug>` alone.
fn adopt_leftovers(context: &Context, entries: &[Entry]) -> Result<()> {
    let Context { layout, repo, store, .. } = context;
    for folder in files::if_exists(fs::read_dir(layout.worktrees()))?.into_iter().flatten() {
        let (dir, slug) = folder.map(|folder| (folder.path(), folder.file_name().to_string_lossy().into_owned()))?;
        let events = context.events.about(&slug, None);
        let leftover = match sandbox::adopt_leftover(repo, &context.identity, &dir) {
            Ok(Some(leftover)) => leftover,
            Ok(None) => continue,
            Err(error) => {
                events.warn(format!("{} stays, since its work cannot be saved: {error:#}", layout.show(&dir)));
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
            let copy = read(entry.id.file_name(State::Running, 1)).zip(Prd::read(&context.queue.path(entry)).ok());
            record.claimed = copy.and_then(|(copy, prd)| prd.claimed_in(&copy).ok()).filter(|marks| !marks.is_empty());
            store.save(&record)?;
        }
        events.info(format!("Took over the work in {}; it is on {}", layout.show(&dir), leftover.branch));
        leftover.remove()?;
    }
    Ok(())
}

/// Archives a `~done` PRD that no job is about to archive.
pub fn archive_stray(context: &Context, entry: &Entry) -> Result<Archived> {
    let folder = archive::free_folder(&context.layout, entry.slug(), &context.settings().config.timezone());
    let archived = archive::store(&context.layout, entry, &folder, None)?;
    crate::queue::failure_report::remove(&context.layout, entry.slug())?;
    context.store.forget(&entry.id)?;
    context.events.about(entry.slug(), None).info(format!("Archived in {}", context.layout.show(&archived.folder)));
    Ok(archived)
}

/// Removes the run files of PRDs that left the queue more than `log.keep_runs` ago.
pub fn expire_runs(context: &Context, entries: &[Entry]) -> Result<()> {
    let old = crate::clean::old_runs(&context.layout, entries, context.settings().config.log.keep_runs.0)?;
    old.iter().try_for_each(|folder| files::remove_any(folder))?;
    let removed = old.len();
    if removed > 0 {
        context
            .events
            .info(format!("Removed the run files of {} (log.keep_runs)", text::count(removed, "PRD", "PRDs")));
    }
    Ok(())
}
