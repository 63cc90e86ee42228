//! A slot's sandbox, with the setup that has run in it and the checks that have passed in it.
//!
//! A job has a workspace in one of the daemon's slots. `ralphd shell`, `prompt` and `doctor` open one in a
//! scratch slot, so their commands run just as a job's do.

mod checks;
mod command;
mod environment;
mod missing_program;
mod network;
mod network_log;
mod output_log;
mod outside_packages;
mod ports;
pub(super) mod run_file;
mod services;
mod setup;
pub(super) mod watchdog;

use std::sync::Arc;

use anyhow::Result;
use checks::CheckState;
pub use checks::{CachePolicy, CheckFinding, FailedCheck};
pub use command::{CommandKind, CommandResult, explain_exit};
pub use environment::base_variables;
pub use network::{Client, Network, Session};
pub use ports::PortTurns;
use setup::SetupState;
use tokio_util::sync::CancellationToken;
pub use watchdog::KillReason;

use super::exit::{JobExit, StepResult};
use super::phase::PhaseTracker;
use super::{Context, Settings};
use crate::agent::{self, Host};
use crate::config::Config;
use crate::error::{Unavailable, is_transient};
use crate::events::Events;
use crate::git::Repo;
use crate::layout::Layout;
use crate::redact::Secrets;
use crate::sandbox::scratch::ScratchSlot;
use crate::sandbox::{CheckoutSpec, Runtime, Sandbox};
use crate::{files, text};

pub struct Workspace {
    repo: Repo,
    layout: Layout,
    config: Arc<Config>,
    runtime: Arc<dyn Runtime>,
    sandbox: Box<dyn Sandbox>,
    pub network: Network,
    slot: usize,
    kind: WorkspaceKind,
    /// The PRD that the commands are for. `ralphd doctor` has none.
    slug: Option<String>,
    host: Host,
    secrets: Secrets,
    events: Events,
    phase: PhaseTracker,
    setup: SetupState,
    checks: CheckState,
    port_turns: Arc<PortTurns>,
}

enum WorkspaceKind {
    /// The output of setup and checks is saved in `runs/<slug>/`.
    Daemon,
    /// No output is saved. The slot is ours for as long as it is held.
    Scratch { _slot: ScratchSlot, show_output: Option<fn(&[u8])> },
}

pub struct ScratchOptions<'a> {
    pub repo: &'a Repo,
    pub runtime: Arc<dyn Runtime>,
    pub config: &'a Config,
    pub checkout: &'a CheckoutSpec,
    pub slug: Option<&'a str>,
    /// Hears of each setup command as it starts and ends.
    pub events: Events,
    /// Gets the output of setup and checks as it comes, without secrets.
    pub show_output: Option<fn(&[u8])>,
}

impl Workspace {
    /// Opens one of the daemon's slots. Its files are left as they are.
    pub fn open(context: &Context, slot: usize, slug: &str) -> Result<Self> {
        let Settings { config, runtime } = context.settings();
        let events = context.events.about(slug, Some(slot));
        let sandbox = runtime.sandbox(slot, &config)?;
        Ok(Self {
            repo: context.repo.clone(),
            layout: context.layout.clone(),
            network: Network::new(sandbox.network(), events.clone()),
            sandbox,
            config,
            runtime,
            slot,
            kind: WorkspaceKind::Daemon,
            slug: Some(slug.to_owned()),
            host: context.host.clone(),
            secrets: context.secrets.clone(),
            phase: PhaseTracker::new(slot, events.clone(), context.stalls.clone()),
            events,
            setup: SetupState::default(),
            checks: CheckState::default(),
            port_turns: context.port_turns.clone(),
        })
    }

