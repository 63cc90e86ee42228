//! How the branch relates to the target: where it starts, whether it has landed, and what it would bring along.

use std::time::Duration;

use anyhow::Result;

use super::Branch;
use crate::config::Config;
use crate::error::Problem;
use crate::git::{CommitInfo, Merge, Oid, Repo, branch_ref, signing};
use crate::job::exit::{JobExit, StepResult};
use crate::state::{BlockCause, BranchTips, Record};
use crate::text::{count, shell_word};

/// The head of the record's branch, if the branch has commits of its own and `target` holds them.
pub fn merged_head(repo: &Repo, record: &Record, target: Oid) -> Result<Option<Oid>> {
    let Some(known_head) = record.tips.head else { return Ok(None) };
    let tip = repo.tip(&record.branch)?.unwrap_or(known_head);
    // A branch that someone has reset to an old commit of the target has not landed.
    let was_reset = tip != known_head && repo.is_ancestor(tip, known_head)?;
    let head = if was_reset { known_head } else { tip };
    Ok(repo.has_landed(target, head)?.then_some(head))
}

impl Branch<'_> {
    /// Blocks the PRD if the user has its branch checked out, or if its branch is the target.
    pub fn check_not_in_use(&self) -> StepResult<()> {
        let is_target = self.name == self.target.name;
        let folder = match self.repo.checked_out_at(self.name, &self.layout.worktrees())? {
            Some(folder) => folder,
            None if is_target => self.layout.root().to_owned(),
            None => return Ok(()),
        };
        let problem = Problem::new(
            format!("{} is checked out in {}", self.name, folder.display()),
            "Switch to another branch there. The PRD then continues automatically.",
        );
        Err(JobExit::Block(problem, (!is_target).then_some(BlockCause::BranchInUse)))
    }

    /// The branch's tip, if the branch exists and has work that `target` lacks.
    pub fn unlanded_tip(&self, target: Oid) -> Result<Option<Oid>> {
        let Some(tip) = self.repo.tip(self.name)? else { return Ok(None) };
        Ok((!self.repo.has_landed(target, tip)?).then_some(tip))
    }

    /// Starts the branch anew, on its prerequisite if it has one.
    pub fn start_at(&mut self, target: Oid) -> Result<()> {
        let prerequisite = self.tips.prerequisite.take();
        let start = prerequisite.as_ref().map_or(target, |prerequisite| prerequisite.head);
        self.repo.set_ref(&branch_ref(self.name), start)?;
        let base = self.repo.merge_base(start, target)?;
        *self.tips = BranchTips { green: Some(start), base, start: Some(start), prerequisite, ..BranchTips::default() };
        Ok(())
    }

    /// Goes on from `tip`, which the user may have moved since the last job.
    pub fn resume_at(&mut self, tip: Oid, target: Oid) -> StepResult<()> {
        self.tips.green = Some(self.green_at_or_before(tip)?);
        self.tips.head = Some(tip);
        self.check_foreign_commits(tip, target)
    }

    /// The last green commit, or `commit` itself if its history no longer holds that.
    pub(super) fn green_at_or_before(&self, commit: Oid) -> Result<Oid> {
        match self.tips.green {
            Some(green) if self.repo.is_ancestor(green, commit)? => Ok(green),
            _ => Ok(commit),
        }
    }

    /// Forgets the branch's head. Returns it if the branch was deleted or reset before that work landed.
    pub fn take_lost_head(&mut self, target: Oid) -> Result<Option<Oid>> {
        let Some(known_head) = self.tips.head.take() else { return Ok(None) };
        let was_dropped = match self.repo.tip(self.name)? {
            Some(tip) => self.repo.is_ancestor(tip, known_head)?,
            None => true,
        };
        Ok((was_dropped && !self.repo.has_landed(target, known_head)?).then_some(known_head))
    }

    /// Blocks a branch that would land changes which are not its own. That happens when the target was
    /// rewritten after the branch began, or is another branch now. It blocks only once, so a retry lands them.
    pub fn check_foreign_commits(&mut self, head: Oid, target: Oid) -> StepResult<()> {
        let repo = self.repo;
        let Some(fork_point) = repo.merge_base(head, target)? else { return Ok(()) };
        let previous_base = self.tips.base.replace(fork_point);
        let Some(base) = previous_base else { return Ok(()) };
        if repo.is_ancestor(base, target)? || !repo.is_ancestor(base, head)? {
            return Ok(());
        }
        // Commits that were only reworded or rebased add nothing to the target.
        if let Merge::Clean { tree } = repo.merge(target, base, target)?
            && tree == repo.tree_of(target)?
        {
            return Ok(());
        }

        let commits: Vec<String> = repo.commits(base, target)?.iter().map(CommitInfo::line).collect();
        let number = count(commits.len(), "commit", "commits");
        let cause = format!("{} is based on {number} that {} does not have", self.name, self.target.name);
        let hint = format!(
            "To land only the PRD's own work, run `git rebase --onto {target} {base} {}`, and switch back to your \
             branch. To land everything, retry without a rebase.",
            shell_word(self.name)
        );
        Err(JobExit::Block(Problem::new(cause, hint).with_output(commits.join("\n")), None))
    }

    /// Checks the branch's history, and undoes its changes to protected paths. Returns the commit to land.
    pub fn prepare_for_landing(&mut self, config: &Config, target: Oid) -> StepResult<Oid> {
        let tip = self.tip()?;
        if self.repo.merge_base(tip, target)?.is_none() {
            return Err(JobExit::fail(
                format!("{} shares no history with {}", self.name, self.target.name),
                "Rename or delete the branch. In a shallow clone, run `git fetch --unshallow`.",
            ));
        }
        self.check_foreign_commits(tip, target)?;
        let head = self.undo_protected(config, tip, target)?;
        self.advance(tip, head)?;
        Ok(head)
    }

    /// Replaces the branch's commits with signed ones, if the user signs commits. Returns the new head.
    pub fn sign(&mut self, head: Oid, target: Oid, timeout: Duration) -> StepResult<Oid> {
        let signed = signing::sign_commits(self.repo, self.identity, head, target, self.tips.signed, timeout)?;
        let signed = signed.map_err(|problem| JobExit::Block(problem, None))?;
        // If the user has committed to the branch meanwhile, it stays as it is, and the gate notices the change.
        if signed != head && self.tip()? == head {
            self.repo.set_ref(&branch_ref(self.name), signed)?;
            self.remember_head(signed);
            self.mark_green(signed);
            self.tips.signed = Some(signed);
        }
        Ok(signed)
    }

    /// Merges the target's new commits into the branch. A conflict is left for the gate.
    pub fn merge_target_if_clean(&mut self, head: Oid, target: Oid) -> Result<()> {
        let is_behind = self.repo.merge_base(head, target)?.is_some_and(|fork_point| fork_point != target);
        if is_behind && let Merge::Clean { tree } = self.repo.merge(head, target, target)? {
            let merged = self.merge_target(head, target, tree)?;
            if self.tips.green == Some(head) {
                self.mark_green(merged);
            }
            self.events.info(format!("Merged {} into the branch", self.target.name));
        }
        Ok(())
    }

    /// Moves the branch from `head` to a merge with `target` that has the files of `tree`.
    pub fn merge_target(&mut self, head: Oid, target: Oid, tree: Oid) -> Result<Oid> {
        let merged = self.commit(tree, &[head, target], &self.merge_message())?;
        self.advance(head, merged)?;
        Ok(merged)
    }

    pub(super) fn merge_message(&self) -> String {
        let base = self.tips.prerequisite.as_ref().map_or(&self.target.name, |prerequisite| &prerequisite.branch);
        format!("Merge {base} into {}", self.name)
    }

    /// Whether `head` differs from its fork point in nothing but the user's own input documents.
    pub fn has_no_agent_changes(&self, head: Oid, target: Oid) -> Result<bool> {
        let Some(fork_point) = self.repo.merge_base(head, target)? else { return Ok(false) };
        Ok(self.tree_before_agents(fork_point, head)? == self.repo.tree_of(head)?)
    }
}
