//! The gateway: the key stays outside, the model's answers pass unchanged, and their tokens are counted.

use std::io::Write;

use crate::real_agents;
use crate::support::*;

const KEY: &str = "dummy-key-that-stays-outside";

/// Copies all that a container can find out about keys to the shared folder, where nothing is redacted.
const LOOK_AROUND: &str = r#"{ cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; grep -rah '' "$HOME" /run/ralph-agent; } \
    2>/dev/null | tr '\0' '\n' | grep -a -e KEY= -e dummy-key >> "$SHARED/seen""#;

/// Defines `ask PATH [CURL ARGUMENTS]`, which posts to the model as Claude Code would, and prints the status.
const ASK: &str = r#"ask() { path=$1; shift
    curl -s -o /tmp/body -D /tmp/head -w '%{http_code}' -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}' "$@" "$ANTHROPIC_BASE_URL$path"; }"#;

/// A project with a stand-in for Claude Code, whose model is `server`.
fn behind_gateway(server: &WebServer, agent: &str) -> Project {
    let p = Project::in_containers();
    p.config("network.mode = 'allowlist'");
    p.claude(&format!("{ASK}\n{agent}"));
    p.env("ANTHROPIC_API_KEY", KEY);
    p.env("ANTHROPIC_BASE_URL", format!("http://{}/team", server.address()));
    p
}

#[test]
fn claude_code_and_codex_land_prds_with_the_key_nowhere_in_their_containers() {
    for (tool, variable, mode) in [
        ("claude", "ANTHROPIC_API_KEY", "allowlist"),
        ("codex", "OPENAI_API_KEY", "allowlist"),
        ("codex", "CODEX_API_KEY", "open"),
    ] {
        let (p, _model) =
            real_agents::project(tool, |p| real_agents::run_script(p, &format!("{LOOK_AROUND}; finish_story")));
        p.config(&format!("network.mode = '{mode}'\nagent.env = ['{variable}', 'COPY']"));
        p.env(variable, KEY);
        p.env("COPY", format!("Bearer {KEY}"));
        p.prd("a", 1);
        p.once().exits(0).says(&["the gateway keeps out of the container"]);
        p.assert_landed(&["a"]);
        let seen = p.records("seen").join("\n");
        assert!(seen.contains("API_KEY=ralphd-run-") && !seen.contains(KEY), "{seen}");
        assert_eq!([&p.summary("a")["input_tokens"], &p.summary("a")["output_tokens"]], [2000, 100]);
        assert!(!p.log().contains("refused"), "{}", p.log());
    }
}

/// Neither CLI can be installed without npm, so a script reads its settings as the CLI would.
#[test]
fn opencode_and_pi_are_given_the_gateway_and_a_token() {
    let opencode = r#"url=$(echo "$OPENCODE_CONFIG_CONTENT" | jq -r .provider.anthropic.options.baseURL)/messages
        result='{"type":"step_finish","part":{"reason":"stop"}}'"#;
    let pi = r#"url=$(jq -r .providers.anthropic.baseUrl "$PI_CODING_AGENT_DIR/models.json")/v1/messages
        result='{"type":"message_end","message":{"role":"assistant","stopReason":"stop"}}
{"type":"agent_end"}'"#;
    for (tool, settings) in [("opencode", opencode), ("pi", pi)] {
        let server = WebServer::echo();
        let p = behind_gateway(&server, "");
        let ask = r#"curl -s -o /dev/null -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}' "$url""#;
        let body = format!("{settings}\n{ask}\n{LOOK_AROUND}\nfinish_story; echo \"$result\"");
        p.script("agent", &format!("[ \"$1\" != --version ] || {{ echo 1.0.0; exit; }}\n{body}"));
        p.config(&format!("agent.tool = '{tool}'\nagent.model = 'anthropic/some-model'"));
        p.prd("a", 1);
        p.once().exits(0).says(&["the gateway keeps out of the container"]);
        assert_mentions(&server.requests()[0], &["post /team/v1/messages", &format!("x-api-key: {KEY}")]);
        let seen = p.records("seen").join("\n");
        assert!(seen.contains("API_KEY=ralphd-run-") && !seen.contains(KEY), "{seen}");
    }
}

#[test]
fn only_the_models_paths_are_forwarded_and_only_with_this_runs_token() {
    let server =
        WebServer::new(|_, _, stream| respond(stream, "429 Too Many\r\nRetry-After: 7\r\nX-Limit: 0", b"slow down"));
    let p = behind_gateway(
        &server,
        r#"record seen "$(ask '/v1/messages?beta=true' -H 'anthropic-beta: new' -H 'Authorization: Bearer stranger') $(cat /tmp/body)"
        record seen "$(grep -ic -e '^retry-after: 7' -e '^x-limit: 0' /tmp/head)"
        record seen "$(ask /v1/files) $(ask /v1/messages -X GET) $(ask /v1/messages/../files --path-as-is)"
        [ -e "$SHARED/token" ] && record seen "$(ANTHROPIC_API_KEY=$(cat "$SHARED/token") ask /v1/messages)"
        echo "$ANTHROPIC_API_KEY" > "$SHARED/token"; finish_story; result 0"#,
    );
    p.check(
        "fast",
        r#"! curl -s -H "x-api-key: $(cat "$SHARED/token")" -d '{}' 127.0.0.1:31129/anthropic/v1/messages"#,
    );
    p.prd("a", 2);
    p.once().exits(0);
    let one_run = ["429 slow down", "2", "404 404 404"];
    assert_eq!(p.records("seen"), [&one_run[..], &one_run, &["401"]].concat());
    let requests = server.requests();
    assert_eq!(requests.len(), 2);
    assert_mentions(
        &requests[0],
        &["post /team/v1/messages?beta=true", &format!("x-api-key: {KEY}"), "anthropic-beta: new"],
    );
    assert!(!requests[0].contains("stranger"));
}

