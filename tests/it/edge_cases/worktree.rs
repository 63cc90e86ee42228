//! Cases in which the files in a slot differ from those on the PRD's branch.

use crate::support::*;

#[test]
fn kept_folders_that_git_would_not_ignore_stay_and_never_land() {
    for p in [Project::new(), Project::in_containers()] {
        p.config("workers = 1\nsetup.keep = ['deps', 'cache']");
        p.setup(&["lock"], "record setups ran; mkdir -p web/deps; touch web/deps/x");
        p.check("fast", "test -e web/deps/x && mkdir -p web/cache && echo ran >> web/cache/runs");
        p.prd("a", 2);
        p.prd("b", 1);
        p.once().exits(0);
        assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "b-S1.txt"]);
        assert_eq!(p.records("setups").len(), 1);
        assert_eq!(p.read(".ralph/worktrees/w0/web/cache/runs").lines().count(), 3);
    }
}

#[test]
fn an_empty_folder_that_the_agent_made_cannot_turn_a_check_green() {
    let p = Project::new();
    p.agent("mkdir -p data/out; finish_story");
    p.check("fast", "test -d data");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_landed(&[]);
}

#[test]
fn an_empty_folder_that_setup_made_outlasts_what_is_put_in_it() {
    for p in [Project::new(), Project::in_containers()] {
        p.setup(&[], "mkdir -p out/logs");
        p.check("fast", "echo ran > out/logs/last");
        p.prd("a", 2);
        p.once().exits(0);
        assert_eq!(p.worked("a"), ["S1", "S2"]);
    }
}

#[test]
fn an_agent_that_is_stopped_while_it_looks_at_the_target_loses_nothing() {
    for p in [Project::new(), Project::in_containers()] {
        p.agent(
            r#"if is S2 && first look; then
                echo done > committed; commit
                echo half > stashed; git stash -q -u; git checkout -q main; raise looking; hang
            fi
            is S2 && $(grep -o 'git stash apply [0-9a-f]*' "$PROMPT")
            finish_story"#,
        );
        p.prd("a", 2);
        let daemon = p.start();
        p.await_flag("looking");
        daemon.stop().exits(143);
        p.once().exits(0);
        assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "committed", "stashed"]);
        assert_eq!(p.git(&["for-each-ref", "refs/ralphd"]), "");
    }
}

#[test]
fn a_story_that_was_done_on_a_branch_off_the_target_keeps_the_earlier_ones() {
    let p = Project::new();
    p.agent("is S2 && git checkout -q -b feature main; finish_story");
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt"]);
}

#[test]
fn a_fix_that_undoes_all_the_work_is_not_done() {
    let p = Project::new();
    p.agent("if is fix; then git rm -q a-S1.txt; commit; else raise busy; await moved; finish_story; fi");
    p.check("full", "test ! -e a-S1.txt");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.commit_file("other", "");
    p.raise("moved");
    daemon.wait().exits(1);
    p.assert_state("a", "blocked");
    p.assert_landed(&[]);
}
