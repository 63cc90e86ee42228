//! Finds and reads the log file, and colours its lines.

use std::path::PathBuf;

use ratatui::style::Style;

use super::paint::{BLUE, BOLD, CYAN, DIM, GREEN, MAGENTA, PLAIN, RED, Text, YELLOW, line, span};
use crate::events::live_status::LiveStatus;
use crate::events::log::LineParts;
use crate::events::tail::Tail;
use crate::events::{Tone, log_parser};
use crate::layout::Layout;

const SLOT_COLOURS: [Style; 4] = [CYAN, MAGENTA, BLUE, YELLOW];

/// The log of the daemon that runs, or that ran last.
pub fn path(layout: &Layout) -> PathBuf {
    path_in(&LiveStatus::read(layout).unwrap_or_default(), layout)
}

fn path_in(status: &LiveStatus, layout: &Layout) -> PathBuf {
    status.log.as_ref().map_or_else(|| layout.log(), |log| layout.root().join(log))
}

/// Reads the new lines. If a new daemon writes to another file, its lines follow the rest of the old file.
pub fn read_new(layout: &Layout, tail: &mut Tail, mut on_line: impl FnMut(&str)) {
    let status = LiveStatus::read(layout).unwrap_or_default();
    let path = path_in(&status, layout);
    if path != tail.path() {
        tail.read(&mut on_line);
        tail.switch_to(path, status.log_start);
    }
    tail.read(on_line);
}

pub fn styled(parts: &LineParts) -> Text {
    let tag_style = parts.slot.map_or(DIM, |slot| SLOT_COLOURS[slot % SLOT_COLOURS.len()]);
    Text::from(vec![
        span(parts.clock, DIM),
        span(format!(" [{}] ", parts.tag), tag_style),
        span(parts.message, style_of(parts.tone)),
    ])
}

/// Styles a line that was read from the log file.
pub fn styled_from_file(text: &str) -> Text {
    log_parser::parse(text).map_or_else(|| line(text, PLAIN), |parts| styled(&parts))
}

/// Like [`styled_from_file`], for a view that shows only one PRD and so needs no tag.
pub fn styled_without_tag(text: &str) -> Text {
    let Some(parts) = log_parser::parse(text) else { return line(text, PLAIN) };
    Text::from(vec![span(format!("{} ", parts.clock), DIM), span(parts.message, style_of(parts.tone))])
}

fn style_of(tone: Tone) -> Style {
    match tone {
        Tone::Plain => PLAIN,
        Tone::Heading => BOLD,
        Tone::Muted => DIM,
        Tone::Success => GREEN,
        Tone::Delivered => GREEN.bold(),
        Tone::Warning => YELLOW,
        Tone::Failure => RED,
    }
}
