//! `merge.stack`: a chain of PRDs that each build on the unlanded branch of the one before.

use crate::support::*;

/// `a`, `b` and `c` each add a line to one file, and have all run.
fn chain(config: &str) -> Project {
    let p = Project::new();
    p.config(&format!("merge.stack = true\n{config}"));
    p.check("fast", "test -e list");
    p.agent("if is fix; then work; else echo $RALPH_SLUG >> list; fi; commit; mark");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.prd_with("c", 1, |prd| prd["dependsOn"] = json!(["b", "a"]));
    let _ = p.once();
    assert_eq!(p.show("ralph-c", "list").as_deref().map(str::trim), Some("a\nb\nc"));
    assert!(p.landed().is_empty());
    p
}

#[test]
fn a_chain_needs_one_night_and_each_approval_is_for_its_own_part() {
    for mode in ["merge", "squash", "branch"] {
        let approval = if mode == "branch" { "never" } else { "always" };
        let p = chain(&format!("merge.mode = '{mode}'\nmerge.approval = '{approval}'"));
        let diff = p.run(&["diff", "b"]).stdout;
        assert!(diff.contains("\n+b") && !diff.contains("\n+a"), "{diff}");
        p.run(&["approve", "c", "b"]).exits(0);
        p.once().exits(1);
        assert!(p.landed().is_empty(), "{mode}");
        p.run(&["approve", "a"]).exits(0);
        p.once().exits(0);
        assert_eq!(
            (p.landed(), p.read("list"), p.calls().len()),
            (["a", "b", "c"].map(String::from).into(), "a\nb\nc\n".into(), 3)
        );
    }
}

#[test]
fn green_work_waits_for_a_held_prerequisite_and_follows_its_revision() {
    let p = Project::new();
    p.config("merge.stack = true\nmerge.approval_paths = ['a-*']");
    p.agent("if is fix; then git rm -q a-S1.txt; work; commit; else finish_story; fi");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.prd_with("c", 1, |prd| prd["dependsOn"] = json!(["b"]));
    p.once().exits(1);
    assert_eq!([p.state("a"), p.state("b"), p.state("c")], ["blocked", "ready", "ready"]);
    assert_eq!(p.calls().len(), 3);
    p.run(&["reject", "a", "--note", "Another way."]).exits(0);
    p.once().exits(1);
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(0);
    assert_eq!(
        (p.files("main"), p.calls().len()),
        (["README.md", "a-fix.txt", "b-S1.txt", "c-S1.txt"].map(String::from).into(), 4)
    );
}

#[test]
fn a_dependent_never_brings_unapproved_work_along() {
    let p = Project::new();
    p.config("merge = { stack = true, approval = 'always' }");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(1);
    std::fs::remove_file(p.prd_path("a")).unwrap();
    let without_dependency = p.read(p.prd_path("b")).replace("\"a\"", "");
    p.write(p.prd_path("b"), without_dependency);
    p.run(&["approve", "b"]).exits(0);
    p.config("merge.stack = false");
    p.once().exits(1).says(&["is built on a, which no longer exists"]);
    assert!(p.landed().is_empty());

    p.sh(&format!("{} && git switch -q main", p.await_reason("b").split('`').nth(1).unwrap()));
    p.once().exits(1);
    p.run(&["approve", "b"]).exits(0);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "b-S1.txt"]);
}

#[test]
fn two_prerequisites_that_do_not_hold_each_other_are_waited_for() {
    let p = Project::new();
    p.config("merge.stack = true\nmerge.approval = 'always'");
    p.prd("a", 1);
    p.prd("b", 1);
    p.prd_with("c", 1, |prd| prd["dependsOn"] = json!(["a", "b"]));
    p.once().exits(1);
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(1);
    assert!(p.worked("c").is_empty());
    p.run(&["approve", "b"]).exits(0);
    p.once().exits(1);
    assert_eq!(p.files("ralph-c"), ["README.md", "a-S1.txt", "b-S1.txt", "c-S1.txt"]);
}

#[test]
fn nothing_is_pushed_on_top_of_a_held_branch() {
    let p = Project::new();
    let origin = p.add_remote();
    p.config("merge = { mode = 'branch', push = true, stack = true, approval_paths = ['a-*'] }");
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(1);
    assert!(p.has_branch("ralph-b") && !origin.has_branch("ralph-b"));
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(0);
    assert!(origin.has_branch("ralph-b"));
}

#[test]
fn work_that_was_taken_out_of_a_prerequisite_does_not_land_with_its_dependent() {
    let p = Project::new();
    p.config("merge = { mode = 'squash', stack = true, approval = 'always' }");
    p.agent(
        "if is implement; then echo $RALPH_SLUG >> unwanted; finish_story
        else git rm -q unwanted; work; commit; fi",
    );
    p.prd("a", 1);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(1);
    p.run(&["reject", "a", "--note", "Without that file."]).exits(0);
    p.once().exits(1);
    p.run(&["approve", "a", "b"]).exits(0);
    p.once().exits(1);
    assert_eq!((p.worked("b"), p.landed()), (vec!["S1".to_owned(), "resolve".to_owned()], vec!["a".to_owned()]));
    p.run(&["approve", "b"]).exits(0);
    p.once().exits(0);
    assert!(p.exists("b-S1.txt") && !p.exists("unwanted"));
}

#[test]
fn a_commit_that_the_owner_drops_from_a_prerequisite_leaves_its_dependent_too() {
    let p = Project::new();
    p.config("merge = { stack = true, approval = 'always' }");
    p.prd("a", 2);
    p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
    p.once().exits(1);
    p.git(&["branch", "-f", "ralph-a", "ralph-a^"]);
    for command in [["retry", "a"], ["approve", "b"]] {
        p.run(&command).exits(0);
        p.once().exits(1);
    }
    p.run(&["approve", "a"]).exits(0);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "b-S1.txt"]);
}
