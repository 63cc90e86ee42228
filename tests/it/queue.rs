//! The queue: names, states, slots, the archive and the log.

use std::fs;

use crate::support::*;

#[test]
fn a_prd_lands_and_is_archived_under_its_date() {
    let p = Project::new();
    let slug = "2026-03-04-120000-a-rather-long-objective-name";
    p.check("fast", "true");
    p.prd(slug, 2);
    p.once().exits(0);

    let folder = p.ralph(&format!("archive/2026-03-04/prd-{slug}~done"));
    assert_eq!(p.prd_path(slug), folder.join(format!("prd-{slug}~done.json")));
    assert_eq!(p.marks(slug), [true, true]);
    assert_mentions(&p.notes(slug), &["finished S1", "finished S2"]);
    assert_mentions(&p.summary(slug).to_string(), &[&p.rev("main"), "fast.sh"]);
    assert!(!p.has_branch(&format!("ralph-{slug}")));
    assert!(!p.exists(format!(".ralph/progress-{slug}.txt")) && !p.exists(".ralph/worktrees/w0"));
    assert_eq!(p.git(&["worktree", "list"]).lines().count(), 1);
    for name in ["iter-001.jsonl", "iter-001.txt", "iter-002.txt"] {
        assert!(p.exists(format!(".ralph/runs/{slug}/{name}")), "{name}");
    }
    assert!(p.log().contains(" [W0:a-rather-long-object] "));
    assert_eq!(p.status_of(slug)["state"], "done");
    assert_eq!(p.run(&["status", "--json"]).exits(0).json()["prds"], json!([]));
}

#[test]
fn an_empty_queue_is_a_success() {
    let p = Project::new();
    p.drop_file("prd-later~draft.json", stories(1).to_string());
    p.drop_file("notes.json", stories(1).to_string());
    fs::create_dir(p.ralph("prd-folder.json")).unwrap();
    p.once().exits(0);
    assert_eq!(p.calls(), []);
    assert_eq!(p.status_of("later")["state"], "draft");
}

#[test]
fn prds_are_taken_in_name_order() {
    let p = Project::new();
    for slug in ["c", "a", "b"] {
        p.prd(slug, 1);
    }
    p.run(&["--once", "--workers=1"]).exits(0);
    assert_eq!(p.landed(), ["a", "b", "c"]);
}

#[test]
fn each_slot_runs_one_prd_and_status_shows_it() {
    let p = Project::new();
    p.config("workers = 3");
    p.agent("raise $RALPH_SLUG; await go; finish_story");
    for slug in ["a", "b", "c", "d"] {
        p.prd(slug, 1);
    }
    let daemon = p.start_with(&["--once"]);
    for (slot, slug) in ["a", "b", "c"].iter().enumerate() {
        p.await_flag(slug);
        let status = p.status_of(slug);
        assert_eq!((&status["state"], &status["slot"]), (&json!("running"), &json!(slot)));
        assert_eq!((&status["stories_done"], &status["stories_total"]), (&json!(0), &json!(1)));
        assert!(p.git(&["worktree", "list"]).contains(&format!("[ralph-{slug}]")));
    }
    p.assert_state("d", "ready");
    assert_eq!(p.status()["daemon"]["pid"], daemon.pid());
    p.raise("go");
    daemon.wait().exits(0);
    p.assert_landed(&["a", "b", "c", "d"]);
    assert_eq!(p.status()["daemon"], Value::Null);
}

#[test]
fn a_file_event_starts_work_without_the_rescan() {
    let p = Project::new();
    p.config("poll = '1h'");
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_state("a", "archived");
    p.drop_file("prd-b~draft.json", stories(1).to_string());
    p.rename("b", "ready");
    p.await_state("b", "archived");
}

#[test]
fn once_drains_what_arrives_meanwhile() {
    let p = Project::new();
    p.config("poll = '1h'");
    p.agent("raise started; await go; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once", "--workers", "1"]);
    p.await_flag("started");
    p.prd("b", 1);
    p.raise("go");
    daemon.wait().exits(0);
    p.assert_landed(&["a", "b"]);
}

#[test]
fn a_prd_lands_whatever_characters_its_name_has() {
    let p = Project::new();
    let slugs = ["with space", "CAPITALS", "задача-計画", "a..b:c?[d]", "x.lock", "-it's $HOME; \"quoted\""];
    for slug in slugs {
        p.prd(slug, 1);
    }
    p.once().exits(0);
    p.assert_landed(&slugs);
    for slug in slugs {
        p.assert_state(slug, "archived");
    }
}

