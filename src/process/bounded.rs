//! Runs the outside programs that ralphd waits for, such as git. None of them can hang ralphd: it has no
//! terminal to ask on, it has a time limit, and it is stopped soon after a cancel or a shutdown.

use std::fs::File;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, setsid};
use tokio_util::sync::CancellationToken;

use super::STOP_GRACE;
use super::pipes::communicate;
use crate::error::Unavailable;
use crate::sync::blocking;
use crate::text;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10 * 60);
/// How long a program may still take after a cancel or a shutdown. Saving the work needs git too.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(100);

static SHUTDOWN: OnceLock<CancellationToken> = OnceLock::new();

tokio::task_local! {
    static BOUNDS: Bounds;
}

/// Makes `shutdown` stop every program that is started through this module.
pub fn stop_all_on(shutdown: &CancellationToken) {
    SHUTDOWN.get_or_init(|| shutdown.clone());
}

/// When a program is stopped. A task sets this once, for all the programs that it starts.
#[derive(Clone)]
pub struct Bounds {
    pub timeout: Duration,
    pub cancel: Option<CancellationToken>,
}

impl Bounds {
    pub fn of(timeout: Duration) -> Self {
        Self { timeout, cancel: None }
    }

    pub fn current() -> Self {
        BOUNDS.try_with(Clone::clone).unwrap_or_else(|_| Self::of(DEFAULT_TIMEOUT))
    }

    pub async fn apply_to<T>(self, work: impl Future<Output = T>) -> T {
        BOUNDS.scope(self, work).await
    }

    pub fn apply_to_sync<T>(self, work: impl FnOnce() -> T) -> T {
        BOUNDS.sync_scope(self, work)
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancel.iter().chain(SHUTDOWN.get()).any(CancellationToken::is_cancelled)
    }

    /// Runs `command`, which must have had [`without_terminal`]. `name` stands for it in messages. An exit
    /// status that is not zero is no error here.
    pub fn output(&self, mut command: Command, input: &[u8], name: &str) -> Result<Output> {
        let program = command.get_program().to_string_lossy().into_owned();
        let mut child = blocking(|| command.spawn()).with_context(|| format!("cannot run {program}"))?;
        // The command may hold one end of a pipe, which has to close when the child ends.
        drop(command);
        self.watch(group_of(&child), name, || communicate(&mut child, input))
    }

    /// Calls `wait`, which blocks on the process group `group`. If that takes too long, the group is ended.
    pub fn watch<T>(&self, group: Pid, name: &str, wait: impl FnOnce() -> io::Result<T>) -> Result<T> {
        let (done, until_done) = mpsc::channel::<()>();
        let (result, stopped) = blocking(|| {
            std::thread::scope(|scope| {
                let watcher = std::thread::Builder::new().spawn_scoped(scope, move || self.enforce(group, &until_done));
                let result = wait();
                drop(done);
                (result, watcher.ok().and_then(|watcher| watcher.join().ok().flatten()))
            })
        });
        match stopped {
            Some(StopCause::Timeout) => bail!("{name} did not finish within {}", text::duration(self.timeout)),
            Some(StopCause::Cancel) => bail!(Unavailable::new(format!("{name} was stopped"))),
            None => result.with_context(|| format!("cannot run {name}")),
        }
    }

    fn enforce(&self, group: Pid, until_done: &mpsc::Receiver<()>) -> Option<StopCause> {
        let is_running_after = |time| until_done.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        let started = Instant::now();
        let mut cancelled_at = None;
        while is_running_after(POLL_INTERVAL) {
            if cancelled_at.is_none() && self.is_cancelled() {
                cancelled_at = Some(Instant::now());
            }
            let cause = if cancelled_at.is_some_and(|time| time.elapsed() >= CANCEL_GRACE) {
                StopCause::Cancel
            } else if started.elapsed() >= self.timeout {
                StopCause::Timeout
            } else {
                continue;
            };
            // SIGTERM lets git remove its lock files. An error means that the group has ended already.
            let _ = killpg(group, Signal::SIGTERM);
            if is_running_after(STOP_GRACE) {
                let _ = killpg(group, Signal::SIGKILL);
            }
            return Some(cause);
        }
        None
    }
}

enum StopCause {
    Timeout,
    Cancel,
}

pub fn group_of(child: &Child) -> Pid {
    Pid::from_raw(child.id().cast_signed())
}

/// Gives a program a process group of its own, and no terminal. A program that would ask for a passphrase
/// then fails at once, and Ctrl+C cannot stop it halfway.
pub fn without_terminal(command: &mut Command) -> &mut Command {
    static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| File::open("/dev/tty").is_ok());
    // GnuPG would open the terminal by this name.
    command.env_remove("GPG_TTY");
    if *HAS_TERMINAL {
        // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) }
    } else {
        // This way needs no fork, and is faster.
        command.process_group(0)
    }
}

/// Runs a program that should answer at once, such as `ps`.
pub fn quick_output(program: &str, args: &[&str]) -> Result<Output> {
    let mut command = Command::new(program);
    without_terminal(&mut command).args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    Bounds::of(Duration::from_secs(10)).output(command, &[], program)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::is_transient;

    fn run(bounds: &Bounds, script: &str, input: &[u8]) -> Result<Output> {
        let mut command = Command::new("sh");
        without_terminal(&mut command).args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        bounds.output(command, input, "the script")
    }

    #[test]
    fn input_and_output_may_be_larger_than_a_pipe() {
        let input = vec![b'x'; 1 << 20];
        assert_eq!(run(&Bounds::current(), "cat", &input).unwrap().stdout, input);
    }

    #[test]
    fn a_time_limit_ends_a_program_and_its_children_even_if_they_ignore_sigterm() {
        let error = run(&Bounds::of(Duration::from_millis(200)), "trap '' TERM; sleep 600 & wait", &[]).unwrap_err();
        assert!(error.to_string().starts_with("the script did not finish within") && !is_transient(&error));
    }

    #[test]
    fn a_helper_that_keeps_the_pipes_open_is_not_waited_for() {
        let script = "exec 3<&0; perl -MPOSIX -e 'setsid; sleep 60' <&3 & echo $!";
        let output = run(&Bounds::of(Duration::from_secs(30)), script, &vec![b'x'; 1 << 20]).unwrap();
        let helper = String::from_utf8(output.stdout).unwrap().trim().parse().unwrap();
        nix::sys::signal::kill(Pid::from_raw(helper), Signal::SIGKILL).expect("the helper still runs");
    }

    #[test]
    fn after_a_cancel_a_quick_program_finishes_and_a_slow_one_is_stopped() {
        let cancel = CancellationToken::new();
        cancel.cancel();
        let bounds = Bounds { timeout: DEFAULT_TIMEOUT, cancel: Some(cancel) };
        assert!(run(&bounds, "sleep 0.3", &[]).unwrap().status.success());
        assert!(is_transient(&run(&bounds, "sleep 600", &[]).unwrap_err()));
    }
}
