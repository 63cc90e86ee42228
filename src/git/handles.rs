//! Open repositories, kept for a moment: opening one and warming its cache costs more than most reads.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use git2::Repository;

use crate::sync::lock;

/// A handle never rereads `shallow`, and its cache only grows, so none is used for long.
const LIFETIME: Duration = Duration::from_secs(2);
const MAX_KEPT: usize = 4;

#[derive(Default)]
pub struct Handles(Mutex<Vec<(Instant, Repository)>>);

impl Handles {
    pub fn lend<T>(&self, git_dir: &Path, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        let kept = std::iter::from_fn(|| lock(&self.0).pop()).find(|(opened, _)| opened.elapsed() < LIFETIME);
        let (opened, repo) = kept.map_or_else(|| Repository::open(git_dir).map(|repo| (Instant::now(), repo)), Ok)?;
        let result = work(&repo);
        let mut kept = lock(&self.0);
        if kept.len() < MAX_KEPT {
            kept.push((opened, repo));
        }
        result
    }
}

impl fmt::Debug for Handles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Handles")
    }
}
