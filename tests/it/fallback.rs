//! Another agent takes over: while a provider is paused, or when a story stays red.

use crate::support::*;

const LIMIT: &str = "usage_limit $(($(date +%s) + 7200)); exit 1";

/// A fallback entry whose script records its name and the story in `runs`.
fn entry(p: &Project, name: &str, body: &str) -> String {
    let script = p.script(name, &format!("cat >/dev/null; record runs \"{name} $RALPH_STORY\"; {body}"));
    format!("{{ tool = 'command', command = ['sh', '{script}'] }}")
}

#[test]
fn the_first_fallback_that_is_not_paused_works_until_the_pause_is_over() {
    let p = Project::new();
    let soon = "usage_limit $(($(date +%s) + 3)); exit 1";
    p.claude(&format!(
        "record runs \"claude $RALPH_STORY\"; if first limit; then {soon}; fi; finish_story; result 0.1"
    ));
    let limited = entry(&p, "limited", "echo \"You've hit your limit, try again in 2 hours\"; exit 75");
    let spare = entry(&p, "spare", "raise working; await go; finish_story");
    p.config(&format!("agent.fallback = [{limited}, {spare}]"));
    p.prd("a", 2);
    let daemon = p.start_with(&["--once", "--max-iterations", "2"]);
    p.await_flag("working");
    let pauses: Value = serde_json::from_str(&p.read(p.ralph("state/pauses.json"))).unwrap();
    let until: jiff::Timestamp = pauses["providers"]["claude"]["until"].as_str().unwrap().parse().unwrap();
    wait_until("the pause is over", || jiff::Timestamp::now() > until);
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.records("runs"), ["claude S1", "limited S1", "spare S1", "claude S2"]);
}

#[test]
fn prds_start_on_a_fallback_and_wait_if_all_are_paused() {
    let p = Project::new();
    p.claude(&format!("record runs claude; {LIMIT}"));
    let spare = entry(
        &p,
        "spare",
        "if is c; then echo \"You've hit your limit, try again in 1 hour\"; exit 75; fi; finish_story",
    );
    p.config(&format!("workers = 1\nagent.fallback = [{spare}]"));
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    p.run(&["--once", "--max-wait", "0"]).exits(1);
    assert_eq!(p.records("runs"), ["claude", "spare S1", "spare S1", "spare S1"]);
    p.assert_landed(&["a", "b"]);
    p.assert_state("c", "ready");
}

#[test]
fn a_queue_that_a_fallback_has_drained_is_a_success_although_a_key_was_refused() {
    let p = Project::new();
    p.claude("api_error cloud_credential_error 0 'Could not load AWS credentials'; exit 1");
    p.config(&format!("agent.fallback = [{}]", entry(&p, "spare", "finish_story")));
    p.prd("a", 2);
    p.once().exits(0).says(&["credentials were refused"]);
}

#[test]
fn each_entry_is_checked_at_the_start_and_by_the_doctor() {
    for (setting, words) in [
        ("fallback = [{ tool = 'codex', command = ['no-such-codex'] }]", ["agent.fallback, entry 1", "no-such-codex"]),
        ("fallback = [{ tool = 'acp' }]", ["agent.fallback, entry 1", "command is needed"]),
        ("escalate = { tool = 'codex', model = 'opus' }", ["agent.escalate", "cannot use the model `opus`"]),
        ("fallback = { tool = 'codex' }", ["config.toml", "[{ tool = \"codex\" }]"]),
        ("fallback = ['codex']", ["config.toml", "[{ tool = \"codex\" }]"]),
        ("escalate = { after = 3 }", ["agent.escalate", "does not set a stronger agent"]),
    ] {
        let p = Project::new();
        p.config(&format!("agent.{setting}"));
        p.once().exits(2).says(&words);
        p.run(&["doctor"]).exits(1).says(&words);
    }
}

#[test]
fn a_story_that_stays_red_goes_to_the_stronger_model_and_the_next_one_does_not() {
    let p = Project::new();
    p.agent("record runs \"$RALPH_STORY $RALPH_MODEL\"; echo \"$RALPH_STORY $RALPH_MODEL\" >last; finish_story");
    p.check("fast", "! grep -qs 'S1 small' last");
    p.config("agent.model = 'small'\nagent.escalate = { after = 2, model = 'large' }");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.records("runs"), ["S1 small", "S1 small", "S1 large", "S2 small"]);
    p.run(&["report"]).says(&[
        "S1 went to sh (large), because earlier runs",
        "1 story in 3 attempts",
        "1 story in 1 attempt",
    ]);
}

