//! A slot's worktree, as ralphd handles it on the host. An agent can change the worktree's `.git` file, so
//! ralphd writes that file but never reads it.

pub mod private;
mod registration;
mod status;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{Index, IndexTime, Repository, Tree};
pub use registration::repair_moved_worktrees;
use status::StatusWalk;
pub use status::WorktreeStatus;

use super::line_endings::{self, is_normalized};
use super::program::path_from;
use super::size::Growth;
use super::trees::{GITLINK, differing_paths, entry, index_entry};
use super::{Git, Oid, Repo, branch_ref, lfs};
use crate::error::from_tool_message;
use crate::files;
use crate::patterns::Patterns;

/// These override settings of the user that would make the index partial, or unreadable to libgit2.
const PLAIN_INDEX_SETTINGS: [&str; 7] = [
    "core.bare=false",
    "core.sparseCheckout=false",
    "core.splitIndex=false",
    "core.untrackedCache=false",
    "core.ignoreStat=false",
    "core.safecrlf=false",
    "index.skipHash=false",
];

pub struct Worktree {
    repo: Repo,
    dir: PathBuf,
    /// The worktree's administrative folder in the real git directory.
    admin: PathBuf,
    /// If so, none of the user's git filters but Git LFS may run on its files.
    is_isolated: bool,
}

impl Worktree {
    /// The worktree at `dir`, which need not exist yet.
    pub fn at(repo: &Repo, dir: &Path, is_isolated: bool) -> Self {
        Self { repo: repo.clone(), dir: dir.to_owned(), admin: registration::admin_dir(repo, dir), is_isolated }
    }

