//! Gates side by side, and the invariant: each landing passed the gate as exactly that tree.

use std::collections::BTreeSet;

use crate::support::*;

/// A gate that runs `body`, then records the tree that it passed, read from the files themselves.
fn gate(p: &Project, body: &str) {
    let record = r#"export GIT_INDEX_FILE="$SHARED/index.$$"; git add -A -- . ':!.ralph' 2>/dev/null; record green "$(git write-tree)""#;
    p.check("always", &format!("has() {{ for slug; do test -e $slug-S1.txt || return; done; }}\n{body}\n{record}"));
}

#[track_caller]
fn assert_each_landing_was_gated(p: &Project) {
    let green = p.records("green");
    for (slug, commit) in p.landings_on("main") {
        assert!(green.contains(&p.rev(&format!("{commit}^{{tree}}"))), "{slug} landed as a tree that no gate passed");
    }
}

/// `a` is held in its gate until `go`, and `b` joins the queue behind it.
fn b_behind_a(p: &Project, verdict: &str) -> Daemon {
    p.config("checks.fix_attempts = 0");
    gate(p, &format!("if has a b; then raise stacked; elif has a; then raise gating; await go; fi\n{verdict}"));
    p.agent("is b && await gating; finish_story");
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("stacked");
    daemon
}

#[test]
fn a_branch_is_gated_on_top_of_those_ahead_and_lands_on_that_result() {
    let p = Project::new();
    let daemon = b_behind_a(&p, "");
    wait_until("b's gate is green", || p.records("green").len() == 1);
    p.assert_landed(&[]);
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.landed(), ["a", "b"]);
    assert_eq!(p.records("green").len(), 2);
    assert_each_landing_was_gated(&p);
}

#[test]
fn when_the_one_ahead_fails_those_behind_are_rebuilt_at_no_cost() {
    let p = Project::new();
    let daemon = b_behind_a(&p, "has a && exit 1");
    p.raise("go");
    daemon.wait().exits(1);
    p.assert_state("a", "failed");
    assert_eq!(p.files("main"), ["README.md", "b-S1.txt"]);
    assert!(!p.git_succeeds(&["merge-base", "--is-ancestor", "ralph-a", "main"]));
    assert_each_landing_was_gated(&p);
}

#[test]
fn when_the_one_ahead_is_cancelled_a_green_result_behind_it_is_void() {
    let p = Project::new();
    let daemon = b_behind_a(&p, "");
    wait_until("b's gate is green", || p.records("green").len() == 1);
    p.rename("a", "draft");
    daemon.wait();
    assert_eq!(p.files("main"), ["README.md", "b-S1.txt"]);
    assert_each_landing_was_gated(&p);
}

#[test]
fn a_conflict_with_one_ahead_that_then_fails_costs_nothing() {
    let p = Project::new();
    p.config("checks.fix_attempts = 0");
    gate(&p, "if has a; then raise gating; await go; exit 1; fi");
    p.agent("is b && await gating; echo $RALPH_SLUG > README.md; finish_story");
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start_with(&["--once"]);
    wait_until("b has passed its story", || p.state("b") == "running" && p.marks("b") == [true]);
    p.raise("go");
    daemon.wait().exits(1);
    assert_eq!(p.worked("b"), ["S1"]);
    assert_eq!(p.read("README.md"), "b\n");
}

#[test]
fn a_persons_commit_during_the_gate_means_another_gate() {
    let p = Project::new();
    gate(&p, "raise gating; await go");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("gating");
    let theirs = p.commit_file("theirs", "");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.rev("main^1"), theirs);
    assert_each_landing_was_gated(&p);
}

#[test]
fn a_commit_that_a_person_took_back_does_not_return() {
    let p = Project::new();
    p.prd("a", 1);
    p.agent("raise busy; await added; finish_story");
    gate(&p, "raise gating; await go");
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.commit_file("mistake", "");
    p.raise("added");
    p.await_flag("gating");
    p.git(&["reset", "-q", "--hard", "HEAD^"]);
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.files("main"), ["README.md", "a-S1.txt"]);
}

