use super::*;

fn report(json: Value) -> String {
    format!("echo '{json}' > \"$RALPH_REPORT\"")
}

#[test]
fn rules_and_new_guidance_reach_the_next_iteration() {
    let p = Project::new();
    p.config("loop.rules = ['No {{ new }} crates']");
    p.agent("raise \"in-$CALL\"; await \"go-$CALL\"; finish_story");
    let config = format!("# My settings.\n{}# The end.\n", p.read(p.ralph("config.toml")));
    p.drop_file("config.toml", &config);
    p.prd("a", 3);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("in-1");
    p.run(&["guidance", "set", "Say \"less\""]).exits(0);
    p.raise("go-1");
    p.await_flag("in-2");
    assert_eq!(p.run(&["guidance", "show"]).exits(0).stdout, "Say \"less\"\n");
    p.run(&["guidance", "clear"]).exits(0);
    p.raise("go-2");
    p.raise("go-3");
    daemon.wait().exits(0);

    assert_eq!([1, 2, 3].map(|call| p.prompt("a", call).contains("Say \"less\"")), [false, true, false]);
    assert_mentions(&p.prompt("a", 1), &["No {{ new }} crates"]);
    assert!(!p.prompt("a", 1).contains("trajectory"));
    assert_eq!(p.read(p.ralph("config.toml")), config);
}

#[test]
fn a_reflection_is_required_when_it_is_due_and_status_counts_down() {
    let p = Project::new();
    p.config("loop.reflect_every = 2\nloop.reflect_instructions = 'Mind the schema'");
    let half = report(json!({ "reflectionSummary": "Half" }));
    let whole = report(json!({ "reflectionSummary": "Going well", "nextIterationPlan": "Do the index" }));
    p.agent(&format!("finish_story; case $CALL in 1) raise busy; await go ;; 2) {half} ;; 3) {whole} ;; esac"));
    p.prd("a", 3);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.run(&["status"]).says(&["next reflection in 1 iteration"]);
    assert_eq!(p.status_of("a")["next_reflection"], 1);
    p.raise("go");
    daemon.wait().exits(0);

    assert_eq!(p.worked("a"), ["S1", "S2", "S2", "S3"]);
    assert_eq!([1, 2, 3, 4].map(|call| p.prompt("a", call).contains("Mind the schema")), [false, true, true, false]);
    assert_mentions(&p.prompt("a", 3), &["does not have nextIterationPlan"]);
    assert_mentions(&p.prompt("a", 4), &["Do the index"]);
    assert_mentions(&p.notes("a"), &["Going well"]);
    assert!(!p.files("main").iter().any(|path| path.contains("report")));
}

#[test]
fn the_trajectory_guard_ignores_warns_of_or_holds_back_a_drift() {
    let drift = report(json!({ "trajectory": "DRIFT", "trajectoryNotes": "Rewrote the parser" }));
    let plan = report(json!({ "trajectory": "drift", "correctivePlan": "Put it back" }));
    for (guard, runs, warns) in [("off", 2, false), ("warn_on_drift", 2, true), ("require_corrective_plan", 4, true)] {
        let p = Project::new();
        p.set("loop.trajectory_guard", guard);
        p.agent(&format!("finish_story; case $CALL in 1) {drift} ;; 3) {plan} ;; esac"));
        p.prd("a", 2);
        p.once().exits(0);
        assert_eq!(p.calls().len(), runs, "{guard}");
        assert_eq!(mentions(&p.log(), "drift: Rewrote the parser"), warns, "{guard}");
        assert_eq!(p.prompt("a", 2).contains("Rewrote the parser"), warns, "{guard}");
        assert_eq!(p.prompt("a", runs).contains("Put it back"), runs == 4, "{guard}");
    }
}
