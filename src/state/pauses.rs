//! Reasons not to start work: a provider in trouble, or a red target.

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
    /// Bad credentials or no credit, which only a person can mend.
    Access,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub trouble: PauseCause,
    pub reason: String,
    /// When one PRD may try the provider again.
    pub until: Timestamp,
    /// How many tries have found it still in trouble.
    pub round: usize,
}

/// Setup or a check that fails on the target itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub target: Oid,
    /// A digest of the settings and the image.
    pub settings: String,
    pub reason: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PauseState {
    pub providers: BTreeMap<String, Pause>,
    pub hold: Option<Hold>,
}

pub struct Pauses {
    file: PathBuf,
    stops: Mutex<PauseState>,
}

impl Pauses {
    pub fn load(store: &Store) -> Result<Self> {
        let file = store.file("pauses.json");
        Ok(Self { stops: Mutex::new(read_json(&file)?.unwrap_or_default()), file })
    }

    pub fn current(&self) -> PauseState {
        lock(&self.stops).clone()
    }

    /// The pause that keeps agents off `provider` right now.
    pub fn active(&self, provider: &str) -> Option<Pause> {
        lock(&self.stops).providers.get(provider).filter(|pause| pause.until > Timestamp::now()).cloned()
    }

    /// A change holds for this daemon even if it cannot be saved.
    pub fn change<T>(&self, change: impl FnOnce(&mut PauseState) -> T) -> Result<T> {
        let mut stops = lock(&self.stops);
        let before = stops.clone();
        let result = change(&mut stops);
        if *stops != before {
            write_json(&self.file, &*stops)?;
        }
        Ok(result)
    }
}

/// The wait before try number `round` (from 0): the configured delays, then doubling.
pub fn back_off(delays: &[Span], round: usize) -> Duration {
    const LEAST: Duration = Duration::from_millis(250);
    const MOST: Duration = Duration::from_secs(15 * 60);
    if let Some(delay) = delays.get(round) {
        return delay.0.max(LEAST);
    }
    let last = delays.last().map_or(Duration::from_secs(5), |delay| delay.0).max(LEAST);
    last.saturating_mul(1 << (round - delays.len()).min(16)).min(MOST.max(last))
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
