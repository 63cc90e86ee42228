//! Keeps the files of a slot's worktree right for each setup command and check.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::mounts::Recurse;
use super::slot::LocalSandbox;
use crate::events::Purpose;
use crate::files;
use crate::git::Oid;
use crate::git::worktree::WorktreeStatus;
use crate::git::worktree::private::{self, PrivateRepoSpec};
use crate::sandbox::slot_state::{SlotState, StoredSlotState};
use crate::sandbox::user_files::{read_file_to_copy, untracked_files_to_copy};
use crate::sandbox::{CheckoutSpec, rules};

#[derive(Default)]
pub(super) struct LocalState {
    pub live: SlotState,
    pub stored: StoredSlotState,
    /// Whether `slot.json` was missing or damaged, so that `stored` says nothing about the files.
    pub is_unknown: bool,
    /// What the last check left, as long as no file has changed since. It saves the next step a walk over all files.
    status_after_check: Option<WorktreeStatus>,
}

impl LocalState {
    pub fn new(stored: Option<StoredSlotState>) -> Self {
        Self { is_unknown: stored.is_none(), stored: stored.unwrap_or_default(), ..Self::default() }
    }
}

impl LocalSandbox {
    pub(super) fn status(&self, stored: &StoredSlotState) -> Result<WorktreeStatus> {
        self.worktree.status(&self.ignore.excludes(stored), &self.ignore.keep)
    }

    /// The status for a step that is about to change the files.
    pub(super) fn take_status(&self, state: &mut LocalState) -> Result<WorktreeStatus> {
        state.status_after_check.take().map_or_else(|| self.status(&state.stored), Ok)
    }

