//! Finishes or undoes a move that a crash or an error interrupted.
//!
//! **The invariant: recovery overwrites a file only if a commit holds the file's content.**
//!
//! A move first checks that none of the user's work is in the way. It then journals the branch, `from`
//! and `to`, locks the ref, updates the files, and updates the ref last. The journal is removed after
//! that. So a journal whose branch does not contain `to` means that any of the files may have moved,
//! and the user may have edited or committed since.
//!
//! Content and time tell a half-moved file from an edit. The move wrote a file if the file is as in `to`,
//! or is the beginning of that, and is not older than the journal. A file that is as in `from`, as in the branch's tip, as
//! in the copy of the user's input documents, or missing, holds nothing to lose. Any other content is
//! the user's edit.
//!
//! If the move wrote no file, recovery changes none. If the branch is still at `from` and no path of the
//! move has an edit, recovery finishes the move. Otherwise it puts back only the files that the move
//! wrote, and leaves the branch where it is. It never touches an edit, or a path that is the same in
//! `from` and `to`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;

use super::live_git;
use super::obstacles::lock_is_held;
use super::ref_lock::RefLock;
use super::{BranchMove, Checkout, LOCK_POLL_INTERVAL};
use crate::files;
use crate::git::Oid;
use crate::git::input_docs::carried_into;
use crate::sync::blocking;

/// A git process outlives a daemon that is killed alone. It gets this long to end and remove its locks.
const GIT_EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A lock file may belong to the move only if it was made within this time after the journal.
const OWN_LOCK_WINDOW: Duration = Duration::from_secs(10);

/// What recovery did with the files of one checkout.
enum Repair {
    NotNeeded,
    Finished,
    RolledBack,
}

impl BranchMove<'_> {
    /// Recovers from an interrupted [`Self::apply`] whose journal was written at `began`. If another git command
    /// is in the way, this returns why, and has to be called again later.
    pub fn recover(&self, began: SystemTime) -> Result<Option<String>> {
        let checkouts = self.checkouts_on_branch()?;
        let mut locks = self.ref_lock_files(&checkouts);
        locks.extend(checkouts.iter().map(Checkout::index_lock));
        let was_git_killed = self.remove_stale_locks(&locks, &checkouts, began)?;

        let Some(tip) = self.repo.tip(self.branch)? else { return Ok(None) };
        if !self.repo.has_commit(self.to).unwrap_or(false) || self.repo.is_ancestor(self.to, tip)? {
            return Ok(None);
        }
        if let Some(lock) = locks.iter().find(|lock| lock.exists()) {
            return Ok(Some(lock_is_held(lock)));
        }
        let changing = self.repo.changed_paths(self.from, self.to)?;
        let mut must_move_ref = false;
        for checkout in &checkouts {
            match self.repair_checkout(checkout, tip, &changing, began, was_git_killed)? {
                Repair::NotNeeded => {}
                Repair::Finished => must_move_ref = true,
                Repair::RolledBack => must_move_ref = false,
            }
        }
        if must_move_ref {
            RefLock::acquire(self)?.commit()?;
        }
        Ok(None)
    }

    /// Removes the lock files that the move's git processes held when they were killed. Returns whether one of them
    /// was the lock on an index, which git holds while it writes the files.
    fn remove_stale_locks(&self, locks: &[PathBuf], checkouts: &[Checkout], began: SystemTime) -> Result<bool> {
        let mut folders: Vec<&Path> = checkouts.iter().map(|checkout| checkout.dir.as_path()).collect();
        folders.push(&self.repo.root);
        let deadline = Instant::now() + GIT_EXIT_TIMEOUT;
        let mut held_index = false;
        for lock in locks {
            while lock.exists() && Instant::now() < deadline {
                blocking(|| std::thread::sleep(LOCK_POLL_INTERVAL));
            }
            if let Ok(modified) = fs::metadata(lock).and_then(|metadata| metadata.modified())
                && let Ok(time_after_journal) = modified.duration_since(began)
                && time_after_journal < OWN_LOCK_WINDOW
                && !live_git::is_running_in(&folders)
            {
                files::remove_any(lock)?;
                held_index |= lock.ends_with("index.lock");
            }
        }
        Ok(held_index)
    }

    fn repair_checkout(
        &self,
        checkout: &Checkout,
        tip: Oid,
        changing: &[PathBuf],
        began: SystemTime,
        was_git_killed: bool,
    ) -> Result<Repair> {
        let as_old = checkout.paths_matching(self.repo, self.from, changing)?;
        let as_new = checkout.paths_matching(self.repo, self.to, changing)?;
        // A file that is older than the journal is the user's, even if it has the new content.
        let is_older = |path: &PathBuf| {
            let modified = fs::symlink_metadata(checkout.dir.join(path)).and_then(|metadata| metadata.modified());
            modified.is_ok_and(|modified| modified < began)
        };
        // Without the move, the checkout would hold the tip and the user's uncommitted input documents.
        let unmoved = match carried_into(self.repo, self.from, self.to)? {
            Some(copy) => self.repo.with_carried(tip, copy)?,
            None => tip,
        };
        let as_unmoved = checkout.paths_matching(self.repo, unmoved, changing)?;
        // Git removes a file before it writes the new one, so a missing file is not an edit.
        let is_missing = |path: &PathBuf| !checkout.dir.join(path).try_exists().unwrap_or(true);
        let mut written = BTreeSet::new();
        for path in changing.iter().filter(|path| !is_older(path)) {
            let is_unmoved = as_old.contains(path) || as_unmoved.contains(path);
            let is_cut_short =
                || if is_missing(path) { Ok(was_git_killed) } else { checkout.is_half_written(self.to, path) };
            if as_new.contains(path) || (!is_unmoved && is_cut_short()?) {
                written.insert(path.clone());
            }
        }
        if written.is_empty() {
            return Ok(Repair::NotNeeded);
        }

        let is_unedited = |path: &PathBuf| {
            let is_in_a_commit = as_old.contains(path) || as_new.contains(path) || as_unmoved.contains(path);
            is_in_a_commit || written.contains(path) || is_missing(path)
        };
        if tip == self.from && changing.iter().all(is_unedited) {
            checkout.overwrite_paths(self.repo, self.to, changing)?;
            Ok(Repair::Finished)
        } else {
            checkout.overwrite_paths(self.repo, unmoved, &Vec::from_iter(written))?;
            Ok(Repair::RolledBack)
        }
    }
}
