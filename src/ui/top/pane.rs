//! A pane of lines that the user can scroll through and search.

use ratatui::style::{Color, Style};
use ratatui::text::Span;
use regex::{Regex, RegexBuilder};

use crate::ui::paint::{Text, prefix_that_fits};

const HIGHLIGHT: Style = Style::new().fg(Color::Black).bg(Color::Yellow).underlined();
const MAX_LINES: usize = 20_000;

#[derive(Clone, Copy)]
pub enum Direction {
    Forward,
    Backward,
}

#[derive(Default)]
pub struct Pane {
    lines: Vec<Text>,
    /// The first line shown, or `None` to follow the end.
    top: Option<usize>,
    search: Option<Regex>,
    /// The line of the search match that the user went to last.
    current_match: Option<usize>,
    width: usize,
    height: usize,
}

impl Pane {
    /// Shows new text from its first line.
    pub fn show_start(&mut self, lines: Vec<Text>) {
        self.show_end(lines);
        self.top = Some(0);
    }

    /// Shows the end of new text, and follows it as lines are added.
    pub fn show_end(&mut self, lines: Vec<Text>) {
        self.lines = lines;
        self.top = None;
        self.current_match = None;
    }

    /// Shows a newer version of the same text, and keeps the scroll position.
    pub fn update(&mut self, lines: Vec<Text>) {
        self.lines = lines;
    }

    pub fn push(&mut self, line: Text) {
        self.lines.push(line);
        if self.lines.len() > 2 * MAX_LINES {
            self.lines.drain(..MAX_LINES);
            self.top = self.top.map(|top| top.saturating_sub(MAX_LINES));
            self.current_match = None;
        }
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The first line of the page that ends just before line `end`. A page holds at least one line.
    fn page_start(&self, end: usize) -> usize {
        let mut rows = 0;
        let mut lines = 0;
        for line in self.lines[..end].iter().rev() {
            rows += wrap(line, self.width).len();
            if rows > self.height {
                break;
            }
            lines += 1;
        }
        end.saturating_sub(lines.max(1))
    }

    fn last_page_start(&self) -> usize {
        self.page_start(self.lines.len())
    }

    fn first_shown(&self) -> usize {
        self.top.unwrap_or(usize::MAX).min(self.last_page_start())
    }

    /// Scrolls to `line`. On the last page, the pane follows the end again.
    pub fn go_to(&mut self, line: usize) {
        self.top = (line < self.last_page_start()).then_some(line);
    }

    pub fn scroll(&mut self, lines: isize) {
        self.go_to(self.first_shown().saturating_add_signed(lines));
    }

    pub fn page_up(&mut self) {
        self.go_to(self.page_start(self.first_shown()));
    }

    pub fn page_down(&mut self) {
        let top = self.first_shown();
        let is_shown = |end: &usize| self.page_start(*end) <= top;
        let page_end = (top + 1..=self.lines.len()).take_while(is_shown).last();
        self.go_to(page_end.unwrap_or(top + 1));
    }

    /// Searches for `text` literally, ignoring case. An empty text ends the search.
    pub fn search(&mut self, text: &str) {
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        self.search = if text.is_empty() { None } else { pattern.ok() };
        self.current_match = None;
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// Goes to the next or previous match, and wraps around at the ends. Returns the number of that
    /// match, counted from 1, and the number of matches.
    pub fn go_to_match(&mut self, direction: Direction) -> Option<(usize, usize)> {
        let pattern = self.search.as_ref()?;
        let is_match = |index: &usize| pattern.is_match(&self.lines[*index].to_string());
        let matches: Vec<usize> = (0..self.lines.len()).filter(is_match).collect();
        let last = matches.len().checked_sub(1)?;
        let index = match (direction, self.current_match) {
            (Direction::Forward, None) => 0,
            (Direction::Backward, None) => last,
            (Direction::Forward, Some(current)) => matches.iter().position(|line| *line > current).unwrap_or(0),
            (Direction::Backward, Some(current)) => matches.iter().rposition(|line| *line < current).unwrap_or(last),
        };
        let line = matches[index];
        self.current_match = Some(line);
        // The pane stops following the end, so that new output does not scroll the match away.
        self.top = Some(line.saturating_sub(self.height / 3).max(self.page_start(line + 1)));
        Some((index + 1, matches.len()))
    }

    /// Resizes the pane, and returns its visible rows.
    pub fn rows(&mut self, width: usize, height: usize) -> Vec<Text> {
        self.width = width;
        self.height = height;
        let rows_of = |line: &Text| match &self.search {
            Some(pattern) => wrap(&highlight(line, pattern), width),
            None => wrap(line, width),
        };
        self.lines[self.first_shown()..].iter().flat_map(rows_of).take(height).collect()
    }

    /// The scroll position, such as "12/340". It is `None` while the end is visible.
    pub fn position(&self) -> Option<String> {
        (self.first_shown() < self.last_page_start())
            .then(|| format!("{}/{}", self.first_shown() + 1, self.lines.len()))
    }
}

fn highlight(line: &Text, pattern: &Regex) -> Text {
    let mut highlighted = Text::default();
    for part in &line.spans {
        let text = &*part.content;
        let mut from = 0;
        for found in pattern.find_iter(text) {
            highlighted.push_span(Span::styled(text[from..found.start()].to_owned(), part.style));
            highlighted.push_span(Span::styled(found.as_str().to_owned(), HIGHLIGHT));
            from = found.end();
        }
        highlighted.push_span(Span::styled(text[from..].to_owned(), part.style));
    }
    highlighted
}

/// Breaks a line into rows of at most `width` columns, at spaces where possible.
fn wrap(line: &Text, width: usize) -> Vec<Text> {
    /// The width of the time at the start of a log line.
    const INDENT: usize = 9;
    /// A word of this many bytes is split, because moving it to the next row would waste too much space.
    const LONG_WORD: usize = 24;
    if line.width() <= width || width < 3 * INDENT {
        return vec![line.clone()];
    }
    let mut rows = Vec::new();
    let mut row = Text::default();
    for part in &line.spans {
        let mut rest = &*part.content;
        loop {
            let mut head = prefix_that_fits(rest, width.saturating_sub(row.width()));
            if head.len() < rest.len()
                && let Some(space) = head.rfind(' ')
                && head.len() - space < LONG_WORD
            {
                head = &head[..=space];
            }
            row.push_span(Span::styled(head.to_owned(), part.style));
            rest = &rest[head.len()..];
            // A single character that is wider than a whole row would never fit.
            if rest.is_empty() || (head.is_empty() && row.width() <= INDENT) {
                break;
            }
            rows.push(row);
            row = Text::from(" ".repeat(INDENT));
        }
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paging_shows_every_line_once_whatever_is_wrapped() {
        let mut pane = Pane::default();
        pane.show_start((0..30).map(|n| Text::from(format!("#{n} {}", "語".repeat(n % 4 * 12)))).collect());
        let mut seen = std::collections::BTreeSet::new();
        for _ in 0..30 {
            let rows = pane.rows(30, 5);
            assert!(rows.iter().all(|row| row.width() <= 30));
            seen.extend(rows.iter().map(Text::to_string).filter(|row| row.starts_with('#')));
            pane.page_down();
        }
        assert_eq!((seen.len(), pane.position()), (30, None));
    }
}
