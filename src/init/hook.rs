//! The pre-commit hook that runs `ralphd check`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::files;
use crate::git::Repo;
use crate::status::omissions::runs_our_checks;

const SCRIPT: &str = r#"#!/bin/sh
# Runs checks.fast of .ralph/config.toml. `git commit --no-verify` skips it.
if ! command -v ralphd >/dev/null; then
    echo "pre-commit: ralphd is not on PATH, so nothing is checked" >&2
    exit 0
fi
# Another worktree of this repository may have no config.
[ ! -e .ralph/config.toml ] || exec ralphd -C . check
"#;

pub enum Hook {
    Missing(PathBuf),
    Installed,
    /// The file is the user's own, or in a folder that a hook manager or other repositories use.
    UserOwned(PathBuf),
}

pub fn find(repo: &Repo) -> Result<Hook> {
    let path = repo.hook_file("pre-commit")?;
    let text = fs::read_to_string(&path).unwrap_or_default();
    Ok(if runs_our_checks(&text) {
        Hook::Installed
    } else if repo.setting("core.hookspath")?.is_some() || fs::symlink_metadata(&path).is_ok() {
        Hook::UserOwned(path)
    } else {
        Hook::Missing(path)
    })
}

pub fn install(path: &Path) -> Result<()> {
    files::create_durably(path, SCRIPT.as_bytes())
        .and_then(|()| fs::set_permissions(path, Permissions::from_mode(0o755)))
        .with_context(|| format!("cannot write {}", path.display()))
}
