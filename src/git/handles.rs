//! A pool of open repositories. To open one and fill its cache costs more than most reads do.

use std::fmt;
use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use git2::Repository;

use crate::sync::lock;

/// A handle never reads the file `shallow` again, and its cache only grows, so none is used for long.
const MAX_AGE: Duration = Duration::from_secs(2);
const MAX_IDLE: usize = 4;

struct Handle {
    opened: Instant,
    repo: Repository,
}

#[derive(Default)]
pub struct HandlePool {
    idle: Mutex<Vec<Handle>>,
}

impl HandlePool {
    pub fn with<T>(&self, git_dir: &Path, work: impl FnOnce(&Repository) -> Result<T>) -> Result<T> {
        let handle = self.take_or_open(git_dir)?;
        let result = work(&handle.repo);
        let mut idle = lock(&self.idle);
        if idle.len() < MAX_IDLE {
            idle.push(handle);
        }
        result
    }

    fn take_or_open(&self, git_dir: &Path) -> Result<Handle> {
        loop {
            let idle = lock(&self.idle).pop();
            match idle {
                Some(handle) if handle.opened.elapsed() < MAX_AGE => return Ok(handle),
                Some(_expired) => {}
                None => return Ok(Handle { repo: Repository::open(git_dir)?, opened: Instant::now() }),
            }
        }
    }
}

impl fmt::Debug for HandlePool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("HandlePool")
    }
}
