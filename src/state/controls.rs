//! What the owner has told the running daemon.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::json_file::{read_json, write_json};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Orders {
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
    pub fn orders(&self) -> Result<Orders> {
        Ok(read_json(&self.control_folder().join("orders.json"))?.unwrap_or_default())
    }

    pub fn change_orders(&self, change: impl FnOnce(&mut Orders)) -> Result<()> {
        // Two commands at once must not undo each other's order.
        let turn = std::fs::File::open(self.control_folder())?;
        // Some network file systems cannot lock a folder, which only brings that small race back.
        let _ = turn.lock();
        let mut orders = self.orders()?;
        let before = orders.clone();
        change(&mut orders);
        if orders == before { Ok(()) } else { write_json(&self.control_folder().join("orders.json"), &orders) }
    }
}
