//! Headings that show by themselves that they are stories: by a label like `US-1`, a box, or acceptance criteria.

use std::collections::HashSet;
use std::ops::Range;

use super::plan::{Blocks, Plan, holds_any, is_inside};
use crate::prd::markdown::{Markdown, MarkdownLine, Topic};
use crate::prd::words::{STORY_LABELS, fold, is_one_of, is_task_label};

/// Labels that name work, even where nothing below them has a mark.
const TASK_LABELS: &str = "task tsk ticket";
/// Labels that may name either a task or a group of tasks.
const GROUP_LABELS: &str = "feature step phase stage milestone item issue";
/// Headings of lists that hold more tasks beside such stories.
const EXTRA_LISTS: &str = "tasks todo todos backlog bugs remaining remainingtasks othertasks extratasks followups";

pub fn stories(plan: &Plan) -> Blocks {
    let mut stories = by_label(plan);
    if stories.is_empty() {
        stories = by_criteria(plan.file);
    }
    if stories.is_empty() {
        return stories;
    }
    let extras = extra_tasks(plan, &stories);
    // If only one heading looks like a story and most boxes are outside it, the file is a checklist.
    if let [only] = &stories[..] {
        let is_task = family(plan.first_line(only)).is_some_and(|name| is_one_of(&name, TASK_LABELS));
        let outside = plan.boxes.iter().filter(|item| !only.contains(&item.start)).count();
        let unexplained = if is_task { outside - extras.len() } else { outside };
        if unexplained * 2 > plan.boxes.len() {
            return Vec::new();
        }
    }
    stories.extend(extras);
    stories.sort_by_key(|story| story.start);
    stories
}

/// The kind of a heading's label, such as `us` or `task`. A bare number or a group's label is none.
fn family(line: &MarkdownLine) -> Option<String> {
    let word = line.numbering.as_ref().map(|numbering| numbering.word.clone());
    let family = line.label().family.or(word.filter(|word| is_task_label(word)))?;
    (!family.is_empty() && !is_one_of(&family, GROUP_LABELS)).then_some(family)
}

/// The sections that could be stories, also those inside others.
fn all_sections(file: &Markdown) -> Vec<Range<usize>> {
    let headings = file.lines.iter().enumerate().filter(|(_, line)| line.level().is_some());
    let mut sections: Vec<Range<usize>> = headings.map(|(index, _)| file.block(index)).collect();
    // A title such as "# JIRA-12: Search" names the file, and not a story.
    if sections.first().is_some_and(|first| file.lines[first.start].level() == Some(1) && first.end == file.lines.len())
    {
        sections.remove(0);
    }
    sections.retain(|section| file.lines[section.start].topic != Some(Topic::Future));
    sections
}

fn has_boxes(section: &[MarkdownLine]) -> bool {
    section.iter().any(|line| line.checkbox.is_some())
}

fn by_label(plan: &Plan) -> Blocks {
    let file = plan.file;
    let tasks = file.sections_labelled("task");
    let sections = all_sections(file);
    let story_family = |section: &Range<usize>| {
        // A label such as `PR-1` only groups the tasks below it.
        family(plan.first_line(section)).filter(|name| is_task_label(name) || !holds_any(section, &tasks))
    };
    // Another kind of label counts only if some heading with it has done marks. That tells the story `AUTH-1` from the
    // requirement `FR-1`.
    let counts = |section: &Range<usize>, family: &str| {
        is_one_of(family, TASK_LABELS)
            || (plan.boxes.is_empty() && is_one_of(family, STORY_LABELS))
            || has_boxes(&file.lines[section.clone()])
            || file.has_status(section.clone())
    };
    let families: HashSet<String> =
        sections.iter().filter_map(|section| story_family(section).filter(|name| counts(section, name))).collect();
    let is_story = |section: &Range<usize>| {
        plan.first_line(section).checkbox.is_some()
            || story_family(section).is_some_and(|name| families.contains(&name))
    };
    // A story that was added later may lack the label that its neighbours have.
    let level = sections.iter().find(|section| is_story(section)).and_then(|first| plan.first_line(first).level());
    let is_unlabelled = |section: &Range<usize>| {
        let heading = plan.first_line(section);
        heading.level() == level && heading.label().family.is_none() && has_criteria(&file.lines[section.clone()])
    };
    let mut stories: Blocks =
        sections.iter().filter(|section| is_story(section) || is_unlabelled(section)).cloned().collect();
    stories.dedup_by(|inner, outer| outer.contains(&inner.start));
    stories
}

/// Whether "Acceptance criteria" is in the heading's own text before any box, or is its first subheading.
fn has_criteria(section: &[MarkdownLine]) -> bool {
    let body = &section[1..];
    let end = body.iter().position(|line| line.level().is_some()).map_or(body.len(), |subheading| subheading + 1);
    let mut before_boxes = body[..end].iter().take_while(|line| !line.is_box_item());
    section[0].level() > Some(1) && before_boxes.any(MarkdownLine::opens_criteria)
}

/// The headings with acceptance criteria, if there are several, and their siblings that have boxes or are numbered alike.
fn by_criteria(file: &Markdown) -> Blocks {
    let lines = |section: &Range<usize>| &file.lines[section.clone()];
    let mut sections = all_sections(file);
    let level =
        sections.iter().map(lines).filter(|lines| has_criteria(lines)).filter_map(|lines| lines[0].level()).min();
    sections.retain(|section| lines(section)[0].level() == level);
    if sections.iter().filter(|section| has_criteria(lines(section))).count() < 2 {
        return Vec::new();
    }
    let word =
        |lines: &[MarkdownLine]| lines[0].numbering.as_ref().map(|it| it.word.clone()).filter(|word| !word.is_empty());
    let words: HashSet<String> =
        sections.iter().map(lines).filter(|lines| has_criteria(lines)).filter_map(word).collect();
    let is_work = |lines: &[MarkdownLine]| {
        let is_alike = has_boxes(lines) || word(lines).is_some_and(|word| words.contains(&word));
        has_criteria(lines) || (is_alike && !lines[0].is_never_work())
    };
    sections.retain(|section| is_work(lines(section)));
    sections
}

/// The boxes outside the `stories` that are stories too: those in a list of tasks, or in a phase that has none of the
/// `stories`. A box that only repeats a heading is not.
fn extra_tasks(plan: &Plan, stories: &Blocks) -> Blocks {
    let name_of = |block: &Range<usize>| {
        let label = plan.first_line(block).label();
        label.id_or_number().map_or(label.title, str::to_owned)
    };
    let names: HashSet<String> = stories.iter().map(name_of).collect();
    let lists = plan.file.blocks(|line| line.level().is_some() && is_one_of(&fold(line.text), EXTRA_LISTS));
    let mut phases = plan.file.sections_labelled("phase stage milestone");
    phases.retain(|phase| !holds_any(phase, stories));
    let is_extra = |item: &&Range<usize>| {
        let is_listed = is_inside(&lists, item.start) || is_inside(&phases, item.start);
        is_listed && !is_inside(stories, item.start) && !names.contains(&name_of(item))
    };
    plan.boxes.iter().filter(is_extra).cloned().collect()
}
