//! What is fixed for a daemon's whole run, so that a command can tell whether its flags would hold there.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::config::{Config, RuntimeKind};
use crate::json_file::{read_json, write_json};

const FILE: &str = "serving.json";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct DaemonInfo {
    pub pid: i32,
    pub on_host: bool,
    pub pushes: bool,
}

impl DaemonInfo {
    pub fn announce(store: &Store, config: &Config, pushes: bool) -> Result<()> {
        let on_host = config.runtime == RuntimeKind::Host;
        write_json(&store.file(FILE), &Self { pid: std::process::id().cast_signed(), on_host, pushes })
    }

    /// `None` until the daemon `pid` has written it.
    pub fn of(store: &Store, pid: i32) -> Result<Option<Self>> {
        Ok(read_json::<Self>(&store.file(FILE))?.filter(|serving| serving.pid == pid))
    }
}
