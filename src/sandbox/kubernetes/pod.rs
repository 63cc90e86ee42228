//! The life cycle of a slot's pod. It is created when it is first needed, kept alive by a lease, and
//! deleted when it is lost or has been idle for too long.

use std::fs;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::exec::PodContainer;
use super::pod_state::{PodState, Restarts};
use super::sidecar::sidecar_payload;
use super::{KubernetesRuntime, SIDECAR, random_hex};
use crate::error::{Problem, Unavailable};
use crate::git::Oid;
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;
use crate::sandbox::scratch;
use crate::sandbox::slot_state::StoredSlotState;
use crate::sync::{blocking, lock};
use crate::{files, text};

/// How long a job waits for a pod before it gets an error that says why. The job then waits again, unless
/// it has been cancelled.
const JOB_WAIT_TIMEOUT: Duration = Duration::from_secs(15);
/// Long enough to pull a big image.
pub const START_TIMEOUT: Duration = Duration::from_secs(600);
/// How long a pod's status may take to show what happened to the pod.
const STATUS_LAG: Duration = Duration::from_secs(6);
/// After so many evictions for lack of disk space, the job itself is the likely cause.
const MAX_DISK_EVICTIONS: usize = 2;
pub const POLL_INTERVAL: Duration = Duration::from_millis(300);

/// What is known about a slot's pod. It is stored in `pod.json`, and lasts across jobs and restarts.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodRecord {
    /// The name is stored before the pod is created, so that no pod is ever forgotten.
    pub name: Option<String>,
    /// A digest of what the pod was made from.
    #[serde(rename = "design")]
    spec_digest: String,
    /// Whether the pod has ever run, and so may hold files.
    has_run: bool,
    /// Set while no job has the pod. Each idle period has a token of its own.
    #[serde(rename = "rest")]
    idle_token: Option<String>,
    /// Recent commits that the pod has, with their history.
    pub commits: Vec<Oid>,
    /// A digest of the tags that the pod has.
    #[serde(rename = "tags")]
    pub tags_digest: String,
    /// How many processes were killed for lack of memory, as the work container's cgroup counts them.
    #[serde(rename = "memory_kills")]
    pub oom_kills: u64,
    #[serde(rename = "memory")]
    pub stored: StoredSlotState,
    /// Set if the pod's first record could not be read, so that nothing is known about its files.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_lost_state: bool,
}

impl PodRecord {
    fn path(layout: &Layout, slot: usize) -> PathBuf {
        layout.slot(slot).join("pod.json")
    }

    /// The slots that have a pod.
    pub fn slots(layout: &Layout) -> Vec<usize> {
        let folders = layout.slot(0).parent().and_then(|slots| fs::read_dir(slots).ok());
        let entries = folders.into_iter().flatten().flatten();
        let slots = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        slots.filter(|slot| Self::read(layout, *slot).name.is_some()).collect()
    }

    pub fn may_hold_work(&self) -> bool {
        self.stored.run.is_some() || self.has_lost_state
    }

    /// If the record of the pod `name` is there but cannot be read, writes one that keeps the pod for a rescue.
    pub fn replace_if_unreadable(layout: &Layout, name: &str) -> Result<()> {
        let slot = name.strip_prefix("ralph-w").and_then(|rest| rest.split('-').next()?.parse().ok());
        let Some(path) = slot.map(|slot| Self::path(layout, slot)) else { return Ok(()) };
        if read_json::<Self>(&path).is_err() {
            let record = Self { name: Some(name.to_owned()), has_run: true, has_lost_state: true, ..Self::default() };
            write_json(&path, &record)?;
        }
        Ok(())
    }

    /// A record that cannot be read is empty here. The sweep at the daemon's start has dealt with its pod.
    pub fn read(layout: &Layout, slot: usize) -> Self {
        read_json(&Self::path(layout, slot)).ok().flatten().unwrap_or_default()
    }
}

#[derive(Default)]
struct Inner {
    record: PodRecord,
    /// A message that says how the pod was lost. It stays until the job calls `take_loss`.
    loss: Option<String>,
    /// The message of each eviction for lack of disk space during this job.
    disk_evictions: Vec<String>,
    heartbeat: Option<AbortOnDropHandle<()>>,
}

pub struct SlotPod {
    runtime: KubernetesRuntime,
    slot: usize,
    inner: Mutex<Inner>,
}

impl SlotPod {
    pub fn open(runtime: &KubernetesRuntime, slot: usize) -> Self {
        let inner = Inner { record: PodRecord::read(&runtime.layout, slot), ..Inner::default() };
        Self { runtime: runtime.clone(), slot, inner: Mutex::new(inner) }
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        lock(&self.inner)
    }

