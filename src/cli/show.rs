//! `ralphd show`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, screen};
use crate::ui::details;

/// Show the details of one PRD
///
/// It shows what needs your attention first, and then the stories, agent runs, checks, commits and changed files.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd show login\n  ralphd show .ralph/prd-login~failed.json")]
pub struct ShowArgs {
    /// The name of a queued or archived PRD, or a unique part of it
    name: String,
}

pub fn run(global: &Global, args: &ShowArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    screen::print(details::render(&project.detail_sources(), &project.find_row(&args.name)?, screen::width()));
    Ok(Exit::Success)
}
