//! The worktrees that the opentabs daemon leaves, one for each PRD.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::git::worktree::{Snapshot, Worktree};
use crate::git::{Identity, Repo, branch_ref};
use crate::layout::FOLDER;
use crate::patterns::Patterns;

/// Such a worktree, with all its work on `branch`.
pub struct Leftover {
    pub branch: String,
    worktree: Worktree,
}

impl Leftover {
    pub fn remove(self) -> Result<()> {
        self.worktree.remove()
    }
}

/// Commits what is uncommitted in the worktree at `dir`, unless it is a slot's or no PRD's.
pub fn adopt_leftover(repo: &Repo, identity: &Identity, dir: &Path) -> Result<Option<Leftover>> {
    let expected = format!("ralph-{}", dir.file_name().unwrap_or_default().to_string_lossy());
    let adopted = Worktree::adopt(repo, dir)?
        .filter(|(_, branch)| super::slot_number(dir).is_none() && branch.as_ref() == Some(&expected));
    let Some((worktree, Some(branch))) = adopted else { return Ok(None) };
    let tip = repo.tip(&branch)?.with_context(|| format!("{branch} is gone"))?;
    let (excludes, keep) = (format!("{}/{FOLDER}/\n", repo.local_excludes()), Patterns::new::<&str>(&[])?);
    let (tree, _) = worktree
        .snapshot(&Snapshot { base: tip, head: tip, frozen: &[], excludes: &excludes, keep: &keep }, |_| false)?;
    let daemon_files: Vec<PathBuf> =
        repo.changed_paths(tip, tree)?.into_iter().filter(|path| path.starts_with(FOLDER)).collect();
    let tree = repo.restore_paths(tree, tip, &daemon_files)?;
    if tree != repo.tree_of(tip)? {
        repo.set_ref(&branch_ref(&branch), repo.commit(identity, tree, &[tip], "Save uncommitted work")?)?;
    }
    Ok(Some(Leftover { branch, worktree }))
}
