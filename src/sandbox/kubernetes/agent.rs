//! The worktree in a pod before and after an agent has it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::clerk::is_folder;
use super::parcel::Reply;
use super::slot::Slot;
use crate::error::Unavailable;
use crate::files;
use crate::git::{Oid, transfer};
use crate::sandbox::local::memory::{AgentRun, is_within, name, tops};
use crate::sandbox::{AgentInput, AgentOutput, ExtraRefs, MAX_READ_BACK, files_to_copy, is_hidden_from_agents};

impl Slot {
    pub(super) async fn begin_agent_run(&self, handout: AgentInput) -> Result<()> {
        let view = self.view()?;
        let mut errand = self.errand_after_agent().await?;
        errand.parcel.line("remove_untracked").line("survey");
        let survey = self.survey(&self.send(errand).await?, view.files())?;
        let ignored: HashSet<PathBuf> = survey.ignored.iter().cloned().collect();

        let handed: Vec<PathBuf> = handout.work.iter().map(|(path, _)| path.clone()).collect();
        let copied = files_to_copy(self.runtime.layout.root(), &self.config);
        let in_sight = survey.files.iter().filter(|path| is_hidden_from_agents(path) || handed.contains(path));
        let hidden: BTreeSet<&PathBuf> = in_sight.chain(&copied).filter(|path| path.to_str().is_some()).collect();
        let absent: Vec<&PathBuf> = survey.files.iter().filter(|path| hidden.contains(path)).collect();
        // A leaving that has since become a tracked file is the agent's to change.
        let is_untracked =
            |path: &String| ignored.contains(Path::new(path)) || self.keep.covers(Path::new(path), false);
        self.pod.change(|record| record.memory.leavings.retain(is_untracked))?;

        let mut errand = self.errand().await?;
        self.seed(&mut errand, &view, &absent)?;
        errand.parcel.line("begin_agent");
        for (number, path) in hidden.iter().enumerate() {
            errand.parcel.call("hide", &[path, &number.to_string()]);
        }
        for (function, list) in [("put", handout.work), ("put_private", handout.private)] {
            for (path, bytes) in list {
                errand.parcel.put(function, &path, 0o600, bytes);
            }
        }
        let run = AgentRun::new(&view, &survey, hidden, handed);
        self.desk().written = None;
        self.pod.change(|record| record.memory.run = Some(run))?;
        self.desk().ignored_before = Some(ignored);
        self.send(errand).await.map(drop)
    }

    /// Imports the agent's commits, and surveys the files against them. Returns its HEAD, and any damage.
    async fn take_commits(&self, run: &AgentRun, frozen: &[PathBuf]) -> Result<(Oid, Option<String>, Reply)> {
        let (repo, files) = (&self.runtime.repo, run.files.to_string());
        let mut errand = self.errand().await?;
        errand.parcel.list("frozen", frozen).line("tame");
        errand.parcel.call("take_head", &[&run.commit.to_string(), &run.target.to_string(), &files]).line("survey");
        let mut reply = self.send(errand).await?;
        let Some(pack) = reply.pack.take() else { return Ok((run.commit, reply.text("damage"), reply)) };
        let head = reply.id("head")?;
        match transfer::import_pack(repo, pack, head) {
            Ok(()) => self.note_commits(&[head]).map(|()| (head, None, reply)),
            Err(error) if files::disk_is_full(repo.common_dir()) => Err(error),
            Err(error) => {
                let mut errand = self.errand().await?;
                errand.parcel.list("frozen", frozen).call("track", &[&files, &files]).line("survey");
                Ok((run.commit, Some(format!("{error:#}")), self.send(errand).await?))
            }
        }
    }

