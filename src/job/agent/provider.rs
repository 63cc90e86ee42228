//! Pauses a model provider that cannot serve agents, and resumes it once a run gets through.

use anyhow::Result;
use jiff::Timestamp;

use crate::config::Span;
use crate::events::{EventKind, PauseScope};
use crate::job::Context;
use crate::state::pauses::{Pause, PauseCause, back_off};

#[derive(Debug, PartialEq)]
pub struct ProviderError {
    pub cause: PauseCause,
    /// When the provider says that it will work again.
    pub until: Option<Timestamp>,
    pub reason: String,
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
