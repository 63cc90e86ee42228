//! Turns what an agent left into commits on the branch.

use std::path::PathBuf;

use anyhow::Result;

use super::Branch;
use crate::config::Config;
use crate::git::size::Growth;
use crate::git::{Merge, Oid};
use crate::sandbox::{AgentOutput, stash_ref};
use crate::state::{Adjustment, Adjustments, Feedback, OpenRun};
use crate::{landing, text};

const UNCOMMITTED_WORK: &str = "Save uncommitted work";

impl Branch<'_> {
    /// Moves the branch to the agent's work, and returns the commit that holds it.
    pub fn add_agent_work(&mut self, config: &Config, run: &OpenRun, output: &AgentOutput) -> Result<Oid> {
        Growth::between(self.repo, run.base, output.tree)?.check(config.limits.run_size.0)?;
        let work = self.commit_agent_work(run, output)?;
        let commit = self.undo_protected(config, work, self.target.known_tip()?)?;
        self.advance(run.base, commit)?;
        Ok(commit)
    }

    /// The agent's HEAD with its uncommitted files on top. The result always holds the last green commit.
    fn commit_agent_work(&self, run: &OpenRun, output: &AgentOutput) -> Result<Oid> {
        let green = self.green_at_or_before(run.base)?;
        if let Some(branch_tip) = output.extra_refs.branch
            && self.repo.is_ancestor(green, branch_tip)?
            && let Some(merged) = self.merge_work_off_branch(branch_tip, output)?
        {
            return Ok(merged);
        }
        let (parent, message) = if self.repo.is_ancestor(green, output.head)? {
            (output.head, UNCOMMITTED_WORK)
        } else {
            self.events.warn(
                "the agent rewrote commits that had passed the checks; its files are committed on top of the \
                 original commits instead",
            );
            (green, "Save the work of a run that rewrote history")
        };
        if self.repo.tree_of(parent)? == output.tree {
            return Ok(parent);
        }
        let subject = text::one_line(run.story.as_deref().unwrap_or(run.stage.name()));
        self.commit(output.tree, &[parent], &format!("{message} ({subject})"))
    }

    /// An agent may end on another branch, such as the target. This merges what it did there into its own
    /// branch at `branch_tip`. Returns `None` if no merge is needed or none is possible.
    fn merge_work_off_branch(&self, branch_tip: Oid, output: &AgentOutput) -> Result<Option<Oid>> {
        let repo = self.repo;
        let mut elsewhere = output.head;
        if repo.is_ancestor(branch_tip, elsewhere)? || repo.merge_base(elsewhere, branch_tip)?.is_none() {
            return Ok(None);
        }
        if repo.tree_of(elsewhere)? != output.tree {
            elsewhere = self.commit(output.tree, &[elsewhere], UNCOMMITTED_WORK)?;
        }
        let Merge::Clean { tree } = repo.merge(branch_tip, elsewhere, self.target.known_tip()?)? else {
            return Ok(None);
        };
        self.events.warn("the agent switched branches; its commits were merged into the PRD's branch");
        if tree == repo.tree_of(branch_tip)? {
            return Ok(Some(branch_tip));
        }
        self.commit(tree, &[branch_tip, elsewhere], "Merge work that was done off the branch").map(Some)
    }

    /// Returns `commit`, or a new commit on top of it that undoes its changes to protected paths.
    pub(super) fn undo_protected(&mut self, config: &Config, commit: Oid, target: Oid) -> Result<Oid> {
        let Some(fork_point) = self.repo.merge_base(commit, target)? else { return Ok(commit) };
        let original = self.with_pushed_changes(self.tree_before_agents(fork_point, commit)?, target)?;
        let (tree, paths) = landing::undo_protected(self.repo, config, original, commit)?;
        if paths.is_empty() {
            return Ok(commit);
        }
        let mut undone = Adjustments::default();
        undone.add(Adjustment::Protected, &paths);
        self.report_adjustments(&undone, &[]);
        self.commit(tree, &[commit], &format!("Undo changes to protected paths\n\n{}", list_paths(&paths)))
    }

    /// Names `adjustments` in the log, to the next agent and in the summary. `changed` are the paths that the same
    /// run changed.
    pub fn report_adjustments(&mut self, adjustments: &Adjustments, changed: &[PathBuf]) {
        for (kind, paths) in adjustments.iter() {
            // Nearly every build leaves ignored files, so those are no warning.
            if kind == Adjustment::Ignored {
                self.events.info(text::capitalize(&kind.describe(paths)));
            } else {
                self.events.warn(kind.describe(paths));
            }
            let note = Feedback::Note(kind.advice(paths));
            if !self.feedback.contains(&note) {
                self.feedback.push(note);
            }
        }
        self.adjustments.update(changed, adjustments);
    }

    /// Keeps an agent's stash under a ref. Its own repository ends with its run, and the stash would go with it.
    pub fn keep_stash(&mut self, stash: Oid) -> Result<()> {
        let reference = stash_ref(self.name);
        self.repo.set_ref(&reference, stash)?;
        self.events.info(format!("The agent left a stash, which is kept as {reference}"));
        let note = format!("The last agent left a stash. If it is useful, run `git stash apply {stash}`");
        self.feedback.push(Feedback::Note(note));
        Ok(())
    }
}

pub(super) fn list_paths(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().map(|path| path.to_string_lossy()).collect();
    text::some_of(&names, 20)
}
