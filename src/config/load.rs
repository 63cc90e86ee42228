//! Loads the settings. The first of these that sets a value wins: a flag, the environment, the project's file,
//! the user's file, the default.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;
use toml::de::{DeTable, Deserializer};
use toml::{Table, Value};

use super::ChecksConfig;
use super::agents::switch_tool;
use super::validate::{self, InvalidSetting};
use super::{Config, RuntimeKind, Span, Tool, explain, normalize};
use crate::error::Problem;
use crate::{files, text};

/// The settings that command-line flags give.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub workers: Option<usize>,
    pub poll: Option<Span>,
    pub tool: Option<Tool>,
    pub model: Option<String>,
    pub no_docker: bool,
    pub push: bool,
    pub max_retries: Option<usize>,
    pub max_iterations: Option<u32>,
    pub notify: bool,
}

pub fn user_config_path() -> Option<PathBuf> {
    let xdg = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = xdg.or_else(|| Some(env::home_dir()?.join(".config")))?;
    Some(folder.join("ralphd/config.toml"))
}

/// An error starts with the file, the key or the variable that is at fault.
pub fn load(project_file: &Path, flags: &Overrides) -> Result<Config, Problem> {
    load_from(project_file, &read(project_file)?, flags)
}

/// Like [`load`], with `bytes` as the content of the project's file.
pub fn load_from(project_file: &Path, bytes: &[u8], flags: &Overrides) -> Result<Config, Problem> {
    let mut merged = Table::new();
    if let Some(path) = user_config_path() {
        overlay(&mut merged, parse_layer(&path, &read(&path)?)?);
    }
    let project = parse_layer(project_file, bytes)?;
    if let Some(tool) = project.get("agent").and_then(|agent| agent.get("tool")?.as_str()?.parse().ok()) {
        switch_tool(&mut merged, tool);
    }
    overlay(&mut merged, project);
    let tool_in_variable = variable("RALPH_AGENT").map(|name| name.parse::<Tool>()).transpose();
    let tool_in_variable = tool_in_variable.map_err(|problem| problem.with_context("RALPH_AGENT"))?;
    if let Some(tool) = flags.tool.or(tool_in_variable) {
        switch_tool(&mut merged, tool);
    }
    let mut config: Config = merged.try_into().map_err(|error| file_problem(project_file, error))?;
    apply_environment(&mut config, tool_in_variable);
    apply_flags(&mut config, flags);
    validate::check_values(&config)
        .and_then(|()| validate::check_combination(&config))
        .map_err(|invalid| invalid.problem.with_context(invalid.key))?;
    Ok(config)
}

/// The settings in the project's file and the user's that are valid, but probably not what was meant.
pub fn slips(project_file: &Path) -> Vec<Problem> {
    let files = user_config_path().into_iter().chain([project_file.to_owned()]);
    files.filter_map(|path| iteration_slip(&path)).collect()
}

/// `limits.iteration = 20` means 20 seconds, and is one letter away from `limits.iterations`.
fn iteration_slip(path: &Path) -> Option<Problem> {
    const MIN_LIKELY_SECONDS: u32 = 600;
    let layer = parse_layer(path, &read(path).ok()?).ok()?;
    let written = layer.get("limits")?.get("iteration")?.to_string();
    let number = written.trim_matches(['"', '\'']).parse::<u32>().ok().filter(|number| *number < MIN_LIKELY_SECONDS)?;
    let cause = format!("limits.iteration = {number} stops every agent run after {number} seconds");
    let hint =
        format!("for a number of runs, write `iterations = {number}`; for a time, add a unit, like \"{number}m\"");
    Some(Problem::new(cause, hint).with_context(path.display()))
}

/// The bytes of a config file. A file that does not exist is empty.
pub fn read(path: &Path) -> Result<Vec<u8>, Problem> {
    Ok(files::if_exists(fs::read(path)).map_err(|error| file_problem(path, error))?.unwrap_or_default())
}

/// The checks that one version of the config file names. A version that cannot be read names none.
pub fn checks_in(bytes: &[u8]) -> ChecksConfig {
    settings_in(bytes).checks
}

/// The same for `loop.never_touch`.
pub fn never_touch_in(bytes: &[u8]) -> Vec<String> {
    settings_in(bytes).r#loop.never_touch
}

pub(super) fn settings_in(bytes: &[u8]) -> Config {
    parse_layer(Path::new(""), bytes).ok().and_then(|layer| layer.try_into().ok()).unwrap_or_default()
}