    /// The worktree that another program made at `dir`, and the branch that it is on.
    pub fn adopt(repo: &Repo, dir: &Path) -> Result<Option<(Self, Option<String>)>> {
        let points_here = |admin: &PathBuf| {
            let link = fs::read_to_string(admin.join("gitdir")).unwrap_or_default();
            admin.join(link.trim_end()).parent().and_then(|dir| dir.canonicalize().ok()).as_deref() == Some(dir)
        };
        let admins = files::if_exists(fs::read_dir(repo.common.join("worktrees")))?.into_iter().flatten().flatten();
        let Some(admin) = admins.map(|entry| entry.path()).find(points_here) else { return Ok(None) };
        let worktree = Self { repo: repo.clone(), dir: dir.to_owned(), admin, is_isolated: false };
        let branch = worktree.branch();
        Ok(Some((worktree, branch)))
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn admin_dir(&self) -> &Path {
        &self.admin
    }

    pub fn exists(&self) -> bool {
        self.dir.is_dir() && ["HEAD", "commondir", "gitdir"].iter().all(|file| self.admin.join(file).is_file())
    }

    /// Replaces the worktree with an empty one.
    pub fn create(&self) -> Result<()> {
        self.empty()?;
        registration::register(&self.repo, &self.dir, &self.admin)
            .with_context(|| format!("cannot create the worktree {}", self.dir.display()))?;
        self.link_to(&self.admin)
    }

    /// Removes the files, and makes git forget the worktree. Its folder stays.
    pub fn empty(&self) -> Result<()> {
        self.unregister()?;
        let emptied = files::empty_folder(&self.dir);
        if emptied.is_err() {
            // What cannot be removed, such as a file of another user's, is at least moved out of the way.
            files::leave_aside(&self.dir)?;
            fs::create_dir(&self.dir)?;
        }
        Ok(())
    }

    pub fn remove(&self) -> Result<()> {
        self.empty()?;
        Ok(fs::remove_dir(&self.dir)?)
    }

    /// Makes git forget the worktree. Its files stay.
    pub fn unregister(&self) -> Result<()> {
        Ok(files::remove_any(&self.admin)?)
    }

    pub fn set_head(&self, branch: Option<&str>, commit: Oid) -> Result<()> {
        let head = branch.map_or_else(|| commit.to_string(), |branch| format!("ref: {}", branch_ref(branch)));
        let head = head + "\n";
        let file = self.admin.join("HEAD");
        if !fs::read(&file).is_ok_and(|current| current == head.as_bytes()) {
            // The user's `git gc` and `git fetch` fail if a power cut leaves this file empty.
            files::write_durably(&file, head.as_bytes())?;
        }
        Ok(())
    }

    pub fn branch(&self) -> Option<String> {
        super::checkout::branch_of(&self.admin)
    }

    /// Detaches HEAD, so that the branch can be checked out elsewhere.
    pub fn detach(&self) -> Result<()> {
        if let Some(branch) = self.branch()
            && let Some(tip) = self.repo.tip(&branch)?
        {
            self.set_head(None, tip)?;
        }
        Ok(())
    }

    /// Points the `.git` file at `git_dir`, whatever is there now.
    pub fn link_to(&self, git_dir: &Path) -> Result<()> {
        let link = [b"gitdir: ", git_dir.as_os_str().as_encoded_bytes(), b"\n"].concat();
        Ok(files::write_untrusted(&self.dir, Path::new(".git"), &link)?)
    }

    fn git(&self) -> Result<Git> {
        // This comes first, because reading the settings also finds the hooks to turn off.
        let filters = self.repo.filters()?;
        let mut git = Git::in_dir(&self.dir).env("GIT_DIR", &self.admin).env("GIT_WORK_TREE", &self.dir);
        for setting in PLAIN_INDEX_SETTINGS {
            git = git.setting(setting);
        }
        if self.is_isolated {
            git = lfs::OFFLINE_SETTINGS.into_iter().fold(git, Git::setting);
            for name in filters.iter().filter(|name| *name != lfs::FILTER) {
                for key in ["clean", "smudge", "process", "required"] {
                    git = git.turn_off(&format!("filter.{name}.{key}"));
                }
            }
        }
        Ok(git)
    }

    fn index_file(&self) -> PathBuf {
        self.admin.join("index")
    }

    /// Opens the index. It is only a cache, so a lock or a half-written file from a killed process is removed.
    fn index(&self) -> Result<Index> {
        files::remove_any(&self.admin.join("index.lock"))?;
        Index::open(&self.index_file()).or_else(|_| {
            files::remove_any(&self.index_file())?;
            Index::open(&self.index_file()).map_err(index_error)
        })
    }

    /// Compares the files with the last [`Self::write_out`] or [`Self::snapshot`].
    pub fn status(&self, excludes: &str, keep: &Patterns) -> Result<WorktreeStatus> {
        self.walk(&self.index()?, excludes, keep)
    }

    fn walk(&self, index: &Index, excludes: &str, keep: &Patterns) -> Result<WorktreeStatus> {
        let walk = StatusWalk::new(&self.dir, index, excludes, keep, self.repo.is_enabled("core.ignorecase")?);
        walk.run().context("cannot read the files in the worktree")
    }

    /// Updates the index with what `status` found, and returns the tracked files that really differ. If they have
    /// grown by more than `max_growth`, they are removed and not read.
    pub fn refresh_index(&self, status: &WorktreeStatus, max_growth: u64) -> Result<Vec<PathBuf>> {
        let mut changed = status.missing.clone();
        if status.touched.is_empty() && changed.is_empty() {
            return Ok(changed);
        }
        let mut index = self.index()?;
        let mut touched: Vec<&PathBuf> = status.touched.iter().collect();
        if self.growth(&index, &touched).total() > max_growth {
            for path in touched.drain(..) {
                files::remove_any(&self.dir.join(path))?;
                changed.push(path.clone());
            }
        }
        let before: Vec<_> = touched.iter().map(|path| index.get_path(path, 0)).collect();
        self.stage(&mut index, &changed, &touched)?;
        for (path, old) in touched.into_iter().zip(before) {
            let Some((old, mut new)) = old.zip(index.get_path(path, 0)) else { continue };
            if old.id == new.id && old.mode == new.mode {
                continue;
            }
            if old.mode == new.mode && is_normalized(&self.repo, Oid(old.id), Oid(new.id))? && self.has_crlf(path) {
                new.id = old.id;
                index.add(&new).and_then(|()| index.write()).map_err(index_error)?;
            } else {
                changed.push(path.clone());
            }
        }
        Ok(changed)
    }

    /// Makes the next [`Self::refresh_index`] read every file, whatever its size and times say.
    pub fn forget_file_times(&self) -> Result<()> {
        let mut index = self.index()?;
        for mut entry in index.iter().collect::<Vec<_>>() {
            entry.mtime = IndexTime::new(0, 0);
            index.add(&entry).map_err(index_error)?;
        }
        index.write().map_err(index_error)
    }

    /// Whether the file at `path` has CRLF line endings on the disk.
    pub fn has_crlf(&self, path: &Path) -> bool {
        files::read_untrusted(&self.dir, path, line_endings::MAX_SIZE).is_some_and(|file| line_endings::has_crlf(&file))
    }

    /// By how much `paths` are larger than the index has them. A sparse file counts in full, as it would in git.
    fn growth(&self, index: &Index, paths: &[&PathBuf]) -> Growth {
        let mut growth = Growth::default();
        for path in paths {
            let size = fs::symlink_metadata(self.dir.join(path)).map_or(0, |metadata| metadata.len());
            let indexed = index.get_path(path, 0).map_or(0, |entry| entry.file_size);
            // The index holds only the low 32 bits of a size.
            if indexed == 0 || size as u32 != indexed {
                growth.add(path, size.saturating_sub(indexed.into()));
            }
        }
        growth
    }

    fn stage(&self, index: &mut Index, missing: &[PathBuf], files: &[&PathBuf]) -> Result<()> {
        for path in missing {
            index.remove(path, 0).map_err(index_error)?;
        }
        // Git compares times in whole seconds, and could miss a change. Without stat data it must read the file.
        for mut entry in files.iter().filter_map(|path| index.get_path(path, 0)).collect::<Vec<_>>() {
            entry.mtime = IndexTime::new(0, 0);
            entry.file_size = 0;
            index.add(&entry).map_err(index_error)?;
        }
        index.write().map_err(index_error)?;
        if !files.is_empty() {
            let git = self.git()?.writing_many_objects().args(["update-index", "--add", "--replace", "-z", "--stdin"]);
            git.input_paths(files.iter().copied()).run()?;
            index.read(true).map_err(index_error)?;
        }
        Ok(())
    }

    /// Makes the tracked files those of a tree or commit, writing only what differs.
    pub fn write_out(&self, tree: Oid) -> Result<()> {
        self.git()?.args(["read-tree", "--reset", "-u", &tree.to_string()]).run()?;
        Ok(())
    }

    /// Writes a tree of the files as they are. It holds what `spec.head` tracks, and the untracked files
    /// for which `should_add` is true. Also returns the status that the tree was made from.
    pub fn snapshot(
        &self,
        spec: &SnapshotSpec<'_>,
        should_add: impl Fn(&Path) -> bool,
    ) -> Result<(Oid, WorktreeStatus)> {
        self.repo.with(|repo| {
            let find_tree = |id: Oid| repo.find_object(id.0, None)?.peel_to_tree();
            let base = find_tree(spec.base)?;
            let mut index = self.index()?;
            read_tree(repo, &mut index, &find_tree(spec.head)?)?;
            // A nested repository's commits would be lost with the slot, so its files are taken instead.
            let gitlinks: Vec<_> = index.iter().filter(|indexed| indexed.mode == GITLINK).collect();
            for gitlink in gitlinks {
                let path = path_from(&gitlink.path);
                if entry(&base, &path) != Some((GITLINK, Oid(gitlink.id))) {
                    index.remove(&path, 0)?;
                }
            }
            for path in spec.frozen.iter().filter(|path| entry(&base, path).is_none()) {
                if index.get_path(path, 0).is_some() {
                    index.remove(path, 0)?;
                }
            }
            let status = self.walk(&index, spec.excludes, spec.keep)?;
            let new = status.untracked.iter().filter(|path| should_add(path));
            let frozen: HashSet<&PathBuf> = spec.frozen.iter().collect();
            let files: Vec<_> = status.touched.iter().chain(new).filter(|path| !frozen.contains(path)).collect();
            self.growth(&index, &files).check(spec.max_growth)?;
            self.stage(&mut index, &status.missing, &files)?;
            let mut tree = Oid(index.write_tree_to(repo)?);
            if !spec.frozen.is_empty() {
                tree = self.repo.restore_paths(tree, spec.base, spec.frozen)?;
            }
            Ok((tree, status))
        })
    }
}

pub struct SnapshotSpec<'a> {
    /// The tree or commit that was written out.
    pub base: Oid,
    /// The tree or commit that the work has reached.
    pub head: Oid,
    /// The paths that stay as they are in `base`.
    pub frozen: &'a [PathBuf],
    pub excludes: &'a str,
    pub keep: &'a Patterns,
    /// The most bytes that the files may add. It is checked before any of them is read.
    pub max_growth: u64,
}

/// Makes `index` that of `tree`. If they differ in a few files, this is much quicker than building it again.
fn read_tree(repo: &Repository, index: &mut Index, tree: &Tree<'_>) -> Result<()> {
    const MAX_UPDATED_FILES: usize = 1000;
    let indexed = index.write_tree_to(repo).and_then(|id| repo.find_tree(id)).ok();
    let changed = indexed.and_then(|indexed| differing_paths(repo, Some(&indexed), tree).ok());
    let Some(changed) = changed.filter(|paths| paths.len() <= MAX_UPDATED_FILES) else {
        return Ok(index.read_tree(tree)?);
    };
    // All removals come first, because a file may have become a folder.
    for path in &changed {
        if index.get_path(path, 0).is_some() {
            index.remove(path, 0)?;
        }
    }
    for path in &changed {
        if let Some((mode, id)) = entry(tree, path) {
            index.add(&index_entry(path, mode, id, 0))?;
        }
    }
    Ok(())
}

/// libgit2 reports a full disk only as text, and that error must be transient.
fn index_error(error: git2::Error) -> anyhow::Error {
    from_tool_message(error.to_string())
}
