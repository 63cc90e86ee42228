//! `ralphd clean`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out};
use crate::config::{Overrides, Span};
use crate::git::worktree::repair_moved_worktrees;
use crate::landing::Target;
use crate::queue::lock::{self, Lock};
use crate::text::one_line;
use crate::{clean, control};

/// Remove old run files, idle worktrees and merged branches
///
/// It never removes unmerged work, the archive, or anything that a queued PRD needs.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd clean --dry-run\n  ralphd clean --older-than 7d")]
pub struct CleanArgs {
    /// Only list what would be removed
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Remove run files that are older than this [default: log.keep_runs]
    #[arg(long, value_name = "TIME")]
    older_than: Option<Span>,
}

pub fn run(global: &Global, args: &CleanArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, store, .. } = &project;
    control::require_owner(layout)?;
    let config = project.config(&Overrides::default())?;
    let target = Target::find(repo, store, &config)?;
    let daemon_runs = lock::holder(layout).is_some();
    // The lock keeps a new daemon from using a worktree that is being removed.
    let needs_lock = !daemon_runs && !args.dry_run && layout.ralph().exists();
    let _lock = if needs_lock { Some(Lock::acquire(layout, repo)?) } else { None };
    if needs_lock {
        repair_moved_worktrees(repo, &layout.worktrees())?;
    }
    let runs_age = args.older_than.unwrap_or(config.log.keep_runs).0;
    let plan = clean::plan(repo, layout, &target, runs_age, daemon_runs)?;

    let mut exit = Exit::Success;
    for garbage in &plan.garbage {
        let description = one_line(&garbage.describe(layout)).into_owned();
        if args.dry_run {
            print_out(&format!("Would remove {description}"));
        } else if let Err(error) = garbage.remove(repo, layout) {
            print_err(&format!("error: cannot remove {description}: {error:#}"));
            exit = Exit::Failure;
        } else {
            print_out(&format!("Removed {description}"));
        }
    }
    if plan.garbage.is_empty() {
        print_out("Nothing to remove");
    }
    for kept in &plan.kept {
        print_out(&format!("Kept {}", one_line(kept)));
    }
    Ok(exit)
}
