//! The order in which branches with a conflict land, so that no conflict is resolved twice.
//!
//! Suppose that A, B and C all change one file, and A lands. If agents resolved B and C at the same time, C would
//! conflict again as soon as B had landed. So B takes a turn on that file. C waits until B has ended, and is then
//! resolved against both. A branch without a conflict waits too if it changes that file.
//!
//! A branch waits only for turns that are older than its own, so no two branches wait for each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Turns(Arc<watch::Sender<State>>);

#[derive(Default)]
struct State {
    /// By their numbers, so the oldest comes first.
    turns: BTreeMap<u64, Holder>,
    last_number: u64,
    /// Every file that has had a conflict since the daemon started.
    conflicted: BTreeSet<PathBuf>,
}

struct Holder {
    slug: String,
    files: BTreeSet<PathBuf>,
}

/// The branch to wait for, and a file that both change.
pub struct Ahead {
    pub slug: String,
    pub file: PathBuf,
}

impl State {
    fn ahead_of(&self, number: u64, files: &[PathBuf]) -> Option<Ahead> {
        self.turns.range(..number).find_map(|(_, holder)| {
            let file = files.iter().find(|file| holder.files.contains(*file))?;
            Some(Ahead { slug: holder.slug.clone(), file: file.clone() })
        })
    }
}

impl Turns {
    /// A job's handle. It holds no turn yet.
    pub fn for_job(&self, slug: &str) -> Turn {
        Turn { turns: self.clone(), slug: slug.to_owned(), number: None }
    }

    /// A file that has had a conflict, and that `matches`.
    pub fn conflicted_file(&self, matches: impl Fn(&Path) -> bool) -> Option<PathBuf> {
        self.0.borrow().conflicted.iter().find(|file| matches(file)).cloned()
    }
}

pub struct Turn {
    turns: Turns,
    slug: String,
    number: Option<u64>,
}

impl Turn {
    /// The branch that has to end before one that changes `files` may be resolved or may land.
    pub fn ahead(&self, files: &[PathBuf]) -> Option<Ahead> {
        self.turns.0.borrow().ahead_of(self.number.unwrap_or(u64::MAX), files)
    }

    /// Takes a place in line for these files, or adds them to the place that it has.
    pub fn take(&mut self, conflicted: impl IntoIterator<Item = PathBuf>) {
        self.turns.0.send_modify(|state| {
            let number = *self.number.get_or_insert_with(|| {
                state.last_number += 1;
                state.last_number
            });
            let new = || Holder { slug: self.slug.clone(), files: BTreeSet::new() };
            let holder = state.turns.entry(number).or_insert_with(new);
            holder.files.extend(conflicted);
            state.conflicted.extend(holder.files.iter().cloned());
        });
    }

    /// Waits until the branch `slug` is no longer the one that is ahead.
    pub async fn wait_for(&self, slug: &str, files: &[PathBuf]) {
        let number = self.number.unwrap_or(u64::MAX);
        let is_gone = |state: &State| state.ahead_of(number, files).is_none_or(|ahead| ahead.slug != slug);
        // This fails only without a sender, and `self` is one.
        let _ = self.turns.0.subscribe().wait_for(is_gone).await;
    }

    pub fn release(&mut self) {
        if let Some(number) = self.number.take() {
            self.turns.0.send_modify(|state| drop(state.turns.remove(&number)));
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.release();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_waits_only_for_older_turns_on_its_own_files() {
        let turns = Turns::default();
        let [mut a, mut b, c] = ["a", "b", "c"].map(|slug| turns.for_job(slug));
        let ahead = |turn: &Turn, file: &str| turn.ahead(&[file.into()]).map(|ahead| ahead.slug);
        a.take(["x".into()]);
        b.take(["x".into(), "y".into()]);
        assert_eq!([ahead(&a, "y"), ahead(&b, "x"), ahead(&c, "z")], [None, Some("a".into()), None]);
        drop(a);
        assert_eq!([ahead(&b, "x"), ahead(&c, "x")], [None, Some("b".into())]);
    }
}
