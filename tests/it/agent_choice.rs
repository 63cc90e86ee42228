//! Which CLI runs, with which model, arguments and credentials. Scripts stand in for the CLIs.

use crate::support::*;

const CLIS: [&str; 5] = ["claude", "codex", "opencode", "pi", "amp"];

/// Puts a script in the place of each CLI. It records `<story or stage> <CLI> <model>` in `runs`.
fn with_stand_ins(body: &str) -> Project {
    let p = Project::new();
    let note_run = r#"model=$(printf '%s\n' "$@" | sed -n '/^--model$/{n;p;}')
        if is implement; then what=$RALPH_STORY; else what=$RALPH_STAGE; fi
        record runs "$what ${0##*/} ${model:-default}"; record arguments "$*""#;
    for cli in CLIS {
        p.program(cli, &format!("begin_call\n{note_run}\n{body}"));
    }
    p.unset("agent.command");
    p.set("agent.tool", "claude");
    p
}

#[test]
fn stories_stages_and_aliases_pick_the_agent_and_the_model() {
    let p = with_stand_ins("if is fix; then echo > fixed; commit; else finish_story; fi");
    p.config("[agent]\nmodel = 'sonnet'\nargs = ['--mine']\nmodels.fix = 'haiku'\naliases.big = 'claude-opus-9'");
    p.check("always", "test -e fixed");
    p.prd_with("a", 4, |prd| {
        prd["userStories"][1]["model"] = "big".into();
        prd["userStories"][2]["agent"] = "codex".into();
        prd["userStories"][3]["agent"] = "pi".into();
        prd["userStories"][3]["model"] = "openai/gpt-5".into();
    });
    p.once().exits(0);

    let expected =
        ["S1 claude sonnet", "S2 claude claude-opus-9", "S3 codex default", "S4 pi openai/gpt-5", "fix claude haiku"];
    assert_eq!(p.records("runs"), expected);
    let given: Vec<bool> = p.records("arguments").iter().map(|line| line.ends_with("--mine")).collect();
    assert_eq!(given, [true, true, false, false, true]);
}

#[test]
fn the_model_flag_beats_a_story_and_claudes_settings_come_last() {
    let p = with_stand_ins("finish_story");
    p.write(p.home.join(".claude/settings.json"), r#"{"model": "from-settings"}"#);
    p.prd("a", 1);
    p.once().exits(0);
    p.prd_with("b", 1, |prd| prd["userStories"][0]["model"] = "opus".into());
    p.run(&["--once", "--model", "haiku"]).exits(0);
    assert_eq!(p.records("runs"), ["S1 claude from-settings", "S1 claude haiku"]);
}

#[test]
fn a_200_kb_story_reaches_every_agent_whole() {
    let p = Project::new();
    let description = "long story ".repeat(20_000) + "THE END";
    for tool in CLIS.into_iter().chain(["command"]) {
        p.prd_with(tool, 1, |prd| prd["userStories"][0]["description"] = description.clone().into());
        p.set("agent.tool", tool);
        p.once().exits(0);
        assert!(p.prompt(tool, 1).contains(&description), "{tool}");
    }
}

#[test]
fn a_cli_that_is_not_installed_stops_the_start() {
    let p = Project::new();
    p.config("[agent]\ntool = 'codex'\ncommand = ['no-such-codex']");
    p.prd("a", 1);
    p.once().exits(2).says(&["no-such-codex", "PATH"]);
    p.assert_state("a", "ready");
}

#[test]
fn claudes_login_alone_is_refused_for_containers() {
    let p = Project::in_containers();
    p.set("agent.tool", "claude");
    p.write(p.home.join(".claude/.credentials.json"), "{}");
    p.prd("a", 1);
    p.once().exits(2).says(&["claude setup-token", "/login"]);
    p.assert_state("a", "ready");
    p.run(&["--once", "--no-docker"]).exits(0);
}

#[test]
fn a_key_that_hides_a_subscription_is_pointed_out_and_a_subscriptions_cost_is_an_estimate() {
    let p = Project::new();
    p.claude("finish_story; result 0.25");
    p.env("CLAUDE_CODE_OAUTH_TOKEN", "dummy-subscription-token");
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.log(), &["ANTHROPIC_API_KEY overrides", "$0.25"]);
    assert!(!mentions(&p.log(), "estimate"));

    p.unset_env("ANTHROPIC_API_KEY");
    p.prd("b", 1);
    p.once().exits(0);
    assert_mentions(&p.log(), &["subscription token (CLAUDE_CODE_OAUTH_TOKEN)", "$0.25 (estimate)"]);
}

