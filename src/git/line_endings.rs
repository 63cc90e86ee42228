//! Finds the files that git itself rewrites.
//!
//! A file can be stored with CRLF while its attributes ask for LF. Git then takes the file for changed as soon as
//! it reads it, and `git add` stores it with LF, although nobody has edited it.

use std::path::PathBuf;

use anyhow::Result;

use super::{Oid, Repo, is_attributes_file};

/// Larger files are not compared.
pub const MAX_SIZE: u64 = 16 << 20;

pub fn has_crlf(content: &[u8]) -> bool {
    memchr::memmem::find(content, b"\r\n").is_some()
}

/// The files whose only change from one tree to another is that CRLF became LF. If the attributes changed too,
/// that is meant, and there are none.
pub fn normalized_files(repo: &Repo, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
    let paths = repo.changed_paths(from, to)?;
    if paths.iter().any(|path| is_attributes_file(path)) {
        return Ok(Vec::new());
    }
    let entries = repo.entries(from, &paths)?.into_iter().zip(repo.entries(to, &paths)?);
    let mut normalized = Vec::new();
    for (path, entries) in paths.into_iter().zip(entries) {
        if let (Some((old_mode, old)), Some((new_mode, new))) = entries
            && old_mode == new_mode
            && is_normalized(repo, old, new)?
        {
            normalized.push(path);
        }
    }
    Ok(normalized)
}

/// Whether the blob `new` is `old` with LF in place of CRLF.
pub(super) fn is_normalized(repo: &Repo, old: Oid, new: Oid) -> Result<bool> {
    repo.with(|repo| {
        let store = repo.odb()?;
        // The commit of a submodule has no header here.
        let size = |id: Oid| store.read_header(id.0).map_or(0, |(size, _)| size as u64);
        if size(new) == 0 || size(new) >= size(old) || size(old) > MAX_SIZE {
            return Ok(false);
        }
        let old = repo.find_blob(old.0)?;
        let new = repo.find_blob(new.0)?;
        let old = old.content();
        let kept = old.iter().enumerate().filter(|(index, _)| !old[*index..].starts_with(b"\r\n"));
        Ok(kept.map(|(_, byte)| byte).eq(new.content()))
    })
}
