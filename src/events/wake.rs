//! Keeps the machine awake while there is work.

use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;
use tokio::runtime::Handle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{Event, EventKind, Events, PauseScope, Sink};
use crate::text::one_line;

/// Each holds its lock until `cat` ends, which it does with our end of its input: even a kill -9 lets go.
const HOLDER: (&str, &[&str]) = if cfg!(target_os = "macos") {
    ("caffeinate", &["-i", "cat"])
} else {
    ("systemd-inhibit", &["--what=idle:sleep", "--who=ralphd", "--why=Coding agents are at work", "cat"])
};

pub struct WakeLock {
    events: Events,
    runtime: Handle,
    held: Option<DropGuard>,
    /// Cancelled once the holder has failed, which is said only once.
    broken: CancellationToken,
    awaits_provider: bool,
}

impl WakeLock {
    /// `None` on a machine that has nothing to ask, such as a container.
    pub fn new(events: &Events) -> Option<Self> {
        let has_bus = std::env::var_os("DBUS_SYSTEM_BUS_ADDRESS").is_some() || Path::new("/run/dbus").exists();
        (cfg!(target_os = "macos") || has_bus).then(|| Self {
            events: events.clone(),
            runtime: Handle::current(),
            held: None,
            broken: CancellationToken::new(),
            awaits_provider: false,
        })
    }

    fn hold(&mut self) {
        if self.held.is_some() || self.broken.is_cancelled() {
            return;
        }
        let (release, broken, events) = (CancellationToken::new(), self.broken.clone(), self.events.clone());
        self.held = Some(release.clone().drop_guard());
        self.runtime.spawn(async move {
            if let Some(Err(cause)) = release.run_until_cancelled(run_holder()).await {
                broken.cancel();
                let program = HOLDER.0;
                events
                    .warn(format!("the machine may sleep, since {program} failed ({cause}); --no-keep-alive skips it"));
            }
        });
    }
}

async fn run_holder() -> Result<(), String> {
    let mut command = Command::new(HOLDER.0);
    command.args(HOLDER.1).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
    let mut child = command.spawn().map_err(|error| error.to_string())?;
    let _input = child.stdin.take();
    let output = child.wait_with_output().await.map_err(|error| error.to_string())?;
    let said = String::from_utf8_lossy(&output.stderr);
    if output.status.success() { Ok(()) } else { Err(format!("{}: {}", output.status, one_line(said.trim()))) }
}

impl Sink for WakeLock {
    fn receive(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Claimed { .. } => self.hold(),
            // A machine that sleeps through a usage limit's end loses the rest of the night.
            EventKind::Paused { scope: PauseScope::Provider(_), until: Some(_), .. } => self.awaits_provider = true,
            EventKind::Waiting { reason: Some(_) } if self.awaits_provider => self.hold(),
            EventKind::Resumed { .. } => self.awaits_provider = false,
            EventKind::Drained { .. } | EventKind::Stopped { .. } => self.held = None,
            _ => {}
        }
    }
}
