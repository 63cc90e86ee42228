//! `ralphd`: the daemon.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::console::Console;
use super::detach::{self, Handshake};
use super::reaper::{self, Reaper};
use super::signals::Signals;
use super::{Exit, Global, Project, print_out};
use crate::agent::{self, Choice, Host};
use crate::config::{Overrides, Span, Stage, Tool};
use crate::events::Events;
use crate::events::ShutdownReason;
use crate::events::journal::Journal;
use crate::events::live_status::LiveStatusFile;
use crate::events::log::{Lines, Log};
use crate::events::notify::Notifier;
use crate::events::wake::WakeLock;
use crate::queue::lock::Lock;
use crate::supervisor::{self, Options, Preflight, RunSummary};

/// How long pending notifications may delay the exit, normally and after a signal.
const NOTIFY_TIMEOUT: Duration = Duration::from_secs(5);
const NOTIFY_TIMEOUT_AFTER_SIGNAL: Duration = Duration::from_secs(1);

/// The flags that stand in for settings.
#[derive(Args, Clone, Default)]
pub struct SettingFlags {
    /// How many PRDs run at the same time [default: 2]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// How often to look for changes that file events have missed [default: 5]
    #[arg(long, value_name = "SECONDS")]
    poll: Option<Span>,
    /// The agent CLI [default: claude]
    #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true)]
    tool: Option<Tool>,
    /// The model for every story, even one that names another [default: the agent's own]
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// Run agents directly on this machine, where they can reach all your files
    #[arg(long)]
    no_docker: bool,
    /// Land work on the remote's branch, by pushing it
    #[arg(long)]
    push: bool,
    /// How often to retry a failed setup or an overloaded provider [default: 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16))]
    max_retries: Option<u16>,
    /// The most agent runs for a PRD's stories [default: its stories, plus a third, and at least 2 more]
    #[arg(long, value_name = "N")]
    max_iterations: Option<u32>,
    /// Show desktop notifications, and ring the terminal's bell
    #[arg(long)]
    notify: bool,
}

impl SettingFlags {
    pub fn overrides(&self) -> Overrides {
        let Self { workers, poll, tool, model, no_docker, push, max_retries, max_iterations, notify } = self.clone();
        Overrides {
            workers,
            poll,
            tool,
            model,
            no_docker,
            push,
            max_retries: max_retries.map(usize::from),
            max_iterations,
            notify,
        }
    }
}

#[derive(Args, Clone, Default)]
pub struct RunArgs {
    /// Exit when nothing runs and nothing can start
    #[arg(long)]
    once: bool,
    /// How long --once waits for a usage limit, an outage or Docker [default: no limit]
    #[arg(long, value_name = "TIME")]
    max_wait: Option<Span>,
    /// Print the settings in effect, and exit
    #[arg(long)]
    print_config: bool,
    /// Run in the background, and return when the daemon has started
    #[arg(long, conflicts_with = "print_config")]
    detach: bool,
    #[command(flatten)]
    settings: SettingFlags,
    #[command(flatten)]
    process: ProcessFlags,
}

/// How this process behaves, whatever it works on.
#[derive(Args, Clone, Default)]
struct ProcessFlags {
    /// Write the log here instead of .ralph/ralph.log
    #[arg(long, value_name = "PATH")]
    log: Option<PathBuf>,
    /// Let the machine sleep while there is work
    #[arg(long)]
    no_keep_alive: bool,
    /// This is the daemon that --detach started
    #[arg(long, hide = true)]
    detached: bool,
    /// End what a killed daemon with this runtime left running
    #[arg(long, hide = true, value_name = "RUNTIME")]
    stop_orphans: Option<String>,
    /// Take more variables from this file of NAME=value lines
    #[arg(long, hide = true, value_name = "PATH")]
    env_file: Option<PathBuf>,
}

impl ProcessFlags {
    fn log_path(&self, project: &Project) -> Result<PathBuf> {
        match &self.log {
            Some(path) => Ok(std::path::absolute(path)?),
            None => Ok(project.layout.log()),
        }
    }
}

impl RunArgs {
    pub fn env_file(&self) -> Option<&Path> {
        self.process.env_file.as_deref()
    }

    /// The settings that these flags override. Fails if a service cannot run with the flags.
    pub fn for_service(&self) -> Result<Overrides> {
        ensure!(!self.detach && !self.print_config, "a service cannot run with --detach or --print-config");
        let is_log_absolute = self.process.log.as_ref().is_none_or(|log| log.is_absolute());
        ensure!(is_log_absolute, "a service needs an absolute path for --log");
        Ok(self.settings.overrides())
    }
}

