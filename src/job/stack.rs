//! Keeps a job in step with the PRDs that it depends on. With `merge.stack`, it builds on one that has not landed.

use super::Job;
use super::dependencies::Unmet;
use super::exit::{JobExit, StepResult};
use crate::git::Oid;
use crate::status::WaitReason;

impl Job {
    /// Decides what the branch is checked with from now on. The PRD goes back to ready if it has to wait.
    pub(super) async fn settle_dependencies(&mut self, mut target: Oid) -> StepResult<()> {
        let is_stacked = self.record.tips.prerequisite.is_some();
        if self.prd.depends_on.is_empty() && !is_stacked {
            return Ok(());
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
        match unmet {
            Some(Unmet { prerequisite: Some(prerequisite), .. }) if may_stack => self.branch().build_on(prerequisite),
            Some(Unmet { reason, .. }) if may_stack || matches!(reason, WaitReason::UndoneDependency { .. }) => {
                return Err(JobExit::Held(format!("it {reason}")));
            }
            Some(_) => return Ok(()),
            None if !is_stacked => return Ok(()),
            None => {
                let moved = self.branch().leave_prerequisite(target)?;
                if let Some((before, after)) = moved
                    && self.record.approved == Some(before)
                {
                    self.record.approved = Some(after);
                }
            }
        }
        Ok(self.save()?)
    }

    fn unmet_dependency(&self) -> anyhow::Result<Option<Unmet>> {
        let context = &self.context;
        let queue = context.queue.scan()?.entries;
        context.dependencies.unmet(context, &self.entry, &self.prd, Some(&self.record), &queue)
    }
}
