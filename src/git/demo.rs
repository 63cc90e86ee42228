//! The git commands that only `ralphd demo` needs.

use std::path::Path;

use anyhow::Result;

use super::{Git, Identity, Repo};

/// Makes `dir` a repository, with all its files in a first commit on `branch`. `identity` commits
/// there, and does not sign.
pub fn init_repository(dir: &Path, branch: &str, identity: &Identity, message: &str) -> Result<()> {
    let git = |args: &[&str]| Git::in_dir(dir).args(args).run();
    git(&["init", "-q", "--template=", &format!("--initial-branch={branch}")])?;
    git(&["config", "user.name", &identity.name])?;
    git(&["config", "user.email", &identity.email])?;
    git(&["config", "commit.gpgsign", "false"])?;
    git(&["add", "--all", "--force"])?;
    git(&["commit", "-q", "-m", message])?;
    Ok(())
}

/// The first-parent history of `branch`, with an indented line for each commit.
pub fn short_log(repo: &Repo, branch: &str) -> Result<String> {
    let log = repo.git().args(["log", "--first-parent", "--format=  %h %s", branch]).run()?;
    Ok(String::from_utf8_lossy(&log).into_owned())
}
