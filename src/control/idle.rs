//! Follows the whole queue until nothing runs and nothing can start.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::{ArchiveBaseline, LOOK_EVERY, PrdOutcome};
use crate::events::PauseScope;
use crate::events::live_status::LiveStatus;
use crate::layout::Layout;
use crate::queue::{Entry, PrdId, Queue, State, lock};

/// A reason to wait may be out of date until the daemon's next pass.
const STANDSTILL: Duration = Duration::from_secs(3);

/// The fate of each PRD that was ready or running meanwhile. One that cannot start is `Stopped` as `ready`.
///
/// `first` is awaited once, if there is anything to wait for.
pub async fn until_idle(layout: &Layout, first: impl Future<Output = ()>) -> Result<Vec<(String, PrdOutcome)>> {
    let (baseline, mut seen) = (ArchiveBaseline::now(layout)?, BTreeSet::new());
    let (mut first, mut last_busy, mut was_empty) = (Some(first), Instant::now(), false);
    let mut reasons = loop {
        let mut open = Queue::new(layout).scan()?.entries;
        open.retain(|entry| matches!(entry.state, State::Ready | State::Running | State::Done));
        seen.extend(open.iter().map(|entry| entry.id.clone()));
        // Twice, since a scan can miss a file that is being renamed.
        if std::mem::replace(&mut was_empty, open.is_empty()) && open.is_empty() {
            break BTreeMap::new();
        } else if let Some(first) = first.take_if(|_| !open.is_empty()) {
            first.await;
        } else if !open.is_empty() {
            let Some(pid) = lock::holder(layout) else { break BTreeMap::new() };
            match LiveStatus::read(layout).filter(|board| board.pid == pid.cast_unsigned() && is_stuck(board, &open)) {
                Some(board) if last_busy.elapsed() >= STANDSTILL => break board.waiting,
                Some(_) => {}
                None => last_busy = Instant::now(),
            }
        }
        tokio::time::sleep(LOOK_EVERY).await;
    };
    let fates = baseline.fates(&seen)?;
    let or_stuck = |(id, outcome): (PrdId, Option<PrdOutcome>)| {
        let stuck = PrdOutcome::Stopped { state: State::Ready, reason: reasons.remove(&id.slug).unwrap_or_default() };
        (id.slug, outcome.unwrap_or(stuck))
    };
    Ok(seen.into_iter().zip(fates).map(or_stuck).collect())
}

/// As with `--once`, a red target and the daily cap are not waited out. Other pauses are.
fn is_stuck(board: &LiveStatus, open: &[Entry]) -> bool {
    board.pauses.keys().all(|scope| matches!(scope, PauseScope::Target | PauseScope::Budget))
        && open.iter().all(|entry| entry.state == State::Ready && board.waiting.contains_key(entry.slug()))
}
