//! `ralphd guidance`: advice that every agent gets, from the next iteration on.

use anyhow::{Result, bail};
use clap::{Args, Subcommand};

use super::{Exit, Global, Project, print_err, print_out};
use crate::config::{Overrides, guidance};
use crate::error::Problem;
use crate::text;

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd guidance set \"Use the helpers in src/db, and add no dependencies\"
  ralphd guidance show
  ralphd guidance clear")]
pub struct GuidanceArgs {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Subcommand)]
enum Action {
    /// Print the guidance that every agent gets (loop.guidance)
    #[command(after_help = "Examples:\n  ralphd guidance show")]
    Show,
    /// Save guidance for every agent in .ralph/config.toml
    #[command(after_help = "Examples:\n  ralphd guidance set \"Add no dependencies\"")]
    Set {
        /// The guidance, in your own words
        #[arg(required = true, allow_hyphen_values = true)]
        text: Vec<String>,
    },
    /// Remove the guidance from .ralph/config.toml
    #[command(after_help = "Examples:\n  ralphd guidance clear")]
    Clear,
}

pub fn run(global: &Global, args: GuidanceArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let current = || -> Result<Option<String>> {
        Ok(project.config(&Overrides::default())?.r#loop.guidance.filter(|text| !text.trim().is_empty()))
    };
    match (args.action.unwrap_or(Action::Show), current()?) {
        (Action::Show, Some(guidance)) => print_out(&text::plain(&guidance)),
        (Action::Show | Action::Clear, None) => print_err("No guidance is set."),
        (Action::Set { text }, _) if text.concat().trim().is_empty() => {
            bail!(Problem::new("the guidance is empty", "to remove it, run `ralphd guidance clear`"))
        }
        (Action::Set { text }, _) => {
            guidance::save(&project.layout, Some(text.join(" ").trim()))?;
            print_err("Guidance set. Agents get it from the next iteration.");
        }
        (Action::Clear, Some(_)) => {
            guidance::save(&project.layout, None)?;
            // Any guidance that is left comes from the user's own config. An empty text overrides it.
            if current()?.is_some() {
                guidance::save(&project.layout, Some(""))?;
            }
            print_err("Guidance cleared.");
        }
    }
    Ok(Exit::Success)
}
