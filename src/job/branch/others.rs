//! Commits on the branch that are not this PRD's work: those that people push, and those of a prerequisite.

use anyhow::Result;

use super::Branch;
use crate::git::{Merge, Oid, branch_ref};
use crate::job::exit::{JobExit, StepResult};
use crate::queue::summary::Prerequisite;
use crate::text::shell_word;

impl Branch<'_> {
    /// Brings in `pushed`, the tip of the remote's branch. ralphd had pushed `delivered`. Returns whether the branch
    /// has moved.
    pub fn take_pushed(&mut self, delivered: Oid, pushed: Oid) -> StepResult<bool> {
        let (repo, tip) = (self.repo, self.tip()?);
        if repo.is_ancestor(pushed, tip)? {
            return Ok(false);
        }
        let last_known = self.tips.pushed.unwrap_or(delivered);
        // Without new work of our own, even a rebased branch is simply taken over.
        let head = if tip == last_known || repo.is_ancestor(tip, pushed)? {
            pushed
        } else if repo.is_ancestor(last_known, pushed)?
            && let Merge::Clean { tree } = repo.merge(tip, pushed, self.target.known_tip()?)?
        {
            self.commit(tree, &[tip, pushed], "Merge the commits that were pushed meanwhile")?
        } else {
            let name = shell_word(self.name);
            return Err(JobExit::block(
                format!(
                    "someone has pushed to {} meanwhile, and that does not merge with the agent's new work",
                    self.name
                ),
                format!(
                    "Merge {pushed} into {name} yourself, or drop the new work with `git branch -f {name} {pushed}`."
                ),
            ));
        };
        repo.set_ref(&branch_ref(self.name), head)?;
        self.remember_head(head);
        // No agent may drop these commits, and signing them again would replace them.
        self.mark_green(head);
        self.tips.signed = Some(pushed);
        self.tips.pushed = Some(pushed);
        self.tips.base = None;
        self.events.info("Took over the commits that people have pushed to the branch");
        Ok(true)
    }

    /// `tree` with the files that people have pushed. `loop.never_touch` binds agents, and not them.
    pub fn with_pushed_changes(&self, tree: Oid, target: Oid) -> Result<Oid> {
        let Some(pushed) = self.tips.pushed else { return Ok(tree) };
        let Some(fork_point) = self.repo.merge_base(pushed, target)? else { return Ok(tree) };
        self.repo.restore_paths(tree, pushed, &self.repo.changed_paths(fork_point, pushed)?)
    }

    pub fn build_on(&mut self, prerequisite: Prerequisite) {
        if self.tips.prerequisite.is_none() {
            self.events.info(format!("Building on {}, which has not landed yet", prerequisite.branch));
        }
        self.tips.prerequisite = Some(prerequisite);
    }

    /// Call this when `target` has the prerequisite's work. If that was squashed or rebased, git would take its
    /// commits on this branch for new work, so the target is merged in. Returns the tip before and after that merge.
    pub fn leave_prerequisite(&mut self, target: Oid) -> Result<Option<(Oid, Oid)>> {
        let Some(prerequisite) = self.tips.prerequisite.take() else { return Ok(None) };
        let Some(tip) = self.unlanded_tip(target)? else { return Ok(None) };
        let Some(shared) = self.repo.merge_base(tip, prerequisite.head)? else { return Ok(None) };
        if self.repo.is_ancestor(shared, target)? {
            return Ok(None);
        }
        let Merge::Clean { tree } = self.repo.merge_from(self.identity, shared, tip, target)? else { return Ok(None) };
        let merged = self.merge_target(tip, target, tree)?;
        self.mark_green(merged);
        Ok(Some((tip, merged)))
    }
}
