//! Getting checked work onto the target.

mod merge_queue;
mod target;

use std::path::{Path, PathBuf};

use anyhow::Result;
pub use merge_queue::{MergeQueue, Position, Ticket};
pub use target::{Landing, Target};

use crate::config::Config;
use crate::git::{Oid, Repo};
use crate::layout::FOLDER;
use crate::patterns::Patterns;
use crate::prd::Prd;
use crate::queue::objective;
use crate::text::{one_line, shorten};

/// The message of a PRD's one commit on the target.
pub fn message(slug: &str, prd: &Prd, head: Oid) -> String {
    let mut paragraphs = vec![format!("Land {}", shorten(&one_line(objective(slug)), 66))];
    if !prd.description.trim().is_empty() {
        // The description is indented, so that git cannot read it as a trailer.
        paragraphs.push(format!("  {}", shorten(&one_line(prd.description.trim()), 600)));
    }
    let stories =
        prd.stories.iter().map(|story| format!("- {}: {}", one_line(&story.id), shorten(&one_line(&story.title), 120)));
    paragraphs.push(stories.collect::<Vec<_>>().join("\n"));
    paragraphs.push(format!("Ralph-PRD: {}\nRalph-Head: {head}\n", one_line(slug)));
    paragraphs.join("\n\n")
}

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
