//! An agent's output on its way to the run files, the adapter and the log.

use std::io;
use std::path::Path;

use super::run_file::RunFile;
use crate::agent::{self, Activity, Ending, Reader, Report};
use crate::config::{Size, Tool};
use crate::events::{EventKind, Events};
use crate::process::Stream;
use crate::redact::{Redactor, Secrets};
use crate::text::{plain, shorten};

const MAX_LINE: usize = 16 << 20;

/// More lines than this from one run would only push other PRDs out of the log.
const MAX_LOGGED: usize = 10_000;

struct Pipe {
    stream: Stream,
    redactor: Redactor,
    partial: Vec<u8>,
}

pub struct Transcript {
    pipes: [Pipe; 2],
    sink: Sink,
}

struct Sink {
    reader: Box<dyn Reader>,
    raw: RunFile,
    readable: RunFile,
    events: Events,
    logged: usize,
    used_a_tool: bool,
}

impl Transcript {
    /// Writes `<stem>.jsonl` and `<stem>.txt`.
    pub fn open(stem: &Path, cap: Size, tool: Tool, secrets: &Secrets, events: &Events) -> io::Result<Self> {
        Ok(Self {
            pipes: [Stream::Stdout, Stream::Stderr].map(|stream| Pipe {
                stream,
                redactor: secrets.stream(),
                partial: Vec::new(),
            }),
            sink: Sink {
                reader: agent::reader(tool),
                raw: RunFile::create(&stem.with_added_extension("jsonl"), cap)?,
                readable: RunFile::create(&stem.with_added_extension("txt"), cap)?,
                events: events.clone(),
                logged: 0,
                used_a_tool: false,
            },
        })
    }

    pub fn has_result(&self) -> bool {
        self.sink.reader.has_result()
    }

    pub fn cost_usd(&self) -> Option<f64> {
        self.sink.reader.cost_usd()
    }

    /// Proof that the provider answers.
    pub fn used_a_tool(&self) -> bool {
        self.sink.used_a_tool
    }

    pub fn read(&mut self, stream: Stream, chunk: &[u8]) {
        let pipe = &mut self.pipes[usize::from(stream == Stream::Stderr)];
        self.sink.bytes(stream, &mut pipe.partial, &pipe.redactor.push(chunk));
    }

    pub fn finish(mut self, ending: Ending) -> Report {
        for Pipe { stream, redactor, mut partial } in self.pipes {
            self.sink.bytes(stream, &mut partial, &redactor.finish());
            if !partial.is_empty() {
                self.sink.line(stream, &partial);
            }
        }
        self.sink.reader.finish(ending)
    }
}

impl Sink {
    fn bytes(&mut self, stream: Stream, partial: &mut Vec<u8>, mut bytes: &[u8]) {
        if stream == Stream::Stdout {
            self.raw.write(bytes);
        }
        let keep = |partial: &mut Vec<u8>, more: &[u8]| {
            partial.extend_from_slice(&more[..more.len().min(MAX_LINE - partial.len())])
        };
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            if partial.is_empty() {
                self.line(stream, &bytes[..end]);
            } else {
                keep(partial, &bytes[..end]);
                self.line(stream, &std::mem::take(partial));
            }
            bytes = &bytes[end + 1..];
        }
        keep(partial, bytes);
        self.raw.flush();
        self.readable.flush();
    }

    fn line(&mut self, stream: Stream, line: &[u8]) {
        let Self { reader, readable, events, logged, used_a_tool, .. } = self;
        let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(line));
        reader.line(stream, &line, &mut |activity| {
            *used_a_tool |= matches!(activity, Activity::Tool { .. });
            if !readable.is_full() {
                let text = match &activity {
                    Activity::Tool { name, detail } => format!("▸ {name} {detail}\n"),
                    Activity::Message(text) => format!("{text}\n"),
                    Activity::Notice(text) => format!("· {text}\n"),
                };
                readable.write(plain(&text).as_bytes());
            }
            *logged += 1;
            if *logged <= MAX_LOGGED {
                events.emit(event(activity));
            } else if *logged == MAX_LOGGED + 1 {
                events.info("The rest of this run's output is in its run files only");
            }
        });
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
