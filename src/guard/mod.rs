//! Reads a change, and finds where it makes the tests or the checks weaker. It runs nothing.
//!
//! `syntax` turns a test file into functions with their assertions, and `compare` looks for what those lose.
//! `unparsed` does the same by lines for other languages. `checks` reads the scripts and the settings of the checks.

mod change;
mod checks;
mod compare;
mod finding;
mod mixed_tree;
mod notes;
mod paths;
mod syntax;
mod unparsed;

use anyhow::Result;
use change::ChangedFile;
use checks::CheckScripts;
use compare::ParsedFile;
pub use finding::{Finding, Kind};
pub use mixed_tree::TestPaths;

use crate::config::GuardConfig;
use crate::git::{Oid, Repo};
use crate::patterns::Patterns;
use crate::sync::blocking;

#[derive(Default)]
pub struct Reading {
    pub findings: Vec<Finding>,
    /// The files in which existing tests or checks are changed.
    pub changed_tests: Vec<String>,
    /// The files that have new tests.
    pub new_tests: Vec<String>,
    pub test_paths: TestPaths,
}

/// Compares two commits. `commands` are the project's checks.
pub fn read(repo: &Repo, base: Oid, head: Oid, config: &GuardConfig, commands: &[String]) -> Result<Reading> {
    let (guarded, ignored) = (Patterns::new(&config.paths)?, Patterns::new(&config.ignore)?);
    let mut changes = Vec::new();
    for path in repo.changed_paths(base, head)? {
        let is_wanted = guarded.covers(&path, false) || !paths::is_vendored(&path.to_string_lossy());
        if is_wanted && !ignored.covers(&path, false) {
            changes.push(ChangedFile::read(repo, base, head, path)?);
        }
    }
    let scripts = CheckScripts::find(repo, base, commands)?;
    Ok(blocking(|| read_changes(&changes, &scripts, &guarded)))
}

fn read_changes(changes: &[ChangedFile], scripts: &CheckScripts, guarded: &Patterns) -> Reading {
    let mut reading = Reading::default();
    let (mut parsed, mut unparsed) = (Vec::new(), Vec::new());
    let all_of_checks = checks::findings(changes, scripts);
    for change in changes {
        reading.findings.extend(notes::findings(change));
        reading.findings.extend(change.path.ends_with(".rs").then(|| unparsed::skipped_doctest(change)).flatten());
        let mut of_checks =
            all_of_checks.iter().filter(|finding| finding.path == change.path).cloned().collect::<Vec<_>>();
        if guarded.covers(&change.real_path, false) {
            of_checks.push(Finding::new(Kind::CheckChanged, &change.path, 1, "this file is in guard.paths"));
        }
        let is_for_tests = paths::is_for_tests(&change.path);
        let file = parse(change);
        let changes_tests =
            file.as_ref().map_or(is_for_tests && change.old.is_some(), ParsedFile::changes_existing_tests);
        let adds_tests = file.as_ref().map_or(is_for_tests && change.old.is_none(), ParsedFile::adds_tests);

        if is_for_tests || !of_checks.is_empty() {
            reading.test_paths.whole.push(change.real_path.clone());
        } else if changes_tests || adds_tests {
            reading.test_paths.inline.push(change.real_path.clone());
        }
        reading.changed_tests.extend((changes_tests || !of_checks.is_empty()).then(|| change.path.clone()));
        reading.new_tests.extend(adds_tests.then(|| change.path.clone()));
        match file {
            Some(file) => parsed.push(file),
            None if of_checks.is_empty() && (is_for_tests || syntax::may_hold_tests(&change.path)) => {
                unparsed.push(change)
            }
            None => {}
        }
        reading.findings.extend(of_checks);
    }
    reading.findings.extend(compare::findings(&parsed, changes));
    reading.findings.extend(unparsed::findings(&unparsed));
    reading.findings.sort();
    reading.findings.dedup();
    reading
}

fn parse(change: &ChangedFile) -> Option<ParsedFile<'_>> {
    if !syntax::may_hold_tests(&change.path) {
        return None;
    }
    Some(ParsedFile {
        change,
        old: syntax::parse(&change.path, change.old_text())?,
        new: syntax::parse(&change.path, change.new_text())?,
    })
}
