//! `ralphd status`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_out, screen};
use crate::status::snapshot::{DoneRows, StatusReader};
use crate::ui::status;

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd status
  ralphd status --json | jq -r '.prds[] | select(.state == \"failed\") | .slug'")]
pub struct StatusArgs {
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// List every PRD, including archived ones
    #[arg(long, short)]
    all: bool,
}

pub fn run(global: &Global, args: &StatusArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let done = if args.all { DoneRows::All } else { DoneRows::None };
    let snapshot = StatusReader::new(&project.layout, project.timezone()).take(done)?;
    if args.json {
        print_out(&serde_json::to_string_pretty(&snapshot)?);
    } else {
        screen::print(status::render(&snapshot, args.all, screen::width()));
    }
    Ok(Exit::Success)
}