#[test]
fn prds_with_one_slug_run_in_turn_and_overwrite_nothing() {
    let p = Project::new();
    p.agent("first busy || raise overlapped; finish_story; rmdir $SHARED/busy");
    p.prd("same", 1);
    p.drop_file("prd-same.yaml", "userStories:\n  - id: Y1\n    title: One\n    passes: false\n");
    p.once().exits(0);
    p.prd("same", 1);
    p.once().exits(0);

    assert!(!p.raised("overlapped"));
    let names: Vec<_> = p.archives().iter().map(|path| path.file_name().unwrap().to_owned()).collect();
    assert_eq!(names, ["prd-same~done", "prd-same~done-2", "prd-same~done-3"]);
    assert_eq!(p.landed(), ["same"; 3]);
}

#[test]
fn a_new_prd_does_not_overwrite_a_failed_one_of_the_same_name() {
    let p = Project::new();
    p.agent("exit 1");
    p.prd_with("a", 1, |prd| prd["project"] = json!("the older"));
    p.once().exits(1);
    p.prd_with("a", 1, |prd| prd["project"] = json!("the newer"));
    p.once().exits(1);
    for text in ["the older", "the newer"] {
        p.sh(&format!("grep -q '{text}' .ralph/prd-*"));
    }
}

#[test]
fn a_bad_prd_fails_unchanged_and_the_others_go_on() {
    let p = Project::new();
    let story = |id: &str, after: &[&str]| json!({"id": id, "title": "T", "passes": false, "dependsOn": after});
    let bad = [
        ("truncated", "{\n  \"userStories\": [\n    {\"id\": ".to_owned()),
        ("zero-bytes", String::new()),
        ("no-stories", json!({"userStories": []}).to_string()),
        ("wrapped", json!({"prd": {"migration_strategy": {"phases": []}}}).to_string()),
        ("twins", json!({"userStories": [story("A", &[]), story("A", &[])]}).to_string()),
        ("cycle", json!({"userStories": [story("A", &["B"]), story("B", &["A"])]}).to_string()),
    ];
    for (slug, text) in &bad {
        p.drop_file(&format!("prd-{slug}.json"), text);
    }
    p.prd("good", 1);
    p.once().exits(1);

    for (slug, text) in &bad {
        assert_eq!(&p.read(format!(".ralph/prd-{slug}~failed.json")), text);
        assert!(p.failure(slug).contains(slug));
        assert!(p.status_of(slug)["reason"].is_string());
    }
    let note = p.failure("truncated");
    assert!(note.contains("line 3") || note.contains(":3:"), "{note}");
    assert_eq!(p.calls().len(), 1);
    p.assert_landed(&["good"]);
    // Earlier failures do not count against the next run.
    p.once().exits(0);
}

