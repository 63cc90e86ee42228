//! Bold lines that stand in for headings, such as `**US-1: Title**` or `**Phase 2: Title**`.

use super::outline::{LineKind, MarkdownLine};
use crate::prd::words::is_one_of;

/// It is deeper than any real heading.
const LEVEL: usize = 7;

/// Turns the labels of stories into headings, if each has boxes.
pub fn promote_stories(lines: &mut [MarkdownLine]) {
    let stories = labels(lines, "us userstory story task");
    let has_boxes = |index: &usize| {
        let end = stories.get(stories.partition_point(|label| label <= index)).map_or(lines.len(), |next| *next);
        lines[index + 1..end].iter().take_while(|line| line.level().is_none()).any(MarkdownLine::is_box_item)
    };
    if stories.iter().all(has_boxes) {
        promote(lines, stories);
    }
}

/// In a file without boxes, turns the labels of stories into headings, or those of phases if no heading has a number.
pub fn promote_without_boxes(lines: &mut [MarkdownLine]) {
    if lines.iter().any(|line| line.checkbox.is_some()) {
        return;
    }
    promote(lines, labels(lines, "us userstory story task"));
    if lines.iter().all(|line| line.level().is_none() || line.numbering.is_none()) {
        promote(lines, labels(lines, "phase"));
    }
}

fn promote(lines: &mut [MarkdownLine], indexes: Vec<usize>) {
    for index in indexes {
        lines[index].kind = LineKind::Heading(LEVEL);
    }
}

/// The indexes of the bold lines whose label is one of these space-separated words, if there are several and no
/// real heading has the same kind of label.
fn labels(lines: &[MarkdownLine], words: &str) -> Vec<usize> {
    let has_label = |line: &MarkdownLine| {
        let label = line.label();
        label.id_or_number().is_some() && label.family.is_some_and(|family| is_one_of(&family, words))
    };
    let is_label = |line: &MarkdownLine| line.is_prose() && line.raw.starts_with("**") && has_label(line);
    let labels: Vec<usize> = (0..lines.len()).filter(|index| is_label(&lines[*index])).collect();
    let has_headings = lines.iter().any(|line| line.level().is_some() && has_label(line));
    if labels.len() > 1 && !has_headings { labels } else { Vec::new() }
}
