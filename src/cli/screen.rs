//! Standard output as a screen: its size, and whether it shows colour.

use std::io::{self, BufWriter, IsTerminal, Write};

use anstream::{AutoStream, ColorChoice};
use ratatui::crossterm::terminal;

use crate::ui::paint::{self, Text};

const DEFAULT_WIDTH: usize = 80;
const DEFAULT_HEIGHT: usize = 24;

/// Whether stdout is a terminal that understands escape codes.
pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// This is not `ColorChoice::Auto`, because that also obeys `CLICOLOR_FORCE` and `CLICOLOR`, and needs `TERM`
/// to be set. ralphd promises that output to a pipe is always plain.
pub fn has_colour() -> bool {
    is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// A pipe has no limit, so that nothing is cut.
pub fn width() -> usize {
    if !io::stdout().is_terminal() {
        return usize::MAX;
    }
    match terminal::window_size() {
        Ok(size) if size.columns > 0 => size.columns.into(),
        _ => DEFAULT_WIDTH,
    }
}

pub fn height() -> usize {
    match terminal::window_size() {
        Ok(size) if size.rows > 0 => size.rows.into(),
        _ => DEFAULT_HEIGHT,
    }
}

/// Prints styled lines. A closed pipe is not an error.
pub fn print(lines: Vec<Text>) {
    let _ = try_print(lines);
}

/// Prints styled lines, without their styles if stdout shows no colour.
pub fn try_print(lines: impl IntoIterator<Item = Text>) -> io::Result<()> {
    let choice = if has_colour() { ColorChoice::AlwaysAnsi } else { ColorChoice::Never };
    let buffered: Box<dyn Write> = Box::new(BufWriter::new(io::stdout().lock()));
    let mut stdout = AutoStream::new(buffered, choice);
    for line in lines {
        writeln!(stdout, "{}", paint::to_ansi(&line))?;
    }
    stdout.flush()
}
