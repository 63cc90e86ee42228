//! The queued PRDs as last read, so that a rescan parses only what changed.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Entry, Queue};
use crate::prd::{Prd, PrdError};

/// Changes whenever a file does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(Option<(u64, u64, i64, i64)>);

impl Fingerprint {
    pub fn of(path: &Path) -> Self {
        Self(fs::metadata(path).ok().map(|meta| (meta.ino(), meta.size(), meta.ctime(), meta.ctime_nsec())))
    }
}

#[derive(Clone)]
pub struct Reading {
    pub prd: Result<Arc<Prd>, Arc<PrdError>>,
    fingerprint: Fingerprint,
    first_seen: Instant,
    age_then: Duration,
}

impl Reading {
    /// How long nobody has written to the file.
    pub fn age(&self) -> Duration {
        self.age_then + self.first_seen.elapsed()
    }
}

#[derive(Default)]
pub struct PrdCache(HashMap<String, Reading>);

impl PrdCache {
    pub fn read(&mut self, queue: &Queue, entry: &Entry) -> Reading {
        let path = queue.path(entry);
        let fingerprint = Fingerprint::of(&path);
        let is_current = |reading: &&Reading| {
            reading.fingerprint == fingerprint && !reading.prd.as_ref().is_err_and(|error| error.is_io())
        };
        if let Some(reading) = self.0.get(&entry.file_name).filter(is_current) {
            return reading.clone();
        }
        let prd = Prd::read(&path).map(Arc::new).map_err(Arc::new);
        let age_then = fs::metadata(&path)
            .and_then(|meta| meta.modified())
            .ok()
            .and_then(|time| time.elapsed().ok())
            .unwrap_or_default();
        let reading = Reading { prd, fingerprint, first_seen: Instant::now(), age_then };
        self.0.insert(entry.file_name.clone(), reading.clone());
        reading
    }

    pub fn retain(&mut self, entries: &[Entry]) {
        let present: HashSet<&String> = entries.iter().map(|entry| &entry.file_name).collect();
        self.0.retain(|name, _| present.contains(name));
    }
}
