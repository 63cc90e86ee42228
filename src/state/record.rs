//! What ralphd remembers about one PRD, from its first job until it is archived.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Adjustments, Feedback, GuardAttempt, GuardState, Question, SteeringState};
use crate::config::{MergeMode, Stage};
use crate::egress::Refusal;
use crate::git::Oid;
use crate::queue::account::{Account, OwnerNote};
use crate::queue::summary::{Prerequisite, Summary};
use crate::queue::{PrdId, State};
use crate::usage::Usage;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: PrdId,
    pub branch: String,
    pub started: Timestamp,
    #[serde(default)]
    pub attempt: Attempt,
    /// The number of the last agent run. The count goes on across retries.
    #[serde(default)]
    pub runs: u32,
    #[serde(default)]
    pub usage: Usage,
    #[serde(flatten)]
    pub tips: BranchTips,
    /// An agent run whose work is still only in its slot.
    pub open_run: Option<OpenRun>,
    /// The stories that the last agent marked, while its work waits for the checks.
    #[serde(rename = "claimed")]
    pub unverified_marks: Option<Vec<String>>,
    /// What the next agent must know about the last run.
    #[serde(default)]
    pub feedback: Vec<Feedback>,
    /// Things to mention in the summary, such as flaky checks.
    #[serde(default)]
    pub remarks: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Adjustments::is_empty")]
    pub adjustments: Adjustments,
    /// What the guard found at the last green gate, if it found anything.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub guard: Option<GuardState>,
    #[serde(default)]
    pub account: Account,
    /// What the last agent said when it gave up, until a later one has had the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub question: Option<String>,
    /// What people want changed in the finished work. An agent gets these before the next gate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub requests: Vec<String>,
    /// The work as it passed the checks, while it waits for its owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held: Option<Summary>,
    /// The branch's tip that the owner last sent back. From then on the work needs their approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Oid>,
    /// The branch's tip that the owner has approved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved: Option<Oid>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reopened: Option<Reopened>,
    /// Whether the work is green on top of its prerequisite, and only waits for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits_for_prerequisite: bool,
    /// Why the PRD failed, is blocked or was cancelled. If a ready PRD has one, the user has retried it.
    pub ending: Option<ExitState>,
    /// The landing that is under way. It has happened if the target holds its commit.
    pub landing: Option<Summary>,
    /// The PRD's folder in the archive, once it is done.
    pub archive: Option<PathBuf>,
    #[serde(default, rename = "course")]
    pub steering: SteeringState,
    /// What the agent of `ralphd prd` has asked the user.
    #[serde(default)]
    pub questions: Vec<Question>,
    /// The answers that the user gave as the note of a retry.
    #[serde(default)]
    pub noted_answers: Option<String>,
    /// The file that `prd` or `convert` wrote, from the top of the checkout.
    #[serde(default)]
    pub document: Option<String>,
    /// It is false in a record of the first release, which found other stories in some Markdown files.
    #[serde(default)]
    pub stories_are_upgraded: bool,
}

/// A PRD that was delivered as a branch or a pull request, and has come back from the archive.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reopened {
    /// Its folder in the archive, to which it returns.
    pub folder: PathBuf,
    pub delivered: Summary,
    /// Whether the owner wants it on the target now.
    pub lands: bool,
}

/// The commits by which a job knows its branch. Only `job::branch` changes them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BranchTips {
    /// The branch's tip when ralphd last moved it, if the branch has commits of its own.
    pub head: Option<Oid>,
    /// The last commit that passed its checks, or the branch's start. No agent can take the branch back behind it.
    pub green: Option<Oid>,
    /// The newest commit that the branch has from the target.
    pub base: Option<Oid>,
    /// The target's commit when the branch began.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start: Option<Oid>,
    /// The last commit up to which ralphd has signed the branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signed: Option<Oid>,
    /// The tip of the remote's branch, when people last had pushed to it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pushed: Option<Oid>,
    /// The tip of the remote's branch as ralphd last saw it, for a branch that was delivered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub remote: Option<Oid>,
    /// A commit that joins an old version of the prerequisite to its new one, while an agent merges that in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bridge: Option<Oid>,
    /// While this is set, the branch is checked on top of it and not on the target.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prerequisite: Option<Prerequisite>,
}

