//! One slot's worktree through its steps.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

use anyhow::{Context, Result};
use async_trait::async_trait;

use super::Local;
use super::memory::{Memory, at_the_top, tops};
use super::place::{CONTAINER_AGENT_DIR, give_away};
use crate::config::Config;
use crate::events::Purpose;
use crate::files;
use crate::git::Oid;
use crate::git::worktree::private::{self, Seed};
use crate::git::worktree::{Survey, Worktree};
use crate::patterns::Patterns;
use crate::process::{CommandIo, CommandSpec, Exit};
use crate::sandbox::{
    AgentInput, AgentOutput, CheckoutSpec, CommandRun, MAX_READ_BACK, Sandbox, Stamps, files_to_copy,
};
use crate::sync::{blocking, lock};

pub struct Slot {
    pub(super) local: Local,
    pub(super) number: usize,
    pub(super) config: Config,
    pub(super) keep: Patterns,
    pub(super) worktree: Worktree,
    /// The user's own ignore rules, and ours.
    excludes: String,
    /// Whether a command may still be running, because its end was never seen.
    unsure: AtomicBool,
    desk: Mutex<Desk>,
}

#[derive(Default)]
pub(super) struct Desk {
    pub memory: Memory,
    pub view: Option<CheckoutSpec>,
    /// The tree that the tracked files are known to equal.
    pub written: Option<Oid>,
    /// The tree that was written before a person got the files, whose edits one more command may read.
    pub visited: Option<Oid>,
    /// Everything that was ignored when the agent began.
    pub ignored_before: Option<HashSet<PathBuf>>,
}

impl Slot {
    pub fn open(local: Local, number: usize, config: &Config) -> Result<Self> {
        let keep_rules = crate::sandbox::keep_rules(config);
        let memory = crate::json_file::read_json(&local.layout.slot(number).join("slot.json"))
            .ok()
            .flatten()
            .unwrap_or_default();
        Ok(Self {
            worktree: Worktree::at(&local.repo, &local.layout.worktree(number), local.runner.is_isolated())?,
            excludes: format!(
                "{}/{}/\n{}",
                local.repo.local_excludes(),
                crate::layout::FOLDER,
                at_the_top(&keep_rules)
            ),
            keep: Patterns::new(&config.setup.keep)?,
            config: config.clone(),
            unsure: AtomicBool::new(false),
            desk: Mutex::new(Desk { memory, ..Desk::default() }),
            local,
            number,
        })
    }

    pub(super) fn folder(&self) -> PathBuf {
        self.local.layout.slot(self.number)
    }

    pub(super) fn private_git(&self) -> PathBuf {
        self.folder().join("git")
    }

    pub(super) fn home(&self) -> PathBuf {
        self.folder().join("home")
    }

    pub(super) fn agent_state(&self) -> PathBuf {
        self.folder().join("agent")
    }

    fn at_desk<T>(&self, work: impl FnOnce(&mut Desk) -> Result<T>) -> Result<T> {
        blocking(|| work(&mut lock(&self.desk)))
    }

    pub(super) fn remember(&self, memory: &Memory) -> Result<()> {
        let (file, json) = (self.folder().join("slot.json"), serde_json::to_vec(memory)?);
        // Only an open run holds work that could not be made again.
        Ok(if memory.run.is_some() {
            files::write_durably(&file, &json)
        } else {
            files::write_atomically(&file, &json)
        }?)
    }

    pub(super) fn excludes(&self, memory: &Memory) -> String {
        self.excludes.clone() + &memory.exclude_rules()
    }

    pub(super) fn survey(&self, memory: &Memory) -> Result<Survey> {
        self.worktree.survey(&self.excludes(memory), &self.keep)
    }

