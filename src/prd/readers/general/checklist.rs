//! A plan whose stories are its boxes.

use std::ops::Range;

use super::series::Series;
use super::{Choice, is_inside};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};

/// The outermost boxes, without criteria, questions, manual steps and future work.
pub fn work_boxes(file: &Markdown) -> Vec<Range<usize>> {
    let is_question = |line: &MarkdownLine| line.topic != Some(Topic::Tasks) && line.text.ends_with(['?', '？']);
    let mut boxes = file.checklist(|_| true);
    boxes.retain(|item| {
        !file.lines[item.start].topic.is_some_and(Topic::is_never_work) && !is_question(&file.lines[item.start])
    });
    boxes
}

pub fn choose(file: &Markdown, all_series: &[Series], boxes: &[Range<usize>]) -> Option<Choice> {
    if boxes.is_empty() {
        return None;
    }
    let mut stories = boxes.to_vec();
    // Where most boxes are in phases, other checklists only go with the plan.
    let is_most = |series: &&Series| {
        boxes.iter().filter(|item| is_inside(&series.sections, item.start)).count() * 3 > boxes.len()
    };
    if let Some(phases) = all_series.iter().filter(|series| series.is_work && series.sections.len() > 1).find(is_most) {
        let is_listed = |item: &Range<usize>| matches!(file.lines[item.start].topic, Some(Topic::Tasks | Topic::Done));
        stories.retain(|item| is_inside(&phases.sections, item.start) || is_listed(item));
    }
    Some(Choice { stories, doubts: Vec::new() })
}
