//! `ralphd clean`.

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out};
use crate::config::{Overrides, Span};
use crate::landing::Target;
use crate::queue::lock::{self, Lock};
use crate::text::one_line;
use crate::{clean, control};

/// Remove old run files, idle worktrees and merged branches
///
/// Unmerged work, the archive and whatever a queued PRD needs always stay.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd clean --dry-run\n  ralphd clean --older-than 7d")]
pub struct CleanArgs {
    /// Only say what would go
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// The age from which run files go [default: log.keep_runs]
    #[arg(long, value_name = "TIME")]
    older_than: Option<Span>,
}

pub fn run(global: &Global, args: &CleanArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, store, .. } = &project;
    control::require_owner(layout)?;
    let config = project.config(&Overrides::default())?;
    let (target, is_served) = (Target::find(repo, store, &config)?, lock::holder(layout).is_some());
    // So that no daemon starts to use a worktree that is going.
    let needs_lock = !is_served && !args.dry_run && layout.ralph().exists();
    let _lock = needs_lock.then(|| Lock::acquire(layout)).transpose()?;
    let sweep = clean::survey(repo, layout, &target, args.older_than.unwrap_or(config.log.keep_runs).0, is_served)?;

    let mut exit = Exit::Success;
    for litter in &sweep.litter {
        let what = one_line(&litter.describe(layout)).into_owned();
        if args.dry_run {
            print_out(&format!("Would remove {what}"));
        } else if let Err(error) = litter.remove(repo, layout) {
            print_err(&format!("error: cannot remove {what}: {error:#}"));
            exit = Exit::Failure;
        } else {
            print_out(&format!("Removed {what}"));
        }
    }
    if sweep.litter.is_empty() {
        print_out("Nothing to remove");
    }
    sweep.kept.iter().for_each(|kept| print_out(&format!("Kept {}", one_line(kept))));
    Ok(exit)
}
