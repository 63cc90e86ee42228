//! Standard output: how wide it is, and whether it takes colour.

use std::io::IsTerminal;

use jiff::tz::TimeZone;
use ratatui::crossterm::terminal;

use super::{Project, print_out};
use crate::config::Overrides;
use crate::events::live_status::LiveStatus;
use crate::ui::details::Sources;
use crate::ui::paint::{self, Text};

pub fn is_terminal() -> bool {
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn has_colour() -> bool {
    is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Nothing is cut for a pipe.
pub fn width() -> usize {
    match std::io::stdout().is_terminal() {
        true => terminal::window_size().ok().map(|size| size.columns.into()).filter(|width| *width > 0).unwrap_or(80),
        false => usize::MAX,
    }
}

pub fn height() -> usize {
    terminal::window_size().ok().map(|size| size.rows.into()).filter(|height| *height > 0).unwrap_or(24)
}

pub fn print(lines: &[Text]) {
    let colour = has_colour();
    print_out(&lines.iter().map(|line| paint::render(line, colour)).collect::<Vec<_>>().join("\n"));
}

/// A broken config must not keep anyone from looking at the queue.
pub fn zone(project: &Project) -> TimeZone {
    project.config(&Overrides::default()).map_or_else(|_| TimeZone::system(), |config| config.timezone())
}

pub fn sources(project: &Project) -> Sources {
    let last_used = LiveStatus::read(&project.layout).map(|board| board.target).filter(|target| !target.is_empty());
    let target = last_used.or_else(|| project.repo.current_branch());
    Sources { repo: project.repo.clone(), layout: project.layout.clone(), zone: zone(project), target }
}
