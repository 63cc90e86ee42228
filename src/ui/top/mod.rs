//! `ralphd top`: the queue above, and the selected PRD's output below. Like `status`, it reads only files.

mod decisions;
mod draw;
mod keys;
mod pane;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use pane::Pane;

use super::paint::{Text, YELLOW, line};
use super::{Sources, details, diff, log};
use crate::events::Phase;
use crate::events::log_parser::{self, PrdFilter};
use crate::events::tail::Tail;
use crate::git::Oid;
use crate::queue::{Found, State};
use crate::status::snapshot::{Action, DoneRows, Row, Snapshot, StatusReader};

const MAX_LOG_LINES: usize = 50_000;
const MAX_DIFF_BYTES: usize = 2 << 20;
const MESSAGE_DURATION: Duration = Duration::from_secs(5);

/// What the pane in the lower half of the screen shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Tab {
    Output,
    Details,
    Log,
    Diff,
}

impl Tab {
    fn next(self) -> Self {
        match self {
            Self::Output => Self::Details,
            Self::Details => Self::Log,
            Self::Log => Self::Diff,
            Self::Diff => Self::Output,
        }
    }

    fn previous(self) -> Self {
        self.next().next().next()
    }

    /// Whether it shows a text that is made anew when the PRD changes, and not the lines of a log.
    fn is_rendered(self) -> bool {
        matches!(self, Self::Details | Self::Diff)
    }
}

/// Decides what the next key press means.
#[derive(Clone, Debug)]
enum Mode {
    Browsing,
    Searching(String),
    Confirming(Decision),
    /// The user types the decision's note or answer.
    Writing(Decision, String),
    Help,
}

/// An action on the PRD that was selected when its key was pressed.
#[derive(Clone, Debug)]
struct Decision {
    action: Action,
    name: String,
    found: Found,
    seen: Option<Oid>,
}

/// Rendering a PRD's details is slow, so they are rendered again only when this key changes.
#[derive(PartialEq, Eq)]
struct DetailsKey {
    path: String,
    reason: Option<String>,
    phase: Option<Phase>,
    stories_done: usize,
    width: usize,
}

pub struct Top {
    sources: Sources,
    status_reader: StatusReader,
    snapshot: Snapshot,
    selected: usize,
    /// The first row of the list that is on the screen.
    list_top: usize,
    log_tail: Tail,
    log_lines: VecDeque<String>,
    tab: Tab,
    pane: Pane,
    /// Selects the log lines of the PRD that the pane was filled for.
    filter: Option<PrdFilter>,
    /// The key of the details in the pane. It is `None` if they are out of date.
    details_key: Option<DetailsKey>,
    is_zoomed: bool,
    mode: Mode,
    /// The result of the last action, and when it first showed in the footer.
    message: Option<(Text, Instant)>,
    /// The number of slots that the user last asked for, and when. The daemon may not have applied it yet.
    requested_slots: Option<(usize, Instant)>,
    width: usize,
}

impl Top {
    pub fn open(sources: Sources, width: usize) -> Result<Self> {
        let mut status_reader = StatusReader::new(&sources.layout, sources.zone.clone());
        let mut top = Self {
            snapshot: sorted(status_reader.take(DoneRows::Latest)?),
            log_tail: Tail::from_start(log::path(&sources.layout)),
            sources,
            status_reader,
            selected: 0,
            list_top: 0,
            log_lines: VecDeque::new(),
            tab: Tab::Output,
            pane: Pane::default(),
            filter: None,
            details_key: None,
            is_zoomed: false,
            mode: Mode::Browsing,
            message: None,
            requested_slots: None,
            width,
        };
        top.read_log();
        top.fill_pane();
        Ok(top)
    }

    /// Reads the queue and the log again.
    pub fn refresh(&mut self) {
        let previous = self.selected_row().cloned();
        match self.status_reader.take(DoneRows::Latest) {
            Ok(snapshot) => self.snapshot = sorted(snapshot),
            Err(error) => self.show_error(&error),
        }
        let index = previous.and_then(|row| self.index_to_follow(&row)).unwrap_or(self.selected);
        self.select(index);
        self.message.take_if(|(_, since)| since.elapsed() > MESSAGE_DURATION);
        self.read_log();
        self.update_pane();
    }

