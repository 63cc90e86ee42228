//! Getting checked work onto the target.

mod merge_queue;
pub mod message;
mod target;
mod turns;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use merge_queue::{MergeQueue, Position, Ticket};
pub use target::{Landing, Target};
pub use turns::{Ahead, Turn, Turns};

use crate::config::Config;
use crate::git::{Oid, Repo};
use crate::layout::FOLDER;
use crate::patterns::Patterns;

/// Undoes the changes that `tree` makes to `.ralph/` and `loop.never_touch`, compared with `base`.
/// Returns the new tree, and the paths that were restored.
pub fn undo_protected(repo: &Repo, config: &Config, base: Oid, tree: Oid) -> Result<(Oid, Vec<PathBuf>)> {
    let never_touch = Patterns::new(&config.r#loop.never_touch)?;
    // On a disk that ignores case, `.Ralph/` is the queue too.
    let in_queue = |path: &Path| path.iter().next().is_some_and(|top| top.eq_ignore_ascii_case(FOLDER));
    let mut paths = repo.changed_paths(base, tree)?;
    paths.retain(|path| in_queue(path) || never_touch.covers(path, false));
    let restored = if paths.is_empty() { tree } else { repo.restore_paths(tree, base, &paths)? };
    Ok((restored, paths))
}
