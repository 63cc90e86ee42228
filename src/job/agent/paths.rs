//! The files through which ralphd and an agent talk, as paths in the worktree.

use std::path::{Path, PathBuf};

use crate::config::Stage;
use crate::layout::FOLDER;
use crate::workflow;

/// `$RALPH_PRD`: the agent's copy of the PRD, in which it marks stories.
pub fn prd_copy(slug: &str) -> PathBuf {
    Path::new(FOLDER).join(format!("prd-{slug}~running.json"))
}

/// `$RALPH_PROGRESS`: the notes that each agent leaves for the next.
pub fn progress_notes(slug: &str) -> PathBuf {
    Path::new(FOLDER).join(format!("progress-{slug}.txt"))
}

/// `$RALPH_REPORT`: the agent's summary and caveats, its reflection, its trajectory and its questions.
pub fn report() -> PathBuf {
    Path::new(FOLDER).join("report.json")
}

/// `$RALPH_OUTPUT`: the document that `ralphd prd` or `ralphd convert` asks for.
pub fn document(stage: Stage) -> PathBuf {
    Path::new(FOLDER).join(format!("output.{}", workflow::document::extension(stage)))
}
