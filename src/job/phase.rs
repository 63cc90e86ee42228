//! Reports what each slot is doing.

use std::sync::{Arc, Mutex};

use super::stalls::{Stalled, Stalls};
use crate::events::{EventKind, Events, Phase};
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
            self.stalls.clear(Stalled::Job(self.slot));
        }
        let entered = (phase, detail.to_owned());
        let previous = lock(&self.current).replace(entered.clone());
        if previous != Some(entered) {
            self.events.emit(EventKind::Phase { phase, detail: detail.to_owned() });
        }
    }
}
