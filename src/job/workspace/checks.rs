//! Runs checks on one tree. `ChecksConfig::commands` says which checks apply.

use std::collections::{HashMap, HashSet};
use std::fmt;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::command::{CommandKind, CommandResult};
use super::ports::says_port_is_taken;
use super::{Workspace, WorkspaceKind, outside_packages};
use crate::config::{Config, Span};
use crate::error::Unavailable;
use crate::events::{CommandStatus, Phase};
use crate::git::Oid;
use crate::job::exit::{self, JobExit, StepResult};
use crate::sandbox::CheckoutSpec;
use crate::state::CheckCache;
use crate::text;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CachePolicy {
    /// Skips a check that has passed before on the same tree, with the same image and setup.
    SkipPassed,
    RunAll,
}

/// A check that failed, or the setup command that failed before it.
pub struct FailedCheck {
    pub result: CommandResult,
    /// Whether an earlier check was skipped whose build output this sandbox lacks.
    pub follows_skipped_check: bool,
}

/// Why a check that passed here might not pass in a fresh clone.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum CheckFinding {
    /// This check failed, and then passed on a rerun.
    Flaky(String),
    /// A check changed tracked files, so it passed on other files than those that land.
    Rewrote { command: String, files: String },
    /// The checks can use this, and it is not in the slot.
    OutsidePackages(String),
}

impl fmt::Display for CheckFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flaky(command) => write!(f, "flaky: {command}"),
            Self::Rewrote { command, files } => {
                write!(f, "the check `{command}` passed only on files that it had changed itself: {files}")
            }
            Self::OutsidePackages(what) => write!(f, "the checks could use {what}, which a fresh clone does not have"),
        }
    }
}

#[derive(Default)]
pub(super) struct CheckState {
    /// The tree that checks last ran on. The sandbox removes their output before it holds another.
    tree: Option<Oid>,
    /// The cache keys of the checks that passed there, and whose build output is therefore in the sandbox.
    passed_here: HashSet<String>,
    /// What the last checks that ran could use from outside the slot.
    outside_packages: Vec<String>,
    has_lost_a_service: bool,
    /// How often each check has failed in the current call of [`Workspace::run_checks`].
    failures: HashMap<String, u32>,
    findings: Vec<CheckFinding>,
    /// The findings that have had their warning in this job.
    announced: HashSet<CheckFinding>,
}

impl CheckState {
    pub(super) fn forget_outputs(&mut self) {
        self.passed_here.clear();
    }
}

impl Workspace {
    /// Runs `commands` on `checkout` until one fails, and reruns them as `checks.retries` allows.
    pub async fn run_checks(
        &mut self,
        checkout: &CheckoutSpec,
        commands: &[String],
        cache: &CheckCache,
        mut policy: CachePolicy,
        cancel: &CancellationToken,
    ) -> StepResult<Option<FailedCheck>> {
        self.checks.failures.clear();
        loop {
            let Some(failed) = self.run_until_failure(checkout, commands, cache, policy, cancel).await? else {
                return Ok(None);
            };
            // Waiting for a hung check takes long, so it gets one rerun at most.
            let retries = self.config.checks.retries.min(if failed.result.has_timed_out { 1 } else { u32::MAX });
            match self.checks.failures.get(&failed.result.command) {
                Some(rerun) if *rerun <= retries => {
                    self.events.info(format!("Running the checks again (rerun {rerun} of {retries})"));
                }
                _ => return Ok(Some(failed)),
            }
            // A check that passes only on what its first run has left is red in a fresh clone. So that is removed, and
            // with it the outputs of the earlier checks, which therefore run again too.
            self.sandbox.forget_checkout();
            self.checks.forget_outputs();
            policy = CachePolicy::RunAll;
        }
    }

    /// Runs `commands` with no reruns, for a tree on which they are meant to fail.
    pub async fn run_checks_once(
        &mut self,
        checkout: &CheckoutSpec,
        commands: &[String],
        cache: &CheckCache,
        cancel: &CancellationToken,
    ) -> StepResult<Option<FailedCheck>> {
        self.checks.failures.clear();
        self.run_until_failure(checkout, commands, cache, CachePolicy::RunAll, cancel).await
    }

