//! What the supervisor adds, each as a ratio against a baseline from the same run.

mod bare;
mod containers;
mod growth;
mod host;
mod network;
mod runs;
mod scratch;

use std::time::{Duration, Instant};

use anyhow::Result;

/// One line of the table.
pub struct Row {
    work: &'static str,
    baseline: String,
    measured: String,
    result: String,
    target: String,
    holds: bool,
}

impl Row {
    /// Holds if `measured` is at most `limit` times `baseline`.
    fn ratio(work: &'static str, baseline: Duration, measured: Duration, limit: f64, target: &'static str) -> Self {
        let ratio = measured.div_duration_f64(baseline);
        Self {
            work,
            baseline: show(baseline),
            measured: show(measured),
            result: format!("{ratio:.2}×"),
            target: target.to_owned(),
            holds: ratio <= limit,
        }
    }

    /// Holds if `value` is under `limit`.
    fn bound(work: &'static str, value: f64, unit: &str, limit: f64, target: &'static str) -> Self {
        let result = format!("{value:.*}{unit}", if value < 1.0 { 3 } else { 0 });
        Self {
            work,
            baseline: String::new(),
            measured: String::new(),
            result,
            target: target.to_owned(),
            holds: value < limit,
        }
    }

    /// Holds if `count` is at most `limit`.
    fn count(work: &'static str, count: usize, unit: &str, limit: usize) -> Self {
        let result = format!("{count} {unit}").replace(" %", "%");
        Self {
            work,
            baseline: String::new(),
            measured: String::new(),
            result,
            target: format!("≤ {limit}"),
            holds: count <= limit,
        }
    }
}

fn show(time: Duration) -> String {
    match time.as_secs_f64() {
        seconds if seconds < 0.1 => format!("{:.1} ms", seconds * 1e3),
        seconds if seconds < 1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds => format!("{seconds:.1} s"),
    }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<Duration> {
    let began = Instant::now();
    work()?;
    Ok(began.elapsed())
}

/// The medians of two measurements. They alternate, so that a period of high load affects both.
fn medians(rounds: usize, mut round: impl FnMut(usize) -> Result<[Duration; 2]>) -> Result<[Duration; 2]> {
    let pairs = (0..rounds).map(&mut round).collect::<Result<Vec<_>>>()?;
    Ok([0, 1].map(|side| {
        let mut times: Vec<Duration> = pairs.iter().map(|pair| pair[side]).collect();
        times.sort();
        times[rounds / 2]
    }))
}

type Benchmark = fn() -> Result<Vec<Row>>;

const BENCHMARKS: [(&str, Benchmark); 15] = [
    ("conflicts", runs::conflicts),
    ("flaky", runs::flaky),
    ("blocked", runs::blocked),
    ("throughput", containers::throughput),
    ("latency", containers::latency),
    ("warm", containers::warm_slot),
    ("gates", containers::gates),
    ("stream", host::stream),
    ("scale", host::scale),
    ("files", growth::large_repository),
    ("chain", growth::chain),
    ("edits", growth::equal_edits),
    ("large", growth::large_file),
    ("network", network::network),
    ("idle", containers::idle),
];

fn main() -> Result<()> {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        anyhow::bail!("there is no benchmark `{unknown}`; choose from {}", names.join(", "));
    }
    println!("| Work | Baseline | ralphd | Result | Target | Holds |\n|---|---|---|---|---|---|");
    for (_, benchmark) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|w| w == name)) {
        for Row { work, baseline, measured, result, target, holds } in benchmark()? {
            println!(
                "| {work} | {baseline} | {measured} | {result} | {target} | {} |",
                if holds { "yes" } else { "no" }
            );
        }
    }
    Ok(())
}
