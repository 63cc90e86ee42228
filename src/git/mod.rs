//! The one door to git: git2 for refs and objects, the git program for what git2 silently skips.

mod checkout;
mod diffstat;
mod handles;
mod history;
mod import;
mod input_docs;
mod merge;
mod oid;
mod program;
pub mod remote;
mod support;
mod trees;
pub mod worktree;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
pub use checkout::Moved;
pub use diffstat::FileChange;
use git2::{ErrorCode, Repository};
use handles::Handles;
pub use history::CommitInfo;
pub use input_docs::carried_ref;
pub use merge::{Conflicts, Merge, StagedFile};
pub use oid::Oid;
pub use program::{Git, HOOK_VARIABLES};
pub use support::is_attributes_file;

use crate::error::from_tool_message;
use crate::sync::blocking;
use crate::{files, text};

#[derive(Clone, Debug)]
pub struct Repo {
    /// The top of the checkout that holds `.ralph/`.
    root: PathBuf,
    /// That checkout's git directory.
    git_dir: PathBuf,
    /// The git directory that all worktrees share.
    common: PathBuf,
    handles: Arc<Handles>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

pub fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub fn is_valid_branch_name(branch: &str) -> bool {
    git2::Reference::is_valid_name(&branch_ref(branch))
}

/// libgit2 reports a full disk and other system errors only in its message.
fn classify(error: anyhow::Error) -> anyhow::Error {
    if error.is::<git2::Error>() { from_tool_message(format!("{error:#}")) } else { error }
}

fn found<T>(result: Result<T, git2::Error>) -> Result<Option<T>> {
    match result {
        Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::UnbornBranch) => Ok(None),
        other => Ok(Some(other?)),
    }
}

