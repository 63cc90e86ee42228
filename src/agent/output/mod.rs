//! What a run's output says: what the agent is doing, and how it ended.

mod fields;
mod reset;
mod transcript;
pub(super) mod trouble;

use jiff::Timestamp;

pub(super) use fields::Fields;
pub(super) use reset::{from_epoch, reset_time};
pub(super) use transcript::{Dialect, JsonLines, Show, Tail, Transcript};

use crate::process::Stream;
use crate::usage::Usage;

/// Something to show. The text is the agent's, and may hold line breaks and escapes.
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

/// Reads one run, in bounded memory.
pub trait Reader: Send {
    /// Takes a whole line, without its line break.
    fn line(&mut self, stream: Stream, line: &str, show: &mut dyn FnMut(Activity));

    /// Whether the agent has given its result. It turns false again if the agent goes back to work.
    fn has_result(&self) -> bool;

    /// What the run has cost so far, where the CLI says so.
    fn cost_usd(&self) -> Option<f64> {
        None
    }

    fn finish(self: Box<Self>, ending: Ending) -> Report;
}

/// What the caller knows of how a run ended.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    /// 128 + n after signal n.
    pub code: i32,
    /// We ended it.
    pub stopped: bool,
    /// The run changed the worktree or the marks.
    pub changed: bool,
    pub now: Timestamp,
}

impl Ending {
    pub(super) fn killed(self) -> bool {
        self.stopped || (129..=192).contains(&self.code)
    }

    pub(super) fn never_started(self) -> bool {
        matches!(self.code, 126 | 127) && !self.changed
    }

    pub(super) fn describe(self) -> String {
        match self.code {
            _ if self.stopped => "stopped before it gave a result".into(),
            code if self.killed() => format!("ended by signal {}", code - 128),
            code => format!("exit code {code}, with no message"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub outcome: Outcome,
    /// The agent's last words; empty unless the run succeeded.
    pub final_text: String,
    /// The CLI's own words; empty on success.
    pub error: String,
    pub usage: Usage,
    pub turns: Option<u32>,
    pub model: Option<String>,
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
    BadModel,
    ContextOverflow,
    /// The CLI's own limit on money or turns.
    CapReached,
    StartupError,
    Killed,
    Failed,
}

/// Whether the last line is the sentinel and nothing else.
pub fn ends_with_sentinel(final_text: &str, sentinel: &str) -> bool {
    final_text.trim_end().lines().next_back().is_some_and(|line| line.trim() == sentinel.trim())
}
