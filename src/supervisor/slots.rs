//! The slots, and the jobs that run in them.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use tokio::task::{self, JoinError, JoinSet};
use tokio_util::sync::CancellationToken;

use super::TickResult;
use crate::job::JobOutcome;
use crate::queue::{Entry, PrdId, Queue, State};
use crate::status::policy;

/// A running PRD's file must be missing for this long to count as deleted. An editor that saves by renaming leaves a
/// moment without the file.
const MISSING_FILE_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct Slots {
    /// How many jobs may run at once.
    workers: usize,
    tasks: JoinSet<JobOutcome>,
    running: BTreeMap<usize, RunningJob>,
    /// The slots that may hold work which only the next start can save. They get no new job.
    unsettled: HashSet<usize>,
}

struct RunningJob {
    entry: Entry,
    cancel: CancellationToken,
    /// The provider that it needed when it started.
    provider: Option<String>,
    task: task::Id,
    missing_since: Option<Instant>,
}

pub(super) struct EndedJob {
    pub slot: usize,
    pub id: PrdId,
    pub outcome: JobOutcome,
}

impl Slots {
    pub fn new(workers: usize) -> Self {
        Self { workers, tasks: JoinSet::new(), running: BTreeMap::new(), unsettled: HashSet::new() }
    }

    pub fn workers(&self) -> usize {
        self.workers
    }

    pub fn set_workers(&mut self, workers: usize) {
        self.workers = workers;
    }

    pub fn in_use(&self) -> impl Iterator<Item = usize> {
        self.running.keys().copied()
    }

    /// The `~running` file of each job.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.running.values().map(|job| &job.entry)
    }

    pub fn is_idle(&self) -> bool {
        self.running.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.running.len() >= self.workers
    }

    pub fn free_slot(&self) -> Option<usize> {
        let is_taken = |slot| self.running.contains_key(&slot) || self.is_unsettled(slot);
        policy::free_slot(self.workers, self.running.len(), is_taken)
    }

    pub fn is_unsettled(&self, slot: usize) -> bool {
        self.unsettled.contains(&slot)
    }

    pub fn mark_unsettled(&mut self, slot: usize) {
        self.unsettled.insert(slot);
    }

    pub fn runs_same_name(&self, id: &PrdId) -> bool {
        self.running.values().any(|job| job.entry.id.key() == id.key())
    }

    pub fn uses_provider(&self, provider: &str) -> bool {
        self.running.values().any(|job| job.provider.as_deref() == Some(provider))
    }

    /// Runs `job` in `slot`. `entry` is its `~running` file, and `cancel` is the token that stops it.
    pub fn spawn(
        &mut self,
        slot: usize,
        entry: Entry,
        provider: Option<String>,
        cancel: CancellationToken,
        job: impl Future<Output = JobOutcome> + Send + 'static,
    ) {
        let task = self.tasks.spawn(job).id();
        self.running.insert(slot, RunningJob { entry, cancel, provider, task, missing_since: None });
    }

    /// Waits for a job to end, and frees its slot. Returns `None` if no job runs. It is safe to use in `select!`.
    pub async fn join_next(&mut self) -> Option<EndedJob> {
        let result = self.tasks.join_next_with_id().await?;
        self.release(result)
    }

    /// Like [`Slots::join_next`], but returns `None` if no job has ended yet.
    pub fn try_join_next(&mut self) -> Option<EndedJob> {
        let result = self.tasks.try_join_next_with_id()?;
        self.release(result)
    }

    fn release(&mut self, result: Result<(task::Id, JobOutcome), JoinError>) -> Option<EndedJob> {
        // A job that panicked may have left work in its slot.
        let (task, outcome) = result.unwrap_or_else(|error| (error.id(), JobOutcome::Unsettled));
        let (slot, job) = self.running.extract_if(.., |_, job| job.task == task).next()?;
        return_free_memory();
        Some(EndedJob { slot, id: job.entry.id, outcome })
    }

    /// Cancels each job whose PRD the user has renamed or deleted.
    pub fn cancel_withdrawn(&mut self, queue: &Queue, entries: &[Entry], result: &mut TickResult) {
        for job in self.running.values_mut().filter(|job| !job.cancel.is_cancelled()) {
            if queue.path(&job.entry).exists() {
                job.missing_since = None;
                continue;
            }
            let missing_since = *job.missing_since.get_or_insert_with(Instant::now);
            let is_draft = entries.iter().any(|entry| entry.id == job.entry.id && entry.state == State::Draft);
            if is_draft || missing_since.elapsed() >= MISSING_FILE_TIMEOUT {
                job.cancel.cancel();
            } else {
                result.tick_again_in(MISSING_FILE_TIMEOUT);
            }
        }
    }
}

/// glibc keeps the memory that a job's threads have freed. Over a thousand PRDs, that adds up to tens of megabytes.
fn return_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and locks the allocator itself.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}
