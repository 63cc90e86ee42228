//! Makes a checked-out tree usable, running only the setup commands that are out of date.

use std::fs;

use super::Job;
use super::command::Ran;
use super::stop::{Flow, Stop};
use crate::config::SetupCommand;
use crate::error::Problem;
use crate::events::{CommandStatus, Phase, Purpose};
use crate::git::Oid;
use crate::patterns::Patterns;
use crate::sandbox::{self, CheckoutSpec};
use crate::{failpoint, text};

/// What this job knows of its slot's setup.
#[derive(Default)]
pub struct SetupState {
    /// The tree that setup last ran through on, with or without success.
    tried_on: Option<Oid>,
    succeeded: bool,
    /// The target's commit when the commands without inputs last ran.
    plain_ran_on: Option<Oid>,
    /// Whether anything of an earlier PRD's setup is in use.
    pub warm: bool,
}

impl SetupState {
    pub fn new(warm: bool) -> Self {
        Self { warm, ..Self::default() }
    }
}

fn key(position: usize, command: &SetupCommand) -> String {
    format!("{position}:{}", text::digest([command.run()]))
}

impl Job {
    /// Commands without inputs from `position` on have to run again.
    pub(super) fn outdate_plain_setup(&mut self, position: usize) -> anyhow::Result<()> {
        let mut stamps = self.sandbox.stamps();
        for (position, command) in self.config.setup.commands.iter().enumerate().skip(position) {
            if command.inputs().is_empty() {
                stamps.remove(&key(position, command));
            }
        }
        self.setup.succeeded = false;
        self.sandbox.set_stamps(stamps)
    }

    /// Whether a command without inputs ran before the target brought changes that it may depend on.
    pub(super) fn plain_setup_predates(&self, target: Oid) -> bool {
        self.setup.plain_ran_on.is_some_and(|then| then != target)
    }

    fn stamp(&self, command: &SetupCommand, tree: Oid) -> anyhow::Result<String> {
        let mut parts = vec![self.runtime.identity()];
        if !command.inputs().is_empty() {
            let (inputs, root) = (Patterns::new(command.inputs())?, self.context.layout.root());
            let tracked = self.context.repo.files(tree)?.into_iter().filter(|(path, _)| inputs.covers(path, false));
            parts.extend(tracked.map(|(path, content)| format!("{content} {}", path.display())));
            let copied =
                sandbox::files_to_copy(root, &self.config).into_iter().filter(|path| inputs.covers(path, false));
            parts.extend(copied.map(|path| text::digest(fs::read(root.join(path)))));
        }
        Ok(text::digest(parts))
    }

    /// Checks `view` out and sets it up. Returns the command that failed.
    pub(super) async fn set_up(&mut self, view: &CheckoutSpec) -> Flow<Option<Ran>> {
        self.sandbox.checkout(view).await?;
        let tree = self.context.repo.tree_of(view.files())?;
        if self.setup.succeeded && self.setup.tried_on == Some(tree) {
            return Ok(None);
        }
        let is_first = self.setup.tried_on.is_none();
        for (position, command) in self.config.clone().setup.commands.iter().enumerate() {
            let (key, stamp) = (key(position, command), self.stamp(command, tree)?);
            if self.sandbox.stamps().get(&key) == Some(&stamp) {
                if is_first {
                    self.announce_skipped(Purpose::Setup, command.run(), "its inputs are unchanged");
                }
                continue;
            }
            // Taken back first, so that a command that is cut short never counts as done.
            self.outdate_plain_setup(position)?;
            let mut stamps = self.sandbox.stamps();
            stamps.remove(&key);
            self.sandbox.set_stamps(stamps.clone())?;
            self.enter(Phase::Setup, command.run());
            let ran = self.run_command(Purpose::Setup, command.run()).await?;
            failpoint::hit("setup");
            if ran.problem.is_some() {
                self.announce(&ran, CommandStatus::Failed);
                self.setup.tried_on = Some(tree);
                return Ok(Some(ran));
            }
            self.announce(&ran, CommandStatus::Passed);
            stamps.insert(key, stamp);
            self.sandbox.set_stamps(stamps)?;
            if command.inputs().is_empty() {
                self.setup.plain_ran_on = Some(view.target_commit);
            }
        }
        (self.setup.tried_on, self.setup.succeeded) = (Some(tree), true);
        Ok(None)
    }

    /// Sets the branch up for an agent, who still runs where an agent's own change broke setup.
    pub(super) async fn set_up_for_agent(&mut self, view: &CheckoutSpec) -> Flow<()> {
        if self.setup.tried_on.is_none() {
            return self.set_up_patiently(view).await;
        }
        let known_broken =
            !self.setup.succeeded && self.setup.tried_on == Some(self.context.repo.tree_of(view.files())?);
        if known_broken && !self.record.feedback.is_empty() {
            self.sandbox.checkout(view).await?;
        } else if let Some(failed) = self.set_up(view).await? {
            self.record.feedback.push(failed.report());
        }
        Ok(())
    }

    /// A job's first setup, tried again by `limits.retry_delays`.
    pub(super) async fn set_up_patiently(&mut self, view: &CheckoutSpec) -> Flow<()> {
        if self.setup.tried_on.is_some() {
            return Ok(());
        }
        let mut delays = self.config.limits.retry_delays.clone().into_iter();
        while let Some(failed) = self.set_up(view).await? {
            if self.setup.warm {
                self.events.info("Setup failed in a warm slot; trying from cold");
                self.start_cold().await?;
            } else if let Some(delay) = delays.next() {
                self.wait(delay.0, &format!("{delay} to try setup again")).await?;
            } else if self.record.green != Some(view.commit) {
                self.record.feedback.push(failed.report());
                break;
            } else {
                let why =
                    Problem::new(failed.headline(), "Make the command work, or correct [setup] in .ralph/config.toml.");
                return Err(Stop::Fail(self.suspect_target(why.with_output(&failed.output), &failed.command).await?));
            }
        }
        Ok(())
    }

    pub(super) async fn start_cold(&mut self) -> Flow<()> {
        self.sandbox.clean(true).await?;
        self.setup = SetupState::default();
        self.passed_here.clear();
        Ok(())
    }
}
