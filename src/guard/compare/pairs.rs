//! Finds each function again after a change, by its name or else by its content.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use super::ParsedFile;
use crate::guard::change::similarity;
use crate::guard::syntax::{Function, TestFile};

/// Two tests that share this much of their words are taken for one that was renamed.
const MIN_SIMILARITY: f64 = 0.7;
/// Above this many pairs, only names and equal content count, which keeps the guard quick.
const MAX_COMPARISONS: usize = 50_000;

#[derive(Clone, Copy)]
pub struct Located<'a> {
    pub path: &'a str,
    pub function: &'a Function,
}

pub struct Pairs<'a> {
    /// Each function before and after the change.
    pub kept: Vec<(Located<'a>, Located<'a>)>,
    /// Only tests, since a helper that is removed shows in its callers.
    pub removed: Vec<Located<'a>>,
    pub added: Vec<Located<'a>>,
}

impl<'a> Pairs<'a> {
    pub fn of(files: &'a [ParsedFile<'a>]) -> Self {
        let locate =
            |path: &'a str, file: &'a TestFile| file.functions.iter().map(move |function| Located { path, function });
        let old = files.iter().filter(|file| file.change.old.is_some());
        let new = files.iter().filter(|file| file.change.new.is_some());
        let mut pairs = Self {
            kept: Vec::new(),
            removed: old.flat_map(|file| locate(&file.change.path, &file.old)).collect(),
            added: new.flat_map(|file| locate(&file.change.path, &file.new)).collect(),
        };
        pairs.match_by(|at| (at.path, &at.function.groups, &at.function.name, &at.function.words));
        pairs.match_by(|at| (at.path, &at.function.groups, &at.function.name));
        // A script without functions is a test in itself.
        pairs
            .removed
            .retain(|old| old.function.is_test || old.function.name.is_empty() && !old.function.assertions.is_empty());
        pairs.match_by(|at| &at.function.words);
        pairs.match_by(|at| (&at.function.groups, &at.function.name));
        pairs.match_by(|at| &at.function.name);
        pairs.match_similar();
        pairs
    }

    fn match_by<K: Eq + Hash>(&mut self, key: impl Fn(Located<'a>) -> K) {
        let mut candidates: HashMap<(bool, K), VecDeque<usize>> = HashMap::new();
        for (index, new) in self.added.iter().enumerate() {
            candidates.entry((new.function.is_test, key(*new))).or_default().push_back(index);
        }
        let partner = |old: &Located<'a>| candidates.get_mut(&(old.function.is_test, key(*old)))?.pop_front();
        let partners = self.removed.iter().map(partner).collect();
        self.keep(partners);
    }

    fn match_similar(&mut self) {
        if self.removed.len() * self.added.len() > MAX_COMPARISONS {
            return;
        }
        let score = |old: &Located<'_>, new: &Located<'_>| match old.function.is_test == new.function.is_test {
            true => similarity(&old.function.words, &new.function.words),
            false => 0.0,
        };
        self.keep(best_partners(&self.removed, &self.added, MIN_SIMILARITY, score));
    }

    /// `partners` has an index into `added`, or none, for each of `removed`.
    fn keep(&mut self, partners: Vec<Option<usize>>) {
        let mut added: Vec<Option<Located<'a>>> = self.added.drain(..).map(Some).collect();
        for (old, partner) in std::mem::take(&mut self.removed).into_iter().zip(partners) {
            match partner.and_then(|index| added[index].take()) {
                Some(new) => self.kept.push((old, new)),
                None => self.removed.push(old),
            }
        }
        self.added = added.into_iter().flatten().collect();
    }
}

/// For each of `old`, the index of its partner in `new`. The pairs with the highest score are made first.
pub fn best_partners<T>(old: &[T], new: &[T], min_score: f64, score: impl Fn(&T, &T) -> f64) -> Vec<Option<usize>> {
    let mut scored = Vec::new();
    for (old_index, before) in old.iter().enumerate() {
        let candidates = new.iter().enumerate().skip(old_index.saturating_sub(200)).take(400);
        scored.extend(candidates.map(|(new_index, after)| (score(before, after), old_index, new_index)));
    }
    scored.retain(|(score, ..)| *score >= min_score);
    scored.sort_by(|one, other| other.0.total_cmp(&one.0));
    let mut partners = vec![None; old.len()];
    let mut is_taken = vec![false; new.len()];
    for (_, old_index, new_index) in scored {
        if partners[old_index].is_none() && !is_taken[new_index] {
            partners[old_index] = Some(new_index);
            is_taken[new_index] = true;
        }
    }
    partners
}
