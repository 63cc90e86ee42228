//! What a job does when setup or a check fails: try again, tell the next agent, or blame the target.

use tokio_util::sync::CancellationToken;

use super::Job;
use super::exit::{JobExit, StepResult};
use super::workspace::{CachePolicy, CheckFinding, FailedCheck};
use crate::config::CheckLevel;
use crate::error::Problem;
use crate::events::{EventKind, PauseScope};
use crate::sandbox::CheckoutSpec;
use crate::state::Feedback;
use crate::state::pauses::Hold;

impl Job {
    pub(super) fn checks(&self, level: CheckLevel) -> Vec<String> {
        self.kind.checks(&self.config.checks, &self.prd, level)
    }

    /// Runs `commands` until one fails, and notes what the summary and the next agent must know.
    pub(super) async fn run_checks(
        &mut self,
        checkout: &CheckoutSpec,
        commands: &[String],
        policy: CachePolicy,
        cancel: &CancellationToken,
    ) -> StepResult<Option<FailedCheck>> {
        let result = self.workspace.run_checks(checkout, commands, &self.context.check_cache, policy, cancel).await;
        // The gate's checks are the last to run before a summary is made.
        self.gate_remarks.clear();
        for finding in self.workspace.take_findings() {
            if let CheckFinding::Flaky(_) = finding {
                self.record.remarks.insert(finding.to_string());
                continue;
            }
            self.gate_remarks.push(self.context.secrets.redact(&finding.to_string()).into_owned());
            if let CheckFinding::Rewrote { command, files } = finding {
                let note = Feedback::Note(format!(
                    "The check `{command}` changed these files, and those changes were not kept. \
                     Run it yourself, and commit what it changes: {files}"
                ));
                self.record.feedback.retain(|earlier| *earlier != note);
                self.record.feedback.push(note);
            }
        }
        result
    }

    /// Sets the branch up for an agent. If an earlier agent broke setup, the agent still runs and is told so.
    pub(super) async fn set_up_for_agent(&mut self, checkout: &CheckoutSpec) -> StepResult<()> {
        if !self.workspace.has_tried_setup() {
            return self.ensure_first_setup(checkout).await;
        }
        // Running a setup that is known to fail would only repeat what the feedback says already.
        let is_in_feedback = self.record.feedback.iter().any(|feedback| matches!(feedback, Feedback::FailedCommand(_)));
        if self.workspace.setup_failed_on(checkout)? && is_in_feedback {
            return Ok(self.workspace.sandbox().checkout(checkout).await?);
        }
        if let Some(failed) = self.workspace.set_up(checkout, &self.cancel).await? {
            self.record.feedback.push(failed.feedback());
        }
        Ok(())
    }

    /// Runs the job's first setup, and tries it again after each of `limits.retry_delays`. It does nothing once
    /// setup has been tried. If an agent may have broken setup, a failure is feedback and no error.
    pub(super) async fn ensure_first_setup(&mut self, checkout: &CheckoutSpec) -> StepResult<()> {
        if self.workspace.has_tried_setup() {
            return Ok(());
        }
        let mut delays = self.config.limits.retry_delays.clone().into_iter();
        let failed = loop {
            let Some(failed) = self.workspace.set_up(checkout, &self.cancel).await? else { return Ok(()) };
            if self.workspace.is_warm() {
                self.events.info("Setup failed in a warm slot; trying from cold");
                self.workspace.start_cold().await?;
                continue;
            }
            let Some(delay) = delays.next() else { break failed };
            self.wait(delay.0, &format!("{delay} to try setup again")).await?;
        };

        // On a commit that was never green, an agent's change may be the cause, and an agent can fix it.
        if self.record.tips.green != Some(checkout.commit) {
            self.record.feedback.push(failed.feedback());
            return Ok(());
        }
        let hint = "Make the command work, or correct [setup] in .ralph/config.toml.";
        let problem = Problem::new(failed.headline(), hint).with_output(&failed.output);
        Err(JobExit::Fail(self.check_target_alone(problem, &failed.command).await?))
    }

    /// Finds out whether `command`, which has failed this PRD, also fails on the target without the PRD's
    /// work. If it does, every PRD would fail, so the queue is held and the returned problem says so.
    pub(super) async fn check_target_alone(&mut self, mut problem: Problem, command: &str) -> StepResult<Problem> {
        let Some(checks) = self.project_checks_up_to(command) else { return Ok(problem) };
        let context = self.context.clone();
        let target = context.target.tip().await?;
        let name = &context.target.name;
        self.events.emit(EventKind::TryingTarget { target: name.clone() });

        self.workspace.start_cold().await?;
        let checkout = self.branch().detached_checkout(target, target);
        let cancel = self.cancel.clone();
        let failed = match self.workspace.set_up(&checkout, &cancel).await? {
            Some(failed_setup) => Some(failed_setup),
            None => self.run_checks(&checkout, &checks, CachePolicy::RunAll, &cancel).await?.map(|check| check.result),
        };
        let Some(failed) = failed else { return Ok(problem) };

        let reason = format!("{name} is red itself: {}", failed.headline());
        let hold = Hold { target, settings: self.workspace.settings().digest(), reason: reason.clone() };
        context.pauses.change(|pauses| pauses.hold = Some(hold))?;
        context.events.emit(EventKind::Paused {
            scope: PauseScope::Target,
            reason: format!("{reason}; other PRDs stay ready until {name} or the config changes"),
            until: None,
        });
        problem.cause += &format!("; it fails on {name} too");
        problem.hint =
            Some(format!("Mend {name} or .ralph/config.toml: {reason}. Other PRDs wait until one of the two changes."));
        Ok(problem)
    }

    /// The project's checks that this PRD runs, up to and including `command`. The list is empty for a
    /// setup command. A command of the PRD's own says nothing about the target, and gives `None`.
    fn project_checks_up_to(&self, command: &str) -> Option<Vec<String>> {
        let mut checks = match self.prd.quality_checks {
            Some(_) => self.config.checks.always.clone(),
            None => self.config.checks.commands(CheckLevel::Gate, None),
        };
        if let Some(position) = checks.iter().position(|check| check == command) {
            checks.truncate(position + 1);
            return Some(checks);
        }
        let is_setup = self.config.setup.commands.iter().any(|setup| setup.run() == command);
        if is_setup { Some(Vec::new()) } else { None }
    }
}
