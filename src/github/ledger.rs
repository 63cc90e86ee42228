//! Which issues have a PRD, and what each has been told, in `state/github/`.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::api::Address;
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;
use crate::queue::archive::Summary;
use crate::queue::{PrdId, State};
use crate::sync::blocking;
use crate::{failpoint, files};

/// One issue that has been taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub id: u64,
    pub number: u64,
    pub address: Address,
    pub slug: String,
    /// The markers of the comments that it has got.
    #[serde(default)]
    pub told: BTreeSet<String>,
    /// Kept here, since a pull request may outlast the archive.
    #[serde(default)]
    pub summary: Option<Summary>,
    /// Nothing is left to tell it.
    #[serde(default)]
    pub settled: bool,
}

impl Ticket {
    pub fn prd_id(&self) -> PrdId {
        PrdId { slug: self.slug.clone(), extension: "json".to_owned() }
    }
}

/// Only one process at a time holds this.
pub struct Ledger {
    /// As they were when it was opened.
    pub tickets: Vec<Ticket>,
    layout: Layout,
    _lock: File,
}

fn folder(layout: &Layout) -> PathBuf {
    layout.state().join("github")
}

impl Ledger {
    pub fn exists(layout: &Layout) -> bool {
        folder(layout).exists()
    }

    /// Waits for its turn, and finishes what a crash cut short.
    pub async fn open(layout: &Layout) -> Result<Self> {
        fs::create_dir_all(folder(layout))?;
        let lock = File::create(folder(layout).join("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let mut ledger = Self { tickets: Vec::new(), layout: layout.clone(), _lock: lock };
        blocking(|| -> Result<()> {
            for item in fs::read_dir(folder(layout))? {
                let path = item?.path();
                if path.extension().is_some_and(|extension| extension == "json") {
                    ledger.tickets.extend(read_json(&path)?);
                }
            }
            ledger.tickets.sort_by_key(|ticket| ticket.number);
            ledger.tickets.iter().filter(|ticket| !ticket.settled).try_for_each(|ticket| ledger.release(ticket))
        })?;
        Ok(ledger)
    }

    pub fn save(&self, ticket: &Ticket) -> Result<()> {
        blocking(|| write_json(&folder(&self.layout).join(format!("{}-{}.json", ticket.number, ticket.id)), ticket))
    }

    fn staged(&self, ticket: &Ticket) -> PathBuf {
        folder(&self.layout).join(format!("{}.prd", ticket.slug))
    }

    /// The PRD waits here until its ticket is saved, and then moves in one step. So whatever a crash
    /// leaves, it says whether the queue has had the PRD.
    pub fn enqueue(&self, ticket: &Ticket, prd: &[u8]) -> Result<()> {
        blocking(|| files::write_durably(&self.staged(ticket), prd))?;
        failpoint::hit("issue-staged");
        self.save(ticket)?;
        failpoint::hit("issue-recorded");
        self.release(ticket)?;
        failpoint::hit("issue-queued");
        Ok(())
    }

    fn release(&self, ticket: &Ticket) -> Result<()> {
        let ready = self.layout.ralph().join(ticket.prd_id().file_name(State::Ready, 1));
        if self.staged(ticket).exists() {
            files::rename_no_replace(&self.staged(ticket), &ready)?;
            File::open(self.layout.ralph())?.sync_all()?;
        }
        Ok(())
    }
}
