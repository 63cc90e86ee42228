//! What waits for the container engine, the disk or the remote. All of it is shown as one pause.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Notify;

use crate::events::{EventKind, Events, PauseScope};
use crate::sync::lock;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stalled {
    /// The job in this slot. Another job would meet the same problem, so none starts.
    Job(usize),
    /// This slot cannot be emptied. The other slots go on.
    Slot(usize),
    Supervisor,
}

#[derive(Default)]
pub struct Stalls {
    reasons: Mutex<BTreeMap<Stalled, String>>,
    events: Events,
    wake_supervisor: Arc<Notify>,
}

impl Stalls {
    pub fn new(events: Events, wake_supervisor: Arc<Notify>) -> Self {
        Self { reasons: Mutex::default(), events, wake_supervisor }
    }

    pub fn job_count(&self) -> usize {
        lock(&self.reasons).keys().filter(|stalled| matches!(stalled, Stalled::Job(_))).count()
    }

    pub fn contains(&self, stalled: Stalled) -> bool {
        lock(&self.reasons).contains_key(&stalled)
    }

    pub fn set(&self, stalled: Stalled, reason: &str) {
        let mut reasons = lock(&self.reasons);
        let previous = reasons.insert(stalled, reason.to_owned());
        let is_news = match &previous {
            // A changed reason is announced too, so that `status` never shows one that has passed.
            Some(previous) => previous != reason,
            None => reasons.len() == 1,
        };
        if is_news {
            self.announce(reason);
        }
        if previous.is_none() {
            self.wake_supervisor.notify_one();
        }
    }

    pub fn clear(&self, stalled: Stalled) {
        let mut reasons = lock(&self.reasons);
        let Some(passed) = reasons.remove(&stalled) else { return };
        match reasons.values().next() {
            None => self.events.emit(EventKind::Resumed { scope: PauseScope::Machine }),
            Some(remaining) if *remaining != passed => self.announce(remaining),
            Some(_) => {}
        }
        self.wake_supervisor.notify_one();
    }

    fn announce(&self, reason: &str) {
        self.events.emit(EventKind::Paused { scope: PauseScope::Machine, reason: reason.to_owned(), until: None });
    }
}
