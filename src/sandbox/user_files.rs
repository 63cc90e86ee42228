//! The user's own files that go into a sandbox, and the folder where rescued work is left for the user.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use globset::GlobBuilder;

use super::CheckoutSpec;
use super::rules::{HomeFile, home_files};
use super::runner::CONTAINER_HOME;
use crate::config::Config;
use crate::git::{Identity, Repo};
use crate::layout::{FOLDER, Layout};
use crate::network;

/// The files that `setup.copy` names in the user's checkout, relative to `root`. A folder stands for all
/// the files in it.
pub fn files_to_copy(root: &Path, config: &Config) -> Vec<PathBuf> {
    let named = config.setup.copy.iter().flat_map(|entry| paths_to_copy(root, entry));
    let walks = named.flat_map(|path| ignore::WalkBuilder::new(path).standard_filters(false).build());
    let files = walks.flatten().filter(|entry| entry.path().is_file());
    let relative = files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.components().collect()));
    relative.collect::<BTreeSet<PathBuf>>().into_iter().collect()
}

/// The files and folders that one entry of `setup.copy` names. An existing path is never read as a glob.
pub fn paths_to_copy(root: &Path, entry: &str) -> Vec<PathBuf> {
    if root.join(entry).exists() {
        return vec![root.join(entry)];
    }
    let pattern = entry.trim_start_matches("./").trim_end_matches('/');
    let Ok(glob) = GlobBuilder::new(pattern).literal_separator(true).build() else { return Vec::new() };
    let matcher = glob.compile_matcher();
    let max_depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
    let mut walk = ignore::WalkBuilder::new(root);
    // The slots are below `.ralph`, and hold copies of the same files.
    let is_skipped = |name: &OsStr| [".git", FOLDER, "node_modules"].iter().any(|skipped| name == *skipped);
    walk.standard_filters(false).max_depth(max_depth).filter_entry(move |entry| !is_skipped(entry.file_name()));
    let paths = walk.build().skip(1).flatten().map(ignore::DirEntry::into_path);
    paths.filter(|path| path.strip_prefix(root).is_ok_and(|relative| matcher.is_match(relative))).collect()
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
    fs::read(root.join(path)).with_context(|| format!("setup.copy lists {}", path.display()))
}

/// The files for a container's home folder, as they are now on this machine.
pub fn read_home_files(identity: &Identity) -> Vec<HomeFile> {
    let npmrc = std::env::home_dir().and_then(|home| fs::read(home.join(".npmrc")).ok());
    home_files(identity, npmrc, network::certificate_files())
}

/// The variables that name the copies of this machine's certificate files in a container's home folder.
pub fn certificate_variables() -> Vec<(String, String)> {
    let mut variables = Vec::new();
    for file in network::certificate_files() {
        let path = format!("{CONTAINER_HOME}/{}", file.name);
        variables.extend(file.variables.into_iter().map(|name| (name.to_owned(), path.clone())));
    }
    variables
}

/// Makes a folder for work of the PRD `slug` that cannot be saved to its branch.
pub fn create_rescue_folder(layout: &Layout, slug: &str) -> Result<PathBuf> {
    let name = format!("{}-{}", crate::queue::branch_name(slug), jiff::Timestamp::now().as_second());
    let folder = layout.worktrees().join(".rescued").join(name);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}
