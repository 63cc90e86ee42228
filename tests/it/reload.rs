//! The config changes under a running daemon, by the owner's hand or by accident.

use nix::sys::signal::Signal;

use crate::support::*;

const FORBID: &str = "checks.always = ['test ! -e a-S1.txt']";

fn project() -> Project {
    let p = Project::new();
    p.config("checks.fix_attempts = 0");
    p.agent("raise began; await go; finish_story");
    p
}

/// Runs `accident` while the agent works. The PRD must still fail on the check `FORBID`.
fn assert_check_survives(p: &Project, accident: impl FnOnce()) {
    p.prd("a", 1);
    let _daemon = p.start();
    p.await_flag("began");
    accident();
    p.raise("go");
    wait_until("the PRD has ended", || p.state("a") != "running");
    p.assert_landed(&[]);
    assert_mentions(&p.failure("a"), &["test ! -e a-S1.txt"]);
}

fn commit_config(p: &Project) {
    p.sh("git add .ralph/config.toml; git commit -qm Configure");
}

#[test]
fn a_check_that_is_saved_during_the_gate_counts() {
    let p = project();
    p.raise("go");
    p.check("full", "raise gate; await gate-go");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("gate");
    p.config(FORBID);
    p.raise("gate-go");
    daemon.wait().exits(1);
    p.assert_landed(&[]);
}

#[test]
fn a_check_that_is_corrected_during_a_red_gate_costs_no_agent_run() {
    let p = project();
    p.raise("go");
    p.check("full", "raise gate; await gate-go; false");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("gate");
    p.config("checks.full = ['true']");
    p.raise("gate-go");
    daemon.wait().exits(0);
    assert_eq!(p.worked("a"), ["S1"]);
}

#[test]
fn a_switch_to_another_branch_keeps_the_targets_checks() {
    for switch in ["git switch -q old", "git switch -q --detach old", "git switch -q before-ralphd"] {
        let p = project();
        p.git(&["branch", "before-ralphd"]);
        commit_config(&p);
        p.git(&["branch", "old"]);
        p.config(FORBID);
        commit_config(&p);
        assert_check_survives(&p, || drop(p.sh(switch)));
        assert_mentions(&p.log(), &["some checks of main are missing in your checkout"]);
    }
}

#[test]
fn a_switch_that_fails_halfway_takes_no_check_away() {
    let p = project();
    commit_config(&p);
    p.git(&["branch", "old"]);
    p.config(FORBID);
    p.config("workers = 1");
    commit_config(&p);
    // Git changes the files and the index, and only then finds that it cannot move HEAD.
    p.sh("touch .git/HEAD.lock; ! git switch -q old; rm .git/HEAD.lock");
    assert_eq!(p.git(&["diff", "--cached", "--name-only"]), ".ralph/config.toml");
    assert_check_survives(&p, || ());
}

#[test]
fn a_start_on_another_branch_has_the_targets_checks() {
    let p = project();
    p.config("merge.target = 'main'");
    commit_config(&p);
    p.git(&["branch", "old"]);
    p.config(FORBID);
    commit_config(&p);
    p.git(&["switch", "-q", "old"]);
    assert_check_survives(&p, || ());
}

#[test]
fn a_stash_takes_no_check_away() {
    for is_tracked in [true, false] {
        let p = project();
        if is_tracked {
            commit_config(&p);
        }
        p.config(FORBID);
        assert_check_survives(&p, || drop(p.git(&["stash", "-q", "-u"])));
    }
}

#[test]
fn an_autostash_takes_no_check_away() {
    for command in ["git rebase --autostash other", "git merge --autostash other"] {
        let p = project();
        commit_config(&p);
        p.sh("git switch -qc other; echo a >README.md; git commit -qam Theirs; git switch -qc mine main");
        p.sh("echo b >README.md; git commit -qam Ours");
        p.config(&format!("merge.target = 'main'\n{FORBID}"));
        assert_check_survives(&p, || drop(p.sh(&format!("! {command}"))));
        assert_mentions(&p.log(), &["stashed"]);
    }
}

#[test]
fn a_closed_terminal_takes_no_check_away() {
    for accident in ["git stash -q -u", "git clean -fdq"] {
        let p = project();
        p.config(FORBID);
        let config = p.read(".ralph/config.toml");
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("began");
        p.sh(accident);
        daemon.signal(Signal::SIGHUP);
        p.await_log("is missing or empty");
        p.raise("go");
        p.await_state("a", "failed");
        assert_eq!(p.read(".git/ralphd/last-config.toml"), config);
    }
}

