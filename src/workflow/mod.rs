//! Jobs that are not a list of stories: a task, a plan, a document to write.
//!
//! Each is an ordinary PRD with one story, whose `ralphd` object says what kind of job it is.

pub mod document;
pub mod input_docs;
pub mod report;

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::agent::ends_with_sentinel;
use crate::config::{LimitsConfig, Stage};
use crate::prd::Prd;
use crate::text::{one_line, shorten};

pub const PLAN_FILE: &str = "IMPLEMENTATION_PLAN.md";
pub const SPECS: &str = "specs";
const DEFAULT_PROMISE: &str = "DONE";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkflowKind {
    Loop,
    Plan,
    Build,
    Prd,
    Convert,
}

impl WorkflowKind {
    pub fn stage(self) -> Stage {
        match self {
            Self::Loop => Stage::Loop,
            Self::Plan => Stage::Plan,
            Self::Build => Stage::Build,
            Self::Prd => Stage::Prd,
            Self::Convert => Stage::Convert,
        }
    }
}

/// The `ralphd` object of such a PRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    #[serde(rename = "workflow")]
    pub kind: WorkflowKind,
    /// The bound that the user gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promise: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tag: bool,
    /// Only a daemon that lands on the remote may run it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub push: bool,
    /// Documents, or folders of them, that go to the branch as they are in the user's checkout.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub carry: Vec<PathBuf>,
    /// Once they are given, even if empty, the agent may ask nothing more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
}

/// What the last line of a run says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sentinel {
    /// One item of the plan is done, and there may be more.
    Item,
    Complete,
}

impl Workflow {
    pub fn new(kind: WorkflowKind) -> Self {
        Self { kind, iterations: None, promise: None, tag: false, push: false, carry: Vec::new(), answers: None }
    }

    /// `None` for an ordinary PRD.
    pub fn read(prd: &Prd) -> Result<Option<Self>> {
        let options = prd.options.as_ref().filter(|options| options.get("workflow").is_some());
        options.map(Self::deserialize).transpose().context("its `ralphd` object is not understood")
    }

    /// [`Self::read`], for a PRD that has been through it.
    pub fn of(prd: &Prd) -> Option<Self> {
        Self::read(prd).ok().flatten()
    }

    /// The queue file that has this workflow done for `task`.
    pub fn file(&self, title: &str, task: &str) -> Value {
        let story = json!({
            "id": self.kind.stage().name(),
            "title": shorten(&one_line(title), 100),
            "description": task,
            "passes": false,
        });
        let description = if self.kind == WorkflowKind::Convert { title } else { task };
        json!({ "description": shorten(description, 2000), "ralphd": self, "userStories": [story] })
    }

    pub fn budget(&self, limits: &LimitsConfig) -> u32 {
        self.iterations.unwrap_or(match self.kind {
            WorkflowKind::Loop | WorkflowKind::Build => limits.iterations.unwrap_or(100),
            WorkflowKind::Plan => limits.iterations.unwrap_or(20),
            WorkflowKind::Prd | WorkflowKind::Convert => 4,
        })
    }

    /// The line that the agent is told to end with when nothing is left to do.
    pub fn last_line(&self) -> Option<String> {
        match self.kind {
            WorkflowKind::Loop => {
                Some(format!("<promise>{}</promise>", self.promise.as_deref().unwrap_or(DEFAULT_PROMISE)))
            }
            WorkflowKind::Plan => Some("RALPH_PLAN_COMPLETE".to_owned()),
            WorkflowKind::Build => Some("RALPH_COMPLETE".to_owned()),
            WorkflowKind::Prd | WorkflowKind::Convert => None,
        }
    }

    pub fn sentinel(&self, final_text: &str) -> Option<Sentinel> {
        let says = |line: &str| ends_with_sentinel(final_text, line);
        match self.kind {
            _ if says(&self.last_line()?) => Some(Sentinel::Complete),
            WorkflowKind::Loop if says("<promise>NO MORE TASKS</promise>") || says("<promise>COMPLETE</promise>") => {
                Some(Sentinel::Complete)
            }
            WorkflowKind::Build if says("RALPH_ITERATION_COMPLETE") => Some(Sentinel::Item),
            _ => None,
        }
    }
}

/// The stage in which agents work on this PRD's stories.
pub fn stage_of(prd: &Prd) -> Stage {
    Workflow::of(prd).map_or(Stage::Implement, |workflow| workflow.kind.stage())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentinel_is_the_whole_last_line_and_belongs_to_its_workflow() {
        let own = Workflow { promise: Some("SHIPPED".into()), ..Workflow::new(WorkflowKind::Loop) };
        for promise in ["SHIPPED", "NO MORE TASKS", "COMPLETE"] {
            assert_eq!(own.sentinel(&format!("Done.\n <promise>{promise}</promise>\r\n\n")), Some(Sentinel::Complete));
        }
        for text in [
            "<promise>DONE</promise>",
            "I will say <promise>SHIPPED</promise>",
            "<promise>SHIPPED</promise>\nbut not yet",
            "```\n<promise>SHIPPED</promise>\n```",
            "RALPH_COMPLETE",
            "",
        ] {
            assert_eq!(own.sentinel(text), None, "{text}");
        }
        assert_eq!(Workflow::new(WorkflowKind::Build).sentinel("RALPH_ITERATION_COMPLETE"), Some(Sentinel::Item));
        assert_eq!(Workflow::new(WorkflowKind::Plan).sentinel("RALPH_COMPLETE"), None);
    }
}
