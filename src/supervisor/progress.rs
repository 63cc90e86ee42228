//! Counts the PRDs of this daemon's run, for the log and the exit code.

use std::collections::HashSet;

use crate::queue::PrdId;

#[derive(Default)]
pub(super) struct Progress {
    done: usize,
    /// The PRDs that were started or rejected, and are not done.
    not_done: HashSet<PrdId>,
    /// The parts of `done` and `not_done` that [`Progress::take_unannounced`] has not returned yet.
    unannounced_done: usize,
    unannounced_not_done: HashSet<PrdId>,
}

impl Progress {
    pub fn done(&self) -> usize {
        self.done
    }

    /// Counts a PRD that is started or rejected as not done.
    pub fn record_attempt(&mut self, id: &PrdId) {
        self.not_done.insert(id.clone());
        self.unannounced_not_done.insert(id.clone());
    }

    pub fn record_done(&mut self, id: &PrdId) {
        self.done += 1;
        self.unannounced_done += 1;
        self.not_done.remove(id);
        self.unannounced_not_done.remove(id);
    }

    /// The numbers of PRDs that are done and not done, of those since the last call.
    pub fn take_unannounced(&mut self) -> (usize, usize) {
        let counts = (self.unannounced_done, self.unannounced_not_done.len());
        self.unannounced_done = 0;
        self.unannounced_not_done.clear();
        counts
    }

    /// The number of PRDs that were attempted and are not done, or that are still `ready`.
    pub fn count_not_done<'a>(&'a self, ready: impl Iterator<Item = &'a PrdId>) -> usize {
        ready.chain(&self.not_done).collect::<HashSet<_>>().len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_attempt_is_announced_once_and_each_prd_is_counted_once() {
        let [a, b, c] = ["a", "b", "c"].map(|slug| PrdId { slug: slug.into(), extension: "json".into() });
        let mut progress = Progress::default();
        progress.record_attempt(&a);
        progress.record_attempt(&b);
        progress.record_done(&a);
        assert_eq!(progress.take_unannounced(), (1, 1));
        assert_eq!(progress.take_unannounced(), (0, 0));
        progress.record_attempt(&b);
        assert_eq!(progress.take_unannounced(), (0, 1));
        assert_eq!(progress.done(), 1);
        assert_eq!(progress.count_not_done([&b, &c].into_iter()), 2);
    }
}
