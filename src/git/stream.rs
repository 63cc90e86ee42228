//! Reads a committed file of any size, with little memory.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::trees::GITLINK;
use super::{Oid, Repo};
use crate::process::bounded::{Bounds, group_of};

/// A larger file is never in memory as a whole.
pub const MAX_READ_BYTES: usize = 16 << 20;

impl Repo {
    /// Passes the file at `path` in the commit or tree `id` to `read`. A missing file counts as an empty one.
    pub fn stream_file<T>(
        &self,
        id: Oid,
        path: &Path,
        read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>,
    ) -> Result<T> {
        let blob = self.entries(id, &[path.to_owned()])?.pop().flatten().filter(|(mode, _)| *mode != GITLINK);
        match blob {
            Some((_, blob)) => self.stream_blob(blob, read),
            None => Ok(read(&mut io::empty())?),
        }
    }

    pub(super) fn stream_blob<T>(&self, blob: Oid, read: impl FnOnce(&mut dyn BufRead) -> io::Result<T>) -> Result<T> {
        let (size, _) = self.with(|repo| Ok(repo.odb()?.read_header(blob.0)?))?;
        if size <= MAX_READ_BYTES {
            return self.with(|repo| Ok(read(&mut repo.find_blob(blob.0)?.content())?));
        }
        // libgit2 cannot stream an object from a pack, so git does it.
        let mut command = self.git().args(["cat-file", "blob", &blob.to_string()]).into_command();
        let mut git = command.stdin(Stdio::null()).stderr(Stdio::null()).spawn().context("cannot run git")?;
        let mut content = BufReader::new(git.stdout.take().context("git has no output")?);
        let (result, status) = Bounds::current().watch(group_of(&git), "git cat-file", || {
            let result = read(&mut content);
            io::copy(&mut content, &mut io::sink())?;
            Ok((result, git.wait()?))
        })?;
        ensure!(status.success(), "git cannot read the object {blob}");
        Ok(result?)
    }
}
