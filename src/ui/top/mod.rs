//! `ralphd top`: the queue above, and the chosen PRD's output below. It reads files, as `status` does.

mod draw;
mod keys;
mod pane;

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::Result;
use pane::Pane;

use super::details::{self, Sources};
use super::log::{self, Filter};
use super::paint::Text;
use crate::events::tail::Tail;
use crate::queue::{Entry, State};
use crate::status::snapshot::{DoneRows, Row, Snapshot, StatusReader};

const LOG_LINES: usize = 50_000;
const NOTICE_TIME: Duration = Duration::from_secs(5);

/// What the lower half shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum View {
    Output,
    Details,
    Log,
}

/// What the next key means.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Mode {
    Browsing,
    Searching(String),
    Cancelling(Entry),
    Help,
}

pub struct Top {
    sources: Sources,
    camera: StatusReader,
    snapshot: Snapshot,
    selected: usize,
    /// The first row of the list that is on the screen.
    list_top: usize,
    tail: Tail,
    log: VecDeque<String>,
    view: View,
    pane: Pane,
    /// The slug that the pane is about, and the filter for its lines.
    subject: Option<(String, Filter)>,
    /// What the details were made from. They are costly, so they are made again only when it changes.
    details_of: String,
    is_zoomed: bool,
    mode: Mode,
    notice: Option<(Text, Instant)>,
    /// The number of slots last asked for, which the daemon may not have taken up yet.
    scaled_to: Option<(usize, Instant)>,
    width: usize,
}

impl Top {
    pub fn open(sources: Sources, width: usize) -> Result<Self> {
        let mut camera = StatusReader::new(&sources.layout, sources.zone.clone());
        let mut top = Self {
            snapshot: ordered(camera.take(DoneRows::Recent)?),
            tail: Tail::from_start(log::path(&sources.layout)),
            sources,
            camera,
            selected: 0,
            list_top: 0,
            log: VecDeque::new(),
            view: View::Output,
            pane: Pane::default(),
            subject: None,
            details_of: String::new(),
            is_zoomed: false,
            mode: Mode::Browsing,
            notice: None,
            scaled_to: None,
            width,
        };
        top.read_log();
        top.fill_pane();
        Ok(top)
    }

    /// Looks at the queue and the log again. The selection stays on its PRD as that moves, unless
    /// the PRD lands while it is merely watched: that would scroll the running ones out of sight.
    pub fn refresh(&mut self) {
        let chosen = self.row().cloned();
        match self.camera.take(DoneRows::Recent) {
            Ok(snapshot) => self.snapshot = ordered(snapshot),
            Err(error) => self.tell(Err(error)),
        }
        let rows = &self.snapshot.prds;
        let is_being_read = self.is_zoomed || self.view == View::Details || !self.pane.is_following();
        let same = chosen.and_then(|chosen| {
            let same_file = rows.iter().position(|row| row.path == chosen.path);
            let has_just_landed = |index: &usize| chosen.state != State::Done && rows[*index].state == State::Done;
            let same = same_file.or_else(|| rows.iter().position(|row| row.slug == chosen.slug));
            same.filter(|index| is_being_read || !has_just_landed(index))
        });
        self.selected = same.unwrap_or(self.selected).min(rows.len().saturating_sub(1));
        self.notice.take_if(|(_, since)| since.elapsed() > NOTICE_TIME);
        if self.read_log() && self.view == View::Details {
            self.details_of.clear();
        }
        self.keep_pane_current();
    }

    fn row(&self) -> Option<&Row> {
        self.snapshot.prds.get(self.selected)
    }

    /// Returns whether something other than an agent's chatter has happened to the chosen PRD.
    fn read_log(&mut self) -> bool {
        let path = log::path(&self.sources.layout);
        if path != self.tail.path() {
            self.tail = Tail::from_start(path);
        }
        let (Self { tail, log, pane, subject, view, .. }, mut has_news) = (self, false);
        let mut fresh = VecDeque::new();
        tail.read(|line| {
            fresh.push_back(line.to_owned());
            fresh.drain(..fresh.len().saturating_sub(LOG_LINES));
        });
        for line in &fresh {
            let is_ours = subject.as_mut().is_some_and(|(_, filter)| filter.admits(line));
            has_news |= is_ours && !line.contains(['▸', '✦', '·']);
            match view {
                View::Output if is_ours => pane.push(log::painted_without_tag(line)),
                View::Log => pane.push(log::painted(line)),
                _ => {}
            }
        }
        log.extend(fresh);
        log.drain(..log.len().saturating_sub(LOG_LINES));
        has_news
    }

    fn keep_pane_current(&mut self) {
        let is_same = self.row().map(|row| &row.slug) == self.subject.as_ref().map(|(slug, _)| slug);
        if !is_same && self.view != View::Log {
            self.fill_pane();
        } else if self.view == View::Details && self.details_of != self.details_key() {
            let lines = self.details();
            self.pane.replace(lines);
        }
    }

    fn details_key(&self) -> String {
        format!("{:?}", self.row().map(|row| (&row.path, &row.reason, row.phase, row.stories_done, self.width)))
    }

    fn details(&mut self) -> Vec<Text> {
        self.details_of = self.details_key();
        // The list has the figures that change by the second.
        let still = self.row().map(|row| Row { seconds: None, activity: None, ..row.clone() });
        still.map(|row| details::render(&self.sources, &row, self.width)).unwrap_or_default()
    }

    fn fill_pane(&mut self) {
        self.subject = self.row().map(|row| (row.slug.clone(), Filter::new(&row.slug)));
        let mut is_ours = |line: &&String| self.subject.as_mut().is_some_and(|(_, filter)| filter.admits(line));
        let ours: Vec<&String> = self.log.iter().filter(|line| is_ours(line)).collect();
        let lines = match self.view {
            View::Output => ours.into_iter().map(|line| log::painted_without_tag(line)).collect(),
            View::Log => self.log.iter().map(|line| log::painted(line)).collect(),
            View::Details => self.details(),
        };
        self.pane.show(lines, self.view == View::Details);
    }
}

/// What runs, then what needs a person, what waits, and what is done.
fn ordered(mut snapshot: Snapshot) -> Snapshot {
    snapshot.prds.sort_by_key(|row| match row.state {
        State::Running => (0, row.slot.unwrap_or(usize::MAX)),
        State::Failed | State::Conflict | State::Blocked => (1, 0),
        State::Ready => (2, 0),
        State::Draft => (3, 0),
        State::Done => (4, 0),
    });
    snapshot
}
