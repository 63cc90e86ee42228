//! Finds the stories of a Markdown file as the first release did, for a PRD that it had started.
//!
//! These rules must not change, or such a PRD would get other stories in the middle of its work.

use std::collections::HashSet;
use std::ops::Range;

use super::Reading;
use crate::prd::markdown::{LineKind, Markdown, MarkdownLine, Topic};
use crate::prd::words::{self, fold, is_one_of};

const GROUP_LABELS: &str = "feature step phase stage milestone item issue";
const CHAPTERS: &str = "overview introduction summary background context goals nongoals scope requirements \
    architecture risks notes references openquestions problem problemstatement constraints successmetrics";
const TASK_LISTS: &str = "tasks todo todos backlog bugs remaining remainingtasks othertasks extratasks followups";
const PLAIN_LISTS: &str = "prioritizedtasks remainingwork nextsteps inprogress highpriority mediumpriority lowpriority";

struct Section {
    lines: Range<usize>,
    level: usize,
    family: Option<String>,
    title: String,
    has_own_box: bool,
    has_boxes: bool,
    has_status: bool,
    has_criteria: bool,
    is_numbered: bool,
    is_chapter: bool,
}

pub fn read(file: &Markdown) -> Reading {
    if !file.is_v1() {
        return None;
    }
    let stories = stories(file);
    (!stories.is_empty()).then(|| file.read_stories(stories))
}

fn stories(file: &Markdown) -> Vec<Range<usize>> {
    let boxes = checklist(file);
    let mut stories = story_headings(file, boxes.is_empty());
    if stories.is_empty() && boxes.is_empty() {
        return plain_items(file);
    }
    let story_lines: HashSet<usize> = stories.iter().flat_map(Range::clone).collect();
    let outside: Vec<&Range<usize>> = boxes.iter().filter(|item| !story_lines.contains(&item.start)).collect();
    if stories.is_empty() || (stories.len() == 1 && outside.len() * 2 > boxes.len()) {
        return boxes;
    }
    let name = |block: &Range<usize>| {
        let label = file.lines[block.start].label();
        label.id_or_number().map_or(label.title, str::to_owned)
    };
    let names: HashSet<String> = stories.iter().map(name).collect();
    let is_task_list = |index: &usize| {
        let heading = &file.lines[*index];
        let is_phase = heading.label().family.is_some_and(|family| is_one_of(&family, "phase stage milestone"));
        (is_phase && !file.block(*index).any(|line| story_lines.contains(&line)))
            || is_one_of(&fold(heading.text), TASK_LISTS)
    };
    let headings: Vec<usize> = (0..file.lines.len()).filter(|index| file.lines[*index].level().is_some()).collect();
    let lists: HashSet<usize> = headings.iter().copied().filter(is_task_list).collect();
    let is_extra = |item: &&Range<usize>| {
        let above = &headings[..headings.partition_point(|heading| *heading < item.start)];
        above.last().is_some_and(|heading| lists.contains(heading)) && !names.contains(&name(item))
    };
    stories.extend(outside.into_iter().filter(is_extra).cloned());
    stories.sort_by_key(|story| story.start);
    stories
}

/// The outermost boxes. `2.1` belongs to a `2.` or a `2.0` above it.
fn checklist(file: &Markdown) -> Vec<Range<usize>> {
    let mut items = file.blocks(MarkdownLine::is_box_item);
    items.dedup_by(|item, parent| {
        let number = |block: &Range<usize>| file.lines[block.start].label().number;
        let rest =
            number(item).zip(number(parent)).and_then(|(own, stem)| own.strip_prefix(stem.trim_end_matches(".0")));
        let is_part = rest.is_some_and(|rest| rest.starts_with('.'))
            && file.lines[parent.end..item.start].iter().all(|line| line.level().is_none());
        if is_part {
            parent.end = item.end;
        }
        is_part
    });
    items
}

/// The outermost list items below headings like "Remaining tasks" and "Completed".
fn plain_items(file: &Markdown) -> Vec<Range<usize>> {
    let is_list = |name: &str| is_one_of(name, TASK_LISTS) || is_one_of(name, PLAIN_LISTS);
    let lists = file.blocks(|line| line.level() > Some(1) && is_list(&fold(line.text)));
    let open: HashSet<usize> = lists.into_iter().flatten().collect();
    let mut items = file.blocks(|line| line.kind == LineKind::Item && !words::is_nothing(line.text));
    items.retain(|item| open.contains(&item.start) || file.lines[item.start].topic == Some(Topic::Done));
    if items.iter().any(|item| open.contains(&item.start)) { items } else { Vec::new() }
}

