//! Gives a sandbox the files of its submodules.
//!
//! A sandbox holds an *expanded* tree, in which each submodule's entry is replaced by the files of its pinned commit.
//! So those files are written, restored and sent to a pod like any others. Their objects are copied from the user's
//! own clones of the submodules, and nothing is fetched. Before an agent's work becomes a commit, the tree is
//! *collapsed* again, so a change inside a submodule never lands.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use git2::{Index, Repository};
use serde::{Deserialize, Serialize};

use super::program::path_from;
use super::trees::{GITLINK, entry, find_tree, index_entry};
use super::{Oid, Repo, transfer};
use crate::error::Unavailable;

const GITMODULES: &str = ".gitmodules";

/// A submodule's entry in a tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gitlink {
    pub path: PathBuf,
    pub commit: Oid,
}

#[derive(Clone, Debug)]
pub struct Expanded {
    pub tree: Oid,
    /// The entries that were replaced, without the nested ones.
    pub gitlinks: Vec<Gitlink>,
    /// The submodules that the user has not checked out. Their folders stay empty.
    pub absent: Vec<PathBuf>,
}

/// Whether `path` is a submodule's folder or lies in one.
pub fn is_inside(path: &Path, gitlinks: &[Gitlink]) -> bool {
    gitlinks.iter().any(|gitlink| path.starts_with(&gitlink.path))
}

/// The paths in the text of a `.gitmodules`.
pub fn declared_paths(gitmodules: &str) -> impl Iterator<Item = &str> {
    let settings = gitmodules.lines().filter_map(|line| line.split_once('='));
    settings.filter(|(key, _)| key.trim() == "path").map(|(_, path)| path.trim().trim_matches('"'))
}

/// Expands the submodules of a tree or commit, the nested ones too. It is `None` if there are none.
pub fn expand(repo: &Repo, id: Oid) -> Result<Option<Expanded>> {
    repo.with(|store| {
        let tree = find_tree(store, id)?;
        if entry(&tree, Path::new(GITMODULES)).is_none() {
            return Ok(None);
        }
        let clones = find_clones(repo);
        let mut index = Index::new()?;
        index.read_tree(&tree)?;
        let mut pending = gitlinks_in(&index);
        let mut expanded = Expanded { tree: id, gitlinks: Vec::new(), absent: Vec::new() };
        while let Some(gitlink) = pending.pop() {
            let Some(files) = copy_files(repo, store, &gitlink, &clones)? else {
                expanded.absent.push(gitlink.path);
                continue;
            };
            index.remove(&gitlink.path, 0)?;
            for file in files.iter() {
                let path = gitlink.path.join(path_from(&file.path));
                index.add(&index_entry(&path, file.mode, Oid(file.id), 0))?;
                if file.mode == GITLINK {
                    pending.push(Gitlink { path, commit: Oid(file.id) });
                }
            }
            if !is_inside(&gitlink.path, &expanded.gitlinks) {
                expanded.gitlinks.push(gitlink);
            }
        }
        expanded.tree = Oid(index.write_tree_to(store)?);
        Ok(Some(expanded))
    })
}

/// Copies the files of a submodule's commit into this repository's store, and lists them.
fn copy_files(repo: &Repo, store: &Repository, gitlink: &Gitlink, clones: &[PathBuf]) -> Result<Option<Index>> {
    let Some((clone, tree)) = find_commit(repo, gitlink, clones) else {
        if repo.root.join(&gitlink.path).join(".git").exists() {
            bail!(Unavailable::with_hint(
                format!(
                    "your clone of the submodule {} does not have the commit {}",
                    gitlink.path.display(),
                    gitlink.commit.short()
                ),
                "run `git submodule foreach --recursive git fetch`",
            ));
        }
        return Ok(None);
    };
    if !store.odb()?.exists(tree.0) {
        transfer::copy_tree(repo, &clone.join("objects"), tree)?;
    }
    let mut files = Index::new()?;
    files.read_tree(&store.find_tree(tree.0)?)?;
    Ok(Some(files))
}

/// The git directory that has the commit, and the commit's tree. It is found by its id and not by the name in
/// `.gitmodules`, which an agent could point at any folder.
fn find_commit(repo: &Repo, gitlink: &Gitlink, clones: &[PathBuf]) -> Option<(PathBuf, Oid)> {
    let embedded = repo.root.join(&gitlink.path).join(".git");
    clones.iter().chain([&embedded]).find_map(|clone| {
        let tree = Repository::open_bare(clone).ok()?.find_commit(gitlink.commit.0).ok()?.tree_id();
        Some((clone.clone(), Oid(tree)))
    })
}

