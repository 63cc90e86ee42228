//! Which of the host's folders a container sees, and who owns them.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::LocalRuntime;
use super::folders::SlotFolders;
use super::freshness::FreshnessCheck;
use crate::config::{ContainerConfig, Mount};
use crate::git::lfs;
use crate::git::worktree::Worktree;
use crate::process::CommandSpec;
use crate::sandbox::runner::{CONTAINER_HOME, RunLocation};
use crate::sandbox::user_files::read_home_files;
use crate::{files, text};

/// The agent's own folder in a container. It is not under `/tmp`, where Codex refuses to put its helper
/// programs.
pub const CONTAINER_AGENT_DIR: &str = "/run/ralph-agent";

/// A mount that has the same path inside the container as on the host.
pub fn same_path_mount(path: &Path, read_only: bool) -> Mount {
    Mount { host: path.to_owned(), container: path.to_owned(), read_only }
}

fn writable_mount(host: PathBuf, container: impl Into<PathBuf>) -> Mount {
    Mount { host, container: container.into(), read_only: false }
}

/// Whether [`LocalRuntime::chown_tree`] enters a folder that already has the right owner. Such a folder
/// can hold very many files.
#[derive(Clone, Copy)]
pub enum Recurse<'a> {
    Always,
    SkipOwned,
    SkipOwnedIf(&'a dyn Fn(&Path) -> bool),
}

impl Recurse<'_> {
    fn skips(self, owned_folder: &Path) -> bool {
        match self {
            Self::Always => false,
            Self::SkipOwned => true,
            Self::SkipOwnedIf(condition) => condition(owned_folder),
        }
    }
}

impl LocalRuntime {
    /// Gives `path` and its contents to the container's user, if that is not ralphd's own user.
    pub(super) fn chown_tree(&self, path: &Path, recurse: Recurse<'_>) -> io::Result<()> {
        let Some((uid, gid)) = self.runner.owner() else { return Ok(()) };
        let metadata = fs::symlink_metadata(path)?;
        if metadata.uid() != uid {
            lchown(path, Some(uid), Some(gid))?;
        } else if metadata.is_dir() && recurse.skips(path) {
            return Ok(());
        }
        if metadata.is_dir() {
            for entry in fs::read_dir(path)? {
                self.chown_tree(&entry?.path(), recurse)?;
            }
        }
        Ok(())
    }

    /// The mounts that let a container read the repository's object stores.
    pub(super) fn repository_mounts(&self) -> Result<Vec<Mount>> {
        let stores = self.repo.object_stores();
        let mut mounts: Vec<Mount> =
            stores.iter().chain(&lfs::store(&self.repo)).map(|store| same_path_mount(store, true)).collect();
        // In most images only root can enter /root, so an empty folder that all can enter is mounted over it.
        if self.layout.root().starts_with("/root") || self.repo.common_dir().starts_with("/root") {
            let cover = self.layout.state().join("cover");
            fs::create_dir_all(&cover)?;
            fs::set_permissions(&cover, fs::Permissions::from_mode(0o755))?;
            mounts.push(writable_mount(cover, "/root"));
        }
        Ok(mounts)
    }
}

/// The folders that one slot's commands see.
pub(super) struct SlotMounts<'a> {
    pub runtime: &'a LocalRuntime,
    pub slot: usize,
    pub config: &'a ContainerConfig,
    pub worktree: &'a Worktree,
    pub folders: &'a SlotFolders,
}

impl SlotMounts<'_> {
    /// Prepares the folders for one command, and completes its environment.
    pub(super) fn prepare_location(&self, command: &mut CommandSpec, for_agent: bool) -> Result<RunLocation> {
        let directory = self.worktree.dir().to_owned();
        if !self.runtime.runner.is_isolated() {
            self.worktree.link_to(&self.folders.private_git)?;
            return Ok(RunLocation { slot: self.slot, directory, mounts: Vec::new() });
        }
        command.env.push(("HOME".to_owned(), CONTAINER_HOME.to_owned()));
        let mut mounts = self.runtime.repository_mounts()?;
        mounts.push(same_path_mount(&directory, false));
        mounts.push(writable_mount(self.folders.private_git.clone(), self.worktree.admin_dir()));
        mounts.push(writable_mount(self.prepare_home()?, CONTAINER_HOME));
        if for_agent {
            mounts.push(writable_mount(self.folders.agent.clone(), CONTAINER_AGENT_DIR));
        }
        for cache in &self.config.caches {
            mounts.push(self.cache_mount(cache)?);
        }
        for mount in &self.config.mounts {
            mounts.push(mount.resolve(self.runtime.layout.root())?);
        }
        for mount in &mounts {
            self.create_mount_point_in_home(mount)?;
        }
        self.runtime.chown_tree(&self.folders.private_git, Recurse::Always)?;
        Ok(RunLocation { slot: self.slot, directory, mounts })
    }

    /// Makes a command in a container first check that it sees the slot's current files.
    pub(super) fn add_freshness_check(
        &self,
        command: &mut CommandSpec,
        for_agent: bool,
    ) -> Result<Option<FreshnessCheck>> {
        let runner = &self.runtime.runner;
        if !runner.is_isolated() || command.invalid_reason().is_some() {
            return Ok(None);
        }
        let worktree = same_path_mount(self.worktree.dir(), false);
        let git = writable_mount(self.folders.private_git.clone(), self.worktree.admin_dir());
        let agent = writable_mount(self.folders.agent.clone(), CONTAINER_AGENT_DIR);
        let folders = [&worktree, &git, if for_agent { &agent } else { &git }];
        let missing_program = runner.explain_missing(command.program());
        FreshnessCheck::add_to(command, folders, missing_program).map(Some)
    }

    /// Writes the files of the home folder. They are not mounted, because the engine would make their
    /// folder as root.
    fn prepare_home(&self) -> Result<PathBuf> {
        let home = self.folders.home.clone();
        fs::create_dir_all(&home)?;
        for file in read_home_files(&self.runtime.identity) {
            let path = home.join(&file.name);
            if file.overwrites || fs::symlink_metadata(&path).is_err() {
                files::write_untrusted(&home, Path::new(&file.name), &file.contents)?;
                if let Some(mode) = file.mode {
                    fs::set_permissions(&path, fs::Permissions::from_mode(mode))?;
                }
            }
        }
        self.runtime.chown_tree(&home, Recurse::SkipOwnedIf(&|folder| folder != home))?;
        Ok(home)
    }

    fn cache_mount(&self, cache: &str) -> Result<Mount> {
        let on_host = self.runtime.layout.state().join("caches").join(&text::digest([cache])[..12]);
        fs::create_dir_all(&on_host)?;
        self.runtime.chown_tree(&on_host, Recurse::SkipOwned)?;
        let in_container = match cache.strip_prefix("~/") {
            Some(relative) => Path::new(CONTAINER_HOME).join(relative),
            None => cache.into(),
        };
        Ok(writable_mount(on_host, in_container))
    }

    /// Makes the mount point if it is in the home folder. The engine would make it as root, and would
    /// follow a link that an agent left there.
    fn create_mount_point_in_home(&self, mount: &Mount) -> Result<()> {
        let Ok(relative) = mount.container.strip_prefix(CONTAINER_HOME) else { return Ok(()) };
        if mount.host.is_dir() {
            files::make_plain_folder(&self.folders.home, relative)?;
        } else {
            files::write_untrusted(&self.folders.home, relative, b"")?;
        }
        for ancestor in relative.ancestors() {
            self.runtime.chown_tree(&self.folders.home.join(ancestor), Recurse::SkipOwned)?;
        }
        Ok(())
    }
}
