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
mod help;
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
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::error::ErrorKind;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
pub use help::GROUPS;
pub(crate) use project::Project;

use crate::text;

/// Runs coding agents on your repository overnight, and lands only what passed your checks.
///
/// A PRD (product requirements document) is a file with a list of tasks. Without a command, ralphd starts the daemon,
/// which works on the PRD files in .ralph/. If you are new here, start with `ralphd demo`.
#[derive(Parser)]
#[command(name = "ralphd", version, max_term_width = 100)]
#[command(override_usage = "ralphd [OPTIONS]\n       ralphd [-C <DIR>] <COMMAND>")]
#[command(after_help = "Examples:
  ralphd --once
  ralphd --detach --workers 4 --notify
  ralphd --no-docker --tool codex

.ralph/config.toml can change the defaults. `ralphd <COMMAND> --help` explains a command.")]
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

impl Global {
    /// The folder that `-C` names, or else the current one.
    fn work_dir(&self) -> &Path {
        self.dir.as_deref().unwrap_or(Path::new("."))
    }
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
    /// Show how a task file is read, or check the config and the queue
    Validate(validate::ValidateArgs),
    /// Put a copy of a task file in the queue
    Add(add::AddArgs),
    /// Make a draft PRD ready to run
    Publish(publish::PublishArgs),
    /// Build the container image in which agents work
    Image(image::ImageArgs),
    /// Repeat one task until the agent has finished and the checks pass
    Loop(r#loop::LoopArgs),
    /// Ask an agent to write a PRD for an idea
    Prd(prd::PrdArgs),
    /// Ask an agent to split a document into small stories
    Convert(convert::ConvertArgs),
    /// Discuss an idea with an agent, which then writes specs/*.md
    Design(design::DesignArgs),
    /// Ask agents to write IMPLEMENTATION_PLAN.md from specs/*.md
    Plan(plan::PlanArgs),
    /// Ask agents to build IMPLEMENTATION_PLAN.md, one item at a time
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

pub fn parse(words: impl IntoIterator<Item = std::ffi::OsString>) -> Result<Cli, clap::Error> {
    let mut root = help::with_groups(Cli::command());
    let matches = root.try_get_matches_from_mut(words).map_err(|error| help::with_better_hint(&mut root, error))?;
    match help::misplaced_flag_message(&root, &matches) {
        Some(message) => Err(root.error(ErrorKind::ArgumentConflict, message)),
        None => Cli::from_arg_matches(&matches),
    }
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
