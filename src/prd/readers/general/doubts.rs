//! The warnings that a reading is a guess. Each names the lines, and says how to settle it.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use super::plan::{Blocks, Plan, Series, holds_any, is_inside};
use super::{progress, table};
use crate::prd::error::Diagnostic;
use crate::prd::markdown::{LineKind, MarkdownLine, Topic};
use crate::prd::parsed::ParsedStory;
use crate::prd::words::{self, TICKS};

/// What the stories were found by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Labels,
    Table,
    Series,
    Boxes,
    Plain,
    Criteria,
}

/// Why some lines are in doubt.
#[derive(Clone, Copy)]
enum Doubt {
    SetAside,
    MaybeNoWork,
    MaybeGroup,
    MaybeStory,
    Unmarked,
}

pub fn about(plan: &Plan, basis: Basis, stories: &Blocks, parsed: &[ParsedStory]) -> Vec<Diagnostic> {
    let left = |blocks: &Blocks| -> Blocks {
        blocks.iter().filter(|block| !is_inside(stories, block.start) && !holds_any(block, stories)).cloned().collect()
    };
    let mut doubts = vec![(Doubt::SetAside, left(&plan.boxes)), (Doubt::SetAside, left(&future_steps(plan)))];
    // Boxes in headings settle what the stories are, so only other boxes can compete.
    let is_settled = basis == Basis::Labels && stories.iter().all(|story| plan.first_line(story).checkbox.is_some());
    if !is_settled {
        let level = |blocks: &Blocks| plan.first_line(&blocks[0]).level();
        let is_rival = |series: &&Series| {
            let is_sibling = basis == Basis::Plain && level(&series.sections) == level(stories);
            series.is_work || is_sibling || left(&series.sections).len() < series.sections.len()
        };
        doubts.extend(plan.series.iter().filter(is_rival).map(|series| (Doubt::SetAside, left(&series.sections))));
        doubts.push((Doubt::SetAside, left(&status_rows(plan, basis))));
        doubts.push((Doubt::SetAside, left(&table::lines(&plan.rows))));
        doubts.push((Doubt::SetAside, left(&plain_tasks(plan, basis))));
    }
    match basis {
        Basis::Labels if !is_settled => {
            // Each phase may count its own tasks.
            let repeated = repeats(plan, stories).into_iter().filter(|story| !plan.is_in_phase(story)).collect();
            doubts.extend([(Doubt::MaybeGroup, unsure_labels(plan, stories)), (Doubt::MaybeNoWork, repeated)]);
        }
        Basis::Series => doubts.extend([
            (Doubt::MaybeNoWork, repeats(plan, stories)),
            (Doubt::MaybeNoWork, only_supporting(plan, stories)),
            (Doubt::MaybeGroup, unsure_labels(plan, stories)),
            (Doubt::MaybeGroup, lone_lists(plan, stories)),
            (Doubt::MaybeGroup, marked_only_inside(plan, stories)),
            (Doubt::SetAside, larger_siblings(plan, stories)),
        ]),
        Basis::Boxes => doubts.extend([
            (Doubt::SetAside, among_stories(plan, stories)),
            (Doubt::SetAside, left(&plan.file.checklist(|line| line.topic == Some(Topic::Background)))),
            (Doubt::MaybeNoWork, unsure_boxes(plan, stories)),
            (Doubt::MaybeStory, marked_parents(plan, stories)),
        ]),
        Basis::Plain
            if stories.iter().filter(|story| plan.file.has_status((*story).clone())).count() * 2 < stories.len() =>
        {
            doubts.push((Doubt::Unmarked, stories.clone()));
        }
        Basis::Table => doubts.extend([
            (Doubt::MaybeNoWork, unsure_rows(plan, stories)),
            (Doubt::MaybeNoWork, table::unlike_the_first(plan)),
        ]),
        Basis::Criteria => doubts.push((Doubt::MaybeNoWork, stories.clone())),
        Basis::Labels | Basis::Plain => {}
    }
    let is_all_done = parsed.iter().all(|parsed| parsed.story.passes || parsed.dropped);
    // Such a file is archived without an agent's run, so any sign of open work is enough to stop that.
    if is_all_done && doubts.iter().all(|(_, blocks)| blocks.is_empty()) {
        doubts.push((Doubt::SetAside, left(&maybe_open(plan, stories))));
        let is_symbol =
            |story: &&Range<usize>| plan.first_line(story).checkbox.as_ref().is_some_and(|it| it.is_symbol());
        doubts.push((Doubt::MaybeNoWork, stories.iter().filter(is_symbol).cloned().collect()));
    }
    let warnings = doubts.iter().filter_map(|(doubt, blocks)| explain(plan, *doubt, blocks, stories));
    warnings.chain(progress::doubt(plan, parsed)).collect()
}

