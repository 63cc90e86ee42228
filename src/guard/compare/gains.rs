//! The test code that a change adds. What one place loses may have come back here.

use std::collections::HashSet;

use super::pairs::Pairs;
use crate::guard::change::without;
use crate::guard::syntax::{Assertion, Function, Strength, is_literal, is_name};

const COMMON_VALUES: [&str; 8] = ["0", "1", "true", "false", "none", "null", "nil", "undefined"];

pub struct Gains<'a> {
    assertions: HashSet<&'a [String]>,
    /// The new words of each test that has some.
    tests: Vec<HashSet<&'a str>>,
    /// The new words of helpers, and of code outside functions.
    shared: HashSet<&'a str>,
    /// The names in all tests and helpers that the change touches.
    names: HashSet<&'a str>,
    /// The most that a new assertion demands.
    strongest: Option<Strength>,
}

impl<'a> Gains<'a> {
    pub fn of(pairs: &Pairs<'a>) -> Self {
        let mut gains = Self {
            assertions: HashSet::new(),
            tests: Vec::new(),
            shared: HashSet::new(),
            names: HashSet::new(),
            strongest: None,
        };
        let changed = pairs.kept.iter().filter(|(old, new)| old.function.words != new.function.words);
        let changed: Vec<_> = changed.map(|(old, new)| (Some(old.function), new.function)).collect();
        let added = pairs.added.iter().map(|new| (None, new.function));
        // A test that was renamed into a helper runs no more, unless something calls it.
        let used: HashSet<&String> =
            pairs.kept.iter().map(|(_, new)| new).chain(&pairs.added).flat_map(|new| &new.function.words).collect();
        let earlier = pairs.kept.iter().map(|(old, _)| old).chain(&pairs.removed);
        let earlier_skips: HashSet<&String> = earlier.flat_map(|old| &old.function.skips).collect();
        let has_skips = |function: &Function| function.skips.iter().any(|skip| !earlier_skips.contains(skip));
        let runs = |new: &Function| {
            if new.is_test { !has_skips(new) } else { new.name.is_empty() || used.contains(&new.name) }
        };
        for (old, new) in changed.into_iter().chain(added.filter(|(_, new)| runs(new))) {
            gains.add(old, new);
        }
        gains
    }

    fn add(&mut self, old: Option<&'a Function>, new: &'a Function) {
        let old_assertions = old.into_iter().flat_map(|old| &old.assertions);
        let mut gained = without(&new.assertions, old_assertions.clone(), |assertion| &assertion.words);
        // A new row of a table runs the assertions that were there.
        if old.is_some_and(|old| new.cases.len() > old.cases.len()) {
            gained = new.assertions.iter().collect();
        }
        for assertion in gained.into_iter().filter(|assertion| assertion.mask.is_none()) {
            self.assertions.insert(&assertion.words);
            self.strongest = self.strongest.max(Some(assertion.strength.unwrap_or(Strength::Exact)));
        }
        // The values of a lost assertion or case count as new if they are still in the function, as in a new table.
        let lost = without(old_assertions, &new.assertions, |assertion| &assertion.words)
            .into_iter()
            .map(|assertion| &assertion.words);
        let lost_cases = without(old.into_iter().flat_map(|old| &old.cases), &new.cases, |case| *case);
        let unchanged =
            without(old.into_iter().flat_map(|old| &old.words), lost.chain(lost_cases).flatten(), |word| *word);
        let words = without(&new.words, unchanged, |word| *word).into_iter().flat_map(|word| values_in(word));
        if new.is_test {
            self.tests.push(words.collect());
        } else {
            self.shared.extend(words);
        }
        self.names.extend(new.words.iter().map(String::as_str));
    }

    pub fn have_same(&self, assertion: &Assertion) -> bool {
        self.assertions.contains(assertion.words.as_slice())
    }

    /// Whether one test has gained all values in `words`, or its helpers and tables have. Words without values count
    /// by their names.
    pub fn have_values_of(&self, words: &[String]) -> bool {
        let has_values = words.iter().any(|word| is_literal(word));
        let wanted = words.iter().filter(|word| if has_values { is_literal(word) } else { is_name(word) });
        let none = HashSet::new();
        let has_all = |test: &HashSet<&str>| {
            wanted.clone().all(|word| test.contains(bare(word)) || self.shared.contains(bare(word)))
        };
        self.tests.iter().chain([&none]).any(has_all)
    }

    /// Whether the assertion lives on in another form, such as a row of a table or a line of a helper.
    pub fn keep(&self, assertion: &Assertion) -> bool {
        let is_of_framework = |word: &str| ["self", "assert", "expect"].iter().any(|start| word.starts_with(start));
        let names: Vec<&String> =
            assertion.words.iter().filter(|word| is_name(word) && !is_of_framework(word)).collect();
        let known = names.iter().filter(|name| self.names.contains(name.as_str())).count();
        // Nearly any new test has a 0 or a `None`, so then only the names show that the same thing is checked.
        let is_telling = |word: &String| is_literal(word) && !COMMON_VALUES.contains(&word.to_lowercase().as_str());
        let has_only_common_values =
            assertion.words.iter().any(|word| is_literal(word)) && !assertion.words.iter().any(is_telling);
        let needed = if has_only_common_values { names.len() } else { names.len().div_ceil(2) };
        let is_reworded = self.strongest >= Some(assertion.strength.unwrap_or(Strength::Partial))
            && known >= needed
            && self.have_values_of(&assertion.words);
        self.have_same(assertion) || is_reworded
    }

    pub fn keep_all_of(&self, test: &Function) -> bool {
        if test.assertions.is_empty() {
            return self.have_values_of(&test.words);
        }
        test.assertions.iter().all(|assertion| self.keep(assertion))
            && test.cases.iter().all(|case| self.have_values_of(case))
    }
}

fn bare(word: &str) -> &str {
    word.trim_start_matches('"')
}

/// The word, and the values of a row that is written as one string, such as `"1, one"`.
fn values_in(word: &str) -> impl Iterator<Item = &str> {
    [bare(word)].into_iter().chain(bare(word).split([',', '|']).map(|value| value.trim_matches([' ', '\'', '-'])))
}
