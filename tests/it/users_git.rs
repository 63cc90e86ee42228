//! The user's own git commands and settings, beside a daemon.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

#[test]
fn a_prerequisite_still_counts_after_pull_rebase() {
    for mode in ["merge", "squash"] {
        let p = Project::new();
        p.set("merge.mode", mode);
        p.sh("git clone -q . ../other; cd ../other; echo x > theirs; git add .; git commit -qm Theirs");
        p.prd("a", 2);
        p.once().exits(0);
        p.sh("git pull -q --rebase ../other main; git reflog expire --expire=now --all; git gc -q --prune=now");
        p.prd_with("b", 1, |prd| prd["dependsOn"] = json!(["a"]));
        p.once().exits(0);
        p.assert_state("b", "archived");
    }
}

#[test]
fn git_clean_leaves_one_daemon_and_a_private_state() {
    let p = Project::new();
    p.sh("git add .ralph/config.toml; git commit -qm Configure");
    let daemon = p.start();
    p.await_log("Started");
    daemon.signal(Signal::SIGSTOP);
    p.git(&["clean", "-fdxq"]);
    p.once().exits(2).says(&["already running"]);
    daemon.signal(Signal::SIGCONT);
    p.prd("a", 1);
    p.await_state("a", "archived");
    assert_eq!(fs::metadata(p.ralph("state")).unwrap().permissions().mode() & 0o777, 0o700);
    assert_eq!(p.read(".ralph/.ralph.pid").trim(), daemon.pid().to_string());
    wait_until("status knows the daemon", || p.status()["daemon"]["target"] == "main");
    p.run(&["stop"]).exits(0).says(&["Stopped"]);
}

#[test]
fn git_and_ralphd_work_after_the_project_folder_is_renamed() {
    let p = Project::new();
    p.config("setup = { commands = ['mkdir -p deps; touch deps/x'], keep = ['deps'] }");
    p.agent("if is b && first run; then echo > draft; raise busy; hang; fi; finish_story");
    p.config("workers = 1");
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    p.assert_nothing_runs();
    p.sh("mv ../repo ../renamed; mkdir ../repo");
    let renamed = p.repo_at("renamed");
    let use_git = || renamed.sh("git branch; git status; git fetch .; git gc -q; git worktree repair; git fsck");
    use_git();
    p.run(&["-C", "../renamed", "--once"]).exits(0);
    use_git();
    assert_eq!(renamed.files("main"), ["README.md", "a-S1.txt", "b-S1.txt", "draft"]);
}

#[test]
fn pruning_at_every_step_loses_nothing() {
    let p = Project::new();
    let prune = format!("git -C {} gc -q --prune=now", p.path.display());
    p.config("workers = 1");
    p.agent(&format!(
        "if is resolve; then {prune}; echo both > README.md; commit; exit; fi
        echo ours > README.md; finish_story; (cd {} && echo theirs > README.md && git commit -qam Theirs); {prune}",
        p.path.display()
    ));
    p.check("full", &format!("{prune}; git status"));
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "resolve"]);
    assert_eq!(p.read("README.md"), "both\n");
    p.assert_sound();
}

#[test]
fn recovery_leaves_the_index_lock_of_a_running_git_command() {
    let p = Project::new();
    p.prd("a", 1);
    p.crash_at("landing-journalled");
    p.write("README.md", "mine\n");
    let editor = p.script_command("editor", "raise editing; await saved; echo Mine > \"$1\"");
    let person = p.spawn(p.command("git").args(["commit", "-qa"]).env("GIT_EDITOR", editor));
    p.await_flag("editing");
    let _daemon = p.start();
    p.await_state("a", "blocked");
    p.raise("saved");
    person.wait().exits(0);
    p.await_state("a", "archived");
    assert_eq!((p.read("README.md").as_str(), p.changes().as_str()), ("mine\n", ""));
}

#[test]
fn a_file_that_a_killed_landing_left_half_written_is_finished() {
    let p = Project::new();
    p.agent("seq 1000 > README.md; commit; mark");
    p.prd("a", 1);
    p.crash_at("landing-journalled");
    p.sh("seq 10 > README.md");
    p.once().exits(0);
    assert_eq!((p.read("README.md").lines().count(), p.changes()), (1000, String::new()));
}

