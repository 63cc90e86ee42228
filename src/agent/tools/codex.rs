//! OpenAI's Codex.

use std::fs;

use jiff::tz::TimeZone;

use super::codex_login;
use crate::agent::launch::{BROWSER_SERVER, Plan, browser_server, without_credentials};
use crate::agent::output::{Dialect, Fields, Show, Transcript, trouble};
use crate::agent::{Access, Activity};
use crate::usage::Usage;

/// Codex gives the end of a usage limit in local time and names no zone, so it is run in a known one.
pub const ZONE: TimeZone = TimeZone::UTC;

const DEFAULTS: &[(&str, &str)] = &[
    // A login shell would replace the image's PATH.
    ("allow_login_shell", "false"),
    ("features.unbounded_connection_retries", "false"),
];

pub fn prepare(plan: &mut Plan) -> Result<Access, String> {
    let folder = codex_login::folder(&plan.host);
    let text = fs::read_to_string(folder.join("config.toml")).unwrap_or_default();
    let theirs = toml::from_str::<toml::Table>(&text).map(toml::Value::Table).ok();
    let setting = |key: &str| key.split('.').try_fold(theirs.as_ref()?, |table, part| table.get(part));
    let user_config = plan.user_config();
    let in_effect = |key: &str| setting(key).filter(|_| user_config);

    plan.args(["exec", "--json", "--dangerously-bypass-approvals-and-sandbox", "-"]);
    plan.model_flag();
    plan.set("TZ", "UTC");
    for (key, value) in DEFAULTS.iter().filter(|(key, _)| in_effect(key).is_none()) {
        plan.args(["-c", &format!("{key}={value}")]);
    }
    if plan.request.contained {
        plan.point("CODEX_HOME", "codex");
        // The folder must exist. In a new one, plugins would be downloaded for every run.
        plan.file("codex/config.toml", "[features]\nplugins = false\n");
        if user_config {
            plan.copy(&folder, &["config.toml", "AGENTS.md", "prompts", "skills"], "codex");
        }
    } else if !user_config {
        plan.args(["--ignore-user-config"]);
        if let Some(store) = setting("cli_auth_credentials_store") {
            plan.args(["-c", &format!("cli_auth_credentials_store={store}")]);
        }
    }
    let base_url = plan.host.get("OPENAI_BASE_URL").map(String::from);
    if let Some(url) = &base_url {
        if without_credentials(url) != *url {
            return Err("OPENAI_BASE_URL holds a password or a query, which would show on Codex's command line; \
                        define the provider in Codex's config.toml and set `agent.user_config = true`"
                .into());
        }
        plan.args(["-c", &format!("openai_base_url={}", toml::Value::from(url.as_str()))]);
    }
    plan.pass(&["OPENAI_ORGANIZATION", "OPENAI_PROJECT"]);
    plan.carry("CODEX_CA_CERTIFICATE")?;
    if let Ok(server) = toml::Value::try_from(browser_server()) {
        plan.offer_browser_by_args(["-c", &format!("mcp_servers.{BROWSER_SERVER}={server}")]);
    }

    let provider = in_effect("model_provider").and_then(toml::Value::as_str).filter(|name| *name != "openai");
    let key = provider.and_then(|name| setting("model_providers")?.get(name)?.get("env_key")?.as_str());
    plan.pass(key.as_slice());
    let access = if let Some(provider) = provider {
        Access::by(format!("the provider {provider} in Codex's config.toml"))
    } else if plan.user_args().iter().any(|arg| arg == "--oss" || arg.contains("model_provider")) {
        plan.pass(&["CODEX_API_KEY", "OPENAI_API_KEY"]);
        Access::by("the provider in `agent.args`")
    } else {
        codex_login::credentials(plan)?
    };
    Ok(Access { base_url, ..access })
}

#[derive(Default)]
pub struct Events;

impl Dialect for Events {
    fn event(&mut self, event: &Fields, run: &mut Transcript, show: Show) {
        match event.word("type") {
            "item.started" => started(&event.object("item"), run, show),
            "item.completed" => completed(&event.object("item"), run, show),
            "turn.completed" => {
                let usage = event.object("usage");
                let (input_tokens, output_tokens) = (usage.sum(&["input_tokens"]), usage.sum(&["output_tokens"]));
                run.usage = Usage { input_tokens, output_tokens, cost_usd: None };
                run.succeed();
            }
            "turn.failed" => {
                let error = event.object("error").text("message").unwrap_or("the turn failed".into());
                run.fail(trouble::classify(None, &error), &error);
            }
            "error" => {
                let error = event.text("message").unwrap_or_default();
                run.retry(trouble::classify(None, &error), &error, show);
            }
            _ => {}
        }
    }
}

fn started(item: &Fields, run: &mut Transcript, show: Show) {
    run.progress();
    match item.word("type") {
        "command_execution" => show(Activity::tool("shell", item)),
        "mcp_tool_call" => {
            show(Activity::tool(&format!("{}.{}", item.word("server"), item.word("tool")), &item.object("arguments")));
        }
        _ => {}
    }
}

fn completed(item: &Fields, run: &mut Transcript, show: Show) {
    match item.word("type") {
        "error" => return show(Activity::Notice(item.text("message").unwrap_or_default().into())),
        "agent_message" => run.say(&item.text("text").unwrap_or_default(), show),
        "file_change" => item.list("changes").for_each(|change| show(Activity::tool("edit", &change))),
        "web_search" => show(Activity::tool("search", item)),
        _ => {}
    }
    run.progress();
}
