//! The adapter for opencode.

use std::fs;
use std::path::PathBuf;

use jiff::SignedDuration;
use jsonc_parser::ParseOptions;
use serde_json::{Value, json};

use crate::agent::launch::{BROWSER_SERVER, LaunchBuilder, browser_server};
use crate::agent::output::{EventParser, Fields, LastLines, RunState, Show, errors};
use crate::agent::{Access, Activity, Host, Outcome, Report, providers};
use crate::error::Problem;
use crate::usage::Usage;

/// After this many context overflows with no tool call between them, the run counts as failed. Compacting does not
/// help then, and opencode would try it for ever.
const MAX_OVERFLOWS: u32 = 3;

const CONTENT_VARIABLE: &str = "OPENCODE_CONFIG_CONTENT";
const SETTINGS_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];

fn settings_folder(host: &Host) -> PathBuf {
    host.path("XDG_CONFIG_HOME", ".config").join("opencode")
}

pub fn login_file(host: &Host) -> PathBuf {
    host.path("XDG_DATA_HOME", ".local/share").join("opencode/auth.json")
}

pub fn prepare(builder: &mut LaunchBuilder) -> Result<Access, Problem> {
    // Some errors, such as an unknown model, appear only in opencode's log.
    builder.args(["run", "--format", "json", "--auto", "--title", "ralphd", "--print-logs", "--log-level", "ERROR"]);
    builder.model_flag();
    builder.inherit_env(&["OPENCODE_DISABLE_*", CONTENT_VARIABLE]);
    builder.env_default("OPENCODE_DISABLE_AUTOUPDATE", "1");
    if !builder.uses_user_config() {
        builder.args(["--pure"]);
    }
    if builder.request.is_isolated {
        builder.env_path("XDG_CONFIG_HOME", "config");
        builder.env_path("XDG_DATA_HOME", "data");
        builder.env_path("XDG_STATE_HOME", "state");
        if builder.uses_user_config() {
            let names = [&SETTINGS_FILES[..], &["AGENTS.md", "agent", "agents", "skill", "skills"]].concat();
            builder.copy_user_files(&settings_folder(&builder.host), &names, "config/opencode");
        }
        let server = browser_server();
        let mut argv = vec![&server["command"]];
        argv.extend(server["args"].as_array().into_iter().flatten());
        let browser = json!({ "mcp": { BROWSER_SERVER: { "type": "local", "command": argv } } });
        builder.browser_env_file("OPENCODE_CONFIG", browser.to_string());
    }
    let content = builder.host.get(CONTENT_VARIABLE).unwrap_or_default().to_owned();
    let mut own_settings = content.clone();
    if builder.uses_user_config() {
        let folder = settings_folder(&builder.host);
        own_settings.extend(SETTINGS_FILES.iter().filter_map(|name| fs::read_to_string(folder.join(name)).ok()));
    }
    let login_file = login_file(&builder.host);
    let access = providers::credentials_for_model(builder, &login_file, "data/opencode/auth.json", &own_settings)?;
    let base_urls = providers::base_urls(builder);
    // The user's own content stays as it is, unless the gateway has to be named in it.
    if !builder.routes.gateway.is_empty() || (content.is_empty() && !base_urls.is_empty()) {
        let mut settings: Value =
            jsonc_parser::parse_to_serde_value(&content, &ParseOptions::default()).unwrap_or_default();
        for (provider, url) in base_urls {
            // Anthropic's own clients add the version to the base URL, and opencode does not.
            let url = if provider == "anthropic" { providers::ANTHROPIC.upstream(Some(&url)) } else { url };
            providers::set_setting(&mut settings, &["provider", provider, "options", "baseURL"], url);
        }
        builder.env(CONTENT_VARIABLE, &settings.to_string());
    }
    Ok(access)
}

#[derive(Default)]
pub struct OpencodeParser {
    overflows: u32,
}

impl EventParser for OpencodeParser {
    fn event(&mut self, event: &Fields, run: &mut RunState, show: Show) {
        let kind = event.word("type");
        let part = event.object("part");
        match kind {
            "error" => {
                self.on_error(&event.object("error"), run, show);
                return;
            }
            "text" if !part.is_true("synthetic") => run.record_message(&part.text("text").unwrap_or_default(), show),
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
        if self.overflows >= MAX_OVERFLOWS {
            return;
        }
        // opencode has no final event. The run is over when a step ends with `stop` and nothing follows.
        if kind == "step_finish" && part.word("reason") == "stop" {
            run.succeed();
        } else {
            run.record_progress();
            run.succeeded = false;
        }
    }

    /// opencode reports an unknown model as a bare `UnknownError` before its first step. If its log has an error, that
    /// is the real cause.
    fn refine_report(&self, report: &mut Report, stderr: &LastLines) {
        if report.outcome != Outcome::Failed || !report.error.starts_with("UnknownError") || report.turns.is_some() {
            return;
        }
        report.outcome = match stderr.last(20).find(|line| line.contains("level=ERROR")) {
            None => Outcome::BadModel,
            Some(line) => {
                let cause = line.split_once(" error=\"").and_then(|(_, rest)| rest.split('"').next()).unwrap_or(&line);
                report.error = format!("{} {}", report.error, crate::text::shorten(cause, 500));
                errors::classify(None, cause).unwrap_or(Outcome::StartupError)
            }
        };
    }
}

impl OpencodeParser {
    fn on_error(&mut self, error: &Fields, run: &mut RunState, show: Show) {
        let data = error.object("data");
        let message = format!("{}: {}", error.word("name"), data.text("message").unwrap_or_default());
        let body = data.text("responseBody").unwrap_or_default();
        let outcome = errors::classify(data.number("statusCode"), &format!("{message} {body}"));
        let wait = data.object("responseHeaders").number("retry-after");
        run.retry_after = wait.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok());
        let is_overflow = outcome == Some(Outcome::ContextOverflow);
        if is_overflow {
            self.overflows = self.overflows.saturating_add(1);
        }
        run.fail(outcome, &message);
        // After an overflow, opencode compacts the conversation and goes on.
        run.has_result = !is_overflow || self.overflows >= MAX_OVERFLOWS;
        show(Activity::Notice(message));
    }
}
