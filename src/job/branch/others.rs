//! Commits on the branch that are not this PRD's work: those that people push, and those of a prerequisite.

use anyhow::Result;

use super::Branch;
use crate::git::{Conflicts, Merge, Oid, branch_ref};
use crate::job::exit::{JobExit, StepResult};
use crate::queue::summary::Prerequisite;
use crate::text::shell_word;

pub enum Restacked {
    Unchanged,
    /// The branch's tip has moved, and its own change is the same.
    Merged {
        before: Oid,
        after: Oid,
    },
    /// The branch keeps its last prerequisite until an agent has merged `bridge` in.
    Conflicted {
        bridge: Oid,
        conflicts: Conflicts,
    },
}

impl Branch<'_> {
    /// Brings in `pushed`, the tip of the remote's branch. Returns whether the branch has moved.
    pub fn take_pushed(&mut self, pushed: Oid) -> StepResult<bool> {
        let (repo, tip) = (self.repo, self.tip()?);
        // The second case is a push of our own, after which the daemon died.
        let Some(last_known) = self.tips.remote.filter(|known| *known != pushed && self.tips.head != Some(pushed))
        else {
            return Ok(false);
        };
        // Without new work of our own, even a rebased branch is simply taken over.
        let head = if tip == last_known || repo.is_ancestor(tip, pushed)? {
            pushed
        } else if repo.is_ancestor(last_known, pushed)? && repo.is_ancestor(pushed, tip)? {
            tip
        } else if repo.is_ancestor(last_known, pushed)?
            && let Merge::Clean { tree } = repo.merge(tip, pushed, self.target.known_tip()?)?
        {
            self.commit(tree, &[tip, pushed], "Merge the commits that were pushed meanwhile")?
        } else {
            let name = shell_word(self.name);
            return Err(JobExit::block(
                format!("someone pushed new commits to {}, and they conflict with the agent's new work", self.name),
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
        self.tips.remote = Some(pushed);
        self.tips.base = None;
        self.events.info("Added the commits that other people pushed to the branch");
        Ok(head != tip)
    }

    /// `tree` with the files that people have pushed. `loop.never_touch` binds agents, and not them.
    pub fn with_pushed_changes(&self, tree: Oid, target: Oid) -> Result<Oid> {
        let Some(pushed) = self.tips.pushed else { return Ok(tree) };
        let Some(fork_point) = self.repo.merge_base(pushed, target)? else { return Ok(tree) };
        self.repo.restore_paths(tree, pushed, &self.repo.changed_paths(fork_point, pushed)?)
    }

    /// Makes `next` the prerequisite. Without one, the work of the last one is in `target` now.
    ///
    /// The branch has the commits of the last prerequisite. If a squash, a rebase or a rejection has replaced those,
    /// git would take them for the branch's own work. So their new version is merged in over them.
    pub fn restack(&mut self, next: Option<Prerequisite>, target: Oid) -> Result<Restacked> {
        let base = next.as_ref().map_or(target, |next| next.head);
        let mut restacked = Restacked::Unchanged;
        if let Some((tip, replaced)) = self.replaced_commit(base, target)? {
            let bridge = self.repo.bridge(self.identity, replaced, base)?;
            match self.repo.merge(tip, bridge, target)? {
                Merge::Conflicted(conflicts) => {
                    self.tips.bridge = Some(bridge);
                    return Ok(Restacked::Conflicted { bridge, conflicts });
                }
                Merge::Clean { tree } => {
                    let merged = self.merge_target(tip, base, tree)?;
                    self.mark_green(merged);
                    restacked = Restacked::Merged { before: tip, after: merged };
                }
            }
        }
        if let Some(next) = next.as_ref().filter(|_| self.tips.prerequisite.is_none()) {
            self.events.info(format!("Building on {}, which has not landed yet", next.branch));
        }
        (self.tips.prerequisite, self.tips.bridge) = (next, None);
        Ok(restacked)
    }

    /// The branch's tip, and the last commit that it has from its prerequisite, if `base` lacks that.
    fn replaced_commit(&self, base: Oid, target: Oid) -> Result<Option<(Oid, Oid)>> {
        let (Some(last), Some(tip)) = (&self.tips.prerequisite, self.unlanded_tip(target)?) else { return Ok(None) };
        let is_resolved = self.tips.bridge.map_or(Ok(false), |bridge| self.repo.is_ancestor(bridge, tip))?;
        let Some(shared) = self.repo.merge_base(tip, last.head)?.filter(|_| !is_resolved) else { return Ok(None) };
        Ok((!self.repo.is_ancestor(shared, base)?).then_some((tip, shared)))
    }
}
