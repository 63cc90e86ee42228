//! A command to run, its output and its exit, whether it runs on the host, in a container or in a pod.

use std::time::Duration;

use bytes::Bytes;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// How long a command has between its stop signal and SIGKILL.
pub const STOP_GRACE: Duration = Duration::from_secs(2);

/// The shell's exit codes for a program that is not there, and for one that cannot be run.
pub const NOT_FOUND: i32 = 127;
pub const CANNOT_RUN: i32 = 126;

/// A command, wherever it runs.
#[derive(Clone)]
pub struct CommandSpec {
    pub argv: Vec<String>,
    /// May hold credentials: never put on a command line or in a log.
    pub env: Vec<(String, String)>,
    /// Variables that a host process must not inherit.
    pub without_env: Vec<String>,
    /// Written to stdin, which is then closed.
    pub stdin: Vec<u8>,
    /// The container network.
    pub network: String,
    /// Sent first when the command must end; SIGKILL follows.
    pub stop_signal: Signal,
    /// How long the command's children may hold its output open once it has exited.
    pub linger: Duration,
}

impl CommandSpec {
    pub(crate) fn program(&self) -> &str {
        self.argv.first().map_or("", String::as_str)
    }

    /// Why no machine could start this. An engine would report it as trouble of its own, again and again.
    pub(crate) fn flaw(&self) -> Option<&'static str> {
        let mut texts = self.argv.iter().chain(self.env.iter().flat_map(|(name, value)| [name, value]));
        if self.program().is_empty() {
            Some("the command is empty")
        } else if texts.any(|text| text.contains('\0')) {
            Some("the command or its environment holds a NUL character")
        } else if self.env.iter().any(|(name, _)| name.is_empty() || name.contains('=')) {
            Some("a variable's name is empty or holds `=`")
        } else {
            None
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The caller's side of a running command.
pub struct CommandIo {
    /// Chunks as they come: neither lines nor whole characters. Bounded, so memory stays flat.
    pub output: mpsc::Sender<(Stream, Bytes)>,
    /// Ends the command early. `run` still cleans up and returns its [`Exit`].
    pub stop: CancellationToken,
}

impl CommandIo {
    /// A caller that has stopped listening does not stop the command.
    pub(crate) async fn send(&self, stream: Stream, chunk: Bytes) {
        let _ = self.output.send((stream, chunk)).await;
    }

    /// Ends a command that never started as a shell would: a line on stderr, and a code.
    pub(crate) async fn refuse(&self, code: i32, reason: &str) -> Exit {
        self.send(Stream::Stderr, format!("ralphd: {reason}\n").into()).await;
        Exit { code, out_of_memory: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Exit {
    /// 128 + n after signal n; 127 or 126 if the program is missing or cannot be run.
    pub code: i32,
    pub out_of_memory: bool,
}

/// Signals a child's whole process group when it is dropped, so that a call that is given up leaves nothing running.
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
