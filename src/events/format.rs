//! Formats each event as one line for a person, and gives that line a tone.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::{CommandStatus, Event, EventKind, Phase, Purpose};
use crate::git::Oid;
use crate::queue::archive::Delivery;
use crate::queue::{State, objective};
use crate::text::{self, count, one_line, shorten, some_of};
use crate::usage::Usage;

/// The parts of a log line that `log_parser` looks for. Both sides use these constants, so that they
/// cannot drift apart. Old log files still hold the old text, so avoid changing one.
pub(super) mod marker {
    pub const DAEMON_TAG: &str = "ralphd";
    pub const SLOT_TAG: &str = "W";
    /// Follows the slug in a message about a PRD that has no slot.
    pub const AFTER_SLUG: &str = ": ";

    pub const CLAIMED: &str = "Working on ";
    /// Follows the branch in a message that starts with [`CLAIMED`].
    pub const AFTER_BRANCH: &str = ", ";
    pub const ITERATION: &str = "Iteration";
    pub const STORIES_PASSED: &str = "Passed";
    pub const PAUSED: &str = "Paused";
    pub const RESUMED: &str = "Resumed";
    pub const WARNING: &str = "Warning";

    pub const SETUP_PASSED: &str = "Setup passed";
    pub const SETUP_SKIPPED: &str = "Setup skipped";
    pub const SETUP_FAILED: &str = "Setup failed";
    pub const CHECK_PASSED: &str = "Check passed";
    pub const CHECK_FLAKY: &str = "Check is flaky";
    pub const CHECK_SKIPPED: &str = "Check skipped";
    pub const CHECK_FAILED: &str = "Check failed";

    pub const LANDED: &str = "Landed";
    pub const DELIVERED: &str = "Delivered";
    pub const MERGED_BY_HAND: &str = "Its branch is in";
    pub const BACK_TO_READY: &str = "Back to ready";
    pub const CANCELLED: &str = "Cancelled";
    pub const PARKED: &str = "Now ~";

    pub const TOOL_CALL: &str = "▸";
    pub const AGENT_MESSAGE: &str = "✦";
    pub const NOTICE: &str = "·";
    pub const AGENT_ENDED: &str = "⏱";

    pub const DATE: &str = "──";
    pub const DEBUG: &str = "debug:";
}

/// What kind of news a line is. A terminal shows each tone in its own style.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    /// The start of an iteration.
    Heading,
    /// A detail that most readers skip.
    Muted,
    Success,
    /// A PRD's work has landed, or is delivered in another way.
    Delivered,
    Warning,
    Failure,
}

/// The log tag of a PRD in a slot: `W<slot>:<objective>`.
pub fn worker_tag(slot: usize, slug: &str) -> String {
    let name: String = one_line(objective(slug)).chars().take(20).collect();
    format!("{}{slot}:{}", marker::SLOT_TAG, name.replace(']', ")"))
}

/// Returns "$0.42", "$0.42 (estimate)" or "cost unknown". A cost that was not reported never shows as $0.
pub fn cost(usage: &Usage, estimate: bool) -> String {
    let label = if estimate { " (estimate)" } else { "" };
    match usage.cost_usd {
        Some(usd) if usd > 0.0 && usd < 0.01 => format!("${usd:.4}{label}"),
        Some(usd) => format!("${usd:.2}{label}"),
        None => "cost unknown".to_owned(),
    }
}

