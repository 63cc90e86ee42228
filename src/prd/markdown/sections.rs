//! Decides which lines belong to which story. Stories are headings, boxes or, without either, plain list items.

use std::collections::HashSet;
use std::ops::Range;

use super::outline::{LineKind, MarkdownLine, item_end, section_end};
use super::{headings, label, status};
use crate::prd::error::Diagnostic;
use crate::prd::words::{self, fold, is_one_of};

/// Headings of lists of tasks.
const TASK_LISTS: &str = "tasks todo todos backlog bugs remaining remainingtasks othertasks extratasks followups";
/// More such headings, which count only in a file without boxes or story headings.
const PLAIN_TASK_LISTS: &str =
    "prioritizedtasks remainingwork nextsteps inprogress highpriority mediumpriority lowpriority";
/// Headings of the parts of a PRD that hold for all of its stories.
const DOCUMENT_PARTS: &str = "nongoals nongoalsoutofscope outofscope requirements functionalrequirements \
    nonfunctionalrequirements constraints technicalconsiderations designconsiderations successmetrics openquestions";
const DONE_LISTS: &str = "done completed finished completedtasks completedwork completeditems recentlycompleted";

/// The lines of each story, in file order. A story starts with its heading or its list item.
pub fn stories(lines: &[MarkdownLine], warnings: &mut Vec<Diagnostic>) -> Vec<Range<usize>> {
    let mut stories = story_ranges(lines, warnings);
    // A section without tasks, such as "Non-goals", is no heading any more. It still ends the story before it.
    for story in &mut stories {
        let Some(level) = lines[story.start].level() else { continue };
        let ends = |line: &MarkdownLine| {
            line.kind == LineKind::Ignored && matches!(line.written_kind, LineKind::Heading(other) if other <= level)
        };
        story.end = (story.start + 1..story.end).find(|index| ends(&lines[*index])).unwrap_or(story.end);
    }
    if let [earlier @ .., last] = stories.as_mut_slice() {
        last.end = start_of_closing_parts(lines, earlier, last).unwrap_or(last.end);
    }
    stories
}

/// Where a part such as "Non-goals" begins inside the last story. It is the whole document's if no earlier story has
/// such a part, and if it has no box or status that belongs to the story.
fn start_of_closing_parts(lines: &[MarkdownLine], earlier: &[Range<usize>], last: &Range<usize>) -> Option<usize> {
    let opens_part = |line: &MarkdownLine| {
        let kind = if line.kind == LineKind::Ignored { line.written_kind } else { line.kind };
        let is_label = matches!(kind, LineKind::Heading(_) | LineKind::Prose) && line.indent == 0;
        is_label && is_one_of(&fold(line.text), DOCUMENT_PARTS)
    };
    if earlier.is_empty() || earlier.iter().any(|story| lines[story.clone()].iter().any(opens_part)) {
        return None;
    }
    let start = (last.start + 1..last.end).find(|index| opens_part(&lines[*index]))?;
    lines[start..last.end].iter().all(|line| line.checkbox.is_none() && !status::is_field(line)).then_some(start)
}

fn story_ranges(lines: &[MarkdownLine], warnings: &mut Vec<Diagnostic>) -> Vec<Range<usize>> {
    let boxes = checklist(lines);
    let mut stories = headings::story_sections(lines, boxes.is_empty());
    if stories.is_empty() {
        return if boxes.is_empty() { plain_items(lines) } else { boxes };
    }
    let is_in_story = |item: &Range<usize>| {
        let earlier = stories.partition_point(|story| story.start <= item.start);
        earlier > 0 && stories[earlier - 1].contains(&item.start)
    };
    let outside: Vec<Range<usize>> = boxes.iter().filter(|item| !is_in_story(item)).cloned().collect();
    // If only one heading looks like a story and most boxes are outside it, the file is a checklist.
    if stories.len() == 1 && outside.len() * 2 > boxes.len() {
        return boxes;
    }
    let extra = extra_tasks(lines, &stories, outside, warnings);
    stories.extend(extra);
    stories.sort_by_key(|story| story.start);
    stories
}

