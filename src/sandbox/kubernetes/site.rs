//! Where one checkout's pods run, and whether they can.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::cluster::Cluster;
use super::condition::{Condition, Deaths, image_id};
use super::exec::Target;
use super::manifest::Manifest;
use super::pod::{LOOK_AGAIN, Record, START_TIMEOUT};
use super::step::work_parcel;
use super::{WORK, random_word};
use crate::config::Config;
use crate::error::Unavailable;
use crate::layout::Layout;
use crate::{files, text};

const NO_PROGRAM: i32 = 42;

pub enum Probed {
    /// With the id of the image that it ran.
    Works(Option<String>),
    /// Nothing could be tried. Room may come by itself.
    NoRoom(String),
}

#[derive(Clone)]
pub struct Site {
    pub(super) cluster: Cluster,
    pub(super) manifest: Arc<Manifest>,
}

/// Tells this checkout's pods from all others. A path would not do: two machines may share a namespace.
fn repository_id(layout: &Layout) -> Result<String> {
    let file = layout.state().join("pods.id");
    if !file.exists() && layout.state().is_dir() {
        files::write_durably(&file, random_word().as_bytes())?;
    }
    let word = files::if_exists(fs::read(file))?.unwrap_or_else(|| random_word().into_bytes());
    Ok(text::digest([layout.root().as_os_str().as_encoded_bytes(), &word])[..10].to_owned())
}

impl Site {
    pub async fn open(layout: &Layout, config: &Config) -> Result<Self> {
        let manifest = Arc::new(Manifest::new(config, layout.root(), &repository_id(layout)?)?);
        Ok(Self { cluster: Cluster::connect(&config.kubernetes).await?, manifest })
    }

    pub fn describe(&self) -> String {
        format!("image {} in the namespace {} of {}", self.manifest.image, self.cluster.namespace, self.cluster.server)
    }

    /// What is wrong with the pods that are there.
    pub async fn troubles(&self, layout: &Layout) -> Result<Vec<String>> {
        let pods = self.cluster.list(&self.manifest.selector()).await.map_err(Unavailable::from)?;
        let records: Vec<Record> = Record::slots(layout).into_iter().map(|slot| Record::read(layout, slot)).collect();
        let mut troubles = Vec::new();
        for pod in pods {
            let name = pod.metadata.name.as_deref().unwrap_or_default();
            troubles
                .extend(Condition::of(Some(&pod), WORK).trouble().map(|trouble| format!("the pod {name} {trouble}")));
            let lost_a_process =
                records.iter().any(|record| record.name == pod.metadata.name && record.memory_kills > 0);
            if lost_a_process || Deaths::of(&pod, WORK).out_of_memory {
                troubles.push(format!("a command in the pod {name} ran out of memory; raise container.memory"));
            }
        }
        Ok(troubles)
    }

    /// Tries a pod out, so that what would stop every PRD is known at start.
    pub async fn probe(&self, program: Option<&str>) -> Result<Probed> {
        let (cluster, name) = (&self.cluster, self.manifest.new_name("probe"));
        match cluster.create(&self.manifest.named(&name)).await {
            Err(refusal) if refusal.is_quota() => return Ok(Probed::NoRoom(refusal.text)),
            created => created.map_err(Unavailable::from)?,
        }
        let probed = try_out(Target { cluster, pod: &name, container: WORK }, program).await;
        let deleted = cluster.delete(&name).await.map_err(Unavailable::from);
        probed.and_then(|probed| Ok(deleted.map(|()| probed)?))
    }
}

async fn try_out(target: Target<'_>, program: Option<&str>) -> Result<Probed> {
    let began = Instant::now();
    let pod = loop {
        let pod = target.cluster.get(target.pod).await.map_err(Unavailable::from)?;
        match Condition::of(pod.as_ref(), WORK) {
            Condition::Running => break pod,
            Condition::NoRoom(why) => return Ok(Probed::NoRoom(format!("a worker pod {why}"))),
            Condition::Starting(_) if began.elapsed() < START_TIMEOUT => tokio::time::sleep(LOOK_AGAIN).await,
            other => bail!("a worker pod {}", other.trouble().unwrap_or_default()),
        }
    };
    let mut parcel = work_parcel();
    parcel.call("probe", &[&program.unwrap_or_default()]);
    match target.ask_briefly(parcel, Duration::from_secs(60)).await? {
        (0, ..) => Ok(Probed::Works(pod.as_ref().and_then(image_id).map(str::to_owned))),
        (NO_PROGRAM, missing, _) if Some(missing.as_str()) == program => bail!(
            "the agent's program `{missing}` is not in the image; add it with `ralphd image build --agent NAME`, and push that"
        ),
        (NO_PROGRAM, missing, _) => bail!("the image lacks `{missing}`, which ralphd needs in a pod"),
        (_, _, said) => bail!("a worker pod cannot commit: {said}; the image needs sh, tar and git"),
    }
}
