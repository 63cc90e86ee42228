//! Finds the files that a kill or a power cut has left half written.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{Oid, Repo};

/// A file reaches the disk in blocks of this size.
const BLOCK_SIZE: u64 = 4096;

/// The files that look half written in `to`, and are new or have other content in `from`.
pub fn half_written_files(repo: &Repo, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in repo.changed_paths(from, to)? {
        if repo.file_size(to, &path)?.is_none() {
            continue;
        }
        let summarize = |commit, limit| repo.stream_file(commit, &path, |content| Summary::of(content.take(limit)));
        if looks_half_written(|limit| summarize(to, limit), |limit| summarize(from, limit))? {
            found.push(path);
        }
    }
    Ok(found)
}

/// What is known of a file, or of its beginning, without keeping it in memory.
#[derive(Default, PartialEq)]
struct Summary {
    length: u64,
    /// The length without the NUL bytes at the end.
    written: u64,
    has_nul: bool,
    digest: [u8; 32],
}

impl Summary {
    fn of(mut content: impl BufRead) -> io::Result<Self> {
        let (mut summary, mut hasher) = (Self::default(), Sha256::new());
        loop {
            let bytes = content.fill_buf()?;
            let count = bytes.len();
            if count == 0 {
                return Ok(Self { digest: hasher.finalize().into(), ..summary });
            }
            if let Some(last) = bytes.iter().rposition(|byte| *byte != 0) {
                summary.written = summary.length + last as u64 + 1;
            }
            summary.length += count as u64;
            summary.has_nul |= bytes.contains(&0);
            hasher.update(bytes);
            content.consume(count);
        }
    }
}

/// Such a file is empty, stops at the end of a block, or has NUL bytes in place of its end. The arguments summarize
/// so many bytes of the file and of its earlier version.
fn looks_half_written(file: impl Fn(u64) -> Result<Summary>, earlier: impl Fn(u64) -> Result<Summary>) -> Result<bool> {
    let new = file(u64::MAX)?;
    if new.written == 0 {
        return Ok(true);
    }
    let ends_with_nul = new.written < new.length;
    if !ends_with_nul && !new.length.is_multiple_of(BLOCK_SIZE) {
        return Ok(false);
    }
    let old = earlier(u64::MAX)?;
    let was_text = old.length > 0 && !old.has_nul;
    Ok((ends_with_nul && was_text) || (new != old && file(new.written)? == earlier(new.written)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn looks_half_written(file: &[u8], earlier: &[u8]) -> bool {
        let summarize = |bytes: &[u8], limit| Ok(Summary::of(bytes.take(limit))?);
        super::looks_half_written(|limit| summarize(file, limit), |limit| summarize(earlier, limit)).unwrap()
    }

    #[test]
    fn a_lost_end_is_found() {
        assert!(looks_half_written(b"", b"text"));
        assert!(looks_half_written(b"\0\0", b""));
        assert!(looks_half_written(b"other\0\0", b"text"));
        assert!(looks_half_written(b"\0binary\0\0", b"\0binary12"));
        assert!(looks_half_written(&[b'a'; 4096], &[b'a'; 4097]));
    }

    #[test]
    fn an_ordinary_edit_is_whole() {
        assert!(!looks_half_written(b"one\n", b"one\ntwo\n"));
        assert!(!looks_half_written(b"new archive\0\0", b""));
        assert!(!looks_half_written(b"new archive\0\0", b"old archive\0\0"));
    }
}
