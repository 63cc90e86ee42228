//! The user's uncommitted specs and plans, on the way to the branch and back.

use super::*;

const LOOP: [&str; 2] = ["loop", "Follow docs/plan.md and docs/spec.md, not code.py or .env.md"];

/// An untracked spec, and an edited plan that the agent ticks.
fn project(agent_also: &str) -> Project {
    let p = Project::new();
    p.commit_file("docs/plan.md", "old\n");
    p.write("docs/plan.md", "mine\n");
    p.write("docs/spec.md", "spec\n");
    p.agent(&format!("cat docs/*.md > seen; echo ticked >> docs/plan.md; {agent_also}\n{PROMISE}"));
    p
}

#[test]
fn named_documents_are_carried_and_land_over_the_users_copies() {
    for mode in ["merge", "squash"] {
        let p = project("");
        p.set("merge.mode", mode);
        for other in ["code.py", ".env.md", "unnamed.md"] {
            p.write(other, "private\n");
        }
        p.run(&LOOP).exits(0).says(&["will not see", "code.py", "copies only specs and plans"]);
        assert_eq!(p.files("main"), ["README.md", "docs/plan.md", "docs/spec.md", "seen"]);
        assert_eq!([p.read("seen"), p.read("docs/plan.md")], ["mine\nspec\n", "mine\nticked\n"]);
        assert_eq!(p.git(&["status", "--porcelain", "docs"]), "");
        let copy = p.git(&["log", "--all", "--format=%H", "--grep=owner's specs"]);
        assert_eq!(p.show(&copy, "docs/plan.md").unwrap().trim(), "mine", "the user's text stays in a commit");
        assert_eq!(p.git(&["for-each-ref", "refs/ralphd"]).is_empty(), mode == "merge");
    }
}

#[test]
fn an_edit_made_meanwhile_is_never_overwritten() {
    for edit in ["echo newer > docs/plan.md", "echo newer > docs/plan.md; git add docs; echo mine > docs/plan.md"] {
        let p = project("raise busy; await go");
        let command = p.start_with(&LOOP);
        p.await_flag("busy");
        p.sh(edit);
        let state = || p.sh("git status --porcelain; git diff; git diff --cached; cat docs/*");
        let before = state();
        p.raise("go");
        command.wait().exits(1).says(&["would be overwritten", "docs/plan.md"]);
        assert_eq!(state(), before);
        p.assert_landed(&[]);
    }
}

#[test]
fn edits_before_a_retry_are_carried_too() {
    let p = project("[ $CALL != 1 ] || { echo RALPH_BLOCKED; exit; }");
    p.run(&LOOP).exits(1);
    p.write("docs/spec.md", "clearer\n");
    p.run(&LOOP).exits(0);
    assert_eq!(p.read("seen"), "mine\nticked\nclearer\n");
    assert_eq!(p.git(&["status", "--porcelain", "docs"]), "");
}

#[test]
fn a_crash_in_the_landing_loses_no_copy() {
    for failpoint in ["landing-journalled", "checkout-updated"] {
        let p = project("");
        p.spawn(p.ralphd(&LOOP).env("RALPHD_FAILPOINT", failpoint)).wait().exits(137);
        p.once().exits(0);
        p.assert_landed(&[&job(&p)]);
        assert_eq!([p.read("docs/spec.md"), p.read("docs/plan.md")], ["spec\n", "mine\nticked\n"]);
        assert_eq!(p.git(&["status", "--porcelain", "docs"]), "");
    }
}

#[test]
fn a_landing_that_is_taken_back_gives_the_users_copies_back() {
    let p = project("");
    p.spawn(p.ralphd(&LOOP).env("RALPHD_FAILPOINT", "checkout-updated")).wait().exits(137);
    p.write("seen", "the user's\n");
    p.once().exits(1);
    assert_eq!([p.read("docs/spec.md"), p.read("docs/plan.md"), p.read("seen")], ["spec\n", "mine\n", "the user's\n"]);
}

#[test]
fn a_protected_spec_reaches_every_agent_and_stays_the_users() {
    let p = project("echo changed > docs/spec.md; [ $CALL != 1 ] || exit 0");
    p.config("loop.never_touch = ['spec.md']");
    p.run(&LOOP).exits(0);
    assert_eq!(p.read("seen"), "mine\nticked\nspec\n");
    assert_eq!((p.read("docs/spec.md").as_str(), p.show("main", "docs/spec.md")), ("spec\n", None));
}

#[test]
fn carried_files_are_not_the_agents_work() {
    let p = project("");
    p.agent(PROMISE);
    p.run(&LOOP).exits(1).says(&["changed nothing"]);
}

#[test]
fn a_file_that_equals_what_lands_is_no_obstacle_to_any_prd() {
    let p = Project::new();
    p.prd("a", 1);
    p.write("a-S1.txt", "a S1\n");
    p.once().exits(0);
    assert_eq!(p.git(&["status", "--porcelain", "a-S1.txt"]), "");
}

#[test]
fn a_container_sees_what_is_carried_and_the_user_is_told_of_the_rest() {
    let p = Project::in_containers();
    p.commit_file(".gitignore", "private.md\n");
    for name in ["plan.md", "private.md", "../outside.md"] {
        p.write(name, format!("{name}\n"));
    }
    p.config("loop.reflect_every = 1");
    let report = json!({ "reflectionSummary": "Fine", "nextIterationPlan": "None" });
    p.agent(&format!("cat p*.md > seen; echo '{report}' > \"$RALPH_REPORT\"; commit; {PROMISE}"));
    let run = p.run(&["loop", "plan.md private.md ../outside.md"]).exits(0);
    assert_mentions(&run.stderr, &["uncommitted changes in private.md", "outside.md is outside"]);
    assert_eq!(p.read("seen"), "plan.md\n");
    assert!(!mentions(&p.log(), "protected"));
}
