//! What the owner is told about a PRD's work, and what its agents are told of the owner's answers.

use crate::support::*;

#[test]
fn summaries_caveats_and_doubts_reach_the_owner_with_the_gravest_first() {
    let p = Project::new();
    p.config("loop.review_passes = 1");
    p.check("fast", "true");
    p.agent(
        r#"if is review; then is S2 && account 'Looks fine.' 'Slow for long lists.'; echo '<review>OK</review>'
        else account "Adds $RALPH_STORY." 'Not tried on a Mac.'; finish_story; fi"#,
    );
    p.prd("a", 2);
    p.once().exits(0);
    assert_mentions(&p.prompt("a", 1), &["\"summary\"", "\"caveats\""]);
    let summary = p.summary("a");
    assert_eq!(summary["summary"], "S1: Adds S1.\nS2: Adds S2.");
    assert_eq!(summary["caveats"], json!(["S1: Not tried on a Mac.", "S2: Not tried on a Mac."]));
    assert_eq!(summary["doubts"], json!(["S2: Slow for long lists."]));
    assert_eq!(summary["files"][0], json!({"path": "a-S1.txt", "lines": [1, 0]}));
    for command in [&["show", "a"][..], &["report"], &["report", "--html", "-"]] {
        let text = p.run(command).exits(0).says(&["a-S2.txt", "fast.sh"]).stdout;
        let places = ["Slow for long", "Not tried", "Adds S1"].map(|words| text.find(words).unwrap());
        assert!(places.is_sorted(), "{text}");
    }
    let shown = p.run(&["show", "a"]).stdout;
    assert_eq!(["implement  S", "review     S"].map(|label| shown.matches(label).count()), [2, 2], "{shown}");
}

#[test]
fn a_report_that_cannot_be_read_costs_nothing() {
    let p = Project::new();
    p.agent(r#"is S1 && echo 'I did it.' > "$RALPH_REPORT"; is S2 && echo '{"caveats": "One.", "summary": 7}' > "$RALPH_REPORT"; finish_story"#);
    p.prd("a", 2);
    p.once().exits(0);
    assert_eq!((p.calls().len(), &p.summary("a")["caveats"]), (2, &json!(["S2: One."])));
}

#[test]
fn diff_shows_a_prds_own_change_in_every_state() {
    for mode in ["merge", "squash", "branch"] {
        let p = Project::new();
        p.config(&format!("merge.mode = '{mode}'\nmerge.approval = 'always'"));
        p.prd("a", 1);
        p.run(&["diff", "a"]).exits(0).says(&["no change"]);
        p.once().exits(1);
        p.commit_file("later.txt", "The owner's work.\n");
        let held = p.run(&["diff", "a"]).exits(0).says(&["+++ b/a-S1.txt", "+a S1"]).stdout;
        assert!(!held.contains("later.txt"));
        p.run(&["approve", "a"]).exits(0);
        p.once().exits(0);
        if mode == "branch" {
            p.git(&["merge", "-q", "--no-edit", "ralph-a"]);
        }
        assert_eq!(p.run(&["diff", "a"]).exits(0).stdout, held, "{mode}");
    }
}

#[test]
fn the_reports_diffs_are_capped_and_hold_no_secret() {
    let p = Project::new();
    p.claude("seq 200000 > a-long.txt; echo \"$ANTHROPIC_API_KEY\" > key.txt; printf 'x\\033[2J\\n' > odd.txt; finish_story; result 0");
    p.prd("a", 1);
    p.once().exits(1);
    let page = p.run(&["report", "--html", "-"]).exits(0).says(&["is not shown", "a S1", r"x\u{1b}[2J"]).stdout;
    assert!(page.len() < 200_000 && !page.contains("dummy-key"), "{}", page.len());
}

#[test]
fn a_question_is_shown_and_its_answer_reaches_every_later_agent() {
    let p = Project::new();
    p.set("notify.command", format!("cat >> {}/told", p.shared.display()));
    p.agent(
        r#"case $CALL in
        1) printf 'Two ways are open.\nKeep the old cookie?\nRALPH_BLOCKED\n';;
        2) echo 'RALPH_BLOCKED: For how long?';;
        *) finish_story;;
        esac"#,
    );
    p.prd("a", 2);
    p.run(&["answer", "a", "Yes"]).exits(2).says(&["a is not waiting for an answer"]);
    p.once().exits(1);
    assert_eq!(p.status_of("a")["question"], "Two ways are open.\nKeep the old cookie?");
    p.run(&["status"]).says(&["Keep the old cookie?", "ralphd answer a"]);
    assert_mentions(&p.records("told").concat(), &["Keep the old cookie?"]);
    p.run(&["answer", "a", " "]).exits(2).says(&["empty"]);
    p.run(&["answer", "a", "Yes,", "keep", "it."]).exits(0);
    p.once().exits(1);
    p.run(&["retry", "a", "--note", "One week."]).exits(0);
    p.once().exits(0);
    for call in [3, 4] {
        let prompt = p.prompt("a", call);
        let places =
            ["old cookie?", "Yes, keep it.", "For how long?", "One week."].map(|words| prompt.find(words).unwrap());
        assert!(places.is_sorted() && prompt.matches("One week.").count() == 1, "{prompt}");
    }
    assert_eq!(
        p.summary("a")["notes"][1],
        json!({"question": "For how long?", "text": "One week.", "is_rejection": false})
    );
}
