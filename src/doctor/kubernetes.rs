//! Checks that the cluster can be reached, that its pods are healthy, and that a new pod starts.

use super::{Findings, Subject};

/// Returns whether a pod can run, or `None` if an error ended the checks.
#[cfg(feature = "kubernetes")]
pub(super) async fn examine(subject: &Subject, findings: &mut Findings) -> Option<bool> {
    use crate::config::NetworkMode;
    use crate::sandbox::kubernetes::{ProbeResult, WorkerPods, ignored_settings};

    let Subject { config, layout, .. } = subject;
    let fix = "check the kubeconfig, and [kubernetes] in .ralph/config.toml";
    for warning in ignored_settings(config) {
        findings.warning("config", &warning.cause, warning.hint.as_deref().unwrap_or(fix));
    }
    let pods = findings.require("cluster", WorkerPods::open(layout, config).await, fix)?;
    let problems = findings.require("cluster", pods.problems(layout).await, fix)?;
    findings.ok("cluster", &pods.describe());
    for problem in problems {
        let hint = problem.hint.as_deref().unwrap_or("for details, run `kubectl describe pod`");
        findings.warning("pods", &problem.cause, hint);
    }
    match findings.require("pods", pods.probe(None).await, fix)? {
        ProbeResult::Works { .. } => {
            findings.ok("pods", "a worker pod starts, and can commit");
            if config.network_mode() == NetworkMode::Allowlist {
                match findings.require("network", pods.check_isolation().await, fix)? {
                    None => findings.ok("network", "isolated: a worker pod could not reach a listener in another pod"),
                    Some(problem) => findings.add_problem("network", super::Level::Problem, &problem, fix),
                }
            }
            Some(true)
        }
        ProbeResult::NoRoom(reason) => {
            findings.problem("pods", &reason, "free some resources, raise the quota, or lower container.memory");
            Some(false)
        }
    }
}

#[cfg(not(feature = "kubernetes"))]
pub(super) async fn examine(_subject: &Subject, findings: &mut Findings) -> Option<bool> {
    let problem = crate::sandbox::kubernetes_not_built();
    findings.problem("runtime", &problem.cause, &problem.hint.unwrap_or_default());
    Some(false)
}
