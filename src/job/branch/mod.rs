//! A PRD's branch. Every change to it, and to what the record remembers of it, is made here.
//!
//! Nothing here runs a command or saves the record. The caller saves it afterwards.

mod commit;
mod history;
mod input_docs;
mod others;
mod resolution;
#[cfg(test)]
mod tests;

use anyhow::{Context as _, Result, bail};
pub use history::merged_head;
pub use others::Restacked;
pub use resolution::Resolution;

use super::Context;
use crate::events::Events;
use crate::git::durability::has_outlived_gc;
use crate::git::{Identity, Merge, Oid, Repo, branch_ref, forget_carried};
use crate::landing::Target;
use crate::landing::message::{as_chore, is_conventional};
use crate::layout::Layout;
use crate::sandbox::{CheckoutSpec, stash_ref};
use crate::state::{Adjustments, BranchTips, Feedback, Record};

/// It borrows its state from the record, so that saving the record always saves the latest state.
pub struct Branch<'a> {
    repo: &'a Repo,
    layout: &'a Layout,
    identity: &'a Identity,
    target: &'a Target,
    events: &'a Events,
    name: &'a str,
    tips: &'a mut BranchTips,
    /// Tells the next agent what ralphd has done with the last agent's work.
    feedback: &'a mut Vec<Feedback>,
    adjustments: &'a mut Adjustments,
}

impl<'a> Branch<'a> {
    pub fn new(context: &'a Context, events: &'a Events, record: &'a mut Record) -> Self {
        Self {
            repo: &context.repo,
            layout: &context.layout,
            identity: &context.identity,
            target: &context.target,
            events,
            name: &record.branch,
            tips: &mut record.tips,
            feedback: &mut record.feedback,
            adjustments: &mut record.adjustments,
        }
    }

    pub fn tip(&self) -> Result<Oid> {
        self.repo.tip(self.name)?.with_context(|| format!("the branch {} was deleted", self.name))
    }

    /// From now on, no agent can take the branch back to before `commit`.
    pub fn mark_green(&mut self, commit: Oid) {
        self.tips.green = Some(commit);
    }

    /// Notes that the branch has work of its own at `head`, so that its landing or its loss is noticed.
    pub fn remember_head(&mut self, head: Oid) {
        self.tips.head = Some(head);
    }

    pub fn checkout_of_tip(&self) -> Result<CheckoutSpec> {
        Ok(self.checkout(self.tip()?, self.base_tip()?))
    }

    /// What the branch is compared and checked with: its prerequisite, or else the target.
    pub fn base_tip(&self) -> Result<Oid> {
        self.tips.prerequisite.as_ref().map_or_else(|| self.target.known_tip(), |prerequisite| Ok(prerequisite.head))
    }

    /// Describes a checkout of this branch at `commit`.
    pub fn checkout(&self, commit: Oid, target_commit: Oid) -> CheckoutSpec {
        CheckoutSpec { branch: Some(self.name.to_owned()), ..self.detached_checkout(commit, target_commit) }
    }

    pub fn detached_checkout(&self, commit: Oid, target_commit: Oid) -> CheckoutSpec {
        CheckoutSpec::detached(commit, &self.target.name, target_commit)
    }

    /// Moves the branch from `from` to `to`. If someone has committed to it meanwhile, their commits are kept.
    pub fn advance(&mut self, from: Oid, mut to: Oid) -> Result<()> {
        let current = self.repo.tip(self.name)?;
        if let Some(tip) = current
            && tip != from
            && !self.repo.is_ancestor(tip, to)?
        {
            to = self.merge_concurrent_commits(to, tip, from)?;
        }
        if current != Some(to) {
            self.repo.set_ref(&branch_ref(self.name), to)?;
            if !has_outlived_gc(self.repo, to, from)? {
                // The job repeats a step that fails beside a gc, and the work is still in the slot.
                self.repo.set_ref(&branch_ref(self.name), current.unwrap_or(from))?;
                bail!("`git gc` removed a new commit of {}", self.name);
            }
        }
        if to == from {
            return Ok(());
        }

        let fork_point = self.repo.merge_base(self.target.known_tip()?, to)?;
        let has_own_commits = fork_point != Some(to);
        self.tips.head = has_own_commits.then_some(to);
        // The base only moves forward. Any other change is for `check_foreign_commits` to find.
        if let Some(fork_point) = fork_point
            && let Some(base) = self.tips.base
            && self.repo.is_ancestor(base, fork_point)?
        {
            self.tips.base = Some(fork_point);
        }
        Ok(())
    }

