//! The pauses that survive a restart: those of providers, and the hold on a red target.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::config::Span;
use crate::git::Oid;
use crate::json_file::{read_json, write_json};
use crate::sync::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PauseCause {
    UsageLimit,
    Outage,
    /// Bad credentials or no credit, which only a person can fix.
    Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    #[serde(rename = "trouble")]
    pub cause: PauseCause,
    pub reason: String,
    /// When one PRD may try the provider again.
    pub until: Timestamp,
    /// How many tries have found the provider still unavailable.
    pub round: usize,
}

/// No PRD starts, because setup or a check fails on the target itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub target: Oid,
    /// A digest of the settings and the image.
    pub settings: String,
    pub reason: String,
    /// The slug of the one PRD that goes on, because its agents may repair the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repairer: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PauseState {
    pub providers: BTreeMap<String, Pause>,
    pub hold: Option<Hold>,
}

impl PauseState {
    /// Whether some provider refuses the credentials.
    pub fn has_access_pause(&self) -> bool {
        self.providers.values().any(|pause| pause.cause == PauseCause::Access)
    }
}

pub struct Pauses {
    file: PathBuf,
    state: Mutex<PauseState>,
}

impl Pauses {
    pub fn load(store: &Store) -> Result<Self> {
        let file = store.file("pauses.json");
        Ok(Self { state: Mutex::new(read_json(&file)?.unwrap_or_default()), file })
    }

    pub fn current(&self) -> PauseState {
        lock(&self.state).clone()
    }

    /// The pause that keeps agents off `provider` right now.
    pub fn active(&self, provider: &str) -> Option<Pause> {
        lock(&self.state).providers.get(provider).filter(|pause| pause.until > Timestamp::now()).cloned()
    }

    /// Applies `change` and saves the result. The change stays in effect in this process even if it cannot be saved.
    pub fn change<T>(&self, change: impl FnOnce(&mut PauseState) -> T) -> Result<T> {
        let mut state = lock(&self.state);
        let before = state.clone();
        let result = change(&mut state);
        if *state != before {
            write_json(&self.file, &*state)?;
        }
        Ok(result)
    }
}

/// The wait before try number `round` (from 0): the configured delays, then doubling.
pub fn back_off(delays: &[Span], round: usize) -> Duration {
    const MIN_DELAY: Duration = Duration::from_millis(250);
    const MAX_DELAY: Duration = Duration::from_secs(15 * 60);
    if let Some(delay) = delays.get(round) {
        return delay.0.max(MIN_DELAY);
    }
    let last = delays.last().map_or(Duration::from_secs(5), |delay| delay.0).max(MIN_DELAY);
    let doublings = (round - delays.len()).min(16);
    last.saturating_mul(1 << doublings).min(MAX_DELAY.max(last))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_follow_the_delays_then_double_up_to_a_quarter_hour() {
        let delays = [5, 30, 120].map(Span::secs);
        let waits: Vec<_> = (0..8).map(|round| back_off(&delays, round).as_secs()).collect();
        assert_eq!(waits, [5, 30, 120, 120, 240, 480, 900, 900]);
    }
}
