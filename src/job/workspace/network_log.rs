//! Tells the user, once each, of the hosts that a workspace's commands could not reach and of its services' failures.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;

use crate::config::Destination;
use crate::egress::{Failure, Refusal};
use crate::error::Problem;
use crate::events::Events;
use crate::sync::lock;
use crate::text;

/// A command could otherwise fill the log and the prompt with made-up hosts.
const MAX_HOSTS: usize = 20;
/// This many lines from the end of a service's log go into ralphd's.
const LOGGED_LINES: usize = 15;

pub(super) struct NetworkLog {
    events: Events,
    refusals: Mutex<BTreeMap<Destination, Refusal>>,
    unreachable: Mutex<BTreeSet<Destination>>,
    warnings: Mutex<BTreeSet<String>>,
}

impl NetworkLog {
    pub fn new(events: Events) -> Self {
        Self { events, refusals: Mutex::default(), unreachable: Mutex::default(), warnings: Mutex::default() }
    }

    pub fn request_failed(&self, failure: Failure) {
        match failure {
            Failure::Refused(refusal) => {
                let mut refusals = lock(&self.refusals);
                if refusals.contains_key(&refusal.destination) {
                    return;
                }
                if refusals.len() == MAX_HOSTS {
                    self.warn_once(format!(
                        "the network refused more than {MAX_HOSTS} hosts; the others are not listed"
                    ));
                    return;
                }
                self.events.warn(refusal.to_string());
                refusals.insert(refusal.destination.clone(), refusal);
            }
            Failure::Unreachable { destination, cause } => {
                let mut unreachable = lock(&self.unreachable);
                if unreachable.len() < MAX_HOSTS && unreachable.insert(destination.clone()) {
                    self.events
                        .warn(format!("{destination} is allowed, but cannot be reached: {}", text::one_line(&cause)));
                }
            }
        }
    }

    pub fn refusals(&self) -> BTreeSet<Refusal> {
        lock(&self.refusals).values().cloned().collect()
    }

    pub fn service_failed(&self, problem: &Problem) {
        let lines: Vec<&str> = problem.output.lines().filter(|line| !line.trim().is_empty()).collect();
        if lines.is_empty() || !self.warn_once(format!("{}. The end of its log:", problem.cause)) {
            return;
        }
        for line in &lines[lines.len().saturating_sub(LOGGED_LINES)..] {
            self.events.info(format!("  {line}"));
        }
    }

    /// Returns whether the warning is new.
    fn warn_once(&self, warning: String) -> bool {
        let is_new = lock(&self.warnings).insert(warning.clone());
        if is_new {
            self.events.warn(warning);
        }
        is_new
    }
}
