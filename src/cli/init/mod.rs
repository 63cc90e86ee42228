//! `ralphd init`.

mod assist;

use std::io::{ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result, bail};
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum};

use super::{Exit, Global, Project, check, print_err, print_out};
use crate::config::{CheckLevel, Overrides, Tool};
use crate::error::Problem;
use crate::init::hook::{self, Hook};
use crate::init::{self, InitOptions};
use crate::layout::EXCLUDES;
use crate::{files, text};

/// Set up ralphd for this repository
///
/// It reads the project's CI files, task runners and manifests, and writes the setup and checks to .ralph/config.toml.
/// If the default image does not have a tool that you need, it also writes .ralph/Dockerfile. Only --assist changes an
/// existing file, and only if you agree.
#[derive(Args)]
#[command(after_help = "Examples:
  ralphd init
  ralphd init --tool codex --hook
  ralphd init --print
  ralphd init --assist")]
pub struct InitArgs {
    /// The agent CLI to use [default: claude]
    #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true, value_parser = tool_parser())]
    tool: Option<Tool>,
    /// Run agents directly on this machine, with no isolation
    #[arg(long)]
    no_docker: bool,
    /// Install a pre-commit hook that runs `ralphd check`
    #[arg(long, conflicts_with = "no_hook")]
    hook: bool,
    /// Do not offer to install the pre-commit hook
    #[arg(long)]
    no_hook: bool,
    /// Print the config, and write nothing
    #[arg(long, conflicts_with_all = ["hook", "verify", "assist"])]
    print: bool,
    /// Also run setup and the checks in the sandbox (the default on a terminal)
    #[arg(long)]
    verify: bool,
    /// Do not run setup and the checks
    #[arg(long, conflicts_with_all = ["verify", "assist"])]
    no_verify: bool,
    /// If setup or a check fails, let an agent fix the config and the Dockerfile, and show its change
    #[arg(long)]
    assist: bool,
    /// Keep the agent's change without asking
    #[arg(long, requires = "assist")]
    yes: bool,
}

/// Hides the tools that `init` refuses from the help. They still parse, so that the error can say what to do.
fn tool_parser() -> impl TypedValueParser<Value = Tool> {
    let values = Tool::value_variants().iter().map(|tool| PossibleValue::new(tool.name()).hide(tool.needs_command()));
    PossibleValuesParser::new(values).try_map(|name| name.parse::<Tool>())
}

pub async fn run(global: &Global, args: &InitArgs) -> Result<Exit> {
    if let Some(tool) = args.tool.filter(|tool| tool.needs_command()) {
        bail!(Problem::new(
            format!("the agent `{tool}` also needs agent.command"),
            "run `ralphd init` without --tool, then set agent.tool and agent.command in .ralph/config.toml",
        ));
    }
    let project = Project::open(global)?;
    let path = project.layout.config_file();
    let name = project.layout.show(&path);
    if path.symlink_metadata().is_ok() && !args.print {
        print_out(&format!(
            "{name} already exists, and was not changed. To see what init would write, run `ralphd init --print`."
        ));
        return finish(&project, args, args.verify).await;
    }
    let proposal = init::propose(&project.repo, InitOptions { tool: args.tool, no_docker: args.no_docker })?;
    if args.print {
        print_out(proposal.text.trim_end());
        if let Some(dockerfile) = &proposal.dockerfile {
            print_err(&format!("\n.ralph/Dockerfile would be:\n\n{dockerfile}"));
        }
        print_warnings(&proposal.warnings);
        return Ok(Exit::Success);
    }
    // The Dockerfile comes first, because a second `init` stops at an existing config.
    if let Some(dockerfile) = &proposal.dockerfile {
        files::create_durably(&project.layout.dockerfile(), dockerfile.as_bytes())
            .context("cannot write .ralph/Dockerfile")?;
        print_out("Wrote .ralph/Dockerfile, with the tools that the default image does not have.");
    }
    match files::create_durably(&path, proposal.text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("another process has just written {name}"),
        written => written.with_context(|| format!("cannot write {name}"))?,
    }
    project.repo.exclude(EXCLUDES)?;
    print_summary(&project, &name, &proposal.sources)?;
    print_warnings(&proposal.warnings);
    let verifies = args.verify || (is_interactive() && !args.no_verify);
    let exit = finish(&project, args, verifies).await?;
    if !verifies && !args.assist {
        print_out("Next, run `ralphd check --sandbox --full` to test the checks in the agents' sandbox.");
    }
    if matches!(exit, Exit::Success) {
        print_out("You do not have to commit the files in .ralph/. Commit the config if your team should share it.");
        print_out("Queue a PRD with `ralphd add FILE`, and start the work with `ralphd`.");
    }
    Ok(exit)
}

