//! `dependsOn` between PRDs.

use crate::support::*;

fn prd_after(p: &Project, slug: &str, prerequisite: &str) {
    p.prd_with(slug, 1, |prd| prd["dependsOn"] = json!([prerequisite]));
}

#[test]
fn a_prd_starts_from_a_target_that_holds_its_prerequisites() {
    let p = Project::new();
    let base = "2026-03-04-120000-base";
    p.agent(&format!("is {base} || test -e {base}-S2.txt || exit 1; finish_story"));
    p.prd(base, 2);
    prd_after(&p, "1-by-objective", "base");
    prd_after(&p, "2-by-slug", base);
    p.run(&["--once", "--workers=3"]).exits(0);
    assert_eq!(p.calls().len(), 4);
    prd_after(&p, "3-after-the-archive", "base");
    p.once().exits(0);
    assert_eq!(p.landed().len(), 4);
}

#[test]
fn unknown_names_cycles_and_failed_prerequisites_are_reported_and_do_not_hang() {
    let p = Project::new();
    p.agent("! is doomed && finish_story");
    p.prd("doomed", 1);
    p.prd("free", 1);
    let waiting = [("a", "nobody"), ("hen", "egg"), ("egg", "hen"), ("selfish", "selfish"), ("b", "doomed")];
    for (slug, prerequisite) in waiting {
        prd_after(&p, slug, prerequisite);
    }
    p.once().exits(1).says(&["nobody", "cycle"]);
    let _daemon = p.start();
    for (slug, prerequisite) in waiting {
        assert_mentions(&p.await_reason(slug), &[prerequisite]);
        assert_eq!(p.worked(slug).len(), 0);
    }
    p.assert_landed(&["free"]);
}

#[test]
fn a_prd_waits_for_a_prerequisite_that_arrives_later() {
    let p = Project::new();
    prd_after(&p, "a", "z");
    let _daemon = p.start();
    p.await_reason("a");
    p.prd("z", 1);
    p.await_state("a", "archived");
    assert_eq!(p.landed(), ["z", "a"]);
}

#[test]
fn a_delivered_prerequisite_counts_only_once_it_is_in_the_target() {
    let p = Project::new();
    p.config("merge.mode = 'branch'");
    p.prd("a", 1);
    prd_after(&p, "b", "a");
    p.once().exits(1);
    assert_eq!([p.state("a"), p.state("b")], ["archived", "ready"]);
    p.sh("git merge -q ralph-a; git branch -qd ralph-a");
    p.once().exits(0);
    assert!(p.show("ralph-b", "a-S1.txt").is_some());
}

#[test]
fn a_prerequisite_that_was_taken_off_the_target_does_not_count() {
    let p = Project::new();
    p.prd("a", 1);
    p.once().exits(0);
    p.git(&["reset", "-q", "--hard", "HEAD^"]);
    prd_after(&p, "b", "a");
    p.once().exits(1);
    assert_eq!(p.worked("b").len(), 0);
}

#[test]
fn status_still_says_why_a_prd_waited_once_the_daemon_has_ended() {
    let p = Project::new();
    prd_after(&p, "a", "nobody");
    p.once().exits(1);
    assert_mentions(p.status_of("a")["reason"].as_str().unwrap_or_default(), &["nobody"]);
}
