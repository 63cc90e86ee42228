//! Everything that must hold before the queue is touched.

use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::{Context as _, Result, bail, ensure};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::agent::{self, AgentPreference, Host};
use crate::config::{Config, MergeMode, RuntimeKind, Stage, Tool};
use crate::events::Events;
use crate::git::{self, Identity, Oid, Repo};
use crate::github::gh;
use crate::job::{Context, Settings};
use crate::landing::{MergeQueue, Target};
use crate::layout::{EXCLUDES, Layout};
use crate::queue::Queue;
use crate::queue::lock::Lock;
use crate::redact::Secrets;
use crate::sandbox;
use crate::state::pauses::Pauses;
use crate::state::spend::Spend;
use crate::state::{CheckCache, DaemonInfo, Store};

/// A repository that is fit to serve, and the lock on its queue.
pub struct Preflight {
    pub layout: Layout,
    pub config: Config,
    pub secrets: Secrets,
    repo: Repo,
    identity: Identity,
    host: Host,
    target: Target,
}

/// Checks what can be checked without an engine, and takes the lock. Nothing is written before that.
pub fn preflight(repo: Repo, config: Config) -> Result<(Preflight, Lock)> {
    let (layout, host) = (Layout::new(repo.root()), Host::current());
    let (store, contained) = (Store::new(&layout), config.runtime != RuntimeKind::Host);
    let target = Target::find(&repo, &store, &config)?;
    let identity = repo.identity()?;
    git::check_support(&repo, target.local_tip()?, contained)?;
    agent::access(&config, &host, config.agent.tool, contained)?;
    check_target(&target, &store)?;
    check_agent_path(&repo, &target, &config)?;
    let lock = Lock::acquire(&layout)?;
    repo.exclude(EXCLUDES)?;
    store.prepare()?;
    DaemonInfo::announce(&store, &config, target.remote.is_some())?;
    // Now, so that an order given while the image builds is not taken for the last daemon's.
    store.change_controls(|controls| (controls.workers, controls.drain) = (None, false))?;
    let secrets = Secrets::new(agent::secrets(&config, &host));
    Ok((Preflight { layout, config, secrets, repo, identity, host, target }, lock))
}

/// A context for looking at a job beside any daemon: no lock is taken, and nothing is swept.
pub async fn inspect(repo: Repo, config: Config, events: &Events) -> Result<Arc<Context>> {
    let (layout, host, identity) = (Layout::new(repo.root()), Host::current(), repo.identity()?);
    let target = Target::find(&repo, &Store::new(&layout), &config)?;
    let secrets = Secrets::new(agent::secrets(&config, &host));
    Preflight { layout, config, secrets, repo, identity, host, target }
        .into_context(events, CancellationToken::new())
        .await
}

/// Someone who went to look at a PRD's branch is still on it, and its work would count as landed.
fn check_target(target: &Target, store: &Store) -> Result<()> {
    let mut records = store.records()?.into_iter().flatten();
    match records.find(|record| record.branch == target.name && record.head.is_some()) {
        Some(record) => bail!(
            "work would land on {}, which is the branch of the unfinished PRD {}; switch back to your own branch, \
             or set merge.target",
            target.name,
            record.id.slug
        ),
        None => Ok(()),
    }
}

/// Every PRD would fail on an agent's program that no slot will have.
fn check_agent_path(repo: &Repo, target: &Target, config: &Config) -> Result<()> {
    let Some(program) = config.agent.command.first().filter(|program| program.contains('/')) else { return Ok(()) };
    let path: PathBuf = Path::new(program).components().filter(|part| *part != Component::CurDir).collect();
    if !config.setup.commands.is_empty() || path.components().any(|part| part == Component::ParentDir) {
        // Setup may make it, and what is above a worktree is not ours to know.
        return Ok(());
    } else if path.is_absolute() {
        ensure!(
            config.runtime != RuntimeKind::Host || path.exists(),
            "agent.command names {program}, which does not exist"
        );
        return Ok(());
    }
    let upward: Vec<PathBuf> = path.ancestors().filter(|part| *part != Path::new("")).map(Path::to_owned).collect();
    ensure!(
        repo.entries(target.known_tip()?, &upward)?.iter().any(Option::is_some),
        "agent.command names {program}, which is not committed on {}, so no slot has it; commit it, or give a full path",
        target.name
    );
    Ok(())
}

