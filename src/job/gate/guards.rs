//! What keeps a branch from landing, even if the owner's checks would pass.

use anyhow::Result;

use crate::error::Problem;
use crate::git::{Merge, Oid, Repo, case_collision, ignores_case, is_attributes_file, lfs, submodules};
use crate::job::Job;
use crate::job::exit::{JobExit, StepResult};
use crate::job::story::nothing_changed;
use crate::redact::Secrets;

/// A branch that is about to enter the merge queue.
struct GuardInput<'a> {
    repo: &'a Repo,
    head: Oid,
    target: Oid,
    secrets: &'a Secrets,
    /// Whether its agents ran in containers or pods.
    is_isolated: bool,
}

/// Reads a branch's changes, and returns a problem if they must not land.
type Guard = fn(&GuardInput) -> Result<Option<Problem>>;

/// The first guard that finds a problem blocks the PRD.
const GUARDS: &[Guard] = &[no_secret, no_new_filter, no_broken_submodule, no_case_collision];

impl Job {
    /// Returns the commit to land, which is the branch's tip with any change to a protected path undone.
    /// A branch that is empty, or that a guard objects to, blocks the PRD. `base` is the target or a prerequisite.
    pub(super) fn prepare_head(&mut self, target: Oid, base: Oid) -> StepResult<Oid> {
        let config = self.config.clone();
        let head = self.branch().prepare_for_landing(&config, target)?;
        if self.lacks_required_changes(head, base)? && !self.record.attempt.merged_target {
            if self.record.attempt.fixes == 0 {
                return Err(nothing_changed());
            }
            return Err(JobExit::block(
                "a fix agent undid all of the PRD's work",
                "Reopen its stories, and explain in them how to make the checks pass.",
            ));
        }

        run_guards(&GuardInput {
            repo: &self.context.repo,
            head,
            target,
            secrets: &self.context.secrets,
            is_isolated: self.workspace.is_isolated(),
        })?;
        self.branch().remember_head(head);
        Ok(head)
    }
}

fn run_guards(branch: &GuardInput) -> StepResult<()> {
    for guard in GUARDS {
        if let Some(problem) = guard(branch)? {
            return Err(JobExit::Block(problem, None));
        }
    }
    Ok(())
}

fn no_secret(branch: &GuardInput) -> Result<Option<Problem>> {
    let Some(location) = branch.repo.find_secret(branch.head, branch.target, branch.secrets)? else { return Ok(None) };
    Ok(Some(Problem::new(
        format!("the branch contains a secret from your environment: {location}"),
        "Rewrite the branch so that no commit contains the secret, or delete the branch. Consider replacing the \
         secret. If it is an ordinary value from setup.env or checks.env, put it in [env] instead.",
    )))
}

/// Landing writes files into the user's checkout, which runs their git filters. An agent in a container
/// must not be able to start a program on the host in that way.
fn no_new_filter(branch: &GuardInput) -> Result<Option<Problem>> {
    let repo = branch.repo;
    if !branch.is_isolated {
        return Ok(None);
    }
    let changed = repo.paths_changed_since_fork(branch.head, branch.target)?;
    if changed.iter().any(|path| path.as_os_str().eq_ignore_ascii_case(lfs::CONFIG_FILE)) {
        return Ok(Some(Problem::new(
            format!("the branch changes {}, which tells this machine where to download from", lfs::CONFIG_FILE),
            "Undo that on the branch, or review the branch and merge it yourself.",
        )));
    }
    if !changed.iter().any(|path| is_attributes_file(path)) {
        return Ok(None);
    }
    let uses_lfs = repo.filters_in_use(branch.target)?.iter().any(|name| name == lfs::FILTER);
    let is_new = |name: &String| name != lfs::FILTER || !uses_lfs;
    let Some(filter) = repo.filters_in_use(branch.head)?.into_iter().find(is_new) else { return Ok(None) };
    Ok(Some(Problem::new(
        format!("the branch turns on the git filter `{filter}`, which would run on this machine"),
        "Remove that from .gitattributes on the branch, or review the branch and merge it yourself.",
    )))
}

/// An agent cannot add or move a submodule, because its commits would be lost with the slot.
fn no_broken_submodule(branch: &GuardInput) -> Result<Option<Problem>> {
    let repo = branch.repo;
    let fork_point = repo.merge_base(branch.target, branch.head)?.unwrap_or(branch.target);
    let dangling_before = submodules::dangling_paths(repo, fork_point)?;
    let mut dangling = submodules::dangling_paths(repo, branch.head)?.into_iter();
    let Some(path) = dangling.find(|path| !dangling_before.contains(path)) else { return Ok(None) };
    Ok(Some(Problem::new(
        format!("on the branch, .gitmodules lists {}, but there is no submodule at that path", path.display()),
        "Agents cannot add or move a submodule. Do that yourself on the branch, or fix .gitmodules there.",
    )))
}

/// The user's checkout could hold only one of the two files.
fn no_case_collision(branch: &GuardInput) -> Result<Option<Problem>> {
    if !ignores_case(branch.repo) {
        return Ok(None);
    }
    let Merge::Clean { tree } = branch.repo.merge(branch.target, branch.head, branch.target)? else { return Ok(None) };
    let Some(collision) = case_collision(branch.repo, tree)? else { return Ok(None) };
    Ok(Some(Problem::new(
        format!(
            "after the merge, the target branch would have both {collision}, and this disk treats them as the same \
             name"
        ),
        "Rename or remove one of them on the branch.",
    )))
}
