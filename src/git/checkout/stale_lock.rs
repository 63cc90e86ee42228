//! Removes the lock on `packed-refs` that a power cut leaves behind. While it exists, no ref can be deleted.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;

use super::{Checkout, live_git};
use crate::files;
use crate::git::Repo;
use crate::sync::blocking;

/// A program that changes refs without the git command holds the lock for less time than this.
const WATCH_TIME: Duration = Duration::from_secs(2);

/// Does nothing while a git command runs that may hold the lock.
pub fn remove_stale_refs_lock(repo: &Repo) -> Result<()> {
    let lock = repo.common.join("packed-refs.lock");
    let made_at = || fs::metadata(&lock).and_then(|metadata| metadata.modified()).ok();
    let Some(first_seen) = made_at() else { return Ok(()) };
    blocking(|| std::thread::sleep(WATCH_TIME));
    let checkouts = Checkout::list(repo)?;
    let mut folders: Vec<&Path> = checkouts.iter().map(|checkout| checkout.dir.as_path()).collect();
    folders.push(&repo.common);
    if !live_git::is_running_in(&folders) && made_at() == Some(first_seen) {
        // Git writes the new list to this file, and refuses to if it exists.
        files::remove_any(&repo.common.join("packed-refs.new"))?;
        files::remove_any(&lock)?;
    }
    Ok(())
}
