//! The real Claude Code and Codex, in real containers, against a scripted model on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use crate::support::*;

const KEY: &str = "dummy-key-of-the-mock-model";

/// `tests/support/mock_model.py`, for as long as this lives.
pub struct Model(Child);

impl Drop for Model {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A project whose agent is the image's real `tool`, and whose model plays these turns.
pub fn project(tool: &str, turns: impl FnOnce(&Project) -> Value) -> (Project, Model) {
    let p = Project::in_containers();
    p.unset("agent.command");
    p.set("agent.tool", tool);
    let (model, _) = serve(&p, turns(&p));
    (p, model)
}

/// Starts the model, and points the project's agents at it. Returns its address too.
pub fn serve(p: &Project, turns: Value) -> (Model, String) {
    fs::write(p.root.join("turns.json"), turns.to_string()).unwrap();
    let mut server = Command::new("python3");
    server.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/mock_model.py")).arg(p.root.join("turns.json"));
    server.arg("--log").arg(p.shared.join("requests"));
    server.stdout(Stdio::piped()).stderr(File::create(p.root.join("model.stderr")).unwrap());
    let mut model = Model(server.spawn().expect("this test needs python3"));
    let url = BufReader::new(model.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    p.env("ANTHROPIC_BASE_URL", &url);
    p.env("OPENAI_BASE_URL", format!("{url}/v1"));
    (model, url)
}

/// The model has the agent run this script, and then says that it is done.
pub fn run_script(p: &Project, body: &str) -> Value {
    let call = json!({ "text": "I will do the story.", "shell": p.script_command("tool", body) });
    json!([call, { "text": "The story is done." }])
}

fn requests(p: &Project) -> Vec<Value> {
    p.records("requests").iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[cfg(target_os = "linux")]
fn command_lines() -> String {
    let entries = fs::read_dir("/proc").unwrap().flatten();
    let lines = entries.flat_map(|entry| fs::read(entry.path().join("cmdline")).unwrap_or_default());
    String::from_utf8_lossy(&lines.collect::<Vec<_>>()).into_owned()
}

#[cfg(not(target_os = "linux"))]
fn command_lines() -> String {
    let listing = Command::new("ps").args(["-axww", "-o", "command="]).output().unwrap();
    String::from_utf8_lossy(&listing.stdout).into_owned()
}

#[test]
fn claude_code_lands_prds_from_two_limited_containers() {
    let (p, _model) = project("claude", |p| run_script(p, "raise \"in-$RALPH_SLUG\"; await go; env; finish_story"));
    p.config("workers = 2\n[container]\nmemory = '1g'\ncpus = 1\nshm = '128m'");
    p.env("ANTHROPIC_API_KEY", KEY);
    p.env("OPENAI_API_KEY", "key-of-another-agent");
    p.check("fast", "test -z \"$ANTHROPIC_API_KEY\" && ls ./*-S1.txt");
    p.prd("a", 2);
    p.prd("b", 1);
    let daemon = p.start_with(&["--once", "--model", "claude-sonnet-4-5"]);
    p.await_flag("in-a");
    p.await_flag("in-b");

    let containers = p.containers();
    assert_eq!(containers.len(), 2);
    for id in &containers {
        let seen: Value = serde_json::from_str(&docker(&["inspect", "--format", "{{json .}}", id])).unwrap();
        let limits = &seen["HostConfig"];
        let config = &seen["Config"];
        assert_eq!([&limits["Memory"], &limits["MemorySwap"], &limits["ShmSize"]], [1 << 30, 1 << 30, 128 << 20]);
        assert_eq!([&limits["NanoCpus"], &limits["PidsLimit"]], [1_000_000_000, 4096]);
        assert_eq!(limits["Init"], true);
        assert_mentions(&limits["SecurityOpt"].to_string(), &["no-new-privileges"]);
        assert_ne!(config["User"].as_str().unwrap().split(':').next().unwrap().parse::<u32>().unwrap(), 0);
        assert!(!format!("{} {}", seen["Path"], seen["Args"]).contains(KEY));
        assert!(!seen.to_string().contains("key-of-another-agent"));
    }
    assert!(!command_lines().contains(KEY));
    p.raise("go");
    daemon.wait().exits(0);

    p.assert_landed(&["a", "b"]);
    p.assert_state("a", "archived");
    p.assert_state("b", "archived");
    assert_eq!(p.read("a-S2.txt"), "a S2\n");
    assert!(requests(&p).iter().all(|sent| sent["has_key"] == true));
    assert_eq!(p.summary("a")["input_tokens"], 4000);
    assert!(p.summary("a")["cost_usd"].as_f64().unwrap() > 0.0);
    assert_mentions(&p.log(), &["API key", "claude-sonnet-4-5", "I will do the story.", "tool.sh", "2 turns", "$0.0"]);
    assert!(!mentions(&p.log(), "estimate"));
    assert_mentions(&p.read(p.ralph("runs/b/iter-001.jsonl")), &["ANTHROPIC_API_KEY=[REDACTED]"]);
    assert_eq!(p.sh(&format!("grep -rl {KEY} .ralph || true")), "");
    p.assert_nothing_runs();
}

#[test]
fn codex_lands_prds_from_two_containers_at_an_unknown_cost() {
    let (p, _model) = project("codex", |p| run_script(p, "finish_story"));
    p.env("OPENAI_API_KEY", KEY);
    p.prd_with("a", 1, |prd| prd["userStories"][0]["model"] = "opus".into());
    p.prd("b", 1);
    p.once().exits(0);

    p.assert_landed(&["a", "b"]);
    assert!(requests(&p).iter().all(|sent| sent["has_key"] == true && sent["request"]["model"] != "opus"));
    assert_eq!((&p.summary("a")["input_tokens"], &p.summary("a")["cost_usd"]), (&json!(2000), &Value::Null));
    assert_mentions(&p.log(), &["tool.sh", "The story is done.", "cost unknown"]);
    assert!(!mentions(&p.log(), "could not create"), "Codex lacks its helper programs");
    p.assert_nothing_runs();
}

#[test]
fn a_usage_limit_pauses_until_the_time_that_the_provider_gave() {
    let reset = jiff::Timestamp::from_second((jiff::Timestamp::now().as_second() / 3600 + 3) * 3600).unwrap();
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": reset.as_second(),
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    });
    let body =
        json!({ "error": { "type": "usage_limit_reached", "plan_type": "plus", "resets_at": reset.as_second() } });
    for (tool, variable, error) in [
        ("claude", "CLAUDE_CODE_OAUTH_TOKEN", json!({ "status": 429, "type": "rate_limit_error", "headers": headers })),
        ("codex", "CODEX_API_KEY", json!({ "status": 429, "body": body })),
    ] {
        let (p, _model) = project(tool, |_| json!([{ "error": error }]));
        p.env(variable, KEY);
        p.prd("a", 1);
        let daemon = p.start();
        p.await_log(&reset.strftime("until %F %H:%M").to_string());
        daemon.stop().exits(143);
        p.assert_state("a", "ready");
        assert!(!p.ralph("runs/a/iter-002.jsonl").exists());
    }
}

#[test]
fn a_refused_key_ends_once_with_the_prd_ready() {
    let error = json!({ "status": 401, "type": "authentication_error", "message": "invalid x-api-key" });
    let (p, _model) = project("claude", |_| json!([{ "error": error }]));
    p.env("ANTHROPIC_API_KEY", KEY);
    p.env("CLAUDE_CODE_MAX_RETRIES", "1");
    p.prd("a", 1);
    p.once().exits(2);
    p.assert_state("a", "ready");
    assert_mentions(&p.log(), &["Invalid API key"]);
    p.assert_landed(&[]);
}

#[test]
fn claude_code_that_is_stopped_still_reports_its_cost() {
    let (p, _model) = project("claude", |p| run_script(p, "raise working; hang"));
    p.env("ANTHROPIC_API_KEY", KEY);
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("working");
    daemon.stop().exits(143);
    assert_mentions(&p.log(), &["1000 tokens in", "$0.00"]);
    p.assert_nothing_runs();
}

#[test]
fn the_users_instructions_and_the_images_browser_reach_the_real_clis() {
    for (tool, variable, file) in
        [("claude", "ANTHROPIC_API_KEY", ".claude/CLAUDE.md"), ("codex", "CODEX_API_KEY", ".codex/AGENTS.md")]
    {
        let (p, _model) = project(tool, |p| run_script(p, "finish_story"));
        p.env(variable, KEY);
        p.write(p.home.join(file), "Always rhyme with orange.\n");
        p.prd("plain", 1);
        p.once().exits(0);
        assert!(!p.records("requests").concat().contains("rhyme"), "{tool}");

        let shared = p.shared.display();
        let server = p.script("server", "record browser \"$*\"");
        p.write(p.shared.join("mcp.json"), include_str!("../../worker-image/mcp.json"));
        let browser =
            [format!("{shared}/mcp.json:/etc/ralphd/mcp.json:ro"), format!("{server}:/usr/bin/chrome-devtools-mcp:ro")];
        p.set("container.mounts", [&[format!("{shared}:{shared}")][..], &browser].concat());
        p.set("agent.user_config", true);
        p.prd("own", 1);
        p.once().exits(0);
        assert!(p.records("requests").concat().contains("rhyme"), "{tool}");
        assert_mentions(&p.records("browser").concat(), &["--headless"]);
    }
}

#[test]
fn claude_code_repairs_a_config_for_init() {
    let (p, _model) = project("claude", |p| run_script(p, "echo \"env.MODE = 'test'\" >.ralph/assist/config.toml"));
    p.env("ANTHROPIC_API_KEY", KEY);
    p.config(r#"checks.fast = ['test "$MODE" = test']"#);
    p.run(&["init", "--assist", "--yes"]).exits(0).says(&["run cost $", "The change is saved"]);
    p.run(&["check", "--sandbox"]).exits(0);
}

#[test]
fn codex_takes_over_at_claudes_usage_limit_and_hands_back() {
    let reset = jiff::Timestamp::now().as_second() + 7200;
    let headers = json!({
        "anthropic-ratelimit-unified-status": "rejected",
        "anthropic-ratelimit-unified-reset": reset,
        "anthropic-ratelimit-unified-representative-claim": "five_hour",
    });
    let limit = json!([{ "error": { "status": 429, "type": "rate_limit_error", "headers": headers } }]);
    let (p, _model) = project("claude", |p| {
        let work = run_script(p, "if is S1; then raise codex-works; await go; rm CLAUDE.md; fi; finish_story");
        json!({ "CLAUDE ONLY": limit, "": work })
    });
    // Only Claude Code reads this file, so only it meets the limit, and only until the first story is done.
    p.commit_file("CLAUDE.md", "CLAUDE ONLY\n");
    p.env("CLAUDE_CODE_OAUTH_TOKEN", KEY);
    p.env("CODEX_API_KEY", "dummy-key-of-codex");
    p.config("agent.fallback = [{ tool = 'codex', model = 'gpt-5.1-codex' }]");
    p.prd("a", 2);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("codex-works");
    p.run(&["resume"]).exits(0);
    p.await_log("resumed");
    p.raise("go");
    daemon.wait().exits(0);

    let log = p.log();
    let runs: Vec<&str> =
        log.lines().filter(|line| line.contains("Iteration")).filter_map(|line| line.rsplit('(').next()).collect();
    assert_eq!(
        runs.iter().map(|run| run.split([',', ')']).next().unwrap()).collect::<Vec<_>>(),
        ["claude", "codex", "claude"]
    );
    p.assert_landed(&["a"]);
    p.run(&["report"]).says(&["S1 went to codex (gpt-5.1-codex), because claude was paused", "1 story in 1 attempt"]);
}

#[test]
fn claude_code_may_wait_for_a_command_in_the_background() {
    let (p, _model) = project("claude", |p| {
        let slow = p.script_command("slow", "await go; finish_story");
        json!([{ "shell": slow, "args": { "run_in_background": true } }, { "text": "I wait for the tests." }])
    });
    p.env("ANTHROPIC_API_KEY", KEY);
    p.set("limits.result_grace", "0s");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once", "--max-iterations", "1"]);
    p.await_log("waits for a command that runs in the background");
    assert!(!holds_within(std::time::Duration::from_millis(500), || p.log().contains("result_grace")));
    p.raise("go");
    daemon.wait().exits(0);
}

#[test]
fn project_settings_that_defeat_the_permission_flag_are_named() {
    let (p, _model) = project("claude", |_| json!([{ "shell": "git commit --allow-empty -m x" }, { "text": "Done." }]));
    p.env("ANTHROPIC_API_KEY", KEY);
    p.commit_file(".claude/settings.json", r#"{"permissions": {"disableBypassPermissionsMode": "disable"}}"#);
    p.prd("a", 1);
    p.once().exits(2).says(&[".claude/settings.json sets disableBypassPermissionsMode"]);
    p.assert_state("a", "ready");

    p.commit_file(".claude/settings.json", r#"{"permissions": {"ask": ["Bash(git commit:*)"]}}"#);
    p.run(&["--once", "--max-iterations", "1"]).exits(1).says(&["these tools are denied: Bash(git commit:*)"]);
    assert_mentions(&p.failure("a"), &["not allowed to use Bash `git commit", ".claude/settings.json"]);
}
