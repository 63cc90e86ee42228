//! A command to run, its output and its exit, whether it runs on the host, in a container or in a pod.

pub mod bounded;
mod pipes;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Mutex, mpsc};
use tokio_util::sync::CancellationToken;

/// The time between a command's stop signal and SIGKILL.
pub const STOP_GRACE: Duration = Duration::from_secs(2);

/// The shell's exit code for a program that does not exist.
pub const NOT_FOUND: i32 = 127;
/// The shell's exit code for a program that cannot be run.
pub const CANNOT_RUN: i32 = 126;
/// The shell's exit code after SIGKILL.
pub const KILLED: i32 = 137;

/// The container network that reaches nothing.
pub const NO_NETWORK: &str = "none";

/// A command to run, in any runtime.
#[derive(Clone)]
pub struct CommandSpec {
    pub argv: Vec<String>,
    /// The variables may hold credentials. Never put them on a command line or in a log.
    pub env: Vec<(String, String)>,
    /// Variables that a host process must not inherit.
    pub without_env: Vec<String>,
    /// The command's input. Its stdin is closed afterwards.
    pub stdin: Vec<u8>,
    /// Input that is written while the command runs, in place of `stdin`.
    pub live_input: Option<LiveInput>,
    /// The container network.
    pub network: String,
    /// The signal that asks the command to stop. SIGKILL follows after [`STOP_GRACE`].
    pub stop_signal: Signal,
    /// How long the command's children may hold its output open once it has exited.
    pub linger: Duration,
}

impl CommandSpec {
    /// A command of ralphd's own, with no variables, input or network.
    pub(crate) fn offline(argv: &[&str]) -> Self {
        Self {
            argv: argv.iter().map(ToString::to_string).collect(),
            env: Vec::new(),
            without_env: Vec::new(),
            stdin: Vec::new(),
            live_input: None,
            network: NO_NETWORK.to_owned(),
            stop_signal: Signal::SIGTERM,
            linger: Duration::ZERO,
        }
    }

    pub(crate) fn has_input(&self) -> bool {
        !self.stdin.is_empty() || self.live_input.is_some()
    }

    /// Writes all of the input. The caller closes `stdin` afterwards.
    pub(crate) async fn write_input(&self, stdin: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
        let Some(input) = &self.live_input else { return stdin.write_all(&self.stdin).await };
        let mut written = Ok(());
        // The lines are still taken after an error, so that their sender never waits for a command that has ended.
        while let Some(line) = input.next_line().await {
            if written.is_ok() {
                written = stdin.write_all(format!("{line}\n").as_bytes()).await.and(stdin.flush().await);
            }
        }
        written
    }

    pub(crate) fn program(&self) -> &str {
        self.argv.first().map_or("", String::as_str)
    }

    /// Why no machine could start this command. A container engine would report such a command as an
    /// error of its own, and the job would then try it again for ever.
    pub(crate) fn invalid_reason(&self) -> Option<&'static str> {
        let mut texts = self.argv.iter().chain(self.env.iter().flat_map(|(name, value)| [name, value]));
        if self.program().is_empty() {
            Some("the command is empty")
        } else if texts.any(|text| text.contains('\0')) {
            Some("the command or its environment contains a NUL character")
        } else if self.env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
            Some("a variable's name is empty or contains `=`")
        } else {
            None
        }
    }
}

/// Lines for a running command, without their line breaks. The command's stdin is closed when the sender is dropped.
#[derive(Clone)]
pub struct LiveInput(Arc<Mutex<mpsc::Receiver<String>>>);

impl LiveInput {
    pub fn new(lines: mpsc::Receiver<String>) -> Self {
        Self(Arc::new(Mutex::new(lines)))
    }

    pub(crate) async fn next_line(&self) -> Option<String> {
        self.0.lock().await.recv().await
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Connects a running command to its caller.
pub struct CommandIo {
    /// The output, in chunks that may end inside a line or a character. The channel is bounded, so that
    /// memory use does not grow with the output.
    pub output: mpsc::Sender<(Stream, Bytes)>,
    /// Stops the command early. The call that runs it still cleans up and returns its [`Exit`].
    pub stop: CancellationToken,
}

impl CommandIo {
    /// Passes output on. The command goes on even if the caller no longer reads it.
    pub(crate) async fn send(&self, stream: Stream, chunk: Bytes) {
        let _ = self.output.send((stream, chunk)).await;
    }

    /// Reports a command that cannot start as a shell would, with a line on stderr and an exit code.
    pub(crate) async fn fail_to_start(&self, code: i32, reason: &str) -> Exit {
        self.send(Stream::Stderr, format!("ralphd: {reason}\n").into()).await;
        Exit { code, out_of_memory: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// The exit code as a shell reports it: 128 + n after signal n, or [`NOT_FOUND`] or [`CANNOT_RUN`].
    pub code: i32,
    /// Whether a process seems to have been killed at the memory limit.
    pub out_of_memory: bool,
}

/// Signals a child's whole process group when it is dropped, so that a cancelled call leaves nothing running.
pub struct ProcessGroupGuard {
    group: Option<Pid>,
    signals: &'static [Signal],
}

impl ProcessGroupGuard {
    /// `child` must lead a process group of its own.
    pub fn new(child: &tokio::process::Child, signals: &'static [Signal]) -> Self {
        Self { group: child.id().map(|pid| Pid::from_raw(pid.cast_signed())), signals }
    }

    /// Drops the guard without sending a signal.
    pub fn disarm(mut self) {
        self.group = None;
    }
}

impl Drop for ProcessGroupGuard {
    fn drop(&mut self) {
        let Some(group) = self.group else { return };
        for signal in self.signals {
            // The group may have ended already.
            let _ = killpg(group, *signal);
        }
    }
}
