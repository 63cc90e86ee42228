use super::*;

fn project(passes: u32, reviewer: &str) -> Project {
    let p = Project::new();
    p.set("loop.review_passes", passes);
    p.check("fast", "test ! -e broken");
    p.agent(&format!("if is review; then {reviewer}\nelse rm -f broken; finish_story; fi"));
    p
}

#[test]
fn each_story_gets_its_passes_on_its_own_diff_and_with_the_reviewers_model() {
    let p = project(2, "record models \"$RALPH_MODEL\"; mark_all; echo '<review>OK</review>'");
    p.config("agent.models.review = 'critic'");
    p.prd("a", 2);
    p.run(&["--once", "--model", "worker"]).exits(0).says(&["approves"]);
    assert_eq!(p.worked("a"), ["S1", "review", "review", "S2", "review", "review"]);
    assert_eq!(p.records("models"), ["critic"; 4]);
    let prompt = p.prompt("a", 5);
    assert!(prompt.contains("+a S2") && !prompt.contains("+a S1"), "{prompt}");
}

#[test]
fn a_reviewers_fix_is_checked_like_any_other_commit() {
    let p = project(1, "if [ $CALL = 2 ]; then echo > broken; else echo > polish; fi; commit");
    p.prd("a", 1);
    p.once().exits(0).says(&["added a fix", "stay open"]);
    assert_eq!(p.worked("a"), ["S1", "review", "S1", "review"]);
    assert!(p.exists("polish") && !p.exists("broken"));
}

#[test]
fn nothing_lands_past_a_reviewer_that_fails_blocks_or_is_killed() {
    let p = project(
        1,
        "case $CALL in 2|3|4) exit 1 ;; 5) echo 'RALPH_BLOCKED: unsafe' ;; 6) raise busy; hang ;; *) echo '<review>SKIP</review>' ;; esac",
    );
    p.prd("a", 1);
    for state in ["failed", "blocked"] {
        p.once().exits(1);
        p.assert_state("a", state);
        assert_eq!(p.marks("a"), [false]);
        p.rename("a", "ready");
    }
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    p.once().exits(0).says(&["nothing to review"]);
    assert_eq!(p.worked("a")[1..], ["review"; 6]);
}

#[test]
fn each_iteration_of_a_loop_is_reviewed_and_a_reviewer_cannot_promise() {
    let p = project(1, "");
    p.agent(&format!("is review || work; [ $CALL = 1 ] || {PROMISE}"));
    p.run(&["loop", "task"]).exits(0).says(&["no verdict"]);
    assert_eq!(stages(&p), ["loop", "review", "loop", "review"]);
}

#[test]
fn the_reviewer_may_be_another_cli() {
    let p = project(1, "exit 1");
    let stream = include_str!("../support/claude.sh");
    p.program("claude", &format!("{stream}\ncat > /dev/null; record claude \"$RALPH_STAGE $*\"; init; result 0.1"));
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    p.config("loop.review_agent = 'claude'\nagent.models.review = 'opus'");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1"]);
    assert_mentions(&p.records("claude").concat(), &["review ", "--model opus"]);
}

#[test]
fn a_prd_waits_in_the_queue_while_only_its_reviewers_provider_is_paused() {
    let p = project(1, "exit 1");
    let stream = include_str!("../support/claude.sh");
    let reset = jiff::Timestamp::now().as_second() + 7200;
    p.program("claude", &format!("{stream}\ncat > /dev/null; init; usage_limit {reset}; exit 1"));
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    p.config("loop.review_agent = 'claude'");
    p.prd("a", 1);
    p.run(&["--once", "--max-wait", "1s"]).exits(1).says(&["claude is paused until"]);
    assert_eq!(p.log().matches("Working on").count(), 1);
    assert_eq!(p.marks("a"), [false]);
}

#[test]
fn a_review_uses_up_neither_the_owners_note_nor_what_went_wrong() {
    let p = project(1, "");
    p.config("loop.never_touch = ['README.md']");
    p.agent(&format!(
        "case $CALL in 1) work; echo > README.md; echo RALPH_BLOCKED ;; 2) exit 1 ;; 4) work; {PROMISE} ;; esac"
    ));
    p.run(&["loop", "task"]).exits(1);
    p.run(&["retry", "task", "--note", "Use the sandbox key"]).exits(0);
    p.once().exits(0);
    assert_eq!(stages(&p), ["loop", "review", "review", "loop", "review"]);
    let prompt = p.prompt(&job(&p), 4);
    assert_mentions(&prompt, &["Use the sandbox key", "do not change them: README.md"]);
    assert!(!prompt.contains("run failed"), "{prompt}");
}
