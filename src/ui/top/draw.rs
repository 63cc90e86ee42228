//! Draws the screen, as one line of text for each of its rows.

use ratatui::Frame;
use ratatui::style::Style;
use ratatui::widgets::Paragraph;

use super::keys::HELP;
use super::{Decision, Mode, Tab, Top};
use crate::status::snapshot::{Action, Row};
use crate::ui::paint::{self, BOLD, CYAN, DIM, PLAIN, Text, YELLOW, line, span};
use crate::ui::{account, status};

const SELECTED: Style = Style::new().reversed().bold();
/// The width of the longest state in the list. A fixed width keeps the other columns from moving.
const STATE_WIDTH: usize = 12;
/// The lines of the account that stay above a diff.
const MAX_PINNED_ACCOUNT: usize = 3;

impl Top {
    pub fn draw(&mut self, frame: &mut Frame) {
        self.width = usize::from(frame.area().width);
        let height = usize::from(frame.area().height);
        let mut rows = vec![self.snapshot.headline()];
        rows.extend(self.snapshot.alerts().into_iter().take(2));
        let body_height = height.saturating_sub(rows.len() + 1);
        if matches!(self.mode, Mode::Help) {
            rows.push(self.separator(line("Keys", BOLD), Text::default()));
            let keys = HELP.iter().map(|(key, meaning)| vec![line(key, CYAN), line(meaning, PLAIN)]);
            rows.extend(paint::table("  ", keys.collect(), self.width));
        } else {
            let list = if self.is_zoomed { Vec::new() } else { self.list(body_height / 2) };
            let lower_half = self.lower_half(body_height.saturating_sub(list.len()));
            rows.extend(list);
            rows.extend(lower_half);
        }
        rows.resize(height.saturating_sub(1), Text::default());
        rows.push(self.footer());
        let rows: Vec<Text> = rows.into_iter().map(|row| paint::cut(row, self.width)).collect();
        frame.render_widget(Paragraph::new(rows), frame.area());
    }

    /// A line across the screen: `─ left ──────── right ─`.
    fn separator(&self, left: Text, right: Text) -> Text {
        let pad = |text: Text| match text.width() {
            0 => Vec::new(),
            _ => [vec![span(" ", PLAIN)], text.spans, vec![span(" ", PLAIN)]].concat(),
        };
        let right = Text::from(pad(right));
        let left = Text::from(pad(paint::cut(left, self.width.saturating_sub(right.width() + 5))));
        let fill = span("─".repeat(self.width.saturating_sub(left.width() + right.width() + 2)), DIM);
        [vec![span("─", DIM)], left.spans, vec![fill], right.spans, vec![span("─", DIM)]].concat().into()
    }

    /// The list of PRDs, scrolled so that the selected one is visible.
    fn list(&mut self, height: usize) -> Vec<Text> {
        let rows = &self.snapshot.prds;
        if rows.is_empty() {
            return vec![self.separator(Text::default(), Text::default()), line(format!(" {}", status::EMPTY), DIM)];
        }
        let visible = height.saturating_sub(1).max(1);
        let min_top = (self.selected + 1).saturating_sub(visible);
        let max_top = rows.len().saturating_sub(visible).min(self.selected);
        self.list_top = self.list_top.max(min_top).min(max_top);

        let position = (rows.len() > visible).then(|| line(format!("{}/{}", self.selected + 1, rows.len()), DIM));
        let mut lines = vec![self.separator(paint::dotted(self.snapshot.queue_counts()), position.unwrap_or_default())];
        let cells = rows.iter().enumerate().map(|(index, row)| list_cells(row, index == self.selected, self.width));
        lines.extend(paint::table("", cells.collect(), self.width).into_iter().skip(self.list_top).take(visible));
        lines
    }

    fn lower_half(&mut self, height: usize) -> Vec<Text> {
        let pinned = self.pinned_lines();
        let mut body = self.pane.rows(self.width, height.saturating_sub(pinned.len() + 1));
        if self.pane.is_empty() && self.selected_row().is_some() {
            body.push(line("No output yet. Tab shows the details.", DIM));
        }
        [vec![self.separator(self.pane_title(), self.tab_bar())], pinned, body].concat()
    }