/// Git runs such hooks from 2.54 on. With an older one, this shows only that the settings do no harm.
#[test]
fn no_hook_from_gits_config_runs() {
    let p = Project::new();
    p.add_remote();
    p.config("merge.push = true");
    p.git(&["config", "hook.a=b.command", &p.script_command("hook", "record hooks ran")]);
    for event in ["reference-transaction", "post-index-change", "post-checkout", "pre-push"] {
        p.git(&["config", "--add", "hook.a=b.event", event]);
    }
    p.prd("a", 1);
    p.once().exits(0).says(&["pre-push hook does not see"]);
    assert_eq!(p.records("hooks"), [""; 0]);
}

#[test]
fn a_setting_that_only_git_itself_can_find_counts() {
    let p = Project::new();
    p.git(&["remote", "add", "origin", "https://git.example/work/shop.git"]);
    p.write(p.home.join("work.ignore"), "*.private\n");
    p.write(p.home.join("work.config"), "[core]\nexcludesFile = ~/work.ignore\n");
    let condition = "includeIf.hasconfig:remote.*.url:https://git.example/work/**.path";
    p.git(&["config", "--global", condition, "~/work.config"]);
    p.agent("echo x > notes.private; work; mark");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt"]);
}

#[test]
fn a_landing_commit_that_was_pruned_after_a_crash_is_made_again() {
    let p = Project::new();
    p.prd("a", 1);
    p.crash_at("landing-journalled");
    p.commit_file("theirs", "x\n");
    p.sh("git gc -q --prune=now");
    p.once().exits(0);
    p.assert_landed(&["a"]);
    p.assert_sound();
}

/// Makes the journal of an interrupted landing an hour old.
const AN_HOUR_LATER: &str = "perl -e '$then = time - 3600; utime $then, $then, @ARGV' .ralph/state/landing.json";

#[test]
fn a_file_that_the_user_shortened_after_a_killed_landing_stays() {
    let p = Project::new();
    p.commit_file("list", "1\n2\n");
    p.agent("echo 3 >> list; commit; mark");
    p.prd("a", 1);
    p.crash_at("landing-journalled");
    p.sh(&format!("{AN_HOUR_LATER}; echo 1 > list"));
    p.once().exits(1);
    assert_eq!([p.state("a"), p.read("list")], ["blocked", "1\n"]);
}

#[test]
fn recovery_keeps_the_users_work_where_a_file_and_a_folder_changed_places() {
    let ways = [
        ("part", "rm part; mkdir part; echo new > part/inner", "part/mine"),
        ("part/inner", "rm -r part; echo new > part", "part"),
    ];
    for (old, change, theirs) in ways {
        let p = Project::new();
        p.commit_file(old, "old\n");
        p.agent(&format!("{change}; echo new > README.md; commit; mark"));
        p.prd("a", 1);
        p.crash_at("checkout-updated");
        p.write(theirs, "mine\n");
        p.write("README.md", "mine\n");
        p.once().exits(1);
        assert_eq!([p.read(theirs), p.read("README.md")], ["mine\n", "mine\n"]);
    }
}

#[test]
fn a_killed_landing_is_finished_once_the_users_git_command_has_ended() {
    let p = Project::new();
    p.set("merge.mode", "squash");
    p.agent("seq 1000 > README.md; commit; mark");
    p.prd("a", 1);
    p.crash_at("landing-journalled");
    p.sh("seq 10 > README.md; touch .git/index.lock");
    let alias = format!("alias.slow=!{}", p.script_command("slow", "raise running; await done"));
    let person = p.spawn(p.command("git").args(["-c", &alias, "slow"]));
    p.await_flag("running");
    let _daemon = p.start();
    p.await_state("a", "blocked");
    p.raise("done");
    person.wait().exits(0);
    p.await_state("a", "archived");
    assert_eq!((p.read("README.md").lines().count(), p.changes()), (1000, String::new()));
    p.assert_landed(&["a"]);
}

#[test]
fn a_gc_in_the_middle_of_a_landing_prunes_nothing_that_lands() {
    let p = Project::new();
    let git = p.sh("command -v git");
    // The first `update-ref` is the one that takes the target's lock, just before the files move.
    p.program(
        "git",
        &format!(
            r#"case "$*" in *update-ref*--stdin*) if first gc; then {0} prune --expire=now; raise pruned; fi ;; esac
            exec {0} "$@""#,
            git.trim()
        ),
    );
    p.prd("a", 1);
    p.once().exits(0);
    assert!(p.raised("pruned") && !p.log().contains("again"));
    p.assert_landed(&["a"]);
    p.assert_sound();
    assert_eq!(p.git(&["for-each-ref", "refs/ralphd"]), "");
}

