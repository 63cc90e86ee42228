//! The adapter for pi.

use std::path::PathBuf;

use serde_json::{Map, Value, json};

use crate::agent::host::read_json;
use crate::agent::launch::{BROWSER_SERVER, LaunchBuilder, browser_server};
use crate::agent::output::{EventParser, Fields, RunState, Show, errors};
use crate::agent::{Access, Activity, Host, Outcome, providers};
use crate::error::Problem;
use crate::usage::Usage;

const FOLDER_VARIABLE: &str = "PI_CODING_AGENT_DIR";

fn folder(host: &Host) -> PathBuf {
    host.path(FOLDER_VARIABLE, ".pi/agent")
}

pub fn login_file(host: &Host) -> PathBuf {
    folder(host).join("auth.json")
}

pub fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    builder.args(["-p", "--mode", "json", "--no-session"]);
    builder.model_flag();
    builder.inherit_env(&["PI_OFFLINE", "PI_TELEMETRY", "PI_CACHE_RETENTION"]);
    builder.env_default("PI_SKIP_VERSION_CHECK", "1");
    let login_file = login_file(&builder.host);
    let logged_in = read_json(&login_file).as_object().is_some_and(|logins| !logins.is_empty());
    // pi keeps logins and settings in one folder. On the host, a user who is logged in gets both.
    let uses_user_folder = !builder.request.is_isolated && (logged_in || builder.uses_user_config());
    let models =
        if builder.uses_user_config() { read_json(&folder(&builder.host).join("models.json")) } else { Value::Null };
    let access = providers::credentials_for_model(builder, &login_file, "pi/auth.json", &models.to_string())?;
    if !uses_user_folder {
        prepare_private_folder(builder, models);
    }
    Ok(access)
}

/// `models` is the user's own `models.json`, if the run gets it.
fn prepare_private_folder(builder: &mut LaunchBuilder, mut models: Value) {
    builder.env_path(FOLDER_VARIABLE, "pi");
    let base_urls = providers::base_urls(builder).into_iter();
    let gateways: Map<_, _> = base_urls.map(|(name, url)| (name.to_owned(), json!({ "baseUrl": url }))).collect();
    builder.file("pi/models.json", json!({ "providers": gateways }).to_string());
    let mut settings = Map::new();
    if builder.uses_user_config() {
        let user_folder = folder(&builder.host);
        builder.copy_user_files(
            &user_folder,
            &["models.json", "mcp.json", "AGENTS.md", "SYSTEM.md", "extensions", "skills", "prompts"],
            "pi",
        );
        settings = serde_json::from_value(read_json(&user_folder.join("settings.json"))).unwrap_or_default();
    }
    if !builder.routes.gateway.is_empty() {
        for (provider, url) in providers::base_urls(builder) {
            providers::set_setting(&mut models, &["providers", provider, "baseUrl"], url);
        }
        builder.file("pi/models.json", models.to_string());
    }
    // With retries of its own, the provider's client would wait silently for as long as `retry-after` says.
    settings.entry("retry").or_insert(json!({ "maxRetries": 2, "provider": { "maxRetries": 0 } }));
    // Without this, pi skips the project's `.pi/` folder. Old versions ignore the setting, but refuse `--approve`.
    settings.insert("defaultProjectTrust".into(), "always".into());
    let mut servers =
        if builder.uses_user_config() { read_json(&folder(&builder.host).join("mcp.json")) } else { Value::Null };
    providers::set_setting(&mut servers, &["mcpServers", BROWSER_SERVER], browser_server());
    builder.browser_file("pi/mcp.json", servers.to_string());
    builder.file("pi/settings.json", json!(settings).to_string());
}

pub struct PiParser;

impl EventParser for PiParser {
    fn event(&mut self, event: &Fields, run: &mut RunState, show: Show) {
        match event.word("type") {
            "message_end" => on_message(&event.object("message"), run, show),
            "agent_end" | "agent_settled" => run.has_result = true,
            "agent_start" | "compaction_start" => run.has_result = false,
            "auto_retry_start" => {
                run.has_result = false;
                show(Activity::Notice(format!("retry {} of {}", event.sum(&["attempt"]), event.sum(&["maxAttempts"]))));
            }
            _ => {}
        }
    }
}

fn on_message(message: &Fields, run: &mut RunState, show: Show) {
    if message.word("role") != "assistant" {
        return;
    }
    let usage = message.object("usage");
    run.usage += Usage {
        input_tokens: usage.sum(&["input", "cacheRead", "cacheWrite"]),
        output_tokens: usage.sum(&["output"]),
        cost_usd: usage.object("cost").number("total"),
    };
    run.model = message.text("model").map(String::from);
    for block in message.list("content") {
        match block.word("type") {
            "text" => run.record_message(&block.text("text").unwrap_or_default(), show),
            "toolCall" => show(Activity::tool(block.word("name"), &block.object("arguments"))),
            _ => {}
        }
    }
    // pi exits with 0 even after a provider's error, so the last message decides the outcome.
    match message.word("stopReason") {
        reason @ ("error" | "aborted") => {
            let error = message.text("errorMessage").unwrap_or(reason.into());
            let outcome = if reason == "error" { errors::classify(None, &error) } else { Some(Outcome::Killed) };
            run.fail(outcome, &error);
            show(Activity::Notice(error.into()));
        }
        reason => {
            run.record_progress();
            run.count_turn();
            run.succeeded = reason == "stop";
        }
    }
}
