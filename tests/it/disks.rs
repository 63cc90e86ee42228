//! A disk that is full, read-only, loses power or ignores letter case. `scripts/test-disks` runs these.

use crate::support::*;

#[test]
#[ignore = "needs scripts/test-disks"]
fn a_landing_that_does_not_fit_leaves_the_checkout_whole_and_waits() {
    let p = Project::new();
    p.agent("yes 0123456789 | head -c 12000000 > README.md; commit; mark");
    p.check("full", "raise gate; await go");
    p.prd("a", 1);
    let disk = Disk::small(&p, "40m");
    let _daemon = p.start();
    p.await_flag("gate");
    disk.fill(5_000_000);
    p.raise("go");
    p.await_log("space");
    assert_eq!((p.read("README.md").as_str(), p.changes().as_str()), ("A scratch project.\n", ""));
    p.sh("rm .git/filler");
    p.await_state("a", "archived");
    assert_eq!(p.read("README.md").len(), 12_000_000);
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn a_disk_that_fills_while_the_files_are_written_only_delays_the_landing() {
    let p = Project::new();
    p.agent("seq 100000 > README.md; commit; mark");
    p.prd("a", 1);
    let _disk = Disk::small(&p, "20m");
    p.git(&["update-index", "--refresh"]);
    let git = p.sh("command -v git");
    // The disk is also full when ralphd tries to put the old file back.
    let fill = format!("cat /dev/zero >> {}/.git/filler 2>/dev/null", p.path.display());
    p.program(
        "git",
        &format!(
            r#"case "$*" in
            *"read-tree -m -u "[0-9a-f]*) if first write; then raise full; fi ;;
            esac
            if raised full && ! raised freed; then {fill}; fi
            exec {git} "$@""#
        ),
    );
    let _daemon = p.start();
    p.await_flag("full");
    wait_until("status shows why", || p.status()["pauses"]["machine"].is_object() || p.state("a") == "blocked");
    p.assert_state("a", "running");
    p.raise("freed");
    p.sh("truncate -s 0 .git/filler");
    p.await_state("a", "archived");
    assert_eq!((p.read("README.md").lines().count(), p.changes()), (100_000, String::new()));
    p.assert_landed(&["a"]);
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn a_command_that_fills_the_disk_fails_only_its_own_prd() {
    let fill = "mkdir -p deps; cat /dev/zero > deps/log; exit 1";
    for is_agent in [true, false] {
        let p = Project::new();
        p.commit_file(".gitignore", "deps/\n");
        p.config("workers = 1");
        if is_agent {
            p.agent(&format!("if is a; then {fill}; fi; finish_story"));
        } else {
            p.check("fast", &format!("if [ -e a-S1.txt ]; then {fill}; fi"));
        }
        p.prd("a", 1);
        p.prd("b", 1);
        let _disk = if is_agent { Disk::small(&p, "20m") } else { Disk::ext4(&p) };
        p.once().exits(1);
        p.assert_landed(&["b"]);
        assert_mentions(&p.failure("a"), &["filled the disk", "deps/log"]);
    }
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn a_power_cut_just_after_a_landing_loses_nothing() {
    let p = Project::new();
    p.prd("a", 2);
    let disk = Disk::ext4(&p);
    // The user's git has not synced this commit, and the landing builds on it.
    p.commit_file("theirs", "The user's.\n");
    let _daemon = p.start();
    p.await_state("a", "archived");
    disk.cut_power();
    p.assert_sound();
    p.assert_landed(&["a"]);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt", "a-S2.txt", "theirs"]);
    assert_eq!(p.read("a-S2.txt"), "a S2\n");
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn after_a_power_cut_at_any_step_the_prd_lands_once_and_whole() {
    for failpoint in ["agent-ended", "imported", "marks-saved", "checkout-updated", "target-moved", "marked-done"] {
        let p = Project::new();
        p.agent("echo \"$RALPH_STORY\" > \"$RALPH_STORY.txt\"; commit; mark");
        p.prd("a", 2);
        let disk = Disk::ext4(&p);
        p.crash_at(failpoint);
        disk.cut_power();
        p.once().exits(0);
        p.assert_sound();
        p.assert_landed(&["a"]);
        assert_eq!([p.read("S1.txt"), p.read("S2.txt"), p.changes()], ["S1\n", "S2\n", ""], "at {failpoint}");
    }
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn the_queue_goes_on_after_the_repository_was_read_only_for_a_while() {
    let p = Project::new();
    p.config("workers = 1");
    p.agent("raise began; await go; finish_story");
    p.prd("a", 1);
    p.prd("b", 1);
    let _disk = Disk::small(&p, "20m");
    let _daemon = p.start();
    p.await_flag("began");
    p.sh("mount --bind -o ro .git .git");
    p.raise("go");
    wait_until("status shows why", || p.status()["pauses"]["machine"].is_object());
    p.sh("umount --lazy .git");
    p.await_state("b", "archived");
    p.assert_landed(&["a", "b"]);
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn two_spellings_of_one_folder_are_no_deletion() {
    let p = Project::new();
    p.commit_file("Docs/a.md", "a\n");
    p.commit_file("docs/b.md", "b\n");
    p.agent("echo more >> docs/b.md; work; mark");
    p.prd("a", 1);
    let _disk = Disk::ignoring_case(&p);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["Docs/a.md", "README.md", "a-S1.txt", "docs/b.md"]);
    assert_eq!(p.show("main", "docs/b.md").unwrap().trim(), "b\nmore");
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn a_rename_that_changes_only_the_case_reaches_the_checkout() {
    let p = Project::new();
    for name in ["Button.js", "Edited.js", "Lib/x.js"] {
        p.commit_file(name, "code\n");
    }
    p.agent(
        "git mv Button.js button.js; git mv Edited.js edited.js; echo more >> edited.js
        git mv Lib moving; git mv moving lib; commit; mark",
    );
    p.prd("a", 1);
    let _disk = Disk::ignoring_case(&p);
    p.once().exits(0);
    assert_eq!(p.files("main"), ["README.md", "button.js", "edited.js", "lib/x.js"]);
    assert_eq!([p.read("button.js"), p.read("edited.js"), p.read("lib/x.js")], ["code\n", "code\nmore\n", "code\n"]);
    assert_eq!(p.changes(), "");
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn two_files_that_the_disk_takes_for_one_are_refused() {
    let p = Project::new();
    p.commit_file("readme.md", "The other one.\n");
    p.prd("a", 1);
    let _disk = Disk::ignoring_case(&p);
    p.once().exits(2).says(&["README.md", "the same name"]);

    let p = Project::new();
    p.agent("raise began; await go; echo a > Notes.md; commit; mark");
    p.prd("a", 1);
    let _disk = Disk::ignoring_case(&p);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("began");
    p.commit_file("notes.md", "mine\n");
    p.raise("go");
    daemon.wait().exits(1);
    assert_mentions(&p.failure("a"), &["Notes.md", "the same name"]);
    assert_eq!(p.read("notes.md"), "mine\n");
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn ignore_rules_match_in_any_case_where_the_disk_does() {
    let p = Project::new();
    p.commit_file(".gitignore", "/debug/\n");
    p.agent("mkdir Debug; echo x > Debug/x.o; finish_story");
    p.prd("a", 1);
    let _disk = Disk::ignoring_case(&p);
    p.once().exits(0);
    assert_eq!(p.files("main"), [".gitignore", "README.md", "a-S1.txt"]);
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn an_edit_after_a_killed_landing_survives_a_rename_of_only_the_case() {
    let p = Project::new();
    p.commit_file("Button.js", "code\n");
    p.agent("git mv Button.js button.js; commit; mark");
    p.prd("a", 1);
    let _disk = Disk::ignoring_case(&p);
    p.crash_at("checkout-updated");
    p.write("button.js", "mine\n");
    p.once().exits(1);
    assert_eq!(p.read("button.js"), "mine\n");
}

#[test]
#[ignore = "needs scripts/test-disks"]
fn rescued_commits_are_kept_if_the_state_is_on_another_disk() {
    let p = Project::new();
    p.config("limits.run_size = '1m'");
    p.agent("work; commit; truncate -s 5M large; mark");
    p.prd("a", 1);
    let _disk = Disk::small(&p, "20m");
    p.sh("mkdir .ralph/state; mount -t tmpfs tmpfs .ralph/state");
    p.once().exits(1);
    assert_eq!(p.sh("git --git-dir .ralph/worktrees/.rescued/*/git.rest log -1 --format=%s").trim(), "a: S1");
}