#[test]
fn a_codex_login_is_lent_to_one_slot_and_comes_back_refreshed() {
    let p = Project::in_containers();
    p.agent(
        r#"login="$CODEX_HOME/auth.json"
        record tokens "$(jq -r .tokens.refresh_token "$login")"
        refreshed=$(jq '.tokens.refresh_token += "+"' "$login") && echo "$refreshed" > "$login"
        finish_story"#,
    );
    p.set("agent.tool", "codex");
    let login = p.home.join(".codex/auth.json");
    p.write(&login, r#"{"tokens": {"access_token": "a", "refresh_token": "r", "account_id": "me"}}"#);
    p.check("fast", "! find \"$HOME\" -name auth.json | grep .");
    p.prd("a", 2);
    p.once().exits(2).says(&["--workers 1", "refresh token"]);

    let other_daemons_claim = std::fs::File::open(p.home.join(".codex")).unwrap();
    other_daemons_claim.lock().unwrap();
    let daemon = p.start_with(&["--once", "--workers", "1"]);
    p.await_log("another run is using");
    assert_eq!(p.calls(), []);
    other_daemons_claim.unlock().unwrap();
    daemon.wait().exits(0);
    assert_eq!(p.records("tokens"), ["r", "r+"]);
    assert_mentions(&p.read(&login), &["\"r++\""]);
}

#[test]
fn another_tool_takes_nothing_from_the_configured_one() {
    let p = with_stand_ins("finish_story");
    p.config(
        "[agent]\ntool = 'codex'\ncommand = ['codex']\nargs = ['--oss']\nmodel = 'gpt-5'\nmodels.implement = 'gpt-6'",
    );
    p.config("agent.escalate = { model = 'gpt-7', after = 1 }");
    p.prd("a", 1);
    p.run(&["--once", "--tool", "claude"]).exits(0);
    p.env("RALPH_AGENT", "pi");
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("runs"), ["S1 claude default", "S1 pi default"]);
    assert!(!p.records("arguments").concat().contains("--oss") && !p.log().contains("gpt-7"));
    p.run(&["--once", "--tool", "command"]).exits(2).says(&["agent.command", "is needed"]);
    p.run(&["--print-config", "--tool", "codex"]).says(&["gpt-6, from agent.models", "--oss"]);
}

#[test]
fn a_projects_tool_takes_nothing_from_the_users_other_one() {
    let p = with_stand_ins("finish_story");
    p.write(p.home.join(".config/ralphd/config.toml"), "agent = { tool = 'codex', model = 'gpt-5', args = ['--oss'] }");
    let printed = p.run(&["--print-config"]).exits(0).says(&["none is named, so claude chooses"]).output();
    assert!(!printed.contains("--oss"));
}

#[test]
fn a_model_that_the_tool_cannot_use_is_refused_or_warned_about() {
    let p = with_stand_ins("finish_story");
    for (tool, model) in [("opencode", "claude-sonnet-4-5"), ("pi", "sonnet"), ("amp", "foo"), ("codex", "opus")] {
        for command in [&["--once"][..], &["loop", "task"], &["--print-config"]] {
            p.run(&[command, &["--tool", tool, "--model", model]].concat()).exits(2).says(&["--model", tool, model]);
        }
    }
    assert_eq!(p.queue_names(), ["config.toml"]);
    p.prd_with("a", 1, |prd| prd["agent"] = "codex".into());
    p.run(&["--once", "--model", "haiku"]).exits(0).says(&["--model haiku did not apply"]);
    p.config("[agent]\ntool = 'pi'\nmodel = 'sonnet'");
    p.once().exits(0).says(&["agent.model is not used", "anthropic/"]);
}

#[test]
fn claudes_project_settings_beat_the_users_and_a_tracked_local_file_is_not_read() {
    let p = with_stand_ins("record urls \"${ANTHROPIC_BASE_URL:-none}\"; finish_story");
    p.write(p.home.join(".claude/settings.json"), r#"{"model": "opus"}"#);
    p.commit_file(".claude/settings.json", r#"{"model": "haiku"}"#);
    p.run(&["--print-config"]).says(&["haiku, from .claude/settings.json"]);
    let local = r#"{"model": "sonnet", "env": {"ANTHROPIC_BASE_URL": "http://local.test"}}"#;
    p.write(".claude/settings.local.json", local);
    p.prd("a", 1);
    p.once().exits(0);
    p.commit_file(".claude/settings.local.json", local);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("runs"), ["S1 claude sonnet", "S1 claude haiku"]);
    assert_eq!(p.records("urls"), ["http://local.test", "none"]);
}