    /// Removes `paths`, and the folders that this leaves empty.
    pub(super) fn remove<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        for path in paths {
            let full = self.worktree.dir().join(path);
            files::remove_any(&full).with_context(|| format!("cannot remove {}", full.display()))?;
            let mut above = path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
            above.all(|folder| fs::remove_dir(self.worktree.dir().join(folder)).is_ok());
        }
        Ok(())
    }

    /// Setup's empty folders go with the last file that is taken out of them.
    pub(super) fn restore_folders(&self, memory: &Memory) -> Result<()> {
        let dir = self.worktree.dir();
        for folder in memory.folders.iter().map(Path::new) {
            if files::is_plain_below(dir, folder) && fs::create_dir(dir.join(folder)).is_ok() {
                give_away(&dir.join(folder), self.local.runner.owner(), &|_| true)?;
            }
        }
        Ok(())
    }

    pub(super) fn hand_over_worktree(&self) -> Result<()> {
        let root = self.worktree.dir();
        let is_kept =
            |folder: &Path| folder.strip_prefix(root).is_ok_and(|path| folder != root && self.keep.covers(path, true));
        Ok(give_away(root, self.local.runner.owner(), &is_kept)?)
    }

    pub(super) fn seed(&self, desk: &Desk, hidden: &[PathBuf]) -> Result<()> {
        let view = desk.view.as_ref().context("nothing is checked out")?;
        let (identity, contained) = (&self.local.identity, self.local.runner.is_isolated());
        let seed = Seed { view, identity, excludes: &self.excludes(&desk.memory), hidden, contained };
        private::seed(&self.worktree, &self.private_git(), &seed)
    }

    fn ensure_worktree(&self, desk: &mut Desk) -> Result<()> {
        if !self.worktree.exists() {
            *desk = Desk::default();
            files::remove_any(&self.folder())?;
            self.worktree.create()?;
        }
        self.end_agent_run(desk)
    }

    async fn make_sure_nothing_runs(&self) -> Result<()> {
        if self.unsure.load(Ordering::SeqCst) {
            self.local.runner.sweep(Some(self.number)).await?;
            self.unsure.store(false, Ordering::SeqCst);
        }
        Ok(())
    }

    async fn run(&self, mut process: CommandSpec, command_io: CommandIo, for_agent: bool) -> Result<Exit> {
        let place = blocking(|| self.place(&mut process, for_agent))?;
        self.unsure.store(true, Ordering::SeqCst);
        let exit = self.local.runner.run(&place, process, command_io).await?;
        self.unsure.store(false, Ordering::SeqCst);
        blocking(|| self.relink())?;
        Ok(exit)
    }

    pub(super) fn relink(&self) -> Result<()> {
        use std::os::unix::fs::PermissionsExt;
        // A command may have closed the folder, or on the host removed it.
        fs::create_dir_all(self.worktree.dir())?;
        fs::set_permissions(self.worktree.dir(), fs::Permissions::from_mode(0o755))?;
        self.worktree.link_to(self.worktree.admin_dir())?;
        Ok(give_away(&self.worktree.dir().join(".git"), self.local.runner.owner(), &|_| false)?)
    }

    fn copy_in(&self, desk: &mut Desk) -> Result<()> {
        let (root, view) = (self.local.layout.root(), desk.view.as_ref().context("nothing is checked out")?);
        let paths = files_to_copy(root, &self.config);
        if paths.is_empty() {
            return Ok(());
        }
        for (path, _) in
            paths.iter().zip(self.local.repo.entries(view.files(), &paths)?).filter(|(_, tracked)| tracked.is_none())
        {
            let bytes = fs::read(root.join(path)).with_context(|| format!("setup.copy names {}", path.display()))?;
            if desk.memory.leavings.insert(super::memory::name(path)) {
                self.remember(&desk.memory)?;
            }
            if files::read_untrusted(self.worktree.dir(), path, u64::MAX).as_ref() != Some(&bytes) {
                files::write_untrusted(self.worktree.dir(), path, &bytes)?;
                fs::set_permissions(self.worktree.dir().join(path), fs::metadata(root.join(path))?.permissions())?;
                for part in path.ancestors() {
                    give_away(&self.worktree.dir().join(part), self.local.runner.owner(), &|_| true)?;
                }
            }
        }
        Ok(())
    }

    fn clean_now(&self, desk: &mut Desk, cold: bool) -> Result<bool> {
        let contained = self.local.runner.is_isolated();
        // What the other runtime made may have another owner, or be built for another system.
        if desk.memory.contained == Some(!contained) {
            self.worktree.remove()?;
        }
        self.ensure_worktree(desk)?;
        let survey = self.survey(&desk.memory)?;
        let dir = self.worktree.dir();
        let survives = |path: &String| self.keep.covers(Path::new(path), true) && dir.join(path).exists();
        let made = &desk.memory.made_by_setup;
        let is_lost = |path: &String| self.keep.covers(Path::new(path), true) && !survives(path);
        // With nothing kept, setup still counts if all that it made is outside the worktree.
        let holds = !cold && !made.iter().any(is_lost) && (made.is_empty() || !survey.kept.is_empty());
        let mut memory = Memory { contained: Some(contained), ..Memory::default() };
        let is_still_kept = |path: &&String| !cold && survey.kept.iter().any(|kept| kept == Path::new(path));
        memory.kept = desk.memory.kept.iter().filter(is_still_kept).cloned().collect();
        if holds {
            memory.folders = std::mem::take(&mut desk.memory.folders);
            memory.stamps = std::mem::take(&mut desk.memory.stamps);
            memory.made_by_setup = made.iter().filter(|path| survives(path)).cloned().collect();
        }
        if memory.stamps.is_empty() && (cold || survey.kept.is_empty()) {
            files::remove_any(&self.home())?;
        }
        self.remember(&memory)?;
        self.remove(survey.untracked.iter().chain(tops(&survey.ignored)).chain(survey.kept.iter().filter(|_| cold)))?;
        for folder in survey.folders.iter().rev() {
            // Only an empty one goes.
            let _ = fs::remove_dir(dir.join(folder));
        }
        let warm = !cold && (!survey.kept.is_empty() || !memory.stamps.is_empty());
        *desk = Desk { memory, ..Desk::default() };
        Ok(warm)
    }

    fn checkout_now(&self, desk: &mut Desk, view: &CheckoutSpec) -> Result<()> {
        self.ensure_worktree(desk)?;
        let tree = self.local.repo.tree_of(view.files())?;
        if desk.written != Some(tree) {
            desk.written = None;
            let survey = self.survey(&desk.memory)?;
            self.remove(&survey.untracked)?;
            self.worktree.notice_changes(&survey)?;
            self.write_out(desk, tree)?;
        }
        desk.view = Some(view.clone());
        self.worktree.set_head(view.branch.as_deref(), view.commit)
    }

    fn write_out(&self, desk: &mut Desk, tree: Oid) -> Result<()> {
        self.worktree.write_out(tree)?;
        self.relink()?;
        self.hand_over_worktree()?;
        desk.written = Some(tree);
        Ok(())
    }
}

