//! Moves a branch together with the user's checkout of it, and never touches their work.

use std::collections::HashSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Child;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail};

use super::program::{path_from, succeeded};
use super::{Git, Oid, Repo, branch_ref};
use crate::sync::blocking;
use crate::{failpoint, files, text};

#[derive(Debug, PartialEq, Eq)]
pub enum Moved {
    Yes,
    /// The branch was not where it was expected.
    Raced,
    Obstructed(String),
    /// Git failed while it wrote the files. Unlike an obstacle, only another try shows that it is over.
    Unwritable(String),
}

struct Checkout {
    dir: PathBuf,
    git_dir: PathBuf,
}

fn first_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.lines().next()?.to_owned())
}

pub(super) fn branch_of(git_dir: &Path) -> Option<String> {
    first_line(&git_dir.join("HEAD"))?.strip_prefix("ref: refs/heads/").map(str::to_owned)
}

/// The branch that a rebase or bisect has left for now, and which of the two it is.
pub(super) fn suspended_branch(git_dir: &Path) -> Option<(String, &'static str)> {
    [("rebase-merge/head-name", "rebase"), ("rebase-apply/head-name", "rebase"), ("BISECT_START", "bisect")]
        .into_iter()
        .find_map(|(file, operation)| {
            Some((first_line(&git_dir.join(file))?.replacen("refs/heads/", "", 1), operation))
        })
}

impl Checkout {
    fn git(&self) -> Git {
        Git::in_dir(&self.dir)
    }

    fn is_on(&self, branch: &str) -> bool {
        branch_of(&self.git_dir).as_deref() == Some(branch)
    }

    /// What the user is in the middle of on `branch`.
    fn operation_on(&self, branch: &str) -> Option<&'static str> {
        if let Some((_, operation)) = suspended_branch(&self.git_dir).filter(|(name, _)| name == branch) {
            return Some(operation);
        }
        [
            ("MERGE_HEAD", "merge"),
            ("CHERRY_PICK_HEAD", "cherry-pick"),
            ("REVERT_HEAD", "revert"),
            ("rebase-apply", "git am"),
        ]
        .into_iter()
        .find(|(file, _)| self.is_on(branch) && self.git_dir.join(file).exists())
        .map(|(_, operation)| operation)
    }

    /// Waits a moment for another git command, such as an editor's `git status`.
    fn index_is_free(&self, patience: Duration) -> bool {
        let began = Instant::now();
        while self.git_dir.join("index.lock").exists() {
            if began.elapsed() > patience {
                return false;
            }
            blocking(|| std::thread::sleep(Duration::from_millis(20)));
        }
        true
    }

    /// The tracked files that the user has changed, staged or not.
    fn edited(&self) -> Result<Vec<PathBuf>> {
        let status = ["status", "--porcelain", "-z", "--untracked-files=no", "--no-renames", "--ignore-submodules=all"];
        let listed = self.git().env("GIT_OPTIONAL_LOCKS", "0").args(status).run()?;
        Ok(listed.split(|byte| *byte == 0).filter_map(|line| line.get(3..)).map(path_from).collect())
    }

    /// The paths that `git diff` names with these options.
    fn differing(&self, options: &[&str]) -> Result<HashSet<PathBuf>> {
        let git = self.git().setting("diff.autoRefreshIndex=true").env("GIT_OPTIONAL_LOCKS", "0");
        let listed = git.args(["diff", "--name-only", "-z", "--no-renames"]).args(options).run()?;
        Ok(listed.split(|byte| *byte == 0).map(path_from).collect())
    }

    /// The untracked or ignored file that a new file at `path` would overwrite. `leaving` may go.
    fn occupant(&self, path: &Path, leaving: &HashSet<&Path>) -> Option<PathBuf> {
        let is_file = |path: &Path| fs::symlink_metadata(self.dir.join(path)).is_ok_and(|meta| !meta.is_dir());
        let upward: Vec<&Path> = path.ancestors().filter(|part| !part.as_os_str().is_empty()).collect();
        if let Some(file) = upward.into_iter().rev().find(|part| is_file(part)) {
            return (!leaving.contains(file)).then(|| file.to_owned());
        }
        let mut inside = fs::read_dir(self.dir.join(path)).ok()?.flatten();
        inside.find_map(|item| self.occupant(&path.join(item.file_name()), leaving))
    }

    /// Moves files as a fast-forward does. Git refuses, changing nothing, if an edit is in the way.
    /// `saved` are uncommitted files that `from` is taken to have.
    fn move_files(&self, from: Oid, to: Oid, saved: &[PathBuf], dry_run: bool) -> Result<Option<String>> {
        let attempt = || {
            let mut git = self.git();
            let scratch = (dry_run && !saved.is_empty()).then(tempfile::tempdir).transpose()?;
            if !saved.is_empty() {
                let mut stage = self.git();
                if let Some(index) = scratch.as_ref().map(|folder| folder.path().join("index")) {
                    fs::copy(self.git_dir.join("index"), &index)?;
                    (git, stage) = (git.env("GIT_INDEX_FILE", &index), stage.env("GIT_INDEX_FILE", &index));
                }
                stage.args(["update-index", "--add", "-z", "--stdin"]).input_paths(saved).run()?;
            }
            let git = git.args(["read-tree", "-m", "-u"]).args(dry_run.then_some("-n"));
            git.args([from.to_string(), to.to_string()]).run()
        };
        match attempt() {
            Ok(_) => return Ok(None),
            Err(error) if !dry_run && !is_refusal(&error) => return Err(error),
            Err(_) => {}
        }
        // A file that was only touched counts as edited until the index is refreshed.
        self.index_is_free(Duration::from_secs(2));
        self.git().args(["update-index", "-q", "--ignore-submodules", "--refresh"]).output()?;
        match attempt() {
            Err(error) if dry_run || is_refusal(&error) => Ok(Some(error.to_string())),
            other => other.map(|_| None),
        }
    }
}

