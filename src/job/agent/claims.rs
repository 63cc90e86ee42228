//! Reads which stories an agent claims to have finished. The checks decide later whether they count.
//!
//! In a PRD the agent marks its copy of the file. In a workflow it ends its last message with a sentinel.

use std::path::Path;

use anyhow::Result;

use super::{Collector, paths};
use crate::config::Stage;
use crate::prd::Prd;
use crate::sandbox::AgentOutput;
use crate::state::{Feedback, OpenRun};
use crate::workflow::{JobKind, PLAN_FILE, Sentinel, Workflow};

const STOPPED_EARLY: &str = "stopped after the given number of iterations; the plan may have more open items";

impl Collector<'_> {
    pub(super) fn claimed_stories(
        &mut self,
        run: &OpenRun,
        output: &AgentOutput,
        final_text: Option<&str>,
    ) -> Result<Vec<String>> {
        self.record.steering.ended_well = final_text.is_some();
        let Some(prd) = self.prd else { return Ok(Vec::new()) };
        let kind = JobKind::of(prd);
        let marks = match (&kind, final_text) {
            (JobKind::Stories, _) => self.read_marks(prd, output),
            (JobKind::Workflow(_), None) => Vec::new(),
            (JobKind::Workflow(workflow), Some(final_text)) => {
                let is_complete = if kind.writes_document() {
                    self.save_document(prd, workflow, output, final_text)?
                } else {
                    self.read_sentinel(workflow, output, final_text)?
                };
                if is_complete { run.story.iter().cloned().collect() } else { Vec::new() }
            }
        };

        let owes_report = (final_text.is_some() || !marks.is_empty()) && !kind.writes_document();
        if owes_report {
            let is_acceptable = self.apply_report(output)?;
            if !is_acceptable {
                self.record.steering.ended_well = false;
                return Ok(Vec::new());
            }
        }
        Ok(marks)
    }

    fn read_marks(&mut self, prd: &Prd, output: &AgentOutput) -> Vec<String> {
        let copy = output.files.get(&paths::prd_copy(&self.record.id.slug));
        let mistake = match copy.map(|copy| prd.claimed_in(copy)) {
            Some(Ok(marks)) => return marks,
            Some(Err(error)) => format!("left its copy of the PRD unreadable ({error})"),
            None => "removed its copy of the PRD".to_owned(),
        };
        self.events.warn(format!("the agent {mistake}, so no story is marked as done"));
        let note = format!("The last agent {mistake}, so none of its done marks counted. You have a new copy.");
        self.record.feedback.push(Feedback::Note(note));
        Vec::new()
    }

    /// Returns whether the workflow is complete.
    fn read_sentinel(&mut self, workflow: &Workflow, output: &AgentOutput, final_text: &str) -> Result<bool> {
        let stage = workflow.kind.stage();
        let sentinel = workflow.sentinel(final_text);
        if stage == Stage::Build && sentinel.is_none() {
            self.record.steering.ended_well = false;
        }
        if sentinel.is_none()
            && let Some(note) = workflow.near_miss(final_text)
        {
            self.events.warn(
                "the agent seems to say that it is done, but its message does not have the exact completion signal",
            );
            self.record.feedback.push(Feedback::Note(note));
        }
        self.record.remarks.remove(STOPPED_EARLY);
        let is_last_iteration = workflow.iterations.is_some_and(|bound| self.record.attempt.iterations + 1 >= bound);
        match sentinel {
            Some(Sentinel::Complete) if stage == Stage::Plan && !self.has_plan(output)? => {
                self.events.warn(format!("the agent says that the plan is complete, but there is no {PLAN_FILE}"));
                let note =
                    format!("The last agent said that the plan is complete, but {PLAN_FILE} is missing or empty.");
                self.record.feedback.push(Feedback::Note(note));
                Ok(false)
            }
            Some(Sentinel::Complete) => Ok(true),
            // `ralphd build 3` asks for three items, so the third one completes it.
            Some(Sentinel::Item) if is_last_iteration => {
                self.record.remarks.insert(STOPPED_EARLY.to_owned());
                Ok(true)
            }
            Some(Sentinel::Item) | None => Ok(false),
        }
    }

    fn has_plan(&self, output: &AgentOutput) -> Result<bool> {
        let plan = self.context.repo.read_file(output.tree, Path::new(PLAN_FILE))?;
        Ok(plan.is_some_and(|plan| !plan.trim_ascii().is_empty()))
    }
}
