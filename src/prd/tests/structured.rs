use serde_json::{Value, json};

use super::*;
use crate::config::Tool;
use crate::prd::{MAX_BYTES, MAX_STORIES, MAX_VALUES};

#[test]
fn json_is_marked_in_its_own_shape() {
    for (sample, titles) in [
        (
            r#"{"userStories":[{"id":"A","title":"a","passes":«false|true»},{"id":2,"title":"b","passes":true}]}"#,
            "a, +b",
        ),
        (r#"[{"description":"a","tested":«false|true»}]"#, "a"),
        (r#"{"Tasks":[{"Title":"a","PASSES":"«False|True»"},{"title":"b","passes":«0|1»}]}"#, "a, b"),
        (r#"{"tasks":[{"name":"a","status":"completed"},{"name":"b","status":"«in-progress|completed»"}]}"#, "+a, b"),
        (r#"{"tasks":[{"name":"a","status":"«TODO|DONE»"},{"name":"b","status":«null|"done"»}]}"#, "a, b"),
        (r#"{"stories":[{"title":"a","status":"done","passes":«false|true»}]}"#, "a"),
        (r#"{"stories":[{"title":"a","status":"«open|done»","completed":«false|true»,"tested":true}]}"#, "a"),
        (r#"{"stories":[{"title":"a","status":"done","completed":"2026-01-02"}]}"#, "+a"),
        (r#"{"stories":[{"title":"a","done":true},{"title":"b"«|, "done": true»}]}"#, "+a, b"),
        ("{\n\t\"tasks\": [{\n\t\t\"title\": \"a\"«|,\n\t\t\"passes\": true»\n\t}]\n}", "a"),
        ("// é\n{tasks: [{'title': 'a', /* passes: true */ passes: «false|true»,},],}", "a"),
        ("Voilà:\n```json\n{\"tasks\":[{\"title\":\"a\",\"done\":«false|true»}]}\n```\nEnjoy.", "a"),
        (r#"{"prd":{},"tasks":[{"id":"1","status":"«pending|done»"}]}"#, "1"),
        (r#"{"prd":{"plan":{"phases":[{"tasks":[{"title":"a","done":«false|true»}]},{"tasks":[]}]}}}"#, "a"),
        (
            r#"{"epics":[{"status":"open","stories":[{"title":"a","done":true}]},{"stories":[{"title":"b","done":true}]}]}"#,
            "+a, +b",
        ),
        (r#"{"tasks":{"T1":{"title":"a","done":«false|true»}}}"#, "a"),
        (r#"{"features":[{"status":"open","stories":[{"title":"a","done":«false|true»}]}]}"#, "a"),
        (r#"{"chores":[{"title":"a","done":«false|true»}]}"#, "a"),
        (r#"{"features":[{"name":"x"}],"stories":[{"title":"a","done":«false|true»,"tasks":[{"done":false}]}]}"#, "a"),
    ] {
        assert_shape("JSON", sample, titles);
    }
}

#[test]
fn yaml_is_marked_in_its_own_shape() {
    for (sample, titles) in [
        ("# é\ntasks:\n  - title: a\n      b\n    completed: «false|true» # soon\n", "a b"),
        ("- title: a\n  done: «No|Yes»\n- title: b\n  status: '«open|done»'\n", "a, b"),
        ("tasks:\n- title: a # first«|\n  passes: true»\n\n# next\n- title: b«|\n  passes: true»", "a, b"),
        ("tasks:\n- title: a\n  notes: |\n    one\n    two«|\n  passes: true»\n\nname: x\n", "a"),
        ("tasks:\n- title: a\n  steps:\n    - [x]«|\n  passes: true»\nname: x\n", "a"),
        ("tasks:\n- done:«| true»\n  title: a\n- title: b\n  done:«| true» # no\n", "a, b"),
        ("tasks: [{title: a«|, passes: true»}]\n", "a"),
        (
            "base: &b {done: &n false}\ntasks:\n- <<: *b\n  title: a«|\n  done: true»\n- title: b\n  done: «*n|true»\n",
            "a, b",
        ),
        ("```yaml\n---\ntasks:\n- {title: a, done: !!bool «false|true»}\n...\n```\n", "a"),
    ] {
        assert_shape("yml", sample, titles);
    }
}

#[test]
fn bad_json_names_its_place_and_cause() {
    for (text, words) in [
        (" \n", "p.json: the file is empty"),
        ("{\n  \"userStories\": [}", "p.json:2:19: invalid JSON"),
        (r#"{"userStories":[],"bugs":[{"title":"a","done":true}]}"#, "no stories"),
        (r#"{"prd":{"migration_strategy":{"phases":[]}}}"#, "no stories"),
        (r#"{"features":[{"name":"Search"}]}"#, "no done marks"),
        (r#"{"tasks":[{"id":1},"b"]}"#, "1:20: this story is not an object"),
        (r#"{"tasks":[{"id":1},{"id":"1"}]}"#, "1:20: duplicate story id `1`"),
        (r#"[{"id":"A","deps":["B"]},{"id":"B","deps":"C"},{"id":"C","deps":["B"]}]"#, "cycle: B -> C -> B"),
        (r#"[{"id":"A","dependsOn":["Z"]}]"#, "`Z`, which is not in this file"),
        (r#"{"tasks":[{"id":1}],"stories":[{"id":2}]}"#, "ambiguous"),
        (r#"[{"id":1,"passes":false,"Passes":true}]"#, "duplicate key"),
        (r#"[{"id":1,"status":"archived"}]"#, "could mean done or not done"),
        (r#"[{"id":1,"status":"skipped"}]"#, "no stories except skipped"),
        (r#"{"old":{"tasks":[{"id":1}]},"new":{"tasks":[{"id":1}]}}"#, "two parts"),
        (r#"[{"id":1,"status":"open","done":true}]"#, "disagree"),
        (r#"[{"passes":false}]"#, "does not say what to do"),
        (r#"{"qualityChecks":true,"userStories":[{"id":1}]}"#, "does not contain commands"),
        (r#"{"userStories":[{"id":1,"agent":"cluade"}]}"#, "unknown agent"),
    ] {
        assert_refused("json", text, words);
    }
    assert_refused("txt", "[]", ".md, .json, .jsonl, .yaml or .yml");
    let latin = Prd::parse("p.md", b"\n- [ ] caf\xe9 au lait").unwrap_err();
    assert_eq!(latin.to_string(), "p.md:2:10: this is not UTF-8 text; save the file as UTF-8");
}

#[test]
fn bad_yaml_names_its_place_and_cause() {
    assert_refused("yaml", "tasks:\n- title: a: b\n", "p.yaml:2:");
    assert_refused("yaml", "name:\u{a0}a\ntasks: []\n", "no-break spaces");
    assert_refused("yaml", "- id: 1\n---\n- id: 2\n", "second YAML document");
    assert_refused("yaml", "- &a {id: 1, done: false}\n- {<<: *a, id: 2}\n", "share this done mark");
}

#[test]
fn what_is_beyond_the_limits_is_refused() {
    assert_refused("json", &" ".repeat(MAX_BYTES as usize + 1), "limit of 4 MiB");
    for depth in [100, 100_000] {
        assert_refused("json", &format!("{}{}", "[".repeat(depth), "]".repeat(depth)), "nesting");
        assert_refused("json", &format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth)), "nesting");
        assert_refused("yaml", &"- ".repeat(depth), "nesting");
    }
    assert_refused("json", &format!("[{}]", r#"{"title":"a"},"#.repeat(MAX_STORIES + 1)), "the limit is 5000");
    assert_refused("md", &"a\n".repeat(100_001), "limit of 100000 lines");
    assert_refused("md", &"- [ ] a\n".repeat(MAX_STORIES + 1), "the limit is 5000");
    assert_refused("json", &format!("[{}]", "1,".repeat(MAX_VALUES)), "more values than the limit");
    assert_refused("yaml", &"- 1\n".repeat(MAX_VALUES), "more values than the limit");
    let doubling: String = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect();
    assert_refused("yaml", &format!("a0: &a0 x\n{doubling}"), "aliases expand");
}

#[test]
fn a_pipe_is_bad_and_a_missing_file_is_unreadable() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("prd-a.json");
    assert!(Prd::read(&path).unwrap_err().is_io());
    nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
    assert!(!Prd::read(&path).unwrap_err().is_io());
}

#[test]
fn prerequisites_come_before_priority_and_priority_before_file_order() {
    let prd = read(
        "yaml",
        "- {id: none}\n- {id: low, priority: Ｌｏｗ}\n- {id: urgent, priority: P0, depends_on: [LOW, old]}\n\
         - {id: half, priority: '1.5'}\n- {id: high, priority: high}\n- {id: one, priority: 1}\n- {id: old, done: yes}",
    );
    assert_eq!(open_ids(&prd), ["high", "one", "half", "low", "urgent", "none"]);
    assert_eq!(prd.next_story().unwrap().id, "high");
}

#[test]
fn each_of_several_checks_runs_from_the_root_and_the_first_failure_counts() {
    let prd =
        read("yaml", "qualityGates: {a: 'cd /; true # away', b: 'echo $PWD; exit 3', c: echo late}\ntasks: [{id: 1}]");
    let mut shell = std::process::Command::new("sh");
    let output = shell.arg("-c").arg(prd.quality_checks.unwrap()).current_dir("/usr").output().unwrap();
    assert_eq!(output.status.code(), Some(3));
    assert_eq!(output.stdout, b"/usr\n");
    let with_prose = read("yaml", "qualityGates: [All tests pass.]\nverifyCommands: [CI=1 make]\ntasks: [{id: 1}]");
    assert_eq!(with_prose.quality_checks.as_deref(), Some("CI=1 make"));
    assert_eq!(with_prose.warnings.len(), 1);
    assert_eq!(read("yaml", "qualityChecks: ' '\ntasks: [{id: 1}]").quality_checks, None);
}

#[test]
fn generated_ids_survive_edits_to_other_stories() {
    let before = read("yaml", "- title: Add login\n- title: Same\n- title: Same");
    let after = read("yaml", "- title: New\n- title: Add login\n  notes: more\n- title: Same\n- title: Same");
    assert_eq!(open_ids(&before), open_ids(&after)[1..]);
}

#[test]
fn the_agents_copy_is_native_json_with_the_files_context() {
    let native = "{ \"userStories\":[{\"id\":\"A\",\t\"passes\":false}]}";
    assert_eq!(read("json", native).agent_copy(), native.as_bytes());

    let prd = read(
        "yaml",
        "branchName: main\nrules: [tidy]\nagent: Codex\nralphd: {kind: x}\n\
         tasks:\n- {id: 7, name: Add login, status: open, size: 2, steps: [works]}",
    );
    assert_eq!((prd.agent, &prd.options), (Some(Tool::Codex), &Some(json!({"kind": "x"}))));
    let story = json!({
        "id": "7", "title": "Add login", "description": "", "acceptanceCriteria": ["works"], "passes": false, "size": 2,
    });
    let expected = json!({"rules": ["tidy"], "agent": "Codex", "ralphd": {"kind": "x"}, "userStories": [story]});
    assert_eq!(serde_json::from_slice::<Value>(&prd.agent_copy()).unwrap(), expected);
}

#[test]
fn only_new_marks_on_known_stories_are_claims() {
    let prd = read("yaml", "[{id: 1}, {id: B}, {id: C}, {id: D, passes: true}, {id: E}]");
    let copy = r#"{"userStories":[{"id":"B","passes":false},{"id":"B","passes":"true"},{"id":1,"passes":true},
        {"id":"C","passes":"perhaps"},{"id":"D","passes":true},{"id":"new","passes":true},7,]}"#;
    assert_eq!(prd.claimed_in(copy.as_bytes()).unwrap(), ["1", "B"]);
    assert_eq!(prd.claimed_in(b"{}").unwrap(), [""; 0]);
    assert!(prd.claimed_in(b"{\"userStories\": [").is_err());
}

#[test]
fn a_cancelled_story_is_left_out_and_blocks_no_other() {
    let sample = "- {id: a, status: cancelled, deps: [gone]}\n- {id: b, status: «open|done», deps: [a]}\n\
                  - {id: c, passes: false, status: skipped}\n- {id: d, passes: true, status: skipped}\n\
                  - {id: e, done: false, skip: true}\n";
    assert_shape("yaml", sample, "b, +d");
    let prd = read("yaml", &sample.replace("«open|done»", "open"));
    assert!(prd.stories[0].depends_on.is_empty());
    assert!(matches!(&prd.warnings[..], [only] if only.contains("`a`") && only.contains("`e`")), "{:?}", prd.warnings);
}

#[test]
fn phases_run_in_turn_and_a_subtask_stands_for_its_story() {
    let groups = "- tasks: [{id: b, priority: 3}, {id: a, priority: 2}]\n- tasks: [{id: c, priority: 1}]";
    assert_eq!(open_ids(&read("yaml", &format!("phases:\n{groups}"))), ["a", "b", "c"]);
    assert_eq!(open_ids(&read("yaml", &format!("epics:\n{groups}"))), ["c", "a", "b"]);
    assert_eq!(open_ids(&read("yaml", "- {id: 1, deps: ['2.1', '1.1']}\n- {id: 2}")), ["2", "1"]);
}

#[test]
fn open_items_in_another_list_get_a_warning() {
    let warnings = |rest: &str| read("yaml", &format!("tasks: [{{id: 1, done: true}}]\n{rest}")).warnings;
    assert!(warnings("bugs: [{id: 2, status: open}]")[0].contains("`bugs` has open items"));
    assert_eq!(warnings("phases: [{tasks: [{id: 2, done: false}]}]").len(), 1);
    assert_eq!(warnings("risks: [{status: open}]\nphases: [{status: open}]\nold: [{done: true}]"), [""; 0]);
}

#[test]
fn a_requirement_in_words_among_the_checks_is_not_run() {
    let gates = "qualityGates: [npm test passes, no lint errors, 80%, required, make all, pytest -k passing]";
    let prd = read("yaml", &format!("{gates}\ntasks: [{{id: 1}}]"));
    assert_eq!((prd.quality_checks.as_deref(), prd.warnings.len()), (Some("( make all ) && ( pytest -k passing )"), 4));
}

#[test]
fn a_story_without_a_mark_is_done_by_its_time_or_by_its_criteria() {
    let prd = read("json", r#"{"tasks":[{"title":"a","completedAt":"2026-03-01"},{"title":"b","completedAt":null}]}"#);
    assert_eq!(prd.done_count(), 1);
    let marked: Value = serde_json::from_slice(&prd.with_marks(&open_ids(&prd)).unwrap()).unwrap();
    assert!(marked["tasks"][1]["completedAt"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());

    let sample = "requirements:\n- title: a\n  criteria: [{passed: true}]\n\
                  - title: b\n  criteria: [{passed: true}, {passed: «false|true»}]\n";
    assert_shape("yaml", sample, "+a, b");
}

#[test]
fn a_key_that_is_almost_one_of_ours_gets_one_warning() {
    let prd = read("yaml", "qualityCheck: make\ntasks: [{id: 1, dependOn: [2], pases: true}, {id: 2, pases: true}]");
    let meant: Vec<&str> = prd.warnings.iter().filter_map(|warning| warning.split("did you mean ").nth(1)).collect();
    assert_eq!(meant, ["`qualityChecks`?", "`dependsOn`?", "`passes`?"]);
    assert_eq!(
        read("yaml", "tasks: [{id: 1, passed: true, phases: 2, dependents: [], title: a, titles: b}]").warnings,
        [""; 0]
    );
    assert!(read("md", "---\nqualityCheck: make\n---\n- [ ] a").warnings[0].starts_with("p.md:2:1: `qualityCheck`"));
}
