//! Runs an agent for a job, and decides from the way that it ended how the job goes on.

use anyhow::Result;

use super::Job;
use super::agent::{self, AgentRun, BriefSource, FinishedRun, ProviderError, RunOutcome, Task, verdicts};
use super::exit::{JobExit, StepResult};
use super::next::MAX_FAILED_RUNS;
use super::workspace::KillReason;
use crate::config::{CheckLevel, Stage};
use crate::error::Problem;
use crate::prd::Story;
use crate::prompt::{Brief, NetworkBrief};
use crate::state::pauses::PauseCause;
use crate::state::{Attempt, BlockCause, Feedback};
use crate::text;

/// A PRD may lose this many paid runs to errors of the provider, and one more for each of its stories.
const MAX_PAID_OUTAGES: usize = 5;

/// What a run is for. Each has a budget of its own.
#[derive(Clone, Copy)]
enum Errand {
    /// The usual work of its stage.
    Stage,
    Findings,
    Requests,
}

impl Job {
    pub(super) fn brief(&self, story: Option<&Story>, level: CheckLevel) -> Result<Brief> {
        let source = BriefSource {
            repo: &self.context.repo,
            layout: &self.context.layout,
            store: &self.context.store,
            config: &self.config,
            target: &self.context.target.name,
            target_commit: self.context.target.known_tip()?,
            prd: &self.prd,
            kind: &self.kind,
            record: &self.record,
        };
        let mut brief = source.brief(story, level)?;
        // Setup may have met a refusal in this very step.
        brief.network =
            NetworkBrief::new(&self.config, &(&self.record.attempt.refusals | &self.workspace.network.refusals()));
        Ok(brief)
    }

    pub(super) async fn run_agent(&mut self, task: Task) -> StepResult<()> {
        let errand = if task.brief.guard.is_some() {
            Errand::Findings
        } else if task.brief.requests.is_empty() {
            Errand::Stage
        } else {
            Errand::Requests
        };
        let run = AgentRun::new(
            &self.context,
            &self.workspace,
            &self.entry,
            &self.prd,
            task,
            &self.record.attempt,
            &self.cancel,
        );
        let finished = run.run(&mut self.record).await?;
        let outcome = RunOutcome::of(&finished, &self.config);
        let outcome = agent::blame_provider(&self.context, &self.entry.id, &finished, outcome);
        self.record_run(&finished, &outcome, errand)?;
        self.handle_run_end(&finished, outcome).await
    }

    /// Puts the run's work on the branch, and its result in the record.
    fn record_run(&mut self, run: &FinishedRun, outcome: &RunOutcome, errand: Errand) -> StepResult<()> {
        let succeeded = matches!(outcome, RunOutcome::Succeeded);
        if !succeeded {
            // If a full disk broke the run, it stays open and is collected later, like an interrupted one.
            self.workspace.ensure_disk_space()?;
        }
        agent::announce_end(&self.context, &self.workspace, self.record.runs, run, outcome);
        if succeeded && run.stage == Stage::Review {
            // The rest of the feedback is for the next agent that works on a story.
            self.record.feedback.retain(|feedback| *feedback != Feedback::FailedRun);
        } else if succeeded {
            self.record.feedback.clear();
            // Other notes are for one run. An answer holds for good, and an auditor needs a note on the findings.
            if self.record.question.is_some() || matches!(errand, Errand::Findings) {
                self.record.account.notes = self.record.notes_with(self.context.store.note(&self.entry.id));
            }
            self.record.question = None;
        }

        let is_finished = succeeded && run.blocked_reason().is_none();
        let final_text = is_finished.then_some(run.report.final_text.as_str());
        let is_on_branch = self.collector().apply_output(run.output.as_ref(), outcome.keeps_marks(), final_text)?;
        self.record.attempt.refusals.extend(self.workspace.network.refusals());
        self.record.attempt.denied = run.report.denied.as_deref().map(|call| self.context.secrets.redact(call).into());
        match errand {
            Errand::Stage => outcome.count(&mut self.record, run.stage, is_on_branch),
            Errand::Findings => {
                let final_text = self.context.secrets.redact(&run.report.final_text);
                verdicts::apply_run_about_findings(&mut self.record, &self.events, run.stage, outcome, &final_text);
            }
            Errand::Requests => {
                outcome.count_failure(&mut self.record);
                if is_finished {
                    self.record.requests.clear();
                }
            }
        }
        if outcome.counts_against_budget() {
            self.outages = 0;
        } else if is_paid_outage(run, outcome) {
            self.record.attempt.paid_outages += 1;
        }
        self.save()?;
        if succeeded && run.stage != Stage::Review {
            self.context.store.remove_note(&self.entry.id)?;
        }
        Ok(())
    }

