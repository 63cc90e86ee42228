//! `ralphd cancel`, `retry`, `pause`, `resume` and `scale`: each makes one change, and prints one line about it.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_out};
use crate::{control, text};

/// Stop work on a PRD and make it a draft; its branch is kept
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd cancel login")]
pub struct CancelArgs {
    /// The PRD's slug, or a unique part of it
    name: String,
}

/// Make a failed, conflicting, blocked or cancelled PRD ready again
///
/// It keeps its branch and its passed stories, and gets a fresh budget.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd retry login --note 'The fixtures are in tests/data'\n  ralphd retry --all")]
pub struct RetryArgs {
    /// The PRD's slug, or a unique part of it
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Every PRD that is failed, in conflict, blocked or ~running from a clone, but no draft
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Advice for the PRD's next agents; an empty one removes the last
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

/// Start no new PRD and no new agent; running agents finish
///
/// The pause lasts until `ralphd resume`, across restarts too.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd pause")]
pub struct PauseArgs;

/// Go on after a pause, a usage limit, an outage or a red target
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd resume")]
pub struct ResumeArgs;

/// Change the number of slots until the daemon stops
///
/// A PRD in a slot that goes away finishes first.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd scale 4")]
pub struct ScaleArgs {
    /// How many PRDs run at once
    #[arg(value_name = "N")]
    workers: usize,
}

fn run_as_owner(global: &Global, command: impl FnOnce(&Project) -> Result<String>) -> Result<Exit> {
    let project = Project::open(global)?;
    control::require_owner(&project.layout)?;
    print_out(&text::one_line(&command(&project)?));
    Ok(Exit::Success)
}

pub fn cancel(global: &Global, args: &CancelArgs) -> Result<Exit> {
    run_as_owner(global, |project| control::cancel(&project.layout, &project.queue.find(&args.name)?))
}

pub fn retry(global: &Global, args: &RetryArgs) -> Result<Exit> {
    run_as_owner(global, |project| match &args.name {
        Some(name) => control::retry(&project.layout, &project.queue.find(name)?, args.note.as_deref()),
        None => control::retry_all(&project.layout, args.note.as_deref()),
    })
}

pub fn pause(global: &Global) -> Result<Exit> {
    run_as_owner(global, |project| control::pause(&project.layout))
}

pub fn resume(global: &Global) -> Result<Exit> {
    run_as_owner(global, |project| control::resume(&project.layout))
}

pub fn scale(global: &Global, args: &ScaleArgs) -> Result<Exit> {
    run_as_owner(global, |project| control::scale(&project.layout, args.workers))
}
