//! How many agent runs and gates a night takes. These are counts, so the machine's speed matters little.

use std::fs;

use anyhow::{Result, ensure};

use crate::Row;
use crate::scratch::{FINISH_STORY, Scratch, prd, program};

const HOST: &str = "runtime = 'host'";
/// Both sides have added a line, so a resolver keeps both.
const APPEND: &str = r#"
if [ "$RALPH_STAGE" = resolve ]; then sed -i '/^[<=>|]\{7\}/d' routes.txt; git commit -qam Resolve; exit; fi
sleep 0.3; FILE=routes.txt
"#;

pub fn conflicts() -> Result<Vec<Row>> {
    let resolver_runs = |title: &str| -> Result<usize> {
        let scratch = Scratch::new("echo home > routes.txt")?;
        scratch.configure(
            &format!("{APPEND}{FINISH_STORY}"),
            &format!("{HOST}\nworkers = 8\nchecks.full = ['sleep 0.3']"),
        )?;
        for slug in 0..30 {
            scratch.queue_text(&format!("{slug:02}"), &prd(1).replace("Story", title))?;
        }
        scratch.drain()?;
        ensure!(scratch.sh("sort -u routes.txt | wc -l")? == "31", "a line was lost");
        Ok(scratch.log().matches("Agent to resolve").count())
    };
    Ok(vec![
        Row::count("30 PRDs append to one file, 8 slots", resolver_runs("Add a route")?, "resolver runs", 30),
        Row::count("The same, and the PRDs name the file", resolver_runs("Add to routes.txt")?, "resolver runs", 8),
    ])
}

pub fn flaky() -> Result<Vec<Row>> {
    const PRDS: usize = 40;
    const CHECK: &str = "test $(shuf -i 1-100 -n 1) -gt 15";
    let scratch = Scratch::new("")?;
    ensure!(scratch.ralphd(&["init", "--no-docker"]).output()?.status.success(), "init failed");
    let written: toml::Table = fs::read_to_string(scratch.repo.join(".ralph/config.toml"))?.parse()?;
    let retries = &written["checks"]["retries"];
    let settings = format!("{HOST}\nchecks = {{ fast = ['{CHECK}'], full = ['{CHECK} # full'], retries = {retries} }}");
    scratch.configure(&format!("echo >> \"$SHARED/runs\"\n{FINISH_STORY}"), &settings)?;
    for slug in 0..PRDS {
        scratch.queue(&format!("{slug:02}"), 1)?;
    }
    scratch.drain()?;
    let report = scratch.sh(&format!("'{}' report", program()))?;
    ensure!(report.contains("flaky"), "the report names no flaky check:\n{report}");
    let extra = fs::read_to_string(scratch.shared.join("runs"))?.len() - PRDS;
    Ok(vec![Row::count("40 PRDs, checks flake 15% of the time", (extra * 100).div_ceil(PRDS), "% more agent runs", 5)])
}

pub fn blocked() -> Result<Vec<Row>> {
    let scratch = Scratch::new("")?;
    let agent = format!("case $RALPH_SLUG in a*) FILE=README.md;; esac\n{FINISH_STORY}");
    scratch.configure(&agent, &format!("{HOST}\nworkers = 1\nchecks.full = ['true']"))?;
    scratch.sh("echo mine > README.md")?;
    for slug in 0..15 {
        scratch.queue(&format!("{}{slug:02}", if slug < 5 { 'a' } else { 'b' }), 1)?;
    }
    scratch.ralphd(&["--once"]).status()?;
    let log = scratch.log();
    ensure!(log.matches("Landed on main").count() == 10, "not every other PRD landed:\n{log}");
    Ok(vec![Row::count("15 PRDs, 5 of them blocked by your edits", log.matches("] Gate: ").count(), "gates", 20)])
}
