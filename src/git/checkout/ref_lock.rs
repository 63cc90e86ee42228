//! Git's own lock on a branch, held by a `git update-ref` transaction.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::Child;

use anyhow::{Context, Result, bail};

use super::BranchMove;
use crate::files;
use crate::git::branch_ref;
use crate::git::program::succeeded;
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

impl RefLock {
    /// Fails if the branch is not at `from`, or if another git command holds the lock.
    pub fn acquire(&BranchMove { repo, branch, from, to }: &BranchMove<'_>) -> Result<Self> {
        let git = repo.git().setting("core.filesRefLockTimeout=2000");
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
    pub fn commit(mut self) -> Result<()> {
        self.finish("commit\n")?;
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
