//! Refuses the kinds of repository that ralphd does not support, and says why.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use git2::ErrorCode;

use super::trees::GITLINK;
use super::{Oid, Repo, program};
use crate::error::{Problem, from_tool_message};

fn partial_clone() -> Problem {
    Problem::new(
        "this is a partial clone, whose missing objects a sandbox cannot fetch",
        "use a full or a shallow clone",
    )
}

/// The error for a repository that libgit2 cannot open.
pub(super) fn explain_open_error(dir: &Path, error: &git2::Error) -> anyhow::Error {
    let dir = dir.display();
    let message = error.message().to_lowercase();
    let problem = if message.contains("refstorage") {
        Problem::new(
            "this repository uses reftable, which ralphd cannot read",
            "run `git refs migrate --ref-format=files`",
        )
    } else if message.contains("sha256") || message.contains("object format") {
        Problem::new("this repository uses SHA-256 object names, which ralphd cannot read", "use a SHA-1 repository")
    } else if message.contains("partialclone") {
        partial_clone()
    } else if error.code() == ErrorCode::Owner {
        Problem::new(
            format!("{dir} belongs to another user"),
            "run ralphd as its owner, or add its exact path to git's safe.directory",
        )
    } else if error.code() == ErrorCode::NotFound {
        Problem::new(format!("{dir} is not in a git repository"), "run ralphd in your project, or name it with -C")
    } else {
        return from_tool_message(format!("cannot open the repository at {dir}: {}", error.message()));
    };
    problem.into()
}

/// Fails if a checkout or a merge of `target` could be wrong without any error. `is_isolated` says that
/// commands run in containers.
pub fn check_support(repo: &Repo, target: Oid, is_isolated: bool) -> Result<()> {
    let (major, minor) = program::version()?;
    if (major, minor) < (2, 38) {
        bail!(Problem::new(
            format!("git {major}.{minor} is too old: ralphd needs `git merge-tree --write-tree`"),
            "install git 2.38 or later",
        ));
    }
    if repo
        .settings_matching(|key| key.starts_with("remote.") && key.ends_with(".promisor"))?
        .iter()
        .any(|(_, value)| value != "false")
    {
        bail!(partial_clone());
    }
    if let Some(path) = first_submodule(repo, target)? {
        let cause = format!(
            "this repository has submodules ({}), which ralphd does not check out, so checks would run on an \
             incomplete tree",
            path.display()
        );
        bail!(Problem::new(cause, "run ralphd in a repository without submodules"));
    }
    if let Some(collision) = case_collision(repo, target)? {
        bail!(Problem::new(
            format!("the target has both {collision}, and this disk takes them for one name"),
            "rename or remove one of them, or work on a disk that tells letter case apart",
        ));
    }
    check_filters(repo, target, is_isolated)
}

fn first_submodule(repo: &Repo, commit: Oid) -> Result<Option<PathBuf>> {
    let paths: Vec<PathBuf> = repo.files(commit)?.into_iter().map(|(path, _)| path).collect();
    if !paths.iter().any(|path| path == Path::new(".gitmodules")) {
        return Ok(None);
    }
    let entries = repo.entries(commit, &paths)?;
    let submodule = paths.into_iter().zip(entries).find(|(_, entry)| matches!(entry, Some((GITLINK, _))));
    Ok(submodule.map(|(path, _)| path))
}

fn check_filters(repo: &Repo, target: Oid, is_isolated: bool) -> Result<()> {
    let configured = repo.filters()?;
    let in_use = repo.filters_in_use(target)?;
    let Some(name) = in_use.first() else { return Ok(()) };
    let is_lfs = name == "lfs";
    if is_lfs && !configured.contains(name) {
        bail!(Problem::new(
            "this repository uses Git LFS, which is not set up here",
            "install it and run `git lfs install`",
        ));
    }
    if is_isolated {
        let note = if is_lfs { " (Git LFS)" } else { "" };
        bail!(Problem::new(
            format!("this repository uses the git filter `{name}`{note}, which a container cannot run"),
            "use --no-docker",
        ));
    }
    Ok(())
}

/// Names two paths of `commit` that differ only in letter case, if the checkout's disk cannot hold both. Two such
/// folders do no harm, because their files share one folder.
pub fn case_collision(repo: &Repo, commit: Oid) -> Result<Option<String>> {
    if !ignores_case(repo) {
        return Ok(None);
    }
    let fold = |path: &Path| path.to_string_lossy().to_lowercase();
    let files = repo.files(commit)?;
    let by_folded_name: HashMap<String, &Path> = files.iter().map(|(path, _)| (fold(path), path.as_path())).collect();
    for path in files.iter().flat_map(|(path, _)| path.ancestors()) {
        if let Some(other) = by_folded_name.get(&fold(path))
            && *other != path
        {
            return Ok(Some(format!("{} and {}", path.display(), other.display())));
        }
    }
    Ok(None)
}

/// Whether the checkout is on a disk that ignores letter case.
pub fn ignores_case(repo: &Repo) -> bool {
    repo.root.join(".GIT").exists()
}
