//! What each key does.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::pane::Direction;
use super::{Mode, Tab, Top};
use crate::control;
use crate::events::PauseScope;
use crate::status::snapshot::Action;
use crate::ui::paint::{GREEN, RED, Text, line};

/// How long a daemon may take to apply a new number of slots.
const SCALE_DELAY: Duration = Duration::from_secs(2);

pub const HELP: [(&str, &str); 17] = [
    ("↑ ↓  k j", "select a PRD, or scroll when zoomed in"),
    ("Tab", "switch between output, details, whole log and diff (also d)"),
    ("Enter", "zoom in or out"),
    ("PgUp PgDn", "scroll by one screen (also b and Space)"),
    ("g G", "go to the start, or go to the end and follow new lines"),
    ("/", "search; n goes to the next match, N to the previous one"),
    ("Esc", "leave the search or the zoom"),
    ("a", "approve a PRD that waits for you, or a delivered branch"),
    ("x", "reject a PRD, with a note for the agent"),
    ("w", "answer an agent's question"),
    ("u", "undo a PRD that has landed"),
    ("c", "cancel the PRD: it becomes a draft and keeps its branch"),
    ("r", "retry a PRD that is failed, in conflict, blocked or a draft"),
    ("p", "pause the queue, or resume it"),
    ("+ -", "add or remove a slot"),
    ("?", "show this help"),
    ("q", "quit; the daemon keeps running"),
];

impl Top {
    /// Returns `Break` if the user wants to quit.
    pub fn handle_key(&mut self, key: KeyEvent) -> ControlFlow<()> {
        if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) {
            return if key.code == KeyCode::Char('c') { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        }
        self.message = None;
        // Every other mode ends with one key, unless its handler sets it again.
        let mode = std::mem::replace(&mut self.mode, Mode::Browsing);
        match (mode, key.code) {
            (Mode::Browsing, KeyCode::Char('q')) => return ControlFlow::Break(()),
            (Mode::Browsing, code) => self.handle_browsing_key(code),
            (Mode::Searching(text), code) => self.handle_search_key(text, code),
            (Mode::Confirming(decision), KeyCode::Char('y' | 'Y')) => self.carry_out(&decision, ""),
            (Mode::Writing(decision, text), code) => self.handle_writing_key(decision, text, code),
            (Mode::Confirming(_) | Mode::Help, _) => {}
        }
        self.update_pane();
        ControlFlow::Continue(())
    }

    fn handle_browsing_key(&mut self, code: KeyCode) {
        use KeyCode::{Char, Down, End, Enter, Esc, Home, PageDown, PageUp, Up};

        let layout = &self.sources.layout;
        match code {
            Up | Char('k') => self.move_by(-1),
            Down | Char('j') => self.move_by(1),
            PageUp | Char('b') => self.pane.page_up(),
            PageDown | Char(' ') => self.pane.page_down(),
            Home | Char('g') => self.pane.go_to(0),
            End | Char('G') => self.pane.go_to(usize::MAX),
            KeyCode::Tab => self.open_tab(self.tab.next()),
            KeyCode::BackTab => self.open_tab(self.tab.previous()),
            Enter => self.is_zoomed = !self.is_zoomed,
            Esc if self.pane.is_searching() => self.pane.search(""),
            Esc => self.is_zoomed = false,
            Char('/') => self.mode = Mode::Searching(String::new()),
            Char('n') if self.pane.is_searching() => self.go_to_match(Direction::Forward),
            Char('N') if self.pane.is_searching() => self.go_to_match(Direction::Backward),
            Char('?') => self.mode = Mode::Help,
            Char('d') => self.open_tab(if self.tab == Tab::Diff { Tab::Details } else { Tab::Diff }),
            Char('a') => self.begin(Action::Approve),
            Char('x') => self.begin(Action::Reject),
            Char('w') => self.begin(Action::Answer),
            Char('u') => self.begin(Action::Undo),
            Char('c') => self.begin(Action::Cancel),
            Char('r') => self.begin(Action::Retry),
            Char('p') if self.can_resume() => self.show_result(control::resume(layout)),
            Char('p') => self.show_result(control::pause(layout)),
            Char('+' | '=') => self.scale_by(1),
            Char('-') => self.scale_by(-1),
            _ => {}
        }
    }

    fn handle_search_key(&mut self, mut text: String, code: KeyCode) {
        match code {
            KeyCode::Esc => return self.pane.search(""),
            KeyCode::Enter if text.is_empty() => return,
            KeyCode::Enter => {
                // In a log, the user most likely wants the newest match.
                let direction = if self.tab.is_rendered() { Direction::Forward } else { Direction::Backward };
                return self.go_to_match(direction);
            }
            KeyCode::Backspace => {
                text.pop();
            }
            KeyCode::Char(character) => text.push(character),
            _ => {}
        }
        self.pane.search(&text);
        self.mode = Mode::Searching(text);
    }

    /// Whether there is a pause that `ralphd resume` lifts.
    pub(super) fn can_resume(&self) -> bool {
        self.snapshot.pauses.keys().any(PauseScope::is_saved)
    }

    fn move_by(&mut self, rows: isize) {
        if self.is_zoomed {
            self.pane.scroll(rows);
        } else {
            self.select(self.selected.saturating_add_signed(rows));
        }
    }

    fn open_tab(&mut self, tab: Tab) {
        self.tab = tab;
        self.fill_pane();
    }

    fn go_to_match(&mut self, direction: Direction) {
        let message = match self.pane.go_to_match(direction) {
            Some((number, total)) => {
                line(format!("Match {number} of {total}: n next, N previous, Esc ends the search"), GREEN)
            }
            None => line("No match", RED),
        };
        self.show_message(message);
    }

    fn scale_by(&mut self, change: isize) {
        // Quick key presses add up, although the daemon has not applied the earlier ones yet.
        let current = match self.requested_slots {
            Some((slots, time)) if time.elapsed() < SCALE_DELAY => slots,
            _ => self.snapshot.daemon.as_ref().map_or(2, |daemon| daemon.workers),
        };
        let slots = current.saturating_add_signed(change);
        let result = control::scale(&self.sources.layout, slots);
        if result.is_ok() {
            self.requested_slots = Some((slots, Instant::now()));
        }
        self.show_result(result);
    }

    pub(super) fn show_result(&mut self, result: Result<String>) {
        match result {
            Ok(message) => self.show_message(line(message, GREEN)),
            Err(error) => self.show_error(&error),
        }
    }

    pub(super) fn show_error(&mut self, error: &anyhow::Error) {
        self.show_message(line(format!("{error:#}"), RED));
    }

    fn show_message(&mut self, message: Text) {
        self.message = Some((message, Instant::now()));
    }
}
