//! The checks that must pass before the daemon touches the queue.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result, bail, ensure};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use super::config_guard::{ConfigGuard, DEBOUNCE_FOR_FEWER_CHECKS, Occasion, Reading};
use crate::agent::{self, Host};
use crate::config::{self, AgentRole, Config, ConfiguredAgent, MergeMode, Overrides, RuntimeKind, Tool};
use crate::error::Problem;
use crate::events::Events;
use crate::git::worktree::repair_moved_worktrees;
use crate::git::{self, Identity, Oid, Repo};
use crate::github::pull_request::Pulls;
use crate::job::{ConfigStamp, Context, Dependencies, EarlyFailures, Settings, SharedSettings, Stalls};
use crate::landing::{MergeQueue, Target, Turns};
use crate::layout::{EXCLUDES, Layout};
use crate::queue::Queue;
use crate::queue::lock::Lock;
use crate::redact::Secrets;
use crate::sandbox;
use crate::state::pauses::Pauses;
use crate::state::spend::Spend;
use crate::state::{CheckCache, DaemonInfo, Store};
use crate::status::omissions;
use crate::sync::blocking;

/// A repository and a config that have passed [`preflight`].
pub struct Preflight {
    pub layout: Layout,
    pub config: Config,
    pub secrets: Secrets,
    repo: Repo,
    identity: Identity,
    host: Host,
    target: Target,
    stamp: ConfigStamp,
    reading: Reading,
}

/// Checks what can be checked without a container engine, and locks the queue. Nothing is written before the lock.
pub fn preflight(repo: Repo, flags: &Overrides) -> Result<(Preflight, Lock)> {
    let layout = Layout::new(repo.root());
    let host = Host::with_checkout(&repo);
    let store = Store::new(&layout);
    let (target, stamp, reading) = read_settled_config(&repo, &layout, &store, flags)?;
    let config = reading.config.clone();

    let is_isolated = config.runtime != RuntimeKind::Host;
    let identity = repo.identity()?;
    sandbox::check_support(&repo, &config, target.local_tip()?)?;
    agent::check_all(&config, &host, is_isolated)?;
    check_target(&target, &store)?;
    for agent in config.agent.all() {
        check_agent_path(&repo, &target, &config, &agent)?;
    }
    git::signing::check(&repo, &identity, target.local_tip()?, config.limits.step.0)?;

    let lock = Lock::acquire(&layout, &repo)?;
    repair_moved_worktrees(&repo, &layout.worktrees())?;
    repo.exclude(EXCLUDES)?;
    store.prepare()?;
    DaemonInfo::save(&store, &config, flags, target.remote.is_some())?;
    // The last daemon's controls are reset this early, so that a command given while the image builds still counts.
    store.change_controls(|controls| {
        controls.workers = None;
        controls.drain = false;
    })?;
    let secrets = Secrets::new(agent::secrets(&config, &host));
    Ok((Preflight { layout, config, secrets, repo, identity, host, target, stamp, reading }, lock))
}

/// Reads the config. One with fewer checks than before is read again if it changes soon after.
fn read_settled_config(
    repo: &Repo,
    layout: &Layout,
    store: &Store,
    flags: &Overrides,
) -> Result<(Target, ConfigStamp, Reading)> {
    loop {
        let target = Target::find(repo, store, &config::load(&layout.config_file(), flags)?)?;
        // The stamp is taken first, so that a change from now on causes a reload.
        let stamp = ConfigStamp::now(layout, repo, &target);
        let reading = ConfigGuard { repo, layout, target: &target }.read(flags, Occasion::Start)?;
        if !reading.has_fewer_checks {
            return Ok((target, stamp, reading));
        }
        blocking(|| std::thread::sleep(DEBOUNCE_FOR_FEWER_CHECKS));
        if ConfigStamp::now(layout, repo, &target) == stamp {
            return Ok((target, stamp, reading));
        }
    }
}

