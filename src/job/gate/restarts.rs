//! Reports a target that moves faster than the gate, so that nothing can land.

use crate::events::{EventKind, Events, PauseScope};
use crate::git::Oid;
use crate::job::Context;
use crate::landing::Position;

/// A gate that has started again this many times is reported.
const MAX_QUIET_RESTARTS: usize = 3;

/// Counts how often one gate had to start again at the front of the merge queue. The report ends with the gate.
pub struct Restarts<'a> {
    context: &'a Context,
    events: Events,
    last_base: Option<Oid>,
    count: usize,
}

impl<'a> Restarts<'a> {
    pub fn new(context: &'a Context, events: Events) -> Self {
        Self { context, events, last_base: None, count: 0 }
    }

    pub fn note_test(&mut self, position: Position) {
        if position.ahead > 0 {
            return;
        }
        let last_base = self.last_base.replace(position.base);
        if last_base.is_none_or(|base| base == position.base) {
            return;
        }
        self.count += 1;
        if self.count == MAX_QUIET_RESTARTS {
            let target = &self.context.target.name;
            let reason = format!("{target} gets new commits faster than the checks run, so nothing can land");
            self.events.warn(format!("the gate has restarted {} times: {reason}", self.count));
            self.context.events.emit(EventKind::Paused { scope: PauseScope::Gate, reason, until: None });
        }
    }
}

impl Drop for Restarts<'_> {
    fn drop(&mut self) {
        if self.count >= MAX_QUIET_RESTARTS {
            self.context.events.emit(EventKind::Resumed { scope: PauseScope::Gate });
        }
    }
}
