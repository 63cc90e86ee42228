//! Which checks run when, and what a red one does.

use crate::support::*;

/// Records each check with the number of story files that it saw.
fn record_checks(p: &Project) {
    for kind in ["fast", "full", "always"] {
        p.check(kind, &format!(r#"record checks "{kind} $(ls | grep -c -- -S)""#));
    }
}

#[test]
fn fast_follows_each_story_full_a_checkpoint_and_nothing_runs_twice_on_a_tree() {
    let p = Project::new();
    record_checks(&p);
    p.prd_with("a", 3, |prd| {
        prd["userStories"][1]["e2eCheckpoint"] = json!(true);
        prd["userStories"][2]["e2eCheckpoint"] = json!(true);
    });
    p.once().exits(0);
    assert_eq!(p.records("checks"), ["fast 1", "fast 2", "full 2", "fast 3", "full 3", "always 3"]);
}

#[test]
fn quality_checks_replace_fast_and_full_but_not_always() {
    let p = Project::new();
    record_checks(&p);
    let own = p.script_command("own", "test -e README.md && record checks own");
    p.prd_with("a", 2, |prd| {
        prd["qualityChecks"] = json!(own);
        prd["workingDirectory"] = json!("elsewhere");
    });
    p.once().exits(0);
    assert_eq!(p.records("checks"), ["own", "own", "always 2"]);
    assert_mentions(&p.summary("a").to_string(), &["replaced"]);
}

#[test]
fn a_red_check_takes_the_marks_back_and_tells_the_next_run() {
    let p = Project::new();
    p.check("fast", "test ! -e broken || { echo expected $((6 * 7)) >&2; exit 1; }");
    p.agent("if [ $CALL = 1 ]; then echo > broken; else rm -f broken; fi; finish_story");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S1", "S2"]);
    assert_eq!([1, 2, 3].map(|call| p.prompt("a", call).contains("expected 42")), [false, true, false]);
    assert_eq!(p.read("a-S1.txt").lines().count(), 2, "the red run's commit stays");
    p.sh("grep -rq 'expected 42' .ralph/runs/a");
}

#[test]
fn a_broken_story_that_is_marked_as_passed_is_caught_at_the_gate() {
    let p = Project::new();
    p.check("full", "test ! -e broken || { echo expected $((6 * 7)); exit 1; }");
    p.agent("echo > broken; work; mark_all");
    p.prd_with("checkpoint", 1, |prd| prd["userStories"][0]["e2eCheckpoint"] = json!(true));
    p.prd("plain", 1);
    p.once().exits(1);
    for slug in ["checkpoint", "plain"] {
        p.assert_state(slug, "failed");
        assert_eq!(p.worked(slug), ["S1", "fix", "fix", "fix"]);
        assert_mentions(&p.failure(slug), &["expected 42"]);
    }
    p.assert_landed(&[]);
}

#[test]
fn a_broken_story_that_is_marked_as_passed_is_caught_by_the_prds_own_check() {
    let p = Project::new();
    p.agent("echo > broken; finish_story");
    p.prd_with("a", 1, |prd| prd["qualityChecks"] = json!("test ! -e broken"));
    p.once().exits(1);
    p.assert_state("a", "failed");
    assert_eq!(p.marks("a"), [false]);
    p.assert_landed(&[]);
}

#[test]
fn with_no_checks_work_lands_and_is_called_unchecked() {
    let p = Project::new();
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.log(), &["unchecked"]);
    assert_mentions(&p.summary("a").to_string(), &["unchecked"]);
}

#[test]
fn a_check_that_passes_on_a_rerun_is_called_flaky() {
    let p = Project::new();
    p.config("checks.retries = 1");
    p.check("fast", "! first run");
    p.prd("a", 1);
    p.once().exits(0).says(&["flaky"]);
    assert_eq!(p.worked("a"), ["S1"]);
}

#[test]
fn the_log_has_the_output_of_a_failed_check_once_however_often_it_is_rerun() {
    let p = Project::new();
    p.config("checks.retries = 2\nlimits.iterations = 1");
    p.check("fast", "test ! -e a-S1.txt || { echo the same output; exit 1; }");
    p.prd("a", 1);
    p.once().exits(1);
    assert_eq!((p.log().matches("Check failed").count(), p.log().matches("· the same output").count()), (3, 1));
}

#[test]
fn a_rerun_cannot_pass_on_what_the_first_run_has_left() {
    let p = Project::new();
    p.config("checks.retries = 2\nchecks.fix_attempts = 0\nlimits.iterations = 1");
    p.commit_file(".gitignore", "ignored\n");
    p.check("fast", "test ! -e a-S1.txt -o -e ignored -o -e untracked -o -e empty || { touch ignored untracked; mkdir -p empty/too; exit 1; }");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_landed(&[]);
    assert!(!p.log().contains("flaky"));
}

#[test]
fn a_check_that_hangs_is_rerun_only_once() {
    let p = Project::new();
    p.config("checks.retries = 3\nlimits.step = '1s'");
    p.check("fast", "record runs started; hang");
    p.run(&["check", "--sandbox"]).exits(1).says(&["timed out"]);
    assert_eq!(p.records("runs").len(), 2);
}

#[test]
fn the_check_command_names_a_flaky_check() {
    let p = Project::new();
    p.config("checks.retries = 1");
    p.check("fast", "! first run");
    p.run(&["check", "--sandbox"]).exits(0).says(&["flaky"]);
}

#[test]
fn a_rerun_has_the_outputs_of_the_checks_before_it() {
    let p = Project::new();
    p.config("checks.retries = 1");
    p.commit_file(".gitignore", "built\n");
    p.set("checks.fast", vec!["touch built".to_owned(), p.script_command("test", "test -e built && ! first run")]);
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1"]);
    p.run(&["report"]).exits(0).says(&["flaky"]);
}

#[test]
fn what_checks_change_or_leave_is_never_committed() {
    let p = Project::new();
    p.check("fast", "echo formatted >> README.md; echo > coverage.out");
    p.check("always", "echo > gate.out");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
    assert_eq!(p.read("README.md"), "A scratch project.\n");
}

#[test]
fn an_ignored_file_that_the_agent_made_cannot_turn_a_check_green() {
    let p = Project::new();
    p.commit_file(".gitignore", "generated/\n");
    p.check("fast", "test ! -e a-S1.txt || test -e generated/module");
    p.agent("mkdir -p generated; echo > generated/module; finish_story");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_landed(&[]);
}

#[test]
fn an_edit_that_the_agent_hid_from_git_lands_with_the_work_that_it_turned_green() {
    let p = Project::new();
    p.commit_file("verdict", "test ! -e a-S1.txt\n");
    p.check("fast", "sh verdict");
    p.agent("git update-index --assume-unchanged verdict; echo true > verdict; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    p.assert_state("a", "archived");
    assert_eq!(p.show("main", "verdict").as_deref(), Some("true\n"));
    p.sh("sh verdict");
}

#[test]
fn setup_and_checks_do_not_get_the_models_credentials() {
    let p = Project::new();
    let look = |who| format!(r#"record seen "{who} ${{ANTHROPIC_API_KEY:+key}}""#);
    p.claude(&format!("{}; finish_story; result 0", look("agent")));
    p.setup(&[], &look("setup"));
    p.check("fast", &look("check"));
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.records("seen"), ["setup ", "agent key", "check "]);
}

#[test]
fn a_red_target_holds_the_queue_until_it_changes() {
    let p = Project::new();
    p.config("workers = 1");
    p.check("fast", "test ! -e broken");
    p.commit_file("broken", "");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1);
    p.assert_state("a", "failed");
    assert_mentions(&p.failure("a"), &["main"]);

    let _daemon = p.start();
    assert_mentions(&p.await_reason("b"), &["main"]);
    assert_eq!(p.worked("b").len(), 0);
    p.sh("git rm -q broken; git commit -qm Fix");
    p.await_state("b", "archived");
}

#[test]
fn a_change_of_config_lifts_the_hold() {
    let p = Project::new();
    p.config("workers = 1\nchecks.fix_attempts = 0\nchecks.always = ['false']");
    p.prd("a", 1);
    p.prd("b", 1);
    let _daemon = p.start();
    p.await_state("a", "failed");
    p.await_reason("b");
    p.config("checks.always = ['true']");
    p.await_state("b", "archived");
}

#[test]
fn a_retry_overrides_the_hold() {
    let p = Project::new();
    p.config("workers = 1");
    p.check("fast", "test ! -e broken");
    p.commit_file("broken", "");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1);
    p.agent("rm -f broken; finish_story");
    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.landed(), ["a", "b"]);
}

#[test]
fn a_prds_own_command_never_holds_others() {
    let p = Project::new();
    p.config("workers = 1");
    p.prd_with("a", 1, |prd| prd["qualityChecks"] = json!("false"));
    p.prd("b", 1);
    p.once().exits(1);
    p.assert_landed(&["b"]);
}
