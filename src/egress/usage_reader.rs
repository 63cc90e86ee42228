//! Reads the tokens of one request from the model's answer, as that streams by.
//!
//! Providers report the output only at the end. An answer that was cut off is billed all the same, so what has not
//! been reported is estimated from the length of the text.

use std::sync::Arc;

use serde_json::Value;

use super::Meter;
use crate::usage::Tokens;

const BYTES_PER_TOKEN: u64 = 4;
/// The last event of an answer can repeat all of its text.
const MAX_EVENT: usize = 4 << 20;

pub(super) struct UsageReader {
    meter: Arc<Meter>,
    request: u64,
    /// The input is an estimate until the provider reports it.
    tokens: Tokens,
    model: Option<String>,
    /// The bytes of output since it was last reported.
    unreported_bytes: u64,
    /// Whether the answer is one JSON document, and no stream of events. Its first byte tells.
    is_document: Option<bool>,
    unread: Vec<u8>,
}

impl UsageReader {
    pub fn new(meter: Arc<Meter>, request_bytes: u64) -> Self {
        let reader = Self {
            meter,
            request: fastrand::u64(..),
            tokens: Tokens { input: request_bytes / BYTES_PER_TOKEN, ..Tokens::default() },
            model: None,
            unreported_bytes: 0,
            is_document: None,
            unread: Vec::new(),
        };
        reader.publish();
        reader
    }

    /// The request has failed, and costs nothing.
    pub fn cancel(self) {
        self.meter.forget(self.request);
    }

    pub fn read(&mut self, chunk: &[u8]) {
        self.is_document = self.is_document.or_else(|| chunk.trim_ascii_start().first().map(|byte| *byte == b'{'));
        for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
            if self.unread.len() + piece.len() <= MAX_EVENT {
                self.unread.extend_from_slice(piece);
            }
            if self.is_document != Some(true) && piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unread);
                if let Some(Ok(event)) = line.strip_prefix(b"data:").map(serde_json::from_slice) {
                    self.read_event(&event);
                }
            }
        }
        if self.is_document == Some(true)
            && chunk.trim_ascii_end().ends_with(b"}")
            && let Ok(document) = serde_json::from_slice(&self.unread)
        {
            self.read_event(&document);
        }
        self.publish();
    }

    fn read_event(&mut self, event: &Value) {
        let deltas = [&event["delta"], &event["choices"][0]["delta"], &event["candidates"][0]["content"]];
        self.unreported_bytes += deltas.into_iter().map(text_length).sum::<u64>();
        for part in [event, &event["message"], &event["response"]] {
            if let Some(model) = part["model"].as_str().or(part["modelVersion"].as_str()) {
                self.model = Some(model.to_owned());
            }
            for usage in [&part["usage"], &part["usageMetadata"]] {
                self.read_usage(usage);
            }
        }
    }

    /// Each figure is the total so far.
    fn read_usage(&mut self, usage: &Value) {
        let first = |pointers: &[&str]| pointers.iter().find_map(|pointer| usage.pointer(pointer)?.as_u64());
        let tokens = &mut self.tokens;
        // Anthropic counts cached input beside the input, and the others inside it.
        let inside =
            ["/input_tokens_details/cached_tokens", "/prompt_tokens_details/cached_tokens", "/cachedContentTokenCount"];
        let cached_inside = first(&inside);
        if let Some(input) = first(&["/input_tokens", "/prompt_tokens", "/promptTokenCount"]).filter(|n| *n > 0) {
            tokens.input = input.saturating_sub(cached_inside.unwrap_or(0));
        }
        tokens.cache_read = tokens.cache_read.max(first(&["/cache_read_input_tokens"]).or(cached_inside).unwrap_or(0));
        tokens.cache_write = tokens.cache_write.max(first(&["/cache_creation_input_tokens"]).unwrap_or(0));
        if let Some(output) = first(&["/output_tokens", "/completion_tokens", "/candidatesTokenCount"]) {
            tokens.output = output.saturating_add(first(&["/thoughtsTokenCount"]).unwrap_or(0));
            self.unreported_bytes = 0;
        }
    }

    fn publish(&self) {
        let output = self.tokens.output.saturating_add(self.unreported_bytes.div_ceil(BYTES_PER_TOKEN));
        self.meter.record(self.request, Tokens { output, ..self.tokens }, self.model.as_deref());
    }
}

impl Drop for UsageReader {
    fn drop(&mut self) {
        self.meter.end(self.request);
    }
}

/// The length of the model's own text in a piece of an answer.
fn text_length(value: &Value) -> u64 {
    match value {
        Value::String(text) => text.len() as u64,
        Value::Array(items) => items.iter().map(text_length).sum(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, _)| !["type", "role"].contains(&key.as_str()))
            .map(|(_, v)| text_length(v))
            .sum(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The tokens of an answer to a request of 400 bytes, which arrives one byte at a time.
    fn tokens(answer: &str) -> (Tokens, u64) {
        let meter = Arc::new(Meter::new(Arc::default(), None, None));
        let mut reader = UsageReader::new(meter.clone(), 400);
        for byte in answer.bytes() {
            reader.read(&[byte]);
        }
        (reader.tokens, meter.usage().total_tokens())
    }

    fn stream(events: &[Value]) -> String {
        events.iter().map(|event| format!("event: x\r\ndata: {event}\r\n\r\n")).collect()
    }

    #[test]
    fn every_kind_of_answer_gives_the_same_tokens() {
        let anthropic = json!({ "input_tokens": 30, "cache_read_input_tokens": 70, "output_tokens": 1 });
        let responses =
            json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 70 }, "output_tokens": 9 });
        let chat =
            json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 70 }, "completion_tokens": 9 });
        let google = json!({ "promptTokenCount": 100, "cachedContentTokenCount": 70, "candidatesTokenCount": 4, "thoughtsTokenCount": 5 });
        let text = json!({ "delta": { "text": "Some text that is longer than nine tokens would usually be." } });
        let answers = [
            stream(&[
                json!({ "message": { "usage": anthropic } }),
                text.clone(),
                json!({ "usage": { "output_tokens": 9 } }),
            ]),
            stream(&[text, json!({ "response": { "usage": responses } })]),
            stream(&[json!({ "usage": null }), json!({ "usage": chat })]) + "data: [DONE]\n\n",
            stream(&[json!({ "usageMetadata": google })]),
            format!("{:#}\n", json!({ "usage": responses })),
        ];
        for answer in answers {
            assert_eq!(
                tokens(&answer),
                (Tokens { input: 30, output: 9, cache_read: 70, cache_write: 0 }, 109),
                "{answer}"
            );
        }
    }

    #[test]
    fn an_answer_that_is_cut_off_is_estimated() {
        assert_eq!(tokens(&stream(&[json!({ "delta": "x".repeat(80) })])).1, 100 + 20);
    }
}
