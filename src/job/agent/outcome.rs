//! What the end of an agent run means for the PRD's budget, and for the provider.

use super::{FinishedRun, ProviderError};
use crate::agent::{self, Outcome};
use crate::config::{Config, Stage};
use crate::egress::Cap;
use crate::error::Problem;
use crate::events::EventKind;
use crate::job::Context;
use crate::job::workspace::{KillReason, Workspace, explain_exit};
use crate::state::pauses::PauseCause;
use crate::state::{Feedback, Record};
use crate::text::{self, one_line, shorten};

#[derive(Debug, PartialEq)]
pub enum RunOutcome {
    Succeeded,
    /// The run counts against the budget, and its marks do not count.
    Failed(String),
    /// ralphd interrupted the run, or its share of the money ran out. It does not count against the budget.
    CutShort(&'static str),
    /// The provider could not serve the run. It does not count against the budget.
    Provider(ProviderError),
    /// No other run of this PRD would do better, so the PRD fails.
    Fatal(Problem),
}

impl RunOutcome {
    pub fn of(run: &FinishedRun, config: &Config) -> Self {
        let error = shorten(&one_line(run.report.error.trim()), 400).into_owned();
        let provider = |cause, until, reason| Self::Provider(ProviderError { cause, until, reason });
        let fatal = |cause: &str, hint: &str| Self::Fatal(Problem::new(format!("{cause}: {error}"), hint));
        let limits = &config.limits;
        if run.asks_for_permissions {
            return Self::Fatal(Problem::new(
                "Claude Code would ask for permissions, because a setting overrides --dangerously-skip-permissions",
                "Look for disableBypassPermissionsMode in the branch's .claude/settings.json, in your own settings and \
                 in your company's managed settings.",
            ));
        }
        // The gateway knows why it refused a request, whatever the CLI makes of that.
        match run.cap {
            Some(Cap::Money) => return Self::CutShort("reached its cost limit"),
            Some(cap) => return Self::Failed(cap.to_string()),
            None => {}
        }
        match (&run.report.outcome, run.killed) {
            (Outcome::Success, None | Some(KillReason::GraceExpired)) => Self::Succeeded,
            (_, Some(KillReason::Interrupted)) => Self::CutShort("interrupted"),
            // The command in the background never ended, so it was a server and the result stands.
            (Outcome::Success, _) if run.report.waited_for_task => Self::Succeeded,
            (Outcome::RateLimited { until }, _) => {
                provider(PauseCause::UsageLimit, *until, format!("usage limit: {error}"))
            }
            (Outcome::Overloaded, _) => {
                provider(PauseCause::Outage, None, format!("the provider is unavailable: {error}"))
            }
            (Outcome::Network, _) => provider(PauseCause::Outage, None, format!("network error: {error}")),
            (Outcome::Auth, _) => {
                let reason = format!(
                    "the credentials were refused ({error}); log in again, or set a new key and restart ralphd"
                );
                provider(PauseCause::Access, None, reason)
            }
            (Outcome::Billing, _) => {
                provider(PauseCause::Access, None, format!("no credit ({error}); add credit to the account"))
            }
            (Outcome::Certificate, _) => {
                let reason = format!(
                    "the provider's certificate is not trusted ({error}); set NODE_EXTRA_CA_CERTS or \
                     CODEX_CA_CERTIFICATE to your company's CA certificate, and restart ralphd"
                );
                provider(PauseCause::Access, None, reason)
            }
            (Outcome::BadModel, _) => {
                fatal("unknown model", "Fix the model name in the PRD, or under [agent] in .ralph/config.toml.")
            }
            (Outcome::ContextOverflow, _) => {
                fatal("the prompt is too long", "Split or shorten the story, or shorten the progress file.")
            }
            (Outcome::CapReached, _) if run.had_cost_limit && run.report.usage.cost_usd > Some(0.0) => {
                Self::CutShort("reached its cost limit")
            }
            (_, Some(KillReason::TimedOut)) => {
                Self::Failed(format!("timed out after {} (limits.iteration)", limits.iteration))
            }
            (_, Some(KillReason::Idle)) => Self::Failed(format!("timed out, idle for {} (limits.idle)", limits.idle)),
            _ => Self::Failed(describe_failure(run, error, config)),
        }
    }

