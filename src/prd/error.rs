//! What is wrong with a task file, where, and what to do.

use std::io;

use crate::error::is_shortage;
use crate::text;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}{}: {cause}; {advice}", place.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default())]
pub struct PrdError {
    file: String,
    place: Option<(usize, usize)>,
    cause: String,
    advice: String,
    io: bool,
    transient: bool,
}

impl PrdError {
    pub(super) fn io(file: &str, error: &io::Error) -> Self {
        let problem = Problem::whole(format!("cannot read the file: {error}"), "check its path and permissions");
        Self { io: true, transient: is_shortage(error), ..problem.locate(file, "") }
    }

    /// The file could not be read at all, which says nothing about what it holds.
    pub fn is_io(&self) -> bool {
        self.io
    }

    /// The machine was short of a resource, so a later read may work.
    pub fn is_transient(&self) -> bool {
        self.transient
    }

    /// Line and column, from 1.
    pub fn place(&self) -> Option<(usize, usize)> {
        self.place
    }
}

/// An error or a warning, placed by its offset in the decoded text.
#[derive(Clone, Debug)]
pub(super) struct Problem {
    offset: Option<usize>,
    cause: String,
    advice: String,
}

impl Problem {
    pub fn at(offset: usize, cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { offset: Some(offset), ..Self::whole(cause, advice) }
    }

    pub fn whole(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { offset: None, cause: cause.into(), advice: advice.into() }
    }

    pub fn locate(self, file: &str, source: &str) -> PrdError {
        let place = self.offset.map(|offset| {
            let before = &source[..source.floor_char_boundary(offset)];
            (before.matches('\n').count() + 1, before.chars().rev().take_while(|c| *c != '\n').count() + 1)
        });
        let shown = |words: &str| text::shorten(&text::one_line(words), 400).into_owned();
        PrdError {
            file: shown(file),
            place,
            cause: shown(&self.cause),
            advice: shown(&self.advice),
            io: false,
            transient: false,
        }
    }
}

/// The user's words, short enough to quote in a message.
pub(super) fn quoted(words: &str) -> String {
    format!("`{}`", text::shorten(words, 60))
}
