//! Keeps known secrets out of everything that is stored or shown.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use aho_corasick::AhoCorasick;

use crate::sync::lock;

/// The text that replaces a secret.
const PLACEHOLDER: &str = "[REDACTED]";

/// The values to hide. Clones share them. It has no `Debug`, so that it cannot be logged by mistake.
#[derive(Clone, Default)]
pub struct Secrets(Arc<Mutex<Option<Arc<SecretMatcher>>>>);

struct SecretMatcher {
    /// Each secret, in each of its spellings.
    patterns: Vec<String>,
    finder: AhoCorasick,
}

impl Secrets {
    pub fn new(values: Vec<String>) -> Self {
        let secrets = Self::default();
        secrets.add(values);
        secrets
    }

    /// Each value is also hidden when it is escaped as JSON, and when it is escaped twice (JSON inside JSON).
    /// No value is ever forgotten, because an old token may still work.
    pub fn add(&self, values: Vec<String>) {
        let mut matcher = lock(&self.0);
        let mut patterns = matcher.as_ref().map(|matcher| matcher.patterns.clone()).unwrap_or_default();
        let known = patterns.len();
        for value in values.into_iter().filter(|value| !value.is_empty()) {
            let escaped = json_escaped(&value);
            patterns.extend([json_escaped(&escaped), escaped, value]);
        }
        patterns.sort();
        patterns.dedup();
        if patterns.len() > known {
            let finder = AhoCorasick::new(&patterns).expect("only gigabytes of patterns are refused");
            *matcher = Some(Arc::new(SecretMatcher { patterns, finder }));
        }
    }

    fn matcher(&self) -> Option<Arc<SecretMatcher>> {
        lock(&self.0).clone()
    }

    pub fn is_empty(&self) -> bool {
        self.matcher().is_none()
    }

    pub fn found_in(&self, bytes: &[u8]) -> bool {
        self.matcher().is_some_and(|matcher| matcher.finder.is_match(bytes))
    }

    /// How often each secret is in a stream.
    pub fn count_in(&self, stream: impl Read) -> io::Result<HashMap<String, usize>> {
        let mut counts = HashMap::new();
        let Some(matcher) = self.matcher() else { return Ok(counts) };
        for found in matcher.finder.stream_find_iter(stream) {
            *counts.entry(matcher.patterns[found?.pattern()].clone()).or_default() += 1;
        }
        Ok(counts)
    }

    pub fn redact<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let spans = self.spans(text.as_bytes());
        if spans.is_empty() {
            return Cow::Borrowed(text);
        }
        let mut out = String::with_capacity(text.len());
        let mut position = 0;
        for span in spans {
            out.push_str(&text[position..span.start]);
            out.push_str(PLACEHOLDER);
            position = span.end;
        }
        Cow::Owned(out + &text[position..])
    }

    /// Redacts one stream of bytes, however it is cut into chunks.
    pub fn stream(&self) -> Redactor {
        Redactor { secrets: self.clone(), pending: Vec::new(), already_redacted: 0 }
    }

    /// Where the secrets are, in order, with overlapping ones merged.
    fn spans(&self, bytes: &[u8]) -> Vec<Range<usize>> {
        let Some(matcher) = self.matcher() else { return Vec::new() };
        // Most text holds no secret, and this search is faster than the overlapping one.
        if !matcher.finder.is_match(bytes) {
            return Vec::new();
        }
        let mut spans: Vec<Range<usize>> = Vec::new();
        // Matches come in the order of their ends.
        for found in matcher.finder.find_overlapping_iter(bytes) {
            let mut start = found.start();
            while let Some(earlier) = spans.pop_if(|earlier| earlier.end > start) {
                start = start.min(earlier.start);
            }
            spans.push(start..found.end());
        }
        spans
    }

    /// Where the longest suffix of `bytes` starts that more bytes could turn into a secret.
    fn partial_match_start(&self, bytes: &[u8]) -> usize {
        let Some(matcher) = self.matcher() else { return bytes.len() };
        let starts = matcher.patterns.iter().map(String::as_bytes).filter_map(|pattern| {
            let earliest = bytes.len().saturating_sub(pattern.len() - 1);
            memchr::memchr_iter(pattern[0], &bytes[earliest..])
                .map(|offset| earliest + offset)
                .find(|&start| pattern.starts_with(&bytes[start..]))
        });
        starts.min().unwrap_or(bytes.len())
    }
}

