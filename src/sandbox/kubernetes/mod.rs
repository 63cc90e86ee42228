//! Sandboxes in a Kubernetes cluster. Each slot has a pod, which shares no disk with the supervisor.
//!
//! A pod has two containers. Commands run in the work container. The sidecar does the git and file
//! operations that the supervisor does itself for a local worktree. It uses objects and an index that the
//! work container cannot write.

mod agent;
mod cluster;
mod command;
mod exec;
mod isolation;
mod manifest;
mod network;
mod payload;
mod pod;
mod pod_state;
mod probe;
mod services;
mod sidecar;
mod slot;
mod status;
mod terminal;
mod worker_pods;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use manifest::{SIDECAR, WORK};
use pod::{PodRecord, SlotPod};
pub use probe::ProbeResult;
pub use worker_pods::WorkerPods;

use super::{Runtime, Sandbox, scratch};
use crate::config::{Config, KubernetesConfig, NetworkMode};
use crate::error::{Problem, Unavailable};
use crate::events::Events;
use crate::git::{Identity, Oid, Repo};
use crate::layout::Layout;
use crate::text;

#[derive(Clone)]
pub struct KubernetesRuntime {
    pods: WorkerPods,
    settings: Arc<KubernetesConfig>,
    image_id: Arc<OnceLock<String>>,
    repo: Repo,
    layout: Layout,
    identity: Identity,
    events: Events,
}

fn random_hex() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// A pod's output as one short line, for a message.
fn short_text(bytes: &[u8]) -> String {
    text::shorten(&text::one_line(String::from_utf8_lossy(bytes).trim()), 600).into_owned()
}

/// A warning for each setting in `config` that has no effect on a pod.
pub fn ignored_settings(config: &Config) -> Vec<Problem> {
    let container = &config.container;
    let add_a_volume = "add a volume in kubernetes.pod_template";
    let settings = [
        ("container.mounts", !container.mounts.is_empty(), add_a_volume),
        ("container.caches", !container.caches.is_empty(), add_a_volume),
        ("container.docker_socket", container.docker_socket, "a pod has no engine"),
        ("container.network", container.network == "none", "use a NetworkPolicy"),
        ("checks.network", config.checks.network == "none", "checks have the pod's network"),
    ];
    let set = settings.into_iter().filter(|(_, is_set, _)| *is_set);
    set.map(|(key, _, hint)| Problem::new(format!("{key} has no effect on Kubernetes"), hint)).collect()
}

impl KubernetesRuntime {
    pub async fn open(
        repo: &Repo,
        layout: &Layout,
        identity: &Identity,
        config: &Config,
        events: &Events,
    ) -> Result<Self> {
        for warning in ignored_settings(config) {
            events.warn(warning.to_string());
        }
        Ok(Self {
            pods: WorkerPods::open(layout, config).await?,
            settings: Arc::new(config.kubernetes.clone()),
            image_id: Arc::default(),
            repo: repo.clone(),
            layout: layout.clone(),
            identity: identity.clone(),
            events: events.clone(),
        })
    }
}

#[async_trait]
impl Runtime for KubernetesRuntime {
    fn describe(&self) -> String {
        self.pods.describe()
    }

    fn is_isolated(&self) -> bool {
        true
    }

    fn keeps_slots(&self) -> bool {
        false
    }

    /// The id is random unless a probe has seen the image. No check that passed earlier counts then.
    fn identity(&self) -> String {
        self.image_id.get_or_init(random_hex).clone()
    }

    /// Leaves the pods that hold an agent's work, because recovery collects that work.
    async fn sweep(&self) -> Result<usize> {
        let mut names: Vec<String> = self.pods.list().await?.into_iter().filter_map(|pod| pod.metadata.name).collect();
        for name in &names {
            PodRecord::replace_if_unreadable(&self.layout, name)?;
        }
        for slot in PodRecord::slots(&self.layout) {
            let record = PodRecord::read(&self.layout, slot);
            let is_needed = if scratch::is_scratch(slot) {
                scratch::try_claim(&self.layout, slot)?.is_none()
            } else {
                record.may_hold_work()
            };
            if is_needed {
                names.retain(|name| Some(name) != record.name.as_ref());
            } else {
                SlotPod::open(self, slot).forget()?;
            }
        }
        for name in &names {
            self.pods.cluster.delete(name).await.map_err(Unavailable::from)?;
        }
        Ok(names.len())
    }

    async fn probe(&self, _commit: Oid, program: Option<&str>) -> Result<()> {
        match self.pods.probe(program).await? {
            ProbeResult::Works { image_id: Some(image_id) } => {
                // An identity that is already in use stays.
                let _ = self.image_id.set(image_id);
            }
            ProbeResult::Works { image_id: None } => {}
            ProbeResult::NoRoom(reason) => self.events.warn(format!("{reason}; PRDs wait until there is room")),
        }
        if self.pods.network_mode == NetworkMode::Allowlist {
            match self.pods.check_isolation().await {
                Ok(None) => {}
                Ok(Some(problem)) => self.events.warn(problem.to_string()),
                Err(error) => self.events.warn(format!("cannot tell whether the allowlist is enforced: {error:#}")),
            }
        }
        Ok(())
    }

    fn sandbox(&self, slot: usize, config: &Config) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(slot::PodSandbox::open(self, slot, config)?))
    }

    fn used_slots(&self) -> Vec<usize> {
        PodRecord::slots(&self.layout).into_iter().filter(|slot| !scratch::is_scratch(*slot)).collect()
    }
}
