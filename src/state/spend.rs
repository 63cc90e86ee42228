//! Money spent today, and how the rest is shared between slots.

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
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    days: BTreeMap<Date, f64>,
    /// What each run under way was allowed, by slot.
    granted: BTreeMap<usize, f64>,
    /// The cost of the last run, as a guess at the next.
    last_run: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grant {
    Allowed(f64),
    /// The runs under way may use all that is left.
    Promised,
    Exhausted,
}

impl Spend {
    pub fn load(store: &Store) -> Result<Self> {
        let file = store.file("spend.json");
        let days = read_json(&file)?.unwrap_or_default();
        Ok(Self { file, ledger: Mutex::new(Ledger { days, ..Ledger::default() }) })
    }

    pub fn on(&self, day: Date) -> f64 {
        lock(&self.ledger).days.get(&day).copied().unwrap_or_default()
    }

    /// Sets a share of the day's rest aside, so that parallel runs cannot pass `cap` together.
    /// Near the cap, one run gets all of it rather than each too little to finish.
    pub fn grant(&self, slot: usize, workers: usize, day: Date, cap: f64) -> Grant {
        let mut ledger = lock(&self.ledger);
        ledger.granted.remove(&slot);
        let left = cap - ledger.days.get(&day).copied().unwrap_or_default();
        let free = left - ledger.granted.values().sum::<f64>();
        if left < MIN_USD {
            return Grant::Exhausted;
        } else if free < MIN_USD || (free < ledger.last_run && !ledger.granted.is_empty()) {
            return Grant::Promised;
        }
        let even = free / workers.saturating_sub(ledger.granted.len()).max(1) as f64;
        let share = if even < ledger.last_run * 2.0 { free.min(ledger.last_run * 2.0) } else { even };
        ledger.granted.insert(slot, share);
        Grant::Allowed(share)
    }

    /// Ends a slot's grant. `cost` is that of its whole run, which has been charged.
    pub fn settle(&self, slot: usize, cost: Option<f64>) {
        let mut ledger = lock(&self.ledger);
        ledger.granted.remove(&slot);
        ledger.last_run = cost.filter(|cost| *cost > 0.0).unwrap_or(ledger.last_run);
    }

    /// Books money that a slot's run has spent, out of its grant.
    pub fn charge(&self, slot: usize, day: Date, cost: f64) -> Result<()> {
        let mut ledger = lock(&self.ledger);
        ledger.granted.entry(slot).and_modify(|share| *share = (*share - cost).max(0.0));
        *ledger.days.entry(day).or_default() += cost;
        while ledger.days.len() > DAYS_KEPT {
            ledger.days.pop_first();
        }
        write_json(&self.file, &ledger.days)
    }
}
