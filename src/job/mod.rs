//! One PRD's life in a slot: setup, iterations, checks, the gate.

mod agent_run;
mod carrying;
mod checks;
mod command;
mod context;
mod delivery;
mod ending;
mod footing;
mod gate;
mod harvest;
mod lifecycle;
mod meter;
mod next;
mod repair;
mod review;
mod run_file;
mod setup;
mod steering;
mod stop;
mod story;
mod template;
mod transcript;
mod verdict;
mod watchdog;
mod workflow;
mod writing;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use agent_run::choose;
use anyhow::{Context as _, Result};
pub use context::{Context, Settings};
pub use ending::{Parking, finish, merged_head, park, summary};
pub use lifecycle::Outcome;
use next::Step;
use setup::SetupState;
use stop::{Flow, Stop};
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::error::{Problem, Unavailable};
use crate::events::{EventKind, Events, Phase};
use crate::files;
use crate::git::{Oid, branch_ref};
use crate::prd::Prd;
use crate::queue::Entry;
use crate::queue::archive::{Delivery, Summary};
use crate::sandbox::{CheckoutSpec, Runtime, Sandbox};
use crate::state::{BlockCause, Record};
use crate::sync::blocking;

/// How long a PRD may be unreadable before it counts as bad rather than as being written.
pub const SETTLE: Duration = Duration::from_secs(4);

