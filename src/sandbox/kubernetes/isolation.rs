//! Finds out whether the cluster enforces the allowlist. A worker pod tries to reach a listener in a second pod.

use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::command::work_payload;
use super::exec::PodContainer;
use super::probe::wait_until_running;
use super::{WORK, WorkerPods};
use crate::error::{Problem, Unavailable};

const PORT: &str = "8080";
const SCRIPT_TIMEOUT: Duration = Duration::from_secs(60);

const LISTEN: &str = "require('net').createServer((socket) => socket.destroy()).listen(process.argv[1])";
/// Prints whether a connection to a port and a host is made within five seconds.
const CONNECT: &str = "const done = (result) => { console.log(result); process.exit(0) };
const attempt = () => require('net').connect(process.argv[1], process.argv[2], () => done('reached'))
    .on('error', () => setTimeout(attempt, 200));
attempt();
setTimeout(() => done('blocked'), 5000)";

impl WorkerPods {
    /// Returns a problem if a worker pod can connect to another pod without the relay.
    pub async fn check_isolation(&self) -> Result<Option<Problem>> {
        let names = ["probe", "listener"].map(|role| self.manifest.new_name(role));
        let reached = self.reaches_listener(&names[0], &names[1]).await;
        for name in &names {
            self.cluster.delete(name).await.map_err(Unavailable::from)?;
        }
        Ok(reached?.then(|| {
            Problem::new(
                "the allowlist is not enforced: a worker pod reached another pod without the proxy",
                "apply config/kubernetes/network-policy.yaml of ralphd's source, in a cluster whose network plugin \
                 enforces policies",
            )
        }))
    }

    async fn reaches_listener(&self, worker: &str, listener: &str) -> Result<bool> {
        let cluster = &self.cluster;
        let mut listener_pod = self.manifest.without_services(listener);
        // No policy for the workers may apply to the listener, or its closed door would look like their isolation.
        self.manifest.keep_only_repository_label(&mut listener_pod);
        for pod in [listener_pod, self.manifest.without_services(worker)] {
            cluster.create(&pod).await.map_err(Unavailable::from)?;
        }
        let [worker, listener] = [worker, listener].map(|pod| PodContainer { cluster, pod, name: WORK });
        let address = running_address(listener).await?;
        running_address(worker).await?;

        let mut payload = work_payload();
        payload.line("in_background() { \"$@\" </dev/null >/dev/null 2>&1 & }");
        payload.call("in_background", &[&"node", &"-e", &LISTEN, &PORT]);
        listener.run_short_script(payload, SCRIPT_TIMEOUT).await?;
        if !connects(listener, &address).await? {
            bail!("the listener for the test of the allowlist did not start");
        }
        connects(worker, &address).await
    }
}

async fn running_address(container: PodContainer<'_>) -> Result<String> {
    let pod = wait_until_running(container).await?.map_err(Unavailable::new)?;
    pod.status.and_then(|status| status.pod_ip).context("a pod has no address")
}

async fn connects(from: PodContainer<'_>, address: &str) -> Result<bool> {
    let mut payload = work_payload();
    payload.call("node", &[&"-e", &CONNECT, &PORT, &address]);
    let output = from.run_short_script(payload, SCRIPT_TIMEOUT).await?;
    match output.stdout.as_str() {
        "reached" => Ok(true),
        "blocked" => Ok(false),
        _ => bail!("cannot test the allowlist in a pod: {}", output.stderr),
    }
}
