//! Finds and removes what is no longer needed. Anything that may hold unmerged work stays.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::files;
use crate::git::worktree::Worktree;
use crate::git::{Oid, Repo, branch_ref};
use crate::landing::Target;
use crate::layout::Layout;
use crate::queue::{Entry, Queue, branch_name};
use crate::sandbox::scratch;
use crate::state::{Record, Store};

pub enum Garbage {
    Runs(PathBuf),
    /// For a scratch slot, `_lock` keeps other commands from using it until it is removed.
    Worktree {
        slot: usize,
        _lock: Option<File>,
    },
    Branch {
        name: String,
        tip: Oid,
    },
}

#[derive(Default)]
pub struct CleanPlan {
    pub garbage: Vec<Garbage>,
    /// A line for each thing that stays, with the reason.
    pub kept: Vec<String>,
}

impl Garbage {
    pub fn describe(&self, layout: &Layout) -> String {
        match self {
            Self::Runs(folder) => format!("the run files {}", layout.show(folder)),
            Self::Worktree { slot, .. } => format!("the idle worktree {}", layout.show(&layout.worktree(*slot))),
            Self::Branch { name, tip } => format!("the merged branch {name} (was {})", tip.short()),
        }
    }

    pub fn remove(&self, repo: &Repo, layout: &Layout) -> Result<()> {
        match self {
            Self::Runs(folder) => Ok(files::remove_any(folder)?),
            Self::Worktree { slot, .. } => {
                Worktree::at(repo, &layout.worktree(*slot), false).remove()?;
                Ok(files::remove_any(&layout.slot(*slot))?)
            }
            Self::Branch { name, tip } => repo.delete_ref(&branch_ref(name), *tip),
        }
    }
}

fn sorted_children(folder: &Path) -> Result<Vec<PathBuf>> {
    let items = files::if_exists(fs::read_dir(folder))?.into_iter().flatten();
    let mut paths = items.map(|item| Ok(item?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The run folders of PRDs that have left the queue, and that are older than `age`.
pub fn old_runs(layout: &Layout, entries: &[Entry], age: Duration) -> Result<Vec<PathBuf>> {
    let queued: HashSet<_> = entries.iter().map(|entry| layout.runs(entry.slug())).collect();
    let cutoff = SystemTime::now() - age;
    let is_old = |folder: &PathBuf| {
        let modified = fs::symlink_metadata(folder).and_then(|metadata| metadata.modified());
        modified.is_ok_and(|modified| modified < cutoff)
    };
    let mut folders = sorted_children(&layout.all_runs())?;
    folders.retain(|folder| !queued.contains(folder) && is_old(folder));
    Ok(folders)
}

/// Finds what can be removed, and removes nothing. While a daemon runs, the slots belong to it.
pub fn plan(repo: &Repo, layout: &Layout, target: &Target, runs_age: Duration, daemon_runs: bool) -> Result<CleanPlan> {
    // Branches are read first. A job has its queue file and its record before it has a branch, so every
    // branch that is seen here has its job seen below.
    let branches = repo.refs(&branch_ref("ralph-*"))?;
    let records = Store::new(layout).records()?.into_iter().collect::<Result<Vec<Record>>>()?;
    let entries = Queue::new(layout).scan()?;

    let mut plan = CleanPlan::default();
    plan.garbage.extend(old_runs(layout, &entries, runs_age)?.into_iter().map(Garbage::Runs));
    // An empty folder is no leftover: some container engines need a slot's folder to stay.
    for dir in sorted_children(&layout.worktrees())?.into_iter().filter(|dir| files::has_contents(dir)) {
        match classify_worktree(layout, &dir, &records, daemon_runs)? {
            WorktreeUse::Idle(garbage) => plan.garbage.push(garbage),
            WorktreeUse::Needed(reason) => plan.kept.push(format!("{}: {reason}", layout.show(&dir))),
        }
    }
    let needed = job_branches(&records, &entries, daemon_runs);
    for (reference, tip) in branches {
        let name = reference.trim_start_matches("refs/heads/").to_owned();
        if name == target.name || needed.contains(&name) {
            continue;
        }
        if !repo.has_landed(target.known_tip()?, tip)? {
            plan.kept.push(format!("{name}: it has commits that are not in {}", target.name));
        } else if let Some(dir) = repo.checked_out_at(&name, &layout.state())? {
            plan.kept.push(format!("{name}: it is checked out in {}", dir.display()));
        } else {
            plan.garbage.push(Garbage::Branch { name, tip });
        }
    }
    Ok(plan)
}

/// The branches of the PRDs in the queue, and of the jobs that have not finished.
fn job_branches(records: &[Record], entries: &[Entry], daemon_runs: bool) -> HashSet<String> {
    let mut branches: HashSet<String> = entries.iter().map(|entry| branch_name(entry.slug())).collect();
    for record in records {
        let is_running = daemon_runs && record.ending.is_none();
        let is_queued = entries.iter().any(|entry| entry.id == record.id);
        if is_running || is_queued || record.open_run.is_some() {
            branches.insert(record.branch.clone());
        }
    }
    branches
}

enum WorktreeUse {
    Idle(Garbage),
    /// The worktree stays, for this reason.
    Needed(&'static str),
}

fn classify_worktree(layout: &Layout, dir: &Path, records: &[Record], daemon_runs: bool) -> Result<WorktreeUse> {
    let number = dir.file_name().and_then(|name| name.to_str()?.strip_prefix('w')?.parse().ok());
    let Some(slot) = number.filter(|slot| layout.worktree(*slot) == dir) else {
        return Ok(WorktreeUse::Needed("it is not a slot, and may contain work"));
    };
    if scratch::is_scratch(slot) {
        return Ok(match scratch::try_claim(layout, slot)? {
            Some(lock) => WorktreeUse::Idle(Garbage::Worktree { slot, _lock: Some(lock) }),
            None => WorktreeUse::Needed("a command is using it"),
        });
    }
    if daemon_runs {
        return Ok(WorktreeUse::Needed("it belongs to the running daemon"));
    }
    if records.iter().filter_map(|record| record.open_run.as_ref()).any(|run| run.slot == slot) {
        return Ok(WorktreeUse::Needed("it contains an agent's work, which ralphd saves at its next start"));
    }
    Ok(WorktreeUse::Idle(Garbage::Worktree { slot, _lock: None }))
}