/// Refuses a target that is the branch of an unfinished PRD, whose work would then count as landed. This happens when
/// the user checks out that branch to look at it, and stays on it.
fn check_target(target: &Target, store: &Store) -> Result<()> {
    let mut records = store.records()?.into_iter().flatten();
    if let Some(record) = records.find(|record| record.branch == target.name && record.tips.head.is_some()) {
        bail!(Problem::new(
            format!("work would land on {}, which is the branch of the unfinished PRD {}", target.name, record.id.slug),
            "switch back to your own branch, or set merge.target",
        ));
    }
    Ok(())
}

/// Refuses a path in `agent.command` that no slot will have, since every PRD would fail on it.
fn check_agent_path(repo: &Repo, target: &Target, config: &Config, agent: &ConfiguredAgent) -> Result<()> {
    let Some(program) = agent.program.command.first().filter(|program| program.contains('/')) else { return Ok(()) };
    let key = if agent.role == AgentRole::Main { "agent.command".to_owned() } else { agent.role.key() };
    let path: PathBuf = Path::new(program).components().filter(|part| *part != Component::CurDir).collect();
    // Setup may create the program, and a path that leads out of the worktree cannot be checked.
    if !config.setup.commands.is_empty() || path.components().any(|part| part == Component::ParentDir) {
        return Ok(());
    }
    if path.is_absolute() {
        ensure!(
            config.runtime != RuntimeKind::Host || path.exists(),
            "{key} points to {program}, which does not exist"
        );
        return Ok(());
    }
    let ancestors: Vec<PathBuf> = path.ancestors().filter(|part| *part != Path::new("")).map(Path::to_owned).collect();
    let is_committed = repo.entries(target.known_tip()?, &ancestors)?.iter().any(Option::is_some);
    if !is_committed {
        bail!(Problem::new(
            format!("{key} points to {program}, which is not committed on {}, so agents do not have it", target.name),
            "commit it, or give a full path",
        ));
    }
    Ok(())
}

impl Preflight {
    /// Opens the runtime and the state, and makes the checks that need them.
    pub async fn open(self, events: &Events, shutdown: CancellationToken) -> Result<Arc<Context>> {
        let context = self.into_context(events, shutdown).await?;
        let Context { layout, repo, host, target, .. } = &*context;
        let settings = context.settings();
        let mut removed = settings.runtime.sweep().await?;
        removed += sandbox::sweep_last_runtime(layout, settings.config.runtime).await?;
        if removed > 0 {
            events.info(format!("Removed {removed} left running by an earlier daemon"));
        }
        probe(&settings, layout, target.local_tip()?).await?;
        check_remote(repo, target, &settings.config, events).await?;
        announce_agent(&settings, host, events)?;
        warn_about_project(layout, &settings.config, events);
        for problem in omissions::of_project(repo, &settings.config, target.known_tip()?)? {
            events.warn(problem.to_string());
        }
        Ok(context)
    }

    async fn into_context(self, events: &Events, shutdown: CancellationToken) -> Result<Arc<Context>> {
        let Self { layout, config, secrets, repo, identity, host, mut target, stamp, reading } = self;
        ConfigGuard { repo: &repo, layout: &layout, target: &target }.accept(&reading)?;
        for warning in reading.warnings() {
            events.warn(warning);
        }
        target.shutdown = shutdown.clone();
        let store = Store::new(&layout);
        let runtime = sandbox::open(&repo, &layout, &identity, &config, events).await?;
        let settings = Settings { config: Arc::new(config), runtime };
        let wake = Arc::new(Notify::new());
        Ok(Arc::new(Context {
            queue: Queue::new(&layout),
            merge_queue: MergeQueue::new(events.clone()),
            turns: Turns::default(),
            dependencies: Dependencies::default(),
            check_cache: CheckCache::load(&store)?,
            port_turns: Arc::default(),
            pauses: Pauses::load(&store)?,
            early_failures: EarlyFailures::default(),
            spend: Spend::load(&store)?,
            events: events.clone(),
            settings: SharedSettings::new(settings, stamp),
            paused: watch::Sender::new(false),
            stalls: Arc::new(Stalls::new(events.clone(), wake.clone())),
            wake,
            layout,
            repo,
            identity,
            store,
            host,
            secrets,
            target,
            shutdown,
        }))
    }
}

