//! Removes the containers that this repository left behind. It touches no other container.

use std::collections::HashMap;
use std::path::Path;

use bollard::models::ContainerSummary;
use bollard::query_parameters::ListContainersOptions;
use futures_util::future::try_join_all;
use nix::unistd::Pid;

use super::container::Container;
use super::{NAME_PREFIX, REPO_LABEL, SLOT_LABEL, TERMINAL_LABEL};
use crate::error::Unavailable;
use crate::sandbox::docker::engine::retry_unknown_state;
use crate::sandbox::runner::Engine;
use crate::sandbox::scratch::is_scratch;

pub async fn sweep(engine: &Engine, repo_root: &Path, slot: Option<usize>) -> Result<usize, Unavailable> {
    let mut labels = vec![format!("{REPO_LABEL}={}", repo_root.display())];
    if let Some(slot) = slot {
        labels.push(format!("{SLOT_LABEL}={slot}"));
    }
    let mut leftovers = list(engine, "label", labels).await?;
    if !slot.is_some_and(is_scratch) {
        leftovers.retain(|container| !is_in_interactive_use(container));
    }
    if slot.is_none() {
        let named_alike = list(engine, "name", vec![NAME_PREFIX.into()]).await?;
        let worktrees = repo_root.join(".ralph/worktrees");
        leftovers.extend(named_alike.into_iter().filter(|container| is_from_ralph_sh(container, &worktrees)));
    }
    let containers: Vec<_> =
        leftovers.into_iter().filter_map(|summary| Some(Container::new(engine, summary.id?))).collect();
    try_join_all(containers.iter().map(Container::remove)).await?;
    Ok(containers.len())
}

async fn list(engine: &Engine, filter: &str, values: Vec<String>) -> Result<Vec<ContainerSummary>, Unavailable> {
    let filters = Some(HashMap::from([(filter.to_owned(), values)]));
    let options = ListContainersOptions { all: true, filters, ..ListContainersOptions::default() };
    let listed = retry_unknown_state(|| engine.client().list_containers(Some(options.clone()))).await;
    listed.map_err(|error| engine.request_error("list containers", &error))
}

fn label<'a>(container: &'a ContainerSummary, name: &str) -> Option<&'a String> {
    container.labels.as_ref()?.get(name)
}

/// Whether the ralphd that runs the container for a user is still alive.
fn is_in_interactive_use(container: &ContainerSummary) -> bool {
    let holder = label(container, TERMINAL_LABEL).and_then(|pid| pid.parse().ok()).filter(|pid| *pid > 0);
    holder.is_some_and(|pid| nix::sys::signal::kill(Pid::from_raw(pid), None).is_ok())
}

/// opentabs' `ralph.sh` sets no labels, so its containers are recognised by the worktree that they mount.
fn is_from_ralph_sh(container: &ContainerSummary, worktrees: &Path) -> bool {
    let is_worktree = |source: &str| {
        // Docker Desktop reports the path inside its virtual machine.
        let source = Path::new(source.strip_prefix("/host_mnt").unwrap_or(source));
        // The script may have reached the repository through a link, and the worktree may be gone.
        source.starts_with(worktrees)
            || source.ancestors().any(|folder| folder.canonicalize().is_ok_and(|real| real.starts_with(worktrees)))
    };
    label(container, REPO_LABEL).is_none()
        && container.names.iter().flatten().any(|name| name.trim_start_matches('/').starts_with(NAME_PREFIX))
        && container.mounts.iter().flatten().filter_map(|mount| mount.source.as_deref()).any(is_worktree)
}
