//! The tables of a Markdown file, and the done mark in a cell.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::{Match, Regex};

use super::status::{self, OWN_MARK};
use crate::prd::source::Edit;
use crate::prd::words::{self, TICKS};
use crate::text::pattern;

/// Its rows. The first is the header.
pub type Table<'a> = Vec<Vec<Cell<'a>>>;

#[derive(Clone, Copy)]
pub struct Cell<'a> {
    /// The offset of `text` in the file.
    pub start: usize,
    pub text: &'a str,
}

pub enum CellStatus {
    Done,
    Dropped,
    /// With the edits that mark it done.
    Open(Vec<Edit>),
    /// It could mean done or open.
    Unclear,
}

static BOX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-`* ]*\[([ xX~/-]?)\]`? *"));
/// A status such as `⏳ In progress (since May)`. Every part may be missing.
static STATUS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ [*`]* (?<symbol> [\p{Extended_Pictographic}☐○✓] [\p{Extended_Pictographic}\x{FE0F}\x{200D}]* )? [\ *`]*
            (?<words> [A-Za-z] (?: [A-Za-z_\ -]*? [A-Za-z] )?? )? [*`]* (?: \ * [(,–—] .* | \ - .* | \ * [0-9]{4}-[0-9-]+ )? $",
    )
});

pub fn all(body: &str) -> Vec<Table<'_>> {
    let mut tables: Vec<Table> = Vec::new();
    for (event, range) in Parser::new_ext(body, Options::ENABLE_TABLES).into_offset_iter() {
        match (event, tables.last_mut()) {
            (Event::Start(Tag::Table(_)), _) => tables.push(Vec::new()),
            (Event::Start(Tag::TableHead | Tag::TableRow), Some(table)) => table.push(Vec::new()),
            (Event::Start(Tag::TableCell), Some(table)) => {
                // The parser fills a short row with cells that the file does not have.
                let (Some(row), Some(written)) = (table.last_mut(), body.get(range.clone())) else { continue };
                if !written.is_empty() || body[range.end..].starts_with('|') {
                    let start = range.start + written.trim_end().len() - written.trim().len();
                    row.push(Cell { start, text: written.trim() });
                }
            }
            _ => {}
        }
    }
    tables
}

impl Cell<'_> {
    /// What a cell in a column like "Status" says. A word counts only if it is the whole status, unlike in "50% done".
    pub fn status(&self) -> CellStatus {
        if let Some(status) = self.own_mark_or_box() {
            return status;
        }
        let found = STATUS.captures(self.text);
        let part = |name| found.as_ref().and_then(|found| found.name(name));
        let (symbol, phrase) = (part("symbol"), part("words"));
        let has_tick = self.text.trim_start_matches(['*', '`']).starts_with(TICKS);
        let is_qualified = status::is_qualified(self.text, false);
        match phrase.map(|phrase| (phrase, words::is_done(phrase.as_str()))) {
            Some((phrase, _)) if words::is_dropped(phrase.as_str()) => CellStatus::Dropped,
            Some((_, Some(false))) if is_qualified => CellStatus::Open(self.add_own_mark()),
            Some((phrase, Some(false))) => {
                let word = self.replace(phrase, &words::done_word(phrase.as_str(), "done"));
                CellStatus::Open(symbol.map(|symbol| self.replace(symbol, "✅")).into_iter().chain([word]).collect())
            }
            _ if is_qualified => CellStatus::Unclear,
            _ if has_tick || status::is_done_by_percentage(self.text) == Some(true) => CellStatus::Done,
            Some((_, Some(true))) if symbol.is_none_or(|symbol| symbol.as_str() == "🟢") => CellStatus::Done,
            _ if self.text.is_empty() => CellStatus::Open(vec![Edit::insert(self.start, "✅")]),
            None => match symbol {
                Some(symbol) => CellStatus::Open(vec![self.replace(symbol, "✅")]),
                None if self.text == "-" => CellStatus::Open(self.add_own_mark()),
                None => CellStatus::Unclear,
            },
            Some(_) => CellStatus::Unclear,
        }
    }

    /// What the marks in a title say, in a table that has no column for them.
    pub fn status_of_title(&self) -> CellStatus {
        let is_done = self.text.starts_with(TICKS) || self.text.ends_with(TICKS) || self.text.ends_with("(done)");
        self.own_mark_or_box()
            .unwrap_or_else(|| if is_done { CellStatus::Done } else { CellStatus::Open(self.add_own_mark()) })
    }

    pub fn without_marks(&self) -> &str {
        let text = &self.text[BOX.find(self.text).map_or(0, |found| found.end())..];
        text.trim_end_matches(OWN_MARK).trim_matches(TICKS)
    }

    pub fn add_own_mark(&self) -> Vec<Edit> {
        vec![Edit::insert(self.start + self.text.len(), OWN_MARK)]
    }

    fn own_mark_or_box(&self) -> Option<CellStatus> {
        if self.text.ends_with(OWN_MARK) {
            return Some(CellStatus::Done);
        }
        let inside = BOX.captures(self.text)?.get(1)?;
        let is_ticked = inside.as_str().eq_ignore_ascii_case("x");
        Some(if is_ticked { CellStatus::Done } else { CellStatus::Open(vec![self.replace(inside, "x")]) })
    }

    fn replace(&self, part: Match, text: &str) -> Edit {
        Edit::replace(self.start + part.start()..self.start + part.end(), text)
    }
}
