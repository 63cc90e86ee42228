//! The titles here are those that the first release read.

use super::*;

#[track_caller]
fn assert_kept(text: &str, titles: &str) {
    let changed =
        String::from_utf8(Prd::with_v1_reading("p.md", text.as_bytes()).expect("the readings differ")).unwrap();
    assert_eq!(changed.replace("\n\n<!-- ralphd: reader v1 -->", ""), text);
    let prd = read("md", &changed);
    let found = prd.stories.iter().map(|story| format!("{}{}", if story.passes { "+" } else { "" }, story.title));
    assert_eq!(found.collect::<Vec<_>>().join(", "), titles);
    prd.with_marks(&open_ids(&prd)).unwrap();
    assert_eq!(Prd::with_v1_reading("p.md", changed.as_bytes()), None);
}

#[test]
fn a_file_that_is_read_differently_today_can_keep_its_stories() {
    assert_kept("# X\n## Task 1: a\n## Task 2: b\n## Success criteria\n- [x] c\n- [ ] d\n", "+c, d");
    assert_kept("---\ntodos:\n  - content: a\n    status: pending\n---\n- [x] b\n- [ ] c\n", "+b, c");
    assert_kept("- [x] 3.0 a\n- [x] 3.1 b\n- [ ] 4.0 c\n- [ ] 4.1 d", "+a, c");
    assert_kept("```markdown\n- [x] a\n- ⬜ b\n- ⬜ c\n- ⬜ d\n- [ ] e\n```\n", "+a, e");
    assert_kept("# X\n## Phase 1: x\n## Phase 2: y\n## Next steps\n- a **[COMPLETE]**\n- b\n", "+a, b");
}

#[test]
fn only_the_marks_of_the_first_release_count() {
    assert_kept("# X\n## Tasks\n### API\n- a **[COMPLETE]**\n### Changelog\n- b\n", "+a, b");
    assert_kept("- [x] a\n- [ ] b - SKIPPED\n", "+a, b - SKIPPED");
    assert_kept("### Task 1: a (done)\n### Task 2: Set it to DONE\n", "+a, Set it to DONE");
    assert_kept("# X\n- [ ] a\n## Todo format\n- [x] b\n", "a, +b");
    assert_kept("# X\n## Notes\n### Completed\n- a\n## Todo\n- b\n", "+a, b");
}

#[test]
fn other_files_are_left_alone() {
    assert_eq!(Prd::with_v1_reading("p.md", b"- [x] a\n- [ ] b\n"), None);
    assert_eq!(Prd::with_v1_reading("p.md", b"Add a login.\n"), None);
    assert_eq!(Prd::with_v1_reading("p.json", br#"[{"title": "a", "passes": false}]"#), None);
}

#[test]
fn the_line_does_not_count_in_a_code_block() {
    let line = "<!-- ralphd: reader v1 -->";
    assert_eq!(read("md", &format!("- [ ] a\n\n```\n{line}\n```\n")).reader, "general");
    assert_eq!(read("md", &format!("- [ ] a\n\n```\nA fence without an end\n\n{line}\n")).reader, "v1");
}
