//! `ralphd issues`: takes in the labelled issues, sees their PRDs through, and tells each issue.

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
use crate::events::{Event, Events, Sink};
use crate::github::{IntakeOptions, RateLimited, Standing, Tracker};
use crate::landing::Target;
use crate::layout::EXCLUDES;
use crate::queue::{PrdId, lock};
use crate::state::DaemonInfo;
use crate::supervisor::Options;
use crate::text::one_line;

/// The work is done by then, and the next run tells the issues just as well.
const MAX_WAIT_TO_REPORT: Duration = Duration::from_secs(90);

/// Work on the open GitHub issues that have a label
///
/// Each becomes one PRD, once. A running daemon does the work; otherwise this command does, and leaves the
/// other PRDs alone. A failure is commented on, and an issue is closed once its work is in the target.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd issues --dry-run\n  ralphd issues --label bug\n  ralphd issues --again 12")]
pub struct IssuesArgs {
    /// The label [default: github.label, or ralph]
    #[arg(long)]
    label: Option<String>,
    /// The repository [default: github.repo, or the one that gh finds among the remotes]
    #[arg(long, value_name = "OWNER/NAME")]
    repo: Option<String>,
    /// Make a new PRD for an issue that has had one
    #[arg(long, value_name = "NUMBER", value_parser = |text: &str| text.trim_start_matches('#').parse::<u64>())]
    again: Vec<u64>,
    /// Only list what would be taken
    #[arg(long)]
    dry_run: bool,
    /// How long to wait for a rate limit, a usage limit or the engine
    #[arg(long, value_name = "TIME")]
    max_wait: Option<Span>,
    #[command(flatten)]
    settings: SettingFlags,
}

impl IssuesArgs {
    fn config(&self, project: &Project) -> Result<Config> {
        let mut config = project.config(&self.settings.overrides())?;
        let github = config.github.get_or_insert_default();
        self.label.iter().for_each(|label| github.label.clone_from(label));
        github.repo = self.repo.clone().or(github.repo.take());
        if github.label.trim().is_empty() {
            bail!("--label, like github.label, must name a label");
        }
        Ok(config)
    }
}

pub async fn run(global: &Global, args: IssuesArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Project { repo, layout, .. } = &project;
    let (config, overrides) = (args.config(&project)?, args.settings.overrides());
    let target = Target::find(repo, &control::open_store(layout)?, &config)?;
    repo.exclude(EXCLUDES)?;
    let daemon = lock::holder(layout);
    if let Some(pid) = daemon.filter(|_| !args.dry_run) {
        refuse_flags(&project, pid, &config, &overrides)?;
    }
    let events = Events::default();
    events.add(Progress(config.timezone()));
    let tracker = Tracker { layout, repo, target: &target, config: &config, events: &events };

    let (wish, max_wait) =
        (IntakeOptions { again: args.again, dry_run: args.dry_run }, args.max_wait.map(|time| time.0));
    let standings = patiently(max_wait, async || tracker.take(&wish).await).await.context("cannot list the issues")?;
    let is_refused = |(number, it): &(u64, Standing)| wish.again.contains(number) && matches!(it, Standing::LeftOut(_));
    let mut exit = Exit::from_success(!standings.iter().any(is_refused));
    describe(&standings, &wish);
    if wish.dry_run {
        return Ok(exit);
    }

    let only: Vec<PrdId> = tracker.under_way().await?.into_iter().map(|entry| entry.id).collect();
    let worked = match lock::holder(layout) {
        _ if only.is_empty() => Exit::Success,
        Some(pid) => follow(&project, pid, &only, &config.timezone()).await?,
        None => run::serve(&project, Options { once: true, max_wait, only, overrides }).await?,
    };
    match worked {
        Exit::Signal(_) => return Ok(worked),
        Exit::Success => {}
        _ => exit = worked,
    }
    let patience = max_wait.map_or(MAX_WAIT_TO_REPORT, |time| time.min(MAX_WAIT_TO_REPORT));
    let troubles = patiently(Some(patience), async || tracker.report().await).await;
    for trouble in troubles.unwrap_or_else(|error| vec![format!("{error:#}")]) {
        print_err(&format!("error: {trouble}. The next `ralphd issues`, or the daemon, tries again."));
        exit = Exit::Unusable;
    }
    Ok(exit)
}

/// A daemon works by its own settings, so none that is asked for here may differ unnoticed.
fn refuse_flags(project: &Project, pid: i32, config: &Config, flags: &Overrides) -> Result<()> {
    let serving = DaemonInfo::of(&project.store, pid)?.unwrap_or_default();
    let mut daemons = project.config(&Overrides { push: serving.pushes && flags.push, ..Overrides::default() })?;
    daemons.github.clone_from(&config.github);
    if flags.no_docker && serving.on_host {
        daemons.runtime = RuntimeKind::Host;
    }
    if daemons != *config {
        bail!("the daemon that would do the work (pid {pid}) ignores these flags; leave them out, or `ralphd stop` it");
    }
    Ok(())
}

/// Tries again after each rate limit, for as long as `limit` allows.
async fn patiently<T>(limit: Option<Duration>, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        let error = match attempt().await {
            Err(error) => error,
            done => return done,
        };
        let Some(RateLimited { until }) = error.downcast_ref() else { return Err(error) };
        let wait = Duration::try_from(until.duration_since(Timestamp::now())).unwrap_or_default();
        if limit.is_some_and(|limit| began.elapsed() + wait > limit) {
            return Err(error);
        }
        print_err(&format!("{error}; waiting"));
        tokio::time::sleep(wait).await;
    }
}

fn describe(standings: &[(u64, Standing)], wish: &IntakeOptions) {
    if standings.is_empty() {
        print_out("No open issue has the label.");
    }
    for (number, standing) in standings {
        match standing {
            Standing::Queued(slug) if wish.dry_run => print_out(&format!("#{number} would be queued as {slug}")),
            Standing::Queued(_) => {}
            Standing::Known(slug) => print_out(&one_line(&format!("#{number} has had its PRD: {slug}"))),
            Standing::LeftOut(reason) => print_err(&format!("#{number} is left out: {reason}")),
        }
    }
}

async fn follow(project: &Project, pid: i32, ids: &[PrdId], zone: &TimeZone) -> Result<Exit> {
    print_err(&format!("Handed to ralphd (pid {pid}). Ctrl+C only stops following."));
    let fates = try_join_all(ids.iter().map(async |id| {
        let show = |event: &Event| {
            if let Some(message) = event.message(zone).filter(|_| event.slug.is_some()) {
                print_out(&one_line(&format!("[{}] {message}", event.tag())));
            }
        };
        Follower::new(&project.layout, id)?.until_end(show).await
    }));
    Ok(Exit::from_success(fates.await?.iter().all(|outcome| matches!(outcome, PrdOutcome::Done(_)))))
}

struct Progress(TimeZone);

impl Sink for Progress {
    fn receive(&mut self, event: &Event) {
        event.message(&self.0).iter().for_each(|message| print_out(&one_line(message)));
    }
}
