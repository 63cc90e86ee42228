//! The kinds of event. The journal stores them, so add names and fields but never change or remove one.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{PauseScope, ShutdownReason};
use crate::config::{Stage, Tool};
use crate::git::Oid;
use crate::queue::State;
use crate::queue::archive::Delivery;
use crate::usage::Usage;

/// What a slot is doing. A phase lasts until the slot's next phase, or the end of its job.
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
    /// The command failed, and then passed on a rerun.
    Flaky,
    /// The command did not run, because it has passed on the same input before.
    Skipped,
    Failed,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(strum::EnumCount))]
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
        reason: ShutdownReason,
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
    /// Why a ready PRD does not start. The reason is `None` once the PRD needs only a free slot.
    Waiting {
        reason: Option<String>,
    },

    /// A PRD has got a slot, and its job starts.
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
    /// Until the next agent starts or the job ends, commands run on the target alone. They say nothing
    /// about the PRD's work.
    TryingTarget {
        target: String,
    },
    /// Until the next gate or agent, commands run on the code of one side with the tests of the other. A failure is
    /// a finding of the guard, and no failed check.
    MixingTests {
        text: String,
    },
    /// The files of this run are `runs/<slug>/iter-<run>.*`. It is attempt `attempt` of `budget` for its stage.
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
    /// This kind and the next two are an agent's output. There is too much of it to keep in the journal.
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
        /// Whether the run spent one of its PRD's iterations.
        #[serde(default)]
        is_try: bool,
    },
    /// What the reviewer or the auditor has decided in the run that has just ended.
    Verdict {
        approves: bool,
        text: String,
        /// The agent's own words.
        #[serde(default)]
        reasons: String,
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
    /// The job is over, but the PRD is not done. `state` is `failed`, `conflict` or `blocked`; or `ready`
    /// if the PRD continues later; or `draft` if it was cancelled.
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
    /// An event that a later release wrote.
    #[serde(other)]
    Unknown,
}

impl EventKind {
    pub fn is_agent_output(&self) -> bool {
        matches!(self, Self::ToolCall { .. } | Self::Message { .. } | Self::Notice { .. })
    }

    /// The story of an iteration that starts. Other agent runs, such as reviews, give `None`.
    pub(super) fn iteration_story(&self) -> Option<&str> {
        match self {
            Self::AgentStarted { stage, story, .. } if stage.is_iteration() => story.as_deref(),
            _ => None,
        }
    }
}
