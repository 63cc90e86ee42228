//! Follows the whole queue until nothing runs and nothing can start.

use std::collections::BTreeSet;
use std::pin::pin;
use std::time::Instant;

use anyhow::Result;

use super::stuck::{self, STUCK_TIMEOUT, is_stuck};
use super::{ArchiveBaseline, POLL_INTERVAL, PrdOutcome};
use crate::events::live_status::LiveStatus;
use crate::layout::Layout;
use crate::queue::{Queue, State, lock};

/// Waits, and returns the slug and outcome of each PRD that was ready or running meanwhile. A PRD that cannot start
/// is `Stopped` in the state `ready`.
///
/// `on_first_prd` is awaited once, when there first is a PRD to wait for.
pub async fn until_idle(layout: &Layout, on_first_prd: impl Future<Output = ()>) -> Result<Vec<(String, PrdOutcome)>> {
    let baseline = ArchiveBaseline::now(layout)?;
    let mut seen = BTreeSet::new();
    let mut on_first_prd = pin!(on_first_prd);
    let mut last_busy = Instant::now();
    let mut was_empty = false;
    let live = loop {
        let mut unfinished = Queue::new(layout).scan()?;
        unfinished.retain(|entry| matches!(entry.state, State::Ready | State::Running | State::Done));
        let has_seen_prd = !seen.is_empty();
        seen.extend(unfinished.iter().map(|entry| entry.id.clone()));
        if unfinished.is_empty() {
            // Two scans must agree, because one scan can miss a file that is being renamed.
            if was_empty {
                break LiveStatus::default();
            }
        } else if !has_seen_prd {
            on_first_prd.as_mut().await;
        } else {
            let Some(pid) = lock::holder(layout) else { break LiveStatus::default() };
            let live = LiveStatus::read(layout).filter(|live| live.pid == pid.cast_unsigned());
            match live.filter(|live| is_stuck(live, &unfinished)) {
                Some(live) if last_busy.elapsed() >= STUCK_TIMEOUT => break live,
                Some(_) => {}
                None => last_busy = Instant::now(),
            }
        }
        was_empty = unfinished.is_empty();
        tokio::time::sleep(POLL_INTERVAL).await;
    };
    let outcomes = baseline.outcomes(&seen)?;
    let mut results = Vec::new();
    for (id, outcome) in seen.into_iter().zip(outcomes) {
        let reason = stuck::reason(&live, &id.slug);
        results.push((id.slug, outcome.unwrap_or(PrdOutcome::Stopped { state: State::Ready, reason })));
    }
    Ok(results)
}
