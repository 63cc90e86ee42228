//! Joins the user's terminal, or their pipes, to a command in a pod.

use std::future::pending;
use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::{Result, ensure};
use kube::api::{AttachedProcess, TerminalSize};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::WORK;
use super::exec::{Target, exit_code};
use super::slot::Slot;
use super::step::{command_script, work_parcel};
use crate::error::Unavailable;
use crate::process::CommandSpec;
use crate::sandbox::terminal::{RawMode, read_stdin};

/// The command is left in a file first, since stdin is the user's.
const RUN_COMMAND: &str = r#". /dev/shm/command && rm /dev/shm/command && cd /ralph/work/tree && exec "$@""#;

async fn show(from: Option<impl AsyncRead + Unpin>, mut to: impl AsyncWrite + Unpin) {
    if let Some(mut from) = from {
        // A reader that has left must not hold the command up.
        let _ = tokio::io::copy(&mut from, &mut to).await;
        let _ = tokio::io::copy(&mut from, &mut tokio::io::sink()).await;
    }
}

/// Passes on changes of size. Returns an exit code when we ourselves are told to end.
async fn follow_signals(process: &mut AttachedProcess) -> io::Result<i32> {
    let (mut resized, mut interrupted) = (signal(SignalKind::window_change())?, signal(SignalKind::interrupt())?);
    let (mut terminated, mut hung_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut sizes = process.terminal_size();
    loop {
        if let (Some(sizes), Ok((width, height))) = (&mut sizes, ratatui::crossterm::terminal::size()) {
            let _ = sizes.try_send(TerminalSize { width, height });
        }
        tokio::select! {
            _ = resized.recv() => {}
            _ = interrupted.recv() => return Ok(130),
            _ = terminated.recv() => return Ok(143),
            _ = hung_up.recv() => return Ok(129),
        }
    }
}

async fn converse(target: Target<'_>, tty: bool) -> Result<i32> {
    let mut process = target.cluster.exec(target.pod, WORK, RUN_COMMAND, tty).await.map_err(Unavailable::from)?;
    let (stdin, stdout, stderr) = (process.stdin(), process.stdout(), process.stderr());
    let status = process.take_status().ok_or_else(|| target.broken("it has no status"))?;
    let _raw = tty.then(RawMode::enter).transpose()?;
    let type_in = async {
        if let Some(mut stdin) = stdin {
            let mut typed = read_stdin();
            while let Some(chunk) = typed.recv().await {
                let _ = stdin.write_all(&chunk).await;
            }
            let _ = stdin.shutdown().await;
        }
        pending().await
    };
    let listen = async { tokio::join!(status, show(stdout, tokio::io::stdout()), show(stderr, tokio::io::stderr())).0 };
    tokio::select! {
        status = listen => Ok(exit_code(status).map_err(|cause| target.broken(cause))?),
        code = follow_signals(&mut process) => Ok(code?),
        never = type_in => never,
    }
}

impl Slot {
    pub(super) async fn run_on_terminal(&self, mut process: CommandSpec) -> Result<i32> {
        let tty = io::stdin().is_terminal() && io::stdout().is_terminal();
        process.env.extend(std::env::var("TERM").ok().filter(|_| tty).map(|term| ("TERM".to_owned(), term)));
        let (pod, _) = self.pod.ready(WORK).await?;
        let target = Target { cluster: &self.runtime.site.cluster, pod: &pod, container: WORK };
        let mut parcel = work_parcel();
        parcel.file("command", command_script(&process)).line("mv \"$in/command\" /dev/shm/command");
        self.desk().may_be_running = true;
        let (code, _, said) = target.ask_briefly(parcel, Duration::from_secs(60)).await?;
        ensure!(code == 0, "cannot start a command in the pod {pod}: {said}");
        let code = converse(target, tty).await?;
        self.make_sure_nothing_runs().await.map(|()| code)
    }
}
