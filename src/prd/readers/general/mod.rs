//! Reads a Markdown plan that no known tool wrote.
//!
//! A plan can be read in several ways: by its headings, its tables, its boxes or its plain lists. The first way that finds
//! stories is taken. If the file has signs of other work, the reading is a guess, and a warning says so.

mod checklist;
mod doubts;
mod headings;
mod phases;
mod plain;
mod plan;
mod progress;
mod prose;
mod series;
mod table;

use super::Reading;
use crate::prd::markdown::Markdown;
use doubts::Basis;
use plan::{Blocks, Plan};
pub use prose::read as read_prose;

/// Finds the stories in one way, or none.
type Way = fn(&Plan) -> Blocks;

pub fn read(file: &Markdown) -> Reading {
    let plan = Plan { file, boxes: checklist::work_boxes(file), series: series::all(file), rows: table::rows(file) };
    let ways: [(Basis, Way); 6] = [
        (Basis::Labels, headings::stories),
        (Basis::Table, table::stories),
        (Basis::Series, phases::stories),
        (Basis::Boxes, checklist::stories),
        (Basis::Plain, plain::stories),
        (Basis::Criteria, prose::ticked_criteria),
    ];
    let (basis, stories) =
        ways.into_iter().map(|(basis, way)| (basis, way(&plan))).find(|(_, stories)| !stories.is_empty())?;
    let prd = if basis == Basis::Table { table::read(&plan) } else { file.read_stories(stories.clone()) };
    Some(prd.map(|mut prd| {
        for doubt in doubts::about(&plan, basis, &stories, &prd.stories) {
            if !prd.warnings.iter().any(|known| known.is_guess && known.offset == doubt.offset) {
                prd.warnings.push(doubt);
            }
        }
        prd
    }))
}