/// The counters of one try at a PRD. A retry starts them again.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// The stories that were open at some time. Their number sets the budget.
    #[serde(rename = "stories")]
    pub stories_seen_open: BTreeSet<String>,
    /// The budget of a job that has its own, such as a loop.
    #[serde(rename = "bound")]
    pub own_budget: Option<u32>,
    pub iterations: u32,
    pub failed_in_a_row: u32,
    /// How the last agent run, check or resolution failed.
    pub last_failure: Option<String>,
    /// For each open story, the iterations that have not made it pass. In a loop, green work starts the count again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub misses: BTreeMap<String, u32>,
    /// The iterations in a row that ended well and changed no file.
    pub idle_in_a_row: u32,
    /// The tool call that the last agent was not allowed to make.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denied: Option<String>,
    pub fixes: u32,
    /// The runs on the present conflict.
    pub resolves: u32,
    /// The runs on all conflicts.
    pub total_resolves: u32,
    /// The runs that did paid work, and then met an error of the provider.
    pub paid_outages: u32,
    #[serde(rename = "refused_hosts", skip_serializing_if = "BTreeSet::is_empty")]
    pub refusals: BTreeSet<Refusal>,
    #[serde(skip_serializing_if = "GuardAttempt::is_empty")]
    pub guard: GuardAttempt,
    /// The story of the last iteration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_story: Option<String>,
    /// Whether a repair has merged the target in. After that, it is no fault if the branch adds nothing.
    pub merged_target: bool,
    pub cost_usd: f64,
    /// The configured check that the last iteration left red.
    pub red_check: Option<String>,
    /// The state from which the PRD was retried. It is cleared once the branch has caught up with the target.
    pub retry_of: Option<State>,
    /// Whether the PRD left its slot because the target was red. It is cleared in the same way.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub waited_for_target: bool,
}

impl Attempt {
    /// How many runs have left red what the next run of `stage` works on.
    pub fn red_runs(&self, stage: Stage, story: Option<&str>) -> u32 {
        match story {
            Some(story) if stage.is_iteration() => self.misses.get(story).copied().unwrap_or(0),
            _ if stage == Stage::Fix => self.fixes,
            _ => 0,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OpenRun {
    pub slot: usize,
    pub stage: Stage,
    pub story: Option<String>,
    /// The branch's tip when the run began.
    pub base: Oid,
    /// The target's commit, if the run resolves a conflict with it.
    pub merging: Option<Oid>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ExitState {
    pub state: State,
    pub reason: String,
    pub block: Option<BlockCause>,
}

/// A cause of `~blocked` that ralphd treats in a way of its own. The daemon can see most of them go away.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum BlockCause {
    /// The user's checkout is in the way of moving the target between these commits.
    Checkout { from: Oid, to: Oid },
    /// The user has the PRD's branch checked out.
    BranchInUse,
    /// The guard's findings wait for the owner.
    Guard,
    /// The work has passed the gate, and waits for the owner.
    Approval,
    /// An agent has given up, and has said what it needs.
    Question,
    /// A prompt template has a fault. It may be gone once the folder of templates has another digest.
    Template { digest: String },
}

impl BlockCause {
    pub fn ends_by_itself(&self) -> bool {
        !matches!(self, Self::Guard | Self::Approval | Self::Question)
    }
}

impl Record {
    /// The work that waits for `ralphd approve`, because of the guard or of `merge.approval`.
    pub fn awaiting_approval(&self) -> Option<&Summary> {
        let block = self.ending.as_ref()?.block.as_ref()?;
        self.held.as_ref().filter(|_| matches!(block, BlockCause::Guard | BlockCause::Approval))
    }

    pub fn withdraw_approval(&mut self) {
        self.approved = None;
        if let Some(guard) = &mut self.guard {
            guard.approver = None;
        }
    }

    /// Where the work goes. A delivered branch that the owner has approved lands, whatever is `configured`.
    pub fn merge_mode(&self, configured: MergeMode) -> MergeMode {
        match configured {
            MergeMode::Branch | MergeMode::Pr if self.must_land() => MergeMode::Merge,
            mode => mode,
        }
    }

    pub fn must_land(&self) -> bool {
        self.reopened.as_ref().is_some_and(|reopened| reopened.lands)
    }

    /// What the owner is asked, if that is why the PRD is blocked.
    pub fn open_question(&self) -> Option<String> {
        self.question
            .clone()
            .filter(|_| matches!(self.ending, Some(ExitState { block: Some(BlockCause::Question), .. })))
    }

    /// What the owner has told the agents. `pending` is the note that no agent has finished a run with yet.
    pub fn notes_with(&self, pending: Option<String>) -> Vec<OwnerNote> {
        let mut notes = self.account.notes.clone();
        let pending = pending.map(|text| OwnerNote { question: self.question.clone(), text, is_rejection: false });
        notes.extend(pending.filter(|note| self.account.notes.last() != Some(note)));
        notes
    }

    pub fn is_held_by_guard(&self) -> bool {
        self.ending.as_ref().is_some_and(|ending| matches!(ending.block, Some(BlockCause::Guard)))
    }

    pub fn new(id: PrdId, branch: String) -> Self {
        Self {
            id,
            branch,
            started: Timestamp::now(),
            attempt: Attempt::default(),
            runs: 0,
            usage: Usage::default(),
            tips: BranchTips::default(),
            open_run: None,
            unverified_marks: None,
            feedback: Vec::new(),
            remarks: BTreeSet::new(),
            adjustments: Adjustments::default(),
            guard: None,
            account: Account::default(),
            question: None,
            requests: Vec::new(),
            held: None,
            rejected: None,
            approved: None,
            reopened: None,
            waits_for_prerequisite: false,
            ending: None,
            landing: None,
            archive: None,
            steering: SteeringState::default(),
            questions: Vec::new(),
            noted_answers: None,
            document: None,
            stories_are_upgraded: true,
        }
    }
}
