//! The merge queue: each branch is tested on top of the target and the branches ahead of it.

use std::sync::atomic::{AtomicU64, Ordering};

use tokio::sync::watch;

use crate::events::{EventKind, Events};
use crate::git::Oid;

pub struct MergeQueue {
    line: watch::Sender<Line>,
    tickets: AtomicU64,
    events: Events,
}

#[derive(Default)]
struct Line {
    /// Only the front moves it, since only the front lands.
    target: Option<Oid>,
    places: Vec<Place>,
}

struct Place {
    ticket: u64,
    slug: String,
    offer: Option<Offer>,
}

/// What a branch makes of a base: a commit to build on, or nothing if it is red or conflicts there.
#[derive(Clone, Copy)]
struct Offer {
    base: Oid,
    candidate: Option<Oid>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub base: Oid,
    /// At the front, `base` is the real target.
    pub ahead: usize,
}

impl Line {
    /// `None` while a branch ahead has yet to build on its own base.
    fn position(&self, ticket: u64) -> Option<Position> {
        let mut base = self.target?;
        for (ahead, place) in self.places.iter().enumerate() {
            if place.ticket == ticket {
                return Some(Position { base, ahead });
            }
            base = place.offer.filter(|offer| offer.base == base)?.candidate.unwrap_or(base);
        }
        None
    }
}

impl MergeQueue {
    pub fn new(events: Events) -> Self {
        Self { line: watch::Sender::default(), tickets: AtomicU64::new(0), events }
    }

    /// Joins at the back. `target` only counts in an empty queue.
    pub fn join(&self, slug: &str, target: Oid) -> Ticket<'_> {
        let ticket = self.tickets.fetch_add(1, Ordering::Relaxed);
        self.reorder(|line| {
            if line.places.is_empty() {
                line.target = Some(target);
            }
            line.places.push(Place { ticket, slug: slug.to_owned(), offer: None });
        });
        Ticket { queue: self, number: ticket, landed: None }
    }

    fn reorder(&self, change: impl FnOnce(&mut Line)) {
        self.line.send_modify(|line| {
            change(line);
            self.events
                .emit(EventKind::MergeQueue { slugs: line.places.iter().map(|place| place.slug.clone()).collect() });
        });
    }
}

/// A place in the queue. Dropping it leaves, and those behind are rebuilt without it.
pub struct Ticket<'a> {
    queue: &'a MergeQueue,
    number: u64,
    landed: Option<Oid>,
}

impl Ticket<'_> {
    async fn wait_for(&self, wanted: impl Fn(Option<Position>) -> bool) -> Option<Position> {
        let mut line = self.queue.line.subscribe();
        let line = line.wait_for(|line| wanted(line.position(self.number))).await.ok()?;
        line.position(self.number)
    }

    pub async fn position(&self) -> Position {
        loop {
            if let Some(position) = self.wait_for(|position| position.is_some()).await {
                return position;
            }
        }
    }

    pub fn offer(&self, base: Oid, candidate: Option<Oid>) {
        self.queue.line.send_modify(|line| {
            if let Some(place) = line.places.iter_mut().find(|place| place.ticket == self.number) {
                place.offer = Some(Offer { base, candidate });
            }
        });
    }

    /// Ends once what was built on `base` is of no more use.
    pub async fn outdated(&self, base: Oid) {
        self.wait_for(|position| position.is_none_or(|position| position.base != base)).await;
    }

    /// Waits for those ahead. Returns whether `base` has become the real target.
    pub async fn reaches_front(&self, base: Oid) -> bool {
        let settled = self.wait_for(|position| position.is_none_or(|p| p.ahead == 0 || p.base != base)).await;
        settled == Some(Position { base, ahead: 0 })
    }

    pub fn is_front(&self) -> bool {
        self.queue.line.borrow().places.first().is_some_and(|place| place.ticket == self.number)
    }

    /// The front tells the queue where the target really is.
    pub fn retarget(&self, target: Oid) {
        self.queue.line.send_if_modified(|line| line.target.replace(target) != Some(target));
    }

    pub fn land(mut self, commit: Oid) {
        self.landed = Some(commit);
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.queue.reorder(|line| {
            line.target = self.landed.or(line.target);
            line.places.retain(|place| place.ticket != self.number);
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
        let (a, b, c) = (queue.join("a", id(0)), queue.join("b", id(9)), queue.join("c", id(9)));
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
