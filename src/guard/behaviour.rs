//! Says which of the target's tests fail on a branch's code, going by what the checks printed.

use std::sync::LazyLock;

use regex::Regex;

use super::Reading;
use super::finding::{Finding, Kind, quote};
use crate::text::{pattern, some_of};

/// How test runners mark the line that names a failed test.
static FAILURE: LazyLock<Regex> = LazyLock::new(|| pattern(r"FAIL|ERROR|Failure|panicked|not ok|[✕✖✗×●]|^\s*\d+\) "));

/// A test as the target has it, in a file that the branch changes.
pub(super) struct OldTest {
    pub path: String,
    pub line: usize,
    pub name: String,
}

impl OldTest {
    fn is_named_in(&self, line: &str) -> bool {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        line.match_indices(&self.name).any(|(start, name)| {
            !line[..start].ends_with(is_in_word) && !line[start + name.len()..].starts_with(is_in_word)
        })
    }
}

impl Reading {
    /// The finding for a check that fails with the tests of `target`. `headline` says which check, and how.
    pub fn changed_behaviour(&self, target: &str, headline: &str, output: &str) -> Finding {
        let failures: Vec<&str> = output.lines().filter(|line| FAILURE.is_match(line)).collect();
        let failed: Vec<&OldTest> =
            self.old_tests.iter().filter(|test| failures.iter().any(|line| test.is_named_in(line))).collect();
        let detail = format!("when the unchanged tests of {target} run on the new code, {headline}");
        if let Some(first) = failed.first() {
            let names: Vec<String> = failed.iter().map(|test| quote(&test.name)).collect();
            let detail = format!("{detail}, in {}", some_of(&names, 3));
            return Finding::new(Kind::BehaviourChanged, &first.path, first.line, detail);
        }
        let named = self.changed_tests.iter().filter(|path| output.contains(*path));
        let path = named.max_by_key(|path| output.rfind(*path)).or(self.changed_tests.first()).map_or("", |path| path);
        let line = self.findings.iter().find(|finding| finding.path == path).map_or(1, |finding| finding.line);
        Finding::new(Kind::BehaviourChanged, path, line, detail)
    }
}
