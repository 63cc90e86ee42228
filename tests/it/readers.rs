//! How a task file is read: by a tool's reader, as a guess, or as prose.

use crate::support::*;

const GUESS: &str = "# Plan\n## Task 1: Import\n- [x] Parse\n- [x] Save\n## Odds and ends\n- [ ] Export\n";

#[test]
fn validate_names_the_reader_and_shows_what_it_set_aside() {
    let p = Project::new();
    p.write("tasks.md", "# Tasks: Shop\n- [ ] T001 Pay\n  - [ ] Cards\n## Checklist\n- [ ] Fast\n- [ ] Safe\n");
    let words = ["spec-kit", "Pay (lines 2-3; 1 part)", "lines 5-6: 2 boxes under `Checklist`"];
    p.run(&["validate", "tasks.md"]).exits(0).says(&words);
    let report = p.run(&["validate", "--json", "tasks.md"]).json();
    assert_eq!((&report["reader"], &report["guess"]), (&json!("spec-kit"), &json!(false)));
    let part =
        json!({"line": 3, "kind": "box", "text": "Cards", "section": "Tasks: Shop", "role": "part", "story": "T001"});
    assert_eq!(report["items"][1], part);
}

#[test]
fn validate_lists_the_title_and_the_files_that_a_prd_names() {
    let p = Project::new();
    p.commit_file("cart.py", "");
    p.drop_file("prd-a.md", "# Discounts\n- [ ] Change `cart.py`, as the Node.js shop does\n");
    for command in [&["validate"][..], &["validate", ".ralph/prd-a.md"]] {
        p.run(command).exits(0).says(&["  title   Discounts\n", "  files   cart.py (the existing files"]);
    }
}

#[test]
fn a_guess_is_never_archived_as_nothing_to_do() {
    let p = Project::new();
    p.drop_file("prd-a.md", GUESS);
    p.once().says(&["had to guess how to read this file", "line 6"]);
    p.assert_state("a", "blocked");
    assert!(p.archives().is_empty());

    p.write(p.prd_path("a"), GUESS.replace("Odds and ends", "Tasks"));
    p.run(&["retry", "a"]).exits(0);
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert_eq!(p.worked("a").len(), 1);
}

#[test]
fn prose_is_worked_as_one_story() {
    let p = Project::new();
    let plan = "# Sort the shelf\n\nBooks are shown by author.\n";
    p.drop_file("prd-a.md", plan);
    p.once().exits(0).says(&["ralphd convert"]);
    p.assert_landed(&["a"]);
    assert_eq!(p.read(p.prd_path("a")), format!("{plan}\n<!-- status: done -->\n"));
}

#[test]
fn one_of_several_open_tags_is_chosen_and_worked() {
    let p = Project::new();
    let tag =
        |title| json!({"tasks": [{"id": 1, "title": title, "status": "pending", "subtasks": [{"status": "pending"}]}]});
    p.write("tasks.json", json!({"master": tag("List"), "water": tag("Water"), "last": tag("Weed")}).to_string());
    p.run(&["add", "tasks.json"]).exits(1).says(&["`master`, `water`, `last`", "--tag"]);
    p.run(&["add", "tasks.json", "--tag", "wter"]).exits(1).says(&["no tag `wter`", "`water`"]);
    p.run(&["validate", "README.md", "--tag", "water"]).exits(1).says(&["leave out --tag"]);
    assert_eq!(p.run(&["validate", "--json", "--tag", "water", "tasks.json"]).json()["stories"][0]["title"], "Water");

    let queued = p.run(&["add", "tasks.json", "--tag", "water"]).exits(0).stdout;
    let slug = queued.trim().trim_start_matches(".ralph/prd-").trim_end_matches(".json");
    p.once().exits(0);
    p.assert_landed(&[slug]);
    let marked: Value = serde_json::from_str(&p.read(p.prd_path(slug))).unwrap();
    assert_eq!((&marked["master"], &marked["last"]), (&tag("List"), &tag("Weed")));
    assert_eq!(marked["water"]["tasks"][0]["subtasks"][0]["status"], "done");
}

#[test]
fn beads_in_the_queue_are_closed() {
    let p = Project::new();
    p.drop_file("prd-a.jsonl", r#"{"id":"hive-1","title":"Weigh","status":"open","issue_type":"task"}"#);
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert_eq!(serde_json::from_str::<Value>(&p.read(p.prd_path("a"))).unwrap()["status"], "closed");
}

/// The ids are those that the first release gave.
#[test]
fn a_half_done_file_keeps_its_ids_and_its_passed_stories() {
    let p = Project::new();
    for (text, ids) in [
        (
            "- [x] 1. Add login\n  - _Requirements: 1.1_\n- [ ] 2. Add logout\n",
            ["add-login-b1a9c5", "add-logout-8dbd0f"],
        ),
        ("## 1. Setup\n- [x] 1.1 Make the table\n- [ ] 1.2 Fill it\n", ["make-the-74ba1c", "fill-it-a0b4da"]),
        (
            "> superpowers:executing-plans\n### Task 1: Read **[COMPLETE]**\n### Task 2: Print\n",
            ["read-f53148", "print-164073"],
        ),
        ("# Plan\n## 1. Read **[COMPLETE]**\n## 2. Print\n", ["read-f53148", "print-164073"]),
        ("# Shop\n## Tasks\n- Pay **[COMPLETE]**\n- Ship\n", ["pay-da67a2", "ship-bd2195"]),
        ("# Shop\n## 1. Pay **[COMPLETE]**\nText\n## 2. Ship\n## 3. Notes\n", ["pay-da67a2", "ship-bd2195"]),
    ] {
        p.write("plan.md", text);
        let report = p.run(&["validate", "--json", "plan.md"]).json();
        let story = |index: usize| (report["stories"][index]["id"].clone(), report["stories"][index]["passes"].clone());
        assert_eq!([story(0), story(1)], [(json!(ids[0]), json!(true)), (json!(ids[1]), json!(false))], "{text}");
    }
}
