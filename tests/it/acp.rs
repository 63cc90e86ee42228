//! Agents that speak the Agent Client Protocol.

use std::path::PathBuf;

use crate::real_agents;
use crate::support::*;

/// Makes a script the project's ACP agent. `turn` answers the prompt, with the verbs of `acp.sh`.
fn use_agent(p: &Project, turn: &str) {
    p.inline_agent(&format!("{}\nturn() {{\n{turn}\n}}\nserve", include_str!("support/acp.sh")));
    p.set("agent.tool", "acp");
}

pub fn lands_a_story(p: &Project) {
    use_agent(
        p,
        r#"case $prompt in *'THE END'*) ;; *) exit 3 ;; esac
        tool_call 'make test'
        ask session/request_permission '{"toolCall": {"toolCallId": "t"}, "options": [
            {"optionId": "no", "name": "No", "kind": "reject_once"},
            {"optionId": "always", "name": "Always", "kind": "allow_always"},
            {"optionId": "once", "name": "Once", "kind": "allow_once"}]}'
        echo "$model $(echo "$reply" | jq -r .result.outcome.optionId)" >seen
        ask fs/read_text_file '{"path": "/etc/passwd"}'; echo "$reply" | jq .error.code >>seen
        ask terminal/create '{"command": "id"}'; echo "$reply" | jq .error.code >>seen
        echo "$offered" | jq '[.. | select(. == true)] | length' >>seen
        finish_story
        say 'The story '; say 'is done.'
        update '{"sessionUpdate": "usage_update", "used": 1, "size": 9, "cost": {"amount": 0.25, "currency": "USD"}}'
        end_turn"#,
    );
    p.set("agent.model", "large");
    let description = format!("{}THE END", "a \\long\n\"story\"\n".repeat(5000));
    p.prd_with("a", 1, |prd| prd["userStories"][0]["description"] = description.into());
    p.once().exits(0);
    assert_eq!(p.read("seen"), "large once\n-32601\n-32601\n0\n");
    assert_mentions(&p.log(), &["over ACP", "make test", "The story is done.", "1000 tokens in", "$0.25"]);
}

pub fn is_cancelled_through_the_protocol(p: &Project) {
    use_agent(
        p,
        r#"tool_call waiting; IFS= read -r line; field -r .method >told; answer '{"stopReason": "cancelled"}'; hang"#,
    );
    p.prd("b", 1);
    let daemon = p.start();
    p.await_output("b", "▸ execute waiting");
    daemon.stop().exits(143);
    assert_eq!(p.show("ralph-b", "told").unwrap().trim(), "session/cancel");
    p.assert_state("b", "ready");
}

#[test]
fn an_agent_works_with_its_own_tools_on_the_host_and_in_a_container() {
    for p in [Project::new(), Project::in_containers()] {
        lands_a_story(&p);
        is_cancelled_through_the_protocol(&p);
        p.assert_nothing_runs();
    }
}

#[test]
fn errors_of_the_provider_pause_it_and_others_fail_the_prd() {
    for (turn, code, state, words) in [
        ("fail -32000 'Please sign in'", 2, "ready", "credentials were refused"),
        ("fail -32603 'Error 429: too many requests'", 1, "ready", "usage limit"),
        (
            r#"echo '{"jsonrpc":"2.0","method":"_session/retrying","params":{"detail":"HTTP 429"}}'; exit 1"#,
            1,
            "ready",
            "retrying: HTTP 429",
        ),
        ("say 'Credit balance is too low'; end_turn", 2, "ready", "no credit"),
        ("tool_call x; fail -32603 'It broke'", 1, "failed", "It broke"),
        ("finish_story; exit 0", 1, "failed", "in a row failed"),
        (r#"answer '{"stopReason": "max_tokens"}'"#, 1, "failed", "max_tokens"),
    ] {
        let p = Project::new();
        use_agent(&p, turn);
        p.prd("a", 1);
        p.run(&["--once", "--max-wait", "0"]).exits(code).says(&[words]);
        p.assert_state("a", state);
    }
}

#[test]
fn a_model_that_the_agent_lacks_is_refused_with_those_that_it_has() {
    let p = Project::new();
    use_agent(&p, "finish_story; end_turn");
    p.prd("a", 1);
    p.run(&["--once", "--model", "huge"]).exits(1).says(&["`huge`", "small, large"]);
    p.assert_landed(&[]);
}

#[test]
fn a_secret_that_arrives_in_pieces_is_not_shown() {
    let p = Project::new();
    p.env("MODEL_KEY", "first-half-second-half");
    use_agent(&p, "finish_story; say first-half-; say second-half; end_turn");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.sh("grep -rl half-second .ralph || true"), "");
    assert_mentions(&p.read(p.ralph("runs/a/iter-001.txt")), &["[REDACTED]"]);
}

