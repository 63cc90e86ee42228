//! Books a run's cost as soon as the CLI reports it, so that no crash resets a cap.

use anyhow::Result;

use super::Context;
use crate::state::Record;
use crate::sync::blocking;
use crate::usage::Usage;

pub struct Meter<'a> {
    pub context: &'a Context,
    pub slot: usize,
    /// How much of this run is in the books.
    pub booked: f64,
}

impl Meter<'_> {
    /// `so_far` is the run's total. What cannot be saved still counts for this daemon.
    pub fn book(&mut self, record: &mut Record, so_far: Option<f64>) -> Result<()> {
        let Some(total) = so_far.filter(|total| *total > self.booked) else { return Ok(()) };
        let cost = total - std::mem::replace(&mut self.booked, total);
        record.usage += Usage { cost_usd: Some(cost), ..Usage::default() };
        record.attempt.cost_usd += cost;
        let Context { spend, store, .. } = self.context;
        blocking(|| spend.charge(self.slot, self.context.today(), cost).and_then(|()| store.save(record)))
    }

    pub fn close(mut self, record: &mut Record, usage: Usage) -> Result<()> {
        // A run that was free is still one whose cost is known.
        record.usage += Usage { cost_usd: usage.cost_usd.map(|_| 0.0), ..usage };
        let saved = self.book(record, usage.cost_usd);
        self.context.spend.settle(self.slot, usage.cost_usd);
        saved
    }
}
