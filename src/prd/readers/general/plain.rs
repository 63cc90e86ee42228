//! A plan with neither boxes nor a clear series. Its stories are the headings or the items of a list of tasks.

use std::ops::Range;

use super::plan::{Blocks, Plan, is_titled, is_titled_specification};
use crate::prd::markdown::{LineKind, MarkdownLine, Topic};
use crate::prd::words;

/// Numbered sections that take less than this share of a file only explain one of its chapters.
const TICKET_SHARE: f64 = 0.35;

pub fn stories(plan: &Plan) -> Blocks {
    let is_plan = is_titled(plan.file, "plan tasks todo");
    // A document that says what to build has lists that look like tasks, but is one piece of work.
    let is_chapter = |line: &MarkdownLine| line.level().is_some() && line.numbering.is_some() && line.is_never_work();
    let is_specification = is_titled_specification(plan.file) || (!is_plan && plan.file.lines.iter().any(is_chapter));
    let is_most_of_file = |sections: &Blocks| !is_specification && plan.share_of(sections) > 0.6;
    let has_marks = |sections: &Blocks| sections.iter().any(|section| plan.file.has_own_mark(section.start));
    // Headings like `P0` and `P1` are priorities, which only group the tasks.
    let is_priority =
        |sections: &Blocks| plan.first_line(&sections[0]).numbering.as_ref().is_some_and(|it| it.word == "p");
    let mut series: Vec<&Blocks> = plan.series.iter().map(|series| &series.sections).collect();
    series.sort_by_key(|sections| is_priority(sections));
    let mut series = series.into_iter();
    let ways: [&dyn Fn() -> Option<Blocks>; 7] = [
        &|| with_status(plan),
        &|| series.clone().find(|sections| plan.are_alike(sections) && plan.share_of(sections) > TICKET_SHARE).cloned(),
        &|| listed_headings(plan).filter(|_| !is_specification),
        &|| listed_items(plan, Topic::Tasks).filter(|_| !is_specification),
        &|| series.clone().find(|sections| (is_plan && sections.len() > 1) || is_most_of_file(sections)).cloned(),
        &|| listed_items(plan, Topic::NextSteps).filter(|_| is_plan),
        &|| all_items(plan),
    ];
    let found = ways.iter().find_map(|way| way());
    found.or_else(|| series.find(|sections| has_marks(sections)).cloned()).unwrap_or_default()
}

/// The headings on the outermost level where at least half have a status.
fn with_status(plan: &Plan) -> Option<Blocks> {
    // "Completed ✓" names a list.
    let is_work = |line: &MarkdownLine| !(line.is_never_work() || line.names(Topic::Done));
    let on_level = |level| plan.file.blocks(|line| line.level() == Some(level) && is_work(line));
    (2..=6).map(on_level).find(|sections| {
        let with_status = sections.iter().filter(|section| plan.file.has_status((*section).clone())).count();
        with_status > 0 && with_status * 2 >= sections.len()
    })
}

/// The innermost headings below a heading like "Remaining work".
fn listed_headings(plan: &Plan) -> Option<Blocks> {
    let lines = &plan.file.lines;
    let is_heading = |line: &MarkdownLine| line.level().is_some();
    let is_listed = |line: &MarkdownLine| is_heading(line) && line.topic == Some(Topic::Tasks) && !line.names_topic;
    let body = |section: &Range<usize>| lines[section.start + 1..section.end].iter();
    let sections = (0..lines.len()).filter(|index| is_listed(&lines[*index])).map(|index| plan.file.block(index));
    let innermost: Blocks = sections.filter(|section| !body(section).any(is_heading)).collect();
    // A heading that goes on with a list only groups its items.
    let is_group = |section| {
        body(section).find(|line| line.kind != LineKind::Blank).is_some_and(|line| line.kind == LineKind::Item)
    };
    (innermost.len() > 1 && !innermost.iter().all(is_group)).then_some(innermost)
}

/// The outermost list items that have this topic, and those that are listed as done.
fn listed_items(plan: &Plan, topic: Topic) -> Option<Blocks> {
    let mut items =
        plan.file.blocks(|line| is_plain_item(line) && [Some(topic), Some(Topic::Done)].contains(&line.topic));
    let is_open = |item: &Range<usize>| plan.first_line(item).topic == Some(topic);
    let is_numbered = |item: &Range<usize>| plan.first_line(item).is_numbered_item();
    // Beside numbered steps, bullets are remarks.
    if items.iter().any(|item| is_open(item) && is_numbered(item)) {
        items.retain(|item| is_numbered(item) || !is_open(item));
    }
    // A file that lists only what was done is a report, and not a plan.
    items.iter().any(is_open).then_some(items)
}

/// Every outermost item, in a file that calls itself a list of things to do or has nothing else.
fn all_items(plan: &Plan) -> Option<Blocks> {
    let items = plan.file.blocks(|line| is_plain_item(line) && !line.is_never_work());
    let headings: Blocks = (0..plan.file.lines.len())
        .filter(|index| plan.file.lines[*index].level().is_some())
        .map(|it| it..it + 1)
        .collect();
    let share = plan.share_of(&items);
    let has_list_title = is_titled(plan.file, "todo todos tasks roadmap backlog tareas tarefas tâches aufgaben задачи");
    // A file with several headings is more often a document, so it may have less other text.
    let least_share = if headings.len() < 3 { 0.85 } else { 0.9 };
    let has_little_else = share + plan.share_of(&headings) > least_share;
    let is_list = (has_list_title && share > 0.5) || (has_little_else && !is_titled_specification(plan.file));
    (is_list && !items.is_empty()).then_some(items)
}

fn is_plain_item(line: &MarkdownLine) -> bool {
    line.kind == LineKind::Item && !words::is_nothing(line.text)
}