pub struct Job {
    context: Arc<Context>,
    events: Events,
    slot: usize,
    entry: Entry,
    record: Record,
    prd: Prd,
    config: Arc<Config>,
    runtime: Arc<dyn Runtime>,
    sandbox: Box<dyn Sandbox>,
    /// Ends the step that is under way.
    interrupt: CancellationToken,
    has_begun: bool,
    phase: Option<Phase>,
    phase_detail: String,
    setup: SetupState,
    /// The passes that were earned in this slot, whose output is therefore here.
    passed_here: HashSet<String>,
    /// Provider outages in a row.
    outages: usize,
    remote_failures: usize,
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
        let Settings { config, runtime } = context.settings();
        Ok(Self {
            events: context.events.about(entry.slug(), Some(slot)),
            context: context.clone(),
            sandbox: runtime.sandbox(slot, &config)?,
            interrupt: cancel,
            has_begun: false,
            phase: None,
            phase_detail: String::new(),
            setup: SetupState::default(),
            passed_here: HashSet::new(),
            outages: 0,
            remote_failures: 0,
            slot,
            entry,
            record,
            prd,
            config,
            runtime,
        })
    }

    /// Does the next thing, and returns the summary once the PRD is done.
    async fn step(&mut self) -> Flow<Option<Summary>> {
        self.may_go_on()?;
        self.config = self.context.settings().config;
        self.reread().await?;
        if self.sandbox.take_loss() {
            self.setup = SetupState::default();
            self.passed_here.clear();
        }
        match next::step(&self.record, &self.prd, &self.config.limits) {
            Step::Collect => self.collect().await?,
            _ if !self.has_begun => return self.begin().await,
            Step::Verify => self.verify().await?,
            Step::Implement { story } => self.implement(&story).await?,
            Step::Gate => return self.gate().await,
            Step::TooManyFailedRuns => return Err(self.too_many_failed_runs()),
            Step::OutOfIterations => return Err(self.out_of_iterations().await?),
        }
        Ok(None)
    }

    /// Readies the branch and the slot, unless there is nothing left to do.
    async fn begin(&mut self) -> Flow<Option<Summary>> {
        let (context, branch) = (self.context.clone(), self.record.branch.clone());
        crate::failpoint::panic_in(self.entry.slug());
        let target = context.target.tip().await?;
        let is_complete = self.prd.next_story().is_none();
        if let Some(summary) = self.already_landed(target)?.filter(|_| is_complete) {
            return Ok(Some(summary));
        }
        let in_use = context.repo.checked_out_at(&branch, &context.layout.worktrees())?;
        if let Some(place) =
            in_use.or_else(|| (branch == context.target.name).then(|| context.layout.root().to_owned()))
        {
            let why = Problem::new(
                format!("{branch} is checked out in {}", place.display()),
                "Switch to another branch there. The PRD then goes on by itself.",
            );
            return Err(Stop::Block(why, (branch != context.target.name).then_some(BlockCause::BranchInUse)));
        }
        match context.repo.tip(&branch)? {
            Some(tip) if !context.repo.has_landed(target, tip)? => {
                let green = self.record.green.filter(|green| context.repo.is_ancestor(*green, tip).unwrap_or(false));
                (self.record.head, self.record.green) = (Some(tip), green.or(Some(tip)));
                self.mind_stowaways(tip, target)?;
                self.catch_up(tip, target)?;
            }
            _ => {
                self.mind_lost_work(target)?;
                if is_complete {
                    return Ok(Some(self.summary(Delivery::NothingToDo, None)));
                }
                self.record.base = Some(target);
                context.repo.set_ref(&branch_ref(&branch), target)?;
                (self.record.head, self.record.green, self.record.landing) = (None, Some(target), None);
            }
        }
        self.begin_workflow(target)?;
        self.setup = SetupState::new(self.sandbox.clean(false).await?);
        self.outdate_plain_setup(0)?;
        self.has_begun = true;
        Ok(None)
    }

    /// Picks up the user's edits, giving one that is half saved a moment.
    async fn reread(&mut self) -> Flow<()> {
        let (path, began) = (self.context.queue.path(&self.entry), Instant::now());
        self.prd = loop {
            match blocking(|| Prd::read(&path)) {
                Ok(prd) => break prd,
                Err(_) if began.elapsed() < SETTLE => self.sleep(Duration::from_millis(50)).await?,
                Err(_) if !path.exists() => return Err(Stop::Interrupted),
                Err(error) if error.is_transient() => return Err(Unavailable::new(error.to_string()).into()),
                Err(error) if error.is_io() => return Err(error.into()),
                Err(error) => return Err(Stop::Fail(Problem::new(error.to_string(), "Correct the file."))),
            }
        };
        let open = self.prd.stories.iter().filter(|story| !story.passes);
        self.record.attempt.stories.extend(open.map(|story| story.id.clone()));
        self.read_workflow()
    }

    fn save(&self) -> Result<()> {
        blocking(|| self.context.store.save(&self.record))
    }

    fn head(&self) -> Result<Oid> {
        let branch = &self.record.branch;
        self.context.repo.tip(branch)?.with_context(|| format!("the branch {branch} was deleted"))
    }

    fn view(&self, branch: Option<&str>, commit: Oid, target_commit: Oid) -> CheckoutSpec {
        CheckoutSpec {
            branch: branch.map(str::to_owned),
            commit,
            target: self.context.target.name.clone(),
            target_commit,
            merging: None,
        }
    }

    fn branch_view(&self) -> Result<CheckoutSpec> {
        Ok(self.view(Some(&self.record.branch), self.head()?, self.context.target.known_tip()?))
    }

    fn enter(&mut self, phase: Phase, detail: &str) {
        if phase != Phase::Waiting {
            self.context.set_stalled(self.slot, None);
        }
        if self.phase.replace(phase) != Some(phase) || self.phase_detail != detail {
            detail.clone_into(&mut self.phase_detail);
            self.events.emit(EventKind::Phase { phase, detail: detail.to_owned() });
        }
    }

    fn has_room(&self) -> Result<()> {
        match [self.context.layout.root(), self.context.repo.common_dir()]
            .into_iter()
            .find(|path| files::disk_is_full(path))
        {
            Some(path) => {
                Err(Unavailable::new(format!("the disk that holds {} is full; free some space", path.display())).into())
            }
            None => Ok(()),
        }
    }

    fn may_go_on(&self) -> Flow<()> {
        if self.interrupt.is_cancelled() { Err(Stop::Interrupted) } else { Ok(self.has_room()?) }
    }

    async fn sleep(&self, time: Duration) -> Flow<()> {
        self.interrupt.run_until_cancelled(tokio::time::sleep(time)).await.ok_or(Stop::Interrupted)
    }

    /// Sleeps, and tells people what for: "Waiting `purpose`".
    async fn wait(&mut self, time: Duration, purpose: &str) -> Flow<()> {
        self.enter(Phase::Waiting, purpose);
        self.sleep(time).await
    }
}
