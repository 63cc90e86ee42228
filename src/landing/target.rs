//! The branch that work lands on: here, or on a remote with the local branch following.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use crate::config::{Config, MergeMode};
use crate::error::Unavailable;
use crate::git::remote::{Pushed, tracking_ref};
use crate::git::{Moved, Oid, Repo, branch_ref};
use crate::state::Store;
use crate::sync::blocking;
use crate::{failpoint, files};

pub struct Target {
    pub name: String,
    /// Set where work goes to a remote, whose tip is then the one that counts.
    pub remote: Option<String>,
    /// Gives up on a remote that does not answer.
    pub shutdown: CancellationToken,
    repo: Repo,
    journal: PathBuf,
    /// Two fetches would fight over the tracking ref.
    network: Mutex<()>,
}

pub enum Landing {
    /// `remark` says why the local branch did not follow the remote's.
    Landed {
        remark: Option<String>,
    },
    /// The target is no longer the commit that was tested on.
    Raced,
    Obstructed {
        reason: String,
        from: Oid,
    },
    /// The files of a checkout could not be written.
    Unwritable(String),
    /// The remote said no, for a reason other than a race.
    Refused(String),
}

/// A move of the local branch that is under way.
#[derive(Serialize, Deserialize)]
struct Move {
    branch: String,
    from: Oid,
    to: Oid,
}

impl Target {
    pub fn find(repo: &Repo, store: &Store, config: &Config) -> Result<Self> {
        let Some(name) = config.merge.target.clone().or_else(|| repo.current_branch()) else {
            bail!("HEAD is detached, so there is no branch to land on; check one out, or set merge.target");
        };
        if repo.tip(&name).ok().flatten().is_none() {
            match config.merge.target {
                Some(_) => {
                    bail!("merge.target is `{name}`, but there is no such branch; create it, or correct the setting")
                }
                None => bail!("the branch {name} has no commit yet; make a first commit, then start ralphd"),
            }
        }
        let remote = (config.merge.push || config.merge.mode == MergeMode::Pr).then(|| {
            let upstream = || repo.setting(&format!("branch.{name}.remote")).filter(|remote| remote != ".");
            config.merge.remote.clone().or_else(upstream).unwrap_or_else(|| "origin".to_owned())
        });
        if let Some(remote) = remote.as_ref().filter(|remote| repo.setting(&format!("remote.{remote}.url")).is_none()) {
            bail!("work is to be pushed, but there is no remote `{remote}`; add it, or set merge.remote");
        }
        let (shutdown, journal) = (CancellationToken::new(), store.file("landing.json"));
        Ok(Self { name, remote, shutdown, repo: repo.clone(), journal, network: Mutex::new(()) })
    }

    pub fn local_tip(&self) -> Result<Oid> {
        Ok(self
            .repo
            .tip(&self.name)?
            .ok_or_else(|| Unavailable::new(format!("the target branch {} is gone", self.name)))?)
    }

    /// The tip as far as is known without the network.
    pub fn known_tip(&self) -> Result<Oid> {
        let tracked =
            self.remote.as_ref().map(|remote| self.repo.resolve(&tracking_ref(remote, &self.name))).transpose()?;
        tracked.flatten().map_or_else(|| self.local_tip(), Ok)
    }

    /// Makes one call to the remote. It can be repeated, so a shutdown waits only a moment for it.
    pub async fn over_network<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        let in_turn = async {
            let _turn = self.network.lock().await;
            call.await
        };
        let too_late = async {
            self.shutdown.cancelled().await;
            tokio::time::sleep(Duration::from_secs(2)).await;
        };
        tokio::select! {
            result = in_turn => result,
            () = too_late => Err(Unavailable::new("ralphd is stopping".to_owned()).into()),
        }
    }

    pub async fn tip(&self) -> Result<Oid> {
        let Some(remote) = &self.remote else { return self.local_tip() };
        let fetched = self.over_network(self.repo.fetch(remote, &self.name)).await;
        fetched
            .map_err(|error| Unavailable::new(format!("cannot fetch from {remote}: {error:#}")))?
            .map_or_else(|| self.local_tip(), Ok)
    }

    /// Moves the target from `base` to `commit`, if it is still at `base`.
    pub async fn land(&self, base: Oid, commit: Oid) -> Result<Landing> {
        let Some(remote) = &self.remote else {
            return Ok(match self.move_local(base, commit)? {
                Moved::Yes => Landing::Landed { remark: None },
                Moved::Raced => Landing::Raced,
                Moved::Obstructed(reason) => Landing::Obstructed { reason, from: base },
                Moved::Unwritable(reason) => Landing::Unwritable(reason),
            });
        };
        // The push alone would succeed on a branch that was set back, and undo that.
        if self.tip().await? != base {
            return Ok(Landing::Raced);
        }
        let from = self.local_tip()?;
        if self.repo.is_ancestor(from, commit)?
            && let Some(reason) = self.repo.obstacle(&self.name, from, commit)?
        {
            return Ok(Landing::Obstructed { reason, from });
        }
        if let Pushed::Refused(reason) = self.push(commit, &branch_ref(&self.name)).await? {
            return Ok(if self.tip().await? == base { Landing::Refused(reason) } else { Landing::Raced });
        }
        failpoint::hit("pushed");
        let _turn = self.network.lock().await;
        self.repo.set_ref(&tracking_ref(remote, &self.name), commit)?;
        Ok(Landing::Landed { remark: self.follow(commit)? })
    }

    pub async fn push(&self, commit: Oid, reference: &str) -> Result<Pushed> {
        let remote = self.remote.as_ref().context("there is no remote to push to")?;
        self.over_network(self.repo.push(remote, commit, reference)).await
    }

    /// Brings the local branch up to `commit`, or says why it stays behind.
    pub fn follow(&self, commit: Oid) -> Result<Option<String>> {
        let local = self.local_tip()?;
        let reason = if self.repo.is_ancestor(commit, local)? {
            return Ok(None);
        } else if !self.repo.is_ancestor(local, commit)? {
            "it has commits that are not pushed".to_owned()
        } else {
            match self.move_local(local, commit)? {
                Moved::Yes => return Ok(None),
                Moved::Raced => "it moved meanwhile".to_owned(),
                Moved::Obstructed(reason) | Moved::Unwritable(reason) => reason,
            }
        };
        Ok(Some(format!("your local {} was left behind, since {reason}; pull when it suits you", self.name)))
    }

    fn move_local(&self, from: Oid, to: Oid) -> Result<Moved> {
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
        blocking(|| {
            let _turn = crate::sync::lock(&ONE_AT_A_TIME);
            self.recover()?;
            let moved = self.repo.move_branch(&self.name, from, to, || {
                crate::json_file::write_json(&self.journal, &Move { branch: self.name.clone(), from, to })?;
                failpoint::hit("landing-journalled");
                Ok(())
            })?;
            if moved == Moved::Yes {
                failpoint::hit("target-moved");
            }
            files::remove_any(&self.journal)?;
            Ok(moved)
        })
    }

    /// Finishes or takes back a move that a crash or an error cut short.
    pub fn recover(&self) -> Result<()> {
        if let Some(Move { branch, from, to }) = crate::json_file::read_json(&self.journal)? {
            let began = fs::metadata(&self.journal)?.modified()?;
            // A person's git command may take a lock or move the branch meanwhile; each try looks afresh.
            let settle = || self.repo.settle_move(&branch, from, to, began);
            let settled = settle().or_else(|_| settle()).or_else(|_| settle());
            settled.context("cannot finish the landing that was cut short")?;
            files::remove_any(&self.journal)?;
        }
        Ok(())
    }
}
