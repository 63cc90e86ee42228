//! One container, from attaching to removal. Only an exit that the engine confirms is a result.

use std::future::pending;
use std::io;
use std::time::Duration;

use bollard::container::{AttachContainerResults, LogOutput};
use bollard::errors::Error;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum as Status};
use bollard::query_parameters::{
    AttachContainerOptions, KillContainerOptions, RemoveContainerOptions, ResizeContainerTTYOptions,
};
use futures_util::StreamExt;
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use crate::error::Unavailable;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit, NOT_FOUND, STOP_GRACE, Stream};
use crate::sandbox::docker::engine::{once_settled, status};
use crate::sandbox::runner::Engine;

/// How long the engine may take over what should be instant, before it counts as stuck.
const PATIENCE: Duration = Duration::from_secs(60);

pub struct Container<'a> {
    engine: &'a Engine,
    /// An id or a name.
    id: String,
}

impl<'a> Container<'a> {
    pub fn new(engine: &'a Engine, id: String) -> Self {
        Self { engine, id }
    }

    pub async fn attach(&self, body: &ContainerCreateBody) -> Result<AttachContainerResults, Unavailable> {
        let options = AttachContainerOptions {
            stream: true,
            stdin: body.open_stdin == Some(true),
            stdout: true,
            stderr: true,
            logs: false,
            // The default, Ctrl+P Ctrl+Q, would hold back a key that shells and agents use.
            detach_keys: Some("ctrl-^,ctrl-],ctrl-^,ctrl-]".into()),
        };
        let attached = self.engine.client().attach_container(&self.id, Some(options)).await;
        attached.map_err(|error| self.engine.trouble("attach to a container", &error))
    }

    pub async fn inspect(&self) -> Result<ContainerInspectResponse, Unavailable> {
        let seen = once_settled(|| self.engine.client().inspect_container(&self.id, None)).await;
        seen.map_err(|error| self.engine.trouble("inspect a container", &error))
    }

    pub async fn start(&self) -> Result<(), Unavailable> {
        let started = self.engine.client().start_container(&self.id, None).await;
        started.map_err(|error| self.engine.trouble("start a container", &error))
    }

    /// Fails only when the container has ended or the engine has, and waiting shows both.
    pub async fn signal(&self, signal: Signal) {
        let options = KillContainerOptions { signal: signal.as_str().into() };
        let _ = timeout(STOP_GRACE, self.engine.client().kill_container(&self.id, Some(options))).await;
    }

