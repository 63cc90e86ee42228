//! Finds the user's work that a move of the branch would disturb. Nothing here changes a file.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::fast_forward::Mode;
use super::{BranchMove, Checkout, partition_by_presence};
use crate::git::Oid;
use crate::git::input_docs::carried_into;
use crate::git::program::path_from;
use crate::git::trees::GITLINK;
use crate::{files, text};

const INDEX_LOCK_TIMEOUT: Duration = Duration::from_secs(1);
pub(super) const MAX_NAMED_FILES: usize = 20;

/// Uncommitted files that the move may overwrite, because `commit` holds the same content.
pub(super) struct SavedFiles {
    pub paths: Vec<PathBuf>,
    pub commit: Oid,
}

impl BranchMove<'_> {
    /// Why the branch cannot move now, as a message for the user.
    pub fn obstacle(&self) -> Result<Option<String>> {
        if let Some(obstacle) = self.work_in_the_way()? {
            return Ok(Some(obstacle));
        }
        let checkouts = self.checkouts_on_branch()?;
        if let Some(lock) = self.ref_lock_files(&checkouts).iter().find(|lock| lock.exists()) {
            return Ok(Some(lock_is_held(lock)));
        }
        for checkout in &checkouts {
            if let Some(refusal) = self.update_checkout(checkout, Mode::DryRun)? {
                return Ok(Some(refusal));
            }
        }
        Ok(None)
    }

    /// Describes the first unfinished git operation, locked index or uncommitted work that is in the way.
    pub(super) fn work_in_the_way(&self) -> Result<Option<String>> {
        let branch = self.branch;
        for checkout in Checkout::list(self.repo)? {
            let dir = checkout.dir.display();
            if let Some(operation) = checkout.operation_on(branch) {
                return Ok(Some(format!("a {operation} on {branch} is in progress in {dir}")));
            }
            if !checkout.is_on(branch) {
                continue;
            }
            if let Some(lock) = checkout.wait_for_locks(INDEX_LOCK_TIMEOUT) {
                return Ok(Some(lock_is_held(&lock)));
            }
            let mut at_risk = self.overlapping_files(&checkout)?;
            let saved = self.saved_files(&checkout, &at_risk)?;
            let saved: HashSet<&PathBuf> = saved.iter().flat_map(|files| &files.paths).collect();
            at_risk.retain(|path| !saved.contains(path));
            if !at_risk.is_empty() {
                let names: Vec<_> = at_risk.iter().map(|path| path.to_string_lossy()).collect();
                let names = text::some_of(&names, MAX_NAMED_FILES);
                return Ok(Some(format!("your uncommitted files in {dir} would be overwritten: {names}")));
            }
        }
        Ok(None)
    }

    /// The user's uncommitted files at, above or below the paths that the move changes.
    pub(super) fn overlapping_files(&self, checkout: &Checkout) -> Result<Vec<PathBuf>> {
        let changing = self.repo.changed_paths(self.from, self.to)?;
        let (replaced, added) = partition_by_presence(self.repo, self.from, &changing)?;
        // Inodes are compared, because a disk that ignores case shows a replaced file under its new spelling too.
        let replaced = checkout.inodes(replaced);

        let mut overlapping = checkout.edited_files()?;
        let files: HashSet<&Path> = changing.iter().map(PathBuf::as_path).collect();
        let files_and_folders: HashSet<&Path> = changing.iter().flat_map(|path| path.ancestors()).collect();
        overlapping.retain(|edited| {
            files_and_folders.contains(edited.as_path()) || edited.ancestors().any(|folder| files.contains(folder))
        });
        overlapping.extend(added.into_iter().filter_map(|path| checkout.untracked_file_at(path, &replaced)));
        overlapping.extend(self.replaced_submodules(checkout, &changing)?);
        overlapping.sort();
        overlapping.dedup();
        Ok(overlapping)
    }

    /// The checked-out submodules in whose place the move puts a file or a link. Git would remove such a folder with
    /// all that is in it, even a whole clone.
    fn replaced_submodules(&self, checkout: &Checkout, changing: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let is_gitlink = |entry: &Option<(u32, Oid)>| matches!(entry, Some((GITLINK, _)));
        let before = self.repo.entries(self.from, changing)?;
        let after = self.repo.entries(self.to, changing)?;
        let new_files: Vec<&PathBuf> = changing
            .iter()
            .zip(&after)
            .filter(|(_, entry)| entry.is_some() && !is_gitlink(entry))
            .map(|(path, _)| path)
            .collect();
        let submodules = changing.iter().zip(&before).filter(|(_, entry)| is_gitlink(entry)).map(|(path, _)| path);
        let replaced = submodules.filter(|path| new_files.iter().any(|file| path.starts_with(file)));
        Ok(replaced.filter(|path| files::has_contents(&checkout.dir.join(path))).cloned().collect())
    }

    /// Those of `paths` whose content cannot be lost: it is what lands, or it was copied to the branch
    /// that lands as an input document.
    pub(super) fn saved_files(&self, checkout: &Checkout, paths: &[PathBuf]) -> Result<Vec<SavedFiles>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        let staged = checkout.diff_paths(&["--cached"])?;
        let unstaged = checkout.diff_paths(&[])?;
        // A file that was edited again after it was staged has a second version, which only the index holds.
        let has_two_versions = |path: &PathBuf| staged.contains(path) && unstaged.contains(path);
        let mut paths = paths.to_vec();
        paths.retain(|path| checkout.dir.join(path).is_file() && !has_two_versions(path));

        let carried = carried_into(self.repo, self.from, self.to)?;
        let mut saved = Vec::new();
        for commit in [Some(self.to), carried].into_iter().flatten() {
            let matching = checkout.paths_matching(self.repo, commit, &paths)?;
            let (in_commit, _) = partition_by_presence(self.repo, commit, &paths)?;
            let paths: Vec<PathBuf> = in_commit.into_iter().filter(|path| matching.contains(*path)).cloned().collect();
            if !paths.is_empty() {
                saved.push(SavedFiles { paths, commit });
            }
        }
        Ok(saved)
    }
}

pub(super) fn lock_is_held(lock: &Path) -> String {
    format!("another git command has locked {}", lock.display())
}

impl Checkout {
    /// The paths that `git diff` names with these options.
    pub(super) fn diff_paths(&self, options: &[&str]) -> Result<HashSet<PathBuf>> {
        let git = self.git().setting("diff.autoRefreshIndex=true").env("GIT_OPTIONAL_LOCKS", "0");
        let listed = git.args(["diff", "--name-only", "-z", "--no-renames"]).args(options).run()?;
        Ok(listed.split(|byte| *byte == 0).map(path_from).collect())
    }

    /// The untracked or ignored file at, above or below `path` that a new file at `path` would overwrite.
    /// The files with the inodes in `replaced` do not count, because the move replaces or removes them.
    pub(super) fn untracked_file_at(&self, path: &Path, replaced: &HashSet<u64>) -> Option<PathBuf> {
        let ancestors: Vec<&Path> = path.ancestors().filter(|part| !part.as_os_str().is_empty()).collect();
        if let Some(file) = ancestors.into_iter().rev().find(|part| self.has_file(part)) {
            return (!self.is_one_of(file, replaced)).then(|| file.to_owned());
        }
        let mut children = fs::read_dir(self.dir.join(path)).ok()?.flatten();
        children.find_map(|child| self.untracked_file_at(&path.join(child.file_name()), replaced))
    }
}
