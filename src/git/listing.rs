//! Which files in the user's checkout are tracked, untracked, edited or ignored.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Repo;
use super::program::path_from;

/// Every file in the user's index.
pub fn tracked_files(repo: &Repo) -> Result<Vec<PathBuf>> {
    Ok(split_paths(&repo.git().args(["ls-files", "-z"]).run()?))
}

/// The content of `path` in the user's index, if it is there and has no conflict.
pub fn staged_file(repo: &Repo, path: &str) -> Result<Option<Vec<u8>>> {
    let output = repo.git().args(["cat-file", "blob", &format!(":0:{path}")]).output()?;
    Ok(output.status.success().then_some(output.stdout))
}

/// Every file that git neither tracks nor ignores.
pub fn untracked_files(repo: &Repo) -> Result<Vec<PathBuf>> {
    Ok(split_paths(&repo.git().args(["ls-files", "-z", "--others", "--exclude-standard"]).run()?))
}

impl Repo {
    /// The files at or below `paths`, tracked or not, that git does not ignore.
    pub fn files_in_checkout(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        list_below(self, &["--cached", "--others"], paths)
    }

    /// The files at or below `paths` that are edited, or untracked and not ignored.
    pub fn uncommitted(&self, paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
        list_below(self, &["--modified", "--others"], paths)
    }

    /// Whether the user's index holds `path`.
    pub fn tracks(&self, path: &Path) -> Result<bool> {
        let listed = self.git().env("GIT_LITERAL_PATHSPECS", "1").args(["ls-files", "--"]).args([path]).run()?;
        Ok(!listed.is_empty())
    }

    /// Like [`Self::tracks`], for a disk that may ignore the case of letters.
    pub fn tracks_in_any_case(&self, path: &Path) -> Result<bool> {
        let pattern = format!(":(literal,icase){}", path.display());
        Ok(!self.git().args(["ls-files", "--", &pattern]).run()?.is_empty())
    }

    /// Whether git would ignore a new file at `path`.
    pub fn ignores(&self, path: &Path) -> Result<bool> {
        Ok(self.git().args(["check-ignore", "-q", "--"]).args([path]).output()?.status.success())
    }
}

/// The files at or below `paths` that `git ls-files` lists with `flags`.
fn list_below(repo: &Repo, flags: &[&str], paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    // With no path, git would list every file.
    if paths.is_empty() {
        return Ok(Vec::new());
    }
    let git = repo.git().env("GIT_LITERAL_PATHSPECS", "1").args(["ls-files", "-z", "--exclude-standard"]);
    let mut files = split_paths(&git.args(flags).args(["--"]).args(paths).run()?);
    files.dedup();
    Ok(files)
}

fn split_paths(output: &[u8]) -> Vec<PathBuf> {
    output.split(|byte| *byte == 0).filter(|path| !path.is_empty()).map(path_from).collect()
}
