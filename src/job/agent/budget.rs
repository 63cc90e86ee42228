//! Decides whether an agent may start now, and how much it may spend.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::events::Phase;
use crate::job::Context;
use crate::job::exit::{JobExit, StepResult};
use crate::job::workspace::Workspace;
use crate::state::spend::{Grant, MIN_USD};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Waits until an agent may run on `provider`, for a PRD that has cost `spent_usd` so far. Returns the
/// money that the run may spend, or `None` if there is no cap.
pub async fn wait_for_budget(
    context: &Context,
    workspace: &Workspace,
    provider: &str,
    spent_usd: f64,
    cancel: &CancellationToken,
) -> StepResult<Option<f64>> {
    let config = workspace.config();
    let give_up_slot = |reason: String| JobExit::Yield { provider: provider.to_owned(), reason };
    loop {
        workspace.ensure_can_run(cancel)?;
        let left_for_prd = left_for_prd(config.limits.usd_per_prd, spent_usd)?;
        if let Some(pause) = context.pauses.active(provider) {
            return Err(give_up_slot(format!("{provider} is paused: {}", pause.reason)));
        }

        let mut paused = context.paused.subscribe();
        let is_paused = *paused.borrow_and_update();
        let waiting_for = if is_paused {
            // A drain waits for this run, and this run waits for `ralphd resume`. So the slot is given up.
            if context.store.controls().is_ok_and(|controls| controls.drain) {
                return Err(give_up_slot("the queue is paused, and ralphd is stopping".to_owned()));
            }
            "for `ralphd resume`"
        } else {
            let Some(daily_cap) = config.limits.usd_per_day else { return Ok(left_for_prd) };
            match context.spend.grant(workspace.slot(), config.workers, context.today(), daily_cap) {
                Grant::Allowed(share) => return Ok(Some(left_for_prd.map_or(share, |left| left.min(share)))),
                Grant::Exhausted => return Err(give_up_slot("limits.usd_per_day is reached".to_owned())),
                Grant::Promised => "for other agents, which may need the rest of limits.usd_per_day",
            }
        };
        workspace.phase().enter(Phase::Waiting, waiting_for);
        tokio::select! {
            _ = paused.changed() => {}
            () = cancel.cancelled() => {}
            () = tokio::time::sleep(POLL_INTERVAL) => {}
        }
    }
}

/// Fails the PRD if nothing is left of `limits.usd_per_prd`.
fn left_for_prd(cap: Option<f64>, spent_usd: f64) -> StepResult<Option<f64>> {
    let Some(cap) = cap else { return Ok(None) };
    let left = cap - spent_usd;
    if left < MIN_USD {
        return Err(JobExit::fail(
            format!("reached the spending limit: it has cost ${spent_usd:.2}, and limits.usd_per_prd is ${cap:.2}"),
            "Raise limits.usd_per_prd, or split the PRD. A retry gets the full amount again.",
        ));
    }
    Ok(Some(left))
}