    /// The new index of the PRD that was selected. The selection does not follow a PRD that has just
    /// landed, unless the user is reading about it. That would scroll the running PRDs out of sight.
    fn index_to_follow(&self, previous: &Row) -> Option<usize> {
        let rows = &self.snapshot.prds;
        let same_file = rows.iter().position(|row| row.path == previous.path);
        let index = same_file.or_else(|| rows.iter().position(|row| row.slug == previous.slug))?;
        let has_just_landed = previous.state != State::Done && rows[index].state == State::Done;
        let is_being_read = self.is_zoomed || self.tab.is_rendered() || !self.pane.is_following();
        (is_being_read || !has_just_landed).then_some(index)
    }

    fn select(&mut self, index: usize) {
        self.selected = index.min(self.snapshot.prds.len().saturating_sub(1));
    }

    fn selected_row(&self) -> Option<&Row> {
        self.snapshot.prds.get(self.selected)
    }

    /// Reads the log's new lines, and adds those that belong there to the pane.
    fn read_log(&mut self) {
        let mut new_lines = VecDeque::new();
        log::read_new(&self.sources.layout, &mut self.log_tail, |line| {
            new_lines.push_back(line.to_owned());
            new_lines.drain(..new_lines.len().saturating_sub(MAX_LOG_LINES));
        });
        for line in &new_lines {
            let is_about_prd = self.filter.as_mut().is_some_and(|filter| filter.accept(line));
            match self.tab {
                Tab::Output if is_about_prd => self.pane.push(log::styled_without_tag(line)),
                // An agent's output does not change the details.
                Tab::Details | Tab::Diff if is_about_prd && !log_parser::is_agent_output(line) => {
                    self.details_key = None
                }
                Tab::Log => self.pane.push(log::styled_from_file(line)),
                _ => {}
            }
        }
        self.log_lines.extend(new_lines);
        self.log_lines.drain(..self.log_lines.len().saturating_sub(MAX_LOG_LINES));
    }

    /// Fills the pane again if another PRD is selected, or if the details are out of date.
    fn update_pane(&mut self) {
        let selected_slug = self.selected_row().map(|row| row.slug.as_str());
        let is_same_prd = selected_slug == self.filter.as_ref().map(PrdFilter::slug);
        if !is_same_prd && self.tab != Tab::Log {
            self.fill_pane();
        } else if self.tab.is_rendered() && self.details_key != self.current_details_key() {
            let lines = self.render_details();
            self.pane.update(lines);
        }
    }

    fn current_details_key(&self) -> Option<DetailsKey> {
        let row = self.selected_row()?;
        Some(DetailsKey {
            path: row.path.clone(),
            reason: row.reason.clone(),
            phase: row.phase,
            stories_done: row.stories_done,
            width: self.width,
        })
    }

    fn render_details(&mut self) -> Vec<Text> {
        self.details_key = self.current_details_key();
        let Some(row) = self.selected_row() else { return Vec::new() };
        if self.tab == Tab::Diff {
            return match self.sources.diffs(row, MAX_DIFF_BYTES) {
                Ok(files) if files.is_empty() => vec![line("It has no changes to show.", YELLOW)],
                Ok(files) => diff::render(&files),
                Err(error) => vec![line(format!("Its changes cannot be read: {error:#}"), YELLOW)],
            };
        }
        // These fields change every second, so only the list shows them.
        let row = Row { seconds: None, activity: None, ..row.clone() };
        details::render(&self.sources, &row, self.width)
    }

    fn fill_pane(&mut self) {
        self.filter = self.selected_row().map(|row| PrdFilter::new(&row.slug));
        // The filter must see every line, whichever tab is open.
        let mut prd_lines = Vec::new();
        if let Some(filter) = &mut self.filter {
            prd_lines = self.log_lines.iter().filter(|line| filter.accept(line)).collect();
        }
        match self.tab {
            Tab::Output => {
                self.pane.show_end(prd_lines.into_iter().map(|line| log::styled_without_tag(line)).collect())
            }
            Tab::Log => self.pane.show_end(self.log_lines.iter().map(|line| log::styled_from_file(line)).collect()),
            Tab::Details | Tab::Diff => {
                let lines = self.render_details();
                self.pane.show_start(lines);
            }
        }
    }
}

/// Sorts the PRDs: first those that run, then those that need a person, those that wait, and those that are done.
fn sorted(mut snapshot: Snapshot) -> Snapshot {
    snapshot.prds.sort_by_key(|row| match row.state {
        State::Running => (0, row.slot.unwrap_or(usize::MAX)),
        State::Failed | State::Conflict | State::Blocked => (1, 0),
        State::Ready => (2, 0),
        State::Draft => (3, 0),
        State::Done => (4, 0),
    });
    snapshot
}
