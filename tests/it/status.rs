//! `status`, `show` and `logs`.

use std::fs;

use crate::support::*;

#[test]
fn status_shows_a_running_prd_and_survives_its_daemon() {
    let p = Project::new();
    p.config("workers = 1");
    p.claude("if is S2; then tool_call 'make it'; await go; fi; finish_story; result 0.25");
    p.prd("2026-03-04-120000-login", 3);
    p.prd("next", 1);
    let daemon = p.start();
    let login = || p.status_of("2026-03-04-120000-login");
    wait_until("the tool call shows", || login()["activity"].as_str().is_some_and(|text| text.contains("make it")));
    let row = login();
    let facts = ["state", "slot", "stories_done", "stories_total", "cost_usd", "phase"].map(|key| row[key].clone());
    assert_eq!(json!(facts), json!(["running", 0, 1, 3, 0.25, "agent"]));
    assert_eq!(p.status()["daemon"]["pid"], daemon.pid());
    assert_eq!(p.status_of("next")["cost_usd"], Value::Null);
    let text = p.run(&["status"]).exits(0).says(&["1/1 slot busy", "W0 agent", "1/3", "$0.25", "S2: Story 2"]).stdout;
    assert!(!text.contains('\x1b'), "colour in a pipe: {text:?}");

    daemon.kill();
    assert_eq!((p.status()["daemon"].clone(), login()["slot"].clone()), (Value::Null, Value::Null));
    p.run(&["status"]).exits(0).says(&["not running", "interrupted"]);
}

#[test]
fn status_says_why_a_prd_is_parked_or_waits_and_hides_the_archive() {
    let p = Project::new();
    p.check("fast", "test ! -e bad-S1.txt");
    p.prd("bad", 1);
    p.prd("good", 2);
    p.prd_with("later", 1, |prd| prd["dependsOn"] = json!(["bad"]));
    p.drop_file("prd-torn~draft.json", "{");
    p.once().exits(1);

    let open = p.run(&["status", "--json"]).exits(0).json();
    let slugs: Vec<_> = open["prds"].as_array().unwrap().iter().map(|prd| prd["slug"].clone()).collect();
    assert_eq!(slugs, ["bad", "later", "torn"]);
    assert!(p.failure("bad").contains(p.status_of("bad")["reason"].as_str().unwrap()));
    assert_mentions(&p.await_reason("later"), &["bad", "failed"]);
    assert_mentions(p.status_of("torn")["reason"].as_str().unwrap(), &["prd-torn~draft.json:1"]);
    assert_eq!(json!([p.status_of("good")["state"], p.status_of("good")["stories_done"]]), json!(["done", 2]));
    p.run(&["status"]).exits(0).says(&["Needs you", "ralphd retry bad"]);
}

#[test]
fn status_gives_the_reset_time_of_a_pause_with_or_without_a_daemon() {
    let p = Project::new();
    let reset = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(3);
    p.claude(&format!("usage_limit {}; exit 1", reset.as_second()));
    p.prd("a", 1);
    let daemon = p.start();
    let live = p.await_reason("a");
    let until = p.status()["pauses"].as_object().unwrap().values().next().unwrap()["until"].clone();
    let until: jiff::Timestamp = until.as_str().unwrap().parse().unwrap();
    assert!((0..300).contains(&(until.as_second() - reset.as_second())), "{until} is not near {reset}");
    assert_mentions(&live, &[&until.strftime("%F %T").to_string()]);
    daemon.kill();
    assert_eq!(p.await_reason("a"), live);
    p.run(&["status"]).exits(0).says(&["paused until", "ralphd resume"]);
}

#[test]
fn status_gives_a_providers_pause_as_the_reason_only_for_prds_that_need_that_provider() {
    let p = Project::new();
    p.config("workers = 1");
    p.agent("raise working; await go; finish_story");
    let reset = jiff::Timestamp::now().as_second() + 7200;
    let stream = include_str!("support/claude.sh");
    p.program("claude", &format!("{stream}\ncat > /dev/null; init; usage_limit {reset}; exit 1"));
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    let for_claude = |prd: &mut Value| prd["agent"] = json!("claude");
    p.prd_with("a-claude", 1, for_claude);
    p.prd("b-busy", 1);
    let daemon = p.start();
    p.await_flag("working");
    wait_until("the only slot shows as busy", || p.status_of("b-busy")["phase"] == "agent");
    p.prd_with("c-claude", 1, for_claude);
    p.prd("d-other", 1);

    let assert_reasons = || {
        assert_mentions(&p.await_reason("c-claude"), &["claude is paused until"]);
        assert_eq!(p.status_of("d-other")["state"], "ready");
        assert_eq!(p.status_of("d-other")["reason"], Value::Null);
    };
    assert_reasons();
    daemon.stop();
    assert_reasons();
}

#[test]
fn status_knows_which_provider_the_daemons_flags_chose() {
    let p = Project::new();
    p.config("agent.tool = 'codex'\nagent.command = []");
    let reset = jiff::Timestamp::now().as_second() + 7200;
    let stream = include_str!("support/claude.sh");
    p.program("claude", &format!("{stream}\ncat > /dev/null; init; usage_limit {reset}; exit 1"));
    p.env("ANTHROPIC_API_KEY", "dummy-key-for-tests");
    p.prd("a", 1);
    p.run(&["--once", "--max-wait", "1s", "--tool", "claude"]).exits(1);
    p.prd("b", 1);
    assert_mentions(&p.await_reason("b"), &["claude is paused until"]);
}

