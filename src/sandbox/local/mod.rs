//! Sandboxes on this machine's disk: a worktree for each slot, run on by containers or processes.

mod agent;
mod leftover;
pub(super) mod memory;
mod place;
mod slot;

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use async_trait::async_trait;
pub use leftover::adopt_leftover;
use nix::sys::signal::Signal;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::runner::{RunLocation, Runner};
use super::{Runtime, Sandbox};
use crate::config::Config;
use crate::files;
use crate::git::{Identity, Oid, Repo};
use crate::layout::Layout;
use crate::process::{CommandIo, CommandSpec};

#[derive(Clone)]
pub struct Local {
    pub runner: Arc<dyn Runner>,
    pub description: String,
    pub repo: Repo,
    pub layout: Layout,
    pub identity: Identity,
}

const NO_PROGRAM: i32 = 42;

/// `$1` is a commit in the object store `$2`, and `$3` the agent's program, if there is one to find.
const PROBE: &str = r#"set -e
[ -z "$3" ] || command -v "$3" >/dev/null || exit 42
git init -q .
printf '%s\n' "$2" > .git/objects/info/alternates
git cat-file -e "$1^{tree}"
git -c user.name=probe -c user.email=probe@localhost -c commit.gpgsign=false commit -q --allow-empty -m probe"#;

#[async_trait]
impl Runtime for Local {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_isolated(&self) -> bool {
        self.runner.is_isolated()
    }

    fn identity(&self) -> String {
        self.runner.identity()
    }

    async fn sweep(&self) -> Result<usize> {
        Ok(self.runner.sweep(None).await?)
    }

    async fn probe(&self, commit: Oid, program: Option<&str>) -> Result<()> {
        if !self.is_isolated() {
            let path = std::env::var_os("PATH").unwrap_or_default();
            return match program.filter(|name| !std::env::split_paths(&path).any(|dir| dir.join(name).is_file())) {
                Some(name) => bail!("the agent's program `{name}` is not on PATH; install it, or set agent.command"),
                None => Ok(()),
            };
        }
        let directory = self.layout.worktrees().join(".probe");
        files::remove_any(&directory)?;
        fs::create_dir_all(&directory)?;
        place::give_away(&directory, self.runner.owner(), &|_| false)?;
        let mut mounts = self.repository_mounts()?;
        mounts.push(place::same_path(&directory, false));
        let objects = self.repo.common_dir().join("objects").to_string_lossy().into_owned();
        let process = CommandSpec {
            argv: ["sh", "-c", PROBE, "probe", &commit.to_string(), &objects, program.unwrap_or_default()]
                .map(String::from)
                .into(),
            env: [
                ("HOME", "/tmp"),
                ("GIT_CONFIG_COUNT", "1"),
                ("GIT_CONFIG_KEY_0", "safe.directory"),
                ("GIT_CONFIG_VALUE_0", "*"),
            ]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into(),
            without_env: Vec::new(),
            stdin: Vec::new(),
            network: "none".to_owned(),
            stop_signal: Signal::SIGTERM,
            linger: Duration::ZERO,
        };
        let (output, mut chunks) = mpsc::channel(64);
        let place = RunLocation { slot: PROBE_SLOT, directory: directory.clone(), mounts };
        let run = self.runner.run(&place, process, CommandIo { output, stop: CancellationToken::new() });
        let read = async {
            let mut said = Vec::new();
            while let Some((_, chunk)) = chunks.recv().await {
                said.extend(chunk);
            }
            said
        };
        let (exit, said) = tokio::join!(run, read);
        let arrived = directory.join(".git/HEAD").exists();
        files::remove_any(&directory)?;
        match exit?.code {
            0 if arrived => Ok(()),
            0 => bail!(
                "the engine does not share {} with its containers; add it to the engine's file sharing",
                self.layout.root().display()
            ),
            NO_PROGRAM => bail!(
                "the agent's program `{}` is not in the image; add it with `ralphd image build --agent NAME`",
                program.unwrap_or_default()
            ),
            _ => bail!(
                "a container cannot commit here: {}; the image needs sh and git, and its user must be able to read {objects}",
                String::from_utf8_lossy(&said).trim()
            ),
        }
    }

    fn sandbox(&self, slot: usize, config: &Config) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(slot::Slot::open(self.clone(), slot, config)?))
    }

    fn used_slots(&self) -> Vec<usize> {
        let folders = fs::read_dir(self.layout.worktrees()).into_iter().flatten().flatten();
        folders
            .filter_map(|folder| slot_number(&folder.path()))
            .filter(|slot| !super::scratch::is_scratch(*slot))
            .collect()
    }
}

/// Above any real slot, so that a probe after a reload collides with no job.
const PROBE_SLOT: usize = 999;

fn slot_number(worktree: &Path) -> Option<usize> {
    worktree.file_name()?.to_str()?.strip_prefix('w')?.parse().ok()
}
