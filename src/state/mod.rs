//! What a restart needs, in `.ralph/state/`.

mod adjustments;
mod check_cache;
mod controls;
mod daemon_info;
mod feedback;
mod guard;
pub(crate) mod pauses;
mod record;
pub(crate) mod spend;
mod steering;
mod verified;

use std::fs;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

pub(crate) use adjustments::{Adjustment, Adjustments};
use anyhow::{Result, bail};
pub(crate) use check_cache::CheckCache;
pub(crate) use controls::Controls;
pub(crate) use daemon_info::DaemonInfo;
pub(crate) use feedback::Feedback;
pub(crate) use guard::{APPROVED, Approver, GuardAttempt, GuardState, TestTrial};
pub(crate) use record::{Attempt, BlockCause, BranchTips, ExitState, OpenRun, Record, Reopened};
pub(crate) use steering::{Question, SteeringState};
pub(crate) use verified::Verified;

use crate::error::Problem;
use crate::files;
use crate::json_file::{read_json, write_json};
use crate::layout::Layout;
use crate::queue::PrdId;

/// The format of everything in `state/`. Raise it together with a migration in [`Store::prepare`].
pub const VERSION: u32 = 1;

#[derive(Clone, Debug)]
pub(crate) struct Store {
    folder: PathBuf,
}

impl Store {
    pub fn new(layout: &Layout) -> Self {
        Self { folder: layout.state() }
    }

    /// Creates the folder, which only its owner may read. Refuses a folder that a later release wrote.
    pub fn prepare(&self) -> Result<()> {
        fs::create_dir_all(&self.folder)?;
        fs::set_permissions(&self.folder, fs::Permissions::from_mode(0o700))?;
        let file = self.folder.join("version");
        match read_json::<u32>(&file)? {
            Some(found) if found > VERSION => {
                let cause = format!(
                    "{} has format {found}, but this version of ralphd reads only formats up to {VERSION}",
                    self.folder.display()
                );
                bail!(Problem::new(cause, "upgrade ralphd"));
            }
            Some(_) => {}
            None => write_json(&file, &VERSION)?,
        }
        Ok(fs::create_dir_all(self.control_folder())?)
    }

    /// Prepares the folder again if it was deleted, for example by `git clean -x`. Returns whether it had to.
    pub fn restore(&self) -> Result<bool> {
        let is_private = fs::metadata(&self.folder).is_ok_and(|metadata| metadata.permissions().mode() & 0o077 == 0);
        if is_private && self.control_folder().is_dir() {
            return Ok(false);
        }
        self.prepare()?;
        Ok(true)
    }

    /// A file of that name in `state/`.
    pub fn file(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// The folder of the [`Controls`], which the daemon watches.
    pub fn control_folder(&self) -> PathBuf {
        self.folder.join("control")
    }

    fn records_folder(&self) -> PathBuf {
        self.folder.join("jobs")
    }

    fn record_file(&self, id: &PrdId) -> PathBuf {
        self.records_folder().join(format!("{}.{}", id.slug, id.extension))
    }

    pub fn record(&self, id: &PrdId) -> Result<Option<Record>> {
        read_json(&self.record_file(id))
    }

    /// Renames a record that is damaged, so that its PRD can go on with a new one. Returns its new path.
    pub fn set_aside(&self, id: &PrdId) -> io::Result<PathBuf> {
        let kept = self.folder.join(format!("{}.{}.damaged", id.slug, id.extension));
        fs::rename(self.record_file(id), &kept)?;
        Ok(kept)
    }

    /// Every record, or why it cannot be read.
    pub fn records(&self) -> Result<Vec<Result<Record>>> {
        let mut records = Vec::new();
        for item in files::if_exists(fs::read_dir(self.records_folder()))?.into_iter().flatten() {
            let item = item?;
            if item.file_name().to_string_lossy().starts_with(files::TEMPORARY_PREFIX) {
                continue;
            }
            if let Some(record) = read_json(&item.path()).transpose() {
                records.push(record);
            }
        }
        Ok(records)
    }

    pub fn save(&self, record: &Record) -> Result<()> {
        self.restore()?;
        write_json(&self.record_file(&record.id), record)
    }

    pub fn forget(&self, id: &PrdId) -> io::Result<()> {
        files::remove_any(&self.record_file(id))
    }

    fn note_file(&self, id: &PrdId) -> PathBuf {
        self.folder.join("notes").join(&id.slug).with_added_extension("txt")
    }

    /// Saves the user's note for the next agents on this PRD.
    pub fn save_note(&self, id: &PrdId, note: &str) -> io::Result<()> {
        files::write_durably(&self.note_file(id), note.as_bytes())
    }

    pub fn note(&self, id: &PrdId) -> Option<String> {
        fs::read_to_string(self.note_file(id)).ok()
    }

    pub fn remove_note(&self, id: &PrdId) -> io::Result<()> {
        files::remove_any(&self.note_file(id))
    }
}