    pub fn keeps_marks(&self) -> bool {
        !matches!(self, Self::Failed(_) | Self::Fatal(_))
    }

    pub fn counts_against_budget(&self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed(_))
    }

    /// Counts the run against its stage's budget. `is_on_branch` says whether its work was accepted.
    pub fn count(&self, record: &mut Record, stage: Stage, is_on_branch: bool) {
        if !self.counts_against_budget() {
            return;
        }
        let attempt = &mut record.attempt;
        match stage {
            Stage::Fix => attempt.fixes += 1,
            // After a good resolution, any further conflict is a new one, and gets attempts of its own.
            Stage::Resolve => {
                attempt.resolves = if is_on_branch { 0 } else { attempt.resolves + 1 };
                attempt.total_resolves += 1;
            }
            Stage::Review | Stage::Audit => {}
            _ => {
                attempt.iterations += 1;
                if let Some(story) = &attempt.last_story {
                    *attempt.misses.entry(story.clone()).or_default() += 1;
                }
                record.steering.iterations += 1;
            }
        }
        self.count_failure(record);
    }

    /// Counts the runs that fail in a row.
    pub fn count_failure(&self, record: &mut Record) {
        let attempt = &mut record.attempt;
        if let Self::Failed(failure) = self {
            attempt.failed_in_a_row += 1;
            attempt.last_failure = Some(failure.clone());
            record.feedback.retain(|feedback| *feedback != Feedback::FailedRun);
            record.feedback.push(Feedback::FailedRun);
        } else if *self == Self::Succeeded {
            attempt.failed_in_a_row = 0;
        }
    }
}

fn describe_failure(run: &FinishedRun, error: String, config: &Config) -> String {
    let exit = explain_exit(run.exit, config);
    if error.is_empty() || run.exit.out_of_memory {
        exit
    } else if run.report.is_silent_exit(run.exit.code) {
        error
    } else {
        format!("{exit}: {error}")
    }
}

impl FinishedRun {
    /// The agent's reason, if it ended by saying that it cannot go on.
    pub fn blocked_reason(&self) -> Option<String> {
        blocked_reason(&self.report.final_text)
    }

    /// The end of a blocked agent's last message, with its lines.
    pub fn question(&self) -> String {
        const MAX_BYTES: usize = 3000;
        let (before, after) = self.report.final_text.rsplit_once("RALPH_BLOCKED").unwrap_or_default();
        let message = format!("{before}{}", after.trim_start_matches([':', ' ']));
        text::plain(text::tail(message.trim(), MAX_BYTES)).into_owned()
    }
}

/// The last line must be `RALPH_BLOCKED: <reason>`, or `RALPH_BLOCKED` alone after the reason.
fn blocked_reason(final_text: &str) -> Option<String> {
    let final_text = final_text.trim_end();
    let (before, last_line) = final_text.rsplit_once('\n').unwrap_or(("", final_text));
    let rest = last_line.trim().strip_prefix("RALPH_BLOCKED")?;
    let reason = if rest.is_empty() { text::tail(before.trim(), 600) } else { rest.strip_prefix(':')?.trim() };
    Some(if reason.is_empty() { "it gave no reason".to_owned() } else { one_line(reason).into_owned() })
}