/// Formats the `seconds` field of an event.
pub fn duration(seconds: f64) -> String {
    text::duration(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

impl Event {
    /// The text between the brackets of the event's log line.
    pub fn tag(&self) -> String {
        match (self.slot, &self.slug) {
            (Some(slot), Some(slug)) => worker_tag(slot, slug),
            _ => marker::DAEMON_TAG.to_owned(),
        }
    }

    /// The message of the event's log line, if it has one. It is a single line without terminal escapes.
    pub fn message(&self, zone: &TimeZone) -> Option<String> {
        let mut message = self.kind.describe(zone)?;
        if let Some(slug) = self.slug_without_slot() {
            message = format!("{slug}{}{message}", marker::AFTER_SLUG);
        }
        Some(one_line(&message).into_owned())
    }

    /// A message that starts with a slug is plain, because a reader of the log file cannot tell its tone.
    pub(super) fn tone(&self) -> Tone {
        if self.slug_without_slot().is_some() { Tone::Plain } else { self.kind.tone() }
    }

    /// The slug of a PRD that has no slot. The tag does not name such a PRD, so the message has to.
    fn slug_without_slot(&self) -> Option<&str> {
        if self.slot.is_none() { self.slug.as_deref() } else { None }
    }
}

impl EventKind {
    /// The event in words. They are not cleaned, so they may hold anything that users or agents wrote.
    pub(super) fn describe(&self, zone: &TimeZone) -> Option<String> {
        use marker::*;

        Some(match self {
            Self::Started { pid, workers, target, runtime } => {
                let version = env!("CARGO_PKG_VERSION");
                let slots = count(*workers, "slot", "slots");
                format!("Started ralphd {version} (pid {pid}): {slots}, target {target}, {runtime}")
            }
            Self::Scaled { workers } => format!("Now using {}", count(*workers, "slot", "slots")),
            Self::Drained { done, not_done } => format!("Nothing more to start: {done} done, {not_done} not done"),
            Self::Stopped { reason, done, not_done } => format!("Stopped ({reason}): {done} done, {not_done} not done"),
            Self::Paused { scope, reason, until: None } => format!("{PAUSED} ({scope}): {reason}"),
            Self::Paused { scope, reason, until: Some(until) } => {
                let until = until.to_zoned_datetime(zone.clone());
                format!("{PAUSED} ({scope}) until {}: {reason}", until.strftime("%F %T %Z"))
            }
            Self::Reloaded { problem: None } => "Reloaded the config".to_owned(),
            Self::Reloaded { problem: Some(problem) } => {
                format!("{WARNING}: the config was not reloaded, so the old one is still in use: {problem}")
            }
            Self::Resumed { scope } => format!("{RESUMED} ({scope})"),
            Self::Waiting { reason } => reason.clone()?,
            Self::Claimed { branch, stories_total, stories_done } => {
                format!("{CLAIMED}{branch}{AFTER_BRANCH}{stories_done}/{stories_total} stories passed")
            }
            Self::Phase { phase: Phase::Gate, detail } => format!("Gate: {detail}"),
            Self::Phase { phase: Phase::Waiting, detail } => format!("Waiting {detail}"),
            Self::CommandEnded { purpose, command, verdict, detail, seconds, .. } => {
                describe_command(*purpose, command, *verdict, detail, *seconds)
            }
            Self::MixingTests { text } | Self::Verdict { text, .. } => text.clone(),
            Self::TryingTarget { target } => format!("Running the same check on {target}, without this PRD's changes"),
            Self::AgentStarted { stage, attempt, budget, title, agent, model, .. } => {
                let model = model.as_ref().map(|model| format!(", {model}")).unwrap_or_default();
                let title = shorten(title, 100);
                match self.iteration_story() {
                    Some(story) => format!("{ITERATION} {attempt}/{budget}: {story} {title} ({agent}{model})"),
                    None => format!("Agent to {} (attempt {attempt}/{budget}): {title} ({agent}{model})", stage.name()),
                }
            }
            Self::ToolCall { name, detail } => {
                format!("{TOOL_CALL} {:<8} {}", shorten(name, 40), shorten(detail, 160))
            }
            Self::Message { text } => format!("{AGENT_MESSAGE} {}", shorten(text, 400)),
            Self::Notice { text } => format!("{NOTICE} {}", shorten(text, 400)),
            Self::AgentEnded { problem, seconds, turns, usage, estimate, .. } => {
                describe_agent_end(*seconds, *turns, usage, *estimate, problem.as_deref())
            }
            Self::StoriesPassed { stories, stories_total, stories_done } => {
                format!("{STORIES_PASSED} {} ({stories_done}/{stories_total})", some_of(stories, 8))
            }
            Self::Done { result, target, commit, detail, folder } => {
                let delivery = describe_delivery(*result, target, *commit);
                let detail = if detail.is_empty() { String::new() } else { format!(" ({detail})") };
                format!("{delivery}{detail}; archived in {folder}")
            }
            Self::Ended { state: State::Ready, reason } => format!("{BACK_TO_READY}: {reason}"),
            Self::Ended { state: State::Draft, reason } => format!("{CANCELLED}: {reason}"),
            Self::Ended { state, reason } => format!("{PARKED}{state}: {reason}"),
            Self::Info { text } => text.clone(),
            Self::Warning { text } => format!("{WARNING}: {text}"),
            Self::Phase { .. } | Self::MergeQueue { .. } | Self::Unknown => return None,
        })
    }

    fn tone(&self) -> Tone {
        match self {
            Self::AgentStarted { .. } if self.iteration_story().is_some() => Tone::Heading,
            Self::ToolCall { .. } | Self::Notice { .. } | Self::AgentEnded { .. } => Tone::Muted,
            Self::StoriesPassed { .. } | Self::Resumed { .. } => Tone::Success,
            Self::Paused { .. } | Self::Reloaded { problem: Some(_) } | Self::Warning { .. } => Tone::Warning,
            Self::CommandEnded { purpose, verdict, .. } => match (verdict, purpose) {
                (CommandStatus::Passed, _) => Tone::Success,
                (CommandStatus::Flaky, Purpose::Check) => Tone::Warning,
                (CommandStatus::Flaky, Purpose::Setup) => Tone::Plain,
                (CommandStatus::Skipped, _) => Tone::Muted,
                (CommandStatus::Failed, _) => Tone::Failure,
            },
            Self::Done { result: Delivery::Written | Delivery::NothingToDo, .. } => Tone::Plain,
            Self::Done { .. } => Tone::Delivered,
            Self::Ended { state: State::Ready | State::Draft, .. } => Tone::Warning,
            Self::Ended { .. } => Tone::Failure,
            _ => Tone::Plain,
        }
    }
}

fn describe_command(purpose: Purpose, command: &str, status: CommandStatus, detail: &str, seconds: f64) -> String {
    let result = match (purpose, status) {
        (Purpose::Setup, CommandStatus::Passed) => marker::SETUP_PASSED,
        (Purpose::Setup, CommandStatus::Flaky) => "Setup is flaky",
        (Purpose::Setup, CommandStatus::Skipped) => marker::SETUP_SKIPPED,
        (Purpose::Setup, CommandStatus::Failed) => marker::SETUP_FAILED,
        (Purpose::Check, CommandStatus::Passed) => marker::CHECK_PASSED,
        (Purpose::Check, CommandStatus::Flaky) => marker::CHECK_FLAKY,
        (Purpose::Check, CommandStatus::Skipped) => marker::CHECK_SKIPPED,
        (Purpose::Check, CommandStatus::Failed) => marker::CHECK_FAILED,
    };
    let command = shorten(command, 160);
    let duration = duration(seconds);
    match status {
        CommandStatus::Passed => format!("{result} in {duration}: {command}"),
        CommandStatus::Flaky => format!("{result}, and passed on a rerun in {duration}: {command}"),
        CommandStatus::Skipped => format!("{result}, {detail}: {command}"),
        CommandStatus::Failed => format!("{result} in {duration} ({detail}): {command}"),
    }
}

fn describe_agent_end(
    seconds: f64,
    turns: Option<u32>,
    usage: &Usage,
    estimate: bool,
    problem: Option<&str>,
) -> String {
    let mut parts = vec![format!("{} {}", marker::AGENT_ENDED, duration(seconds))];
    if let Some(turns) = turns {
        parts.push(count(turns as usize, "turn", "turns"));
    }
    if usage.input_tokens + usage.output_tokens > 0 {
        parts.push(format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens));
    }
    parts.push(cost(usage, estimate));
    if let Some(problem) = problem {
        parts.push(problem.to_owned());
    }
    parts.join(" │ ")
}

fn describe_delivery(delivery: Delivery, target: &str, commit: Option<Oid>) -> String {
    match delivery {
        Delivery::Landed => {
            let as_commit = commit.map(|commit| format!(" as {}", commit.short())).unwrap_or_default();
            format!("{} on {target}{as_commit}", marker::LANDED)
        }
        Delivery::MergedByHand => format!("{} {target} already", marker::MERGED_BY_HAND),
        Delivery::PullRequest => format!("{} as a pull request", marker::DELIVERED),
        Delivery::Branch => format!("{} as a branch", marker::DELIVERED),
        Delivery::Written => "Written".to_owned(),
        Delivery::NothingToDo => "Every story had already passed: nothing to do".to_owned(),
    }
}
