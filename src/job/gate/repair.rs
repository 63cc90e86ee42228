//! Runs agents that fix a red gate or resolve a conflict. They work outside the merge queue, on the real target.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::{CheckLevel, Stage};
use crate::error::Problem;
use crate::events::Phase;
use crate::git::{CommitInfo, Conflicts, Merge, Oid};
use crate::job::agent::Task;
use crate::job::exit::{JobExit, StepResult};
use crate::job::workspace::{CachePolicy, FailedCheck};
use crate::job::{Context, Job};
use crate::landing::Ahead;
use crate::prd::Prd;
use crate::prompt::{self, Brief};
use crate::queue::archive;
use crate::queue::failure_report::Conflict;
use crate::sandbox::{CheckoutSpec, Merging};
use crate::state::Feedback;
use crate::text::{count, shorten, some_of};

/// A resolver is told about at most this many of the commits that the branch conflicts with.
const MAX_CONFLICTING_COMMITS: usize = 12;

/// All of a PRD's conflicts together get this many resolver runs, or `merge.resolve_attempts` if that is more.
const MAX_RESOLVER_RUNS: u32 = 20;

impl Job {
    /// Runs a fix agent. `merged` is the branch merged with `target`, and `failed` is the check that fails there.
    pub(super) async fn fix(&mut self, target: Oid, merged: Oid, mut failed: FailedCheck) -> StepResult<()> {
        // Old files in the slot may be the cause, and finding that out is cheaper than an agent run.
        if failed.follows_skipped_check || self.workspace.may_be_stale(target) {
            self.events.info("The gate failed in a reused slot; retrying once in a clean one");
            self.workspace.start_cold().await?;
            let checkout = self.branch().detached_checkout(merged, target);
            let commands = self.checks(CheckLevel::Gate);
            let cancel = self.cancel.clone();
            match self.run_checks(&checkout, &commands, CachePolicy::RunAll, &cancel).await? {
                Some(failed_again) => failed = failed_again,
                None => return Ok(()),
            }
        }

        let failed = failed.result;
        let head = self.branch().tip()?;
        let fixes = self.record.attempt.fixes;
        let budget = self.config.checks.fix_attempts;
        if fixes >= budget {
            let attempts = count(fixes as usize, "fix attempt", "fix attempts");
            let target_name = &self.context.target.name;
            let problem = Problem::new(
                format!("the gate still fails after {attempts}: {}", failed.headline()),
                format!("Merge {target_name} into the branch and make the checks pass, or add a story that does this."),
            );
            let problem =
                self.target_probe().try_final_failure(problem.with_output(&failed.output), &failed.command).await?;
            return Err(JobExit::Fail(problem));
        }

        if fixes > 0 {
            // This branch may never land, so the others wait no longer for it.
            self.turn.release();
        }
        self.target_probe().try_first_red(&failed).await?;

        if !self.context.repo.is_ancestor(target, head)? {
            let tree = self.context.repo.tree_of(merged)?;
            self.branch().merge_target(head, target, tree)?;
            self.record.attempt.merged_target = true;
        }
        let tip = self.branch().tip()?;
        let checkout = self.branch().checkout(tip, target);
        // This commit is red, but the fix agent must not drop any of the work in it.
        self.branch().mark_green(tip);
        self.record.feedback.retain(|feedback| !matches!(feedback, Feedback::FailedCommand(_)));
        self.target_state.add_failure(&mut self.record.feedback, &failed, &self.context.target.name);
        self.set_up_for_agent(&checkout).await?;
        self.run_agent(Task {
            stage: Stage::Fix,
            story: None,
            title: failed.headline(),
            number: fixes + 1,
            budget,
            checkout,
            brief: self.brief(None, CheckLevel::Gate)?,
        })
        .await
    }

