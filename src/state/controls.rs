//! What the owner has told the running daemon.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::json_file::{read_json, write_json};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Controls {
    /// Start no PRD and no agent. This outlasts a restart.
    pub paused: bool,
    /// Replaces `workers` until the daemon stops.
    pub workers: Option<usize>,
    /// Finish what runs, then stop.
    pub drain: bool,
    /// Raised to lift provider pauses and the hold on a red target.
    pub resumes: u64,
}

impl Store {
    pub fn controls(&self) -> Result<Controls> {
        Ok(read_json(&self.control_folder().join("orders.json"))?.unwrap_or_default())
    }

    pub fn change_controls(&self, change: impl FnOnce(&mut Controls)) -> Result<()> {
        // Two commands at once must not undo each other's order.
        let turn = std::fs::File::open(self.control_folder())?;
        // Some network file systems cannot lock a folder, which only brings that small race back.
        let _ = turn.lock();
        let mut controls = self.controls()?;
        let before = controls.clone();
        change(&mut controls);
        if controls == before { Ok(()) } else { write_json(&self.control_folder().join("orders.json"), &controls) }
    }
}