/// The steps after the files are written.
async fn finish(project: &Project, args: &InitArgs, verifies: bool) -> Result<Exit> {
    let hook_exit = if args.assist && !args.hook { Exit::Success } else { offer_hook(project, args)? };
    let exit = if args.assist {
        assist::run(project, args.yes).await?
    } else if verifies {
        verify(project, args.verify).await?
    } else {
        Exit::Success
    };
    Ok(if matches!(exit, Exit::Success) { hook_exit } else { exit })
}

/// A failure changes the exit code only if the user has asked for the try.
async fn verify(project: &Project, is_required: bool) -> Result<Exit> {
    let config = project.config(&Overrides::default())?;
    let result = if config.checks.is_empty() {
        print_err("There are no checks to run.");
        Ok(Exit::Failure)
    } else {
        print_err(
            "Running setup and the checks in the sandbox. You can stop this with Ctrl+C, and the files are kept.",
        );
        check::run_in_sandbox(project, &config, CheckLevel::Gate).await
    };
    match result {
        Ok(Exit::Failure) => {
            print_err(
                "Edit the files and run `ralphd init --verify` again, or let an agent fix them with `ralphd init \
                 --assist`.",
            );
            Ok(Exit::from_success(!is_required))
        }
        Err(error) if !is_required => {
            print_err(&format!("warning: could not run the checks: {error:#}"));
            Ok(Exit::Success)
        }
        other => other,
    }
}

fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        print_err(&format!("warning: {warning}"));
    }
}

fn print_summary(project: &Project, name: &str, sources: &[&str]) -> Result<()> {
    if sources.is_empty() {
        print_out(&format!("Wrote {name}. No known language or build tool was found."));
    } else {
        print_out(&format!("Wrote {name}, for {}.", sources.join(", ")));
    }
    let config = project.config(&Overrides::default())?;
    let print_command = |kind: &str, command: &str| print_out(&format!("  {kind:<6} {}", text::one_line(command)));
    for command in &config.setup.commands {
        print_command("setup", command.run());
    }
    for command in &config.checks.fast {
        print_command("fast", command);
    }
    for command in &config.checks.full {
        print_command("full", command);
    }
    Ok(())
}

fn offer_hook(project: &Project, args: &InitArgs) -> Result<Exit> {
    let has_fast_checks = || project.config(&Overrides::default()).is_ok_and(|config| !config.checks.fast.is_empty());
    if args.no_hook || (!args.hook && !has_fast_checks()) {
        return Ok(Exit::Success);
    }
    match hook::find(&project.repo)? {
        Hook::Missing(path) => {
            let is_wanted = args.hook || confirm("Run the fast checks before each of your own commits?");
            if is_wanted {
                hook::install(&path)?;
                print_out(&format!("Wrote {}.", project.layout.show(&path)));
            } else {
                print_out("To run the fast checks before each of your commits, run `ralphd init --hook`.");
            }
        }
        Hook::Installed => print_out("The pre-commit hook already runs `ralphd check`."),
        Hook::UserOwned(path) => {
            let path = project.layout.show(&path);
            print_out(&format!("Your hooks were not changed. To check each commit, add `ralphd check` to {path}."));
            return Ok(Exit::from_success(!args.hook));
        }
    }
    Ok(Exit::Success)
}

fn is_interactive() -> bool {
    std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
}

/// Asks a yes-or-no question. Without a terminal, the answer is no.
fn confirm(question: &str) -> bool {
    if !is_interactive() {
        return false;
    }
    let _ = write!(std::io::stderr(), "{question} [y/N] ");
    let mut reply = String::new();
    let read = std::io::stdin().read_line(&mut reply);
    read.is_ok() && matches!(reply.trim().to_lowercase().as_str(), "y" | "yes")
}
