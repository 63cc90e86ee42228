//! Steering a daemon: cancel, retry, pause, scale, stop, wait, and reloading its config.

use crate::support::*;

const HELD: &str = "raise $RALPH_SLUG-began; await $RALPH_SLUG-go; finish_story";

fn start_daemon(p: &Project) -> Daemon {
    let daemon = p.start();
    p.await_log(&format!("pid {}", daemon.pid()));
    daemon
}

#[test]
fn a_cancelled_prd_keeps_its_work_and_a_retry_carries_a_note() {
    let p = Project::new();
    p.agent("if first run; then echo half > half.txt; raise began; hang; fi; finish_story");
    p.prd("2026-01-02-030405-login", 1);
    let _daemon = p.start();
    p.await_flag("began");
    p.run(&["retry", "login"]).exits(2).says(&["running", "ralphd cancel"]);
    p.run(&["cancel", "log"]).exits(0).says(&["draft"]);
    p.await_log("Cancelled");
    assert!(p.show("ralph-2026-01-02-030405-login", "half.txt").is_some());
    p.run(&["wait", "login"]).exits(1).says(&["draft"]);

    p.run(&["retry", "login", "--note", "--use $(the) `fixtures`"]).exits(0);
    p.run(&["wait", "login"]).exits(0).says(&["done"]);
    assert!(p.prompt("2026-01-02-030405-login", 2).contains("--use $(the) `fixtures`"));
    assert!(p.exists("half.txt"));
    p.run(&["wait", "login"]).exits(0);
    p.run(&["cancel", "login"]).exits(2).says(&["done"]);
}

#[test]
fn retry_all_takes_what_is_parked_and_no_draft() {
    let p = Project::new();
    for (slug, state) in [("a", "failed"), ("b", "blocked"), ("c", "conflict"), ("d", "draft")] {
        p.prd(slug, 1);
        p.rename(slug, state);
    }
    p.run(&["retry"]).exits(2);
    p.run(&["retry", "nothing"]).exits(2).says(&["no PRD"]);
    p.run(&["retry", "d", "--note", ""]).exits(0).says(&["no note"]);
    p.run(&["cancel", "d"]).exits(0);
    p.run(&["retry", "--all", "--note", "mind the gap"]).exits(0).says(&["3 PRDs", "no daemon"]);
    p.once().exits(0);
    p.assert_state("d", "draft");
    for slug in ["a", "b", "c"] {
        assert_mentions(&p.prompt(slug, 1), &["mind the gap"]);
    }
    p.run(&["retry", "--all"]).exits(0).says(&["nothing"]);
}

#[test]
fn a_pause_outlasts_a_restart_and_leaves_no_trace_in_git() {
    let p = Project::new();
    p.git(&["add", ".ralph/config.toml"]);
    p.git(&["commit", "-qm", "Configure"]);
    p.run(&["pause"]).exits(0);
    assert_eq!(p.git(&["status", "--porcelain"]), "");
    p.prd("a", 1);
    let _daemon = p.start();
    assert_mentions(&p.await_reason("a"), &["paused"]);
    p.run(&["wait", "--timeout", "300ms"]).exits(1).says(&["gave up"]);
    assert_eq!(p.calls(), []);
    p.run(&["resume"]).exits(0).says(&["queue"]);
    p.run(&["wait"]).exits(0);
    p.assert_landed(&["a"]);
    p.run(&["resume"]).exits(0).says(&["nothing"]);
}

