//! Connects the user's terminal, or their pipes, to a container.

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
pub async fn run_attached(
    container: &Container<'_>,
    streams: AttachContainerResults,
    tty: bool,
) -> Result<i32, Unavailable> {
    let AttachContainerResults { mut output, mut input } = streams;
    let _raw = RawMode::enter_if(tty).map_err(terminal_error)?;
    container.start().await?;
    let relay_input = async {
        let mut typed = read_stdin();
        while let Some(chunk) = typed.recv().await {
            let written = write(&mut input, &chunk).await;
            if written.is_err() {
                break;
            }
        }
        let _ = input.shutdown().await;
        pending().await
    };
    let relay_output = async {
        while let Some(Ok(frame)) = output.next().await {
            let written = match frame {
                LogOutput::StdErr { message } => write(&mut tokio::io::stderr(), &message).await,
                other => write(&mut tokio::io::stdout(), other.as_ref()).await,
            };
            if written.is_err() {
                // Any program gets this signal when its reader has gone.
                container.signal(Signal::SIGPIPE).await;
            }
        }
        Ok(())
    };
    tokio::select! {
        code = container.wait_with_output(relay_output) => code,
        ended = forward_signals(container, tty) => ended.map_err(terminal_error),
        never = relay_input => never,
    }
}

/// Passes on Ctrl+C and changes of size. Returns an exit code when ralphd itself is told to end.
async fn forward_signals(container: &Container<'_>, tty: bool) -> io::Result<i32> {
    let mut resized = signal(SignalKind::window_change())?;
    let mut interrupted = signal(SignalKind::interrupt())?;
    let mut terminated = signal(SignalKind::terminate())?;
    let mut hung_up = signal(SignalKind::hangup())?;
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

fn terminal_error(error: io::Error) -> Unavailable {
    Unavailable::new(format!("cannot use the terminal: {error}"))
}
