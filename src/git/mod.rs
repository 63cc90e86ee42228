//! All access to git. git2 reads and writes refs and objects. The git program does merges and checkouts,
//! in which libgit2 silently skips filters, merge drivers and folder renames.

mod checkout;
pub mod demo;
mod diffstat;
pub mod durability;
mod fingerprint;
mod half_written;
mod handles;
mod history;
mod input_docs;
pub mod lfs;
pub mod line_endings;
mod listing;
mod merge;
mod oid;
mod partial_clone;
mod program;
pub mod remote;
mod reverts;
mod scratch_index;
mod secrets;
mod settings;
pub mod signing;
pub mod size;
pub mod stash;
pub mod stream;
pub mod submodules;
mod support;
pub mod transfer;
mod trees;
pub mod worktree;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
pub use checkout::{BranchMove, Moved, remove_stale_refs_lock};
pub use diffstat::{DiffRow, FileChange, FileDiff};
pub use fingerprint::CommitFingerprint;
use git2::{ErrorCode, Repository};
pub use half_written::half_written_files;
use handles::HandlePool;
pub use history::CommitInfo;
pub use input_docs::{carried_ref, forget_carried, with_carried, with_files_of_checkout};
pub use listing::{staged_file, tracked_files, untracked_files};
pub use merge::{Conflicts, Merge, StagedFile};
pub use oid::Oid;
use program::Git;
pub use program::HOOK_VARIABLES;
pub use reverts::{Change, REVERTS, Reverts};
use settings::SettingsCache;
pub use settings::{Identity, is_attributes_file};
pub use support::{FilterSupport, case_collision, check_support, ignores_case};

use crate::error::{Problem, from_tool_message};
use crate::sync::blocking;
use crate::{files, text};