    pub fn record(&self) -> PodRecord {
        self.inner().record.clone()
    }

    /// The slot's folder on the supervisor's disk. It is created if it is missing.
    pub fn state_dir(&self) -> Result<PathBuf> {
        let folder = self.runtime.layout.slot(self.slot);
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    /// Applies `change` to the record, and stores the record if it differs.
    pub fn update<T>(&self, change: impl FnOnce(&mut PodRecord) -> T) -> Result<T> {
        let record = &mut self.inner().record;
        let before = serde_json::to_vec(record)?;
        let result = change(record);
        let json = serde_json::to_vec(record)?;
        if json != before {
            self.state_dir()?;
            blocking(|| record.stored.write_file(&PodRecord::path(&self.runtime.layout, self.slot), &json))?;
        }
        Ok(result)
    }

    /// Whether the last job released the pod, so that nothing runs in it.
    pub fn is_idle(&self) -> bool {
        self.record().idle_token.is_some()
    }

    pub fn take_loss(&self) -> bool {
        self.inner().loss.take().is_some()
    }

    pub fn loss(&self) -> Option<String> {
        self.inner().loss.clone()
    }

    fn spec_digest(&self) -> String {
        // A pod that got a shallow history cannot be sent the rest later, so it is replaced.
        let shallow = fs::read(self.runtime.repo.common_dir().join("shallow")).unwrap_or_default();
        text::digest([self.runtime.pods.manifest.digest().into_bytes(), shallow])
    }

    /// Whether there is a pod that has run, and that matches the current settings.
    pub fn is_reusable(&self) -> bool {
        let record = self.record();
        record.has_run && record.spec_digest == self.spec_digest()
    }

    /// Deletes the pod and its record.
    pub async fn delete(&self) -> Result<()> {
        if let Some(name) = self.record().name {
            self.runtime.pods.cluster.delete(&name).await.map_err(Unavailable::from)?;
        }
        self.forget()
    }

    /// Deletes the pod on purpose. The job learns of it as of any other loss.
    pub async fn discard(&self) -> Result<()> {
        let Some(name) = self.record().name else { return Ok(()) };
        self.delete().await?;
        self.inner().loss = Some(format!("the pod {name} was replaced"));
        Ok(())
    }

    /// Deletes only the record. The pod ends when its lease runs out.
    pub fn forget(&self) -> Result<()> {
        let mut inner = self.inner();
        inner.record = PodRecord::default();
        inner.heartbeat = None;
        Ok(files::remove_any(&PodRecord::path(&self.runtime.layout, self.slot))?)
    }

    /// Deletes a pod that is gone, and returns the error for the job. `how` continues "the pod NAME".
    async fn handle_loss(&self, name: &str, how: &str) -> anyhow::Error {
        let message = format!("the pod {name} {how}");
        let has_run = self.record().has_run;
        if let Err(error) = self.delete().await {
            return error;
        }
        // The kubelet has several messages for this, and each has this word.
        if how.contains("ephemeral") {
            self.inner().disk_evictions.push(message.clone());
        }
        self.inner().loss = has_run.then(|| message.clone());
        Unavailable::new(message).into()
    }

    /// Waits until commands can run in `container`, and creates the pod if there is none yet. Returns the
    /// pod's name and the container's restarts so far.
    ///
    /// A lost pod is not replaced until the job has called `take_loss`, because until then the job believes
    /// that the pod is set up.
    pub async fn ready(&self, container: &str) -> Result<(String, Restarts)> {
        if let Some(loss) = self.loss() {
            return Err(Unavailable::new(loss).into());
        }
        if let Some(last) = self.inner().disk_evictions.get(MAX_DISK_EVICTIONS - 1) {
            let hint = "Raise `ephemeral-storage` for the container `work` in kubernetes.pod_template, and retry.";
            bail!(Problem::new("its pods ran out of disk space again and again", hint).with_output(last.clone()));
        }
        let began = Instant::now();
        // A job tries again after an error. A command such as `ralphd shell` does not, so it waits longer.
        let timeout = if scratch::is_scratch(self.slot) { START_TIMEOUT } else { JOB_WAIT_TIMEOUT };
        let name = self.claim_name()?;
        loop {
            let pod = self.runtime.pods.cluster.get(&name).await.map_err(Unavailable::from)?;
            match (PodState::of(pod.as_ref(), container), &pod) {
                (_, None) if !self.record().has_run && began.elapsed() < JOB_WAIT_TIMEOUT => self.create(&name).await?,
                (PodState::Running, Some(pod)) => {
                    self.update(|record| record.has_run = true)?;
                    self.inner().heartbeat.get_or_insert_with(|| self.start_heartbeat(name.clone()));
                    return Ok((name, Restarts::of(pod, container)));
                }
                (PodState::Gone(how), _) => return Err(self.handle_loss(&name, &how).await),
                (PodState::Starting(_), _) if began.elapsed() < timeout => {}
                (state, _) => {
                    if matches!(state, PodState::NoRoom(_)) {
                        self.runtime.delete_idle_pods().await;
                    }
                    return Err(Unavailable(state.describe(&format!("the pod {name}"))).into());
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Marks the pod as in use, and returns its name. A slot without a pod gets a new name.
    fn claim_name(&self) -> Result<String> {
        self.update(|record| {
            if record.name.is_none() {
                record.spec_digest = self.spec_digest();
            }
            record.idle_token = None;
            let new_name = || self.runtime.pods.manifest.new_name(&format!("w{}", self.slot));
            record.name.get_or_insert_with(new_name).clone()
        })
    }

    async fn create(&self, name: &str) -> Result<(), Unavailable> {
        let pods = &self.runtime.pods;
        let created = pods.cluster.create(&pods.manifest.named(name)).await;
        if created.as_ref().is_err_and(|error| error.is_over_quota) {
            self.runtime.delete_idle_pods().await;
        }
        Ok(created?)
    }

    /// Finds out why a command failed. Returns an error if the pod is gone, and the container's restarts if
    /// there are more than `before`. Set `wait_for_status` if something is known to have gone wrong, so that
    /// the pod's status has time to show it.
    pub async fn diagnose(
        &self,
        container: PodContainer<'_>,
        before: Restarts,
        wait_for_status: bool,
    ) -> Result<Option<Restarts>> {
        let began = Instant::now();
        loop {
            let pod = self.runtime.pods.cluster.get(container.pod).await.map_err(Unavailable::from)?;
            if let PodState::Gone(how) = PodState::of(pod.as_ref(), container.name) {
                return Err(self.handle_loss(container.pod, &how).await);
            }
            let restarts = pod.map(|pod| Restarts::of(&pod, container.name)).filter(|now| now.count > before.count);
            if restarts.is_some() || !wait_for_status || began.elapsed() > STATUS_LAG {
                return Ok(restarts);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Renews the pod's lease until the handle is dropped.
    fn start_heartbeat(&self, name: String) -> AbortOnDropHandle<()> {
        let cluster = self.runtime.pods.cluster.clone();
        let lease = self.runtime.settings.orphan_timeout.0;
        let interval = lease / 6;
        AbortOnDropHandle::new(tokio::spawn(async move {
            let sidecar = PodContainer { cluster: &cluster, pod: &name, name: SIDECAR };
            loop {
                tokio::time::sleep(interval).await;
                let mut payload = sidecar_payload();
                payload.line(&format!("renew_lease {}", lease.as_secs()));
                // The job learns of any problem through its own commands.
                let _ = sidecar.run_script(payload, interval, |_| Ok(())).await;
            }
        }))
    }

    /// Deletes the pod after `kubernetes.idle_timeout`, unless a job has taken it by then.
    pub fn mark_idle(&self) -> Result<()> {
        let token = random_hex();
        self.update(|record| record.idle_token = Some(token.clone()))?;
        self.inner().heartbeat = None;
        let runtime = self.runtime.clone();
        let slot = self.slot;
        tokio::spawn(async move {
            tokio::time::sleep(runtime.settings.idle_timeout.0).await;
            let record = PodRecord::read(&runtime.layout, slot);
            // With another token, a job has used the pod meanwhile, and a later timer is responsible for it.
            if record.idle_token == Some(token) {
                runtime.delete_idle_pod(slot, record).await;
            }
        });
        Ok(())
    }
}

impl KubernetesRuntime {
    async fn delete_idle_pod(&self, slot: usize, record: PodRecord) {
        let Some(name) = record.name else { return };
        // The record is removed first, so that a job that starts now creates a pod of its own.
        // If the deletion fails, the pod ends when its lease runs out.
        let _ = files::remove_any(&PodRecord::path(&self.layout, slot));
        let _ = self.pods.cluster.delete(&name).await;
    }

    /// Makes room in the cluster. A pod that is only kept warm must not block one that is needed.
    async fn delete_idle_pods(&self) {
        for slot in PodRecord::slots(&self.layout) {
            let record = PodRecord::read(&self.layout, slot);
            if record.idle_token.is_some() {
                self.delete_idle_pod(slot, record).await;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_names_do_not_change() {
        let record = serde_json::to_value(PodRecord::default()).unwrap();
        let names: Vec<_> = record.as_object().unwrap().keys().collect();
        assert_eq!(names, ["name", "design", "has_run", "rest", "commits", "tags", "memory_kills", "memory"]);
    }
}
