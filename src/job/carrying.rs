//! Brings the user's uncommitted specs and plans onto the branch.

use anyhow::Result;

use super::Job;
use super::stop::{Flow, Stop};
use crate::error::Problem;
use crate::git::{Merge, Oid, carried_ref};
use crate::text::some_of;
use crate::workflow::{Workflow, input_docs};

impl Job {
    /// The last copy of the user's files, if `head` has it.
    fn carried(&self, head: Oid) -> Result<Option<Oid>> {
        let repo = &self.context.repo;
        let copy = repo.resolve(&carried_ref(&self.record.branch))?;
        Ok(copy.filter(|copy| repo.is_ancestor(*copy, head).unwrap_or(false)))
    }

    /// The tree of `base` plus what was carried to `head`: whatever differs from it is an agent's doing.
    pub(super) fn baseline(&self, base: Oid, head: Oid) -> Result<Oid> {
        let repo = &self.context.repo;
        self.carried(head)?.map_or_else(|| repo.tree_of(base), |copy| repo.with_carried(base, copy))
    }

    /// Each copy is a commit on the one before it, so what the user edits before a retry merges like any change.
    pub(super) fn carry(&mut self, workflow: &Workflow, target: Oid) -> Flow<()> {
        let (context, head) = (self.context.clone(), self.head()?);
        let (repo, identity) = (&context.repo, &context.identity);
        let (documents, earlier) = (input_docs::documents(repo, &workflow.carry)?, self.carried(head)?);
        if documents.is_empty() {
            return Ok(());
        }
        let fork = repo.checkout_commit().map(|user| repo.merge_base(user, head)).transpose()?.flatten();
        let parent = earlier.or(fork).unwrap_or(target);
        let tree = repo.with_files_of_checkout(parent, &documents)?;
        let changed = repo.changed_paths(parent, tree)?;
        if changed.is_empty() {
            return Ok(());
        }
        let names = some_of(&changed.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(), 20);
        let copy = repo.commit(identity, tree, &[parent], &format!("Add the owner's specs and plans\n\n{names}"))?;
        let commit = match repo.merge(head, copy, target)? {
            _ if parent == head => copy,
            Merge::Clean { tree } => repo.commit(identity, tree, &[head, copy], "Merge the owner's specs and plans")?,
            Merge::Conflicted(_) => {
                let branch = &self.record.branch;
                let reason = format!("your uncommitted edits to {names} collide with what {branch} has");
                let advice =
                    format!("Bring the two together, or stash yours. `git diff {branch}` shows how they differ.");
                return Err(Stop::Block(Problem::new(reason, advice), None));
            }
        };
        repo.set_ref(&carried_ref(&self.record.branch), copy)?;
        self.move_branch(head, commit)?;
        if self.record.green == Some(head) {
            self.record.green = Some(commit);
        }
        self.events.info(format!("Carried from your checkout to the branch: {names}"));
        Ok(self.save()?)
    }
}
