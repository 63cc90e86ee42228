//! Takes commits from a place that an agent could write, verifying every object.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::program::succeeded;
use super::{Git, Oid, Repo};
use crate::sync::blocking;

impl Repo {
    /// Rehashes each object, and refuses malformed ones and broken links.
    fn unpacker(&self) -> Git {
        let git = self.git().setting("core.fsync=loose-object").setting("core.fsyncMethod=batch");
        git.args(["unpack-objects", "--strict", "-q"])
    }

    /// Copies `head` and its history from the object folder `objects`, which must hold only plain files.
    pub fn import(&self, objects: &Path, head: Oid, known: &[Oid]) -> Result<()> {
        let wanted: String = known.iter().map(|id| format!("^{id}\n")).chain([format!("{head}\n")]).collect();
        // Quoted, since a colon in the path would split it.
        let quoted = format!("\"{}\"", objects.to_string_lossy().replace('\\', "\\\\").replace('"', "\\\""));
        let packer = self.git().env("GIT_ALTERNATE_OBJECT_DIRECTORIES", quoted).setting("pack.useBitmaps=false");
        let packer = packer.args(["pack-objects", "--revs", "--stdout", "-q", "--window=0", "--compression=0"]);
        blocking(|| {
            let mut packing = packer.into_command().spawn().context("cannot run git")?;
            let pack = packing.stdout.take().map_or_else(Stdio::null, Stdio::from);
            if let Some(mut stdin) = packing.stdin.take() {
                std::io::Write::write_all(&mut stdin, wanted.as_bytes())?;
            }
            let unpacking = self.unpacker().into_command().stdin(pack).spawn();
            let packed = packing.wait_with_output()?;
            let unpacked = unpacking.context("cannot run git")?.wait_with_output()?;
            // Whichever fails takes the other with it; a signal marks the victim.
            if packed.status.code().is_some() {
                succeeded("pack-objects", packed)?;
            }
            succeeded("unpack-objects", unpacked)
        })?;
        self.require(head)
    }

    /// Takes `head` and its history from a pack.
    pub fn import_pack(&self, pack: std::fs::File, head: Oid) -> Result<()> {
        let output = blocking(|| self.unpacker().into_command().stdin(pack).output()).context("cannot run git")?;
        succeeded("unpack-objects", output)?;
        self.require(head)
    }

    /// Writes a thin pack of `wanted`, for a repository that has the commits `known` and their history.
    pub fn export_pack(&self, wanted: &[Oid], known: &[Oid], pack: std::fs::File) -> Result<()> {
        let known = known.iter().filter(|commit| self.has_commit(**commit).unwrap_or(false));
        let list: String =
            known.map(|id| format!("^{id}\n")).chain(wanted.iter().map(|id| format!("{id}\n"))).collect();
        let packer = self.git().args(["pack-objects", "--revs", "--stdout", "-q", "--thin", "--delta-base-offset"]);
        blocking(|| {
            let mut packing = packer.into_command().stdout(pack).spawn().context("cannot run git")?;
            if let Some(mut stdin) = packing.stdin.take() {
                // If git stops reading, its exit status says why.
                let _ = std::io::Write::write_all(&mut stdin, list.as_bytes());
            }
            succeeded("pack-objects", packing.wait_with_output()?).map(drop)
        })
    }

    fn require(&self, head: Oid) -> Result<()> {
        ensure!(self.has_commit(head)?, "{} is not the commit that it claims to be", head.short());
        Ok(())
    }
}
