//! Reads a Markdown plan that no known tool wrote.
//!
//! A plan can be read in several ways: by its headings, by its boxes or by its plain lists. The first way that finds
//! stories is taken. If another way finds other work, the reading is a guess, and a warning says so.

mod checklist;
mod doubts;
mod headings;
mod plain;
mod plan;
mod prose;
mod series;

use super::Reading;
use crate::prd::markdown::Markdown;
use doubts::Basis;
use plan::{Blocks, Plan};
pub use prose::read as read_prose;

/// Finds the stories in one way, or none.
type Way = fn(&Plan) -> Blocks;

pub fn read(file: &Markdown) -> Reading {
    let plan = Plan { file, boxes: checklist::work_boxes(file), series: series::all(file) };
    let ways: [(Basis, Way); 5] = [
        (Basis::Labels, headings::stories),
        (Basis::Series, series::stories),
        (Basis::Boxes, checklist::stories),
        (Basis::Plain, plain::stories),
        (Basis::Criteria, prose::ticked_criteria),
    ];
    let (basis, stories) =
        ways.into_iter().map(|(basis, way)| (basis, way(&plan))).find(|(_, stories)| !stories.is_empty())?;
    let doubts = doubts::about(&plan, basis, &stories);
    Some(file.read_stories(stories).map(|mut prd| {
        prd.warnings.extend(doubts);
        prd
    }))
}
