//! Prepares a worktree on this disk for an agent, and collects the agent's work afterwards.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};

use super::freshness;
use super::mounts::Recurse;
use super::slot::LocalSandbox;
use super::worktree::LocalState;
use crate::error::is_transient;
use crate::git::durability::wait_for_gc;
use crate::git::line_endings::normalized_files;
use crate::git::size::Growth;
use crate::git::worktree::{SnapshotSpec, WorktreeStatus, private};
use crate::git::{Oid, branch_ref, lfs, transfer};
use crate::patterns::Patterns;
use crate::sandbox::rules::{self, HidingInput, RunInspection, SetupCondition};
use crate::sandbox::slot_state::RunBaseline;
use crate::sandbox::{AgentInput, AgentOutput, ExtraRefs, MAX_READ_BACK, files_to_copy};
use crate::{files, layout};

impl LocalSandbox {
    pub(super) fn begin_agent_run(&self, state: &mut LocalState, input: &AgentInput) -> Result<()> {
        let dir = self.worktree.dir();
        let env_files = Patterns::new(&self.config.agent.env_files)?;
        if !self.config.agent.env_files.is_empty() {
            self.copy_user_files(state, |path| rules::is_shown(path, &env_files))?;
        }
        let status = self.take_status(state)?;
        let checkout = state.live.require_checkout()?;
        self.remove(&status.untracked)?;
        self.restore_empty_folders(state)?;
        let hiding = HidingInput {
            status: &status,
            stored: &state.stored,
            keep: &self.ignore.keep,
            checkout,
            agent_input: input,
            copied: &files_to_copy(self.runtime.layout.root(), &self.config),
            env_files: &env_files,
        };
        let exists = |path: &Path| files::is_plain_below(dir, path) && fs::symlink_metadata(dir.join(path)).is_ok();
        let plan = rules::plan_hiding(&hiding, exists);
        state.stored.setup_outputs = plan.setup_outputs;

        files::remove_any(&self.folders.hidden)?;
        files::empty_folder(&self.folders.agent)?;
        self.create_private_git(state, &plan.hidden)?;
        state.live.written_tree = None;
        state.live.ignored_before_run = Some(plan.ignored);
        state.stored.run = Some(plan.baseline);
        self.save(&state.stored)?;

        for (number, path) in plan.hidden.iter().enumerate() {
            fs::create_dir_all(&self.folders.hidden)?;
            fs::rename(dir.join(path), self.folders.hidden.join(number.to_string()))?;
        }
        self.write_input(input)
    }

    fn write_input(&self, input: &AgentInput) -> Result<()> {
        let dir = self.worktree.dir();
        let agent_dir = &self.folders.agent;
        for (path, contents) in &input.work {
            files::write_untrusted(dir, path, contents)?;
            self.runtime.chown_tree(&dir.join(path), Recurse::Always)?;
        }
        for (path, contents) in &input.private {
            files::write_untrusted(agent_dir, path, contents)?;
        }
        for folder in [&dir.join(layout::FOLDER), agent_dir] {
            if folder.exists() {
                self.runtime.chown_tree(folder, Recurse::Always)?;
            }
        }
        Ok(())
    }

    pub(super) fn collect_output(&self, state: &mut LocalState) -> Result<Option<AgentOutput>> {
        let dir = self.worktree.dir();
        let repo = &self.runtime.repo;
        let Some(baseline) = state.stored.run.clone() else {
            ensure!(!files::has_contents(dir), "the state of its slot is missing or damaged");
            return Ok(None);
        };
        if !dir.is_dir() {
            return Ok(None);
        }
        self.restore_git_link()?;
        freshness::remove_token(dir)?;
        let max_growth = self.config.limits.run_size.0;
        self.size_of_commits().check(max_growth)?;
        wait_for_gc(repo);
        let (head, damage) = match self.import_head(&baseline) {
            Ok(head) => (head, None),
            Err(error) if is_transient(&error) || files::disk_is_full(repo.common_dir()) => return Err(error),
            Err(error) => (baseline.commit, Some(format!("{error:#}"))),
        };

        let run = RunInspection::new(&state.stored, &baseline, state.live.ignored_before_run.as_ref());
        let spec = SnapshotSpec {
            base: baseline.files,
            head: baseline.tracked_at(repo, head)?,
            frozen: run.frozen(),
            excludes: &self.ignore.excludes(&state.stored),
            keep: &self.ignore.keep,
            max_growth,
        };
        let (mut tree, status) = self.worktree.snapshot(&spec, |path| run.is_new_work(path))?;
        let mut normalized = normalized_files(repo, baseline.files, tree)?;
        normalized.retain(|path| self.worktree.has_crlf(path));
        if !normalized.is_empty() {
            tree = repo.restore_paths(tree, baseline.files, &normalized)?;
        }
        // The index matches the tree only if no file had to be put back into the tree.
        let has_restored_files = !baseline.hidden.is_empty()
            || !normalized.is_empty()
            || status.untracked.iter().any(|path| run.is_frozen(path));
        let adjustments = run.adjustments(&status, &repo.changed_paths(baseline.files, spec.head)?, &normalized);
        let read = |path: &PathBuf| Some((path.clone(), files::read_untrusted(dir, path, MAX_READ_BACK)?));
        let files = baseline.input_files.iter().filter_map(read).collect();

        let changes = run.classify_changes(&status);
        self.remove(&run.paths_to_remove(&status, &state.live.paths_after_setup))?;
        let is_any_missing = changes.expected.iter().any(|path| fs::symlink_metadata(dir.join(path)).is_err());
        let setup = changes.setup_condition(is_any_missing);
        if setup == SetupCondition::Lost {
            state.stored.forget_setup();
        }
        self.remove_empty_folders(tree, &status)?;
        state.live.written_tree = (!has_restored_files).then_some(tree);
        state.live.has_check_outputs = false;
        let output = AgentOutput {
            head,
            tree,
            merging: private::is_merging(&self.folders.private_git),
            files,
            adjustments,
            disturbed_setup: setup != SetupCondition::Intact,
            damage,
            extra_refs: self.import_extra_refs(&baseline, head),
        };
        baseline.collapse_submodules(repo, output).map(Some)
    }

