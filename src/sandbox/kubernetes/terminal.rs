//! Connects the user's terminal, or their pipes, to a command in a pod.

use std::future::pending;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::Result;
use kube::api::{AttachedProcess, TerminalSize};
use nix::sys::signal::Signal;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::WORK;
use super::command::{command_script, work_payload};
use super::exec::PodContainer;
use super::slot::PodSandbox;
use crate::error::{Unavailable, from_tool_message};
use crate::process::CommandSpec;
use crate::sandbox::terminal::{RawMode, read_stdin};

/// Runs the command that an earlier exec left in a file. It cannot come on stdin, which is the user's.
const RUN_COMMAND: &str = r#". /dev/shm/command && rm /dev/shm/command && cd /ralph/work/tree && exec "$@""#;
const UPLOAD_TIMEOUT: Duration = Duration::from_secs(60);

impl PodSandbox {
    pub(super) async fn run_on_terminal(&self, mut command: CommandSpec) -> Result<i32> {
        let tty = io::stdin().is_terminal() && io::stdout().is_terminal();
        if tty && let Ok(term) = std::env::var("TERM") {
            command.env.push(("TERM".to_owned(), term));
        }
        let (pod, _) = self.pod.ready(WORK).await?;
        let container = self.container(&pod, WORK);
        let mut payload = work_payload();
        payload.file("command", command_script(&command)).line("mv \"$in/command\" /dev/shm/command");
        self.state().command_may_be_running = true;
        let upload = container.run_short_script(payload, UPLOAD_TIMEOUT).await?;
        if upload.code != 0 {
            return Err(from_tool_message(format!("cannot start a command in the pod {pod}: {}", upload.stderr)));
        }
        let code = run_attached(container, tty).await?;
        self.ensure_nothing_runs().await?;
        Ok(code)
    }
}

async fn run_attached(container: PodContainer<'_>, tty: bool) -> Result<i32> {
    let mut process = container.cluster.exec(container.pod, WORK, RUN_COMMAND, tty).await.map_err(Unavailable::from)?;
    let stdin = process.stdin();
    let stdout = process.stdout();
    let stderr = process.stderr();
    let status = process.take_status().ok_or_else(|| container.connection_error("it has no status"))?;
    let _raw = RawMode::enter_if(tty)?;
    let relay_input = async {
        if let Some(mut stdin) = stdin {
            let mut typed = read_stdin();
            while let Some(chunk) = typed.recv().await {
                let _ = stdin.write_all(&chunk).await;
            }
            let _ = stdin.shutdown().await;
        }
        pending().await
    };
    let relay_output =
        async { tokio::join!(status, relay(stdout, tokio::io::stdout()), relay(stderr, tokio::io::stderr())).0 };
    tokio::select! {
        status = relay_output => Ok(container.exit_code(status)?),
        code = forward_signals(&mut process) => Ok(code?),
        never = relay_input => never,
    }
}

async fn relay(from: Option<impl AsyncRead + Unpin>, mut to: impl AsyncWrite + Unpin) {
    if let Some(mut from) = from {
        let _ = tokio::io::copy(&mut from, &mut to).await;
        // If the reader has gone, the rest is discarded, so that the command does not block.
        let _ = tokio::io::copy(&mut from, &mut tokio::io::sink()).await;
    }
}

/// Passes on changes of the terminal's size. Returns an exit code when ralphd itself is told to end.
async fn forward_signals(process: &mut AttachedProcess) -> io::Result<i32> {
    let mut resized = signal(SignalKind::window_change())?;
    let mut interrupted = signal(SignalKind::interrupt())?;
    let mut terminated = signal(SignalKind::terminate())?;
    let mut hung_up = signal(SignalKind::hangup())?;
    let mut sizes = process.terminal_size();
    loop {
        if let Some(sizes) = &mut sizes
            && let Ok((width, height)) = ratatui::crossterm::terminal::size()
        {
            let _ = sizes.try_send(TerminalSize { width, height });
        }
        tokio::select! {
            _ = resized.recv() => {}
            _ = interrupted.recv() => return Ok(128 + Signal::SIGINT as i32),
            _ = terminated.recv() => return Ok(128 + Signal::SIGTERM as i32),
            _ = hung_up.recv() => return Ok(128 + Signal::SIGHUP as i32),
        }
    }
}
