//! The checks that passed, so that none runs twice on one tree.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use super::Store;
use crate::files;
use crate::sync::lock;

/// Older keys are dropped when the cache is loaded.
const MAX_KEYS: usize = 20_000;

/// The keys are digests. A lost key only means that a check runs again, so the file is never synced.
pub struct CheckCache {
    file: PathBuf,
    keys: Mutex<HashSet<String>>,
}

impl CheckCache {
    pub fn load(store: &Store) -> io::Result<Self> {
        let file = store.file("passes");
        let bytes = files::if_exists(fs::read(&file))?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let all: Vec<&str> = text.lines().collect();
        let newest = &all[all.len().saturating_sub(MAX_KEYS)..];
        if newest.len() < all.len() {
            files::write_atomically(&file, (newest.join("\n") + "\n").as_bytes())?;
        }
        Ok(Self { file, keys: Mutex::new(newest.iter().map(|key| (*key).to_owned()).collect()) })
    }

    pub fn contains(&self, key: &str) -> bool {
        lock(&self.keys).contains(key)
    }

    pub fn add(&self, key: &str) -> io::Result<()> {
        lock(&self.keys).insert(key.to_owned());
        OpenOptions::new().append(true).create(true).open(&self.file)?.write_all(format!("{key}\n").as_bytes())
    }
}