/// In a file whose stories are headings, the `boxes` outside them that are stories too: those in a list of tasks,
/// unless they only repeat a heading. A section with other open boxes gets one warning.
fn extra_tasks(
    lines: &[MarkdownLine],
    stories: &[Range<usize>],
    boxes: Vec<Range<usize>>,
    warnings: &mut Vec<Diagnostic>,
) -> Vec<Range<usize>> {
    let story_names: HashSet<String> = stories.iter().map(|story| name_of(&lines[story.start])).collect();
    let mut tasks = Vec::new();
    let mut in_task_list = false;
    let mut has_warned = false;
    let mut position = 0;
    for item in boxes {
        if let Some(heading) = (position..item.start).rfind(|index| lines[*index].level().is_some()) {
            in_task_list = opens_task_list(lines, heading, stories);
            has_warned = false;
        }
        position = item.start;
        let line = &lines[item.start];
        if in_task_list && !story_names.contains(&name_of(line)) {
            tasks.push(item);
        } else if !has_warned && line.has_open_box() {
            has_warned = true;
            let cause = "the stories of this file are headings, so the boxes here are not tasks";
            warnings.push(Diagnostic::at(line.start, cause, "if they are work, put them under a heading `Tasks`"));
        }
    }
    tasks
}

/// The line's id, else its number, else its title.
fn name_of(line: &MarkdownLine) -> String {
    let label = label::of(line.text);
    label.id_or_number().map_or(label.title, str::to_owned)
}

/// Whether the heading at `index` is named like a list of tasks, or is a phase that has none of `stories` in it.
fn opens_task_list(lines: &[MarkdownLine], index: usize, stories: &[Range<usize>]) -> bool {
    let title = lines[index].text;
    let is_phase = label::of(title).family.is_some_and(|family| is_one_of(&family, "phase stage milestone"));
    let stories_before = |line: usize| stories.partition_point(|story| story.start < line);
    let has_stories = stories_before(index) < stories_before(section_end(lines, index));
    (is_phase && !has_stories) || is_one_of(&fold(title), TASK_LISTS)
}

/// For each line, whether it is in a section whose folded title `matches`. The file's title does not count.
fn in_section(lines: &[MarkdownLine], matches: impl Fn(&str) -> bool) -> Vec<bool> {
    let mut inside = Vec::with_capacity(lines.len());
    // The level of the matching heading whose section the current line is in.
    let mut section_level = None;
    for line in lines {
        if line.level().is_some_and(|level| section_level.is_some_and(|section| level <= section)) {
            section_level = None;
        }
        inside.push(section_level.is_some());
        if section_level.is_none()
            && let Some(level) = line.level()
            && level > 1
            && matches(&fold(line.text))
        {
            section_level = Some(level);
        }
    }
    inside
}

/// For each line, whether it is below a heading like "Completed".
pub fn in_done_section(lines: &[MarkdownLine]) -> Vec<bool> {
    in_section(lines, |title| is_one_of(title, DONE_LISTS))
}

/// In a plan without boxes or story headings, the outermost list items below headings like "Remaining tasks".
fn plain_items(lines: &[MarkdownLine]) -> Vec<Range<usize>> {
    let open = in_section(lines, |title| is_one_of(title, TASK_LISTS) || is_one_of(title, PLAIN_TASK_LISTS));
    let done = in_done_section(lines);
    let mut items: Vec<Range<usize>> = Vec::new();
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        let is_task = line.kind == LineKind::Item && (open[index] || done[index]) && !words::is_nothing(line.text);
        if is_task {
            let end = item_end(lines, index);
            items.push(index..end);
            index = end;
        } else {
            index += 1;
        }
    }
    // A file that lists only what was done is a report, and not a plan.
    if items.iter().any(|item| open[item.start]) { items } else { Vec::new() }
}

/// The outermost boxes, each with the lines that belong to it. `2.1` belongs to `2.` even without indentation.
fn checklist(lines: &[MarkdownLine]) -> Vec<Range<usize>> {
    let mut items: Vec<Range<usize>> = Vec::new();
    let mut parent_number = None;
    let mut index = 0;
    while let Some(line) = lines.get(index) {
        if line.level().is_some() {
            parent_number = None;
        }
        if !line.is_box_item() {
            index += 1;
            continue;
        }
        let end = item_end(lines, index);
        let number = label::of(line.text).number;
        let is_subtask = number.zip(parent_number).is_some_and(|(number, parent)| is_subtask_number(number, parent));
        match items.last_mut() {
            Some(parent) if is_subtask => parent.end = end,
            _ => {
                items.push(index..end);
                parent_number = number.map(|number| number.trim_end_matches(".0"));
            }
        }
        index = end;
    }
    items
}

fn is_subtask_number(number: &str, parent: &str) -> bool {
    number.strip_prefix(parent).is_some_and(|rest| rest.starts_with('.'))
}
