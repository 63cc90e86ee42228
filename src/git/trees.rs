//! Reading, comparing and editing trees.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Index, IndexEntry, IndexTime, ObjectType, Repository, Tree, TreeEntry};

use super::program::path_from;
use super::{Oid, Repo};

/// The file mode of a submodule.
pub const GITLINK: u32 = 0o160_000;

/// A tree, or a commit's tree.
pub(super) fn find_tree(repo: &Repository, id: Oid) -> Result<Tree<'_>> {
    Ok(repo.find_object(id.0, None)?.peel_to_tree()?)
}

/// The mode and id of the file at `path`. It is `None` for a folder.
pub(super) fn entry(tree: &Tree<'_>, path: &Path) -> Option<(u32, Oid)> {
    let entry = tree.get_path(path).ok().filter(|entry| !is_folder(entry))?;
    Some((entry.filemode().cast_unsigned(), Oid(entry.id())))
}

fn is_folder(entry: &TreeEntry<'_>) -> bool {
    entry.kind() == Some(ObjectType::Tree)
}

/// The files that differ between two trees, sorted.
pub(super) fn differing_paths(repo: &Repository, from: Option<&Tree<'_>>, to: &Tree<'_>) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    compare(repo, from, Some(to), Path::new(""), &mut paths)?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Adds the files that differ below `folder` to `paths`. Unlike libgit2's diff, this skips equal subtrees,
/// and none of the user's settings changes its result.
fn compare(
    repo: &Repository,
    from: Option<&Tree<'_>>,
    to: Option<&Tree<'_>>,
    folder: &Path,
    paths: &mut Vec<PathBuf>,
) -> Result<()> {
    for old in from.into_iter().flatten() {
        let new = to.and_then(|to| to.get_name_bytes(old.name_bytes()));
        let is_same = new.as_ref().is_some_and(|new| new.id() == old.id() && new.filemode() == old.filemode());
        if !is_same {
            compare_entries(repo, Some(&old), new.as_ref(), folder.join(path_from(old.name_bytes())), paths)?;
        }
    }
    for new in to.into_iter().flatten() {
        let is_added = from.is_none_or(|from| from.get_name_bytes(new.name_bytes()).is_none());
        if is_added {
            compare_entries(repo, None, Some(&new), folder.join(path_from(new.name_bytes())), paths)?;
        }
    }
    Ok(())
}

/// Adds the files at or below `path`, whose two entries differ. Each entry is a file, a folder or absent.
fn compare_entries(
    repo: &Repository,
    old: Option<&TreeEntry<'_>>,
    new: Option<&TreeEntry<'_>>,
    path: PathBuf,
    paths: &mut Vec<PathBuf>,
) -> Result<()> {
    let subtree = |entry: Option<&TreeEntry<'_>>| match entry {
        Some(entry) if is_folder(entry) => repo.find_tree(entry.id()).map(Some),
        _ => Ok(None),
    };
    compare(repo, subtree(old)?.as_ref(), subtree(new)?.as_ref(), &path, paths)?;
    let is_file = |entry: Option<&TreeEntry<'_>>| entry.is_some_and(|entry| !is_folder(entry));
    if is_file(old) || is_file(new) {
        paths.push(path);
    }
    Ok(())
}

/// An index entry without stat data, so git has to read the file to know whether it changed.
pub(super) fn index_entry(path: &Path, mode: u32, id: Oid, stage: u16) -> IndexEntry {
    let never = IndexTime::new(0, 0);
    let path = path.as_os_str().as_bytes().to_vec();
    IndexEntry {
        ctime: never,
        mtime: never,
        dev: 0,
        ino: 0,
        mode,
        uid: 0,
        gid: 0,
        file_size: 0,
        id: id.0,
        flags: stage << 12,
        flags_extended: 0,
        path,
    }
}

impl Repo {
    pub fn tree_of(&self, commit: Oid) -> Result<Oid> {
        self.with(|repo| Ok(Oid(find_tree(repo, commit)?.id())))
    }

    /// The files that differ between two trees or commits.
    pub fn changed_paths(&self, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
        self.with(|repo| differing_paths(repo, Some(&find_tree(repo, from)?), &find_tree(repo, to)?))
    }

    /// The files that the branch at `head` has changed since it left `target`.
    pub fn paths_changed_since_fork(&self, head: Oid, target: Oid) -> Result<Vec<PathBuf>> {
        self.changed_paths(self.merge_base(head, target)?.unwrap_or(target), head)
    }

    /// The mode and id of each of `paths` in a tree or commit.
    pub fn entries(&self, id: Oid, paths: &[PathBuf]) -> Result<Vec<Option<(u32, Oid)>>> {
        self.with(|repo| {
            let tree = find_tree(repo, id)?;
            Ok(paths.iter().map(|path| entry(&tree, path)).collect())
        })
    }

    /// Every file of a tree or commit, with its content's id.
    pub fn files(&self, id: Oid) -> Result<Vec<(PathBuf, Oid)>> {
        self.with(|repo| {
            let mut index = Index::new()?;
            index.read_tree(&find_tree(repo, id)?)?;
            Ok(index.iter().map(|entry| (path_from(&entry.path), Oid(entry.id))).collect())
        })
    }

    /// The size of the file at `path`, which is not read.
    pub fn file_size(&self, id: Oid, path: &Path) -> Result<Option<usize>> {
        self.with(|repo| {
            let Some((_, blob)) = entry(&find_tree(repo, id)?, path) else { return Ok(None) };
            Ok(repo.odb()?.read_header(blob.0).ok().map(|(size, _)| size))
        })
    }

    pub fn read_file(&self, id: Oid, path: &Path) -> Result<Option<Vec<u8>>> {
        self.with(|repo| {
            let blob = entry(&find_tree(repo, id)?, path).and_then(|(_, blob)| repo.find_blob(blob.0).ok());
            Ok(blob.map(|blob| blob.content().to_vec()))
        })
    }

    /// The tree of `id`, with `content` in the file at `path`.
    pub fn replace_file(&self, id: Oid, path: &Path, content: &[u8]) -> Result<Oid> {
        self.with(|repo| {
            let (mut index, tree) = (Index::new()?, find_tree(repo, id)?);
            index.read_tree(&tree)?;
            let mode = entry(&tree, path).map_or(0o100_644, |(mode, _)| mode);
            index.add(&index_entry(path, mode, Oid(repo.blob(content)?), 0))?;
            Ok(Oid(index.write_tree_to(repo)?))
        })
    }

    /// The tree of `id`, with `paths` as they are in `source`.
    pub fn restore_paths(&self, id: Oid, source: Oid, paths: &[PathBuf]) -> Result<Oid> {
        self.with(|repo| {
            let mut index = Index::new()?;
            let source = find_tree(repo, source)?;
            index.read_tree(&find_tree(repo, id)?)?;
            for path in paths {
                match entry(&source, path) {
                    Some((mode, blob)) => index.add(&index_entry(path, mode, blob, 0))?,
                    None if index.get_path(path, 0).is_some() => index.remove(path, 0)?,
                    None => {}
                }
            }
            Ok(Oid(index.write_tree_to(repo)?))
        })
    }
}
