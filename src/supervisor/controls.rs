//! Applies the owner's controls and the daily cap, and announces each change.

use anyhow::Result;

use super::slots::Slots;
use crate::events::{EventKind, PauseScope};
use crate::job::Context;
use crate::state::{Controls, Store};
use crate::status::words;

/// The controls as the daemon last read them.
pub(super) struct AppliedControls {
    current: Controls,
    is_over_budget: bool,
}

impl AppliedControls {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(Self { current: store.controls()?, is_over_budget: false })
    }

    pub fn is_paused(&self) -> bool {
        self.current.paused
    }

    pub fn is_draining(&self) -> bool {
        self.current.drain
    }

    /// Reads the controls again, and acts on what has changed.
    pub fn apply_controls(&mut self, context: &Context, slots: &mut Slots) -> Result<()> {
        let previous = std::mem::replace(&mut self.current, context.store.controls()?);
        set_paused(context, self.current.paused);
        if self.current.resumes != previous.resumes {
            lift_pauses(context)?;
        }
        if self.current.drain && !previous.drain {
            context.events.info("Finishing the running PRDs, then stopping");
        }
        let workers = self.current.workers.unwrap_or(context.settings().config.workers);
        if workers != slots.workers() {
            slots.set_workers(workers);
            context.events.emit(EventKind::Scaled { workers });
        }
        self.announce_budget(context)
    }

    fn announce_budget(&mut self, context: &Context) -> Result<()> {
        let reached_cap = reached_daily_cap(context);
        if reached_cap.is_some() == self.is_over_budget {
            return Ok(());
        }
        self.is_over_budget = reached_cap.is_some();
        let scope = PauseScope::Budget;
        match reached_cap {
            Some(cap) => {
                let zone = context.settings().config.timezone();
                let midnight = context.today().tomorrow()?.to_zoned_datetime(zone)?.timestamp();
                let reason = format!("limits.usd_per_day (${cap:.2}) is reached");
                context.events.emit(EventKind::Paused { scope, reason, until: Some(midnight) });
            }
            None => context.events.emit(EventKind::Resumed { scope }),
        }
        Ok(())
    }
}

/// `limits.usd_per_day`, if today's spending has reached it.
pub(super) fn reached_daily_cap(context: &Context) -> Option<f64> {
    let cap = context.settings().config.limits.usd_per_day?;
    context.spend.is_cap_reached(context.today(), cap).then_some(cap)
}

/// Tells the running jobs whether the queue is paused.
fn set_paused(context: &Context, is_paused: bool) {
    let was_paused = context.paused.send_replace(is_paused);
    let scope = PauseScope::Queue;
    if is_paused && !was_paused {
        context.events.emit(EventKind::Paused { scope, reason: words::PAUSED_BY_OWNER.to_owned(), until: None });
    } else if was_paused && !is_paused {
        context.events.emit(EventKind::Resumed { scope });
    }
}

/// Lifts the pauses of all providers, and the hold on a red target.
fn lift_pauses(context: &Context) -> Result<()> {
    let lifted = context.pauses.change(std::mem::take)?;
    for provider in lifted.providers.into_keys() {
        context.events.emit(EventKind::Resumed { scope: PauseScope::Provider(provider) });
    }
    if lifted.hold.is_some() {
        context.events.emit(EventKind::Resumed { scope: PauseScope::Target });
    }
    Ok(())
}
