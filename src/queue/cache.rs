//! The queued PRDs as last read, so that a rescan parses only what changed.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Entry, Queue};
use crate::prd::{Prd, PrdError};

/// A file's inode, size and change time, which differ after any change to the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(Option<(u64, u64, i64, i64)>);

impl Fingerprint {
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|meta| (meta.ino(), meta.size(), meta.ctime(), meta.ctime_nsec())))
    }
}

#[derive(Clone)]
pub struct CachedPrd {
    pub prd: Result<Arc<Prd>, Arc<PrdError>>,
    fingerprint: Fingerprint,
    read_at: Instant,
    age_when_read: Duration,
}

impl CachedPrd {
    /// The time since the last write to the file.
    pub fn age(&self) -> Duration {
        self.age_when_read + self.read_at.elapsed()
    }
}

/// The key is the file name.
#[derive(Default)]
pub struct PrdCache(HashMap<String, CachedPrd>);

impl PrdCache {
    pub fn read(&mut self, queue: &Queue, entry: &Entry) -> CachedPrd {
        let path = queue.path(entry);
        let fingerprint = Fingerprint::of(&path);
        // An I/O error says nothing about the file's content, so such a read is repeated.
        if let Some(cached) = self.0.get(&entry.file_name)
            && cached.fingerprint == fingerprint
            && !cached.prd.as_ref().is_err_and(|error| error.is_io())
        {
            return cached.clone();
        }
        let prd = Prd::read(&path).map(Arc::new).map_err(Arc::new);
        let modified = fs::metadata(&path).and_then(|meta| meta.modified()).ok();
        let age_when_read = modified.and_then(|time| time.elapsed().ok()).unwrap_or_default();
        let cached = CachedPrd { prd, fingerprint, read_at: Instant::now(), age_when_read };
        self.0.insert(entry.file_name.clone(), cached.clone());
        cached
    }

    /// Forgets every file that is not among `entries`.
    pub fn retain(&mut self, entries: &[Entry]) {
        let present: HashSet<&String> = entries.iter().map(|entry| &entry.file_name).collect();
        self.0.retain(|name, _| present.contains(name));
    }
}
