//! The warnings that a reading is a guess. Each names the lines, and says how to settle it.

use std::collections::HashSet;
use std::ops::Range;

use super::checklist::CHECKLIST_SHARE;
use super::plan::{Blocks, Plan, holds_any, is_inside};
use crate::prd::error::Diagnostic;
use crate::prd::markdown::{LineKind, MarkdownLine, Topic};
use crate::prd::words::{self, TICKS};

/// What the stories were found by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Labels,
    Series,
    Boxes,
    Plain,
}

const MOVE: &str = "if they are work, put them as boxes under a heading `Tasks`; if not, under a heading `Notes`";
const ADD_BOXES: &str = "write `[ ]` before the title of each story, as in `## [ ] Title`";
const NAME_LIST: &str = "if they are work, put them under a heading `Tasks`; if not, under a heading `Notes`";

pub fn about(plan: &Plan, basis: Basis, stories: &Blocks) -> Vec<Diagnostic> {
    let mut doubts = Vec::new();
    let mut doubt = |what: &str, blocks: &[Range<usize>], cause: &str, hint: &str| {
        if let Some(first) = blocks.first() {
            let cause = format!("the {what} on {} {cause}", lines_of(blocks));
            doubts.push(Diagnostic::guess(plan.first_line(first).start, &cause, hint));
        }
    };
    let set_aside = format!("are set aside, and the stories are those on {}", lines_of(stories));
    let left = |blocks: &Blocks| -> Blocks {
        blocks.iter().filter(|block| !is_inside(stories, block.start) && !holds_any(block, stories)).cloned().collect()
    };
    // A heading with a box settles what the stories are, so only other boxes can compete.
    let is_settled = basis == Basis::Labels && stories.iter().all(|story| plan.first_line(story).checkbox.is_some());

    doubt("boxes", &left(&plan.boxes), &set_aside, MOVE);
    if is_settled {
        return doubts;
    }
    for series in &plan.series {
        let sections = left(&series.sections);
        if series.is_work || sections.len() < series.sections.len() {
            doubt("headings", &sections, &set_aside, MOVE);
        }
    }
    doubt("rows with a status", &left(&status_rows(plan)), &set_aside, MOVE);
    match basis {
        Basis::Boxes => {
            doubt("boxes", &among_stories(plan, stories), &set_aside, MOVE);
            doubt("boxes", &unsure_boxes(plan, stories), "are read as stories", NAME_LIST);
            doubt(
                "items with a tick",
                &ticked_parents(plan, stories),
                "are read as groups, and their boxes as stories",
                ADD_BOXES,
            );
            doubt("numbered items", &left(&listed_steps(plan)), &set_aside, MOVE);
        }
        Basis::Labels => {
            doubt("headings", &unsure_labels(plan, stories), "are read as stories, and not their boxes", ADD_BOXES)
        }
        Basis::Series => {
            doubt("headings", &repeats(plan, stories), "repeat a number, and are read as stories too", ADD_BOXES)
        }
        Basis::Plain if !stories.iter().any(|story| plan.file.has_status(story.clone())) => {
            doubt("lines", stories, "are read as stories, although nothing marks them as tasks", ADD_BOXES);
        }
        Basis::Plain => {}
    }
    doubts
}

/// For example, "lines 12 to 30".
fn lines_of(blocks: &[Range<usize>]) -> String {
    match blocks {
        [first, .., last] => format!("lines {} to {}", first.start + 1, last.start + 1),
        _ => format!("line {}", blocks.first().map_or(1, |only| only.start + 1)),
    }
}

/// The rows of tables that say of something that it is done, if there are several.
fn status_rows(plan: &Plan) -> Blocks {
    let says_done = |cell: &str| words::is_one_of(&words::fold(cell), "done complete completed");
    let rows =
        plan.file.blocks(|line| line.is_prose() && line.text.starts_with('|') && line.text.split('|').any(says_done));
    rows.into_iter().filter(|row| !plan.first_line(row).is_never_work()).collect()
}

/// The boxes that a heading has set aside between the first story and the last, unless it calls them criteria.
fn among_stories(plan: &Plan, stories: &Blocks) -> Blocks {
    let (Some(first), Some(last)) = (stories.first(), stories.last()) else { return Vec::new() };
    let is_among =
        |item: &Range<usize>| (first.start..last.end).contains(&item.start) && !is_inside(stories, item.start);
    let mut boxes = plan.file.checklist(|line| line.is_never_work());
    boxes.retain(is_among);
    boxes
}

/// The stories that may be advice or checks. Beside phases or much text, those are all that are in no list of tasks.
fn unsure_boxes(plan: &Plan, stories: &Blocks) -> Blocks {
    let is_document = plan.share_of(stories) < CHECKLIST_SHARE;
    let is_in_phase = |item: &Range<usize>| {
        plan.series.iter().any(|series| series.is_work && is_inside(&series.sections, item.start))
    };
    let has_phases = stories.iter().any(is_in_phase);
    let is_unsure = |item: &&Range<usize>| match plan.first_line(item).topic {
        Some(Topic::Supporting) => true,
        None => (is_document || has_phases) && !is_in_phase(item),
        Some(_) => false,
    };
    stories.iter().filter(is_unsure).cloned().collect()
}

/// Items without a box that have a tick of their own, and stories below them.
fn ticked_parents(plan: &Plan, stories: &Blocks) -> Blocks {
    let is_ticked =
        |line: &MarkdownLine| line.kind == LineKind::Item && line.checkbox.is_none() && line.text.starts_with(TICKS);
    plan.file.blocks(is_ticked).into_iter().filter(|item| holds_any(item, stories)).collect()
}

fn listed_steps(plan: &Plan) -> Blocks {
    plan.file.blocks(|line| line.is_numbered_item() && line.checkbox.is_none() && line.topic == Some(Topic::Tasks))
}

/// The headings like `S1` or `P0`, which may be sprints or priorities, if they have boxes below them.
fn unsure_labels(plan: &Plan, stories: &Blocks) -> Blocks {
    let is_unsure = |story: &&Range<usize>| {
        let has_letter =
            plan.first_line(story).numbering.as_ref().is_some_and(|it| matches!(it.word.as_str(), "s" | "p"));
        has_letter && holds_any(story, &plan.boxes)
    };
    stories.iter().filter(is_unsure).cloned().collect()
}

/// The headings that have the same number as an earlier one, as "Stage 1 results" has.
fn repeats(plan: &Plan, stories: &Blocks) -> Blocks {
    let mut seen = HashSet::new();
    let name = |story: &Range<usize>| plan.first_line(story).numbering.as_ref().map(|it| (&it.word, it.number));
    stories.iter().filter(|story| !seen.insert(name(story))).cloned().collect()
}
