//! Puts the tests of one commit together with the code of another.

use std::path::PathBuf;

use anyhow::Result;

use super::{manifest, syntax};
use crate::git::{Oid, Repo};

/// The files of a change that belong to the tests and the checks.
#[derive(Default)]
pub struct TestPaths {
    pub(super) whole: Vec<PathBuf>,
    /// Rust files that hold both code and tests.
    pub(super) inline: Vec<PathBuf>,
    pub(super) manifests: Vec<PathBuf>,
}

impl TestPaths {
    /// The tree of `code`, with the tests as they are in `tests`.
    pub fn mix(&self, repo: &Repo, code: Oid, tests: Oid) -> Result<Oid> {
        let mut tree = repo.restore_paths(code, tests, &self.whole)?;
        for path in self.inline.iter().chain(&self.manifests) {
            let read =
                |commit| anyhow::Ok(repo.read_file(commit, path)?.and_then(|bytes| String::from_utf8(bytes).ok()));
            let (Some(with_code), Some(with_tests)) = (read(code)?, read(tests)?) else { continue };
            let replace =
                if self.inline.contains(path) { replace_inline_tests } else { manifest::replace_check_tables };
            if let Some(mixed) = replace(&path.to_string_lossy(), &with_code, &with_tests) {
                tree = repo.replace_file(tree, path, mixed.as_bytes())?;
            }
        }
        Ok(tree)
    }
}

fn replace_inline_tests(path: &str, with_code: &str, with_tests: &str) -> Option<String> {
    let tests: Vec<&str> =
        syntax::parse(path, with_tests)?.inline_tests.into_iter().map(|range| &with_tests[range]).collect();
    let ranges = syntax::parse(path, with_code)?.inline_tests;
    let mut mixed = with_code.to_owned();
    // Where both have as many blocks, each stays in its place, so that a check of the format still passes.
    if ranges.len() == tests.len() {
        for (range, test) in ranges.into_iter().zip(tests).rev() {
            mixed.replace_range(range, test);
        }
        return Some(mixed);
    }
    for range in ranges.into_iter().rev() {
        mixed.replace_range(range.start..with_code.len() - with_code[range.end..].trim_start().len(), "");
    }
    Some([mixed.trim_end()].into_iter().chain(tests).collect::<Vec<_>>().join("\n\n") + "\n")
}
