//! Each event as one line for a person.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::{CommandStatus, Event, EventKind, Phase, Purpose};
use crate::queue::State;
use crate::queue::archive::Delivery;
use crate::text::{self, count, one_line, shorten};
use crate::usage::Usage;

/// "$0.42", "$0.42 (estimate)", or "cost unknown": never $0 for a cost that was not reported.
pub fn cost(usage: &Usage, estimate: bool) -> String {
    let label = if estimate { " (estimate)" } else { "" };
    match usage.cost_usd {
        Some(usd) if usd > 0.0 && usd < 0.01 => format!("${usd:.4}{label}"),
        Some(usd) => format!("${usd:.2}{label}"),
        None => "cost unknown".to_owned(),
    }
}

fn took(seconds: f64) -> String {
    text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

impl Event {
    /// The message of its log line, if it has one: a single line, free of escapes.
    pub fn message(&self, zone: &TimeZone) -> Option<String> {
        let message = self.kind.describe(zone)?;
        let message = match (&self.slug, self.slot) {
            (Some(slug), None) => format!("{slug}: {message}"),
            _ => message,
        };
        Some(one_line(&message).into_owned())
    }
}

impl EventKind {
    /// The wording alone, which may still hold anything that users or agents wrote.
    pub fn describe(&self, zone: &TimeZone) -> Option<String> {
        Some(match self {
            Self::Started { pid, workers, target, runtime } => {
                let version = env!("CARGO_PKG_VERSION");
                format!(
                    "Started ralphd {version} (pid {pid}): {}, target {target}, {runtime}",
                    count(*workers, "slot", "slots")
                )
            }
            Self::Scaled { workers } => format!("Now using {}", count(*workers, "slot", "slots")),
            Self::Drained { done, not_done } => format!("Nothing more to start: {done} done, {not_done} not done"),
            Self::Stopped { reason, done, not_done } => format!("Stopped ({reason}): {done} done, {not_done} not done"),
            Self::Paused { scope, reason, until: None } => format!("Paused ({scope}): {reason}"),
            Self::Paused { scope, reason, until: Some(until) } => {
                format!(
                    "Paused ({scope}) until {}: {reason}",
                    until.to_zoned_datetime(zone.clone()).strftime("%F %T %Z")
                )
            }
            Self::Reloaded { problem: None } => "Reloaded the config".to_owned(),
            Self::Reloaded { problem: Some(problem) } => {
                format!("Warning: the config was not reloaded, and the old one stays: {problem}")
            }
            Self::Resumed { scope } => format!("Resumed ({scope})"),
            Self::Waiting { reason } => reason.clone()?,
            Self::Claimed { branch, stories_total, stories_done } => {
                format!("Working on {branch}, {stories_done}/{stories_total} stories passed")
            }
            Self::Phase { phase: Phase::Gate, detail } => format!("Gate: {detail}"),
            Self::Phase { phase: Phase::Waiting, detail } => format!("Waiting {detail}"),
            Self::CommandEnded { purpose, command, verdict, detail, seconds, .. } => {
                describe_command(*purpose, command, *verdict, detail, *seconds)
            }
            Self::TryingTarget { target } => format!("Trying it on {target} alone"),
            Self::AgentStarted { stage, attempt, budget, story, title, agent, model, .. } => {
                let model = model.as_ref().map(|model| format!(", {model}")).unwrap_or_default();
                let title = shorten(title, 100);
                match story.as_ref().filter(|_| stage.is_iteration()) {
                    Some(story) => format!("Iteration {attempt}/{budget}: {story} {title} ({agent}{model})"),
                    None => format!("Agent to {} ({attempt}/{budget}): {title} ({agent}{model})", stage.name()),
                }
            }
            Self::ToolCall { name, detail } => format!("▸ {:<8} {}", shorten(name, 40), shorten(detail, 160)),
            Self::Message { text } => format!("✦ {}", shorten(text, 400)),
            Self::Notice { text } => format!("· {}", shorten(text, 400)),
            Self::AgentEnded { problem, seconds, turns, usage, estimate, .. } => {
                let mut parts = vec![format!("⏱ {}", took(*seconds))];
                parts.extend(turns.map(|turns| count(turns as usize, "turn", "turns")));
                if usage.input_tokens + usage.output_tokens > 0 {
                    parts.push(format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens));
                }
                parts.push(cost(usage, *estimate));
                parts.extend(problem.clone());
                parts.join(" │ ")
            }
            Self::StoriesPassed { stories, stories_total, stories_done } => {
                format!("Passed {} ({stories_done}/{stories_total})", text::some_of(stories, 8))
            }
            Self::Done { result, target, commit, detail, folder } => {
                let at = commit.map(|commit| format!(" as {}", commit.short())).unwrap_or_default();
                let what = match result {
                    Delivery::Landed => format!("Landed on {target}{at}"),
                    Delivery::MergedByHand => format!("Its branch is in {target} already"),
                    Delivery::PullRequest => "Delivered as a pull request".to_owned(),
                    Delivery::Written => "Written".to_owned(),
                    Delivery::Branch => "Delivered as a branch".to_owned(),
                    Delivery::NothingToDo => "Every story had passed: nothing to do".to_owned(),
                };
                let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
                format!("{what}{detail}; archived in {folder}")
            }
            Self::Ended { state: State::Ready, reason } => format!("Back to ready: {reason}"),
            Self::Ended { state: State::Draft, reason } => format!("Cancelled: {reason}"),
            Self::Ended { state, reason } => format!("Now ~{state}: {reason}"),
            Self::Info { text } => text.clone(),
            Self::Warning { text } => format!("Warning: {text}"),
            Self::Phase { .. } | Self::MergeQueue { .. } | Self::Unknown => return None,
        })
    }
}

fn describe_command(purpose: Purpose, command: &str, verdict: CommandStatus, detail: &str, seconds: f64) -> String {
    let what = if purpose == Purpose::Setup { "Setup" } else { "Check" };
    let (command, took) = (shorten(command, 160), took(seconds));
    match verdict {
        CommandStatus::Passed => format!("{what} passed in {took}: {command}"),
        CommandStatus::Flaky => format!("{what} is flaky, and passed on a rerun in {took}: {command}"),
        CommandStatus::Skipped => format!("{what} skipped, {detail}: {command}"),
        CommandStatus::Failed => format!("{what} failed in {took} ({detail}): {command}"),
    }
}
