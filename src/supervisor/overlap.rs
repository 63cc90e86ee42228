//! Finds the files that a ready PRD shares with the running ones. A conflict costs an agent run, and waiting does not.
//!
//! A PRD's text names most of the files that its agents will change, but also files that they only read. So a file
//! that two PRDs name only changes their order. A conflict is likely once a running branch has changed that file, or
//! once there has been a conflict in it.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;

use super::slots::Slots;
use crate::config::{Approval, MergeMode};
use crate::git::Oid;
use crate::job::Context;
use crate::prd::Prd;
use crate::queue::cache::PrdCache;
use crate::queue::{Entry, PrdId};

pub(super) struct Overlap {
    /// The running PRD.
    pub slug: String,
    pub file: PathBuf,
    pub is_conflict_likely: bool,
}

#[derive(Default)]
pub(super) struct Overlaps {
    started: HashMap<PrdId, StartedJob>,
    /// When each ready PRD first overlapped a running one.
    waiting_since: HashMap<PrdId, Instant>,
}

struct StartedJob {
    time: Instant,
    branch: String,
    /// The branch's tip when `changed` was read.
    tip: Option<Oid>,
    changed: Vec<PathBuf>,
}

impl Overlaps {
    pub fn record_start(&mut self, id: &PrdId, branch: String) {
        self.waiting_since.remove(id);
        self.started.insert(id.clone(), StartedJob { time: Instant::now(), branch, tip: None, changed: Vec::new() });
    }

    /// Notes that `id` could not have started anyway, so nobody has overtaken it.
    pub fn record_other_wait(&mut self, id: &PrdId) {
        self.waiting_since.remove(id);
    }

    /// Forgets the PRDs that have left the queue.
    pub fn retain(&mut self, entries: &[Entry]) {
        let queued: HashSet<&PrdId> = entries.iter().map(|entry| &entry.id).collect();
        self.started.retain(|id, _| queued.contains(id));
        self.waiting_since.retain(|id, _| queued.contains(id));
    }

    /// The worst overlap of the ready PRD `id` with a running one.
    pub fn find(
        &mut self,
        context: &Context,
        prds: &mut PrdCache,
        id: &PrdId,
        prd: &Prd,
        slots: &Slots,
    ) -> Result<Option<Overlap>> {
        let merge = &context.settings().config.merge;
        // Waiting helps only if the running PRD lands when it ends.
        let lands = matches!(merge.mode, MergeMode::Merge | MergeMode::Squash) && merge.approval == Approval::Never;
        // The owner is at the terminal for a job such as `ralphd plan`, so it is never held back.
        let is_from_command = prd.options.is_some();
        if !merge.avoid_conflicts || !lands || is_from_command || prd.named_paths().is_empty() {
            return Ok(None);
        }
        let mut worst = None;
        for running in slots.entries() {
            let Some(job) = self.started.get_mut(&running.id) else { continue };
            // A PRD never waits for one that has overtaken it, so a stream of later PRDs cannot keep it waiting.
            let has_started_meanwhile = self.waiting_since.get(id).is_some_and(|since| job.time > *since);
            if has_started_meanwhile && running.slug() > id.slug.as_str() {
                continue;
            }
            job.read_changes(context)?;
            let running_prd = prds.read(&context.queue, running).prd.ok();
            let named = running_prd.as_ref().map_or(&[][..], |prd| prd.named_paths());
            if let Some((file, is_conflict_likely)) = shared_file(context, prd.named_paths(), named, &job.changed)? {
                worst = Some(Overlap { slug: running.slug().to_owned(), file, is_conflict_likely });
                if is_conflict_likely {
                    break;
                }
            }
        }
        if worst.is_some() {
            self.waiting_since.entry(id.clone()).or_insert_with(Instant::now);
        }
        Ok(worst)
    }
}

impl StartedJob {
    fn read_changes(&mut self, context: &Context) -> Result<()> {
        let tip = context.repo.tip(&self.branch)?;
        if let Some(head) = tip.filter(|_| tip != self.tip) {
            self.changed = context.repo.paths_changed_since_fork(head, context.target.known_tip()?)?;
            self.tip = tip;
        }
        Ok(())
    }
}

/// One of `wanted` that a running PRD has `changed` or has `named` too, and whether a conflict in it is likely.
fn shared_file(
    context: &Context,
    wanted: &[PathBuf],
    named: &[PathBuf],
    changed: &[PathBuf],
) -> Result<Option<(PathBuf, bool)>> {
    if let Some(file) = changed.iter().find(|file| wanted.iter().any(|name| is_name_of(name, file))) {
        return Ok(Some((file.clone(), true)));
    }
    let shared: Vec<PathBuf> = wanted.iter().filter(|name| named.binary_search(name).is_ok()).cloned().collect();
    if shared.is_empty() {
        return Ok(None);
    }
    if let Some(file) = context.turns.conflicted_file(|file| shared.iter().any(|name| is_name_of(name, file))) {
        return Ok(Some((file, true)));
    }
    // Words such as "Node.js" look like paths too.
    let entries = context.repo.entries(context.target.known_tip()?, &shared)?;
    Ok(shared.into_iter().zip(entries).find(|(_, entry)| entry.is_some()).map(|(file, _)| (file, false)))
}

/// A PRD may leave out the outer folders of a path. A name like `index.ts` alone could mean many files.
fn is_name_of(name: &Path, file: &Path) -> bool {
    file == name || (file.ends_with(name) && name.components().count() > 1)
}
