//! The user is working too.

use crate::support::*;

/// Starts a PRD that writes `README.md` and `a-S1.txt`, and lets it finish once the user has run `theirs`.
fn meanwhile(p: &Project, args: &[&str], theirs: &str) -> Daemon {
    p.agent("raise busy; await go; is a && echo agent > README.md; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(args);
    p.await_flag("busy");
    p.sh(theirs);
    p.raise("go");
    daemon
}

/// Two branches that disagree on `notes`.
const DIVERGE: &str = "git switch -qc side; echo side > notes; git add notes; git commit -qm Side
    git switch -q main; echo main > notes; git add notes; git commit -qm Main";

#[test]
fn unrelated_edits_survive_staged_or_not() {
    let p = Project::new();
    for name in ["staged", "unstaged", "removed"] {
        p.commit_file(name, "old\n");
    }
    let theirs = "git commit -q --allow-empty -m Moved; echo new > staged; git add staged; echo newer > staged
        echo new > unstaged; rm removed; echo new > untracked";
    meanwhile(&p, &["--once"], theirs).wait().exits(0);
    assert_eq!(p.changes(), " D removed\nMM staged\n M unstaged\n?? untracked");
    assert_eq!([p.read("staged"), p.git(&["show", ":staged"]), p.read("README.md")], ["newer\n", "new", "agent\n"]);
    assert_eq!(p.git(&["stash", "list"]), "");
}

#[test]
fn an_overlapping_edit_blocks_the_prd_and_frees_its_slot_until_the_edit_is_undone() {
    let p = Project::new();
    p.git(&["config", "merge.autoStash", "true"]);
    let _daemon = meanwhile(&p, &["--workers=1"], "echo mine > README.md");
    p.await_state("a", "blocked");
    assert_mentions(&p.failure("a"), &["README.md"]);
    p.prd("b", 1);
    p.await_state("b", "archived");
    assert_eq!(p.read("README.md"), "mine\n");

    p.sh("git show HEAD:README.md > README.md");
    p.await_state("a", "archived");
    assert_eq!(p.worked("a"), ["S1"]);
    assert_eq!(p.read("README.md"), "agent\n");
    assert!(!p.exists(".ralph/a.failure.txt"));
}

#[test]
fn staged_untracked_and_ignored_files_in_the_way_block() {
    let ways = [
        ("README.md", "echo mine > README.md; git add README.md", "git checkout -q HEAD README.md"),
        ("a-S1.txt", "echo mine > a-S1.txt", "rm a-S1.txt"),
        ("a-S1.txt", "echo mine > a-S1.txt; echo a-S1.txt > .gitignore", "rm a-S1.txt"),
        ("a-S1.txt/inner", "mkdir a-S1.txt; echo mine > a-S1.txt/inner", "rm -r a-S1.txt"),
    ];
    for (file, obstruct, clear) in ways {
        let p = Project::new();
        meanwhile(&p, &["--once"], obstruct).wait().exits(1);
        assert_eq!(p.state("a"), "blocked", "{obstruct}");
        assert_mentions(&p.failure("a"), &[file.trim_end_matches("/inner")]);
        assert_eq!(p.read(file), "mine\n");
        p.assert_landed(&[]);
        p.sh(clear);
        p.once().exits(0);
        p.assert_landed(&["a"]);
    }
}

#[test]
fn a_merge_rebase_or_bisect_on_the_target_blocks_and_is_left_alone() {
    let operations = [
        ("merge", "git merge side || :; echo resolved > notes; git add notes", "git commit -q --no-edit"),
        ("rebase", "git rebase side || :; echo main > notes; git add notes", "GIT_EDITOR=: git rebase --continue"),
        ("bisect", "git commit -q --allow-empty -m More; git bisect start main main~2", "git bisect reset"),
    ];
    for (name, begin, end) in operations {
        let p = Project::new();
        p.sh(DIVERGE);
        let daemon = meanwhile(&p, &["--once"], &format!("{begin}; git status -uno > ../before"));
        daemon.wait().exits(1);
        assert_eq!(p.state("a"), "blocked", "{name}");
        assert_mentions(&p.failure("a"), &[name]);
        p.sh("git status -uno | diff ../before -");
        p.sh(end);
        p.once().exits(0);
        p.assert_landed(&["a"]);
        assert_eq!(p.changes(), "");
    }
}

#[test]
fn work_lands_on_the_target_wherever_the_user_went() {
    for leave in ["git switch -qc side", "git switch -q --detach"] {
        let p = Project::new();
        let base = p.rev("HEAD");
        meanwhile(&p, &["--once"], &format!("{leave}; echo mine > README.md")).wait().exits(0);
        p.assert_landed(&["a"]);
        assert_eq!((p.rev("HEAD"), p.changes()), (base, " M README.md".to_owned()));
    }
}

#[test]
fn an_idle_daemon_leaves_a_merge_in_progress_alone() {
    let p = Project::new();
    p.sh(&format!("{DIVERGE}; git merge side || :; echo resolved > notes; git add notes"));
    p.once().exits(0);
    assert_eq!(p.git(&["show", ":notes"]), "resolved");
    assert_eq!(p.rev("MERGE_HEAD"), p.rev("side"));
}

#[test]
fn the_users_index_lock_is_waited_out_and_never_removed() {
    let p = Project::new();
    let _daemon = meanwhile(&p, &[], "touch .git/index.lock");
    p.await_log("index.lock");
    p.sh("rm .git/index.lock");
    p.await_state("a", "archived");
    assert_eq!(p.changes(), "");
}

#[test]
fn the_target_may_be_checked_out_in_another_worktree() {
    let p = Project::new();
    p.sh("git switch -qc side; git worktree add -q ../other main");
    p.config("merge.target = 'main'");
    let other = p.repo_at("other");
    meanwhile(&p, &["--once"], "echo mine > ../other/README.md").wait().exits(1);
    other.git(&["checkout", "README.md"]);
    p.once().exits(0);
    assert_eq!([other.read("README.md"), other.changes()], ["agent\n", ""]);
    assert!(!p.exists("a-S1.txt"));
}

#[test]
fn daemons_may_be_started_from_two_worktrees_of_one_repository() {
    let p = Project::new();
    p.agent("raise $RALPH_SLUG; await a; await b; finish_story");
    p.prd("b", 1);
    p.sh("git worktree add -q -b side ../other; cp -R .ralph ../other; rm .ralph/prd-b.json");
    p.prd("a", 1);
    let here = p.start_with(&["--once"]);
    let there = p.start_with(&["--once", "-C", "../other"]);
    here.wait().exits(0);
    there.wait().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt"]);
    assert_eq!(p.files("side"), ["README.md", "b-S1.txt"]);
    assert_eq!(p.repo_at("other").changes(), "");
}

#[test]
fn a_prds_branch_that_the_user_has_checked_out_is_not_moved_under_them() {
    let p = Project::new();
    p.config("merge.target = 'main'");
    p.sh("git switch -qc ralph-a; echo > theirs; git add theirs; git commit -qm Theirs");
    let tip = p.rev("HEAD");
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_state("a", "blocked");
    assert_mentions(&p.failure("a"), &["ralph-a", "checked out"]);
    assert_eq!((p.rev("HEAD"), p.changes()), (tip, String::new()));
}

#[test]
fn a_lock_on_the_target_blocks_once_and_is_never_removed() {
    for lock in [".git/refs/heads/main.lock", ".git/HEAD.lock"] {
        let p = Project::new();
        meanwhile(&p, &["--once"], &format!("touch {lock}")).wait().exits(1);
        assert_mentions(&p.failure("a"), &[lock]);
        p.sh(&format!("rm {lock}"));
        p.once().exits(0);
        p.assert_landed(&["a"]);
    }
}

#[test]
fn a_blocked_prd_is_not_tested_again_each_time_that_another_lands() {
    let p = Project::new();
    p.config("workers = 1");
    p.check("always", "record gates $RALPH_SLUG");
    p.agent("is a && echo theirs >> README.md; finish_story");
    p.write("README.md", "mine\n");
    ["a", "b", "c", "d"].iter().for_each(|slug| p.prd(slug, 1));
    let daemon = p.start();
    p.await_state("d", "archived");
    assert_eq!(p.records("gates"), ["a", "b", "c", "d"]);
    p.git(&["restore", "README.md"]);
    p.await_state("a", "archived");
    daemon.stop();
}
