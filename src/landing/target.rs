//! The branch that work lands on. It is a local branch, or a remote's branch that the local one follows.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, MergeMode};
use crate::error::{Problem, Unavailable};
use crate::git::durability::{SyncedObjects, has_outlived_gc, wait_for_gc};
use crate::git::remote::{self, Pushed, tracking_ref};
use crate::git::{BranchMove, Moved, Oid, Repo, branch_ref};
use crate::json_file::{read_json, write_json};
use crate::state::Store;
use crate::sync::{blocking, lock};
use crate::text::digest;
use crate::{failpoint, files};

/// How long a shutdown waits for a call to the remote.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

pub struct Target {
    pub name: String,
    /// The remote that work is pushed to. If there is one, its tip is the tip of the target.
    pub remote: Option<String>,
    /// When this is cancelled, calls to a remote that does not answer are given up.
    pub shutdown: CancellationToken,
    repo: Repo,
    journal: PathBuf,
    /// Held during each call to the remote, because two fetches cannot update the tracking ref at once.
    network: Mutex<()>,
    /// Held during each move of the local branch.
    synced: std::sync::Mutex<SyncedObjects>,
}

pub enum Landing {
    /// `remark` says why the local branch did not follow the remote's, or a checkout did not follow the branch.
    Landed { remark: Option<String> },
    /// The target is no longer the commit that was tested on.
    Raced,
    /// The user's work or another git command keeps the local branch at `from`.
    Obstructed { reason: String, from: Oid },
    /// The files of a checkout could not be written.
    Unwritable(String),
    /// The remote rejected the push, for a reason other than a race.
    Refused(String),
}

/// The journal's content: a move of the local branch that has begun and not ended.
#[derive(Serialize, Deserialize)]
struct PendingMove {
    branch: String,
    from: Oid,
    to: Oid,
}

impl Target {
    pub fn find(repo: &Repo, store: &Store, config: &Config) -> Result<Self> {
        let name = find_branch(repo, config)?;
        let remote = find_remote(repo, config, &name)?;
        Ok(Self {
            name,
            remote,
            shutdown: CancellationToken::new(),
            repo: repo.clone(),
            journal: store.file("landing.json"),
            network: Mutex::new(()),
            synced: std::sync::Mutex::default(),
        })
    }

    pub fn local_tip(&self) -> Result<Oid> {
        let Some(tip) = self.repo.tip(&self.name)? else {
            bail!(Unavailable::new(format!("the target branch {} no longer exists", self.name)));
        };
        Ok(tip)
    }

    /// The tip, as far as it is known without the network.
    pub fn known_tip(&self) -> Result<Oid> {
        if let Some(remote) = &self.remote
            && let Some(tip) = self.repo.resolve(&tracking_ref(remote, &self.name))?
        {
            return Ok(tip);
        }
        self.local_tip()
    }

