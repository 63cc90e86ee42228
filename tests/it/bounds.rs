//! Nothing goes on for ever, and one PRD cannot stop the others.

use std::time::Duration;

use crate::support::*;

#[test]
fn a_path_that_is_too_long_fails_only_its_own_prd() {
    let p = Project::new();
    p.commit_file(".gitignore", "deps/\n");
    p.config("workers = 1");
    let dig = "import os\nfor name in ['deps'] + ['x' * 200] * 25: os.mkdir(name); os.chdir(name)";
    p.check("fast", &format!("[ ! -e a-S1.txt ] || python3 -c \"{dig}\""));
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);
    p.assert_state("a", "failed");
    p.assert_landed(&["b", "c"]);
}

#[test]
fn a_run_that_adds_too_much_fails_its_prd_and_keeps_its_files() {
    let p = Project::new();
    p.config("workers = 1\nlimits.run_size = '1m'");
    p.agent(
        "is sparse && truncate -s 500G disk.img; is committed && head -c 3000000 /dev/zero > zeros && commit
        work; mark",
    );
    for slug in ["committed", "sparse", "usual"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);
    p.assert_landed(&["usual"]);
    assert_mentions(&p.failure("sparse"), &["disk.img", "limits.run_size", ".rescued"]);
    assert_mentions(&p.failure("committed"), &["zeros", "limits.run_size"]);
    assert_eq!(p.sh("cat .ralph/worktrees/.rescued/*/files/sparse-S1.txt").trim(), "sparse S1");
}

#[test]
fn a_target_that_moves_faster_than_the_gate_is_reported() {
    let p = Project::new();
    p.check("full", "record gates x; await go");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    for gates in 1..=3 {
        wait_until("another gate runs", || p.records("gates").len() == gates);
        p.commit_file("notes.md", &gates.to_string());
    }
    wait_until("status says so", || p.status()["pauses"]["gate"].is_object());
    p.raise("go");
    daemon.wait().exits(0).says(&["faster than the checks"]);
}

#[test]
fn conflicts_that_keep_coming_end_the_prd() {
    let p = Project::new();
    let bot = format!("cd {} && echo $CALL > README.md && git commit -qam Bump", p.path.display());
    p.agent(&format!("echo agent-$CALL > README.md; commit; mark; ({bot})"));
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_state("a", "conflict");
    assert_eq!(p.calls().len(), 21);
}

#[test]
fn paid_runs_that_end_in_an_outage_have_a_total() {
    let p = Project::new();
    p.agent("if is a; then work; commit; exit 75; fi; if [ $CALL -le 7 ]; then exit 75; fi; finish_story");
    p.set("limits.retry_delays", vec!["10ms"; 8]);
    p.prd("a", 1);
    p.once().exits(1);
    assert_eq!(p.calls().len(), 6);
    assert_mentions(&p.failure("a"), &["6 agent runs"]);

    p.prd("unpaid", 1);
    p.once().exits(0);
}

fn with_signer(p: &Project, body: &str) {
    p.program("signer", body);
    p.sh("git config commit.gpgsign true; git config gpg.program signer");
}

#[test]
fn a_signer_that_hangs_ends_with_its_time_limit_or_a_signal() {
    let p = Project::new();
    p.prd("a", 1);
    with_signer(&p, "raise signing; hang");
    let daemon = p.start();
    p.await_flag("signing");
    daemon.signal(Signal::SIGTERM);
    daemon.wait_up_to(Duration::from_secs(30)).exits(143);
    p.assert_nothing_runs();

    p.config("limits.step = '1s'");
    p.once().exits(2).says(&["commit.gpgsign", "did not finish"]);
    p.run(&["doctor"]).exits(1).says(&["commit.gpgsign"]);
    assert_eq!(p.calls(), []);
}

#[test]
fn a_git_filter_that_hangs_ends_with_a_cancel() {
    let p = Project::new();
    p.commit_file(".gitattributes", "*.dat filter=slow\n");
    p.commit_file("x.dat", "x\n");
    p.git(&[
        "config",
        "filter.slow.smudge",
        &p.script_command("smudge", "if first run; then raise hung; hang; fi; cat"),
    ]);
    p.config("workers = 1");
    p.prd("a", 1);
    p.prd("b", 1);
    let _daemon = p.start();
    p.await_flag("hung");
    p.run(&["cancel", "a"]).exits(0);
    p.await_state("b", "archived");
}

#[test]
fn an_agent_ends_when_its_daemon_is_killed() {
    for p in [Project::new(), Project::in_containers()] {
        p.agent("if first run; then echo > draft; raise busy; hang; fi; finish_story");
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("busy");
        daemon.kill();
        p.assert_nothing_runs();
        p.once().exits(0);
        assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "draft"]);
    }
}

#[test]
fn wait_returns_for_a_prd_that_cannot_start() {
    let p = Project::new();
    p.agent("if is busy; then await go; finish_story; else exit 1; fi");
    p.prd("a", 1);
    p.prd("busy", 1);
    for (slug, prerequisite) in [("second", "a"), ("third", "second"), ("orphan", "missing"), ("patient", "busy")] {
        p.prd_with(slug, 1, |prd| prd["dependsOn"] = json!([prerequisite]));
    }
    let _daemon = p.start();
    let mut patient = p.start_with(&["wait", "patient"]);
    p.run(&["wait", "third"]).exits(1).says(&["cannot start", "a, which is ~failed"]);
    p.run(&["wait", "orphan"]).exits(1).says(&["cannot start", "unknown"]);
    assert!(patient.is_running());
}

#[test]
fn a_scheduler_that_fails_is_shown_and_notified_each_time() {
    let p = Project::new();
    p.set("notify.command", p.script_command("notify", "record notified \"$(jq -r .message)\""));
    let _daemon = p.start();
    p.await_log("Started");
    for (round, slug) in ["a", "b"].into_iter().enumerate() {
        p.drop_file("state/control/orders.json", "{");
        p.prd(slug, 1);
        assert_mentions(&p.await_reason(slug), &["orders.json is damaged"]);
        let failures = || p.records("notified").iter().filter(|line| mentions(line, "orders.json")).count();
        wait_until("the owner is notified", || failures() == round + 1);
        p.sh("rm .ralph/state/control/orders.json");
        p.await_state(slug, "archived");
    }
}

#[test]
fn a_prd_whose_state_cannot_be_saved_frees_its_slot_and_ends_later() {
    let p = Project::new();
    p.config("workers = 1");
    let obstacle = p.ralph("a.failure.txt/folder");
    p.agent(&format!("if is a; then mkdir -p {}; exit 1; fi; finish_story", obstacle.display()));
    p.prd("a", 1);
    p.prd("b", 1);
    let _daemon = p.start();
    p.await_state("b", "archived");
    wait_until("status says so", || p.status()["pauses"]["scheduler"].is_object());
    p.sh("rm -r .ralph/a.failure.txt");
    p.await_state("a", "failed");
}
