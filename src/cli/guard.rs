//! `ralphd guard`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::{Exit, Global, print_out};
use crate::config::{self, CheckLevel, Overrides};
use crate::error::Problem;
use crate::git::{Oid, Repo};
use crate::guard::{self, Finding};
use crate::layout::Layout;
use crate::text;

/// Find commits that make the tests or the checks weaker
///
/// It reads the commits and runs nothing. It exits with 1 if a finding has the level "stop".
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd guard\n  ralphd guard main..ralph-login\n  ralphd guard --json HEAD~3..")]
pub struct GuardArgs {
    /// The commits to check: those in HEAD that are not in BASE [default: the last commit]
    #[arg(value_name = "BASE..HEAD")]
    range: Option<String>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(global: &Global, args: &GuardArgs) -> Result<Exit> {
    let repo = Repo::discover_even_if_bare(global.work_dir())?;
    let config = config::load(&Layout::new(repo.root()).config_file(), &Overrides::default())?;
    let (base, head) = resolve(&repo, args.range.as_deref().unwrap_or("HEAD~1..HEAD"))?;
    let findings =
        guard::read(&repo, base, head, &config.guard, &config.checks.commands(CheckLevel::Gate, None))?.findings;
    if args.json {
        print_out(&format!("{:#}", json!({ "base": base, "head": head, "findings": findings })));
    } else if base == head {
        print_out("The range has no commits. To check a branch, put it after the target branch, like main..my-branch");
    } else if findings.is_empty() {
        print_out(&format!("No findings between {} and {}", base.short(), head.short()));
    } else {
        for finding in &findings {
            print_out(&format!("{}  {finding}", finding.level));
        }
    }
    Ok(Exit::from_success(!findings.iter().any(Finding::is_stop)))
}

/// The commit where the two sides of `range` part, and its second side. A side that is left out is `HEAD`.
fn resolve(repo: &Repo, range: &str) -> Result<(Oid, Oid)> {
    let (base, head) = range.split_once("...").or(range.split_once("..")).unwrap_or((range, ""));
    let commit = |name: &str| {
        let name = if name.trim().is_empty() { "HEAD" } else { name.trim() };
        let hint = "give a range of commits from this repository, like main..my-branch";
        anyhow::Ok(
            repo.find_revision(name)?
                .ok_or_else(|| Problem::new(format!("`{}` is not a commit", text::one_line(name)), hint))?,
        )
    };
    let (base, head) = (commit(base)?, commit(head)?);
    Ok((repo.merge_base(base, head)?.unwrap_or(base), head))
}
