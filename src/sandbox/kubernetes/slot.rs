//! The [`Sandbox`] for a worktree in a pod.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;

use super::network::PodNetwork;
use super::payload::Reply;
use super::pod::SlotPod;
use super::sidecar::SidecarCall;
use super::status::read_status;
use super::{KubernetesRuntime, SIDECAR};
use crate::config::Config;
use crate::error::{Unavailable, is_transient};
use crate::events::Purpose;
use crate::files;
use crate::git::Oid;
use crate::process::{CommandIo, CommandSpec, Exit};
use crate::sandbox::rules::{self, IgnoreRules};
use crate::sandbox::slot_state::SlotState;
use crate::sandbox::user_files::create_rescue_folder;
use crate::sandbox::{
    AgentInput, AgentOutput, CheckoutSpec, CommandRun, MAX_READ_BACK, Rescue, Sandbox, SlotNetwork, Stamps,
};
use crate::sync::lock;

/// An idle pod's lease is this much longer than `kubernetes.idle_timeout`, so that ralphd deletes it first.
const IDLE_MARGIN: Duration = Duration::from_secs(60);
/// A larger file is left out of a rescue, so that it cannot keep the source code from being fetched.
const MAX_RESCUED_FILE: u64 = 256 << 20;

pub struct PodSandbox {
    pub(super) runtime: KubernetesRuntime,
    pub(super) config: Config,
    pub(super) ignore: IgnoreRules,
    /// The pod. Its record holds the slot's stored state.
    pub(super) pod: Arc<SlotPod>,
    network: Option<Arc<dyn SlotNetwork>>,
    state: Mutex<PodSandboxState>,
}

#[derive(Default)]
pub(super) struct PodSandboxState {
    pub live: SlotState,
    /// Whether a command may still be running, because its end was never seen.
    pub command_may_be_running: bool,
    /// The same for a call to the sidecar.
    pub sidecar_may_be_busy: bool,
    /// Whether the job is waiting for the output of an agent that it ran. If the pod is lost, the job must
    /// get an error then.
    agent_just_ran: bool,
}

impl PodSandbox {
    pub fn open(runtime: &KubernetesRuntime, slot: usize, config: &Config) -> Result<Self> {
        let pod = Arc::new(SlotPod::open(runtime, slot));
        let network = PodNetwork::new(runtime, pod.clone(), config.services.keys().cloned().collect());
        let may_be_busy = !pod.is_idle();
        let state = PodSandboxState {
            command_may_be_running: may_be_busy,
            sidecar_may_be_busy: may_be_busy,
            ..PodSandboxState::default()
        };
        Ok(Self {
            ignore: IgnoreRules::new(&runtime.repo.local_excludes()?, &config.setup.keep)?,
            state: Mutex::new(state),
            runtime: runtime.clone(),
            config: config.clone(),
            network: config.has_slot_network().then(|| Arc::new(network) as Arc<dyn SlotNetwork>),
            pod,
        })
    }

