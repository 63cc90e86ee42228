//! The jobs of `ralphd loop`, `plan`, `build`, `prd` and `convert`.
//!
//! Each is an ordinary PRD with one story, so it goes through the same steps as any other. The file's
//! `ralphd` object says which workflow it is.

pub mod document;
pub mod input_docs;
mod kind;
mod promise;
pub mod report;
pub mod undo;

use std::path::PathBuf;

use anyhow::{Context, Result};
pub use kind::JobKind;
use promise::Promise;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::config::{LimitsConfig, Stage};
use crate::prd::Prd;
use crate::text::{one_line, shorten};

pub const PLAN_FILE: &str = "IMPLEMENTATION_PLAN.md";
pub const SPECS: &str = "specs";
const DEFAULT_PROMISE: &str = "DONE";
/// Prompts that were written for other loop tools end with these, so they complete a loop too.
const OTHER_PROMISES: [&str; 2] = ["<promise>NO MORE TASKS</promise>", "<promise>COMPLETE</promise>"];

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
    pub const ALL: [Self; 5] = [Self::Loop, Self::Plan, Self::Build, Self::Prd, Self::Convert];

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

/// The `ralphd` object of a workflow's PRD.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workflow {
    #[serde(rename = "workflow")]
    pub kind: WorkflowKind,
    /// The number of iterations that the user asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub iterations: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub promise: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub tag: bool,
    /// Only a daemon that pushes to the remote may run this workflow.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub push: bool,
    /// Documents, or folders of them, that go to the branch as they are in the user's checkout.
    #[serde(default, rename = "carry", skip_serializing_if = "Vec::is_empty")]
    pub input_docs: Vec<PathBuf>,
    /// The user's answers to the agent's questions. Once they are set, even to nothing, it may ask no more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub answers: Option<String>,
}

/// What an agent says with the last line of its final message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sentinel {
    /// One item of the plan is done, and there may be more.
    Item,
    Complete,
}

impl Workflow {
    pub fn new(kind: WorkflowKind) -> Self {
        Self { kind, iterations: None, promise: None, tag: false, push: false, input_docs: Vec::new(), answers: None }
    }

    /// `None` for an ordinary PRD.
    pub fn read(prd: &Prd) -> Result<Option<Self>> {
        let options = prd.options.as_ref().filter(|options| options.get("workflow").is_some());
        options.map(Self::deserialize).transpose().context("its `ralphd` object is not valid")
    }

    /// Like [`Self::read`], but an invalid `ralphd` object gives `None`.
    pub fn of(prd: &Prd) -> Option<Self> {
        Self::read(prd).ok().flatten()
    }

    /// The content of the PRD file that runs this workflow on `task`.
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
        let ends_with = |line: &str| promise::find(final_text, line) == Promise::Given;
        if ends_with(&self.last_line()?) {
            return Some(Sentinel::Complete);
        }
        match self.kind {
            WorkflowKind::Loop if OTHER_PROMISES.into_iter().any(ends_with) => Some(Sentinel::Complete),
            WorkflowKind::Build if ends_with("RALPH_ITERATION_COMPLETE") => Some(Sentinel::Item),
            _ => None,
        }
    }

    /// What to tell the next agent, if a message without a sentinel seems to have tried one.
    pub fn near_miss(&self, final_text: &str) -> Option<String> {
        let line = self.last_line()?;
        let has_other_promise = self.kind == WorkflowKind::Loop && final_text.to_lowercase().contains("<promise>");
        (has_other_promise || promise::find(final_text, &line) == Promise::NearMiss).then(|| {
            format!(
                "The last agent's message had something like `{line}`, but it did not count, because the text or its \
                 position was not exactly right. If all the work is done, end your message with exactly that text, on \
                 a line of its own. If not, do not mention it."
            )
        })
    }
}

/// The stage in which agents work on this PRD's stories.
pub fn stage_of(prd: &Prd) -> Stage {
    JobKind::of(prd).stage()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sentinel_belongs_to_its_workflow() {
        let own = Workflow { promise: Some("SHIPPED".into()), ..Workflow::new(WorkflowKind::Loop) };
        for promise in ["SHIPPED", "NO MORE TASKS", "COMPLETE"] {
            assert_eq!(own.sentinel(&format!("Done.\n <promise>{promise}</promise>\r\n\n")), Some(Sentinel::Complete));
        }
        for text in [
            "<promise>DONE</promise>",
            "I will say <promise>SHIPPED</promise>",
            "<promise>SHIPPED</promise>\nbut not yet",
            "RALPH_COMPLETE",
            "",
        ] {
            assert_eq!(own.sentinel(text), None, "{text}");
        }
        assert_eq!(Workflow::new(WorkflowKind::Build).sentinel("RALPH_ITERATION_COMPLETE"), Some(Sentinel::Item));
        assert_eq!(Workflow::new(WorkflowKind::Plan).sentinel("RALPH_COMPLETE"), None);
    }
}
