//! The benchmarks of the supervisor alone, in the host runtime.

use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::scratch::{FINISH_STORY, Scratch, prd};
use crate::{Row, medians, timed};

const RECORDING: &str = include_str!("../../tests/fixtures/streams/claude/success.jsonl");

pub fn stream() -> Result<Vec<Row>> {
    let scratch = Scratch::new("")?;
    let lines: Vec<&str> = RECORDING.lines().collect();
    let result = &lines[lines.len() - 1..];
    let turns = lines[1..lines.len() - 1].iter().cycle().take(199_998);
    let stream: Vec<&str> = lines[..1].iter().chain(turns).chain(result).copied().collect();
    let file = scratch.shared.join("stream.jsonl");
    fs::write(&file, stream.join("\n") + "\n")?;
    // Uncapped, so that ralphd writes as much as jq does.
    let settings = "runtime = 'host'\nagent.tool = 'claude'\nlog.run_file_size = '1g'";
    scratch.configure(&format!("{FINISH_STORY}\ncat {}", file.display()), settings)?;
    let [baseline, measured] = medians(3, |round| {
        scratch.queue(&round.to_string(), 1)?;
        Ok([timed(|| scratch.sh(&format!("jq -c . {0} > {0}.copy", file.display())))?, timed(|| scratch.drain())?])
    })?;
    ensure!(scratch.log().matches("2000 tokens in").count() == 3, "the last line of a stream was not read");
    Ok(vec![Row::ratio("200,000 stream lines", baseline, measured, 1.0, "≤ 1×")])
}

/// A hundred files, of which each PRD changes one, so that the tree does not grow with the queue.
fn with_archive(archived: usize) -> Result<Scratch> {
    let scratch = Scratch::new("for n in $(seq -w 0 99); do echo > $n.txt; done")?;
    scratch.configure(
        &format!("FILE=${{RALPH_SLUG#??}}.txt\n{FINISH_STORY}"),
        "runtime = 'host'\nworkers = 32\nchecks.fast = ['true']",
    )?;
    for n in 0..archived {
        let folder =
            scratch.repo.join(format!(".ralph/archive/2025-{:02}-{:02}/prd-old-{n}~done", n % 12 + 1, n % 28 + 1));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("prd-old-{n}~done.json")), prd(1).replace("false", "true"))?;
    }
    Ok(scratch)
}

/// The time for each PRD, and the daemon's peak memory.
fn drain(scratch: &Scratch, prds: u32) -> Result<(Duration, f64)> {
    for slug in 0..prds {
        scratch.queue(&format!("{slug:04}"), 1)?;
    }
    nix::unistd::sync();
    let began = Instant::now();
    let mut daemon = scratch.start(&["--once"])?;
    let mut peak = 0.0;
    while daemon.0.try_wait()?.is_none() {
        peak = daemon.memory("VmHWM:").unwrap_or(peak);
        std::thread::sleep(Duration::from_millis(20));
    }
    ensure!(daemon.0.wait()?.success(), "not every PRD landed:\n{}", scratch.sh("head .ralph/*.txt")?);
    Ok((began.elapsed() / prds, peak))
}

pub fn scale() -> Result<Vec<Row>> {
    let small = with_archive(0)?;
    let large = with_archive(10_000)?;
    let (baseline, _) = drain(&small, 100)?;
    let (measured, peak) = drain(&large, 1000)?;
    fs::remove_dir_all(small.repo.join(".ralph/archive"))?;
    let status = |scratch: &Scratch| {
        timed(|| {
            ensure!(scratch.ralphd(&["status"]).status()?.success(), "status failed");
            Ok(())
        })
    };
    let [empty, full] = medians(21, |_| Ok([status(&small)?, status(&large)?]))?;
    Ok(vec![
        Row::ratio("1,000 PRDs, 32 slots, 10,000 archived: per PRD", baseline, measured, 1.2, "≤ 1.2×"),
        Row::bound("The same: peak resident", peak, " MB", 100.0, "< 100 MB"),
        Row::ratio("The same: `status`", empty, full, 2.0, "≤ 2×"),
    ])
}
