//! Runs one job to its end, for `loop`, `plan`, `build`, `prd` and `convert`. A running daemon gets the
//! job. Without one, this process serves the queue for that job alone.

mod flags;
mod submit;

use std::time::Duration;

use anyhow::{Result, bail};
pub use flags::{AgentFlags, JobFlags, LandingFlags};

use super::signals::Signals;
use super::{Exit, Project, print_err, print_out, run};
use crate::config::Overrides;
use crate::control::{self, Follower, PrdOutcome};
use crate::error::Problem;
use crate::layout::Layout;
use crate::queue::archive::Summary;
use crate::queue::lock::{self, LockError};
use crate::queue::{PrdId, State};
use crate::state::DaemonInfo;
use crate::supervisor::{self, Options};
use crate::text::{shell_word, some_of};
use crate::workflow::{Workflow, input_docs};

/// A daemon that has just started needs a moment to write its `DaemonInfo`.
const DAEMON_INFO_ATTEMPTS: usize = 100;
const DAEMON_INFO_INTERVAL: Duration = Duration::from_millis(100);

pub struct ForegroundJob<'a> {
    pub project: &'a Project,
    pub flags: &'a JobFlags,
    pub workflow: Workflow,
    /// The name becomes the end of the job's slug.
    pub name: String,
    pub title: String,
    pub task: String,
}

/// How a job ended, as far as this process saw.
pub struct ForegroundResult {
    pub id: PrdId,
    pub exit: Exit,
    summary: Option<Summary>,
}

impl ForegroundResult {
    /// The path of the document that the job wrote.
    pub fn document(&self) -> Option<&str> {
        self.summary.as_ref()?.document.as_deref()
    }
}

/// Why this process stopped following a job that a daemon runs.
enum FollowEnd {
    Outcome(PrdOutcome),
    /// A signal ends only the following. The job goes on.
    Interrupted(Exit),
}

