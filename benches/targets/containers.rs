//! The benchmarks that run in real containers.

use std::fs;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};

use crate::bare::Bare;
use crate::scratch::{FINISH_STORY, Scratch, prd, time_to_stamp, wait_until};
use crate::{Row, medians, show, timed};

const STAMP: &str = "date +%s%N > \"$SHARED/$RALPH_SLUG\"";

pub fn throughput() -> Result<Vec<Row>> {
    const PRDS: usize = 40;
    const CHECK: &str = "test -f README.md";
    let bare = Bare::connect()?;
    let lane = || -> Result<()> {
        let scratch = Scratch::new("")?;
        scratch.configure(FINISH_STORY, "")?;
        let folders = [&*scratch.repo, &*scratch.shared];
        let copy = scratch.shared.join("prd.json");
        for slug in 0..PRDS / 4 {
            fs::write(&copy, prd(3))?;
            for story in 1..=3 {
                let env = [
                    format!("RALPH_SLUG={slug}"),
                    format!("RALPH_STORY=S{story}"),
                    format!("RALPH_PRD={}", copy.display()),
                ];
                bare.run(&folders, "host", &env, &format!(". {}", scratch.agent_script().display()))?;
                bare.run(&folders, "bridge", &[], CHECK)?;
            }
            bare.run(&folders, "bridge", &[], CHECK)?;
        }
        Ok(())
    };
    let half_baseline = || {
        timed(|| {
            std::thread::scope(|scope| {
                let other = scope.spawn(lane);
                lane().and(other.join().map_err(|_| anyhow!("a lane panicked"))?)
            })
        })
    };
    let drain = |mode: &str| {
        let scratch = Scratch::new("")?;
        scratch.configure(FINISH_STORY, &format!("workers = 2\nchecks.fast = ['{CHECK}']\nnetwork.mode = '{mode}'"))?;
        for slug in 0..PRDS {
            scratch.queue(&format!("{slug:02}"), 3)?;
        }
        timed(|| scratch.drain())
    };
    // Half of the baseline comes before and half after, so that a machine that slows down favours neither side.
    let (first_half, host, allowlist) = (half_baseline()?, drain("host")?, drain("allowlist")?);
    let baseline = first_half + half_baseline()?;
    Ok(vec![
        Row::ratio("40 PRDs × 3 stories, 2 slots, `host` network", baseline, host, 1.05, "≤ 1.05×"),
        Row::ratio("The same with `allowlist`", baseline, allowlist, 0.9, "≤ 0.9×"),
    ])
}

pub fn latency() -> Result<Vec<Row>> {
    let scratch = Scratch::new(
        "echo deps > .gitignore; echo 1 > lock
         for folder in $(seq 100); do mkdir -p src/$folder
         for file in $(seq 50); do seq $folder $file 9999 > src/$folder/$file.txt; done; done",
    )?;
    let settings =
        "workers = 1\nsetup.keep = ['deps']\nsetup.commands = [{ run = 'mkdir -p deps', inputs = ['lock'] }]";
    scratch.configure(&format!("{STAMP}\n{FINISH_STORY}"), settings)?;
    let bare = Bare::connect()?;
    let _daemon = scratch.start(&[])?;
    scratch.queue("first", 1)?;
    scratch.await_log("Nothing more to start", 1)?;
    let [baseline, measured] = medians(9, |round| {
        let began = SystemTime::now();
        let env = [format!("SHARED={}", scratch.shared.display()), "RALPH_SLUG=bare".to_owned()];
        bare.run(&[&scratch.repo, &scratch.shared], "host", &env, STAMP)?;
        let queued = scratch.queue(&round.to_string(), 1)?;
        scratch.await_log("Nothing more to start", round + 2)?;
        Ok([
            time_to_stamp(&scratch.shared.join("bare"), began)?,
            time_to_stamp(&scratch.shared.join(round.to_string()), queued)?,
        ])
    })?;
    let added = measured.saturating_sub(baseline);
    let row = Row::ratio("File in place → agent running, 5,000 files", baseline, measured, 0.0, "≤ +250 ms");
    Ok(vec![Row {
        result: format!("{}, +{}", row.result, show(added)),
        holds: added <= Duration::from_millis(250),
        ..row
    }])
}

