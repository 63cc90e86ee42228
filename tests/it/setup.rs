//! What makes a slot usable, and what it keeps.

use crate::support::*;

#[test]
fn setup_runs_before_the_agent_and_its_files_never_land() {
    let p = Project::new();
    p.setup(&[], "record setups ran; echo > installed; echo drift >> README.md");
    p.check("fast", "test -e installed");
    p.agent("test -e installed && finish_story");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.records("setups").len(), 1);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
    assert_eq!(p.read("README.md"), "A scratch project.\n");
}

#[test]
fn ignored_files_from_setup_last_for_the_whole_prd() {
    let p = Project::new();
    p.commit_file(".gitignore", "deps/\n");
    p.setup(&[], "mkdir -p deps; echo > deps/library");
    p.check("fast", "test -e deps/library");
    p.check("always", "test -e deps/library");
    p.prd("a", 2);
    p.once().exits(0);
}

#[test]
fn a_slow_setup_does_not_block_another_slot() {
    let p = Project::new();
    p.setup(&[], "if first slow; then await go; fi");
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start_with(&["--once"]);
    wait_until("one PRD lands", || p.landed().len() == 1);
    p.raise("go");
    daemon.wait().exits(0);
}

#[test]
fn setup_runs_again_when_the_agent_changes_its_inputs() {
    let p = Project::new();
    p.commit_file(".gitignore", "installed\n");
    p.commit_file("lock", "one\n");
    p.setup(&["lock"], "record setups $(cat lock); cp lock installed");
    p.check("fast", "cmp lock installed");
    p.agent("is S2 && echo two > lock; finish_story");
    p.prd("a", 3);
    p.once().exits(0);
    assert_eq!(p.records("setups"), ["one", "two"]);
    assert_eq!(p.calls().len(), 3);
}

#[test]
fn an_agent_that_breaks_setup_is_told_and_may_fix_it() {
    let p = Project::new();
    p.commit_file("lock", "good\n");
    p.setup(&["lock"], "grep -q good lock || { echo expected $((6 * 7)); exit 1; }");
    p.check("fast", "true");
    p.agent("if [ $CALL = 1 ]; then echo bad > lock; else echo good again > lock; fi; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.prompt("a", 2), &["expected 42"]);
}

#[test]
fn failed_setup_is_retried_a_few_times_and_no_agent_runs() {
    let p = Project::new();
    p.config("workers = 1");
    p.setup(&[], "record setups ran; echo expected $((6 * 7)); exit 1");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1);
    p.assert_state("a", "failed");
    assert_mentions(&p.failure("a"), &["expected 42"]);
    // One try, two retries, and at most one more on the bare target.
    assert!((3..=4).contains(&p.records("setups").len()), "{:?}", p.records("setups"));
    assert_eq!(p.calls(), []);
    p.assert_state("b", "ready");
}

#[test]
fn setup_that_fails_once_recovers() {
    let p = Project::new();
    p.setup(&[], "! first try");
    p.prd("a", 1);
    p.once().exits(0);
}

#[test]
fn a_slot_keeps_only_what_setup_keep_names() {
    let p = Project::new();
    p.config("workers = 1\nsetup.keep = ['deps']");
    p.commit_file(".gitignore", "deps/\nscrap/\n");
    p.setup(&[], r#"record found "$(ls -d deps/* scrap/* stray 2>/dev/null | xargs)"; mkdir -p deps scrap; touch deps/x scrap/x stray"#);
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("found"), ["", "deps/x"]);
    assert!(p.exists(".ralph/worktrees/w0/deps/x"));
    assert!(!p.git(&["worktree", "list"]).contains("ralph-b"));
}

#[test]
fn copied_files_reach_setup_and_checks_but_not_the_agent_or_the_target() {
    let p = Project::new();
    p.config("setup.copy = ['conf/local.ini']");
    p.write("conf/local.ini", "private\n");
    p.setup(&[], "grep -q private conf/local.ini");
    p.check("fast", "grep -q private conf/local.ini");
    p.agent("grep -qs private conf/local.ini && raise seen; finish_story");
    p.prd("a", 2);
    p.once().exits(0);
    assert!(!p.raised("seen"));
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
}
