//! Imports the settings of ralphi, another agent loop.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::config::Tool;
use crate::error::Problem;
use crate::patterns::Patterns;
use crate::{files, text};

pub const FILE: &str = ".ralphi/config.yaml";

/// Commands with these names are not checks: they never end, or they test nothing.
const NOT_CHECKS: [&str; 4] = ["dev", "start", "serve", "watch"];

#[derive(Default)]
pub struct Import {
    pub commands: Vec<String>,
    pub tool: Option<Tool>,
    /// The keys of `[loop]`.
    pub settings: Vec<(&'static str, toml::Value)>,
    pub warnings: Vec<String>,
}

pub fn import(root: &Path) -> Result<Option<Import>> {
    let bytes = files::if_exists(fs::read(root.join(FILE))).with_context(|| format!("cannot read {FILE}"))?;
    let Some(bytes) = bytes else { return Ok(None) };
    let hint = "fix it, or rename it to start without it";
    let config: Value = serde_saphyr::from_str(&text::decode(&bytes).text)
        .map_err(|error| Problem::new(format!("{FILE} cannot be imported"), format!("{hint}\n{error}")))?;
    if !config.is_object() && !config.is_null() {
        bail!(Problem::new(format!("{FILE} cannot be imported, because it has no settings"), hint));
    }
    let mut import = Import::default();
    for (key, value) in flatten(&config).into_iter().filter(|(_, value)| !value.is_null()) {
        match translate(&key, value) {
            Some(Translation::LoopSetting(key, value)) => import.settings.push((key, value)),
            Some(Translation::Tool(tool)) => import.tool = Some(tool),
            Some(Translation::Checks(commands)) => import.commands.extend(commands),
            Some(Translation::NotNeeded) => {}
            None => import.warnings.push(format!("{FILE}: `{key}: {value}` is not imported")),
        }
    }
    if root.join(".ralphi/prd.json").exists() {
        import.warnings.push(
            "ralphi's PRD is not queued; to queue it with the notes in progress.txt, run `ralphd add .ralphi/prd.json`"
                .to_owned(),
        );
    }
    Ok(Some(import))
}

/// Each setting under its dotted key, in the file's order.
fn flatten(config: &Value) -> Vec<(String, &Value)> {
    let mut settings = Vec::new();
    for (key, value) in config.as_object().into_iter().flatten() {
        match value.as_object() {
            Some(table) => settings.extend(table.iter().map(|(name, value)| (format!("{key}.{name}"), value))),
            None => settings.push((key.clone(), value)),
        }
    }
    settings
}

/// A list of strings, or a single string.
fn strings(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().map(|item| item.as_str().map(str::to_owned)).collect()
}

/// A whole number, which may be in quotes. A negative number counts as 0.
fn count(value: &Value) -> Option<i64> {
    let number = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok())?;
    u32::try_from(number.max(0)).ok().map(i64::from)
}

/// What one of ralphi's settings becomes.
enum Translation {
    LoopSetting(&'static str, toml::Value),
    Tool(Tool),
    Checks(Vec<String>),
    NotNeeded,
}

/// `None` if ralphd has no such setting, or the value is not valid.
fn translate(key: &str, value: &Value) -> Option<Translation> {
    use Translation::{LoopSetting, NotNeeded};

    let (table, name) = key.split_once('.').unwrap_or((key, ""));
    if table == "commands" && !NOT_CHECKS.contains(&name) {
        let mut commands = strings(value)?;
        commands.retain(|command| !command.trim().is_empty());
        return Some(Translation::Checks(commands));
    }
    // `project` only describes what the agent can see for itself.
    if table == "project" {
        return Some(NotNeeded);
    }
    Some(match key {
        "rules" => LoopSetting("rules", strings(value)?.into()),
        "loop.guidance" => LoopSetting("guidance", value.as_str()?.into()),
        "loop.reviewPasses" => LoopSetting("review_passes", count(value)?.into()),
        "loop.reflectEvery" if count(value)? == 0 => NotNeeded,
        "loop.reflectEvery" => LoopSetting("reflect_every", count(value)?.into()),
        "loop.reflectInstructions" => LoopSetting("reflect_instructions", value.as_str()?.into()),
        // YAML reads `off` without quotes as false.
        "loop.trajectoryGuard" if *value == false => NotNeeded,
        "loop.trajectoryGuard" => {
            let guards = ["off", "warn_on_drift", "require_corrective_plan"];
            LoopSetting("trajectory_guard", guards.into_iter().find(|guard| value == guard)?.into())
        }
        "boundaries.never_touch" => {
            let patterns = strings(value).filter(|patterns| Patterns::new(patterns).is_ok())?;
            LoopSetting("never_touch", patterns.into())
        }
        "engine" => Translation::Tool(value.as_str()?.parse().ok().filter(|tool: &Tool| !tool.needs_command())?),
        _ => return None,
    })
}