    /// If all commands are skipped, the sandbox is not touched.
    async fn run_until_failure(
        &mut self,
        checkout: &CheckoutSpec,
        commands: &[String],
        cache: &CheckCache,
        policy: CachePolicy,
        cancel: &CancellationToken,
    ) -> StepResult<Option<FailedCheck>> {
        let tree = self.repo.tree_of(checkout.commit)?;
        if self.checks.tree != Some(tree) {
            self.checks.tree = Some(tree);
            self.checks.forget_outputs();
        }
        let mut is_set_up = false;
        let mut follows_skipped_check = false;
        for command in commands {
            let key = self.cache_key(tree, command);
            if policy == CachePolicy::SkipPassed && cache.contains(&key) {
                self.announce_skipped(CommandKind::Check, command, "it already passed on the same files");
                follows_skipped_check |= !self.checks.passed_here.contains(&key);
                continue;
            }
            if !is_set_up {
                // Nothing that an agent or an earlier check left in a service may decide the result.
                if !self.network.is_fresh_for(tree) {
                    // This logs a service that ended while an agent worked.
                    self.network.ended_service().await;
                    self.renew_network().await?;
                }
                if let Some(result) = self.set_up(checkout, cancel).await? {
                    return Ok(Some(FailedCheck { result, follows_skipped_check: false }));
                }
                is_set_up = true;
            }
            if self.phase.current() != Some(Phase::Gate) {
                self.phase.enter(Phase::Checks, command);
            }
            let result = self.run_check(command, cancel).await?;
            self.report_check(&result, follows_skipped_check);
            if result.failure.is_some() {
                return Ok(Some(FailedCheck { result, follows_skipped_check }));
            }
            // A check that rewrote tracked files has not passed on `tree` itself, so it is not cached.
            if result.changed_tracked_files.is_empty() {
                cache.add(&key)?;
                self.checks.passed_here.insert(key);
            } else {
                let names: Vec<_> = result.changed_tracked_files.iter().map(|path| path.to_string_lossy()).collect();
                let command = text::shorten(command, 200).into_owned();
                let advice = "make it report problems without fixing them, as `--check` or `--no-fix` does";
                self.add_finding(CheckFinding::Rewrote { command, files: text::some_of(&names, 20) }, advice);
            }
        }
        if is_set_up && !self.is_isolated() {
            self.checks.outside_packages = outside_packages::find(&self.layout, &self.sandbox.work_dir(), &self.host);
        }
        if !commands.is_empty() {
            for what in self.checks.outside_packages.clone() {
                let advice = "install the project's packages in [setup], or use the docker runtime";
                self.add_finding(CheckFinding::OutsidePackages(what), advice);
            }
        }
        Ok(None)
    }

    fn add_finding(&mut self, finding: CheckFinding, advice: &str) {
        let is_new = self.checks.announced.insert(finding.clone());
        if is_new {
            self.events.warn(format!("{finding}; {advice}"));
        }
        self.checks.findings.push(finding);
    }

    /// The findings since this was last called.
    pub fn take_findings(&mut self) -> Vec<CheckFinding> {
        std::mem::take(&mut self.checks.findings)
    }

    /// Call this after an agent's run, when the sandbox has removed what checks made.
    pub fn forget_check_outputs(&mut self) {
        self.checks.forget_outputs();
    }

    fn report_check(&mut self, result: &CommandResult, follows_skipped_check: bool) {
        let command = &result.command;
        let mut status = CommandStatus::Passed;
        if result.failure.is_some() {
            status = CommandStatus::Failed;
            // Without the output of a skipped check, a failure says nothing about this one.
            if !follows_skipped_check {
                *self.checks.failures.entry(command.clone()).or_default() += 1;
            }
        } else if self.checks.failures.contains_key(command)
            && !self.checks.findings.contains(&CheckFinding::Flaky(command.clone()))
        {
            status = CommandStatus::Flaky;
            self.checks.findings.push(CheckFinding::Flaky(command.clone()));
        }
        // The log has the output of the first failure. That of a rerun is mostly the same, and is in its run file.
        if self.checks.failures.get(command).is_some_and(|count| *count > 1) {
            self.announce_without_output(result, status);
        } else {
            self.announce(result, status);
        }
    }

    /// On the host, a check that found a port taken runs again alone. An agent may hold the port too, so the check
    /// is then tried after each of `limits.retry_delays`.
    async fn run_check(&mut self, command: &str, cancel: &CancellationToken) -> StepResult<CommandResult> {
        if self.is_isolated() {
            let mut result = self.run_logged(CommandKind::Check, command, cancel).await?;
            if let Some(failure) = &mut result.failure
                && let Some(ended) = self.network.ended_service().await
            {
                // The second time, the checks themselves are the likely cause.
                if !std::mem::replace(&mut self.checks.has_lost_a_service, true) {
                    return Err(Unavailable(ended).into());
                }
                *failure += &format!(", and {}", ended.cause);
            }
            return Ok(result);
        }
        let mut delays = [Span::secs(0)].into_iter().chain(self.config.limits.retry_delays.clone());
        loop {
            let turn = cancel.run_until_cancelled(self.port_turns.wait()).await.ok_or(JobExit::Interrupted)?;
            let result = self.run_logged(CommandKind::Check, command, cancel).await?;
            drop(turn);
            let lacked_a_port = result.failure.is_some() && says_port_is_taken(&result.output);
            let may_be_another_slot = matches!(self.kind, WorkspaceKind::Daemon) && lacked_a_port;
            let delay = if may_be_another_slot { delays.next() } else { None };
            let Some(delay) = delay else { return Ok(result) };
            let is_first_time = self.port_turns.take_turns();
            if is_first_time {
                self.events.warn("a check failed because a port was in use, so checks now run one at a time");
            }
            exit::sleep(delay.0, cancel).await?;
        }
    }

    /// Whether every one of `commands` has passed on `commit` before.
    pub fn has_passed(&self, commit: Oid, commands: &[String], cache: &CheckCache) -> Result<bool> {
        let tree = self.repo.tree_of(commit)?;
        Ok(commands.iter().all(|command| cache.contains(&self.cache_key(tree, command))))
    }

    /// A result holds only for the tree and the sandbox in which it was found.
    fn cache_key(&self, tree: Oid, command: &str) -> String {
        let Config { env, setup, container, checks, network, services, .. } = &*self.config;
        let sandbox =
            serde_json::json!([env, setup, container, checks.network, checks.env, network, services]).to_string();
        text::digest([tree.to_string(), command.to_owned(), self.runtime.identity(), sandbox])
    }
}
