//! Reads a change, and finds where it makes the tests or the checks weaker. It runs nothing.
//!
//! `syntax` turns a test file into functions with their assertions, and `compare` looks for what those lose.
//! `unparsed` does the same by lines for other languages. `checks` reads the scripts and the settings of the checks.

mod behaviour;
mod change;
mod checks;
mod compare;
mod finding;
mod manifest;
mod mixed_tree;
mod notes;
mod paths;
mod syntax;
mod unparsed;

use std::panic::resume_unwind;
use std::thread;

use anyhow::Result;
use behaviour::OldTest;
use change::ChangedFile;
use checks::CheckScripts;
use compare::ParsedFile;
pub use finding::{Finding, Kind, Level};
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
    old_tests: Vec<OldTest>,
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
    let mut findings = checks::findings(changes, scripts);
    let mut reading = Reading::default();
    let (mut parsed, mut unparsed) = (Vec::new(), Vec::new());
    for (change, file) in changes.iter().zip(parse_all(changes)) {
        let mut is_of_checks = findings.iter().any(|finding| finding.path == change.path);
        if guarded.covers(&change.real_path, false) {
            findings.push(Finding::new(
                Kind::CheckChanged,
                &change.path,
                1,
                "this file is changed, and guard.paths protects it",
            ));
            // Code that no check names is what the tests are about, so they must run on the branch's version of it.
            is_of_checks |= !paths::is_code(&change.path) || scripts.name(&change.path);
        }
        reading.sort_file(change, file.as_ref(), is_of_checks);
        match file {
            Some(file) if !file.is_deleted_unread() => parsed.push(file),
            _ if !is_of_checks && (paths::is_for_tests(&change.path) || syntax::may_hold_tests(&change.path)) => {
                unparsed.push(change)
            }
            _ => {}
        }
    }
    findings.extend(compare::findings(&parsed, changes));
    findings.extend(unparsed::findings(&unparsed, changes));
    findings.extend(changes.iter().filter_map(unparsed::skipped_doctest));
    findings.extend(changes.iter().flat_map(notes::findings));
    findings.sort();
    findings.dedup();
    Reading { findings, ..reading }
}

impl Reading {
    /// Notes whether the file has changed tests or new ones.
    fn sort_file(&mut self, change: &ChangedFile, file: Option<&ParsedFile<'_>>, is_of_checks: bool) {
        let is_for_tests = paths::is_for_tests(&change.path);
        // Even a new hook file changes what the existing tests do.
        let is_of_checks = is_of_checks || checks::is_hook_file(change);
        let changes_tests = file.map_or(is_for_tests && change.old.is_some(), ParsedFile::changes_existing_tests);
        let adds_tests = file.map_or(is_for_tests && change.old.is_none(), ParsedFile::adds_tests);
        if is_of_checks && manifest::has_check_tables(change) {
            self.test_paths.manifests.push(change.real_path.clone());
        } else if is_for_tests || is_of_checks && notes::new_dependencies(change).is_none() {
            self.test_paths.whole.push(change.real_path.clone());
        } else if changes_tests || adds_tests {
            self.test_paths.inline.push(change.real_path.clone());
        }
        if changes_tests || is_of_checks {
            self.changed_tests.push(change.path.clone());
        }
        let old_tests = file.iter().flat_map(|file| &file.old.functions).filter(|function| function.is_test);
        self.old_tests.extend(old_tests.map(|test| OldTest {
            path: change.path.clone(),
            line: test.line,
            name: test.name.clone(),
        }));
        if adds_tests {
            self.new_tests.push(change.path.clone());
        }
    }
}

/// Parsing takes most of the guard's time, so it uses every core.
fn parse_all(changes: &[ChangedFile]) -> Vec<Option<ParsedFile<'_>>> {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    thread::scope(|scope| {
        let parts = changes.chunks(changes.len().div_ceil(cores).max(1));
        let threads: Vec<_> = parts.map(|part| scope.spawn(|| part.iter().map(parse).collect::<Vec<_>>())).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic))).collect()
    })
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
