//! One PRD's life in a slot: setup, iterations, checks and the gate.
//!
//! [`Job`] decides the order of the steps. Three parts do the work, and none of them knows the job:
//! [`branch`] changes the PRD's branch, [`workspace`] runs setup and checks in the slot's sandbox, and
//! [`agent`] runs one agent and collects what it left.

mod agent;
mod agent_step;
mod branch;
mod checks;
mod context;
mod dependencies;
mod exit;
mod finish;
mod gate;
mod lifecycle;
mod next;
mod phase;
mod prepare;
mod recovery;
mod red_target;
mod review;
mod revision;
mod settings;
mod stack;
mod stalls;
mod story;
pub mod trial;
mod workspace;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent::Collector;
pub use agent::{BriefSource, EarlyFailures, choose, preview_prompt, with_fallbacks};
use anyhow::Result;
use branch::Branch;
pub use branch::merged_head;
pub use context::Context;
pub use dependencies::Dependencies;
pub use exit::JobExit;
use exit::StepResult;
pub use finish::{Parking, finish, park, summary};
pub use lifecycle::{JobOutcome, PendingExit};
use next::Step;
use phase::PhaseTracker;
pub use recovery::{recover, rescue_slot};
use red_target::{TargetProbe, TargetState};
pub use settings::{ConfigStamp, Settings, SharedSettings};
pub use stalls::{Stalled, Stalls};
use tokio_util::sync::CancellationToken;
pub use workspace::{Client, CommandKind, ScratchOptions, Workspace, base_variables};

use crate::config::Config;
use crate::error::Unavailable;
use crate::events::{Events, Phase};
use crate::landing::Turn;
use crate::prd::Prd;
use crate::queue::Entry;
use crate::queue::archive::Summary;
use crate::state::Record;
use crate::sync::blocking;
use crate::workflow::JobKind;

/// How long an unreadable PRD is taken to be half saved. After that it counts as invalid.
pub const HALF_SAVED_TIMEOUT: Duration = Duration::from_secs(4);

const INVALID_PRD_HINT: &str = "Fix the file.";

pub struct Job {
    context: Arc<Context>,
    events: Events,
    phase: PhaseTracker,
    /// Fires on a shutdown, and when the PRD is cancelled.
    cancel: CancellationToken,
    entry: Entry,
    record: Record,
    /// The config, the PRD and its kind are read again before each step.
    config: Arc<Config>,
    prd: Prd,
    kind: JobKind,
    workspace: Workspace,
    is_prepared: bool,
    /// Provider outages in a row.
    outages: usize,
    remote_failures: usize,
    /// What the checks of the last gate left to say in the summary.
    gate_remarks: Vec<String>,
    target_state: TargetState,
    turn: Turn,
}

impl Job {
    pub fn new(
        context: &Arc<Context>,
        slot: usize,
        entry: Entry,
        record: Record,
        prd: Prd,
        cancel: CancellationToken,
    ) -> Result<Self> {
        let workspace = Workspace::open(context, slot, entry.slug())?;
        Ok(Self {
            context: context.clone(),
            events: workspace.events().clone(),
            phase: workspace.phase().clone(),
            cancel,
            turn: context.turns.for_job(entry.slug()),
            entry,
            record,
            config: workspace.config().clone(),
            kind: JobKind::of(&prd),
            prd,
            workspace,
            is_prepared: false,
            outages: 0,
            remote_failures: 0,
            gate_remarks: Vec::new(),
            target_state: TargetState::NotTried { may_repair: context.pauses.current().hold.is_some() },
        })
    }