#[test]
fn setup_runs_again_when_the_merge_changed_its_inputs() {
    let p = Project::new();
    p.commit_file(".gitignore", "installed\n");
    p.commit_file("lock", "one\n");
    p.setup(&["lock"], "cp lock installed");
    p.check("always", "cmp lock installed");
    p.agent("raise busy; await go; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.commit_file("lock", "two\n");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.worked("a"), ["S1"]);
}

#[test]
fn a_branch_under_repair_does_not_hold_up_the_rest() {
    let p = Project::new();
    gate(&p, "test ! -e broken || exit 1");
    p.agent(
        "if is fix; then raise repairing; await go; rm broken; exit; fi
        if is a; then echo > broken; else await repairing; fi; finish_story",
    );
    p.prd("a", 1);
    p.prd("b", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_state("b", "archived");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.landed(), ["b", "a"]);
    assert_each_landing_was_gated(&p);
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Scenario {
    Good,
    Red,
    Repairable,
    /// Green alone, red beside another of its kind.
    Rival,
    Cancelled,
}

/// Each PRD's agent and gate wait for the test, which lets them go in a random order.
fn run_random_schedule(seed: u64) {
    let mut rng = SeededRng::new(seed);
    let p = Project::new();
    p.config(&format!("workers = 4\nchecks.fix_attempts = 1\nmerge.mode = '{}'", rng.pick(&["merge", "squash"])));
    gate(
        &p,
        "for file in p*-S1.txt; do [ -e $file ] && await gate-${file%-S1.txt}; done
        [ -z \"$(ls *.Red *.Repairable 2>/dev/null)\" ] && [ $(ls *.Rival 2>/dev/null | wc -l) -le 1 ] || exit 1",
    );
    p.agent(
        "if is fix; then rm -f $RALPH_SLUG.Repairable; exit; fi
        await agent-$RALPH_SLUG; echo > $RALPH_SLUG.$(jq -r .project \"$RALPH_PRD\"); finish_story",
    );
    let scenarios = [
        Scenario::Good,
        Scenario::Good,
        Scenario::Red,
        Scenario::Repairable,
        Scenario::Rival,
        Scenario::Rival,
        Scenario::Cancelled,
    ];
    let prds: Vec<_> = (0..7).map(|n| (format!("p{n}"), *rng.pick(&scenarios))).collect();
    let mut actions = vec![("commit", "x1"), ("commit", "x2")];
    for (slug, scenario) in &prds {
        p.prd_with(slug, 1, |prd| prd["project"] = json!(format!("{scenario:?}")));
        actions.extend([
            ("agent", slug.as_str()),
            (if *scenario == Scenario::Cancelled { "cancel" } else { "gate" }, slug),
        ]);
    }
    rng.shuffle(&mut actions);

    let daemon = p.start();
    for (action, name) in actions {
        match action {
            "commit" => commit_beside_the_daemon(&p, name),
            "cancel" => cancel_by_renaming(&p, name),
            _ => p.raise(&format!("{action}-{name}")),
        }
        rng.sleep_up_to_millis(150);
    }
    let settled = |slug: &str| ["archived", "failed", "draft"].contains(&p.state(slug).as_str());
    wait_until("every PRD has settled", || prds.iter().all(|(slug, _)| settled(slug)));
    daemon.stop();

    assert_each_landing_was_gated(&p);
    let landed = p.landed();
    let files = p.files("main");
    assert_eq!(landed.iter().collect::<BTreeSet<_>>().len(), landed.len(), "a PRD landed twice");
    for (slug, scenario) in &prds {
        let has_landed = landed.contains(slug);
        assert_eq!(p.state(slug) == "archived", has_landed, "{slug}");
        assert_eq!(files.contains(&format!("{slug}-S1.txt")), has_landed, "{slug}");
        assert!(
            *scenario == Scenario::Rival || has_landed == matches!(scenario, Scenario::Good | Scenario::Repairable),
            "{slug} {scenario:?}"
        );
    }
    let rivals = files.iter().filter(|name| name.ends_with(".Rival")).count();
    assert_eq!(rivals, usize::from(prds.iter().any(|(_, scenario)| *scenario == Scenario::Rival)));
    assert!(files.contains(&"x1".to_owned()) && files.contains(&"x2".to_owned()), "a person's commit was lost");
    assert_eq!(p.changes(), "");
}

/// Tries both names until one works, since the daemon may rename the file at any moment.
fn cancel_by_renaming(p: &Project, slug: &str) {
    let draft = p.ralph(&format!("prd-{slug}~draft.json"));
    let rename = |suffix: &str| std::fs::rename(p.ralph(&format!("prd-{slug}{suffix}.json")), &draft);
    wait_until("the PRD is withdrawn", || rename("").or_else(|_| rename("~running")).is_ok());
}

/// Tries again, as a person would, when git's locks are taken.
fn commit_beside_the_daemon(p: &Project, name: &str) {
    p.write(name, name);
    wait_until("git commits", || p.git_succeeds(&["add", name]) && p.git_succeeds(&["commit", "-m", name, "--", name]));
}

#[test]
fn the_invariant_holds_over_random_orders_failures_cancellations_and_commits() {
    for seed in seeds(4) {
        run_random_schedule(seed);
    }
}
