//! One daemon per queue: a pid file under a lock that the OS releases.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::layout::Layout;

/// [`holder`] takes the lock for an instant, and so does a child between fork and exec. So a busy lock is tried again.
const MAX_ATTEMPTS: usize = 50;
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub struct Lock {
    path: PathBuf,
    _file: File,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("ralphd is already running here (pid {0}); see it with `ralphd status`, or end it with `ralphd stop`")]
    Held(i32),
    #[error("ralph.sh is already running here (pid {0}); end it first with `kill {0}`")]
    HeldByScript(i32),
    #[error("cannot lock .ralph/.ralph.pid: {0}")]
    Io(#[from] io::Error),
}

impl Lock {
    pub fn acquire(layout: &Layout) -> Result<Self, LockError> {
        let path = layout.pid_file();
        fs::create_dir_all(layout.ralph())?;
        for _ in 0..MAX_ATTEMPTS {
            let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_DELAY),
                // The last holder removed the file after it was opened here.
                Ok(()) if !is_at_path(&file, &path)? => {}
                Ok(()) => {
                    if let Some(pid) = written_pid(layout).filter(|pid| is_ralph_script(*pid)) {
                        return Err(LockError::HeldByScript(pid));
                    }
                    file.set_len(0)?;
                    file.write_all(format!("{}\n", std::process::id()).as_bytes())?;
                    return Ok(Self { path, _file: file });
                }
            }
        }
        Err(LockError::Held(written_pid(layout).unwrap_or_default()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, no harm is done: the lock ends with this process.
        let _ = fs::remove_file(&self.path);
    }
}

/// The pid of the ralphd that runs this queue.
pub fn holder(layout: &Layout) -> Option<i32> {
    let file = File::open(layout.pid_file()).ok()?;
    match file.try_lock_shared() {
        Err(TryLockError::WouldBlock) => written_pid(layout),
        _ => None,
    }
}

fn is_at_path(file: &File, path: &Path) -> io::Result<bool> {
    let inode_at_path = fs::metadata(path).ok().map(|meta| meta.ino());
    Ok(inode_at_path == Some(file.metadata()?.ino()))
}

fn written_pid(layout: &Layout) -> Option<i32> {
    fs::read_to_string(layout.pid_file()).ok()?.trim().parse().ok().filter(|pid| *pid > 0)
}

/// Whether `pid` is a running `ralph.sh`. Pids are reused, so the command line is checked too.
fn is_ralph_script(pid: i32) -> bool {
    if kill(Pid::from_raw(pid), None) == Err(nix::errno::Errno::ESRCH) {
        return false;
    }
    let command_line = fs::read(format!("/proc/{pid}/cmdline"))
        .or_else(|_| Command::new("ps").args(["-o", "command=", "-p", &pid.to_string()]).output().map(|ps| ps.stdout));
    command_line.is_ok_and(|line| String::from_utf8_lossy(&line).contains("ralph.sh"))
}
