//! Finds the files that a kill or a power cut has left half written.

use std::path::PathBuf;

use anyhow::Result;

use super::{Oid, Repo};

/// A file reaches the disk in blocks of this size.
const BLOCK_SIZE: usize = 4096;

/// The files that look half written in `to`, and are new or have other content in `from`.
pub fn half_written_files(repo: &Repo, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for path in repo.changed_paths(from, to)? {
        let Some(file) = repo.read_file(to, &path)? else { continue };
        let earlier = repo.read_file(from, &path)?.unwrap_or_default();
        if looks_half_written(&file, &earlier) {
            found.push(path);
        }
    }
    Ok(found)
}

/// Such a file is empty, stops at the end of a block, or has NUL bytes in place of its end.
fn looks_half_written(file: &[u8], earlier: &[u8]) -> bool {
    let Some(last) = file.iter().rposition(|byte| *byte != 0) else { return true };
    let is_beginning = file != earlier && earlier.starts_with(&file[..=last]);
    if file.ends_with(&[0]) {
        let was_text = !earlier.is_empty() && !earlier.contains(&0);
        return was_text || is_beginning;
    }
    is_beginning && file.len().is_multiple_of(BLOCK_SIZE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_end_is_found() {
        assert!(looks_half_written(b"", b"text"));
        assert!(looks_half_written(b"\0\0", b""));
        assert!(looks_half_written(b"other\0\0", b"text"));
        assert!(looks_half_written(b"\0binary\0\0", b"\0binary12"));
        assert!(looks_half_written(&[b'a'; BLOCK_SIZE], &[b'a'; BLOCK_SIZE + 1]));
    }

    #[test]
    fn an_ordinary_edit_is_whole() {
        assert!(!looks_half_written(b"one\n", b"one\ntwo\n"));
        assert!(!looks_half_written(b"new archive\0\0", b""));
        assert!(!looks_half_written(b"new archive\0\0", b"old archive\0\0"));
    }
}
