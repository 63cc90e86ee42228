//! Reads a Markdown plan that no known tool wrote.
//!
//! A plan can be read in several ways: by its headings, by its boxes or by its plain lists. The first way that finds
//! stories is taken. If another way finds other work, the reading is a guess, and a warning says so.

mod checklist;
mod doubts;
mod headings;
mod plain;
mod prose;
mod series;

use std::ops::Range;

use super::Reading;
use crate::prd::error::Diagnostic;
use crate::prd::markdown::Markdown;
pub use prose::read as read_prose;

/// One way to read a file.
#[derive(Default)]
struct Choice {
    /// The lines of each story.
    stories: Vec<Range<usize>>,
    doubts: Vec<Diagnostic>,
}

pub fn read(file: &Markdown) -> Reading {
    let boxes = checklist::work_boxes(file);
    let all_series = series::all(file);
    let mut choice = headings::choose(file, &boxes)
        .or_else(|| series::choose_over_boxes(file, &all_series, &boxes))
        .or_else(|| checklist::choose(file, &all_series, &boxes))
        .or_else(|| plain::choose(file, &all_series))?;
    choice.stories.sort_by_key(|story| story.start);
    choice.doubts.extend(doubts::about_the_rest(file, &choice.stories, &all_series, &boxes));
    Some(file.read_stories(choice.stories).map(|mut prd| {
        prd.warnings.extend(choice.doubts);
        prd
    }))
}

/// Whether the line at `index` is in one of `ranges`, which are in order and do not overlap.
fn is_inside(ranges: &[Range<usize>], index: usize) -> bool {
    ranges.get(ranges.partition_point(|range| range.end <= index)).is_some_and(|range| range.contains(&index))
}

/// Whether one of `blocks`, which are in order, starts in `range`.
fn holds_any(range: &Range<usize>, blocks: &[Range<usize>]) -> bool {
    let first = blocks.partition_point(|block| block.start < range.start);
    blocks.get(first).is_some_and(|block| range.contains(&block.start))
}
