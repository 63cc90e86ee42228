//! Reads the tests of one source file with tree-sitter. The result is the same for every language.

mod assertion;
mod bounds;
mod control;
mod language;
mod node;
mod reader;
mod strength;

use std::ops::Range;

pub use assertion::Assertion;
pub use bounds::has_wider_bound;
use language::Language;
use node::Node;
pub use node::{fold, is_literal, is_name};
pub use strength::Strength;

use super::paths;

/// A larger file is compared line by line, which keeps the guard quick.
const MAX_BYTES: usize = 1 << 20;

/// A test, a helper, or the file's own code outside of these.
#[derive(Default)]
pub struct Function {
    /// The file's own code has no name.
    pub name: String,
    /// The classes, modules or `describe` blocks around it.
    pub groups: Vec<String>,
    pub line: usize,
    pub is_test: bool,
    pub words: Vec<String>,
    /// What keeps it from running, or from failing.
    pub skips: Vec<String>,
    pub assertions: Vec<Assertion>,
    /// The words of each row in its tables of cases.
    pub cases: Vec<Vec<String>>,
}

#[derive(Default)]
pub struct TestFile {
    /// The file's own code comes first.
    pub functions: Vec<Function>,
    /// The test modules that a Rust file declares with `mod name;`.
    pub modules: Vec<Function>,
    /// Where a Rust file has its inline tests.
    pub inline_tests: Vec<Range<usize>>,
}

/// Whether tests are looked for in the file at `path`. Rust has them in any file.
pub fn may_hold_tests(path: &str) -> bool {
    Language::of(path).is_some_and(|(language, _)| language == Language::Rust || paths::is_test_code(path))
}

/// `None` if the file is too large or nested too deeply.
pub fn parse(path: &str, source: &str) -> Option<TestFile> {
    let (language, grammar) = Language::of(path)?;
    let is_test_file = paths::is_for_tests(path);
    if !is_test_file && !source.contains("test") {
        return Some(TestFile { functions: vec![Function::default()], ..TestFile::default() });
    }
    if source.len() > MAX_BYTES {
        return None;
    }
    let mut parser = tree_sitter::Parser::new();
    parser.set_language(&grammar).ok()?;
    let tree = parser.parse(source, None)?;
    reader::read(Node::root(&tree, source), language, path, is_test_file)
}
