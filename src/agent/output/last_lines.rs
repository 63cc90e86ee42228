//! The end of a stream of plain lines, in bounded memory.

use super::{MAX_ERROR_CHARS, MAX_ERROR_LINES, MAX_KEPT_BYTES};
use crate::text;

#[derive(Default)]
pub struct LastLines(String);

impl LastLines {
    pub fn push(&mut self, line: &str) {
        // The buffer may grow to twice the limit, so that its text is not moved for every line.
        if self.0.len() > 2 * MAX_KEPT_BYTES {
            let kept = text::tail(&self.0, MAX_KEPT_BYTES).len();
            self.0.drain(..self.0.len() - kept);
        }
        self.0.push_str(text::tail(line, MAX_KEPT_BYTES));
        self.0.push('\n');
    }

    pub fn text(&self) -> &str {
        text::tail(&self.0, MAX_KEPT_BYTES).trim()
    }

    /// The last `count` lines that are not blank, newest first.
    pub fn last(&self, count: usize) -> impl Iterator<Item = String> {
        let lines = self.0.lines().rev().map(|line| text::one_line(line).trim().to_owned());
        lines.filter(|line| !line.is_empty()).take(count)
    }

    /// The last few lines as an error message.
    pub fn as_error(&self) -> Option<String> {
        let lines = self.last(MAX_ERROR_LINES).reduce(|later, line| format!("{line}\n{later}"))?;
        Some(text::tail(&lines, MAX_ERROR_CHARS).into())
    }
}
