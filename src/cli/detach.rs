//! `ralphd --detach`: starts a second ralphd in its own session, and prints its log until it has started.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, dup2_stderr, dup2_stdout, setsid};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::signals::Signals;
use super::{Exit, print_err, print_out};
use crate::events::live_status::LiveStatus;
use crate::events::log::Lines;
use crate::events::{Event, EventKind, Sink};
use crate::layout::Layout;
use crate::text::one_line;

/// The daemon writes this line to its parent once it has started. No log line holds a control character.
const READY: &str = "\0up";
const LIVE_STATUS_TIMEOUT: Duration = Duration::from_secs(5);

pub async fn start(layout: &Layout, log: &Path) -> Result<Exit> {
    let signals = Signals::install()?;
    let mut daemon = spawn_daemon()?;
    let (pid, stderr) = daemon.id().zip(daemon.stderr.take()).context("cannot read the daemon's output")?;
    let mut lines = BufReader::new(stderr).split(b'\n');
    loop {
        let Some(line) = signals.shutdown.run_until_cancelled(lines.next_segment()).await else {
            // An interrupted start must leave no daemon behind.
            kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)?;
            daemon.wait().await?;
            return Ok(signals.exit().unwrap_or(Exit::Unusable));
        };
        match line? {
            Some(line) if line == READY.as_bytes() => break,
            Some(line) => print_err(&String::from_utf8_lossy(&line)),
            None => {
                let status = daemon.wait().await?;
                let has_printed_error = status.code() == Some(Exit::Unusable.code().into());
                if !has_printed_error {
                    print_err(&format!("error: ralphd exited while it was starting ({status})"));
                }
                return Ok(signals.exit().unwrap_or(Exit::Unusable));
            }
        }
    }
    wait_for_live_status(layout, pid).await;
    print_out(&format!("ralphd is running (pid {pid})\nLog: {}", one_line(&log.to_string_lossy())));
    print_err("Check it with `ralphd status`, and stop it with `ralphd stop`.");
    Ok(Exit::Success)
}

fn spawn_daemon() -> Result<Child> {
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--detached").args(std::env::args_os().skip(1));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    command.spawn().context("cannot start the daemon")
}

/// The daemon writes its live status a moment after it has started. `ralphd status` needs that file.
async fn wait_for_live_status(layout: &Layout, pid: u32) {
    let is_written = || LiveStatus::read(layout).is_some_and(|status| status.pid == pid && status.started.is_some());
    let start = Instant::now();
    while !is_written() && start.elapsed() < LIVE_STATUS_TIMEOUT {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

/// The sink of a detached daemon. It writes the start-up lines to the parent, then [`READY`], and then
/// closes the pipe.
pub struct Handshake {
    /// This is `None` once the daemon has started.
    lines: Option<Lines>,
    /// The file that replaces the pipe, so that a panic's message is kept.
    stderr_file: PathBuf,
}

impl Handshake {
    pub fn new(layout: &Layout, lines: Lines) -> Self {
        Self { lines: Some(lines), stderr_file: layout.state().join("stderr.txt") }
    }
}

impl Sink for Handshake {
    fn receive(&mut self, event: &Event) {
        let Some(lines) = &self.lines else { return };
        if let Some(line) = lines.format(event) {
            print_err(&line.to_string());
        }
        if matches!(event.kind, EventKind::Started { .. }) {
            self.lines = None;
            // The daemon keeps running even if its parent is gone, or if the file cannot be created.
            let _ = writeln!(std::io::stderr(), "{READY}");
            if let Ok(file) = File::create(&self.stderr_file) {
                let _ = dup2_stdout(&file);
                let _ = dup2_stderr(&file);
            }
        }
    }
}
