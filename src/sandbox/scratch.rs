//! Sandboxes beside the daemon's slots, for commands. Each belongs to the process that holds its lock.

use std::fs::{self, File, TryLockError};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use nix::sys::signal::Signal;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{CheckoutSpec, Runtime, Sandbox};
use crate::agent::{self, Host};
use crate::config::Config;
use crate::events::Purpose;
use crate::layout::Layout;
use crate::process::{CommandIo, CommandSpec, Exit, Stream};

const FIRST: usize = 1000;

/// Whether a daemon must leave this slot's files and processes alone.
pub fn is_scratch(slot: usize) -> bool {
    slot >= FIRST
}

/// Takes the lock on a side slot, unless a living process has it.
pub fn try_claim(layout: &Layout, slot: usize) -> Result<Option<File>> {
    let path = layout.slot(slot).with_extension("lock");
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    let file = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub struct ScratchSandbox {
    pub sandbox: Box<dyn Sandbox>,
    pub slot: usize,
    _lock: File,
}

impl ScratchSandbox {
    /// A cold sandbox with `view` checked out. Dismantle it afterwards.
    pub async fn open(runtime: &dyn Runtime, layout: &Layout, config: &Config, view: &CheckoutSpec) -> Result<Self> {
        let mut slot = FIRST;
        let lock = loop {
            // One that a killed command left may hold a person's edits.
            match try_claim(layout, slot)?.filter(|_| !layout.worktree(slot).exists()) {
                Some(lock) => break lock,
                None => slot += 1,
            }
        };
        let sandbox = runtime.sandbox(slot, config)?;
        if let Err(error) = async { sandbox.clean(true).await.and(sandbox.checkout(view).await) }.await {
            sandbox.destroy().await?;
            return Err(error);
        }
        Ok(Self { sandbox, slot, _lock: lock })
    }

    /// A command as setup or a check would be, without the model's credentials.
    pub fn process(&self, purpose: Purpose, config: &Config, argv: &[&str]) -> CommandSpec {
        let (stage, network) = match purpose {
            Purpose::Setup => ("setup", &config.container.network),
            Purpose::Check => ("check", &config.checks.network),
        };
        let env = [("CI", "1"), ("RALPH_STAGE", stage), ("RALPH_SLOT", &self.slot.to_string())];
        CommandSpec {
            argv: argv.iter().copied().map(String::from).collect(),
            env: env.map(|(name, value)| (name.to_owned(), value.to_owned())).into(),
            without_env: agent::credential_names(&Host::current()),
            stdin: Vec::new(),
            network: network.clone(),
            stop_signal: Signal::SIGTERM,
            linger: Duration::ZERO,
        }
    }

    /// Runs a command until it ends, `limit` is over, or `stop` is cancelled.
    pub async fn run(
        &self,
        purpose: Purpose,
        process: CommandSpec,
        (limit, stop): (Duration, &CancellationToken),
        mut on_output: impl FnMut(Stream, Bytes),
    ) -> Result<Exit> {
        let ((output, mut chunks), stop) = (mpsc::channel(64), stop.child_token());
        let run = self.sandbox.run_command(purpose, process, CommandIo { output, stop: stop.clone() });
        let read = async {
            while let Some((stream, chunk)) = chunks.recv().await {
                on_output(stream, chunk);
            }
        };
        let watch = async {
            tokio::time::sleep(limit).await;
            stop.cancel();
            std::future::pending().await
        };
        tokio::select! {
            (run, ()) = async { tokio::join!(run, read) } => Ok(run?.exit),
            never = watch => never,
        }
    }
}
