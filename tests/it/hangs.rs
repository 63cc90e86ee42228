//! Every key of `[limits]` that bounds time.

use crate::support::*;

#[test]
fn a_run_past_its_time_keeps_its_commit_and_loses_its_marks() {
    let p = Project::new();
    p.config("limits.iteration = '4s'");
    p.agent("finish_story; if first run; then while :; do echo still here; sleep 0.5; done; fi");
    p.prd("a", 1);
    p.once().exits(0).says(&["limits.iteration"]);
    assert_eq!(p.read("a-S1.txt"), "a S1\na S1\n");
}

#[test]
fn two_stalled_streams_are_retried_and_the_other_slots_are_unaffected() {
    let p = Project::new();
    p.config("workers = 6\nlimits.idle = '4s'");
    p.claude("tool_result ok; if { is b || is e; } && [ $CALL = 1 ]; then hang; fi; finish_story; result 0");
    let slugs = ["a", "b", "c", "d", "e", "f"];
    for slug in slugs {
        p.prd(slug, 1);
    }
    p.once().exits(0).says(&["limits.idle"]);
    assert_eq!(slugs.map(|slug| p.worked(slug).len()), [1, 2, 1, 1, 2, 1]);
    p.assert_nothing_runs();
}

#[test]
fn a_silent_agent_that_edits_files_is_not_idle() {
    let p = Project::new();
    p.config("limits.idle = '3s'");
    p.claude("mkdir -p deep/er; for n in $(seq 20); do echo $n >> deep/er/file; sleep 0.3; done; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.read("deep/er/file").lines().count(), 20 * p.calls().len());
    assert!(!mentions(&p.log(), "limits.idle"));
}

#[test]
fn an_agent_that_always_freezes_is_tried_a_bounded_number_of_times() {
    let p = Project::new();
    p.config("limits.idle = '1s'");
    p.agent(r"printf '\033[1;32mbanner\033[0m\n' >&2; hang");
    p.prd("a", 5);
    p.once().exits(1);
    assert_eq!(p.calls().len(), 3);
    assert_mentions(&p.failure("a"), &["limits.idle"]);
}

#[test]
fn a_freeze_at_start_is_cleared_by_the_next_run_in_containers() {
    let p = Project::in_containers();
    p.config("limits.idle = '5s'");
    p.agent("first run && hang; finish_story");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.calls().len(), 2);
    p.assert_nothing_runs();
}

#[test]
fn stdin_ends_for_agents_setup_and_checks() {
    let p = Project::new();
    p.setup(&[], "cat");
    p.check("fast", "cat");
    p.agent("cat; finish_story");
    p.prd("a", 1);
    p.spawn(p.ralphd(&["--once"]).stdin(std::process::Stdio::piped())).wait().exits(0);
}

#[test]
fn an_agent_that_lingers_after_its_result_is_ended_with_its_marks_kept() {
    let p = Project::new();
    p.config("limits.result_grace = '300ms'");
    p.claude("finish_story; result 0; hang");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.calls().len(), 1);
    p.assert_nothing_runs();
}

#[test]
fn a_background_writer_that_holds_the_output_is_stopped_and_its_file_saved() {
    let p = Project::new();
    p.config("limits.result_grace = '300ms'");
    p.check("fast", "before=$(cat written); sleep 0.3; test \"$before\" = \"$(cat written)\"");
    p.agent("finish_story; echo > source.c; detach 'while :; do echo >> written; echo x >> written; touch $0/up; sleep 0.05; done'; await up");
    p.prd("a", 1);
    p.once().exits(0);
    assert_eq!(p.calls().len(), 1);
    assert!(p.exists("source.c") && p.exists("written"));
    p.assert_nothing_runs();
}

#[test]
fn a_check_or_setup_that_hangs_is_red() {
    let p = Project::new();
    p.config("limits.step = '2s'");
    p.setup(&[], "if first setup-try; then hang; fi");
    p.check("fast", "if first check-try; then hang; fi");
    p.prd("a", 1);
    p.once().exits(0).says(&["limits.step"]);
    assert_eq!(p.worked("a"), ["S1", "S1"]);
    p.assert_nothing_runs();
}

/// SIGSTOP stands in for a laptop that sleeps: when the daemon wakes, time has passed without output from the agent.
#[test]
fn a_sleeping_machine_is_not_a_hang() {
    let p = Project::new();
    p.config("limits.idle = '6s'\nlimits.iteration = '6s'");
    p.agent("raise busy; await go; sleep 1; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    daemon.signal(Signal::SIGSTOP);
    std::thread::sleep(std::time::Duration::from_secs(8));
    daemon.signal(Signal::SIGCONT);
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.calls().len(), 1);
}

#[test]
fn running_out_of_memory_is_named_with_the_setting_in_containers() {
    let p = Project::in_containers();
    p.config("container.memory = '64m'\nlimits.iterations = 1");
    p.agent("exec python3 -c 'kept = b\"x\" * (512 << 20)'");
    p.prd("a", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["container.memory"]);

    // This is all that an engine reports when it has missed the kernel's notice.
    p.agent("exit 137");
    p.prd("b", 1);
    p.once().exits(1);
    assert_mentions(&p.failure("b"), &["container.memory"]);
}
