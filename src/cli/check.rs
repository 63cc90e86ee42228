//! `ralphd check`.

use std::time::Instant;

use anyhow::{Result, bail};
use clap::Args;

use super::{Exit, Global, Project, print_err};
use crate::config::Overrides;
use crate::init::check;
use crate::text;

const NOT_FOUND: i32 = 127;

/// Run the project's checks on your checkout
///
/// They run on this machine, on the files as they are, until one fails.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd check\n  ralphd check --full --setup")]
pub struct CheckArgs {
    /// Run checks.full and checks.always too, as the gate does
    #[arg(long)]
    full: bool,
    /// Run setup.commands in your checkout first
    #[arg(long)]
    setup: bool,
}

pub async fn run(global: &Global, args: CheckArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let config = project.config(&Overrides::default())?;
    let checks = check::commands(&config.checks, args.full);
    if check::commands(&config.checks, true).is_empty() {
        bail!("no checks are configured; run `ralphd init`, or fill in [checks] in .ralph/config.toml");
    } else if checks.is_empty() {
        print_err("checks.fast is empty, so nothing is checked; --full runs the others");
        return Ok(Exit::Success);
    }
    let setup = config.setup.commands.iter().filter(|_| args.setup).map(|command| ("setup", command.run()));
    let began = Instant::now();
    for (stage, command) in setup.chain(checks.iter().map(|command| ("check", *command))) {
        print_err(&format!("$ {command}"));
        let code = check::run(project.layout.root(), stage, command).await?;
        if code != 0 {
            print_err(&format!("Failed (exit {code}): {command}"));
            if code == NOT_FOUND && !args.setup && !config.setup.commands.is_empty() {
                print_err("If setup provides the missing program, `ralphd check --setup` runs that here first.");
            }
            return Ok(Exit::Failure);
        }
    }
    print_err(&format!(
        "{} passed in {}",
        text::count(checks.len(), "check", "checks"),
        text::duration(began.elapsed())
    ));
    Ok(Exit::Success)
}
