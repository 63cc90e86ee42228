//! `ralph.log`: a line for each event and, with `RALPH_DEBUG=1`, for each program that ralphd runs.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use tracing::Subscriber;
use tracing_appender::non_blocking::{NonBlocking, NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

use super::format::marker;
use super::rotating::RotatingFile;
use super::{Event, Sink, Tone};
use crate::config::Config;
use crate::redact::Secrets;
use crate::text::one_line;

/// Turns events into log lines, for the file and for a terminal.
#[derive(Clone)]
pub struct Lines {
    zone: TimeZone,
    secrets: Secrets,
}

/// One line of the log: `HH:MM:SS [tag] message`.
pub struct LogLine {
    date: Date,
    clock: String,
    tag: String,
    slot: Option<usize>,
    message: String,
    tone: Tone,
}

/// What a terminal needs to colour a line. It comes from an event, or from `log_parser`.
#[derive(Debug, PartialEq, Eq)]
pub struct LineParts<'a> {
    pub clock: &'a str,
    pub tag: &'a str,
    /// The slot that the tag names.
    pub slot: Option<usize>,
    pub message: &'a str,
    pub tone: Tone,
}

impl LogLine {
    pub fn parts(&self) -> LineParts<'_> {
        LineParts { clock: &self.clock, tag: &self.tag, slot: self.slot, message: &self.message, tone: self.tone }
    }
}

impl fmt::Display for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} [{}] {}", self.clock, self.tag, self.message)
    }
}

impl Lines {
    pub fn new(config: &Config, secrets: Secrets) -> Self {
        Self { zone: config.timezone(), secrets }
    }

    /// Returns `None` for an event that the log does not show.
    pub fn format(&self, event: &Event) -> Option<LogLine> {
        let line = self.daemon_line(event.time, &event.message(&self.zone)?, event.tone());
        Some(LogLine { tag: event.tag(), slot: event.slot, ..line })
    }

    fn daemon_line(&self, time: Timestamp, message: &str, tone: Tone) -> LogLine {
        let local = self.zone.to_datetime(time);
        LogLine {
            date: local.date(),
            clock: format!("{:02}:{:02}:{:02}", local.hour(), local.minute(), local.second()),
            tag: marker::DAEMON_TAG.to_owned(),
            slot: None,
            message: self.secrets.redact(message).into_owned(),
            tone,
        }
    }
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &tracing::Event<'_>,
    ) -> fmt::Result {
        let mut message = format!("{} ", marker::DEBUG);
        context.format_fields(Writer::new(&mut message), event)?;
        writeln!(out, "{}", self.daemon_line(Timestamp::now(), &one_line(&message), Tone::Muted))
    }
}

/// The sink that writes the log file.
pub struct Log {
    lines: Lines,
    writer: NonBlocking,
    /// The date of the last line. Lines show only a time, so each new date gets a heading.
    date: Option<Date>,
    _flush_on_drop: WorkerGuard,
}

impl Log {
    pub fn open(path: &Path, config: &Config, lines: Lines) -> io::Result<Self> {
        let file = RotatingFile::open(path, config.log.max_size.0)?;
        let (writer, guard) = NonBlockingBuilder::default().lossy(false).buffered_lines_limit(4096).finish(file);
        if std::env::var_os("RALPH_DEBUG").is_some_and(|value| !value.is_empty()) {
            let layer = tracing_subscriber::fmt::layer().event_format(lines.clone()).with_writer(writer.clone());
            let only_ralphd = Targets::new().with_target("ralphd", tracing::Level::DEBUG);
            tracing::subscriber::set_global_default(tracing_subscriber::registry().with(layer).with(only_ralphd))
                .map_err(io::Error::other)?;
        }
        Ok(Self { lines, writer, date: None, _flush_on_drop: guard })
    }
}

impl Sink for Log {
    fn receive(&mut self, event: &Event) {
        use marker::{DAEMON_TAG, DATE};

        let Some(line) = self.lines.format(event) else { return };
        let text = if self.date == Some(line.date) {
            format!("{line}\n")
        } else {
            format!("{} [{DAEMON_TAG}] {DATE} {} {DATE}\n{line}\n", line.clock, line.date)
        };
        self.date = Some(line.date);
        // There is nowhere left to report a log that cannot be written.
        let _ = self.writer.write_all(text.as_bytes());
    }
}
