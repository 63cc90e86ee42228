//! A plan without boxes. Its stories are a series of headings, or the headings or items of a list of tasks.

use std::ops::Range;

use super::series::{self, Series};
use super::{Choice, doubts};
use crate::prd::markdown::{LineKind, Markdown, MarkdownLine, Topic};
use crate::prd::words::{self, fold, is_one_of};

pub fn choose(file: &Markdown, all_series: &[Series]) -> Option<Choice> {
    let is_plan = is_titled(file, "plan tasks todo");
    let work = all_series.first().filter(|series| series.is_work && (series.sections.len() > 1));
    if let Some(series) = work {
        return Some(Choice { stories: series::stories(file, series), doubts: Vec::new() });
    }
    let numbered = || all_series.first().filter(|_| is_plan).map(|series| series::stories(file, series));
    let stories = with_status(file)
        .or_else(|| listed_headings(file))
        .or_else(|| listed_items(file, Topic::Tasks))
        .or_else(numbered)
        .or_else(|| listed_items(file, Topic::NextSteps).filter(|_| is_plan))
        .or_else(|| all_items(file))?;
    let has_marks = stories.iter().any(|story| file.has_status(story.clone()));
    let doubts = if has_marks { Vec::new() } else { vec![doubts::no_marks(file, &stories)] };
    Some(Choice { stories, doubts })
}

fn is_titled(file: &Markdown, words: &str) -> bool {
    file.title()
        .is_some_and(|title| title.split(|c: char| !c.is_alphabetic()).any(|word| is_one_of(&fold(word), words)))
}

fn unless_empty(stories: Vec<Range<usize>>) -> Option<Vec<Range<usize>>> {
    (!stories.is_empty()).then_some(stories)
}

/// The headings on the outermost level where several have a status.
fn with_status(file: &Markdown) -> Option<Vec<Range<usize>>> {
    let is_work = |line: &MarkdownLine| !line.topic.is_some_and(Topic::is_never_work);
    let on_level = |level| file.blocks(|line| line.level() == Some(level) && is_work(line));
    (2..=6).map(on_level).find(|sections| {
        sections.iter().filter(|section| file.has_status((*section).clone())).count() * 2 > sections.len().max(2) - 1
    })
}

/// The innermost headings below a heading like "Remaining work".
fn listed_headings(file: &Markdown) -> Option<Vec<Range<usize>>> {
    let is_heading = |line: &MarkdownLine| line.level().is_some();
    let is_listed = |line: &MarkdownLine| is_heading(line) && line.topic == Some(Topic::Tasks) && !line.names_topic;
    let is_item = |line: &MarkdownLine| line.is_numbered_item() && line.indent == 0;
    let sections = (0..file.lines.len()).filter(|index| is_listed(&file.lines[*index])).map(|index| file.block(index));
    let leaves: Vec<Range<usize>> =
        sections.filter(|section| !file.lines[section.clone()][1..].iter().any(is_heading)).collect();
    // Headings that hold only a list are groups of its items.
    let is_group = |section: &Range<usize>| {
        file.lines[section.clone()][1..]
            .iter()
            .find(|line| line.kind != LineKind::Blank)
            .is_some_and(|line| is_item(line) || line.kind == LineKind::Item)
    };
    Some(leaves).filter(|leaves| leaves.len() > 1 && !leaves.iter().all(is_group))
}

/// The outermost list items that have this topic, and those that are listed as done.
fn listed_items(file: &Markdown, topic: Topic) -> Option<Vec<Range<usize>>> {
    let is_task = |line: &MarkdownLine| {
        line.kind == LineKind::Item
            && [Some(topic), Some(Topic::Done)].contains(&line.topic)
            && !words::is_nothing(line.text)
    };
    let mut items = file.blocks(is_task);
    if items.iter().any(|item| file.lines[item.start].is_numbered_item() && file.lines[item.start].topic == Some(topic))
    {
        items.retain(|item| file.lines[item.start].is_numbered_item() || file.lines[item.start].topic != Some(topic));
    }
    // A file that lists only what was done is a report, and not a plan.
    items.iter().any(|item| file.lines[item.start].topic == Some(topic)).then_some(items)
}

/// Every outermost item, in a file that calls itself a list of things to do.
fn all_items(file: &Markdown) -> Option<Vec<Range<usize>>> {
    let is_list = is_titled(file, "todo todos tasks roadmap backlog");
    unless_empty(
        file.blocks(|line| is_list && line.kind == LineKind::Item && !line.topic.is_some_and(Topic::is_never_work)),
    )
}