const CARGO_PROJECT: &str = r#"
mkdir src .cargo; printf 'target\nvendor\n' > .gitignore
printf '[package]\nname = "tally"\nedition = "2024"\n[dependencies]\nregex = "1"\nserde_json = "1"
clap = { version = "4", features = ["derive"] }\n' > Cargo.toml
cat > src/main.rs <<'END'
#[derive(clap::Parser)]
struct Args { pattern: regex::Regex }
fn main() {
    let args = <Args as clap::Parser>::parse();
    let lines = std::io::stdin().lines().map_while(Result::ok).filter(|line| args.pattern.is_match(line));
    println!("{}", serde_json::json!({ "matches": lines.count() }));
}
END
"#;

pub fn warm_slot() -> Result<Vec<Row>> {
    let scratch = Scratch::new(CARGO_PROJECT)?;
    // Containers get this machine's toolchain, and the crates as an archive, so that they need no network.
    let vendored = Command::new("cargo").args(["vendor", "-q"]).current_dir(&scratch.repo).status()?;
    ensure!(vendored.success(), "cargo vendor failed");
    let toolchain = String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).output()?.stdout)?;
    let shared = scratch.shared.display();
    scratch.sh(&format!(
        "tar -cf {shared}/vendor.tar vendor && rm -r vendor
         printf '[source.crates-io]\\nreplace-with = \"here\"\\n[source.here]\\ndirectory = \"vendor\"\\n' > .cargo/config.toml
         git add -A && git commit -qm 'Lock the crates'"
    ))?;
    let settings = format!(
        "workers = 1\nsetup.keep = ['target', 'vendor']\ncontainer.mounts = ['{shared}:{shared}', '{}:/opt/rust:ro']
         setup.commands = [{{ run = 'tar -xf {shared}/vendor.tar', inputs = ['Cargo.lock'] }}, 'PATH=/opt/rust/bin:$PATH cargo build']",
        toolchain.trim()
    );
    let change =
        "echo \"pub const AT: u128 = $(date +%s%N);\" >> src/main.rs; sed -i \"s/ AT:/ AT_$RALPH_SLUG:/\" src/main.rs";
    scratch.configure(&format!("{STAMP}\n{change}\n{FINISH_STORY}"), &settings)?;
    let _daemon = scratch.start(&[])?;
    scratch.await_log("Started ralphd", 1)?;
    let mut times = Vec::new();
    for slug in ["FIRST", "SECOND"] {
        let queued = scratch.queue(slug, 1)?;
        scratch.await_log("Nothing more to start", times.len() + 1)?;
        times.push(time_to_stamp(&scratch.shared.join(slug), queued).with_context(|| scratch.log())?);
    }
    ensure!(
        scratch.sh("cat .ralph/runs/SECOND/setup-*")?.matches("Compiling").count() == 1,
        "the second build was not incremental"
    );
    let row = Row::ratio("A slot's second PRD, cargo project", times[0], times[1], 0.2, "≥ 5× sooner");
    Ok(vec![Row { result: format!("{:.1}× sooner", times[0].div_duration_f64(times[1])), ..row }])
}

pub fn gates() -> Result<Vec<Row>> {
    let all_land = |prds: usize| -> Result<Duration> {
        let scratch = Scratch::new("")?;
        let wait = "until [ -e \"$SHARED/go\" ]; do sleep 0.05; done";
        scratch.configure(&format!("{FINISH_STORY}\n{STAMP}\n{wait}"), "workers = 8\nchecks.full = ['sleep 10']")?;
        for slug in 0..prds {
            scratch.queue(&slug.to_string(), 1)?;
        }
        let _daemon = scratch.start(&[])?;
        wait_until(|| (0..prds).all(|slug| scratch.shared.join(slug.to_string()).exists()))?;
        fs::write(scratch.shared.join("go"), "")?;
        timed(|| scratch.await_log("Landed on main", prds))
    };
    Ok(vec![Row::ratio("8 PRDs finish together, 10 s gate", all_land(1)?, all_land(8)?, 1.5, "≤ 1.5×")])
}

pub fn idle() -> Result<Vec<Row>> {
    let scratch = Scratch::new("")?;
    scratch.configure(FINISH_STORY, "")?;
    scratch.queue("earlier", 1)?;
    let daemon = scratch.start(&[])?;
    scratch.await_log("Nothing more to start", 1)?;
    let before = daemon.cpu_time()?;
    let began = Instant::now();
    std::thread::sleep(Duration::from_secs(60));
    let share = (daemon.cpu_time()? - before).div_duration_f64(began.elapsed());
    Ok(vec![
        Row::bound("Idle for a minute: CPU", share * 100.0, "% of a core", 0.1, "< 0.1%"),
        Row::bound(
            "Idle for a minute: resident",
            daemon.memory("VmRSS:").context("the daemon is gone")?,
            " MB",
            25.0,
            "< 25 MB",
        ),
    ])
}
