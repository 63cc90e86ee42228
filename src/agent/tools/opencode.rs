//! opencode.

use std::path::PathBuf;

use jiff::SignedDuration;
use serde_json::{Map, json};

use crate::agent::launch::{BROWSER_SERVER, Plan, browser_server};
use crate::agent::output::{Dialect, Fields, Show, Tail, Transcript, trouble};
use crate::agent::{Access, Activity, Host, Outcome, Report, providers};
use crate::usage::Usage;

/// After this many overflows with no work between them, compacting does not help, and it would go on for ever.
const HOPELESS_OVERFLOWS: u32 = 3;

pub fn logins(host: &Host) -> PathBuf {
    host.path("XDG_DATA_HOME", ".local/share").join("opencode/auth.json")
}

pub fn prepare(plan: &mut Plan) -> Result<Access, String> {
    // Some causes, such as an unknown model, are only in its log.
    plan.args(["run", "--format", "json", "--auto", "--title", "ralphd", "--print-logs", "--log-level", "ERROR"]);
    plan.model_flag();
    plan.pass(&["OPENCODE_DISABLE_*", "OPENCODE_CONFIG_CONTENT"]);
    plan.default("OPENCODE_DISABLE_AUTOUPDATE", "1");
    if !plan.user_config() {
        plan.args(["--pure"]);
    }
    if plan.request.contained {
        for (variable, folder) in
            [("XDG_CONFIG_HOME", "config"), ("XDG_DATA_HOME", "data"), ("XDG_STATE_HOME", "state")]
        {
            plan.point(variable, folder);
        }
        if plan.user_config() {
            let names = ["opencode.json", "opencode.jsonc", "AGENTS.md", "agent", "agents", "skill", "skills"];
            plan.copy(&plan.host.path("XDG_CONFIG_HOME", ".config").join("opencode"), &names, "config/opencode");
        }
        let server = browser_server();
        let argv: Vec<_> =
            [&server["command"]].into_iter().chain(server["args"].as_array().into_iter().flatten()).collect();
        let browser = json!({ "mcp": { BROWSER_SERVER: { "type": "local", "command": argv } } });
        plan.offer_browser_by_file("OPENCODE_CONFIG", browser.to_string());
    }
    let gateways = providers::base_urls(plan).into_iter().map(|(provider, url)| {
        // Anthropic's own clients add the version to the base URL, and opencode does not.
        let url = if provider == "anthropic" && !url.ends_with("/v1") { url + "/v1" } else { url };
        (provider.to_owned(), json!({ "options": { "baseURL": url } }))
    });
    let gateways: Map<_, _> = gateways.collect();
    if !gateways.is_empty() {
        plan.default("OPENCODE_CONFIG_CONTENT", &json!({ "provider": gateways }).to_string());
    }
    providers::by_model(plan, &logins(&plan.host), "data/opencode/auth.json")
}

#[derive(Default)]
pub struct Events {
    overflows: u32,
}

impl Dialect for Events {
    fn event(&mut self, event: &Fields, run: &mut Transcript, show: Show) {
        let (kind, part) = (event.word("type"), event.object("part"));
        match kind {
            "error" => return self.error(&event.object("error"), run, show),
            "text" if !part.is_true("synthetic") => run.say(&part.text("text").unwrap_or_default(), show),
            "tool_use" => {
                self.overflows = 0;
                show(Activity::tool(part.word("tool"), &part.object("state").object("input")));
            }
            "step_finish" => {
                let tokens = part.object("tokens");
                let cached = tokens.object("cache").sum(&["read", "write"]);
                run.usage += Usage {
                    input_tokens: tokens.sum(&["input"]).saturating_add(cached),
                    output_tokens: tokens.sum(&["output", "reasoning"]),
                    cost_usd: part.number("cost"),
                };
                run.count_turn();
            }
            "step_start" | "text" => {}
            _ => return,
        }
        if self.overflows >= HOPELESS_OVERFLOWS {
            return;
        }
        // There is no closing event: the run is over when nothing follows a step that stopped.
        if kind == "step_finish" && part.word("reason") == "stop" {
            run.succeed();
        } else {
            run.progress();
            run.succeeded = false;
        }
    }

    /// Before the first step, a bare `UnknownError` is how it reports an unknown model. Its log may know better.
    fn amend(&self, report: &mut Report, stderr: &Tail) {
        if report.outcome != Outcome::Failed || !report.error.starts_with("UnknownError") || report.turns.is_some() {
            return;
        }
        report.outcome = match stderr.last(20).find(|line| line.contains("level=ERROR")) {
            None => Outcome::BadModel,
            Some(line) => {
                let cause = line.split_once(" error=\"").and_then(|(_, rest)| rest.split('"').next()).unwrap_or(&line);
                report.error = format!("{} {}", report.error, crate::text::shorten(cause, 500));
                trouble::classify(None, cause).unwrap_or(Outcome::StartupError)
            }
        };
    }
}

impl Events {
    fn error(&mut self, error: &Fields, run: &mut Transcript, show: Show) {
        let data = error.object("data");
        let words = format!("{}: {}", error.word("name"), data.text("message").unwrap_or_default());
        let body = data.text("responseBody").unwrap_or_default();
        let outcome = trouble::classify(data.number("statusCode"), &format!("{words} {body}"));
        let wait = data.object("responseHeaders").number("retry-after");
        run.retry_after = wait.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
        let overflow = outcome == Some(Outcome::ContextOverflow);
        self.overflows = self.overflows.saturating_add(overflow.into());
        run.fail(outcome, &words);
        run.settled = !overflow || self.overflows >= HOPELESS_OVERFLOWS;
        show(Activity::Notice(words));
    }
}
