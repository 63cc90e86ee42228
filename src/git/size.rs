//! How many bytes a change adds.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::trees::GITLINK;
use super::{Oid, Repo};
use crate::text;

/// By how many bytes each file grows. Files that shrink or go are left out.
#[derive(Default)]
pub struct Growth(Vec<(PathBuf, u64)>);

impl Growth {
    /// The growth from one tree or commit to another. No file's content is read.
    pub fn between(repo: &Repo, from: Oid, to: Oid) -> Result<Self> {
        let paths = repo.changed_paths(from, to)?;
        let entries = repo.entries(from, &paths)?.into_iter().zip(repo.entries(to, &paths)?);
        repo.with(|repo| {
            let store = repo.odb()?;
            let size = |entry: Option<(u32, Oid)>| match entry {
                Some((mode, id)) if mode != GITLINK => store.read_header(id.0).map(|(size, _)| size as u64),
                _ => Ok(0),
            };
            let mut growth = Self::default();
            for (path, (old, new)) in paths.iter().zip(entries) {
                growth.add(path, size(new)?.saturating_sub(size(old)?));
            }
            Ok(growth)
        })
    }

    pub fn add(&mut self, path: &Path, bytes: u64) {
        if bytes > 0 {
            self.0.push((path.to_owned(), bytes));
        }
    }

    pub fn total(&self) -> u64 {
        self.0.iter().fold(0, |total, (_, bytes)| total.saturating_add(*bytes))
    }

    /// Fails if this is more than `limit`, which is the value of `limits.run_size`.
    pub fn check(&self, limit: u64) -> Result<()> {
        if let Some((path, bytes)) = self.0.iter().max_by_key(|(_, bytes)| *bytes)
            && self.total() > limit
        {
            bail!(
                "it adds {}, but limits.run_size allows only {}. The largest file is {}, with {}",
                text::size(self.total()),
                text::size(limit),
                path.display(),
                text::size(*bytes),
            );
        }
        Ok(())
    }
}