#[test]
fn resume_lifts_a_providers_pause_with_or_without_a_daemon() {
    let p = Project::new();
    p.config("limits.retry_delays = ['1h']");
    p.agent("if first $RALPH_SLUG-try; then echo 'usage limit reached'; exit 75; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_log("Paused (");
    p.run(&["resume"]).exits(0).says(&["Resumed: ended"]);
    p.await_state("a", "archived");

    p.prd("b", 1);
    wait_until("it pauses again", || p.log().matches("Paused (").count() == 2);
    daemon.stop();
    p.run(&["resume"]).exits(0).says(&["Resumed: ended"]);
    p.once().exits(0);
}

#[test]
fn resume_lifts_the_hold_on_a_red_target() {
    let p = Project::new();
    p.config("workers = 1");
    p.setup(&[], "raised fixed");
    p.prd("a", 1);
    p.prd("b", 1);
    let _daemon = p.start();
    p.await_log("Paused (target)");
    p.raise("fixed");
    p.run(&["resume"]).exits(0).says(&["failing checks on the target branch"]);
    p.await_state("b", "archived");
}

#[test]
fn scale_adds_slots_until_the_daemon_stops() {
    let p = Project::new();
    p.config("workers = 1");
    p.agent(HELD);
    p.run(&["scale", "2"]).exits(2).says(&["not running", "--workers 2"]);
    for slug in ["a", "b"] {
        p.prd(slug, 1);
    }
    let daemon = p.start();
    p.await_flag("a-began");
    p.run(&["scale", "0"]).exits(2).says(&["pause"]);
    p.assert_state("b", "ready");
    p.run(&["scale", "2"]).exits(0);
    p.await_flag("b-began");

    p.run(&["stop"]).exits(0).says(&["stopped"]);
    for slug in ["a", "b"] {
        p.assert_state(slug, "ready");
    }
    daemon.wait().exits(143);
    p.assert_nothing_runs();
    p.run(&["stop"]).exits(0).says(&["not running"]);
    p.run(&["wait", "a"]).exits(1).says(&["not running"]);

    for flag in ["a-go", "b-go"] {
        p.raise(flag);
    }
    p.once().exits(0);
    assert_eq!(p.calls().last().unwrap().slot, "0");
}

#[test]
fn a_drain_finishes_what_runs_and_starts_nothing() {
    let p = Project::new();
    p.config("workers = 1");
    p.agent(HELD);
    p.prd("a", 2);
    p.prd("b", 1);
    let daemon = p.start();
    p.await_flag("a-began");
    let stop = p.start_with(&["stop", "--drain"]);
    p.await_log("then stopping");
    p.raise("a-go");
    stop.wait().exits(0);
    p.assert_landed(&["a"]);
    p.assert_state("b", "ready");
    daemon.wait();
}

#[test]
fn a_drain_under_a_pause_ends_and_keeps_the_passed_story() {
    let p = Project::new();
    p.agent(HELD);
    p.prd("a", 2);
    let daemon = p.start();
    p.await_flag("a-began");
    p.run(&["pause"]).exits(0);
    p.await_log("Paused (queue)");
    p.raise("a-go");
    p.await_log("Waiting for `ralphd resume`");
    p.run(&["stop", "--drain"]).exits(0).says(&["Stopped"]);
    daemon.wait();
    p.assert_state("a", "ready");
    assert_eq!(p.marks("a"), [true, false]);
}

#[test]
fn wait_follows_more_prds_than_it_may_open_files() {
    let p = Project::new();
    p.once().exits(0);
    for number in 0..100 {
        p.prd(&format!("n{number}"), 1);
    }
    let limited = ["-c", "ulimit -n 64; exec \"$0\" wait", env!("CARGO_BIN_EXE_ralphd")];
    p.spawn(p.command("sh").args(limited)).wait().exits(1).says(&["n0 is not done", "n99 is not done"]);
}

#[test]
fn wait_ends_when_nothing_more_can_start_and_says_why() {
    let p = Project::new();
    p.agent("if is bad; then exit 1; fi; finish_story");
    p.run(&["wait"]).exits(0).says(&["nothing"]);
    p.run(&["pause"]).exits(0);
    for slug in ["bad", "good"] {
        p.prd(slug, 1);
    }
    p.prd_with("later", 1, |prd| prd["dependsOn"] = json!(["bad"]));
    let _daemon = start_daemon(&p);
    let waiting = p.start_with(&["wait"]);
    p.run(&["wait", "good", "--timeout", "1s"]).exits(1);
    p.run(&["resume"]).exits(0);
    waiting.wait().exits(1).says(&["bad is ~failed", "good is done", "later cannot start"]);
    p.run(&["wait", "bad"]).exits(1).says(&["~failed: "]);
}

#[test]
fn a_saved_config_is_taken_and_a_broken_one_leaves_the_old() {
    let p = Project::new();
    let daemon = start_daemon(&p);
    p.check("fast", "record checked $RALPH_SLUG");
    p.await_log("Reloaded");
    let good = p.read(p.ralph("config.toml"));
    p.drop_file("config.toml", "wrokers = 3\n");
    p.await_log("did you mean `workers`");
    let is_shown = || p.status()["daemon"]["config_problem"].is_string();
    wait_until("status shows the problem", is_shown);
    p.run(&["status"]).exits(0).says(&["old config", "did you mean `workers`"]);
    p.prd("a", 1);
    p.await_state("a", "archived");
    assert_eq!(p.records("checked"), ["a"]);

    p.drop_file("config.toml", good);
    wait_until("the fixed config is taken", || !is_shown() && p.log().matches("Reloaded").count() == 2);
    daemon.signal(Signal::SIGHUP);
    wait_until("SIGHUP reloads", || p.log().matches("Reloaded").count() == 3);
}

#[test]
fn under_nohup_a_closed_terminal_stops_nothing() {
    let p = Project::new();
    p.agent(HELD);
    p.prd("a", 1);
    let daemon = p.spawn(p.command("nohup").args([env!("CARGO_BIN_EXE_ralphd"), "--once"]));
    p.await_flag("a-began");
    nix::sys::signal::killpg(nix::unistd::Pid::from_raw(daemon.pid().cast_signed()), Signal::SIGHUP).unwrap();
    p.await_log("Reloaded");
    p.raise("a-go");
    daemon.wait().exits(0);
    assert_eq!(p.calls().len(), 1);
}

#[test]
fn only_the_owner_can_control_the_daemon() {
    use std::os::unix::fs::{MetadataExt, chown};
    let p = Project::new();
    p.once().exits(0);
    let state = std::fs::metadata(p.ralph("state")).unwrap();
    assert_eq!(state.mode() & 0o077, 0, "others cannot write control files");
    // Only root can give the queue to another user, and only root can write to it in spite of its permissions.
    if state.uid() == 0 {
        p.prd("a", 1);
        chown(p.ralph("state"), Some(54321), None).unwrap();
        for args in
            [&["pause"][..], &["resume"], &["cancel", "a"], &["retry", "a"], &["scale", "1"], &["stop"], &["clean"]]
        {
            p.run(args).exits(2).says(&["owner", "54321"]);
        }
        p.assert_state("a", "ready");
    }
}