fn explain(plan: &Plan, doubt: Doubt, blocks: &Blocks, stories: &Blocks) -> Option<Diagnostic> {
    const ADD_BOXES: &str = "write `[ ]` before the title of each story, as in `## [ ] Title` or `- [ ] Title`";
    const MOVE: &str = "move work to boxes under a heading `Tasks`, and anything else under a heading `Notes`";
    let first = plan.first_line(blocks.first()?);
    let (one, many) = match first.kind {
        _ if first.is_box_item() => ("box", "boxes"),
        LineKind::Heading(_) => ("heading", "headings"),
        LineKind::Item => ("item", "items"),
        _ => ("row", "rows"),
    };
    let (noun, verb) = if blocks.len() == 1 { (one, "is") } else { (many, "are") };
    let (effect, hint) = match doubt {
        Doubt::SetAside => (format!("set aside, and the stories start on {}", lines_of(stories)), MOVE),
        Doubt::MaybeNoWork => ("read as work, but may be only notes or checks".to_owned(), MOVE),
        Doubt::MaybeGroup => ("read as work, but may only group the tasks below".to_owned(), ADD_BOXES),
        Doubt::MaybeStory => ("not read as work, but the boxes below are".to_owned(), ADD_BOXES),
        Doubt::Unmarked => ("read as work, although nothing marks a task there".to_owned(), ADD_BOXES),
    };
    Some(Diagnostic::guess(first.start, &format!("the {noun} on {} {verb} {effect}", lines_of(blocks)), hint))
}

/// For example, "lines 12 to 30".
fn lines_of(blocks: &[Range<usize>]) -> String {
    match blocks {
        [first, .., last] => format!("lines {} to {}", first.start + 1, last.start + 1),
        _ => format!("line {}", blocks.first().map_or(1, |only| only.start + 1)),
    }
}

/// The rows of tables that say of something that it is done. Beside rows that are stories, those that say that it is
/// open count too, and so do rows that have lost their table.
fn status_rows(plan: &Plan, basis: Basis) -> Blocks {
    let is_status = |cell: &str| {
        let word = words::fold(cell);
        words::is_one_of(&word, "done complete completed")
            || (basis == Basis::Table && word.len() > 3 && words::is_done(&word).is_some())
    };
    let lines = &plan.file.lines;
    let is_row = |line: &MarkdownLine| line.is_prose() && line.text.starts_with('|');
    let is_rule = |line: &MarkdownLine| line.text.contains('-') && line.text.chars().all(|c| "|-: ".contains(c));
    let is_header = |index: usize| lines.get(index + 1).is_some_and(is_rule);
    let is_stray = |index: usize| basis == Basis::Table && (index == 0 || !is_row(&lines[index - 1]));
    let mut rows = (0..lines.len()).filter(|index| is_row(&lines[*index])).collect::<Vec<usize>>();
    rows.retain(|row| is_stray(*row) || lines[*row].text.split('|').any(is_status));
    rows.into_iter().filter(|row| !is_header(*row) && !lines[*row].is_never_work()).map(|row| row..row + 1).collect()
}