const REF_LOCK_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Repo {
    /// The top of the checkout that holds `.ralph/`.
    root: PathBuf,
    /// That checkout's git directory.
    git_dir: PathBuf,
    /// The git directory that all worktrees share.
    common: PathBuf,
    handles: Arc<HandlePool>,
    settings: Arc<SettingsCache>,
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub fn is_valid_branch_name(branch: &str) -> bool {
    git2::Reference::is_valid_name(&branch_ref(branch))
}

/// libgit2 reports a full disk and other system errors only in its message.
fn classify_libgit2_error(error: anyhow::Error) -> anyhow::Error {
    if error.is::<git2::Error>() { from_tool_message(format!("{error:#}")) } else { error }
}

/// Turns libgit2's "not found" into `None`.
fn if_found<T>(result: Result<T, git2::Error>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::UnbornBranch) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

impl Repo {
    pub fn discover(dir: &Path) -> Result<Self> {
        let repo = Self::discover_even_if_bare(dir)?;
        if repo.root == repo.git_dir {
            bail!(Problem::new(format!("{} is a bare repository", dir.display()), "run ralphd in a checkout"));
        }
        Ok(repo)
    }

    /// The root of a bare repository is its git directory. Use it only to read commits.
    pub fn discover_even_if_bare(dir: &Path) -> Result<Self> {
        durability::sync_libgit2_writes();
        let real_dir = dir.canonicalize().with_context(|| format!("cannot open the folder {}", dir.display()))?;
        let repo = Repository::discover(&real_dir).map_err(|error| support::explain_open_error(&real_dir, &error))?;
        Ok(Self {
            root: repo.workdir().unwrap_or(repo.path()).canonicalize()?,
            git_dir: repo.path().canonicalize()?,
            common: repo.commondir().canonicalize()?,
            handles: Arc::default(),
            settings: Arc::default(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn common_dir(&self) -> &Path {
        &self.common
    }

    /// The folder for those of ralphd's files that must outlast `git clean` and `git stash --all`.
    pub fn ralphd_dir(&self) -> PathBuf {
        self.git_dir.join("ralphd")
    }

    /// Runs `work` with libgit2. It opens the main repository, because libgit2 does not see the file
    /// `shallow` through a linked worktree.
    fn with<T>(&self, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        blocking(|| self.handles.with(&self.common, work)).map_err(classify_libgit2_error)
    }

    /// The git program, in the user's checkout.
    fn git(&self) -> Git {
        Git::in_dir(&self.root)
    }

    /// The branch that the user is on, even if it has no commit yet or is being rebased.
    pub fn current_branch(&self) -> Option<String> {
        checkout::branch_of(&self.git_dir)
            .or_else(|| checkout::suspended_branch(&self.git_dir).map(|(branch, _)| branch))
    }

    /// The commit that the user has checked out.
    pub fn head(&self) -> Result<Option<Oid>> {
        match checkout::branch_of(&self.git_dir) {
            Some(branch) => self.tip(&branch),
            None => Ok(fs::read_to_string(self.git_dir.join("HEAD"))?.trim().parse().ok()),
        }
    }

    pub fn resolve(&self, reference: &str) -> Result<Option<Oid>> {
        self.with(|repo| Ok(if_found(repo.refname_to_id(reference))?.map(Oid)))
    }

    /// The commit that a name such as `main~2` stands for.
    pub fn find_revision(&self, name: &str) -> Result<Option<Oid>> {
        self.with(|repo| {
            Ok(repo.revparse_single(name).and_then(|found| found.peel_to_commit()).ok().map(|commit| Oid(commit.id())))
        })
    }

    pub fn tip(&self, branch: &str) -> Result<Option<Oid>> {
        self.resolve(&branch_ref(branch))
    }

    pub fn set_ref(&self, reference: &str, commit: Oid) -> Result<()> {
        self.with(|repo| {
            let began = Instant::now();
            loop {
                match repo.reference(reference, commit.0, true, "ralphd") {
                    // The user's `git gc` locks each ref for a moment.
                    Err(error) if error.code() == ErrorCode::Locked && began.elapsed() < REF_LOCK_TIMEOUT => {
                        std::thread::sleep(Duration::from_millis(20));
                    }
                    Err(error) => return Err(error.into()),
                    Ok(_) => return Ok(()),
                }
            }
        })
        .with_context(|| format!("cannot write {reference}"))
    }

    /// Deletes a ref, unless it has moved from `expected`.
    pub fn delete_ref(&self, reference: &str, expected: Oid) -> Result<()> {
        remove_stale_refs_lock(self)?;
        // The git program finishes even if ralphd is killed, so it leaves no `packed-refs.lock` behind.
        let git = self.git().setting("core.packedRefsTimeout=10000");
        git.args(["update-ref", "-d", reference, &expected.to_string()]).run()?;
        Ok(())
    }

    /// The names and commits of the refs that match `glob`.
    pub fn refs(&self, glob: &str) -> Result<Vec<(String, Oid)>> {
        self.with(|repo| {
            let mut refs = Vec::new();
            for reference in repo.references_glob(glob)?.flatten() {
                if let Ok(name) = reference.name()
                    && let Some(target) = reference.target()
                {
                    refs.push((name.to_owned(), Oid(target)));
                }
            }
            Ok(refs)
        })
    }

    /// Removes the lock file that a killed process can leave on one of ralphd's own refs.
    pub fn unlock_ref(&self, reference: &str) -> Result<()> {
        Ok(files::remove_any(&self.common.join(reference).with_added_extension("lock"))?)
    }

    /// Writes a commit. No ref moves.
    pub fn commit(&self, identity: &Identity, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.with(|repo| {
            let signature = git2::Signature::now(&identity.name, &identity.email)?;
            let parents = parents.iter().map(|id| repo.find_commit(id.0)).collect::<Result<Vec<_>, _>>()?;
            let parents: Vec<_> = parents.iter().collect();
            let message = format!("{}\n", text::plain(message.trim_end()));
            let tree = repo.find_tree(tree.0)?;
            // libgit2's own way to make a commit reports success even if the disk is full.
            let commit = repo.commit_create_buffer(&signature, &signature, &message, &tree, &parents)?;
            Ok(Oid(repo.odb()?.write(git2::ObjectType::Commit, &commit)?))
        })
    }

    fn has_object(&self, id: Oid) -> Result<bool> {
        self.with(|repo| Ok(repo.odb()?.exists(id.0)))
    }

    /// The object store, and all its alternates, direct or not.
    pub fn object_stores(&self) -> Vec<PathBuf> {
        let mut stores = vec![self.common.join("objects")];
        let mut next = 0;
        while let Some(store) = stores.get(next).cloned() {
            let alternates = fs::read_to_string(store.join("info/alternates")).unwrap_or_default();
            for line in alternates.lines().filter(|line| !line.is_empty()) {
                if let Ok(alternate) = store.join(line).canonicalize()
                    && !stores.contains(&alternate)
                {
                    stores.push(alternate);
                }
            }
            next += 1;
        }
        stores
    }
}