impl Repo {
    pub fn discover(dir: &Path) -> Result<Self> {
        let place = dir.display();
        let dir = dir.canonicalize().with_context(|| format!("cannot open the folder {place}"))?;
        let repo = Repository::discover(&dir).map_err(|error| support::explain_unopened(&dir, &error))?;
        let Some(root) = repo.workdir() else { bail!("{place} is a bare repository; run ralphd in a checkout") };
        Ok(Self {
            root: root.canonicalize()?,
            git_dir: repo.path().canonicalize()?,
            common: repo.commondir().canonicalize()?,
            handles: Arc::default(),
        })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn common_dir(&self) -> &Path {
        &self.common
    }

    /// Opens the main repository: through a linked worktree, libgit2 misses `shallow`.
    fn with<T>(&self, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        blocking(|| self.handles.lend(&self.common, work)).map_err(classify)
    }

    /// The settings as the user's checkout sees them, which for a linked worktree can be its own.
    fn with_config<T>(&self, work: impl FnOnce(&git2::Config) -> Result<T>) -> Result<T> {
        if self.git_dir == self.common {
            return self.with(|repo| work(&repo.config()?));
        }
        blocking(|| work(&Repository::open(&self.git_dir)?.config()?)).map_err(classify)
    }

    /// The git program, in the user's checkout.
    pub fn git(&self) -> Git {
        Git::in_dir(&self.root)
    }

    /// The branch that the user is on, even if it has no commit yet or is being rebased.
    pub fn current_branch(&self) -> Option<String> {
        checkout::branch_of(&self.git_dir)
            .or_else(|| checkout::suspended_branch(&self.git_dir).map(|(branch, _)| branch))
    }

    pub fn resolve(&self, reference: &str) -> Result<Option<Oid>> {
        self.with(|repo| Ok(found(repo.refname_to_id(reference))?.map(Oid)))
    }

    pub fn tip(&self, branch: &str) -> Result<Option<Oid>> {
        self.resolve(&branch_ref(branch))
    }

    pub fn set_ref(&self, reference: &str, commit: Oid) -> Result<()> {
        self.with(|repo| Ok(repo.reference(reference, commit.0, true, "ralphd").map(drop)?))
            .with_context(|| format!("cannot write {reference}"))
    }

    /// Deletes a ref, unless it has moved from `expected`.
    pub fn delete_ref(&self, reference: &str, expected: Oid) -> Result<()> {
        // The program, because it outlives a kill and so leaves no `packed-refs.lock` behind.
        self.git()
            .setting("core.packedRefsTimeout=10000")
            .args(["update-ref", "-d", reference, &expected.to_string()])
            .run()
            .map(drop)
    }

    /// The names and commits of the refs that match `glob`.
    pub fn refs(&self, glob: &str) -> Result<Vec<(String, Oid)>> {
        self.with(|repo| {
            let references = repo.references_glob(glob)?.flatten();
            Ok(references.filter_map(|r| Some((r.name().ok()?.to_owned(), Oid(r.target()?)))).collect())
        })
    }

    /// Removes the lock that a kill can leave on a branch of ours.
    pub fn unlock_branch(&self, branch: &str) -> Result<()> {
        Ok(files::remove_any(&self.common.join(branch_ref(branch)).with_added_extension("lock"))?)
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.with_config(|config| Ok(config.get_string(key)?)).ok()
    }

    /// Who commits, as git would decide it without guessing.
    pub fn identity(&self) -> Result<Identity> {
        let ask = |variable| self.git().setting("user.useConfigOnly=true").args(["var", variable]).text();
        let line = ask("GIT_AUTHOR_IDENT").or_else(|_| ask("GIT_COMMITTER_IDENT")).unwrap_or_default();
        let parts = line.split_once(" <").and_then(|(name, rest)| Some((name, rest.split_once('>')?.0)));
        let (name, email) = parts.filter(|(_, email)| !email.is_empty()).ok_or_else(|| {
            anyhow!(
                "git has no identity to commit with; set one with `git config --global user.name \"Your Name\"` \
                 and `git config --global user.email you@example.com`"
            )
        })?;
        Ok(Identity { name: name.to_owned(), email: email.to_owned() })
    }

    /// Writes a commit. No ref moves.
    pub fn commit(&self, identity: &Identity, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        self.with(|repo| {
            let signature = git2::Signature::now(&identity.name, &identity.email)?;
            let parents = parents.iter().map(|id| repo.find_commit(id.0)).collect::<Result<Vec<_>, _>>()?;
            let message = format!("{}\n", text::plain(message.trim_end()));
            let parents: Vec<_> = parents.iter().collect();
            Ok(Oid(repo.commit(None, &signature, &signature, &message, &repo.find_tree(tree.0)?, &parents)?))
        })
    }

    /// Like [`Self::commit`], and signed where `commit.gpgsign` asks for it.
    pub fn commit_for_target(&self, identity: &Identity, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let signs =
            self.setting("commit.gpgsign").is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false));
        if !signs {
            return self.commit(identity, tree, parents, message);
        }
        let parents = parents.iter().flat_map(|parent| ["-p".to_owned(), parent.to_string()]);
        let git = self
            .git()
            .setting(&format!("user.name={}", identity.name))
            .setting(&format!("user.email={}", identity.email));
        let git =
            git.args(["commit-tree", "-S", &tree.to_string()]).args(parents).input(text::plain(message).as_bytes());
        Ok(git.text().context("commit.gpgsign is set, but the commit cannot be signed")?.parse()?)
    }

    /// Whether the user's index holds `path`.
    pub fn tracks(&self, path: &Path) -> Result<bool> {
        let listed = self.git().env("GIT_LITERAL_PATHSPECS", "1").args(["ls-files", "--"]).args([path]).run()?;
        Ok(!listed.is_empty())
    }

    /// Adds patterns to `info/exclude`, which is never tracked.
    pub fn exclude(&self, patterns: &[&str]) -> Result<()> {
        let file = self.common.join("info/exclude");
        let mut content = files::if_exists(fs::read(&file))?.unwrap_or_default();
        let present = String::from_utf8_lossy(&content).into_owned();
        let missing: Vec<&str> = patterns.iter().copied().filter(|p| !present.lines().any(|line| line == *p)).collect();
        if missing.is_empty() {
            return Ok(());
        }
        content.extend(format!("\n# ralphd's own files\n{}\n", missing.join("\n")).bytes());
        files::write_durably(&file, &content).with_context(|| format!("cannot write {}", file.display()))
    }

    /// The ignore rules that are not in tracked files, weakest first.
    pub fn local_excludes(&self) -> String {
        let configured = self.with_config(|config| Ok(config.get_path("core.excludesFile")?)).ok();
        let xdg = std::env::var_os("XDG_CONFIG_HOME")
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".config")));
        let files =
            configured.or(xdg.map(|dir| dir.join("git/ignore"))).into_iter().chain([self.common.join("info/exclude")]);
        files
            .filter_map(|file| fs::read(file).ok())
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned() + "\n")
            .collect()
    }

    /// The object store, and those that it borrows from.
    pub fn object_stores(&self) -> Vec<PathBuf> {
        let mut stores = vec![self.common.join("objects")];
        let mut next = 0;
        while let Some(store) = stores.get(next).cloned() {
            let listed = fs::read_to_string(store.join("info/alternates")).unwrap_or_default();
            for borrowed in
                listed.lines().filter(|line| !line.is_empty()).filter_map(|line| store.join(line).canonicalize().ok())
            {
                if !stores.contains(&borrowed) {
                    stores.push(borrowed);
                }
            }
            next += 1;
        }
        stores
    }
}
