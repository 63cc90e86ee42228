//! Reads the settings that Claude Code has on this machine: the user's, and those in the project's checkout.

use std::path::PathBuf;

use serde_json::{Map, Value};

use crate::agent::Host;
use crate::agent::host::read_json;
use crate::error::Problem;
use crate::files;
use crate::text::{self, one_line, some_of};

const PROJECT_FILE: &str = ".claude/settings.json";
pub const LOCAL_FILE: &str = ".claude/settings.local.json";
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn folder(host: &Host) -> PathBuf {
    host.path("CLAUDE_CONFIG_DIR", ".claude")
}

pub fn login_file(host: &Host) -> PathBuf {
    folder(host).join(".credentials.json")
}

/// The user's settings.
pub fn settings(host: &Host) -> Map<String, Value> {
    serde_json::from_value(read_json(&folder(host).join("settings.json"))).unwrap_or_default()
}

/// An agent's work may have brought this file, so it is not followed if it is a link.
fn project_settings(host: &Host) -> Value {
    let bytes =
        host.checkout.as_ref().and_then(|root| files::read_untrusted(root, PROJECT_FILE.as_ref(), MAX_FILE_BYTES));
    serde_json::from_str(&text::decode(&bytes.unwrap_or_default()).text).unwrap_or_default()
}

/// The content of `.claude.json`, which has the user's account and MCP servers.
pub fn profile(host: &Host) -> Value {
    read_json(&host.path("CLAUDE_CONFIG_DIR", "").join(".claude.json"))
}

pub fn mcp_servers(host: &Host) -> Value {
    profile(host)["mcpServers"].clone()
}

/// The `env` blocks of the user's settings and of their local ones. As in Claude Code, they override the shell's
/// variables, and a later entry overrides an earlier one.
pub fn settings_env(host: &Host) -> Vec<(String, String)> {
    let user = Value::Object(settings(host));
    let blocks = [&user, &host.local_claude_settings].into_iter().filter_map(|settings| settings["env"].as_object());
    let values = blocks.flatten().filter_map(|(name, value)| match value {
        Value::String(text) => Some((name.clone(), text.clone())),
        Value::Number(_) | Value::Bool(_) => Some((name.clone(), value.to_string())),
        _ => None,
    });
    values.collect()
}

/// The model that Claude Code would take by itself, and where that is set.
pub fn default_model(host: &Host) -> Option<(String, &'static str)> {
    let project = project_settings(host);
    let user = Value::Object(settings(host));
    let with_settings = host.overlaid(settings_env(host));
    let candidates = [
        (project["env"]["ANTHROPIC_MODEL"].as_str(), PROJECT_FILE),
        (with_settings.get("ANTHROPIC_MODEL"), "ANTHROPIC_MODEL"),
        (host.local_claude_settings["model"].as_str(), LOCAL_FILE),
        (project["model"].as_str(), PROJECT_FILE),
        (user["model"].as_str(), "your Claude Code settings"),
    ];
    candidates.into_iter().find_map(|(model, source)| Some((model.filter(|name| !name.is_empty())?.to_owned(), source)))
}

/// The project's setting that makes Claude Code ignore `--dangerously-skip-permissions`, if it has one.
pub fn find_disabled_bypass(host: &Host) -> Option<Problem> {
    let settings = project_settings(host);
    (settings["permissions"]["disableBypassPermissionsMode"] == "disable").then(|| {
        Problem::new(
            format!("{PROJECT_FILE} sets disableBypassPermissionsMode, so Claude Code cannot work unattended"),
            "move that setting to your personal Claude Code settings, and commit the change",
        )
    })
}

/// What the project's settings keep an unattended agent from doing.
pub fn permission_problems(host: &Host) -> Vec<Problem> {
    let settings = project_settings(host);
    let rules = settings["permissions"]["ask"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let rules: Vec<&str> = rules.collect();
    let asks = (!rules.is_empty()).then(|| {
        Problem::new(
            format!(
                "nobody can answer the `ask` rules in {PROJECT_FILE}, so these tools are denied: {}",
                one_line(&some_of(&rules, 5))
            ),
            format!("if agents need these, move the rules to {LOCAL_FILE}"),
        )
    });
    find_disabled_bypass(host).into_iter().chain(asks).collect()
}

/// Says that the tool call `call` was denied, and where to look.
pub fn explain_denial(call: &str) -> String {
    format!("the agent was not allowed to use {call} (see `permissions` in {PROJECT_FILE})")
}
