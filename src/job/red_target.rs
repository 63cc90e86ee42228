//! Finds out whether a command that fails on a branch also fails on the target alone. Every PRD would then fail, so
//! the queue is held until the target or the settings change.

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::Context;
use super::exit::{JobExit, StepResult};
use super::workspace::{CachePolicy, CommandKind, CommandResult, Workspace};
use crate::config::{CheckLevel, Config};
use crate::error::Problem;
use crate::events::{EventKind, PauseScope};
use crate::git::{Merge, Oid};
use crate::sandbox::CheckoutSpec;
use crate::state::pauses::Hold;
use crate::state::{Attempt, Feedback};

/// What a job knows about the target without its own work.
pub(super) enum TargetState {
    /// `may_repair` says that the job was let through a hold, so it does not wait for another PRD.
    NotTried {
        may_repair: bool,
    },
    Green,
    /// This check is red there, and this job goes on to repair it.
    Red(String),
}

impl TargetState {
    /// Tells the next agent about a failed command, and whether it failed before any agent worked.
    pub(super) fn add_failure(&self, feedback: &mut Vec<Feedback>, failed: &CommandResult, target_name: &str) {
        feedback.push(failed.feedback());
        if let Self::Red(command) = self
            && *command == failed.command
        {
            let note = Feedback::Note(format!(
                "That check was failing before this work began: it fails on {target_name} too. Nothing can land \
                 until it passes, so fix the cause. Do not weaken the check."
            ));
            feedback.retain(|earlier| *earlier != note);
            feedback.push(note);
        }
    }
}

/// Tries a job's failed commands on the target, in the job's own workspace.
pub(super) struct TargetProbe<'a> {
    pub context: &'a Context,
    pub workspace: &'a mut Workspace,
    pub cancel: &'a CancellationToken,
    pub slug: &'a str,
    /// Whether the PRD has `qualityChecks`, which replace most of the project's checks.
    pub has_own_checks: bool,
    pub state: &'a mut TargetState,
    pub attempt: &'a mut Attempt,
}

