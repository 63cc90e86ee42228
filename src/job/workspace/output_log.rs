//! Turns a command's output into text without secrets, for its run file and for its last lines.

use encoding_rs::{Decoder, UTF_8};

use super::run_file::RunFile;
use crate::process::Stream;
use crate::redact::{Redactor, Secrets};
use crate::text;

/// An agent or a person is shown this many bytes from the end of a command's output.
const MAX_TAIL: usize = 16 << 10;

pub struct OutputLog {
    stdout: Pipe,
    stderr: Pipe,
    kept: KeptText,
}

/// A chunk can end in the middle of a secret or a character, so each stream has state of its own.
struct Pipe {
    redactor: Redactor,
    decoder: Decoder,
}

struct KeptText {
    file: Option<RunFile>,
    tail: String,
}

impl OutputLog {
    pub fn new(file: Option<RunFile>, secrets: &Secrets) -> Self {
        let pipe = || Pipe { redactor: secrets.stream(), decoder: UTF_8.new_decoder_without_bom_handling() };
        Self { stdout: pipe(), stderr: pipe(), kept: KeptText { file, tail: String::new() } }
    }

    pub fn push(&mut self, stream: Stream, chunk: &[u8]) {
        let pipe = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        self.kept.push(&decode(&mut pipe.decoder, &pipe.redactor.push(chunk), false));
    }

    /// Returns the end of the output, without terminal escapes.
    pub fn finish(mut self) -> String {
        for Pipe { redactor, mut decoder } in [self.stdout, self.stderr] {
            self.kept.push(&decode(&mut decoder, &redactor.finish(), true));
        }
        text::plain(&self.kept.tail).into_owned()
    }
}

impl KeptText {
    fn push(&mut self, text: &str) {
        if let Some(file) = &mut self.file {
            file.write(text::plain(text).as_bytes());
            file.flush();
        }
        self.tail.push_str(text);
        let start = self.tail.ceil_char_boundary(self.tail.len().saturating_sub(MAX_TAIL));
        self.tail.drain(..start);
    }
}

fn decode(decoder: &mut Decoder, bytes: &[u8], is_last: bool) -> String {
    // With this much room the decoder takes all of `bytes`, so its result needs no look.
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
    let _ = decoder.decode_to_string(bytes, &mut text, is_last);
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_character_or_a_secret_may_be_split_across_chunks() {
        let mut log = OutputLog::new(None, &Secrets::new(vec!["a-long-secret-value".into()]));
        for byte in "größe: a-long-secret-value\n".bytes() {
            log.push(Stream::Stdout, &[byte]);
        }
        log.push(Stream::Stdout, b"\xff\xc3");
        let output = log.finish();
        assert!(output.starts_with("größe: ") && output.ends_with("\n\u{fffd}\u{fffd}"), "{output}");
        assert!(!output.contains("secret-value"), "{output}");
    }

    #[test]
    fn only_the_end_of_a_long_output_is_kept() {
        let mut log = OutputLog::new(None, &Secrets::default());
        log.push(Stream::Stderr, ("€".repeat(MAX_TAIL) + "end").as_bytes());
        assert_eq!(log.finish(), "€".repeat((MAX_TAIL - 3) / 3) + "end");
    }
}
