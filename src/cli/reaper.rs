//! Ends the agents of a daemon that was killed, so that none goes on spending with nobody to watch it.
//!
//! The reaper is a shell that waits on a pipe from the daemon. A daemon that ends in order writes a line first. If
//! the pipe closes without one, the shell runs `ralphd --stop-orphans`.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::{Exit, Project};
use crate::config::RuntimeKind;
use crate::git::Repo;
use crate::process::bounded::without_terminal;
use crate::sandbox;

const SCRIPT: &str = r#"read -r _ || exec "$0" -C "$1" --stop-orphans "$2""#;
/// How long a reaper may take.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Reaper(Child);

impl Reaper {
    /// Call this with the queue locked, and before anything runs in a slot.
    pub async fn start(repo: &Repo, runtime: RuntimeKind) -> Result<Self> {
        // The last daemon's reaper holds this lock until it has finished. It would end this daemon's agents too.
        let lock = File::create(repo.ralphd_dir().join("reaper"))?;
        let began = Instant::now();
        while matches!(lock.try_lock(), Err(TryLockError::WouldBlock)) && began.elapsed() < TIMEOUT {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let mut command = Command::new("/bin/sh");
        without_terminal(&mut command).args(["-c", SCRIPT]).arg(std::env::current_exe()?).arg(repo.root());
        command.arg(serde_json::to_string(&runtime)?).current_dir("/");
        command.stdin(Stdio::piped()).stdout(lock).stderr(Stdio::null());
        Ok(Self(command.spawn().context("cannot run /bin/sh")?))
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // An error means that the reaper has ended already.
        if let Some(mut pipe) = self.0.stdin.take()
            && !std::thread::panicking()
        {
            let _ = pipe.write_all(b"\n");
        }
        let _ = self.0.wait();
    }
}

/// `ralphd --stop-orphans`. `runtime` is as [`Reaper::start`] wrote it.
pub async fn stop_orphans(project: &Project, runtime: &str) -> Result<Exit> {
    tokio::time::timeout(TIMEOUT, sandbox::stop_orphans(&project.repo, serde_json::from_str(runtime)?)).await??;
    Ok(Exit::Success)
}
