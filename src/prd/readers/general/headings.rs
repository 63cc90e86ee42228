//! Headings that show by themselves that they are stories: by a label like `US-1`, a box, or acceptance criteria.

use std::collections::HashSet;
use std::ops::Range;

use super::{Choice, holds_any, is_inside};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};
use crate::prd::words::is_one_of;

/// Labels that name work, even where nothing below them has a mark.
const TASK_LABELS: &str = "task t ticket";
/// Labels that may only tell what users wish for, in a plan whose work is its boxes.
const STORY_LABELS: &str = "us userstory story";
/// Labels that may name either a task or a group of tasks.
const GROUP_LABELS: &str = "feature step phase stage milestone item issue";

pub fn choose(file: &Markdown, boxes: &[Range<usize>]) -> Option<Choice> {
    let mut stories = by_label(file, boxes);
    if stories.is_empty() {
        stories = by_criteria(file);
    }
    let outside = boxes.iter().filter(|item| !is_inside(&stories, item.start)).count();
    // If only one heading looks like a story and most boxes are outside it, the file is a checklist.
    if stories.is_empty() || (stories.len() == 1 && outside * 2 > boxes.len()) {
        return None;
    }
    Some(with_extra_tasks(file, stories, boxes))
}

/// The kind of a heading's label, such as `us` or `task`. A bare number or a group's label is none.
fn family(line: &MarkdownLine) -> Option<String> {
    line.level()?;
    let is_task = || line.numbering.as_ref().map(|numbering| numbering.word.clone()).filter(|word| word == "task");
    line.label().family.or_else(is_task).filter(|family| !family.is_empty() && !is_one_of(family, GROUP_LABELS))
}

/// The indexes of the headings that could be stories.
fn candidates(file: &Markdown) -> Vec<usize> {
    let mut headings: Vec<usize> = (0..file.lines.len()).filter(|index| file.lines[*index].level().is_some()).collect();
    // A title such as "# JIRA-12: Search" names the file, and not a story.
    if headings
        .first()
        .is_some_and(|first| file.lines[*first].level() == Some(1) && file.block(*first).end == file.lines.len())
    {
        headings.remove(0);
    }
    headings.retain(|index| file.lines[*index].topic != Some(Topic::Future));
    headings
}

fn has_boxes(file: &Markdown, index: usize) -> bool {
    file.lines[file.block(index)].iter().any(|line| line.checkbox.is_some())
}

fn by_label(file: &Markdown, boxes: &[Range<usize>]) -> Vec<Range<usize>> {
    let headings: Vec<(usize, Option<String>)> =
        candidates(file).into_iter().map(|index| (index, family(&file.lines[index]))).collect();
    // Another kind of label counts only if some heading with it has done marks. That tells the story `AUTH-1` from the
    // requirement `FR-1`.
    let counts = |index: usize, family: &str| {
        is_one_of(family, TASK_LABELS)
            || (boxes.is_empty() && is_one_of(family, STORY_LABELS))
            || has_boxes(file, index)
            || file.has_status(file.block(index))
    };
    let families: HashSet<&str> =
        headings.iter().filter_map(|(index, family)| family.as_deref().filter(|name| counts(*index, name))).collect();
    let tasks = file.sections_labelled("task");
    let is_story = |(index, family): &(usize, Option<String>)| match family.as_deref() {
        _ if file.lines[*index].checkbox.is_some() => true,
        // A label such as `PR-1` only groups the tasks below it.
        Some(name) if families.contains(name) => {
            is_one_of(name, STORY_LABELS) || name == "task" || !holds_any(&file.block(*index), &tasks)
        }
        _ => false,
    };
    // A story that was added later may lack the label that its neighbours have.
    let level = headings.iter().find(|heading| is_story(heading)).and_then(|(index, _)| file.lines[*index].level());
    let is_unlabelled = |index: usize| {
        file.lines[index].level() == level && file.lines[index].label().family.is_none() && has_criteria(file, index)
    };
    let stories = headings.iter().filter(|heading| is_story(heading) || is_unlabelled(heading.0));
    let starts: HashSet<usize> = stories.map(|(index, _)| file.lines[*index].start).collect();
    file.blocks(|line| starts.contains(&line.start))
}

/// Whether "Acceptance criteria" is in the heading's own text before any box, or is its first subheading.
fn has_criteria(file: &Markdown, index: usize) -> bool {
    let body = &file.lines[file.block(index)][1..];
    let end = body.iter().position(|line| line.level().is_some()).map_or(body.len(), |subheading| subheading + 1);
    let mut before_boxes = body[..end].iter().take_while(|line| !line.is_box_item());
    file.lines[index].level() > Some(1) && before_boxes.any(MarkdownLine::opens_criteria)
}

/// The headings with acceptance criteria, if there are several, and their siblings that have boxes.
fn by_criteria(file: &Markdown) -> Vec<Range<usize>> {
    let mut headings = candidates(file);
    let with_criteria = headings.iter().filter(|index| has_criteria(file, **index));
    let level = with_criteria.filter_map(|index| file.lines[*index].level()).min();
    headings.retain(|index| file.lines[*index].level() == level);
    if headings.iter().filter(|index| has_criteria(file, **index)).count() < 2 {
        return Vec::new();
    }
    let is_work = |index: usize| has_boxes(file, index) && !file.lines[index].topic.is_some_and(Topic::is_never_work);
    headings
        .into_iter()
        .filter(|index| has_criteria(file, *index) || is_work(*index))
        .map(|index| file.block(index))
        .collect()
}

/// Adds the boxes outside the sections that are stories too: those in a list of tasks or in a phase that has no such
/// sections, unless they only repeat a heading.
fn with_extra_tasks(file: &Markdown, mut stories: Vec<Range<usize>>, boxes: &[Range<usize>]) -> Choice {
    let name_of = |block: &Range<usize>| {
        let label = file.lines[block.start].label();
        label.id_or_number().map_or(label.title, str::to_owned)
    };
    let names: HashSet<String> = stories.iter().map(name_of).collect();
    let is_task_list = |line: &MarkdownLine| {
        let is_phase = line.label().family.is_some_and(|family| is_one_of(&family, "phase stage milestone"));
        line.level().is_some()
            && (is_phase
                || is_one_of(
                    &crate::prd::words::fold(line.text),
                    "tasks todo todos backlog bugs remaining remainingtasks othertasks extratasks followups",
                ))
    };
    let mut lists = file.blocks(is_task_list);
    lists.retain(|list| file.lines[list.start].numbering.is_none() || !holds_any(list, &stories));
    let is_extra = |item: &&Range<usize>| {
        is_inside(&lists, item.start) && !is_inside(&stories, item.start) && !names.contains(&name_of(item))
    };
    let extra: Vec<Range<usize>> = boxes.iter().filter(is_extra).cloned().collect();
    stories.extend(extra);
    Choice { stories, doubts: Vec::new() }
}
