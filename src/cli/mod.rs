//! The command line: a file for each command. Only this module prints or chooses an exit code.

mod add;
mod build;
mod check;
mod clean;
mod console;
mod control;
mod conversation;
mod convert;
mod decide;
mod demo;
mod design;
mod detach;
mod diff;
mod doctor;
mod foreground;
mod guard;
mod guidance;
mod image;
mod init;
mod issues;
mod logs;
mod r#loop;
mod manuals;
mod plan;
mod prd;
mod progress;
mod project;
mod prompt;
mod publish;
mod reading;
mod reaper;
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
mod web;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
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
    Approve(decide::ApproveArgs),
    Reject(decide::RejectArgs),
    Answer(decide::AnswerArgs),
    Undo(decide::UndoArgs),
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
    Diff(diff::DiffArgs),
    Report(report::ReportArgs),
    Web(web::WebArgs),
    Demo(demo::DemoArgs),
    Init(init::InitArgs),
    Check(check::CheckArgs),
    Guard(guard::GuardArgs),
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

/// How a command ends. A command that returns an `Err` exits with 2, for wrong usage, config or environment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success,
    /// A PRD is not done, or not valid.
    Failure,
    /// Exit code 2, for an error that has been printed already.
    Unusable,
    Signal(u8),
    /// The exit code of a command that ralphd ran for the user.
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
        Command::Approve(args) => decide::approve(&global, &args),
        Command::Reject(args) => decide::reject(&global, &args),
        Command::Answer(args) => decide::answer(&global, &args),
        Command::Undo(args) => decide::undo(&global, &args),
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
        Command::Diff(args) => diff::run(&global, &args),
        Command::Web(args) => web::run(&global, &args).await,
        Command::Demo(args) => demo::run(args).await,
        Command::Init(args) => init::run(&global, &args).await,
        Command::Check(args) => check::run(&global, args).await,
        Command::Guard(args) => guard::run(&global, &args),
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

/// Parses a command line. A daemon flag in front of a command would have no effect, so it is an error.
pub fn parse(words: impl IntoIterator<Item = std::ffi::OsString>) -> Result<Cli, clap::Error> {
    let mut definition = Cli::command();
    let matches = definition.try_get_matches_from_mut(words)?;
    match misplaced_flag_message(&definition, &matches) {
        Some(message) => Err(definition.error(ErrorKind::ArgumentConflict, message)),
        None => Cli::from_arg_matches(&matches),
    }
}

fn misplaced_flag_message(definition: &clap::Command, matches: &ArgMatches) -> Option<String> {
    let command = definition.find_subcommand(matches.subcommand_name()?)?;
    let is_given = |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let flag = definition.get_arguments().find(|flag| is_daemon_flag(flag) && is_given(flag))?.get_long()?;
    let name = command.get_name();
    let command_has_flag = command.get_arguments().any(|own| own.get_long() == Some(flag));
    Some(if command_has_flag {
        format!("--{flag} must come after the command: ralphd {name} --{flag}")
    } else {
        format!("--{flag} is a flag of the daemon, and does nothing for `ralphd {name}`; leave it out")
    })
}

/// This is false for `--help` and `--version`, because clap stores no value for them.
fn is_daemon_flag(flag: &Arg) -> bool {
    let action = flag.get_action();
    !flag.is_global_set() && (action.takes_values() || matches!(action, ArgAction::SetTrue))
}

pub fn main() -> ExitCode {
    let cli = parse(std::env::args_os()).unwrap_or_else(|error| error.exit());
    let exit = run_to_end(cli).unwrap_or_else(|error| {
        print_err(&format!("error: {error:#}"));
        Exit::Unusable
    });
    ExitCode::from(exit.code())
}

fn run_to_end(cli: Cli) -> Result<Exit> {
    if let Some(file) = cli.run.env_file() {
        for (name, value) in crate::service::read_variables(file)? {
            // SAFETY: the runtime has not been started, so this is the only thread.
            unsafe { std::env::set_var(name, value) };
        }
    }
    let runtime = tokio::runtime::Runtime::new().context("cannot start")?;
    let result = runtime.block_on(dispatch(cli));
    // A thread that is blocked reading the terminal must not delay the exit.
    runtime.shutdown_background();
    result
}

/// Prints a command's result and a newline on stdout. A closed pipe is not an error.
pub(crate) fn print_out(text: &str) {
    let _ = writeln!(std::io::stdout(), "{text}");
}

/// Prints progress or a problem on stderr, without terminal escapes.
pub(crate) fn print_err(text: &str) {
    let _ = writeln!(std::io::stderr(), "{}", text::plain(text));
}
