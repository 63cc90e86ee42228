//! Copies the user's uncommitted specs and plans to the branch, so that agents can read them.

use std::path::PathBuf;

use anyhow::Result;

use super::Branch;
use super::commit::list_paths;
use crate::git::{Merge, Oid, carried_ref, with_carried, with_files_of_checkout};
use crate::job::exit::{JobExit, StepResult};
use crate::workflow::input_docs;

impl Branch<'_> {
    /// Commits the documents at or below `paths` as they are in the user's checkout, and returns whether
    /// the branch has moved. Each copy is a child of the copy before it, so that what the user edits before
    /// a retry merges like any other change.
    pub fn add_input_docs(&mut self, paths: &[PathBuf], target: Oid) -> StepResult<bool> {
        let repo = self.repo;
        let head = self.tip()?;
        let documents = input_docs::documents(repo, paths)?;
        if documents.is_empty() {
            return Ok(false);
        }
        let parent = match (self.last_input_docs(head)?, repo.head()?) {
            (Some(last_copy), _) => last_copy,
            (None, Some(users_commit)) => repo.merge_base(users_commit, head)?.unwrap_or(target),
            (None, None) => target,
        };
        let tree = with_files_of_checkout(repo, parent, &documents)?;
        let changed = repo.changed_paths(parent, tree)?;
        if changed.is_empty() {
            return Ok(false);
        }

        let names = list_paths(&changed);
        let copy = self.commit(tree, &[parent], &format!("Add the owner's specs and plans\n\n{names}"))?;
        let commit = if parent == head {
            copy
        } else if let Merge::Clean { tree } = repo.merge(head, copy, target)? {
            self.commit(tree, &[head, copy], "Merge the owner's specs and plans")?
        } else {
            let branch = self.name;
            return Err(JobExit::block(
                format!("your uncommitted edits to {names} conflict with {branch}"),
                format!("Combine the two versions, or stash your edits. `git diff {branch}` shows the differences."),
            ));
        };
        repo.set_ref(&carried_ref(self.name), copy)?;
        self.advance(head, commit)?;
        if self.tips.green == Some(head) {
            self.mark_green(commit);
        }
        self.events.info(format!("Copied from your checkout to the branch: {names}"));
        Ok(true)
    }

    /// The tree of `base` plus the input documents that `head` holds. Agents made whatever differs from it.
    pub(super) fn tree_before_agents(&self, base: Oid, head: Oid) -> Result<Oid> {
        match self.last_input_docs(head)? {
            Some(copy) => with_carried(self.repo, base, copy),
            None => self.repo.tree_of(base),
        }
    }

    /// The commit with the last copy of the user's documents, if `head` holds it.
    fn last_input_docs(&self, head: Oid) -> Result<Option<Oid>> {
        let Some(copy) = self.repo.resolve(&carried_ref(self.name))? else { return Ok(None) };
        Ok(self.repo.is_ancestor(copy, head)?.then_some(copy))
    }
}
