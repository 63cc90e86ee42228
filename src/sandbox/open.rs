//! Opens the runtime that the config names, and cleans up after a change of runtime.

use std::sync::Arc;

use anyhow::Result;

use super::local::LocalRuntime;
use super::runner::{Docker, Engine, HostRunner, Runner};
use super::{Runtime, docker};
use crate::config::{self, Config, NetworkMode, Overrides, RuntimeKind};
use crate::events::Events;
use crate::git::{self, FilterSupport, Identity, Oid, Repo};
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;

/// Fails if the configured runtime cannot work on this repository at `target`.
pub fn check_support(repo: &Repo, config: &Config, target: Oid) -> Result<()> {
    let filters = match config.runtime {
        RuntimeKind::Host => FilterSupport::All,
        RuntimeKind::Docker => FilterSupport::OnlyLfs,
        RuntimeKind::Kubernetes => FilterSupport::None,
    };
    git::check_support(repo, target, filters)
}

/// Opens the configured runtime. Builds or pulls its image if that is needed.
pub async fn open(
    repo: &Repo,
    layout: &Layout,
    identity: &Identity,
    config: &Config,
    events: &Events,
) -> Result<Arc<dyn Runtime>> {
    let local = |runner: Arc<dyn Runner>, description: String| LocalRuntime {
        runner,
        description,
        repo: repo.clone(),
        layout: layout.clone(),
        identity: identity.clone(),
    };
    match config.runtime {
        RuntimeKind::Host => {
            events.warn("the host runtime has no isolation: agents can change anything that you can");
            if config.chosen_network_mode() != NetworkMode::Host {
                events.warn(
                    "network.mode has no effect in the host runtime, so agents can reach every host and read your key",
                );
            }
            Ok(Arc::new(local(Arc::new(HostRunner::new(layout.root())), "host runtime".to_owned())))
        }
        RuntimeKind::Docker => {
            let engine = Engine::find().await?;
            if !config.has_slot_network() && config.container.network == "host" && !engine.has_real_host_network() {
                events.warn(
                    "this engine's host network may be separate from this machine, so agents may be unable to reach a \
                     model server or a proxy on localhost; set network.mode = \"open\", so that ralphd makes those \
                     connections for them",
                );
            }
            let mut settings = config.container.clone();
            let mut progress = |line: &str| events.info(line);
            settings.image = docker::image::ensure(&engine, config, &layout.ralph(), &mut progress).await?;
            let description = format!("image {} on {}", settings.image, engine.describe());
            let mut docker = Docker::new(engine, layout.root(), &settings).await?;
            let facts = docker.adapt(&repo.ralphd_dir().join("images")).await?;
            docker.prepare_network(config, facts.as_ref(), &mut progress).await?;
            if let Some(facts) = facts {
                let lent = docker.lend_agent(config, &facts, &mut progress).await;
                // Checks need no agent, and the daemon's probe reports a missing one.
                if let Err(error) = lent {
                    events.warn(error.to_string());
                }
            }
            for warning in docker.warnings() {
                events.warn(warning);
            }
            Ok(Arc::new(local(Arc::new(docker), description)))
        }
        #[cfg(feature = "kubernetes")]
        RuntimeKind::Kubernetes => {
            Ok(Arc::new(super::kubernetes::KubernetesRuntime::open(repo, layout, identity, config, events).await?))
        }
        #[cfg(not(feature = "kubernetes"))]
        RuntimeKind::Kubernetes => Err(kubernetes_not_built().into()),
    }
}

#[cfg(not(feature = "kubernetes"))]
pub fn kubernetes_not_built() -> crate::error::Problem {
    crate::error::Problem::new(
        "this build of ralphd has no Kubernetes support",
        "install it again with `--features kubernetes`, or use runtime = \"docker\"",
    )
}

/// If the last daemon used another runtime, ends the containers or processes that it left, and returns
/// their number.
pub async fn sweep_last_runtime(layout: &Layout, current: RuntimeKind) -> Result<usize> {
    let file = layout.state().join("runtime.json");
    let last = read_json::<RuntimeKind>(&file).ok().flatten();
    if last == Some(current) {
        return Ok(0);
    }
    let ended = match last {
        Some(RuntimeKind::Host) => HostRunner::new(layout.root()).sweep(None).await?,
        Some(RuntimeKind::Docker) => match Engine::find().await {
            Ok(engine) => docker::sweep_containers(&engine, layout.root(), None).await?,
            // An engine that is gone runs nothing. Its absence may be why the runtime changed.
            Err(_) => 0,
        },
        Some(RuntimeKind::Kubernetes) | None => 0,
    };
    write_json(&file, &current)?;
    Ok(ended)
}

/// Ends the commands that a dead daemon with this `runtime` left running. Their files stay for the next start.
pub async fn stop_orphans(repo: &Repo, runtime: RuntimeKind) -> Result<()> {
    let layout = Layout::new(repo.root());
    if runtime == RuntimeKind::Kubernetes {
        let config = Config { runtime, ..config::load(&layout.config_file(), &Overrides::default())? };
        let pods = open(repo, &layout, &repo.identity()?, &config, &Events::default()).await?;
        for slot in pods.used_slots() {
            pods.sandbox(slot, &config)?.stop_commands().await?;
        }
    } else if runtime == RuntimeKind::Docker {
        docker::sweep_containers(&Engine::find().await?, layout.root(), None).await?;
    } else {
        HostRunner::new(layout.root()).sweep(None).await?;
    }
    Ok(())
}
