//! `ralphd diff`.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, screen};
use crate::ui::diff;

/// Show what a PRD has changed, whether it has landed or not
///
/// In a pipe, this prints git's patch unchanged. On a terminal, it adds colour and escapes control characters.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd diff login\n  ralphd diff login | less")]
pub struct DiffArgs {
    /// The name of a queued or archived PRD, or a unique part of it
    name: String,
}

pub fn run(global: &Global, args: &DiffArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let (sources, row) = (project.detail_sources(), project.find_row(&args.name)?);
    let mut stdout = std::io::stdout();
    match sources.change(&row)? {
        None => {
            print_err(&format!("{} has no changes to show: it has no commits, or git no longer has them", row.slug))
        }
        Some(_) if stdout.is_terminal() => screen::print(diff::render(&sources.diffs(&row, usize::MAX)?)),
        // A closed pipe is not an error.
        Some(change) => drop(stdout.write_all(&project.repo.patch(change.from, change.to)?)),
    }
    Ok(Exit::Success)
}
