//! `ralphd check`.

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use clap::Args;
use tokio::process::Command;

use super::signals::Signals;
use super::{Exit, Global, Project, print_err, progress};
use crate::config::{CheckLevel, Config, Overrides};
use crate::error::Problem;
use crate::git::HOOK_VARIABLES;
use crate::job::trial::Trial;
use crate::job::{CommandKind, base_variables};
use crate::process::NOT_FOUND;
use crate::state::Verified;
use crate::text;

/// Run the project's checks on your checkout
///
/// The checks run on this machine, on your current files, and stop at the first failure. With --sandbox, they run in
/// the same way as before a PRD lands.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd check\n  ralphd check --full --setup\n  ralphd check --sandbox --full")]
pub struct CheckArgs {
    /// Run checks.full and checks.always too, as the gate does
    #[arg(long)]
    full: bool,
    /// Run setup.commands in your checkout first
    #[arg(long)]
    setup: bool,
    /// Run setup and the checks in a fresh sandbox, on the last commit of the target branch
    #[arg(long)]
    sandbox: bool,
}

pub async fn run(global: &Global, args: CheckArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let config = project.config(&Overrides::default())?;
    if config.checks.is_empty() {
        let or_init = if project.layout.config_file().exists() { "" } else { "run `ralphd init`, or " };
        bail!(Problem::new("no checks are configured", format!("{or_init}fill in [checks] in .ralph/config.toml")));
    }
    let level = if args.full { CheckLevel::Gate } else { CheckLevel::Story };
    let checks = config.checks.commands(level, None);
    if checks.is_empty() {
        print_err("checks.fast is empty, so nothing was checked; add --full to run the other checks");
        return Ok(Exit::Success);
    }
    if args.sandbox {
        return run_in_sandbox(&project, &config, level).await;
    }
    if !config.services.is_empty() {
        print_err(
            "This command starts no services, so the checks use the servers on this machine. Add --sandbox to start \
             them.",
        );
    }
    let mut commands = Vec::new();
    if args.setup {
        commands.extend(config.setup.commands.iter().map(|command| (CommandKind::Setup, command.run())));
    }
    commands.extend(checks.iter().map(|command| (CommandKind::Check, command.as_str())));

    let started = Instant::now();
    for (kind, command) in commands {
        print_err(&format!("$ {command}"));
        let code = run_in_checkout(project.layout.root(), &config, kind, command).await?;
        if code != 0 {
            print_err(&format!("Failed (exit {code}): {command}"));
            if code == NOT_FOUND && !args.setup && !config.setup.commands.is_empty() {
                print_err("If setup installs the missing program, run `ralphd check --setup`.");
            }
            return Ok(Exit::Failure);
        }
    }
    print_passed(checks.len(), started);
    Ok(Exit::Success)
}

fn print_passed(checks: usize, started: Instant) {
    print_err(&format!("{} passed in {}", text::count(checks, "check", "checks"), text::duration(started.elapsed())));
}

pub(super) async fn run_in_sandbox(project: &Project, config: &Config, level: CheckLevel) -> Result<Exit> {
    let signals = Signals::install()?;
    let started = Instant::now();
    let trial = Trial {
        repo: &project.repo,
        config,
        events: progress::events(),
        show_output: Some(progress::show_output),
        cancel: &signals.shutdown,
    };
    let result = trial.run(level).await;
    if let Some(exit) = signals.exit() {
        return Ok(exit);
    }
    let Some(problem) = result? else {
        let checks = config.checks.commands(level, None);
        if checks == config.checks.commands(CheckLevel::Gate, None) {
            Verified::save(&project.store, config)?;
        }
        print_passed(checks.len(), started);
        return Ok(Exit::Success);
    };
    print_err(&format!("{}.\n{}", text::capitalize(&problem.cause), problem.hint.unwrap_or_default()));
    Ok(Exit::Failure)
}

/// Runs a command with the user's own files, tools and terminal, and returns its exit code as a shell would.
async fn run_in_checkout(root: &Path, config: &Config, kind: CommandKind, command: &str) -> Result<i32> {
    let mut shell = Command::new("sh");
    shell.args(["-c", command]).current_dir(root).stdin(Stdio::null()).envs(base_variables(config, kind.name()));
    // A git hook sets these. With them, a test that runs git in another folder would change the user's commit.
    for name in HOOK_VARIABLES {
        shell.env_remove(name);
    }
    let status = shell.status().await.context("cannot run sh")?;
    Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
}
