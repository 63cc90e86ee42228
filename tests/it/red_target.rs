//! The first red check is tried on the target, before agents are paid to repair it.

use crate::support::*;

#[test]
fn a_missing_program_stops_the_work_at_once() {
    for check in ["no-such-linter .", "make lint"] {
        let p = Project::new();
        p.commit_file("Makefile", "lint:\n\tno-such-linter .\n");
        p.config("workers = 1");
        p.set("checks.fast", vec![check]);
        p.prd("a", 6);
        p.prd("b", 6);
        p.once().exits(1);
        assert_eq!(p.calls().len(), 1);
        assert_mentions(&p.failure("a"), &["`no-such-linter` is not installed", "Install no-such-linter"]);
        p.assert_state("b", "ready");
    }
}

#[test]
fn one_prd_repairs_the_target_and_the_others_wait_for_it() {
    let p = Project::new();
    p.commit_file("broken", "");
    p.check("fast", "test ! -e broken");
    p.agent(
        r#"if is b; then await repairing; fi
        if grep -q "failing before" "$PROMPT"; then raise repairing; await go; git rm -q broken; fi; finish_story"#,
    );
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    let daemon = p.start_with(&["--once"]);
    p.await_log("[W1:b] Back to ready");
    p.assert_state("c", "ready");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!([p.worked("a").len(), p.worked("b").len(), p.worked("c").len()], [2, 1, 1]);
}

#[test]
fn the_prd_that_repairs_goes_on_after_a_restart() {
    let p = Project::new();
    p.config("workers = 1");
    p.commit_file("broken", "");
    p.check("fast", "test ! -e broken");
    p.agent("case $CALL in 2) raise second; hang ;; 3) git rm -q broken ;; esac; finish_story");
    p.prd("b", 1);
    let daemon = p.start();
    p.await_flag("second");
    daemon.kill();
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.landed(), ["b", "a"]);
}

#[test]
fn a_branch_that_is_red_by_itself_holds_nothing() {
    let p = Project::new();
    p.config("workers = 1");
    p.check("fast", "record checked $(git log -1 --format=%s); test ! -e broken");
    p.agent("if [ $CALL -lt 3 ]; then echo $CALL >broken; else rm broken; fi; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.log().matches("Running the same check on").count(), 1, "the target is tried once");
    assert!(!p.prompt("a", 2).contains("failing before"));
}

/// Runs one PRD on a red target, and repairs the target once `agent` has raised `working`.
fn repair_target_beside(agent: &str) -> Project {
    let p = Project::new();
    p.commit_file("state", "broken\n");
    p.check("fast", "grep -q repaired state");
    p.agent(agent);
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("working");
    p.commit_file("state", "repaired\n");
    p.raise("go");
    daemon.wait().exits(0);
    p
}

#[test]
fn a_repair_of_the_target_reaches_a_prd_that_is_already_running() {
    // In run 1 the PRD has not met the red check yet. In run 2 it is the one that goes on to repair it.
    for run in [1, 2] {
        let p = repair_target_beside(&format!("if [ $CALL = {run} ]; then raise working; await go; fi; finish_story"));
        assert_eq!(p.landed(), ["a"]);
        assert_eq!(p.worked("a").len(), run);
    }
}

#[test]
fn a_repair_that_conflicts_with_the_branch_leaves_the_work_to_its_agents() {
    let p = repair_target_beside(
        "case $CALL in 1) echo other >state; raise working; await go ;; *) echo repaired >state ;; esac; finish_story",
    );
    assert_eq!(p.worked("a").len(), 2);
    assert!(!p.log().contains("Back to ready"));
}
