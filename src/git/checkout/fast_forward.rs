//! The move itself: lock the ref, update the files of each checkout, then update the ref.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};

use super::obstacles::SavedFiles;
use super::ref_lock::RefLock;
use super::switches::wait_for_switches;
use super::{BranchMove, Checkout};
use crate::error::{Unavailable, is_transient};
use crate::failpoint;
use crate::git::Oid;
use crate::git::scratch_index::ScratchIndex;
use crate::git::size::Growth;
use crate::{files, text};

const INDEX_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug, PartialEq, Eq)]
pub enum Moved {
    /// `remark` names a checkout that changed branches during the move, and could not be corrected.
    Yes { remark: Option<String> },
    /// The branch was not at the expected commit.
    Raced,
    /// The user's work or another git command is in the way.
    Obstructed(String),
    /// Git failed while it wrote the files. No check can show that the cause is gone; only another try can.
    Unwritable(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Only ask git whether it would refuse.
    DryRun,
    Write,
}

impl BranchMove<'_> {
    /// Moves the branch if it is still at `from`. `write_journal` is called just before anything changes.
    /// After an error, the caller must keep the journal and call [`Self::recover`].
    pub fn apply(&self, write_journal: impl FnOnce() -> Result<()>) -> Result<Moved> {
        // In the middle of a switch, a checkout looks full of edits.
        wait_for_switches(&Checkout::list(self.repo)?);
        if let Some(obstacle) = self.work_in_the_way()? {
            return Ok(if self.has_raced()? { Moved::Raced } else { Moved::Obstructed(obstacle) });
        }
        let checkouts = self.checkouts_on_branch()?;
        self.ensure_space(&checkouts)?;
        write_journal()?;
        let lock = match RefLock::acquire(self) {
            Ok(lock) => lock,
            Err(error) => return self.explain_lock_failure(error),
        };
        let updated = self.checkouts_on_branch()?;
        for checkout in &updated {
            match self.update_checkout(checkout, Mode::Write) {
                Ok(None) => checkout.sync(&self.repo.changed_paths(self.from, self.to)?)?,
                Ok(Some(refusal)) => return Ok(Moved::Obstructed(refusal)),
                Err(error) if is_transient(&error) => return Err(error),
                Err(error) => {
                    let dir = checkout.dir.display();
                    return Ok(Moved::Unwritable(format!("the files in {dir} cannot be updated: {error:#}")));
                }
            }
        }
        failpoint::hit("checkout-updated");
        lock.commit(self)?;
        Ok(Moved::Yes { remark: self.correct_switched_checkouts(&updated) })
    }

    /// Fails before any file is touched, if the new files do not fit on the disk.
    pub(super) fn ensure_space(&self, checkouts: &[Checkout]) -> Result<()> {
        for checkout in checkouts {
            let needed = Growth::between(self.repo, self.from, self.to)?.total().saturating_add(files::MIN_FREE_BYTES);
            if files::disk_space(&checkout.dir).is_some_and(|disk| disk.free < needed) {
                let cause = format!("landing needs {} of free space in {}", text::size(needed), checkout.dir.display());
                bail!(Unavailable::with_hint(cause, "free some space"));
            }
        }
        Ok(())
    }

    fn has_raced(&self) -> Result<bool> {
        Ok(self.repo.tip(self.branch)? != Some(self.from))
    }

    fn explain_lock_failure(&self, error: anyhow::Error) -> Result<Moved> {
        if self.has_raced()? {
            return Ok(Moved::Raced);
        }
        // Git says this when another git command holds a lock file.
        if error.to_string().contains("File exists") {
            return Ok(Moved::Obstructed(error.to_string()));
        }
        Err(error)
    }

    /// Updates the files and the index of one checkout. Returns git's message if git refuses.
    pub(super) fn update_checkout(&self, checkout: &Checkout, mode: Mode) -> Result<Option<String>> {
        // Git overwrites a saved file only if it looks unedited. So the move starts from a tree that has
        // the saved files, and they are staged first.
        let mut start = self.from;
        let mut saved = Vec::new();
        for SavedFiles { paths, commit } in self.saved_files(checkout, &self.overlapping_files(checkout)?)? {
            start = self.repo.restore_paths(start, commit, &paths)?;
            saved.extend(paths);
        }
        // A dry run comes first, so that a refusal leaves nothing staged.
        if mode == Mode::Write
            && !saved.is_empty()
            && let Some(refusal) = checkout.update_files(start, self.to, &saved, Mode::DryRun)?
        {
            return Ok(Some(refusal));
        }
        let error = match checkout.update_files(start, self.to, &saved, mode) {
            Ok(refusal) => return Ok(refusal),
            Err(error) => error,
        };
        if mode == Mode::DryRun {
            return Err(error);
        }
        match self.roll_back(checkout, start) {
            Ok(()) => Err(error),
            Err(_) => Err(error.context("some files could not be restored")),
        }
    }