    /// Why the selected PRD waits or has stopped, and what to do. These lines stay above its output.
    fn pinned_lines(&self) -> Vec<Text> {
        let mut lines = Vec::new();
        let Some(row) = self.selected_row() else { return lines };
        match self.tab {
            Tab::Diff if row.summary.is_some() => {
                return account::brief(row, "", "", self.width).into_iter().take(MAX_PINNED_ACCOUNT).collect();
            }
            Tab::Details | Tab::Log => return lines,
            Tab::Output | Tab::Diff => {}
        }
        if let Some(reason) = &row.reason {
            let (_, state_style) = paint::look(row.state);
            let style = if row.state.is_parked() { state_style } else { YELLOW };
            lines.extend(paint::wrap("", reason, style, self.width).into_iter().take(3));
        }
        if let Some(next_step) = &row.next_step {
            lines.extend(paint::wrap("→ ", next_step, CYAN, self.width));
        }
        lines
    }

    fn pane_title(&self) -> Text {
        let name = match self.selected_row() {
            Some(row) if self.tab != Tab::Log => row.name.as_str(),
            _ => "",
        };
        paint::dotted([span(name, BOLD), span(self.pane.position().unwrap_or_default(), YELLOW)])
    }

    fn tab_bar(&self) -> Text {
        let label = |(tab, name): (Tab, &str)| {
            if tab == self.tab { span(format!("[{name}]"), CYAN.patch(BOLD)) } else { span(format!(" {name} "), DIM) }
        };
        [(Tab::Output, "output"), (Tab::Details, "details"), (Tab::Log, "log"), (Tab::Diff, "diff")]
            .into_iter()
            .map(label)
            .collect()
    }

    fn footer(&self) -> Text {
        match (&self.mode, &self.message) {
            (Mode::Searching(text), _) => Text::from(vec![span(format!("/{text}"), PLAIN), span(" ", SELECTED)]),
            (Mode::Confirming(decision), _) => line(decision.question(&self.short_name(decision)), YELLOW.patch(BOLD)),
            (Mode::Writing(decision, text), _) => {
                let question = span(decision.question(&self.short_name(decision)), YELLOW.patch(BOLD));
                // The end of a long text stays in sight.
                let reversed: String = text.chars().rev().collect();
                let fitting = paint::prefix_that_fits(&reversed, self.width.saturating_sub(question.width() + 1));
                Text::from(vec![question, span(&text[text.len() - fitting.len()..], PLAIN), span(" ", SELECTED)])
            }
            (Mode::Help, _) => line("Press any key to go back", DIM),
            (Mode::Browsing, Some((message, _))) => message.clone(),
            (Mode::Browsing, None) => self.key_hints(),
        }
    }

    fn short_name(&self, decision: &Decision) -> String {
        paint::cut(line(&decision.name, PLAIN), self.width / 3).to_string()
    }

    /// As many of the keys as fit on one line. Those for the selected PRD come early.
    fn key_hints(&self) -> Text {
        let actions = self.selected_row().into_iter().flat_map(|row| &row.actions).map(|action| match action {
            Action::Approve => ("a", "approve"),
            Action::Reject => ("x", "reject"),
            Action::Answer => ("w", "answer"),
            Action::Retry => ("r", "retry"),
            Action::Cancel => ("c", "cancel"),
            Action::Undo => ("u", "undo"),
        });
        let first = [
            ("?", "help"),
            ("q", "quit"),
            ("Tab", "view"),
            ("d", if self.tab == Tab::Diff { "details" } else { "diff" }),
        ];
        let rest = [
            ("/", "search"),
            ("p", if self.can_resume() { "resume" } else { "pause" }),
            ("+-", "slots"),
            ("Enter", if self.is_zoomed { "list" } else { "zoom" }),
            ("PgUp", "scroll"),
        ];
        let mut hints = Text::default();
        for (key, meaning) in first.into_iter().chain(actions).chain(rest) {
            if hints.width() + key.len() + meaning.len() + 2 <= self.width {
                hints.extend([span(format!(" {key}"), CYAN), span(format!(" {meaning} "), DIM)]);
            }
        }
        hints
    }
}

/// The cells that `status` shows for a PRD, with a mark on the selected one.
fn list_cells(row: &Row, is_selected: bool, width: usize) -> Vec<Text> {
    let mut cells = status::cells(row, width);
    if let [state, name, ..] = cells.as_mut_slice() {
        state.push_span(" ".repeat(STATE_WIDTH.saturating_sub(state.width())));
        state.spans.insert(0, span(if is_selected { "›" } else { " " }, BOLD));
        if is_selected {
            for part in &mut name.spans {
                part.style = SELECTED;
            }
        }
    }
    cells
}