    async fn handle_run_end(&mut self, run: &FinishedRun, outcome: RunOutcome) -> StepResult<()> {
        let provider = run.choice.provider.clone();
        let is_last_outage = is_paid_outage(run, &outcome) && has_too_many_paid_outages(&self.record.attempt);
        match outcome {
            RunOutcome::Succeeded => {
                agent::resume_provider(&self.context, &provider)?;
                // An auditor that gives up has refused, and the gate reports that with the findings.
                let Some(reason) = run.blocked_reason().filter(|_| run.stage != Stage::Audit) else { return Ok(()) };
                let slug = text::shell_word(self.entry.slug());
                let hint = format!("Provide what the agent asks for, or answer it with `ralphd answer {slug} TEXT`.");
                let problem = Problem::new(format!("the agent is blocked: {reason}"), hint);
                self.record.question = Some(self.context.secrets.redact(&run.question()).into_owned());
                let output = text::tail(&run.report.final_text, 8 << 10);
                Err(JobExit::Block(problem.with_output(output), Some(BlockCause::Question)))
            }
            RunOutcome::Failed(_) => {
                agent::resume_provider(&self.context, &provider)?;
                let failed_runs = self.record.attempt.failed_in_a_row;
                // Some CLIs hang in silence when they meet a usage limit, so the next run waits a while.
                if run.killed == Some(KillReason::Idle)
                    && failed_runs < MAX_FAILED_RUNS
                    && let Some(delay) = self.config.limits.retry_delays.get(failed_runs.saturating_sub(1) as usize)
                {
                    self.wait(delay.0, &format!("{delay} before a retry, because the agent hung")).await?;
                }
                Ok(())
            }
            RunOutcome::CutShort(_) => Ok(()),
            RunOutcome::Provider(error) if is_last_outage => {
                let runs = self.record.attempt.paid_outages;
                Err(JobExit::fail(
                    format!(
                        "{runs} agent runs did some work and then got an error from {provider}; the last error was: {}",
                        error.reason
                    ),
                    "Their work is on the branch. Retry the PRD when the provider works again.",
                ))
            }
            RunOutcome::Provider(error) => self.handle_provider_error(run, error).await,
            RunOutcome::Fatal(problem) => Err(JobExit::Fail(problem)),
        }
    }

    /// Waits out a short outage in the slot. Anything longer pauses the provider. The job then goes on with a
    /// fallback, or frees its slot.
    async fn handle_provider_error(&mut self, run: &FinishedRun, error: ProviderError) -> StepResult<()> {
        let provider = &run.choice.provider;
        let delays = &self.config.limits.retry_delays;
        let was_paused = self.context.pauses.current().providers.contains_key(provider);
        if error.cause == PauseCause::Outage
            && !was_paused
            && let Some(delay) = delays.get(self.outages)
        {
            self.outages += 1;
            return self.wait(delay.0, &format!("{delay} to try {provider} again")).await;
        }
        agent::pause_provider(&self.context, provider, &error, delays)?;
        self.outages = 0;
        let candidates = agent::with_fallbacks(&self.config, &self.context.host, run.wanted_provider.clone());
        let paused = self.context.pauses.current().providers;
        if candidates.iter().any(|candidate| !paused.contains_key(candidate)) {
            return Ok(());
        }
        Err(JobExit::Yield { provider: run.wanted_provider.clone(), reason: error.reason })
    }
}

/// A usage limit with a known end does not count, because no run is tried before that end.
fn is_paid_outage(run: &FinishedRun, outcome: &RunOutcome) -> bool {
    run.was_paid && matches!(outcome, RunOutcome::Provider(error) if error.until.is_none())
}

fn has_too_many_paid_outages(attempt: &Attempt) -> bool {
    attempt.paid_outages as usize >= MAX_PAID_OUTAGES + attempt.stories_seen_open.len()
}
