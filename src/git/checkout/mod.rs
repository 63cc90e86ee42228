//! Moves a branch together with the user's checkouts of it, and never touches the user's own work.
//!
//! `obstacles` finds what is in the way, `fast_forward` does the move under a `ref_lock`, `switches` corrects a
//! checkout that changed branches meanwhile, and `recovery` finishes or undoes a move that was interrupted.

mod fast_forward;
mod live_git;
mod obstacles;
mod recovery;
mod ref_lock;
mod stale_lock;
mod switches;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
pub use fast_forward::Moved;
pub use stale_lock::remove_stale_refs_lock;

use super::program::path_from;
use super::scratch_index::ScratchIndex;
use super::{Git, Oid, Repo, branch_ref};
use crate::files;
use crate::sync::blocking;

const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A file in the git directory that names the branch of an operation that detaches `HEAD`, and that operation.
const DETACHING_OPERATIONS: [(&str, &str); 3] =
    [("rebase-merge/head-name", "rebase"), ("rebase-apply/head-name", "rebase"), ("BISECT_START", "bisect")];

/// A file in the git directory that shows an unfinished operation on the current branch, and that operation.
const UNFINISHED_OPERATIONS: [(&str, &str); 4] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("rebase-apply", "git am"),
];

/// A fast-forward of `branch`, and of the files in every checkout that is on it.
pub struct BranchMove<'a> {
    pub repo: &'a Repo,
    pub branch: &'a str,
    pub from: Oid,
    pub to: Oid,
}

impl BranchMove<'_> {
    fn checkouts_on_branch(&self) -> Result<Vec<Checkout>> {
        let mut checkouts = Checkout::list(self.repo)?;
        checkouts.retain(|checkout| checkout.is_on(self.branch));
        Ok(checkouts)
    }

    /// The lock files that git takes to move the branch.
    fn ref_lock_files(&self, checkouts: &[Checkout]) -> Vec<PathBuf> {
        let mut locks: Vec<PathBuf> = checkouts.iter().map(|checkout| checkout.git_dir.join("HEAD.lock")).collect();
        locks.push(self.repo.common.join(branch_ref(self.branch)).with_added_extension("lock"));
        locks
    }
}

impl Repo {
    /// The folder in which a person has `branch` checked out. Worktrees under `ours` do not count.
    pub fn checked_out_at(&self, branch: &str, ours: &Path) -> Result<Option<PathBuf>> {
        let uses_branch = |checkout: &Checkout| checkout.is_on(branch) || checkout.operation_on(branch).is_some();
        let checkouts = Checkout::list(self)?;
        let found = checkouts.into_iter().find(|checkout| !checkout.dir.starts_with(ours) && uses_branch(checkout));
        Ok(found.map(|checkout| checkout.dir))
    }
}

fn first_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned())
}

/// The branch that `HEAD` in `git_dir` names.
pub(super) fn branch_of(git_dir: &Path) -> Option<String> {
    first_line(&git_dir.join("HEAD"))?.strip_prefix("ref: refs/heads/").map(str::to_owned)
}

/// The branch that a rebase or a bisect will return to, and the name of that operation.
pub(super) fn suspended_branch(git_dir: &Path) -> Option<(String, &'static str)> {
    DETACHING_OPERATIONS.into_iter().find_map(|(file, operation)| {
        let branch = first_line(&git_dir.join(file))?.replacen("refs/heads/", "", 1);
        Some((branch, operation))
    })
}

/// The main worktree of the repository, or a linked one.
struct Checkout {
    dir: PathBuf,
    git_dir: PathBuf,
}

impl Checkout {
    fn list(repo: &Repo) -> Result<Vec<Self>> {
        let mut checkouts = Vec::new();
        if let Some(dir) = repo.with(|repo| Ok(repo.workdir().map(Path::to_owned)))? {
            checkouts.push(Self { dir, git_dir: repo.common.clone() });
        }
        for item in files::if_exists(fs::read_dir(repo.common.join("worktrees")))?.into_iter().flatten() {
            let git_dir = item?.path();
            if let Some(link) = first_line(&git_dir.join("gitdir"))
                && let Some(dir) = git_dir.join(link).parent()
                && dir.is_dir()
            {
                checkouts.push(Self { dir: dir.to_owned(), git_dir });
            }
        }
        Ok(checkouts)
    }

    fn git(&self) -> Git {
        // The user's index holds what they have staged, so no power cut may leave it half written.
        Git::in_dir(&self.dir).setting("core.fsync=all")
    }

    fn is_on(&self, branch: &str) -> bool {
        branch_of(&self.git_dir).as_deref() == Some(branch)
    }

