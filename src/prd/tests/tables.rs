use super::*;

fn plan(header: &str, rows: &[&str]) -> String {
    let rule = "|---".repeat(header.matches('|').count() - 1);
    format!("# Shop\n\n## Tasks\n\n{header}\n{rule}|\n{}\n", rows.join("\n"))
}

#[test]
fn a_row_is_a_story_and_its_status_keeps_its_style() {
    let rows = [
        "| 1 | a | completed |",
        "| 2 | b | «pending|done» |",
        "| 3 | c | «⏳ In Progress|✅ Done» (since Monday) |",
        "| 4 | d | `[« |x»]` |",
        "| 5 | e | «⬜|✅» |",
        "| 6 | f |«|✅» |",
        "| 7 | g |«|✅»|",
        "| 8 | h | ✅ |",
    ];
    let prd = assert_shape("md", &plan("| # | Task | Status |", &rows), "+a, b, c, d, e, f, g, +h");
    assert_eq!(prd.warnings, [""; 0]);
}

#[test]
fn the_other_cells_describe_the_story_and_name_its_prerequisites() {
    let rows = [
        "| T1 | Pay \\| refund | T2 | «TODO|DONE» |",
        "| T2 | Sign in | - | «TODO|DONE» |",
        "| T3 | c | | Cancelled |",
    ];
    let prd =
        assert_shape("md", &plan("| Task | Description | Depends on | Status |", &rows), "Pay \\| refund, Sign in");
    assert_eq!(prd.next_story().unwrap().title, "Sign in");
    assert!(prd.stories[0].description.starts_with("Task: T1\nDepends on: T2"), "{}", prd.stories[0].description);
    assert!(prd.warnings[0].contains("left out"), "{:?}", prd.warnings);
}

#[test]
fn a_table_without_a_status_gets_the_mark_in_its_titles() {
    let rows = ["| a«| **[COMPLETE]**» | 2 h |", "| b«| **[COMPLETE]**» | 1 h |"];
    assert_shape("md", &plan("| Task | Estimate |", &rows), "a, b");
}

#[test]
fn an_unknown_status_counts_as_open_with_a_warning() {
    let prd =
        assert_shape("md", &plan("| Task | Status |", &["| a | done |", "| b | covered«| **[COMPLETE]**» |"]), "+a, b");
    assert!(prd.is_guess && prd.warnings[0].contains("`covered` could mean"), "{:?}", prd.warnings);
}

#[test]
fn a_row_that_lacks_its_status_is_open() {
    assert_shape("md", &plan("| Task | Status |", &["| a | done |", "| b«| **[COMPLETE]**» |"]), "+a, b");
}

#[test]
fn other_tables_hold_no_stories() {
    let parts = "| Part | Status |\n|---|---|\n| API | stable |\n| UI | beta |\n";
    assert_shape("md", &format!("# X\n{parts}\n## Tasks\n- [« |x»] a\n"), "a");
    let summary = plan("| Task | Status |", &["| a | open |", "| b | open |"]);
    assert_shape("md", &format!("{summary}\n### Task 1: a\n- [« |x»] c\n### Task 2: b\n- [« |x»] d\n"), "a, b");
}

#[test]
fn a_status_is_done_only_if_all_of_it_says_so() {
    for status in [
        "50% done",
        "On track",
        "❌ Done",
        "Done?",
        "Complete: no",
        "Не done",
        "✅ Done except tests",
        "N/A",
        "No tests yet",
    ] {
        let row = format!("| b | {status}«| **[COMPLETE]**» |");
        assert!(assert_shape("md", &plan("| Task | Status |", &["| a | done |", &row]), "+a, b").is_guess, "{status}");
    }
    let done = ["| a | **Done** (May) |", "| b | ✅ 已完成 |", "| c | done 2026-01-02 |", "| d | ⏭️ Skipped - later |"];
    assert_shape("md", &plan("| Task | Progress |", &done), "+a, +b, +c");
    let open =
        ["| a | In progress (partially tested)«| **[COMPLETE]**» |", "| b | «👩‍💻|✅» |", "| c | «in-progress|done» |"];
    assert_shape("md", &plan("| Task | Status |", &open), "a, b, c");
}

#[test]
fn every_task_is_a_story_and_no_other_row_is() {
    let rows = [
        "| **Backend** | | |",
        "| i18n | Bob | done |",
        "| 支持OAuth2 | Al | «todo|done» |",
        "| S3 | Al | done |",
        "That is all.",
    ];
    assert_shape("md", &plan("| Task | Owner | Status |", &rows), "+i18n, 支持OAuth2, +S3");
    let rows = [
        "| US-1 | [x] a | low |",
        "| US-2 | [« |x»] b | low |",
        "| US-3 | ✅ c | low |",
        "| US-4 | d«| **[COMPLETE]**» | high |",
    ];
    let prd = assert_shape("md", &plan("| ID | Task | Priority |", &rows), "+a, b, +c, d");
    assert_eq!(open_ids(&prd), ["US-4", "US-2"]);
}

#[test]
fn rows_that_are_set_aside_make_the_reading_a_guess() {
    let done = plan("| Task | Status |", &["| a | done |", "| b | done |"]);
    for rest in [
        "\n| c | |\n",
        "\n| c | |\n| Add `--all` | |\n",
        "## Todo\n| Task | Owner |\n|---|---|\n| c | Al |\n",
        "## Other\n| Fault | State |\n|-|-|\n| c | Open |\n",
        "\n```\n- [ ] c\n",
    ] {
        assert!(assert_shape("md", &format!("{done}{rest}"), "+a, +b").is_guess, "{rest}");
    }
    let related =
        "# Export\nBuild an export.\n## Related\n| Ticket | Status |\n|---|---|\n| a | Done |\n| b | Done |\n";
    assert!(read("md", related).is_guess);
}

#[test]
fn rows_with_an_id_and_a_status_are_the_stories_of_a_backlog() {
    let table = "## Sync\n| ID | Status | Title |\n|-|-|-|\n| B-1 | done | a |\n| B-2 | «ready|done» | b |\n";
    assert_shape("md", &format!("# Backlog\n{table}"), "+a, b");
}

#[test]
fn a_last_row_that_sums_up_is_no_story() {
    let own = "«| **[COMPLETE]**»";
    assert_shape(
        "md",
        &format!("| Task | Hours |\n|-|-|\n| a{own} | 1 |\n| b{own} | 2 |\n| **Total** | 3 |\n"),
        "a, b",
    );
}

#[test]
fn tables_with_different_columns_are_a_guess() {
    let own = "«| **[COMPLETE]**»";
    let text = format!("| Idea | Task |\n|-|-|\n| 1 | a{own} |\n\n| Order | Task |\n|-|-|\n| 1 | b{own} |\n");
    assert!(assert_shape("md", &text, "a, b").is_guess);
}

#[test]
fn a_task_may_be_called_total() {
    let text = "## Tasks\n| ID | Task | Status |\n|-|-|-|\n| 1 | a | Done |\n| 2 | Total | «Open|Done» |\n";
    assert!(!assert_shape("md", text, "+a, Total").is_guess);
}
