//! The command line: a file per command. Only this module prints, or picks an exit code.

mod add;
mod build;
mod check;
mod clean;
mod console;
mod control;
mod conversation;
mod convert;
mod demo;
mod design;
mod detach;
mod doctor;
mod foreground;
mod guidance;
mod image;
mod init;
mod issues;
mod logs;
mod r#loop;
mod manuals;
mod plan;
mod prd;
mod project;
mod prompt;
mod publish;
mod report;
mod run;
mod schema;
mod screen;
mod service;
mod shell;
mod show;
mod signals;
mod skills;
mod status;
mod stop;
mod top;
mod validate;
mod wait;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
pub(crate) use project::Project;

use crate::text;

/// Runs coding agents on your repository overnight, and lands only what passed your checks.
///
/// Without a command, ralphd serves the PRD files in .ralph/.
#[derive(Parser)]
#[command(name = "ralphd", version, max_term_width = 100)]
#[command(override_usage = "ralphd [OPTIONS]\n       ralphd [-C <DIR>] <COMMAND>")]
#[command(after_help = "Examples:
  ralphd --once
  ralphd --detach --workers 4 --notify
  ralphd --no-docker --tool codex")]
pub struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(flatten)]
    run: run::RunArgs,
    #[command(subcommand)]
    command: Option<Command>,
}

/// What every command takes.
#[derive(Args, Clone, Default)]
pub(crate) struct Global {
    /// Work on the repository in DIR
    #[arg(short = 'C', value_name = "DIR", env = "RALPH_WORKSPACE", global = true, hide_env_values = true)]
    pub dir: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Show what runs, what waits and what needs you
    Status(status::StatusArgs),
    Cancel(control::CancelArgs),
    Retry(control::RetryArgs),
    Pause(control::PauseArgs),
    Resume(control::ResumeArgs),
    Scale(control::ScaleArgs),
    Stop(stop::StopArgs),
    Wait(wait::WaitArgs),
    Shell(shell::ShellArgs),
    Doctor(doctor::DoctorArgs),
    Clean(clean::CleanArgs),
    Service(service::ServiceArgs),
    Top(top::TopArgs),
    Logs(logs::LogsArgs),
    Show(show::ShowArgs),
    Report(report::ReportArgs),
    Demo(demo::DemoArgs),
    Init(init::InitArgs),
    Check(check::CheckArgs),
    Skills(skills::SkillsArgs),
    Issues(issues::IssuesArgs),
    Prompt(prompt::PromptArgs),
    /// Check task files, or the config and the whole queue
    Validate(validate::ValidateArgs),
    /// Put a copy of a task file in the queue
    Add(add::AddArgs),
    /// Make a draft ready
    Publish(publish::PublishArgs),
    /// Build the image that containers start from
    Image(image::ImageArgs),
    /// Repeat one task until the agent promises that it is done, and the checks agree
    Loop(r#loop::LoopArgs),
    /// Have an agent write a PRD for an idea
    Prd(prd::PrdArgs),
    /// Have an agent turn a document into a draft with small, ordered stories
    Convert(convert::ConvertArgs),
    /// Talk an idea through with an agent, who writes specs/*.md
    Design(design::DesignArgs),
    /// Have agents make IMPLEMENTATION_PLAN.md cover the specs
    Plan(plan::PlanArgs),
    /// Have agents build that plan, one item in each iteration
    Build(build::BuildArgs),
    /// Show, set or clear the advice that every agent gets
    Guidance(guidance::GuidanceArgs),
    /// Print the JSON schema of a PRD or of the config
    Schema(schema::SchemaArgs),
    Completions(manuals::CompletionsArgs),
    Man(manuals::ManArgs),
}

/// How a command ends. An `Err` is wrong usage, config or environment: exit 2.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    /// A PRD is not done, or not valid.
    Failure,
    /// Exit 2, where the cause has been shown already.
    Unusable,
    Signal(u8),
    /// The code of a command that the user had us run.
    Relayed(u8),
}

impl Exit {
    pub fn from_success(success: bool) -> Self {
        if success { Self::Success } else { Self::Failure }
    }

    fn code(self) -> u8 {
        match self {
            Self::Success => 0,
            Self::Failure => 1,
            Self::Unusable => 2,
            Self::Signal(number) => 128 + number,
            Self::Relayed(code) => code,
        }
    }
}

