//! A first `config.toml`, with comments that say what to change.

use anyhow::Result;
use toml::Value;

use super::InitOptions;
use super::recipe::{Recipe, Service, SetupStep, Sourced};
use crate::text::one_line;

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn string_array<T: AsRef<str>>(items: &[T]) -> String {
    format!("[{}]", items.iter().map(|item| quoted(item.as_ref())).collect::<Vec<_>>().join(", "))
}

/// A TOML array of items that are already TOML, each below a comment that names its source.
fn commented_array<'a>(items: impl Iterator<Item = (String, &'a str)>) -> String {
    let lines: String = items.map(|(item, source)| format!("  # From {}.\n  {item},\n", one_line(source))).collect();
    if lines.is_empty() { "[]".to_owned() } else { format!("[\n{lines}]") }
}

fn check_array(checks: &[Sourced]) -> String {
    commented_array(checks.iter().map(|check| (quoted(&check.value), check.source.as_str())))
}

fn setup_table(step: &SetupStep) -> (String, &str) {
    (
        format!("{{ run = {}, inputs = {} }}", quoted(&step.command.value), string_array(&step.inputs)),
        &step.command.source,
    )
}

fn env_table(recipe: &Recipe) -> String {
    let line = |(name, variable): (&String, &Sourced)| {
        format!("# From {}.\n{name} = {}\n", one_line(&variable.source), quoted(&variable.value))
    };
    if recipe.env.is_empty() { "# TZ = \"UTC\"\n".to_owned() } else { recipe.env.iter().map(line).collect() }
}

fn optional_checks(checks: &[Sourced]) -> String {
    let lines = |check: &Sourced| {
        format!("\n# Not included: {}.\n#   {},", one_line(&check.source), one_line(&quoted(&check.value)))
    };
    checks.iter().map(lines).collect()
}

fn own_image(image: &Sourced) -> String {
    format!("\n# To use the image of {} instead:\n# image = {}", image.source, one_line(&quoted(&image.value)))
}

fn service_table((name, service): (&String, &Service)) -> String {
    let mut text = format!(
        "# From {}. Each worker gets its own, on localhost.\n[services.{name}]\nimage = {}\n",
        one_line(&service.source),
        quoted(&service.image)
    );
    for (variable, value) in &service.env {
        text += &format!("env.{variable} = {}\n", quoted(value));
    }
    if !service.command.is_empty() {
        text += &format!("command = {}\n", string_array(&service.command));
    }
    text += &match &service.ready {
        Some(ready) => format!("ready = {}\n", quoted(ready)),
        None => "# A command that succeeds in the service's container when it accepts connections.\n# ready = \"\"\n"
            .to_owned(),
    };
    text + "\n"
}

fn network_tables(recipe: &Recipe) -> String {
    let allow = string_array(&recipe.allowed_hosts);
    let services: String = recipe.services.iter().map(service_table).collect();
    format!(
        r#"[network]
# Setup, agents and checks can reach only the hosts below, and do not get your API key. "open" allows all hosts,
# and "host" gives them this machine's network and your key.
mode = "allowlist"
# Presets for package registries, and names such as "docs.example.com". The log shows each refused host.
allow = {allow}

{services}"#
    )
}

use crate::config::Tool;
pub fn render(recipe: &Recipe, loop_settings: &[(&str, Value)], options: InitOptions) -> String {
    // A setting that no flag asks for stays a comment, so that the user's own config can set it.
    let runtime = if options.no_docker { "runtime = \"host\"" } else { "# runtime = \"host\"" };
    let tool = match options.tool {
        Some(tool) => format!("tool = {}", quoted(tool.name())),
        None => "# tool = \"claude\"".to_owned(),
    };
    let model = match options.tool {
        Some(Tool::Codex) => "gpt-5.1-codex",
        Some(Tool::Opencode | Tool::Pi) => "anthropic/claude-sonnet-4-5",
        _ => "sonnet",
    };
    let env = env_table(recipe);
    let network = if options.no_docker { String::new() } else { network_tables(recipe) };
    let image = recipe.own_image.as_ref().map(own_image).unwrap_or_default();
    let commands = commented_array(recipe.setup.iter().map(setup_table));
    let keep = string_array(&recipe.keep);
    let caches = string_array(&recipe.caches);
    let fast = check_array(&recipe.fast);
    let full = check_array(&recipe.full);
    let optional = optional_checks(&recipe.optional);
    let loop_settings: String = if loop_settings.is_empty() {
        "# Changes to these paths are undone.\n# never_touch = [\"/LICENSE\"]\n".to_owned()
    } else {
        loop_settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect()
    };
    format!(
        r#"# The settings of ralphd for this repository. `ralphd --print-config` shows all current settings.

# How many PRDs run at once.
# workers = 2

# Agents run in containers. With "host", they run directly on this machine, with no isolation.
{runtime}

[env]
# Variables for setup, agents and checks.
{env}
[agent]
# claude, codex, opencode, pi, amp, acp or command.
{tool}
# model = "{model}"

[container]
# Download caches that all workers share. To add tools to the image, write .ralph/Dockerfile.
caches = {caches}{image}

{network}[setup]
# Commands that prepare a fresh checkout. A command runs again when one of its inputs changes.
commands = {commands}
# Paths that a worker keeps from one PRD to the next.
keep = {keep}
# Untracked files that setup and checks need. Agents do not see them.
# copy = [".env.test"]

[checks]
# These decide what lands, so they must pass before any work starts. Test them with `ralphd check --sandbox --full`.
# Fast checks run after every story, and before landing.
fast = {fast}
# Slow checks run after a story with "e2eCheckpoint", and before landing.
full = {full}{optional}
# How many times a failed check is rerun before an agent must fix it. The report lists checks that pass on a rerun.
retries = 2

[merge]
# "merge" or "squash" into the branch that you have checked out, open a "pr", or leave a "branch".
# mode = "merge"

[limits]
# usd_per_prd = 10.0
# usd_per_day = 100.0

[loop]
{loop_settings}"#
    )
}

/// Applies the flags to the text of a complete config.
pub fn with_options(text: &str, options: InitOptions) -> Result<String> {
    let mut document: toml_edit::DocumentMut = text.parse()?;
    if options.no_docker {
        document["runtime"] = toml_edit::value("host");
    }
    if let Some(tool) = options.tool
        && document["agent"]["tool"].as_str() != Some(tool.name())
    {
        document["agent"]["tool"] = toml_edit::value(tool.name());
        // The model belongs to the agent that is replaced.
        document["agent"]["model"] = toml_edit::Item::None;
    }
    Ok(document.to_string())
}
