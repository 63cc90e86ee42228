//! Records in `state/github/` which issues have a PRD, and which comments each one has got.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::api::RepoAddress;
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;
use crate::queue::archive::Summary;
use crate::queue::{PrdId, State};
use crate::sync::blocking;
use crate::{failpoint, files};

/// An issue for which a PRD has been queued.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct IssueRecord {
    pub id: u64,
    pub number: u64,
    pub address: RepoAddress,
    pub slug: String,
    /// The markers of the comments that ralphd has posted on the issue.
    #[serde(default, rename = "told")]
    pub posted_markers: BTreeSet<String>,
    /// A copy of the archive's summary, because a pull request may stay open after the archive is deleted.
    #[serde(default)]
    pub summary: Option<Summary>,
    /// Whether there is nothing more to report on the issue.
    #[serde(default, rename = "settled")]
    pub is_finished: bool,
}

impl IssueRecord {
    pub fn prd_id(&self) -> PrdId {
        PrdId { slug: self.slug.clone(), extension: "json".to_owned() }
    }
}

/// All issue records. Only one process at a time can have the ledger open.
pub struct Ledger {
    /// The records as they were when the ledger was opened.
    pub records: Vec<IssueRecord>,
    layout: Layout,
    _lock: File,
}

fn ledger_dir(layout: &Layout) -> PathBuf {
    layout.state().join("github")
}

impl Ledger {
    pub fn exists(layout: &Layout) -> bool {
        ledger_dir(layout).exists()
    }

    /// Waits for the lock. Then it queues any PRD that a crash left staged.
    pub async fn open(layout: &Layout) -> Result<Self> {
        fs::create_dir_all(ledger_dir(layout))?;
        let lock = File::create(ledger_dir(layout).join("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(TryLockError::Error(error)) => return Err(error.into()),
            }
        }
        let mut ledger = Self { records: Vec::new(), layout: layout.clone(), _lock: lock };
        blocking(|| -> Result<()> {
            for item in fs::read_dir(ledger_dir(layout))? {
                let path = item?.path();
                if path.extension().is_some_and(|extension| extension == "json")
                    && let Some(record) = read_json(&path)?
                {
                    ledger.records.push(record);
                }
            }
            ledger.records.sort_by_key(|record| record.number);
            for record in ledger.records.iter().filter(|record| !record.is_finished) {
                ledger.move_to_queue(record)?;
            }
            Ok(())
        })?;
        Ok(ledger)
    }

    pub fn save(&self, record: &IssueRecord) -> Result<()> {
        let file = ledger_dir(&self.layout).join(format!("{}-{}.json", record.number, record.id));
        blocking(|| write_json(&file, record))
    }

    fn staged_file(&self, record: &IssueRecord) -> PathBuf {
        ledger_dir(&self.layout).join(format!("{}.prd", record.slug))
    }

    /// Queues the PRD exactly once. It is staged beside the records, the record is saved, and then one
    /// rename moves it to the queue. So after a crash, a record without a staged file means that the PRD
    /// was queued.
    pub fn enqueue(&self, record: &IssueRecord, prd: &[u8]) -> Result<()> {
        blocking(|| files::write_durably(&self.staged_file(record), prd))?;
        failpoint::hit("issue-staged");
        self.save(record)?;
        failpoint::hit("issue-recorded");
        self.move_to_queue(record)?;
        failpoint::hit("issue-queued");
        Ok(())
    }

    fn move_to_queue(&self, record: &IssueRecord) -> Result<()> {
        let ready = self.layout.ralph().join(record.prd_id().file_name(State::Ready, 1));
        if self.staged_file(record).exists() {
            files::rename_no_replace(&self.staged_file(record), &ready)?;
            File::open(self.layout.ralph())?.sync_all()?;
        }
        Ok(())
    }
}
