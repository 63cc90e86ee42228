//! Shows what a scratch sandbox does, on stderr.

use std::collections::HashSet;
use std::io::Write;

use jiff::tz::TimeZone;

use super::print_err;
use crate::events::{Event, EventKind, Events, Phase, Sink};

/// Events that print an image's build, warnings, and each command as it starts.
pub fn events() -> Events {
    let events = Events::default();
    events.add(Progress::default());
    events
}

pub fn show_output(chunk: &[u8]) {
    // The command goes on even if nobody reads stderr.
    let _ = std::io::stderr().write_all(chunk);
}

#[derive(Default)]
struct Progress {
    /// `init --assist` opens several sandboxes, and each has the same warnings.
    warnings: HashSet<String>,
}

impl Sink for Progress {
    fn receive(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Phase { phase: Phase::Setup, detail: command } => print_err(&format!("Setup: {command}")),
            EventKind::Phase { phase: Phase::Checks, detail: command } => print_err(&format!("Check: {command}")),
            // A command's own output has been shown already.
            EventKind::Phase { .. } | EventKind::CommandEnded { .. } | EventKind::Notice { .. } => {}
            _ => {
                let Some(message) = event.message(&TimeZone::UTC) else { return };
                let is_repeated =
                    matches!(event.kind, EventKind::Warning { .. }) && !self.warnings.insert(message.clone());
                if !is_repeated {
                    print_err(&message);
                }
            }
        }
    }
}
