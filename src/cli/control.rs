//! `ralphd cancel`, `retry`, `pause`, `resume` and `scale`: each makes one change, and prints one line about it.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_out};
use crate::{control, text};

/// Stop a PRD and make it a draft, but keep its branch
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd cancel login")]
pub struct CancelArgs {
    /// The PRD's name, or a unique part of it
    name: String,
}

/// Run a failed, conflicting, blocked or cancelled PRD again
///
/// The PRD keeps its branch and its passed stories. Its iteration and spending limits start from zero.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd retry login --note 'The fixtures are in tests/data'\n  ralphd retry --all")]
pub struct RetryArgs {
    /// The PRD's name, or a unique part of it
    #[arg(required_unless_present = "all")]
    name: Option<String>,
    /// Retry all failed, conflicting and blocked PRDs, and ~running files that came with a clone
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Advice for the PRD's next agents; an empty note removes the previous one
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: Option<String>,
}

/// Pause the queue: running agents finish, and no new ones start
///
/// The pause lasts until `ralphd resume`, even if the daemon restarts.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd pause")]
pub struct PauseArgs;

/// Continue the queue after a pause
///
/// This ends `ralphd pause` and `ralphd stop --drain`. It also ends a pause for a usage limit, a provider's outage or
/// failing checks on the target branch.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd resume")]
pub struct ResumeArgs;

/// Change how many PRDs run at once, until the daemon stops
///
/// If you lower the number, the running PRDs finish first.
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