impl Preflight {
    /// Opens the runtime and the state.
    pub async fn open(self, events: &Events, shutdown: CancellationToken) -> Result<Arc<Context>> {
        let context = self.into_context(events, shutdown).await?;
        let (Context { layout, repo, host, target, .. }, settings) = (&*context, context.settings());
        match settings.runtime.sweep().await? + sandbox::sweep_last_runtime(layout, settings.config.runtime).await? {
            0 => {}
            ended => events.info(format!("Removed {ended} left running by an earlier daemon")),
        }
        probe(&settings, layout, target.local_tip()?).await?;
        check_remote(repo, target, &settings.config, events).await?;
        describe_agent(&settings, host, events)?;
        give_hints(layout, &settings.config, events);
        Ok(context)
    }

    async fn into_context(self, events: &Events, shutdown: CancellationToken) -> Result<Arc<Context>> {
        let Self { layout, config, secrets, repo, identity, host, mut target } = self;
        target.shutdown = shutdown.clone();
        let store = Store::new(&layout);
        let runtime = sandbox::open(&repo, &layout, &identity, &config, events).await?;
        let settings = Settings { config: Arc::new(config), runtime };
        Ok(Arc::new(Context {
            queue: Queue::new(&layout),
            merge_queue: MergeQueue::new(events.clone()),
            check_cache: CheckCache::load(&store)?,
            pauses: Pauses::load(&store)?,
            spend: Spend::load(&store)?,
            events: events.clone(),
            settings: Mutex::new(settings),
            paused: watch::Sender::new(false),
            stalled: Mutex::default(),
            wake: Arc::default(),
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

/// Fails where every PRD would: a mount that is not there, a sandbox that cannot commit, no agent.
pub(super) async fn probe(settings: &Settings, layout: &Layout, commit: Oid) -> Result<()> {
    let Settings { config, runtime } = settings;
    for mount in config.container.mounts.iter().filter(|_| config.runtime == RuntimeKind::Docker) {
        mount.resolve(layout.root())?;
    }
    let program = match config.agent.command.first() {
        // A path may well be one in the worktree, or in a mount.
        Some(program) if program.contains('/') => None,
        Some(program) => Some(program.as_str()),
        None => Some(config.agent.tool.name()),
    };
    runtime.probe(commit, program).await
}

async fn check_remote(repo: &Repo, target: &Target, config: &Config, events: &Events) -> Result<()> {
    let Some(remote) = &target.remote else { return Ok(()) };
    if config.merge.mode == MergeMode::Pr {
        gh::gh(repo.root(), &["--version"], "")
            .await
            .map(drop)
            .or_else(only_if_missing)
            .context("merge.mode is \"pr\"")?;
    }
    if !repo.is_ancestor(target.local_tip()?, target.tip().await?)? {
        let name = &target.name;
        events.warn(format!(
            "{name} has commits that {remote} lacks; work starts from {remote}/{name}, and they are not pushed"
        ));
    }
    Ok(())
}

fn only_if_missing(error: anyhow::Error) -> Result<()> {
    if error.is::<std::io::Error>() { Err(error) } else { Ok(()) }
}

fn describe_agent(settings: &Settings, host: &Host, events: &Events) -> Result<()> {
    let Settings { config, runtime } = settings;
    let access = agent::access(config, host, config.agent.tool, runtime.is_isolated())?;
    let no_wish = || AgentPreference { agent: None, model: None };
    let choice = agent::choose(config, host, Stage::Implement, no_wish(), no_wish());
    events.info(match (choice.tool, choice.model) {
        (Tool::Command, _) => format!("Agent: the command {}", config.agent.command.first().map_or("", String::as_str)),
        (tool, model) => format!(
            "Agent: {tool}, model {}, credential: {}{}",
            model.as_deref().unwrap_or("as the CLI chooses"),
            access.credential,
            if access.subscription { "; costs are estimates" } else { "" },
        ),
    });
    access.warnings.into_iter().for_each(|warning| events.warn(warning));
    Ok(())
}

fn give_hints(layout: &Layout, config: &Config, events: &Events) {
    let has = |name: &str| layout.ralph().join(name).exists();
    if has("ralph.sh") && !has("config.toml") {
        events.warn(
            "there is a ralph.sh here but no .ralph/config.toml, so no setup will run; \
             config/examples/opentabs.toml in ralphd's source has that script's setup, checks and model",
        );
    }
    crate::prompt::tags::problems(layout).into_iter().for_each(|problem| events.warn(problem));
    let checks = &config.checks;
    if checks.is_empty() {
        events.warn("no [checks] are configured: a PRD without qualityChecks lands unchecked, on its agent's word");
    }
    for path in config.setup.copy.iter().filter(|path| !layout.root().join(Path::new(path)).exists()) {
        events.warn(format!("setup.copy names {path}, which does not exist"));
    }
}
