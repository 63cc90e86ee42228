//! Lines to scroll through and search.

use ratatui::style::{Color, Style};
use ratatui::text::Span;
use regex::{Regex, RegexBuilder};

use crate::ui::paint::{Text, fitting};

const FOUND: Style = Style::new().fg(Color::Black).bg(Color::Yellow).underlined();
const MAX_LINES: usize = 20_000;

#[derive(Default)]
pub struct Pane {
    lines: Vec<Text>,
    /// The first line shown, or `None` to follow the end.
    top: Option<usize>,
    search: Option<Regex>,
    /// The line of the match that was last gone to.
    current: Option<usize>,
    width: usize,
    height: usize,
}

impl Pane {
    pub fn show(&mut self, lines: Vec<Text>, from_top: bool) {
        (self.lines, self.top, self.current) = (lines, from_top.then_some(0), None);
    }

    /// A newer version of the same text, which keeps the reader's place.
    pub fn replace(&mut self, lines: Vec<Text>) {
        self.lines = lines;
    }

    pub fn push(&mut self, line: Text) {
        self.lines.push(line);
        if self.lines.len() > 2 * MAX_LINES {
            self.lines.drain(..MAX_LINES);
            (self.top, self.current) = (self.top.map(|top| top.saturating_sub(MAX_LINES)), None);
        }
    }

    pub fn is_following(&self) -> bool {
        self.top.is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    /// The first of the lines before `end` that fit on one screen.
    fn screen_before(&self, end: usize) -> usize {
        let mut used = 0;
        let fit = self.lines[..end].iter().rev().take_while(|line| {
            used += fold(line, self.width).len();
            used <= self.height
        });
        end.saturating_sub(fit.count().max(1))
    }

    fn last_top(&self) -> usize {
        self.screen_before(self.lines.len())
    }

    fn first_shown(&self) -> usize {
        self.top.unwrap_or(usize::MAX).min(self.last_top())
    }

    pub fn go_to(&mut self, line: usize) {
        self.top = (line < self.last_top()).then_some(line);
    }

    pub fn scroll(&mut self, lines: isize) {
        self.go_to(self.first_shown().saturating_add_signed(lines));
    }

    pub fn page_up(&mut self) {
        self.go_to(self.screen_before(self.first_shown()));
    }

    pub fn page_down(&mut self) {
        let top = self.first_shown();
        let is_shown = |end: &usize| self.screen_before(*end) <= top;
        self.go_to((top + 1..=self.lines.len()).take_while(is_shown).last().unwrap_or(top + 1));
    }

    /// Looks for these very characters, ignoring case. An empty text ends the search.
    pub fn search(&mut self, text: &str) {
        let pattern = RegexBuilder::new(&regex::escape(text)).case_insensitive(true).build();
        (self.search, self.current) = (pattern.ok().filter(|_| !text.is_empty()), None);
    }

    pub fn is_searching(&self) -> bool {
        self.search.is_some()
    }

    /// Goes to the next or previous match, round the ends, and returns its number and how many there are.
    pub fn find(&mut self, forward: bool) -> Option<(usize, usize)> {
        let pattern = self.search.as_ref()?;
        let matches = |index: &usize| pattern.is_match(&self.lines[*index].to_string());
        let found: Vec<usize> = (0..self.lines.len()).filter(matches).collect();
        let last = found.len().checked_sub(1)?;
        let number = match forward {
            true => found.iter().position(|line| Some(*line) > self.current).unwrap_or(0),
            false => found.iter().rposition(|line| *line < self.current.unwrap_or(usize::MAX)).unwrap_or(last),
        };
        let line = found[number];
        // It stays put, so that new output does not carry the match away.
        (self.current, self.top) =
            (Some(line), Some(line.saturating_sub(self.height / 3).max(self.screen_before(line + 1))));
        Some((number + 1, found.len()))
    }

    /// The rows of a screen of this size.
    pub fn rows(&mut self, width: usize, height: usize) -> Vec<Text> {
        (self.width, self.height) = (width, height);
        let marked = |line: &Text| self.search.as_ref().map_or_else(|| line.clone(), |pattern| mark(line, pattern));
        self.lines[self.first_shown()..].iter().flat_map(|line| fold(&marked(line), width)).take(height).collect()
    }

    /// "12/340", unless the end is in sight.
    pub fn position(&self) -> Option<String> {
        (self.first_shown() < self.last_top()).then(|| format!("{}/{}", self.first_shown() + 1, self.lines.len()))
    }
}

fn mark(line: &Text, pattern: &Regex) -> Text {
    let mut marked = Text::default();
    for part in &line.spans {
        let (text, mut from) = (&*part.content, 0);
        for found in pattern.find_iter(text) {
            marked.push_span(Span::styled(text[from..found.start()].to_owned(), part.style));
            marked.push_span(Span::styled(found.as_str().to_owned(), FOUND));
            from = found.end();
        }
        marked.push_span(Span::styled(text[from..].to_owned(), part.style));
    }
    marked
}

/// One line as rows of at most `width` columns, broken at spaces where it can be.
fn fold(line: &Text, width: usize) -> Vec<Text> {
    const INDENT: usize = 9;
    if line.width() <= width || width < 3 * INDENT {
        return vec![line.clone()];
    }
    let (mut rows, mut row) = (Vec::new(), Text::default());
    for part in &line.spans {
        let mut rest = &*part.content;
        loop {
            let mut head = fitting(rest, width.saturating_sub(row.width()));
            if head.len() < rest.len() {
                head = head.rfind(' ').filter(|space| head.len() - space < 24).map_or(head, |space| &head[..=space]);
            }
            row.push_span(Span::styled(head.to_owned(), part.style));
            rest = &rest[head.len()..];
            // A single character that is wider than a whole row would never fit.
            if rest.is_empty() || (head.is_empty() && row.width() <= INDENT) {
                break;
            }
            rows.push(std::mem::replace(&mut row, Text::from(" ".repeat(INDENT))));
        }
    }
    rows.push(row);
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paging_shows_every_line_once_whatever_is_folded() {
        let mut pane = Pane::default();
        pane.show((0..30).map(|n| Text::from(format!("#{n} {}", "語".repeat(n % 4 * 12)))).collect(), true);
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
