//! One slot's worktree, in a pod, through its steps.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::Kubernetes;
use super::parcel::Reply;
use super::pod::SlotPod;
use crate::config::Config;
use crate::error::Unavailable;
use crate::events::Purpose;
use crate::git::Oid;
use crate::patterns::Patterns;
use crate::process::{CommandIo, CommandSpec, Exit};
use crate::sandbox::local::memory::{Memory, at_the_top, tops};
use crate::sandbox::{AgentInput, AgentOutput, CheckoutSpec, CommandRun, MAX_READ_BACK, Sandbox, Stamps, keep_rules};
use crate::sync::lock;

/// How much longer than `kubernetes.idle_timeout` a resting pod waits for us to delete it.
const IDLE_MARGIN: Duration = Duration::from_secs(60);

pub struct Slot {
    pub(super) runtime: Kubernetes,
    pub(super) config: Config,
    pub(super) keep: Patterns,
    /// The user's own ignore rules, and ours.
    pub(super) excludes: String,
    pub(super) pod: SlotPod,
    desk: Mutex<Desk>,
}

#[derive(Default)]
pub(super) struct Desk {
    view: Option<CheckoutSpec>,
    /// The tree that the tracked files are known to equal.
    pub written: Option<Oid>,
    /// The tree that was written before a person got the files, whose edits one more command may read.
    visited: Option<Oid>,
    /// Everything that was ignored when the agent began.
    pub ignored_before: Option<HashSet<PathBuf>>,
    /// Whether a command, or an errand, may still be running, because its end was never seen.
    pub may_be_running: bool,
    pub clerk_may_be_busy: bool,
    /// Whether the job is about to judge an agent's run, and so must hear that it was lost.
    agent_just_ran: bool,
}

impl Slot {
    pub fn open(runtime: &Kubernetes, number: usize, config: &Config) -> Result<Self> {
        let pod = SlotPod::open(runtime, number);
        let is_unsure = !pod.is_resting();
        Ok(Self {
            excludes: format!(
                "{}/{}/\n{}",
                runtime.repo.local_excludes(),
                crate::layout::FOLDER,
                at_the_top(&keep_rules(config))
            ),
            keep: Patterns::new(&config.setup.keep)?,
            desk: Mutex::new(Desk { may_be_running: is_unsure, clerk_may_be_busy: is_unsure, ..Desk::default() }),
            runtime: runtime.clone(),
            config: config.clone(),
            pod,
        })
    }

