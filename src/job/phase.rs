//! Reports what each slot is doing, and which slots are waiting for the machine.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::events::{EventKind, Events, PauseScope, Phase};
use crate::sync::lock;

/// The phase of one slot. Clones share it.
#[derive(Clone)]
pub struct PhaseTracker {
    slot: usize,
    events: Events,
    stalls: Arc<Stalls>,
    current: Arc<Mutex<Option<(Phase, String)>>>,
}

impl PhaseTracker {
    pub fn new(slot: usize, events: Events, stalls: Arc<Stalls>) -> Self {
        Self { slot, events, stalls, current: Arc::default() }
    }

    pub fn current(&self) -> Option<Phase> {
        lock(&self.current).as_ref().map(|(phase, _)| *phase)
    }

    /// Sends an event, unless the slot is in this phase already with the same `detail`.
    pub fn enter(&self, phase: Phase, detail: &str) {
        if phase != Phase::Waiting {
            self.stalls.clear(self.slot);
        }
        let entered = (phase, detail.to_owned());
        let previous = lock(&self.current).replace(entered.clone());
        if previous != Some(entered) {
            self.events.emit(EventKind::Phase { phase, detail: detail.to_owned() });
        }
    }
}

/// The slots that wait for the container engine, the disk or the remote. Together they are one pause.
#[derive(Default)]
pub struct Stalls {
    reasons: Mutex<BTreeMap<usize, String>>,
    events: Events,
    wake_supervisor: Arc<Notify>,
}

impl Stalls {
    pub fn new(events: Events, wake_supervisor: Arc<Notify>) -> Self {
        Self { reasons: Mutex::default(), events, wake_supervisor }
    }

    pub fn count(&self) -> usize {
        lock(&self.reasons).len()
    }

    pub fn set(&self, slot: usize, reason: &str) {
        let mut reasons = lock(&self.reasons);
        let previous = reasons.insert(slot, reason.to_owned());
        let is_news = match previous {
            // A changed reason is announced too, so that `status` never shows one that has passed.
            Some(previous) => previous != reason,
            None => reasons.len() == 1,
        };
        if is_news {
            self.events.emit(EventKind::Paused { scope: PauseScope::Machine, reason: reason.to_owned(), until: None });
            self.wake_supervisor.notify_one();
        }
    }

    pub fn clear(&self, slot: usize) {
        let mut reasons = lock(&self.reasons);
        let was_stalled = reasons.remove(&slot).is_some();
        if was_stalled && reasons.is_empty() {
            self.events.emit(EventKind::Resumed { scope: PauseScope::Machine });
            self.wake_supervisor.notify_one();
        }
    }
}
