//! `ralphd issues`: queues a PRD for each labelled issue, runs those PRDs, and reports back on each issue.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use futures_util::future::try_join_all;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::run::{self, SettingFlags};
use super::{Exit, Global, Project, print_err, print_out};
use crate::config::{Config, Overrides, RuntimeKind, Span};
use crate::control::{self, Follower, PrdOutcome};
use crate::error::Problem;
use crate::events::{Event, Events, Sink};
use crate::github::{IntakeOptions, RateLimited, Standing, Tracker};
use crate::landing::Target;
use crate::layout::EXCLUDES;
use crate::queue::{PrdId, lock};
use crate::state::DaemonInfo;
use crate::supervisor::Options;
use crate::text::one_line;

/// How long reporting waits for a rate limit. The work is done by then, and the next run can report instead.
const MAX_WAIT_TO_REPORT: Duration = Duration::from_secs(90);

/// Work on the open GitHub issues that have a label
///
/// Each issue becomes one PRD. If a daemon is running, it does the work. Otherwise this command does it, and runs no
/// other PRDs. ralphd comments on an issue if its work fails, and closes it when the work is in the target branch.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd issues --dry-run\n  ralphd issues --label bug\n  ralphd issues --again 12")]
pub struct IssuesArgs {
    /// The label [default: github.label, or ralph]
    #[arg(long)]
    label: Option<String>,
    /// The repository [default: github.repo, or the one that gh finds among the remotes]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Create a new PRD for an issue that already had one
    #[arg(long, value_name = "NUMBER", value_parser = |text: &str| text.trim_start_matches('#').parse::<u64>())]
    again: Vec<u64>,
    /// Only list the issues that would be queued
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for a rate limit, a usage limit or the container engine
    #[arg(long, value_name = "TIME")]
    max_wait: Option<Span>,
    #[command(flatten)]
    settings: SettingFlags,
}

impl IssuesArgs {
    fn config(&self, project: &Project) -> Result<Config> {
        let mut config = project.config(&self.settings.overrides())?;
        let github = config.github.get_or_insert_default();
        if let Some(label) = &self.label {
            github.label.clone_from(label);
        }
        if let Some(repo) = &self.repo {
            github.repo = Some(repo.clone());
        }
        if github.label.trim().is_empty() {
            bail!("the label (--label or github.label) must not be empty");
        }
        Ok(config)
    }
}

pub async fn run(global: &Global, args: IssuesArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, .. } = &project;
    let config = args.config(&project)?;
    let overrides = args.settings.overrides();
    let target = Target::find(repo, &control::open_store(layout)?, &config)?;
    repo.exclude(EXCLUDES)?;
    if !args.dry_run
        && let Some(pid) = lock::holder(layout)
    {
        check_flags_match_daemon(&project, pid, &config, &overrides)?;
    }
    let events = Events::default();
    events.add(PrintEvents { zone: config.timezone() });
    let tracker = Tracker { layout, repo, target: &target, config: &config, events: &events };

    let intake = IntakeOptions { again: args.again, dry_run: args.dry_run };
    let max_wait = args.max_wait.map(|time| time.0);
    let issues =
        retry_on_rate_limit(max_wait, async || tracker.take(&intake).await).await.context("cannot list the issues")?;
    print_issues(&issues, intake.dry_run);
    let is_refused = |(number, standing): &(u64, Standing)| {
        intake.again.contains(number) && matches!(standing, Standing::LeftOut(_))
    };
    let intake_exit = Exit::from_success(!issues.iter().any(is_refused));
    if intake.dry_run {
        return Ok(intake_exit);
    }

    let only: Vec<PrdId> = tracker.under_way().await?.into_iter().map(|entry| entry.id).collect();
    let work_exit = if only.is_empty() {
        Exit::Success
    } else if let Some(pid) = lock::holder(layout) {
        follow(&project, pid, &only, &config.timezone()).await?
    } else {
        run::serve(&project, Options { once: true, max_wait, only, overrides }).await?
    };
    if let Exit::Signal(_) = work_exit {
        return Ok(work_exit);
    }

    let errors = report_to_issues(&tracker, max_wait).await;
    for error in &errors {
        print_err(&format!("error: {error}. The daemon or the next `ralphd issues` will retry."));
    }
    if !errors.is_empty() {
        return Ok(Exit::Unusable);
    }
    Ok(if work_exit == Exit::Success { intake_exit } else { work_exit })
}