    /// A terminal of the wrong size is no reason to end a session.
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
        Err(self.engine.trouble("wait for a container", &failure))
    }

    /// Removes the container, and with it every process in it. One that is gone already is fine.
    pub async fn remove(&self) -> Result<(), Unavailable> {
        let options = RemoveContainerOptions { force: true, v: true, link: false };
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.engine.client().remove_container(&self.id, Some(options.clone())).await {
                // Someone else is removing it, and its name is taken until they are done.
                Err(error) if status(&error) == Some(409) && Instant::now() < deadline => {
                    sleep(Duration::from_millis(100)).await;
                }
                Err(error) if status(&error) != Some(404) => {
                    return Err(self.engine.trouble("remove a container", &error));
                }
                _ => return Ok(()),
            }
        }
    }

    /// Removes the container whatever the outcome. The first trouble is the one reported.
    pub async fn finish<T>(&self, outcome: Result<T, Unavailable>) -> Result<T, Unavailable> {
        let removed = self.remove().await;
        outcome.and_then(|value| removed.map(|()| value))
    }

    /// Starts the container and relays its input and output until it has ended.
    pub async fn run(
        &self,
        streams: AttachContainerResults,
        process: &CommandSpec,
        command_io: &CommandIo,
        image: &str,
    ) -> Result<Exit, Unavailable> {
        let AttachContainerResults { mut output, mut input } = streams;
        self.start().await?;
        let feed = async {
            // A command is free not to read its input.
            if !process.stdin.is_empty() && input.write_all(&process.stdin).await.is_ok() {
                let _ = input.shutdown().await;
            }
            pending().await
        };
        let mut first = true;
        let mut not_started = None;
        let read = async {
            while let Some(frame) = output.next().await {
                match frame {
                    Ok(LogOutput::StdErr { message }) => {
                        if first {
                            not_started = init_failure(&String::from_utf8_lossy(&message));
                        }
                        command_io.send(Stream::Stderr, message).await;
                    }
                    Ok(other) => command_io.send(Stream::Stdout, other.into_bytes()).await,
                    // This is how a connection ends when some of its input was never read.
                    Err(Error::IOError { err })
                        if err.kind() == io::ErrorKind::ConnectionReset && !process.stdin.is_empty() =>
                    {
                        break;
                    }
                    Err(error) => return Err(self.engine.trouble("pass on a container's output", &error)),
                }
                first = false;
            }
            Ok(())
        };
        let code = tokio::select! {
            code = self.outlast(read) => code?,
            trouble = self.stop_on_request(process, command_io) => return Err(trouble),
            never = feed => never,
        };
        match not_started.filter(|_| code != 0) {
            Some(NOT_FOUND) => Ok(command_io.refuse(NOT_FOUND, &missing(process.program(), image)).await),
            Some(code) => Ok(Exit { code, out_of_memory: false }),
            None => self.confirm(code).await,
        }
    }

    /// The exit code, once both the container and `read`, which relays its output, have ended.
    pub async fn outlast(&self, read: impl Future<Output = Result<(), Unavailable>>) -> Result<i32, Unavailable> {
        let mut wait = std::pin::pin!(self.wait());
        let mut read = std::pin::pin!(read);
        tokio::select! {
            code = &mut wait => {
                let code = code?;
                timeout(PATIENCE, read).await.map_err(|_| stuck("end a container's output"))??;
                return Ok(code);
            }
            read = &mut read => read?,
        }
        // Init holds the output open, so output that ends before the container does was cut off.
        if let Ok(code) = timeout(Duration::from_millis(500), &mut wait).await {
            return code;
        }
        if self.inspect().await?.state.and_then(|state| state.running) != Some(false) {
            return Err(Unavailable::new("the container engine dropped the connection to a running container"));
        }
        timeout(PATIENCE, wait).await.map_err(|_| stuck("report a container's exit"))?
    }

    /// Returns only if the container outlives SIGKILL.
    async fn stop_on_request(&self, process: &CommandSpec, command_io: &CommandIo) -> Unavailable {
        command_io.stop.cancelled().await;
        tokio::join!(self.signal(process.stop_signal), sleep(STOP_GRACE));
        self.signal(Signal::SIGKILL).await;
        sleep(PATIENCE).await;
        stuck("stop a container")
    }

    /// An engine that shuts down, or removes the container, also yields a code. Only a failure can be that.
    async fn confirm(&self, code: i32) -> Result<Exit, Unavailable> {
        if code == 0 {
            return Ok(Exit { code, out_of_memory: false });
        }
        let state = self.inspect().await?.state.unwrap_or_default();
        if matches!(state.status, Some(Status::REMOVING | Status::DEAD)) {
            return Err(Unavailable::new("something else removed a container while it ran"));
        }
        Ok(Exit { code, out_of_memory: state.oom_killed == Some(true) })
    }
}

fn stuck(action: &str) -> Unavailable {
    Unavailable::new(format!("the container engine did not {action} within {} seconds", PATIENCE.as_secs()))
}

/// The shell's code for it, if this is Docker's or Podman's init saying that it could not run the program.
fn init_failure(first_output: &str) -> Option<i32> {
    let from_init = first_output.starts_with("[FATAL tini") || first_output.starts_with("ERROR (catatonit");
    (from_init && first_output.contains("exec"))
        .then(|| if first_output.contains("No such file") { NOT_FOUND } else { CANNOT_RUN })
}

fn missing(program: &str, image: &str) -> String {
    let advice = match program {
        "claude" | "codex" | "opencode" | "pi" | "amp" => format!("add it with `ralphd image build --agent {program}`"),
        _ => "add it in .ralph/Dockerfile, or mount it with container.mounts".into(),
    };
    format!("{program}: command not found in the image {image}; {advice}")
}