    /// Removes `paths`, and the folders that this leaves empty.
    pub(super) fn remove<'a>(&self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
        let dir = self.worktree.dir();
        for path in paths {
            let absolute = dir.join(path);
            files::remove_any(&absolute).with_context(|| format!("cannot remove {}", absolute.display()))?;
            for parent in path.ancestors().skip(1).filter(|parent| !parent.as_os_str().is_empty()) {
                let removed = fs::remove_dir(dir.join(parent));
                if removed.is_err() {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Makes the empty folders of setup and of submodules again. [`Self::remove`] removes a folder along with its
    /// last file.
    pub(super) fn restore_empty_folders(&self, state: &LocalState) -> Result<()> {
        let dir = self.worktree.dir();
        let of_submodules = state.live.require_checkout()?.empty_submodule_folders();
        for folder in state.stored.setup_empty_folders.iter().map(Path::new).chain(of_submodules) {
            if !files::is_plain_below(dir, folder) {
                continue;
            }
            let created = fs::create_dir(dir.join(folder));
            if created.is_ok() {
                self.runtime.chown_tree(&dir.join(folder), Recurse::SkipOwned)?;
            }
        }
        Ok(())
    }

    /// Makes a new private repository for the next command.
    pub(super) fn create_private_git(&self, state: &LocalState, hidden: &[PathBuf]) -> Result<()> {
        let spec = PrivateRepoSpec {
            checkout: state.live.require_checkout()?,
            identity: &self.runtime.identity,
            excludes: &self.ignore.excludes(&state.stored),
            hidden,
            isolated: self.runtime.runner.is_isolated(),
        };
        private::create(&self.worktree, &self.folders.private_git, &spec)
    }

    /// Makes the worktree if it is missing, and undoes the preparations for the last agent.
    fn ensure_worktree(&self, state: &mut LocalState) -> Result<()> {
        if !self.worktree.exists() {
            self.reset_state(state)?;
            self.worktree.create()?;
        }
        self.end_agent_run(state)
    }

    /// Removes all that is outside the worktree. The folders that containers mount are only emptied.
    pub(super) fn reset_state(&self, state: &mut LocalState) -> Result<()> {
        *state = LocalState::default();
        for path in [&self.folders.state_file, &self.folders.hidden] {
            files::remove_any(path)?;
        }
        for folder in [&self.folders.private_git, &self.folders.home, &self.folders.agent] {
            files::empty_folder(folder)?;
        }
        Ok(())
    }

    /// Points the worktree's `.git` file at the real repository again.
    pub(super) fn restore_git_link(&self) -> Result<()> {
        let dir = self.worktree.dir();
        // A command may have taken away the folder's permissions. On the host it may have removed the folder.
        fs::create_dir_all(dir)?;
        fs::set_permissions(dir, fs::Permissions::from_mode(0o755))?;
        self.worktree.link_to(self.worktree.admin_dir())?;
        Ok(self.runtime.chown_tree(&dir.join(".git"), Recurse::Always)?)
    }

    /// Copies the files of `setup.copy` into the worktree. They count as setup's, so they are never committed.
    pub(super) fn copy_user_files(&self, state: &mut LocalState, is_wanted: impl Fn(&Path) -> bool) -> Result<()> {
        let root = self.runtime.layout.root();
        let dir = self.worktree.dir();
        state.status_after_check = None;
        for path in untracked_files_to_copy(&self.runtime.repo, root, &self.config, state.live.require_checkout()?)? {
            if !is_wanted(&path) {
                continue;
            }
            let contents = read_file_to_copy(root, &path)?;
            let is_new = state.stored.setup_outputs.insert(rules::stored_path(&path));
            if is_new {
                self.save(&state.stored)?;
            }
            if files::read_untrusted(dir, &path, contents.len() as u64 + 1).as_ref() != Some(&contents) {
                files::write_untrusted(dir, &path, &contents)?;
                fs::set_permissions(dir.join(&path), fs::metadata(root.join(&path))?.permissions())?;
                for ancestor in path.ancestors() {
                    self.runtime.chown_tree(&dir.join(ancestor), Recurse::SkipOwned)?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn clean_worktree(&self, state: &mut LocalState, cold: bool) -> Result<bool> {
        let isolated = self.runtime.runner.is_isolated();
        // Files that the other runtime made may have another owner, or be built for another system.
        if state.stored.isolated == Some(!isolated) {
            self.worktree.empty()?;
        }
        self.ensure_worktree(state)?;
        let dir = self.worktree.dir();
        let status = self.status(&state.stored)?;
        let plan = rules::plan_clean(&status, &state.stored, &self.ignore.keep, cold, |path| !dir.join(path).exists());
        let stored = StoredSlotState { isolated: Some(isolated), ..plan.stored };
        if !plan.is_warm {
            files::empty_folder(&self.folders.home)?;
        }
        self.save(&stored)?;
        self.remove(&plan.remove)?;
        self.remove_folders_if_empty(&status);
        *state = LocalState { stored, ..LocalState::default() };
        Ok(plan.is_warm)
    }

    pub(super) fn check_out_files(&self, state: &mut LocalState, checkout: &CheckoutSpec) -> Result<()> {
        self.ensure_worktree(state)?;
        let checkout = &checkout.complete(&self.runtime.repo)?;
        let tree = self.runtime.repo.tree_of(checkout.files())?;
        if state.live.written_tree != Some(tree) {
            state.live.written_tree = None;
            let status = self.take_status(state)?;
            self.remove_check_outputs(state, &status)?;
            self.worktree.refresh_index(&status, self.config.limits.run_size.0)?;
            self.write_out(tree)?;
            state.live.written_tree = Some(tree);
        }
        state.live.checkout = Some(checkout.clone());
        self.worktree.set_head(checkout.branch.as_deref(), checkout.commit)
    }

    /// Removes every untracked file, and the ignored ones that setup did not make.
    fn remove_check_outputs(&self, state: &mut LocalState, status: &WorktreeStatus) -> Result<()> {
        self.remove(&status.untracked)?;
        if state.live.has_check_outputs {
            self.remove(&rules::check_outputs(status, &state.live.paths_after_setup, &[]))?;
            self.remove_folders_if_empty(status);
            state.live.has_check_outputs = false;
        }
        Ok(())
    }

    /// No commit holds an empty folder. Those of setup are made again before the next command.
    fn remove_folders_if_empty(&self, status: &WorktreeStatus) {
        for folder in status.folders.iter().rev() {
            // This fails for a folder that is not empty, which must stay.
            let _ = fs::remove_dir(self.worktree.dir().join(folder));
        }
    }

    /// Makes the tracked files those of `tree`, and gives them to the container's user.
    fn write_out(&self, tree: Oid) -> Result<()> {
        self.worktree.write_out(tree)?;
        self.restore_git_link()?;
        let dir = self.worktree.dir();
        let is_kept = |folder: &Path| {
            folder != dir && folder.strip_prefix(dir).is_ok_and(|relative| self.ignore.keep.covers(relative, true))
        };
        Ok(self.runtime.chown_tree(dir, Recurse::SkipOwnedIf(&is_kept))?)
    }

    /// Prepares the worktree for a setup command or a check. Returns its status for a setup command.
    pub(super) fn before_command(&self, state: &mut LocalState, purpose: Purpose) -> Result<Option<WorktreeStatus>> {
        let mut before_setup = None;
        if purpose == Purpose::Setup {
            let mut status = self.status(&state.stored)?;
            let had_check_outputs = state.live.has_check_outputs;
            // What a check left must not be mistaken for setup's files.
            self.remove_check_outputs(state, &status)?;
            if had_check_outputs {
                status = self.status(&state.stored)?;
            }
            before_setup = Some(status);
        } else {
            state.live.has_check_outputs = true;
        }
        self.restore_empty_folders(state)?;
        self.copy_user_files(state, |_| true)?;
        self.create_private_git(state, &[])?;
        Ok(before_setup)
    }

    /// Records what a command left, and restores the tracked files to `tree`. Returns those that differed.
    pub(super) fn after_command(
        &self,
        state: &mut LocalState,
        tree: Oid,
        before_setup: Option<&WorktreeStatus>,
    ) -> Result<Vec<PathBuf>> {
        let mut status = self.status(&state.stored)?;
        let found_kept = rules::record_kept(&mut state.stored, &status, &self.ignore.keep);
        if found_kept {
            self.save(&state.stored)?;
            status = self.status(&state.stored)?;
        }
        if let Some(before) = before_setup {
            rules::record_setup(&mut state.stored, before, &status);
            state.live.paths_after_setup = rules::paths_after_setup(&status);
            self.save(&state.stored)?;
        }
        let changed_tracked = self.worktree.refresh_index(&status, self.config.limits.run_size.0)?;
        if !changed_tracked.is_empty() {
            self.write_out(tree)?;
        } else if before_setup.is_none() {
            state.status_after_check = Some(status);
        }
        state.live.written_tree = Some(tree);
        Ok(changed_tracked)
    }
}
