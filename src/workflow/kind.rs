//! The kinds of job, and the ways in which they differ.

use anyhow::Result;

use super::Workflow;
use crate::config::{CheckLevel, ChecksConfig, Stage};
use crate::prd::Prd;

pub enum JobKind {
    /// An ordinary PRD, in which agents mark the stories that they finish.
    Stories,
    Workflow(Workflow),
}

impl JobKind {
    pub fn read(prd: &Prd) -> Result<Self> {
        Ok(Workflow::read(prd)?.map_or(Self::Stories, Self::Workflow))
    }

    /// Like [`Self::read`], for a caller that leaves it to the job to report an invalid `ralphd` object.
    pub fn of(prd: &Prd) -> Self {
        Self::read(prd).unwrap_or(Self::Stories)
    }

    pub fn workflow(&self) -> Option<&Workflow> {
        match self {
            Self::Stories => None,
            Self::Workflow(workflow) => Some(workflow),
        }
    }

    /// The stage in which agents work on the job's stories.
    pub fn stage(&self) -> Stage {
        self.workflow().map_or(Stage::Implement, |workflow| workflow.kind.stage())
    }

    pub fn writes_document(&self) -> bool {
        self.stage().writes_document()
    }

    /// A plan that is right as it stands, or that has nothing left to build, is a result too.
    pub fn may_change_nothing(&self) -> bool {
        !matches!(self.stage(), Stage::Implement | Stage::Loop)
    }

    /// Whether an iteration that claims `marks` has finished a piece of work that can be reviewed.
    pub fn is_reviewable(&self, marks: &[String]) -> bool {
        match self.stage() {
            Stage::Implement => !marks.is_empty(),
            // A loop and a build have no real stories, so each iteration stands for one.
            stage => matches!(stage, Stage::Loop | Stage::Build),
        }
    }

    /// The checks for `prd` at `level`. A job that writes a document changes no code, so it has none.
    pub fn checks(&self, configured: &ChecksConfig, prd: &Prd, level: CheckLevel) -> Vec<String> {
        if self.writes_document() { Vec::new() } else { configured.commands(level, prd.quality_checks.as_deref()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::workflow::WorkflowKind;

    #[test]
    fn only_a_job_that_writes_a_document_skips_the_checks() {
        let configured = ChecksConfig { always: vec!["test".into()], ..ChecksConfig::default() };
        let checks_of = |kind| {
            let file = Workflow::new(kind).file("title", "task").to_string();
            let prd = Prd::parse("prd-a.json", file.as_bytes()).unwrap();
            JobKind::read(&prd).unwrap().checks(&configured, &prd, CheckLevel::Gate)
        };
        for kind in [WorkflowKind::Loop, WorkflowKind::Plan, WorkflowKind::Build] {
            assert_eq!(checks_of(kind), ["test"]);
        }
        for kind in [WorkflowKind::Prd, WorkflowKind::Convert] {
            assert!(checks_of(kind).is_empty());
        }
    }
}
