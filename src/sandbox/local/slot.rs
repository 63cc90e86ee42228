//! The [`Sandbox`] for a worktree on this disk.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use async_trait::async_trait;

use super::LocalRuntime;
use super::agent::newest_change;
use super::folders::SlotFolders;
use super::mounts::{CONTAINER_AGENT_DIR, SlotMounts};
use super::runaway::Runaway;
use super::worktree::LocalState;
use crate::config::Config;
use crate::events::Purpose;
use crate::files;
use crate::git::worktree::{Worktree, private};
use crate::json_file::{is_damaged, read_json};
use crate::process::{CommandIo, CommandSpec, Exit};
use crate::sandbox::rules::IgnoreRules;
use crate::sandbox::slot_state::StoredSlotState;
use crate::sandbox::user_files::create_rescue_folder;
use crate::sandbox::{
    AgentInput, AgentOutput, CheckoutSpec, CommandRun, MAX_READ_BACK, Rescue, Sandbox, SlotNetwork, Stamps,
};
use crate::sync::{blocking, lock};

const DISK_POLL_INTERVAL: Duration = Duration::from_secs(2);

pub struct LocalSandbox {
    pub(super) runtime: LocalRuntime,
    slot: usize,
    pub(super) folders: SlotFolders,
    pub(super) config: Config,
    pub(super) ignore: IgnoreRules,
    pub(super) worktree: Worktree,
    network: Option<Arc<dyn SlotNetwork>>,
    /// Whether a command may still be running, because its end was never seen.
    command_may_be_running: AtomicBool,
    state: Mutex<LocalState>,
}

impl LocalSandbox {
    pub fn open(runtime: LocalRuntime, slot: usize, config: &Config) -> Result<Self> {
        let folders = SlotFolders::at(runtime.layout.slot(slot));
        let stored = match read_json(&folders.state_file) {
            Err(error) if is_damaged(&error) => None,
            other => other?,
        };
        Ok(Self {
            worktree: Worktree::at(&runtime.repo, &runtime.layout.worktree(slot), runtime.runner.is_isolated()),
            ignore: IgnoreRules::new(&runtime.repo.local_excludes()?, &config.setup.keep)?,
            network: config.has_slot_network().then(|| runtime.runner.network(slot, config)).flatten(),
            config: config.clone(),
            command_may_be_running: AtomicBool::new(false),
            state: Mutex::new(LocalState::new(stored)),
            runtime,
            slot,
            folders,
        })
    }

    fn mounts(&self) -> SlotMounts<'_> {
        SlotMounts {
            runtime: &self.runtime,
            slot: self.slot,
            config: &self.config.container,
            worktree: &self.worktree,
            folders: &self.folders,
        }
    }

    fn with_state<T>(&self, work: impl FnOnce(&mut LocalState) -> Result<T>) -> Result<T> {
        blocking(|| work(&mut lock(&self.state)))
    }

    pub(super) fn save(&self, stored: &StoredSlotState) -> Result<()> {
        Ok(stored.write_file(&self.folders.state_file, &serde_json::to_vec(stored)?)?)
    }

    async fn ensure_nothing_runs(&self) -> Result<()> {
        if self.command_may_be_running.load(Ordering::SeqCst) {
            self.runtime.runner.sweep(Some(self.slot)).await?;
            self.command_may_be_running.store(false, Ordering::SeqCst);
        }
        Ok(())
    }

    /// An agent has no `purpose`.
    async fn run(&self, mut command: CommandSpec, command_io: CommandIo, purpose: Option<Purpose>) -> Result<Exit> {
        let for_agent = purpose.is_none();
        let location = blocking(|| self.mounts().prepare_location(&mut command, for_agent))?;
        let freshness = self.mounts().add_freshness_check(&mut command, for_agent)?;
        // If the target's own setup does not fit on the disk, no PRD is at fault.
        let is_on_target = lock(&self.state).live.checkout.as_ref().is_some_and(|at| at.commit == at.target_commit);
        let may_be_blamed = purpose != Some(Purpose::Setup) || !is_on_target;
        let start = SystemTime::now();
        let find_runaway = || {
            let folders = [self.worktree.dir(), &self.folders.root];
            if may_be_blamed { blocking(|| Runaway::find(&folders, start)) } else { None }
        };
        let stop = command_io.stop.clone();
        let stop_runaway = async {
            loop {
                tokio::time::sleep(DISK_POLL_INTERVAL).await;
                if find_runaway().is_some() {
                    stop.cancel();
                }
            }
        };

        self.command_may_be_running.store(true, Ordering::SeqCst);
        let exit = tokio::select! {
            exit = self.runtime.runner.run(&location, command, command_io) => exit,
            never = stop_runaway => never,
        };
        self.command_may_be_running.store(exit.is_err(), Ordering::SeqCst);
        if exit.is_err() && find_runaway().is_some() {
            // A command that still runs could put a link in place of a folder while its files are removed.
            self.ensure_nothing_runs().await?;
        }
        // This comes first, because the engine and the steps below need some room too.
        let filled_disk = find_runaway().map(|runaway| runaway.remove(&self.runtime.layout)).transpose()?;
        let exit = exit?;
        blocking(|| self.restore_git_link())?;
        if let Some(freshness) = freshness {
            freshness.finish(exit)?;
        }
        match filled_disk {
            Some(problem) => Err(problem.into()),
            None => Ok(exit),
        }
    }
}

