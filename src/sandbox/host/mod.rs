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
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::error::Unavailable;
use crate::git::HOOK_VARIABLES;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit, NOT_FOUND, STOP_GRACE, Stream};
use crate::sandbox::runner::{RunLocation, Runner};
use crate::sandbox::scratch::is_scratch;
use strays::StrayKiller;

/// The variables that a command does not inherit, in addition to [`HOOK_VARIABLES`]. Claude Code refuses to
/// start inside itself. Git's variables would point the command's git at the user's checkout.
const ALSO_NOT_INHERITED: [&str; 9] = [
    "CLAUDECODE",
    "GIT_CONFIG",
    "GIT_CONFIG_PARAMETERS",
    "GIT_GRAFT_FILE",
    "GIT_IMPLICIT_WORK_TREE",
    "GIT_NO_REPLACE_OBJECTS",
    "GIT_PREFIX",
    "GIT_REPLACE_REF_BASE",
    "GIT_SHALLOW_FILE",
];

const CHUNK_SIZE: usize = 64 << 10;
/// The largest size that a program can give a pipe.
const PIPE_CAPACITY: usize = 1 << 20;

pub struct HostRunner {
    /// The name of the variable that marks a process with its slot. The name includes the repository's id.
    /// So if a command runs another ralphd, that one adds a marker of its own and does not replace this one.
    marker: String,
}

impl HostRunner {
    pub fn new(repo_root: &Path) -> Self {
        Self { marker: format!("RALPHD_SLOT_{}", super::runner::repository_id(repo_root)) }
    }

    /// Scratch slots have a variable of their own, so that a daemon's sweep of all slots leaves them alone.
    fn marker(&self, slot: Option<usize>) -> String {
        format!("{}{}", self.marker, if slot.is_some_and(is_scratch) { "_SIDE" } else { "" })
    }

    /// Kills the processes that have the slot's marker or are in `session`, and returns their number.
    async fn kill_strays(&self, slot: Option<usize>, session: Option<Pid>) -> Result<usize, Unavailable> {
        let killer = StrayKiller::new(&self.marker(slot), slot, session);
        let killed = tokio::task::spawn_blocking(move || killer.kill_all()).await.map_err(io::Error::other).flatten();
        killed.map_err(|error| Unavailable::new(format!("cannot stop a command: {error}")))
    }

    /// Waits for the command, then briefly for its output to close, and then kills all that it started.
    async fn wait_and_clean_up(
        &self,
        mut child: Child,
        slot: usize,
        spec: &CommandSpec,
        stop: &CancellationToken,
        output_closed: &CancellationToken,
    ) -> Result<ExitStatus, Unavailable> {
        let leader = child.id().map(|pid| Pid::from_raw(pid.cast_signed()));
        let status = tokio::select! {
            status = child.wait() => status,
            () = stop.cancelled() => {
                signal_group(leader, spec.stop_signal);
                let stopped = timeout(STOP_GRACE, child.wait()).await;
                if stopped.is_err() {
                    signal_group(leader, Signal::SIGKILL);
                }
                child.wait().await
            }
        };
        tokio::select! {
            () = output_closed.cancelled() => {}
            () = stop.cancelled() => {}
            () = sleep(spec.linger) => {}
        }
        self.kill_strays(Some(slot), leader).await?;
        status.map_err(wait_error)
    }
}

#[async_trait]
impl Runner for HostRunner {
    fn is_isolated(&self) -> bool {
        false
    }

    fn identity(&self) -> String {
        "host".into()
    }

    fn owner(&self) -> Option<(u32, u32)> {
        None
    }

    async fn run(&self, location: &RunLocation, spec: CommandSpec, command_io: CommandIo) -> Result<Exit, Unavailable> {
        if let Some(reason) = spec.invalid_reason() {
            return Ok(command_io.fail_to_start(CANNOT_RUN, reason).await);
        }
        let mut command = build_command(location, &spec);
        command.env(self.marker(Some(location.slot)), location.slot.to_string()).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: both calls are async-signal-safe, and the closure allocates nothing.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                // A shell makes its background jobs ignore SIGINT, and that is the stop signal of some agents.
                nix::sys::signal::signal(Signal::SIGINT, SigHandler::SigDfl)?;
                Ok(())
            })
        };
        let spawned = tokio::task::spawn_blocking(move || command.spawn()).await.map_err(io::Error::other).flatten();
        let mut child = match spawned {
            Ok(child) => child,
            Err(error) => {
                let (code, reason) = spawn_failure(location, &spec, &error)?;
                return Ok(command_io.fail_to_start(code, &reason).await);
            }
        };

        let stdin = child.stdin.take();
        let stdout = child.stdout.take();
        let stderr = child.stderr.take();
        let output_closed = CancellationToken::new();
        let finished = CancellationToken::new();
        let feed = finished.run_until_cancelled(async {
            // A command does not have to read its input.
            spec.write_input(&mut stdin?).await.ok()
        });
        let read = async {
            tokio::join!(
                relay(stdout, Stream::Stdout, &command_io, &finished),
                relay(stderr, Stream::Stderr, &command_io, &finished)
            );
            output_closed.cancel();
        };
        let wait = async {
            let status = self.wait_and_clean_up(child, location.slot, &spec, &command_io.stop, &output_closed).await;
            finished.cancel();
            status
        };
        let (_, (), status) = tokio::join!(feed, read, wait);
        Ok(Exit { code: exit_code(status?), out_of_memory: false })
    }

    async fn run_interactive(&self, location: &RunLocation, spec: CommandSpec) -> Result<i32, Unavailable> {
        let _guard = InterruptGuard::new();
        match build_command(location, &spec).spawn() {
            Ok(mut child) => child.wait().await.map(exit_code).map_err(wait_error),
            Err(error) => {
                let (_, reason) = spawn_failure(location, &spec, &error)?;
                Err(Unavailable::new(reason))
            }
        }
    }

    async fn sweep(&self, slot: Option<usize>) -> Result<usize, Unavailable> {
        self.kill_strays(slot, None).await
    }
}