    /// If the two conflict, the files are `ours`, and `theirs` stays in the history.
    fn merge_concurrent_commits(&self, ours: Oid, theirs: Oid, base: Oid) -> Result<Oid> {
        let our_tree = self.repo.tree_of(ours)?;
        if self.repo.tree_of(theirs)? == our_tree {
            return Ok(theirs);
        }
        match self.repo.merge(ours, theirs, base)? {
            Merge::Clean { tree } => self.commit(tree, &[ours, theirs], "Merge commits made during the run"),
            Merge::Conflicted(_) => self.commit(our_tree, &[ours, theirs], "Keep commits made during the run"),
        }
    }

    /// Makes a commit, and moves no ref.
    fn commit(&self, tree: Oid, parents: &[Oid], message: &str) -> Result<Oid> {
        let follows_convention = match parents.first() {
            Some(parent) => is_conventional(self.repo, self.target.known_tip()?, *parent)?,
            None => false,
        };
        let message = if follows_convention { &as_chore(message) } else { message };
        self.repo.commit(self.identity, tree, parents, message)
    }

    /// Tags `commit` as `<branch>/001`, `<branch>/002` and so on, unless it has such a tag.
    pub fn tag_iteration(&self, commit: Oid) -> Result<()> {
        let tags = self.repo.refs(&format!("refs/tags/{}/*", self.name))?;
        if tags.iter().any(|(_, tagged)| *tagged == commit) {
            return Ok(());
        }
        let last_number = tags.iter().filter_map(|(name, _)| name.rsplit('/').next()?.parse::<u32>().ok()).max();
        let tag = format!("{}/{:03}", self.name, last_number.unwrap_or(0).saturating_add(1));
        self.repo.set_ref(&format!("refs/tags/{tag}"), commit)?;
        self.events.info(format!("Tagged {} as {tag}", commit.short()));
        Ok(())
    }

    /// Deletes a branch that has no commit of its own. It would only be out of date next time.
    pub fn delete_if_empty(&self) -> Result<()> {
        if self.tips.head.is_none() { self.delete_if_landed(None) } else { Ok(()) }
    }

    /// Deletes the branch if the target holds its tip, or if its tip is `landed_head`. A squashed
    /// branch is no ancestor of the target, so only the second test finds it.
    pub fn delete_if_landed(&self, landed_head: Option<Oid>) -> Result<()> {
        let Some(tip) = self.repo.tip(self.name)? else { return Ok(()) };
        if self.name == self.target.name {
            return Ok(());
        }
        let has_landed = Some(tip) == landed_head || self.repo.is_ancestor(tip, self.target.known_tip()?)?;
        if has_landed && self.repo.checked_out_at(self.name, &self.layout.worktrees())?.is_none() {
            self.repo.delete_ref(&branch_ref(self.name), tip)?;
        }
        Ok(())
    }

    /// Deletes the refs that were kept beside the branch while its PRD was open.
    pub fn delete_extra_refs(&self) -> Result<()> {
        for reference in [resolution::refused_ref(self.name), resolution::merging_ref(self.name), stash_ref(self.name)]
        {
            if let Some(commit) = self.repo.resolve(&reference)? {
                self.repo.delete_ref(&reference, commit)?;
            }
        }
        forget_carried(self.repo, self.target.known_tip()?)
    }
}
