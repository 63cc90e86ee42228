//! The settings that are fixed for a daemon's whole run. A command compares its own flags with them before it
//! hands a job to that daemon.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::config::{Config, Overrides, RuntimeKind, Tool};
use crate::json_file::{read_json, write_json};

const FILE: &str = "serving.json";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DaemonInfo {
    pub pid: i32,
    pub on_host: bool,
    pub pushes: bool,
    /// The flags `--tool` and `--model`, which decide the provider that a PRD needs.
    #[serde(skip_serializing_if = "Option::is_none")]
    tool: Option<Tool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
}

impl DaemonInfo {
    /// Saves the settings of this process.
    pub fn save(store: &Store, config: &Config, flags: &Overrides, pushes: bool) -> Result<()> {
        let info = Self {
            pid: std::process::id().cast_signed(),
            on_host: config.runtime == RuntimeKind::Host,
            pushes,
            tool: flags.tool,
            model: flags.model.clone(),
        };
        write_json(&store.file(FILE), &info)
    }

    pub fn is_saved(store: &Store) -> bool {
        store.file(FILE).exists()
    }

    /// The flags with which the running daemon, or else the last one, chose its agent.
    pub fn agent_flags(store: &Store) -> Overrides {
        let info: Self = read_json(&store.file(FILE)).ok().flatten().unwrap_or_default();
        Overrides { tool: info.tool, model: info.model, ..Overrides::default() }
    }

    /// Returns `None` until the daemon `pid` has saved its settings.
    pub fn of(store: &Store, pid: i32) -> Result<Option<Self>> {
        Ok(read_json::<Self>(&store.file(FILE))?.filter(|info| info.pid == pid))
    }
}