fn signal_group(leader: Option<Pid>, signal: Signal) {
    if let Some(group) = leader {
        // The group may have ended already.
        let _ = killpg(group, signal);
    }
}

fn build_command(location: &RunLocation, spec: &CommandSpec) -> Command {
    let mut command = Command::new(spec.program());
    command.args(spec.argv.iter().skip(1)).current_dir(&location.directory).env("PWD", &location.directory);
    let never_inherited = HOOK_VARIABLES.into_iter().chain(ALSO_NOT_INHERITED);
    for name in never_inherited.chain(spec.without_env.iter().map(String::as_str)) {
        command.env_remove(name);
    }
    command.envs(spec.env.iter().map(|(name, value)| (name, value)));
    command
}

/// Explains why a command did not start. Returns an exit code and a reason if the command is at fault, and
/// an error if the machine is.
fn spawn_failure(location: &RunLocation, spec: &CommandSpec, error: &io::Error) -> Result<(i32, String), Unavailable> {
    let program = spec.program();
    if !location.directory.is_dir() {
        return Err(Unavailable::new(format!(
            "cannot start `{program}`: {} no longer exists",
            location.directory.display()
        )));
    }
    match error.raw_os_error().map(Errno::from_raw) {
        Some(Errno::ENOENT | Errno::ENOTDIR) => Ok((NOT_FOUND, format!("{program}: command not found"))),
        Some(Errno::EAGAIN | Errno::ENOMEM | Errno::EMFILE | Errno::ENFILE | Errno::ENOSPC | Errno::ETXTBSY) | None => {
            Err(Unavailable::new(format!("cannot start `{program}`: {error}")))
        }
        Some(errno) => Ok((CANNOT_RUN, format!("{program}: {}", errno.desc()))),
    }
}

fn wait_error(error: io::Error) -> Unavailable {
    Unavailable::new(format!("lost track of a command: {error}"))
}

fn exit_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// Passes on a pipe's output until it closes. Once the command is `finished`, reads only what is already there.
async fn relay(
    pipe: Option<impl AsyncRead + AsFd + Unpin>,
    stream: Stream,
    command_io: &CommandIo,
    finished: &CancellationToken,
) {
    let Some(mut pipe) = pipe else { return };
    let mut buffer = BytesMut::new();
    loop {
        if buffer.capacity() < CHUNK_SIZE / 8 {
            buffer.reserve(CHUNK_SIZE);
        }
        tokio::select! {
            biased;
            () = finished.cancelled() => break,
            read = pipe.read_buf(&mut buffer) => match read {
                Ok(1..) => command_io.send(stream, buffer.split().freeze()).await,
                _ => return,
            },
        }
    }
    // tokio may not have noticed the last write yet, so read the pipe directly. The pipe does not block.
    buffer.resize(CHUNK_SIZE, 0);
    for _ in 0..=PIPE_CAPACITY / CHUNK_SIZE {
        let Ok(length @ 1..) = nix::unistd::read(&pipe, &mut buffer) else { return };
        command_io.send(stream, Bytes::copy_from_slice(&buffer[..length])).await;
    }
}

/// Until this is dropped, Ctrl+C and Ctrl+\ do not stop ralphd. They affect only the child that shares its
/// terminal. The field holds the earlier signal actions.
struct InterruptGuard(Vec<(Signal, SigAction)>);

impl InterruptGuard {
    fn new() -> Self {
        // An ignored signal would stay ignored in the child. A handler is not inherited.
        extern "C" fn nothing(_: i32) {}
        let action = SigAction::new(SigHandler::Handler(nothing), SaFlags::SA_RESTART, SigSet::empty());
        let mut previous_actions = Vec::new();
        for signal in [Signal::SIGINT, Signal::SIGQUIT] {
            // SAFETY: the handler does nothing.
            let replaced = unsafe { sigaction(signal, &action) };
            if let Ok(previous) = replaced {
                previous_actions.push((signal, previous));
            }
        }
        Self(previous_actions)
    }
}

impl Drop for InterruptGuard {
    fn drop(&mut self) {
        for (signal, previous) in &self.0 {
            // SAFETY: this puts back the action that was installed before.
            let _ = unsafe { sigaction(*signal, previous) };
        }
    }
}