    /// Opens an empty scratch slot and fills it with `options.checkout`. Destroy its sandbox afterwards.
    pub async fn open_scratch(options: ScratchOptions<'_>) -> Result<Self> {
        let ScratchOptions { repo, runtime, config, checkout, slug, events, show_output } = options;
        let layout = Layout::new(repo.root());
        let scratch = ScratchSlot::claim(&layout)?;
        let slot = scratch.number();
        let sandbox = runtime.sandbox(slot, config)?;
        let fill = async {
            sandbox.clean(true).await?;
            sandbox.checkout(checkout).await
        };
        if let Err(error) = fill.await {
            sandbox.destroy().await?;
            return Err(error);
        }
        let host = Host::with_checkout(repo);
        Ok(Self {
            repo: repo.clone(),
            layout,
            config: Arc::new(config.clone()),
            runtime,
            network: Network::new(sandbox.network(), events.clone()),
            sandbox,
            slot,
            kind: WorkspaceKind::Scratch { _slot: scratch, show_output },
            slug: slug.map(str::to_owned),
            secrets: Secrets::new(agent::secrets(config, &host)),
            host,
            phase: PhaseTracker::new(slot, events.clone(), Arc::default()),
            events,
            setup: SetupState::default(),
            checks: CheckState::default(),
            port_turns: Arc::default(),
        })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn slot(&self) -> usize {
        self.slot
    }

    pub fn sandbox(&self) -> &dyn Sandbox {
        &*self.sandbox
    }

    pub fn config(&self) -> &Arc<Config> {
        &self.config
    }

    pub fn events(&self) -> &Events {
        &self.events
    }

    pub(super) fn phase(&self) -> &PhaseTracker {
        &self.phase
    }

    /// Whether commands run in a container or a pod.
    pub fn is_isolated(&self) -> bool {
        self.runtime.is_isolated()
    }

    /// Tells the user how to give commands a program that they lack.
    pub fn how_to_add(&self, program: &str) -> String {
        let place = if self.is_isolated() { "in .ralph/Dockerfile" } else { "on this machine" };
        format!("Install {program} {place} or in setup.commands, or remove the command that needs it")
    }

    pub fn settings(&self) -> Settings {
        Settings { config: self.config.clone(), runtime: self.runtime.clone() }
    }

    /// Takes the settings for the next step. If they are for another sandbox, the slot is cleaned and opened again,
    /// so no agent's work may be in it.
    pub async fn use_settings(&mut self, settings: Settings) -> Result<()> {
        if !self.settings().has_same_sandbox(&settings) {
            self.release().await?;
            self.sandbox = settings.runtime.sandbox(self.slot, &settings.config)?;
            self.network.replace(self.sandbox.network());
            let is_warm = self.clean(false).await?;
            self.setup = SetupState::new(is_warm);
            self.config = settings.config.clone();
            self.runtime = settings.runtime;
            self.invalidate_setup()?;
        }
        self.config = settings.config;
        Ok(())
    }

    /// If the sandbox has lost its files, setup has to run again.
    pub fn notice_loss(&mut self) {
        let was_lost = self.sandbox.take_loss();
        if was_lost {
            self.network.forget();
            self.forget_setup();
        }
    }

    /// Cleans the slot for a new job. What `setup.keep` names stays, which makes the slot warm.
    pub async fn prepare(&mut self) -> Result<()> {
        let is_warm = self.clean(false).await?;
        self.setup = SetupState::new(is_warm);
        self.invalidate_setup()
    }

    /// Removes everything that setup and checks have made.
    pub async fn start_cold(&mut self) -> Result<()> {
        self.clean(true).await?;
        self.forget_setup();
        Ok(())
    }

    /// Returns whether anything of an earlier setup is left.
    async fn clean(&mut self, cold: bool) -> Result<bool> {
        self.checks.forget_outputs();
        self.renew_network().await?;
        match self.sandbox.clean(cold).await {
            Err(error) if !self.is_machine_error(&error) => {
                self.rebuild(&error).await?;
                self.sandbox.clean(true).await
            }
            cleaned => cleaned,
        }
    }

    /// Frees the slot for another job. No agent's work may be in it.
    pub async fn release(&mut self) -> Result<()> {
        match self.sandbox.release().await {
            Err(error) if !self.is_machine_error(&error) => self.rebuild(&error).await,
            released => released,
        }
    }

    /// Empties a slot whose files ralphd cannot handle, so that they fail no other PRD.
    async fn rebuild(&mut self, cause: &anyhow::Error) -> Result<()> {
        let cause = text::shorten(&format!("{cause:#}"), 300).into_owned();
        self.events.info(format!("The slot cannot be cleaned ({cause}), so it is recreated"));
        self.forget_setup();
        self.sandbox.wipe().await
    }

    fn forget_setup(&mut self) {
        self.setup = SetupState::default();
        self.checks.forget_outputs();
    }

    /// Fails if `cancel` has fired or the disk is full.
    pub fn ensure_can_run(&self, cancel: &CancellationToken) -> StepResult<()> {
        if cancel.is_cancelled() {
            return Err(JobExit::Interrupted);
        }
        Ok(self.ensure_disk_space()?)
    }

    pub fn ensure_disk_space(&self) -> Result<(), Unavailable> {
        for path in [self.layout.root(), self.repo.common_dir()] {
            if files::disk_is_full(path) {
                let cause = format!("the disk that contains {} is full", path.display());
                return Err(Unavailable::with_hint(cause, "free some space"));
            }
        }
        Ok(())
    }

    /// Whether the machine is at fault for `error`. While the disk is full, any error may come from that.
    pub fn is_machine_error(&self, error: &anyhow::Error) -> bool {
        is_transient(error) || self.ensure_disk_space().is_err()
    }
}