/// Runs `git switch` so that it reads the refs just before `main` moves, and ends after that. `starts_on` is the
/// branch that the checkout is on. `meanwhile` runs while the switch is halfway.
fn switch_during_a_landing(p: &Project, starts_on: &str, switches_to: &str, meanwhile: &str) -> Run {
    let (daemon, git) = hold_a_landing(p, starts_on);
    let filter = format!("filter.slow.smudge={}", p.script_command("smudge", "raise switching; await moved; cat"));
    let person = p.spawn(p.command(&git).args(["-c", &filter, "switch", "-q", switches_to]));
    wait_until("main has moved", || !p.landed().is_empty());
    p.sh(meanwhile);
    p.raise("moved");
    person.wait().exits(0);
    daemon.wait().exits(0)
}

/// Starts a landing that waits for the flag `switching` just before `main` moves. Also returns the real git's path.
fn hold_a_landing(p: &Project, starts_on: &str) -> (Daemon, String) {
    p.commit_file("slow", "main\n");
    p.commit_file("doomed", "x\n");
    p.git(&["switch", "-qc", "other"]);
    p.commit_file("slow", "other\n");
    p.git(&["switch", "-q", starts_on]);
    p.write(".git/info/attributes", "slow filter=slow\n");
    p.config("merge.target = 'main'");
    p.agent("echo new > README.md; rm doomed; finish_story");
    p.prd("a", 1);
    let git = p.sh("command -v git");
    // This holds back the last line of the transaction that moves `main`.
    let hold =
        r#"while read -r line; do if [ "$line" = commit ]; then raise moving; await switching; fi; echo "$line"; done"#;
    p.program("git", &format!(r#"case "$*" in *"ralphd: land"*) {hold} | {git} "$@" ;; *) exec {git} "$@" ;; esac"#));
    let daemon = p.start_with(&["--once"]);
    p.await_flag("moving");
    (daemon, git)
}

#[test]
fn a_switch_does_not_fail_on_the_lock_of_a_landing() {
    let p = Project::new();
    let (daemon, _) = hold_a_landing(&p, "main");
    p.git(&["switch", "-q", "other"]);
    p.raise("switching");
    daemon.wait().exits(0);
    assert_eq!([p.read("doomed"), p.changes()], ["x\n", ""]);
}

#[test]
fn a_landing_is_in_the_reflog_of_the_checkout() {
    let p = Project::new();
    let before = p.rev("HEAD");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!([p.rev("HEAD@{1}"), p.rev("main@{1}")], [before.as_str(); 2]);
    assert_mentions(&p.git(&["reflog", "-1"]), &["ralphd: land"]);
}

#[test]
fn a_lock_on_the_refs_that_a_power_cut_left_stops_nothing() {
    let p = Project::new();
    p.prd("a", 1);
    p.crash_at("marked-done");
    p.sh("git pack-refs --all; touch .git/packed-refs.lock .git/packed-refs.new");
    p.once().exits(0);
    assert_eq!((p.state("a").as_str(), p.has_branch("ralph-a")), ("archived", false));
}

#[test]
fn a_switch_to_the_target_during_a_landing_gets_the_landed_files() {
    let p = Project::new();
    switch_during_a_landing(&p, "other", "main", "echo mine > notes");
    assert_eq!([p.read("README.md"), p.changes()], ["new\n", "?? notes"]);
}

#[test]
fn a_switch_away_during_a_landing_takes_no_landed_files_along() {
    let p = Project::new();
    switch_during_a_landing(&p, "main", "other", "echo mine > notes");
    assert_eq!([p.read("doomed"), p.changes()], ["x\n", "?? notes"]);
}

#[test]
fn an_edit_during_such_a_switch_stays_and_the_old_files_are_named() {
    let p = Project::new();
    switch_during_a_landing(&p, "other", "main", "echo mine > README.md").says(&["switched branches", "README.md"]);
    assert_eq!(p.read("README.md"), "mine\n");
}
