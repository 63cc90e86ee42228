//! The output of a daemon in the foreground: its log on stdout and, on a terminal, colour, progress and a summary.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use nix::unistd::{getpgrp, tcgetpgrp};

use super::screen;
use crate::events::log::{Lines, LogLine};
use crate::events::{Event, Sink};
use crate::layout::Layout;
use crate::queue::State;
use crate::status::snapshot::{DoneRows, StatusReader};
use crate::ui::{log, paint, status};

const MAX_BUFFERED_LINES: usize = 16_384;
const REFRESH_INTERVAL: Duration = Duration::from_millis(250);
/// How long the exit waits for a reader of stdout that has stalled.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
const ERASE_BELOW: &str = "\r\x1b[J";

/// The sink that prints the log. If the reader of stdout stalls, lines are dropped so that the work goes on.
pub struct Console {
    lines: Lines,
    /// Lines are boxed, because the channel allocates its whole capacity at once.
    sender: Option<SyncSender<Box<LogLine>>>,
    finished: Receiver<()>,
}

impl Console {
    pub fn new(lines: Lines, layout: &Layout, zone: TimeZone) -> io::Result<Self> {
        let (sender, receiver) = mpsc::sync_channel(MAX_BUFFERED_LINES);
        let (finish, finished) = mpsc::channel();
        let status_reader = screen::has_colour().then(|| StatusReader::new(layout, zone));
        std::thread::Builder::new().name("console".into()).spawn(move || {
            match status_reader {
                Some(status_reader) => print_with_progress(&receiver, status_reader),
                None => print_plain(&receiver),
            }
            let _ = finish.send(());
        })?;
        Ok(Self { lines, sender: Some(sender), finished })
    }
}

impl Sink for Console {
    fn receive(&mut self, event: &Event) {
        if let Some(sender) = &self.sender
            && let Some(line) = self.lines.format(event)
        {
            let _ = sender.try_send(Box::new(line));
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.sender = None;
        let _ = self.finished.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// Errors are ignored, so that a closed terminal or pipe does not stop the daemon.
fn write(text: &str) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}

/// This is false after `ralphd &`. The bottom of the screen then belongs to the shell.
fn owns_terminal() -> bool {
    tcgetpgrp(io::stdout()).is_ok_and(|group| group == getpgrp())
}

fn print_plain(receiver: &Receiver<Box<LogLine>>) {
    for line in receiver {
        write(&format!("{line}\n"));
    }
}

fn print_with_progress(receiver: &Receiver<Box<LogLine>>, mut status_reader: StatusReader) {
    let mut footer = String::new();
    let mut last_refresh = Instant::now();
    // While the footer cannot change, the thread sleeps until the next line.
    let mut may_change = true;
    let mut is_footer_drawn = false;
    while let Some(new_lines) = receive_lines(receiver, may_change.then_some(REFRESH_INTERVAL)) {
        let mut has_footer_changed = false;
        if last_refresh.elapsed() >= REFRESH_INTERVAL {
            let current = Footer::read(&mut status_reader);
            has_footer_changed = current.text != footer;
            footer = current.text;
            may_change = current.changes_with_time;
            last_refresh = Instant::now();
        }
        // The live status is written a moment after the lines, so it has to be read once more.
        may_change |= !new_lines.is_empty();
        if !owns_terminal() {
            is_footer_drawn = false;
            write(&new_lines);
        } else if !new_lines.is_empty() || has_footer_changed {
            is_footer_drawn = true;
            write(&format!("{ERASE_BELOW}{new_lines}{footer}"));
        }
    }
    let erase = if is_footer_drawn { ERASE_BELOW } else { "" };
    write(&format!("{erase}{}", summary(&mut status_reader)));
}

/// Waits for log lines, and returns them as coloured text. The text is empty after a timeout.
/// Returns `None` once the sink is closed.
fn receive_lines(receiver: &Receiver<Box<LogLine>>, timeout: Option<Duration>) -> Option<String> {
    let received = match timeout {
        Some(timeout) => receiver.recv_timeout(timeout),
        None => receiver.recv().map_err(RecvTimeoutError::from),
    };
    let first = match received {
        Ok(line) => Some(line),
        Err(RecvTimeoutError::Timeout) => None,
        Err(RecvTimeoutError::Disconnected) => return None,
    };
    let lines = first.into_iter().chain(receiver.try_iter().take(MAX_BUFFERED_LINES));
    Some(lines.map(|line| paint::to_ansi(&log::styled(&line.parts())) + "\n").collect())
}

fn summary(status_reader: &mut StatusReader) -> String {
    let Ok(snapshot) = status_reader.take(DoneRows::Recent) else { return String::new() };
    status::summary(&snapshot, screen::width()).iter().map(|line| paint::to_ansi(line) + "\n").collect()
}

/// The progress lines below the log.
#[derive(Default)]
struct Footer {
    /// The text leaves the cursor above the footer. So the footer can be erased even after a resize has rewrapped it.
    text: String,
    /// Whether the footer shows a clock that runs.
    changes_with_time: bool,
}

impl Footer {
    fn read(status_reader: &mut StatusReader) -> Self {
        let Ok(snapshot) = status_reader.take(DoneRows::None) else { return Self::default() };
        let lines = status::progress(&snapshot, screen::width().saturating_sub(1), screen::height() / 2);
        let text: String = lines.iter().map(|line| format!("\n{}", paint::to_ansi(line))).collect();
        let cursor_up = format!("\x1b[{}A\r", lines.len());
        let changes_with_time = snapshot.prds.iter().any(|row| row.state == State::Running)
            || snapshot.pauses.values().any(|pause| pause.until.is_some());
        Self { text: text + &cursor_up, changes_with_time }
    }
}