pub async fn run(global: &Global, args: RunArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    if let Some(runtime) = &args.process.stop_orphans {
        return reaper::stop_orphans(&project, runtime).await;
    }
    let overrides = args.settings.overrides();
    if args.print_config {
        print_config(&project, &overrides)?;
        return Ok(Exit::Success);
    }
    if args.detach && !args.process.detached {
        return detach::start(&project.layout, &args.process.log_path(&project)?).await;
    }
    let options = Options { once: args.once, max_wait: args.max_wait.map(|time| time.0), only: Vec::new(), overrides };
    serve_with(&project, options, &args.process).await
}

/// Prints valid TOML, with comments on what the settings do not show by themselves.
fn print_config(project: &Project, overrides: &Overrides) -> Result<()> {
    let config = project.config(overrides)?;
    let unused_model = agent::check_models(&config)?;
    let choice = Choice::usual(&config, &Host::with_checkout(&project.repo), Stage::Implement);
    let model = match &choice.model {
        Some(model) => format!("{model}, from {}", choice.model_source),
        None => format!("none is named, so {} chooses", choice.program.name()),
    };
    let comments = [format!("Repository: {}", project.layout.root().display()), format!("Model for stories: {model}")];
    for comment in comments.into_iter().chain(unused_model.map(|problem| problem.to_string())) {
        print_out(&format!("# {}", crate::text::one_line(&comment)));
    }
    print_out(config.to_toml()?.trim_end());
    Ok(())
}

/// Serves the queue in this process, showing the log on stdout.
pub async fn serve(project: &Project, options: Options) -> Result<Exit> {
    serve_with(project, options, &ProcessFlags::default()).await
}

/// The same for the demo, which is too short to need a wake lock.
pub async fn serve_demo(project: &Project, options: Options) -> Result<Exit> {
    serve_with(project, options, &ProcessFlags { no_keep_alive: true, ..ProcessFlags::default() }).await
}

async fn serve_with(project: &Project, options: Options, process: &ProcessFlags) -> Result<Exit> {
    let signals = Signals::install()?;
    let (preflight, lock) = match supervisor::preflight(project.repo.clone(), &options.overrides) {
        Ok(checked) => checked,
        // A signal stops the programs that the preflight waits for.
        Err(error) => return signals.exit().ok_or(error),
    };
    let starting_reaper = signals.shutdown.run_until_cancelled(Reaper::start(&project.repo, preflight.config.runtime));
    let _reaper = starting_reaper.await.transpose()?;
    let events = open_events(&preflight, &process.log_path(project)?, process)?;
    let result = supervise(preflight, &lock, options, &events, &signals).await;
    events.close();
    let signal_exit = signals.exit();
    let exit = match result? {
        Some(summary) if summary.reason == ShutdownReason::NoAccess => Exit::Unusable,
        Some(summary) => Exit::from_success(summary.not_done == 0),
        None => Exit::Failure,
    };
    Ok(signal_exit.unwrap_or(exit))
}

/// Connects the readers of the daemon's events: the log, the journal, the live status, the console and the wake lock.
fn open_events(preflight: &Preflight, log: &Path, process: &ProcessFlags) -> Result<Events> {
    let Preflight { layout, config, secrets, .. } = preflight;
    let events = Events::default();
    let lines = Lines::new(config, secrets.clone());
    events.add(Log::open(log, config, lines.clone()).with_context(|| format!("cannot open {}", log.display()))?);
    events.add(Journal::open(layout, secrets.clone())?);
    events.add(LiveStatusFile::open(layout, log, secrets.clone())?);
    if process.detached {
        events.add(Handshake::new(layout, lines));
    } else {
        events.add(Console::new(lines, layout, config.timezone())?);
    }
    if !process.no_keep_alive
        && let Some(wake_lock) = WakeLock::new(&events)
    {
        events.add(wake_lock);
    }
    Ok(events)
}

/// Opens the runtime and runs the supervisor. Returns `None` if a signal arrives before the runtime is open.
async fn supervise(
    preflight: Preflight,
    lock: &Lock,
    options: Options,
    events: &Events,
    signals: &Signals,
) -> Result<Option<RunSummary>> {
    let opening = preflight.open(events, signals.shutdown.clone());
    let Some(opened) = signals.shutdown.run_until_cancelled(opening).await else { return Ok(None) };
    let context = opened?;
    let current_config = {
        let context = context.clone();
        move || context.settings().config
    };
    let notifier = Notifier::start(events, context.layout.root(), &context.secrets, current_config, ring_bell);
    let summary = supervisor::run(context, lock, options, signals.hangup.clone()).await?;
    let timeout = if signals.exit().is_some() { NOTIFY_TIMEOUT_AFTER_SIGNAL } else { NOTIFY_TIMEOUT };
    notifier.finish(events, timeout).await;
    Ok(Some(summary))
}

fn ring_bell() {
    if std::io::stderr().is_terminal() {
        let _ = std::io::stderr().write_all(b"\x07");
    }
}
