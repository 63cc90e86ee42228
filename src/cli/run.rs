//! `ralphd`: the daemon.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;

use super::console::Console;
use super::detach::{self, Handshake};
use super::signals::Signals;
use super::{Exit, Global, Project, print_out};
use crate::config::{Overrides, Span, Tool};
use crate::events::Events;
use crate::events::journal::Journal;
use crate::events::live_status::LiveStatusFile;
use crate::events::log::{Lines, Log};
use crate::events::notify::Notifier;
use crate::events::wake::WakeLock;
use crate::supervisor::{self, End, Options};

/// The flags that stand in for settings.
#[derive(Args, Clone, Default)]
pub struct SettingFlags {
    /// How many PRDs run at once
    #[arg(long, value_name = "N")]
    workers: Option<usize>,
    /// The time between rescans of the queue
    #[arg(long, value_name = "SECONDS")]
    poll: Option<Span>,
    /// The agent CLI
    #[arg(long, visible_alias = "agent", value_name = "NAME", ignore_case = true)]
    tool: Option<Tool>,
    /// The model for every story, whatever the story says
    #[arg(long, value_name = "M")]
    model: Option<String>,
    /// Run agents as plain processes, with no containment
    #[arg(long)]
    no_docker: bool,
    /// Land on the remote's branch
    #[arg(long)]
    push: bool,
    /// Tries after an overloaded provider or a failed setup
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16))]
    max_retries: Option<u16>,
    /// The most iterations for one PRD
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
    /// End when nothing runs and nothing can start
    #[arg(long)]
    once: bool,
    /// How long --once waits for a usage limit, an outage or the engine
    #[arg(long, value_name = "TIME")]
    max_wait: Option<Span>,
    /// Print the settings in effect, and exit
    #[arg(long)]
    print_config: bool,
    /// Run in the background, and return once the daemon is up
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
}

impl ProcessFlags {
    fn log(&self, project: &Project) -> Result<PathBuf> {
        Ok(self.log.as_ref().map(std::path::absolute).transpose()?.unwrap_or_else(|| project.layout.log()))
    }
}

impl RunArgs {
    /// What these flags say, if a service can run with them.
    pub fn for_service(&self) -> Result<Overrides> {
        ensure!(!self.detach && !self.print_config, "a service cannot run with --detach or --print-config");
        let is_findable = self.process.log.as_ref().is_none_or(|log| log.is_absolute());
        ensure!(is_findable, "a service needs an absolute path for --log");
        Ok(self.settings.overrides())
    }
}

pub async fn run(global: &Global, args: RunArgs) -> Result<Exit> {
    let (project, overrides) = (Project::open(global)?, args.settings.overrides());
    if args.print_config {
        print_out(project.config(&overrides)?.to_toml()?.trim_end());
        return Ok(Exit::Success);
    } else if args.detach && !args.process.detached {
        return detach::start(&project.layout, &args.process.log(&project)?).await;
    }
    let options = Options { once: args.once, max_wait: args.max_wait.map(|time| time.0), only: Vec::new(), overrides };
    serve_as(&project, options, &args.process).await
}

/// Serves the queue in this process, showing the log on stdout.
pub async fn serve(project: &Project, options: Options) -> Result<Exit> {
    serve_as(project, options, &ProcessFlags::default()).await
}

async fn serve_as(project: &Project, options: Options, process: &ProcessFlags) -> Result<Exit> {
    let signals = Signals::install()?;
    let (claim, _lock) = supervisor::preflight(project.repo.clone(), project.config(&options.overrides)?)?;
    let (events, lines, log) =
        (Events::default(), Lines::new(&claim.config, claim.secrets.clone()), process.log(project)?);
    events
        .add(Log::open(&log, &claim.config, lines.clone()).with_context(|| format!("cannot open {}", log.display()))?);
    events.add(Journal::open(&claim.layout, claim.secrets.clone())?);
    events.add(LiveStatusFile::open(&claim.layout, &log, claim.secrets.clone())?);
    if process.detached {
        events.add(Handshake::new(&claim.layout, lines));
    } else {
        events.add(Console::new(lines, &claim.layout, claim.config.timezone())?);
    }
    WakeLock::new(&events).filter(|_| !process.no_keep_alive).into_iter().for_each(|lock| events.add(lock));
    let served = async {
        let Some(context) = signals.shutdown.run_until_cancelled(claim.open(&events, signals.shutdown.clone())).await
        else {
            return Ok(None);
        };
        let context = context?;
        let live = context.clone();
        let config = move || live.settings().config;
        let notifier = Notifier::start(&events, context.layout.root(), &context.secrets, config, ring_bell);
        let report = supervisor::run(context, options, signals.hangup.clone()).await?;
        notifier.finish(&events, Duration::from_secs(if signals.exit().is_some() { 1 } else { 5 })).await;
        anyhow::Ok(Some(report))
    };
    let report = served.await;
    events.close();
    Ok(signals.exit().unwrap_or(match report? {
        Some(report) if report.end == End::NoAccess => Exit::Unusable,
        report => Exit::from_success(report.is_some_and(|report| report.not_done == 0)),
    }))
}

fn ring_bell() {
    if std::io::stderr().is_terminal() {
        let _ = std::io::stderr().write_all(b"\x07");
    }
}
