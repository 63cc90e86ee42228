//! What can happen. The journal stores these, so names and fields only ever get added to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::PauseScope;
use crate::config::{Stage, Tool};
use crate::git::Oid;
use crate::queue::State;
use crate::queue::archive::Delivery;
use crate::usage::Usage;

/// What a slot is doing. One lasts until the slot's next phase, or the end of its job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Setup,
    Agent,
    Checks,
    Gate,
    Waiting,
}

/// Why the supervisor ran a shell command.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Setup,
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandStatus {
    Passed,
    /// Passed on a rerun.
    Flaky,
    /// Not run: it has passed on the same input before.
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum EventKind {
    /// Start-up and recovery are over, and the queue is being served.
    Started {
        pid: u32,
        workers: usize,
        target: String,
        runtime: String,
    },
    Scaled {
        workers: usize,
    },
    /// Nothing runs and nothing can start, after some work was done.
    Drained {
        done: usize,
        not_done: usize,
    },
    Stopped {
        reason: String,
        done: usize,
        not_done: usize,
    },
    Paused {
        scope: PauseScope,
        reason: String,
        until: Option<Timestamp>,
    },
    Resumed {
        scope: PauseScope,
    },
    /// With a `problem`, the old config stays in use.
    Reloaded {
        problem: Option<String>,
    },
    /// The slugs in the merge queue, front first.
    MergeQueue {
        slugs: Vec<String>,
    },
    /// Why a ready PRD does not start; `None` once only a slot is lacking.
    Waiting {
        reason: Option<String>,
    },

    Claimed {
        branch: String,
        stories_total: usize,
        stories_done: usize,
    },
    Phase {
        phase: Phase,
        detail: String,
    },
    /// `output` is a file in `runs/<slug>/`.
    CommandEnded {
        purpose: Purpose,
        command: String,
        verdict: CommandStatus,
        detail: String,
        seconds: f64,
        output: Option<String>,
    },
    /// Until the job ends, commands run on the target alone, and say nothing about the PRD's work.
    TryingTarget {
        target: String,
    },
    /// Run number `run` has the files `runs/<slug>/iter-<run>.*`. It is try `attempt` of `budget` for its stage.
    AgentStarted {
        run: u32,
        stage: Stage,
        attempt: u32,
        budget: u32,
        story: Option<String>,
        title: String,
        agent: Tool,
        model: Option<String>,
    },
    /// What an agent does and says. These three are too many for the journal.
    ToolCall {
        name: String,
        detail: String,
    },
    Message {
        text: String,
    },
    Notice {
        text: String,
    },
    /// `problem` is absent for a run that succeeded.
    AgentEnded {
        run: u32,
        problem: Option<String>,
        seconds: f64,
        turns: Option<u32>,
        agent: Tool,
        model: Option<String>,
        usage: Usage,
        estimate: bool,
    },
    StoriesPassed {
        stories: Vec<String>,
        stories_total: usize,
        stories_done: usize,
    },

    /// The job is over, and its slot is free. `folder` is in the archive.
    Done {
        result: Delivery,
        target: String,
        commit: Option<Oid>,
        detail: String,
        folder: String,
    },
    /// The job is over without being done: `state` is `failed`, `conflict` or `blocked`, `ready`
    /// if it goes on later, or `draft` if it was cancelled.
    Ended {
        state: State,
        reason: String,
    },

    Info {
        text: String,
    },
    Warning {
        text: String,
    },
    /// From a later release.
    #[serde(other)]
    Unknown,
}

impl EventKind {
    pub fn is_agent_output(&self) -> bool {
        matches!(self, Self::ToolCall { .. } | Self::Message { .. } | Self::Notice { .. })
    }
}