    pub(super) fn state(&self) -> MutexGuard<'_, PodSandboxState> {
        lock(&self.state)
    }

    pub(super) fn current_checkout(&self) -> Result<CheckoutSpec> {
        self.state().live.require_checkout().cloned()
    }

    async fn clean_worktree(&self, cold: bool) -> Result<bool> {
        let mut call = self.new_call_after_agent().await?;
        let before = self.pod.record().stored;
        call.payload.list("expected", &before.setup_roots);
        call.payload.line("sanitize").line("list_missing").line("list_status").line("list_tracked");
        let reply = self.send(call).await?;
        let status = read_status(&reply, reply.paths("tracked"), &self.ignore.keep);
        let missing = reply.paths("missing");
        let is_missing = |path: &Path| missing.iter().any(|gone| gone == path);
        let plan = rules::plan_clean(&status, &before, &self.ignore.keep, cold, is_missing);
        self.pod.update(|record| record.stored = plan.stored)?;

        let mut call = self.new_call().await?;
        call.payload.list("to_remove", &plan.remove).line("remove_listed <\"$in/to_remove\"");
        call.payload.line("remove_empty_folders");
        if !plan.is_warm {
            call.payload.line("remove \"$home\"");
        }
        self.send(call).await?;
        Ok(plan.is_warm)
    }

    /// Removes the ignored paths that setup did not make.
    async fn remove_check_outputs(&self) -> Result<()> {
        if !self.state().live.has_check_outputs {
            return Ok(());
        }
        let mut call = self.new_call().await?;
        call.payload.line("sanitize").line("list_status").line("list_tracked");
        let reply = self.send(call).await?;
        let status = read_status(&reply, reply.paths("tracked"), &self.ignore.keep);
        let outputs = rules::check_outputs(&status, &self.state().live.paths_after_setup, &[]);
        if !outputs.is_empty() {
            let mut call = self.new_call().await?;
            call.payload.list("to_remove", &outputs).line("remove_listed <\"$in/to_remove\"");
            self.send(call).await?;
        }
        self.state().live.has_check_outputs = false;
        Ok(())
    }

    /// Prepares the worktree for a setup command or a check. For setup, the reply holds the status.
    async fn before_command(&self, checkout: &CheckoutSpec, purpose: Purpose) -> Result<Reply> {
        if purpose == Purpose::Setup {
            self.remove_check_outputs().await?;
        } else {
            self.state().live.has_check_outputs = true;
        }
        let user_files = self.record_user_files(checkout)?;
        let mut call = self.new_call().await?;
        if purpose == Purpose::Setup {
            // What a check left must not be mistaken for setup's files.
            call.payload.line("remove_untracked").line("remove_empty_folders").line("list_status");
        }
        self.add_user_files(&mut call, &user_files)?;
        self.add_command_environment(&mut call, checkout, &[])?;
        self.send(call).await
    }

    /// Restores the tracked files to `tree`, and records the kept files that a command left. Returns the
    /// tracked files that differed.
    async fn after_command(&self, tree: Oid) -> Result<Vec<PathBuf>> {
        let mut call = self.new_call().await?;
        call.payload.line("sanitize").call("restore_tracked", &[&tree.to_string()]).line("list_untracked");
        let reply = self.send(call).await?;
        // Building the status reads the whole tree, so it is skipped if there is nothing to record.
        if reply.paths("untracked").iter().any(|path| self.ignore.keep.covers(path, false)) {
            let status = self.status(&reply, tree)?;
            self.pod.update(|record| rules::record_kept(&mut record.stored, &status, &self.ignore.keep))?;
        }
        Ok(reply.paths("changed"))
    }

    /// Records what a setup command added. `before` is the reply from [`Self::before_command`].
    async fn after_setup(&self, tree: Oid, before: &Reply) -> Result<()> {
        let mut call = self.new_call().await?;
        call.payload.line("list_status").line("list_empty_folders");
        let after = self.send(call).await?;
        let before = self.status(before, tree)?;
        let after = self.status(&after, tree)?;
        self.state().live.paths_after_setup = rules::paths_after_setup(&after);
        self.pod.update(|record| rules::record_setup(&mut record.stored, &before, &after))
    }

    /// Downloads the worktree as a tar archive, and returns the folder that holds it.
    async fn download_files(&self, slug: &str) -> Result<PathBuf> {
        let mut call = self.new_call().await?;
        call.is_optional = true;
        call.payload.call("pack_files", &[&MAX_RESCUED_FILE.to_string()]);
        let mut reply = self.send(call).await?;
        let mut archive = reply.pack.take().context("the pod sent no files")?;
        let folder = create_rescue_folder(&self.runtime.layout, slug)?;
        let copy = folder.join("files.tar");
        std::io::copy(&mut archive, &mut File::create(&copy)?)?;
        files::sync_files(&[copy])?;
        if let Some(names) = reply.take("too_large").filter(|names| !names.is_empty()) {
            files::write_durably(&folder.join("too-large-to-fetch.txt"), &names)?;
        }
        Ok(folder)
    }

    /// Ends the last agent's run, and sets the pod's lease to that of an idle pod.
    async fn prepare_for_idle(&self) -> Result<()> {
        let lease = self.runtime.settings.idle_timeout.0 + IDLE_MARGIN;
        let mut call = self.new_call_after_agent().await?;
        call.payload.line(&format!("renew_lease {}", lease.as_secs()));
        self.send(call).await?;
        Ok(())
    }
}

#[async_trait]
impl Sandbox for PodSandbox {
    fn work_dir(&self) -> PathBuf {
        "/ralph/work/tree".into()
    }

    fn agent_dir(&self) -> PathBuf {
        // This is not under `/tmp`, where Codex refuses to put its helper programs.
        "/ralph/run/agent".into()
    }

    fn network(&self) -> Option<Arc<dyn SlotNetwork>> {
        self.network.clone()
    }

    fn take_loss(&self) -> bool {
        let is_lost = self.pod.take_loss();
        if is_lost {
            *self.state() = PodSandboxState::default();
        }
        is_lost
    }

    async fn clean(&self, cold: bool) -> Result<bool> {
        self.state().live = SlotState::default();
        if self.pod.is_reusable() {
            let cleaned = self.clean_worktree(cold).await;
            // If the pod was lost meanwhile, a new one is just as clean.
            if cleaned.is_ok() || self.pod.loss().is_none() {
                return cleaned;
            }
        }
        self.pod.delete().await?;
        self.take_loss();
        Ok(false)
    }

