//! Warm slots, and checks that do not run twice.

use crate::support::*;

/// One slot that keeps `deps/`, which setup makes from `lock`.
fn with_install(p: Project) -> Project {
    p.commit_file(".gitignore", "deps/\n");
    p.commit_file("lock", "1\n");
    p.config("workers = 1\nsetup.keep = ['deps']");
    p.setup(&["lock"], "record installs \"$RALPH_SLUG\"; mkdir -p deps; cp lock deps/installed");
    p.check("fast", "cmp lock deps/installed");
    p
}

#[test]
fn setup_is_skipped_until_its_inputs_or_its_command_change() {
    let p = with_install(Project::new());
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    p.prd("after-restart", 1);
    p.once().exits(0);
    assert_eq!(p.records("installs"), ["a"]);

    p.commit_file("lock", "2\n");
    p.prd("new-input", 1);
    p.once().exits(0);
    let run = format!("{} --again", p.script_command("install", "record installs \"$RALPH_SLUG\""));
    p.config(&format!("setup.commands = [{{ run = '{run}', inputs = ['lock'] }}]"));
    p.prd("new-command", 1);
    p.once().exits(0);
    assert_eq!(p.records("installs"), ["a", "new-input", "new-command"]);
}

#[test]
fn another_image_repeats_setup_and_checks() {
    let p = with_install(Project::in_containers());
    p.config("merge.mode = 'branch'");
    p.agent("echo same > same.txt; mark");
    p.check("fast", "record checks \"$RALPH_SLUG\"");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!((p.records("installs"), p.records("checks")), (vec!["a".to_owned()], vec!["a".to_owned()]));

    let container = docker(&["create", TEST_IMAGE, "true"]);
    let image = docker(&["commit", &container]);
    docker(&["rm", &container]);
    p.set("container.image", image.as_str());
    p.prd("c", 1);
    let run = p.once();
    docker(&["rmi", &image]);
    run.exits(0);
    assert_eq!(p.records("installs"), ["a", "c"]);
    assert_eq!(p.records("checks"), ["a", "c"]);
}

#[test]
fn without_keep_every_prd_is_set_up() {
    let p = with_install(Project::new());
    p.unset("setup.keep");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("installs"), ["a", "b"]);
}

#[test]
fn unchanged_files_keep_their_times_so_that_builds_stay_incremental() {
    let p = with_install(Project::in_containers());
    p.agent("record times \"$(stat -c '%i %y' README.md deps/installed | xargs)\"; finish_story");
    p.prd("a", 2);
    p.prd("b", 1);
    p.once().exits(0);
    let times = p.records("times");
    assert_eq!(times, [times[0].as_str(); 3]);
}

#[test]
fn a_setup_that_was_cut_short_never_counts_as_done() {
    let p = with_install(Project::new());
    p.prd("a", 1);
    p.once().exits(0);

    // `lock` ends up as it was for the setup that finished, but the killed setup has overwritten that one's output.
    p.commit_file("lock", "2\n");
    p.setup(&["lock"], "record installs \"$RALPH_SLUG\"; cp lock deps/installed; if first cut; then hang; fi");
    p.prd("b", 1);
    let daemon = p.start();
    p.await_flag("cut");
    daemon.kill();
    p.commit_file("lock", "1\n");
    p.once().exits(0);
    assert_eq!(p.records("installs"), ["a", "b", "b"]);
    assert_eq!(p.worked("b"), ["S1"]);
}

#[test]
fn a_gate_that_is_red_only_in_a_warm_slot_costs_no_agent() {
    let p = with_install(Project::new());
    p.check("full", "is a || test ! -e deps/stale");
    p.agent("if is a; then touch deps/stale; fi; finish_story");
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.worked("b"), ["S1"]);
    assert_eq!(p.records("installs"), ["a", "b"]);
}

#[test]
fn a_pass_is_remembered_across_a_restart() {
    let p = Project::new();
    p.check("fast", "record checks fast");
    p.check("full", "record checks full");
    p.prd("a", 1);
    p.crash_at("landing-journalled");
    p.once().exits(0);
    p.assert_landed(&["a"]);
    assert_eq!(p.records("checks"), ["fast", "full"]);
}

#[test]
fn a_check_that_needs_what_a_remembered_one_built_still_passes() {
    let p = Project::new();
    p.check("fast", "touch built");
    p.check("full", "test -e built");
    p.prd("a", 1);
    p.crash_at("marks-saved");
    p.once().exits(0);
    assert_eq!(p.worked("a"), ["S1"]);
}

#[test]
fn caches_are_shared_between_slots_and_the_rest_of_home_is_not() {
    let p = Project::in_containers();
    p.config("container.caches = ['~/.cache/packages']");
    p.agent(
        "if is a; then echo cached > ~/.cache/packages/one; touch ~/.cache/own; raise filled; await seen
         else await filled; record seen \"$(cat ~/.cache/packages/one) $(ls ~/.cache)\"; fi; finish_story",
    );
    p.prd("a", 1);
    p.prd("b", 1);
    p.once().exits(0);
    assert_eq!(p.records("seen"), ["cached packages"]);
}
