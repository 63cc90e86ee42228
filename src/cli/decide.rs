//! `ralphd approve`, `reject`, `answer` and `undo`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out};
use crate::status::snapshot::Action;
use crate::text;

/// Approve a PRD's finished work, so that it can land
///
/// This works on a PRD that waits for your approval, and on a delivered branch. You approve the change as it is now.
/// If an agent has to change it to pass the gate, you are asked again.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd approve login\n  ralphd approve login search export")]
pub struct ApproveArgs {
    /// Each PRD's name, or a unique part of it
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
}

/// Send a PRD's work back to an agent, and say what must change
///
/// This works on a PRD that waits for your approval, and on a branch or a pull request that is not merged yet.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd reject login --note 'Use the session helper that we have'")]
pub struct RejectArgs {
    /// The PRD's name, or a unique part of it
    name: String,
    /// What the agent must change
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    note: String,
}

/// Answer an agent's question, so that its PRD can continue
///
/// Every later agent of that PRD gets the question and the answer.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd answer login 'Keep the old cookie for a week'")]
pub struct AnswerArgs {
    /// The PRD's name, or a unique part of it
    name: String,
    /// Your answer
    #[arg(required = true, allow_hyphen_values = true)]
    text: Vec<String>,
}

/// Revert a PRD that has landed
///
/// The revert is queued, and must pass the gate like any change. PRDs that depend on the reverted PRD do not start.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd undo login")]
pub struct UndoArgs {
    /// The PRD's name, or a unique part of it
    name: String,
}

fn act(project: &Project, action: Action, name: &str, text: &str) -> Result<Exit> {
    let found = project.queue.find_anywhere(name)?;
    print_out(&text::plain(&project.detail_sources().act(action, &found, text, None)?));
    Ok(Exit::Success)
}

/// One name that is wrong does not keep the others from being approved.
pub fn approve(global: &Global, args: &ApproveArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let mut exit = Exit::Success;
    for name in &args.names {
        if let Err(error) = act(&project, Action::Approve, name, "") {
            print_err(&format!("error: {error:#}"));
            exit = Exit::Unusable;
        }
    }
    Ok(exit)
}

pub fn reject(global: &Global, args: &RejectArgs) -> Result<Exit> {
    act(&Project::open(global)?, Action::Reject, &args.name, &args.note)
}

pub fn answer(global: &Global, args: &AnswerArgs) -> Result<Exit> {
    act(&Project::open(global)?, Action::Answer, &args.name, &args.text.join(" "))
}

pub fn undo(global: &Global, args: &UndoArgs) -> Result<Exit> {
    act(&Project::open(global)?, Action::Undo, &args.name, "")
}
