//! Puts what an agent left onto the branch, into the notes, and among the claimed marks.

use anyhow::{Context as _, Result};

use super::Job;
use super::agent_run::Task;
use crate::config::Stage;
use crate::git::{Merge, Oid, branch_ref};
use crate::sandbox::{AgentOutput, stash_ref};
use crate::state::OpenRun;
use crate::{failpoint, files, landing, text};

impl Job {
    pub(super) fn has_changes(&self, harvest: &AgentOutput, task: &Task) -> bool {
        let copy = harvest.files.get(&self.copy_path());
        harvest.head != task.view.commit
            || self.context.repo.tree_of(task.view.files()).ok() != Some(harvest.tree)
            || copy.is_some_and(|copy| self.prd.claimed_in(copy).is_ok_and(|marks| !marks.is_empty()))
    }

    /// Takes over the run that a shutdown, a crash or an error left open. It spends nothing.
    pub(super) async fn collect(&mut self) -> Result<()> {
        let harvest = self.sandbox.collect().await?;
        self.absorb(harvest.as_ref(), true, None)?;
        self.save()
    }

    /// Closes the open run, and returns whether its work went onto the branch. The caller saves.
    /// `said` is the final message of a run that succeeded.
    pub(super) fn absorb(
        &mut self,
        harvest: Option<&AgentOutput>,
        keeps_marks: bool,
        said: Option<&str>,
    ) -> Result<bool> {
        let run = self.record.open_run.clone().context("no agent run is open")?;
        let Some(harvest) = harvest else {
            self.events.warn("the slot is gone, and with it the run that was under way");
            self.record.open_run = None;
            return Ok(false);
        };
        if let Some(damage) = &harvest.damage {
            self.events
                .warn(format!("the agent's commits cannot be taken ({damage}); its files are saved as one commit"));
        }
        if !harvest.removed.is_empty() {
            self.events
                .info(format!("Dropped ignored paths that the agent made: {}", text::some_of(&harvest.removed, 20)));
        }
        if harvest.disturbed_setup {
            self.outdate_plain_setup(0)?;
        }
        self.save_notes(harvest)?;
        harvest.aside.stash.map(|stash| self.keep_stash(stash)).transpose()?;
        let commit = match run.merging {
            Some(target) => self.accept_resolution(&run, target, harvest)?,
            None if run.stage.writes_document() => None,
            None => Some(self.commit_work(&run, harvest)?),
        };
        if let Some(commit) = commit {
            let commit = self.undo_protected(commit, run.merging.unwrap_or(self.context.target.known_tip()?))?;
            self.move_branch(run.base, commit)?;
            if run.merging.is_some() {
                self.record.green = Some(commit);
            } else if commit != run.base {
                self.record.attempt.merged_target = false;
            }
        }
        failpoint::hit("imported");
        let has_moved = commit.is_some_and(|commit| commit != run.base);
        if run.stage.is_iteration() && keeps_marks {
            let marks = self.claims(&run, harvest, said)?;
            self.record.claimed = (!marks.is_empty() || has_moved).then_some(marks);
        } else if let Some(said) = said.filter(|_| run.stage == Stage::Review) {
            self.note_review(said, has_moved);
        }
        self.record.open_run = None;
        Ok(commit.is_some())
    }

    fn save_notes(&self, harvest: &AgentOutput) -> Result<()> {
        let path = self.context.layout.progress(self.entry.slug());
        let Some(notes) = harvest.files.get(&self.notes_path()).filter(|notes| !notes.trim_ascii().is_empty()) else {
            return Ok(());
        };
        let notes = self.context.secrets.redact(&String::from_utf8_lossy(notes)).into_owned();
        if std::fs::read(&path).ok().as_deref() != Some(notes.as_bytes()) {
            files::write_durably(&path, notes.as_bytes())?;
        }
        Ok(())
    }

    /// The agent's repository ends with its run, and its stash would go with it.
    fn keep_stash(&mut self, stash: Oid) -> Result<()> {
        let kept = stash_ref(&self.record.branch);
        self.context.repo.set_ref(&kept, stash)?;
        self.events.info(format!("The agent left a stash, which is kept as {kept}"));
        self.record.feedback.push(format!("The last agent left a stash. If it is of use: `git stash apply {stash}`"));
        Ok(())
    }

    pub(super) fn claimed_marks(&mut self, harvest: &AgentOutput) -> Vec<String> {
        let problem = match harvest.files.get(&self.copy_path()).map(|copy| self.prd.claimed_in(copy)) {
            Some(Ok(marks)) => return marks,
            Some(Err(error)) => format!("left its copy of the PRD unreadable ({error})"),
            None => "removed its copy of the PRD".to_owned(),
        };
        self.events.warn(format!("the agent {problem}, so no mark counts"));
        self.record
            .feedback
            .push(format!("The last agent {problem}, so none of its marks counted. You have a fresh copy."));
        Vec::new()
    }