async fn dispatch(cli: Cli) -> Result<Exit> {
    let Cli { global, run, command } = cli;
    let Some(command) = command else { return run::run(&global, run).await };
    match command {
        Command::Status(args) => status::run(&global, &args),
        Command::Cancel(args) => control::cancel(&global, &args),
        Command::Retry(args) => control::retry(&global, &args),
        Command::Pause(_) => control::pause(&global),
        Command::Resume(_) => control::resume(&global),
        Command::Scale(args) => control::scale(&global, &args),
        Command::Stop(args) => stop::run(&global, &args).await,
        Command::Wait(args) => wait::run(&global, &args).await,
        Command::Shell(args) => shell::run(&global, &args).await,
        Command::Doctor(args) => doctor::run(&global, &args).await,
        Command::Clean(args) => clean::run(&global, &args),
        Command::Service(args) => service::run(&global, &args),
        Command::Completions(args) => manuals::completions(&args),
        Command::Man(args) => manuals::man(&args),
        Command::Top(_) => top::run(&global),
        Command::Logs(args) => logs::run(&global, &args),
        Command::Show(args) => show::run(&global, &args),
        Command::Report(args) => report::run(&global, &args),
        Command::Demo(args) => demo::run(args).await,
        Command::Init(args) => init::run(&global, &args),
        Command::Check(args) => check::run(&global, args).await,
        Command::Issues(args) => issues::run(&global, args).await,
        Command::Prompt(args) => prompt::run(&global, args).await,
        Command::Skills(args) => skills::run(&global, args),
        Command::Validate(args) => validate::run(&global, &args),
        Command::Add(args) => add::run(&global, &args),
        Command::Publish(args) => publish::run(&global, &args),
        Command::Image(args) => image::run(&global, args).await,
        Command::Loop(args) => r#loop::run(&global, args).await,
        Command::Prd(args) => prd::run(&global, args).await,
        Command::Convert(args) => convert::run(&global, args).await,
        Command::Design(args) => design::run(&global, args).await,
        Command::Plan(args) => plan::run(&global, args).await,
        Command::Build(args) => build::run(&global, args).await,
        Command::Guidance(args) => guidance::run(&global, args),
        Command::Schema(args) => schema::run(&args),
    }
}

/// Reads a command line. A flag of the daemon's before a command would do nothing, so it is an error.
pub fn parse(words: impl IntoIterator<Item = std::ffi::OsString>) -> Result<Cli, clap::Error> {
    let mut definition = Cli::command();
    let matches = definition.try_get_matches_from_mut(words)?;
    let is_given = |flag: &&clap::Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let is_daemons = |flag: &&clap::Arg| !flag.is_global_set() && (flag.get_action().takes_values() || is_switch(flag));
    let stray = definition.get_arguments().filter(is_daemons).find(is_given).and_then(clap::Arg::get_long);
    let Some((flag, command)) = stray.zip(matches.subcommand_name().and_then(|name| definition.find_subcommand(name)))
    else {
        return Cli::from_arg_matches(&matches);
    };
    let name = command.get_name();
    let message = match command.get_arguments().any(|own| own.get_long() == Some(flag)) {
        true => format!("--{flag} must come after the command: ralphd {name} --{flag}"),
        false => format!("--{flag} is a flag of the daemon, and does nothing for `ralphd {name}`; leave it out"),
    };
    Err(definition.error(ErrorKind::ArgumentConflict, message))
}

/// Not --help or --version, which have no value to ask about.
fn is_switch(flag: &clap::Arg) -> bool {
    matches!(flag.get_action(), clap::ArgAction::SetTrue)
}

pub fn main() -> ExitCode {
    let cli = parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let result = tokio::runtime::Runtime::new().context("cannot start").and_then(|runtime| {
        let result = runtime.block_on(dispatch(cli));
        // A thread that is stuck reading a terminal must not keep us.
        runtime.shutdown_background();
        result
    });
    let exit = result.unwrap_or_else(|error| {
        print_err(&format!("error: {error:#}"));
        Exit::Unusable
    });
    ExitCode::from(exit.code())
}

/// Prints an answer and a newline on stdout. A closed pipe is not an error.
pub(crate) fn print_out(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// Prints progress or a problem on stderr, free of escapes.
pub(crate) fn print_err(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::plain(text));
}