    /// The name of the git operation that the user has begun on `branch` and not finished.
    fn operation_on(&self, branch: &str) -> Option<&'static str> {
        if let Some((suspended, operation)) = suspended_branch(&self.git_dir)
            && suspended == branch
        {
            return Some(operation);
        }
        if !self.is_on(branch) {
            return None;
        }
        let unfinished = UNFINISHED_OPERATIONS.into_iter().find(|(file, _)| self.git_dir.join(file).exists());
        unfinished.map(|(_, operation)| operation)
    }

    fn index_lock(&self) -> PathBuf {
        self.git_dir.join("index.lock")
    }

    /// Waits for another git command, such as an editor's `git status`. Returns the lock that it still holds.
    fn wait_for_locks(&self, timeout: Duration) -> Option<PathBuf> {
        let began = Instant::now();
        loop {
            let held = [self.index_lock(), self.git_dir.join("HEAD.lock")].into_iter().find(|lock| lock.exists());
            if held.is_none() || began.elapsed() > timeout {
                return held;
            }
            blocking(|| std::thread::sleep(LOCK_POLL_INTERVAL));
        }
    }

    /// Whether `path` exists and is not a folder. A symbolic link counts as a file.
    fn has_file(&self, path: &Path) -> bool {
        fs::symlink_metadata(self.dir.join(path)).is_ok_and(|metadata| !metadata.is_dir())
    }

    fn inodes<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> HashSet<u64> {
        paths.into_iter().filter_map(|path| files::inode(&self.dir.join(path))).collect()
    }

    fn is_one_of(&self, path: &Path, inodes: &HashSet<u64>) -> bool {
        files::inode(&self.dir.join(path)).is_some_and(|inode| inodes.contains(&inode))
    }

    /// Whether the file at `path` is only the beginning of the one in `commit`. A full disk, a kill or a power
    /// cut leaves such a file. After a power cut it may end in NUL bytes.
    fn is_half_written(&self, commit: Oid, path: &Path) -> Result<bool> {
        if !fs::symlink_metadata(self.dir.join(path)).is_ok_and(|metadata| metadata.is_file()) {
            return Ok(false);
        }
        let mut name = OsString::from(format!("{commit}:"));
        name.push(path);
        let whole = self.git().args(["cat-file", "--filters"]).args([name]).output()?;
        let Some(written) = files::read_untrusted(&self.dir, path, whole.stdout.len() as u64 + 1) else {
            return Ok(false);
        };
        let length = written.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        Ok(whole.status.success()
            && written.len() <= whole.stdout.len()
            && whole.stdout.starts_with(&written[..length]))
    }

    /// Makes `paths` and the index survive a power cut.
    fn sync(&self, paths: &[PathBuf]) -> Result<()> {
        files::sync_files(&paths.iter().map(|path| self.dir.join(path)).collect::<Vec<_>>())?;
        Ok(files::sync_files(&[self.git_dir.join("index")])?)
    }

    /// The tracked files that the user has changed, staged or not.
    fn edited_files(&self) -> Result<Vec<PathBuf>> {
        let status = ["status", "--porcelain", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules=all"];
        let listed = self.git().env("GIT_OPTIONAL_LOCKS", "0").args(status).run()?;
        Ok(listed.split(|byte| *byte == 0).filter_map(|line| line.get(3..)).map(path_from).collect())
    }

    /// Those of `paths` that are on disk exactly as in `commit`. A path that is absent from both matches too.
    fn paths_matching(&self, repo: &Repo, commit: Oid, paths: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let index = ScratchIndex::empty(&self.dir)?;
        // On a disk that ignores case, the file of one path is also found under that path's other spelling.
        let (in_commit, _) = partition_by_presence(repo, commit, paths)?;
        let inode = |path: &PathBuf| files::inode(&self.dir.join(path));
        let by_inode: HashMap<u64, &PathBuf> =
            in_commit.iter().filter_map(|path| Some((inode(path)?, *path))).collect();
        let in_commit: HashSet<&PathBuf> = in_commit.into_iter().collect();
        let spelling_in_commit =
            |path: &PathBuf| if in_commit.contains(path) { None } else { by_inode.get(&inode(path)?).copied() };
        let present = paths.iter().filter(|path| {
            files::is_plain_below(&self.dir, path) && self.has_file(path) && spelling_in_commit(path).is_none()
        });
        index
            .git()
            .writing_many_objects()
            .args(["update-index", "--add", "-z", "--stdin"])
            .input_paths(present)
            .run()?;
        let tree_on_disk = index.git().args(["write-tree"]).text()?.parse()?;

        let on_disk = repo.entries(tree_on_disk, paths)?;
        let mut equal = HashSet::new();
        for ((path, on_disk), committed) in paths.iter().zip(on_disk).zip(repo.entries(commit, paths)?) {
            if on_disk == committed {
                equal.insert(path);
            }
        }
        let is_matching = |path: &&PathBuf| equal.contains(spelling_in_commit(path).unwrap_or(path));
        Ok(paths.iter().filter(is_matching).cloned().collect())
    }

    /// Makes `paths` on disk and in the index what they are in `commit`, whatever they hold now. A path is left out
    /// if git would have to remove another file, above or below it, to make room.
    fn overwrite_paths(&self, repo: &Repo, commit: Oid, paths: &[PathBuf]) -> Result<()> {
        let (mut to_write, to_remove) = partition_by_presence(repo, commit, paths)?;
        let unstage = self.git().args(["update-index", "--force-remove", "-z", "--stdin"]);
        unstage.input_paths(to_remove.iter().copied()).run()?;
        for path in to_remove {
            if files::is_plain_below(&self.dir, path) && !self.dir.join(path).is_dir() {
                files::remove_any(&self.dir.join(path))?;
            }
        }
        to_write.retain(|path| self.untracked_file_at(path, &self.inodes([*path])).is_none());
        if !to_write.is_empty() {
            let restore = ["checkout", "-q", &commit.to_string(), "--pathspec-from-file=-", "--pathspec-file-nul"];
            self.git().env("GIT_LITERAL_PATHSPECS", "1").args(restore).input_paths(to_write).run()?;
        }
        self.sync(paths)
    }
}

/// Splits `paths` into those that are files in `commit`, and the others.
fn partition_by_presence<'a>(
    repo: &Repo,
    commit: Oid,
    paths: &'a [PathBuf],
) -> Result<(Vec<&'a PathBuf>, Vec<&'a PathBuf>)> {
    let mut present = Vec::new();
    let mut absent = Vec::new();
    for (path, entry) in paths.iter().zip(repo.entries(commit, paths)?) {
        if entry.is_some() {
            present.push(path);
        } else {
            absent.push(path);
        }
    }
    Ok((present, absent))
}
