//! One container, from attaching to removal. An exit code counts as the command's result only if the
//! engine confirms it.

use std::future::pending;
use std::io;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum as Status};
use bollard::query_parameters::{
    AttachContainerOptions, CreateContainerOptions, KillContainerOptions, RemoveContainerOptions,
    ResizeContainerTTYOptions,
};
use futures_util::StreamExt;
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use crate::error::{Problem, Unavailable};
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit, KILLED, NOT_FOUND, STOP_GRACE, Stream};
use crate::sandbox::docker::engine::{http_status, retry_unknown_state};
use crate::sandbox::runner::Engine;

/// How long the engine may take for something that should be instant. After that it counts as stuck.
const STUCK_TIMEOUT: Duration = Duration::from_secs(60);
/// How much of the error output is kept, to see whether the init could not run the program.
const INIT_MESSAGE_BYTES: usize = 1024;

pub struct Container<'a> {
    engine: &'a Engine,
    /// The container's id or name.
    id: String,
}

impl<'a> Container<'a> {
    pub fn new(engine: &'a Engine, id: String) -> Self {
        Self { engine, id }
    }

    /// Creates a container, in place of any that has this name.
    pub async fn create(engine: &'a Engine, name: &str, body: &ContainerCreateBody) -> Result<Self, Unavailable> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..CreateContainerOptions::default() };
        let create = || engine.client().create_container(Some(options.clone()), body.clone());
        let mut created = create().await;
        if created.as_ref().is_err_and(is_name_in_use) {
            Self::new(engine, name.to_owned()).remove().await?;
            created = create().await;
        }
        Ok(Self::new(engine, created.map_err(|error| engine.request_error("create a container", &error))?.id))
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub async fn attach(&self, body: &ContainerCreateBody) -> Result<AttachContainerResults, Unavailable> {
        let options = AttachContainerOptions {
            stream: true,
            stdin: body.open_stdin == Some(true),
            stdout: true,
            stderr: true,
            logs: false,
            // The default, Ctrl+P Ctrl+Q, would swallow a key that shells and agents use.
            detach_keys: Some("ctrl-^,ctrl-],ctrl-^,ctrl-]".into()),
        };
        let attached = self.engine.client().attach_container(&self.id, Some(options)).await;
        attached.map_err(|error| self.engine.request_error("attach to a container", &error))
    }

    pub async fn inspect(&self) -> Result<ContainerInspectResponse, Unavailable> {
        let details = retry_unknown_state(|| self.engine.client().inspect_container(&self.id, None)).await;
        details.map_err(|error| self.engine.request_error("inspect a container", &error))
    }

    pub async fn start(&self) -> Result<(), Unavailable> {
        let started = self.engine.client().start_container(&self.id, None).await;
        started.map_err(|error| self.engine.start_error(&error))
    }

    /// Ignores errors. They mean that the container or the engine has ended, and [`Self::wait`] reports both.
    pub async fn signal(&self, signal: Signal) {
        let options = KillContainerOptions { signal: signal.as_str().into() };
        let _ = timeout(STOP_GRACE, self.engine.client().kill_container(&self.id, Some(options))).await;
    }

    /// Ignores errors, because a terminal of the wrong size is no reason to end a session.
    pub async fn resize(&self, columns: u16, rows: u16) {
        let size = ResizeContainerTTYOptions { w: columns.into(), h: rows.into() };
        let _ = self.engine.client().resize_container_tty(&self.id, size).await;
    }

    pub async fn wait(&self) -> Result<i32, Unavailable> {
        let failure = match self.engine.client().wait_container(&self.id, None).next().await {
            Some(Ok(ended)) => match ended.error.and_then(|error| error.message).unwrap_or_default() {
                error if error.is_empty() && ended.status_code >= 0 => return Ok(ended.status_code as i32),
                error => Error::DockerStreamError { error },
            },
            Some(Err(Error::DockerContainerWaitError { error, code })) if error.is_empty() => return Ok(code as i32),
            Some(Err(Error::DockerContainerWaitError { error, .. })) => Error::DockerStreamError { error },
            Some(Err(error)) => error,
            None => io::Error::other("it closed the connection").into(),
        };
        Err(self.engine.request_error("wait for a container", &failure))
    }

    /// Removes the container, which ends every process in it. It is no error if the container is already gone.
    pub async fn remove(&self) -> Result<(), Unavailable> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        let deadline = Instant::now() + STUCK_TIMEOUT;
        loop {
            match self.engine.client().remove_container(&self.id, Some(options.clone())).await {
                // Someone else is removing it, and its name is taken until they are done.
                Err(error) if http_status(&error) == Some(409) && Instant::now() < deadline => {
                    sleep(Duration::from_millis(100)).await;
                }
                Err(error) if http_status(&error) != Some(404) => {
                    return Err(self.engine.request_error("remove a container", &error));
                }
                _ => return Ok(()),
            }
        }
    }

    /// Removes the container and returns `outcome`. If both are errors, that of `outcome` is reported.
    pub async fn remove_after<T>(&self, outcome: Result<T, Unavailable>) -> Result<T, Unavailable> {
        let removed = self.remove().await;
        let value = outcome?;
        removed?;
        Ok(value)
    }

