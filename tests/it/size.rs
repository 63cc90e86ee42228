//! Large input, large output, and what is kept of them.

use std::fs;

use crate::support::*;

#[test]
fn a_long_prompt_arrives_whole_and_may_go_unread() {
    let p = Project::new();
    let description = format!("{}the end", "word ".repeat(40_000));
    let queue = |slug| p.prd_with(slug, 1, |prd| prd["userStories"][0]["description"] = json!(description));
    queue("a");
    p.once().exits(0);
    assert!(p.prompt("a", 1).contains(&description));
    p.script("agent", "finish_story");
    queue("b");
    p.once().exits(0);
}

#[test]
fn files_beyond_the_limits_are_refused() {
    let p = Project::new();
    fs::File::create(p.ralph("prd-huge.json")).unwrap().set_len(8 << 30).unwrap();
    p.drop_file("prd-deep.json", "[".repeat(200_000));
    let many: Vec<_> = (0..20_000).map(|id| json!({"id": id, "title": "T"})).collect();
    p.drop_file("prd-many.json", json!({"userStories": many}).to_string());
    p.sh("mkfifo .ralph/prd-pipe.json");
    p.prd("good", 1);
    p.once().exits(1);
    assert_eq!(["huge", "deep", "many"].map(|slug| p.state(slug)), ["failed"; 3]);
    p.assert_landed(&["good"]);
}

/// The most memory that the process has held, in KiB.
#[cfg(target_os = "linux")]
fn peak_memory(daemon: &Daemon) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with("VmHWM:")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// `RALPHD_TEST_FLOOD_MB` sets the size of each flood of output. The default keeps a debug build quick.
#[cfg(target_os = "linux")]
#[test]
fn memory_stays_flat_and_run_files_are_capped_under_a_flood() {
    let megabytes: u64 = std::env::var("RALPHD_TEST_FLOOD_MB").map_or(96, |size| size.parse().unwrap());
    let p = Project::new();
    p.config("log.run_file_size = '1m'");
    let lines = format!("yes \"$(printf '%04000d' 0)\" | head -c {megabytes}m");
    p.agent(&format!("if is flood; then {lines}; head -c {megabytes}m /dev/zero | tr '\\0' x >&2; fi; finish_story"));
    p.check("fast", &format!("if test -e flood-S1.txt; then {lines}; fi"));
    p.prd("calm", 1);
    let daemon = p.start();
    p.await_state("calm", "archived");
    let before = peak_memory(&daemon);
    p.prd("flood", 1);
    assert!(holds_within(DEADLINE * (1 + megabytes as u32 / 100), || p.state("flood") == "archived"));
    let after = peak_memory(&daemon);
    eprintln!("peak memory: {before} KiB before the flood, {after} KiB after");
    // One line may hold 16 MiB, and is copied while it is read.
    assert!(after - before < 64 << 10);
    assert_eq!(p.sh("find .ralph -type f -size +1100k ! -name ralph.log"), "");
}

#[test]
fn the_log_is_rotated_under_its_own_name() {
    let p = Project::new();
    p.config("log.max_size = '2k'");
    for slug in ["a", "b", "c", "d", "e", "f"] {
        p.prd(slug, 3);
    }
    p.once().exits(0);
    assert!(p.exists(".ralph/ralph.log.1"));
    assert!((1..3000).contains(&p.log().len()));
}

#[test]
fn old_run_files_go_once_their_prd_is_archived() {
    let p = Project::new();
    p.agent("! is failed && finish_story");
    for slug in ["old", "recent", "failed"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);
    p.sh("find .ralph/runs/old .ralph/runs/failed -exec touch -t 200001010000 {} +");
    p.once().exits(0);
    assert_eq!(p.sh("ls .ralph/runs"), "failed\nrecent");
}