impl ForegroundJob<'_> {
    pub async fn run(&self) -> Result<ForegroundResult> {
        self.check_can_run().await?;
        self.warn_about_unseen_files()?;
        let (id, follower) = self.submit()?;
        let (exit, outcome) = self.serve_or_follow(&id, follower).await?;
        let summary = match outcome {
            Some(PrdOutcome::Done(archived)) => archived.summary(),
            unfinished => {
                print_err(&describe_unfinished(&self.project.layout, &id.slug, unfinished));
                None
            }
        };
        let exit = if exit == Exit::Success && summary.is_none() { Exit::Failure } else { exit };
        Ok(ForegroundResult { id, exit, summary })
    }

    fn overrides(&self) -> Overrides {
        Overrides { no_docker: self.flags.no_docker, push: self.workflow.push, ..self.flags.agent.overrides() }
    }

    /// Fails, before anything is queued, if the running daemon or this process could not run the job.
    async fn check_can_run(&self) -> Result<()> {
        let Project { layout, store, repo, .. } = self.project;
        control::require_owner(layout)?;
        for _ in 0..DAEMON_INFO_ATTEMPTS {
            let Some(pid) = lock::holder(layout) else {
                let flags = self.overrides();
                match supervisor::preflight(repo.clone(), &flags) {
                    Ok(_) => return Ok(()),
                    Err(error) if is_lock_held(&error) => continue,
                    Err(error) => return Err(error),
                }
            };
            match DaemonInfo::of(store, pid)? {
                Some(daemon) => return self.check_flags_match_daemon(pid, &daemon),
                None => tokio::time::sleep(DAEMON_INFO_INTERVAL).await,
            }
        }
        bail!(Problem::new(
            "the running daemon is a different version of ralphd, and cannot take this job",
            "restart it"
        ))
    }

    fn check_flags_match_daemon(&self, pid: i32, daemon: &DaemonInfo) -> Result<()> {
        let flag = if self.flags.no_docker && !daemon.on_host {
            "--no-docker"
        } else if self.workflow.push && !daemon.pushes {
            "--push"
        } else {
            return Ok(());
        };
        bail!(Problem::new(
            format!(
                "{flag} cannot be used, because the daemon that would run this job (pid {pid}) was started without it"
            ),
            "remove the flag, or first stop the daemon with `ralphd stop`"
        ))
    }

    /// Warns about files that the task names, but that the agent will not see as the user does.
    fn warn_about_unseen_files(&self) -> Result<()> {
        let repo = &self.project.repo;
        let named = &self.workflow.input_docs;
        let documents = input_docs::documents(repo, named)?;
        let mut unseen = repo.uncommitted(named)?;
        unseen.retain(|path| !documents.contains(path));
        for path in named {
            if repo.root().join(path).exists() && repo.ignores(path)? {
                unseen.push(path.clone());
            }
        }
        if !unseen.is_empty() {
            let names: Vec<_> = unseen.iter().map(|path| path.to_string_lossy()).collect();
            print_err(&format!(
                "warning: the agent will not see the uncommitted changes in {}; ralphd copies only specs and plans \
                 that git does not ignore",
                some_of(&names, 8)
            ));
        }
        Ok(())
    }

    /// Waits for the end of the job, and runs it here whenever there is no daemon. The outcome is `None`
    /// if the job goes on in a daemon.
    async fn serve_or_follow(&self, id: &PrdId, mut follower: Follower) -> Result<(Exit, Option<PrdOutcome>)> {
        let Project { layout, store, .. } = self.project;
        let agent_runs = || store.record(id).ok().flatten().map(|record| record.runs);
        loop {
            let Some(pid) = lock::holder(layout) else {
                let options =
                    Options { once: true, only: vec![id.clone()], max_wait: None, overrides: self.overrides() };
                match run::serve(self.project, options).await {
                    Ok(exit) => return Ok((exit, follower.outcome()?)),
                    Err(error) if is_lock_held(&error) => continue,
                    Err(error) => {
                        print_err(&format!("{} stays in the queue. Run the same command to continue it.", id.slug));
                        return Err(error);
                    }
                }
            };
            let runs_before = agent_runs();
            match self.follow(pid, id, follower).await? {
                FollowEnd::Interrupted(exit) => return Ok((exit, None)),
                // The daemon ended without working on this job, because it served only another command's job.
                FollowEnd::Outcome(PrdOutcome::Unserved) if agent_runs() == runs_before => {
                    follower = Follower::new(layout, id)?;
                }
                FollowEnd::Outcome(outcome) => {
                    let is_done = matches!(outcome, PrdOutcome::Done(_));
                    return Ok((Exit::from_success(is_done), Some(outcome)));
                }
            }
        }
    }

    /// Prints the job's events while the daemon with this `pid` runs it.
    async fn follow(&self, pid: i32, id: &PrdId, follower: Follower) -> Result<FollowEnd> {
        let slug = shell_word(&id.slug);
        print_err(&format!(
            "The daemon (pid {pid}) runs this job. Ctrl+C only stops this output. To stop the job, run `ralphd \
             cancel {slug}`."
        ));
        let zone = self.project.config(&self.overrides())?.timezone();
        let signals = Signals::install()?;
        let following = follower.until_end(|event| {
            if let Some(message) = event.message(&zone) {
                print_out(&format!("{} {message}", event.time.to_zoned_datetime(zone.clone()).strftime("%T")));
            }
        });
        Ok(match signals.shutdown.run_until_cancelled(following).await {
            Some(outcome) => FollowEnd::Outcome(outcome?),
            None => FollowEnd::Interrupted(signals.exit().unwrap_or(Exit::Failure)),
        })
    }
}

/// Whether another ralphd took the queue's lock first.
fn is_lock_held(error: &anyhow::Error) -> bool {
    matches!(error.downcast_ref(), Some(LockError::Held(_)))
}

fn describe_unfinished(layout: &Layout, slug: &str, outcome: Option<PrdOutcome>) -> String {
    match outcome {
        Some(PrdOutcome::Stopped { state: State::Draft, .. } | PrdOutcome::Gone) => format!("{slug} was cancelled."),
        Some(PrdOutcome::Stopped { state, reason }) => {
            let note = if state == State::Conflict { layout.conflict_note(slug) } else { layout.failure_note(slug) };
            format!("{slug} is ~{state}: {reason}\nSee {}. Run the same command to retry.", layout.show(&note))
        }
        Some(_) => format!("{slug} is not finished. To continue it, run the same command or start the daemon."),
        None => format!("{slug} continues in the daemon."),
    }
}