    async fn checkout(&self, checkout: &CheckoutSpec) -> Result<()> {
        let checkout = &checkout.complete(&self.runtime.repo)?;
        let tree = self.runtime.repo.tree_of(checkout.files())?;
        if self.state().live.written_tree != Some(tree) {
            self.state().live.written_tree = None;
            self.ensure_nothing_runs().await?;
            // Wait for the pod first, so that no objects are packed for a pod that does not start.
            self.pod.ready(SIDECAR).await?;
            self.remove_check_outputs().await?;
            let mut call = self.new_call_after_agent().await?;
            self.add_objects(&mut call, checkout)?;
            // No commit holds an empty folder, so no check may see one.
            call.payload.line("sanitize").line("remove_untracked").line("remove_empty_folders");
            call.payload.call("write_out", &[&tree.to_string()]);
            self.send(call).await?;
        }
        let mut state = self.state();
        state.live.checkout = Some(checkout.clone());
        state.live.written_tree = Some(tree);
        Ok(())
    }

    fn forget_checkout(&self) {
        self.state().live.written_tree = None;
    }

    fn stamps(&self) -> Stamps {
        self.pod.record().stored.stamps
    }

    fn set_stamps(&self, stamps: Stamps) -> Result<()> {
        self.pod.update(|record| record.stored.stamps = stamps)
    }

    async fn run_command(&self, purpose: Purpose, command: CommandSpec, command_io: CommandIo) -> Result<CommandRun> {
        let checkout = self.current_checkout()?;
        let tree = self.state().live.begin_command()?;
        let before = self.before_command(&checkout, purpose).await?;
        let exit = self.run(command, command_io).await?;
        let changed_tracked = self.after_command(tree).await?;
        if purpose == Purpose::Setup {
            self.after_setup(tree, &before).await?;
        }
        self.state().live.written_tree = Some(tree);
        Ok(CommandRun { exit, changed_tracked })
    }

    async fn prepare_agent(&self, input: AgentInput) -> Result<()> {
        self.begin_agent_run(input).await
    }

    async fn run_agent(&self, command: CommandSpec, command_io: CommandIo) -> Result<Exit> {
        let exit = self.run(command, command_io).await?;
        self.state().agent_just_ran = true;
        Ok(exit)
    }

    async fn last_change(&self) -> Option<SystemTime> {
        let mut call = SidecarCall::read_only();
        call.payload.line("seconds_since_change");
        let reply = self.send(call).await.ok();
        // If the pod does not answer, report a change just now, so that the idle limit does not end the agent.
        let seconds: u64 = reply.and_then(|reply| reply.text("seconds")?.parse().ok()).unwrap_or(0);
        // The pod counts whole seconds, so its answer may be one too high.
        SystemTime::now().checked_sub(Duration::from_secs(seconds.saturating_sub(1)))
    }

    async fn agent_file(&self, path: &Path) -> Option<Vec<u8>> {
        let mut call = self.new_call().await.ok()?;
        call.payload.call("fetch_private", &[&path, &"file", &MAX_READ_BACK.to_string()]);
        self.send(call).await.ok()?.take("file")
    }

    async fn collect(&self) -> Result<Option<AgentOutput>> {
        let agent_just_ran = std::mem::take(&mut self.state().agent_just_ran);
        let output = match self.pod.record().stored.run {
            Some(baseline) => self.collect_output(&baseline).await.map(Some),
            None if self.pod.record().has_lost_state => Err(anyhow!("the state of its slot is missing or damaged")),
            None => Ok(None),
        };
        let Some(loss) = self.pod.loss() else { return output };
        if agent_just_ran { Err(Unavailable::new(loss).into()) } else { Ok(None) }
    }

    fn may_hold_work(&self) -> bool {
        self.pod.record().may_hold_work()
    }

    async fn stop_commands(&self) -> Result<()> {
        self.ensure_nothing_runs().await
    }

    async fn set_aside(&self, slug: &str) -> Result<Rescue> {
        let rescue = match self.download_files(slug).await {
            Ok(folder) => Rescue::Saved(folder),
            Err(error) if is_transient(&error) && self.pod.loss().is_none() => return Err(error),
            Err(error) => Rescue::Lost(format!("{error:#}")),
        };
        self.pod.delete().await?;
        *self.state() = PodSandboxState::default();
        Ok(rescue)
    }

    async fn run_interactive(&self, command: CommandSpec) -> Result<i32> {
        self.state().live.begin_interactive();
        self.before_command(&self.current_checkout()?, Purpose::Check).await?;
        self.run_on_terminal(command).await
    }

    async fn release(&self) -> Result<()> {
        // The next PRD must not find this one's data in the services.
        if self.pod.is_reusable() && self.config.services.is_empty() {
            let prepared = self.prepare_for_idle().await;
            if prepared.is_ok() {
                return self.pod.mark_idle();
            }
        }
        self.destroy().await
    }

    async fn destroy(&self) -> Result<()> {
        *self.state() = PodSandboxState::default();
        match self.pod.delete().await {
            // The pod holds no work, so there is no need to wait for the cluster. The pod's lease will end it.
            Err(error) if error.is::<Unavailable>() => self.pod.forget(),
            deleted => deleted,
        }
    }
}
