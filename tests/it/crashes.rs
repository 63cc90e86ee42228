//! `kill -9` anywhere loses nothing, redoes no passed story and lands nothing twice.

use crate::support::*;

/// Each story leaves a commit, a file that is not committed, and a note.
fn busy_project(p: Project) -> Project {
    p.setup(&[], "echo > from-setup");
    p.check("fast", "echo > from-check");
    p.agent("finish_story; echo > loose-$RALPH_STORY.txt; echo $RALPH_STORY >> README.md");
    p.prd("a", 2);
    p
}

#[track_caller]
fn recover(p: &Project) {
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert_eq!(p.worked("a"), ["S1", "S2"]);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "loose-S1.txt", "loose-S2.txt"]);
    assert_eq!([p.read("README.md"), p.changes()], ["A scratch project.\nS1\nS2\n", ""]);
    assert_eq!((p.archives().len(), p.marks("a")), (1, vec![true, true]));
    assert_mentions(&p.notes("a"), &["finished S1", "finished S2"]);
    assert_mentions(&p.summary("a").to_string(), &[&p.rev("main")]);
    assert_eq!(p.sh("git branch --list 'ralph-*'; find .git -name '*.lock'; ls .ralph | grep prd- || :"), "");
    p.assert_nothing_runs();
    p.assert_sound();
}

fn crash_and_recover(p: Project, failpoint: &str) {
    let p = busy_project(p);
    p.crash_at(failpoint);
    recover(&p);
}

macro_rules! crash_tests {
    ($($name:ident: $project:ident at $failpoint:literal,)*) => {$(
        #[test]
        fn $name() {
            crash_and_recover(Project::$project(), $failpoint);
        }
    )*};
}

crash_tests! {
    after_the_claim: new at "claimed",
    in_setup: new at "setup",
    after_the_first_agent: new at "agent-ended",
    after_the_last_agent: new at "agent-ended:2",
    after_the_import: new at "imported",
    after_the_checks: new at "checked",
    after_the_first_marks: new at "marks-saved",
    after_the_last_marks: new at "marks-saved:2",
    before_the_landing: new at "landing-journalled",
    between_the_checkout_and_the_target: new at "checkout-updated",
    after_the_target_moved: new at "target-moved",
    after_the_rename_to_done: new at "marked-done",
    while_archiving: new at "archiving",
    after_the_agent_in_containers: in_containers at "agent-ended:2",
    after_the_import_in_containers: in_containers at "imported",
}

#[test]
fn a_squash_is_recognised_as_landed() {
    let p = Project::new();
    p.config("merge.mode = 'squash'");
    crash_and_recover(p, "target-moved");
}

#[test]
fn one_crash_after_another() {
    let p = busy_project(Project::new());
    for failpoint in ["claimed", "agent-ended", "checked", "imported", "checkout-updated", "archiving"] {
        p.crash_at(failpoint);
    }
    recover(&p);
}

#[test]
fn a_checkout_that_was_half_updated_is_finished() {
    let p = busy_project(Project::new());
    p.crash_at("landing-journalled");
    p.write("a-S1.txt", "a S1\n");
    p.write("README.md", "A scratch project.\nS1\nS2\n");
    recover(&p);
}

#[test]
fn an_edit_made_after_a_crash_in_the_landing_survives() {
    // The edit blocks the landing unless the target had already moved.
    for (failpoint, lands) in [("landing-journalled", false), ("checkout-updated", false), ("target-moved", true)] {
        let p = busy_project(Project::new());
        p.crash_at(failpoint);
        p.write("README.md", "mine\n");
        p.once().exits(if lands { 0 } else { 1 });
        assert_eq!(p.read("README.md"), "mine\n", "{failpoint}");
        assert_eq!(p.state("a"), if lands { "archived" } else { "blocked" }, "{failpoint}");
        p.assert_landed(if lands { &["a"] } else { &[] });
    }
}