fn is_out_of_space(error: &anyhow::Error) -> bool {
    format!("{error:#}").contains("No space left")
}

/// Whether `read-tree` stopped before it wrote anything, because of something that a dry run sees too.
fn is_refusal(error: &anyhow::Error) -> bool {
    let said = error.to_string();
    ["not uptodate", "would be", "would lose", "resolve your current index", "index.lock': File exists"]
        .iter()
        .any(|words| said.contains(words))
}

impl Repo {
    fn checkouts(&self) -> Result<Vec<Checkout>> {
        let main = self.with(|repo| Ok(repo.workdir().map(Path::to_owned)))?;
        let mut all: Vec<Checkout> =
            main.map(|dir| Checkout { dir, git_dir: self.common.clone() }).into_iter().collect();
        for item in files::if_exists(fs::read_dir(self.common.join("worktrees")))?.into_iter().flatten() {
            let git_dir = item?.path();
            let dir =
                first_line(&git_dir.join("gitdir")).and_then(|link| Some(git_dir.join(link).parent()?.to_owned()));
            all.extend(dir.filter(|dir| dir.is_dir()).map(|dir| Checkout { dir, git_dir }));
        }
        Ok(all)
    }

    /// Where a person has `branch` checked out, leaving aside the worktrees under `ours`.
    pub fn checked_out_at(&self, branch: &str, ours: &Path) -> Result<Option<PathBuf>> {
        let holds = |c: &Checkout| !c.dir.starts_with(ours) && (c.is_on(branch) || c.operation_on(branch).is_some());
        Ok(self.checkouts()?.into_iter().find(holds).map(|checkout| checkout.dir))
    }

    /// What of the user's keeps `branch` from moving between two commits.
    pub fn obstacle(&self, branch: &str, from: Oid, to: Oid) -> Result<Option<String>> {
        if let Some(obstacle) = self.work_in_the_way(branch, from, to)? {
            return Ok(Some(obstacle));
        }
        let holders: Vec<_> = self.checkouts()?.into_iter().filter(|checkout| checkout.is_on(branch)).collect();
        if let Some(lock) = self.ref_locks(branch, &holders).iter().find(|lock| lock.exists()) {
            return Ok(Some(format!("another git command holds {}", lock.display())));
        }
        holders.iter().find_map(|checkout| self.move_checkout(checkout, from, to, true).transpose()).transpose()
    }

    /// The lock files that git takes to move `branch`.
    fn ref_locks(&self, branch: &str, holders: &[Checkout]) -> Vec<PathBuf> {
        let heads = holders.iter().map(|checkout| checkout.git_dir.join("HEAD.lock"));
        heads.chain([self.common.join(branch_ref(branch)).with_added_extension("lock")]).collect()
    }

