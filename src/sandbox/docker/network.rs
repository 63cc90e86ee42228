//! A slot's own network on Docker or Podman. A holder container owns it and runs the relay. Services and steps join
//! the holder, so they all share one `localhost`.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bollard::container::{AttachContainerResults, LogOutput};
use bollard::models::ContainerCreateBody;
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::future::{join_all, try_join_all};
use tokio_util::io::StreamReader;
use tokio_util::sync::CancellationToken;

use super::container::Container;
use super::holders::{Holder, KeptHolders};
use super::service::{OutputTail, RunningService};
use super::{Docker, ROLE_LABEL};
use crate::config::{Config, NetworkMode};
use crate::egress::Tunnel;
use crate::error::{Problem, Unavailable};
use crate::sandbox::network::{Link, SlotNetwork, interrupted, ready_timeout, relay_error};
use crate::sandbox::runner::{Engine, repository_id};
use crate::sandbox::scratch::is_scratch;
use crate::sync::lock;
use crate::text;

/// A container that is made again each time that the network starts.
struct Member {
    container_name: String,
    request: ContainerCreateBody,
}

struct Service {
    name: String,
    ready: Option<String>,
    member: Member,
}

pub struct DockerNetwork {
    engine: Engine,
    slot: usize,
    holder: Member,
    /// `None` if this network's holder is not to be used again.
    kept_holders: Option<KeptHolders>,
    services: Vec<Service>,
    ready_timeout: Duration,
    may_have_containers: AtomicBool,
    running: Mutex<Vec<Arc<RunningService>>>,
}

impl DockerNetwork {
    pub fn new(docker: &Docker, slot: usize, config: &Config) -> Self {
        let member = |role: &str, suffix: &str, request: ContainerCreateBody| {
            let mut labels: HashMap<String, String> = docker.labels(slot);
            labels.insert(ROLE_LABEL.into(), role.into());
            let container_name = format!("ralph-{role}-{slot}-{}{suffix}", repository_id(&docker.repo_root));
            Member { container_name, request: ContainerCreateBody { labels: Some(labels), ..request } }
        };
        let engine_network = match (config.network_mode(), config.container.network.as_str()) {
            (NetworkMode::Allowlist, _) => "none",
            (_, "host") => "bridge",
            (_, named) => named,
        };
        let holder = docker.template.holder_request(&docker.relay_image(), engine_network, config.services.keys());
        let services = config.services.iter().map(|(name, settings)| Service {
            name: name.clone(),
            ready: settings.ready.clone(),
            member: member("service", &format!("-{name}"), docker.template.service_request(settings)),
        });
        Self {
            engine: docker.engine.clone(),
            services: services.collect(),
            slot,
            holder: member("network", "", holder),
            kept_holders: (config.services.is_empty() && !is_scratch(slot)).then(|| docker.kept_holders.clone()),
            ready_timeout: ready_timeout(config),
            may_have_containers: AtomicBool::new(false),
            running: Mutex::default(),
        }
    }

    async fn start_holder(&self) -> Result<Arc<Link>, Unavailable> {
        let Member { container_name, request } = &self.holder;
        let holder = Container::create(&self.engine, container_name, request).await?;
        let AttachContainerResults { output, input } = holder.attach(request).await?;
        holder.start().await?;
        let errors = OutputTail::default();
        let for_stream = errors.clone();
        let frames = output.map(move |frame| match frame.map_err(io::Error::other)? {
            LogOutput::StdErr { message } => {
                for_stream.push(&message);
                Ok(Bytes::new())
            }
            other => Ok::<_, io::Error>(other.into_bytes()),
        });
        let tunnel = Tunnel::open(StreamReader::new(frames), input).await;
        let tunnel = tunnel.map_err(|error| relay_error(&text::one_line(&format!("{error} {}", errors.text()))))?;
        let link = Arc::new(Link { tunnel, network: format!("container:{}", holder.id()) });
        if let Some(kept) = &self.kept_holders {
            let container_id = holder.id().to_owned();
            kept.keep(self.slot, Holder { container_id, request: request.clone(), link: link.clone() });
            self.may_have_containers.store(false, Ordering::SeqCst);
        }
        Ok(link)
    }

    async fn start_service(
        &self,
        service: &Service,
        network: &str,
        cancel: &CancellationToken,
    ) -> Result<Arc<RunningService>, Unavailable> {
        let mut request = service.member.request.clone();
        super::template::join_network(request.host_config.get_or_insert_default(), network);
        let running =
            RunningService::start(&self.engine, &service.name, &service.member.container_name, &request).await?;
        let ready = running.wait_until_ready(service.ready.as_deref(), self.ready_timeout);
        cancel.run_until_cancelled(ready).await.ok_or_else(interrupted)??;
        Ok(Arc::new(running))
    }

    async fn start_all(&self, cancel: &CancellationToken) -> Result<Arc<Link>, Unavailable> {
        let link = self.start_holder().await?;
        // No start is given up halfway, because the engine could then make its container after the clean-up.
        let started =
            join_all(self.services.iter().map(|service| self.start_service(service, &link.network, cancel))).await;
        *lock(&self.running) = started.into_iter().collect::<Result<_, _>>()?;
        // If two services want one port, the one that got it answers both `ready` commands.
        self.ended_service().await.map_or(Ok(link), |problem| Err(Unavailable(problem)))
    }
}

#[async_trait]
impl SlotNetwork for DockerNetwork {
    async fn start(&self, cancel: &CancellationToken) -> Result<Arc<Link>> {
        self.stop().await?;
        if let Some(kept) = &self.kept_holders
            && let Some(link) = kept.unused(self.slot, &self.holder.request).await
        {
            return Ok(link);
        }
        self.may_have_containers.store(true, Ordering::SeqCst);
        let started = self.start_all(cancel).await;
        if started.is_err() {
            // The next start or the job's end tries again.
            let _ = self.stop().await;
        }
        Ok(started?)
    }

    async fn ended_service(&self) -> Option<Problem> {
        let running = lock(&self.running).clone();
        join_all(running.iter().map(|service| service.ending())).await.into_iter().flatten().next()
    }

    async fn stop(&self) -> Result<()> {
        if !self.may_have_containers.load(Ordering::SeqCst) {
            return Ok(());
        }
        lock(&self.running).clear();
        let remove = async |member: &Member| Container::new(&self.engine, member.container_name.clone()).remove().await;
        try_join_all(self.services.iter().map(|service| remove(&service.member))).await?;
        // Podman refuses to remove a container that another one has joined.
        remove(&self.holder).await?;
        self.may_have_containers.store(false, Ordering::SeqCst);
        Ok(())
    }
}
