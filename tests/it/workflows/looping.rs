use super::*;

#[test]
fn a_loop_goes_on_until_a_promise_that_the_checks_confirm() {
    let prepare = |p: &Project| {
        p.check("fast", "test ! -e broken || { echo 'it is broken'; exit 1; }");
        p.agent(&format!(
            "work; case $CALL in
                1) mark; note 'first step' ;;
                2) echo 'I will say <promise>DONE</promise>' ;;
                3) {PROMISE}; exit 1 ;;
                4) echo > broken; {PROMISE} ;;
                5) rm broken; {PROMISE} ;;
            esac"
        ));
    };
    with_and_without_a_daemon(prepare, |p| {
        p.run(&["loop", "Greet {{ everyone }}; $(twice)"]).exits(0).says(&["iteration 5/100", "landed"]);
        assert_eq!(stages(p), ["loop"; 5]);
        assert!(job(p).ends_with("-loop-greet-everyone-twice"));
        p.assert_landed(&[&job(p)]);
        assert_mentions(&p.prompt(&job(p), 1), &["Greet {{ everyone }}; $(twice)", "\n<promise>DONE</promise>\n"]);
        assert_mentions(&p.prompt(&job(p), 5), &["it is broken"]);
        assert!(!p.exists("broken"));
    });
}

#[test]
fn a_loop_with_detach_says_how_to_run_in_the_background() {
    let p = Project::new();
    p.run(&["loop", "--detach", "Fix the build"]).exits(2).says(&["start the daemon with `ralphd --detach`"]);
}

#[test]
fn a_sentinel_finishes_nothing_in_an_ordinary_prd() {
    let p = Project::new();
    p.agent(&format!("work; edit_prd '.ralphd = {{workflow: \"loop\"}}'; {PROMISE}"));
    p.prd("a", 1);
    p.once().exits(1);
    p.assert_state("a", "failed");
}

#[test]
fn a_loop_that_runs_out_keeps_its_branch_and_the_same_command_goes_on() {
    let p = Project::new();
    p.prd("other", 1);
    p.agent(&format!("work; {PROMISE}; [ $CALL != 3 ] || echo '<promise>ALL SET</promise>'"));
    let args = ["loop", "task", "--max-iterations", "2", "--promise", "ALL SET"];
    p.run(&args).exits(1).says(&["reached the iteration limit (2)"]);
    p.assert_state(&job(&p), "failed");
    p.assert_landed(&[]);
    p.run(&args).exits(0).says(&["Continuing"]);
    assert_eq!(p.read(format!("{}-loop.txt", job(&p))).lines().count(), 3);
    p.assert_state("other", "ready");
}

#[test]
fn a_red_gate_is_repaired_and_an_empty_promise_or_a_block_needs_a_person() {
    let p = Project::new();
    p.check("full", "test ! -e rough");
    p.agent(&format!("if is fix; then rm rough; else work; echo > rough; {PROMISE}; fi"));
    p.run(&["loop", "one"]).exits(0);
    assert_eq!(stages(&p), ["loop", "fix"]);

    p.agent(PROMISE);
    p.run(&["loop", "two"]).exits(1).says(&["blocked", "changed nothing"]);
    p.agent("echo 'The key is missing.'; echo RALPH_BLOCKED");
    p.run(&["loop", "three"]).exits(1).says(&["blocked", "the key is missing"]);
}

#[test]
fn a_loop_shows_in_status_and_resumes_after_a_crash() {
    for resume in [&["--once"][..], &["loop", "task", "--max-iterations", "3"]] {
        let p = Project::new();
        p.agent(&format!("work; case $CALL in 2) raise busy; hang ;; 3) {PROMISE} ;; esac"));
        let command = p.start_with(&["loop", "task", "--max-iterations", "3"]);
        p.await_flag("busy");
        assert_eq!(p.status_of(&job(&p))["state"], "running");
        command.kill();
        p.run(resume).exits(0).says(&["iteration 2/3"]);
        p.assert_landed(&[&job(&p)]);
        assert_eq!(p.read(format!("{}-loop.txt", job(&p))).lines().count(), 3);
    }
}

#[test]
fn cancel_ends_a_loop_and_keeps_its_work() {
    with_and_without_a_daemon(
        |p| p.agent("work; raise busy; hang"),
        |p| {
            let command = p.start_with(&["loop", "task"]);
            p.await_flag("busy");
            p.run(&["cancel", "loop-task"]).exits(0);
            command.wait().exits(1).says(&["cancelled"]);
            p.assert_state(&job(p), "draft");
            wait_until("the work is saved", || p.files(&format!("ralph-{}", job(p))).len() == 2);
            p.assert_landed(&[]);
        },
    );
}

