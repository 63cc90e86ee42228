//! `ralphd diff`.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, screen};
use crate::ui::diff;

/// Show what a PRD has changed, whether it has landed or not
///
/// In a pipe this prints git's own patch. On a terminal it has colour, and shows control characters as escapes.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd diff login\n  ralphd diff login | less")]
pub struct DiffArgs {
    /// A PRD in the queue or the archive, by any unique part of its name
    name: String,
}

pub fn run(global: &Global, args: &DiffArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let (sources, row) = (project.detail_sources(), project.find_row(&args.name)?);
    let mut stdout = std::io::stdout();
    match sources.change(&row)? {
        None => print_err(&format!("{} has no change to show: it has no commits, or git no longer has them", row.slug)),
        Some(_) if stdout.is_terminal() => screen::print(diff::render(&sources.diffs(&row, usize::MAX)?)),
        // A closed pipe is not an error.
        Some(change) => drop(stdout.write_all(&project.repo.patch(change.from, change.to)?)),
    }
    Ok(Exit::Success)
}
