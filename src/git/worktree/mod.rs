//! A slot's worktree, from the host's side. Its `.git` file is written, and never read.

pub mod private;
mod status;

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use git2::{Index, IndexTime, Signature, Time, WorktreeAddOptions};
pub use status::Survey;
use status::Surveyor;

use super::program::path_from;
use super::trees::{GITLINK, entry};
use super::{Git, Oid, Repo, branch_ref};
use crate::patterns::Patterns;
use crate::sync::lock;
use crate::{files, text};

/// Settings of the user's that would make the index partial, or unreadable to libgit2.
const PLAIN_INDEX: [&str; 7] = [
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
    /// Its folder in the real git directory.
    admin: PathBuf,
    /// Filters that must not run on the host.
    muted_filters: Vec<String>,
}

impl Worktree {
    /// With `contained`, none of the user's filters runs on what is in it.
    pub fn at(repo: &Repo, dir: &Path, contained: bool) -> Result<Self> {
        let name = dir.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("ralph-{name}-{}", &text::digest([dir.as_os_str().as_encoded_bytes()])[..6]);
        let muted_filters = if contained { repo.filters()? } else { Vec::new() };
        Ok(Self {
            repo: repo.clone(),
            dir: dir.to_owned(),
            admin: repo.common.join("worktrees").join(name),
            muted_filters,
        })
    }