    /// Waits for the branches that have had a conflict in one of `changed`. Returns whether there were any.
    pub(super) async fn wait_for_turn(&mut self, changed: &[PathBuf]) -> StepResult<bool> {
        let Some(Ahead { slug, file }) = self.turn.ahead(changed) else { return Ok(false) };
        self.phase.enter(Phase::Waiting, &format!("for {slug}, which has had a conflict in {}", file.display()));
        self.turn.take([file]);
        self.cancel.run_until_cancelled(self.turn.wait_for(&slug, changed)).await.ok_or(JobExit::Interrupted)?;
        Ok(true)
    }

    /// Runs an agent in the middle of a merge of `target` into the branch.
    pub(super) async fn resolve(&mut self, target: Oid, conflicts: Conflicts) -> StepResult<()> {
        let context = self.context.clone();
        let head = self.branch().tip()?;
        let paths = conflicts.paths();
        let files: Vec<String> = paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        let resolves = self.record.attempt.resolves;
        let budget = self.config.merge.resolve_attempts;
        let total = self.record.attempt.total_resolves;
        let has_too_many_conflicts = total >= MAX_RESOLVER_RUNS.max(budget);
        if resolves >= budget || has_too_many_conflicts {
            let mut output = conflicts.report;
            if has_too_many_conflicts {
                output += &format!("Agents ran {total} times to resolve conflicts, but new conflicts keep appearing.");
            } else if resolves > 0 {
                output += self.record.attempt.last_failure.as_deref().unwrap_or_default();
            }
            return Err(JobExit::Conflict(Box::new(Conflict {
                branch: self.record.branch.clone(),
                target: context.target.name.clone(),
                remote: context.target.remote.clone(),
                commits: context.repo.commits(head, target)?.iter().map(CommitInfo::line).collect(),
                files,
                output,
            })));
        }

        // The gate merged the branch into the target. The agent gets the opposite merge, so that "ours"
        // in the conflict markers means its own branch.
        let Merge::Conflicted(Conflicts { tree, stages, .. }) = self.branch().merge_with_labels(head, target)? else {
            self.record.attempt.resolves += 1;
            return Ok(());
        };
        self.branch().keep_conflicted_tree(tree)?;
        let before_merge = self.branch().checkout(head, target);
        self.set_up_for_agent(&before_merge).await?;
        let title = format!("conflicts in {}", some_of(&files, 3));
        let brief = Brief {
            conflicts: files,
            other_side: describe_other_side(&context, target, head, &paths)?,
            ..self.brief(None, CheckLevel::Story)?
        };
        let checkout = CheckoutSpec { merging: Some(Merging { tree, stages }), ..before_merge };
        self.run_agent(Task {
            stage: Stage::Resolve,
            story: None,
            title,
            number: resolves + 1,
            budget,
            checkout,
            brief,
        })
        .await
    }
}

/// Says what the target's conflicting commits were for, from their archived PRDs or else from their messages.
fn describe_other_side(context: &Context, target: Oid, head: Oid, paths: &[PathBuf]) -> Result<Vec<String>> {
    let archive = archive::list(&context.layout)?;
    let mut commits = context.repo.commits_touching(target, head, paths)?;
    if commits.is_empty() {
        commits = context.repo.commits(target, head)?;
    }
    let prd_of = |commit: &CommitInfo| {
        let slug = commit.trailer("Ralph-PRD")?;
        let archived = archive.iter().rfind(|archived| archived.slug == slug)?;
        Some((&archived.slug, Prd::read(&archived.prd_file()?).ok()?))
    };
    let describe = |commit: &CommitInfo| match prd_of(commit) {
        Some((slug, prd)) => format!("Commit {}, for the PRD {slug}: {}", commit.id.short(), prompt::intent(&prd)),
        None => format!("Commit {}: {}", commit.id.short(), shorten(commit.message.trim(), 2000)),
    };
    Ok(commits.iter().take(MAX_CONFLICTING_COMMITS).map(describe).collect())
}
