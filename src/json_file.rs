//! The JSON files in which ralphd keeps its own state.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::Problem;
use crate::files;

/// Returns `None` if the file does not exist.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes = files::if_exists(fs::read(path)).with_context(|| format!("cannot read {}", path.display()))?;
    let Some(bytes) = bytes else { return Ok(None) };
    let value = serde_json::from_slice(&bytes).with_context(|| {
        Problem::new(format!("{} is damaged", path.display()), "remove it (branches and PRDs are not affected)")
    })?;
    Ok(Some(value))
}

pub fn write_json<T: Serialize>(path: &Path, value: &T) -> Result<()> {
    let json = serde_json::to_string_pretty(value)? + "\n";
    files::write_durably(path, json.as_bytes()).with_context(|| format!("cannot write {}", path.display()))
}

/// Whether [`read_json`] read the file, but could not make sense of it.
pub fn is_damaged(error: &anyhow::Error) -> bool {
    error.is::<serde_json::Error>()
}