    pub(super) fn desk(&self) -> MutexGuard<'_, Desk> {
        lock(&self.desk)
    }

    pub(super) fn view(&self) -> Result<CheckoutSpec> {
        self.desk().view.clone().context("nothing is checked out")
    }

    fn take_written(&self) -> Option<Oid> {
        self.desk().written.take()
    }

    async fn clean_pod(&self, cold: bool) -> Result<bool> {
        let mut errand = self.errand_after_agent().await?;
        let Memory { stamps, made_by_setup: made, folders, kept, .. } = self.pod.record().memory;
        errand.parcel.list("expected", &made).line("tame").line("report_missing").line("survey_with_index");
        let reply = self.send(errand).await?;
        let (survey, missing) = (self.survey_of(&reply, reply.paths("tracked")), reply.paths("missing"));
        let is_kept = |path: &&String| self.keep.covers(Path::new(path), true);
        let is_lost = made.iter().filter(is_kept).any(|path| missing.contains(&PathBuf::from(path)));
        let is_still_kept = |path: &String| !cold && survey.kept.iter().any(|kept| kept == Path::new(path));
        let mut memory = Memory { kept: kept.into_iter().filter(is_still_kept).collect(), ..Memory::default() };
        // With nothing kept, setup still counts if all that it made is outside the worktree.
        if !cold && !is_lost && (made.is_empty() || !survey.kept.is_empty()) {
            memory.folders = folders;
            (memory.stamps, memory.made_by_setup) = (stamps, made.iter().filter(is_kept).cloned().collect());
        }
        let warm = !cold && (!survey.kept.is_empty() || !memory.stamps.is_empty());
        self.pod.change(|record| record.memory = memory)?;

        let mut errand = self.errand().await?;
        let doomed = survey.untracked.iter().chain(tops(&survey.ignored)).chain(survey.kept.iter().filter(|_| cold));
        errand.parcel.list("doomed", doomed).line("remove_listed <\"$in/doomed\"").line("remove_empty_folders");
        if !warm {
            errand.parcel.line("remove \"$home\"");
        }
        self.send(errand).await.map(|_| warm)
    }

    /// Readies the worktree for setup or a check. Before setup, the reply holds a survey.
    async fn prepare_tool(&self, view: &CheckoutSpec, is_setup: bool) -> Result<Reply> {
        let copied = self.files_to_copy(view)?;
        let mut errand = self.errand().await?;
        if is_setup {
            // What a check left must not be taken for setup's.
            errand.parcel.line("remove_untracked").line("remove_empty_folders").line("survey");
        }
        self.copy_in(&mut errand, &copied)?;
        self.seed(&mut errand, view, &[])?;
        self.send(errand).await
    }

    async fn rescue(&self, slug: &str) -> Result<PathBuf> {
        let mut errand = self.errand().await?;
        errand.parcel.line("pack_files");
        let mut archive = self.send(errand).await?.pack.context("the pod sent no files")?;
        let name = format!("{}-{}", crate::queue::branch_name(slug), jiff::Timestamp::now().as_second());
        let refuge = self.runtime.layout.worktrees().join(".rescued").join(name);
        fs::create_dir_all(&refuge)?;
        std::io::copy(&mut archive, &mut File::create(refuge.join("files.tar"))?)?;
        Ok(refuge)
    }
}

#[async_trait]
impl Sandbox for Slot {
    fn work_dir(&self) -> PathBuf {
        "/ralph/work/tree".into()
    }

    fn agent_dir(&self) -> PathBuf {
        // Not under `/tmp`, where Codex refuses to put its helper programs.
        "/ralph/run/agent".into()
    }

    fn take_loss(&self) -> bool {
        let is_lost = self.pod.take_loss();
        if is_lost {
            *self.desk() = Desk::default();
        }
        is_lost
    }

    async fn clean(&self, cold: bool) -> Result<bool> {
        self.desk().written = None;
        if self.pod.is_reusable() {
            match self.clean_pod(cold).await {
                Err(_) if self.pod.loss().is_some() => {}
                done => return done,
            }
        }
        self.pod.discard().await?;
        self.take_loss();
        Ok(false)
    }

    async fn checkout(&self, view: &CheckoutSpec) -> Result<()> {
        let tree = self.runtime.repo.tree_of(view.files())?;
        if self.desk().written != Some(tree) {
            self.desk().written = None;
            // Nothing is packed for a pod that is not there yet.
            self.make_sure_nothing_runs().await?;
            self.pod.ready(super::CLERK).await?;
            let mut errand = self.errand_after_agent().await?;
            self.deliver(&mut errand, view)?;
            // No commit holds an empty folder, so no check may see one.
            errand.parcel.line("tame").line("remove_untracked").line("remove_empty_folders");
            errand.parcel.call("write_out", &[&tree.to_string()]);
            self.send(errand).await?;
        }
        let mut desk = self.desk();
        (desk.view, desk.written) = (Some(view.clone()), Some(tree));
        Ok(())
    }

    fn stamps(&self) -> Stamps {
        self.pod.record().memory.stamps
    }

    fn set_stamps(&self, stamps: Stamps) -> Result<()> {
        self.pod.change(|record| record.memory.stamps = stamps)
    }

