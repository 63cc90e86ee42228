//! What goes to a pod and what comes back: a tar archive each way, over an exec's own streams.
//!
//! So an exec's arguments, which the API server logs, never hold more than a length.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::git::Oid;

const BLOCK: u64 = 512;
/// The name of the one file, each way, that need not fit in memory.
const PACK: &str = "pack";
/// The most that all the other files of a reply may hold.
const MAX_IN_MEMORY: u64 = 512 << 20;

/// A shell script and the files that it reads, which it finds in `$in`.
#[derive(Default)]
pub struct Parcel {
    script: Vec<u8>,
    files: Vec<(String, u32, Vec<u8>)>,
    pub pack: Option<File>,
    /// Sent as the script alone, which needs no room in the pod.
    pub is_bare: bool,
}

pub fn quote(word: &[u8]) -> Vec<u8> {
    let parts: Vec<&[u8]> = word.split(|byte| *byte == b'\'').collect();
    [b"'", &parts.join(&b"'\\''"[..])[..], b"'"].concat()
}

fn header(name: &str, mode: u32, size: u64) -> io::Result<tar::Header> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name)?;
    header.set_mode(mode);
    header.set_size(size);
    header.set_cksum();
    Ok(header)
}

impl Parcel {
    /// With the functions that `library` defines.
    pub fn new(library: &str) -> Self {
        Self { script: [include_str!("processes.sh"), library].concat().into_bytes(), ..Self::default() }
    }

    /// Adds a line of our own to the script.
    pub fn line(&mut self, line: &str) -> &mut Self {
        self.call(line, &[])
    }

    /// The same, followed by `words`, which stay text.
    pub fn call(&mut self, line: &str, words: &[&dyn AsRef<OsStr>]) -> &mut Self {
        self.script.extend(line.as_bytes());
        for word in words {
            self.script.push(b' ');
            self.script.extend(quote(word.as_ref().as_bytes()));
        }
        self.script.push(b'\n');
        self
    }

    pub fn file(&mut self, name: &str, bytes: impl Into<Vec<u8>>) -> &mut Self {
        self.files.push((name.to_owned(), 0o644, bytes.into()));
        self
    }

    /// A file of paths, each ended by NUL.
    pub fn list<T: AsRef<Path>>(&mut self, name: &str, paths: impl IntoIterator<Item = T>) -> &mut Self {
        let ended = |path: T| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat();
        self.file(name, paths.into_iter().flat_map(ended).collect::<Vec<_>>())
    }

    /// Calls `function` with a new file that holds `bytes`, and the `path` that it is meant for.
    pub fn put(&mut self, function: &str, path: &Path, mode: u32, bytes: Vec<u8>) -> &mut Self {
        let name = format!("file-{}", self.files.len());
        self.files.push((name.clone(), mode, bytes));
        self.call(&format!("{function} \"$in/{name}\""), &[&path])
    }

    /// The archive and its length. The script is last, so none runs from an archive that was cut short.
    pub fn seal(self) -> io::Result<(u64, Box<dyn AsyncRead + Send + Unpin>)> {
        if self.is_bare {
            return Ok((self.script.len() as u64, Box::new(io::Cursor::new(self.script))));
        }
        let mut rest = tar::Builder::new(Vec::new());
        for (name, mode, bytes) in self.files.into_iter().chain([("script".to_owned(), 0o600, self.script)]) {
            rest.append(&header(&name, mode, bytes.len() as u64)?, &bytes[..])?;
        }
        let rest = rest.into_inner()?;
        let mut length = rest.len() as u64;
        let first: Box<dyn AsyncRead + Send + Unpin> = match self.pack {
            None => Box::new(tokio::io::empty()),
            Some(mut pack) => {
                pack.rewind()?;
                let size = pack.metadata()?.len();
                let padding = tokio::io::repeat(0).take(size.next_multiple_of(BLOCK) - size);
                length += BLOCK + size.next_multiple_of(BLOCK);
                let header = io::Cursor::new(header(PACK, 0o600, size)?.as_bytes().to_vec());
                Box::new(AsyncReadExt::chain(header, tokio::fs::File::from_std(pack)).chain(padding))
            }
        };
        Ok((length, Box::new(first.chain(io::Cursor::new(rest)))))
    }
}

/// The files that a script left in `$out`. Nothing in them is trusted.
#[derive(Default)]
pub struct Reply {
    files: HashMap<String, Vec<u8>>,
    pub pack: Option<File>,
}

impl Reply {
    /// A pack goes to a nameless file in `folder`.
    pub fn read(mut archive: File, folder: &Path) -> Result<Self> {
        archive.rewind()?;
        let (mut reply, mut held) = (Self::default(), 0u64);
        for entry in tar::Archive::new(archive).entries()?.raw(true) {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            if !entry.header().entry_type().is_file() {
                continue;
            } else if name == PACK {
                let pack = reply.pack.insert(tempfile::tempfile_in(folder)?);
                io::copy(&mut entry, pack)?;
                pack.rewind()?;
            } else {
                held = held.saturating_add(entry.size()).saturating_add(BLOCK);
                ensure!(
                    held <= MAX_IN_MEMORY,
                    "the worktree has too many files to list; name big folders in setup.keep"
                );
                entry.read_to_end(reply.files.entry(name).or_default())?;
            }
        }
        Ok(reply)
    }

    pub fn take(&mut self, name: &str) -> Option<Vec<u8>> {
        self.files.remove(name)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.files.get(name).map(|bytes| super::said(bytes))
    }

    pub fn id(&self, name: &str) -> Result<Oid> {
        self.text(name).and_then(|hex| hex.parse().ok()).context("the pod named no commit")
    }

    /// A list of paths, less any that would leave the worktree. A folder's may end in `/`.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let listed = self.files.get(name).into_iter().flat_map(|bytes| bytes.split(|byte| *byte == 0));
        let listed = listed.map(|path| path.strip_prefix(b"./").unwrap_or(path));
        let paths = listed.filter(|path| !path.is_empty()).map(|path| PathBuf::from(OsStr::from_bytes(path)));
        paths.filter(|path| path.components().all(|part| matches!(part, Component::Normal(_)))).collect()
    }
}