/// Finds the problems on which every PRD would fail: a missing mount, a sandbox that cannot commit, a missing agent.
pub(super) async fn probe(settings: &Settings, layout: &Layout, commit: Oid) -> Result<()> {
    let Settings { config, runtime } = settings;
    if config.runtime == RuntimeKind::Docker {
        for mount in &config.container.mounts {
            mount.resolve(layout.root())?;
        }
    }
    let mut probed = Vec::new();
    for ConfiguredAgent { role, program, .. } in config.agent.all() {
        // A path is not probed, because it may be in the worktree or in a mount.
        let name = Some(program.name().to_owned()).filter(|name| !name.contains('/'));
        if role == AgentRole::Main {
            runtime.probe(commit, name.as_deref()).await?;
        } else if name.is_some() && !probed.contains(&name) {
            runtime.probe(commit, name.as_deref()).await.with_context(|| role.key())?;
        }
        probed.push(name);
    }
    Ok(())
}

async fn check_remote(repo: &Repo, target: &Target, config: &Config, events: &Events) -> Result<()> {
    let Some(remote) = &target.remote else { return Ok(()) };
    if config.merge.mode == MergeMode::Pr
        && let Some(error) =
            Pulls::find(repo, target, config).await?.check_access().await.context("merge.mode is \"pr\"")?
    {
        events.warn(format!("gh cannot see the repository now, so pull requests may fail: {error}"));
    }
    if !repo.is_ancestor(target.local_tip()?, target.tip().await?)? {
        let name = &target.name;
        events.warn(format!(
            "{name} has commits that are not on {remote}; work starts from {remote}/{name}, and those commits are \
             not pushed"
        ));
    }
    Ok(())
}

fn announce_agent(settings: &Settings, host: &Host, events: &Events) -> Result<()> {
    let Settings { config, runtime } = settings;
    for (choice, access) in agent::check_all(config, host, runtime.is_isolated())? {
        let title = match choice.role {
            AgentRole::Main => "Agent",
            AgentRole::Fallback(_) => "Fallback",
            AgentRole::Escalation => "Escalation",
        };
        events.info(match choice.tool() {
            Tool::Command => format!("{title}: the command {}", choice.program.name()),
            tool => format!(
                "{title}: {}, model {}, credential: {}{}",
                if tool == Tool::Acp { format!("{} over ACP", choice.program.name()) } else { tool.to_string() },
                choice.model.as_deref().unwrap_or("chosen by the CLI"),
                access.credential,
                if access.subscription { "; costs are estimates" } else { "" },
            ),
        });
        for warning in access.warnings {
            events.warn(warning.to_string());
        }
    }
    Ok(())
}

fn warn_about_project(layout: &Layout, config: &Config, events: &Events) {
    let has = |name: &str| layout.ralph().join(name).exists();
    if has("ralph.sh") && !has("config.toml") {
        events.warn(
            "there is a ralph.sh here but no .ralph/config.toml, so no setup will run; \
             config/examples/opentabs.toml in ralphd's source has that script's setup, checks and model",
        );
    }
    for problem in crate::config::slips(&layout.config_file()) {
        events.warn(problem.to_string());
    }
    for problem in crate::prompt::tags::problems(layout) {
        events.warn(problem);
    }
    if config.checks.is_empty() {
        events.warn(
            "no [checks] are configured: a PRD without qualityChecks lands unchecked when its agent says that it is \
             done",
        );
    }
}
