//! Starts a pod as a test, so that a problem that would stop every PRD is found at start-up.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;

use super::command::work_payload;
use super::exec::PodContainer;
use super::pod::{POLL_INTERVAL, START_TIMEOUT};
use super::pod_state::{PodState, image_id};
use super::{WORK, WorkerPods};
use crate::config::NetworkMode;
use crate::error::{Problem, Unavailable};
use crate::sandbox::runner::how_to_install;

/// The exit code of `probe` in `work.sh` if a program is missing. Its stdout names the program.
const NO_PROGRAM: i32 = 42;
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(60);

pub enum ProbeResult {
    Works {
        image_id: Option<String>,
    },
    /// No pod could start, for this reason. The cluster may have room later.
    NoRoom(String),
}

impl WorkerPods {
    /// Checks that a pod starts, can commit, and has `program`.
    pub async fn probe(&self, program: Option<&str>) -> Result<ProbeResult> {
        let cluster = &self.cluster;
        let name = self.manifest.new_name("probe");
        match cluster.create(&self.manifest.without_services(&name)).await {
            Err(error) if error.is_over_quota => return Ok(ProbeResult::NoRoom(error.problem.to_string())),
            created => created.map_err(Unavailable::from)?,
        }
        let needs_node = self.network_mode != NetworkMode::Host;
        let probed = probe_pod(PodContainer { cluster, pod: &name, name: WORK }, program, needs_node).await;
        let deleted = cluster.delete(&name).await;
        let result = probed?;
        deleted.map_err(Unavailable::from)?;
        Ok(result)
    }
}

/// The inner error says why the cluster has no room for the pod.
pub(super) async fn wait_until_running(container: PodContainer<'_>) -> Result<Result<Pod, String>> {
    let began = Instant::now();
    loop {
        let pod = container.cluster.get(container.pod).await.map_err(Unavailable::from)?;
        match PodState::of(pod.as_ref(), container.name) {
            PodState::Running => return Ok(Ok(pod.unwrap_or_default())),
            PodState::NoRoom(reason) => return Ok(Err(format!("a worker pod {reason}"))),
            PodState::Starting(_) if began.elapsed() < START_TIMEOUT => tokio::time::sleep(POLL_INTERVAL).await,
            state => bail!(state.describe("a worker pod")),
        }
    }
}

async fn probe_pod(container: PodContainer<'_>, program: Option<&str>, needs_node: bool) -> Result<ProbeResult> {
    let pod = match wait_until_running(container).await? {
        Ok(pod) => pod,
        Err(reason) => return Ok(ProbeResult::NoRoom(reason)),
    };
    let mut payload = work_payload();
    payload.call("probe", &[&program.unwrap_or_default(), &if needs_node { "node" } else { "" }]);
    let output = container.run_short_script(payload, SCRIPT_TIMEOUT).await?;
    let missing = output.stdout;
    match output.code {
        0 => Ok(ProbeResult::Works { image_id: image_id(&pod).map(str::to_owned) }),
        NO_PROGRAM if Some(missing.as_str()) == program => bail!(Problem::new(
            format!("the agent's program `{missing}` is not in the image"),
            format!("{}, and push that image", how_to_install(&missing))
        )),
        NO_PROGRAM => bail!("the image does not have `{missing}`, which ralphd needs in a pod"),
        _ => bail!(Problem::new(
            format!("a worker pod cannot commit: {}", output.stderr),
            "the image needs sh, tar and git"
        )),
    }
}
