//! Makes a checked-out tree usable, by running the setup commands that are out of date.
//!
//! The sandbox keeps a stamp for each command that has finished: a digest of the image, `[env]` and the
//! files that the command lists as `inputs`. A command runs again when its stamp differs. Nothing tells what a
//! command without inputs depends on, so it runs once in each job, and again after any command before it.

use std::collections::HashMap;
use std::fs;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::command::{CommandKind, CommandResult};
use crate::config::SetupCommand;
use crate::error::Unavailable;
use crate::events::{CommandStatus, Phase};
use crate::git::Oid;
use crate::job::exit::{JobExit, StepResult};
use crate::patterns::Patterns;
use crate::sandbox::{self, CheckoutSpec};
use crate::{failpoint, text};

/// What has happened to the slot's setup since it was last cleaned.
#[derive(Default)]
pub(super) struct SetupState {
    /// The tree on which setup last ran, with or without success.
    last_tree: Option<Oid>,
    succeeded: bool,
    /// The target's commit when a command without inputs last ran.
    target_of_last_run: Option<Oid>,
    /// Whether files from an earlier job's setup are in use.
    is_warm: bool,
    /// For each list of `inputs`: the last tree that was searched for them, and what was found.
    found_inputs: HashMap<Vec<String>, (Oid, Vec<String>)>,
}

impl SetupState {
    pub(super) fn new(is_warm: bool) -> Self {
        Self { is_warm, ..Self::default() }
    }
}

impl Workspace {
    /// Fills the sandbox with `checkout` and sets it up. Returns the command that failed, if one did.
    pub async fn set_up(
        &mut self,
        checkout: &CheckoutSpec,
        cancel: &CancellationToken,
    ) -> StepResult<Option<CommandResult>> {
        if self.network.needs_repair().await {
            self.renew_network().await?;
        }
        self.sandbox.checkout(checkout).await?;
        // A service that does not come up is found here, before the slot reports that it is at work again.
        if let Err(error) = self.network.start(&self.config, cancel).await {
            return Err(if cancel.is_cancelled() { JobExit::Interrupted } else { error.into() });
        }
        let tree = self.repo.tree_of(checkout.files())?;
        let failed = self.run_setup_commands(checkout, tree, cancel).await?;
        // A service without a `ready` command may have taken this long to fail.
        if self.config.services.values().any(|service| service.ready.is_none())
            && let Some(ended) = self.network.ended_service().await
        {
            return Err(Unavailable(ended).into());
        }
        match failed {
            Some(failed) => Ok(Some(failed)),
            None => self.fill_services(tree, cancel).await,
        }
    }

    async fn run_setup_commands(
        &mut self,
        checkout: &CheckoutSpec,
        tree: Oid,
        cancel: &CancellationToken,
    ) -> StepResult<Option<CommandResult>> {
        if self.setup.succeeded && self.setup.last_tree == Some(tree) {
            return Ok(None);
        }
        let config = self.config.clone();
        for (position, command) in config.setup.commands.iter().enumerate() {
            let key = stamp_key(position, command);
            let stamp = self.stamp(command, tree)?;
            if self.sandbox.stamps().get(&key) == Some(&stamp) {
                if !self.has_tried_setup() {
                    self.announce_skipped(CommandKind::Setup, command.run(), "its inputs are unchanged");
                }
                continue;
            }

            // The stamps go first, so that a command that is cut short never counts as done.
            self.invalidate_setup_from(position)?;
            let mut stamps = self.sandbox.stamps();
            stamps.remove(&key);
            self.sandbox.set_stamps(stamps.clone())?;

            self.checks.forget_outputs();
            self.phase.enter(Phase::Setup, command.run());
            let result = self.run_logged(CommandKind::Setup, command.run(), cancel).await?;
            failpoint::hit("setup");
            if result.failure.is_some() {
                self.announce(&result, CommandStatus::Failed);
                self.setup.last_tree = Some(tree);
                return Ok(Some(result));
            }
            self.announce(&result, CommandStatus::Passed);
            stamps.insert(key, stamp);
            self.sandbox.set_stamps(stamps)?;
            if command.inputs().is_empty() {
                self.setup.target_of_last_run = Some(checkout.target_commit);
            }
        }
        self.setup.last_tree = Some(tree);
        self.setup.succeeded = true;
        Ok(None)
    }

    pub fn has_tried_setup(&self) -> bool {
        self.setup.last_tree.is_some()
    }

    pub fn setup_failed_on(&self, checkout: &CheckoutSpec) -> Result<bool> {
        Ok(!self.setup.succeeded && self.setup.last_tree == Some(self.repo.tree_of(checkout.files())?))
    }

    pub fn is_warm(&self) -> bool {
        self.setup.is_warm
    }

    /// Whether setup's files may be out of date: an earlier job made them, or a command without inputs ran before
    /// the target moved to `target`.
    pub fn may_be_stale(&self, target: Oid) -> bool {
        self.setup.is_warm || self.setup.target_of_last_run.is_some_and(|earlier| earlier != target)
    }

    /// Makes the commands without inputs run again.
    pub fn invalidate_setup(&mut self) -> Result<()> {
        self.invalidate_setup_from(0)
    }

    fn invalidate_setup_from(&mut self, first: usize) -> Result<()> {
        let mut stamps = self.sandbox.stamps();
        for (position, command) in self.config.setup.commands.iter().enumerate().skip(first) {
            if command.inputs().is_empty() {
                stamps.remove(&stamp_key(position, command));
            }
        }
        self.setup.succeeded = false;
        self.sandbox.set_stamps(stamps)
    }

    fn stamp(&mut self, command: &SetupCommand, tree: Oid) -> Result<String> {
        let mut parts = vec![self.runtime.identity()];
        parts.extend(self.config.env.iter().map(|(name, value)| format!("{name}={value}")));
        if !command.inputs().is_empty() {
            let inputs = Patterns::new(command.inputs())?;
            parts.extend(self.tracked_inputs(command, &inputs, tree)?);
            let root = self.layout.root();
            for path in sandbox::files_to_copy(root, &self.config) {
                if inputs.covers(&path, false) {
                    parts.push(text::digest(fs::read(root.join(path))));
                }
            }
        }
        Ok(text::digest(parts))
    }

    /// The id and path of each input in `tree`. Most stories change none, and then the tree is not searched again.
    fn tracked_inputs(&mut self, command: &SetupCommand, inputs: &Patterns, tree: Oid) -> Result<Vec<String>> {
        let is_current = |searched: Oid| {
            let changed = self.repo.changed_paths(searched, tree);
            changed.is_ok_and(|paths| !paths.iter().any(|path| inputs.covers(path, false)))
        };
        let found = match self.setup.found_inputs.remove(command.inputs()) {
            Some((searched, found)) if is_current(searched) => found,
            _ => {
                let files = self.repo.files(tree)?.into_iter().filter(|(path, _)| inputs.covers(path, false));
                files.map(|(path, blob)| format!("{blob} {}", path.display())).collect()
            }
        };
        self.setup.found_inputs.insert(command.inputs().to_vec(), (tree, found.clone()));
        Ok(found)
    }
}

fn stamp_key(position: usize, command: &SetupCommand) -> String {
    format!("{position}:{}", text::digest([command.run()]))
}
