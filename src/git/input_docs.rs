//! Copies of the user's uncommitted documents, in commits of their own.

use std::path::PathBuf;

use anyhow::Result;

use super::program::path_from;
use super::{Oid, Repo};

const REFS: &str = "refs/ralphd/carried";

/// Names the last copy for `branch`. It stays until the target holds that commit, so after a squash for good.
pub fn carried_ref(branch: &str) -> String {
    format!("{REFS}/{branch}")
}

impl Repo {
    fn list_files(&self, which: &[&str], paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let git = self.git().env("GIT_LITERAL_PATHSPECS", "1").args(["ls-files", "-z", "--exclude-standard"]);
        let listed = git.args(which).args(["--"]).args(paths).run()?;
        let mut found: Vec<_> = listed.split(|byte| *byte == 0).filter(|it| !it.is_empty()).map(path_from).collect();
        found.dedup();
        Ok(found)
    }

    /// The files at or below `paths`, tracked or not, that git does not ignore.
    pub fn files_in_checkout(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.list_files(&["--cached", "--others"], paths)
    }

    /// The files at or below `paths` that are untracked or edited, ignored ones apart.
    pub fn uncommitted(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        self.list_files(&["--modified", "--others"], paths)
    }

    /// Whether git would ignore a new file at `path`.
    pub fn ignores(&self, path: &std::path::Path) -> Result<bool> {
        Ok(self.git().args(["check-ignore", "-q", "--"]).args([path]).output()?.status.success())
    }

    /// The commit that the user has checked out.
    pub fn checkout_commit(&self) -> Option<Oid> {
        self.git().args(["rev-parse", "-q", "--verify", "HEAD"]).text().ok()?.parse().ok()
    }

    /// The tree of `base`, with `paths` as they are in the user's checkout.
    pub fn with_files_of_checkout(&self, base: Oid, paths: &[PathBuf]) -> Result<Oid> {
        let scratch = tempfile::tempdir()?;
        let git = || self.git().setting("core.splitIndex=false").env("GIT_INDEX_FILE", scratch.path().join("index"));
        git().args(["read-tree", &base.to_string()]).run()?;
        git().args(["update-index", "--add", "--replace", "-z", "--stdin"]).input_paths(paths).run()?;
        Ok(git().args(["write-tree"]).text()?.parse()?)
    }

    /// The tree of `base`, with the files that the commits up to `carried` brought.
    pub fn with_carried(&self, base: Oid, carried: Oid) -> Result<Oid> {
        let fork = self.merge_base(base, carried)?.unwrap_or(carried);
        self.restore_paths(base, carried, &self.changed_paths(fork, carried)?)
    }

    /// The copy that the landing from `from` to `to` began with.
    pub(super) fn carried_into(&self, from: Oid, to: Oid) -> Result<Option<Oid>> {
        let copies = self.refs(&format!("{REFS}/*"))?;
        if copies.is_empty() {
            return Ok(None);
        }
        let landed = self.commits(to, from)?;
        for head in landed.iter().filter_map(|commit| commit.trailer("Ralph-Head")?.parse().ok()) {
            for (_, copy) in &copies {
                if self.is_ancestor(*copy, head)? && !self.is_ancestor(*copy, from)? {
                    return Ok(Some(*copy));
                }
            }
        }
        Ok(None)
    }

    /// Drops the names of the copies that `target` keeps anyway.
    pub fn forget_carried(&self, target: Oid) -> Result<()> {
        for (name, copy) in self.refs(&format!("{REFS}/*"))? {
            if self.is_ancestor(copy, target)? {
                self.delete_ref(&name, copy)?;
            }
        }
        Ok(())
    }
}
