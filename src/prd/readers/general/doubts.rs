//! The warnings that a reading is a guess.

use std::ops::Range;

use super::series::Series;
use super::{holds_any, is_inside};
use crate::prd::error::Diagnostic;
use crate::prd::markdown::Markdown;

const SETTLE: &str = "if they are work, put them as boxes under a heading `Tasks`; if not, under a heading `Notes`";

/// For example, "lines 12 to 30".
fn lines_of(blocks: &[Range<usize>]) -> String {
    match blocks {
        [first, .., last] => format!("lines {} to {}", first.start + 1, last.start + 1),
        _ => format!("line {}", blocks.first().map_or(1, |only| only.start + 1)),
    }
}

pub fn no_marks(file: &Markdown, stories: &[Range<usize>]) -> Diagnostic {
    let cause = format!("nothing is marked as a task, so the stories are taken from {}", lines_of(stories));
    let start = stories.first().map_or(0, |story| file.lines[story.start].start);
    Diagnostic::guess(start, &cause, "write `[ ]` before the title of each story")
}

/// Doubts about what looks like work and is in none of the `stories`.
pub fn about_the_rest(
    file: &Markdown,
    stories: &[Range<usize>],
    all_series: &[Series],
    boxes: &[Range<usize>],
) -> Vec<Diagnostic> {
    let doubt = |what: &str, blocks: &[Range<usize>]| {
        let cause = format!(
            "the {what} on {} are set aside, and the stories are those on {}",
            lines_of(blocks),
            lines_of(stories)
        );
        Some(Diagnostic::guess(file.lines[blocks.first()?.start].start, &cause, SETTLE))
    };
    let is_left = |block: &&Range<usize>| !is_inside(stories, block.start) && !holds_any(block, stories);
    let left_boxes: Vec<Range<usize>> = boxes.iter().filter(is_left).cloned().collect();
    let mut doubts: Vec<Diagnostic> = doubt("boxes", &left_boxes).into_iter().collect();
    for series in all_series.iter().filter(|series| series.is_work) {
        doubts.extend(doubt("headings", &series.sections.iter().filter(is_left).cloned().collect::<Vec<_>>()));
    }
    doubts
}
