//! The daemon in the foreground: its log on stdout and, on a terminal, colour, progress and a summary.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use jiff::tz::TimeZone;
use nix::unistd::{getpgrp, tcgetpgrp};

use super::screen;
use crate::events::log::Lines;
use crate::events::{Event, Sink};
use crate::layout::Layout;
use crate::queue::State;
use crate::status::snapshot::{DoneRows, StatusReader};
use crate::ui::{log, paint, status};

const BUFFERED_LINES: usize = 16_384;
const TICK: Duration = Duration::from_millis(250);
/// How long the exit waits for a reader that has stalled.
const PATIENCE: Duration = Duration::from_secs(2);
const ERASE_BELOW: &str = "\r\x1b[J";

/// A reader that stalls loses lines, rather than holding up the work.
pub struct Console {
    lines: Lines,
    sender: Option<SyncSender<String>>,
    finished: Receiver<()>,
}

impl Console {
    pub fn new(lines: Lines, layout: &Layout, zone: TimeZone) -> io::Result<Self> {
        let ((sender, receiver), (finish, finished)) = (mpsc::sync_channel(BUFFERED_LINES), mpsc::channel());
        let camera = screen::has_colour().then(|| StatusReader::new(layout, zone));
        std::thread::Builder::new().name("console".into()).spawn(move || {
            match camera {
                Some(camera) => show_with_progress(&receiver, camera),
                None => receiver.iter().for_each(|line| write(&(line + "\n"))),
            }
            let _ = finish.send(());
        })?;
        Ok(Self { lines, sender: Some(sender), finished })
    }
}

impl Sink for Console {
    fn receive(&mut self, event: &Event) {
        if let (Some(line), Some(sender)) = (self.lines.of(event), &self.sender) {
            let _ = sender.try_send(line.to_string());
        }
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.sender = None;
        let _ = self.finished.recv_timeout(PATIENCE);
    }
}

/// A closed terminal or pipe does not stop the daemon.
fn write(text: &str) {
    let mut stdout = io::stdout().lock();
    let _ = stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush());
}

/// After `ralphd &`, the bottom of the screen is the shell's.
fn owns_terminal() -> bool {
    tcgetpgrp(io::stdout()).is_ok_and(|group| group == getpgrp())
}

fn show_with_progress(receiver: &Receiver<String>, mut camera: StatusReader) {
    let (mut footer, mut taken, mut is_live, mut is_drawn) = (String::new(), Instant::now(), true, false);
    loop {
        let first = match is_live {
            true => receiver.recv_timeout(TICK),
            false => receiver.recv().map_err(RecvTimeoutError::from),
        };
        if first == Err(RecvTimeoutError::Disconnected) {
            break;
        }
        let lines = first.into_iter().chain(receiver.try_iter().take(BUFFERED_LINES));
        let news: String = lines.map(|line| paint::render(&log::painted(&line), true) + "\n").collect();
        let before = footer.clone();
        if taken.elapsed() >= TICK {
            ((footer, is_live), taken) = (progress(&mut camera), Instant::now());
        }
        // The board may be a moment behind the lines.
        is_live |= !news.is_empty();
        if !owns_terminal() {
            is_drawn = false;
            write(&news);
        } else if !news.is_empty() || footer != before {
            is_drawn = true;
            write(&format!("{ERASE_BELOW}{news}{footer}"));
        }
    }
    let summary = camera.take(DoneRows::Recent).map(|snapshot| status::summary(&snapshot, screen::width()));
    let summary: String = summary.iter().flatten().map(|line| paint::render(line, true) + "\n").collect();
    write(&format!("{}{summary}", if is_drawn { ERASE_BELOW } else { "" }));
}

/// The lines below the log, and whether they change with time alone. They leave the cursor above
/// themselves, so that they can be erased whatever a resize has done to them.
fn progress(camera: &mut StatusReader) -> (String, bool) {
    let Ok(snapshot) = camera.take(DoneRows::None) else { return (String::new(), false) };
    let lines = status::progress(&snapshot, screen::width().saturating_sub(1), screen::height() / 2);
    let text: String = lines.iter().map(|line| format!("\n{}", paint::render(line, true))).collect();
    let is_live = snapshot.prds.iter().any(|row| row.state == State::Running)
        || snapshot.pauses.values().any(|pause| pause.until.is_some());
    (format!("{text}\x1b[{}A\r", lines.len()), is_live)
}
