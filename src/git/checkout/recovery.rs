//! Finishes or undoes a move that a crash or an error interrupted.
//!
//! **The invariant: recovery overwrites a file only if a commit holds the file's content.**
//!
//! A move first checks that none of the user's work is in the way. It then journals the branch, `from`
//! and `to`, locks the ref, updates the files, and updates the ref last. The journal is removed after
//! that. So a journal whose branch does not contain `to` means that any of the files may have moved,
//! and the user may have edited or committed since.
//!
//! Content and time tell a half-moved file from an edit. The move wrote a file if the file is as in `to`
//! and is not older than the journal, or if it is the beginning of that and was written right after the
//! move's other files. A file that is as in `from`, as in the branch's tip, as in the copy of the user's
//! input documents, or missing, holds nothing to lose. Any other content is the user's edit.
//!
//! If the move wrote no file, recovery changes none. If the branch is still at `from` and no path of the
//! move has an edit, recovery finishes the move. Otherwise it puts back only the files that the move
//! wrote, and leaves the branch where it is. It never touches an edit, or a path that is the same in
//! `from` and `to`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::live_git;
use super::obstacles::lock_is_held;
use super::ref_lock::RefLock;
use super::{BranchMove, Checkout, LOCK_POLL_INTERVAL};
use crate::files;
use crate::git::Oid;
use crate::git::input_docs::{carried_into, with_carried};
use crate::sync::blocking;

/// A git process outlives a daemon that is killed alone. It gets this long to end and remove its locks.
const GIT_EXIT_TIMEOUT: Duration = Duration::from_secs(3);
/// A lock file or a half-written file may be the move's only if it was made this soon after the move's last write.
const OWN_WRITE_WINDOW: Duration = Duration::from_secs(10);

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
        wait_for_own_git(&locks, began);
        locks.retain(|lock| lock.exists());

        let unmoved_tip = self.tip_before_move()?;
        let (own_locks, other_locks): (Vec<_>, Vec<_>) = locks.iter().partition(|lock| is_own_lock(lock, began));
        // Nothing is removed until all can be done, because the locks show how the move ended.
        if let Some(lock) = other_locks.first().filter(|_| unmoved_tip.is_some()) {
            return Ok(Some(lock_is_held(lock)));
        }
        if let Some(lock) = own_locks.first().filter(|_| self.is_git_running(&checkouts)) {
            return Ok(Some(lock_is_held(lock)));
        }
        for lock in &own_locks {
            files::remove_any(lock)?;
        }
        let Some(tip) = unmoved_tip else { return Ok(None) };
        // Git holds the lock on an index while it writes the files.
        let was_git_killed = own_locks.iter().any(|lock| lock.ends_with("index.lock"));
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
            RefLock::acquire(self)?.commit(self)?;
        }
        Ok(None)
    }

    /// The branch's tip, unless the move is over or can no longer be done.
    fn tip_before_move(&self) -> Result<Option<Oid>> {
        let Some(tip) = self.repo.tip(self.branch)? else { return Ok(None) };
        let is_pending = self.repo.has_commit(self.to).unwrap_or(false) && !self.repo.is_ancestor(self.to, tip)?;
        Ok(is_pending.then_some(tip))
    }

    fn is_git_running(&self, checkouts: &[Checkout]) -> bool {
        let mut folders: Vec<&Path> = checkouts.iter().map(|checkout| checkout.dir.as_path()).collect();
        folders.push(&self.repo.root);
        live_git::is_running_in(&folders)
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
        let modified = |path: &PathBuf| modified_at(&checkout.dir.join(path));
        let is_older = |path: &PathBuf| modified(path).is_some_and(|time| time < began);
        // A file that the user shortened later is the beginning of the new one too.
        let last_write = as_new.iter().filter_map(modified).fold(began, SystemTime::max);
        let is_later = |path: &PathBuf| modified(path).is_some_and(|time| time > last_write + OWN_WRITE_WINDOW);
        // Without the move, the checkout would hold the tip and the user's uncommitted input documents.
        let unmoved = match carried_into(self.repo, self.from, self.to)? {
            Some(copy) => with_carried(self.repo, tip, copy)?,
            None => tip,
        };
        let as_unmoved = checkout.paths_matching(self.repo, unmoved, changing)?;
        // Git removes a file before it writes the new one, so a missing file is not an edit.
        let is_missing = |path: &PathBuf| !checkout.dir.join(path).try_exists().unwrap_or(true);
        let mut written = BTreeSet::new();
        for path in changing.iter().filter(|path| !is_older(path)) {
            let is_unmoved = as_old.contains(path) || as_unmoved.contains(path);
            let is_cut_short = || -> Result<bool> {
                if is_missing(path) {
                    Ok(was_git_killed)
                } else {
                    Ok(!is_later(path) && checkout.is_half_written(self.to, path)?)
                }
            };
            if as_new.contains(path) || (!is_unmoved && is_cut_short()?) {
                written.insert(path.clone());
            }
        }
        if written.is_empty() {
            return Ok(Repair::NotNeeded);
        }
        self.ensure_space(std::slice::from_ref(checkout))?;

        let inodes = checkout.inodes(changing);
        let is_unedited = |path: &PathBuf| {
            let is_in_a_commit = as_old.contains(path) || as_new.contains(path) || as_unmoved.contains(path);
            let has_room = checkout.untracked_file_at(path, &inodes).is_none();
            has_room && (is_in_a_commit || written.contains(path) || is_missing(path))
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

fn modified_at(path: &Path) -> Option<SystemTime> {
    fs::symlink_metadata(path).and_then(|metadata| metadata.modified()).ok()
}

/// Whether the move's git may have made `lock`.
fn is_own_lock(lock: &Path, began: SystemTime) -> bool {
    modified_at(lock).is_some_and(|modified| (began..began + OWN_WRITE_WINDOW).contains(&modified))
}

/// Gives the git process of a move that has only just been interrupted the time to end.
fn wait_for_own_git(locks: &[PathBuf], began: SystemTime) {
    let deadline = (SystemTime::now() + GIT_EXIT_TIMEOUT).min(began + OWN_WRITE_WINDOW);
    while SystemTime::now() < deadline && locks.iter().any(|lock| lock.exists()) {
        blocking(|| std::thread::sleep(LOCK_POLL_INTERVAL));
    }
}
