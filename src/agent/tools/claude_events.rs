//! Claude Code's `stream-json` events, which Amp prints too.

use crate::agent::output::errors::{self, RATE_LIMITED};
use crate::agent::output::{EventParser, Fields, RunState, Show, from_epoch};
use crate::agent::{Activity, Outcome};
use crate::text::{one_line, shorten};
use crate::usage::Usage;

const MAX_OPEN_TASKS: usize = 1000;

pub struct ClaudeParser;

impl EventParser for ClaudeParser {
    fn event(&mut self, event: &Fields, run: &mut RunState, show: Show) {
        match event.word("type") {
            "assistant" => on_assistant(event, run, show),
            "result" => on_result(event, run, show),
            "rate_limit_event" => on_rate_limit(&event.object("rate_limit_info"), run, show),
            "system" => on_system(event, run, show),
            _ => {}
        }
    }
}

fn on_system(event: &Fields, run: &mut RunState, show: Show) {
    match event.word("subtype") {
        "init" => {
            run.model = event.text("model").map(String::from);
            run.asks_for_permissions = !matches!(event.word("permissionMode"), "" | "bypassPermissions");
            // The start of another turn, after a command in the background has ended.
            run.has_result = false;
            run.waited_for_task = false;
            for server in event.list("mcp_servers").filter(|server| server.word("status") == "failed") {
                show(Activity::Notice(format!("the MCP server {} did not start", server.word("name"))));
            }
        }
        "api_retry" => {
            let status = event.number("error_status");
            let kind = event.word("error");
            let outcome = classify_kind(kind).or_else(|| errors::classify(status, kind));
            let cause = status.map_or("no answer".into(), |status| format!("{status} {kind}"));
            let notice = format!("retry {} of {}: {cause}", event.sum(&["attempt"]), event.sum(&["max_retries"]));
            run.record_retry(outcome.or(status.is_none().then_some(Outcome::Network)), &notice, show);
        }
        "task_started" if run.open_tasks.len() < MAX_OPEN_TASKS => {
            run.open_tasks.insert(shorten(event.word("task_id"), 100).into());
        }
        "task_notification" => {
            run.open_tasks.remove(shorten(event.word("task_id"), 100).as_ref());
        }
        "compact_boundary" => show(Activity::Notice("the conversation was compacted".into())),
        _ => {}
    }
}

fn on_assistant(event: &Fields, run: &mut RunState, show: Show) {
    let message = event.object("message");
    let from_subagent = !event.word("parent_tool_use_id").is_empty();
    // Claude Code prints its own errors as assistant messages with an `error` field.
    if !event.word("error").is_empty() {
        let error = message.list("content").find_map(|block| block.text("text")).unwrap_or_default();
        if !from_subagent {
            run.fail(classify_error(event, &error), &error);
            // It may still recover, by compacting the conversation or by changing the model.
            run.has_result = false;
        }
        show(Activity::Notice(error.into()));
        return;
    }
    run.record_progress();
    for block in message.list("content") {
        match (block.word("type"), block.text("text")) {
            ("text", Some(text)) if from_subagent => show(Activity::Message(text.into())),
            ("text", Some(text)) => run.record_message(&text, show),
            ("tool_use", _) => show(Activity::tool(block.word("name"), &block.object("input"))),
            _ => {}
        }
    }
}

fn on_rate_limit(info: &Fields, run: &mut RunState, show: Show) {
    let status = info.word("status");
    if status == "rejected" && !info.is_true("isUsingOverage") {
        run.resets_at = info.number("resetsAt").and_then(from_epoch);
        run.retrying = Some((RATE_LIMITED, "the usage limit is reached".into()));
        return;
    }
    run.resets_at = None;
    if status == "allowed_warning"
        && let Some(used) = info.number("utilization")
    {
        show(Activity::Notice(format!("{:.0}% of the usage limit is used", used * 100.0)));
    }
}

