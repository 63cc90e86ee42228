//! Runs commands as plain processes, each in a session of its own.

mod strays;

use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use async_trait::async_trait;
use bytes::{Bytes, BytesMut};
use nix::errno::Errno;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, killpg, sigaction};
use nix::unistd::{Pid, setsid};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::Unavailable;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit, NOT_FOUND, STOP_GRACE, Stream};
use crate::sandbox::runner::{RunLocation, Runner};
use crate::sandbox::scratch::is_scratch;
use strays::Hunt;

/// Claude Code refuses to start inside itself, and the rest would aim a command's git at the user's checkout.
const NOT_INHERITED: [&str; 16] = [
    "CLAUDECODE",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_COMMON_DIR",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_DIR",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_NAMESPACE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
    "GIT_WORK_TREE",
];

const CHUNK: usize = 64 << 10;
/// The most that a pipe can be made to hold.
const PIPE_CAPACITY: usize = 1 << 20;

pub struct Host {
    /// The variable that holds a process's slot. The repository is in its name, so that a ralphd
    /// run by a step adds a marker to its own steps and replaces none.
    marker: String,
}

impl Host {
    pub fn new(repo_root: &Path) -> Self {
        Self { marker: format!("RALPHD_SLOT_{}", super::runner::repository_id(repo_root)) }
    }

    /// Side slots have a variable of their own, so that a daemon's sweep of all slots misses them.
    fn marker(&self, slot: Option<usize>) -> String {
        format!("{}{}", self.marker, if slot.is_some_and(is_scratch) { "_SIDE" } else { "" })
    }

    async fn end(&self, slot: Option<usize>, session: Option<Pid>) -> Result<usize, Unavailable> {
        let hunt = Hunt::new(&self.marker(slot), slot, session);
        let ended = tokio::task::spawn_blocking(move || hunt.kill_all()).await;
        ended
            .map_err(io::Error::other)
            .flatten()
            .map_err(|error| Unavailable::new(format!("cannot end a step: {error}")))
    }

    /// Waits for the command, then briefly for its output to close, then ends all that it started.
    async fn watch(
        &self,
        mut child: Child,
        slot: usize,
        process: &CommandSpec,
        stop: &CancellationToken,
        output_closed: &CancellationToken,
    ) -> Result<ExitStatus, Unavailable> {
        let leader = child.id().map(|pid| Pid::from_raw(pid.cast_signed()));
        let status = tokio::select! {
            status = child.wait() => status,
            () = stop.cancelled() => {
                let signal = |signal| leader.map(|group| killpg(group, signal));
                signal(process.stop_signal);
                if timeout(STOP_GRACE, child.wait()).await.is_err() {
                    signal(Signal::SIGKILL);
                }
                child.wait().await
            }
        };
        tokio::select! {
            () = output_closed.cancelled() => {}
            () = stop.cancelled() => {}
            () = sleep(process.linger) => {}
        }
        self.end(Some(slot), leader).await?;
        status.map_err(lost)
    }
}

#[async_trait]
impl Runner for Host {
    fn is_isolated(&self) -> bool {
        false
    }

    fn identity(&self) -> String {
        "host".into()
    }

    fn owner(&self) -> Option<(u32, u32)> {
        None
    }

