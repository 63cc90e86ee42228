//! What each key does.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::{Mode, Top, View};
use crate::control;
use crate::events::PauseScope;
use crate::queue::Entry;
use crate::ui::paint::{GREEN, RED, line};

pub const HELP: [(&str, &str); 13] = [
    ("↑ ↓  k j", "choose a PRD; scroll, when zoomed"),
    ("Tab", "its output, its details, or the whole log"),
    ("Enter", "zoom in on that, and out again"),
    ("PgUp PgDn", "scroll by a screen (b and Space too)"),
    ("g G", "go to the start; go to the end, and follow it"),
    ("/", "search; n goes to the next match, N to the one before"),
    ("Esc", "end the search, or the zoom"),
    ("c", "cancel the PRD: it becomes a draft and keeps its branch"),
    ("r", "retry a PRD that is failed, in conflict, blocked or a draft"),
    ("p", "pause the queue, or lift every pause"),
    ("+ -", "one slot more, one fewer"),
    ("?", "this help"),
    ("q", "leave; the daemon goes on"),
];

impl Top {
    /// `Break` is the wish to leave.
    pub fn press(&mut self, key: KeyEvent) -> ControlFlow<()> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return if key.code == KeyCode::Char('c') { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        }
        self.notice = None;
        match (std::mem::replace(&mut self.mode, Mode::Browsing), key.code) {
            (Mode::Browsing, KeyCode::Char('q')) => return ControlFlow::Break(()),
            (Mode::Browsing, code) => self.browse(code),
            (Mode::Searching(text), code) => self.type_search(text, code),
            (Mode::Cancelling(entry), KeyCode::Char('y' | 'Y')) => {
                self.tell(control::cancel(&self.sources.layout, &entry))
            }
            (Mode::Cancelling(_) | Mode::Help, _) => {}
        }
        self.keep_pane_current();
        ControlFlow::Continue(())
    }

    fn browse(&mut self, code: KeyCode) {
        use KeyCode::{BackTab, Char, Down, End, Enter, Esc, Home, PageDown, PageUp, Tab, Up};
        match code {
            Up | Char('k') => self.step(-1),
            Down | Char('j') => self.step(1),
            PageUp | Char('b') => self.pane.page_up(),
            PageDown | Char(' ') => self.pane.page_down(),
            Home | Char('g') => self.pane.go_to(0),
            End | Char('G') => self.pane.go_to(usize::MAX),
            Tab | BackTab => {
                self.view = match (self.view, code == Tab) {
                    (View::Output, true) | (View::Log, false) => View::Details,
                    (View::Details, true) | (View::Output, false) => View::Log,
                    _ => View::Output,
                };
                self.fill_pane();
            }
            Enter => self.is_zoomed = !self.is_zoomed,
            Esc if self.pane.is_searching() => self.pane.search(""),
            Esc => self.is_zoomed = false,
            Char('/') => self.mode = Mode::Searching(String::new()),
            Char('n' | 'N') if self.pane.is_searching() => self.find(code == Char('n')),
            Char('?') => self.mode = Mode::Help,
            Char('c') => match self.entry() {
                Ok(entry) => self.mode = Mode::Cancelling(entry),
                Err(error) => self.tell(Err(error)),
            },
            Char('r') => self.tell(self.entry().and_then(|entry| control::retry(&self.sources.layout, &entry, None))),
            Char('p') if self.is_paused() => self.tell(control::resume(&self.sources.layout)),
            Char('p') => self.tell(control::pause(&self.sources.layout)),
            Char('+' | '=') => self.scale(1),
            Char('-') => self.scale(-1),
            _ => {}
        }
    }

    /// Whether there is a pause that `resume` lifts.
    pub(super) fn is_paused(&self) -> bool {
        self.snapshot.pauses.keys().any(|scope| *scope != PauseScope::Budget && *scope != PauseScope::Machine)
    }

    fn step(&mut self, by: isize) {
        if self.is_zoomed {
            self.pane.scroll(by);
        } else {
            self.selected = self.selected.saturating_add_signed(by).min(self.snapshot.prds.len().saturating_sub(1));
        }
    }

    fn type_search(&mut self, mut text: String, code: KeyCode) {
        match code {
            KeyCode::Esc => return self.pane.search(""),
            KeyCode::Enter if text.is_empty() => return,
            // In a log, the newest match is the one that is wanted.
            KeyCode::Enter => return self.find(self.view == View::Details),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Char(character) => text.push(character),
            _ => {}
        }
        self.pane.search(&text);
        self.mode = Mode::Searching(text);
    }

    fn find(&mut self, forward: bool) {
        let found = self.pane.find(forward).ok_or_else(|| anyhow!("No match"));
        self.tell(
            found.map(|(number, all)| format!("Match {number} of {all}: n next, N previous, Esc ends the search")),
        );
    }

    fn entry(&self) -> Result<Entry> {
        let row = self.row().context("the queue is empty")?;
        row.entry.clone().with_context(|| format!("{} is done already", row.name))
    }

    fn scale(&mut self, by: isize) {
        let asked = self.scaled_to.filter(|(_, when)| when.elapsed() < Duration::from_secs(2)).map(|(slots, _)| slots);
        let workers = asked.or(self.snapshot.daemon.as_ref().map(|daemon| daemon.workers)).unwrap_or(2);
        let wanted = workers.saturating_add_signed(by);
        let result = control::scale(&self.sources.layout, wanted);
        if result.is_ok() {
            self.scaled_to = Some((wanted, Instant::now()));
        }
        self.tell(result);
    }

    pub(super) fn tell(&mut self, result: Result<String>) {
        let text = result.map_or_else(|error| line(format!("{error:#}"), RED), |said| line(said, GREEN));
        self.notice = Some((text, Instant::now()));
    }
}
