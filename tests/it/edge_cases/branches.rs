//! People who move, switch and delete branches while a PRD is unfinished.

use crate::support::*;

/// Leaves `a` with S1 passed and S2 failed. The next agent will finish S2.
fn half_done(p: &Project) {
    p.agent("is S1 && finish_story");
    p.prd("a", 2);
    p.once().exits(1);
    p.agent("finish_story");
}

#[test]
fn a_retry_gets_the_commit_that_fixed_the_target() {
    let p = Project::new();
    p.check("fast", "test -e fixed");
    p.prd("a", 1);
    p.once().exits(1);
    let runs = p.calls().len();
    p.commit_file("fixed", "");
    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.calls().len(), runs + 1);
}

#[test]
fn a_retry_gets_the_commit_that_fixed_setup() {
    let p = Project::new();
    half_done(&p);
    p.setup(&[], "test -e fixed");
    p.commit_file("fixed", "");
    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "fixed"]);
}

#[test]
fn a_prds_own_branch_is_never_taken_for_the_target() {
    let p = Project::new();
    p.check("full", "test ! -e a-S1.txt");
    p.config("checks.fix_attempts = 0");
    p.prd("a", 1);
    p.once().exits(1);
    p.git(&["switch", "-q", "ralph-a"]);
    p.rename("a", "ready");
    p.once().exits(2).says(&["ralph-a", "merge.target"]);
    p.assert_state("a", "ready");
}

#[test]
fn passed_stories_whose_branch_was_deleted_are_not_taken_for_done() {
    let p = Project::new();
    half_done(&p);
    let tip = p.rev("ralph-a");
    p.git(&["branch", "-q", "-D", "ralph-a"]);
    p.rename("a", "ready");
    p.once().exits(1);
    p.assert_state("a", "blocked");
    assert_mentions(&p.failure("a"), &[&format!("git branch -f ralph-a {tip}")]);

    p.git(&["branch", "ralph-a", &tip]);
    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
}

#[test]
fn a_deleted_branch_with_its_marks_reset_starts_afresh() {
    let p = Project::new();
    half_done(&p);
    p.sh("git branch -q -D ralph-a; rm .ralph/prd-a~failed.json");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
}

#[test]
fn a_cancelled_runs_marks_do_not_pass_the_stories_of_a_rewritten_prd() {
    let p = Project::new();
    p.agent("finish_story; if first run; then raise marked; hang; fi");
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_flag("marked");
    p.sh("rm .ralph/prd-a~running.json");
    p.await_log("is kept");
    p.prd_with("a", 1, |prd| prd["userStories"][0]["title"] = json!("Something else"));
    p.await_state("a", "archived");
    assert_eq!(p.worked("a"), ["S1", "S1"]);
}

#[test]
fn work_begun_on_one_target_does_not_carry_it_into_another() {
    let p = Project::new();
    p.git(&["switch", "-q", "-c", "experiment"]);
    p.commit_file("unfinished", "");
    half_done(&p);
    p.git(&["switch", "-q", "main"]);
    p.rename("a", "ready");
    p.once().exits(1);
    p.assert_state("a", "blocked");

    let note = p.failure("a");
    p.sh(note.split('`').find(|part| part.starts_with("git rebase")).unwrap());
    p.git(&["switch", "-q", "main"]);
    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
}

/// Runs the PRD `a`. While it is at the gate, the user runs `script` in the checkout.
fn rewrite_during_the_gate(p: &Project, script: &str) -> Run {
    p.check("full", "raise gating; await go");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("gating");
    p.sh(script);
    p.raise("go");
    daemon.wait()
}

#[test]
fn a_commit_that_the_branch_began_on_and_a_person_took_back_returns_only_by_a_retry() {
    let p = Project::new();
    p.commit_file("mistake", "");
    rewrite_during_the_gate(&p, "git reset -q --hard HEAD^").exits(1);
    assert_eq!(p.files("main"), ["README.md"]);
    assert_mentions(&p.failure("a"), &["Write mistake"]);
    p.rename("a", "ready");
    p.once().exits(0);
}

#[test]
fn a_reworded_target_is_no_obstacle() {
    let p = Project::new();
    p.commit_file("mistake", "");
    rewrite_during_the_gate(&p, "git commit -q --amend -m Reworded").exits(0);
    p.assert_landed(&["a"]);
}

#[test]
fn a_push_does_not_bring_back_what_was_taken_off_the_remote() {
    let p = Project::new();
    p.commit_file("mistake", "");
    let origin = p.add_remote();
    p.config("merge.push = true");
    rewrite_during_the_gate(&p, "git -C ../origin.git update-ref refs/heads/main main^").exits(1);
    assert_eq!(origin.files("main"), ["README.md"]);
}

#[test]
fn a_trailer_in_an_agents_commit_does_not_make_another_branch_count_as_landed() {
    let p = Project::new();
    half_done(&p);
    p.agent(&format!("finish_story; git commit -q --allow-empty -m Forged -m 'Ralph-Head: {}'", p.rev("ralph-a")));
    p.prd("b", 1);
    p.once().exits(0);
    p.agent("finish_story");
    p.rename("a", "ready");
    p.once().exits(0);
    assert!(p.show("main", "a-S1.txt").is_some());
}