    async fn run(&self, place: &RunLocation, process: CommandSpec, command_io: CommandIo) -> Result<Exit, Unavailable> {
        if let Some(flaw) = process.flaw() {
            return Ok(command_io.refuse(CANNOT_RUN, flaw).await);
        }
        let mut command = command(place, &process);
        command.env(self.marker(Some(place.slot)), place.slot.to_string()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
        unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
        let spawned = tokio::task::spawn_blocking(move || command.spawn()).await.map_err(io::Error::other).flatten();
        let mut child = match spawned {
            Ok(child) => child,
            Err(error) => {
                let (code, reason) = not_started(place, &process, &error)?;
                return Ok(command_io.refuse(code, &reason).await);
            }
        };

        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (output_closed, over) = (CancellationToken::new(), CancellationToken::new());
        let feed = over.run_until_cancelled(async {
            // A command is free not to read its input.
            stdin?.write_all(&process.stdin).await.ok()
        });
        let read = async {
            tokio::join!(
                relay(stdout, Stream::Stdout, &command_io, &over),
                relay(stderr, Stream::Stderr, &command_io, &over)
            );
            output_closed.cancel();
        };
        let watch = async {
            let status = self.watch(child, place.slot, &process, &command_io.stop, &output_closed).await;
            over.cancel();
            status
        };
        let (_, (), status) = tokio::join!(feed, read, watch);
        Ok(Exit { code: exit_code(status?), out_of_memory: false })
    }

    async fn run_interactive(&self, place: &RunLocation, process: CommandSpec) -> Result<i32, Unavailable> {
        let _keys = KeysGoToChild::new();
        match command(place, &process).spawn() {
            Ok(mut child) => child.wait().await.map(exit_code).map_err(lost),
            Err(error) => Err(Unavailable::new(not_started(place, &process, &error)?.1)),
        }
    }

    async fn sweep(&self, slot: Option<usize>) -> Result<usize, Unavailable> {
        self.end(slot, None).await
    }
}

fn command(place: &RunLocation, process: &CommandSpec) -> Command {
    let mut command = Command::new(process.program());
    command.args(process.argv.iter().skip(1)).current_dir(&place.directory).env("PWD", &place.directory);
    for name in NOT_INHERITED.into_iter().chain(process.without_env.iter().map(String::as_str)) {
        command.env_remove(name);
    }
    command.envs(process.env.iter().map(|(name, value)| (name, value)));
    command
}

/// The exit code and reason where the command is at fault, and an error where the machine is.
fn not_started(place: &RunLocation, process: &CommandSpec, error: &io::Error) -> Result<(i32, String), Unavailable> {
    let program = process.program();
    if !place.directory.is_dir() {
        return Err(Unavailable::new(format!("cannot start `{program}`: {} is gone", place.directory.display())));
    }
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ENOENT | Errno::ENOTDIR) => Ok((NOT_FOUND, format!("{program}: command not found"))),
        Some(Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE | Errno::ENOSPC | Errno::ETXTBSY) | None => {
            Err(Unavailable::new(format!("cannot start `{program}`: {error}")))
        }
        Some(errno) => Ok((CANNOT_RUN, format!("{program}: {}", errno.desc()))),
    }
}

fn lost(error: io::Error) -> Unavailable {
    Unavailable::new(format!("lost track of a command: {error}"))
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// Passes a pipe on until it closes. Once the command is `over`, takes what is there and waits for no more.
async fn relay(
    pipe: Option<impl AsyncRead + AsFd + Unpin>,
    stream: Stream,
    command_io: &CommandIo,
    over: &CancellationToken,
) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = BytesMut::new();
    loop {
        if buffer.capacity() < CHUNK / 8 {
            buffer.reserve(CHUNK);
        }
        tokio::select! {
            biased;
            () = over.cancelled() => break,
            read = pipe.read_buf(&mut buffer) => match read {
                Ok(1..) => command_io.send(stream, buffer.split().freeze()).await,
                _ => return,
            },
        }
    }
    // The runtime may not have noticed the last write yet, so ask the pipe itself. It does not block.
    buffer.resize(CHUNK, 0);
    for _ in 0..=PIPE_CAPACITY / CHUNK {
        let Ok(length @ 1..) = nix::unistd::read(&pipe, &mut buffer) else { return };
        command_io.send(stream, Bytes::copy_from_slice(&buffer[..length])).await;
    }
}

/// While this lives, Ctrl+C and Ctrl+\ are the business of the child that shares our terminal.
struct KeysGoToChild(Vec<(Signal, SigAction)>);

impl KeysGoToChild {
    fn new() -> Self {
        // A child would inherit "ignore", but not a handler.
        extern "C" fn nothing(_: i32) {}
        let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::SA_RESTART, SigSet::empty());
        // SAFETY: the handler does nothing.
        let replace = |signal| Some((signal, unsafe { sigaction(signal, &action) }.ok()?));
        Self([Signal::SIGINT, Signal::SIGQUIT].into_iter().filter_map(replace).collect())
    }
}

impl Drop for KeysGoToChild {
    fn drop(&mut self) {
        for (signal, previous) in &self.0 {
            // SAFETY: this puts back the action that was installed before.
            let _ = unsafe { sigaction(*signal, previous) };
        }
    }
}
