//! The merge queue. It tests branches speculatively: each one on top of the target and the branches ahead
//! of it, as if those had landed. So all gates run at the same time, and the branches land one by one.
//!
//! For example, the target is at T, and A, B and C join in this order. A tests T+A, B tests T+A+B, and
//! C tests T+A+B+C. If all three pass, those three commits land in turn, and nothing is tested twice. If B
//! fails, conflicts or leaves the queue, C's base changes from T+A+B to T+A. C drops its test and starts
//! again with T+A+C. A is not affected.
//!
//! **The invariant: a result counts only when its branch is at the front, and the base that it was tested
//! on is the real target.** So exactly the commit that was tested lands. B's failure does not count
//! earlier either, because A may be its cause: if A fails too, B is tested again as T+B.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use crate::events::{EventKind, Events};
use crate::git::Oid;

pub struct MergeQueue {
    state: watch::Sender<QueueState>,
    next_ticket: AtomicU64,
    events: Events,
}

#[derive(Default)]
struct QueueState {
    /// The tip of the target. Only the branch at the front changes it, because only that branch lands.
    target: Option<Oid>,
    /// The front comes first.
    branches: Vec<QueuedBranch>,
}

struct QueuedBranch {
    ticket: u64,
    slug: String,
    merge: Option<SpeculativeMerge>,
}

/// The latest merge of a branch with a base.
#[derive(Clone, Copy)]
struct SpeculativeMerge {
    base: Oid,
    /// The commit that the branches behind build on. It is `None` if the branch conflicts with `base` or
    /// fails its checks there. The branches behind then build on `base`.
    candidate: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The commit to test the branch on. At the front, this is the real target.
    pub base: Oid,
    /// The number of branches ahead.
    pub ahead: usize,
}

impl QueueState {
    /// `None` while a branch ahead has not been merged with its own current base.
    fn position(&self, ticket: u64) -> Option<Position> {
        let mut base = self.target?;
        for (ahead, branch) in self.branches.iter().enumerate() {
            if branch.ticket == ticket {
                return Some(Position { base, ahead });
            }
            let merge = branch.merge?;
            if merge.base != base {
                return None;
            }
            base = merge.candidate.unwrap_or(base);
        }
        None
    }
}

impl MergeQueue {
    pub fn new(events: Events) -> Self {
        Self { state: watch::Sender::default(), next_ticket: AtomicU64::new(0), events }
    }

    /// Adds a branch at the back. `target` is used only if the queue is empty.
    pub fn join(&self, slug: &str, target: Oid) -> Ticket<'_> {
        let ticket = self.next_ticket.fetch_add(1, Ordering::Relaxed);
        self.update_and_announce(|state| {
            if state.branches.is_empty() {
                state.target = Some(target);
            }
            state.branches.push(QueuedBranch { ticket, slug: slug.to_owned(), merge: None });
        });
        Ticket { queue: self, number: ticket, landed: None }
    }

    fn update_and_announce(&self, update: impl FnOnce(&mut QueueState)) {
        self.state.send_modify(|state| {
            update(state);
            let slugs = state.branches.iter().map(|branch| branch.slug.clone()).collect();
            self.events.emit(EventKind::MergeQueue { slugs });
        });
    }
}

/// A branch's place in the queue. When it is dropped, the branch leaves. Unless the branch has landed,
/// the branches behind it are then merged again without it.
pub struct Ticket<'a> {
    queue: &'a MergeQueue,
    number: u64,
    landed: Option<Oid>,
}

impl Ticket<'_> {
    async fn wait_for(&self, condition: impl Fn(Option<Position>) -> bool) -> Option<Position> {
        let mut receiver = self.queue.state.subscribe();
        let state = receiver.wait_for(|state| condition(state.position(self.number))).await.ok()?;
        state.position(self.number)
    }

    /// Waits until the base of this branch is known.
    pub async fn position(&self) -> Position {
        loop {
            if let Some(position) = self.wait_for(|position| position.is_some()).await {
                return position;
            }
        }
    }

    /// Tells the branches behind what to build on: `candidate`, which is this branch merged with `base`.
    /// With `None`, they build on `base` without this branch.
    pub fn offer(&self, base: Oid, candidate: Option<Oid>) {
        self.queue.state.send_modify(|state| {
            if let Some(branch) = state.branches.iter_mut().find(|branch| branch.ticket == self.number) {
                branch.merge = Some(SpeculativeMerge { base, candidate });
            }
        });
    }

    /// Waits until `base` is no longer the base of this branch, so that a test on it is of no use.
    pub async fn outdated(&self, base: Oid) {
        self.wait_for(|position| position.is_none_or(|position| position.base != base)).await;
    }

    /// Waits for the branches ahead. Returns whether `base` has become the real target.
    pub async fn reaches_front(&self, base: Oid) -> bool {
        let is_decided = |position: Position| position.ahead == 0 || position.base != base;
        let position = self.wait_for(|position| position.is_none_or(is_decided)).await;
        position == Some(Position { base, ahead: 0 })
    }

    pub fn is_front(&self) -> bool {
        self.queue.state.borrow().branches.first().is_some_and(|branch| branch.ticket == self.number)
    }

    /// Tells the queue where the target really is. Only the branch at the front may call this.
    pub fn retarget(&self, target: Oid) {
        self.queue.state.send_if_modified(|state| {
            let has_moved = state.target != Some(target);
            state.target = Some(target);
            has_moved
        });
    }

    /// Leaves the queue, with `commit` as the new target.
    pub fn land(mut self, commit: Oid) {
        self.landed = Some(commit);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.queue.update_and_announce(|state| {
            if let Some(commit) = self.landed {
                state.target = Some(commit);
            }
            state.branches.retain(|branch| branch.ticket != self.number);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(n: u8) -> Oid {
        format!("{n:040}").parse().unwrap()
    }

    #[tokio::test]
    async fn those_behind_build_on_what_is_ahead_and_without_what_left() {
        let queue = MergeQueue::new(Events::default());
        let a = queue.join("a", id(0));
        let b = queue.join("b", id(9));
        let c = queue.join("c", id(9));
        a.offer(id(0), Some(id(1)));
        b.offer(id(1), Some(id(2)));
        assert_eq!(c.position().await, Position { base: id(2), ahead: 2 });

        drop(b);
        assert!(!c.reaches_front(id(2)).await);
        assert_eq!(c.position().await, Position { base: id(1), ahead: 1 });
        a.land(id(1));
        assert!(c.reaches_front(id(1)).await);
    }
}
