//! The loop: which story is next, what an agent gets, and which of its claims count.

use crate::support::*;

#[test]
fn stories_go_by_priority_once_their_prerequisites_pass() {
    let p = Project::new();
    p.prd_with("a", 4, |prd| {
        prd["userStories"][0]["dependsOn"] = json!(["S2"]);
        prd["userStories"][2]["passes"] = json!(true);
        prd["userStories"][3]["priority"] = json!(0);
    });
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S4", "S2", "S1"]);
}

#[test]
fn an_agent_gets_its_prompt_its_copies_and_its_variables() {
    let p = Project::new();
    p.commit_file(".ralph/prd-other~draft.json", "{}");
    p.env("CLAUDECODE", "1");
    p.env("USERS_OWN", "inherited");
    p.agent(
        r#"record seen "$RALPH_STAGE $RALPH_SLUG $RALPH_STORY $RALPH_SLOT $RALPH_ITERATION $CI $USERS_OWN ${CLAUDECODE-unset}"
        record seen "$(pwd -P) $(git branch --show-current) $(echo .ralph/prd-*)"
        [ "$RALPH_PROGRESS" -ef .ralph/progress-a.txt ] && [ "$RALPH_PRD" -ef .ralph/prd-a~running.json ] || exit 1
        cp "$RALPH_PRD" "$SHARED/copy"; finish_story"#,
    );
    p.prd_with("a", 1, |prd| prd["workingDirectory"] = json!("packages/web"));
    let original = p.read(p.prd_path("a"));
    p.once().exits(0).says(&["isolation"]);

    let place = format!("{} ralph-a .ralph/prd-a~running.json", p.ralph("worktrees/w0").display());
    assert_eq!(p.records("seen"), ["implement a S1 0 1 1 inherited unset", &place]);
    assert_eq!(p.read(p.shared.join("copy")), original);
    assert_mentions(&p.prompt("a", 1), &["S1", "Do part 1.", "Part 1 works", "packages/web", "progress-a.txt"]);
    assert!(p.show("main", ".ralph/prd-other~draft.json").is_some());
}

