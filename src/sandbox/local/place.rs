//! What a container sees of the host, and who owns it.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Local;
use super::slot::Slot;
use crate::config::Mount;
use crate::process::CommandSpec;
use crate::sandbox::runner::{CONTAINER_HOME, RunLocation};
use crate::{files, text};

/// Not under `/tmp`, where Codex refuses to put its helper programs.
pub const CONTAINER_AGENT_DIR: &str = "/run/ralph-agent";

pub fn same_path(path: &Path, read_only: bool) -> Mount {
    Mount { host: path.to_owned(), container: path.to_owned(), read_only }
}

fn writable(host: PathBuf, container: impl Into<PathBuf>) -> Mount {
    Mount { host, container: container.into(), read_only: false }
}

/// Hands a folder to the container's user, where that is not us. `skip` spares folders that are theirs.
pub fn give_away(path: &Path, owner: Option<(u32, u32)>, skip: &dyn Fn(&Path) -> bool) -> io::Result<()> {
    let Some((uid, gid)) = owner else { return Ok(()) };
    let meta = fs::symlink_metadata(path)?;
    if meta.uid() != uid {
        lchown(path, Some(uid), Some(gid))?;
    } else if meta.is_dir() && skip(path) {
        return Ok(());
    }
    if meta.is_dir() {
        for item in fs::read_dir(path)? {
            give_away(&item?.path(), owner, skip)?;
        }
    }
    Ok(())
}

impl Local {
    /// The object stores, read-only, and a way through to them.
    pub(super) fn repository_mounts(&self) -> Result<Vec<Mount>> {
        let mut mounts: Vec<Mount> = self.repo.object_stores().iter().map(|store| same_path(store, true)).collect();
        // Images close /root to other users, so an empty folder that all can enter goes over it.
        if self.layout.root().starts_with("/root") || self.repo.common_dir().starts_with("/root") {
            let cover = self.layout.state().join("cover");
            fs::create_dir_all(&cover)?;
            fs::set_permissions(&cover, fs::Permissions::from_mode(0o755))?;
            mounts.push(writable(cover, "/root"));
        }
        Ok(mounts)
    }
}

impl Slot {
    /// Readies the folders for one command, and completes its environment.
    pub(super) fn place(&self, process: &mut CommandSpec, for_agent: bool) -> Result<RunLocation> {
        let directory = self.worktree.dir().to_owned();
        if !self.local.runner.is_isolated() {
            self.worktree.link_to(&self.private_git())?;
            return Ok(RunLocation { slot: self.number, directory, mounts: Vec::new() });
        }
        process.env.push(("HOME".to_owned(), CONTAINER_HOME.to_owned()));
        let mut mounts = self.local.repository_mounts()?;
        mounts.push(same_path(&directory, false));
        mounts.push(writable(self.private_git(), self.worktree.admin_dir()));
        mounts.push(writable(self.furnish_home()?, CONTAINER_HOME));
        if for_agent {
            mounts.push(writable(self.agent_state(), CONTAINER_AGENT_DIR));
        }
        for cache in &self.config.container.caches {
            mounts.push(self.cache_mount(cache)?);
        }
        for mount in &self.config.container.mounts {
            mounts.push(mount.resolve(self.local.layout.root())?);
        }
        for mount in &mounts {
            self.make_room_in_home(mount)?;
        }
        give_away(&self.private_git(), self.local.runner.owner(), &|_| false)?;
        Ok(RunLocation { slot: self.number, directory, mounts })
    }

    /// Files are copied in: one that is mounted leaves its folder owned by root.
    fn furnish_home(&self) -> Result<PathBuf> {
        let (home, identity) = (self.home(), &self.local.identity);
        fs::create_dir_all(&home)?;
        if fs::symlink_metadata(home.join(".gitconfig")).is_err() {
            let config = crate::sandbox::home_git_config(identity);
            files::write_untrusted(&home, Path::new(".gitconfig"), config.as_bytes())?;
        }
        if let Some(npmrc) = std::env::home_dir().and_then(|dir| fs::read(dir.join(".npmrc")).ok()) {
            files::write_untrusted(&home, Path::new(".npmrc"), &npmrc)?;
            fs::set_permissions(home.join(".npmrc"), fs::Permissions::from_mode(0o400))?;
        }
        give_away(&home, self.local.runner.owner(), &|folder| folder != home)?;
        Ok(home)
    }

    fn cache_mount(&self, cache: &str) -> Result<Mount> {
        let shared = self.local.layout.state().join("caches").join(&text::digest([cache])[..12]);
        fs::create_dir_all(&shared)?;
        give_away(&shared, self.local.runner.owner(), &|_| true)?;
        Ok(writable(
            shared,
            cache.strip_prefix("~/").map_or_else(|| cache.into(), |rest| Path::new(CONTAINER_HOME).join(rest)),
        ))
    }

    /// The engine would make the folders above a mount as root, and follow an agent's link.
    fn make_room_in_home(&self, mount: &Mount) -> Result<()> {
        let Ok(inside) = mount.container.strip_prefix(CONTAINER_HOME) else { return Ok(()) };
        if mount.host.is_dir() {
            files::make_plain_folder(&self.home(), inside)?;
        } else {
            files::write_untrusted(&self.home(), inside, b"")?;
        }
        for folder in inside.ancestors() {
            give_away(&self.home().join(folder), self.local.runner.owner(), &|_| true)?;
        }
        Ok(())
    }
}
