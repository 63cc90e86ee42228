//! Where a slot's files are and its commands run. A job never touches either directly.

mod docker;
mod host;
pub(crate) mod kubernetes;
mod local;
pub mod runner;
pub(crate) mod scratch;
mod terminal;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use crate::process::{CommandIo, CommandSpec, Exit};
use anyhow::Result;
use async_trait::async_trait;
pub(crate) use docker::image;
pub(crate) use local::adopt_leftover;

use crate::config::{Config, RuntimeKind};
use crate::events::{Events, Purpose};
pub(crate) use crate::git::worktree::private::{CheckoutSpec, Merging};
use crate::git::{Identity, Oid, Repo};
use crate::layout::Layout;

/// The most that is read back from one of the agent's files.
pub(crate) const MAX_READ_BACK: u64 = 16 << 20;

/// For each setup command that has finished, a digest of what it ran on.
pub(crate) type Stamps = BTreeMap<String, String>;

/// Files for an agent, each with a relative path.
#[derive(Default)]
pub(crate) struct AgentInput {
    /// In the worktree. They are never committed, and are read back afterwards.
    pub work: Vec<(PathBuf, Vec<u8>)>,
    /// In [`Sandbox::agent_dir`].
    pub private: Vec<(PathBuf, Vec<u8>)>,
}

/// What an agent left. The commit and the tree are in the real repository, verified.
pub(crate) struct AgentOutput {
    /// Its HEAD, or the commit that it began on if that could not be taken.
    pub head: Oid,
    /// The files as they are, committed or not.
    pub tree: Oid,
    /// Whether a merge is still in progress.
    pub merging: bool,
    /// The handed-out work files that are still plain files.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
    /// Ignored paths that it made, now removed.
    pub removed: Vec<String>,
    /// Whether that took something out of setup's folders.
    pub disturbed_setup: bool,
    /// Why its commits could not be taken.
    pub damage: Option<String>,
    pub aside: ExtraRefs,
}

/// Commits of the agent's that its HEAD may not lead to. They are in the real repository too.
#[derive(Default)]
pub(crate) struct ExtraRefs {
    /// The tip of its branch, if HEAD is somewhere else.
    pub branch: Option<Oid>,
    pub stash: Option<Oid>,
}

/// Where an agent's last stash is kept, until the branch goes.
pub(crate) fn stash_ref(branch: &str) -> String {
    format!("refs/ralphd/stash/{branch}")
}

pub(crate) struct CommandRun {
    pub exit: Exit,
    /// Whether it changed tracked files. They are restored.
    pub changed_tracked: bool,
}

/// One slot. An error that holds [`crate::error::Unavailable`] means "try again later".
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    /// The worktree, as commands see it.
    fn work_dir(&self) -> PathBuf;

    /// A folder for the agent's credentials and own state, which ends with its run.
    fn agent_dir(&self) -> PathBuf;

    /// Whether the slot went with all its files since this was last asked, so that it has to be set up
    /// anew. Until then it refuses to run anything.
    fn take_loss(&self) -> bool {
        false
    }

    /// Removes everything untracked, apart from `setup.keep` unless `cold`. Returns whether
    /// anything of an earlier setup is left.
    async fn clean(&self, cold: bool) -> Result<bool>;

    /// Makes the tracked files exactly those of `view`. What setup made stays. This discards an
    /// agent's work, so [`Self::collect`] comes first.
    async fn checkout(&self, view: &CheckoutSpec) -> Result<()>;

    /// These last as long as what setup made.
    fn stamps(&self) -> Stamps;

    fn set_stamps(&self, stamps: Stamps) -> Result<()>;

    /// Runs setup or a check, with `setup.copy` in place. Nothing that it leaves is ever committed.
    async fn run_command(&self, purpose: Purpose, process: CommandSpec, command_io: CommandIo) -> Result<CommandRun>;

    /// Hides what agents must not see, and hands out files. From here on a later daemon can collect.
    async fn prepare_agent(&self, handout: AgentInput) -> Result<()>;

    async fn run_agent(&self, process: CommandSpec, command_io: CommandIo) -> Result<Exit>;

    /// When the running agent last changed a file.
    async fn last_change(&self) -> Option<SystemTime>;

    /// A file in [`Self::agent_dir`], after the run.
    async fn agent_file(&self, path: &Path) -> Option<Vec<u8>>;

    /// Brings back the last agent's work, and can be repeated. `None` if the slot is gone.
    async fn collect(&self) -> Result<Option<AgentOutput>>;

    /// Moves work that cannot be collected out of the slot's way, and says where to.
    async fn set_aside(&self, slug: &str) -> Result<Option<PathBuf>>;

    /// Runs a command on the user's terminal, as a check would run.
    async fn run_interactive(&self, process: CommandSpec) -> Result<i32>;

    /// Ends a job: the branch is let go, and the agent's files are removed.
    async fn release(&self) -> Result<()>;

    /// Removes the slot's files.
    async fn destroy(&self) -> Result<()>;
}