#[async_trait]
impl Sandbox for LocalSandbox {
    fn work_dir(&self) -> PathBuf {
        self.worktree.dir().to_owned()
    }

    fn agent_dir(&self) -> PathBuf {
        if self.runtime.runner.is_isolated() { CONTAINER_AGENT_DIR.into() } else { self.folders.agent.clone() }
    }

    fn network(&self) -> Option<Arc<dyn SlotNetwork>> {
        self.network.clone()
    }

    async fn clean(&self, cold: bool) -> Result<bool> {
        self.ensure_nothing_runs().await?;
        self.with_state(|state| self.clean_worktree(state, cold))
    }

    async fn checkout(&self, checkout: &CheckoutSpec) -> Result<()> {
        self.ensure_nothing_runs().await?;
        self.with_state(|state| self.check_out_files(state, checkout))
    }

    fn forget_checkout(&self) {
        lock(&self.state).live.written_tree = None;
    }

    fn stamps(&self) -> Stamps {
        lock(&self.state).stored.stamps.clone()
    }

    fn set_stamps(&self, stamps: Stamps) -> Result<()> {
        self.with_state(|state| {
            if state.stored.stamps == stamps {
                return Ok(());
            }
            state.stored.stamps = stamps;
            self.save(&state.stored)
        })
    }

    async fn run_command(&self, purpose: Purpose, command: CommandSpec, command_io: CommandIo) -> Result<CommandRun> {
        let before_setup = self.with_state(|state| self.before_command(state, purpose))?;
        let tree = lock(&self.state).live.begin_command()?;
        let exit = self.run(command, command_io, Some(purpose)).await?;
        let changed_tracked = self.with_state(|state| self.after_command(state, tree, before_setup.as_ref()))?;
        Ok(CommandRun { exit, changed_tracked })
    }

    async fn prepare_agent(&self, input: AgentInput) -> Result<()> {
        self.with_state(|state| self.begin_agent_run(state, &input))
    }

    async fn run_agent(&self, command: CommandSpec, command_io: CommandIo) -> Result<Exit> {
        self.run(command, command_io, None).await
    }

    async fn last_change(&self) -> Option<SystemTime> {
        blocking(|| newest_change(self.worktree.dir()))
    }

    async fn agent_file(&self, path: &Path) -> Option<Vec<u8>> {
        files::read_untrusted(&self.folders.agent, path, MAX_READ_BACK)
    }

    async fn collect(&self) -> Result<Option<AgentOutput>> {
        self.ensure_nothing_runs().await?;
        self.with_state(|state| self.collect_output(state))
    }

    fn may_hold_work(&self) -> bool {
        let state = lock(&self.state);
        (state.stored.run.is_some() || state.is_unknown) && files::has_contents(self.worktree.dir())
    }

    async fn stop_commands(&self) -> Result<()> {
        self.ensure_nothing_runs().await
    }

    async fn set_aside(&self, slug: &str) -> Result<Rescue> {
        self.ensure_nothing_runs().await?;
        self.with_state(|state| {
            let folder = create_rescue_folder(&self.runtime.layout, slug)?;
            // The files must be saved even if the repository is missing or cannot be changed.
            let _ = private::prepare_for_reading(&self.runtime.repo, &self.folders.private_git);
            files::move_contents(&self.folders.private_git, &folder.join("git"))?;
            files::move_contents(self.worktree.dir(), &folder.join("files"))?;
            files::remove_any(&folder.join("files/.git"))?;
            self.worktree.unregister()?;
            self.reset_state(state)?;
            Ok(Rescue::Saved(folder))
        })
    }

    async fn run_interactive(&self, mut command: CommandSpec) -> Result<i32> {
        let location = self.with_state(|state| {
            state.live.begin_interactive();
            self.copy_user_files(state, |_| true)?;
            self.create_private_git(state, &[])?;
            self.mounts().prepare_location(&mut command, false)
        })?;
        let code = self.runtime.runner.run_interactive(&location, command).await?;
        self.restore_git_link()?;
        Ok(code)
    }

    async fn release(&self) -> Result<()> {
        self.ensure_nothing_runs().await?;
        if let Some(network) = &self.network {
            network.stop().await?;
        }
        self.with_state(|state| {
            if self.worktree.exists() {
                self.end_agent_run(state)?;
                self.worktree.detach()?;
            }
            Ok(files::empty_folder(&self.folders.agent)?)
        })
    }

    fn distrust_files(&self) -> Result<()> {
        if !self.worktree.exists() {
            return Ok(());
        }
        blocking(|| self.worktree.forget_file_times())
    }

    async fn wipe(&self) -> Result<()> {
        self.ensure_nothing_runs().await?;
        self.with_state(|state| {
            self.worktree.empty()?;
            self.reset_state(state)
        })
    }

    async fn destroy(&self) -> Result<()> {
        if let Some(network) = &self.network {
            network.stop().await?;
        }
        self.with_state(|state| {
            let mut entries = fs::read_dir(&self.folders.root).into_iter().flatten().flatten();
            let holds_rescued_work = entries.any(|entry| files::is_left_aside(&entry.path()));
            // The next daemon would make the same folders again, and an engine with a cache may show it the old ones.
            if holds_rescued_work || self.runtime.runner.caches_files() {
                self.worktree.empty()?;
                return self.reset_state(state);
            }
            *state = LocalState::default();
            self.worktree.remove()?;
            Ok(files::remove_any(&self.folders.root)?)
        })
    }
}
