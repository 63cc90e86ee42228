//! Remembers that setup and all checks have passed in a sandbox, so that `ralphd doctor` can say so.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Store;
use crate::config::{CheckLevel, Config};
use crate::json_file::{read_json, write_json};
use crate::text;

const FILE: &str = "verified.json";

#[derive(Serialize, Deserialize)]
pub struct Verified {
    /// When they first passed with these settings.
    pub time: Timestamp,
    settings: String,
}

impl Verified {
    pub fn read(store: &Store) -> Option<Self> {
        read_json(&store.file(FILE)).ok()?
    }

    pub fn save(store: &Store, config: &Config) -> Result<()> {
        if Self::read(store).is_some_and(|earlier| earlier.holds_for(config)) {
            return Ok(());
        }
        write_json(&store.file(FILE), &Self { time: Timestamp::now(), settings: digest(config) })
    }

    pub fn holds_for(&self, config: &Config) -> bool {
        self.settings == digest(config)
    }
}

fn digest(config: &Config) -> String {
    let Config { runtime, env, container, setup, checks, network, services, .. } = config;
    let commands = checks.commands(CheckLevel::Gate, None);
    text::digest([
        serde_json::json!([runtime, env, container.image, setup.commands, commands, network, services]).to_string()
    ])
}
