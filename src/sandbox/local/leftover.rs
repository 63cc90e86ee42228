//! Saves the work in the worktrees that opentabs' `ralph.sh` leaves behind, one for each PRD.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::git::worktree::{SnapshotSpec, Worktree};
use crate::git::{Identity, Repo, branch_ref};
use crate::layout::FOLDER;
use crate::patterns::Patterns;

/// A worktree of `ralph.sh` whose work has all been committed to `branch`.
pub struct Leftover {
    pub branch: String,
    worktree: Worktree,
}

impl Leftover {
    pub fn remove(self) -> Result<()> {
        self.worktree.remove()
    }
}

/// Commits the uncommitted files in the worktree at `dir`. Returns `None` if that is a slot's worktree, or
/// is not on the branch of the PRD that it is named for.
pub fn adopt_leftover(repo: &Repo, identity: &Identity, dir: &Path) -> Result<Option<Leftover>> {
    let Some((worktree, Some(branch))) = Worktree::adopt(repo, dir)? else { return Ok(None) };
    let prd_branch = format!("ralph-{}", dir.file_name().unwrap_or_default().to_string_lossy());
    if super::slot_number(dir).is_some() || branch != prd_branch {
        return Ok(None);
    }
    let tip = repo.tip(&branch)?.with_context(|| format!("{branch} no longer exists"))?;
    let excludes = format!("{}/{FOLDER}/\n", repo.local_excludes()?);
    let keep = Patterns::new::<&str>(&[])?;
    let spec =
        SnapshotSpec { base: tip, head: tip, frozen: &[], excludes: &excludes, keep: &keep, max_growth: u64::MAX };
    let (tree, _) = worktree.snapshot(&spec, |_| true)?;
    let daemon_files: Vec<PathBuf> =
        repo.changed_paths(tip, tree)?.into_iter().filter(|path| path.starts_with(FOLDER)).collect();
    let tree = repo.restore_paths(tree, tip, &daemon_files)?;
    if tree != repo.tree_of(tip)? {
        let commit = repo.commit(identity, tree, &[tip], "Save uncommitted work")?;
        repo.set_ref(&branch_ref(&branch), commit)?;
    }
    Ok(Some(Leftover { branch, worktree }))
}
