//! Takes what an agent left: its commits go on the branch, its notes in the progress file, and its
//! marks in the record. It is the same after a normal end, an interruption and a crash.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result};

use super::{paths, verdicts};
use crate::config::Stage;
use crate::error::Problem;
use crate::events::Events;
use crate::git::{Merge, Oid, half_written_files};
use crate::job::Context;
use crate::job::branch::{Branch, Resolution};
use crate::job::workspace::Workspace;
use crate::prd::Prd;
use crate::sandbox::{AgentOutput, Rescue};
use crate::state::{Adjustment, OpenRun, Record};
use crate::{failpoint, files};

pub struct Collector<'a> {
    pub(super) context: &'a Context,
    pub(super) events: Events,
    pub(super) workspace: &'a mut Workspace,
    pub(super) record: &'a mut Record,
    /// After a crash the PRD may be gone. Then no mark can be read.
    pub(super) prd: Option<&'a Prd>,
}

impl<'a> Collector<'a> {
    pub fn new(
        context: &'a Context,
        workspace: &'a mut Workspace,
        record: &'a mut Record,
        prd: Option<&'a Prd>,
    ) -> Self {
        Self { context, events: workspace.events().clone(), workspace, record, prd }
    }

    /// Takes the work of a run that a shutdown, a crash or an error left open. It does not count against the budget.
    pub async fn collect_open_run(&mut self) -> Result<()> {
        let mut output = self.workspace.sandbox().collect().await?;
        let mut keeps_marks = true;
        if let Some(output) = &mut output {
            keeps_marks = !self.restore_half_written_files(output)?;
        }
        self.apply_output(output.as_ref(), keeps_marks, None)?;
        self.context.store.save(self.record)
    }

    /// A kill or a power cut can leave files half written, the agent's as well as those that it was given. This puts
    /// back their last whole content, and returns whether there were any.
    fn restore_half_written_files(&mut self, output: &mut AgentOutput) -> Result<bool> {
        let repo = &self.context.repo;
        let whole = self.last_whole_files(output)?;
        let damaged = half_written_files(repo, whole, output.tree)?;
        if damaged.is_empty() {
            return Ok(false);
        }
        let entries = repo.entries(whole, &damaged)?;
        let restorable = damaged.iter().zip(entries).filter(|(_, entry)| entry.is_some());
        let restorable: Vec<PathBuf> = restorable.map(|(path, _)| path.clone()).collect();
        output.tree = repo.restore_paths(output.tree, whole, &restorable)?;
        output.adjustments.add(Adjustment::Emptied, damaged);
        Ok(true)
    }

    /// The agent's last commit. For a resolver that has made none, it is the unfinished merge, which also has the
    /// target's files.
    fn last_whole_files(&self, output: &AgentOutput) -> Result<Oid> {
        if let Some(run) = &self.record.open_run
            && let Some(target) = run.merging
            && output.head == run.base
            && let Merge::Conflicted(conflicts) = self.context.repo.merge(run.base, target, target)?
        {
            return Ok(conflicts.tree);
        }
        Ok(output.head)
    }

    /// Takes the work of the open run out of the slot, if there is one. Files that cannot be put on the branch are
    /// moved aside instead, and the returned problem says where they are.
    pub async fn save_work(&mut self) -> Result<Option<Problem>> {
        if self.record.open_run.is_none() {
            return Ok(None);
        }
        match self.collect_open_run().await {
            Ok(()) => Ok(None),
            Err(error) if self.workspace.is_machine_error(&error) => Err(error),
            Err(error) => self.rescue_files(&error).await.map(Some),
        }
    }

    async fn rescue_files(&mut self, error: &anyhow::Error) -> Result<Problem> {
        let rescue = self.workspace.sandbox().set_aside(&self.record.id.slug).await?;
        self.record.open_run = None;
        let cause = format!("the agent's work cannot be saved to the branch: {error:#}");
        let whereabouts = match rescue {
            Rescue::Saved(folder) => {
                format!("The agent's files are in {}.", self.context.layout.show(&folder))
            }
            Rescue::Lost(reason) => format!("The files of this run could not be fetched either: {reason}"),
        };
        Ok(Problem::new(cause, whereabouts))
    }

