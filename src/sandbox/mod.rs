//! Sandboxes: where a slot's files are and where its commands run. A job reaches both only through
//! the [`Sandbox`] trait.
//!
//! There are two back ends. `local` keeps a worktree on this disk, and runs commands with `docker` or
//! `host`. `kubernetes` keeps the worktree in a pod. `rules` decides for both what happens to each file.

mod docker;
mod host;
#[cfg(feature = "kubernetes")]
pub(crate) mod kubernetes;
mod local;
mod network;
mod open;
mod rules;
pub mod runner;
pub(crate) mod scratch;
mod slot_state;
mod terminal;
mod user_files;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Result;
use async_trait::async_trait;
pub(crate) use docker::image;
pub(crate) use local::adopt_leftover;
pub(crate) use network::{Link, SLOT_HOST_NAME, SlotNetwork};
#[cfg(not(feature = "kubernetes"))]
pub(crate) use open::kubernetes_not_built;
pub(crate) use open::{check_support, open, stop_orphans, sweep_last_runtime};
pub(crate) use rules::is_hidden_from_agents;
pub(crate) use user_files::{certificate_variables, files_to_copy, paths_to_copy};

use crate::config::Config;
use crate::events::Purpose;
use crate::git::Oid;
pub(crate) use crate::git::worktree::private::{CheckoutSpec, Merging};
use crate::process::{CommandIo, CommandSpec, Exit};
use crate::state::Adjustments;

/// The size of the largest file that is read back from an agent.
pub(crate) const MAX_READ_BACK: u64 = 16 << 20;

/// For each setup command that has finished, a digest of its inputs.
pub(crate) type Stamps = BTreeMap<String, String>;

/// The files that an agent is given, each with a relative path.
#[derive(Default)]
pub(crate) struct AgentInput {
    /// Files for the worktree. They are never committed, and are read back after the run.
    pub work: Vec<(PathBuf, Vec<u8>)>,
    /// Files for [`Sandbox::agent_dir`].
    pub private: Vec<(PathBuf, Vec<u8>)>,
}

/// What an agent's run produced. Its objects have been verified and copied into the real repository.
pub(crate) struct AgentOutput {
    /// The agent's HEAD. If that could not be imported, the commit on which the run began.
    pub head: Oid,
    /// The files as the agent left them, whether it committed them or not.
    pub tree: Oid,
    /// Whether a merge is still in progress.
    pub merging: bool,
    /// The contents of those [`AgentInput::work`] files that are still regular files.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// How `tree` differs from what the agent left or committed.
    pub adjustments: Adjustments,
    /// Whether something is missing from what setup made, so that setup has to run again.
    pub disturbed_setup: bool,
    /// Why the agent's commits could not be imported.
    pub damage: Option<String>,
    pub extra_refs: ExtraRefs,
}

/// Commits of the agent that its HEAD may not contain. They are in the real repository too.
#[derive(Default)]
pub(crate) struct ExtraRefs {
    /// The tip of the PRD's branch, if the agent moved HEAD somewhere else.
    pub branch: Option<Oid>,
    pub stash: Option<Oid>,
}

/// The ref that holds an agent's last stash until `branch` is deleted.
pub(crate) fn stash_ref(branch: &str) -> String {
    format!("refs/ralphd/stash/{branch}")
}

/// The result of a setup command or a check.
pub(crate) struct CommandRun {
    pub exit: Exit,
    /// The tracked files that the command changed. They have been restored.
    pub changed_tracked: Vec<PathBuf>,
}

/// What became of the files that [`Sandbox::set_aside`] took out of a slot.
pub(crate) enum Rescue {
    /// They are in this folder.
    Saved(PathBuf),
    /// They were in a pod, and could not be fetched for this reason.
    #[cfg_attr(not(feature = "kubernetes"), expect(dead_code))]
    Lost(String),
}

