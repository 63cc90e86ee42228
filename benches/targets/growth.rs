//! Costs that must not grow faster than the job: many files, many PRDs, many edits, one large file.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::scratch::{FINISH_STORY, Scratch, cpu_time, prd};
use crate::{Row, medians};

const HOST: &str = "runtime = 'host'";

/// A script that makes `count` small files below `folder`, fifty in each subfolder.
fn many_files(folder: &str, count: usize) -> String {
    format!(
        "seq 0 {} | sed 's,^,{folder}/,' | xargs mkdir -p
         seq 0 {} | awk '{{ file = \"{folder}/\" int($1 / 50) \"/\" $1; print \"file\", $1 > file; close(file) }}'",
        count / 50 - 1,
        count - 1
    )
}

pub fn large_repository() -> Result<Vec<Row>> {
    const STORIES: u32 = 11;
    let scratch =
        Scratch::new(&format!("git config gc.auto 0; echo deps > .gitignore\n{}", many_files("src", 50_000)))?;
    let fill = scratch.shared.join("fill.sh");
    std::fs::write(&fill, many_files("deps", 200_000))?;
    scratch.sh(&format!("git repack -qad; sh {}", fill.display()))?;
    let settings = format!(
        "{HOST}\nworkers = 1\nchecks.fast = ['true']\nsetup.keep = ['deps']
         setup.commands = [{{ run = 'sh {}', inputs = ['README.md'] }}]",
        fill.display()
    );
    // The agent runs no git, whose time would count as ralphd's.
    let agent = FINISH_STORY.replace("git add -A && git commit -qm \"$RALPH_STORY\"", "");
    scratch.configure(&agent, &settings)?;
    let daemon = scratch.start(&[])?;
    let mut landed = 0;
    let mut cpu_for = |stories: u32| -> Result<Duration> {
        let before = daemon.cpu_time()?;
        landed += 1;
        scratch.queue(&landed.to_string(), stories as usize)?;
        scratch.await_log("Nothing more to start", landed)?;
        Ok(daemon.cpu_time()? - before)
    };
    cpu_for(1)?;
    scratch.sh("git status")?;
    let [status, story] = medians(3, |_| {
        let before = cpu_time(std::process::id())?;
        scratch.sh("for n in $(seq 10); do git status --ignored; done")?;
        let status = (cpu_time(std::process::id())? - before) / 10;
        let (short, long) = (cpu_for(1)?, cpu_for(STORIES)?);
        Ok([status, long.saturating_sub(short) / (STORIES - 1)])
    })?;
    Ok(vec![Row::ratio("A story's CPU time: 50,000 files, 200,000 kept", status, story, 2.0, "≤ 2×")])
}

pub fn chain() -> Result<Vec<Row>> {
    let pass = |prds: usize| -> Result<Duration> {
        let scratch = Scratch::new("")?;
        scratch.configure(FINISH_STORY, HOST)?;
        for slug in 1..=prds {
            let depends_on = format!("{{\"dependsOn\": [\"p{:04}\"], ", slug - 1);
            scratch.queue_text(&format!("p{slug:04}"), &prd(1).replacen('{', &depends_on, 1))?;
        }
        let began = Instant::now();
        scratch.ralphd(&["--once"]).status()?;
        let time = began.elapsed();
        scratch.await_log("waits for", prds - 1)?;
        Ok(time)
    };
    let [short, long] = medians(5, |_| Ok([pass(60)?, pass(600)?]))?;
    Ok(vec![Row::ratio("A pass over a `dependsOn` chain of 600, against 60", short, long, 12.0, "≤ 12×")])
}

pub fn equal_edits() -> Result<Vec<Row>> {
    const FORMAT: &str = "git ls-files src | head -300 | xargs sed -i s/file/FILE/";
    let landing = |owners_edits: &str| -> Result<Duration> {
        let scratch = Scratch::new(&format!("git config gc.auto 0\n{}", many_files("src", 10_000)))?;
        scratch.configure(&format!("{FORMAT}\n{FINISH_STORY}"), HOST)?;
        scratch.sh(owners_edits)?;
        scratch.queue("format", 1)?;
        let daemon = scratch.start(&[])?;
        scratch.await_log("Landed on main", 1)?;
        daemon.cpu_time()
    };
    Ok(vec![Row::ratio(
        "CPU time with 300 equal edits of yours in the way",
        landing("true")?,
        landing(FORMAT)?,
        3.0,
        "≤ 3×",
    )])
}

pub fn large_file() -> Result<Vec<Row>> {
    let scratch = Scratch::new("")?;
    scratch.configure(&format!("head -c 400M /dev/zero > disk.img\n{FINISH_STORY}"), HOST)?;
    scratch.queue("large", 1)?;
    let daemon = scratch.start(&[])?;
    scratch.await_log("Landed on main", 1)?;
    let peak = daemon.memory("VmHWM:").context("the daemon is gone")?;
    Ok(vec![Row::bound("A 400 MB file on a branch: peak resident", peak, " MB", 100.0, "< 100 MB")])
}
