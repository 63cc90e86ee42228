//! The user's own files that go into a sandbox, and the folder where rescued work is left for the user.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::CheckoutSpec;
use crate::config::Config;
use crate::git::Repo;
use crate::layout::Layout;

/// The files that `setup.copy` names in the user's checkout, relative to `root`. A folder stands for all
/// the files in it.
pub fn files_to_copy(root: &Path, config: &Config) -> Vec<PathBuf> {
    let named = config.setup.copy.iter().filter(|path| root.join(path).exists());
    let walks = named.flat_map(|path| ignore::WalkBuilder::new(root.join(path)).standard_filters(false).build());
    let files = walks.flatten().filter(|entry| entry.path().is_file());
    files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.components().collect())).collect()
}

/// The [`files_to_copy`] that `checkout` does not track. A tracked file is never overwritten.
pub fn untracked_files_to_copy(
    repo: &Repo,
    root: &Path,
    config: &Config,
    checkout: &CheckoutSpec,
) -> Result<Vec<PathBuf>> {
    let paths = files_to_copy(root, config);
    if paths.is_empty() {
        return Ok(paths);
    }
    let entries = repo.entries(checkout.files(), &paths)?;
    Ok(paths.into_iter().zip(entries).filter(|(_, entry)| entry.is_none()).map(|(path, _)| path).collect())
}

/// Reads one of the [`files_to_copy`].
pub fn read_file_to_copy(root: &Path, path: &Path) -> Result<Vec<u8>> {
    fs::read(root.join(path)).with_context(|| format!("setup.copy names {}", path.display()))
}

pub fn read_npmrc() -> Option<Vec<u8>> {
    fs::read(std::env::home_dir()?.join(".npmrc")).ok()
}

/// Makes a folder for work of the PRD `slug` that cannot be saved to its branch.
pub fn create_rescue_folder(layout: &Layout, slug: &str) -> Result<PathBuf> {
    let name = format!("{}-{}", crate::queue::branch_name(slug), jiff::Timestamp::now().as_second());
    let folder = layout.worktrees().join(".rescued").join(name);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
