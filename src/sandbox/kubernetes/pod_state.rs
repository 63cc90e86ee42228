//! Reads a pod's status: whether commands can run in it, and if not, why.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};

use super::{SIDECAR, WORK};
use crate::error::Problem;
use crate::text;

/// Each text continues a sentence that starts with "the pod NAME".
#[derive(Debug, PartialEq)]
pub enum PodState {
    Running,
    Starting(String),
    /// No node can take the pod.
    NoRoom(String),
    /// The pod will not start until someone fixes the cause.
    Stuck(Problem),
    /// The pod has ended, and all its files are lost.
    Gone(String),
}

impl PodState {
    /// The state of `pod` for commands in `container`.
    pub fn of(pod: Option<&Pod>, container: &str) -> Self {
        let Some(pod) = pod else { return Self::Gone("was deleted".to_owned()) };
        if let Some(how) = how_it_ended(pod) {
            return Self::Gone(how);
        }
        if let Some(unscheduled) = condition(pod, "PodScheduled", "False") {
            let message = unscheduled.message.as_deref().unwrap_or_default();
            return Self::NoRoom(format!("is pending: {}", message.split(" preemption:").next().unwrap_or(message)));
        }
        if container_status(pod, container).is_some_and(is_running) {
            return Self::Running;
        }
        let explained = container_statuses(pod).find_map(Self::of_waiting_container);
        explained.unwrap_or_else(|| Self::Starting("is starting, or pulling its image".to_owned()))
    }

    /// The pod's state, if this container is waiting for a reason other than a normal start.
    fn of_waiting_container(status: &ContainerStatus) -> Option<Self> {
        let waiting = status.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.as_deref().unwrap_or_default();
        let message = waiting.message.as_deref().unwrap_or(reason);
        let last_exit = status.last_state.as_ref().and_then(|state| state.terminated.as_ref());
        if reason.contains("Image") {
            Some(Self::Stuck(Problem::new(
                format!("cannot pull the image {} ({message})", status.image),
                "push it to a registry, and set kubernetes.image and kubernetes.image_pull_secrets",
            )))
        } else if last_exit.is_some_and(|exit| exit.reason.as_deref() == Some("OOMKilled")) {
            Some(Self::Starting(format!("ran out of memory, and its container {} is restarting", status.name)))
        } else if reason.ends_with("Error") || reason == "CrashLoopBackOff" {
            let message = last_exit.and_then(|exit| exit.message.as_deref()).unwrap_or(message);
            let message = text::one_line(text::tail(message.trim(), 600));
            Some(Self::Stuck(Problem::without_hint(format!("cannot start its container {}: {message}", status.name))))
        } else {
            None
        }
    }

    /// The state as a sentence about `subject`, such as "the pod NAME".
    pub fn describe(self, subject: &str) -> Problem {
        let problem = match self {
            Self::Running => Problem::without_hint("is running"),
            Self::Starting(text) | Self::NoRoom(text) | Self::Gone(text) => Problem::without_hint(text),
            Self::Stuck(problem) => problem,
        };
        Problem { cause: format!("{subject} {}", problem.cause), ..problem }
    }
}

/// How often a container has ended, and whether lack of memory was the last cause.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Restarts {
    /// This includes a restart that is still to come.
    pub count: i32,
    pub out_of_memory: bool,
}

impl Restarts {
    pub fn of(pod: &Pod, container: &str) -> Self {
        let Some(status) = container_status(pod, container) else { return Self::default() };
        let last_exit = status.state.iter().chain(&status.last_state).find_map(|state| state.terminated.as_ref());
        Self {
            count: status.restart_count + i32::from(!is_running(status) && last_exit.is_some()),
            out_of_memory: last_exit.is_some_and(|exit| exit.reason.as_deref() == Some("OOMKilled")),
        }
    }
}

pub fn image_id(pod: &Pod) -> Option<&str> {
    container_status(pod, WORK).map(|status| status.image_id.as_str()).filter(|id| !id.is_empty())
}

fn how_it_ended(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref();
    let is_failed = status.is_some_and(|status| status.phase.as_deref() == Some("Failed"));
    let is_deleted = pod.metadata.deletion_timestamp.is_some();
    let exit_of = |container| container_status(pod, container)?.state.as_ref()?.terminated.as_ref();
    if (is_failed || is_deleted)
        && let Some(disruption) = condition(pod, "DisruptionTarget", "True")
    {
        Some(format!("was evicted ({})", disruption.message.as_deref().unwrap_or_default().trim()))
    } else if is_deleted {
        Some("was deleted".to_owned())
    } else if is_failed {
        let parts = status.into_iter().flat_map(|status| [status.reason.as_deref(), status.message.as_deref()]);
        Some(format!("was stopped by its node ({})", parts.flatten().collect::<Vec<_>>().join(": ").trim()))
    } else if [WORK, SIDECAR].into_iter().filter_map(exit_of).any(|exit| exit.exit_code == 0) {
        Some("exited, because it lost contact with ralphd".to_owned())
    } else if has_lost_its_node(pod) {
        Some("lost its node".to_owned())
    } else {
        None
    }
}

/// Apart from a readiness gate, only the node controller marks a pod as not ready while its containers are.
fn has_lost_its_node(pod: &Pod) -> bool {
    let not_ready = condition(pod, "Ready", "False");
    not_ready.is_some_and(|condition| condition.reason.as_deref() != Some("ReadinessGatesNotReady"))
        && condition(pod, "ContainersReady", "True").is_some()
}

fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let status = pod.status.iter();
    status.flat_map(|status| status.container_statuses.iter().chain(&status.init_container_statuses).flatten())
}

fn container_status<'a>(pod: &'a Pod, container: &str) -> Option<&'a ContainerStatus> {
    container_statuses(pod).find(|status| status.name == container)
}

fn is_running(status: &ContainerStatus) -> bool {
    status.state.as_ref().is_some_and(|state| state.running.is_some())
}

fn condition<'a>(pod: &'a Pod, kind: &str, value: &str) -> Option<&'a PodCondition> {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.find(|condition| condition.type_ == kind && condition.status == value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// With cgroup v2, lack of memory kills the whole container.
    #[test]
    fn a_container_killed_for_memory_counts_once_through_its_restart() {
        let killed = json!({ "terminated": { "exitCode": 137, "reason": "OOMKilled" } });
        for (state, last, restarts) in [
            (killed.clone(), json!({}), 0),
            (json!({ "waiting": { "reason": "CrashLoopBackOff" } }), killed.clone(), 0),
            (json!({ "running": {} }), killed.clone(), 1),
        ] {
            let work = json!({ "name": "work", "state": state, "lastState": last, "restartCount": restarts });
            let sidecar = json!({ "name": "clerk", "state": { "running": {} } });
            let pod: Pod =
                serde_json::from_value(json!({ "status": { "containerStatuses": [work, sidecar] } })).unwrap();
            assert_eq!(Restarts::of(&pod, "work"), Restarts { count: 1, out_of_memory: true });
            assert_eq!(PodState::of(Some(&pod), "clerk"), PodState::Running);
            assert!(matches!(PodState::of(Some(&pod), "work"), PodState::Running | PodState::Starting(_)));
        }
    }
}
