//! Sandboxes in a Kubernetes cluster: a pod for each slot, with no disk in common.
//!
//! A pod has two containers. Commands run in `work`. The `clerk` does for the worktree what the
//! supervisor itself does on its own disk, from objects and an index that `work` cannot write.

mod agent;
mod clerk;
mod cluster;
mod condition;
mod exec;
mod manifest;
mod parcel;
mod pod;
mod site;
mod slot;
mod step;
mod terminal;

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, OnceLock};

use anyhow::Result;
use async_trait::async_trait;
use manifest::{CLERK, WORK};
use pod::{Record, SlotPod};
pub use site::{Probed, Site};

use super::{Runtime, Sandbox, scratch};
use crate::config::{Config, KubernetesConfig};
use crate::error::Unavailable;
use crate::events::Events;
use crate::git::{Identity, Oid, Repo};
use crate::layout::Layout;
use crate::text;

#[derive(Clone)]
pub struct Kubernetes {
    site: Site,
    settings: Arc<KubernetesConfig>,
    image_id: Arc<OnceLock<String>>,
    repo: Repo,
    layout: Layout,
    identity: Identity,
    events: Events,
}

fn random_word() -> String {
    format!("{:016x}", RandomState::new().hash_one(std::process::id()))
}

/// What a pod said, fit for a message.
fn said(bytes: &[u8]) -> String {
    text::shorten(&text::one_line(String::from_utf8_lossy(bytes).trim()), 600).into_owned()
}

/// The settings that a pod cannot follow.
pub fn unfollowed(config: &Config) -> Vec<String> {
    let (container, in_template) = (&config.container, "add a volume in kubernetes.pod_template");
    let settings = [
        ("container.mounts", !container.mounts.is_empty(), in_template),
        ("container.caches", !container.caches.is_empty(), in_template),
        ("container.docker_socket", container.docker_socket, "a pod has no engine"),
        ("container.network", container.network == "none", "use a NetworkPolicy"),
        ("checks.network", config.checks.network == "none", "checks have the pod's network"),
    ];
    let set = settings.into_iter().filter(|(_, is_set, _)| *is_set);
    set.map(|(key, _, advice)| format!("{key} has no effect on Kubernetes; {advice}")).collect()
}

impl Kubernetes {
    pub async fn open(
        repo: &Repo,
        layout: &Layout,
        identity: &Identity,
        config: &Config,
        events: &Events,
    ) -> Result<Self> {
        unfollowed(config).into_iter().for_each(|warning| events.warn(warning));
        Ok(Self {
            site: Site::open(layout, config).await?,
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
impl Runtime for Kubernetes {
    fn describe(&self) -> String {
        self.site.describe()
    }

    fn is_isolated(&self) -> bool {
        true
    }

    fn keeps_slots(&self) -> bool {
        false
    }

    /// Unless a probe has seen the image, nothing that passed in an earlier run counts.
    fn identity(&self) -> String {
        self.image_id.get_or_init(random_word).clone()
    }

    /// Spares the pods that hold an agent's work, which recovery collects.
    async fn sweep(&self) -> Result<usize> {
        let pods = self.site.cluster.list(&self.site.manifest.selector()).await.map_err(Unavailable::from)?;
        let mut names: Vec<String> = pods.into_iter().filter_map(|pod| pod.metadata.name).collect();
        for slot in Record::slots(&self.layout) {
            let record = Record::read(&self.layout, slot);
            let is_in_use = scratch::is_scratch(slot) && scratch::try_claim(&self.layout, slot)?.is_none();
            if is_in_use || (record.memory.run.is_some() && !scratch::is_scratch(slot)) {
                names.retain(|name| Some(name) != record.name.as_ref());
            } else {
                SlotPod::open(self, slot).forget()?;
            }
        }
        for name in &names {
            self.site.cluster.delete(name).await.map_err(Unavailable::from)?;
        }
        Ok(names.len())
    }

    async fn probe(&self, _commit: Oid, program: Option<&str>) -> Result<()> {
        match self.site.probe(program).await? {
            Probed::Works(Some(image_id)) => drop(self.image_id.set(image_id)),
            Probed::Works(None) => {}
            Probed::NoRoom(why) => self.events.warn(format!("{why}; PRDs wait until there is room")),
        }
        Ok(())
    }

    fn sandbox(&self, slot: usize, config: &Config) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(slot::Slot::open(self, slot, config)?))
    }

    fn used_slots(&self) -> Vec<usize> {
        Record::slots(&self.layout).into_iter().filter(|slot| !scratch::is_scratch(*slot)).collect()
    }
}
