//! All the pods of one checkout: the cluster that they run in, and the manifest that they are made from.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;

use super::cluster::Cluster;
use super::manifest::Manifest;
use super::pod::PodRecord;
use super::pod_state::{PodState, Restarts};
use super::{WORK, random_hex};
use crate::config::{Config, NetworkMode};
use crate::error::{Problem, Unavailable};
use crate::layout::Layout;
use crate::{files, text};

#[derive(Clone)]
pub struct WorkerPods {
    pub(super) cluster: Cluster,
    pub(super) manifest: Arc<Manifest>,
    pub(super) network_mode: NetworkMode,
}

impl WorkerPods {
    pub async fn open(layout: &Layout, config: &Config) -> Result<Self> {
        let manifest = Arc::new(Manifest::new(config, layout.root(), &repository_id(layout)?)?);
        Ok(Self { cluster: Cluster::connect(&config.kubernetes).await?, manifest, network_mode: config.network_mode() })
    }

    pub fn describe(&self) -> String {
        format!("image {} in the namespace {} of {}", self.manifest.image, self.cluster.namespace, self.cluster.server)
    }

    pub(super) async fn list(&self) -> Result<Vec<Pod>, Unavailable> {
        Ok(self.cluster.list(&self.manifest.selector()).await?)
    }

    /// What is wrong with the pods that exist.
    pub async fn problems(&self, layout: &Layout) -> Result<Vec<Problem>> {
        let pods = self.list().await?;
        let records: Vec<_> = PodRecord::slots(layout).into_iter().map(|slot| PodRecord::read(layout, slot)).collect();
        let mut problems = Vec::new();
        for pod in pods {
            let name = pod.metadata.name.as_deref().unwrap_or_default();
            let state = PodState::of(Some(&pod), WORK);
            if state != PodState::Running {
                problems.push(state.describe(&format!("the pod {name}")));
            }
            let lost_a_process = records.iter().any(|record| record.name == pod.metadata.name && record.oom_kills > 0);
            if lost_a_process || Restarts::of(&pod, WORK).out_of_memory {
                let cause = format!("a command in the pod {name} ran out of memory");
                problems.push(Problem::new(cause, "raise container.memory"));
            }
        }
        Ok(problems)
    }
}

/// An id that tells this checkout's pods from all others. The path alone is not enough, because two
/// machines may share a namespace.
fn repository_id(layout: &Layout) -> Result<String> {
    let file = layout.state().join("pods.id");
    if !file.exists() && layout.state().is_dir() {
        files::write_durably(&file, random_hex().as_bytes())?;
    }
    let random = files::if_exists(fs::read(file))?.unwrap_or_else(|| random_hex().into_bytes());
    Ok(text::digest([layout.root().as_os_str().as_encoded_bytes(), &random])[..10].to_owned())
}
