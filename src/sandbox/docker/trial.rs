//! Adapts the containers to an engine and an image. A first container shows which settings the engine refuses, and
//! what the image holds.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;

use super::{Docker, accounts};
use crate::error::Unavailable;
use crate::process::{CommandSpec, Exit};
use crate::sandbox::runner::{RunLocation, Runner, run_for_output};
use crate::{files, text};

/// With the pid added, this is a slot that no job and no other ralphd uses.
const TRIAL_SLOT: usize = 1_000_000;

/// Prints the fields of [`ImageFacts`] with nothing but the shell.
const DESCRIBE_IMAGE: &str = r#"show() { while IFS= read -r line; do printf '%s\n' "$line"; done <"$1"; echo ==; }
{ show /etc/passwd; show /etc/group; printf '%s\n==\n' "$PATH"
command -v claude; command -v codex; command -v node; } 2>/dev/null"#;

pub struct ImageFacts {
    passwd: String,
    group: String,
    pub path: String,
    /// A line with the path of each program that the default image could stand in for.
    programs: String,
}

impl ImageFacts {
    /// An image without a shell prints nothing. The probe then says what it lacks.
    fn parse(output: &str) -> Option<Self> {
        let mut parts = output.split("==\n").map(String::from);
        Some(Self {
            passwd: parts.next()?,
            group: parts.next()?,
            path: parts.next()?.trim().to_owned(),
            programs: parts.next()?,
        })
    }

    pub fn has_program(&self, name: &str) -> bool {
        self.programs.lines().any(|path| path.rsplit('/').next() == Some(name))
    }
}

impl Docker {
    /// Gives up what the engine refuses, and gives the containers' user a name. The files for that stay in `folder`.
    pub(in crate::sandbox) async fn adapt(&mut self, folder: &Path) -> Result<Option<ImageFacts>> {
        let (uid, gid) = self.template.user.ids();
        let stem =
            folder.join(&text::digest([self.identity(), format!("{uid}:{gid}"), DESCRIBE_IMAGE.to_owned()])[..16]);
        let saved_output = stem.with_extension("txt");
        let output = match fs::read_to_string(&saved_output) {
            // What a rootless engine refuses depends on the machine, so it is tried at each start.
            Ok(output) if !self.engine.is_rootless() => output,
            _ => self.run_trial(&["sh", "-c", DESCRIBE_IMAGE]).await?.1,
        };
        let Some(facts) = ImageFacts::parse(&output) else { return Ok(None) };
        write_once(&saved_output, &output)?;
        for (name, contents) in
            [("passwd", accounts::passwd(&facts.passwd, uid, gid)), ("group", accounts::group(&facts.group, gid))]
        {
            let file = stem.with_extension(name);
            write_once(&file, &contents)?;
            self.template.add_file(&file, &Path::new("/etc").join(name));
        }
        Ok(Some(facts))
    }

    pub(super) async fn run_trial(&mut self, argv: &[&str]) -> Result<(Exit, String), Unavailable> {
        let slot = TRIAL_SLOT + std::process::id() as usize;
        let location = RunLocation { slot, directory: "/".into(), mounts: Vec::new() };
        loop {
            let result = run_for_output(&*self, &location, CommandSpec::offline(argv)).await;
            let Err(refusal) = &result else { return result };
            let can_try_again = self.template.relax(&refusal.to_string());
            if !can_try_again {
                return result;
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