    /// Does the next step, and returns the summary once the PRD is done.
    async fn step(&mut self) -> StepResult<Option<Summary>> {
        self.workspace.ensure_can_run(&self.cancel)?;
        // An open run is collected with the settings that it began with.
        if self.record.open_run.is_none() {
            let reading = self.context.settings.for_step(|| self.context.config_stamp());
            let settings = self.cancel.run_until_cancelled(reading).await.ok_or(JobExit::Interrupted)?;
            self.workspace.use_settings(settings).await?;
            self.config = self.workspace.config().clone();
        }
        self.reload_prd().await?;
        self.workspace.notice_loss();

        let step = next::step(&self.record, &self.prd, &self.config.limits);
        // Preparing cleans the slot, so the work of an open run has to be collected first.
        if !self.is_prepared && step != Step::Collect {
            return self.prepare().await;
        }
        if step != Step::Gate && step != Step::Collect {
            // New work may take long, and the other branches do not wait for it.
            self.turn.release();
        }
        match step {
            Step::Collect => self.collector().collect_open_run().await?,
            Step::Verify => self.verify().await?,
            Step::Implement { story } => self.implement(&story).await?,
            Step::Revise => self.revise().await?,
            Step::Gate => return self.gate().await,
            Step::TooManyFailedRuns => return Err(self.too_many_failed_runs()),
            Step::Stuck => return Err(self.stuck().await?),
            Step::OutOfIterations => return Err(self.out_of_iterations().await?),
        }
        Ok(None)
    }

    /// Picks up the user's edits to the PRD, and updates the budget to match.
    async fn reload_prd(&mut self) -> StepResult<()> {
        self.prd = read_prd(&self.context.queue.path(&self.entry), &self.cancel).await?;
        self.kind = JobKind::read(&self.prd).map_err(|error| JobExit::fail(format!("{error:#}"), INVALID_PRD_HINT))?;

        self.update_budget();
        Ok(())
    }

    /// Brings the budget of iterations, and the countdown to the next reflection, in line with the PRD.
    fn update_budget(&mut self) {
        let open = self.prd.stories.iter().filter(|story| !story.passes);
        self.record.attempt.stories_seen_open.extend(open.map(|story| story.id.clone()));
        let workflow = self.kind.workflow();
        let attempt = &mut self.record.attempt;
        let requested = workflow.and_then(|workflow| workflow.iterations);
        // `build 1` after an interrupted `build` asks for one more iteration, however many were spent.
        let has_new_budget = requested.is_some() && requested != attempt.own_budget;
        if has_new_budget && !self.is_prepared {
            attempt.iterations = 0;
        }
        attempt.own_budget = workflow.map(|workflow| workflow.budget(&self.config.limits));

        let steering = &mut self.record.steering;
        steering.countdown =
            if self.kind.writes_document() { None } else { steering.iterations_until_reflection(&self.config.r#loop) };
    }

    fn save(&self) -> Result<()> {
        self.context.store.save(&self.record)
    }

    fn branch(&mut self) -> Branch<'_> {
        Branch::new(&self.context, &self.events, &mut self.record)
    }

    fn collector(&mut self) -> Collector<'_> {
        Collector::new(&self.context, &mut self.workspace, &mut self.record, Some(&self.prd))
    }

    fn target_probe(&mut self) -> TargetProbe<'_> {
        TargetProbe {
            context: &self.context,
            workspace: &mut self.workspace,
            cancel: &self.cancel,
            slug: self.entry.slug(),
            has_own_checks: self.prd.quality_checks.is_some(),
            state: &mut self.target_state,
            attempt: &mut self.record.attempt,
        }
    }

    /// Sleeps, and shows the slot as "Waiting `purpose`" meanwhile.
    async fn wait(&self, time: Duration, purpose: &str) -> StepResult<()> {
        self.phase.enter(Phase::Waiting, purpose);
        exit::sleep(time, &self.cancel).await
    }
}

/// Reads the PRD, and waits a while if it looks half saved.
async fn read_prd(path: &Path, cancel: &CancellationToken) -> StepResult<Prd> {
    let started = Instant::now();
    let error = loop {
        match blocking(|| Prd::read(path)) {
            Ok(prd) => return Ok(prd),
            Err(error) if started.elapsed() >= HALF_SAVED_TIMEOUT => break error,
            Err(_) => exit::sleep(Duration::from_millis(50), cancel).await?,
        }
    };
    Err(if !path.exists() {
        JobExit::Interrupted
    } else if error.is_transient() {
        Unavailable::new(error.to_string()).into()
    } else if error.is_io() {
        error.into()
    } else {
        JobExit::fail(error.to_string(), INVALID_PRD_HINT)
    })
}
