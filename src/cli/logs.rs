//! `ralphd logs`.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;

use super::{Exit, Global, Project, print_err, screen};
use crate::events::log_parser::PrdFilter;
use crate::events::tail::Tail;
use crate::layout::Layout;
use crate::ui::log;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const DEFAULT_LINES_WITH_FOLLOW: usize = 20;

/// Print the log, or only the lines about one PRD
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd logs -f\n  ralphd logs login -n 50")]
pub struct LogsArgs {
    /// The PRD's name, or a unique part of it
    name: Option<String>,
    /// Keep printing new lines, even after a log rotation or a restart
    #[arg(long, short)]
    follow: bool,
    /// Begin with the last N lines [default: all, or 20 with --follow]
    #[arg(long, short = 'n', value_name = "N")]
    lines: Option<usize>,
}

pub fn run(global: &Global, args: &LogsArgs) -> Result<Exit> {
    let Project { layout, queue, .. } = Project::open(global)?;
    let found = args.name.as_deref().map(|name| queue.find_anywhere(name)).transpose()?;
    let mut filter = found.map(|found| PrdFilter::new(found.slug()));
    let mut tail = Tail::from_start(log::path(&layout));
    if tail.is_stream() && !args.follow {
        bail!("ralphd was started with --log {}, which this command cannot read", tail.path().display());
    }

    let max_lines = args.lines.unwrap_or(if args.follow { DEFAULT_LINES_WITH_FOLLOW } else { usize::MAX });
    let mut lines = read_last(&layout, &mut tail, &mut filter, max_lines);
    if lines.is_empty() && max_lines > 0 {
        let about = filter.as_ref().map(|filter| format!(" about {}", filter.slug())).unwrap_or_default();
        print_err(&format!("Nothing{about} is in {} yet", layout.show(tail.path())));
    }
    loop {
        let printed = screen::try_print(lines.iter().map(|line| log::styled_from_file(line)));
        // A closed pipe means that the reader has seen enough.
        if printed.is_err() || !args.follow {
            return Ok(Exit::Success);
        }
        std::thread::sleep(POLL_INTERVAL);
        lines = read_last(&layout, &mut tail, &mut filter, usize::MAX);
    }
}

/// Reads the new lines, and returns the last `max_lines` of those that pass the filter.
fn read_last(layout: &Layout, tail: &mut Tail, filter: &mut Option<PrdFilter>, max_lines: usize) -> VecDeque<String> {
    let mut lines = VecDeque::new();
    log::read_new(layout, tail, |line| {
        let is_wanted = filter.as_mut().is_none_or(|filter| filter.accept(line));
        if is_wanted {
            lines.push_back(line.to_owned());
            lines.drain(..lines.len().saturating_sub(max_lines));
        }
    });
    lines
}
