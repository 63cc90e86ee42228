//! The JSON files in which ralphd keeps its own state.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::files;

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = files::if_exists(fs::read(path)).with_context(|| format!("cannot read {}", path.display()))?;
    bytes
        .map(|bytes| serde_json::from_slice(&bytes))
        .transpose()
        .with_context(|| format!("{} is damaged; remove it (branches and PRDs are not affected)", path.display()))
}

pub fn write_json<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    let json = serde_json::to_string_pretty(value)? + "\n";
    files::write_durably(path, json.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
}
