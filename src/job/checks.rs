//! What a job does when setup or a check fails: try again, or tell the next agent.

use tokio_util::sync::CancellationToken;

use super::Job;
use super::exit::{JobExit, StepResult};
use super::workspace::{CachePolicy, CheckFinding, FailedCheck};
use crate::config::CheckLevel;
use crate::error::Problem;
use crate::sandbox::CheckoutSpec;
use crate::state::Feedback;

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
        self.record.attempt.refusals.extend(self.workspace.network.refusals());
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
                self.events.info("Setup failed in a reused slot; retrying in a clean one");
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
        let service = self.config.service_filled_by(&failed.command);
        let table = service.map_or("setup".to_owned(), |name| format!("services.{name}"));
        let hint = format!("Make the command work, or fix [{table}] in .ralph/config.toml.");
        let problem = Problem::new(failed.headline(), hint).with_output(&failed.output);
        Err(JobExit::Fail(self.target_probe().try_final_failure(problem, &failed.command).await?))
    }
}
