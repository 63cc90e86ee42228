//! What is wrong with a task file, where it is, and what to do about it.

use std::io;

use crate::error::{Problem, is_shortage};
use crate::text;

const MAX_MESSAGE_CHARS: usize = 400;
const MAX_QUOTE_CHARS: usize = 60;

/// Why a task file cannot be used. It reads "file:line:column: cause; hint".
#[derive(Clone, Debug, thiserror::Error)]
#[error("{problem}")]
pub struct PrdError {
    /// Its cause starts with the file's name and the position.
    problem: Box<Problem>,
    position: Option<(usize, usize)>,
    is_io: bool,
    is_transient: bool,
}

impl PrdError {
    pub(super) fn io(file_name: &str, error: &io::Error) -> Self {
        let diagnostic = Diagnostic::new(format!("cannot read the file: {error}"), "check its path and permissions");
        Self { is_io: true, is_transient: is_shortage(error), ..diagnostic.locate(file_name, "") }
    }

    /// Whether the file could not be read at all. Its content may then still be valid.
    pub fn is_io(&self) -> bool {
        self.is_io
    }

    /// Whether the machine was short of a resource, so that a later read may work.
    pub fn is_transient(&self) -> bool {
        self.is_transient
    }

    /// The line and the column, both from 1.
    pub fn place(&self) -> Option<(usize, usize)> {
        self.position
    }
}

/// A parser's error or warning. It has an offset in the decoded text, but no file name or line number yet.
#[derive(Clone, Debug)]
pub(super) struct Diagnostic {
    pub offset: Option<usize>,
    cause: String,
    hint: String,
    /// Whether it says that the file can be read in another way too.
    pub is_guess: bool,
}

impl Diagnostic {
    /// A diagnostic about the whole file.
    pub fn new(cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { offset: None, cause: cause.into(), hint: hint.into(), is_guess: false }
    }

    pub fn at(offset: usize, cause: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { offset: Some(offset), ..Self::new(cause, hint) }
    }

    /// A warning that the file can be read in another way too. `hint` says how the author can settle it.
    pub fn guess(offset: usize, cause: &str, hint: impl Into<String>) -> Self {
        Self {
            is_guess: true,
            ..Self::at(offset, cause, hint).with_prefix("ralphd had to guess how to read this file")
        }
    }

    pub fn with_prefix(self, prefix: &str) -> Self {
        Self { cause: format!("{prefix}: {}", self.cause), ..self }
    }

    /// Adds the file's name, and turns the offset into a line and a column of `source`.
    pub fn locate(self, file_name: &str, source: &str) -> PrdError {
        // Each part may quote the user's file, so it is made safe to show.
        let clean = |part: &str| text::shorten(&text::one_line(part), MAX_MESSAGE_CHARS).into_owned();
        let position = self.offset.map(|offset| text::position_after(&source[..source.floor_char_boundary(offset)]));
        let location = match position {
            Some((line, column)) => format!("{}:{line}:{column}", clean(file_name)),
            None => clean(file_name),
        };
        let problem = Problem::new(clean(&self.cause), clean(&self.hint)).with_context(location);
        PrdError { problem: Box::new(problem), position, is_io: false, is_transient: false }
    }
}

/// The user's words in backticks, short enough for a message.
pub(super) fn quoted(words: &str) -> String {
    format!("`{}`", text::shorten(words, MAX_QUOTE_CHARS))
}
