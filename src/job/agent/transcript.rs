//! Sends an agent's output to the run files, to its adapter and to the log.

use std::io;
use std::path::Path;

use crate::agent::{self, Activity, Ending, Reader, Report};
use crate::config::{Size, Tool};
use crate::events::{EventKind, Events};
use crate::job::workspace::run_file::RunFile;
use crate::process::Stream;
use crate::redact::{Redactor, Secrets};
use crate::text::{plain, shorten};

/// The rest of a longer line is dropped, so that memory stays bounded.
pub const MAX_LINE: usize = 16 << 20;

/// More lines than this from one run would only push other PRDs out of the log.
const MAX_LOGGED_LINES: usize = 10_000;

pub struct Transcript {
    stdout: LineBuffer,
    stderr: LineBuffer,
    lines: LineHandler,
}

struct LineBuffer {
    redactor: Redactor,
    unfinished_line: Vec<u8>,
}

struct LineHandler {
    reader: Box<dyn Reader>,
    raw_file: RunFile,
    readable_file: RunFile,
    events: Events,
    secrets: Secrets,
    activities: usize,
    used_a_tool: bool,
}

impl Transcript {
    /// Writes the agent's stdout to `<stem>.jsonl`, and a readable form of it to `<stem>.txt`.
    pub fn open(stem: &Path, max_size: Size, tool: Tool, secrets: &Secrets, events: &Events) -> io::Result<Self> {
        let pipe = || LineBuffer { redactor: secrets.stream(), unfinished_line: Vec::new() };
        let lines = LineHandler {
            reader: agent::reader(tool),
            raw_file: RunFile::create(&stem.with_added_extension("jsonl"), max_size)?,
            readable_file: RunFile::create(&stem.with_added_extension("txt"), max_size)?,
            events: events.clone(),
            secrets: secrets.clone(),
            activities: 0,
            used_a_tool: false,
        };
        Ok(Self { stdout: pipe(), stderr: pipe(), lines })
    }

    pub fn has_result(&self) -> bool {
        self.lines.reader.has_result()
    }

    pub fn asks_for_permissions(&self) -> bool {
        self.lines.reader.asks_for_permissions()
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.lines.reader.cost_usd()
    }

    /// A tool call proves that the provider answers.
    pub fn used_a_tool(&self) -> bool {
        self.lines.used_a_tool
    }

    pub fn read(&mut self, stream: Stream, chunk: &[u8]) {
        let pipe = if stream == Stream::Stdout { &mut self.stdout } else { &mut self.stderr };
        self.lines.split(stream, &mut pipe.unfinished_line, &pipe.redactor.push(chunk));
    }

    pub fn finish(mut self, ending: Ending) -> Report {
        for (stream, mut pipe) in [(Stream::Stdout, self.stdout), (Stream::Stderr, self.stderr)] {
            self.lines.split(stream, &mut pipe.unfinished_line, &pipe.redactor.finish());
            if !pipe.unfinished_line.is_empty() {
                self.lines.handle(stream, &pipe.unfinished_line);
            }
        }
        self.lines.reader.finish(ending)
    }
}

impl LineHandler {
    /// Handles each line that ends in `bytes`, and leaves the rest in `unfinished`.
    fn split(&mut self, stream: Stream, unfinished: &mut Vec<u8>, mut bytes: &[u8]) {
        if stream == Stream::Stdout {
            self.raw_file.write(bytes);
        }
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if unfinished.is_empty() {
                self.handle(stream, &bytes[..end]);
            } else {
                extend_line(unfinished, &bytes[..end]);
                self.handle(stream, &std::mem::take(unfinished));
            }
            bytes = &bytes[end + 1..];
        }
        extend_line(unfinished, bytes);
        self.raw_file.flush();
        self.readable_file.flush();
    }

    fn handle(&mut self, stream: Stream, line: &[u8]) {
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
        self.reader.line(stream, &line, &mut |activity| {
            self.used_a_tool |= matches!(activity, Activity::Tool { .. });
            if !self.readable_file.is_full() {
                // A message that arrived in pieces can hold a secret that none of the pieces did.
                self.readable_file.write(plain(&self.secrets.redact(&readable_line(&activity))).as_bytes());
            }
            self.activities += 1;
            if self.activities <= MAX_LOGGED_LINES {
                self.events.emit(event(activity));
            } else if self.activities == MAX_LOGGED_LINES + 1 {
                self.events.info("The rest of this run's output is only in its run files");
            }
        });
    }
}

fn extend_line(line: &mut Vec<u8>, more: &[u8]) {
    let room = MAX_LINE - line.len();
    line.extend_from_slice(&more[..more.len().min(room)]);
}

fn readable_line(activity: &Activity) -> String {
    match activity {
        Activity::Tool { name, detail } => format!("▸ {name} {detail}\n"),
        Activity::Message(text) => format!("{text}\n"),
        Activity::Notice(text) => format!("· {text}\n"),
    }
}

fn event(activity: Activity) -> EventKind {
    let short = |text: &str| shorten(text, 1000).into_owned();
    match activity {
        Activity::Tool { name, detail } => EventKind::ToolCall { name: short(&name), detail: short(&detail) },
        Activity::Message(text) => EventKind::Message { text: short(&text) },
        Activity::Notice(text) => EventKind::Notice { text: short(&text) },
    }
}
