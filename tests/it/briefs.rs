//! What agents are told about their PRD, their sandbox and the work before them.

use crate::support::*;

#[test]
fn every_story_gets_what_the_document_says_beside_its_stories() {
    let stories = "### US-001: One\n- [ ] It works\n### US-002: Two\n- [ ] It works\n";
    let files = [
        ("prd-a.md", format!("# Export\n## Stories\n{stories}## Non-Goals\n- Never export card numbers\n")),
        ("prd-b.md", format!("# Export\n{stories}\n**Non-goals:**\n- Never export card numbers\n")),
        ("prd-c.json", json!({"nonGoals": ["Never export card numbers"], "userStories": stories_of_two()}).to_string()),
    ];
    let p = Project::new();
    files.iter().for_each(|(name, text)| p.drop_file(name, text));
    p.once().exits(0);
    for slug in ["a", "b", "c"] {
        assert_eq!(
            [1, 2].map(|call| p.prompt(slug, call).matches("Never export card numbers").count()),
            [1, 1],
            "{slug}"
        );
    }
}

fn stories_of_two() -> Value {
    stories(2)["userStories"].clone()
}

#[test]
fn a_retry_says_so_first_and_names_what_has_landed_meanwhile() {
    let p = Project::new();
    p.commit_file("notes.txt", "");
    p.git(&["commit", "--amend", "--message", "notes: start them"]);
    p.setup(&[], "true");
    p.check("fast", "! first check");
    p.agent("raise busy; await go; finish_story");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.commit_file("other.txt", "");
    p.git(&["commit", "--amend", "--message", "other: add it"]);
    p.raise("go");
    daemon.wait().exits(0);
    let (first, second) = (p.prompt("a", 1), p.prompt("a", 2));
    assert_mentions(&first, &["    notes: start them", "Setup has run already", "You are stopped after"]);
    assert!(!first.contains("another attempt") && !first.contains("has reached"));
    assert!(second.starts_with("This is another attempt at the story S1"), "{second}");
    assert_mentions(&second, &["since this branch was created", "- other: add it"]);
}

#[test]
fn conflict_markers_name_both_branches() {
    let p = Project::new();
    p.agent("if is resolve; then record markers \"$(grep '^[<>]' f)\"; echo both > f; commit; else echo ours > f; raise busy; await go; finish_story; fi");
    p.prd("a", 1);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("busy");
    p.commit_file("f", "theirs\n");
    p.raise("go");
    daemon.wait().exits(0);
    assert_eq!(p.records("markers"), ["<<<<<<< ralph-a (this branch)", ">>>>>>> main"]);
}

#[test]
fn a_reviewer_can_send_a_story_back_with_its_reasons() {
    let p = Project::new();
    p.config("loop.review_passes = 1");
    p.agent(
        "if ! is review; then finish_story; elif first review; then echo 'It is a stub.'; echo '<review>REJECT</review>'; \
         else echo '<review>OK</review>'; fi",
    );
    p.prd("a", 1);
    p.once().exits(0).says(&["rejected the work"]);
    let stages: Vec<String> = p.calls().into_iter().map(|call| call.stage).collect();
    assert_eq!(stages, ["implement", "review", "implement", "review"]);
    assert_mentions(&p.prompt("a", 3), &["A reviewer rejected the last attempt", "It is a stub."]);
}

#[test]
fn every_unattended_stage_offers_a_way_out() {
    let p = Project::new();
    p.prd("a", 1);
    for stage in ["implement", "fix", "resolve", "review", "audit"] {
        p.run(&["prompt", "--stage", stage, "a"]).exits(0).says(&["RALPH_BLOCKED"]);
    }
}
