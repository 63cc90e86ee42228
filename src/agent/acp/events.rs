//! Reads the JSON-RPC messages that an ACP agent prints.

use crate::agent::output::{EventParser, Fields, MAX_KEPT_BYTES, RunState, Show, errors};
use crate::agent::{Activity, Outcome};
use crate::text;

/// The code of the error by which an agent asks for a login.
const AUTH_REQUIRED: i64 = -32000;

#[derive(Default)]
pub struct AcpParser {
    /// The message that is arriving in pieces.
    message: String,
    /// The id and the name of a tool call whose arguments have not arrived yet.
    unshown_call: Option<(String, Activity)>,
    used_a_tool: bool,
}

impl EventParser for AcpParser {
    fn event(&mut self, event: &Fields, run: &mut RunState, show: Show) {
        let (error, result) = (event.object("error"), event.object("result"));
        if event.word("method") == "session/update" {
            self.on_update(&event.object("params").object("update"), run, show);
        } else if event.word("method") == "_session/retrying" {
            // Mistral Vibe's own extension. Without it, an outage would be minutes of silence.
            let detail = event.object("params").text("detail").unwrap_or_default();
            run.record_retry(errors::classify(None, &detail), &format!("retrying: {detail}"), show);
        } else if let Some(message) = error.text("message") {
            self.flush(run, show);
            on_error(&error, &message, run);
        } else if !result.word("stopReason").is_empty() {
            self.flush(run, show);
            self.on_end_of_turn(&result, run);
        } else if let Some(model) = result.list("configOptions").find(|option| option.word("category") == "model") {
            run.model = model.text("currentValue").map(String::from);
        }
    }
}

impl AcpParser {
    fn on_update(&mut self, update: &Fields, run: &mut RunState, show: Show) {
        match update.word("sessionUpdate") {
            "agent_message_chunk" => {
                run.retrying = None;
                self.show_call(show);
                self.message += &update.object("content").text("text").unwrap_or_default();
                if self.message.len() > 2 * MAX_KEPT_BYTES {
                    self.message = text::tail(&self.message, MAX_KEPT_BYTES).to_owned();
                }
            }
            "tool_call" => {
                self.flush(run, show);
                run.retrying = None;
                self.used_a_tool = true;
                run.count_turn();
                let name = if update.word("kind").is_empty() { "tool" } else { update.word("kind") };
                let title = update.text("title").unwrap_or_default();
                let call = Activity::Tool { name: name.into(), detail: text::shorten(&title, 1000).into() };
                self.unshown_call = Some((update.word("toolCallId").into(), call));
                self.add_arguments(update, show);
            }
            "tool_call_update" => self.add_arguments(update, show),
            "usage_update" if update.object("cost").word("currency") == "USD" => {
                run.usage.cost_usd = update.object("cost").number("amount");
            }
            _ => {}
        }
    }

    /// Many agents announce a call while the model still writes its arguments. It is shown once they are known.
    fn add_arguments(&mut self, update: &Fields, show: Show) {
        let Some((id, Activity::Tool { detail, .. })) = &mut self.unshown_call else { return };
        if id != update.word("toolCallId") {
            return;
        }
        let argument = Activity::detail(&update.object("rawInput"));
        if !argument.is_empty() {
            *detail = argument;
            self.show_call(show);
        } else if matches!(update.word("status"), "completed" | "failed") {
            self.show_call(show);
        }
    }

    fn show_call(&mut self, show: Show) {
        if let Some((_, call)) = self.unshown_call.take() {
            show(call);
        }
    }

    fn flush(&mut self, run: &mut RunState, show: Show) {
        self.show_call(show);
        run.record_message(&std::mem::take(&mut self.message), show);
    }

    fn on_end_of_turn(&self, result: &Fields, run: &mut RunState) {
        let usage = result.object("usage");
        run.usage.input_tokens = usage.sum(&["inputTokens"]);
        run.usage.output_tokens = usage.sum(&["outputTokens"]);
        run.count_turn();
        let last_message = run.last_message.clone();
        match result.word("stopReason") {
            // Some agents pass on their provider's error as a message. After a tool call, the model may have written it.
            "end_turn" => match errors::known_message(&last_message).filter(|_| !self.used_a_tool) {
                Some(outcome) => run.fail(Some(outcome), &last_message),
                None => run.succeed(),
            },
            "cancelled" => run.fail(Some(Outcome::Killed), "the turn was cancelled"),
            "refusal" => run.fail(errors::classify(None, &last_message), &format!("the agent refused: {last_message}")),
            reason => run.fail(None, &format!("the agent stopped early ({reason})")),
        }
    }
}

fn on_error(error: &Fields, message: &str, run: &mut RunState) {
    let details = error.text("data").map(String::from).unwrap_or_else(|| Activity::detail(&error.object("data")));
    let text =
        if details.is_empty() || message.contains(&details) { message.into() } else { format!("{message}: {details}") };
    // Agents also use this code for other errors, so the words come first.
    let by_code = (error.integer("code") == Some(AUTH_REQUIRED)).then_some(Outcome::Auth);
    run.fail(errors::classify(None, &text).or(by_code), &text);
}