fn on_result(event: &Fields, run: &mut RunState, show: Show) {
    run.usage = usage(event);
    run.turns = event.number("num_turns").map(|turns| run.turns.unwrap_or(0).saturating_add(turns as u32));
    let denied = event.list("permission_denials").count();
    if denied > 0 {
        show(Activity::Notice(format!("permission was denied for {denied} of its tool calls")));
    }
    if let Some(denial) = event.list("permission_denials").next() {
        let detail = Activity::detail(&denial.object("tool_input"));
        let call = format!("{} `{}`", denial.word("tool_name"), shorten(&detail, 100));
        run.denied.get_or_insert_with(|| one_line(&shorten(&call, 200)).into_owned());
    }
    if event.is_true("is_error") || event.word("subtype").starts_with("error") {
        on_error_result(event, run);
        return;
    }
    if let Some(text) = event.text("result") {
        let is_repeat = !run.last_message.is_empty() && text.trim().ends_with(&run.last_message);
        if !is_repeat {
            run.record_message(&text, show);
        }
    }
    run.succeed();
    run.waited_for_task = !run.open_tasks.is_empty();
    if run.waited_for_task {
        show(Activity::Notice("the agent waits for a command that runs in the background".into()));
    }
}

fn on_error_result(event: &Fields, run: &mut RunState) {
    let subtype = event.word("subtype");
    let listed = event.texts("errors").collect::<Vec<_>>().join("; ");
    let candidates = [event.text("result"), event.text("error"), Some(listed.into())];
    let error = candidates.into_iter().flatten().find(|text| !text.is_empty()).unwrap_or(subtype.into());
    let earlier_error = run.failure.take().or(run.retrying.clone());
    let earlier_cause = earlier_error.map(|(outcome, _)| outcome).filter(|outcome| *outcome != Outcome::Failed);
    let outcome = match (subtype, event.word("terminal_reason")) {
        ("error_max_turns" | "error_max_budget_usd", _) => Some(Outcome::CapReached),
        (_, "prompt_too_long") => Some(Outcome::ContextOverflow),
        (_, reason) if reason.starts_with("aborted") => Some(Outcome::Killed),
        _ => earlier_cause.or_else(|| classify_error(event, &error)),
    };
    // An interruption does not undo a success that was already reported.
    let is_interruption = subtype == "error_during_execution" && matches!(outcome, None | Some(Outcome::Killed));
    if !(run.succeeded && is_interruption) {
        run.fail(outcome, &error);
    }
}

/// The totals of the whole run. `modelUsage` comes first, because `usage` leaves out subagents and earlier results.
fn usage(result: &Fields) -> Usage {
    let mut total = Usage { cost_usd: result.number("total_cost_usd"), ..Usage::default() };
    for model in result.object("modelUsage").objects() {
        let input_tokens = model.sum(&["inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens"]);
        total += Usage { input_tokens, output_tokens: model.sum(&["outputTokens"]), cost_usd: None };
    }
    if total.input_tokens == 0 {
        let last = result.object("usage");
        total.input_tokens = last.sum(&["input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"]);
        total.output_tokens = last.sum(&["output_tokens"]);
    }
    total
}

fn classify_error(event: &Fields, message: &str) -> Option<Outcome> {
    let kind = event.word("error");
    classify_kind(event.word("api_error"))
        .or_else(|| classify_kind(kind))
        .or_else(|| errors::classify(event.number("api_error_status"), message))
        .or((kind == "server_error").then_some(Outcome::Overloaded))
}

fn classify_kind(kind: &str) -> Option<Outcome> {
    Some(match kind {
        "authentication_failed" | "no_credential" | "cloud_credential_error" | "org_disabled_credential" => {
            Outcome::Auth
        }
        "tls_untrusted_ca" => Outcome::Certificate,
        "rate_limit" | "usage_limit_reached" => RATE_LIMITED,
        "billing_error" => Outcome::Billing,
        "model_not_found" => Outcome::BadModel,
        "prompt_too_long" => Outcome::ContextOverflow,
        "connection_failed" | "request_timeout" => Outcome::Network,
        _ => return None,
    })
}