    /// Starts the container and relays its input and output until it has ended.
    pub async fn run(
        &self,
        streams: AttachContainerResults,
        command: &CommandSpec,
        command_io: &CommandIo,
        image: &str,
    ) -> Result<Exit, Unavailable> {
        let AttachContainerResults { mut output, mut input } = streams;
        self.start().await?;
        let feed = async {
            // A command does not have to read its input.
            if command.has_input() && command.write_input(&mut input).await.is_ok() {
                let _ = input.shutdown().await;
            }
            pending().await
        };
        // The init writes its one line in several pieces, which can arrive as several frames.
        let mut first_errors = Vec::new();
        let read = async {
            while let Some(frame) = output.next().await {
                match frame {
                    Ok(LogOutput::StdErr { message }) => {
                        first_errors.extend(message.iter().take(INIT_MESSAGE_BYTES - first_errors.len()));
                        command_io.send(Stream::Stderr, message).await;
                    }
                    Ok(other) => command_io.send(Stream::Stdout, other.into_bytes()).await,
                    // This is how a connection ends when some of its input was never read.
                    Err(Error::IOError { err })
                        if err.kind() == io::ErrorKind::ConnectionReset && command.has_input() =>
                    {
                        break;
                    }
                    Err(error) => return Err(self.engine.request_error("pass on a container's output", &error)),
                }
            }
            Ok(())
        };
        let code = tokio::select! {
            code = self.wait_with_output(read) => code?,
            error = self.stop_on_request(command, command_io) => return Err(error),
            never = feed => never,
        };
        if code == 0 {
            return Ok(Exit { code, out_of_memory: false });
        }
        match init_failure(&String::from_utf8_lossy(&first_errors)) {
            Some(NOT_FOUND) => {
                Ok(command_io.fail_to_start(NOT_FOUND, &program_not_found(command.program(), image).to_string()).await)
            }
            Some(code) => Ok(Exit { code, out_of_memory: false }),
            None => self.confirm_failure(code, command_io.stop.is_cancelled()).await,
        }
    }

    /// Waits for the container and for `read`, which relays its output. Returns the exit code.
    pub async fn wait_with_output(
        &self,
        read: impl Future<Output = Result<(), Unavailable>>,
    ) -> Result<i32, Unavailable> {
        let mut wait = std::pin::pin!(self.wait());
        let mut read = std::pin::pin!(read);
        tokio::select! {
            code = &mut wait => {
                let code = code?;
                timeout(STUCK_TIMEOUT, read).await.map_err(|_| stuck("end a container's output"))??;
                return Ok(code);
            }
            read = &mut read => read?,
        }
        // The container's init holds the output open. If the output ends before the container, it was cut off.
        if let Ok(code) = timeout(Duration::from_millis(500), &mut wait).await {
            return code;
        }
        if self.inspect().await?.state.and_then(|state| state.running) != Some(false) {
            return Err(Unavailable::new("the container engine dropped the connection to a running container"));
        }
        timeout(STUCK_TIMEOUT, wait).await.map_err(|_| stuck("report a container's exit"))?
    }

    /// Stops the container when the caller asks for that. Returns only if the container survives SIGKILL.
    async fn stop_on_request(&self, command: &CommandSpec, command_io: &CommandIo) -> Unavailable {
        command_io.stop.cancelled().await;
        tokio::join!(self.signal(command.stop_signal), sleep(STOP_GRACE));
        self.signal(Signal::SIGKILL).await;
        sleep(STUCK_TIMEOUT).await;
        stuck("stop a container")
    }

    /// Checks that the failure `code` is the command's own. An engine that shuts down or removes the
    /// container reports such a code too.
    async fn confirm_failure(&self, code: i32, was_stopped: bool) -> Result<Exit, Unavailable> {
        let state = self.inspect().await?.state.unwrap_or_default();
        if matches!(state.status, Some(Status::REMOVING | Status::DEAD)) {
            return Err(Unavailable::new("another program removed a running container"));
        }
        // Engines sometimes miss the kernel's notice, so a SIGKILL that ralphd did not send counts too.
        let is_unexplained_kill = code == KILLED && !was_stopped;
        Ok(Exit { code, out_of_memory: state.oom_killed == Some(true) || is_unexplained_kill })
    }
}

pub fn is_name_in_use(error: &Error) -> bool {
    http_status(error) == Some(409) || error.to_string().contains("already in use")
}

fn stuck(action: &str) -> Unavailable {
    Unavailable::new(format!("the container engine did not {action} within {} seconds", STUCK_TIMEOUT.as_secs()))
}

/// If `stderr` begins with Docker's or Podman's init saying that it could not run the program, the exit code
/// that a shell would give.
fn init_failure(stderr: &str) -> Option<i32> {
    let line = stderr.lines().next()?;
    let from_init = line.starts_with("[FATAL tini") || line.starts_with("ERROR (catatonit");
    if !from_init || !line.contains("exec") {
        return None;
    }
    Some(if line.contains("No such file") { NOT_FOUND } else { CANNOT_RUN })
}

pub fn program_not_found(program: &str, image: &str) -> Problem {
    let hint = match program {
        "claude" | "codex" | "opencode" | "pi" | "amp" => format!("add it with `ralphd image build --agent {program}`"),
        _ => "add it in .ralph/Dockerfile, or mount it with container.mounts".into(),
    };
    Problem::new(format!("{program}: command not found in the image {image}"), hint)
}
