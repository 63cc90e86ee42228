//! Git's own lock on a branch, held by a `git update-ref` transaction.

use std::io::{BufRead, BufReader, Write};
use std::process::Child;

use anyhow::{Context, Result, bail};

use super::BranchMove;
use crate::git::branch_ref;
use crate::git::program::succeeded;
use crate::sync::blocking;

/// A prepared ref update. Nobody can commit to the branch while it exists, and git releases the lock if
/// ralphd dies.
pub(super) struct RefLock {
    /// `None` once the transaction has ended.
    process: Option<Child>,
}

impl RefLock {
    /// Fails if the branch is not at `from`, or if another git command holds the lock.
    pub fn acquire(&BranchMove { repo, branch, from, to }: &BranchMove<'_>) -> Result<Self> {
        let git = repo.git().setting("core.filesRefLockTimeout=2000").setting("core.fsync=reference");
        let mut command = git.args(["update-ref", "-m", "ralphd: land", "--stdin"]).into_command();
        blocking(|| {
            let mut lock = Self { process: Some(command.spawn().context("cannot run git")?) };
            if let Some(Child { stdin: Some(stdin), stdout: Some(stdout), .. }) = &mut lock.process {
                stdin.write_all(format!("start\nupdate {} {to} {from}\nprepare\n", branch_ref(branch)).as_bytes())?;
                let mut replies = BufReader::new(stdout).lines().map_while(Result::ok);
                let is_prepared = replies.any(|reply| reply == "prepare: ok");
                if is_prepared {
                    return Ok(lock);
                }
            }
            lock.abort()?;
            bail!("git update-ref did not lock {branch}")
        })
    }

    /// Moves the branch, and releases the lock.
    pub fn commit(mut self) -> Result<()> {
        self.finish("commit\n")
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
        succeeded("update-ref", blocking(|| process.wait_with_output())?)?;
        Ok(())
    }
}

impl Drop for RefLock {
    fn drop(&mut self) {
        let _ = self.abort();
    }
}
