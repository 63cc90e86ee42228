//! The first container of an image. It shows which settings the engine refuses, and what the image holds.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::{Docker, accounts};
use crate::error::Unavailable;
use crate::process::CommandSpec;
use crate::sandbox::runner::{RunLocation, Runner, run_for_output};
use crate::{files, text};

/// With the pid added, this is a slot that no job and no other ralphd uses.
const TRIAL_SLOT: usize = 1_000_000;

/// Prints `/etc/passwd`, a separator and `/etc/group`, with nothing but the shell.
const PRINT_ACCOUNTS: &str = r#"show() { while IFS= read -r line; do printf '%s\n' "$line"; done <"$1"; }
{ show /etc/passwd; echo ==; show /etc/group; } 2>/dev/null"#;

impl Docker {
    /// Adapts the containers to this engine and this image. The files that they need are kept in `folder`.
    pub(in crate::sandbox) async fn adapt(&mut self, folder: &Path) -> Result<()> {
        let (uid, gid) = self.template.user.ids();
        let stem = folder.join(&text::digest([self.identity(), format!("{uid}:{gid}")])[..16]);
        let passwd_file = stem.with_extension("passwd");
        let group_file = stem.with_extension("group");
        // What a rootless engine refuses depends on the machine, so it is tried at each start.
        if !passwd_file.exists() || self.engine.is_rootless() {
            let output = self.print_accounts().await?;
            // An image without a shell prints nothing, and the probe then says what it lacks.
            let Some((passwd, group)) = output.split_once("==\n") else { return Ok(()) };
            write_once(&group_file, &accounts::group(group, gid))?;
            write_once(&passwd_file, &accounts::passwd(passwd, uid, gid))?;
        }
        self.template.add_file(&passwd_file, Path::new("/etc/passwd"));
        self.template.add_file(&group_file, Path::new("/etc/group"));
        Ok(())
    }

    async fn print_accounts(&mut self) -> Result<String, Unavailable> {
        let slot = TRIAL_SLOT + std::process::id() as usize;
        let location = RunLocation { slot, directory: "/".into(), mounts: Vec::new() };
        loop {
            let command = CommandSpec::offline(&["sh", "-c", PRINT_ACCOUNTS]);
            match run_for_output(&*self, &location, command).await {
                Ok((_, output)) => return Ok(output),
                Err(refusal) => {
                    let can_try_again = self.template.relax(&refusal.to_string());
                    if !can_try_again {
                        return Err(refusal);
                    }
                }
            }
        }
    }
}

/// A mounted file is never replaced, because some engines would go on showing the old one.
fn write_once(path: &Path, contents: &str) -> Result<()> {
    if !path.exists() {
        files::write_durably(path, contents.as_bytes())?;
        fs::set_permissions(path, Permissions::from_mode(0o644))?;
    }
    Ok(())
}
