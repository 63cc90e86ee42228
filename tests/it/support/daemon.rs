use std::fs::{self, File};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{DEADLINE, Project, Value, assert_mentions, holds_within};

impl Project {
    /// The real binary, in the checkout and the sealed environment.
    pub fn ralphd(&self, args: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_ralphd"));
        command.args(args);
        command
    }

    /// Output goes to files, since a stray child would hold a pipe open.
    pub fn spawn(&self, command: &mut Command) -> Daemon {
        self.runs.set(self.runs.get() + 1);
        let [stdout, stderr] = ["stdout", "stderr"].map(|s| self.root.join(format!("run-{}.{s}", self.runs.get())));
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap()).process_group(0);
        Daemon { child: command.spawn().unwrap(), stdout, stderr }
    }

    pub fn start_with(&self, args: &[&str]) -> Daemon {
        self.spawn(&mut self.ralphd(args))
    }

    pub fn start(&self) -> Daemon {
        self.start_with(&[])
    }

    #[track_caller]
    pub fn run(&self, args: &[&str]) -> Run {
        self.start_with(args).wait()
    }

    #[must_use = "check the exit code, or the test may pass when ralphd does nothing"]
    #[track_caller]
    pub fn once(&self) -> Run {
        self.run(&["--once"])
    }

    /// A `--once` that kills itself at this failpoint.
    #[track_caller]
    pub fn crash_at(&self, failpoint: &str) {
        self.spawn(self.ralphd(&["--once"]).env("RALPHD_FAILPOINT", failpoint)).wait().exits(137);
    }
}

/// A running `ralphd`, which ends when this is dropped.
pub struct Daemon {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Daemon {
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout_so_far(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr_so_far(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Waits for the first line of its standard output.
    pub fn first_line(&self) -> String {
        super::wait_until("a line is printed", || self.stdout_so_far().contains('\n'));
        self.stdout_so_far().lines().next().unwrap().to_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.pid() as i32), signal).unwrap();
    }

    /// Ctrl+C, which a terminal sends to the whole process group.
    pub fn interrupt(&self) {
        kill(Pid::from_raw(-(self.pid() as i32)), Signal::SIGINT).unwrap();
    }

    /// Sends SIGTERM and waits for the exit.
    #[track_caller]
    pub fn stop(self) -> Run {
        self.signal(Signal::SIGTERM);
        self.wait()
    }

    /// Sends SIGKILL and waits for the exit.
    #[track_caller]
    pub fn kill(mut self) -> Run {
        self.child.kill().unwrap();
        self.wait()
    }

    #[track_caller]
    pub fn wait(self) -> Run {
        self.wait_up_to(DEADLINE)
    }

    #[track_caller]
    pub fn wait_up_to(mut self, limit: Duration) -> Run {
        assert!(holds_within(limit, || !self.is_running()), "ralphd did not exit");
        let status = self.child.wait().unwrap();
        let code = status.code().or(status.signal().map(|signal| 128 + signal)).unwrap();
        Run { code, stdout: self.stdout_so_far(), stderr: self.stderr_so_far() }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A `ralphd` that has ended.
#[derive(Debug)]
pub struct Run {
    /// As a shell reports it: 128 plus the signal, if one ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "the exit code, after:\n{:.2000}", self.stderr);
        self
    }

    /// Each key word is on stdout or stderr.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        assert_mentions(&self.output(), words);
        self
    }

    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}
