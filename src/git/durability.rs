//! Makes sure that a ref never names an object which a power cut or `git gc` has taken away.
//!
//! ralphd syncs each object as it writes it. That is not enough for the target, because a landing also builds on
//! the user's last commits, and by default their git syncs no loose object.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;
use std::sync::Once;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use git2::ObjectType;
use nix::sys::signal::kill;
use nix::unistd::Pid;

use super::{Oid, Repo};
use crate::files;
use crate::process::bounded::Bounds;
use crate::sync::blocking;

/// The system has written an older file to the disk by itself.
const MAX_UNSYNCED_AGE: Duration = Duration::from_secs(10 * 60);
/// No commit of ralphd's waits longer than this for a ref. A gate's commit waits for the checks.
const MAX_UNNAMED_AGE: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_REMEMBERED: usize = 100_000;
const MAX_GC_WAIT: Duration = Duration::from_secs(10 * 60);

/// Makes libgit2 sync the objects and refs that it writes.
pub(super) fn sync_libgit2_writes() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        libgit2_sys::init();
        // SAFETY: this option takes one int, and only sets a flag. git2 has no wrapper for it.
        unsafe { libgit2_sys::git_libgit2_opts(libgit2_sys::GIT_OPT_ENABLE_FSYNC_GITDIR.cast_signed(), 1) };
    });
}

/// The objects that are known to be on the disk, with all that they refer to.
#[derive(Default)]
pub struct SyncedObjects(HashSet<git2::Oid>);

impl SyncedObjects {
    /// Syncs every recent object that `commit` needs. Returns `false` if one is missing.
    pub fn sync(&mut self, repo: &Repo, commit: Oid) -> Result<bool> {
        let Some(recent) = self.find_recent(repo, commit)? else { return Ok(false) };
        let paths: Vec<PathBuf> = recent.iter().map(|id| loose_path(repo, *id)).collect();
        files::sync_files(&paths)?;
        if self.0.len() > MAX_REMEMBERED {
            self.0.clear();
        }
        self.0.extend(recent);
        Ok(true)
    }

    /// The search stops at an object that is packed or old, because all that it refers to was written before it.
    fn find_recent(&self, repo: &Repo, commit: Oid) -> Result<Option<HashSet<git2::Oid>>> {
        repo.with(|git| {
            let store = git.odb()?;
            let mut recent = HashSet::new();
            let mut pending = vec![(commit.0, Some(ObjectType::Commit))];
            while let Some((id, kind)) = pending.pop() {
                if self.0.contains(&id) || recent.contains(&id) {
                    continue;
                }
                let Some(metadata) = files::if_exists(fs::metadata(loose_path(repo, id)))? else {
                    if store.exists(id) {
                        continue;
                    }
                    return Ok(None);
                };
                if metadata.modified()?.elapsed().is_ok_and(|age| age > MAX_UNSYNCED_AGE) {
                    continue;
                }
                recent.insert(id);
                if kind == Some(ObjectType::Commit) {
                    let commit = git.find_commit(id)?;
                    pending.extend(commit.parent_ids().map(|parent| (parent, kind)));
                    pending.push((commit.tree_id(), Some(ObjectType::Tree)));
                } else if kind == Some(ObjectType::Tree) {
                    let tree = git.find_tree(id)?;
                    // A commit in a tree belongs to a submodule.
                    let entries = tree.iter().filter(|entry| entry.kind() != Some(ObjectType::Commit));
                    pending.extend(entries.map(|entry| (entry.id(), entry.kind())));
                }
            }
            Ok(Some(recent))
        })
    }
}

fn loose_path(repo: &Repo, id: git2::Oid) -> PathBuf {
    let name = id.to_string();
    repo.common.join("objects").join(&name[..2]).join(&name[2..])
}

/// Waits while the user's `git gc` runs. With `--prune=now` it deletes even the objects that are written meanwhile.
pub fn wait_for_gc(repo: &Repo) {
    let is_running = || {
        let lock = fs::read_to_string(repo.common.join("gc.pid")).unwrap_or_default();
        let pid = lock.split(' ').next().and_then(|pid| pid.parse().ok()).filter(|pid| *pid > 0);
        pid.is_some_and(|pid| kill(Pid::from_raw(pid), None).is_ok())
    };
    // A killed gc leaves its file, and another process may have that pid by now.
    let age = fs::metadata(repo.common.join("gc.pid")).and_then(|metadata| metadata.modified());
    let Ok(Ok(age)) = age.map(|modified| modified.elapsed()) else { return };
    let began = Instant::now();
    while is_running() && age + began.elapsed() < MAX_GC_WAIT && !Bounds::current().is_cancelled() {
        blocking(|| std::thread::sleep(Duration::from_millis(50)));
    }
}

/// Whether all objects of `commit` beyond `base` have outlived the user's `git gc`. A ref must name `commit` already:
/// a gc that starts later then keeps them, and one that started earlier is waited for.
pub fn has_outlived_gc(repo: &Repo, commit: Oid, base: Oid) -> Result<bool> {
    wait_for_gc(repo);
    if !was_collected_since(repo, SystemTime::now() - MAX_UNNAMED_AGE) {
        return Ok(true);
    }
    let walk = repo.git().args(["rev-list", "--objects", "--quiet", &commit.to_string(), &format!("^{base}")]);
    Ok(walk.output()?.status.success())
}

/// Whether `git gc` or a repack has run since `time`. It may have deleted objects that no ref named yet.
pub fn was_collected_since(repo: &Repo, time: SystemTime) -> bool {
    let changed = fs::metadata(repo.common.join("objects/pack")).and_then(|metadata| metadata.modified());
    changed.is_ok_and(|changed| changed >= time) || repo.common.join("gc.pid").exists()
}
