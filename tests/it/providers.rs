//! Trouble at the model's provider is not the PRD's fault.

use crate::support::*;

const LIMIT: &str = r#"echo "You've hit your limit · resets 5pm (Europe/Vilnius)""#;

#[test]
fn a_limit_message_means_waiting_whatever_the_exit_code() {
    for code in [0, 1] {
        let p = Project::new();
        p.agent(&format!("{LIMIT}; exit {code}"));
        p.prd("a", 1);
        p.run(&["--once", "--max-wait", "1s"]).exits(1).says(&["limit"]);
        p.assert_state("a", "ready");
        assert_eq!(p.calls().len(), 1);
    }
}

#[test]
fn a_usage_limit_pauses_every_slot_shows_its_time_and_survives_a_restart() {
    let p = Project::new();
    let reset = jiff::Timestamp::from_second((jiff::Timestamp::now().as_second() / 60 + 90) * 60).unwrap();
    p.claude(&format!("usage_limit {}; exit 1", reset.as_second()));
    p.prd("a", 1);
    let daemon = p.start();
    assert_mentions(&p.await_reason("a"), &[&reset.strftime("%H:%M").to_string()]);
    p.prd("b", 1);
    p.await_reason("b");
    daemon.kill();
    p.run(&["--once", "--max-wait", "1s"]).exits(1);
    assert_eq!(p.calls().len(), 1);
    assert_eq!([p.state("a"), p.state("b")], ["ready", "ready"]);
}

#[test]
fn once_waits_until_the_reset_and_spends_no_attempt() {
    let p = Project::new();
    p.config("limits.iterations = 1");
    p.claude(
        r#"if first limit; then reset=$(($(date +%s) + 2)); record reset $reset; usage_limit $reset; exit 1; fi
        [ $(date +%s) -ge $(cat $SHARED/reset) ] && finish_story && result 0"#,
    );
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.calls().len(), 2);
}

#[test]
fn a_stop_during_a_limit_resumes_at_the_next_story() {
    let p = Project::new();
    p.agent("if is S3 && ! raised lifted; then raise limited; exit 75; fi; finish_story");
    p.prd("a", 4);
    let daemon = p.start();
    p.await_flag("limited");
    daemon.stop().exits(143);
    let before = p.calls().len();
    p.raise("lifted");
    p.once().exits(0);
    assert_eq!(p.worked("a")[before..], ["S3", "S4"]);
}

#[test]
fn an_outage_is_retried_then_probed_and_spends_nothing() {
    let p = Project::new();
    p.config("limits.iterations = 1");
    p.claude("[ $CALL -le 5 ] && { api_error server_error 529 Overloaded; exit 1; }; finish_story; result 0");
    p.prd("a", 1);
    p.once().exits(0).says(&["pause"]);
    assert_eq!(p.calls().len(), 6);
}

#[test]
fn max_retries_bounds_the_tries_before_the_pause() {
    let p = Project::new();
    p.config("limits.retry_delays = ['10ms', '1h', '1h']");
    p.agent("exit 75");
    p.prd("a", 1);
    p.run(&["--once", "--max-retries=0", "--max-wait=1s"]).exits(1);
    assert!(p.calls().len() <= 2);
    p.assert_state("a", "ready");
}

#[test]
fn bad_credentials_or_no_credit_end_once_with_the_queue_intact() {
    for (error, advice) in
        [("authentication_failed 401 'Invalid API key'", "key"), ("billing_error 400 'Too low'", "credit")]
    {
        let p = Project::new();
        p.claude(&format!("raised fixed || {{ api_error {error}; exit 1; }}; finish_story; result 0"));
        for slug in ["a", "b", "c", "d"] {
            p.prd(slug, 1);
        }
        p.once().exits(2);
        assert_mentions(&p.log(), &[advice]);
        assert!(p.calls().len() <= 2);
        assert_eq!(["a", "b", "c", "d"].map(|slug| p.state(slug)), ["ready"; 4]);
        p.raise("fixed");
        p.once().exits(0);
    }
}

#[test]
fn an_expired_login_holds_the_daemon_until_it_is_renewed() {
    let p = Project::new();
    p.config("limits.iterations = 1");
    p.agent("raised renewed || { echo 'Failed to authenticate: OAuth session expired'; exit 1; }; finish_story");
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_reason("a");
    p.raise("renewed");
    p.await_state("a", "archived");
}

#[test]
fn a_used_refresh_token_pauses_and_does_not_drain_the_queue() {
    let p = Project::new();
    p.agent(
        "first token && { finish_story; exit; }
        echo 'Your access token could not be refreshed because your refresh token was already used.' >&2; exit 1",
    );
    for slug in ["a", "b", "c", "d"] {
        p.prd(slug, 1);
    }
    p.once().exits(2).says(&["refresh token"]);
    let states = ["a", "b", "c", "d"].map(|slug| p.state(slug));
    assert!(states.iter().all(|state| state == "ready" || state == "archived"), "{states:?}");
    assert!(p.calls().len() <= 3);
}

#[test]
fn an_unknown_model_or_an_oversized_prompt_fails_that_prd_only() {
    let p = Project::new();
    p.claude(
        "is model && { api_error model_not_found 404 'There is an issue with the selected model'; exit 1; }
        is prompt && { api_error invalid_request 400 'Prompt is too long'; exit 1; }
        finish_story; result 0",
    );
    for slug in ["model", "prompt", "sound"] {
        p.prd(slug, 1);
    }
    p.once().exits(1);
    assert_mentions(&p.failure("model"), &["selected model"]);
    assert_mentions(&p.failure("prompt"), &["too long"]);
    assert_eq!(p.calls().len(), 3);
    p.assert_landed(&["sound"]);
}

#[test]
fn talk_of_errors_and_limits_is_not_trouble() {
    let p = Project::new();
    p.config("limits.iterations = 6");
    p.claude(r#"say "You've hit your limit"; tool_result 'API Error: 401 Invalid API key'; finish_story; result 0"#);
    p.prd("a", 6);
    p.once().exits(0);
    p.agent(&format!("finish_story; {LIMIT}"));
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.calls().len(), 7);
}

#[test]
fn an_error_that_calls_itself_success_is_a_failed_run_with_a_cost() {
    let p = Project::new();
    p.claude("finish_story; api_error unknown 400 'API Error: 400 tool use concurrency issues' 0.25");
    p.prd("a", 1);
    p.once().exits(1);
    assert_eq!((p.state("a").as_str(), p.marks("a")), ("failed", vec![false]));
    assert_eq!(p.status_of("a")["cost_usd"], 0.75);
}
