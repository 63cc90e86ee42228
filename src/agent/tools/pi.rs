//! pi.

use std::path::PathBuf;

use serde_json::{Map, json};

use crate::agent::host::read_json;
use crate::agent::launch::Plan;
use crate::agent::output::{Dialect, Fields, Show, Transcript, trouble};
use crate::agent::{Access, Activity, Host, Outcome, providers};
use crate::usage::Usage;

const FOLDER: &str = "PI_CODING_AGENT_DIR";

fn folder(host: &Host) -> PathBuf {
    host.path(FOLDER, ".pi/agent")
}

pub fn logins(host: &Host) -> PathBuf {
    folder(host).join("auth.json")
}

pub fn prepare(plan: &mut Plan) -> Result<Access, String> {
    plan.args(["-p", "--mode", "json", "--no-session"]);
    plan.model_flag();
    plan.pass(&["PI_OFFLINE", "PI_TELEMETRY", "PI_CACHE_RETENTION"]);
    plan.default("PI_SKIP_VERSION_CHECK", "1");
    let (theirs, logins) = (folder(&plan.host), logins(&plan.host));
    let logged_in = read_json(&logins).as_object().is_some_and(|logins| !logins.is_empty());
    // Logins and settings share a folder, so on the host a login keeps both in use.
    if plan.request.contained || !(logged_in || plan.user_config()) {
        plan.point(FOLDER, "pi");
        let gateways = providers::base_urls(plan).into_iter();
        let gateways: Map<_, _> = gateways.map(|(name, url)| (name.to_owned(), json!({ "baseUrl": url }))).collect();
        plan.file("pi/models.json", json!({ "providers": gateways }).to_string());
        let mut settings = Map::new();
        if plan.user_config() {
            plan.copy(&theirs, &["models.json", "AGENTS.md", "SYSTEM.md", "extensions", "skills", "prompts"], "pi");
            settings = serde_json::from_value(read_json(&theirs.join("settings.json"))).unwrap_or_default();
        }
        // The provider's client would sleep through a retry-after of any length, in silence.
        settings.entry("retry").or_insert(json!({ "maxRetries": 2, "provider": { "maxRetries": 0 } }));
        plan.file("pi/settings.json", json!(settings).to_string());
    }
    providers::by_model(plan, &logins, "pi/auth.json")
}

#[derive(Default)]
pub struct Events;

impl Dialect for Events {
    fn event(&mut self, event: &Fields, run: &mut Transcript, show: Show) {
        match event.word("type") {
            "message_end" => message(&event.object("message"), run, show),
            "agent_end" | "agent_settled" => run.settled = true,
            "agent_start" | "compaction_start" => run.settled = false,
            "auto_retry_start" => {
                run.settled = false;
                show(Activity::Notice(format!("retry {} of {}", event.sum(&["attempt"]), event.sum(&["maxAttempts"]))));
            }
            _ => {}
        }
    }
}

fn message(message: &Fields, run: &mut Transcript, show: Show) {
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
            "text" => run.say(&block.text("text").unwrap_or_default(), show),
            "toolCall" => show(Activity::tool(block.word("name"), &block.object("arguments"))),
            _ => {}
        }
    }
    // It exits 0 whatever the provider said, so the last message decides.
    match message.word("stopReason") {
        reason @ ("error" | "aborted") => {
            let error = message.text("errorMessage").unwrap_or(reason.into());
            run.fail(if reason == "error" { trouble::classify(None, &error) } else { Some(Outcome::Killed) }, &error);
            show(Activity::Notice(error.into()));
        }
        reason => {
            run.progress();
            run.count_turn();
            run.succeeded = reason == "stop";
        }
    }
}