pub fn announce_end(
    context: &Context,
    workspace: &Workspace,
    run_number: u32,
    run: &FinishedRun,
    outcome: &RunOutcome,
) {
    let config = workspace.config();
    let events = workspace.events();
    let problem = match outcome {
        RunOutcome::Succeeded => None,
        RunOutcome::Failed(failure) => Some(format!("failed: {failure}")),
        RunOutcome::CutShort(reason) => Some((*reason).to_owned()),
        RunOutcome::Provider(error) => Some(error.reason.clone()),
        RunOutcome::Fatal(problem) => Some(problem.cause.clone()),
    };
    let access = agent::access(config, &context.host, &run.choice, workspace.is_isolated());
    events.emit(EventKind::AgentEnded {
        run: run_number,
        problem,
        seconds: run.seconds,
        turns: run.report.turns,
        agent: run.choice.tool(),
        model: run.report.model.clone(),
        usage: run.report.usage,
        estimate: access.is_ok_and(|access| access.subscription),
        is_try: run.stage.is_iteration() && outcome.counts_against_budget(),
    });
    if let Some(call) = &run.report.denied {
        events.warn(agent::explain_denial(call));
    }
    if run.killed == Some(KillReason::GraceExpired) {
        events.info("The agent gave its result but did not exit, so ralphd stopped it (limits.result_grace)");
    } else if run.exit.out_of_memory && *outcome == RunOutcome::Succeeded {
        events.warn(format!("a process was {}", explain_exit(run.exit, config)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::{Choice, Host, Report};
    use crate::process::Exit;
    use crate::queue::PrdId;
    use crate::usage::Usage;

    fn outcome_of(outcome: Outcome, killed: Option<KillReason>) -> RunOutcome {
        let report = Report {
            outcome,
            final_text: String::new(),
            error: "boom".into(),
            usage: Usage::default(),
            turns: None,
            model: None,
            denied: None,
            waited_for_task: false,
        };
        let run = FinishedRun {
            stage: Stage::Implement,
            choice: Choice::usual(&Config::default(), &Host::new([], None), Stage::Implement),
            wanted_provider: String::new(),
            report,
            exit: Exit { code: 3, out_of_memory: false },
            killed,
            output: None,
            seconds: 1.0,
            had_cost_limit: false,
            cap: None,
            was_paid: false,
            asks_for_permissions: false,
        };
        RunOutcome::of(&run, &Config::default())
    }

    #[test]
    fn a_result_counts_if_the_agent_only_failed_to_exit() {
        assert_eq!(outcome_of(Outcome::Success, Some(KillReason::GraceExpired)), RunOutcome::Succeeded);
        assert!(matches!(outcome_of(Outcome::Success, Some(KillReason::TimedOut)), RunOutcome::Failed(_)));
    }

    #[test]
    fn only_the_agents_own_failures_spend_an_attempt() {
        let mut record = Record::new(PrdId { slug: "a".into(), extension: "json".into() }, "ralph-a".into());
        let outcomes = [
            outcome_of(Outcome::Overloaded, Some(KillReason::Idle)),
            outcome_of(Outcome::Failed, Some(KillReason::Interrupted)),
            outcome_of(Outcome::Failed, None),
            outcome_of(Outcome::Failed, None),
        ];
        for outcome in &outcomes {
            outcome.count(&mut record, Stage::Implement, true);
        }
        assert_eq!((record.attempt.iterations, record.attempt.failed_in_a_row), (2, 2));
        assert_eq!(record.attempt.last_failure.as_deref(), Some("exit 3: boom"));
        assert_eq!(record.feedback, [Feedback::FailedRun]);
    }

    #[test]
    fn only_a_last_line_of_its_own_blocks() {
        assert_eq!(blocked_reason("No API key.\nRALPH_BLOCKED\n").as_deref(), Some("No API key."));
        assert_eq!(blocked_reason("RALPH_BLOCKED: no key").as_deref(), Some("no key"));
        for text in ["RALPH_BLOCKED\nbut then it worked", "I am not RALPH_BLOCKED", "RALPH_BLOCKED is not needed"] {
            assert_eq!(blocked_reason(text), None);
        }
    }
}