    /// The user's uncommitted files at, above or below the paths that differ between two commits.
    fn overlap(&self, checkout: &Checkout, from: Oid, to: Oid) -> Result<Vec<PathBuf>> {
        let changing = self.changed_paths(from, to)?;
        let (old, new): (Vec<_>, Vec<_>) =
            changing.iter().zip(self.entries(from, &changing)?).partition(|(_, old)| old.is_some());
        let leaving: HashSet<&Path> = old.iter().map(|(path, _)| path.as_path()).collect();
        let mut overlap = checkout.edited()?;
        overlap.retain(|edited| changing.iter().any(|path| path.starts_with(edited) || edited.starts_with(path)));
        overlap.extend(new.iter().filter_map(|(path, _)| checkout.occupant(path, &leaving)));
        overlap.sort();
        overlap.dedup();
        Ok(overlap)
    }

    /// Those of `paths` whose text cannot be lost, with the commit that has it: they are what lands, or
    /// what was carried to the branch that lands.
    fn saved(&self, checkout: &Checkout, from: Oid, to: Oid, paths: &[PathBuf]) -> Result<Vec<(PathBuf, Oid)>> {
        let mut saved: Vec<(PathBuf, Oid)> = Vec::new();
        if paths.is_empty() {
            return Ok(saved);
        }
        // A staged version that the file no longer has is text of its own.
        let (staged, unstaged) = (checkout.differing(&["--cached"])?, checkout.differing(&[])?);
        let mut paths = paths.to_vec();
        paths.retain(|path| checkout.dir.join(path).is_file() && !(staged.contains(path) && unstaged.contains(path)));
        for commit in [to].into_iter().chain(self.carried_into(from, to)?) {
            let same = self.matching(checkout, commit, &paths)?;
            let present = paths.iter().zip(self.entries(commit, &paths)?).filter(|(_, entry)| entry.is_some());
            saved.extend(present.filter(|(path, _)| same.contains(*path)).map(|(path, _)| (path.clone(), commit)));
        }
        Ok(saved)
    }

    fn move_checkout(&self, checkout: &Checkout, from: Oid, to: Oid, dry_run: bool) -> Result<Option<String>> {
        let (mut start, mut paths) = (from, Vec::new());
        for (path, commit) in self.saved(checkout, from, to, &self.overlap(checkout, from, to)?)? {
            start = self.restore_paths(start, commit, std::slice::from_ref(&path))?;
            paths.push(path);
        }
        // Tried first, so that a refusal leaves nothing staged.
        if !dry_run
            && !paths.is_empty()
            && let Some(refusal) = checkout.move_files(start, to, &paths, true)?
        {
            return Ok(Some(refusal));
        }
        checkout.move_files(start, to, &paths, dry_run).map_err(|error| {
            // On a full disk the journal stays, and the move is finished later.
            match is_out_of_space(&error) || self.take_back(checkout, start, to).is_ok() {
                true => error,
                false => error.context("some are left changed"),
            }
        })
    }

    fn work_in_the_way(&self, branch: &str, from: Oid, to: Oid) -> Result<Option<String>> {
        for checkout in self.checkouts()? {
            let place = checkout.dir.display();
            if let Some(operation) = checkout.operation_on(branch) {
                return Ok(Some(format!("a {operation} on {branch} is in progress in {place}")));
            } else if !checkout.is_on(branch) {
                continue;
            } else if !checkout.index_is_free(Duration::from_secs(1)) {
                return Ok(Some(format!(
                    "another git command holds {}",
                    checkout.git_dir.join("index.lock").display()
                )));
            }
            let mut overlap = self.overlap(&checkout, from, to)?;
            let saved = self.saved(&checkout, from, to, &overlap)?;
            overlap.retain(|path| saved.iter().all(|(other, _)| other != path));
            if !overlap.is_empty() {
                let names: Vec<_> = overlap.iter().map(|path| path.to_string_lossy()).collect();
                return Ok(Some(format!(
                    "your uncommitted files are in the way in {place}: {}",
                    text::some_of(&names, 20)
                )));
            }
        }
        Ok(None)
    }

