//! Refuses the kinds of repository that ralphd does not support, and says why.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use git2::ErrorCode;

use super::{Oid, Repo, lfs, partial_clone, program, submodules};
use crate::error::{Problem, from_tool_message};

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
        Problem::new(
            "this partial clone has an old format, which ralphd cannot read",
            "run `git config --unset extensions.partialClone`",
        )
    } else if error.code() == ErrorCode::Owner {
        Problem::new(
            format!("{dir} belongs to another user"),
            "run ralphd as its owner, or add its exact path to git's safe.directory",
        )
    } else if error.code() == ErrorCode::NotFound {
        Problem::new(
            format!("{dir} is not in a git repository"),
            "run ralphd in your project, or give its path with -C",
        )
    } else {
        return from_tool_message(format!("cannot open the repository at {dir}: {}", error.message()));
    };
    problem.into()
}

/// Which of the user's git filters a runtime can run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FilterSupport {
    All,
    OnlyLfs,
    None,
}

/// Fails if a checkout or a merge of `target` could be wrong without any error.
pub fn check_support(repo: &Repo, target: Oid, filters: FilterSupport) -> Result<()> {
    let (major, minor) = program::version()?;
    if (major, minor) < (2, 38) {
        bail!(Problem::new(
            format!("git {major}.{minor} is too old: ralphd needs `git merge-tree --write-tree`"),
            "install git 2.38 or later",
        ));
    }
    partial_clone::fetch_missing_files(repo, target)?;
    submodules::expand(repo, target)?;
    if let Some(collision) = case_collision(repo, target)? {
        bail!(Problem::new(
            format!("the target branch has both {collision}, and this disk treats them as the same name"),
            "rename or remove one of them, or use a case-sensitive disk",
        ));
    }
    check_filters(repo, target, filters)
}

fn check_filters(repo: &Repo, target: Oid, support: FilterSupport) -> Result<()> {
    for name in repo.filters_in_use(target)? {
        let is_lfs = name == lfs::FILTER;
        if is_lfs && !repo.filters()?.contains(&name) {
            bail!(Problem::new(
                "this repository uses Git LFS, which is not set up here",
                "install it and run `git lfs install`",
            ));
        }
        if is_lfs && support == FilterSupport::None {
            bail!(Problem::new(
                "this repository uses the git filter `lfs` (Git LFS), which a pod cannot run",
                "use runtime = \"docker\""
            ));
        }
        if !is_lfs && support != FilterSupport::All {
            bail!(Problem::new(
                format!("this repository uses the git filter `{name}`, which a container cannot run"),
                "use --no-docker"
            ));
        }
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
