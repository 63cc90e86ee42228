//! Money spent today, and how the rest of the daily cap is shared between slots.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::Result;
use jiff::civil::Date;

use super::Store;
use crate::json_file::{read_json, write_json};
use crate::sync::lock;

/// Less than this buys nothing, so a cap counts as reached.
pub const MIN_USD: f64 = 1e-6;
const DAYS_KEPT: usize = 90;

pub struct Spend {
    file: PathBuf,
    ledger: Mutex<SpendLedger>,
}

#[derive(Default)]
struct SpendLedger {
    days: BTreeMap<Date, f64>,
    /// What each current run may still spend, by slot.
    granted: BTreeMap<usize, f64>,
    /// The cost of the last run, which is the estimate for the next one.
    last_run: f64,
}

impl SpendLedger {
    fn left_on(&self, day: Date, cap: f64) -> f64 {
        cap - self.days.get(&day).copied().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grant {
    Allowed(f64),
    /// All that is left is reserved for the current runs.
    Promised,
    Exhausted,
}

impl Spend {
    pub fn load(store: &Store) -> Result<Self> {
        let file = store.file("spend.json");
        let days = read_json(&file)?.unwrap_or_default();
        Ok(Self { file, ledger: Mutex::new(SpendLedger { days, ..SpendLedger::default() }) })
    }

    pub fn is_cap_reached(&self, day: Date, cap: f64) -> bool {
        lock(&self.ledger).left_on(day, cap) < MIN_USD
    }

    /// Reserves a share of what is left of `cap`, so that parallel runs cannot exceed it together.
    /// Near the cap, one run gets all of it. Otherwise each run would get too little to finish.
    pub fn grant(&self, slot: usize, workers: usize, day: Date, cap: f64) -> Grant {
        let mut ledger = lock(&self.ledger);
        ledger.granted.remove(&slot);
        let left = ledger.left_on(day, cap);
        if left < MIN_USD {
            return Grant::Exhausted;
        }
        let free = left - ledger.granted.values().sum::<f64>();
        if free < MIN_USD || (free < ledger.last_run && !ledger.granted.is_empty()) {
            return Grant::Promised;
        }
        let slots_without_grant = workers.saturating_sub(ledger.granted.len()).max(1);
        let even_share = free / slots_without_grant as f64;
        let useful_share = ledger.last_run * 2.0;
        let share = if even_share < useful_share { free.min(useful_share) } else { even_share };
        ledger.granted.insert(slot, share);
        Grant::Allowed(share)
    }

    /// Ends a slot's grant. `cost` is the total of its run, and has been charged already.
    pub fn release(&self, slot: usize, cost: Option<f64>) {
        let mut ledger = lock(&self.ledger);
        ledger.granted.remove(&slot);
        if let Some(cost) = cost.filter(|cost| *cost > 0.0) {
            ledger.last_run = cost;
        }
    }

    /// Records money that a slot's run has spent, and takes it off that slot's grant.
    pub fn charge(&self, slot: usize, day: Date, cost: f64) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        if let Some(share) = ledger.granted.get_mut(&slot) {
            *share = (*share - cost).max(0.0);
        }
        *ledger.days.entry(day).or_default() += cost;
        while ledger.days.len() > DAYS_KEPT {
            ledger.days.pop_first();
        }
        write_json(&self.file, &ledger.days)
    }
}