impl TargetProbe<'_> {
    /// Sends the PRD back to the queue if `failed` was red where its branch began, and the target has been repaired
    /// since. The next job merges the target and checks again, so no agent is paid for the same repair.
    pub(super) async fn requeue_if_repaired(&mut self, head: Oid, failed: &CommandResult) -> StepResult<()> {
        let Some(checks) = self.checks_to_try(failed) else { return Ok(()) };
        let repo = &self.context.repo;
        let target = self.context.target.known_tip()?;
        let Some(base) = repo.merge_base(head, target)? else { return Ok(()) };
        if base == target || !matches!(repo.merge(head, target, target)?, Merge::Clean { .. }) {
            return Ok(());
        }
        if self.passes_on_target(base, &checks).await? || !self.passes_on_target(target, &checks).await? {
            return Ok(());
        }
        self.attempt.waited_for_target = true;
        Err(JobExit::Held(format!(
            "the checks failed on {} when this PRD began, but they pass now",
            self.context.target.name
        )))
    }

    /// Tries a job's first red check on the target, before an agent is paid to repair it.
    pub(super) async fn try_first_red(&mut self, failed: &CommandResult) -> StepResult<()> {
        let TargetState::NotTried { may_repair } = *self.state else { return Ok(()) };
        let Some(checks) = self.checks_to_try(failed) else { return Ok(()) };
        let target = self.context.target.known_tip()?;
        if self.workspace.has_passed(target, &checks, &self.context.check_cache)? {
            return Ok(());
        }
        self.wait_if_held(target, may_repair)?;
        let Some(failed_there) = self.run_on_target(target, &checks).await? else {
            *self.state = TargetState::Green;
            return Ok(());
        };

        // Another job may have found the same meanwhile.
        self.wait_if_held(target, may_repair)?;
        let name = self.context.target.name.clone();
        if let Some(program) = failed_there.missing_program()
            && failed.missing_program() == Some(program)
        {
            let cause = format!("{}, because `{program}` is not installed", failed_there.headline());
            self.hold_queue(target, &format!("the checks already fail on {name}: {cause}"), None)?;
            let hint = format!(
                "{}. To test the checks without an agent, run `ralphd check --sandbox`. Other PRDs wait until {name} \
                 or the config changes.",
                self.workspace.how_to_add(program)
            );
            return Err(JobExit::Fail(Problem::new(cause, hint).with_output(&failed_there.output)));
        }
        let reason = format!("the checks already fail on {name}: {}", failed_there.headline());
        self.hold_queue(target, &reason, Some(self.slug.to_owned()))?;
        self.workspace
            .events()
            .info(format!("This PRD continues, and its agents are told that the check already fails on {name}"));
        *self.state = TargetState::Red(failed_there.command);
        Ok(())
    }

    /// Sends the PRD back to the queue if another job has found `target` red.
    fn wait_if_held(&mut self, target: Oid, may_repair: bool) -> StepResult<()> {
        match self.context.pauses.current().hold {
            Some(hold) if hold.target == target && !may_repair => {
                self.attempt.waited_for_target = true;
                Err(JobExit::Held(hold.reason))
            }
            _ => Ok(()),
        }
    }

    /// Tries `command`, which has failed this PRD for good, on the target. The returned problem says if it fails
    /// there too.
    pub(super) async fn try_final_failure(&mut self, mut problem: Problem, command: &str) -> StepResult<Problem> {
        let checks = project_checks_up_to(self.workspace.config(), self.has_own_checks, command);
        let Some(checks) = checks else { return Ok(problem) };
        let target = self.context.target.tip().await?;
        self.workspace.start_cold().await?;
        let Some(failed) = self.run_on_target(target, &checks).await? else { return Ok(problem) };

        let name = &self.context.target.name;
        let reason = format!("the checks already fail on {name}: {}", failed.headline());
        self.hold_queue(target, &reason, None)?;
        problem.cause += &format!("; it fails on {name} too");
        problem.hint = Some(format!(
            "Fix the code on {name} or the check in .ralph/config.toml, because {reason}. Other PRDs wait until \
                 one of them changes."
        ));
        Ok(problem)
    }

    /// The project's checks up to `failed`, if that is one of them.
    fn checks_to_try(&self, failed: &CommandResult) -> Option<Vec<String>> {
        if failed.kind != CommandKind::Check {
            return None;
        }
        project_checks_up_to(self.workspace.config(), self.has_own_checks, &failed.command)
    }

    async fn passes_on_target(&mut self, target: Oid, checks: &[String]) -> StepResult<bool> {
        if self.workspace.has_passed(target, checks, &self.context.check_cache)? {
            return Ok(true);
        }
        Ok(self.run_on_target(target, checks).await?.is_none())
    }

    /// Runs setup and `checks` on `target`. A failure counts only in a slot without old files.
    async fn run_on_target(&mut self, target: Oid, checks: &[String]) -> StepResult<Option<CommandResult>> {
        self.workspace.events().emit(EventKind::TryingTarget { target: self.context.target.name.clone() });
        let checkout = CheckoutSpec::detached(target, &self.context.target.name, target);
        loop {
            let has_old_files = self.workspace.has_tried_setup() && !self.workspace.config().setup.commands.is_empty();
            let failed = match self.workspace.set_up(&checkout, self.cancel).await? {
                Some(failed_setup) => Some(failed_setup),
                None => {
                    let cache = &self.context.check_cache;
                    let failed = self.workspace.run_checks(&checkout, checks, cache, CachePolicy::RunAll, self.cancel);
                    failed.await?.map(|check| check.result)
                }
            };
            // These are about the target, and not about this PRD.
            self.workspace.take_findings();
            if failed.is_none() || !has_old_files {
                return Ok(failed);
            }
            self.workspace.start_cold().await?;
        }
    }

    fn hold_queue(&self, target: Oid, reason: &str, repairer: Option<String>) -> Result<()> {
        let context = self.context;
        let hold = Hold { target, settings: self.workspace.settings().digest(), reason: reason.to_owned(), repairer };
        let previous = context.pauses.change(|pauses| pauses.hold.replace(hold))?;
        if previous.is_none_or(|previous| previous.reason != reason) {
            let reason = format!("{reason}; other PRDs stay ready until {} or the config changes", context.target.name);
            context.events.emit(EventKind::Paused { scope: PauseScope::Target, reason, until: None });
        }
        Ok(())
    }
}

/// The project's checks that a PRD runs, up to and including `command`. The list is empty for a setup command.
/// A command of the PRD's own says nothing about the target, and gives `None`.
fn project_checks_up_to(config: &Config, has_own_checks: bool, command: &str) -> Option<Vec<String>> {
    let mut checks =
        if has_own_checks { config.checks.always.clone() } else { config.checks.commands(CheckLevel::Gate, None) };
    if let Some(position) = checks.iter().position(|check| check == command) {
        checks.truncate(position + 1);
        return Some(checks);
    }
    let is_setup =
        config.setup.commands.iter().any(|setup| setup.run() == command) || config.service_filled_by(command).is_some();
    is_setup.then(Vec::new)
}