    /// Puts back, as they are in `start`, the files that git wrote or removed before it failed.
    fn roll_back(&self, checkout: &Checkout, start: Oid) -> Result<()> {
        let changing = self.repo.changed_paths(start, self.to)?;
        let as_new = checkout.paths_matching(self.repo, self.to, &changing)?;
        let edited = checkout.edited_files()?;
        let (present, mut removed): (Vec<_>, Vec<_>) =
            changing.into_iter().partition(|path| fs::symlink_metadata(checkout.dir.join(path)).is_ok());
        let as_old = checkout.paths_matching(self.repo, start, &present)?;
        let mut written = Vec::new();
        for path in present {
            if as_new.contains(&path) {
                written.push(path);
            } else if !as_old.contains(&path) && checkout.is_half_written(self.to, &path)? {
                // On a full disk, this makes the room that git needs to put the old file back.
                checkout.make_empty(&path)?;
                written.push(path);
            }
        }
        // A file that a sparse checkout leaves out is absent too, but git does not list it as edited.
        removed.retain(|path| edited.contains(path));
        let restored =
            [&written, &removed].into_iter().try_for_each(|paths| checkout.overwrite_paths(self.repo, start, paths));
        if restored.is_err() {
            for path in written.iter().chain(&removed) {
                if checkout.is_half_written(start, path)? {
                    checkout.make_empty(path)?;
                }
            }
        }
        restored
    }
}

impl Checkout {
    /// Recovery knows an empty file as the move's. A missing or shortened one could be the user's edit.
    fn make_empty(&self, path: &Path) -> Result<()> {
        files::remove_any(&self.dir.join(path))?;
        File::create_new(self.dir.join(path))?;
        Ok(())
    }

    /// Updates the files as a fast-forward does. If an edit is in the way, git refuses and changes nothing,
    /// and its message is returned. `saved` are uncommitted files that the tree `from` holds.
    pub(super) fn update_files(&self, from: Oid, to: Oid, saved: &[PathBuf], mode: Mode) -> Result<Option<String>> {
        let counts_as_refusal =
            |error: &anyhow::Error| (mode == Mode::DryRun && !is_transient(error)) || is_refusal(error);
        match self.read_tree(from, to, saved, mode) {
            Ok(()) => return Ok(None),
            Err(error) if counts_as_refusal(&error) => {}
            Err(error) => return Err(error),
        }
        // A file that was only touched counts as edited until the index is refreshed, so try once more.
        self.wait_for_locks(INDEX_LOCK_TIMEOUT);
        match self.git().args(["update-index", "-q", "--ignore-submodules", "--refresh"]).run() {
            Err(error) if is_transient(&error) => return Err(error),
            // It also fails if a file has an edit.
            _ => {}
        }
        match self.read_tree(from, to, saved, mode) {
            Ok(()) => Ok(None),
            Err(error) if counts_as_refusal(&error) => Ok(Some(error.to_string())),
            Err(error) => Err(error),
        }
    }

    /// Stages `saved`, then runs `git read-tree`. A dry run stages them in a copy of the index.
    fn read_tree(&self, from: Oid, to: Oid, saved: &[PathBuf], mode: Mode) -> Result<()> {
        let index_copy = if mode == Mode::DryRun && !saved.is_empty() {
            Some(ScratchIndex::copy_of(&self.dir, &self.git_dir.join("index"))?)
        } else {
            None
        };
        let git = || index_copy.as_ref().map_or_else(|| self.git(), ScratchIndex::git);
        if !saved.is_empty() {
            git().args(["update-index", "--add", "-z", "--stdin"]).input_paths(saved).run()?;
        }
        let mut read_tree = git().args(["read-tree", "-m", "-u"]);
        if mode == Mode::DryRun {
            read_tree = read_tree.args(["-n"]);
        }
        match read_tree.args([from.to_string(), to.to_string()]).run() {
            Ok(_) => Ok(()),
            // This is all that git says when the disk fills after it has created a file.
            Err(error) if error.to_string().contains("unable to write file") => {
                bail!(Unavailable::with_hint(error.to_string(), format!("free some space in {}", self.dir.display())))
            }
            Err(error) => Err(error),
        }
    }
}

/// Whether `git read-tree` stopped before it wrote anything, for a reason that a dry run finds too.
fn is_refusal(error: &anyhow::Error) -> bool {
    const REFUSALS: [&str; 5] =
        ["not uptodate", "would be", "would lose", "resolve your current index", "index.lock': File exists"];
    let message = error.to_string();
    REFUSALS.iter().any(|refusal| message.contains(refusal))
}