/// Makes sandboxes.
#[async_trait]
pub(crate) trait Runtime: Send + Sync {
    fn describe(&self) -> String;

    /// Whether agents are kept from the rest of the machine.
    fn is_isolated(&self) -> bool;

    /// Whether a slot can stay warm while no daemon runs.
    fn keeps_slots(&self) -> bool {
        true
    }

    /// Changes when the tools that commands see change.
    fn identity(&self) -> String;

    /// Ends what an earlier daemon left running, and returns how many. [`scratch`] slots are spared.
    async fn sweep(&self) -> Result<usize>;

    /// Fails, with the cause, unless a sandbox can read `commit`, make one, and find `program`.
    async fn probe(&self, commit: Oid, program: Option<&str>) -> Result<()>;

    fn sandbox(&self, slot: usize, config: &Config) -> Result<Box<dyn Sandbox>>;

    /// The daemon's slots that have files: no [`scratch`] slot is among them.
    fn used_slots(&self) -> Vec<usize>;
}

/// Opens the configured runtime, building or pulling its image if need be.
pub(crate) async fn open(
    repo: &Repo,
    layout: &Layout,
    identity: &Identity,
    config: &Config,
    events: &Events,
) -> Result<Arc<dyn Runtime>> {
    let (runner, description): (Arc<dyn runner::Runner>, String) = match config.runtime {
        RuntimeKind::Host => {
            events.warn("the host runtime has no containment: agents can change anything that you can");
            (Arc::new(runner::Host::new(layout.root())), "host runtime".to_owned())
        }
        RuntimeKind::Kubernetes => {
            return Ok(Arc::new(kubernetes::Kubernetes::open(repo, layout, identity, config, events).await?));
        }
        RuntimeKind::Docker => {
            let engine = runner::Engine::find().await?;
            let mut settings = config.container.clone();
            settings.image = image::ensure(&engine, config, &layout.ralph(), &mut |line| events.info(line)).await?;
            let description = format!("image {} on {}", settings.image, engine.describe());
            let docker = runner::Docker::new(engine, layout.root(), &settings).await?;
            for warning in docker.warnings() {
                events.warn(warning);
            }
            (Arc::new(docker), description)
        }
    };
    Ok(Arc::new(local::Local {
        runner,
        description,
        repo: repo.clone(),
        layout: layout.clone(),
        identity: identity.clone(),
    }))
}

/// `setup.keep`, as ignore rules.
fn keep_rules(config: &Config) -> String {
    let anchored = |rule: &String| rule.strip_prefix('.').filter(|r| r.starts_with('/')).unwrap_or(rule).to_owned();
    config.setup.keep.iter().map(|rule| anchored(rule) + "\n").collect()
}

/// The `.gitconfig` in a container's home.
fn home_git_config(identity: &Identity) -> String {
    let quote = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"");
    let (name, email) = (quote(&identity.name), quote(&identity.email));
    format!("[user]\n\tname = \"{name}\"\n\temail = \"{email}\"\n[safe]\n\tdirectory = *\n")
}

/// Whether agents must not see the file at `path`: secrets, and PRDs other than their own.
pub(crate) fn is_hidden_from_agents(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_example = name.split('.').any(|part| ["example", "sample", "template", "dist"].contains(&part));
    (name.starts_with(".env") && !is_example) || (path.starts_with(crate::layout::FOLDER) && name.starts_with("prd-"))
}

/// Ends what the last daemon left running if it used another runtime, and returns how many.
pub(crate) async fn sweep_last_runtime(layout: &Layout, now: RuntimeKind) -> Result<usize> {
    let file = layout.state().join("runtime.json");
    let ended = match crate::json_file::read_json::<RuntimeKind>(&file).ok().flatten() {
        Some(last) if last == now => return Ok(0),
        Some(RuntimeKind::Host) => runner::Runner::sweep(&runner::Host::new(layout.root()), None).await?,
        // An engine that is gone, which may be why the runtime changed, runs nothing.
        Some(RuntimeKind::Docker) => match runner::Engine::find().await {
            Ok(engine) => docker::sweep_containers(&engine, layout.root(), None).await?,
            Err(_) => 0,
        },
        _ => 0,
    };
    crate::json_file::write_json(&file, &now).map(|()| ended)
}

/// The files that `setup.copy` names in the user's checkout, folders opened, as relative paths.
pub(crate) fn files_to_copy(root: &Path, config: &Config) -> Vec<PathBuf> {
    let named = config.setup.copy.iter().filter(|path| root.join(path).exists());
    let walks = named.flat_map(|path| ignore::WalkBuilder::new(root.join(path)).standard_filters(false).build());
    let files = walks.flatten().filter(|item| item.path().is_file());
    files.filter_map(|item| Some(item.path().strip_prefix(root).ok()?.components().collect())).collect()
}