/// Parses one file, and checks it alone so that an error can name its line.
fn parse_layer(path: &Path, bytes: &[u8]) -> Result<Table, Problem> {
    let decoded = text::decode(bytes);
    if decoded.is_damaged {
        return Err(Problem::new("this is not UTF-8 text", "save it as UTF-8").with_context(path.display()));
    }
    let source = &*decoded.text;
    let toml_problem = |error: toml::de::Error| {
        let offset = error.span().map(|span| span.start);
        explain::error(&error, source).with_context(location(path, source, offset))
    };
    let mut document = DeTable::parse(source).map_err(toml_problem)?;
    normalize::document(document.get_mut(), source);
    let config = Config::deserialize(Deserializer::from(document.clone())).map_err(toml_problem)?;
    if let Err(InvalidSetting { key, mut problem }) = validate::check_values(&config) {
        problem.cause = format!("{key} {}", problem.cause);
        return Err(problem.with_context(location(path, source, offset_of(document.get_ref(), &key))));
    }
    Table::deserialize(Deserializer::from(document)).map_err(toml_problem)
}

fn file_problem(path: &Path, error: impl Display) -> Problem {
    Problem::without_hint(error.to_string()).with_context(path.display())
}

/// `path:line:column`, or the path alone if the offset is unknown.
fn location(path: &Path, source: &str, offset: Option<usize>) -> String {
    match offset.and_then(|offset| source.get(..offset)) {
        Some(before) => {
            let (line, column) = text::position_after(before);
            format!("{}:{line}:{column}", path.display())
        }
        None => path.display().to_string(),
    }
}

fn offset_of(table: &DeTable, dotted_key: &str) -> Option<usize> {
    match dotted_key.split_once('.') {
        Some((first, rest)) => offset_of(table.get(first)?.get_ref().as_table()?, rest),
        None => Some(table.get(dotted_key)?.span().start),
    }
}

fn overlay(base: &mut Table, layer: Table) {
    for (key, value) in layer {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => overlay(below, above),
            (_, value) => {
                base.insert(key, value);
            }
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// `RALPH_MODEL` belongs to the tool in `RALPH_AGENT`, if that names one.
fn apply_environment(config: &mut Config, tool_in_variable: Option<Tool>) {
    if let Some(model) = variable("RALPH_MODEL")
        && tool_in_variable.is_none_or(|tool| tool == config.agent.tool)
    {
        config.is_model_from_variable = true;
        config.agent.model = Some(model);
        config.agent.models.clear();
    }
    if let Some(image) = variable("RALPH_IMAGE") {
        config.container.image = image;
        config.kubernetes.image = None;
    }
}

fn apply_flags(config: &mut Config, flags: &Overrides) {
    config.workers = flags.workers.unwrap_or(config.workers);
    config.poll = flags.poll.unwrap_or(config.poll);
    config.limits.iterations = flags.max_iterations.or(config.limits.iterations);
    config.merge.push |= flags.push;
    config.notify.desktop |= flags.notify;
    if flags.no_docker {
        config.runtime = RuntimeKind::Host;
    }
    if let Some(model) = &flags.model {
        config.agent.model = Some(model.clone());
        config.forced_model = Some(model.clone());
    }
    if let Some(retries) = flags.max_retries {
        let delays = &mut config.limits.retry_delays;
        delays.resize(retries, delays.last().copied().unwrap_or(Span::secs(5)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_keeps_its_cause_and_its_hint_apart() {
        let path = PathBuf::from("config.toml");
        let cases: [(&[u8], &str, Option<&str>); 5] = [
            (b"\nworkrs = 1", ":2:1: unknown key `workrs`", Some("did you mean `workers`?")),
            (b"poll = 'a; b'", ":1:8: `a; b` is not a duration", Some(r#"write it like "30s", "15m" or "2h""#)),
            (
                b"container.memory = 5",
                r#":1:20: container.memory must be at least "6m""#,
                Some("a number without a unit means bytes"),
            ),
            (b"poll = 0", ":1:8: poll must be more than 0", None),
            (b"# caf\xe9", ": this is not UTF-8 text", Some("save it as UTF-8")),
        ];
        for (content, cause, hint) in cases {
            let problem = Problem::from_error(&parse_layer(&path, content).unwrap_err().into());
            assert_eq!(problem.cause, format!("{}{cause}", path.display()));
            assert_eq!(problem.hint.as_deref(), hint);
        }
    }
}
