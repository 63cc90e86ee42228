//! Green work that waits for its owner: `approve` and `reject`.

use crate::support::*;

/// The PRD `a` has passed the gate, and waits.
fn held(config: &str) -> Project {
    let p = Project::new();
    p.config(&format!("merge.approval = 'always'\n{config}"));
    p.check("fast", "record checks ran; test ! -e needs-repair -o -e a-fix.txt");
    p.agent("if is fix; then work; commit; else finish_story; fi");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_state("a", "blocked");
    p
}

#[test]
fn held_work_frees_its_slot_and_lands_on_approval_without_an_agent() {
    let p = held("workers = 1");
    p.prd("b", 1);
    p.once().exits(1);
    p.run(&["retry", "a"]).exits(0);
    p.run(&["retry", "--all"]).exits(0);
    p.once().exits(1);
    assert!(p.landed().is_empty());
    assert_eq!(p.status_of("a")["actions"], json!(["approve", "reject", "cancel"]));

    p.commit_file("later.txt", "The target moves.\n");
    let checks = p.records("checks").len();
    p.run(&["approve", "a", "nobody", "b"]).exits(2).says(&["Approved a", "nobody", "Approved b"]);
    p.run(&["status"]).says(&["approved; it goes to the gate"]);
    p.once().exits(0);
    p.assert_landed(&["a", "b"]);
    assert_eq!((p.calls().len(), p.records("checks").len()), (2, checks + 2));
    assert_eq!(p.summary("a")["remarks"], json!(["you approved this"]));
}

#[test]
fn status_says_that_work_was_sent_back() {
    let p = held("");
    p.run(&["reject", "a", "--note", "Be brief"]).exits(0);
    p.run(&["status"]).says(&["sent back; an agent will change it"]);
}

#[test]
fn only_a_change_under_the_named_paths_is_held() {
    let p = Project::new();
    p.config("merge.approval_paths = ['/billing/']");
    p.agent("is b && { mkdir billing; echo > billing/tax.py; }; finish_story");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(1);
    p.assert_landed(&["a"]);
    assert_mentions(&p.failure("b"), &["because it changes billing/tax.py", "ralphd approve b"]);
}

#[test]
fn a_change_to_a_file_that_the_target_moves_under_the_named_paths_is_held() {
    let p = Project::new();
    p.commit_file("tax.py", &"rate = 1\n".repeat(9));
    p.config("merge.approval_paths = ['/billing/']");
    p.agent("echo 'rate = 2' >> tax.py; finish_story; raise worked; await moved");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("worked");
    p.sh("mkdir billing && git mv tax.py billing && git commit -qm move");
    p.raise("moved");
    daemon.wait().exits(1);
    assert_mentions(&p.failure("a"), &["billing/tax.py"]);
}

#[test]
fn a_new_prd_does_not_inherit_from_a_rejection_that_was_cut_short() {
    let p = Project::new();
    p.config("merge.mode = 'branch'");
    p.prd("a", 1);
    p.once().exits(0);
    let mut interrupted = p.ralphd(&["reject", "a", "--note", "More."]);
    p.spawn(interrupted.env("RALPHD_FAILPOINT", "reopening")).wait().exits(137);
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!((p.archives().len(), p.calls().len()), (2, 2));
}

#[test]
fn rejected_work_comes_back_whatever_it_changes_then() {
    let p = Project::new();
    p.config("merge.approval_paths = ['a-S1.txt']");
    p.agent("case $CALL in 1) finish_story;; 3) git rm -q a-S1.txt; work; commit;; esac");
    p.prd("a", 1);
    p.once().exits(1);
    p.run(&["reject", "a", "--note", "A slip."]).exits(0);
    p.run(&["retry", "a", "--note", ""]).exits(0);
    p.once().exits(1);
    assert_eq!(p.calls().len(), 1);
    for words in ["has not changed since you sent it back", "has worked on your note"] {
        p.run(&["reject", "a", "--note", "Not in that file."]).exits(0);
        p.once().exits(1).says(&[words]);
    }
    assert_eq!((p.files("ralph-a"), p.landed()), (["README.md", "a-fix.txt"].map(String::from).into(), vec![]));
}

#[test]
fn a_checkout_on_an_older_branch_does_not_turn_approval_off() {
    let p = Project::new();
    p.sh("git add -f .ralph/config.toml && git commit -qm config && git branch older");
    p.config("merge.target = 'main'");
    p.sh("git commit -qam target && git branch -f older");
    p.config("merge.approval = 'always'");
    p.sh("git commit -qam approval && git switch -q older");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_state("a", "blocked");
}

#[test]
fn a_repair_that_alters_the_change_asks_again() {
    let p = held("");
    p.commit_file("needs-repair", "");
    p.check("fast", "test ! -e needs-repair -o ! -e a-S1.txt -o -e a-fix.txt");
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["has changed since you approved it"]);
    assert_eq!((p.worked("a"), p.landed()), (vec!["S1".to_owned(), "fix".to_owned()], vec![]));
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(0);
}

