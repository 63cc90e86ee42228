//! The worktree before and after an agent has it.

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::memory::{AgentRun, is_within, name, tops};
use super::place::give_away;
use super::slot::{Desk, Slot};
use crate::git::worktree::{Snapshot, Survey, private};
use crate::git::{Oid, branch_ref, transfer};
use crate::sandbox::{AgentInput, AgentOutput, ExtraRefs, MAX_READ_BACK, files_to_copy, is_hidden_from_agents};
use crate::{files, layout};

impl Slot {
    fn hiding_place(&self) -> PathBuf {
        self.folder().join("hidden")
    }

    pub(super) fn begin_agent_run(&self, desk: &mut Desk, handout: &AgentInput) -> Result<()> {
        let (dir, view) = (self.worktree.dir(), desk.view.clone().context("nothing is checked out")?);
        let survey = self.survey(&desk.memory)?;
        self.remove(&survey.untracked)?;
        self.restore_folders(&desk.memory)?;
        let ignored: HashSet<PathBuf> = survey.ignored.iter().cloned().collect();
        // A leaving that has since become a tracked file is the agent's to change.
        desk.memory
            .leavings
            .retain(|path| ignored.contains(Path::new(path)) || self.keep.covers(Path::new(path), false));

        let handed: Vec<PathBuf> = handout.work.iter().map(|(path, _)| path.clone()).collect();
        let copied = files_to_copy(self.local.layout.root(), &self.config);
        let in_sight = survey.files.iter().filter(|path| is_hidden_from_agents(path) || handed.contains(path));
        let is_there =
            |path: &&PathBuf| files::is_plain_below(dir, path) && fs::symlink_metadata(dir.join(path)).is_ok();
        let hidden: BTreeSet<&PathBuf> =
            in_sight.chain(&copied).filter(is_there).filter(|path| path.to_str().is_some()).collect();
        let hidden: Vec<PathBuf> = hidden.into_iter().cloned().collect();

        files::remove_any(&self.hiding_place())?;
        files::remove_any(&self.agent_state())?;
        self.seed(desk, &hidden)?;
        desk.written = None;
        desk.memory.run = Some(AgentRun::new(&view, &survey, &hidden, handed));
        desk.ignored_before = Some(ignored);
        self.remember(&desk.memory)?;

        for (number, path) in hidden.iter().enumerate() {
            fs::create_dir_all(self.hiding_place())?;
            fs::rename(dir.join(path), self.hiding_place().join(number.to_string()))?;
        }
        fs::create_dir_all(self.agent_state())?;
        for (root, list) in [(dir, &handout.work), (&self.agent_state(), &handout.private)] {
            for (path, bytes) in list {
                files::write_untrusted(root, path, bytes)?;
            }
        }
        for folder in [dir.join(layout::FOLDER), self.agent_state()].iter().filter(|folder| folder.exists()) {
            give_away(folder, self.local.runner.owner(), &|_| false)?;
        }
        Ok(())
    }

    pub(super) fn harvest(&self, desk: &mut Desk) -> Result<Option<AgentOutput>> {
        let Some(run) = desk.memory.run.clone().filter(|_| self.worktree.dir().is_dir()) else { return Ok(None) };
        let (repo, dir) = (&self.local.repo, self.worktree.dir());
        self.relink()?;
        let (head, damage) = match self.import_head(&run) {
            Ok(head) => (head, None),
            Err(error) if files::disk_is_full(repo.common_dir()) => return Err(error),
            Err(error) => (run.commit, Some(format!("{error:#}"))),
        };
        let leavings = desk.memory.leavings.iter().filter(|path| !path.ends_with('/'));
        let frozen: Vec<PathBuf> =
            run.hidden.iter().chain(leavings).map(PathBuf::from).chain(run.handed.clone()).collect();
        let snapshot = Snapshot {
            base: run.files,
            head: if head == run.commit { run.files } else { head },
            frozen: &frozen,
            excludes: &self.excludes(&desk.memory),
            keep: &self.keep,
        };
        // A changed `.gitignore` must not turn what was there before into the agent's work.
        let was_there = |path: &Path| {
            desk.ignored_before.as_ref().map_or_else(|| is_within(path, &run.ignored), |all| all.contains(path))
        };
        let (tree, survey) = self.worktree.snapshot(&snapshot, was_there)?;
        let read = |path: &PathBuf| Some((path.clone(), files::read_untrusted(dir, path, MAX_READ_BACK)?));
        let files = run.handed.iter().filter_map(read).collect();
        let (removed, disturbed_setup) = self.remove_ignored_additions(desk, &run, &survey)?;
        self.remove_empty_folders(tree, &survey)?;
        // The index only matches the tree if no hidden file had to be put back into it.
        desk.written =
            (run.hidden.is_empty() && survey.untracked.iter().all(|path| !frozen.contains(path))).then_some(tree);
        Ok(Some(AgentOutput {
            head,
            tree,
            merging: private::is_merging(&self.private_git()),
            files,
            removed,
            disturbed_setup,
            damage,
            aside: self.import_aside(&run, head),
        }))
    }

