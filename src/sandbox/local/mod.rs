//! Sandboxes on this machine's disk. Each slot has a worktree, and a [`Runner`] runs commands in it as
//! containers or as host processes.

mod agent;
mod folders;
mod freshness;
mod leftover;
mod mounts;
mod probe;
mod runaway;
mod slot;
mod worktree;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
pub use leftover::adopt_leftover;

use super::runner::Runner;
use super::scratch::is_scratch;
use super::{Runtime, Sandbox};
use crate::config::Config;
use crate::files;
use crate::git::{Identity, Oid, Repo};
use crate::layout::Layout;

#[derive(Clone)]
pub struct LocalRuntime {
    pub runner: Arc<dyn Runner>,
    pub description: String,
    pub repo: Repo,
    pub layout: Layout,
    pub identity: Identity,
}

#[async_trait]
impl Runtime for LocalRuntime {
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

    async fn go_idle(&self) -> Result<()> {
        Ok(self.runner.go_idle().await?)
    }

    async fn probe(&self, commit: Oid, program: Option<&str>) -> Result<()> {
        if self.is_isolated() {
            probe::probe_container(self, commit, program).await
        } else {
            probe::probe_host(program)
        }
    }

    fn sandbox(&self, slot: usize, config: &Config) -> Result<Box<dyn Sandbox>> {
        Ok(Box::new(slot::LocalSandbox::open(self.clone(), slot, config)?))
    }

    fn used_slots(&self) -> Vec<usize> {
        let folders = fs::read_dir(self.layout.worktrees()).into_iter().flatten().flatten();
        let folders = folders.filter(|folder| files::has_contents(&folder.path()));
        folders.filter_map(|folder| slot_number(&folder.path())).filter(|slot| !is_scratch(*slot)).collect()
    }
}

fn slot_number(worktree: &Path) -> Option<usize> {
    worktree.file_name()?.to_str()?.strip_prefix('w')?.parse().ok()
}