fn json_escaped(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// Redacts a stream, even where a secret is split between two chunks.
pub struct Redactor {
    secrets: Secrets,
    /// The bytes that were held back.
    pending: Vec<u8>,
    /// How many bytes at the start of `pending` belong to a secret whose placeholder was already returned.
    already_redacted: usize,
}

impl Redactor {
    /// Returns the bytes that are safe so far. Only a suffix that could start a secret is held back.
    pub fn push(&mut self, chunk: &[u8]) -> Vec<u8> {
        self.pending.extend_from_slice(chunk);
        self.release(self.secrets.partial_match_start(&self.pending))
    }

    pub fn finish(mut self) -> Vec<u8> {
        self.release(self.pending.len())
    }

    /// Removes the first `length` pending bytes, and returns them redacted.
    fn release(&mut self, length: usize) -> Vec<u8> {
        let mut out = Vec::with_capacity(length);
        let mut position = self.already_redacted;
        for span in self.secrets.spans(&self.pending) {
            if span.start >= position {
                if span.start >= length {
                    break;
                }
                out.extend_from_slice(&self.pending[position..span.start]);
                out.extend_from_slice(PLACEHOLDER.as_bytes());
            }
            position = position.max(span.end);
        }
        out.extend_from_slice(&self.pending[position.min(length)..length]);
        self.already_redacted = position.saturating_sub(length);
        self.pending.drain(..length);
        out
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(ToString::to_string).collect())
    }

    #[test]
    fn overlapping_secrets_become_one_placeholder() {
        let secrets = secrets(&["abcdef", "defghi", "cd"]);
        assert_eq!(secrets.redact("<abcdefghi> é cd"), "<[REDACTED]> é [REDACTED]");
    }

    #[test]
    fn a_secret_is_found_inside_json() {
        let line = serde_json::json!({ "out": "pa\"ss\\word\n1" }).to_string();
        assert_eq!(secrets(&["pa\"ss\\word\n1"]).redact(&line), r#"{"out":"[REDACTED]"}"#);
    }

    #[test]
    fn only_the_possible_start_of_a_secret_waits() {
        let mut stream = secrets(&["sk-123456"]).stream();
        assert_eq!(stream.push(b"a whole line\n"), b"a whole line\n");
        assert_eq!(stream.push(b"key sk-12"), b"key ");
        assert_eq!(stream.push(b"3456"), PLACEHOLDER.as_bytes());
        assert_eq!(stream.push(b" sk-1"), b" ");
        assert_eq!(stream.finish(), b"sk-1");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn any_chunking_hides_the_same_and_leaves_no_secret(
            values in vec("[abé]{1,6}", 0..4),
            text in "[abé ]{0,60}",
            sizes in vec(1..9usize, 1..6),
        ) {
            let secrets = Secrets::new(values.clone());
            let mut stream = secrets.stream();
            let mut out = Vec::new();
            let mut rest = text.as_bytes();
            for size in sizes.iter().cycle().take(text.len()) {
                let (chunk, later) = rest.split_at(rest.len().min(*size));
                out.extend(stream.push(chunk));
                rest = later;
            }
            out.extend(stream.finish());

            let out = String::from_utf8(out).unwrap();
            prop_assert_eq!(&out, &secrets.redact(&text));
            prop_assert!(values.iter().all(|value| !out.contains(value)));
            prop_assert_eq!(out == text, values.iter().all(|value| !text.contains(value)));
        }
    }
}
