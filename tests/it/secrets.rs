//! Known secrets stay out of files and commits, and an agent's output stays text.

use crate::support::*;

const SECRET: &str = "made-up-secret-0123456789";

fn project_with_a_secret() -> Project {
    let p = Project::new();
    p.env("DEPLOY_TOKEN", SECRET);
    p.config("agent.env = ['DEPLOY_TOKEN']");
    p
}

#[test]
fn a_secret_is_redacted_everywhere_even_when_split_across_reads() {
    let p = project_with_a_secret();
    p.check("fast", &format!("echo check saw {SECRET}; test ! -e red-S1.txt"));
    p.agent(
        r#"printf 'agent saw %s' "${DEPLOY_TOKEN%-*}"; sleep 0.2; echo "-${DEPLOY_TOKEN##*-}"
        echo "$DEPLOY_TOKEN" >&2; finish_story; note "noted $DEPLOY_TOKEN""#,
    );
    p.prd("green", 1);
    p.prd("red", 1);
    let run = p.once().exits(1);
    assert!(!run.output().contains(SECRET));
    assert_eq!(p.sh(&format!("grep -rl {SECRET} .ralph || :")), "");
    assert_mentions(&p.read(".ralph/runs/green/iter-001.txt"), &["agent saw"]);
    assert_mentions(&p.notes("green"), &["noted"]);
    assert_mentions(&p.failure("red"), &["check saw"]);
}

#[test]
fn a_branch_with_a_secret_in_any_commit_does_not_land() {
    let p = project_with_a_secret();
    p.agent(
        r#"is file && echo "$DEPLOY_TOKEN" > leak
        is binary && printf '\0%s' "$DEPLOY_TOKEN" > leak
        is large && { head -c 17000000 /dev/zero; echo "$DEPLOY_TOKEN"; } > leak
        is history && { echo "$DEPLOY_TOKEN" > leak; commit; rm leak; }
        is message && git commit -q --allow-empty -m "$DEPLOY_TOKEN"
        is name && echo > "$DEPLOY_TOKEN"
        finish_story"#,
    );
    let leaks = ["file", "binary", "large", "history", "message", "name"];
    for slug in leaks {
        p.prd(slug, 1);
    }
    p.prd("clean", 1);
    p.once().exits(1);
    for slug in leaks {
        p.assert_state(slug, "blocked");
        assert!(mentions(&p.failure(slug), "secret") && !p.failure(slug).contains(SECRET));
    }
    p.assert_landed(&["clean"]);
}

#[test]
fn short_values_and_secrets_that_the_target_already_has_do_not_block() {
    let p = project_with_a_secret();
    p.env("SHORT_KEY", "scratch");
    p.commit_file("fixture", SECRET);
    p.agent("echo scratch > mine; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
}

#[test]
fn a_line_with_a_secret_that_the_owner_committed_may_move_but_not_change() {
    let p = project_with_a_secret();
    p.env("DEPLOY_KEY", "made-up-first-line\nmade-up-second-line");
    p.config("agent.env = ['DEPLOY_TOKEN', 'DEPLOY_KEY']");
    let names = ["moves", "rewords", "adds"];
    for name in names {
        p.commit_file(name, &format!("token: {SECRET}\n"));
        p.prd(name, 1);
    }
    p.agent(
        r#"is moves && printf 'first\ntoken: %s\n' "$DEPLOY_TOKEN" > moves
        is rewords && echo "print $DEPLOY_TOKEN" > rewords
        is adds && echo "$DEPLOY_KEY" >> adds
        finish_story"#,
    );
    p.once().exits(1);
    assert_eq!(names.map(|name| p.state(name)), ["archived", "blocked", "blocked"]);
}

#[test]
fn output_cannot_forge_a_log_line_or_reach_the_terminal() {
    let p = Project::new();
    let hostile = r"printf 'x\n00:00:00 [ralphd] forged\r00:00:00 [ralphd] forged\n\033]0;title\007\033[2J\302\233K\n'";
    p.agent(&format!("{hostile}; {hostile} >&2; finish_story"));
    p.check("fast", &format!("{hostile}; test ! -e a-S1.txt"));
    p.prd_with("a", 1, |prd| prd["userStories"][0]["title"] = json!("x\n00:00:00 [ralphd] forged\u{1b}[2J"));
    let run = p.once().exits(1);
    let status = p.run(&["status"]).exits(0);
    for text in [p.log(), run.output(), status.output()] {
        assert!(!text.lines().any(|line| line.starts_with("00:00:00 [ralphd] forged")), "{text}");
    }
    for text in [p.log(), run.output(), status.output(), p.failure("a"), p.read(".ralph/runs/a/iter-001.txt")] {
        assert!(!text.contains(['\u{1b}', '\u{7}', '\r', '\u{9b}']), "{text:?}");
    }
}

#[test]
fn a_login_that_is_refreshed_after_the_start_is_a_secret_too() {
    let p = Project::new();
    let refresh =
        format!(r#"mkdir -p ~/.codex; echo '{{"tokens": {{"access_token": "{SECRET}"}}}}' > ~/.codex/auth.json"#);
    p.agent(&format!("{refresh}; echo {SECRET} > leak; finish_story"));
    p.prd("a", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["contains a secret"]);
}

#[test]
fn a_reload_that_gives_agents_more_credentials_hides_them_too() {
    let p = Project::new();
    let servers = json!({"mcpServers": {"tracker": {"command": "x", "env": {"TRACKER_TOKEN": SECRET}}}});
    p.write(p.home.join(".claude.json"), servers.to_string());
    p.agent(&format!("echo agent saw {SECRET}; finish_story"));
    let _daemon = p.start();
    p.await_log("Started");
    p.config("agent.user_config = true");
    p.prd("a", 1);
    p.await_state("a", "archived");
    assert_mentions(&p.read(".ralph/runs/a/iter-001.txt"), &["agent saw [REDACTED]"]);
}

#[test]
fn a_key_in_claudes_local_settings_is_hidden_in_the_reports_diffs() {
    let p = Project::new();
    p.agent("echo the-key-of-this-checkout >leak.txt; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    p.write(".claude/settings.local.json", r#"{"env": {"ANTHROPIC_API_KEY": "the-key-of-this-checkout"}}"#);
    let page = p.run(&["report", "--html", "-"]).exits(0).says(&["leak.txt", "[REDACTED]"]).output();
    assert!(!page.contains("the-key-of-this-checkout"));
}
