//! `ralphd logs`.

use std::collections::VecDeque;
use std::io::{self, BufWriter, Write};
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use super::{Exit, Global, Project, print_err, screen};
use crate::events::tail::Tail;
use crate::ui::log::{self, Filter};
use crate::ui::paint;

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// Print the log, or one PRD's part of it
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd logs -f\n  ralphd logs login -n 50")]
pub struct LogsArgs {
    /// A PRD, by any unique part of its name
    name: Option<String>,
    /// Keep printing new lines, across rotation and restarts
    #[arg(long, short)]
    follow: bool,
    /// Begin with the last N lines [default: all, or 20 with --follow]
    #[arg(long, short = 'n', value_name = "N")]
    lines: Option<usize>,
}

pub fn run(global: &Global, args: &LogsArgs) -> Result<Exit> {
    let Project { layout, queue, .. } = Project::open(global)?;
    let found = args.name.as_deref().map(|name| queue.find_anywhere(name)).transpose()?;
    let mut filter = found.as_ref().map(|found| Filter::new(found.slug()));
    let mut tail = Tail::from_start(log::path(&layout));
    if tail.path().exists() && !tail.path().is_file() && !args.follow {
        bail!("ralphd was started with --log {}, which cannot be read back", tail.path().display());
    }
    let (mut most, mut is_first) = (args.lines.or(args.follow.then_some(20)), true);
    loop {
        let mut lines = VecDeque::new();
        tail.read(|line| {
            if filter.as_mut().is_none_or(|filter| filter.admits(line)) {
                lines.push_back(line.to_owned());
                lines.drain(..lines.len().saturating_sub(most.unwrap_or(usize::MAX)));
            }
        });
        if std::mem::take(&mut is_first) && lines.is_empty() && most != Some(0) {
            let about = found.as_ref().map(|found| format!(" about {}", found.slug())).unwrap_or_default();
            print_err(&format!("Nothing{about} is in {} yet", layout.show(tail.path())));
        }
        // A closed pipe is the reader's way to say "enough".
        if print(lines).is_err() || !args.follow {
            return Ok(Exit::Success);
        }
        most = None;
        std::thread::sleep(LOOK_EVERY);
        let path = log::path(&layout);
        if path != tail.path() {
            tail = Tail::from_start(path);
        }
    }
}

fn print(lines: VecDeque<String>) -> io::Result<()> {
    let (mut out, colour) = (BufWriter::new(io::stdout().lock()), screen::has_colour());
    lines.iter().try_for_each(|line| writeln!(out, "{}", paint::render(&log::painted(line), colour)))?;
    out.flush()
}
