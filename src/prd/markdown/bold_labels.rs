//! Bold lines that stand in for headings, such as `**US-1: Title**` or `**Phase 2: Title**`.

use super::outline::{LineKind, MarkdownLine};
use crate::prd::words::is_task_label;

/// It is deeper than any real heading.
const LEVEL: usize = 7;

/// Turns the labels of stories into headings, unless the file's boxes are elsewhere. In a file with neither boxes nor
/// headings like "Step 1", the labels of phases become headings.
pub fn promote(lines: &mut [MarkdownLine]) {
    let has_no_boxes = lines.iter().all(|line| line.checkbox.is_none());
    let stories = labels(lines, is_task_label);
    if has_no_boxes || count_with_boxes(lines, &stories) * 2 >= stories.len() {
        make_headings(lines, stories);
    }
    let has_word = |line: &MarkdownLine| line.numbering.as_ref().is_some_and(|it| !it.word.is_empty());
    if has_no_boxes && !lines.iter().any(|line| line.level().is_some() && has_word(line)) {
        make_headings(lines, labels(lines, |word| word == "phase"));
    }
}

pub fn promote_v1(lines: &mut [MarkdownLine]) {
    let stories = labels(lines, is_task_label);
    if count_with_boxes(lines, &stories) == stories.len() {
        make_headings(lines, stories);
    }
}

fn count_with_boxes(lines: &[MarkdownLine], labels: &[usize]) -> usize {
    let ends = labels.iter().skip(1).copied().chain([lines.len()]);
    let has_boxes = |(label, end): &(&usize, usize)| {
        lines[*label + 1..*end].iter().take_while(|line| line.level().is_none()).any(MarkdownLine::is_box_item)
    };
    labels.iter().zip(ends).filter(has_boxes).count()
}

fn make_headings(lines: &mut [MarkdownLine], indexes: Vec<usize>) {
    for index in indexes {
        lines[index].kind = LineKind::Heading(LEVEL);
    }
}

/// The indexes of the bold lines whose label has a wanted word, if there are several and no
/// real heading has the same kind of label.
fn labels(lines: &[MarkdownLine], is_wanted: fn(&str) -> bool) -> Vec<usize> {
    let has_label = |line: &MarkdownLine| {
        let label = line.label();
        label.id_or_number().is_some() && label.family.is_some_and(|family| is_wanted(&family))
    };
    let is_label = |line: &MarkdownLine| line.is_prose() && line.raw.starts_with("**") && has_label(line);
    let labels: Vec<usize> = (0..lines.len()).filter(|index| is_label(&lines[*index])).collect();
    let has_headings = lines.iter().any(|line| line.level().is_some() && has_label(line));
    if labels.len() > 1 && !has_headings { labels } else { Vec::new() }
}
