//! A slot's pod through its life: made when first needed, kept alive, given up when it is lost.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::condition::{Condition, Deaths};
use super::exec::Target;
use super::parcel::Parcel;
use super::{CLERK, Kubernetes, Site, random_word};
use crate::error::Unavailable;
use crate::git::Oid;
use crate::layout::Layout;
use crate::sandbox::local::memory::Memory;
use crate::sandbox::scratch;
use crate::sync::{blocking, lock};
use crate::{files, text};

/// After this long, a job is told why it waits. That is also its chance to be cancelled.
const PATIENCE: Duration = Duration::from_secs(15);
/// Enough to pull a big image.
pub const START_TIMEOUT: Duration = Duration::from_secs(600);
/// How far a pod's status may lag behind what happened to it.
const STATUS_LAG: Duration = Duration::from_secs(6);
pub const LOOK_AGAIN: Duration = Duration::from_millis(300);

/// What is known of a slot's pod, across jobs and restarts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Written down before the pod is made, so that none is ever lost track of.
    pub name: Option<String>,
    /// A digest of what it was made from.
    design: String,
    /// Whether it ever ran, and so may hold something.
    has_run: bool,
    /// Set while no job has it.
    rest: Option<String>,
    /// Recent commits that it has, with their history.
    pub commits: Vec<Oid>,
    /// A digest of the tags that it has.
    pub tags: String,
    /// The count of the work container's cgroup.
    pub memory_kills: u64,
    pub memory: Memory,
}

impl Record {
    fn path(layout: &Layout, slot: usize) -> PathBuf {
        layout.slot(slot).join("pod.json")
    }

    /// The slots that have a pod.
    pub fn slots(layout: &Layout) -> Vec<usize> {
        let folders = layout.slot(0).parent().and_then(|slots| fs::read_dir(slots).ok());
        let slots = folders.into_iter().flatten().flatten().filter_map(|item| item.file_name().to_str()?.parse().ok());
        slots.filter(|slot| Self::read(layout, *slot).name.is_some()).collect()
    }

    pub fn read(layout: &Layout, slot: usize) -> Self {
        crate::json_file::read_json(&Self::path(layout, slot)).ok().flatten().unwrap_or_default()
    }
}

#[derive(Default)]
struct Life {
    record: Record,
    /// How the pod went, until the job has taken that in.
    loss: Option<String>,
    heartbeat: Option<AbortOnDropHandle<()>>,
}

pub struct SlotPod {
    runtime: Kubernetes,
    slot: usize,
    life: Mutex<Life>,
}

impl SlotPod {
    pub fn open(runtime: &Kubernetes, slot: usize) -> Self {
        let life = Life { record: Record::read(&runtime.layout, slot), ..Life::default() };
        Self { runtime: runtime.clone(), slot, life: Mutex::new(life) }
    }

