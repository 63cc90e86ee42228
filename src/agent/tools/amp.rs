//! The adapter for Amp, which prints the same events as Claude Code.
//! It was written from Amp's help text and SDK, and has not been run against Amp.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::agent::host::read_json;
use crate::agent::launch::{BROWSER_SERVER, LaunchBuilder, browser_server};
use crate::agent::{Access, Host};
use crate::error::Problem;

const KEY_VARIABLE: &str = "AMP_API_KEY";
const SETTINGS_VARIABLE: &str = "AMP_SETTINGS_FILE";

pub fn login_file(host: &Host) -> PathBuf {
    host.path("XDG_DATA_HOME", ".local/share").join("amp/secrets.json")
}

pub fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.args(["--execute", "--stream-json", "--dangerously-allow-all"]);
    builder.inherit_env(&[KEY_VARIABLE, "AMP_URL"]);
    builder.env_default("AMP_SKIP_UPDATE_CHECK", "1");
    let mut settings = Map::new();
    if builder.uses_user_config() {
        let user_settings = read_json(&builder.host.path(SETTINGS_VARIABLE, ".config/amp/settings.json"));
        settings = serde_json::from_value(user_settings).unwrap_or_default();
    }
    settings.insert("amp.dangerouslyAllowAll".into(), true.into());
    builder.env_file(SETTINGS_VARIABLE, Value::Object(settings).to_string());
    builder.browser_args(["--mcp-config", &json!({ BROWSER_SERVER: browser_server() }).to_string()]);
    if builder.request.is_isolated {
        builder.env_path("XDG_DATA_HOME", "data");
    }
    builder.routes.allow_url(builder.host.get("AMP_URL").unwrap_or("https://ampcode.com"));
    let has_key = builder.host.has(KEY_VARIABLE);
    if builder.request.is_isolated && !has_key {
        return Err(Problem::new(
            "no credentials for Amp",
            format!("set {KEY_VARIABLE}, or use its login with --no-docker"),
        ));
    }
    let credential = if has_key { format!("API key ({KEY_VARIABLE})") } else { "Amp's own login".into() };
    Ok(Access { base_url: builder.host.get("AMP_URL").map(String::from), ..Access::new(credential) })
}