    /// The agent's HEAD, with what it left uncommitted on top, and never behind the last green commit.
    fn commit_work(&self, run: &OpenRun, harvest: &AgentOutput) -> Result<Oid> {
        let (repo, identity) = (&self.context.repo, &self.context.identity);
        let green =
            self.record.green.filter(|green| repo.is_ancestor(*green, run.base).unwrap_or(false)).unwrap_or(run.base);
        if let Some(tip) = harvest.aside.branch
            && repo.is_ancestor(green, tip)?
            && let Some(joined) = self.rejoin(tip, harvest)?
        {
            return Ok(joined);
        }
        let (parent, message) = if repo.is_ancestor(green, harvest.head)? {
            (harvest.head, "Save uncommitted work")
        } else {
            self.events.warn("the agent rewrote checked history; its files are committed on top of it instead");
            (green, "Save the work of a run that rewrote history")
        };
        if repo.tree_of(parent)? == harvest.tree {
            return Ok(parent);
        }
        let what = run.story.as_deref().unwrap_or(run.stage.name());
        repo.commit(identity, harvest.tree, &[parent], &format!("{message} ({})", text::one_line(what)))
    }

    /// For an agent that ended somewhere else, such as on the target: its branch at `tip`, with
    /// what it did there. `None` if the two do not merge.
    fn rejoin(&self, tip: Oid, harvest: &AgentOutput) -> Result<Option<Oid>> {
        let (repo, identity, mut away) = (&self.context.repo, &self.context.identity, harvest.head);
        if repo.is_ancestor(tip, away)? || repo.merge_base(away, tip)?.is_none() {
            return Ok(None);
        } else if repo.tree_of(away)? != harvest.tree {
            away = repo.commit(identity, harvest.tree, &[away], "Save uncommitted work")?;
        }
        let Merge::Clean { tree } = repo.merge(tip, away, self.context.target.known_tip()?)? else { return Ok(None) };
        self.events.warn("the agent left its branch; what it did elsewhere is merged into it");
        if tree == repo.tree_of(tip)? {
            return Ok(Some(tip));
        }
        repo.commit(identity, tree, &[tip, away], "Merge work that was done off the branch").map(Some)
    }

    /// `commit`, or one on top of it that undoes its changes to protected paths.
    pub(super) fn undo_protected(&mut self, commit: Oid, target: Oid) -> Result<Oid> {
        let repo = &self.context.repo;
        let Some(base) = repo.merge_base(commit, target)? else { return Ok(commit) };
        let (tree, paths) = landing::undo_protected(repo, &self.config, self.baseline(base, commit)?, commit)?;
        if paths.is_empty() {
            return Ok(commit);
        }
        let names = text::some_of(&paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(), 20);
        self.events.warn(format!("dropped changes to protected paths: {names}"));
        self.record.feedback.push(format!("Changes to these protected paths were undone; leave them alone: {names}"));
        repo.commit(&self.context.identity, tree, &[commit], &format!("Undo changes to protected paths\n\n{names}"))
    }

    /// Moves the branch from `base` to `commit`. Whatever else it points at by now is merged in.
    pub(super) fn move_branch(&mut self, base: Oid, mut commit: Oid) -> Result<()> {
        let (repo, identity) = (&self.context.repo, &self.context.identity);
        let current = repo.tip(&self.record.branch)?;
        if let Some(tip) = current.filter(|tip| *tip != base && !repo.is_ancestor(*tip, commit).unwrap_or(false)) {
            commit = match repo.merge(commit, tip, base)? {
                _ if repo.tree_of(tip)? == repo.tree_of(commit)? => tip,
                Merge::Clean { tree } => {
                    repo.commit(identity, tree, &[commit, tip], "Merge commits made during the run")?
                }
                Merge::Conflicted(_) => {
                    repo.commit(identity, repo.tree_of(commit)?, &[commit, tip], "Keep commits made during the run")?
                }
            };
        }
        if current != Some(commit) {
            repo.set_ref(&branch_ref(&self.record.branch), commit)?;
        }
        if commit != base {
            let shared = repo.merge_base(self.context.target.known_tip()?, commit)?;
            self.record.head = (shared != Some(commit)).then_some(commit);
            if let Some((shared, old)) = shared.zip(self.record.base)
                && repo.is_ancestor(old, shared)?
            {
                self.record.base = Some(shared);
            }
        }
        Ok(())
    }
}