    /// Makes one call to the remote. The call must be safe to repeat, because a shutdown may interrupt it.
    pub async fn over_network<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let locked_call = async {
            let _guard = self.network.lock().await;
            call.await
        };
        let shutdown_deadline = async {
            self.shutdown.cancelled().await;
            tokio::time::sleep(SHUTDOWN_GRACE).await;
        };
        tokio::select! {
            result = locked_call => result,
            () = shutdown_deadline => Err(Unavailable::new("ralphd is stopping").into()),
        }
    }

    /// The current tip. If there is a remote, it is fetched.
    pub async fn tip(&self) -> Result<Oid> {
        self.fetch_branch(&self.name).await?.map_or_else(|| self.local_tip(), Ok)
    }

    /// The tip of `branch` on the remote, if there is a remote and it has that branch.
    pub async fn fetch_branch(&self, branch: &str) -> Result<Option<Oid>> {
        let Some(remote) = &self.remote else { return Ok(None) };
        let fetched = self.over_network(remote::fetch(&self.repo, remote, branch)).await;
        fetched.map_err(|error| Unavailable::new(format!("cannot fetch from {remote}: {error:#}")).into())
    }

    /// Moves the target from `base` to `commit`, if it is still at `base`.
    pub async fn land(&self, base: Oid, commit: Oid) -> Result<Landing> {
        let Some(remote) = &self.remote else {
            return Ok(match self.move_local(base, commit)? {
                Moved::Yes { remark } => Landing::Landed { remark },
                Moved::Raced => Landing::Raced,
                Moved::Obstructed(reason) => Landing::Obstructed { reason, from: base },
                Moved::Unwritable(reason) => Landing::Unwritable(reason),
            });
        };
        // If someone has reset the remote's branch to an older commit, the push would succeed and undo that.
        if self.tip().await? != base {
            return Ok(Landing::Raced);
        }
        let obstacle = blocking(|| {
            let _guard = lock(&self.synced);
            self.obstacle_before(commit)
        });
        if let Some(reason) = obstacle? {
            return Ok(Landing::Obstructed { reason, from: self.local_tip()? });
        }
        if let Pushed::Refused(reason) = self.push(commit, &branch_ref(&self.name)).await? {
            return Ok(if self.tip().await? == base { Landing::Refused(reason) } else { Landing::Raced });
        }
        failpoint::hit("pushed");
        let _guard = self.network.lock().await;
        self.repo.set_ref(&tracking_ref(remote, &self.name), commit)?;
        Ok(Landing::Landed { remark: self.follow(commit)? })
    }

    pub async fn push(&self, commit: Oid, reference: &str) -> Result<Pushed> {
        let remote = self.remote.as_ref().context("there is no remote to push to")?;
        self.over_network(remote::push(&self.repo, remote, commit, reference)).await
    }

    /// Moves the local branch forward to `commit`. If it or a checkout stays behind, returns a message that says why.
    pub fn follow(&self, commit: Oid) -> Result<Option<String>> {
        let local = self.local_tip()?;
        if self.repo.is_ancestor(commit, local)? {
            return Ok(None);
        }
        let reason = if self.repo.is_ancestor(local, commit)? {
            match self.move_local(local, commit)? {
                Moved::Yes { remark } => return Ok(remark),
                Moved::Raced => "it changed during the update".to_owned(),
                Moved::Obstructed(reason) | Moved::Unwritable(reason) => reason,
            }
        } else {
            "it has commits that are not pushed".to_owned()
        };
        Ok(Some(format!("your local {} was not updated, because {reason}; pull when you are ready", self.name)))
    }

    /// Whether nothing keeps the local branch from moving forward to `commit`. This does not wait for a landing.
    pub fn is_way_clear(&self, commit: Oid) -> Result<bool> {
        let Ok(_guard) = self.synced.try_lock() else { return Ok(false) };
        Ok(self.obstacle_before(commit)?.is_none())
    }

    /// Why the local branch cannot move forward to `commit`. The caller holds `synced`.
    fn obstacle_before(&self, commit: Oid) -> Result<Option<String>> {
        // The files of an interrupted move would look like the user's edits.
        if let Some(obstacle) = self.recover_locked()? {
            return Ok(Some(obstacle));
        }
        let from = self.local_tip()?;
        if self.repo.is_ancestor(from, commit)? { self.local_move(from, commit).obstacle() } else { Ok(None) }
    }

    fn local_move(&self, from: Oid, to: Oid) -> BranchMove<'_> {
        BranchMove { repo: &self.repo, branch: &self.name, from, to }
    }

    /// Moves the local branch and the user's files. After an error the journal stays, for [`Self::recover`].
    fn move_local(&self, from: Oid, to: Oid) -> Result<Moved> {
        blocking(|| {
            let mut synced = lock(&self.synced);
            if let Some(obstacle) = self.recover_locked()? {
                return Ok(Moved::Obstructed(obstacle));
            }
            wait_for_gc(&self.repo);
            let is_whole = synced.sync(&self.repo, to)?;
            if !is_whole {
                // No ref named the commit, so the user's `git gc` has pruned it. Another gate makes it again.
                return Ok(Moved::Raced);
            }
            // Without this ref, a gc that starts during the move could still prune the commit. A daemon in another
            // worktree of the repository has a ref of its own.
            let landing_ref =
                format!("refs/ralphd/landing-{}", digest([self.repo.root().as_os_str().as_encoded_bytes()]));
            self.repo.unlock_ref(&landing_ref)?;
            self.repo.set_ref(&landing_ref, to)?;
            let moved = self.move_if_whole(from, to);
            // A ref that stays does no harm, and the next landing replaces it.
            let _ = self.repo.delete_ref(&landing_ref, to);
            moved
        })
    }

    fn move_if_whole(&self, from: Oid, to: Oid) -> Result<Moved> {
        if !has_outlived_gc(&self.repo, to, from)? {
            return Ok(Moved::Raced);
        }
        let moved = self.local_move(from, to).apply(|| {
            write_json(&self.journal, &PendingMove { branch: self.name.clone(), from, to })?;
            failpoint::hit("landing-journalled");
            Ok(())
        })?;
        if matches!(moved, Moved::Yes { .. }) {
            failpoint::hit("target-moved");
        }
        files::remove_any(&self.journal)?;
        Ok(moved)
    }

    /// Finishes or undoes a move that a crash or an error interrupted. If one of the user's git commands is in the
    /// way, this returns why, and the next move tries again.
    pub fn recover(&self) -> Result<Option<String>> {
        blocking(|| {
            let _guard = lock(&self.synced);
            self.recover_locked()
        })
    }

    fn recover_locked(&self) -> Result<Option<String>> {
        let Some(PendingMove { branch, from, to }) = read_json(&self.journal)? else { return Ok(None) };
        let began = fs::metadata(&self.journal)?.modified()?;
        let interrupted = BranchMove { repo: &self.repo, branch: &branch, from, to };
        // The user's git command may take a lock or move the branch meanwhile. So recovery gets three
        // attempts, and each one reads the state again.
        let attempt = || interrupted.recover(began);
        let recovered = attempt().or_else(|_| attempt()).or_else(|_| attempt());
        let obstacle = recovered.context("cannot finish an interrupted landing")?;
        if obstacle.is_none() {
            files::remove_any(&self.journal)?;
        }
        Ok(obstacle)
    }
}