/// A running daemon uses its own settings. So a flag that asks for other settings is an error, and not ignored.
fn check_flags_match_daemon(project: &Project, pid: i32, config: &Config, flags: &Overrides) -> Result<()> {
    let daemon = DaemonInfo::of(&project.store, pid)?.unwrap_or_default();
    let mut daemon_config = project.config(&Overrides { push: daemon.pushes && flags.push, ..Overrides::default() })?;
    daemon_config.github.clone_from(&config.github);
    if flags.no_docker && daemon.on_host {
        daemon_config.runtime = RuntimeKind::Host;
    }
    if daemon_config != *config {
        bail!(Problem::new(
            format!("the daemon that would do the work (pid {pid}) ignores these flags"),
            "remove them, or first stop the daemon with `ralphd stop`"
        ));
    }
    Ok(())
}

/// Comments on the issues and closes them. Returns a message for each error.
async fn report_to_issues(tracker: &Tracker<'_>, max_wait: Option<Duration>) -> Vec<String> {
    let max_wait = max_wait.map_or(MAX_WAIT_TO_REPORT, |time| time.min(MAX_WAIT_TO_REPORT));
    let result = retry_on_rate_limit(Some(max_wait), async || tracker.report().await).await;
    result.unwrap_or_else(|error| vec![format!("{error:#}")])
}

/// Tries again after each rate limit, unless that would take longer than `max_wait` in all.
async fn retry_on_rate_limit<T>(max_wait: Option<Duration>, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        let error = match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(RateLimited { until }) = error.downcast_ref() else { return Err(error) };
        let wait = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
        if max_wait.is_some_and(|max_wait| start.elapsed() + wait > max_wait) {
            return Err(error);
        }
        print_err(&format!("{error}; waiting"));
        tokio::time::sleep(wait).await;
    }
}

fn print_issues(issues: &[(u64, Standing)], dry_run: bool) {
    if issues.is_empty() {
        print_out("No open issue has the label.");
    }
    for (number, standing) in issues {
        match standing {
            Standing::Queued(slug) if dry_run => print_out(&format!("#{number} would be queued as {slug}")),
            // An event has reported this one already.
            Standing::Queued(_) => {}
            Standing::Known(slug) => print_out(&one_line(&format!("#{number} already has a PRD: {slug}"))),
            Standing::LeftOut(reason) => print_err(&format!("#{number} is skipped: {reason}")),
        }
    }
}

/// Prints the events of these PRDs while the daemon runs them.
async fn follow(project: &Project, pid: i32, ids: &[PrdId], zone: &TimeZone) -> Result<Exit> {
    print_err(&format!("The daemon (pid {pid}) does the work. Ctrl+C only stops this output."));
    let print_event = |event: &Event| {
        // Every follower gets the daemon's own events, so printing them would repeat them.
        if event.slug.is_some()
            && let Some(message) = event.message(zone)
        {
            print_out(&one_line(&format!("[{}] {message}", event.tag())));
        }
    };
    let followers = ids.iter().map(async |id| Follower::new(&project.layout, id)?.until_end(print_event).await);
    let outcomes = try_join_all(followers).await?;
    Ok(Exit::from_success(outcomes.iter().all(|outcome| matches!(outcome, PrdOutcome::Done(_)))))
}

/// The sink that prints each event's message on stdout.
struct PrintEvents {
    zone: TimeZone,
}

impl Sink for PrintEvents {
    fn receive(&mut self, event: &Event) {
        if let Some(message) = event.message(&self.zone) {
            print_out(&message);
        }
    }
}
