//! Ctrl+C and SIGTERM stop the daemon gracefully, and SIGHUP reloads its config.

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::Exit;
use crate::process::bounded;

#[derive(Clone, Default)]
pub struct Signals {
    pub shutdown: CancellationToken,
    pub hangup: Arc<Notify>,
    /// The signal that first asked for a shutdown.
    first: Arc<OnceLock<Signal>>,
}

impl Signals {
    /// Installs the handlers on the first call. Each call gets its own `shutdown` token, because a daemon
    /// cancels the token that it was given when it ends.
    pub fn install() -> Result<Self> {
        static INSTALLED: OnceLock<Signals> = OnceLock::new();
        let signals = match INSTALLED.get() {
            Some(signals) => signals,
            None => {
                let signals = Self::listen()?;
                INSTALLED.get_or_init(|| signals)
            }
        };
        Ok(Self { shutdown: signals.shutdown.child_token(), ..signals.clone() })
    }

    fn listen() -> Result<Self> {
        let signals = Self::default();
        bounded::stop_all_on(&signals.shutdown);
        let on_interrupt = signals.clone();
        ctrlc::set_handler(move || {
            let is_first = on_interrupt.request_shutdown(Signal::SIGINT);
            if !is_first {
                // Ctrl+C during a shutdown exits at once. Like a crash, this loses nothing: the next start recovers.
                std::process::exit(Exit::Signal(Signal::SIGINT as u8).code().into());
            }
        })?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut hangup = signal(SignalKind::hangup())?;
        let on_others = signals.clone();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = terminate.recv() => {
                        on_others.request_shutdown(Signal::SIGTERM);
                    }
                    _ = hangup.recv() => on_others.hangup.notify_one(),
                }
            }
        });
        Ok(signals)
    }

    /// Returns whether this is the first request.
    fn request_shutdown(&self, signal: Signal) -> bool {
        let is_first = self.first.set(signal).is_ok();
        self.shutdown.cancel();
        is_first
    }

    /// The exit code for the signal that asked for a shutdown, if one did.
    pub fn exit(&self) -> Option<Exit> {
        self.first.get().map(|signal| Exit::Signal(*signal as u8))
    }
}