    /// Closes the open run, and returns whether its work was accepted for the branch. `final_text` is the
    /// last message of a run that succeeded. The caller saves the record.
    pub fn apply_output(
        &mut self,
        output: Option<&AgentOutput>,
        keeps_marks: bool,
        final_text: Option<&str>,
    ) -> Result<bool> {
        let run = self.record.open_run.clone().context("no agent run is open")?;
        let Some(output) = output else {
            self.events.warn("the slot is gone, so the current agent run was lost");
            self.record.open_run = None;
            return Ok(false);
        };
        if let Some(damage) = &output.damage {
            self.events
                .warn(format!("the agent's commits cannot be used ({damage}); its files are saved as one commit"));
        }
        self.workspace.forget_check_outputs();
        if output.disturbed_setup {
            self.workspace.invalidate_setup()?;
        }
        // Of what an auditor leaves, only its doubts are kept.
        if run.stage == Stage::Audit {
            self.add_to_account(&run, output);
            self.record.open_run = None;
            return Ok(false);
        }
        self.save_progress_notes(output)?;
        let commit = self.update_branch(&run, output)?;
        failpoint::hit("imported");
        if commit.is_some() {
            self.add_to_account(&run, output);
        }

        let has_moved = commit.is_some_and(|commit| commit != run.base);
        if run.stage.is_iteration() {
            self.record.attempt.last_story.clone_from(&run.story);
            let repo = &self.context.repo;
            match commit {
                Some(commit) if repo.tree_of(commit)? != repo.tree_of(run.base)? => {
                    self.record.attempt.idle_in_a_row = 0
                }
                Some(_) if final_text.is_some() => self.record.attempt.idle_in_a_row += 1,
                _ => {}
            }
        }
        if run.stage.is_iteration() && keeps_marks {
            let marks = self.claimed_stories(&run, output, final_text)?;
            let needs_checks = has_moved || !marks.is_empty();
            self.record.unverified_marks = needs_checks.then_some(marks);
        } else if run.stage == Stage::Review
            && let Some(final_text) = final_text
        {
            verdicts::apply_review(self.record, &self.events, &self.context.secrets.redact(final_text), has_moved);
        }
        self.record.open_run = None;
        Ok(commit.is_some())
    }

    /// Returns the commit with the run's work. A document and a refused resolution have none.
    fn update_branch(&mut self, run: &OpenRun, output: &AgentOutput) -> Result<Option<Oid>> {
        let config = self.workspace.config();
        let mut branch = Branch::new(self.context, &self.events, self.record);
        if !run.stage.writes_document() {
            branch.report_adjustments(&output.adjustments, &self.context.repo.changed_paths(run.base, output.tree)?);
        }
        if let Some(stash) = output.extra_refs.stash {
            branch.keep_stash(stash)?;
        }
        if let Some(target) = run.merging {
            return Ok(match branch.add_resolution(config, run.base, target, output)? {
                Resolution::Accepted(commit) => {
                    self.record.attempt.merged_target = true;
                    Some(commit)
                }
                Resolution::Refused(reason) => {
                    self.record.attempt.last_failure = Some(reason);
                    None
                }
            });
        }
        if run.stage.writes_document() {
            return Ok(None);
        }
        let commit = branch.add_agent_work(config, run, output)?;
        if commit != run.base {
            self.record.attempt.merged_target = false;
        }
        Ok(Some(commit))
    }

    /// An agent that empties or deletes the notes does not wipe the saved ones.
    fn save_progress_notes(&self, output: &AgentOutput) -> Result<()> {
        let slug = &self.record.id.slug;
        let Some(notes) = output.files.get(&paths::progress_notes(slug)) else { return Ok(()) };
        if notes.trim_ascii().is_empty() {
            return Ok(());
        }
        let notes = self.context.secrets.redact(&String::from_utf8_lossy(notes)).into_owned();
        let path = self.context.layout.progress(slug);
        let is_unchanged = fs::read(&path).is_ok_and(|saved| saved == notes.as_bytes());
        if !is_unchanged {
            files::write_durably(&path, notes.as_bytes())?;
        }
        Ok(())
    }
}
