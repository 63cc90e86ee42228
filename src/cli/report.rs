//! `ralphd report`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::Args;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

use super::{Exit, Global, Project, print_err, print_out, screen};
use crate::config::Span;
use crate::error::Problem;
use crate::status::snapshot::StatusReader;
use crate::ui::report::{Report, html, text};

/// Show what landed, what did not and why, and the time and cost
#[derive(Args)]
#[command(after_help = "Examples:
  ralphd report
  ralphd report --since 3d --html report.html
  ralphd report --since '2026-03-04 18:00'")]
pub struct ReportArgs {
    /// How far back to look: a duration, or a date with an optional time
    #[arg(long, value_name = "WHEN", default_value = "12h")]
    since: String,
    /// Write one HTML page with the diffs and a timeline of the slots; use - for stdout
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

pub fn run(global: &Global, args: &ReportArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let sources = project.detail_sources();
    let mut reader = StatusReader::new(&project.layout, sources.zone.clone());
    let report = Report::gather(&project.layout, &mut reader, parse_since(&args.since, &sources.zone)?)?;
    match &args.html {
        None => screen::print(text::render(&report, screen::width())),
        Some(path) if path.as_os_str() == "-" => print_out(&html::render(&report, &sources)?),
        Some(path) => {
            let page = html::render(&report, &sources)?;
            std::fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
            print_err(&format!("Wrote {}", path.display()));
        }
    }
    Ok(Exit::Success)
}

pub(super) fn parse_since(since: &str, zone: &TimeZone) -> Result<Timestamp> {
    let now = Timestamp::now();
    let time = since.parse().ok().or_else(|| parse_local_time(since, zone)).or_else(|| parse_time_ago(since, now));
    match time {
        Some(time) if time > now => bail!("--since {since} is in the future"),
        Some(time) => Ok(time),
        None => bail!(Problem::new(
            format!("--since {since:?} is not a duration or a date"),
            "write it like 12h, 3d, 2026-03-04 or '2026-03-04 18:00'"
        )),
    }
}

fn parse_local_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    zone.to_timestamp(text.parse::<DateTime>().ok()?).ok()
}

fn parse_time_ago(text: &str, now: Timestamp) -> Option<Timestamp> {
    // `Span` reads a bare number as seconds, which nobody means here.
    if text.parse::<f64>().is_ok() {
        return None;
    }
    now.checked_sub(text.parse::<Span>().ok()?.0).ok()
}