    /// A worktree that something else made, and the branch that it is on.
    pub fn adopt(repo: &Repo, dir: &Path) -> Result<Option<(Self, Option<String>)>> {
        let points_here = |admin: &PathBuf| {
            let link = fs::read_to_string(admin.join("gitdir")).unwrap_or_default();
            admin.join(link.trim_end()).parent().and_then(|dir| dir.canonicalize().ok()).as_deref() == Some(dir)
        };
        let admins = files::if_exists(fs::read_dir(repo.common.join("worktrees")))?.into_iter().flatten().flatten();
        Ok(admins.map(|item| item.path()).find(points_here).map(|admin| {
            let branch = super::checkout::branch_of(&admin);
            (Self { repo: repo.clone(), dir: dir.to_owned(), admin, muted_filters: Vec::new() }, branch)
        }))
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

    /// Makes it anew, and empty. libgit2 would skip the user's filters if it wrote the files.
    pub fn create(&self) -> Result<()> {
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        self.remove()?;
        let name = self.admin.file_name().unwrap_or_default().to_string_lossy();
        let scaffold = format!("ralphd-{name}");
        fs::create_dir_all(self.dir.parent().unwrap_or(&self.dir))?;
        self.repo.unlock_branch(&scaffold)?;
        let empty = self.repo.with(|repo| {
            let _turn = lock(&ONE_AT_A_TIME);
            let nobody = Signature::new("ralphd", "ralphd@localhost", &Time::new(0, 0))?;
            let tree = repo.find_tree(repo.treebuilder(None)?.write()?)?;
            let empty = repo.commit(None, &nobody, &nobody, "An empty worktree\n", &tree, &[])?;
            let branch = repo.reference(&branch_ref(&scaffold), empty, true, "ralphd")?;
            repo.worktree(&name, &self.dir, Some(WorktreeAddOptions::new().reference(Some(&branch))))?;
            Ok(Oid(empty))
        });
        let empty = empty.with_context(|| format!("cannot make the worktree {}", self.dir.display()))?;
        self.set_head(None, empty)?;
        self.repo.delete_ref(&branch_ref(&scaffold), empty)
    }

    pub fn remove(&self) -> Result<()> {
        files::remove_any(&self.dir)?;
        self.unregister()
    }

    /// Makes git forget it, and leaves its files.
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

    /// Lets go of its branch, so that others can check it out.
    pub fn detach(&self) -> Result<()> {
        match self.branch().map(|branch| self.repo.tip(&branch)).transpose()?.flatten() {
            Some(tip) => self.set_head(None, tip),
            None => Ok(()),
        }
    }

    /// Points the `.git` file at `git_dir`, whatever is there now.
    pub fn link_to(&self, git_dir: &Path) -> Result<()> {
        let link = [b"gitdir: ", git_dir.as_os_str().as_encoded_bytes(), b"\n"].concat();
        Ok(files::write_untrusted(&self.dir, Path::new(".git"), &link)?)
    }

    fn git(&self) -> Git {
        let git = Git::in_dir(&self.dir).env("GIT_DIR", &self.admin).env("GIT_WORK_TREE", &self.dir);
        let muted = self.muted_filters.iter().flat_map(|name| {
            ["clean=", "smudge=", "process=", "required=false"].map(|setting| format!("filter.{name}.{setting}"))
        });
        PLAIN_INDEX.map(str::to_owned).into_iter().chain(muted).fold(git, |git, setting| git.setting(&setting))
    }

    fn index_file(&self) -> PathBuf {
        self.admin.join("index")
    }

    /// The index is only a cache, so a lock or a torn file that a kill left is dropped.
    fn index(&self) -> Result<Index> {
        files::remove_any(&self.admin.join("index.lock"))?;
        Index::open(&self.index_file()).or_else(|_| {
            files::remove_any(&self.index_file())?;
            Ok(Index::open(&self.index_file())?)
        })
    }

    /// Compares the files with the last [`Self::write_out`] or [`Self::snapshot`].
    pub fn survey(&self, excludes: &str, keep: &Patterns) -> Result<Survey> {
        Ok(Surveyor::new(&self.dir, &self.index()?, excludes, keep).run()?)
    }

    /// Tells the index what `survey` found, and returns whether a tracked file really differs.
    pub fn notice_changes(&self, survey: &Survey) -> Result<bool> {
        if survey.touched.is_empty() && survey.missing.is_empty() {
            return Ok(false);
        }
        let mut index = self.index()?;
        let contents = |index: &Index| -> Vec<_> {
            survey.touched.iter().map(|path| index.get_path(path, 0).map(|entry| (entry.id, entry.mode))).collect()
        };
        let before = contents(&index);
        self.stage(&mut index, &survey.missing, &survey.touched.iter().collect::<Vec<_>>())?;
        Ok(!survey.missing.is_empty() || contents(&index) != before)
    }

    fn stage(&self, index: &mut Index, missing: &[PathBuf], files: &[&PathBuf]) -> Result<()> {
        for path in missing {
            index.remove(path, 0)?;
        }
        // Git compares whole seconds; without stat data it has to read the file.
        for mut entry in files.iter().filter_map(|path| index.get_path(path, 0)).collect::<Vec<_>>() {
            (entry.mtime, entry.file_size) = (IndexTime::new(0, 0), 0);
            index.add(&entry)?;
        }
        index.write()?;
        if !files.is_empty() {
            let git = self.git().args(["update-index", "--add", "--replace", "-z", "--stdin"]);
            git.input_paths(files.iter().copied()).run()?;
            index.read(true)?;
        }
        Ok(())
    }

    /// Makes the tracked files those of a tree or commit, writing only what differs.
    pub fn write_out(&self, tree: Oid) -> Result<()> {
        self.git().args(["read-tree", "--reset", "-u", &tree.to_string()]).run().map(drop)
    }

    /// The tree of the files as they are, starting from what `head` tracks. Untracked files go in
    /// unless `is_foreign`; `frozen` paths stay as they are in `base`.
    pub fn snapshot(&self, from: &Snapshot<'_>, is_foreign: impl Fn(&Path) -> bool) -> Result<(Oid, Survey)> {
        self.repo.with(|repo| {
            let tree = |id: Oid| repo.find_object(id.0, None)?.peel_to_tree();
            let base = tree(from.base)?;
            let mut index = self.index()?;
            index.read_tree(&tree(from.head)?)?;
            // A nested repository's commits would be lost with it, so its files are taken instead.
            let links: Vec<_> =
                index.iter().filter(|e| e.mode == GITLINK).map(|e| (path_from(&e.path), Oid(e.id))).collect();
            for (path, commit) in links {
                if entry(&base, &path) != Some((GITLINK, commit)) {
                    index.remove(&path, 0)?;
                }
            }
            for path in from.frozen.iter().filter(|path| entry(&base, path).is_none()) {
                if index.get_path(path, 0).is_some() {
                    index.remove(path, 0)?;
                }
            }
            let survey = Surveyor::new(&self.dir, &index, from.excludes, from.keep).run()?;
            let new = survey.untracked.iter().filter(|path| !is_foreign(path));
            let frozen: HashSet<&PathBuf> = from.frozen.iter().collect();
            let files: Vec<_> = survey.touched.iter().chain(new).filter(|path| !frozen.contains(path)).collect();
            self.stage(&mut index, &survey.missing, &files)?;
            let tree = Oid(index.write_tree_to(repo)?);
            let tree =
                if from.frozen.is_empty() { tree } else { self.repo.restore_paths(tree, from.base, from.frozen)? };
            Ok((tree, survey))
        })
    }
}

pub struct Snapshot<'a> {
    /// The tree or commit that was written out.
    pub base: Oid,
    /// The tree or commit that the work has reached.
    pub head: Oid,
    pub frozen: &'a [PathBuf],
    pub excludes: &'a str,
    pub keep: &'a Patterns,
}
