//! Wakes the supervisor when a file changes. An event carries no data: the supervisor scans again.

use std::path::Path;
use std::sync::Arc;

use notify::{Event, RecommendedWatcher, RecursiveMode, Watcher as _};
use tokio::sync::Notify;

/// Notifies `wake` for as long as it lives.
pub struct Watcher {
    _inner: RecommendedWatcher,
}

impl Watcher {
    pub fn start(folders: &[&Path], wake: Arc<Notify>) -> notify::Result<Self> {
        let mut inner = notify::recommended_watcher(move |event: notify::Result<Event>| {
            if event.is_err() || event.is_ok_and(|event| is_relevant(&event)) {
                wake.notify_one();
            }
        })?;
        for folder in folders {
            inner.watch(folder, RecursiveMode::NonRecursive)?;
        }
        Ok(Self { _inner: inner })
    }
}

/// The daemon's own reads, log lines, progress notes and temporary files must not wake it.
fn is_relevant(event: &Event) -> bool {
    let is_input = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        !["ralph.log", "progress-", "."].iter().any(|prefix| name.starts_with(prefix))
    };
    event.need_rescan() || (!event.kind.is_access() && event.paths.iter().any(|path| is_input(path)))
}
