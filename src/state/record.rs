//! What is known of one PRD between its first claim and the archive.

use std::collections::BTreeSet;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Question, SteeringState};
use crate::config::Stage;
use crate::git::Oid;
use crate::queue::archive::Summary;
use crate::queue::{PrdId, State};
use crate::usage::Usage;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: PrdId,
    pub branch: String,
    pub started: Timestamp,
    #[serde(default)]
    pub attempt: Attempt,
    /// The number of the last agent run. It goes on across retries.
    #[serde(default)]
    pub runs: u32,
    #[serde(default)]
    pub usage: Usage,
    /// The branch's tip when we last moved it, if it has commits of its own.
    pub head: Option<Oid>,
    /// The last commit that checks passed on, or the branch's start. Agents cannot go behind it.
    pub green: Option<Oid>,
    /// The newest commit that the branch has from the target.
    pub base: Option<Oid>,
    /// An agent run whose work is still only in its slot.
    pub open_run: Option<OpenRun>,
    /// The marks of the last run, if checks have yet to judge it.
    pub claimed: Option<Vec<String>>,
    /// What the next agent must know about the last run.
    #[serde(default)]
    pub feedback: Vec<String>,
    /// For the summary, such as flaky checks.
    #[serde(default)]
    pub remarks: BTreeSet<String>,
    /// Set while the PRD is parked or cancelled. Found on a ready PRD, it means a retry.
    pub ending: Option<ExitState>,
    /// The landing under way: it has happened if the target holds its commit.
    pub landing: Option<Summary>,
    /// Its folder in the archive, once it is done.
    pub archive: Option<PathBuf>,
    #[serde(default, rename = "course")]
    pub steering: SteeringState,
    /// What the writer of a PRD has asked the user.
    #[serde(default)]
    pub questions: Vec<Question>,
    /// The note with which the user answered them.
    #[serde(default)]
    pub noted_answers: Option<String>,
    /// The file that `prd` or `convert` wrote, from the top of the checkout.
    #[serde(default)]
    pub document: Option<String>,
}

/// What a retry renews.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// The stories that were open at some time. Their number sets the budget.
    pub stories: BTreeSet<String>,
    /// The budget of a job that has its own, such as a loop.
    pub bound: Option<u32>,
    pub iterations: u32,
    pub failed_in_a_row: u32,
    /// How the last failed run ended.
    pub last_failure: Option<String>,
    pub fixes: u32,
    pub resolves: u32,
    /// Whether a repair merged the target in, after which the branch may rightly add nothing to it.
    pub merged_target: bool,
    pub cost_usd: f64,
    /// The configured check that the last iteration left red.
    pub red_check: Option<String>,
    /// How the attempt before this one ended, until the branch has caught up with the target.
    pub retry_of: Option<State>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenRun {
    pub slot: usize,
    pub stage: Stage,
    pub story: Option<String>,
    /// The branch's tip when the run began.
    pub base: Oid,
    /// The target's commit, where the run resolves a merge with it.
    pub merging: Option<Oid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExitState {
    pub state: State,
    pub reason: String,
    pub block: Option<BlockCause>,
}

/// A cause of `~blocked` that the daemon can see go away.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum BlockCause {
    /// The user's checkout is in the way of moving the target between these commits.
    Checkout { from: Oid, to: Oid },
    /// The user has the PRD's branch checked out.
    BranchInUse,
    /// A template is at fault, while the folder of templates has this digest.
    Template { digest: String },
}

impl Record {
    pub fn new(id: PrdId, branch: String) -> Self {
        Self {
            id,
            branch,
            started: Timestamp::now(),
            attempt: Attempt::default(),
            runs: 0,
            usage: Usage::default(),
            head: None,
            green: None,
            base: None,
            open_run: None,
            claimed: None,
            feedback: Vec::new(),
            remarks: BTreeSet::new(),
            ending: None,
            landing: None,
            archive: None,
            steering: SteeringState::default(),
            questions: Vec::new(),
            noted_answers: None,
            document: None,
        }
    }
}