    fn life(&self) -> MutexGuard<'_, Life> {
        lock(&self.life)
    }

    pub fn record(&self) -> Record {
        self.life().record.clone()
    }

    pub fn folder(&self) -> Result<PathBuf> {
        let folder = self.runtime.layout.slot(self.slot);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    pub fn change<T>(&self, change: impl FnOnce(&mut Record) -> T) -> Result<T> {
        let record = &mut self.life().record;
        let (before, result) = (serde_json::to_vec(record)?, change(record));
        let (json, path) = (serde_json::to_vec(record)?, Record::path(&self.runtime.layout, self.slot));
        if json != before {
            self.folder()?;
            // Only an open run holds work that could not be made again.
            let write = if record.memory.run.is_some() { files::write_durably } else { files::write_atomically };
            blocking(|| write(&path, &json))?;
        }
        Ok(result)
    }

    /// Whether the last job to have it saw all its commands end.
    pub fn is_resting(&self) -> bool {
        self.record().rest.is_some()
    }

    pub fn take_loss(&self) -> bool {
        self.life().loss.take().is_some()
    }

    pub fn loss(&self) -> Option<String> {
        self.life().loss.clone()
    }

    fn design(&self) -> String {
        // A pod that got a shallow history cannot be given the rest bit by bit.
        let shallow = fs::read(self.runtime.repo.common_dir().join("shallow")).unwrap_or_default();
        text::digest([self.runtime.site.manifest.digest().into_bytes(), shallow])
    }

    /// Whether there is a pod that has run, and is as the settings would have it.
    pub fn is_reusable(&self) -> bool {
        let record = self.record();
        record.has_run && record.design == self.design()
    }

    pub async fn discard(&self) -> Result<()> {
        if let Some(name) = self.record().name {
            self.runtime.site.cluster.delete(&name).await.map_err(Unavailable::from)?;
        }
        self.forget()
    }

    pub fn forget(&self) -> Result<()> {
        let mut life = self.life();
        (life.record, life.heartbeat) = (Record::default(), None);
        Ok(files::remove_any(&Record::path(&self.runtime.layout, self.slot))?)
    }

    async fn give_up(&self, name: &str, how: &str) -> anyhow::Error {
        let (story, has_run) = (format!("the pod {name} {how}"), self.record().has_run);
        if let Err(error) = self.discard().await {
            return error;
        }
        self.life().loss = has_run.then(|| story.clone());
        Unavailable::new(story).into()
    }

    /// Waits until commands can run in `container`, and returns the pod's name. A pod that is lost is
    /// never replaced behind a job's back, since the job believes it to be set up.
    pub async fn ready(&self, container: &str) -> Result<(String, Deaths)> {
        if let Some(story) = self.loss() {
            return Err(Unavailable::new(story).into());
        }
        let (Site { cluster, manifest }, began) = (&self.runtime.site, Instant::now());
        // Unlike a job, a command does not try again.
        let patience = if scratch::is_scratch(self.slot) { START_TIMEOUT } else { PATIENCE };
        let name = self.change(|record| {
            if record.name.is_none() {
                record.design = self.design();
            }
            record.rest = None;
            record.name.get_or_insert_with(|| manifest.new_name(&format!("w{}", self.slot))).clone()
        })?;
        loop {
            let pod = cluster.get(&name).await.map_err(Unavailable::from)?;
            match (Condition::of(pod.as_ref(), container), &pod) {
                (_, None) if !self.record().has_run && began.elapsed() < PATIENCE => {
                    if let Err(refusal) = cluster.create(&manifest.named(&name)).await {
                        if refusal.is_quota() {
                            self.runtime.make_room().await;
                        }
                        return Err(Unavailable::from(refusal).into());
                    }
                }
                (Condition::Running, Some(pod)) => {
                    self.change(|record| record.has_run = true)?;
                    self.life().heartbeat.get_or_insert_with(|| self.start_heartbeat(name.clone()));
                    return Ok((name, Deaths::of(pod, container)));
                }
                (Condition::Gone(how), _) => return Err(self.give_up(&name, &how).await),
                (Condition::Starting(_), _) if began.elapsed() < patience => {}
                (condition, _) => {
                    if matches!(condition, Condition::NoRoom(_)) {
                        self.runtime.make_room().await;
                    }
                    return Err(Unavailable::new(format!(
                        "the pod {name} {}",
                        condition.trouble().unwrap_or_default()
                    ))
                    .into());
                }
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    /// After a command ended oddly: fails if the pod is gone, and tells if the container died since `before`.
    /// With `lagging`, something is known to have happened, and the status is given time to show it.
    pub async fn inquest(&self, target: Target<'_>, before: Deaths, lagging: bool) -> Result<Option<Deaths>> {
        let began = Instant::now();
        loop {
            let pod = self.runtime.site.cluster.get(target.pod).await.map_err(Unavailable::from)?;
            if let Condition::Gone(how) = Condition::of(pod.as_ref(), target.container) {
                return Err(self.give_up(target.pod, &how).await);
            }
            let deaths = pod.map(|pod| Deaths::of(&pod, target.container)).filter(|now| now.count > before.count);
            if deaths.is_some() || !lagging || began.elapsed() > STATUS_LAG {
                return Ok(deaths);
            }
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }

    fn start_heartbeat(&self, name: String) -> AbortOnDropHandle<()> {
        let (cluster, lease) = (self.runtime.site.cluster.clone(), self.runtime.settings.orphan_timeout.0);
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(lease / 6).await;
                let mut parcel = Parcel::new(include_str!("clerk.sh"));
                parcel.line(&format!("renew {}", lease.as_secs()));
                // The job hears of any trouble through its own commands.
                let _ =
                    Target { cluster: &cluster, pod: &name, container: CLERK }.ask(parcel, lease / 6, |_| Ok(())).await;
            }
        }))
    }

    /// Deletes the pod after `kubernetes.idle_timeout`, unless a job has taken it by then.
    pub fn rest(&self) -> Result<()> {
        let token = Some(random_word());
        self.change(|record| record.rest.clone_from(&token))?;
        self.life().heartbeat = None;
        let (runtime, slot) = (self.runtime.clone(), self.slot);
        tokio::spawn(async move {
            tokio::time::sleep(runtime.settings.idle_timeout.0).await;
            runtime.release_if(slot, |rest| Some(rest) == token.as_ref()).await;
        });
        Ok(())
    }
}

impl Kubernetes {
    /// Deletes the slot's pod if it rests, and `is_meant` takes the word that marks this rest.
    async fn release_if(&self, slot: usize, is_meant: impl Fn(&String) -> bool) {
        let record = Record::read(&self.layout, slot);
        if let Some(name) = record.name.filter(|_| record.rest.as_ref().is_some_and(is_meant)) {
            // The record goes first, so that a job which starts now makes a pod of its own.
            // If the deletion fails, the pod's lease ends it.
            let _ = files::remove_any(&Record::path(&self.layout, slot));
            let _ = self.site.cluster.delete(&name).await;
        }
    }

    /// A pod that is only kept warm must not stand in the way of one that is needed.
    async fn make_room(&self) {
        for slot in Record::slots(&self.layout) {
            self.release_if(slot, |_| true).await;
        }
    }
}
