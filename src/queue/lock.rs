//! One daemon per queue: pid files under locks that the OS releases.
//!
//! `.ralph/.ralph.pid` is the one that people and the opentabs script know. `git clean -x` deletes it, so there is a
//! second one in the git directory.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use nix::sys::signal::kill;
use nix::unistd::Pid;

use crate::git::Repo;
use crate::layout::Layout;
use crate::process::bounded::quick_output;
use crate::sync::lock;

/// [`holder`] takes the lock for an instant, and so does a child between fork and exec. So a busy lock is tried again.
const MAX_ATTEMPTS: usize = 50;
const RETRY_DELAY: Duration = Duration::from_millis(10);

pub struct Lock {
    pid_files: Mutex<[PidFile; 2]>,
}

#[derive(Debug, thiserror::Error)]
pub enum LockError {
    #[error("ralphd is already running here (pid {0}); check it with `ralphd status`, or stop it with `ralphd stop`")]
    Held(i32),
    #[error("ralph.sh is already running here (pid {0}); stop it first with `kill {0}`")]
    HeldByScript(i32),
    #[error("cannot lock .ralph/.ralph.pid or .git/ralphd/daemon.pid: {0}")]
    Io(#[from] io::Error),
}

impl Lock {
    pub fn acquire(layout: &Layout, repo: &Repo) -> Result<Self, LockError> {
        let in_git_dir = PidFile::acquire(second_pid_file(repo))?;
        Ok(Self { pid_files: Mutex::new([PidFile::acquire(layout.pid_file())?, in_git_dir]) })
    }

    /// Writes a pid file again if it was deleted.
    pub fn restore(&self) -> Result<(), LockError> {
        for pid_file in lock(&self.pid_files).iter_mut() {
            if !is_at_path(&pid_file.file, &pid_file.path)? {
                *pid_file = PidFile::acquire(pid_file.path.clone())?;
            }
        }
        Ok(())
    }
}

struct PidFile {
    path: PathBuf,
    file: File,
}

impl PidFile {
    fn acquire(path: PathBuf) -> Result<Self, LockError> {
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        for _ in 0..MAX_ATTEMPTS {
            let mut file = OpenOptions::new().write(true).create(true).truncate(false).open(&path)?;
            match file.try_lock() {
                Err(TryLockError::Error(error)) => return Err(error.into()),
                Err(TryLockError::WouldBlock) => std::thread::sleep(RETRY_DELAY),
                // The last holder removed the file after it was opened here.
                Ok(()) if !is_at_path(&file, &path)? => {}
                Ok(()) => {
                    if let Some(pid) = written_pid(&path).filter(|pid| is_ralph_script(*pid)) {
                        return Err(LockError::HeldByScript(pid));
                    }
                    file.set_len(0)?;
                    file.write_all(format!("{}\n", std::process::id()).as_bytes())?;
                    return Ok(Self { path, file });
                }
            }
        }
        Err(LockError::Held(written_pid(&path).unwrap_or_default()))
    }
}

impl Drop for PidFile {
    fn drop(&mut self) {
        if is_at_path(&self.file, &self.path).unwrap_or(false) {
            // If this fails, no harm is done: the lock ends with this process.
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn second_pid_file(repo: &Repo) -> PathBuf {
    repo.ralphd_dir().join("daemon.pid")
}

/// The pid of the ralphd that runs this queue.
pub fn holder(layout: &Layout) -> Option<i32> {
    holder_of(&layout.pid_file()).or_else(|| holder_of(&second_pid_file(&Repo::discover(layout.root()).ok()?)))
}

fn holder_of(path: &Path) -> Option<i32> {
    match File::open(path).ok()?.try_lock_shared() {
        Err(TryLockError::WouldBlock) => written_pid(path),
        _ => None,
    }
}

fn is_at_path(file: &File, path: &Path) -> io::Result<bool> {
    let inode_at_path = fs::metadata(path).ok().map(|meta| meta.ino());
    Ok(inode_at_path == Some(file.metadata()?.ino()))
}

fn written_pid(path: &Path) -> Option<i32> {
    fs::read_to_string(path).ok()?.trim().parse().ok().filter(|pid| *pid > 0)
}

/// Whether `pid` is a running `ralph.sh`. Pids are reused, so the command line is checked too.
fn is_ralph_script(pid: i32) -> bool {
    if kill(Pid::from_raw(pid), None) == Err(nix::errno::Errno::ESRCH) {
        return false;
    }
    let command_line = fs::read(format!("/proc/{pid}/cmdline"))
        .or_else(|_| quick_output("ps", &["-o", "command=", "-p", &pid.to_string()]).map(|ps| ps.stdout));
    command_line.is_ok_and(|line| String::from_utf8_lossy(&line).contains("ralph.sh"))
}
