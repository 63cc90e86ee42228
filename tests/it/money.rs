//! Limits on spending.

use crate::support::*;

/// Each run finishes a story for a dollar, and records the budget that it was given.
const DOLLAR_A_STORY: &str = r#"while [ $# -gt 0 ]; do [ "$1" = --max-budget-usd ] && record budgets "$2"; shift; done
    finish_story; result 1"#;

fn budgets(p: &Project) -> Vec<f64> {
    p.records("budgets").iter().map(|amount| amount.parse().unwrap()).collect()
}

#[test]
fn the_cap_per_prd_holds_across_a_crash_and_a_retry_renews_it() {
    let p = Project::new();
    p.config("limits.usd_per_prd = 3.0");
    p.claude(DOLLAR_A_STORY);
    p.prd("a", 5);
    p.crash_at("marks-saved:2");
    p.once().exits(1);
    assert_eq!(budgets(&p), [3.0, 2.0, 1.0]);
    assert_mentions(&p.failure("a"), &["usd_per_prd"]);
    assert_eq!(p.status_of("a")["cost_usd"], 3.0);

    p.rename("a", "ready");
    p.once().exits(0);
    assert_eq!(p.status_of("a")["cost_usd"], 5.0);
}

#[test]
fn a_cost_reported_just_before_a_crash_is_counted() {
    let p = Project::new();
    p.claude(DOLLAR_A_STORY);
    p.prd("a", 2);
    p.crash_at("agent-ended");
    p.once().exits(0);
    assert_eq!(p.status_of("a")["cost_usd"], 2.0);
}

#[test]
fn the_cap_per_day_holds_across_restarts_and_fails_nothing() {
    let p = Project::new();
    p.config("workers = 1\nlimits.usd_per_day = 2.0");
    p.claude(DOLLAR_A_STORY);
    for slug in ["a", "b", "c"] {
        p.prd(slug, 1);
    }
    p.once().exits(1).says(&["usd_per_day"]);
    p.once().exits(1);
    assert_eq!(budgets(&p), [2.0, 1.0]);
    p.assert_landed(&["a", "b"]);
    let _daemon = p.start();
    assert_mentions(&p.await_reason("c"), &["usd_per_day"]);
}

#[test]
fn parallel_slots_cannot_each_spend_the_whole_day() {
    let p = Project::new();
    p.config("workers = 3\nlimits.usd_per_day = 3.0");
    p.claude(
        r#"while [ "$1" != --max-budget-usd ]; do shift; done; record budgets $2; sleep 0.5; finish_story; result $2"#,
    );
    for slug in ["a", "b", "c"] {
        p.prd(slug, 9);
    }
    p.once().exits(1);
    let spent: f64 = budgets(&p).iter().sum();
    assert!(spent > 0.0 && spent <= 3.001, "{:?}", budgets(&p));
    assert_eq!(["a", "b", "c"].map(|slug| p.state(slug)), ["ready"; 3]);
}

#[test]
fn a_cost_that_is_not_reported_is_unknown_and_never_zero() {
    let p = Project::new();
    p.prd("a", 1);
    p.once().exits(0).says(&["unknown"]);
    assert_eq!(p.status_of("a")["cost_usd"], Value::Null);
    assert!(!p.log().contains("$0") && !p.run(&["status", "--all"]).exits(0).stdout.contains("$0"));
}