/// A project whose agent is a real one from `scripts/test-acp-agents`, and whose model plays these turns.
fn with_real_agent(name: &str, turns: impl FnOnce(&Project) -> Value) -> (Project, real_agents::Model) {
    let folder = PathBuf::from(std::env::var("RALPHD_TEST_ACP_AGENTS").expect("run scripts/test-acp-agents"));
    let p = Project::new();
    let (model, url) = real_agents::serve(&p, turns(&p));
    p.env("ANTHROPIC_API_KEY", "dummy-key-of-the-mock-model");
    p.set("agent.tool", "acp");
    let program = |path: &str| folder.join(path).display().to_string();
    if name == "vibe" {
        let config = format!(
            "active_model = 'mock'\nenable_telemetry = false\nenable_update_checks = false
            providers = [{{ name = 'mock', api_base = '{url}', api_key_env_var = 'ANTHROPIC_API_KEY', api_style = 'anthropic' }}]
            models = [{{ name = 'claude-sonnet-4-5', provider = 'mock', alias = 'mock' }}]"
        );
        p.write(p.home.join(".vibe/config.toml"), config);
        p.set("agent.command", vec![program("mistral-vibe/bin/vibe-acp")]);
        p.set("agent.model", "mock");
    } else {
        p.set("agent.command", vec![program("fast-agent-mcp/bin/fast-agent-acp")]);
        let home = p.home.join("fast-agent").display().to_string();
        p.set(
            "agent.args",
            vec!["--shell", "--workspace", ".", "--home", &home, "--model", "anthropic.claude-sonnet-4-5"],
        );
    }
    p.prd("a", 1);
    (p, model)
}

#[test]
#[ignore = "needs scripts/test-acp-agents"]
fn real_agents_land_a_story() {
    for name in ["vibe", "fast-agent"] {
        let (p, _model) = with_real_agent(name, |p| real_agents::run_script(p, "finish_story"));
        p.once().exits(0).says(&["I will do the story.", "▸ execute", "The story is done."]);
        p.assert_landed(&["a"]);
        assert_eq!(p.git(&["diff", "--name-only", "main~", "main"]).trim(), "a-S1.txt", "{name}");
    }
}

#[test]
#[ignore = "needs scripts/test-acp-agents"]
fn real_agents_pause_for_a_refused_key() {
    for name in ["vibe", "fast-agent"] {
        let error = json!({ "status": 401, "type": "authentication_error", "message": "invalid x-api-key" });
        let (p, _model) = with_real_agent(name, |_| json!([{ "error": error }]));
        p.once().exits(2).says(&["credentials were refused"]);
        p.assert_state("a", "ready");
    }
}

#[test]
#[ignore = "needs scripts/test-acp-agents"]
fn real_agents_end_their_turn_on_a_stop() {
    for name in ["vibe", "fast-agent"] {
        let (p, _model) = with_real_agent(name, |p| real_agents::run_script(p, "raise working; hang"));
        let daemon = p.start();
        p.await_flag("working");
        daemon.stop().exits(143);
        assert_mentions(&p.read(p.ralph("runs/a/iter-001.jsonl")), &["\"cancelled\""]);
        p.assert_nothing_runs();
    }
}
