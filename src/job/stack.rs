//! Keeps a job in step with the PRDs that it depends on. With `merge.stack`, it builds on one that has not landed.

use super::Job;
use super::branch::Restacked;
use super::dependencies::Unmet;
use super::exit::{JobExit, StepResult};
use crate::git::Oid;
use crate::queue::dependencies::QueueIndex;
use crate::status::WaitReason;

impl Job {
    pub(super) fn is_stacked(&self) -> bool {
        self.record.tips.prerequisite.is_some()
    }

    /// The name of the target, or of the prerequisite's branch.
    pub(super) fn base_branch(&self) -> &str {
        self.record.tips.prerequisite.as_ref().map_or(&self.context.target.name, |prerequisite| &prerequisite.branch)
    }

    /// Decides what the branch is checked with from now on. The PRD goes back to ready if it has to wait.
    pub(super) async fn settle_dependencies(&mut self, mut target: Oid) -> StepResult<Restacked> {
        let is_stacked = self.is_stacked();
        if self.prd.depends_on.is_empty() && !is_stacked {
            return Ok(Restacked::Unchanged);
        }
        let mut unmet = self.unmet_dependency()?;
        if is_stacked && unmet.is_some() {
            // Only GitHub knows of a pull request that it has squashed.
            if let Err(error) = self.context.dependencies.ask_remote(&self.context).await {
                self.events.warn(format!("cannot see what was merged on the remote: {error:#}"));
            }
            (unmet, target) = (self.unmet_dependency()?, self.context.target.known_tip()?);
        }
        let may_stack = is_stacked || self.config.merge.stack;
        let prerequisite = match unmet {
            Some(Unmet { prerequisite: Some(prerequisite), .. }) if may_stack => Some(prerequisite),
            Some(Unmet { reason, .. }) if may_stack || matches!(reason, WaitReason::UndoneDependency { .. }) => {
                return Err(JobExit::Held(format!("it {reason}")));
            }
            None if is_stacked => None,
            _ => return Ok(Restacked::Unchanged),
        };
        let restacked = self.branch().restack(prerequisite, target)?;
        if let Restacked::Merged { before, after } = restacked
            && self.record.approved == Some(before)
        {
            self.record.approved = Some(after);
        }
        self.save()?;
        Ok(restacked)
    }

    fn unmet_dependency(&self) -> anyhow::Result<Option<Unmet>> {
        let context = &self.context;
        let queue = context.queue.scan()?;
        context.dependencies.unmet(context, &self.entry, &self.prd, Some(&self.record), &QueueIndex::new(&queue))
    }
}
