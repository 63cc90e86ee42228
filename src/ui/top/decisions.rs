//! The keys that act on the selected PRD.

use anyhow::anyhow;
use ratatui::crossterm::event::KeyCode;

use super::{Decision, Mode, Top};
use crate::queue::Found;
use crate::queue::archive::Archived;
use crate::status::snapshot::Action;

impl Decision {
    /// What the footer asks.
    pub fn question(&self, name: &str) -> String {
        match self.action {
            Action::Approve => format!("Approve {name}, and let it land? y/n"),
            Action::Undo => format!("Undo {name}? This queues a revert. y/n"),
            Action::Cancel | Action::Retry => format!("Cancel {name}? Its branch is kept. y/n"),
            Action::Reject => format!("What must change in {name}? "),
            Action::Answer => format!("Your answer for {name}: "),
        }
    }
}

impl Top {
    pub(super) fn begin(&mut self, action: Action) {
        let Some(row) = self.selected_row() else { return self.show_error(&anyhow!("the queue is empty")) };
        let folder = self.sources.layout.root().join(&row.path);
        let found =
            row.entry.clone().map_or(Found::Archived(Archived { slug: row.slug.clone(), folder }), Found::Queued);
        let seen = row.summary.as_ref().and_then(|summary| summary.head);
        let decision = Decision { action, name: row.name.clone(), found, seen };
        match action {
            Action::Retry => self.carry_out(&decision, ""),
            _ if !row.actions.contains(&action) => {
                self.show_error(&anyhow!("cannot {action} {}, because it is {}", row.name, row.state_name()));
            }
            Action::Reject | Action::Answer => self.mode = Mode::Writing(decision, String::new()),
            Action::Approve | Action::Undo | Action::Cancel => self.mode = Mode::Confirming(decision),
        }
    }

    pub(super) fn handle_writing_key(&mut self, decision: Decision, mut text: String, code: KeyCode) {
        match code {
            KeyCode::Esc => return,
            KeyCode::Enter => return self.carry_out(&decision, &text),
            KeyCode::Backspace => drop(text.pop()),
            KeyCode::Char(character) => text.push(character),
            _ => {}
        }
        self.mode = Mode::Writing(decision, text);
    }

    pub(super) fn carry_out(&mut self, decision: &Decision, text: &str) {
        let result = self.sources.act(decision.action, &decision.found, text, decision.seen);
        // The next PRD that waits for the user is selected, so that a morning's decisions follow each other.
        if result.is_ok() && matches!(decision.action, Action::Approve | Action::Reject | Action::Answer) {
            let rows = &self.snapshot.prds;
            let waits =
                |index: &usize| rows[*index].state.is_parked() || rows[*index].actions.contains(&Action::Approve);
            if let Some(next) = (self.selected + 1..rows.len()).chain(0..self.selected).find(waits) {
                self.select(next);
            }
        }
        self.show_result(result);
    }
}