    /// What cannot be taken is left, unless the pod is away: the run's own work does not depend on it.
    async fn take_aside(&self, run: &AgentRun, commit: Option<Oid>) -> Result<Option<Oid>> {
        let Some(commit) = commit.filter(|commit| *commit != run.commit) else { return Ok(commit) };
        let mut errand = self.errand().await?;
        errand.parcel.call("import_commit", &[&commit.to_string(), &run.commit.to_string(), &run.target.to_string()]);
        let pack = match self.send(errand).await {
            Err(error) if error.is::<Unavailable>() => return Err(error),
            reply => reply.ok().and_then(|reply| reply.pack),
        };
        match pack.map(|pack| transfer::import_pack(&self.runtime.repo, pack, commit)) {
            Some(Ok(())) => self.note_commits(&[commit]).map(|()| Some(commit)),
            _ => Ok(None),
        }
    }

    pub(super) async fn harvest(&self, run: &AgentRun) -> Result<AgentOutput> {
        let (repo, memory) = (&self.runtime.repo, self.pod.record().memory);
        let leavings = memory.leavings.iter().filter(|path| !path.ends_with('/'));
        let frozen: Vec<PathBuf> =
            run.hidden.iter().chain(leavings).map(PathBuf::from).chain(run.handed.clone()).collect();
        let (head, damage, reply) = self.take_commits(run, &frozen).await?;
        let survey = self.survey(&reply, if head == run.commit { run.files } else { head })?;
        let merging = reply.text("merging").is_some();
        let [branch, stash] = ["branch", "stash"].map(|name| reply.id(name).ok().filter(|commit| *commit != head));
        let aside =
            ExtraRefs { branch: self.take_aside(run, branch).await?, stash: self.take_aside(run, stash).await? };

        let before = self.desk().ignored_before.clone();
        // A changed `.gitignore` must not turn what was there before into the agent's work.
        let was_there =
            |path: &Path| before.as_ref().map_or_else(|| is_within(path, &run.ignored), |all| all.contains(path));
        let is_frozen: HashSet<&PathBuf> = frozen.iter().collect();
        let new =
            survey.untracked.iter().filter(|path| !was_there(path) && !is_frozen.contains(path) && !is_folder(path));
        let is_ours = |path: &PathBuf| run.handed.iter().any(|handed| handed.starts_with(path));
        let is_added = |path: &&PathBuf| before.as_ref().is_some_and(|all| !all.contains(*path)) && !is_ours(path);
        let added: Vec<PathBuf> = survey.ignored.iter().filter(is_added).cloned().collect();
        let added = tops(&added);

        let mut errand = self.errand().await?;
        errand.parcel.list("new", new).call("snapshot", &[&head.to_string()]);
        for (number, path) in run.handed.iter().enumerate() {
            errand.parcel.call("fetch", &[path, &format!("file-{number}"), &MAX_READ_BACK.to_string()]);
        }
        let expected = memory.made_by_setup.iter().filter(|path| !run.hidden.contains(path));
        errand.parcel.list("added", &added).line("remove_listed <\"$in/added\"");
        errand.parcel.list("expected", expected).line("report_missing");
        let mut reply = self.send(errand).await?;
        let snapshot = reply.id("head")?;
        transfer::import_pack(repo, reply.pack.take().context("the pod sent no files")?, snapshot)?;
        let tree = repo.restore_paths(repo.tree_of(snapshot)?, run.files, &frozen)?;

        let read = |(number, path): (usize, &PathBuf)| {
            let bytes = reply.take(&format!("file-{number}")).filter(|bytes| bytes.len() as u64 <= MAX_READ_BACK)?;
            Some((path.clone(), bytes))
        };
        let files: BTreeMap<_, _> = run.handed.iter().enumerate().filter_map(read).collect();
        let is_lost = !reply.paths("missing").is_empty() || memory.is_setup_uncovered(&survey, was_there);
        if is_lost {
            self.pod.change(|record| {
                record.memory.stamps.clear();
                record.memory.made_by_setup.clear();
            })?;
        }
        let disturbed_setup = is_lost || added.iter().any(|path| is_within(path, &memory.made_by_setup));
        let removed = added.into_iter().map(|path| name(path)).collect();
        Ok(AgentOutput { head, tree, merging, files, removed, disturbed_setup, damage, aside })
    }
}
