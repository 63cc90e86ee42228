//! Conflicts cost agent runs. So PRDs are scheduled around them, and none is resolved twice.

use crate::support::*;

/// Every PRD adds a line to `routes.txt`, and a resolver keeps both sides.
fn with_shared_file(before_story: &str) -> Project {
    let p = Project::new();
    p.commit_file("routes.txt", "home\n");
    p.agent(&format!(
        r#"if is resolve; then grep -v '^[<=>|]\{{7\}}' routes.txt > kept; mv kept routes.txt; commit; exit; fi
        {before_story}
        echo "$RALPH_SLUG" >> routes.txt; commit; mark"#
    ));
    p
}

fn prd_naming(p: &Project, slug: &str, stories: usize, file: &str) {
    p.prd_with(slug, stories, |prd| prd["userStories"][0]["description"] = format!("Change `{file}`.").into());
}

fn resolver_runs(p: &Project) -> usize {
    p.calls().iter().filter(|call| call.stage == "resolve").count()
}

/// `a` has changed `routes.txt` in its first story, and stays in its second until `go`.
fn a_holds_the_file(settings: &str) -> (Project, Daemon) {
    let p = with_shared_file("is S2 && { raise second; await go; }; is other && { finish_story; exit; }");
    p.config(settings);
    p.prd("a", 2);
    let daemon = p.start();
    p.await_flag("second");
    (p, daemon)
}

/// `a` has landed, and `b` conflicts with it. `c` changes another line of that file once `b` is being resolved.
/// Resolving and fixing begin with `before_repair`.
fn b_conflicts_and_c_follows(p: &Project, before_repair: &str) -> Daemon {
    p.config("workers = 3");
    p.commit_file("routes.txt", "first\n1\n2\n3\n4\n5\nlast\n");
    p.agent(&format!(
        r#"change() {{ sed "$1" routes.txt > changed; mv changed routes.txt; }}
        if is resolve; then raise resolving; {before_repair}; change '/^[<=>|]\{{7\}}/d'; commit; exit; fi
        if is fix; then {before_repair}; work; commit; exit; fi
        is a && {{ await b; change s/first/a/; }}
        is b && {{ raise b; await landed; change s/first/b/; }}
        is c && {{ await resolving; change s/last/c/; }}
        finish_story"#
    ));
    ["a", "b", "c"].iter().for_each(|slug| p.prd(slug, 1));
    let daemon = p.start();
    p.await_state("a", "archived");
    p.raise("landed");
    daemon
}

#[test]
fn branches_that_all_conflict_are_resolved_once_each() {
    let p = with_shared_file("is f && raise all; await all");
    p.config("workers = 6\nmerge.resolve_attempts = 1");
    let slugs = ["a", "b", "c", "d", "e", "f"];
    slugs.iter().for_each(|slug| p.prd(slug, 1));
    p.once().exits(0);
    p.assert_landed(&slugs);
    assert_eq!((resolver_runs(&p), p.read("routes.txt").lines().count()), (5, 7));
}

#[test]
fn after_the_first_conflict_prds_that_name_the_file_run_one_by_one() {
    let p = with_shared_file("");
    p.config("workers = 3");
    (0..8).for_each(|number| prd_naming(&p, &format!("p{number}"), 1, "routes.txt"));
    p.once().exits(0);
    assert_eq!(p.read("routes.txt").lines().count(), 9);
    assert!(resolver_runs(&p) <= 3, "{}", p.log());
}

#[test]
fn a_prd_waits_while_a_running_one_has_changed_its_file_and_others_pass_it() {
    let (p, daemon) = a_holds_the_file("");
    prd_naming(&p, "b", 1, "routes.txt");
    assert_eq!(p.await_reason("b"), "starts after a, to avoid a conflict in routes.txt");
    prd_naming(&p, "other", 1, "README.md");
    p.await_state("other", "archived");
    p.raise("go");
    p.await_state("b", "archived");
    daemon.stop();
    assert_eq!((p.landed(), resolver_runs(&p)), (["other", "a", "b"].map(String::from).to_vec(), 0));
}

#[test]
fn the_setting_turns_the_waiting_off() {
    let (p, daemon) = a_holds_the_file("merge.avoid_conflicts = false");
    prd_naming(&p, "b", 1, "routes.txt");
    p.await_state("b", "archived");
    daemon.stop();
}

#[test]
fn a_file_that_two_prds_only_name_changes_their_order_but_leaves_no_slot_empty() {
    let p = Project::new();
    p.agent("is a && await b; raise $RALPH_SLUG; finish_story");
    prd_naming(&p, "a", 1, "README.md");
    prd_naming(&p, "b", 1, "README.md");
    p.prd("c", 1);
    p.once().exits(0);
    let log = p.log();
    assert!(log.find("Working on ralph-c") < log.find("Working on ralph-b"), "{log}");
}

#[test]
fn a_prd_does_not_wait_for_one_that_has_passed_it() {
    let p = with_shared_file(r#"is S2 && { raise "second-$RALPH_SLUG"; await "go-$RALPH_SLUG"; }"#);
    p.prd("a", 2);
    let daemon = p.start();
    p.await_flag("second-a");
    prd_naming(&p, "b", 1, "routes.txt");
    p.await_reason("b");
    p.prd("c", 2);
    p.await_flag("second-c");
    p.raise("go-a");
    p.await_state("b", "archived");
    p.assert_state("c", "running");
    daemon.stop();
}

#[test]
fn a_branch_that_is_being_resolved_is_not_overtaken_on_that_file() {
    let p = Project::new();
    let daemon = b_conflicts_and_c_follows(&p, "await go");
    p.await_log("for b, which has had a conflict in routes.txt");
    p.prd("d", 1);
    p.await_state("d", "archived");
    p.raise("go");
    p.await_state("c", "archived");
    daemon.stop();
    assert_eq!(p.landed(), ["a", "d", "b", "c"]);
}

#[test]
fn the_next_story_builds_on_what_has_landed_meanwhile() {
    let p = with_shared_file("is b && is S1 && { raise b; await landed; finish_story; exit; }; await b");
    p.prd("a", 1);
    p.prd("b", 2);
    let daemon = p.start_with(&["--once"]);
    p.await_state("a", "archived");
    p.raise("landed");
    daemon.wait().exits(0);
    assert_eq!((p.read("routes.txt").as_str(), resolver_runs(&p)), ("home\na\nb\n", 0));
}

#[test]
fn a_commit_of_the_owner_that_nobody_has_checked_is_not_taken_in() {
    let p = Project::new();
    p.config("checks.fix_attempts = 0");
    p.check("fast", "test ! -e broken");
    p.agent("is S1 && { raise started; await go; }; finish_story");
    p.prd("a", 2);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("started");
    p.commit_file("broken", "");
    p.raise("go");
    daemon.wait().exits(1);
    assert_eq!(p.marks("a"), [true, true]);
}

#[test]
fn a_resolved_branch_that_one_fix_does_not_make_green_holds_up_no_other() {
    let p = Project::new();
    p.check("always", "test ! -e b-S1.txt");
    let daemon = b_conflicts_and_c_follows(&p, "is resolve || first fixing || hang");
    p.await_state("c", "archived");
    p.assert_state("b", "running");
    daemon.stop();
}