#[test]
fn an_approval_covers_no_commit_that_comes_later() {
    let p = held("");
    let change = |file: &str| {
        p.sh(&format!(
            "git switch -q ralph-a && touch {file} && git add {file} && git commit -qm more && git switch -q main"
        ))
    };
    change("before");
    p.run(&["approve", "a"]).exits(2).says(&["has changed since"]);
    p.run(&["retry", "a"]).exits(0);
    p.once().exits(1);
    p.run(&["approve", "a"]).exits(0);
    change("after");
    p.once().exits(1);
    p.run(&["approve", "a"]).exits(0);
    p.run(&["cancel", "a"]).exits(0);
    p.run(&["publish", "a"]).exits(0);
    p.once().exits(1);
    assert!(p.landed().is_empty());
}

#[test]
fn rejected_work_goes_to_an_agent_and_comes_back() {
    let p = held("checks.fix_attempts = 0");
    p.run(&["reject", "a", "--note", " "]).exits(2).says(&["empty"]);
    for (call, command, note) in [(2, "reject", "Use tabs."), (3, "retry", "And no `$(tabs)` {{ at }} the end.")] {
        p.run(&[command, "a", "--note", note]).exits(0);
        p.once().exits(1);
        let prompt = p.prompt("a", call);
        assert_mentions(&prompt, &["What is asked of you", "Use tabs."]);
        assert_eq!(prompt.matches(note).count(), 1, "{prompt}");
    }
    assert_eq!(p.worked("a"), ["S1", "fix", "fix"]);
    p.run(&["approve", "a"]).exits(0);
    p.run(&["reject", "a", "--note", "Too late."]).exits(2).says(&["is not waiting for your approval", "ready"]);
    p.once().exits(0);
    assert_eq!(p.read("a-fix.txt").lines().count(), 2);
    p.run(&["reject", "a", "--note", "Too late."]).exits(2).says(&["ralphd undo a"]);
}

#[test]
fn a_request_outlasts_an_agent_that_fails_or_asks() {
    let p = held("");
    p.agent("case $CALL in 2) exit 1;; 3) echo 'RALPH_BLOCKED: Which ones?';; *) work; commit;; esac");
    p.run(&["reject", "a", "--note", "Rename the flags."]).exits(0);
    p.once().exits(1);
    p.run(&["approve", "a"]).exits(2);
    p.run(&["answer", "a", "All of them."]).exits(0);
    p.once().exits(1);
    assert_mentions(&p.prompt("a", 4), &["Rename the flags.", "Which ones?", "All of them."]);
    assert_eq!((p.calls().len(), &p.status_of("a")["actions"][0]), (4, &json!("approve")));
}

#[test]
fn a_delivered_branch_can_be_rejected_and_approved_across_crashes() {
    let p = Project::new();
    p.config("merge.mode = 'branch'");
    p.agent("account \"Did $RALPH_STAGE.\"; if is fix; then work; commit; else finish_story; fi");
    p.prd("a", 1);
    p.once().exits(0);
    let mut interrupted = p.ralphd(&["reject", "a", "--note", "More."]);
    p.spawn(interrupted.env("RALPHD_FAILPOINT", "reopening")).wait().exits(137);
    p.run(&["reject", "a", "--note", "More."]).exits(0);
    assert_eq!(p.status()["prds"].as_array().unwrap().len(), 1);
    p.once().exits(0);
    assert_eq!((p.landed(), p.files("ralph-a").len()), (vec![], 3));

    p.run(&["approve", "a"]).exits(0);
    p.crash_at("archiving");
    p.once().exits(0);
    p.assert_landed(&["a"]);
    let summary = p.summary("a");
    assert_eq!([&summary["result"], &summary["summary"]], ["landed", "Did implement.\nDid fix."]);
    assert_eq!((p.archives().len(), p.calls().len(), p.has_branch("ralph-a")), (1, 2, false));
    assert_mentions(&p.notes("a"), &["finished S1"]);
    assert_eq!(p.run(&["report"]).stdout.matches("✓ done").count(), 1);
    p.run(&["approve", "a"]).exits(2).says(&["has no branch that waits"]);
}

#[test]
fn a_branch_that_the_last_release_delivered_can_be_approved() {
    let p = Project::new();
    p.config("merge.mode = 'branch'");
    p.prd("a", 1);
    p.once().exits(0);
    let mut summary = p.summary("a");
    summary.as_object_mut().unwrap().retain(|key, _| !["base", "files", "fingerprint"].contains(&key.as_str()));
    p.write(p.archive("a").join("summary.json"), summary.to_string());
    p.run(&["diff", "a"]).says(&["+a S1"]);
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(0);
    p.assert_landed(&["a"]);
}
