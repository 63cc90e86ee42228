//! What every way to read a plan starts from: its boxes and its numbered headings.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::table::Row;
use crate::prd::markdown::{LineKind, Markdown, MarkdownLine};
use crate::prd::words::{fold, is_one_of};

/// Sections or list items, each as the indexes of its lines. They are in file order, and do not overlap.
pub type Blocks = Vec<Range<usize>>;

pub struct Plan<'a> {
    pub file: &'a Markdown<'a>,
    /// The outermost boxes that could be work.
    pub boxes: Blocks,
    /// The series that could be work, with the likeliest first.
    pub series: Vec<Series>,
    /// The rows of tables that could be work.
    pub rows: Vec<Row<'a>>,
}

/// Headings that are numbered in a row, such as `Phase 1`, `Phase 2` and `Phase 3`.
pub struct Series {
    pub sections: Blocks,
    /// Whether they are numbered with a word like "phase" or "step".
    pub has_work_word: bool,
    /// Whether they stand under a heading like "Tasks".
    pub is_under_tasks: bool,
    /// Whether their word, the heading above them or a status shows that they are work.
    pub is_work: bool,
}

impl<'a> Plan<'a> {
    pub fn first_line(&self, block: &Range<usize>) -> &'a MarkdownLine<'a> {
        &self.file.lines[block.start]
    }

    /// The heading or the label that `line` stands under.
    pub fn heading_of(&self, line: &MarkdownLine) -> Option<&'a MarkdownLine<'a>> {
        Some(&self.file.lines[line.heading?])
    }

    pub fn is_in_phase(&self, block: &Range<usize>) -> bool {
        self.series.iter().any(|series| series.is_work && is_inside(&series.sections, block.start))
    }

    /// Whether three quarters of the sections have the same field or subheading, as tickets have "Priority:" or "Steps".
    /// The chapters of a document differ, in any language.
    pub fn are_alike(&self, sections: &[Range<usize>]) -> bool {
        let mut counts: HashMap<String, usize> = HashMap::new();
        for section in sections {
            let body = &self.file.lines[section.start + 1..section.end];
            let own = body.iter().take_while(|line| line.level().is_none() || line.numbering.is_none());
            for name in own.filter_map(name_of_part).collect::<HashSet<String>>() {
                *counts.entry(name).or_default() += 1;
            }
        }
        counts.values().any(|count| *count > 1 && count * 4 >= sections.len() * 3)
    }

    /// Whether the file is a long text with some boxes in it, and not a checklist.
    pub fn is_document(&self) -> bool {
        self.file.lines.len() > 40 && self.share_of(&self.boxes) < 0.3
    }

    /// The part of the file's text that is in `blocks`, from 0 to 1.
    pub fn share_of(&self, blocks: &[Range<usize>]) -> f64 {
        let count = |lines: &[MarkdownLine]| lines.iter().filter(|line| line.kind != LineKind::Blank).count();
        let inside: usize = blocks.iter().map(|block| count(&self.file.lines[block.clone()])).sum();
        inside as f64 / count(&self.file.lines).max(1) as f64
    }
}

/// The folded name of a subheading or a field, such as `### Steps` or `Priority: high`.
fn name_of_part(line: &MarkdownLine) -> Option<String> {
    let name = match line.kind {
        LineKind::Heading(_) => line.text,
        _ if line.names_topic => line.text,
        LineKind::Prose | LineKind::Item if line.checkbox.is_none() => {
            line.text.split_once([':', '：']).filter(|(_, value)| !value.starts_with("//"))?.0
        }
        _ => return None,
    };
    Some(fold(name)).filter(|name| (1..40).contains(&name.len()))
}

/// Whether the file's title has one of these space-separated words.
pub fn is_titled(file: &Markdown, words: &str) -> bool {
    let title = file.title().and_then(|title| title.split(" (").next()).unwrap_or_default();
    title.split(|c: char| !c.is_alphabetic()).any(|word| is_one_of(&fold(word), words))
}

/// Whether the title says that the file describes one piece of work, as "Search PRD" and "Task 7: Search" do.
pub fn is_titled_specification(file: &Markdown) -> bool {
    let Some(title) = file.lines.iter().find(|line| line.level().is_some()) else { return false };
    let is_one_task =
        title.level() == Some(1) && title.label().family.is_some_and(|family| is_one_of(&family, "task t"));
    is_one_task || title.text.contains("PRD") || title.text.contains("Requirements")
}

/// Whether the line at `index` is in one of `blocks`.
pub fn is_inside(blocks: &[Range<usize>], index: usize) -> bool {
    blocks.get(blocks.partition_point(|block| block.end <= index)).is_some_and(|block| block.contains(&index))
}

/// Whether one of `blocks` starts in `range`.
pub fn holds_any(range: &Range<usize>, blocks: &[Range<usize>]) -> bool {
    let first = blocks.partition_point(|block| block.start < range.start);
    blocks.get(first).is_some_and(|block| range.contains(&block.start))
}