#[test]
fn stories_under_another_key_are_worked_and_land() {
    let p = Project::new();
    p.drop_file("prd-a.json", r#"{"stories": [{"id": "1", "title": "T", "passes": false}]}"#);
    p.drop_file("prd-b.json", r#"{"prd":{},"tasks":[{"id":"1","status":"pending"}]}"#);
    p.once().exits(0);
    for slug in ["a", "b"] {
        p.assert_state(slug, "archived");
        assert_eq!(p.worked(slug), ["1"]);
    }
    p.assert_landed(&["a", "b"]);
}

#[test]
fn a_file_that_is_still_being_written_may_settle() {
    let p = Project::new();
    let text = stories(1).to_string();
    p.write(".ralph/prd-slow.json", &text[..10]);
    p.agent("raise started; finish_story");
    p.prd("z", 1);
    let daemon = p.start_with(&["--once"]);
    // PRDs are taken in name order, so once `z` starts, the daemon has seen the half-written file.
    let mut written = 10;
    wait_until("z starts", || {
        written = (written + 1).min(text.len() - 1);
        p.write(".ralph/prd-slow.json", &text[..written]);
        p.raised("started")
    });
    p.write(".ralph/prd-slow.json", &text);
    daemon.wait().exits(0);
    p.assert_landed(&["slow", "z"]);
}

#[test]
fn renaming_a_failed_prd_retries_it_with_its_passed_stories() {
    let p = Project::new();
    p.agent("if is S1 || raised fixed; then finish_story; fi");
    p.prd("a", 2);
    p.once().exits(1);
    let tip = p.rev("ralph-a");
    let runs = p.calls().len();

    p.raise("fixed");
    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.worked("a")[runs..], ["S2"]);
    assert!(p.git_succeeds(&["merge-base", "--is-ancestor", &tip, "main"]));
    assert!(!p.exists(".ralph/a.failure.txt"));
    assert!(p.exists(format!(".ralph/runs/a/iter-{:03}.txt", runs + 1)));
}

#[test]
fn renaming_to_draft_or_deleting_cancels_and_keeps_the_branch() {
    let p = Project::new();
    p.agent("is c && { finish_story; exit; }; work; commit; echo > loose.txt; raise $RALPH_SLUG; hang");
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    let daemon = p.start_with(&["--once"]);
    p.await_flag("a");
    p.await_flag("b");
    p.rename("a", "draft");
    fs::remove_file(p.prd_path("b")).unwrap();
    daemon.wait();

    p.assert_state("a", "draft");
    p.assert_state("b", "missing");
    for slug in ["a", "b"] {
        assert_eq!(p.files(&format!("ralph-{slug}")), ["README.md", &format!("{slug}-S1.txt"), "loose.txt"]);
    }
    p.assert_landed(&["c"]);
    p.assert_nothing_runs();
}

#[test]
fn an_edit_to_a_running_prd_survives_the_marks() {
    let p = Project::new();
    p.agent("raise started; await go; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("started");
    let edited = p.read(p.prd_path("a")).replace("A test.", "Edited meanwhile.");
    p.drop_file("prd-a~running.json", &edited);
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.read(p.prd_path("a")), edited.replace("false", "true"));
}

#[test]
fn the_daemons_files_never_show_in_git_status() {
    let p = Project::new();
    p.git(&["add", ".ralph/config.toml"]);
    p.commit_file(".gitignore", "unrelated\n");
    p.git(&["commit", "-qm", "Track the settings"]);
    p.agent("is c && { raise started; hang; }; is a && finish_story");
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    let daemon = p.start();
    p.await_state("a", "archived");
    p.await_state("b", "failed");
    p.await_flag("started");
    assert_eq!(p.git(&["status", "--porcelain"]), "");
    daemon.stop();
    p.write(".ralph/RALPH.md", "The user's own.");
    assert_eq!(p.git(&["status", "--porcelain"]), "?? .ralph/RALPH.md");
}

#[test]
fn the_log_is_appended_in_one_plain_format() {
    let p = Project::new();
    p.agent(r"printf 'one\ntwo\n\033[31mred\033[0m\n'; echo complaint >&2; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    let earlier = p.log();
    p.prd("b", 1);
    p.once().exits(0);

    let log = p.log();
    assert!(log.starts_with(&earlier) && log.len() > earlier.len());
    let format = regex::Regex::new(r"^\d\d:\d\d:\d\d \[(ralphd|W0:[ab])\] \P{Cc}+$").unwrap();
    for line in log.lines() {
        assert!(format.is_match(line), "{line:?}");
    }
    assert!(regex::Regex::new(r"\d{4}-\d\d-\d\d").unwrap().is_match(log.lines().next().unwrap()));
}

#[test]
fn the_log_keeps_the_configured_time_zone() {
    let p = Project::new();
    p.config("log.timezone = 'Asia/Tokyo'");
    let hour = || jiff::Timestamp::now().in_tz("Asia/Tokyo").unwrap().strftime("%H").to_string();
    let before = hour();
    p.once().exits(0);
    assert!([before, hour()].contains(&p.log()[..2].to_owned()));
}

#[test]
fn the_log_shows_each_tool_call_and_what_an_iteration_cost() {
    let p = Project::new();
    p.claude("say 'Looking around'; tool_call 'make everything'; finish_story; result 0.42");
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.log(), &["Looking around", "make everything", "2 turns", "$0.42"]);
    assert_mentions(&p.read(".ralph/runs/a/iter-001.jsonl"), &["total_cost_usd"]);
    assert_mentions(&p.read(".ralph/runs/a/iter-001.txt"), &["make everything"]);
}

#[test]
fn publish_finds_a_draft_by_any_name_that_other_commands_or_depends_on_take() {
    let p = Project::new();
    let slug = "2026-03-04-120000-login-page";
    p.prd(slug, 1);
    let file = format!(".ralph/prd-{slug}~draft.json");
    for name in ["login", "LOGIN-PAGE", " login-page ", "prd-login-page", "prd-login-page.md", slug, &file] {
        p.rename(slug, "draft");
        p.run(&["publish", name]).exits(0);
        p.assert_state(slug, "ready");
    }
}

#[test]
fn publish_does_not_take_the_name_of_another_prd_for_a_part_of_a_drafts_name() {
    let p = Project::new();
    for slug in ["login", "login-form", "login-page"] {
        p.prd(slug, 1);
        p.rename(slug, "draft");
    }
    p.run(&["publish", "login"]).exits(0);
    p.run(&["publish", "login-"]).exits(2).says(&["prd-login-form~draft.json", "prd-login-page~draft.json"]);
    p.run(&["publish", "form"]).exits(0);
    p.run(&["publish", "login"]).exits(2).says(&["not a draft: it is ready"]);
    assert_eq!([p.state("login"), p.state("login-form"), p.state("login-page")], ["ready", "ready", "draft"]);
}
