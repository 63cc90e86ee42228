//! Pauses a model provider that cannot serve agents, and resumes it once a run gets through.

use anyhow::Result;
use jiff::Timestamp;

use super::{FinishedRun, RunOutcome};
use crate::agent::{self, Outcome};
use crate::config::{AgentRole, Span, Tool};
use crate::events::{EventKind, PauseScope};
use crate::job::Context;
use crate::queue::PrdId;
use crate::state::pauses::{Pause, PauseCause, back_off};

#[derive(Debug, PartialEq)]
pub struct ProviderError {
    pub cause: PauseCause,
    /// When the provider says that it will work again.
    pub until: Option<Timestamp>,
    pub reason: String,
}

/// Turns the failure of one PRD into an error of its provider, if every other PRD would meet it too.
pub fn blame_provider(context: &Context, id: &PrdId, run: &FinishedRun, outcome: RunOutcome) -> RunOutcome {
    let needs_person = |reason| RunOutcome::Provider(ProviderError { cause: PauseCause::Access, until: None, reason });
    if run.asks_for_permissions
        && let Some(problem) = agent::find_disabled_bypass(&context.host)
    {
        return needs_person(problem.to_string());
    }
    // No PRD has asked for the model of a fallback.
    if let (RunOutcome::Fatal(problem), AgentRole::Fallback(_)) = (&outcome, run.choice.role)
        && run.report.outcome == Outcome::BadModel
    {
        return needs_person(format!("{}; fix {}", problem.cause, run.choice.role.key()));
    }
    let failure = match &outcome {
        RunOutcome::Fatal(problem) if run.asks_for_permissions => &problem.cause,
        RunOutcome::Failed(failure) if has_failed_early(run) => failure,
        _ => {
            context.early_failures.forget(id);
            return outcome;
        }
    };
    let provider = &run.choice.provider;
    let is_in_doubt = context.pauses.current().providers.get(provider).is_some_and(|it| it.cause == PauseCause::Access);
    if !context.early_failures.record(id, provider, failure, is_in_doubt) {
        return outcome;
    }
    needs_person(format!(
        "different PRDs fail in the same way before their first tool call ({failure}); fix that, and run `ralphd \
         resume`"
    ))
}

/// A user's own program reports no tool calls. It has an exit code for errors of its provider.
fn has_failed_early(run: &FinishedRun) -> bool {
    let has_words = !run.report.is_silent_exit(run.exit.code);
    let is_own_error = matches!(run.report.outcome, Outcome::Failed | Outcome::StartupError) && run.killed.is_none();
    has_words && is_own_error && !run.was_paid && run.cap.is_none() && run.choice.tool() != Tool::Command
}

pub fn pause_provider(context: &Context, provider: &str, error: &ProviderError, delays: &[Span]) -> Result<()> {
    let now = Timestamp::now();
    let stated_end = error.until.filter(|until| *until > now);
    let round = match context.pauses.current().providers.get(provider) {
        // Several slots meet the same error together, and that must not make the pause longer.
        Some(pause) if pause.until > now && stated_end <= Some(pause.until) => return Ok(()),
        Some(pause) => pause.round + 1,
        // The slot has waited out each of `delays` already.
        None if error.cause == PauseCause::Outage => delays.len(),
        None => 0,
    };
    let until = match stated_end {
        Some(until) => until,
        None => now.checked_add(back_off(delays, round))?,
    };
    let pause = Pause { cause: error.cause, reason: error.reason.clone(), until, round };
    context.pauses.change(|pauses| pauses.providers.insert(provider.to_owned(), pause))?;
    context.events.emit(EventKind::Paused {
        scope: PauseScope::Provider(provider.to_owned()),
        reason: error.reason.clone(),
        until: Some(until),
    });
    Ok(())
}

/// Ends the provider's pause if its time is up. A run that began before the pause proves nothing.
pub fn resume_provider(context: &Context, provider: &str) -> Result<()> {
    let was_resumed = context.pauses.change(|pauses| {
        let is_over = pauses.providers.get(provider).is_some_and(|pause| pause.until <= Timestamp::now());
        if is_over {
            pauses.providers.remove(provider);
        }
        is_over
    })?;
    if was_resumed {
        context.events.emit(EventKind::Resumed { scope: PauseScope::Provider(provider.to_owned()) });
        context.wake.notify_one();
    }
    Ok(())
}