#[test]
fn a_gate_that_stays_red_is_escalated_and_a_green_loop_is_not() {
    let p = Project::new();
    p.agent(
        "record runs \"$RALPH_STAGE ${RALPH_MODEL:-usual}\"; work; [ \"$RALPH_MODEL\" != large ] || touch fixed
        [ $CALL != 3 ] || echo '<promise>DONE</promise>'",
    );
    p.check("full", "test -e fixed || test ! -e ./*-loop.txt");
    p.config("agent.escalate = { after = 1, model = 'large' }");
    p.run(&["loop", "task"]).exits(0);
    assert_eq!(p.records("runs"), ["loop usual", "loop usual", "loop usual", "fix usual", "fix large"]);
}

#[test]
fn the_same_unknown_error_in_two_prds_pauses_the_provider_and_fails_neither() {
    let p = Project::new();
    p.claude("raised fixed || { api_error unknown 400 \"Seat is not assigned (req_$$)\"; exit 1; }; finish_story; result 0.1");
    p.set("workers", 1);
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    p.once().exits(2).says(&["different PRDs fail in the same way", "Seat is not assigned"]);
    assert_eq!(["a", "b", "c"].map(|slug| p.state(slug)), ["ready"; 3]);
    p.raise("fixed");
    p.once().exits(0);
}

#[test]
fn two_prds_with_the_same_fault_of_their_own_do_not_hold_up_the_others() {
    let p = Project::new();
    p.claude("is c || { api_error unknown 400 'Bad image'; exit 1; }; tool_call ls; finish_story; result 0.1");
    p.set("workers", 1);
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    let _daemon = p.start();
    p.await_state("c", "archived");
    p.await_state("a", "failed");
    p.await_state("b", "failed");
}

#[test]
fn a_server_that_claude_code_leaves_in_the_background_does_not_void_its_result() {
    let p = Project::new();
    p.claude(r#"finish_story; echo '{"type":"system","subtype":"task_started","task_id":"t"}'; result 0.1; hang"#);
    p.config("limits.idle = '1s'\nlimits.iterations = 1");
    p.prd("a", 1);
    p.once().exits(0);
}

#[test]
fn a_fallback_with_an_unknown_model_fails_no_prd() {
    let p = Project::new();
    p.claude(&format!("case $* in *typo*) api_error model_not_found 404 'No such model'; exit 1 ;; esac; {LIMIT}"));
    p.config("agent.fallback = [{ model = 'typo', args = ['--other'] }]");
    p.prd("a", 1);
    p.run(&["--once", "--max-wait", "0"]).exits(1).says(&["unknown model", "fix agent.fallback, entry 1"]);
    p.assert_state("a", "ready");
}

#[test]
fn a_review_that_found_every_agent_paused_goes_to_the_one_that_is_back_first() {
    let p = Project::new();
    p.claude("if is review && first limit; then usage_limit $(($(date +%s) + 3)); exit 1; fi; is review || finish_story; result 0");
    let limited = entry(&p, "limited", "echo \"You've hit your limit, try again in 2 hours\"; exit 75");
    p.config(&format!("loop.review_passes = 1\nagent.fallback = [{limited}]"));
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.records("runs"), ["limited S1"]);
}

#[test]
fn claude_code_that_hangs_after_its_background_command_has_failed() {
    let p = Project::new();
    p.claude(
        r#"finish_story; echo '{"type":"system","subtype":"task_started","task_id":"t"}'; result 0.1
        echo '{"type":"system","subtype":"task_notification","task_id":"t"}'; init; say 'I look at the output.'; hang"#,
    );
    p.config("limits.idle = '1s'\nlimits.iterations = 1");
    p.prd("a", 1);
    p.once().exits(1).says(&["timed out"]);
}

#[test]
fn a_failure_says_that_the_escalation_came_too_late() {
    let p = Project::new();
    p.agent("work");
    p.config("agent.escalate = { after = 3, model = 'large' }");
    p.prd("a", 1);
    p.once().exits(1).says(&["no attempt was left for agent.escalate"]);
}