#[async_trait]
impl Sandbox for Slot {
    fn work_dir(&self) -> PathBuf {
        self.worktree.dir().to_owned()
    }

    fn agent_dir(&self) -> PathBuf {
        if self.local.runner.is_isolated() { CONTAINER_AGENT_DIR.into() } else { self.agent_state() }
    }

    async fn clean(&self, cold: bool) -> Result<bool> {
        self.make_sure_nothing_runs().await?;
        self.at_desk(|desk| self.clean_now(desk, cold))
    }

    async fn checkout(&self, view: &CheckoutSpec) -> Result<()> {
        self.make_sure_nothing_runs().await?;
        self.at_desk(|desk| self.checkout_now(desk, view))
    }

    fn stamps(&self) -> Stamps {
        lock(&self.desk).memory.stamps.clone()
    }

    fn set_stamps(&self, stamps: Stamps) -> Result<()> {
        self.at_desk(|desk| {
            let before = std::mem::replace(&mut desk.memory.stamps, stamps);
            if before == desk.memory.stamps { Ok(()) } else { self.remember(&desk.memory) }
        })
    }

    async fn run_command(&self, purpose: Purpose, process: CommandSpec, command_io: CommandIo) -> Result<CommandRun> {
        let (tree, before) = self.at_desk(|desk| {
            let before = (purpose == Purpose::Setup).then(|| self.survey(&desk.memory)).transpose()?;
            // What a check left must not be taken for setup's.
            self.remove(before.iter().flat_map(|survey| &survey.untracked))?;
            self.restore_folders(&desk.memory)?;
            self.copy_in(desk)?;
            self.seed(desk, &[])?;
            Ok((desk.written.take().or(desk.visited.take()).context("nothing is checked out")?, before))
        })?;
        let exit = self.run(process, command_io, false).await?;
        self.at_desk(|desk| {
            let mut after = self.survey(&desk.memory)?;
            if desk.memory.note_kept(&after, &self.keep) {
                self.remember(&desk.memory)?;
                after = self.survey(&desk.memory)?;
            }
            if let Some(before) = before {
                desk.memory.note_setup(&before, &after);
                self.remember(&desk.memory)?;
            }
            let changed_tracked = self.worktree.notice_changes(&after)?;
            if changed_tracked {
                self.write_out(desk, tree)?;
            }
            desk.written = Some(tree);
            Ok(CommandRun { exit, changed_tracked })
        })
    }

