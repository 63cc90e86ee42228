//! Runs checks on one tree. `ChecksConfig::commands` says which checks apply.

use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::command::{CommandKind, CommandResult};
use crate::events::{CommandStatus, Phase};
use crate::git::Oid;
use crate::job::exit::StepResult;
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

impl Workspace {
    /// Runs `commands` on `checkout` until one fails. If all are skipped, the sandbox is not touched.
    pub async fn run_checks(
        &mut self,
        checkout: &CheckoutSpec,
        commands: &[String],
        cache: &CheckCache,
        policy: CachePolicy,
        cancel: &CancellationToken,
    ) -> StepResult<Option<FailedCheck>> {
        let tree = self.repo.tree_of(checkout.commit)?;
        let mut is_set_up = false;
        let mut follows_skipped_check = false;
        for command in commands {
            let key = self.cache_key(tree, command);
            if policy == CachePolicy::SkipPassed && cache.contains(&key) {
                self.announce_skipped(CommandKind::Check, command, "it has passed on this tree");
                follows_skipped_check |= !self.passed_here.contains(&key);
                continue;
            }
            if !is_set_up {
                if let Some(result) = self.set_up(checkout, cancel).await? {
                    return Ok(Some(FailedCheck { result, follows_skipped_check: false }));
                }
                is_set_up = true;
            }
            if self.phase.current() != Some(Phase::Gate) {
                self.phase.enter(Phase::Checks, command);
            }
            let result = self.run_check_with_retries(command, cancel).await?;
            if result.failure.is_some() {
                return Ok(Some(FailedCheck { result, follows_skipped_check }));
            }
            // A check that rewrote tracked files has not passed on `tree` itself, so it is not cached.
            if !result.changed_tracked_files {
                cache.add(&key)?;
                self.passed_here.insert(key);
            }
        }
        Ok(None)
    }

    /// The checks that failed and then passed on a rerun, since this was last called.
    pub fn take_flaky_checks(&mut self) -> Vec<String> {
        std::mem::take(&mut self.flaky_checks)
    }

    async fn run_check_with_retries(&mut self, command: &str, cancel: &CancellationToken) -> StepResult<CommandResult> {
        let mut reruns = 0;
        loop {
            let result = self.run_logged(CommandKind::Check, command, cancel).await?;
            let status = match (&result.failure, reruns) {
                (Some(_), _) => CommandStatus::Failed,
                (None, 0) => CommandStatus::Passed,
                (None, _) => CommandStatus::Flaky,
            };
            self.announce(&result, status);
            if status == CommandStatus::Flaky {
                self.flaky_checks.push(command.to_owned());
            }
            if status != CommandStatus::Failed || reruns >= self.config.checks.retries {
                return Ok(result);
            }
            reruns += 1;
        }
    }

    fn cache_key(&self, tree: Oid, command: &str) -> String {
        let setup = self.config.setup.commands.iter().map(|command| command.run().to_owned());
        text::digest([tree.to_string(), command.to_owned(), self.runtime.identity()].into_iter().chain(setup))
    }
}
