//! Git's own lock on a branch, held by a `git update-ref` transaction.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Child;

use anyhow::{Context, Result, bail};

use super::BranchMove;
use crate::files;
use crate::git::program::succeeded;
use crate::git::{Repo, branch_ref};
use crate::process::bounded::{Bounds, group_of};
use crate::sync::blocking;

/// A prepared ref update. Nobody can commit to the branch while it exists, and git releases the lock if
/// ralphd dies.
pub(super) struct RefLock {
    /// `None` once the transaction has ended.
    process: Option<Child>,
    ref_file: PathBuf,
}

const NAME: &str = "git update-ref";

/// Sends the transaction, and returns whether git has taken the lock.
fn prepare(process: &mut Child, request: &str) -> io::Result<bool> {
    let Child { stdin: Some(stdin), stdout: Some(stdout), .. } = process else { return Ok(false) };
    stdin.write_all(request.as_bytes())?;
    Ok(BufReader::new(stdout).lines().map_while(Result::ok).any(|reply| reply == "prepare: ok"))
}

/// A git directory that shares the repository's refs. From a checkout that is on the branch, git would lock `HEAD`
/// too, and the user's `git switch` would then fail after it has changed the files.
fn git_dir_on_no_branch(repo: &Repo) -> Result<PathBuf> {
    let git_dir = repo.common.join("ralphd/mover");
    for (name, content) in [("HEAD", "ref: refs/ralphd/none\n"), ("commondir", "../..\n")] {
        if fs::read_to_string(git_dir.join(name)).ok().as_deref() != Some(content) {
            files::write_atomically(&git_dir.join(name), content.as_bytes())?;
        }
    }
    Ok(git_dir)
}

/// Copies the branch's last reflog entry to that of each `HEAD` on it, as git would have done.
fn copy_reflog_entry(movement: &BranchMove<'_>) -> Result<()> {
    let log = fs::read(movement.repo.common.join("logs").join(branch_ref(movement.branch)))?;
    let start = format!("{} {} ", movement.from, movement.to);
    let mut entries = log.split_inclusive(|byte| *byte == b'\n');
    let entry = entries.rfind(|entry| entry.starts_with(start.as_bytes())).unwrap_or_default();
    for checkout in movement.checkouts_on_branch()? {
        File::options().append(true).open(checkout.git_dir.join("logs/HEAD"))?.write_all(entry)?;
    }
    Ok(())
}

impl RefLock {
    /// Fails if the branch is not at `from`, or if another git command holds the lock.
    pub fn acquire(&BranchMove { repo, branch, from, to }: &BranchMove<'_>) -> Result<Self> {
        let git = repo.git().env("GIT_DIR", git_dir_on_no_branch(repo)?).setting("core.filesRefLockTimeout=2000");
        let mut command = git.args(["update-ref", "-m", "ralphd: land", "--stdin"]).into_command();
        let mut process = blocking(|| command.spawn()).context("cannot run git")?;
        let request = format!("start\nupdate {} {to} {from}\nprepare\n", branch_ref(branch));
        let is_prepared = Bounds::current().watch(group_of(&process), NAME, || prepare(&mut process, &request));
        let mut lock = Self { process: Some(process), ref_file: repo.common.join(branch_ref(branch)) };
        if is_prepared? {
            return Ok(lock);
        }
        lock.abort()?;
        bail!("git update-ref did not lock {branch}")
    }

    /// Moves the branch, and releases the lock.
    pub fn commit(mut self, movement: &BranchMove<'_>) -> Result<()> {
        self.finish("commit\n")?;
        // Reflogs can be turned off.
        let _ = copy_reflog_entry(movement);
        // Git syncs the ref's content, but not the rename that puts it in place.
        Ok(blocking(|| files::sync_parent(&self.ref_file))?)
    }

    /// Git aborts a transaction whose input ends without `commit`.
    fn abort(&mut self) -> Result<()> {
        self.finish("")
    }

    fn finish(&mut self, last_input: &str) -> Result<()> {
        let Some(mut process) = self.process.take() else { return Ok(()) };
        if let Some(mut stdin) = process.stdin.take() {
            stdin.write_all(last_input.as_bytes())?;
        }
        let output = Bounds::current().watch(group_of(&process), NAME, || process.wait_with_output())?;
        succeeded("update-ref", output)?;
        Ok(())
    }
}

impl Drop for RefLock {
    fn drop(&mut self) {
        let _ = self.abort();
    }
}