#[test]
fn looking_at_a_repository_changes_nothing_in_it() {
    let p = Project::new();
    fs::remove_dir_all(p.ralph("")).unwrap();
    assert_eq!(p.status()["prds"], json!([]));
    for (command, word) in [("status", "empty"), ("logs", "nothing"), ("report", "nothing")] {
        p.run(&[command]).exits(0).says(&[word]);
    }
    p.run(&["show", "x"]).exits(2).says(&["no PRD"]);
    p.run(&["top"]).exits(2).says(&["terminal", "ralphd status"]);
    assert!(!p.ralph("").exists());
}

#[test]
fn show_tells_the_story_of_a_failed_and_of_a_landed_prd() {
    let p = Project::new();
    p.check("fast", "! [ -e task-red-S2.txt ] || { printf 'expected 4,\\033[2J got 5\\n'; exit 1; }");
    p.prd_with("task-red", 2, |prd| prd["userStories"][0]["title"] = json!("One\u{1b}]0;title\u{7}\nTwo"));
    p.prd("task-green", 1);
    p.once().exits(1);

    let red = p.run(&["show", "RED"]).exits(0).says(&["failed", "✓ S1  One Two", "○ S2", "passed S1", "failed: sh"]);
    let red =
        red.says(&["expected 4, got 5", "Commits on ralph-task-red", "+1  -0  task-red-S1.txt", "retry task-red"]);
    assert!(!red.stdout.contains('\x1b') && !red.stdout.contains("green"), "{}", red.stdout);
    let commit = p.summary("task-green")["commit"].as_str().unwrap()[..7].to_owned();
    p.run(&["show", "green"]).exits(0).says(&[
        "landed on main",
        &commit,
        "task-green: S1",
        "+1  -0  task-green-S1.txt",
    ]);

    p.prd("task-other", 1);
    p.run(&["show", "task"]).exits(2).says(&["task-red", "task-other"]);
    p.run(&["show", "task-gren"]).exits(2).says(&["did you mean task-green"]);
}

#[test]
fn logs_tell_apart_prds_whose_tags_are_the_same() {
    let p = Project::new();
    p.config("workers = 1");
    p.claude("say \"I am on $RALPH_SLUG\"; finish_story; result 0.1");
    p.prd("a-name-of-twenty-letters-one", 1);
    p.prd("a-name-of-twenty-letters-two", 1);
    p.once().exits(0);
    assert_eq!(p.run(&["logs"]).exits(0).stdout, p.log());
    assert_eq!(p.run(&["logs", "-n", "1"]).exits(0).stdout.trim_end(), p.log().lines().last().unwrap());
    let one = p.run(&["logs", "one"]).exits(0).says(&["I am on a-name-of-twenty-letters-one", "Landed"]).stdout;
    assert!(!one.contains("letters-two") && !one.contains("Started"), "{one}");
}

/// Starts `logs -f` before there is a log. Each PRD then writes enough to rotate the log once.
fn follow_a_small_log(p: &Project) -> Daemon {
    p.config("log.max_size = '4k'");
    p.claude("for n in $(seq 20); do say \"$RALPH_SLUG line $n $(printf %0200d 0)\"; done; finish_story; result 0.1");
    let follower = p.start_with(&["logs", "-f", "-n", "1000"]);
    wait_until("it has found no log", || mentions(&follower.stderr_so_far(), "nothing"));
    follower
}

#[track_caller]
fn await_lines_of(follower: &Daemon, slug: &str) {
    let seen = || follower.stdout_so_far().matches(&format!("✦ {slug} line ")).count();
    wait_until(&format!("every line of {slug} is shown once"), || seen() == 20);
}

#[test]
fn logs_follow_through_rotation_and_to_another_file() {
    let p = Project::new();
    let follower = follow_a_small_log(&p);
    p.prd("a", 1);
    p.once().exits(0);
    await_lines_of(&follower, "a");
    assert!(p.ralph("ralph.log.1").exists());
    p.prd("b", 1);
    p.run(&["--once", "--log", "../elsewhere.log"]).exits(0);
    await_lines_of(&follower, "b");
}

#[test]
fn logs_follow_repeats_nothing_when_it_returns_to_a_file() {
    let p = Project::new();
    let follower = follow_a_small_log(&p);
    p.config("log.max_size = '1m'");
    let logs = [".ralph/ralph.log", "../elsewhere.log", ".ralph/ralph.log", ".ralph/../.ralph/ralph.log"];
    let slugs = ["a", "b", "c", "d"];
    for (slug, log) in slugs.into_iter().zip(logs) {
        p.prd(slug, 1);
        p.run(&["--once", "--log", log]).exits(0);
        await_lines_of(&follower, slug);
    }
    for slug in slugs {
        await_lines_of(&follower, slug);
    }
}

#[test]
fn logs_does_not_take_its_own_output_for_the_daemons() {
    let p = Project::new();
    p.run(&["--once", "--log", "/dev/stdout"]).exits(0);
    p.run(&["logs"]).exits(2).says(&["--log /dev/stdout"]);
}

#[test]
fn logs_follow_shows_a_log_that_was_created_and_rotated_between_two_reads() {
    let p = Project::new();
    let follower = follow_a_small_log(&p);
    follower.signal(Signal::SIGSTOP);
    p.prd("a", 1);
    p.once().exits(0);
    assert!(p.ralph("ralph.log.1").exists());
    follower.signal(Signal::SIGCONT);
    await_lines_of(&follower, "a");
}

#[test]
fn logs_follow_finishes_the_old_file_before_it_goes_to_another() {
    let p = Project::new();
    let follower = follow_a_small_log(&p);
    follower.signal(Signal::SIGSTOP);
    p.prd("a", 1);
    p.once().exits(0);
    p.prd("b", 1);
    p.run(&["--once", "--log", "../elsewhere.log"]).exits(0);
    follower.signal(Signal::SIGCONT);
    await_lines_of(&follower, "b");
    await_lines_of(&follower, "a");
}
