//! The daemon's typed events, and their sinks: the log, the journal, the live status, notifications and
//! the wake lock. Everything that a person sees of a daemon comes from this one stream.

mod format;
pub mod journal;
mod kind;
pub mod live_status;
pub mod log;
pub mod log_parser;
pub mod notify;
mod pause_scope;
mod rotating;
mod shutdown_reason;
pub mod tail;
pub mod wake;

use std::sync::{Arc, Mutex};

pub use format::{Tone, cost, duration, worker_tag};
use jiff::Timestamp;
pub use kind::{CommandStatus, EventKind, Phase, Purpose};
pub use pause_scope::PauseScope;
use serde::{Deserialize, Serialize};
pub use shutdown_reason::ShutdownReason;

use crate::sync::lock;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    /// The PRD that the event is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slug: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// Receives every event. The sender waits for each sink, so a sink must do slow work on its own thread.
pub trait Sink: Send {
    fn receive(&mut self, event: &Event);
}

/// Sends events to the sinks, either for the daemon as a whole or about one PRD.
#[derive(Clone, Default)]
pub struct Events {
    sinks: Arc<Mutex<Vec<Box<dyn Sink>>>>,
    slug: Option<String>,
    slot: Option<usize>,
}

impl Events {
    pub fn add(&self, sink: impl Sink + 'static) {
        lock(&self.sinks).push(Box::new(sink));
    }

    /// Drops every sink, which flushes it.
    pub fn close(&self) {
        // A sink may take a while to flush, so the lock is released first.
        let sinks = std::mem::take(&mut *lock(&self.sinks));
        drop(sinks);
    }

    /// A handle whose events are about this PRD.
    #[must_use]
    pub fn about(&self, slug: &str, slot: Option<usize>) -> Self {
        Self { sinks: self.sinks.clone(), slug: Some(slug.to_owned()), slot }
    }

    pub fn emit(&self, kind: EventKind) {
        let mut sinks = lock(&self.sinks);
        let event = Event { time: Timestamp::now(), slug: self.slug.clone(), slot: self.slot, kind };
        for sink in sinks.iter_mut() {
            sink.receive(&event);
        }
    }

    pub fn info(&self, text: impl Into<String>) {
        self.emit(EventKind::Info { text: text.into() });
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.emit(EventKind::Warning { text: text.into() });
    }
}
