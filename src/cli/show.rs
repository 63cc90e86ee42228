//! `ralphd show`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, screen};
use crate::ui::details;

/// Show what needs a look in a PRD, and its stories, agent runs, checks, commits and changed files
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd show login\n  ralphd show .ralph/prd-login~failed.json")]
pub struct ShowArgs {
    /// A PRD in the queue or the archive, by any unique part of its name
    name: String,
}

pub fn run(global: &Global, args: &ShowArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    screen::print(details::render(&project.detail_sources(), &project.find_row(&args.name)?, screen::width()));
    Ok(Exit::Success)
}
