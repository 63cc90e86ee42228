//! Where a loop, a plan or a build differs from a PRD: a sentinel takes the place of the agent's mark.

use std::path::Path;

use anyhow::Result;

use super::Job;
use super::stop::{Flow, Stop};
use crate::config::Stage;
use crate::error::Problem;
use crate::git::Oid;
use crate::queue::archive::{Delivery, Summary};
use crate::sandbox::AgentOutput;
use crate::state::OpenRun;
use crate::workflow::{self, PLAN_FILE, Sentinel, Workflow};

const STOPPED_EARLY: &str = "stopped at the given number of iterations; the plan may have more";

impl Job {
    /// The stage in which this job's stories are worked on.
    pub(super) fn stage(&self) -> Stage {
        workflow::stage_of(&self.prd)
    }

    pub(super) fn workflow(&self) -> Option<Workflow> {
        let note = || self.record.noted_answers.clone();
        Workflow::of(&self.prd).map(|workflow| Workflow { answers: workflow.answers.or_else(note), ..workflow })
    }

    /// Takes in the options of the PRD as it was just read.
    pub(super) fn read_workflow(&mut self) -> Flow<()> {
        let workflow = Workflow::read(&self.prd)
            .map_err(|error| Stop::Fail(Problem::new(format!("{error:#}"), "Correct the file.")))?;
        let attempt = &mut self.record.attempt;
        let given = workflow.as_ref().and_then(|workflow| workflow.iterations);
        // `build 1` after an interrupted `build` asks for one more, whatever that one had spent.
        if !self.has_begun && given.is_some() && given != attempt.bound {
            attempt.iterations = 0;
        }
        attempt.bound = workflow.map(|workflow| workflow.budget(&self.config.limits));
        let reflects = !self.stage().writes_document();
        self.record.steering.countdown = self.record.steering.reflection_in(&self.config.r#loop).filter(|_| reflects);
        Ok(())
    }

    pub(super) fn begin_workflow(&mut self, target: Oid) -> Flow<()> {
        let Some(workflow) = self.workflow() else { return Ok(()) };
        if workflow.push && self.context.target.remote.is_none() {
            let reason = "it was started with --push, and this daemon does not push";
            let advice = "Run its command again while no daemon runs, or start the daemon with --push.";
            return Err(Stop::Block(Problem::new(reason, advice), None));
        }
        if self.prd.next_story().is_some() { self.carry(&workflow, target) } else { Ok(()) }
    }

    /// The stories that a run claims. `said` is the final message of one that succeeded.
    pub(super) fn claims(&mut self, run: &OpenRun, harvest: &AgentOutput, said: Option<&str>) -> Result<Vec<String>> {
        self.record.steering.ended_well = said.is_some();
        let mut marks = match self.workflow() {
            None => self.claimed_marks(harvest),
            Some(workflow) if self.claims_completion(&workflow, harvest, said)? => run.story.iter().cloned().collect(),
            Some(_) => Vec::new(),
        };
        if (said.is_some() || !marks.is_empty()) && !self.heed_report(harvest)? {
            self.record.steering.ended_well = false;
            marks.clear();
        }
        Ok(marks)
    }

    fn claims_completion(&mut self, workflow: &Workflow, harvest: &AgentOutput, said: Option<&str>) -> Result<bool> {
        let Some(said) = said else { return Ok(false) };
        if workflow.kind.stage().writes_document() {
            return self.take_document(workflow, harvest, said);
        }
        let (sentinel, stage) = (workflow.sentinel(said), workflow.kind.stage());
        self.record.steering.ended_well &= stage != Stage::Build || sentinel.is_some();
        self.record.remarks.remove(STOPPED_EARLY);
        let is_last = workflow.iterations.is_some_and(|bound| self.record.attempt.iterations + 1 >= bound);
        let plan = self.context.repo.read_file(harvest.tree, Path::new(PLAN_FILE))?.unwrap_or_default();
        Ok(match sentinel {
            Some(Sentinel::Complete) if stage == Stage::Plan && plan.trim_ascii().is_empty() => {
                self.events.warn(format!("the agent calls the plan complete, but there is no {PLAN_FILE}"));
                self.record
                    .feedback
                    .push(format!("The plan was called complete, but {PLAN_FILE} is missing or empty."));
                false
            }
            Some(Sentinel::Complete) => true,
            // `build 3` asks for three items, which is complete work too.
            Some(Sentinel::Item) if is_last => {
                self.record.remarks.insert(STOPPED_EARLY.to_owned());
                true
            }
            _ => false,
        })
    }

    /// A plan that is right as it stands, or has nothing left in it, is a result too.
    pub(super) fn may_change_nothing(&self) -> bool {
        !matches!(self.stage(), Stage::Implement | Stage::Loop)
    }

    /// The summary of a finished job that has nothing for the gate.
    pub(super) fn ends_without_landing(&self, target: Oid) -> Result<Option<Summary>> {
        if !self.may_change_nothing() {
            return Ok(None);
        }
        let (repo, head) = (&self.context.repo, self.head()?);
        let base = repo.merge_base(head, target)?.unwrap_or(target);
        let is_empty = self.stage().writes_document() || repo.tree_of(base)? == repo.tree_of(head)?;
        Ok(is_empty.then(|| self.summary(Delivery::NothingToDo, Some(head))))
    }

    /// Tags a commit that has just passed its checks as `<branch>/001`, `<branch>/002` and so on.
    pub(super) fn tag_iteration(&self, commit: Oid) -> Result<()> {
        let is_good = self.record.steering.ended_well && self.record.green != Some(commit);
        if !is_good || !self.workflow().is_some_and(|workflow| workflow.tag) {
            return Ok(());
        }
        let (repo, branch) = (&self.context.repo, &self.record.branch);
        let tags = repo.refs(&format!("refs/tags/{branch}/*"))?;
        if tags.iter().all(|(_, tagged)| *tagged != commit) {
            let last = tags.iter().filter_map(|(name, _)| name.rsplit('/').next()?.parse::<u32>().ok()).max();
            let tag = format!("{branch}/{:03}", last.unwrap_or(0).saturating_add(1));
            repo.set_ref(&format!("refs/tags/{tag}"), commit)?;
            self.events.info(format!("Tagged {} as {tag}", commit.short()));
        }
        Ok(())
    }
}
