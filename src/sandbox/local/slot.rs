//! The [`Sandbox`] for a worktree on this disk.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::LocalRuntime;
use super::agent::newest_change;
use super::folders::SlotFolders;
use super::mounts::{CONTAINER_AGENT_DIR, Recurse, SlotMounts};
use super::runaway::Runaway;
use crate::config::Config;
use crate::events::Purpose;
use crate::files;
use crate::git::Oid;
use crate::git::worktree::private::{self, PrivateRepoSpec};
use crate::git::worktree::{Worktree, WorktreeStatus};
use crate::json_file::{is_damaged, read_json};
use crate::process::{CommandIo, CommandSpec, Exit};
use crate::sandbox::rules::{self, IgnoreRules};
use crate::sandbox::slot_state::{SlotState, StoredSlotState};
use crate::sandbox::user_files::{create_rescue_folder, read_file_to_copy, untracked_files_to_copy};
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

#[derive(Default)]
pub(super) struct LocalState {
    pub live: SlotState,
    pub stored: StoredSlotState,
    /// Whether `slot.json` was missing or damaged, so that `stored` says nothing about the files.
    is_unknown: bool,
    /// What the last check left, as long as no file has changed since. It saves the next step a walk over all files.
    pub status_after_check: Option<WorktreeStatus>,
}