    async fn run_command(&self, purpose: Purpose, process: CommandSpec, command_io: CommandIo) -> Result<CommandRun> {
        let (view, is_setup) = (self.view()?, purpose == Purpose::Setup);
        let (written, visited) = (self.take_written(), self.desk().visited.take());
        let tree = written.or(visited).context("nothing is checked out")?;
        let before = self.prepare_tool(&view, is_setup).await?;
        let exit = self.run(process, command_io).await?;
        let mut errand = self.errand().await?;
        errand.parcel.line("tame").call("restore_tracked", &[&tree.to_string()]);
        errand.parcel.line("untracked >\"$out/untracked\"");
        let after = self.send(errand).await?;
        if after.paths("untracked").iter().any(|path| self.keep.covers(path, false)) {
            let survey = self.survey(&after, tree)?;
            self.pod.change(|record| record.memory.note_kept(&survey, &self.keep))?;
        }
        if is_setup {
            let mut errand = self.errand().await?;
            errand.parcel.line("survey").line("list_empty_folders");
            let after = self.send(errand).await?;
            let (before, after) = (self.survey(&before, tree)?, self.survey(&after, tree)?);
            self.pod.change(|record| record.memory.note_setup(&before, &after))?;
        }
        self.desk().written = Some(tree);
        Ok(CommandRun { exit, changed_tracked: after.text("changed").is_some() })
    }

    async fn prepare_agent(&self, handout: AgentInput) -> Result<()> {
        self.begin_agent_run(handout).await
    }

    async fn run_agent(&self, process: CommandSpec, command_io: CommandIo) -> Result<Exit> {
        let exit = self.run(process, command_io).await?;
        self.desk().agent_just_ran = true;
        Ok(exit)
    }

    async fn last_change(&self) -> Option<SystemTime> {
        let mut errand = self.glance();
        errand.parcel.line("quiet_time");
        // A pod that does not answer says nothing against its agent.
        let seconds: u64 =
            self.send(errand).await.ok().and_then(|reply| reply.text("seconds")?.parse().ok()).unwrap_or(0);
        // The pod counts whole seconds.
        SystemTime::now().checked_sub(Duration::from_secs(seconds.saturating_sub(1)))
    }

    async fn agent_file(&self, path: &Path) -> Option<Vec<u8>> {
        let mut errand = self.errand().await.ok()?;
        errand.parcel.call("fetch_private", &[&path, &"file", &MAX_READ_BACK.to_string()]);
        self.send(errand).await.ok()?.take("file")
    }

    async fn collect(&self) -> Result<Option<AgentOutput>> {
        let is_awaited = std::mem::take(&mut self.desk().agent_just_ran);
        let harvest = match self.pod.record().memory.run {
            Some(run) => self.harvest(&run).await.map(Some),
            None => Ok(None),
        };
        match self.pod.loss() {
            Some(story) if is_awaited => Err(Unavailable::new(story).into()),
            Some(_) => Ok(None),
            None => harvest,
        }
    }

    async fn set_aside(&self, slug: &str) -> Result<Option<PathBuf>> {
        let refuge = match self.rescue(slug).await {
            Err(error) if error.is::<Unavailable>() && self.pod.loss().is_none() => return Err(error),
            rescued => rescued.ok(),
        };
        self.pod.discard().await?;
        *self.desk() = Desk::default();
        Ok(refuge)
    }

    async fn run_interactive(&self, process: CommandSpec) -> Result<i32> {
        let written = self.take_written();
        self.desk().visited = written;
        self.prepare_tool(&self.view()?, false).await?;
        self.run_on_terminal(process).await
    }

    async fn release(&self) -> Result<()> {
        let lease = self.runtime.settings.idle_timeout.0 + IDLE_MARGIN;
        let tidy = async {
            let mut errand = self.errand_after_agent().await?;
            errand.parcel.line(&format!("renew {}", lease.as_secs()));
            self.send(errand).await
        };
        if self.pod.is_reusable() && tidy.await.is_ok() {
            return self.pod.rest();
        }
        self.destroy().await
    }

    async fn destroy(&self) -> Result<()> {
        *self.desk() = Desk::default();
        match self.pod.discard().await {
            // It holds no work, so a cluster that is away must not hold us up. The lease ends the pod.
            Err(error) if error.is::<Unavailable>() => self.pod.forget(),
            done => done,
        }
    }
}
