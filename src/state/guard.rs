//! What the guard has found on a PRD's branch, and what has been decided about it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::guard::Finding;
use crate::text::count;

/// The remark on a change that its owner has approved.
pub const APPROVED: &str = "you approved this";

/// A summary's remarks name this many findings. Its list of findings has all.
const MAX_REMARKS: usize = 8;

/// All of this is about one change. It starts anew when the branch changes any file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GuardState {
    /// A digest of the files that the branch changes.
    pub change: String,
    /// The branch's tip when the guard last read it.
    pub head: Oid,
    pub findings: Vec<Finding>,
    /// What running the tests has shown, once that was done.
    pub trial: Option<TestTrial>,
    pub approver: Option<Approver>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TestTrial {
    /// A digest of what was run, and with which commit of the target.
    pub plan: String,
    pub findings: Vec<Finding>,
    /// The end of what the target's tests printed, if they failed.
    pub output: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Approver {
    Audit,
    Owner,
}

/// What agents have said about the findings. A retry starts this again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct GuardAttempt {
    /// The findings that an agent has been asked about, each as its path and its detail.
    pub asked_about: BTreeSet<(String, String)>,
    /// How many agents were asked.
    pub questions: u32,
    pub audits: u32,
    /// The last message of the agent that was asked last.
    pub answer: Option<String>,
    /// The change that an audit did not approve, and why.
    pub refusal: Option<(String, String)>,
}

impl GuardAttempt {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl GuardState {
    pub fn new(change: String, head: Oid) -> Self {
        Self { change, head, findings: Vec::new(), trial: None, approver: None }
    }

    pub fn stops(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_stop())
    }

    pub fn needs_approval(&self) -> bool {
        self.approver.is_none() && self.stops().next().is_some()
    }

    pub fn remarks(&self) -> Vec<String> {
        let mut remarks: Vec<String> = self
            .findings
            .iter()
            .take(MAX_REMARKS)
            .map(|finding| format!("{}{finding}", Finding::REMARK_PREFIX))
            .collect();
        if self.findings.len() > MAX_REMARKS {
            remarks.push(format!(
                "{}{} in summary.json",
                Finding::REMARK_PREFIX,
                count(self.findings.len() - MAX_REMARKS, "more finding", "more findings")
            ));
        }
        remarks.extend(self.approver.map(|approver| match approver {
            Approver::Audit => "an audit found that the PRD asks for this".to_owned(),
            Approver::Owner => APPROVED.to_owned(),
        }));
        remarks
    }
}
