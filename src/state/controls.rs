//! The flags through which commands such as `pause` and `scale` control the daemon.

use std::fs::File;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::json_file::{read_json, write_json};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// Start no PRD and no agent. This stays set across a restart.
    pub paused: bool,
    /// Replaces `workers` until the daemon stops.
    pub workers: Option<usize>,
    /// Finish the running PRDs, then stop.
    pub drain: bool,
    /// A counter. Each change to it lifts the provider pauses and the hold on a red target.
    pub resumes: u64,
}

impl Store {
    fn controls_file(&self) -> PathBuf {
        self.control_folder().join("orders.json")
    }

    pub fn controls(&self) -> Result<Controls> {
        Ok(read_json(&self.controls_file())?.unwrap_or_default())
    }

    /// Applies `change` and saves the result. Returns the controls as they were before.
    pub fn change_controls(&self, change: impl FnOnce(&mut Controls)) -> Result<Controls> {
        // The lock keeps two commands at once from undoing each other's change.
        let folder = File::open(self.control_folder())?;
        // Some network file systems cannot lock a folder. There, that small race remains.
        let _ = folder.lock();
        let before = self.controls()?;
        let mut after = before.clone();
        change(&mut after);
        if after != before {
            write_json(&self.controls_file(), &after)?;
        }
        Ok(before)
    }
}