/// The git directories below `.git/modules`.
fn find_clones(repo: &Repo) -> Vec<PathBuf> {
    let mut folders = vec![repo.git_dir.join("modules"), repo.common.join("modules")];
    folders.dedup();
    let mut clones = Vec::new();
    while let Some(folder) = folders.pop() {
        if folder.join("HEAD").is_file() {
            folders.push(folder.join("modules"));
            clones.push(folder);
        } else {
            folders.extend(fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    clones
}

/// The tree of `head`, with the files that `expanded` has for each of `gitlinks` that `head` still has.
pub fn graft(repo: &Repo, head: Oid, expanded: Oid, gitlinks: &[Gitlink]) -> Result<Oid> {
    let remaining = remaining_gitlinks(repo, head, gitlinks)?;
    let files = repo.files(expanded)?.into_iter().map(|(path, _)| path).filter(|path| is_inside(path, &remaining));
    let paths: Vec<PathBuf> = remaining.iter().map(|gitlink| gitlink.path.clone()).chain(files).collect();
    repo.restore_paths(head, expanded, &paths)
}

/// Replaces the submodules' files in an agent's `tree` by its `pins`, and returns the changes that this drops too.
/// The agent began with `expanded` and `gitlinks`. A new pin stays only if the user's clone has that commit.
pub fn collapse(
    repo: &Repo,
    tree: Oid,
    pins: &[Gitlink],
    expanded: Oid,
    gitlinks: &[Gitlink],
) -> Result<(Oid, Vec<PathBuf>)> {
    let mut dropped = repo.changed_paths(expanded, tree)?;
    dropped.retain(|path| is_inside(path, pins));
    let clones = find_clones(repo);
    repo.with(|store| {
        let mut index = Index::new()?;
        index.read_tree(&find_tree(store, tree)?)?;
        for pinned in pins {
            let original = gitlinks.iter().find(|gitlink| gitlink.path == pinned.path).unwrap_or(pinned);
            // The commit must be in this submodule's clone, and not in another's.
            let own_clone = find_commit(repo, original, &clones).map(|(clone, _)| clone);
            let is_known = find_commit(repo, pinned, own_clone.as_slice()).is_some();
            if !is_known {
                dropped.push(pinned.path.clone());
            }
            let commit = if is_known { pinned.commit } else { original.commit };
            index.remove_dir(&pinned.path, 0)?;
            index.add(&index_entry(&pinned.path, GITLINK, commit, 0))?;
        }
        Ok((Oid(index.write_tree_to(store)?), dropped))
    })
}

/// Those of `gitlinks` that `head` has not removed, with the commits that it pins.
pub fn remaining_gitlinks(repo: &Repo, head: Oid, gitlinks: &[Gitlink]) -> Result<Vec<Gitlink>> {
    let paths: Vec<PathBuf> = gitlinks.iter().map(|gitlink| gitlink.path.clone()).collect();
    let entries = repo.entries(head, &paths)?;
    let pinned = paths.into_iter().zip(entries).filter_map(|(path, entry)| match entry {
        Some((GITLINK, commit)) => Some(Gitlink { path, commit }),
        _ => None,
    });
    Ok(pinned.collect())
}

/// The paths that `.gitmodules` names, and that are no submodules in the tree or commit `id`.
pub fn dangling_paths(repo: &Repo, id: Oid) -> Result<Vec<PathBuf>> {
    let bytes = repo.read_file(id, Path::new(GITMODULES))?.unwrap_or_default();
    let paths: Vec<PathBuf> = declared_paths(&String::from_utf8_lossy(&bytes)).map(PathBuf::from).collect();
    let entries = repo.entries(id, &paths)?;
    Ok(paths
        .into_iter()
        .zip(entries)
        .filter(|(_, entry)| !matches!(entry, Some((GITLINK, _))))
        .map(|(path, _)| path)
        .collect())
}

/// The names in `.gitmodules`.
pub(super) fn names(repo: &Repo, id: Oid) -> Result<Vec<String>> {
    let bytes = repo.read_file(id, Path::new(GITMODULES))?.unwrap_or_default();
    let name = |line: &str| Some(line.trim().strip_prefix("[submodule \"")?.strip_suffix("\"]")?.to_owned());
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(name).collect())
}

fn gitlinks_in(index: &Index) -> Vec<Gitlink> {
    let entries = index.iter().filter(|entry| entry.mode == GITLINK);
    entries.map(|entry| Gitlink { path: path_from(&entry.path), commit: Oid(entry.id) }).collect()
}
