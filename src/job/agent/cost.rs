//! Saves a run's cost as soon as the CLI reports it or the gateway counts it, so that a crash never resets a cap.

use std::sync::Arc;

use anyhow::Result;

use crate::egress::Meter;
use crate::job::Context;
use crate::state::Record;
use crate::usage::Usage;

pub struct CostTracker<'a> {
    context: &'a Context,
    slot: usize,
    meter: Arc<Meter>,
    /// How much of this run's cost has been charged.
    charged_usd: f64,
}

impl<'a> CostTracker<'a> {
    pub fn new(context: &'a Context, slot: usize, meter: Arc<Meter>) -> Self {
        Self { context, slot, meter, charged_usd: 0.0 }
    }

    /// Charges what is new in the run's total. If it cannot be saved, it still counts for this daemon.
    pub fn update(&mut self, record: &mut Record, reported_usd: Option<f64>) -> Result<()> {
        let total_usd = reported_usd.into_iter().chain(self.meter.settled_cost()).reduce(f64::max);
        let Some(total) = total_usd.filter(|total| *total > self.charged_usd) else { return Ok(()) };
        let cost = total - self.charged_usd;
        self.charged_usd = total;
        record.usage += Usage { cost_usd: Some(cost), ..Usage::default() };
        record.attempt.cost_usd += cost;
        self.context.spend.charge(self.slot, self.context.today(), cost)?;
        self.context.store.save(record)
    }

    /// `usage` is that of the whole run.
    pub fn finish(mut self, record: &mut Record, usage: Usage) -> Result<()> {
        // `update` adds the money. Adding zero here records that the cost is known, even if the run was free.
        record.usage += Usage { cost_usd: usage.cost_usd.map(|_| 0.0), ..usage };
        let saved = self.update(record, usage.cost_usd);
        self.context.spend.release(self.slot, usage.cost_usd);
        saved
    }
}