#[test]
fn a_persons_commit_that_ends_during_recovery_is_built_upon() {
    let p = busy_project(Project::new());
    p.crash_at("checkout-updated");
    wait_until("git has let go of the target", || {
        !p.exists(".git/HEAD.lock") && !p.exists(".git/refs/heads/main.lock")
    });
    // The editor keeps the index locked until the daemon has begun to recover.
    let editor = p.script_command("editor", r#"raise editing; await go; sleep 0.5; echo Theirs > "$1""#);
    let commit = p.spawn(p.command("git").args(["commit", "-q", "--allow-empty", "--only"]).env("GIT_EDITOR", editor));
    p.await_flag("editing");
    let logged = p.log().len();
    let daemon = p.start_with(&["--once"]);
    wait_until("the daemon starts", || p.log().len() > logged);
    p.raise("go");
    commit.wait().exits(0);
    daemon.wait().exits(0);
    assert_eq!(p.git(&["log", "-1", "--format=%s", "main^"]), "Theirs");
    recover(&p);
}

fn kill_during_the_last_story(p: &Project) {
    p.agent(
        "if is S3 && first crash; then
            echo > committed.txt; commit; echo > loose.txt; note 'half way'; touch $(git rev-parse --git-dir)/index.lock
            detach 'touch $0/busy; sleep 600'; hang
        fi; finish_story",
    );
    p.config("limits.iterations = 3");
    p.prd("a", 3);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    assert_eq!(p.status()["daemon"], Value::Null);

    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1", "S2", "S3", "S3"]);
    assert!(p.exists("committed.txt") && p.exists("loose.txt"));
    assert_mentions(&p.notes("a"), &["finished S1", "half way"]);
    p.assert_nothing_runs();
}

#[test]
fn a_kill_during_a_story_loses_no_work() {
    kill_during_the_last_story(&Project::new());
}

#[test]
fn a_kill_during_a_story_loses_no_work_in_containers() {
    kill_during_the_last_story(&Project::in_containers());
}

#[test]
fn what_a_killed_check_left_is_not_taken_for_work() {
    for kind in ["fast", "always"] {
        let p = Project::new();
        p.check(kind, "if first crash; then echo junk | tee junk > README.md; raise busy; hang; fi");
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("busy");
        daemon.kill();
        p.once().exits(0);
        assert_eq!(p.git(&["diff", "--name-only", "main^", "main"]), "a-S1.txt");
    }
}

#[test]
fn a_kill_during_a_resolution_lands_no_markers() {
    let p = Project::new();
    p.sh("git switch -qc ralph-a; echo a > README.md; git commit -qam A; git switch -q main; echo b > README.md; git commit -qam B");
    p.agent("if first crash; then raise busy; hang; fi; echo both > README.md");
    p.prd_with("a", 1, |prd| prd["userStories"][0]["passes"] = json!(true));
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    p.once().exits(0);
    assert_eq!(p.read("README.md"), "both\n");
}

#[test]
fn work_in_a_slot_that_the_next_start_does_not_have_is_saved() {
    let p = Project::new();
    p.agent("if [ $CALL = 1 ]; then echo > loose-$RALPH_SLUG; raise $RALPH_SLUG; hang; fi; finish_story");
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start();
    p.await_flag("a");
    p.await_flag("b");
    daemon.kill();
    p.run(&["--once", "--workers=1"]).exits(0);
    assert!(p.exists("loose-a") && p.exists("loose-b"));
}

#[test]
fn a_prd_that_crashes_its_job_fails_alone() {
    let p = Project::new();
    p.env("RALPHD_FAILPOINT", "panic:b");
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    p.run(&["--once", "--workers=1"]).exits(1);
    p.assert_state("b", "failed");
    p.assert_landed(&["a", "c"]);
}

#[test]
fn a_container_that_vanishes_is_not_read_as_finished() {
    let p = Project::in_containers();
    p.agent("if first run; then work; raise busy; hang; fi; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    docker(&["rm", "--force", &p.containers()[0]]);
    daemon.wait().exits(0);
    assert_eq!(p.read("a-S1.txt"), "a S1\na S1\n");
}

#[test]
fn random_kills_lose_nothing() {
    for seed in seeds(2) {
        let mut rng = SeededRng::new(seed);
        let p = Project::new();
        p.check("fast", "true");
        p.agent(r#"work; note "worked on $RALPH_STORY"; record written "$RALPH_SLUG $RALPH_STORY"; mark"#);
        let slugs = ["a", "b", "c", "d", "e", "f"];
        for slug in slugs {
            p.prd(slug, 2);
        }
        for _ in 0..12 {
            let daemon = p.start();
            rng.sleep_up_to_millis(900);
            daemon.kill().exits(137);
            if rng.below(2) == 0 {
                p.kill_processes();
            }
        }
        p.once().exits(0);

        p.assert_landed(&slugs);
        let written = p.records("written");
        for (slug, story) in slugs.iter().flat_map(|slug| [(slug, "S1"), (slug, "S2")]) {
            let times = written.iter().filter(|line| **line == format!("{slug} {story}")).count();
            assert!(p.read(format!("{slug}-{story}.txt")).lines().count() >= times, "{slug} lost work on {story}");
            assert_mentions(&p.notes(slug), &[&format!("worked on {story}")]);
        }
        assert_eq!((p.archives().len(), p.changes()), (slugs.len(), String::new()));
        p.assert_nothing_runs();
        p.assert_sound();
    }
}

#[test]
fn a_file_that_a_crash_left_empty_does_not_land() {
    let p = Project::new();
    p.agent("finish_story; if first run; then : > README.md; raise busy; hang; fi");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    p.once().exits(0);
    assert_eq!(p.read("README.md"), "A scratch project.\n");
    assert_mentions(&p.prompt("a", 2), &["left these files empty", "README.md"]);
}

#[test]
fn a_file_that_a_crash_left_half_written_does_not_land() {
    for damage in ["truncate -s 4096 long", "truncate -s 100 long; truncate -s 9000 long", "truncate -s +20 long"] {
        let p = Project::new();
        let whole = "0123456789\n".repeat(1000);
        p.commit_file("long", &whole);
        p.agent(&format!("finish_story; if first run; then {damage}; raise busy; hang; fi"));
        p.prd("a", 1);
        let daemon = p.start();
        p.await_flag("busy");
        daemon.kill();
        p.once().exits(0);
        assert!(p.read("long") == whole, "`{damage}` landed");
    }
}

#[test]
fn a_crash_during_a_resolution_empties_no_file_that_came_from_the_target() {
    let p = Project::new();
    p.sh("git switch -qc ralph-a; echo a > README.md; git commit -qam A; git switch -q main");
    p.sh("echo b > README.md; echo landed > new; git add new README.md; git commit -qm B");
    p.agent("if first crash; then : > new; : > README.md; raise busy; hang; fi; echo both > README.md");
    p.prd_with("a", 1, |prd| prd["userStories"][0]["passes"] = json!(true));
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    p.once().exits(0);
    assert_eq!([p.read("new"), p.read("README.md")], ["landed\n", "both\n"]);
}

#[test]
fn a_slot_file_that_lost_its_content_but_kept_its_size_and_times_is_written_again() {
    let p = Project::new();
    p.config("workers = 1");
    p.agent("if first run; then raise busy; hang; fi; echo more >> README.md; finish_story");
    p.prd("a", 1);
    let daemon = p.start();
    p.await_flag("busy");
    daemon.kill();
    // The filter makes the slot's index take the damaged file for the committed one, as it would after a power cut.
    p.sh(r#"export GIT_DIR=$(echo "$PWD"/.git/worktrees/*); cd .ralph/worktrees/w0
        size=$(wc -c < README.md); head -c $size /dev/zero > README.md; touch -t 202001010000 README.md
        echo '* filter=whole' > "$GIT_DIR/attributes"
        git -c core.attributesFile="$GIT_DIR/attributes" -c filter.whole.clean='git show main:README.md' \
            update-index README.md"#);
    p.once().exits(0);
    assert_eq!(p.read("README.md"), "A scratch project.\nmore\n");
}
