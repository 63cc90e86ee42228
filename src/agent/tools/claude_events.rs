//! Claude Code's `stream-json` events, which Amp prints too.

use crate::agent::output::trouble::{self, LIMITED};
use crate::agent::output::{Dialect, Fields, Show, Transcript, from_epoch};
use crate::agent::{Activity, Outcome};
use crate::usage::Usage;

#[derive(Default)]
pub struct Events;

impl Dialect for Events {
    fn event(&mut self, event: &Fields, run: &mut Transcript, show: Show) {
        match event.word("type") {
            "assistant" => assistant(event, run, show),
            "result" => result(event, run, show),
            "rate_limit_event" => rate_limit(&event.object("rate_limit_info"), run, show),
            "system" => system(event, run, show),
            _ => {}
        }
    }
}

fn system(event: &Fields, run: &mut Transcript, show: Show) {
    match event.word("subtype") {
        "init" => {
            run.model = event.text("model").map(String::from);
            for server in event.list("mcp_servers").filter(|server| server.word("status") == "failed") {
                show(Activity::Notice(format!("the MCP server {} did not start", server.word("name"))));
            }
        }
        "api_retry" => {
            let (status, kind) = (event.number("error_status"), event.word("error"));
            let outcome = by_kind(kind).or_else(|| trouble::classify(status, kind));
            let cause = status.map_or("no answer".into(), |status| format!("{status} {kind}"));
            let notice = format!("retry {} of {}: {cause}", event.sum(&["attempt"]), event.sum(&["max_retries"]));
            run.retry(outcome.or(status.is_none().then_some(Outcome::Network)), &notice, show);
        }
        "compact_boundary" => show(Activity::Notice("the conversation was compacted".into())),
        _ => {}
    }
}

fn assistant(event: &Fields, run: &mut Transcript, show: Show) {
    let message = event.object("message");
    let from_subagent = !event.word("parent_tool_use_id").is_empty();
    // The CLI words its own errors as messages of the assistant, and marks them.
    if !event.word("error").is_empty() {
        let words = message.list("content").find_map(|block| block.text("text")).unwrap_or_default();
        if !from_subagent {
            run.fail(cause(event, &words), &words);
            // It may yet recover, by compacting or by changing model.
            run.settled = false;
        }
        return show(Activity::Notice(words.into()));
    }
    run.progress();
    for block in message.list("content") {
        match (block.word("type"), block.text("text")) {
            ("text", Some(text)) if from_subagent => show(Activity::Message(text.into())),
            ("text", Some(text)) => run.say(&text, show),
            ("tool_use", _) => show(Activity::tool(block.word("name"), &block.object("input"))),
            _ => {}
        }
    }
}

fn rate_limit(info: &Fields, run: &mut Transcript, show: Show) {
    let rejected = info.word("status") == "rejected" && !info.is_true("isUsingOverage");
    run.resets_at = info.number("resetsAt").filter(|_| rejected).and_then(from_epoch);
    if rejected {
        run.retrying = Some((LIMITED, "the usage limit is reached".into()));
    } else if let ("allowed_warning", Some(used)) = (info.word("status"), info.number("utilization")) {
        show(Activity::Notice(format!("{:.0}% of the usage limit is spent", used * 100.0)));
    }
}

fn result(event: &Fields, run: &mut Transcript, show: Show) {
    run.usage = usage(event);
    run.turns = event.number("num_turns").map(|turns| run.turns.unwrap_or(0).saturating_add(turns as u32));
    let denied = event.list("permission_denials").count();
    if denied > 0 {
        show(Activity::Notice(format!("permission was denied for {denied} of its tool calls")));
    }
    let (subtype, text) = (event.word("subtype"), event.text("result"));
    if !event.is_true("is_error") && !subtype.starts_with("error") {
        if let Some(text) = text.filter(|text| run.last_message.is_empty() || !text.trim().ends_with(&run.last_message))
        {
            run.say(&text, show);
        }
        return run.succeed();
    }
    let listed = event.texts("errors").collect::<Vec<_>>().join("; ");
    let words = [text, event.text("error"), Some(listed.into())].into_iter().flatten().find(|words| !words.is_empty());
    let words = words.unwrap_or(subtype.into());
    let announced = run.failure.take().or(run.retrying.clone()).map(|(outcome, _)| outcome);
    let outcome = match (subtype, event.word("terminal_reason")) {
        ("error_max_turns" | "error_max_budget_usd", _) => Some(Outcome::CapReached),
        (_, "prompt_too_long") => Some(Outcome::ContextOverflow),
        (_, reason) if reason.starts_with("aborted") => Some(Outcome::Killed),
        _ => announced.filter(|outcome| *outcome != Outcome::Failed).or_else(|| cause(event, &words)),
    };
    // An interruption does not take back a result that was already given.
    if !(run.succeeded && matches!(outcome, None | Some(Outcome::Killed)) && subtype == "error_during_execution") {
        run.fail(outcome, &words);
    }
}

/// The totals of the whole run. `usage` alone leaves out subagents and earlier results.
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

fn cause(event: &Fields, words: &str) -> Option<Outcome> {
    let kind = event.word("error");
    (by_kind(event.word("api_error")).or_else(|| by_kind(kind)))
        .or_else(|| trouble::classify(event.number("api_error_status"), words))
        .or((kind == "server_error").then_some(Outcome::Overloaded))
}

fn by_kind(kind: &str) -> Option<Outcome> {
    Some(match kind {
        "authentication_failed" | "no_credential" => Outcome::Auth,
        "rate_limit" | "usage_limit_reached" => LIMITED,
        "billing_error" => Outcome::Billing,
        "model_not_found" => Outcome::BadModel,
        "prompt_too_long" => Outcome::ContextOverflow,
        "connection_failed" | "request_timeout" => Outcome::Network,
        _ => return None,
    })
}
