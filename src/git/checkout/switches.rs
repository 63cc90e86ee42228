//! Corrects a checkout whose `git switch` overlapped a move of the branch.
//!
//! Git reads both commits first, then writes the files, and sets `HEAD` last. No lock covers all three steps. So a
//! switch to the branch can leave the files from before the move, and a switch away can take the new files along.
//! Either way the difference looks staged, and the user's next commit would hold it.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::fast_forward::Mode;
use super::obstacles::MAX_NAMED_FILES;
use super::{BranchMove, Checkout, live_git};
use crate::git::Oid;
use crate::process::bounded::Bounds;
use crate::sync::blocking;
use crate::text;

/// A switch that downloads large files can take minutes.
const SWITCH_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// Git holds the index's lock for nearly all of a switch. One that goes on without it is running the user's hook.
const MAX_TIME_UNLOCKED: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

impl BranchMove<'_> {
    /// Runs after the branch has moved, so a failure is only a message for the user. `updated` are the checkouts
    /// that moved with the branch.
    pub(super) fn correct_switched_checkouts(&self, updated: &[Checkout]) -> Option<String> {
        let error = self.correct_each(updated).err()?;
        Some(format!("{error:#}; check `git status` there before you commit"))
    }

    fn correct_each(&self, updated: &[Checkout]) -> Result<()> {
        let checkouts = Checkout::list(self.repo)?;
        if let Some(unfinished) = wait_for_switches(&checkouts) {
            bail!("git was still switching branches in {} when {} moved", unfinished.dir.display(), self.branch);
        }
        for checkout in checkouts {
            let dir = checkout.dir.display();
            let was_on_branch = updated.iter().any(|other| other.git_dir == checkout.git_dir);
            if checkout.is_on(self.branch) != was_on_branch {
                let stale = if was_on_branch { self.to } else { self.from };
                self.replace_stale_files(&checkout, stale)
                    .with_context(|| format!("you switched branches in {dir} just as {} moved", self.branch))?;
            }
        }
        Ok(())
    }

    /// Makes the paths of the move that are staged as in `stale` what they are in `HEAD`. An edit is never overwritten.
    fn replace_stale_files(&self, checkout: &Checkout, stale: Oid) -> Result<()> {
        let head: Oid = checkout.git().args(["rev-parse", "--verify", "HEAD"]).text()?.parse()?;
        let staged = checkout.diff_paths(&["--cached", &head.to_string()])?;
        let not_stale = checkout.diff_paths(&["--cached", &stale.to_string()])?;
        let mut paths: Vec<PathBuf> = self.repo.changed_paths(self.from, self.to)?;
        paths.retain(|path| staged.contains(path) && !not_stale.contains(path));
        if paths.is_empty() {
            return Ok(());
        }
        let as_staged = self.repo.restore_paths(head, stale, &paths)?;
        if checkout.update_files(as_staged, head, &[], Mode::Write)?.is_some() {
            let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
            bail!("git has staged changes that you did not make, in {}", text::some_of(&names, MAX_NAMED_FILES));
        }
        checkout.sync(&paths)
    }
}

/// Waits until the switches that are running now have set `HEAD`. Returns a checkout in which one took too long.
pub(super) fn wait_for_switches(checkouts: &[Checkout]) -> Option<&Checkout> {
    let switches = live_git::switches();
    let began = Instant::now();
    for checkout in checkouts {
        let mut last_locked = began;
        while switches.iter().any(|switch| switch.is_running_in(&checkout.dir)) {
            if checkout.index_lock().exists() {
                last_locked = Instant::now();
            } else if last_locked.elapsed() > MAX_TIME_UNLOCKED {
                break;
            }
            if began.elapsed() > SWITCH_TIMEOUT || Bounds::current().is_cancelled() {
                return Some(checkout);
            }
            blocking(|| std::thread::sleep(POLL_INTERVAL));
        }
    }
    None
}