    /// The size of the objects in the agent's own repository, which would all be copied.
    fn size_of_commits(&self) -> Growth {
        let mut growth = Growth::default();
        for folder in ["objects", "lfs/objects"].map(Path::new) {
            if files::is_plain_below(&self.folders.private_git, &folder.join("any")) {
                for (path, metadata) in files::all_files(&self.folders.private_git.join(folder)) {
                    growth.add(path.strip_prefix(&self.folders.root).unwrap_or(&path), metadata.len());
                }
            }
        }
        growth
    }

    fn import_head(&self, baseline: &RunBaseline) -> Result<Oid> {
        let head = private::head(&self.folders.private_git).context("its HEAD does not point to a commit")?;
        if head != baseline.commit {
            self.import_commit(baseline, head)?;
        }
        Ok(head)
    }

    /// Leaves out a ref that cannot be imported, because the run's own work does not depend on it.
    fn import_extra_refs(&self, baseline: &RunBaseline, head: Oid) -> ExtraRefs {
        let import = |reference: &str| {
            let commit = private::resolve(&self.folders.private_git, reference).filter(|commit| *commit != head)?;
            self.import_commit(baseline, commit).ok()?;
            Some(commit)
        };
        ExtraRefs {
            branch: self.worktree.branch().and_then(|branch| import(&branch_ref(&branch))),
            stash: import("refs/stash"),
        }
    }

    fn import_commit(&self, baseline: &RunBaseline, commit: Oid) -> Result<()> {
        let objects = private::sanitize_objects(&self.folders.private_git)?;
        lfs::import_files(&self.runtime.repo, &self.folders.private_git)?;
        transfer::import_objects(&self.runtime.repo, &objects, commit, &[baseline.commit, baseline.target])
    }

    /// No commit holds an empty folder, so no check may see one. The folder of a gitlink stays.
    fn remove_empty_folders(&self, tree: Oid, status: &WorktreeStatus) -> Result<()> {
        let empty = status.empty_folders();
        for (folder, gitlink) in empty.iter().zip(self.runtime.repo.entries(tree, &empty)?).rev() {
            if gitlink.is_none() {
                // This fails for a folder with ignored files in it, which must stay.
                let _ = fs::remove_dir(self.worktree.dir().join(folder));
            }
        }
        Ok(())
    }

    /// Removes the agent's input, and moves the hidden files back.
    pub(super) fn end_agent_run(&self, state: &mut LocalState) -> Result<()> {
        let Some(baseline) = &state.stored.run else { return Ok(()) };
        let dir = self.worktree.dir();
        self.remove(baseline.input_files.iter().filter(|path| files::is_plain_below(dir, path)))?;
        for (number, path) in baseline.hidden.iter().map(Path::new).enumerate() {
            let hidden = self.folders.hidden.join(number.to_string());
            if fs::symlink_metadata(&hidden).is_ok() {
                files::make_plain_folder(dir, path.parent().unwrap_or(Path::new("")))?;
                files::remove_any(&dir.join(path))?;
                fs::rename(hidden, dir.join(path))?;
            }
        }
        files::empty_folder(&self.folders.agent)?;
        state.stored.run = None;
        state.live.ignored_before_run = None;
        self.save(&state.stored)
    }
}

/// The time of the last change anywhere in `folder`. This reads only names and times.
pub fn newest_change(folder: &Path) -> Option<SystemTime> {
    let entries = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let change_times = entries
        .filter_map(|entry| entry.metadata().ok())
        .map(|metadata| Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32));
    change_times.max().map(|time| SystemTime::UNIX_EPOCH + time)
}
