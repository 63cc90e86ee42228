//! Finds and removes what is no longer needed. Whatever may hold unmerged work stays.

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

pub enum Litter {
    Runs(PathBuf),
    /// `_lock` keeps commands out of a scratch slot meanwhile.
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
pub struct Sweep {
    pub litter: Vec<Litter>,
    /// What stays, and why.
    pub kept: Vec<String>,
}

impl Litter {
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
                Worktree::at(repo, &layout.worktree(*slot), false)?.remove()?;
                Ok(files::remove_any(&layout.slot(*slot))?)
            }
            Self::Branch { name, tip } => repo.delete_ref(&branch_ref(name), *tip),
        }
    }
}

fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let items = files::if_exists(fs::read_dir(folder))?.into_iter().flatten();
    let mut paths = items.map(|item| Ok(item?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The run folders of PRDs that have left the queue, and that are older than `age`.
pub fn old_runs(layout: &Layout, entries: &[Entry], age: Duration) -> Result<Vec<PathBuf>> {
    let queued: HashSet<_> = entries.iter().map(|entry| layout.runs(entry.slug())).collect();
    let oldest = SystemTime::now() - age;
    let is_old =
        |folder: &PathBuf| fs::symlink_metadata(folder).and_then(|it| it.modified()).is_ok_and(|at| at < oldest);
    Ok(children(&layout.all_runs())?.into_iter().filter(|folder| !queued.contains(folder) && is_old(folder)).collect())
}

/// `is_served` says that a daemon runs, to which the slots belong.
pub fn survey(repo: &Repo, layout: &Layout, target: &Target, runs_age: Duration, is_served: bool) -> Result<Sweep> {
    // In this order: a job has its file and its record before it has a branch.
    let branches = repo.refs(&branch_ref("ralph-*"))?;
    let records = Store::new(layout).records()?.into_iter().collect::<Result<Vec<Record>>>()?;
    let entries = Queue::new(layout).scan()?.entries;

    let mut sweep = Sweep::default();
    sweep.litter.extend(old_runs(layout, &entries, runs_age)?.into_iter().map(Litter::Runs));
    for dir in children(&layout.worktrees())? {
        match judge_worktree(layout, &dir, &records, is_served)? {
            Ok(litter) => sweep.litter.push(litter),
            Err(why) => sweep.kept.push(format!("{}: {why}", layout.show(&dir))),
        }
    }
    let is_live = |record: &&Record| {
        is_served && record.ending.is_none()
            || record.open_run.is_some()
            || entries.iter().any(|entry| entry.id == record.id)
    };
    let mut needed: HashSet<String> = records.iter().filter(is_live).map(|record| record.branch.clone()).collect();
    needed.extend(entries.iter().map(|entry| branch_name(entry.slug())).chain([target.name.clone()]));
    for (reference, tip) in branches {
        let name = reference.trim_start_matches("refs/heads/").to_owned();
        if needed.contains(&name) {
            continue;
        } else if !repo.has_landed(target.known_tip()?, tip)? {
            sweep.kept.push(format!("{name}: it has commits that {} lacks", target.name));
        } else if let Some(place) = repo.checked_out_at(&name, &layout.state())? {
            sweep.kept.push(format!("{name}: it is checked out in {}", place.display()));
        } else {
            sweep.litter.push(Litter::Branch { name, tip });
        }
    }
    Ok(sweep)
}

/// The folder as litter, or why it stays.
fn judge_worktree(
    layout: &Layout,
    dir: &Path,
    records: &[Record],
    is_served: bool,
) -> Result<Result<Litter, &'static str>> {
    let number = dir.file_name().and_then(|name| name.to_str()?.strip_prefix('w')?.parse().ok());
    let Some(slot) = number.filter(|slot| layout.worktree(*slot) == dir) else {
        return Ok(Err("it is no slot, and may hold work"));
    };
    Ok(if scratch::is_scratch(slot) {
        let claim = scratch::try_claim(layout, slot)?;
        if claim.is_some() { Ok(Litter::Worktree { slot, _lock: claim }) } else { Err("a command is using it") }
    } else if is_served {
        Err("it belongs to the running daemon")
    } else if records.iter().filter_map(|record| record.open_run.as_ref()).any(|run| run.slot == slot) {
        Err("it holds an agent's work, which the next start of ralphd saves")
    } else {
        Ok(Litter::Worktree { slot, _lock: None })
    })
}