#[test]
fn another_branch_takes_no_protected_path_away() {
    for is_switched_at_start in [false, true] {
        let p = project();
        p.config("merge.target = 'main'");
        commit_config(&p);
        p.git(&["branch", "old"]);
        p.config("loop.never_touch = ['README.md']");
        commit_config(&p);
        p.agent("raise began; await go; rm README.md; finish_story");
        p.prd("a", 1);
        if is_switched_at_start {
            p.git(&["switch", "-q", "old"]);
        }
        let daemon = p.start_with(&["--once"]);
        p.await_flag("began");
        p.git(&["switch", "-q", "old"]);
        p.raise("go");
        daemon.wait().exits(0);
        assert!(p.show("main", "README.md").is_some());
    }
}

#[test]
fn a_stashed_check_goes_with_its_stash() {
    let p = project();
    p.raise("go");
    commit_config(&p);
    p.config(FORBID);
    p.once().exits(0);
    p.git(&["stash", "-q"]);
    p.prd("a", 1);
    p.once().exits(1).says(&["stashed"]);
    p.git(&["stash", "drop", "-q"]);
    p.rename("a", "ready");
    p.once().exits(0).says(&["no longer apply"]);
}

#[test]
fn git_clean_takes_no_check_away_even_across_a_restart() {
    let p = project();
    p.config(FORBID);
    assert_check_survives(&p, || drop(p.git(&["clean", "-fdq"])));
    p.once().exits(2).says(&["config.toml is missing", "cp .git/ralphd/last-config.toml .ralph/config.toml"]);
    p.sh("cp .git/ralphd/last-config.toml .ralph/config.toml");
    p.once().exits(0);
}

#[test]
fn a_half_saved_file_takes_no_check_away() {
    for edit in ["", "# An edit at the top.\n"] {
        let p = project();
        p.unset("checks");
        let first_half = p.read(".ralph/config.toml");
        p.drop_file(
            "config.toml",
            format!("{first_half}\n[checks]\nfix_attempts = 0\nalways = ['test ! -e a-S1.txt']\n"),
        );
        assert_check_survives(&p, || p.drop_file("config.toml", format!("{edit}{first_half}")));
        assert_mentions(&p.log(), &["looks incomplete"]);
    }
}

#[test]
fn a_start_in_the_middle_of_a_save_takes_no_check_away() {
    let p = project();
    p.raise("go");
    p.unset("checks");
    let first_half = p.read(".ralph/config.toml");
    let whole = format!("{first_half}\n[checks]\nfix_attempts = 0\n{}\n", FORBID.trim_start_matches("checks."));
    p.drop_file("config.toml", &whole);
    p.once().exits(0);
    p.prd("a", 1);
    let trace = p.root.join("git-trace");
    p.git(&["config", "--global", "trace2.normalTarget", trace.to_str().unwrap()]);
    p.drop_file("config.toml", first_half);
    let daemon = p.start_with(&["--once"]);
    // ralphd asks git for the staged config right after it has read the file.
    wait_until("the config is read", || std::fs::read_to_string(&trace).is_ok_and(|calls| calls.contains(":0:.ralph")));
    p.drop_file("config.toml", whole);
    daemon.wait().exits(1);
    p.assert_landed(&[]);
    assert!(!p.log().contains("no longer apply"));
}

#[test]
fn a_check_that_the_owner_removes_is_gone_and_named() {
    let p = project();
    p.config(FORBID);
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("began");
    p.unset("checks.always");
    p.raise("go");
    daemon.wait().exits(0).says(&["no longer apply: `test ! -e a-S1.txt`"]);
}

#[test]
fn the_next_step_gets_the_new_sandbox_with_the_new_checks() {
    let p = Project::in_containers();
    p.agent("raise began; await go; finish_story");
    p.write("local.cfg", "x\n");
    p.write(p.root.join("data/file"), "x\n");
    p.prd("a", 2);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("began");
    let mounts = [format!("{0}:{0}", p.shared.display()), format!("{}/data:/data:ro", p.root.display())];
    p.config(&format!(
        "setup.copy = ['local.cfg']\ncontainer.mounts = {mounts:?}\nchecks.fast = ['test -f local.cfg -a -f /data/file']"
    ));
    p.await_log("Reloaded");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S2"]);
}

#[test]
fn the_queue_goes_on_while_a_reload_builds_an_image() {
    let p = Project::in_containers();
    let base = SmallImage::new(&p);
    let daemon = p.start();
    p.await_log("Started");
    // The build waits on a pipe that nobody writes to.
    p.drop_file("Dockerfile", base.dockerfile("RUN echo building-slowly; sh -c 'while :; do cat; done' </dev/null"));
    p.unset("container.image");
    p.await_log("building");
    p.prd("a", 1);
    p.await_state("a", "archived");
    p.run(&["pause"]).exits(0);
    p.await_log("by `ralphd pause`");
    daemon.stop().exits(143);
}
