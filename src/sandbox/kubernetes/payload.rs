//! What is sent to a pod and what comes back: a tar archive each way, on an exec's stdin and stdout.
//!
//! The API server logs an exec's arguments, so those hold no data apart from the archive's length.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::error::Problem;
use crate::git::Oid;

/// The size of a block in a tar archive.
const BLOCK: u64 = 512;
/// The name of the one file in an archive that does not have to fit in memory.
const PACK: &str = "pack";
/// The largest total size of the other files in a reply.
const MAX_IN_MEMORY: u64 = 512 << 20;

/// A shell script and its input files. The script finds the files in the folder `$in`.
#[derive(Default)]
pub struct Payload {
    script: Vec<u8>,
    files: Vec<InputFile>,
    pub pack: Option<File>,
    /// Whether only the script is sent, without an archive. That needs no disk space in the pod.
    pub is_script_only: bool,
}

struct InputFile {
    name: String,
    mode: u32,
    contents: Vec<u8>,
}

/// Quotes `word` for a POSIX shell.
pub fn quote(word: &[u8]) -> Vec<u8> {
    let quoter = shlex::bytes::Quoter::new().allow_nul(true);
    quoter.quote(word).expect("only a NUL that is not allowed is an error").into_owned()
}

fn header(name: &str, mode: u32, size: u64) -> io::Result<tar::Header> {
    let mut header = tar::Header::new_gnu();
    header.set_path(name)?;
    header.set_mode(mode);
    header.set_size(size);
    header.set_cksum();
    Ok(header)
}

impl Payload {
    /// Starts a script with the functions of `processes.sh` and `library`.
    pub fn new(library: &str) -> Self {
        Self { script: [include_str!("processes.sh"), library].concat().into_bytes(), ..Self::default() }
    }

    /// Adds a line of shell code. It must hold no text from outside ralphd.
    pub fn line(&mut self, line: &str) -> &mut Self {
        self.call(line, &[])
    }

    /// Adds a call of `function`, and quotes its `arguments`.
    pub fn call(&mut self, function: &str, arguments: &[&dyn AsRef<OsStr>]) -> &mut Self {
        self.script.extend(function.as_bytes());
        for argument in arguments {
            self.script.push(b' ');
            self.script.extend(quote(argument.as_ref().as_bytes()));
        }
        self.script.push(b'\n');
        self
    }

    pub fn file(&mut self, name: &str, contents: impl Into<Vec<u8>>) -> &mut Self {
        self.files.push(InputFile { name: name.to_owned(), mode: 0o644, contents: contents.into() });
        self
    }

    /// Adds a file that lists `paths`, with a NUL after each.
    pub fn list<T: AsRef<Path>>(&mut self, name: &str, paths: impl IntoIterator<Item = T>) -> &mut Self {
        let with_nul = |path: T| [path.as_ref().as_os_str().as_bytes(), b"\0"].concat();
        self.file(name, paths.into_iter().flat_map(with_nul).collect::<Vec<_>>())
    }

    /// Adds a file, and a call of `function` with that file and the `path` that it should be moved to.
    pub fn put(&mut self, function: &str, path: &Path, mode: u32, contents: Vec<u8>) -> &mut Self {
        let name = format!("file-{}", self.files.len());
        self.files.push(InputFile { name: name.clone(), mode, contents });
        self.call(&format!("{function} \"$in/{name}\""), &[&path])
    }

    /// Returns the archive's length and its bytes. The script comes last, so that it does not run if the archive
    /// is cut short.
    pub fn into_reader(self) -> io::Result<(u64, Box<dyn AsyncRead + Send + Unpin>)> {
        if self.is_script_only {
            return Ok((self.script.len() as u64, Box::new(io::Cursor::new(self.script))));
        }
        let mut rest = tar::Builder::new(Vec::new());
        let script = InputFile { name: "script".to_owned(), mode: 0o600, contents: self.script };
        for file in self.files.into_iter().chain([script]) {
            rest.append(&header(&file.name, file.mode, file.contents.len() as u64)?, &file.contents[..])?;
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

/// The files that a script left in the folder `$out`. An agent may have influenced them, so they are not trusted.
#[derive(Default)]
pub struct Reply {
    files: HashMap<String, Vec<u8>>,
    pub pack: Option<File>,
}

impl Reply {
    /// Unpacks `archive` into memory, except for the pack, which goes to a temporary file in `folder`.
    pub fn read(mut archive: File, folder: &Path) -> Result<Self> {
        archive.rewind()?;
        let mut reply = Self::default();
        let mut in_memory = 0u64;
        for entry in tar::Archive::new(archive).entries()?.raw(true) {
            let mut entry = entry?;
            let name = String::from_utf8_lossy(&entry.path_bytes()).trim_start_matches("./").to_owned();
            if !entry.header().entry_type().is_file() {
                continue;
            }
            if name == PACK {
                let pack = reply.pack.insert(tempfile::tempfile_in(folder)?);
                io::copy(&mut entry, pack)?;
                pack.rewind()?;
            } else {
                in_memory = in_memory.saturating_add(entry.size()).saturating_add(BLOCK);
                ensure!(
                    in_memory <= MAX_IN_MEMORY,
                    Problem::new("the worktree has too many files to list", "name big folders in setup.keep")
                );
                entry.read_to_end(reply.files.entry(name).or_default())?;
            }
        }
        Ok(reply)
    }

    /// A reply whose files are lists of paths. Each list is given with spaces between the paths.
    #[cfg(test)]
    pub fn of_lists(lists: &[(&str, &str)]) -> Self {
        let files = lists.iter().map(|(name, paths)| (name.to_string(), paths.replace(' ', "\0").into_bytes()));
        Self { files: files.collect(), pack: None }
    }

    pub fn has(&self, name: &str) -> bool {
        self.files.contains_key(name)
    }

    pub fn take(&mut self, name: &str) -> Option<Vec<u8>> {
        self.files.remove(name)
    }

    pub fn text(&self, name: &str) -> Option<String> {
        self.files.get(name).map(|bytes| super::short_text(bytes))
    }

    pub fn oid(&self, name: &str) -> Result<Oid> {
        self.text(name).and_then(|hex| hex.parse().ok()).context("the pod did not report a commit")
    }

    /// Reads a list of paths, and drops any that would lead out of the worktree. A folder's path may end in `/`.
    pub fn paths(&self, name: &str) -> Vec<PathBuf> {
        let listed = self.files.get(name).into_iter().flat_map(|bytes| bytes.split(|byte| *byte == 0));
        let listed = listed.map(|path| path.strip_prefix(b"./").unwrap_or(path));
        let paths = listed.filter(|path| !path.is_empty()).map(|path| PathBuf::from(OsStr::from_bytes(path)));
        paths.filter(|path| path.components().all(|part| matches!(part, Component::Normal(_)))).collect()
    }
}