    /// Compare-and-swap. `journal` is called just before anything changes.
    pub fn move_branch(&self, branch: &str, from: Oid, to: Oid, journal: impl FnOnce() -> Result<()>) -> Result<Moved> {
        let raced = || Ok::<_, anyhow::Error>(self.tip(branch)? != Some(from));
        if let Some(obstacle) = self.work_in_the_way(branch, from, to)? {
            return Ok(if raced()? { Moved::Raced } else { Moved::Obstructed(obstacle) });
        }
        journal()?;
        let lock = match RefLock::take(self, branch, from, to) {
            Ok(lock) => lock,
            Err(_) if raced()? => return Ok(Moved::Raced),
            Err(error) if error.to_string().contains("File exists") => return Ok(Moved::Obstructed(error.to_string())),
            Err(error) => return Err(error),
        };
        for checkout in self.checkouts()?.iter().filter(|checkout| checkout.is_on(branch)) {
            match self.move_checkout(checkout, from, to, false) {
                Ok(None) => {}
                Ok(Some(refusal)) => return Ok(Moved::Obstructed(refusal)),
                Err(error) if is_out_of_space(&error) => return Err(error),
                Err(error) => {
                    let place = checkout.dir.display();
                    return Ok(Moved::Unwritable(format!("the files in {place} cannot be updated: {error:#}")));
                }
            }
        }
        failpoint::hit("checkout-updated");
        lock.commit()?;
        Ok(Moved::Yes)
    }

    /// Undoes what git wrote or removed of a move before it failed.
    fn take_back(&self, checkout: &Checkout, from: Oid, to: Oid) -> Result<()> {
        let changing = self.changed_paths(from, to)?;
        let (as_new, edited) = (self.matching(checkout, to, &changing)?, checkout.edited()?);
        // What a sparse checkout leaves out is absent too, but not edited.
        let (present, mut absent): (Vec<_>, Vec<_>) =
            changing.into_iter().partition(|path| fs::symlink_metadata(checkout.dir.join(path)).is_ok());
        absent.retain(|path| edited.contains(path));
        self.write_paths(
            checkout,
            from,
            &present.into_iter().filter(|path| as_new.contains(path)).collect::<Vec<_>>(),
        )?;
        self.write_paths(checkout, from, &absent)
    }

    /// Settles a [`Self::move_branch`] that was journalled at `began` and then cut short.
    pub fn settle_move(&self, branch: &str, from: Oid, to: Oid, began: SystemTime) -> Result<()> {
        let holders: Vec<_> = self.checkouts()?.into_iter().filter(|checkout| checkout.is_on(branch)).collect();
        let indexes = holders.iter().map(|checkout| checkout.git_dir.join("index.lock"));
        clear_locks(indexes.chain(self.ref_locks(branch, &holders)), began)?;
        let Some(tip) = self.tip(branch)?.filter(|_| self.has_commit(to).unwrap_or(false)) else { return Ok(()) };
        if self.is_ancestor(to, tip)? {
            return Ok(());
        }
        let changing = self.changed_paths(from, to)?;
        let mut finish = false;
        for checkout in &holders {
            let (as_old, as_new) = (self.matching(checkout, from, &changing)?, self.matching(checkout, to, &changing)?);
            // A file that is older than the move was the user's, however equal it is to ours.
            let is_older = |path: &PathBuf| {
                fs::symlink_metadata(checkout.dir.join(path))
                    .and_then(|meta| meta.modified())
                    .is_ok_and(|at| at < began)
            };
            let written: Vec<PathBuf> = as_new.iter().filter(|path| !is_older(path)).cloned().collect();
            if written.is_empty() {
                continue;
            }
            let before = self.carried_into(from, to)?.map_or(Ok(tip), |copy| self.with_carried(tip, copy))?;
            let as_before = self.matching(checkout, before, &changing)?;
            // Git unlinks a file before it writes it, so a missing one is ours too.
            let is_ours = |path: &PathBuf| {
                [&as_old, &as_new, &as_before].iter().any(|same| same.contains(path))
                    || !checkout.dir.join(path).try_exists().unwrap_or(true)
            };
            finish = tip == from && changing.iter().all(is_ours);
            if finish {
                self.write_paths(checkout, to, &changing)?;
            } else {
                self.write_paths(checkout, before, &written)?;
            }
        }
        if finish { RefLock::take(self, branch, from, to)?.commit() } else { Ok(()) }
    }