#[test]
fn notes_pass_from_one_run_to_the_next() {
    let p = Project::new();
    p.agent(r#"is S2 && cp "$RALPH_PROGRESS" "$SHARED/inherited"; finish_story"#);
    p.prd("a", 2);
    p.once().exits(0);
    assert_mentions(&p.read(p.shared.join("inherited")), &["finished S1"]);
}

#[test]
fn ralph_md_replaces_the_instructions_but_not_the_story() {
    let p = Project::new();
    p.drop_file("RALPH.md", "House rules {{ stay }} as written.");
    p.prd("a", 1);
    p.once().exits(0);
    assert_mentions(&p.prompt("a", 1), &["House rules {{ stay }} as written.", "Do part 1.", "prd-a~running.json"]);
}

#[test]
fn a_storys_model_wins_unless_the_flag_is_given() {
    let p = Project::new();
    p.config("agent.model = 'usual-model'");
    p.claude(r#"while [ "$1" != --model ]; do shift; done; record models "$2"; finish_story; result 0"#);
    let queue = |slug| p.prd_with(slug, 2, |prd| prd["userStories"][1]["model"] = json!("story-model"));
    queue("a");
    p.once().exits(0);
    queue("b");
    p.run(&["--once", "--model", "flag-model"]).exits(0);
    assert_eq!(p.records("models"), ["usual-model", "story-model", "flag-model", "flag-model"]);
}

#[test]
fn a_failed_run_keeps_its_commits_and_loses_its_marks() {
    let p = Project::new();
    p.agent("finish_story; is S1");
    p.prd("a", 3);
    p.once().exits(1);
    p.assert_state("a", "failed");
    assert_eq!(p.marks("a"), [true, false, false]);
    assert_eq!(p.worked("a"), ["S1", "S2", "S2", "S2"]);
    assert!(p.show("ralph-a", "a-S2.txt").is_some());
    p.assert_landed(&[]);
}

#[test]
fn the_budget_ends_a_story_that_never_passes() {
    let p = Project::new();
    p.agent("work; commit; if is S1; then mark; fi");
    for (slug, count) in [("one", 1), ("three", 3), ("seven", 7)] {
        p.prd_with(slug, count, |prd| prd["userStories"][0]["id"] = json!(if count == 1 { "hard" } else { "S1" }));
    }
    p.once().exits(1);
    assert_eq!(["one", "three", "seven"].map(|slug| p.worked(slug).len()), [3, 5, 10]);
    p.assert_state("three", "failed");
    assert_mentions(&p.failure("three"), &["S2", "prd-three.json"]);
    p.assert_landed(&[]);
}

#[test]
fn an_agent_that_fails_at_once_finishes_nothing() {
    let p = Project::new();
    p.agent("echo 'something broke' >&2; exit 1");
    let slugs = ["a", "b", "c", "d", "e", "f"];
    for slug in slugs {
        p.prd(slug, 5);
    }
    p.once().exits(1);
    for slug in slugs {
        p.assert_state(slug, "failed");
        assert_eq!(p.worked(slug).len(), 3);
        assert_mentions(&p.failure(slug), &["something broke"]);
    }
    assert_eq!(p.git(&["rev-list", "--count", "main"]), "1");
}

#[test]
fn a_good_run_resets_the_count_of_failed_ones() {
    let p = Project::new();
    p.config("limits.iterations = 6");
    p.agent("[ $((CALL % 3)) = 0 ] && finish_story");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.calls().len(), 6);
}

#[test]
fn a_story_finished_in_the_last_allowed_run_counts() {
    let p = Project::new();
    p.agent("if [ $CALL = 3 ]; then finish_story; fi");
    p.prd("a", 1);
    p.once().exits(0);
    p.assert_landed(&["a"]);
}

#[test]
fn the_iteration_limit_is_exact_or_a_usage_error() {
    let spellings: [(&[&str], &str); 4] = [
        (&[], "limits.iterations = 3"),
        (&[], "limits.iteratons = 3"),
        (&["--max-iterations=3"], ""),
        (&["--max-iterations", "3"], ""),
    ];
    for (flags, setting) in spellings {
        let p = Project::new();
        p.config(setting);
        p.agent("work");
        p.prd("a", 5);
        let outcome = (p.run(&[&["--once"], flags].concat()).code, p.calls().len());
        assert!(outcome == (1, 3) || (outcome == (2, 0) && setting != "limits.iterations = 3"), "{outcome:?}");
    }
}

#[test]
fn a_completion_promise_passes_no_story() {
    let p = Project::new();
    p.agent(
        "is withheld && { echo 'I will not say <promise>COMPLETE</promise> yet'; exit; }
        if [ $CALL -le 4 ]; then finish_story; fi; echo '<promise>COMPLETE</promise>'",
    );
    p.config("limits.iterations = 6");
    p.prd("withheld", 1);
    p.prd("early", 15);
    p.once().exits(1);
    assert_eq!(p.marks("withheld"), [false]);
    assert_eq!(p.marks("early").iter().filter(|passes| !**passes).count(), 11);
    p.assert_landed(&[]);
}

#[test]
fn words_of_completion_and_an_echoed_prompt_do_not_end_the_loop() {
    let p = Project::new();
    p.agent(r#"cat "$PROMPT"; cat "$PROMPT" >&2; echo 'complete, done, finished'; finish_story"#);
    p.prd("a", 5);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S2", "S3", "S4", "S5"]);
}

#[test]
fn an_agent_that_only_asks_or_only_marks_lands_nothing() {
    let p = Project::new();
    p.agent(
        r#"echo 'Which database should I use?'
        if is marks; then mark_all; git add -f "$RALPH_PRD"; git commit -qm 'Mark it'; fi"#,
    );
    p.prd("asks", 1);
    p.prd("marks", 2);
    p.once().exits(1);
    assert!(["failed", "blocked"].contains(&p.state("asks").as_str()));
    p.assert_state("marks", "blocked");
    assert_mentions(&p.failure("marks"), &["nothing"]);
    assert_eq!(p.git(&["rev-list", "--count", "main"]), "1");
}

#[test]
fn one_story_may_pass_without_a_diff_and_one_run_may_pass_several() {
    let p = Project::new();
    p.agent("if is S1; then mark; else work; mark_all; fi");
    p.prd("a", 4);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S2"]);
    p.assert_landed(&["a"]);
}

#[test]
fn only_new_marks_are_read_back_from_the_agents_copy() {
    let p = Project::new();
    p.config("limits.iterations = 8");
    p.agent(
        r#"case $CALL in
        2) echo '{ not json' > "$RALPH_PRD" ;;
        3) rm "$RALPH_PRD" ;;
        4) edit_prd '.userStories = [{id: "S9", title: "Invented", passes: true}]' ;;
        5) finish_story; edit_prd '.qualityChecks = "false" | .userStories[0].passes = false | del(.userStories[2])' ;;
        *) finish_story ;;
        esac"#,
    );
    p.prd("a", 3);
    let original = p.read(p.prd_path("a"));
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S2", "S2", "S2", "S2", "S3"]);
    assert_eq!(p.read(p.prd_path("a")), original.replace("false", "true"));
}

#[test]
fn uncommitted_edits_and_notes_survive_across_many_prds() {
    let p = Project::new();
    p.agent(r#"work; mark; note "from $RALPH_SLUG"; echo 'fatal: Unable to create index.lock: Read-only file system'"#);
    let slugs = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for slug in slugs {
        p.prd(slug, 1);
    }
    p.once().exits(0);
    for slug in slugs {
        assert_eq!(p.read(format!("{slug}-S1.txt")), format!("{slug} S1\n"));
        let notes = p.notes(slug);
        assert_eq!(
            notes.lines().filter(|line| line.starts_with("from ")).collect::<Vec<_>>(),
            [format!("from {slug}")]
        );
    }
}

#[test]
fn an_agent_that_rewrites_or_leaves_its_branch_loses_no_passed_story() {
    let p = Project::new();
    p.agent(
        "is S2 && git commit -q --amend -m Reworded
        is S3 && git checkout -q -b elsewhere
        is S4 && git checkout -q --detach
        finish_story",
    );
    p.prd("a", 4);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "a-S3.txt", "a-S4.txt"]);
}

#[test]
fn a_prd_that_arrives_finished_is_gated_if_it_has_a_branch() {
    let p = Project::new();
    p.check("full", "test ! -e broken");
    p.config("checks.fix_attempts = 0");
    for (slug, file) in [("green", "fine"), ("red", "broken")] {
        p.sh(&format!(
            "git switch -qc ralph-{slug}; echo > {file}; git add {file}; git commit -qm Work; git switch -q main"
        ));
    }
    for slug in ["green", "red", "bare"] {
        p.prd_with(slug, 1, |prd| prd["userStories"][0]["passes"] = json!(true));
    }
    p.once().exits(1).says(&["nothing to do"]);
    assert_eq!(["green", "red", "bare"].map(|slug| p.state(slug)), ["archived", "failed", "archived"]);
    assert_eq!(p.calls(), []);
    p.assert_landed(&["green"]);
}