#[test]
fn flags_hold_in_a_daemon_or_are_refused() {
    let p = Project::new();
    p.add_remote();
    p.agent(&format!("work; record models \"$RALPH_MODEL\"; raise busy; await go; {PROMISE}"));
    let daemon = start_daemon(&p, &["--model", "the-daemons", "--max-iterations", "1"]);
    p.run(&["loop", "task", "--push"]).exits(2).says(&["--push", "ralphd stop"]);
    p.run(&["loop", " "]).exits(2).says(&["empty"]);
    assert_eq!(p.status()["prds"], json!([]));

    let follower = p.start_with(&["loop", "task", "--model", "mine", "--max-iterations", "7", "--no-docker"]);
    p.await_flag("busy");
    p.run(&["loop", "task"]).exits(2).says(&["already running"]);
    follower.interrupt();
    follower.wait().exits(130).says(&["continues in the daemon"]);
    p.raise("go");
    p.await_state(&job(&p), "archived");
    assert_eq!(p.records("models"), ["mine"]);
    assert_mentions(&p.log(), &["iteration 1/7"]);
    daemon.stop();
}

#[test]
fn a_second_command_takes_its_turn_after_one_that_runs_alone() {
    let p = Project::new();
    p.agent(&format!("work; raise busy; await go; {PROMISE}"));
    let first = p.start_with(&["loop", "one"]);
    p.await_flag("busy");
    let second = p.start_with(&["loop", "two"]);
    wait_until("the second is queued", || p.status()["prds"].as_array().unwrap().len() == 2);
    p.raise("go");
    first.wait().exits(0);
    second.wait().exits(0);
    assert_eq!(p.landed().len(), 2);
}

#[test]
fn a_loop_may_fix_a_target_that_holds_the_queue() {
    let p = Project::new();
    p.commit_file("broken", "");
    p.check("fast", "test ! -e broken");
    p.prd("a", 1);
    p.once().exits(1).says(&["the checks already fail on"]);
    p.agent(&format!("rm broken; {PROMISE}"));
    p.run(&["loop", "Fix the build"]).exits(0);
}

#[test]
fn a_slip_in_a_jobs_options_is_named_and_runs_no_agent() {
    let p = Project::new();
    p.prd_with("a", 1, |prd| prd["ralphd"] = json!({ "workflow": "loop", "iteration": 2 }));
    p.run(&["validate"]).exits(1).says(&["`iteration`"]);
    p.once().exits(1);
    assert_mentions(&p.failure("a"), &["`iteration`"]);
    assert!(p.calls().is_empty());
}

#[test]
fn a_loop_goes_on_with_a_repair_of_the_red_target_that_it_began_on() {
    let p = Project::new();
    p.commit_file("state", "broken\n");
    p.check("fast", "grep -q repaired state");
    p.agent(&format!("work; raise busy; await go; {PROMISE}"));
    let command = p.start_with(&["loop", "task"]);
    p.await_flag("busy");
    p.commit_file("state", "repaired\n");
    p.raise("go");
    command.wait().exits(0);
    assert_eq!(stages(&p), ["loop"]);
}

#[test]
fn a_loop_is_told_of_a_near_miss_and_stops_when_it_changes_nothing() {
    let p = Project::new();
    p.agent("[ $CALL != 2 ] || work; commit; echo 'So I say <promise>DONE</promise> now'");
    p.run(&["loop", "task"]).exits(1).says(&["stuck", "3 runs in a row changed nothing"]);
    assert_eq!(p.calls().len(), 5);
    assert!(!p.prompt(&job(&p), 1).contains("did not count"));
    assert_mentions(&p.prompt(&job(&p), 2), &["did not count", "line of its own"]);
    p.agent("echo 'Everything is finished. **<promise>NO MORE TASKS</promise>**'");
    p.run(&["loop", "task"]).exits(0);
}

#[test]
fn a_number_after_a_quoted_task_is_the_count() {
    let p = Project::new();
    p.agent(&format!("work; {PROMISE}"));
    let run = p.run(&["loop", "plan.md prd.md", "5", "--model", "mine"]).exits(0).says(&["iteration 1/5", "mine"]);
    assert!(!run.output().contains("did not apply"));
    p.run(&["loop", "fix", "issue", "5"]).exits(0).says(&["iteration 1/100", "fix issue 5"]);
}
