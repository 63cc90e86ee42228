//! The adapter for OpenAI's Codex.

use std::fs;

use jiff::tz::TimeZone;

use super::codex_login;
use crate::agent::launch::{BROWSER_SERVER, LaunchBuilder, browser_server, without_credentials};
use crate::agent::output::{EventParser, Fields, RunState, Show, errors};
use crate::agent::{Access, Activity, providers};
use crate::config::NetworkMode;
use crate::error::Problem;
use crate::usage::Usage;

/// The time zone that Codex is run in. Codex gives the end of a usage limit in local time, and names no zone.
pub const ZONE: TimeZone = TimeZone::UTC;

const DEFAULTS: &[(&str, &str)] = &[
    // A login shell would replace the image's PATH.
    ("allow_login_shell", "false"),
    ("features.unbounded_connection_retries", "false"),
];

pub fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    let folder = codex_login::folder(&builder.host);
    let text = fs::read_to_string(folder.join("config.toml")).unwrap_or_default();
    let user_settings = toml::from_str::<toml::Table>(&text).map(toml::Value::Table).ok();
    let setting = |key: &str| key.split('.').try_fold(user_settings.as_ref()?, |table, part| table.get(part));
    let user_config = builder.uses_user_config();
    let in_effect = |key: &str| if user_config { setting(key) } else { None };

    builder.args(["exec", "--json", "--dangerously-bypass-approvals-and-sandbox", "-"]);
    builder.model_flag();
    builder.env("TZ", "UTC");
    for (key, value) in DEFAULTS.iter().filter(|(key, _)| in_effect(key).is_none()) {
        builder.args(["-c", &format!("{key}={value}")]);
    }
    if builder.request.is_isolated {
        builder.env_path("CODEX_HOME", "codex");
        // Codex needs the folder to exist. The folder is new for every run, so plugins would be downloaded each time.
        builder.file("codex/config.toml", "[features]\nplugins = false\n");
        if user_config {
            builder.copy_user_files(&folder, &["config.toml", "AGENTS.md", "prompts", "skills"], "codex");
        }
    } else if !user_config {
        // With this flag, Codex reads the project's own config only in a folder that it trusts.
        let worktree = toml::Value::from(builder.request.work_dir.to_string_lossy().as_ref());
        builder.args(["--ignore-user-config", "-c", &format!("projects={{{worktree}={{trust_level=\"trusted\"}}}}")]);
        if let Some(store) = setting("cli_auth_credentials_store") {
            builder.args(["-c", &format!("cli_auth_credentials_store={store}")]);
        }
    }
    if builder.request.config.network_mode() == NetworkMode::Allowlist && in_effect("analytics.enabled").is_none() {
        builder.args(["-c", "analytics.enabled=false"]);
    }
    builder.inherit_env(&["OPENAI_ORGANIZATION", "OPENAI_PROJECT"]);
    builder.copy_env_file("CODEX_CA_CERTIFICATE")?;
    if let Ok(server) = toml::Value::try_from(browser_server()) {
        builder.browser_args(["-c", &format!("mcp_servers.{BROWSER_SERVER}={server}")]);
    }

    let base_url = builder.host.get("OPENAI_BASE_URL").map(String::from);
    let mut url_for_cli = base_url.clone();
    let provider = in_effect("model_provider").and_then(toml::Value::as_str).filter(|name| *name != "openai");
    let access = if let Some(provider) = provider {
        let field = |name: &str| setting("model_providers")?.get(provider)?.get(name)?.as_str();
        builder.inherit_env(field("env_key").as_slice());
        builder.routes.allow_url(field("base_url").unwrap_or_default());
        Access::new(format!("the provider {provider} in Codex's config.toml"))
    } else if builder.user_args().iter().any(|arg| arg == "--oss" || arg.contains("model_provider")) {
        builder.inherit_env(&["CODEX_API_KEY", "OPENAI_API_KEY"]);
        Access::new("the provider in `agent.args`")
    } else {
        let access = codex_login::credentials(builder)?;
        if access.subscription {
            builder.routes.allow(&["chatgpt.com", "auth.openai.com"]);
            builder.routes.allow_url(base_url.as_deref().unwrap_or_default());
        } else {
            let upstream = base_url.as_deref().or_else(|| in_effect("openai_base_url")?.as_str());
            let key = builder.env_value(codex_login::KEY_VARIABLE);
            url_for_cli = builder.routes.add(&providers::OPENAI, upstream, key.as_deref().as_slice())?.or(url_for_cli);
        }
        access
    };
    if let Some(url) = url_for_cli {
        set_base_url(builder, &url)?;
    }
    Ok(Access { base_url, ..access })
}

fn set_base_url(builder: &mut LaunchBuilder, url: &str) -> Result<(), Problem> {
    if without_credentials(url) != url {
        return Err(Problem::new(
            "OPENAI_BASE_URL contains a password or a query, which would be visible on Codex's command line",
            "define the provider in Codex's config.toml and set `agent.user_config = true`",
        ));
    }
    builder.args(["-c", &format!("openai_base_url={}", toml::Value::from(url))]);
    Ok(())
}

pub struct CodexParser;

impl EventParser for CodexParser {
    fn event(&mut self, event: &Fields, run: &mut RunState, show: Show) {
        match event.word("type") {
            "item.started" => on_item_started(&event.object("item"), run, show),
            "item.completed" => on_item_completed(&event.object("item"), run, show),
            "turn.completed" => {
                let usage = event.object("usage");
                run.usage = Usage {
                    input_tokens: usage.sum(&["input_tokens"]),
                    output_tokens: usage.sum(&["output_tokens"]),
                    cost_usd: None,
                };
                run.succeed();
            }
            "turn.failed" => {
                let error = event.object("error").text("message").unwrap_or("the turn failed".into());
                run.fail(errors::classify(None, &error), &error);
            }
            "error" => {
                let error = event.text("message").unwrap_or_default();
                run.record_retry(errors::classify(None, &error), &error, show);
            }
            _ => {}
        }
    }
}

fn on_item_started(item: &Fields, run: &mut RunState, show: Show) {
    run.record_progress();
    match item.word("type") {
        "command_execution" => show(Activity::tool("shell", item)),
        "mcp_tool_call" => {
            show(Activity::tool(&format!("{}.{}", item.word("server"), item.word("tool")), &item.object("arguments")));
        }
        _ => {}
    }
}

fn on_item_completed(item: &Fields, run: &mut RunState, show: Show) {
    match item.word("type") {
        "error" => {
            show(Activity::Notice(item.text("message").unwrap_or_default().into()));
            return;
        }
        "agent_message" => run.record_message(&item.text("text").unwrap_or_default(), show),
        "file_change" => {
            for change in item.list("changes") {
                show(Activity::tool("edit", &change));
            }
        }
        "web_search" => show(Activity::tool("search", item)),
        _ => {}
    }
    run.record_progress();
}
