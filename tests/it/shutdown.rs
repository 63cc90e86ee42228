//! Signals: what is saved, and how the next start resumes.

use crate::support::*;

fn stop_during_the_last_story(p: &Project, stop: impl FnOnce(Daemon)) {
    p.agent("if is S3 && first stop; then echo half > loose.txt; note 'half way'; raise busy; hang; fi; finish_story");
    p.prd("a", 3);
    let daemon = p.start();
    p.await_flag("busy");
    stop(daemon);

    p.assert_nothing_runs();
    p.assert_state("a", "ready");
    assert_eq!(p.marks("a"), [true, true, false]);
    assert_mentions(&p.notes("a"), &["finished S2", "half way"]);
    assert_eq!(p.show("ralph-a", "loose.txt").as_deref(), Some("half\n"));
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S2", "S3", "S3"]);
    assert!(p.exists("loose.txt"));
}

#[test]
fn sigterm_saves_everything() {
    stop_during_the_last_story(&Project::new(), |daemon| {
        daemon.stop().exits(143);
    });
}

#[test]
fn sigterm_saves_everything_in_containers() {
    stop_during_the_last_story(&Project::in_containers(), |daemon| {
        daemon.stop().exits(143);
    });
}

#[test]
fn ctrl_c_saves_everything() {
    stop_during_the_last_story(&Project::new(), |daemon| {
        daemon.interrupt();
        daemon.wait().exits(130);
    });
}

#[test]
fn a_second_ctrl_c_exits_at_once_and_the_next_start_tidies_up() {
    let p = Project::new();
    p.agent("if first stop; then trap 'raise asked' TERM; echo > loose.txt; raise busy; while :; do sleep 1; done; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.interrupt();
    p.await_flag("asked");
    daemon.interrupt();
    daemon.wait().exits(130);
    p.assert_state("a", "running");

    p.once().exits(0);
    assert!(p.exists("loose.txt"));
    p.assert_nothing_runs();
}

#[test]
fn a_signal_during_setup_or_a_gate_puts_the_prd_back() {
    for step in ["setup", "gate"] {
        let p = Project::new();
        let stall = "if first stop; then echo > leftover; raise busy; hang; fi";
        if step == "setup" {
            p.setup(&[], stall)
        } else {
            p.check("always", stall)
        }
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("busy");
        daemon.stop().exits(143);
        p.assert_state("a", "ready");
        p.assert_landed(&[]);
        p.assert_nothing_runs();
        assert_eq!(p.git(&["worktree", "list"]).lines().count(), 1);

        p.once().exits(0);
        assert_eq!(p.worked("a"), ["S1"]);
        assert_eq!(p.files("main"), ["README.md", "a-S1.txt"]);
    }
}

#[test]
fn the_marks_of_an_interrupted_run_count_only_once_checked() {
    for (content, runs) in [("good", 1), ("bad", 2)] {
        let p = Project::new();
        p.check("fast", "! grep -qs bad result");
        p.agent(&format!(
            "echo good > result; finish_story; if first stop; then echo {content} > result; raise busy; hang; fi"
        ));
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("busy");
        daemon.stop();
        assert_eq!(p.marks("a"), [false]);
        p.once().exits(0);
        assert_eq!(p.calls().len(), runs);
    }
}

#[test]
fn a_restart_neither_spends_nor_renews_the_budget() {
    let p = Project::new();
    p.agent("work; if [ $CALL = 3 ]; then raise busy; hang; fi");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.stop();
    p.once().exits(1);
    assert_eq!(p.calls().len(), 4, "a budget of three, and the run that was interrupted");
}

#[test]
fn saying_all_done_does_not_stop_a_later_start() {
    let p = Project::new();
    p.agent("case $CALL in 3|4) echo 'all done' ;; 5) raise busy; hang ;; *) finish_story ;; esac");
    p.prd("a", 5);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.stop();
    p.once().exits(0);
    assert_eq!(p.worked("a")[5..], ["S3", "S4", "S5"]);
}

fn stop_a_stubborn_agent(p: &Project) {
    p.agent("trap '' TERM INT; detach 'touch $0/busy; sleep 600'; hang");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.stop().exits(143);
    p.assert_nothing_runs();
}

#[test]
fn an_agent_that_ignores_term_and_its_detached_child_are_ended() {
    stop_a_stubborn_agent(&Project::new());
}

#[test]
fn an_agent_that_ignores_term_is_ended_in_containers() {
    stop_a_stubborn_agent(&Project::in_containers());
}
