//! Follows one PRD to its end, from any process. The queue's files give the outcome. The journal only supplies
//! events to show meanwhile.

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

/// How often a command that waits for the daemon reads the files again.
pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// An outcome counts once this many polls in a row have found one. The last events come just after the rename, and
/// an editor that saves a PRD leaves a moment without the file.
const POLLS_TO_CONFIRM: usize = 4;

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

/// The archive at one moment. It tells a PRD that is archived later from an older one of the same name.
pub struct ArchiveBaseline {
    layout: Layout,
    archived: HashSet<PathBuf>,
}

impl ArchiveBaseline {
    /// Call this before reading the queue, because a PRD that is seen there may be archived a moment later.
    pub fn now(layout: &Layout) -> Result<Self> {
        let archived = archive::list(layout)?.into_iter().filter(is_complete).map(|prd| prd.folder).collect();
        Ok(Self { layout: layout.clone(), archived })
    }

    pub fn follow(self, id: &PrdId) -> Follower {
        Follower { id: id.clone(), journal: Tail::from_end(self.layout.journal()), baseline: self }
    }

    /// The outcome of each PRD, or `None` if it has not ended. The archive is read at most once.
    pub(super) fn outcomes<'a>(&self, ids: impl IntoIterator<Item = &'a PrdId>) -> Result<Vec<Option<PrdOutcome>>> {
        // The lock is read before the queue, because a daemon that has ended renames nothing more.
        let has_daemon = lock::holder(&self.layout).is_some();
        let queue = Queue::new(&self.layout);
        let mut states = Vec::new();
        for id in ids {
            states.push((id, queue.current(id)?.map(|entry| entry.state)));
        }
        let has_one_left_queue = states.iter().any(|(_, state)| state.is_none());
        let newly_archived = if has_one_left_queue { self.newly_archived()? } else { Vec::new() };
        let outcome = |(id, state): (&PrdId, Option<State>)| match state {
            Some(State::Ready | State::Running | State::Done) => (!has_daemon).then_some(PrdOutcome::Unserved),
            Some(state) => Some(PrdOutcome::Stopped { state, reason: self.stored_reason(id, state) }),
            None => {
                let archived = newly_archived.iter().rfind(|archived| archived.slug == id.slug);
                Some(archived.cloned().map_or(PrdOutcome::Gone, PrdOutcome::Done))
            }
        };
        Ok(states.into_iter().map(outcome).collect())
    }

    fn newly_archived(&self) -> Result<Vec<Archived>> {
        let mut all = archive::list(&self.layout)?;
        all.retain(|archived| !self.archived.contains(&archived.folder) && is_complete(archived));
        Ok(all)
    }

    /// Why the PRD is in `state`. It is empty if the record does not say.
    fn stored_reason(&self, id: &PrdId, state: State) -> String {
        let record = Store::new(&self.layout).record(id).ok().flatten();
        let ending = record.and_then(|record| record.ending).filter(|ending| ending.state == state);
        ending.map(|ending| ending.reason).unwrap_or_default()
    }
}

/// A folder in the archive is complete once it holds the PRD's file, which is moved there last.
fn is_complete(archived: &Archived) -> bool {
    archived.prd_file().is_some()
}

pub struct Follower {
    baseline: ArchiveBaseline,
    id: PrdId,
    journal: Tail,
}

impl Follower {
    /// Create the follower before the PRD can end, because it sees only what happens from now on.
    pub fn new(layout: &Layout, id: &PrdId) -> Result<Self> {
        Ok(ArchiveBaseline::now(layout)?.follow(id))
    }

    /// Waits for the end. `on_event` gets the journal's events about this PRD, and the daemon's own.
    pub async fn until_end(mut self, mut on_event: impl FnMut(&Event)) -> Result<PrdOutcome> {
        let mut polls_with_outcome = 0;
        loop {
            let outcome = self.outcome()?;
            self.journal.read(|line| {
                if let Ok(event) = serde_json::from_str::<Event>(line)
                    && event.slug.as_ref().is_none_or(|slug| *slug == self.id.slug)
                {
                    on_event(&event);
                }
            });
            polls_with_outcome = if outcome.is_some() { polls_with_outcome + 1 } else { 0 };
            match outcome {
                Some(outcome) if polls_with_outcome >= POLLS_TO_CONFIRM => return Ok(outcome),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    /// The PRD's outcome, or `None` if it has not ended.
    pub fn outcome(&self) -> Result<Option<PrdOutcome>> {
        Ok(self.baseline.outcomes([&self.id])?.pop().flatten())
    }
}
