//! `ralphd skills`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand, ValueEnum};

use super::{Exit, Global, Project, print_out};
use crate::init::skills::{self, Cli, Outcome, Scope};
use crate::text;

const EXAMPLES: &str = "Examples:\n  ralphd skills install\n  ralphd skills install --global --tool claude --tool pi";

/// Teach your agent CLI to write PRDs and drive ralphd
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct SkillsArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Write a skill, and the commands ralph-prd, ralph-loop, ralph-cancel and ralph-help
    #[command(after_help = EXAMPLES)]
    Install {
        /// Only for this CLI; repeat it for several
        #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true, value_delimiter = ',')]
        tool: Vec<Cli>,
        /// In your home folder, for every project, instead of in this repository
        #[arg(long)]
        global: bool,
        /// Replace files that you have edited
        #[arg(long)]
        force: bool,
    },
}

pub fn run(place: &Global, args: SkillsArgs) -> Result<Exit> {
    let Action::Install { tool, global, force } = args.action;
    let clis = if tool.is_empty() { Cli::value_variants() } else { &tool };
    let top = match global {
        true => std::env::home_dir().context("there is no home folder; set HOME")?,
        false => Project::open(place)?.layout.root().to_owned(),
    };
    for (path, content) in skills::files_for(clis, if global { Scope::User(&top) } else { Scope::Project(&top) }) {
        let name = path.strip_prefix(&top).ok().filter(|_| !global).unwrap_or(&path).to_string_lossy();
        let name = text::one_line(&name);
        print_out(&match skills::install(&path, &content, force)? {
            Outcome::Written => format!("wrote      {name}"),
            Outcome::UpToDate => format!("unchanged  {name}"),
            Outcome::Kept => format!("kept       {name} (it has your edits; --force replaces it)"),
        });
    }
    print_out("Restart the agent, then try /ralph-help (in Codex, $ralph-help).");
    Ok(Exit::Success)
}
