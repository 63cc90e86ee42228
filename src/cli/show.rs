//! `ralphd show`.

use anyhow::{Context, Result};
use clap::Args;

use super::{Exit, Global, Project, screen};
use crate::queue::Found;
use crate::status::snapshot::{DoneRows, Row, StatusReader};
use crate::ui::details;

/// Show a PRD's stories, iterations, checks, commits and changed files
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd show login\n  ralphd show .ralph/prd-login~failed.json")]
pub struct ShowArgs {
    /// A PRD in the queue or the archive, by any unique part of its name
    name: String,
}

pub fn run(global: &Global, args: &ShowArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let sources = project.detail_sources();
    let row = match project.queue.find_anywhere(&args.name)? {
        Found::Archived(archived) => Row::archived(&project.layout, &archived),
        Found::Queued(entry) => {
            let mut rows = StatusReader::new(&project.layout, sources.zone.clone()).take(DoneRows::Recent)?.prds;
            rows.retain(|row| row.slug == entry.slug());
            // The PRD may have been renamed, or may have landed, since it was found.
            let same_file = rows.iter().position(|row| row.entry.as_ref() == Some(&entry));
            rows.into_iter().nth(same_file.unwrap_or(0)).context("that PRD has just left the queue")?
        }
    };
    screen::print(details::render(&sources, &row, screen::width()));
    Ok(Exit::Success)
}
