//! Copies of the user's uncommitted input documents, which are carried to a branch in commits of their own.

use std::path::PathBuf;

use anyhow::Result;

use super::scratch_index::ScratchIndex;
use super::{Oid, Repo};

const REF_PREFIX: &str = "refs/ralphd/carried";

/// The ref that names the latest copy for `branch`. It stays until the target contains that commit. After
/// a squash that never happens, so the ref stays for good.
pub fn carried_ref(branch: &str) -> String {
    format!("{REF_PREFIX}/{branch}")
}

fn all_copies(repo: &Repo) -> Result<Vec<(String, Oid)>> {
    repo.refs(&format!("{REF_PREFIX}/*"))
}

/// The copy that was carried to the branch which lands when the target moves from `from` to `to`.
pub(super) fn carried_into(repo: &Repo, from: Oid, to: Oid) -> Result<Option<Oid>> {
    let copies = all_copies(repo)?;
    if copies.is_empty() {
        return Ok(None);
    }
    let landed = repo.commits(to, from)?;
    for head in landed.iter().filter_map(|commit| commit.trailer("Ralph-Head")?.parse().ok()) {
        for (_, copy) in &copies {
            if repo.is_ancestor(*copy, head)? && !repo.is_ancestor(*copy, from)? {
                return Ok(Some(*copy));
            }
        }
    }
    Ok(None)
}

/// The tree of `base`, with `paths` as they are in the user's checkout.
pub fn with_files_of_checkout(repo: &Repo, base: Oid, paths: &[PathBuf]) -> Result<Oid> {
    let index = ScratchIndex::empty(&repo.root)?;
    let git = || index.git().setting("core.splitIndex=false");
    git().args(["read-tree", &base.to_string()]).run()?;
    git().args(["update-index", "--add", "--replace", "-z", "--stdin"]).input_paths(paths).run()?;
    Ok(git().args(["write-tree"]).text()?.parse()?)
}

/// The tree of `base`, with the files that the commits up to `carried` changed.
pub fn with_carried(repo: &Repo, base: Oid, carried: Oid) -> Result<Oid> {
    let fork = repo.merge_base(base, carried)?.unwrap_or(carried);
    repo.restore_paths(base, carried, &repo.changed_paths(fork, carried)?)
}

/// Deletes the refs of the copies that `target` contains.
pub fn forget_carried(repo: &Repo, target: Oid) -> Result<()> {
    for (reference, copy) in all_copies(repo)? {
        if repo.is_ancestor(copy, target)? {
            repo.delete_ref(&reference, copy)?;
        }
    }
    Ok(())
}