/// The name of the target: `merge.target`, or else the branch that the user is on.
fn find_branch(repo: &Repo, config: &Config) -> Result<String> {
    let Some(name) = config.merge.target.clone().or_else(|| repo.current_branch()) else {
        bail!(Problem::new(
            "HEAD is detached, so there is no branch to land on",
            "check out a branch, or set merge.target"
        ));
    };
    if let Ok(Some(_)) = repo.tip(&name) {
        return Ok(name);
    }
    if config.merge.target.is_some() {
        bail!(Problem::new(
            format!("merge.target is `{name}`, but there is no such branch"),
            "create it, or change the setting",
        ));
    }
    bail!(Problem::new(format!("the branch {name} has no commit yet"), "make a first commit, then start ralphd"))
}

/// The remote to push to, if work is pushed: `merge.remote`, the upstream of `branch`, or `origin`.
fn find_remote(repo: &Repo, config: &Config, branch: &str) -> Result<Option<String>> {
    if !config.merge.push && config.merge.mode != MergeMode::Pr {
        return Ok(None);
    }
    let upstream = repo.setting(&format!("branch.{branch}.remote"))?.filter(|remote| remote != ".");
    let remote = config.merge.remote.clone().or(upstream).unwrap_or_else(|| "origin".to_owned());
    if repo.setting(&format!("remote.{remote}.url"))?.is_none() {
        bail!(Problem::new(
            format!("ralphd is set to push, but there is no remote `{remote}`"),
            "add it, or set merge.remote",
        ));
    }
    Ok(Some(remote))
}