    async fn prepare_agent(&self, handout: AgentInput) -> Result<()> {
        self.at_desk(|desk| self.begin_agent_run(desk, &handout))
    }

    async fn run_agent(&self, process: CommandSpec, command_io: CommandIo) -> Result<Exit> {
        self.run(process, command_io, true).await
    }

    async fn last_change(&self) -> Option<SystemTime> {
        blocking(|| super::agent::newest_change(self.worktree.dir()))
    }

    async fn agent_file(&self, path: &Path) -> Option<Vec<u8>> {
        files::read_untrusted(&self.agent_state(), path, MAX_READ_BACK)
    }

    async fn collect(&self) -> Result<Option<AgentOutput>> {
        self.make_sure_nothing_runs().await?;
        self.at_desk(|desk| self.harvest(desk))
    }

    async fn set_aside(&self, slug: &str) -> Result<Option<PathBuf>> {
        self.make_sure_nothing_runs().await?;
        self.at_desk(|desk| {
            let name = format!("{}-{}", crate::queue::branch_name(slug), jiff::Timestamp::now().as_second());
            let refuge = self.local.layout.worktrees().join(".rescued").join(name);
            fs::create_dir_all(&refuge)?;
            files::if_exists(fs::rename(self.private_git(), refuge.join("git")))?;
            files::if_exists(fs::rename(self.worktree.dir(), refuge.join("files")))?;
            files::remove_any(&refuge.join("files/.git"))?;
            self.worktree.unregister()?;
            *desk = Desk::default();
            Ok(Some(refuge))
        })
    }

    async fn run_interactive(&self, mut process: CommandSpec) -> Result<i32> {
        let place = self.at_desk(|desk| {
            desk.visited = desk.written.take();
            self.copy_in(desk)?;
            self.seed(desk, &[])?;
            self.place(&mut process, false)
        })?;
        let code = self.local.runner.run_interactive(&place, process).await?;
        self.relink().map(|()| code)
    }

    async fn release(&self) -> Result<()> {
        self.make_sure_nothing_runs().await?;
        self.at_desk(|desk| {
            if self.worktree.exists() {
                self.end_agent_run(desk)?;
                self.worktree.detach()?;
            }
            Ok(files::remove_any(&self.agent_state())?)
        })
    }

    async fn destroy(&self) -> Result<()> {
        self.at_desk(|desk| {
            *desk = Desk::default();
            self.worktree.remove()?;
            Ok(files::remove_any(&self.folder())?)
        })
    }
}
