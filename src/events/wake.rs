//! Keeps the machine awake while there is work.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Result, ensure};
use tokio::process::Command;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Event, EventKind, Events, PauseScope, Sink};
use crate::process::bounded::without_terminal;
use crate::text::one_line;

/// The program that blocks sleep, and its arguments. It holds its lock until `cat` ends. `cat` ends when
/// ralphd closes its input, so even a `kill -9` of ralphd releases the lock.
const INHIBITOR: (&str, &[&str]) = if cfg!(target_os = "macos") {
    ("caffeinate", &["-i", "cat"])
} else {
    ("systemd-inhibit", &["--what=idle:sleep", "--who=ralphd", "--why=Coding agents are at work", "cat"])
};

pub struct WakeLock {
    events: Events,
    runtime: Handle,
    /// Dropping this guard releases the lock.
    held: Option<DropGuard>,
    /// Cancelled once the inhibitor has failed. It is not started again, so there is only one warning.
    failed: CancellationToken,
    is_waiting_for_provider: bool,
}

impl WakeLock {
    /// Returns `None` on a machine that has no service to block sleep, such as a container.
    pub fn new(events: &Events) -> Option<Self> {
        let has_bus = std::env::var_os("DBUS_SYSTEM_BUS_ADDRESS").is_some() || Path::new("/run/dbus").exists();
        let can_block_sleep = cfg!(target_os = "macos") || has_bus;
        can_block_sleep.then(|| Self {
            events: events.clone(),
            runtime: Handle::current(),
            held: None,
            failed: CancellationToken::new(),
            is_waiting_for_provider: false,
        })
    }

    fn hold(&mut self) {
        if self.held.is_some() || self.failed.is_cancelled() {
            return;
        }
        let release = CancellationToken::new();
        self.held = Some(release.clone().drop_guard());
        let failed = self.failed.clone();
        let events = self.events.clone();
        self.runtime.spawn(async move {
            if let Some(Err(cause)) = release.run_until_cancelled(run_inhibitor()).await {
                failed.cancel();
                let (program, _) = INHIBITOR;
                events.warn(format!(
                    "the machine may sleep, because {program} failed ({cause}); use --no-keep-alive to skip this \
                         step"
                ));
            }
        });
    }
}

async fn run_inhibitor() -> Result<()> {
    let (program, args) = INHIBITOR;
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
    without_terminal(command.as_std_mut());
    let mut child = command.spawn()?;
    // Waiting would close the child's input, so keep it open here until this future is dropped.
    let _stdin = child.stdin.take();
    let output = child.wait_with_output().await?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}: {}", output.status, one_line(stderr.trim()));
    Ok(())
}

impl Sink for WakeLock {
    fn receive(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Claimed { .. } => self.hold(),
            // If the machine is asleep when a usage limit ends, the rest of the night is lost.
            EventKind::Paused { scope: PauseScope::Provider(_), until: Some(_), .. } => {
                self.is_waiting_for_provider = true
            }
            EventKind::Waiting { reason: Some(_) } if self.is_waiting_for_provider => self.hold(),
            EventKind::Resumed { .. } => self.is_waiting_for_provider = false,
            EventKind::Drained { .. } | EventKind::Stopped { .. } => self.held = None,
            _ => {}
        }
    }
}
