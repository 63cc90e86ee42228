//! A plan whose stories are its boxes.

use std::collections::HashSet;
use std::ops::Range;

use super::plan::{Blocks, Plan, Series, is_inside};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};
use crate::prd::words::{fold, is_task_label};

/// The outermost boxes, without criteria, questions, manual steps and future work.
pub fn work_boxes(file: &Markdown) -> Blocks {
    let is_question = |item: &Range<usize>| {
        let line = &file.lines[item.start];
        line.topic != Some(Topic::Tasks) && line.text.ends_with(['?', '？'])
    };
    let is_work = |line: &MarkdownLine| {
        !line.is_never_work()
            || (matches!(line.topic, Some(Topic::Criteria | Topic::Prerequisites | Topic::Background))
                && is_labelled(line))
    };
    let boxes = file.checklist(|_| true);
    let lists = boxes.chunk_by(|above, below| above.end == below.start).filter(|list| !list.iter().all(is_question));
    let (work, rest): (Blocks, Blocks) = lists.flatten().cloned().partition(|item| is_work(&file.lines[item.start]));
    let has_topic = |item: &Range<usize>, topic| file.lines[item.start].topic == Some(topic);
    if work.is_empty() || !work.iter().all(|item| has_topic(item, Topic::Done)) {
        return work;
    }
    // In a file that lists only what is done and what is to come, the future work is the plan.
    let mut work: Blocks =
        work.into_iter().chain(rest.into_iter().filter(|item| has_topic(item, Topic::Future))).collect();
    work.sort_by_key(|item| item.start);
    work
}

/// A box like `US-7` or `Task 3` is a story, even under "Verification".
fn is_labelled(line: &MarkdownLine) -> bool {
    line.numbering.as_ref().is_some_and(|it| it.word == "step" || is_task_label(&it.word))
}

pub fn stories(plan: &Plan) -> Blocks {
    let mut stories = plan.boxes.clone();
    let topic = |item: &Range<usize>| plan.first_line(item).topic;
    let is_document = plan.is_document();
    let holds_many = |series: &&Series| {
        let inside = plan.boxes.iter().filter(|item| is_inside(&series.sections, item.start)).count();
        series.is_work && series.sections.len() > 1 && inside * 3 > plan.boxes.len()
    };
    if let Some(phases) = plan.series.iter().find(holds_many) {
        // Other checklists only go with such a plan, unless they are more tasks.
        stories.retain(|item| match topic(item) {
            _ if is_inside(&phases.sections, item.start) || is_labelled(plan.first_line(item)) => true,
            Some(Topic::Tasks | Topic::Done) => true,
            None => !is_document,
            Some(_) => false,
        });
    } else if is_document {
        stories.retain(|item| topic(item) != Some(Topic::Supporting) || is_labelled(plan.first_line(item)));
    }
    without_log(plan, without_closing_checks(plan, stories))
}

/// Leaves out the boxes under unknown headings that come after both the list of tasks and its criteria.
fn without_closing_checks(plan: &Plan, mut boxes: Blocks) -> Blocks {
    let Some(last_task) = boxes.iter().rfind(|item| plan.first_line(item).topic == Some(Topic::Tasks)) else {
        return boxes;
    };
    let lines = &plan.file.lines;
    let level = plan.heading_of(plan.first_line(last_task)).and_then(MarkdownLine::level);
    let opens_criteria = |index: &usize| {
        level.is_some() && lines[*index].level() == level && lines[*index].topic == Some(Topic::Criteria)
    };
    let end = (last_task.end..lines.len()).find(opens_criteria).unwrap_or(lines.len());
    boxes.retain(|item| item.start < end || plan.first_line(item).topic.is_some() || plan.is_in_phase(item));
    boxes
}

/// Leaves out a list "Completed" that repeats the boxes above it.
fn without_log(plan: &Plan, mut boxes: Blocks) -> Blocks {
    let is_logged = |item: &Range<usize>| plan.first_line(item).topic == Some(Topic::Done);
    let opening = |item: &Range<usize>| fold(plan.first_line(item).text).chars().take(20).collect::<String>();
    let tasks: HashSet<String> = boxes.iter().filter(|item| !is_logged(item)).map(opening).collect();
    let log: Vec<String> = boxes.iter().filter(|item| is_logged(item)).map(opening).collect();
    let is_repeat = log.iter().filter(|entry| tasks.contains(*entry)).count() * 3 > log.len();
    let only_tasks_have_numbers = boxes.iter().all(|item| plan.first_line(item).number().is_none() == is_logged(item));
    if is_repeat || (only_tasks_have_numbers && tasks.len() > 2) {
        boxes.retain(|item| !is_logged(item));
    }
    boxes
}