fn section(file: &Markdown, index: usize) -> Option<Section> {
    let heading = &file.lines[index];
    let level = heading.level()?;
    let lines = file.block(index);
    let (family, title) = file.label_without_status(index);
    let body = &file.lines[index + 1..lines.end];
    let own_end = body.iter().position(|line| line.level().is_some()).map_or(body.len(), |subheading| subheading + 1);
    let mut before_boxes = body[..own_end].iter().take_while(|line| !line.is_box_item());
    Some(Section {
        level,
        has_own_box: heading.checkbox.is_some(),
        has_boxes: file.lines[lines.clone()].iter().any(|line| line.checkbox.is_some()),
        has_status: file.has_status(lines.clone()) || file.has_own_mark(index),
        has_criteria: level > 1 && before_boxes.any(MarkdownLine::opens_criteria),
        is_numbered: family.as_ref().is_some_and(|family| family.is_empty() || is_one_of(family, GROUP_LABELS)),
        is_chapter: is_one_of(&fold(&title), CHAPTERS) && !file.has_task_line(lines.clone()),
        lines,
        family,
        title,
    })
}

fn story_headings(file: &Markdown, has_no_boxes: bool) -> Vec<Range<usize>> {
    let mut sections: Vec<Section> = (0..file.lines.len()).filter_map(|index| section(file, index)).collect();
    let is_plan = sections.first().is_some_and(|first| {
        first.title.split(|c: char| !c.is_alphabetic()).any(|word| is_one_of(&fold(word), "plan tasks todo"))
    });
    if sections.first().is_some_and(|first| first.level == 1 && first.lines.end == file.lines.len()) {
        sections.remove(0);
    }
    let mut chosen = labelled(&sections, has_no_boxes);
    if chosen.is_empty() {
        chosen = peers(&sections, |it| it.has_criteria, |it| it.has_boxes || it.has_criteria);
        if chosen.iter().filter(|it| it.has_criteria).count() < 2 {
            chosen = numbered(&sections, has_no_boxes && is_plan);
        }
    }
    if chosen.is_empty() && has_no_boxes {
        chosen = peers(&sections, |it| it.has_status, |it| !it.is_chapter);
    }
    chosen.dedup_by(|inner, outer| outer.lines.contains(&inner.lines.start));
    chosen.into_iter().map(|section| section.lines.clone()).collect()
}

fn labelled(sections: &[Section], has_no_boxes: bool) -> Vec<&Section> {
    let marked = sections.iter().filter(|it| !it.is_numbered && (it.has_boxes || it.has_status));
    let mut families: HashSet<&str> = marked.filter_map(|it| it.family.as_deref()).collect();
    if has_no_boxes {
        families.extend(["us", "userstory", "story", "task", "t", "ticket"]);
    }
    let is_story = |it: &Section| it.has_own_box || it.family.as_deref().is_some_and(|name| families.contains(name));
    let level = sections.iter().find(|it| is_story(it)).map(|first| first.level);
    let is_unlabelled = |it: &Section| Some(it.level) == level && it.family.is_none() && it.has_criteria;
    sections.iter().filter(|it| is_story(it) || is_unlabelled(it)).collect()
}

fn numbered(sections: &[Section], is_plan: bool) -> Vec<&Section> {
    let is_work = |it: &Section| it.is_numbered && !it.is_chapter;
    let marked = peers(sections, |it| is_work(it) && it.has_status, is_work);
    let marked_in_words = marked.iter().filter(|it| it.has_status && !it.has_boxes).count();
    if marked_in_words > sections.iter().filter(|it| it.has_boxes).count() {
        return marked;
    }
    let has_chapters = sections.iter().any(|it| it.is_numbered && it.is_chapter);
    if is_plan && !has_chapters { peers(sections, is_work, is_work) } else { Vec::new() }
}

/// The sections that `fit`, on the outermost level where one has the `sign`.
fn peers(sections: &[Section], sign: impl Fn(&Section) -> bool, fit: impl Fn(&Section) -> bool) -> Vec<&Section> {
    let level = sections.iter().filter(|it| sign(it)).map(|it| it.level).min();
    sections.iter().filter(|it| Some(it.level) == level && fit(it)).collect()
}
