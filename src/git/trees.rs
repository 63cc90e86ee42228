//! Reading, comparing and editing trees.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Index, IndexEntry, IndexTime, ObjectType, Repository, Tree};

use super::program::path_from;
use super::{Oid, Repo};

pub const GITLINK: u32 = 0o160_000;

/// A tree, or a commit's tree.
fn tree(repo: &Repository, id: Oid) -> Result<Tree<'_>> {
    Ok(repo.find_object(id.0, None)?.peel_to_tree()?)
}

/// The mode and content of the file at `path`. A folder is no file.
pub(super) fn entry(tree: &Tree<'_>, path: &Path) -> Option<(u32, Oid)> {
    let entry = tree.get_path(path).ok().filter(|entry| entry.kind() != Some(ObjectType::Tree))?;
    Some((entry.filemode().cast_unsigned(), Oid(entry.id())))
}

pub(super) fn changed(repo: &Repository, from: Option<&Tree<'_>>, to: &Tree<'_>) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    compare(repo, from, Some(to), Path::new(""), &mut paths)?;
    paths.sort();
    paths.dedup();
    Ok(paths)
}

/// Unlike libgit2's diff, this skips equal subtrees, and no setting of the user's changes its answer.
fn compare(
    repo: &Repository,
    from: Option<&Tree<'_>>,
    to: Option<&Tree<'_>>,
    folder: &Path,
    paths: &mut Vec<PathBuf>,
) -> Result<()> {
    let in_from =
        from.into_iter().flatten().map(|old| (to.and_then(|to| to.get_name_bytes(old.name_bytes())), Some(old)));
    let added =
        to.into_iter().flatten().filter(|new| from.is_none_or(|from| from.get_name_bytes(new.name_bytes()).is_none()));
    for (new, old) in in_from.chain(added.map(|new| (Some(new), None))) {
        let sides = [old, new];
        let [before, after] = sides.each_ref().map(|side| side.as_ref().map(|entry| (entry.id(), entry.filemode())));
        let Some(name) = sides.iter().flatten().next().filter(|_| before != after) else { continue };
        let path = folder.join(path_from(name.name_bytes()));
        let is_tree = |entry: &&git2::TreeEntry<'_>| entry.kind() == Some(ObjectType::Tree);
        let [old, new] =
            sides.each_ref().map(|side| side.as_ref().filter(is_tree).map(|e| repo.find_tree(e.id())).transpose());
        compare(repo, old?.as_ref(), new?.as_ref(), &path, paths)?;
        if !sides.iter().flatten().all(|entry| is_tree(&entry)) {
            paths.push(path);
        }
    }
    Ok(())
}

/// An entry without stat data, which git therefore takes for unchecked.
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
        self.with(|repo| Ok(Oid(tree(repo, commit)?.id())))
    }

    /// The files that differ between two trees or commits.
    pub fn changed_paths(&self, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
        self.with(|repo| changed(repo, Some(&tree(repo, from)?), &tree(repo, to)?))
    }

    /// The mode and content of each of `paths` in a tree or commit.
    pub fn entries(&self, id: Oid, paths: &[PathBuf]) -> Result<Vec<Option<(u32, Oid)>>> {
        self.with(|repo| {
            let tree = tree(repo, id)?;
            Ok(paths.iter().map(|path| entry(&tree, path)).collect())
        })
    }

    /// Every file of a tree or commit, with its content's id.
    pub fn files(&self, id: Oid) -> Result<Vec<(PathBuf, Oid)>> {
        self.with(|repo| {
            let mut index = Index::new()?;
            index.read_tree(&tree(repo, id)?)?;
            Ok(index.iter().map(|entry| (path_from(&entry.path), Oid(entry.id))).collect())
        })
    }

    pub fn read_file(&self, id: Oid, path: &Path) -> Result<Option<Vec<u8>>> {
        self.with(|repo| {
            let blob = entry(&tree(repo, id)?, path).and_then(|(_, blob)| repo.find_blob(blob.0).ok());
            Ok(blob.map(|blob| blob.content().to_vec()))
        })
    }

    /// The tree of `id`, with `paths` as they are in `source`.
    pub fn restore_paths(&self, id: Oid, source: Oid, paths: &[PathBuf]) -> Result<Oid> {
        self.with(|repo| {
            let (mut index, source) = (Index::new()?, tree(repo, source)?);
            index.read_tree(&tree(repo, id)?)?;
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