/// One slot's worktree, and the commands that run in it.
///
/// A job calls the methods in this order:
///
/// 1. [`collect`](Self::collect), if an earlier daemon stopped during an agent's run.
/// 2. [`clean`](Self::clean), to remove what the last job left. The job may call it again later, to
///    start cold.
/// 3. Any number of steps. Before each one, the job asks [`take_loss`](Self::take_loss). A step is a
///    [`checkout`](Self::checkout), followed by one of these:
///    - [`run_command`](Self::run_command) for each setup command or check. Setup also reads and
///      writes its [`stamps`](Self::stamps).
///    - [`prepare_agent`](Self::prepare_agent), [`run_agent`](Self::run_agent),
///      [`agent_file`](Self::agent_file) and [`collect`](Self::collect).
/// 4. [`set_aside`](Self::set_aside), only if the job is ending and `collect` has failed for good.
/// 5. [`release`](Self::release).
///
/// Calls never overlap, except that [`last_change`](Self::last_change) is called while a command runs.
/// [`destroy`](Self::destroy) is for a slot that no job has.
///
/// An error for which [`crate::error::is_transient`] is true means "try again later".
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    /// The path of the worktree, as commands see it.
    fn work_dir(&self) -> PathBuf;

    /// A folder for the agent's credentials and its own state. It is removed after the run.
    fn agent_dir(&self) -> PathBuf;

    /// The slot's own network, unless `network.mode` is `host`. Its services do not outlive [`Self::release`].
    fn network(&self) -> Option<Arc<dyn SlotNetwork>>;

    /// Whether the slot has lost all its files since the last call, so that it has to be set up again.
    /// A lost slot refuses to run anything until this is called.
    fn take_loss(&self) -> bool {
        false
    }

    /// Removes all untracked files. Those that `setup.keep` names stay, unless `cold` is set. Returns
    /// whether anything of an earlier setup is left.
    async fn clean(&self, cold: bool) -> Result<bool>;

    /// Makes the tracked files exactly those of `checkout`. What setup made stays, and what checks made for
    /// another tree goes. This discards an agent's work, so call [`Self::collect`] first.
    async fn checkout(&self, checkout: &CheckoutSpec) -> Result<()>;

    /// Makes the next [`Self::checkout`] remove what checks have left, even if it is of the same tree.
    fn forget_checkout(&self);

    /// The stamps of the finished setup commands. They are forgotten when setup's files are lost.
    fn stamps(&self) -> Stamps;

    fn set_stamps(&self, stamps: Stamps) -> Result<()>;

    /// Runs a setup command or a check, with the files of `setup.copy` in place. Nothing that the
    /// command leaves behind is ever committed.
    async fn run_command(&self, purpose: Purpose, command: CommandSpec, command_io: CommandIo) -> Result<CommandRun>;

    /// Hides the files that agents must not see, and writes those of `input`. After this call, a later
    /// daemon can collect the run.
    async fn prepare_agent(&self, input: AgentInput) -> Result<()>;

    async fn run_agent(&self, command: CommandSpec, command_io: CommandIo) -> Result<Exit>;

    /// When a file in the worktree last changed.
    async fn last_change(&self) -> Option<SystemTime>;

    /// Reads a file in [`Self::agent_dir`] after the run.
    async fn agent_file(&self, path: &Path) -> Option<Vec<u8>>;

    /// Imports the last agent's work. The call can be repeated. Returns `None` if the slot is gone.
    async fn collect(&self) -> Result<Option<AgentOutput>>;

    /// Whether an agent's work may be in the slot: a run is open, or the slot's own state cannot be read.
    fn may_hold_work(&self) -> bool;

    /// Ends any command that may still be running, such as one that a dead daemon started.
    async fn stop_commands(&self) -> Result<()>;

    /// Moves work that cannot be collected out of the slot.
    async fn set_aside(&self, slug: &str) -> Result<Rescue>;

    /// Runs a command on the user's terminal, in the same surroundings as a check.
    async fn run_interactive(&self, command: CommandSpec) -> Result<i32>;

    /// Ends a job: frees its branch for other worktrees, and removes the agent's own files.
    async fn release(&self) -> Result<()>;

    /// Makes the next checkout compare each file's content. After a power cut a file can have lost its content, and
    /// still have its size and its times.
    fn distrust_files(&self) -> Result<()> {
        Ok(())
    }

    /// Removes all of the slot's files without reading them, so that a slot which cannot be cleaned starts anew.
    async fn wipe(&self) -> Result<()> {
        self.destroy().await
    }

    /// Removes all of the slot's files.
    async fn destroy(&self) -> Result<()>;
}

/// Makes sandboxes.
#[async_trait]
pub(crate) trait Runtime: Send + Sync {
    /// A line for the log and for `status`.
    fn describe(&self) -> String;

    /// Whether agents are isolated from the rest of the machine.
    fn is_isolated(&self) -> bool;

    /// Whether a slot can keep its files while no daemon runs.
    fn keeps_slots(&self) -> bool {
        true
    }

    /// A value that changes whenever the tools that commands see change.
    fn identity(&self) -> String;

    /// Ends the containers, pods or processes that an earlier daemon left, and returns their number.
    /// Those of [`scratch`] slots are left alone.
    async fn sweep(&self) -> Result<usize>;

    /// Ends what it keeps running for the next job. No job may be running.
    async fn go_idle(&self) -> Result<()> {
        Ok(())
    }

    /// Checks that a sandbox can read `commit`, make a commit, and find `program`.
    async fn probe(&self, commit: Oid, program: Option<&str>) -> Result<()>;

    fn sandbox(&self, slot: usize, config: &Config) -> Result<Box<dyn Sandbox>>;

    /// The slots that have files, without the [`scratch`] slots.
    fn used_slots(&self) -> Vec<usize>;
}
