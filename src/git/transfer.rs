//! Copies commits to and from a sandbox. An agent can write there, so every object that comes in is verified.

#[cfg(feature = "kubernetes")]
use std::fs::File;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};

use super::program::succeeded;
use super::{Git, Oid, Repo};
use crate::sync::blocking;

/// Copies `head` and its history from the object folder `objects`, which must hold only plain files.
/// The commits in `known` and their history are left out.
pub fn import_objects(repo: &Repo, objects: &Path, head: Oid, known: &[Oid]) -> Result<()> {
    let revisions = revision_list(&[head], known);
    let packer = git_that_also_reads(repo, objects).args([
        "pack-objects",
        "--revs",
        "--stdout",
        "-q",
        "--window=0",
        "--compression=0",
    ]);
    let (pack_reader, pack_writer) = std::io::pipe()?;
    let packer = packer.input(revisions).stdout(pack_writer);
    let unpacker = unpacker(repo).stdin(pack_reader);
    let (packed, unpacked) = blocking(|| {
        std::thread::scope(|scope| {
            let packing = std::thread::Builder::new().spawn_scoped(scope, || packer.output())?;
            let unpacked = unpacker.output()?;
            let packed = packing.join().map_err(|_| anyhow!("cannot wait for git pack-objects"))??;
            anyhow::Ok((packed, unpacked))
        })
    })?;
    // When one process fails, the other fails too. If a signal ended the packer, the unpacker was the cause.
    if packed.status.code().is_some() {
        succeeded("pack-objects", packed)?;
    }
    succeeded("unpack-objects", unpacked)?;
    require_commit(repo, head)
}

/// Copies a tree with all its files from `objects`, which is an object folder of the user's.
pub(super) fn copy_tree(repo: &Repo, objects: &Path, tree: Oid) -> Result<()> {
    let packer = git_that_also_reads(repo, objects).args(["pack-objects", "--revs", "-q"]);
    packer.args([repo.common.join("objects/pack/pack")]).input(revision_list(&[tree], &[])).run()?;
    Ok(())
}

fn git_that_also_reads(repo: &Repo, objects: &Path) -> Git {
    // Git splits this variable at colons, unless the path is in quotes.
    let quoted = format!("\"{}\"", objects.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""));
    repo.git().env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted).setting("pack.useBitmaps=false")
}

/// Copies `head` and its history from a pack.
#[cfg(feature = "kubernetes")]
pub fn import_pack(repo: &Repo, pack: File, head: Oid) -> Result<()> {
    unpacker(repo).stdin(pack).run()?;
    require_commit(repo, head)
}

/// Writes a thin pack of `wanted`, for a repository that has the commits and trees `known`, and their history.
#[cfg(feature = "kubernetes")]
pub fn export_pack(repo: &Repo, wanted: &[Oid], known: &[Oid], pack: File) -> Result<()> {
    let known: Vec<Oid> = known.iter().copied().filter(|id| repo.has_object(*id).unwrap_or(false)).collect();
    let revisions = revision_list(wanted, &known);
    let packer = repo.git().args(["pack-objects", "--stdout", "-q", "--delta-base-offset"]).stdout(pack);
    if super::partial_clone::promisor_remote(repo)?.is_some() {
        // By itself, pack-objects would fetch every old file of a partial clone.
        let lister = repo.git().args(["rev-list", "--objects", "--missing=allow-any", "--stdin"]);
        packer.input(lister.input(revisions).run()?).run()?;
    } else {
        packer.args(["--revs", "--thin"]).input(revisions).run()?;
    }
    Ok(())
}

/// The input of `git pack-objects --revs`.
fn revision_list(wanted: &[Oid], known: &[Oid]) -> String {
    let excluded = known.iter().map(|id| format!("^{id}\n"));
    let included = wanted.iter().map(|id| format!("{id}\n"));
    excluded.chain(included).collect()
}

/// The command that reads a pack. It hashes each object again, and refuses malformed objects and broken links.
fn unpacker(repo: &Repo) -> Git {
    repo.git().writing_many_objects().args(["unpack-objects", "--strict", "-q"])
}

fn require_commit(repo: &Repo, head: Oid) -> Result<()> {
    ensure!(repo.has_commit(head)?, "{} is not the commit that it claims to be", head.short());
    Ok(())
}
