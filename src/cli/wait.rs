//! `ralphd wait`.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out};
use crate::config::Span;
use crate::control::{self, ArchiveBaseline, POLL_INTERVAL, PrdOutcome};
use crate::layout::Layout;
use crate::queue::{Found, State, lock};
use crate::text::one_line;

/// How long to wait for a daemon to appear. In `ralphd & ralphd wait`, the daemon may start later than this command.
const DAEMON_START_TIMEOUT: Duration = Duration::from_secs(2);

/// Wait until one PRD or the whole queue has finished
///
/// It exits with 0 if everything that it waited for is done, and with 1 if not. It does not wait for a PRD that cannot
/// start, such as one that depends on a failed PRD.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd wait login && git push\n  ralphd wait --timeout 8h")]
pub struct WaitArgs {
    /// The PRD's name, or a unique part of it
    name: Option<String>,
    /// Give up after this long, such as 90s or 2h
    #[arg(long, value_name = "TIME")]
    timeout: Option<Span>,
}

pub async fn run(global: &Global, args: &WaitArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let waiting = async {
        match &args.name {
            Some(name) => wait_for_prd(&project, name).await,
            None => wait_for_queue(&project.layout).await,
        }
    };
    let Some(limit) = args.timeout else { return waiting.await };
    tokio::time::timeout(limit.0, waiting).await.unwrap_or_else(|_| {
        print_err(&format!("Gave up waiting after {limit}; run `ralphd status` to see what is happening"));
        Ok(Exit::Failure)
    })
}

async fn wait_for_prd(project: &Project, name: &str) -> Result<Exit> {
    let baseline = ArchiveBaseline::now(&project.layout)?;
    let found = project.queue.find_anywhere(name)?;
    let outcome = match &found {
        Found::Archived(archived) => PrdOutcome::Done(archived.clone()),
        Found::Queued(entry) => {
            let follower = baseline.follow(&entry.id);
            if matches!(entry.state, State::Ready | State::Running) {
                wait_for_daemon(&project.layout).await;
            }
            tokio::select! {
                outcome = follower.until_end(|_| ()) => outcome?,
                outcome = control::until_stuck(&project.layout, &entry.id) => outcome?,
            }
        }
    };
    Ok(print_outcomes(&project.layout, &[(found.slug().to_owned(), outcome)]))
}

async fn wait_for_queue(layout: &Layout) -> Result<Exit> {
    let outcomes = control::until_idle(layout, wait_for_daemon(layout)).await?;
    if outcomes.is_empty() {
        print_out("Nothing is ready or running");
    }
    Ok(print_outcomes(layout, &outcomes))
}

async fn wait_for_daemon(layout: &Layout) {
    let start = Instant::now();
    while lock::holder(layout).is_none() && start.elapsed() < DAEMON_START_TIMEOUT {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Prints a line for each slug and its outcome. The exit is a success if all are done.
fn print_outcomes(layout: &Layout, outcomes: &[(String, PrdOutcome)]) -> Exit {
    for (slug, outcome) in outcomes {
        print_out(&one_line(&describe(layout, slug, outcome)));
    }
    Exit::from_success(outcomes.iter().all(|(_, outcome)| matches!(outcome, PrdOutcome::Done(_))))
}

fn describe(layout: &Layout, slug: &str, outcome: &PrdOutcome) -> String {
    match outcome {
        PrdOutcome::Done(archived) => format!("{slug} is done, and archived in {}", layout.show(&archived.folder)),
        PrdOutcome::Stopped { state: State::Draft, .. } => format!("{slug} is a draft"),
        PrdOutcome::Stopped { state: State::Ready, reason } => format!("{slug} cannot start: {reason}"),
        PrdOutcome::Stopped { state, reason } if reason.is_empty() => format!("{slug} is ~{state}"),
        PrdOutcome::Stopped { state, reason } => format!("{slug} is ~{state}: {reason}"),
        PrdOutcome::Gone => format!("{slug} was removed from the queue"),
        PrdOutcome::Unserved => format!("{slug} is not done, and ralphd is not running; start it with `ralphd`"),
    }
}
