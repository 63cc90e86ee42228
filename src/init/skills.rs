//! Installs a skill and commands with which an agent CLI can control ralphd.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};

use crate::{files, text};

const SKILL: &str = include_str!("../../config/skills/ralphd/SKILL.md");

macro_rules! commands {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../config/skills/commands/", $name, ".md")))),*]
    };
}

const COMMANDS: [(&str, &str); 4] = commands!["ralph-prd", "ralph-loop", "ralph-cancel", "ralph-help"];

/// Each file ends with this and a digest of its text, which shows whether the user has edited the file.
const FOOTER_PREFIX: &str =
    "\n<!-- Written by `ralphd skills install`, which leaves this file alone once it is edited: ";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum AgentCli {
    Claude,
    Codex,
    Opencode,
    Pi,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Project(&'a Path),
    /// The user's home folder, and so every project.
    User(&'a Path),
}

impl AgentCli {
    /// The folder that holds this CLI's settings.
    fn config_dir(self, scope: Scope<'_>) -> PathBuf {
        let from_env = |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
        match (self, scope) {
            (Self::Codex, Scope::Project(top) | Scope::User(top)) => top.join(".agents"),
            (Self::Claude, Scope::Project(root)) => root.join(".claude"),
            (Self::Opencode, Scope::Project(root)) => root.join(".opencode"),
            (Self::Pi, Scope::Project(root)) => root.join(".pi"),
            (Self::Claude, Scope::User(home)) => from_env("CLAUDE_CONFIG_DIR").unwrap_or_else(|| home.join(".claude")),
            (Self::Opencode, Scope::User(home)) => {
                from_env("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config")).join("opencode")
            }
            (Self::Pi, Scope::User(home)) => from_env("PI_CODING_AGENT_DIR").unwrap_or_else(|| home.join(".pi/agent")),
        }
    }

    /// The path and text of one command, in the form that this CLI reads.
    fn command_file(self, folder: &Path, name: &str, text: &str) -> (PathBuf, String) {
        match self {
            Self::Claude | Self::Opencode => (folder.join(format!("commands/{name}.md")), text.to_owned()),
            Self::Pi => (folder.join(format!("prompts/{name}.md")), text.to_owned()),
            // In Codex, a command is a skill that is called as `$name`, and it takes no arguments.
            Self::Codex => {
                let lines = text.lines().skip(1).filter(|line| !line.starts_with("argument-hint:"));
                let rest = lines.map(|line| format!("{line}\n")).collect::<String>();
                let rest = rest.replace("$ARGUMENTS", "see the user's message.");
                (folder.join(format!("skills/{name}/SKILL.md")), format!("---\nname: {name}\n{rest}"))
            }
        }
    }
}

/// Every file for these CLIs, with its text.
pub fn files_for(clis: &[AgentCli], scope: Scope<'_>) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for cli in clis {
        // opencode and pi read Codex's skills too, and warn if there is a second copy.
        let skill_owner = if *cli == AgentCli::Claude { AgentCli::Claude } else { AgentCli::Codex };
        all.insert(skill_owner.config_dir(scope).join("skills/ralphd/SKILL.md"), SKILL.to_owned());
        all.extend(COMMANDS.map(|(name, text)| cli.command_file(&cli.config_dir(scope), name, text)));
    }
    all
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstallOutcome {
    Written,
    UpToDate,
    /// The existing file is the user's own, or has their edits.
    Kept,
}

fn with_footer(text: &str) -> String {
    format!("{text}{FOOTER_PREFIX}{} -->\n", &text::digest([text])[..8])
}

pub fn install(path: &Path, text: &str, force: bool) -> Result<InstallOutcome> {
    write_unless_edited(path, text, force).with_context(|| format!("cannot write {}", path.display()))
}

fn write_unless_edited(path: &Path, text: &str, force: bool) -> io::Result<InstallOutcome> {
    let new = with_footer(text);
    if let Some(bytes) = files::if_exists(fs::read(path))? {
        // The bytes are compared with a digest, so a new encoding counts as an edit. New line endings do not.
        let old = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
        if old == new {
            return Ok(InstallOutcome::UpToDate);
        }
        let is_unedited = old.rsplit_once(FOOTER_PREFIX).is_some_and(|(body, _)| with_footer(body) == old);
        if !force && !is_unedited {
            return Ok(InstallOutcome::Kept);
        }
    }
    files::write_atomically(path, new.as_bytes())?;
    Ok(InstallOutcome::Written)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_earlier_release_is_replaced_unless_it_was_edited() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("SKILL.md");
        assert_eq!(install(&path, "old\n", false).unwrap(), InstallOutcome::Written);
        assert_eq!(install(&path, "new\n", false).unwrap(), InstallOutcome::Written);
        fs::write(&path, with_footer("new\n").replace("new", "mine")).unwrap();
        assert_eq!(install(&path, "newer\n", false).unwrap(), InstallOutcome::Kept);
    }
}
