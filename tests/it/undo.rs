//! Taking back work that has landed, with `undo` or by hand.

use crate::support::*;

fn depends(p: &Project, slug: &str, on: &str) {
    p.prd_with(slug, 1, |prd| prd["dependsOn"] = json!([on]));
}

fn landed(config: &str) -> Project {
    let p = Project::new();
    p.config(config);
    p.prd("a", 2);
    p.once().exits(0);
    p
}

#[test]
fn an_undo_passes_the_gate_names_the_dependents_and_can_be_undone() {
    for config in ["", "merge.mode = 'squash'\nmerge.message = 'Ship {name}'"] {
        let p = landed(config);
        depends(&p, "b", "a");
        depends(&p, "c", "b");
        p.once().exits(0);
        p.check("fast", "record checked \"$(ls | xargs)\"");
        p.config("merge.approval = 'always'");
        p.run(&["undo", "a"]).exits(0).says(&["depend on it", "b, c"]);
        p.run(&["undo", "prd-a~done"]).exits(2).says(&["already being undone"]);
        depends(&p, "d", "a");
        p.once().exits(1);
        assert_eq!((p.records("checked"), p.calls().len()), (vec!["README.md b-S1.txt c-S1.txt".to_owned()], 4));
        assert_eq!((p.exists("a-S1.txt"), p.status_of("a")["undone"].as_bool()), (false, Some(true)));
        assert_mentions(&p.await_reason("d"), &["a, whose work was undone"]);
        p.run(&["report"]).says(&["↶ undone"]);
        p.run(&["undo", "a"]).exits(2).says(&["already undone"]);

        p.unset("merge.approval");
        p.commit_file("a-S1.txt", "a S1\n");
        p.run(&["undo", "undo-a"]).exits(0);
        p.once().exits(0);
        assert!(p.exists("a-S2.txt") && p.exists("d-S1.txt"));
    }
}

#[test]
fn work_that_is_reverted_by_hand_satisfies_nothing_until_it_is_back() {
    let ways = [
        "git revert -m 1 --no-edit HEAD",
        "git revert --no-edit HEAD^2 HEAD^2^",
        "git rm -q a-S*.txt && git commit -qm 'Take it out'",
        "git revert -m 1 --no-edit HEAD && echo mine > a-S1.txt && git add . && git commit -qm mine && git rm -q a-S1.txt && git commit -qm gone",
    ];
    for (way, keeps_archive) in ways.into_iter().map(|way| (way, true)).chain([(ways[0], false)]) {
        let p = landed("");
        let landing = p.rev("main");
        p.sh(way);
        if keeps_archive {
            p.run(&["show", "a"]).says(&["undone"]);
        } else {
            std::fs::remove_dir_all(p.ralph("archive")).unwrap();
        }
        depends(&p, "b", "a");
        p.once().exits(1).says(&["whose work was undone"]);
        p.git(&["cherry-pick", "-m", "1", &landing]);
        p.once().exits(0);
    }
}

#[test]
fn a_revert_counts_while_later_work_changes_the_same_file_and_not_once_it_is_reverted() {
    let p = Project::new();
    p.commit_file("list", &"line\n".repeat(20));
    p.agent("echo added >> list; commit; mark");
    p.prd("a", 1);
    p.once().exits(0);
    p.sh("(echo first; cat list) > t && mv t list && git commit -qam first && git revert -m 1 --no-edit HEAD^");
    assert_eq!(p.status_of("a")["undone"], true);
    p.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(p.status_of("a")["undone"], false);
}

#[test]
fn work_that_a_later_prd_removes_is_not_undone() {
    let p = landed("");
    p.agent("git rm -q a-S*.txt; finish_story");
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.status_of("a")["undone"], false);
}

#[test]
fn a_running_prd_does_not_land_on_an_undone_dependency() {
    let p = landed("");
    p.agent("raise began; await go; finish_story");
    depends(&p, "b", "a");
    let daemon = p.start_with(&["--once"]);
    p.await_flag("began");
    p.git(&["revert", "-m", "1", "--no-edit", "HEAD"]);
    p.raise("go");
    daemon.wait().exits(1);
    assert_eq!((p.state("b"), p.landed()), ("ready".to_owned(), vec!["a".to_owned()]));
    assert!(p.show("ralph-b", "b-S1.txt").is_some());
}

#[test]
fn an_undo_that_conflicts_gets_an_agent_and_then_needs_approval() {
    let p = landed("");
    p.commit_file("a-S1.txt", "Changed since.\n");
    p.commit_file("README.md", "This stays.\n");
    p.config("merge.approval = 'always'");
    p.agent("git rm -q a-S1.txt; git commit -q --no-edit");
    p.run(&["undo", "a"]).exits(0);
    p.once().exits(1);
    assert_eq!(p.calls().last().unwrap().stage, "resolve");
    p.run(&["approve", "undo-a"]).exits(0);
    p.once().exits(0);
    assert_eq!((p.files("main"), p.status_of("a")["undone"].as_bool()), (vec!["README.md".to_owned()], Some(true)));
}

#[test]
fn the_guard_lets_an_undo_remove_the_tests_that_came_with_the_work() {
    let p = Project::new();
    p.config("guard.mode = 'hold'");
    p.agent("printf 'def test_new():\\n    assert new() == 1\\n' > test_new.py; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    p.run(&["undo", "a"]).exits(0);
    p.once().exits(0).says(&["`test_new` is removed"]);
    assert_eq!((p.calls().len(), p.exists("test_new.py")), (1, false));
}

#[test]
fn a_squashed_branch_can_be_undone_and_an_unmerged_one_cannot() {
    let p = landed("merge.mode = 'branch'");
    p.prd("b", 1);
    p.run(&["undo", "b"]).exits(2).says(&["has not landed"]);
    p.run(&["cancel", "b"]).exits(0);
    p.run(&["undo", "a"]).exits(2).says(&["main does not have the work of a"]);
    p.sh("git merge -q --squash ralph-a && git commit -qm Squashed");
    p.run(&["undo", "a"]).exits(0);
    p.once().exits(0);
    p.run(&["undo", "prd-a~done"]).exits(2).says(&["already being undone"]);
    p.run(&["approve", "undo-a"]).exits(0);
    p.once().exits(0);
    assert_eq!((p.files("main"), p.status_of("a")["undone"].as_bool()), (vec!["README.md".to_owned()], Some(true)));
}
