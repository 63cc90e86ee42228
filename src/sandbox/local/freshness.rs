//! Makes each container prove that it sees the slot as it is now.
//!
//! An engine in a virtual machine, such as Docker Desktop, caches the folders that it shares, and has been seen to
//! show a new container their old state. A check would then pass on the wrong tree. So ralphd writes a new token
//! into each folder after its last change, and the command starts only once the container reads that token.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::config::Mount;
use crate::error::Unavailable;
use crate::files;
use crate::process::{CommandSpec, Exit};

const TOKEN_FILE: &str = ".ralphd-step";
/// The exit code of `freshness.sh` if it does not see the token.
const STALE: i32 = 113;

pub struct FreshnessCheck {
    /// The container removes this token before its command starts, so that the command does not see it.
    token_in_worktree: PathBuf,
}

impl FreshnessCheck {
    /// Writes the token into `folders`, of which the first is the worktree, and makes `command` look for it.
    pub fn add_to(command: &mut CommandSpec, folders: [&Mount; 3], missing_program: String) -> Result<Self> {
        let token = format!("{:016x}", fastrand::u64(..));
        let mut argv = ["sh", "-c", include_str!("freshness.sh"), "sh", &token].map(String::from).to_vec();
        argv.push(missing_program);
        for folder in folders {
            files::write_untrusted(&folder.host, Path::new(TOKEN_FILE), format!("{token}\n").as_bytes())?;
            // The container's user may be another one, and the umask may be strict.
            fs::set_permissions(folder.host.join(TOKEN_FILE), Permissions::from_mode(0o644))?;
            argv.push(folder.container.join(TOKEN_FILE).to_string_lossy().into_owned());
        }
        command.argv.splice(..0, argv);
        Ok(Self { token_in_worktree: folders[0].host.join(TOKEN_FILE) })
    }

    /// Fails if the command never started, because its container saw old files.
    pub fn finish(self, exit: Exit) -> Result<()> {
        let was_left = files::inode(&self.token_in_worktree).is_some();
        files::remove_any(&self.token_in_worktree)?;
        if was_left && exit.code == STALE {
            bail!(Unavailable::with_hint(
                "containers see an outdated copy of the slot's files",
                "restart the engine, or choose another kind of file sharing in its settings",
            ));
        }
        Ok(())
    }
}

/// Removes the token of a container that never started, so that it is not taken for the agent's work.
pub fn remove_token(worktree: &Path) -> Result<()> {
    Ok(files::remove_any(&worktree.join(TOKEN_FILE))?)
}