/// The rows of a table that is a small part of its file, and that neither a heading like "Tasks" nor a phase explains.
fn unsure_rows(plan: &Plan, stories: &Blocks) -> Blocks {
    let has_sign = |row: &Range<usize>| plan.first_line(row).topic == Some(Topic::Tasks) || plan.is_in_phase(row);
    if stories.iter().any(has_sign) || plan.share_of(stories) > 0.5 { Vec::new() } else { stories.clone() }
}

/// The boxes that a heading has set aside between the first story and the end of the last one's phase.
fn among_stories(plan: &Plan, stories: &Blocks) -> Blocks {
    let (Some(first), Some(last)) = (stories.first(), stories.last()) else { return Vec::new() };
    let phases = plan.series.iter().flat_map(|series| &series.sections).filter(|section| section.contains(&last.start));
    let end = phases.map(|phase| phase.end).max().unwrap_or(last.end);
    let mut boxes = plan.file.checklist(|line| line.is_never_work() && line.topic != Some(Topic::Notes));
    boxes.retain(|item| (first.start..end).contains(&item.start) && !is_inside(stories, item.start));
    // Criteria that follow several lists of tasks, under the same words each time, are sure.
    let name = |line: &MarkdownLine| words::fold(line.text).replace(char::is_numeric, "");
    let mut counts: HashMap<String, usize> = HashMap::new();
    for heading in plan.file.lines.iter().filter(|line| line.names(Topic::Criteria)) {
        *counts.entry(name(heading)).or_default() += 1;
    }
    boxes.retain(|item| plan.heading_of(plan.first_line(item)).is_none_or(|it| counts.get(&name(it)) <= Some(&1)));
    boxes
}

/// The stories that may be advice or checks. A box under an unknown heading is sure only if it has the signs of work
/// that other boxes have: a phase around it, a number, or a heading like "Tasks".
fn unsure_boxes(plan: &Plan, stories: &Blocks) -> Blocks {
    let has_sign = |item: &Range<usize>| {
        let line = plan.first_line(item);
        plan.is_in_phase(item) || line.number().is_some() || line.topic == Some(Topic::Tasks)
    };
    let needs_sign = plan.is_document() || stories.iter().any(has_sign);
    let is_unsure = |item: &&Range<usize>| match plan.first_line(item).topic {
        None => needs_sign && !has_sign(item),
        Some(Topic::Tasks | Topic::NextSteps | Topic::Done) => false,
        Some(_) => true,
    };
    stories.iter().filter(is_unsure).cloned().collect()
}

/// Items without a box that have a tick or a label like "Phase 1" of their own, and stories below them.
fn marked_parents(plan: &Plan, stories: &Blocks) -> Blocks {
    let has_label = |line: &MarkdownLine| line.numbering.as_ref().is_some_and(|it| !it.word.is_empty());
    let is_marked = |line: &MarkdownLine| {
        line.kind == LineKind::Item && line.checkbox.is_none() && (line.text.starts_with(TICKS) || has_label(line))
    };
    plan.file.blocks(is_marked).into_iter().filter(|item| holds_any(item, stories)).collect()
}

/// The items without a box in a list of tasks, or next to a box.
fn plain_tasks(plan: &Plan, basis: Basis) -> Blocks {
    let items = plan.file.blocks(|line| line.kind == LineKind::Item);
    let is_box = |item: &Range<usize>| plan.first_line(item).checkbox.is_some();
    let is_listed = |line: &MarkdownLine| {
        let is_step = basis == Basis::Boxes && line.is_numbered_item();
        line.topic == Some(Topic::Tasks) && (is_step || plan.heading_of(line).is_some_and(|it| it.names_topic))
    };
    let mut found = Vec::new();
    for list in items.chunk_by(|above, below| above.end == below.start) {
        let has_work = list.iter().any(|item| is_box(item) && is_inside(&plan.boxes, item.start));
        let is_task = |line: &MarkdownLine| (has_work || is_listed(line)) && !words::is_nothing(line.text);
        found.extend(list.iter().filter(|item| !is_box(item) && is_task(plan.first_line(item))).cloned());
    }
    found
}

