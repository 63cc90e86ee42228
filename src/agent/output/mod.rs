//! Parses a run's output into what the agent is doing and how the run ended.

pub(super) mod errors;
mod fields;
mod json_lines;
mod last_lines;
mod reset;
mod run_state;

use jiff::Timestamp;

pub(super) use fields::Fields;
pub(super) use json_lines::{EventParser, JsonLinesReader};
pub(super) use last_lines::LastLines;
pub(super) use reset::{from_epoch, reset_time};
pub(super) use run_state::RunState;

use crate::process::Stream;
use crate::text;
use crate::usage::Usage;

/// How much is kept of a stream, or of one message.
pub(super) const MAX_KEPT_BYTES: usize = 64 << 10;
const MAX_ERROR_LINES: usize = 8;
const MAX_ERROR_CHARS: usize = 2000;
const MAX_DETAIL_CHARS: usize = 1000;

/// The arguments that best describe a tool call, best first.
const DETAIL_ARGUMENTS: &[&str] =
    &["command", "cmd", "pattern", "file_path", "filePath", "path", "url", "query", "description"];

/// Something to show to the user. The text comes from the agent, and may hold line breaks and escapes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Activity {
    Tool {
        name: String,
        detail: String,
    },
    Message(String),
    /// Retries, warnings and stderr.
    Notice(String),
}

impl Activity {
    pub(super) fn tool(name: &str, arguments: &Fields) -> Self {
        Self::Tool { name: name.into(), detail: Self::detail(arguments) }
    }

    /// The argument that says most about a tool call.
    pub(super) fn detail(arguments: &Fields) -> String {
        let detail = DETAIL_ARGUMENTS.iter().find_map(|key| arguments.text(key)).or_else(|| arguments.first_text());
        text::shorten(&detail.unwrap_or_default(), MAX_DETAIL_CHARS).into()
    }
}

/// The callback that shows an activity.
pub(super) type Show<'a> = &'a mut dyn FnMut(Activity);

/// Reads the output of one run, in bounded memory.
pub trait Reader: Send {
    /// Takes a whole line, without its line break.
    fn line(&mut self, stream: Stream, line: &str, show: &mut dyn FnMut(Activity));

    /// Whether the agent has given its result. It turns false again if the agent goes back to work.
    fn has_result(&self) -> bool;

    /// What the run has cost so far, if the CLI reports that.
    fn cost_usd(&self) -> Option<f64> {
        None
    }

    /// Whether the CLI asks for permissions although it was told not to. Such a run can do nothing.
    fn asks_for_permissions(&self) -> bool {
        false
    }

    fn finish(self: Box<Self>, ending: Ending) -> Report;
}

/// What the caller knows of how a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// The exit code. It is 128 + n after signal n.
    pub code: i32,
    /// Whether ralphd stopped the run.
    pub stopped: bool,
    /// Whether the run changed the worktree or the done marks.
    pub changed: bool,
    pub now: Timestamp,
}

impl Ending {
    pub(super) fn is_clean_exit(self) -> bool {
        self.code == 0 && !self.stopped
    }

    pub(super) fn was_killed(self) -> bool {
        self.stopped || (129..=192).contains(&self.code)
    }

    /// A shell exits with 126 or 127 if it cannot run or cannot find a program.
    pub(super) fn never_started(self) -> bool {
        matches!(self.code, 126 | 127) && !self.changed
    }

    /// The error message for a run that printed none.
    pub(super) fn describe(self) -> String {
        if self.stopped {
            "stopped before it gave a result".into()
        } else if self.was_killed() {
            format!("stopped by signal {}", self.code - 128)
        } else {
            silent_exit_message(self.code)
        }
    }
}

fn silent_exit_message(code: i32) -> String {
    format!("exit code {code}, with no message")
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub outcome: Outcome,
    /// The agent's last message. It is empty unless the run succeeded.
    pub final_text: String,
    /// The CLI's error message. It is empty if the run succeeded.
    pub error: String,
    pub usage: Usage,
    pub turns: Option<u32>,
    pub model: Option<String>,
    /// The first tool call that the CLI's settings did not allow.
    pub denied: Option<String>,
    /// Whether the agent went on after its result, because a command still ran in the background.
    pub waited_for_task: bool,
}

impl Report {
    /// Whether the CLI exited with `code` and printed no error, so that `error` only names the code.
    pub fn is_silent_exit(&self, code: i32) -> bool {
        self.error == silent_exit_message(code)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success,
    /// `until` is in the future, or unknown.
    RateLimited {
        until: Option<Timestamp>,
    },
    Overloaded,
    Network,
    Auth,
    Billing,
    /// The provider's certificate is not trusted.
    Certificate,
    BadModel,
    ContextOverflow,
    /// The CLI reached its own limit on money or turns.
    CapReached,
    StartupError,
    Killed,
    Failed,
}

/// Whether the last line is the sentinel and nothing else.
pub fn ends_with_sentinel(final_text: &str, sentinel: &str) -> bool {
    final_text.trim_end().lines().next_back().is_some_and(|line| line.trim() == sentinel.trim())
}
