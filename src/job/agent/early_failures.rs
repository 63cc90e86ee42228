//! Finds errors of a provider that ralphd has no pattern for.
//!
//! If two PRDs fail with the same words before their agents have used a tool, neither PRD is likely to be the cause.

use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use regex::Regex;

use crate::queue::PrdId;
use crate::sync::lock;
use crate::text::pattern;

#[derive(Default)]
pub struct EarlyFailures(Mutex<HashMap<PrdId, EarlyFailure>>);

/// How a PRD's last run ended.
struct EarlyFailure {
    provider: String,
    words: String,
    blame: Blame,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Blame {
    /// No other PRD has met the failure yet, so it counts against this one.
    Unknown,
    Provider {
        /// Whether the failure had counted against the PRD before its cause was known.
        deserves_retry: bool,
    },
    /// The provider has served another PRD since.
    Prd,
}

impl EarlyFailures {
    /// Returns whether the failure is the provider's. `is_in_doubt` says that it has not worked since it was paused.
    pub fn record(&self, id: &PrdId, provider: &str, error: &str, is_in_doubt: bool) -> bool {
        let words = without_ids(error);
        let is_same = |failure: &EarlyFailure| failure.provider == provider && failure.words == words;
        let mut failures = lock(&self.0);
        if failures.get(id).is_some_and(|own| is_same(own) && own.blame == Blame::Prd) {
            return false;
        }
        let mut is_shared = is_in_doubt;
        for (_, other) in failures.iter_mut().filter(|(other_id, other)| *other_id != id && is_same(other)) {
            if other.blame == Blame::Unknown {
                other.blame = Blame::Provider { deserves_retry: true };
            }
            is_shared |= other.blame != Blame::Prd;
        }
        let blame = if is_shared { Blame::Provider { deserves_retry: false } } else { Blame::Unknown };
        failures.insert(id.clone(), EarlyFailure { provider: provider.to_owned(), words, blame });
        is_shared
    }

    pub fn forget(&self, id: &PrdId) {
        lock(&self.0).remove(id);
    }

    /// Says that an agent on `provider` has used a tool. A PRD that fails in the same way again is at fault itself.
    pub fn record_working(&self, provider: &str) {
        for failure in lock(&self.0).values_mut().filter(|failure| failure.provider == provider) {
            failure.blame = Blame::Prd;
        }
    }

    /// Whether the PRD has helped to pause a provider. Another PRD is a better test of that provider.
    pub fn has_paused_provider(&self, id: &PrdId) -> bool {
        lock(&self.0).get(id).is_some_and(|failure| matches!(failure.blame, Blame::Provider { .. }))
    }

    /// Whether the PRD failed for what turned out to be the provider's error. It is true only once.
    pub fn take_retry(&self, id: &PrdId) -> bool {
        match lock(&self.0).get_mut(id) {
            Some(EarlyFailure { blame: Blame::Provider { deserves_retry }, .. }) => std::mem::take(deserves_retry),
            _ => false,
        }
    }
}

/// `error` without its request ids, times and other words that have a digit.
fn without_ids(error: &str) -> String {
    static ID: LazyLock<Regex> = LazyLock::new(|| pattern(r"[\w-]*[0-9][\w-]*"));
    ID.replace_all(error, "#").into_owned()
}
