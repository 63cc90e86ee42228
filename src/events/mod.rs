//! One stream of typed events, from which comes everything that a person sees.

mod format;
pub mod journal;
mod kind;
pub mod live_status;
pub mod log;
pub mod notify;
mod pause_scope;
mod rotating;
pub mod tail;
pub mod wake;

use std::sync::{Arc, Mutex};

pub use format::cost;
use jiff::Timestamp;
pub use kind::{CommandStatus, EventKind, Phase, Purpose};
pub use pause_scope::PauseScope;
use serde::{Deserialize, Serialize};

use crate::queue::objective;
use crate::sync::lock;
use crate::text;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub time: Timestamp,
    /// The PRD that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slug: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slot: Option<usize>,
    #[serde(flatten)]
    pub kind: EventKind,
}

/// `W<slot>:<objective>`.
pub fn worker_tag(slot: usize, slug: &str) -> String {
    let name: String = text::one_line(objective(slug)).chars().take(20).collect();
    format!("W{slot}:{}", name.replace(']', ")"))
}

impl Event {
    /// What stands in brackets in the log.
    pub fn tag(&self) -> String {
        match (self.slot, &self.slug) {
            (Some(slot), Some(slug)) => worker_tag(slot, slug),
            _ => "ralphd".to_owned(),
        }
    }
}

/// A reader of events. It is called in line, so it must hand slow work to a thread of its own.
pub trait Sink: Send {
    fn receive(&mut self, event: &Event);
}

/// A handle for sending events, as the daemon or about one PRD.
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
        let sinks = std::mem::take(&mut *lock(&self.sinks));
        drop(sinks);
    }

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
