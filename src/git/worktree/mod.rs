//! A slot's worktree, as ralphd handles it on the host. An agent can change the worktree's `.git` file, so
//! ralphd writes that file but never reads it.

pub mod private;
mod status;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use git2::{Index, IndexTime, Signature, Time, WorktreeAddOptions};
use status::StatusWalk;
pub use status::WorktreeStatus;

use super::program::path_from;
use super::trees::{GITLINK, entry};
use super::{Git, Oid, Repo, branch_ref};
use crate::error::from_tool_message;
use crate::patterns::Patterns;
use crate::sync::lock;
use crate::{files, text};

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
    /// The names of the git filters that must not run on the host.
    disabled_filters: Vec<String>,
}

impl Worktree {
    /// The worktree at `dir`, which need not exist yet. If `isolated`, none of the user's filters runs on
    /// its files.
    pub fn at(repo: &Repo, dir: &Path, isolated: bool) -> Result<Self> {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("ralph-{name}-{}", &text::digest([dir.as_os_str().as_encoded_bytes()])[..6]);
        let disabled_filters = if isolated { repo.filters()? } else { Vec::new() };
        Ok(Self {
            repo: repo.clone(),
            dir: dir.to_owned(),
            admin: repo.common.join("worktrees").join(name),
            disabled_filters,
        })
    }

    /// The worktree that another program made at `dir`, and the branch that it is on.
    pub fn adopt(repo: &Repo, dir: &Path) -> Result<Option<(Self, Option<String>)>> {
        let points_here = |admin: &PathBuf| {
            let link = fs::read_to_string(admin.join("gitdir")).unwrap_or_default();
            admin.join(link.trim_end()).parent().and_then(|dir| dir.canonicalize().ok()).as_deref() == Some(dir)
        };
        let admins = files::if_exists(fs::read_dir(repo.common.join("worktrees")))?.into_iter().flatten().flatten();
        let Some(admin) = admins.map(|entry| entry.path()).find(points_here) else { return Ok(None) };
        let worktree = Self { repo: repo.clone(), dir: dir.to_owned(), admin, disabled_filters: Vec::new() };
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

    /// Replaces the worktree with an empty one. libgit2 must not write the files, because it would skip the
    /// user's filters.
    pub fn create(&self) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        self.remove()?;
        let name = self.admin.file_name().unwrap_or_default().to_string_lossy();
        let temporary_branch = format!("ralphd-{name}");
        fs::create_dir_all(self.dir.parent().unwrap_or(&self.dir))?;
        self.repo.unlock_branch(&temporary_branch)?;
        let empty = self.repo.with(|repo| {
            let _guard = lock(&ONE_AT_A_TIME);
            let author = Signature::new("ralphd", "ralphd@localhost", &Time::new(0, 0))?;
            let tree = repo.find_tree(repo.treebuilder(None)?.write()?)?;
            let empty = repo.commit(None, &author, &author, "An empty worktree\n", &tree, &[])?;
            let branch = repo.reference(&branch_ref(&temporary_branch), empty, true, "ralphd")?;
            repo.worktree(&name, &self.dir, Some(WorktreeAddOptions::new().reference(Some(&branch))))?;
            Ok(Oid(empty))
        });
        let empty = empty.with_context(|| format!("cannot make the worktree {}", self.dir.display()))?;
        self.set_head(None, empty)?;
        self.repo.delete_ref(&branch_ref(&temporary_branch), empty)
    }

    pub fn remove(&self) -> Result<()> {
        files::remove_any(&self.dir)?;
        self.unregister()
    }

    /// Makes git forget the worktree. Its files stay.
    pub fn unregister(&self) -> Result<()> {
        Ok(files::remove_any(&self.admin)?)
    }

    pub fn set_head(&self, branch: Option<&str>, commit: Oid) -> Result<()> {
        let head = branch.map_or_else(|| commit.to_string(), |branch| format!("ref: {}", branch_ref(branch)));
        Ok(files::write_atomically(&self.admin.join("HEAD"), format!("{head}\n").as_bytes())?)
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

    fn git(&self) -> Git {
        let mut git = Git::in_dir(&self.dir).env("GIT_DIR", &self.admin).env("GIT_WORK_TREE", &self.dir);
        for setting in PLAIN_INDEX_SETTINGS {
            git = git.setting(setting);
        }
        for name in &self.disabled_filters {
            for setting in ["clean=", "smudge=", "process=", "required=false"] {
                git = git.setting(&format!("filter.{name}.{setting}"));
            }
        }
        git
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
        Ok(StatusWalk::new(&self.dir, &self.index()?, excludes, keep).run()?)
    }

    /// Updates the index with what `status` found, and returns whether a tracked file really differs.
    pub fn refresh_index(&self, status: &WorktreeStatus) -> Result<bool> {
        if status.touched.is_empty() && status.missing.is_empty() {
            return Ok(false);
        }
        let mut index = self.index()?;
        let contents = |index: &Index| -> Vec<_> {
            status.touched.iter().map(|path| index.get_path(path, 0).map(|entry| (entry.id, entry.mode))).collect()
        };
        let before = contents(&index);
        self.stage(&mut index, &status.missing, &status.touched.iter().collect::<Vec<_>>())?;
        Ok(!status.missing.is_empty() || contents(&index) != before)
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
            let git = self.git().args(["update-index", "--add", "--replace", "-z", "--stdin"]);
            git.input_paths(files.iter().copied()).run()?;
            index.read(true).map_err(index_error)?;
        }
        Ok(())
    }

    /// Makes the tracked files those of a tree or commit, writing only what differs.
    pub fn write_out(&self, tree: Oid) -> Result<()> {
        self.git().args(["read-tree", "--reset", "-u", &tree.to_string()]).run()?;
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
            index.read_tree(&find_tree(spec.head)?)?;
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
            let status = StatusWalk::new(&self.dir, &index, spec.excludes, spec.keep).run()?;
            let new = status.untracked.iter().filter(|path| should_add(path));
            let frozen: HashSet<&PathBuf> = spec.frozen.iter().collect();
            let files: Vec<_> = status.touched.iter().chain(new).filter(|path| !frozen.contains(path)).collect();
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
}

/// libgit2 reports a full disk only as text, and that error must be transient.
fn index_error(error: git2::Error) -> anyhow::Error {
    from_tool_message(error.to_string())
}
