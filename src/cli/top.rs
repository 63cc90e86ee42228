//! `ralphd top`.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use clap::Args;
use futures_util::FutureExt;
use nix::sys::signal::Signal;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyEvent, KeyEventKind};
use tokio::signal::unix::{SignalKind, signal};

use super::{Exit, Global, Project, screen};
use crate::error::Problem;
use crate::sync::blocking;
use crate::ui::top::Top;

const REFRESH_INTERVAL: Duration = Duration::from_millis(400);

/// Watch and control the queue on a live screen
#[derive(Args)]
#[command(after_help = "Press ? for the keys, and q to quit. The daemon keeps running.

Examples:
  ralphd --detach && ralphd top
  ralphd -C ~/work/shop top")]
pub struct TopArgs {}

pub fn run(global: &Global) -> Result<Exit> {
    let project = Project::open(global)?;
    if !screen::is_terminal() || !std::io::stdin().is_terminal() {
        bail!(Problem::new("`ralphd top` needs a terminal", "use `ralphd status` or `ralphd logs -f` instead"));
    }
    let mut top = Top::open(project.detail_sources(), screen::width())?;
    let mut terminal = ratatui::try_init().context("cannot set up the terminal")?;
    let result = blocking(|| event_loop(&mut top, &mut terminal));
    ratatui::try_restore().context("cannot restore the terminal")?;
    result
}

fn event_loop(top: &mut Top, terminal: &mut DefaultTerminal) -> Result<Exit> {
    // These signals are caught so that the terminal is restored. After SIGHUP, there is no terminal to restore.
    let mut signals =
        [(Signal::SIGINT, signal(SignalKind::interrupt())?), (Signal::SIGTERM, signal(SignalKind::terminate())?)];
    let mut last_refresh = Instant::now();
    loop {
        terminal.draw(|frame| top.draw(frame))?;
        if let Some(key) = read_key(REFRESH_INTERVAL.saturating_sub(last_refresh.elapsed()))? {
            let flow = top.handle_key(key);
            if flow.is_break() {
                return Ok(Exit::Success);
            }
        }
        for (signal, stream) in &mut signals {
            let received = stream.recv().now_or_never();
            if received.is_some() {
                return Ok(Exit::Signal(*signal as u8));
            }
        }
        if last_refresh.elapsed() >= REFRESH_INTERVAL {
            top.refresh();
            last_refresh = Instant::now();
        }
    }
}

/// Returns `None` after `timeout`, or for another terminal event such as a resize.
fn read_key(timeout: Duration) -> Result<Option<KeyEvent>> {
    if !event::poll(timeout)? {
        return Ok(None);
    }
    Ok(match event::read()? {
        Event::Key(key) if key.kind != KeyEventKind::Release => Some(key),
        _ => None,
    })
}