impl LocalSandbox {
    pub fn open(runtime: LocalRuntime, slot: usize, config: &Config) -> Result<Self> {
        let folders = SlotFolders::at(runtime.layout.slot(slot));
        let stored = match read_json(&folders.state_file) {
            Err(error) if is_damaged(&error) => None,
            other => other?,
        };
        let state =
            LocalState { is_unknown: stored.is_none(), stored: stored.unwrap_or_default(), ..LocalState::default() };
        Ok(Self {
            worktree: Worktree::at(&runtime.repo, &runtime.layout.worktree(slot), runtime.runner.is_isolated()),
            ignore: IgnoreRules::new(&runtime.repo.local_excludes()?, &config.setup.keep)?,
            network: config.has_slot_network().then(|| runtime.runner.network(slot, config)).flatten(),
            config: config.clone(),
            command_may_be_running: AtomicBool::new(false),
            state: Mutex::new(state),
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

    pub(super) fn status(&self, stored: &StoredSlotState) -> Result<WorktreeStatus> {
        self.worktree.status(&self.ignore.excludes(stored), &self.ignore.keep)
    }

    /// The status for a step that is about to change the files.
    pub(super) fn take_status(&self, state: &mut LocalState) -> Result<WorktreeStatus> {
        state.status_after_check.take().map_or_else(|| self.status(&state.stored), Ok)
    }

    /// Removes `paths`, and the folders that this leaves empty.
    pub(super) fn remove<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let dir = self.worktree.dir();
        for path in paths {
            let absolute = dir.join(path);
            files::remove_any(&absolute).with_context(|| format!("cannot remove {}", absolute.display()))?;
            for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
                let removed = fs::remove_dir(dir.join(parent));
                if removed.is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Makes the empty folders of setup and of submodules again. [`Self::remove`] removes a folder along with its
    /// last file.
    pub(super) fn restore_empty_folders(&self, state: &LocalState) -> Result<()> {
        let dir = self.worktree.dir();
        let of_submodules = state.live.require_checkout()?.empty_submodule_folders();
        for folder in state.stored.setup_empty_folders.iter().map(Path::new).chain(of_submodules) {
            if !files::is_plain_below(dir, folder) {
                continue;
            }
            let created = fs::create_dir(dir.join(folder));
            if created.is_ok() {
                self.runtime.chown_tree(&dir.join(folder), Recurse::SkipOwned)?;
            }
        }
        Ok(())
    }

    /// Makes a new private repository for the next command.
    pub(super) fn create_private_git(&self, state: &LocalState, hidden: &[PathBuf]) -> Result<()> {
        let spec = PrivateRepoSpec {
            checkout: state.live.require_checkout()?,
            identity: &self.runtime.identity,
            excludes: &self.ignore.excludes(&state.stored),
            hidden,
            isolated: self.runtime.runner.is_isolated(),
        };
        private::create(&self.worktree, &self.folders.private_git, &spec)
    }

    /// Makes the worktree if it is missing, and undoes the preparations for the last agent.
    fn ensure_worktree(&self, state: &mut LocalState) -> Result<()> {
        if !self.worktree.exists() {
            self.reset_state(state)?;
            self.worktree.create()?;
        }
        self.end_agent_run(state)
    }

    /// Removes all that is outside the worktree. The folders that containers mount are only emptied.
    fn reset_state(&self, state: &mut LocalState) -> Result<()> {
        *state = LocalState::default();
        for path in [&self.folders.state_file, &self.folders.hidden] {
            files::remove_any(path)?;
        }
        for folder in [&self.folders.private_git, &self.folders.home, &self.folders.agent] {
            files::empty_folder(folder)?;
        }
        Ok(())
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

    /// Points the worktree's `.git` file at the real repository again.
    pub(super) fn restore_git_link(&self) -> Result<()> {
        let dir = self.worktree.dir();
        // A command may have taken away the folder's permissions. On the host it may have removed the folder.
        fs::create_dir_all(dir)?;
        fs::set_permissions(dir, fs::Permissions::from_mode(0o755))?;
        self.worktree.link_to(self.worktree.admin_dir())?;
        Ok(self.runtime.chown_tree(&dir.join(".git"), Recurse::Always)?)
    }

    /// Copies the files of `setup.copy` into the worktree. They count as setup's, so they are never committed.
    pub(super) fn copy_user_files(&self, state: &mut LocalState, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let root = self.runtime.layout.root();
        let dir = self.worktree.dir();
        state.status_after_check = None;
        for path in untracked_files_to_copy(&self.runtime.repo, root, &self.config, state.live.require_checkout()?)? {
            if !is_wanted(&path) {
                continue;
            }
            let contents = read_file_to_copy(root, &path)?;
            let is_new = state.stored.setup_outputs.insert(rules::stored_path(&path));
            if is_new {
                self.save(&state.stored)?;
            }
            if files::read_untrusted(dir, &path, contents.len() as u64 + 1).as_ref() != Some(&contents) {
                files::write_untrusted(dir, &path, &contents)?;
                fs::set_permissions(dir.join(&path), fs::metadata(root.join(&path))?.permissions())?;
                for ancestor in path.ancestors() {
                    self.runtime.chown_tree(&dir.join(ancestor), Recurse::SkipOwned)?;
                }
            }
        }
        Ok(())
    }

    fn clean_worktree(&self, state: &mut LocalState, cold: bool) -> Result<bool> {
        let isolated = self.runtime.runner.is_isolated();
        // Files that the other runtime made may have another owner, or be built for another system.
        if state.stored.isolated == Some(!isolated) {
            self.worktree.empty()?;
        }
        state.status_after_check = None;
        self.ensure_worktree(state)?;
        let dir = self.worktree.dir();
        let status = self.status(&state.stored)?;
        let plan = rules::plan_clean(&status, &state.stored, &self.ignore.keep, cold, |path| !dir.join(path).exists());
        let stored = StoredSlotState { isolated: Some(isolated), ..plan.stored };
        if !plan.is_warm {
            files::empty_folder(&self.folders.home)?;
        }
        self.save(&stored)?;
        self.remove(&plan.remove)?;
        self.remove_folders_if_empty(&status);
        *state = LocalState { stored, ..LocalState::default() };
        Ok(plan.is_warm)
    }

    fn check_out_files(&self, state: &mut LocalState, checkout: &CheckoutSpec) -> Result<()> {
        self.ensure_worktree(state)?;
        let checkout = &checkout.complete(&self.runtime.repo)?;
        let tree = self.runtime.repo.tree_of(checkout.files())?;
        if state.live.written_tree != Some(tree) {
            state.live.written_tree = None;
            let status = self.take_status(state)?;
            self.remove_check_outputs(state, &status)?;
            self.worktree.refresh_index(&status, self.config.limits.run_size.0)?;
            self.write_out(tree)?;
            state.live.written_tree = Some(tree);
        }
        state.live.checkout = Some(checkout.clone());
        self.worktree.set_head(checkout.branch.as_deref(), checkout.commit)
    }

    /// Removes every untracked file, and the ignored ones that setup did not make.
    fn remove_check_outputs(&self, state: &mut LocalState, status: &WorktreeStatus) -> Result<()> {
        self.remove(&status.untracked)?;
        if state.live.has_check_outputs {
            self.remove(&rules::check_outputs(status, &state.live.paths_after_setup, &[]))?;
            self.remove_folders_if_empty(status);
            state.live.has_check_outputs = false;
        }
        Ok(())
    }

    /// No commit holds an empty folder. Those of setup are made again before the next command.
    fn remove_folders_if_empty(&self, status: &WorktreeStatus) {
        for folder in status.folders.iter().rev() {
            // This fails for a folder that is not empty, which must stay.
            let _ = fs::remove_dir(self.worktree.dir().join(folder));
        }
    }

    /// Makes the tracked files those of `tree`, and gives them to the container's user.
    fn write_out(&self, tree: Oid) -> Result<()> {
        self.worktree.write_out(tree)?;
        self.restore_git_link()?;
        let dir = self.worktree.dir();
        let is_kept = |folder: &Path| {
            folder != dir && folder.strip_prefix(dir).is_ok_and(|relative| self.ignore.keep.covers(relative, true))
        };
        Ok(self.runtime.chown_tree(dir, Recurse::SkipOwnedIf(&is_kept))?)
    }

    /// Prepares the worktree for a setup command or a check. Returns its status for a setup command.
    fn before_command(&self, state: &mut LocalState, purpose: Purpose) -> Result<Option<WorktreeStatus>> {
        state.status_after_check = None;
        let mut before_setup = None;
        if purpose == Purpose::Setup {
            let mut status = self.status(&state.stored)?;
            let had_check_outputs = state.live.has_check_outputs;
            // What a check left must not be mistaken for setup's files.
            self.remove_check_outputs(state, &status)?;
            if had_check_outputs {
                status = self.status(&state.stored)?;
            }
            before_setup = Some(status);
        } else {
            state.live.has_check_outputs = true;
        }
        self.restore_empty_folders(state)?;
        self.copy_user_files(state, |_| true)?;
        self.create_private_git(state, &[])?;
        Ok(before_setup)
    }

    /// Records what a command left, and restores the tracked files to `tree`. Returns those that differed.
    fn after_command(
        &self,
        state: &mut LocalState,
        tree: Oid,
        before_setup: Option<&WorktreeStatus>,
    ) -> Result<Vec<PathBuf>> {
        let mut status = self.status(&state.stored)?;
        let found_kept = rules::record_kept(&mut state.stored, &status, &self.ignore.keep);
        if found_kept {
            self.save(&state.stored)?;
            status = self.status(&state.stored)?;
        }
        if let Some(before) = before_setup {
            rules::record_setup(&mut state.stored, before, &status);
            state.live.paths_after_setup = rules::paths_after_setup(&status);
            self.save(&state.stored)?;
        }
        let changed_tracked = self.worktree.refresh_index(&status, self.config.limits.run_size.0)?;
        if !changed_tracked.is_empty() {
            self.write_out(tree)?;
        } else if before_setup.is_none() {
            state.status_after_check = Some(status);
        }
        state.live.written_tree = Some(tree);
        Ok(changed_tracked)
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
