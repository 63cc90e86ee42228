//! `ralphd doctor`.

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::run::SettingFlags;
use super::signals::Signals;
use super::{Exit, Global, print_out};
use crate::doctor::{self, Finding, Level};
use crate::text::{count, one_line};

/// Find problems that would stop a run, and show how to fix them
///
/// It builds no image and calls no model. It exits with 1 if it finds a problem.
#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd doctor\n  ralphd doctor --no-docker --tool codex")]
pub struct DoctorArgs {
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingFlags,
}

pub async fn run(global: &Global, args: &DoctorArgs) -> Result<Exit> {
    let signals = Signals::install()?;
    let dir = global.dir.clone().unwrap_or_else(|| ".".into());
    let on_finding: fn(&Finding) = if args.json { |_| () } else { print_finding };
    let findings = doctor::examine(&dir, &args.settings.overrides(), &signals.shutdown, on_finding).await;
    if let Some(exit) = signals.exit() {
        return Ok(exit);
    }
    let count_at = |level| findings.iter().filter(|finding| finding.level == level).count();
    let problems = count_at(Level::Problem);
    let warnings = count_at(Level::Warning);
    if args.json {
        print_out(&format!("{:#}", json!({ "problems": problems, "warnings": warnings, "findings": findings })));
    } else {
        print_out(&format!("\n{}, {}", count(problems, "problem", "problems"), count(warnings, "warning", "warnings")));
    }
    Ok(Exit::from_success(problems == 0))
}

fn print_finding(finding: &Finding) {
    let label = match finding.level {
        Level::Ok => "ok",
        Level::Warning => "warning",
        Level::Problem => "PROBLEM",
    };
    print_out(&format!("{label:<8} {:<12} {}", finding.topic, one_line(&finding.text)));
    if let Some(fix) = &finding.fix {
        print_out(&format!("{:<21} fix: {}", "", one_line(fix)));
    }
}