#[test]
fn idle_connections_to_the_proxy_leave_room_for_the_model() {
    let server = WebServer::echo();
    let p = behind_gateway(
        &server,
        r#"bash -c 'for n in $(seq 300); do exec {fd}<>/dev/tcp/127.0.0.1/31128; done; touch /tmp/full; sleep 600' &
        until [ -e /tmp/full ]; do sleep 0.1; done
        record seen "$(ask /v1/messages -m 30)"; kill $!; finish_story; result 0"#,
    );
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.records("seen"), ["200"]);
}

#[test]
fn events_arrive_one_by_one_and_no_redirect_is_followed() {
    let elsewhere = WebServer::echo();
    let location = format!("307 Moved\r\nLocation: http://{}/", elsewhere.address());
    let (arrived, wait) = std::sync::mpsc::channel();
    let wait = std::sync::Mutex::new(wait);
    let server = WebServer::new(move |head, _, stream| {
        if head.contains("count_tokens") {
            return respond(stream, &location, b"");
        }
        stream.write_all(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\ndata: first\n")?;
        wait.lock().unwrap().recv().unwrap();
        stream.write_all(b"data: second\n")
    });
    let p = behind_gateway(
        &server,
        r#"record seen "$(ask /v1/messages/count_tokens)"
        curl -sN -H "x-api-key: $ANTHROPIC_API_KEY" -d '{}' "$ANTHROPIC_BASE_URL/v1/messages" >> "$SHARED/seen"
        finish_story; result 0"#,
    );
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    wait_until("the first event has arrived", || p.records("seen").len() == 2);
    arrived.send(()).unwrap();
    daemon.wait().exits(0);
    assert_eq!(p.records("seen"), ["307", "data: first", "data: second"]);
    assert_eq!(elsewhere.requests(), [""; 0]);
}

#[test]
fn a_subscription_token_goes_in_and_the_log_and_doctor_say_so() {
    let server = WebServer::echo();
    let p = behind_gateway(
        &server,
        r#"ask /v1/messages -H "Authorization: Bearer $CLAUDE_CODE_OAUTH_TOKEN"; echo; finish_story; result 0"#,
    );
    p.unset_env("ANTHROPIC_API_KEY");
    p.env("CLAUDE_CODE_OAUTH_TOKEN", "dummy-subscription-token");
    p.prd("a", 1);
    p.once().exits(0).says(&["subscription token", "goes into the container"]);
    assert_mentions(&server.requests()[0], &["bearer dummy-subscription-token"]);
    p.run(&["doctor"]).says(&["goes into the container", "answers on this machine"]);
}

/// The model has the agent run a command four times, at 1,050 tokens each.
fn spendthrift(tool: &str, key_variable: &str, config: &str) -> (Project, real_agents::Model) {
    let turn = json!({ "shell": "true" });
    let (p, model) = real_agents::project(tool, |_| json!([turn, turn, turn, turn, { "text": "Done." }]));
    p.config(&format!("network.mode = 'allowlist'\nlimits.iterations = 1\n{config}"));
    p.env(key_variable, KEY);
    p.prd("a", 1);
    (p, model)
}

#[test]
fn the_limit_on_tokens_holds_in_the_middle_of_a_run() {
    for (tool, variable) in [("claude", "ANTHROPIC_API_KEY"), ("codex", "CODEX_API_KEY")] {
        let (p, _model) = spendthrift(tool, variable, "limits.tokens_per_run = 2000");
        p.once().exits(1);
        assert_mentions(&p.failure("a"), &["limits.tokens_per_run"]);
        assert_eq!(p.records("requests").len(), 2, "{tool}");
        p.run(&["prompt", "a"]).says(&["used up its 2000 tokens"]);
        assert!(!p.log().contains("Paused"));
    }
}

#[test]
fn with_prices_the_cap_on_money_covers_codex() {
    let config = "agent.model = 'big-one'\nlimits.usd_per_prd = 2.5\nprices.big = { input = 1000, output = 2000 }";
    let (p, _model) = spendthrift("codex", "CODEX_API_KEY", config);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["it has cost $3.30", "limits.usd_per_prd"]);
    assert_eq!(p.records("requests").len(), 3);
}

#[test]
fn a_cap_that_cannot_count_a_model_says_so() {
    let (p, _model) = spendthrift("codex", "CODEX_API_KEY", "agent.model = 'other'\nlimits.usd_per_prd = 1");
    p.once().exits(1).says(&["did not count other; add its price in [prices]"]);
}

#[test]
fn without_the_gateway_prices_count_at_the_end_of_a_run() {
    let (p, _model) = real_agents::project("codex", |p| real_agents::run_script(p, "finish_story"));
    p.config("agent.model = 'big'\nlimits.tokens_per_run = 1\nprices.big = { input = 1000, output = 2000 }");
    p.env("CODEX_API_KEY", KEY);
    p.prd("a", 1);
    p.once().exits(0).says(&["limits.tokens_per_run has no effect"]);
    assert_eq!(p.summary("a")["cost_usd"], 2.2);
}

#[test]
fn a_model_that_cannot_be_reached_is_an_outage() {
    let (p, model) = real_agents::project("claude", |p| real_agents::run_script(p, "finish_story"));
    drop(model);
    p.config("network.mode = 'open'");
    p.env("ANTHROPIC_API_KEY", KEY);
    p.env("CLAUDE_CODE_MAX_RETRIES", "0");
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_log("the provider is unavailable");
    assert_mentions(&p.log(), &["cannot reach 127.0.0.1"]);
}
