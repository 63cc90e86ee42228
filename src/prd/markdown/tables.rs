//! The tables of a Markdown file, and the done mark in a cell.

use std::sync::LazyLock;

use pulldown_cmark::{Event, Options, Parser, Tag};
use regex::Regex;

use super::status;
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

static BOX: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[-`* ]*\[([ xX~/-]?)\]"));
static SYMBOL: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\p{Extended_Pictographic}☐○]\x{FE0F}?"));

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
    /// Whether the cell says "done", which is `None` if it is unclear, and the edits that make it say so.
    pub fn status(&self) -> (Option<bool>, Vec<Edit>) {
        let replace =
            |found: regex::Match, text| Edit::replace(self.start + found.start()..self.start + found.end(), text);
        if let Some(inside) = BOX.captures(self.text).and_then(|found| found.get(1)) {
            return (Some(inside.as_str().eq_ignore_ascii_case("x")), vec![replace(inside, "x")]);
        }
        let phrase = status::in_phrase(self.text, self.start);
        let symbol = SYMBOL.find(self.text);
        let is_done = match &phrase {
            Some(phrase) => Some(phrase.done),
            None if self.text.starts_with(TICKS) => Some(true),
            None => (symbol.is_some() || words::is_nothing(self.text)).then_some(false),
        };
        let mut edits = Vec::from_iter(symbol.map(|symbol| replace(symbol, "✅")));
        edits.extend(phrase.map(|phrase| phrase.edit));
        if edits.is_empty() {
            edits.push(Edit::insert(self.start, if self.text.is_empty() { "✅" } else { "✅ " }));
        }
        (is_done, edits)
    }
}
