//! Finds the host's secret values, and the variables that give access to a model account.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::host::read_json;
use super::tools::{amp, claude, claude_settings, codex_login, opencode, pi};
use super::{Host, providers};
use crate::config::Config;
use crate::network;

/// A shorter value is not treated as a secret, because it may appear in ordinary text.
pub(super) const MIN_SECRET_CHARS: usize = 12;

const CREDENTIALS: &[&str] = &[
    "ANTHROPIC_*",
    "CLAUDE_CODE_OAUTH_*",
    "AWS_BEARER_TOKEN_BEDROCK",
    "CODEX_API_KEY",
    "CODEX_ACCESS_TOKEN",
    "OPENCODE_API_KEY",
    "AMP_API_KEY",
];

const AWS_KEYS: &[&str] = &["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

/// A cloud's credentials count as model credentials only if the variable beside them says that the model runs there.
const CLOUD_CREDENTIALS: &[(&str, &[&str])] = &[
    (claude::BEDROCK, AWS_KEYS),
    (claude::MANTLE, AWS_KEYS),
    (claude::ANTHROPIC_AWS, AWS_KEYS),
    (claude::VERTEX, &["GOOGLE_APPLICATION_CREDENTIALS"]),
    (claude::FOUNDRY, &["AZURE_CLIENT_SECRET"]),
];

/// The host's variables that hold model credentials, for any tool. Setup and checks do not inherit them.
pub fn credential_names(host: &Host) -> Vec<String> {
    let with_settings = host.overlaid(claude_settings::settings_env(host));
    let clouds = CLOUD_CREDENTIALS.iter().filter(|(switch, _)| with_settings.is_on(switch));
    let keys = providers::PROVIDERS.iter().flat_map(|provider| provider.key_variables);
    let lists = clouds.flat_map(|(_, names)| *names).chain(keys);
    let patterns: Vec<&str> = lists.chain(CREDENTIALS).copied().collect();
    host.matching(&patterns).map(|(name, _)| name.into()).collect()
}

/// The values that are redacted from all output, and that must not land.
pub fn secrets(config: &Config, host: &Host) -> Vec<String> {
    let mut collector = SecretCollector::default();
    for (name, value) in host.variables() {
        collector.scan_variable(name, value);
    }
    let passed_on: Vec<&str> = config.setup.env.iter().chain(&config.checks.env).map(String::as_str).collect();
    for (_, value) in host.matching(&passed_on) {
        collector.add(value);
    }
    for password in network::proxy_passwords() {
        collector.add(&password);
    }
    let settings_env = claude_settings::settings_env(host);
    for (name, value) in &settings_env {
        collector.scan_variable(name, value);
    }
    let host = &host.overlaid(settings_env);
    for path in [
        claude_settings::login_file(host),
        codex_login::login_file(host),
        opencode::login_file(host),
        pi::login_file(host),
        amp::login_file(host),
        host.path("GOOGLE_APPLICATION_CREDENTIALS", providers::GOOGLE_LOGIN),
    ] {
        collector.scan_json("", &read_json(&path));
    }
    if config.agent.user_config {
        collector.scan_json("", &claude_settings::mcp_servers(host));
    }
    for path in [host.in_home(".npmrc"), host.path("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials")] {
        collector.scan_ini(&fs::read_to_string(path).unwrap_or_default());
    }
    collector.values.into_iter().collect()
}

#[derive(Default)]
struct SecretCollector {
    values: BTreeSet<String>,
}

impl SecretCollector {
    fn add(&mut self, value: &str) {
        let value = value.trim();
        let value = value.strip_prefix("Bearer ").unwrap_or(value);
        let is_path = value.starts_with("~/") || (value.starts_with('/') && Path::new(value).exists());
        let is_variable_reference = value.starts_with("${");
        if value.chars().count() >= MIN_SECRET_CHARS && !is_path && !is_variable_reference {
            self.values.insert(value.into());
        }
    }

    fn scan_variable(&mut self, name: &str, value: &str) {
        if name == "ANTHROPIC_CUSTOM_HEADERS" {
            for (header, value) in value.lines().filter_map(|line| line.split_once(':')) {
                self.scan_variable(header, value);
            }
        } else if is_secret_name(name) {
            self.add(value);
        }
    }

    fn scan_json(&mut self, key: &str, value: &Value) {
        match value {
            Value::Object(fields) => {
                for (key, value) in fields {
                    self.scan_json(key, value);
                }
            }
            Value::String(text) if matches!(key, "access" | "refresh") => self.add(text),
            // Amp's keys look like `apiKey@https://host/`.
            Value::String(text) => self.scan_variable(key.split('@').next().unwrap_or(key), text),
            _ => {}
        }
    }

    fn scan_ini(&mut self, text: &str) {
        for (key, value) in text.lines().filter_map(|line| line.split_once('=')) {
            // npm's keys look like `//registry/:_authToken`.
            let key = key.rsplit(':').next().unwrap_or(key).trim();
            if key == "_auth" || is_secret_name(key) {
                self.add(value.trim().trim_matches(['"', '\'']));
            }
        }
    }
}

/// Whether `name` says that its value is a secret. It compares whole words, because a harmless value that is taken
/// for a secret keeps a branch from landing.
fn is_secret_name(name: &str) -> bool {
    const ENDINGS: &[&str] = &["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "AUTHORIZATION"];
    /// A name such as `TOKEN_FILE` holds a fact about a secret, and not the secret.
    const METADATA_WORDS: &[&str] =
        &["FILE", "PATH", "DIR", "NAME", "URL", "URI", "ENDPOINT", "TYPE", "CMD", "COMMAND"];
    let name = name.to_uppercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    let is_secret_word = |word: &&str| ENDINGS.iter().any(|ending| word.trim_end_matches('S').ends_with(ending));
    words.iter().any(is_secret_word)
        && !words.last().is_some_and(|last| METADATA_WORDS.contains(last))
        && !words.iter().any(|word| matches!(*word, "PUBLIC" | "PUBLISHABLE"))
        && !name.starts_with("GIT_CONFIG_KEY_")
}