    /// Those of `paths` that are in the checkout exactly as in `commit`.
    fn matching(&self, checkout: &Checkout, commit: Oid, paths: &[PathBuf]) -> Result<HashSet<PathBuf>> {
        let scratch = tempfile::tempdir()?;
        let git = || checkout.git().env("GIT_INDEX_FILE", scratch.path().join("index"));
        let is_there = |path: &&PathBuf| {
            files::is_plain_below(&checkout.dir, path)
                && fs::symlink_metadata(checkout.dir.join(path)).is_ok_and(|m| !m.is_dir())
        };
        git().args(["update-index", "--add", "-z", "--stdin"]).input_paths(paths.iter().filter(is_there)).run()?;
        let on_disk = self.entries(git().args(["write-tree"]).text()?.parse()?, paths)?;
        let sides = on_disk.into_iter().zip(self.entries(commit, paths)?);
        Ok(paths.iter().zip(sides).filter(|(_, (disk, wanted))| disk == wanted).map(|(path, _)| path.clone()).collect())
    }

    /// Makes `paths` in the checkout and its index what they are in `commit`.
    fn write_paths(&self, checkout: &Checkout, commit: Oid, paths: &[PathBuf]) -> Result<()> {
        let (present, absent): (Vec<_>, Vec<_>) =
            paths.iter().zip(self.entries(commit, paths)?).partition(|(_, e)| e.is_some());
        let absent: Vec<&PathBuf> = absent.into_iter().map(|(path, _)| path).collect();
        checkout
            .git()
            .args(["update-index", "--force-remove", "-z", "--stdin"])
            .input_paths(absent.iter().copied())
            .run()?;
        for path in
            absent.iter().filter(|path| files::is_plain_below(&checkout.dir, path) && !checkout.dir.join(path).is_dir())
        {
            files::remove_any(&checkout.dir.join(path))?;
        }
        if !present.is_empty() {
            let restore = ["checkout", "-q", &commit.to_string(), "--pathspec-from-file=-", "--pathspec-file-nul"];
            let git = checkout.git().env("GIT_LITERAL_PATHSPECS", "1").args(restore);
            git.input_paths(present.into_iter().map(|(path, _)| path)).run()?;
        }
        Ok(())
    }
}

/// Removes the locks that our git calls held when they were killed, known by when they were made.
fn clear_locks(locks: impl Iterator<Item = PathBuf>, began: SystemTime) -> Result<()> {
    // Our calls outlive a kill of the daemon alone, so give them time to end.
    let deadline = Instant::now() + Duration::from_secs(3);
    for lock in locks {
        while lock.exists() && Instant::now() < deadline {
            blocking(|| std::thread::sleep(Duration::from_millis(20)));
        }
        let made = fs::metadata(&lock).and_then(|meta| meta.modified()).ok();
        if made.and_then(|made| made.duration_since(began).ok()).is_some_and(|later| later < Duration::from_secs(10)) {
            files::remove_any(&lock)?;
        }
    }
    Ok(())
}

/// A prepared ref update. Nobody can commit to the branch meanwhile, and git lets go if we die.
struct RefLock(Option<Child>);

impl RefLock {
    fn take(repo: &Repo, branch: &str, from: Oid, to: Oid) -> Result<Self> {
        let git = repo.git().setting("core.filesRefLockTimeout=2000").setting("core.fsync=reference");
        let mut command = git.args(["update-ref", "-m", "ralphd: land", "--stdin"]).into_command();
        blocking(|| {
            let mut lock = Self(Some(command.spawn().context("cannot run git")?));
            if let Some(Child { stdin: Some(stdin), stdout: Some(stdout), .. }) = &mut lock.0 {
                stdin.write_all(format!("start\nupdate {} {to} {from}\nprepare\n", branch_ref(branch)).as_bytes())?;
                if BufReader::new(stdout).lines().map_while(Result::ok).any(|line| line == "prepare: ok") {
                    return Ok(lock);
                }
            }
            lock.end("")?;
            bail!("git update-ref did not lock {branch}")
        })
    }

    fn commit(mut self) -> Result<()> {
        self.end("commit\n")
    }

    fn end(&mut self, last_words: &str) -> Result<()> {
        let Some(mut child) = self.0.take() else { return Ok(()) };
        child.stdin.take().map(|mut stdin| stdin.write_all(last_words.as_bytes())).transpose()?;
        succeeded("update-ref", blocking(|| child.wait_with_output())?).map(drop)
    }
}

impl Drop for RefLock {
    fn drop(&mut self) {
        // End of input aborts the update.
        let _ = self.end("");
    }
}
