//! `ralphd skills`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand, ValueEnum};

use super::{Exit, Global, Project, print_out};
use crate::error::Problem;
use crate::init::skills::{self, AgentCli, InstallOutcome, Scope};
use crate::text;

const EXAMPLES: &str = "Examples:\n  ralphd skills install\n  ralphd skills install --global --tool claude --tool pi";

/// Teach your agent CLI to write PRDs and use ralphd
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct SkillsArgs {
    #[command(subcommand)]
    action: SkillsAction,
}

#[derive(Subcommand)]
enum SkillsAction {
    /// Install the ralphd skill and its commands for your agent CLI
    ///
    /// The commands are ralph-prd, ralph-loop, ralph-cancel and ralph-help.
    #[command(after_help = EXAMPLES)]
    Install {
        /// Install only for this CLI; repeat the flag for several
        #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true, value_delimiter = ',')]
        tool: Vec<AgentCli>,
        /// Install in your home folder for every project, not in this repository
        #[arg(long)]
        global: bool,
        /// Replace files that you have edited
        #[arg(long)]
        force: bool,
    },
}

pub fn run(global: &Global, args: SkillsArgs) -> Result<Exit> {
    let SkillsAction::Install { tool, global: in_home, force } = args.action;
    let clis = if tool.is_empty() { AgentCli::value_variants() } else { &tool };
    let root = if in_home {
        std::env::home_dir().context(Problem::new("cannot find your home folder", "set HOME"))?
    } else {
        Project::open(global)?.layout.root().to_owned()
    };
    let scope = if in_home { Scope::User(&root) } else { Scope::Project(&root) };
    for (path, content) in skills::files_for(clis, scope) {
        let shown_path = if in_home { &path } else { path.strip_prefix(&root).unwrap_or(&path) };
        let name = shown_path.to_string_lossy();
        let name = text::one_line(&name);
        print_out(&match skills::install(&path, &content, force)? {
            InstallOutcome::Written => format!("wrote      {name}"),
            InstallOutcome::UpToDate => format!("unchanged  {name}"),
            InstallOutcome::Kept => format!("kept       {name} (it has your edits; --force replaces it)"),
        });
    }
    print_out("Restart the agent, then try /ralph-help (in Codex, $ralph-help).");
    Ok(Exit::Success)
}
