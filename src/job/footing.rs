//! What a branch stands on: its own earlier work, and the target that it began from.

use anyhow::Result;

use super::Job;
use super::stop::{Flow, Stop};
use crate::error::Problem;
use crate::git::{CommitInfo, Merge, Oid};
use crate::queue::State;
use crate::text::{count, shell_word};

impl Job {
    /// Before the branch starts afresh: marks must not outlive the work that earned them unnoticed.
    pub(super) fn mind_lost_work(&mut self, target: Oid) -> Flow<()> {
        let (repo, branch) = (&self.context.repo, &self.record.branch);
        let Some(known) = self.record.head.take() else { return Ok(()) };
        let was_dropped = repo.tip(branch)?.map_or(Ok(true), |tip| repo.is_ancestor(tip, known))?;
        if !was_dropped || repo.has_landed(target, known)? {
            return Ok(());
        }
        self.record.claimed = None;
        if self.prd.done_count() == 0 {
            return Ok(());
        }
        let passed = count(self.prd.done_count(), "passed story", "passed stories");
        let advice = format!(
            "Bring the work back with `git branch -f {} {known}`, or reopen those stories in the PRD. \
             If it has landed in some other way, just retry.",
            shell_word(branch)
        );
        let reason = format!("{branch} was deleted or reset, and with it the work of {passed}");
        Err(Stop::Block(Problem::new(reason, advice), None))
    }

    /// Blocks, once, a branch that would bring along changes which are not its own: the target was
    /// rewritten since it began, or is another one now.
    pub(super) fn mind_stowaways(&mut self, head: Oid, target: Oid) -> Flow<()> {
        let (repo, name) = (&self.context.repo, &self.context.target.name);
        let Some(shared) = repo.merge_base(head, target)? else { return Ok(()) };
        let Some(base) = self.record.base.replace(shared) else { return Ok(()) };
        if repo.is_ancestor(base, target)? || !repo.is_ancestor(base, head)? {
            return Ok(());
        }
        // Commits that were only reworded or rebased add nothing.
        if matches!(repo.merge(target, base, target)?, Merge::Clean { tree } if tree == repo.tree_of(target)?) {
            return Ok(());
        }
        let commits: Vec<_> = repo.commits(base, target)?.iter().map(CommitInfo::line).collect();
        let (branch, stowaways) = (&self.record.branch, count(commits.len(), "commit", "commits"));
        let advice = format!(
            "Leave that behind with `git rebase --onto {target} {base} {}`, and switch back to your branch. \
             Or just retry, to land it too.",
            shell_word(branch)
        );
        let why = Problem::new(format!("{branch} began on {stowaways} that {name} does not have"), advice);
        Err(Stop::Block(why.with_output(commits.join("\n")), None))
    }

    /// A retry often follows a repair of the target, which setup and the stories' checks have to see.
    pub(super) fn catch_up(&mut self, head: Oid, target: Oid) -> Result<()> {
        let context = self.context.clone();
        let repo = &context.repo;
        let Some(ended) = self.record.attempt.retry_of.take() else { return Ok(()) };
        let is_wanted = ended == State::Failed || self.prd.next_story().is_some();
        if !is_wanted || repo.merge_base(head, target)?.is_none_or(|shared| shared == target) {
            return Ok(());
        }
        // A conflict is left for the gate.
        if let Merge::Clean { tree } = repo.merge(head, target, target)? {
            let merged = self.merge_in(head, target, tree)?;
            self.record.green = self.record.green.map(|green| if green == head { merged } else { green });
            self.events.info(format!("Merged {} into the branch", context.target.name));
        }
        self.save()
    }

    /// Moves the branch from `head` to its merge with `target`, which is `tree`.
    pub(super) fn merge_in(&mut self, head: Oid, target: Oid, tree: Oid) -> Result<Oid> {
        let message = format!("Merge {} into {}", self.context.target.name, self.record.branch);
        let merged = self.context.repo.commit(&self.context.identity, tree, &[head, target], &message)?;
        self.move_branch(head, merged)?;
        Ok(merged)
    }
}
