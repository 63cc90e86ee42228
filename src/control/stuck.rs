//! Notices, from another process, that a ready PRD will not start unless a person acts.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::{POLL_INTERVAL, PrdOutcome};
use crate::events::PauseScope;
use crate::events::live_status::LiveStatus;
use crate::layout::Layout;
use crate::queue::cache::PrdCache;
use crate::queue::dependencies::{DependencyName, all_prerequisites};
use crate::queue::{Entry, PrdId, Queue, State, lock};

/// PRDs must look stuck for this long, because a reason to wait may be out of date until the daemon's next tick.
pub(super) const STUCK_TIMEOUT: Duration = Duration::from_secs(3);

/// Whether none of `entries` runs or will start. As with `--once`, this waits for a pause that ends by itself soon.
pub(super) fn is_stuck<'a>(live: &LiveStatus, entries: impl IntoIterator<Item = &'a Entry>) -> bool {
    let needs_person =
        |scope: &PauseScope| matches!(scope, PauseScope::Target | PauseScope::Budget | PauseScope::Scheduler);
    let has_reason = |entry: &Entry| live.waiting.contains_key(entry.slug()) || scheduler_failure(live).is_some();
    live.pauses.keys().all(needs_person)
        && entries.into_iter().all(|entry| entry.state == State::Ready && has_reason(entry))
}

/// The daemon's reason why the PRD `slug` waits.
pub(super) fn reason(live: &LiveStatus, slug: &str) -> String {
    live.waiting.get(slug).map(String::as_str).or(scheduler_failure(live)).unwrap_or_default().to_owned()
}

fn scheduler_failure(live: &LiveStatus) -> Option<&str> {
    Some(&live.pauses.get(&PauseScope::Scheduler)?.reason)
}

/// Returns once the PRD is ready and cannot start. It never returns for a PRD that can.
pub async fn until_stuck(layout: &Layout, id: &PrdId) -> Result<PrdOutcome> {
    let mut prds = PrdCache::default();
    let mut last_free = Instant::now();
    loop {
        match obstacle(layout, id, &mut prds)? {
            Some(reason) if last_free.elapsed() >= STUCK_TIMEOUT => {
                return Ok(PrdOutcome::Stopped { state: State::Ready, reason });
            }
            Some(_) => {}
            None => last_free = Instant::now(),
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

fn obstacle(layout: &Layout, id: &PrdId, prds: &mut PrdCache) -> Result<Option<String>> {
    let queue = Queue::new(layout);
    let entries = queue.scan()?;
    let Some(entry) = entries.iter().find(|entry| entry.id == *id && entry.state == State::Ready) else {
        return Ok(None);
    };
    let mut depends_on = |other: &Entry| prds.read(&queue, other).prd.map(|prd| DependencyName::list(&prd.depends_on));
    let mut chain = all_prerequisites(entry, &entries, |other| depends_on(other).unwrap_or_default());
    if let Some(parked) = chain.iter().find(|other| other.state == State::Draft || other.state.is_parked()) {
        return Ok(Some(format!("waits for {}, which is ~{}", parked.slug(), parked.state)));
    }

    let live = LiveStatus::read(layout).filter(|live| lock::holder(layout) == Some(live.pid.cast_signed()));
    // The daemon keeps its reasons up to date only while it has a free slot.
    let Some(live) = live.filter(|live| live.slots.len() < live.workers) else { return Ok(None) };
    // A running PRD may fix a red target, or be the one of the same name that this PRD waits for.
    let may_help = |other: &&Entry| live.pauses.contains_key(&PauseScope::Target) || other.id.key() == id.key();
    chain.extend(entries.iter().filter(|other| other.state == State::Running).filter(may_help));
    chain.push(entry);
    Ok(is_stuck(&live, chain).then(|| reason(&live, entry.slug())))
}
