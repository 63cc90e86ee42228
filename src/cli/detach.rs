//! `ralphd --detach`: starts a second ralphd in a session of its own, and hears it out until it is up.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, dup2_stderr, dup2_stdout, setsid};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::signals::Signals;
use super::{Exit, print_err, print_out};
use crate::events::live_status::LiveStatus;
use crate::events::log::Lines;
use crate::events::{Event, EventKind, Sink};
use crate::layout::Layout;
use crate::text::one_line;

/// The daemon's last line to its starter. No log line holds a control character.
const UP: &str = "\0up";

pub async fn start(layout: &Layout, log: &Path) -> Result<Exit> {
    let signals = Signals::install()?;
    let mut command = Command::new(std::env::current_exe()?);
    command.arg("--detached").args(std::env::args_os().skip(1));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    // SAFETY: setsid is async-signal-safe, and the closure allocates nothing.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    let mut child = command.spawn().context("cannot start the daemon")?;
    let (pid, said) = child.id().zip(child.stderr.take()).context("cannot hear the daemon")?;
    let mut lines = BufReader::new(said).split(b'\n');
    loop {
        match signals.shutdown.run_until_cancelled(lines.next_segment()).await.transpose()? {
            Some(Some(line)) if line == UP.as_bytes() => break,
            Some(Some(line)) => print_err(&String::from_utf8_lossy(&line)),
            ended => {
                if ended.is_none() {
                    // An interrupted start leaves no daemon behind.
                    kill(Pid::from_raw(pid.cast_signed()), Signal::SIGTERM)?;
                }
                let status = child.wait().await?;
                if status.code() != Some(2) && ended.is_some() {
                    print_err(&format!("error: ralphd ended while it was starting ({status})"));
                }
                return Ok(signals.exit().unwrap_or(Exit::Unusable));
            }
        }
    }
    // What `status` reads is written a moment after the event.
    let is_shown = || LiveStatus::read(layout).is_some_and(|board| board.pid == pid && board.started.is_some());
    let began = Instant::now();
    while !is_shown() && began.elapsed() < Duration::from_secs(5) {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    print_out(&format!("ralphd is running (pid {pid})\nLog: {}", one_line(&log.to_string_lossy())));
    print_err("See it with `ralphd status`, and end it with `ralphd stop`.");
    Ok(Exit::Success)
}

/// The daemon's side: it passes the start-up lines on, says that it is up, and lets go of the pipe.
pub struct Handshake {
    lines: Option<Lines>,
    /// Where a panic's message goes afterwards.
    stderr: PathBuf,
}

impl Handshake {
    pub fn new(layout: &Layout, lines: Lines) -> Self {
        Self { lines: Some(lines), stderr: layout.state().join("stderr.txt") }
    }
}

impl Sink for Handshake {
    fn receive(&mut self, event: &Event) {
        let Some(lines) = &self.lines else { return };
        lines.of(event).iter().for_each(|line| print_err(&line.to_string()));
        if matches!(event.kind, EventKind::Started { .. }) {
            self.lines = None;
            // Neither a starter that has left nor a lost panic message is a reason to stop.
            let _ = writeln!(std::io::stderr(), "{UP}");
            if let Ok(file) = File::create(&self.stderr) {
                let _ = dup2_stdout(&file).and(dup2_stderr(&file));
            }
        }
    }
}
