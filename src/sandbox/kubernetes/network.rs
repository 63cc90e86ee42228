//! A slot's network in a pod. The services are containers of the pod, and the relay is a process of the sidecar.
//! Only a NetworkPolicy of the cluster keeps commands from going around the relay.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use async_trait::async_trait;
use kube::api::AttachedProcess;
use tokio::io::AsyncReadExt;
use tokio_util::sync::CancellationToken;

use super::pod::SlotPod;
use super::pod_state::Restarts;
use super::services::container_name;
use super::{KubernetesRuntime, SIDECAR, WORK, short_text};
use crate::egress::{Tunnel, relay_argv};
use crate::error::{Problem, Unavailable};
use crate::sandbox::network::{Link, SlotNetwork, interrupted, relay_error, service_problem};
use crate::sync::lock;
use crate::text::shell_word;

pub struct PodNetwork {
    runtime: KubernetesRuntime,
    pod: Arc<SlotPod>,
    services: Vec<String>,
    relay: Mutex<Option<AttachedProcess>>,
    /// How often each service had ended when all were ready.
    restarts: Mutex<BTreeMap<String, Restarts>>,
}

impl PodNetwork {
    pub fn new(runtime: &KubernetesRuntime, pod: Arc<SlotPod>, services: Vec<String>) -> Self {
        Self { runtime: runtime.clone(), pod, services, relay: Mutex::default(), restarts: Mutex::default() }
    }

    async fn read_restarts(&self) -> Result<BTreeMap<String, Restarts>> {
        if self.services.is_empty() {
            return Ok(BTreeMap::new());
        }
        let name = self.pod.record().name.context("the slot has no pod")?;
        let pod = self.runtime.pods.cluster.get(&name).await.map_err(Unavailable::from)?.unwrap_or_default();
        Ok(self.services.iter().map(|name| (name.clone(), Restarts::of(&pod, &container_name(name)))).collect())
    }
}

#[async_trait]
impl SlotNetwork for PodNetwork {
    async fn start(&self, cancel: &CancellationToken) -> Result<Arc<Link>> {
        // The other containers start only once the services are ready.
        cancel.run_until_cancelled(self.pod.ready(WORK)).await.ok_or_else(interrupted)??;
        let (name, _) = self.pod.ready(SIDECAR).await?;
        let restarts = self.read_restarts().await?;
        *lock(&self.restarts) = restarts;
        let words: Vec<_> = relay_argv().iter().map(|word| shell_word(word).into_owned()).collect();
        let script = format!("NODE_OPTIONS= exec {}", words.join(" "));
        let mut relay =
            self.runtime.pods.cluster.exec(&name, SIDECAR, &script, false).await.map_err(Unavailable::from)?;
        let (Some(output), Some(input), Some(errors)) = (relay.stdout(), relay.stdin(), relay.stderr()) else {
            return Err(relay_error("it has no streams").into());
        };
        match Tunnel::open(output, input).await {
            Ok(tunnel) => {
                *lock(&self.relay) = Some(relay);
                Ok(Arc::new(Link { tunnel, network: String::new() }))
            }
            Err(error) => {
                drop(relay);
                let mut said = Vec::new();
                let _ = errors.take(4 << 10).read_to_end(&mut said).await;
                Err(relay_error(&format!("{error} {}", short_text(&said))).into())
            }
        }
    }

    async fn ended_service(&self) -> Option<Problem> {
        let now = self.read_restarts().await.ok()?;
        let before = lock(&self.restarts);
        let (name, restarts) =
            now.iter().find(|(name, now)| before.get(*name).is_some_and(|before| now.count > before.count))?;
        let how = if restarts.out_of_memory {
            format!("ran out of memory (services.{name}.memory)")
        } else {
            "has ended".into()
        };
        Some(service_problem(name, &how, String::new()))
    }

    /// A container of a pod cannot be replaced alone, so new services need a new pod.
    async fn stop(&self) -> Result<()> {
        lock(&self.relay).take();
        if self.services.is_empty() { Ok(()) } else { self.pod.discard().await }
    }
}
