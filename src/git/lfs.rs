//! Git LFS for agents in containers. Git on the host turns pointers into files and back, from the user's own store.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::Repo;
use crate::files;

pub const FILTER: &str = "lfs";
/// The file in which a repository can name its LFS server.
pub const CONFIG_FILE: &str = ".lfsconfig";

/// An agent can write [`CONFIG_FILE`], so LFS on the host must never download for a slot. These settings win over it.
pub(super) const OFFLINE_SETTINGS: [&str; 2] = ["lfs.url=file:///dev/null", "lfs.skipdownloaderrors=true"];

/// The settings that `git lfs install` would make in a container.
pub(super) const CONTAINER_SETTINGS: [(&str, &str); 3] = [
    ("filter.lfs.clean", "git-lfs clean -- %f"),
    ("filter.lfs.smudge", "git-lfs smudge -- %f"),
    ("filter.lfs.process", "git-lfs filter-process"),
];

/// The folder of the user's LFS files, if there is one. In a container, LFS finds it beside the object store.
pub fn store(repo: &Repo) -> Option<PathBuf> {
    Some(repo.common.join("lfs/objects")).filter(|folder| folder.is_dir())
}

/// Copies the LFS files that an agent committed from its private repository. Each is stored under its own hash.
pub fn import_files(repo: &Repo, private_git: &Path) -> Result<()> {
    let relative = Path::new("lfs/objects");
    if !files::is_plain_below(private_git, &relative.join("any")) {
        return Ok(());
    }
    for (path, metadata) in files::all_files(&private_git.join(relative)) {
        let Ok(inside) = path.strip_prefix(private_git) else { continue };
        if repo.common.join(inside).exists() {
            continue;
        }
        let Some(bytes) = files::read_untrusted(private_git, inside, metadata.len() + 1) else { continue };
        let hash: String = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
        let stored = repo.common.join(relative).join(&hash[..2]).join(&hash[2..4]).join(&hash);
        if fs::symlink_metadata(&stored).is_err() {
            files::write_durably(&stored, &bytes)?;
        }
    }
    Ok(())
}