/// Headings like "Phase 4: Future-proofing", which only their title sets aside.
fn future_steps(plan: &Plan) -> Blocks {
    plan.file.blocks(|line| {
        let has_title = line.numbering.as_ref().is_some_and(|it| !it.word.is_empty() && !it.title.contains('('));
        has_title && line.level().is_some() && line.names(Topic::Future)
    })
}

/// The open boxes, and the plain items and headings after the first story that nothing explains.
fn maybe_open(plan: &Plan, stories: &Blocks) -> Blocks {
    let Some(first) = stories.first().map(|story| plan.first_line(story)) else { return Vec::new() };
    plan.file.blocks(|line| {
        let is_plain_item = line.kind == LineKind::Item && line.checkbox.is_none() && !words::is_nothing(line.text);
        let is_sibling = line.level().is_some() && line.level() == first.level();
        match line.topic {
            Some(Topic::Notes | Topic::Manual) => false,
            _ if line.has_open_box() => true,
            None | Some(Topic::Tasks | Topic::NextSteps) => line.start > first.start && (is_plain_item || is_sibling),
            Some(_) => false,
        }
    })
}

/// The headings like `S1` or `P0`, which may be sprints or priorities, if they have a list below them.
fn unsure_labels(plan: &Plan, stories: &Blocks) -> Blocks {
    let is_unsure = |story: &&Range<usize>| {
        let has_letter =
            plan.first_line(story).numbering.as_ref().is_some_and(|it| matches!(it.word.as_str(), "s" | "p"));
        has_letter && plan.file.lines[(*story).clone()].iter().any(|line| line.kind == LineKind::Item)
    };
    stories.iter().filter(is_unsure).cloned().collect()
}

/// The headings that have the same number as an earlier one, as "Stage 1 results" has.
fn repeats(plan: &Plan, stories: &Blocks) -> Blocks {
    let mut seen = HashSet::new();
    let name = |story: &Range<usize>| plan.first_line(story).numbering.as_ref().map(|it| (&it.word, it.number));
    stories.iter().filter(|story| name(story).is_some_and(|name| !seen.insert(name))).cloned().collect()
}

/// The sections, if they start under a heading like "Rollout".
fn only_supporting(plan: &Plan, stories: &Blocks) -> Blocks {
    let is_parent =
        |line: &&MarkdownLine| line.level().is_some() && line.level() < plan.first_line(&stories[0]).level();
    let parent = plan.file.lines[..stories[0].start].iter().rfind(is_parent);
    if parent.is_some_and(|it| it.topic == Some(Topic::Supporting)) { stories.clone() } else { Vec::new() }
}

/// The sections that have boxes, if others have none.
fn lone_lists(plan: &Plan, stories: &Blocks) -> Blocks {
    let with_boxes: Blocks = stories.iter().filter(|story| holds_any(story, &plan.boxes)).cloned().collect();
    if with_boxes.len() < stories.len() { with_boxes } else { Vec::new() }
}

/// The sections that have no status, although a heading inside them has one.
fn marked_only_inside(plan: &Plan, stories: &Blocks) -> Blocks {
    let has_status =
        |index: usize| plan.file.lines[index].level().is_some() && plan.file.has_status(plan.file.block(index));
    stories.iter().filter(|story| !has_status(story.start) && (*story).clone().any(has_status)).cloned().collect()
}

/// The unnumbered sections that follow the stories on their level, if they are a larger part of the file.
fn larger_siblings(plan: &Plan, stories: &Blocks) -> Blocks {
    let Some(first) = stories.first().map(|story| plan.first_line(story)) else { return Vec::new() };
    let mut siblings =
        plan.file.blocks(|line| line.level() == first.level() && line.start > first.start && line.topic.is_none());
    siblings.retain(|section| !is_inside(stories, section.start));
    if plan.share_of(&siblings) > plan.share_of(stories) { siblings } else { Vec::new() }
}
