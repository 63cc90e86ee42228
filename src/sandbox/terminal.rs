//! The user's terminal during an interactive command.

use std::io::{self, Read};

use ratatui::crossterm::terminal;
use tokio::sync::mpsc;

/// Reads stdin on a thread of its own. With tokio's stdin, ralphd could not exit while a read is waiting.
pub fn read_stdin() -> mpsc::Receiver<Vec<u8>> {
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            if sender.blocking_send(buffer[..length].to_vec()).is_err() {
                break;
            }
        }
    });
    receiver
}

/// Keeps the terminal in raw mode until it is dropped.
pub struct RawMode;

impl RawMode {
    /// Does nothing unless the command has a `tty`.
    pub fn enter_if(tty: bool) -> io::Result<Option<Self>> {
        if !tty {
            return Ok(None);
        }
        terminal::enable_raw_mode()?;
        Ok(Some(Self))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        let _ = terminal::disable_raw_mode();
    }
}