    fn import_head(&self, run: &AgentRun) -> Result<Oid> {
        let head = private::head(&self.private_git()).context("its HEAD names no commit")?;
        if head != run.commit {
            transfer::import_objects(
                &self.local.repo,
                &private::plain_objects(&self.private_git())?,
                head,
                &[run.commit, run.target],
            )?;
        }
        Ok(head)
    }

    /// What cannot be taken is left: the run's own work does not depend on it.
    fn import_aside(&self, run: &AgentRun, head: Oid) -> ExtraRefs {
        let take = |reference: &str| {
            let commit = private::resolve(&self.private_git(), reference).filter(|commit| *commit != head)?;
            let objects = private::plain_objects(&self.private_git()).ok()?;
            transfer::import_objects(&self.local.repo, &objects, commit, &[run.commit, run.target])
                .ok()
                .map(|()| commit)
        };
        ExtraRefs {
            branch: self.worktree.branch().and_then(|branch| take(&branch_ref(&branch))),
            stash: take("refs/stash"),
        }
    }

    /// No commit holds them, so no check may see them.
    fn remove_empty_folders(&self, tree: Oid, survey: &Survey) -> Result<()> {
        let empty = survey.empty_folders();
        for (folder, gitlink) in empty.iter().zip(self.local.repo.entries(tree, &empty)?).rev() {
            if gitlink.is_none() {
                // One with ignored files in it stays.
                let _ = fs::remove_dir(self.worktree.dir().join(folder));
            }
        }
        Ok(())
    }

    /// Returns what went, and whether setup has to run again.
    fn remove_ignored_additions(
        &self,
        desk: &mut Desk,
        run: &AgentRun,
        survey: &Survey,
    ) -> Result<(Vec<String>, bool)> {
        let Some(before) = &desk.ignored_before else { return Ok((Vec::new(), false)) };
        let is_ours = |path: &PathBuf| run.handed.iter().any(|handed| handed.starts_with(path));
        let added: Vec<PathBuf> =
            survey.ignored.iter().filter(|path| !before.contains(*path) && !is_ours(path)).cloned().collect();
        let added = tops(&added);
        self.remove(added.iter().copied())?;
        let made = &desk.memory.made_by_setup;
        let is_lost =
            |path: &String| !run.hidden.contains(path) && fs::symlink_metadata(self.worktree.dir().join(path)).is_err();
        let lost = made.iter().any(is_lost) || desk.memory.is_setup_uncovered(survey, |path| before.contains(path));
        let disturbed = added.iter().any(|path| is_within(path, made));
        if lost {
            desk.memory.stamps.clear();
            desk.memory.made_by_setup.clear();
        }
        Ok((added.into_iter().map(|path| name(path)).collect(), lost || disturbed))
    }

    /// Takes back what was handed out, and brings back what was hidden.
    pub(super) fn end_agent_run(&self, desk: &mut Desk) -> Result<()> {
        let Some(run) = desk.memory.run.clone() else { return Ok(()) };
        let dir = self.worktree.dir();
        self.remove(run.handed.iter().filter(|path| files::is_plain_below(dir, path)))?;
        for (number, path) in run.hidden.iter().map(Path::new).enumerate() {
            let hidden = self.hiding_place().join(number.to_string());
            if fs::symlink_metadata(&hidden).is_ok() {
                files::make_plain_folder(dir, path.parent().unwrap_or(Path::new("")))?;
                files::remove_any(&dir.join(path))?;
                fs::rename(hidden, dir.join(path))?;
            }
        }
        files::remove_any(&self.agent_state())?;
        (desk.memory.run, desk.ignored_before) = (None, None);
        self.remember(&desk.memory)
    }
}

/// The time of the last change anywhere in `folder`. Only names and times are read.
pub fn newest_change(folder: &Path) -> Option<SystemTime> {
    let items = ignore::WalkBuilder::new(folder).standard_filters(false).build().flatten();
    let times = items
        .filter_map(|item| item.metadata().ok())
        .map(|meta| Duration::new(meta.ctime().unsigned_abs(), meta.ctime_nsec() as u32));
    times.max().map(|time| SystemTime::UNIX_EPOCH + time)
}
