//! Joins the user's terminal, or their pipes, to a container.

use std::future::pending;
use std::io;

use bollard::container::{AttachContainerResults, LogOutput};
use futures_util::StreamExt;
use nix::sys::signal::Signal;
use ratatui::crossterm::terminal;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::signal::unix::{SignalKind, signal};

use super::container::Container;
use crate::error::Unavailable;
use crate::sandbox::terminal::{RawMode, read_stdin};

/// Starts the container, and returns its exit code.
pub async fn converse(
    container: &Container<'_>,
    streams: AttachContainerResults,
    tty: bool,
) -> Result<i32, Unavailable> {
    let AttachContainerResults { mut output, mut input } = streams;
    let _raw = tty.then(RawMode::enter).transpose().map_err(broken)?;
    container.start().await?;
    let type_in = async {
        let mut typed = read_stdin();
        while let Some(chunk) = typed.recv().await {
            if write(&mut input, &chunk).await.is_err() {
                break;
            }
        }
        let _ = input.shutdown().await;
        pending().await
    };
    let show = async {
        while let Some(Ok(frame)) = output.next().await {
            let written = match frame {
                LogOutput::StdErr { message } => write(&mut tokio::io::stderr(), &message).await,
                other => write(&mut tokio::io::stdout(), other.as_ref()).await,
            };
            if written.is_err() {
                // As for any program whose reader has left.
                container.signal(Signal::SIGPIPE).await;
            }
        }
        Ok(())
    };
    tokio::select! {
        code = container.outlast(show) => code,
        ended = follow_signals(container, tty) => ended.map_err(broken),
        never = type_in => never,
    }
}

/// Passes on Ctrl+C and changes of size. Returns an exit code when we ourselves are told to end.
async fn follow_signals(container: &Container<'_>, tty: bool) -> io::Result<i32> {
    let (mut resized, mut interrupted) = (signal(SignalKind::window_change())?, signal(SignalKind::interrupt())?);
    let (mut terminated, mut hung_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    loop {
        if tty && let Ok((columns, rows)) = terminal::size() {
            container.resize(columns, rows).await;
        }
        tokio::select! {
            _ = resized.recv() => {}
            _ = interrupted.recv() => container.signal(Signal::SIGINT).await,
            _ = terminated.recv() => return Ok(128 + Signal::SIGTERM as i32),
            _ = hung_up.recv() => return Ok(128 + Signal::SIGHUP as i32),
        }
    }
}

async fn write(to: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    to.write_all(bytes).await?;
    to.flush().await
}

fn broken(error: io::Error) -> Unavailable {
    Unavailable::new(format!("cannot use the terminal: {error}"))
}
