//! A plan whose stories are a series of numbered headings, and not the boxes below them.

use std::collections::HashSet;
use std::ops::Range;

use super::plan::{Blocks, Plan, Series, holds_any, is_inside};
use super::series::{WORK_WORDS, word_of};
use crate::prd::markdown::Topic;
use crate::prd::words::{fold, is_one_of};

/// Boxes that take less than this share of their sections are a list on the side, and not the plan.
const SIDE_LIST_SHARE: f64 = 0.15;

/// The sections of the likeliest series, unless the boxes in them are the work.
pub fn stories(plan: &Plan) -> Blocks {
    if let Some(tickets) = plan.series.iter().find(|series| are_tickets(plan, &series.sections)) {
        return tickets.sections.clone();
    }
    let Some(likeliest) = plan.series.first().filter(|series| series.is_work && series.sections.len() > 1) else {
        return Vec::new();
    };
    // If the author marks the steps and not the phases around them, the steps are the stories.
    let is_marked = |series: &Series| series.sections.iter().any(|section| plan.file.has_status(section.clone()));
    let is_in_every_phase = |series: &Series| likeliest.sections.iter().all(|phase| holds_any(phase, &series.sections));
    let sections =
        &plan.series.iter().find(|series| is_marked(series) && is_in_every_phase(series)).unwrap_or(likeliest).sections;
    let with_boxes = sections.iter().filter(|section| holds_any(section, &plan.boxes)).count();
    // A list of tasks, or a box for each phase, says more than the headings do.
    let is_other_task = |item: &Range<usize>| {
        let line = plan.first_line(item);
        // Under "Implementation phases", a sibling of the phases has their topic without being a list of tasks.
        let heading = plan.heading_of(line);
        let first = plan.first_line(&sections[0]);
        let is_sibling =
            heading.is_some_and(|it| !it.names_topic && it.level() == first.level() && it.topic == first.topic);
        let is_task = (line.topic == Some(Topic::Tasks) && !is_sibling)
            || word_of(line).is_some_and(|word| is_one_of(word, WORK_WORDS));
        // A list at the end of the file may stand under the last section by accident.
        let is_appended =
            sections.last().is_some_and(|last| last.contains(&item.start) && plan.first_line(last).topic != line.topic);
        is_task && (is_appended || !is_inside(sections, item.start))
    };
    let is_checklist = plan.share_of(&plan.boxes) > plan.share_of(sections) || plan.boxes.iter().any(is_other_task);
    let has_few_boxes = with_boxes * 2 < sections.len() && !is_checklist;
    if has_few_boxes || ends_with_criteria(plan, sections) || has_only_side_lists(plan, sections) {
        with_marked_siblings(plan, sections)
    } else {
        Vec::new()
    }
}

/// Whether there are three or more steps that are written alike, and hold two thirds of the boxes.
fn are_tickets(plan: &Plan, sections: &Blocks) -> bool {
    let is_step = |section: &Range<usize>| matches!(word_of(plan.first_line(section)), Some("" | "step"));
    let inside = plan.boxes.iter().filter(|item| is_inside(sections, item.start)).count();
    sections.len() > 2 && sections.iter().all(is_step) && inside * 3 > plan.boxes.len() * 2 && plan.are_alike(sections)
}

/// Whether the boxes are a small part of sections that have their own criteria, and no heading calls them tasks.
fn has_only_side_lists(plan: &Plan, sections: &Blocks) -> bool {
    let opens = |section: &Range<usize>, topic| {
        plan.file.lines[section.start + 1..section.end].iter().any(|line| line.names(topic))
    };
    let mut boxes = plan.boxes.clone();
    boxes.retain(|item| is_inside(sections, item.start));
    let is_called_task =
        |item: &Range<usize>| plan.heading_of(plan.first_line(item)).is_some_and(|it| it.names(Topic::Tasks));
    sections.iter().all(|section| opens(section, Topic::Criteria))
        && !boxes.iter().any(is_called_task)
        && plan.share_of(&boxes) < plan.share_of(sections) * SIDE_LIST_SHARE
}

/// Adds the headings between the sections that have no number, but a status as they do.
fn with_marked_siblings(plan: &Plan, sections: &Blocks) -> Blocks {
    let level = plan.first_line(&sections[0]).level();
    let span = sections[0].start..sections[sections.len() - 1].end;
    let mut siblings = plan.file.blocks(|line| line.level() == level);
    let is_marked = |it: &Range<usize>| plan.file.has_status(it.clone()) || plan.file.has_own_mark(it.start);
    siblings.retain(|it| {
        is_inside(sections, it.start) || (span.contains(&it.start) && !plan.first_line(it).names_topic && is_marked(it))
    });
    siblings
}

/// Whether each section ends with the same subheading, and has boxes only there. In any language, those are criteria.
fn ends_with_criteria(plan: &Plan, sections: &Blocks) -> bool {
    let lines = &plan.file.lines;
    let last_subheading = |section: &Range<usize>| {
        let mut subheadings = (section.start + 1..section.end).filter(|index| lines[*index].level().is_some());
        let last = subheadings.next_back().filter(|_| subheadings.next().is_some())?;
        let has_all_boxes =
            holds_any(&(last..section.end), &plan.boxes) && !holds_any(&(section.start..last), &plan.boxes);
        (has_all_boxes && !lines[last].names(Topic::Tasks)).then(|| fold(lines[last].text))
    };
    let names: HashSet<Option<String>> = sections.iter().map(last_subheading).collect();
    names.len() == 1 && !names.contains(&None)
}
