//! Follows one PRD to its end, from any process. The files decide; the journal only narrates.

use std::collections::HashSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use crate::events::Event;
use crate::events::tail::Tail;
use crate::layout::Layout;
use crate::queue::archive::{self, Archived};
use crate::queue::{PrdId, Queue, State, lock};
use crate::state::Store;

pub const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The last events come just after the rename, and an editor's save leaves a moment without the file.
const LOOKS_TO_BE_SURE: usize = 4;

/// How following a PRD ends.
#[derive(Clone, Debug)]
pub enum PrdOutcome {
    Done(Archived),
    /// `failed`, `conflict` or `blocked`; or `draft`, after a cancellation. `reason` may be empty.
    Stopped {
        state: State,
        reason: String,
    },
    /// Its file was deleted.
    Gone,
    /// It has not ended, and no daemon serves the queue.
    Unserved,
}

/// The archive at one moment, which tells a PRD that is done later from an earlier one of its name.
pub struct ArchiveBaseline {
    layout: Layout,
    archived: HashSet<PathBuf>,
}

impl ArchiveBaseline {
    /// Take it before looking at the queue: a PRD that is seen there may be archived a moment later.
    pub fn now(layout: &Layout) -> Result<Self> {
        let archived = archive::list(layout)?.into_iter().filter(is_filled).map(|it| it.folder).collect();
        Ok(Self { layout: layout.clone(), archived })
    }

    pub fn follow(self, id: &PrdId) -> Follower {
        Follower { id: id.clone(), journal: Tail::from_end(self.layout.journal()), baseline: self }
    }

    /// How each has ended, if it has. The archive is read at most once.
    pub(super) fn fates<'a>(&self, ids: impl IntoIterator<Item = &'a PrdId>) -> Result<Vec<Option<PrdOutcome>>> {
        // Asked first: a daemon that is gone has made its last rename.
        let is_served = lock::holder(&self.layout).is_some();
        let mut states = Vec::new();
        for id in ids {
            states.push((id, Queue::new(&self.layout).current(id)?.map(|entry| entry.state)));
        }
        let has_any_left = states.iter().any(|(_, state)| state.is_none());
        let mut since = if has_any_left { archive::list(&self.layout)? } else { Vec::new() };
        since.retain(|it| !self.archived.contains(&it.folder) && is_filled(it));
        let outcome = |(id, state): (&PrdId, Option<State>)| match state {
            Some(State::Ready | State::Running | State::Done) => (!is_served).then_some(PrdOutcome::Unserved),
            Some(state) => {
                let record = Store::new(&self.layout).record(id).ok().flatten();
                let ending = record.and_then(|record| record.ending).filter(|ending| ending.state == state);
                Some(PrdOutcome::Stopped { state, reason: ending.map(|ending| ending.reason).unwrap_or_default() })
            }
            None => {
                Some(since.iter().rfind(|it| it.slug == id.slug).cloned().map_or(PrdOutcome::Gone, PrdOutcome::Done))
            }
        };
        Ok(states.into_iter().map(outcome).collect())
    }
}

/// The PRD's file goes into its folder last.
fn is_filled(archived: &Archived) -> bool {
    archived.prd_file().is_some()
}

pub struct Follower {
    baseline: ArchiveBaseline,
    id: PrdId,
    journal: Tail,
}

impl Follower {
    /// Make it before the PRD can end: it sees only what happens from now on.
    pub fn new(layout: &Layout, id: &PrdId) -> Result<Self> {
        Ok(ArchiveBaseline::now(layout)?.follow(id))
    }

    /// Waits for the end. `on_event` gets the journal's events about this PRD, and the daemon's own.
    pub async fn until_end(mut self, mut on_event: impl FnMut(&Event)) -> Result<PrdOutcome> {
        let mut looks = 0;
        loop {
            let outcome = self.outcome()?;
            let is_ours = |event: &&Event| event.slug.as_ref().is_none_or(|slug| *slug == self.id.slug);
            self.journal.read(|line| serde_json::from_str(line).iter().filter(is_ours).for_each(&mut on_event));
            looks = if outcome.is_some() { looks + 1 } else { 0 };
            match outcome {
                Some(outcome) if looks >= LOOKS_TO_BE_SURE => return Ok(outcome),
                _ => tokio::time::sleep(LOOK_EVERY).await,
            }
        }
    }

    /// How it has ended, if it has.
    pub fn outcome(&self) -> Result<Option<PrdOutcome>> {
        Ok(self.baseline.fates([&self.id])?.pop().flatten())
    }
}
