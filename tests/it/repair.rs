//! Branches that conflict, or are red together.

use crate::support::*;

/// `a` lands first; `b` started from the same base. Both run `change`, and later stages run `repair`.
fn collide(p: &Project, change: &str, repair: &str) -> Run {
    p.agent(&format!(
        "if ! is implement; then {repair}; exit; fi
        if is a; then await started; else raise started; await go; fi; {change}; finish_story"
    ));
    p.prd_with("a", 1, |prd| prd["description"] = json!("The intent of the first."));
    p.prd_with("b", 1, |prd| prd["description"] = json!("The intent of the second."));
    let daemon = p.start_with(&["--once"]);
    p.await_state("a", "archived");
    p.raise("go");
    daemon.wait()
}

const SAME_LINE: &str = "echo $RALPH_SLUG > README.md";

#[test]
fn a_prd_that_is_green_alone_and_red_after_the_merge_does_not_land() {
    let p = Project::new();
    p.check("fast", "! { test -e a-S1.txt && test -e b-S1.txt; }");
    collide(&p, ":", "work").exits(1);
    assert_eq!(p.worked("b"), ["S1", "fix", "fix", "fix"]);
    p.assert_state("b", "failed");
    p.assert_landed(&["a"]);
    assert!(p.has_branch("ralph-b"));
}

#[test]
fn a_fix_agent_sees_both_sides_and_the_output() {
    let p = Project::new();
    p.check("fast", "if test -e a-S1.txt && test -e b-S1.txt; then echo expected $((6 * 7)); test -e glue; fi");
    collide(&p, ":", "test -e a-S1.txt && echo > glue").exits(0);
    assert_eq!(p.worked("b"), ["S1", "fix"]);
    assert_mentions(&p.prompt("b", 2), &["expected 42"]);
    assert_eq!(p.landed(), ["a", "b"]);
}

fn resolve_a_conflict(p: &Project) {
    p.check("always", "record gated \"$(cat README.md)\"");
    let resolve =
        "git rev-parse -q --verify MERGE_HEAD && grep -q '^<<<<<<<' README.md && echo both > README.md && commit";
    collide(p, SAME_LINE, resolve).exits(0);
    assert_eq!(p.worked("b"), ["S1", "resolve"]);
    assert_mentions(&p.prompt("b", 2), &["README.md", "intent of the first", "intent of the second"]);
    assert_eq!(p.records("gated"), ["a", "both"]);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "b-S1.txt"]);
}

#[test]
fn a_resolver_is_told_both_intents_and_its_result_is_gated() {
    resolve_a_conflict(&Project::new());
}

#[test]
fn a_resolver_finds_the_merge_in_progress_in_containers() {
    resolve_a_conflict(&Project::in_containers());
}

#[test]
fn a_resolution_that_was_not_committed_counts() {
    let p = Project::new();
    collide(&p, SAME_LINE, "echo both > README.md").exits(0);
    assert_eq!(p.read("README.md"), "both\n");
}

#[test]
fn a_bad_resolution_is_refused() {
    let bad = [
        "commit",
        ":",
        "git merge --abort",
        "git merge --abort; git merge -q -s ours --no-edit main",
        "git reset -q --hard main",
    ];
    for resolution in bad {
        let p = Project::new();
        collide(&p, SAME_LINE, resolution).exits(1);
        assert_eq!(p.state("b"), "conflict", "after `{resolution}`");
        assert_eq!(p.worked("b"), ["S1", "resolve"]);
        assert_eq!(p.show("ralph-b", "README.md").as_deref(), Some("b\n"), "after `{resolution}`");
        p.assert_landed(&["a"]);
    }
}

#[test]
fn a_second_resolver_starts_afresh() {
    let p = Project::new();
    p.config("merge.resolve_attempts = 2");
    collide(&p, SAME_LINE, "first try || echo both > README.md; commit").exits(0);
    assert_eq!(p.worked("b"), ["S1", "resolve", "resolve"]);
}

#[test]
fn a_conflict_with_a_persons_commit_names_that_commit() {
    let p = Project::new();
    p.agent("is resolve && { echo both > README.md; exit; }; raise busy; await go; echo a > README.md; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.sh("echo theirs > README.md; git commit -qam 'Reword the greeting'");
    p.raise("go");
    daemon.wait().exits(0);
    assert_mentions(&p.prompt("a", 2), &["Reword the greeting"]);
}

#[test]
fn a_conflict_without_markers_is_still_a_conflict() {
    let p = Project::new();
    p.config("merge.resolve_attempts = 0");
    collide(&p, "if is a; then git rm -q README.md; else echo b > README.md; fi", ":").exits(1);
    assert_mentions(&p.read(".ralph/b.merge-conflict.txt"), &["README.md"]);
}

#[test]
fn the_conflict_notes_commands_work_and_the_daemon_then_archives() {
    let p = Project::new();
    p.config("merge.resolve_attempts = 0");
    collide(&p, SAME_LINE, ":").exits(1);
    p.assert_state("b", "conflict");
    assert_eq!(p.worked("b"), ["S1"]);
    assert_eq!(p.changes(), "");
    let note = p.read(".ralph/b.merge-conflict.txt");
    assert_mentions(&note, &["ralph-b", "README.md", &p.rev("ralph-b")[..7]]);

    let _daemon = p.start();
    let is_command = |line: &&str| ["git ", "cd ", "rm ", "mv "].iter().any(|start| line.starts_with(start));
    let commands: Vec<_> = note.lines().map(str::trim).filter(is_command).collect();
    let by_hand = |line: &&str| format!("{line} || {{ test -n \"$(git ls-files -u)\" && echo both > README.md; }}\n");
    p.sh(&commands.iter().map(by_hand).collect::<String>());
    p.await_state("b", "archived");
    assert_eq!(p.show("main", "README.md").as_deref(), Some("both\n"));
    wait_until("the note is gone", || !p.exists(".ralph/b.merge-conflict.txt"));
}

#[test]
fn renaming_a_conflict_tries_the_resolver_again() {
    let p = Project::new();
    collide(&p, SAME_LINE, "first try || echo both > README.md").exits(1);
    p.rename("b", "ready");
    p.once().exits(0);
    assert_eq!(p.worked("b"), ["S1", "resolve", "resolve"]);
    assert!(!p.exists(".ralph/b.merge-conflict.txt"));
}
