use super::*;

#[test]
fn a_checklist_has_its_outermost_boxes_as_stories() {
    for (sample, titles) in [
        ("- [« |x»] a\n* [X] b\n1. [«-|x»] c\n+ [«|x»] d\n- [link](x)\n- [x](y)", "a, +b, c, d"),
        ("- [« |x»] a\nruns on\n\t- [« |x»] sub\n\n  - [x] sub\n - [x] b\n", "a, +b"),
        ("- Group\n  - [« |x»] a\n  - [« |x»] b\n", "a, b"),
        ("- [« |x»] 1. a\n- [« |x»] 1.1 sub\n  - detail\n- [x] 2. b\n", "a, +b"),
        ("- [« |x»] 3.0 a\n- [« |x»] 3.1 b\n- [x] 3.10 c\n", "a, b, +c"),
        (" - [« |x»] 1.0 a\n  - [« |x»] 1.1 sub\n", "a"),
        ("[« |x»] a\n[x] b\n---\n", "a, +b"),
        ("\x1b[32m- [« |x»] a\x1b[0m\n", "a"),
        ("## Phase 1: x\n- [« |x»] **#1** a\n## Phase 2 ✅\n- [x] T002 b\n### UTF-8 input\n- [x] c\n", "a, +b, +c"),
        ("```markdown\n# Plan\n- [« |x»] a\n```\n", "a"),
        ("---\n- [« |x»] a: b\n---\n", "a: b"),
        ("# Example tasks\n## Email templates\n- [« |x»] a\n## Key tasks\n- [x] done\n", "a, +done"),
    ] {
        assert_shape("md", sample, titles);
    }
}

#[test]
fn boxes_in_code_legends_and_templates_are_not_tasks() {
    for non_task in [
        "```\n- [ ] code\n```",
        "Text\n\n    - [ ] code",
        "<!--\n- [ ] comment\n\n- [ ] more\n-->",
        "> - [ ] quoted",
        "Write `- [ ] task`.",
        "## Status legend\n- [ ] waiting for us\n- [x] all good",
        "**Legend:**\n\n- [ ] waiting for us\n- [x] all good",
        "- [ ] Not started\n- [~] In progress\n- [x] Done",
        "## Task template\n### US-000: Title\n- [ ] criterion",
        "### US-XXX: Title\n- [ ] criterion",
        "- [ ] <describe the task>\n- [ ]",
        "## Out of scope\n- [ ] later",
    ] {
        assert_shape("md", &format!("# Plan\n\n{non_task}\n\n## Work\n- [« |x»] a\n- [x] b\n"), "a, +b");
    }
    assert_eq!(read("md", "- [ ] a\n## A\n## Example\n- [ ] b").warnings.len(), 1);
}

#[test]
fn a_heading_can_be_a_story() {
    for (sample, titles) in [
        (
            "# X-1: t\n### US-1: a\n- [x] c\n- [« |x»] d\n### US-2 - b\n- [x] c\n### FR-1: no\n## Done when\n- [ ] e\n",
            "a, +b",
        ),
        ("## Task 1: a\n- [« |x»] c\n## Task 2: b«| **[COMPLETE]**»\nprose\n## Bugs\n- [« |x»] c\n", "a, b, c"),
        ("##\u{a0}Task\u{a0}1:\u{a0}a ✅\n-\u{a0}[«\u{a0}|x»] c\n## b\nAcceptance criteria:\n- [x] c\n", "a, +b"),
        ("## 1. a [DONE - 2026-01-02]\n## 2. Architecture\nTask: x\nStatus: «⬜|✅»\n", "+a, Architecture"),
        ("## [« |x»] a\ntext\n## [x] b\n", "a, +b"),
        ("## Story 1: a\n**Status:** «Not started|Done» (x)\n## Story 2: b\n- Status: ✅ Complete\n", "a, +b"),
        ("## a\nAcceptance criteria:\n- [« |x»] c\n## b\n### Acceptance Criteria\n- [x] c\n", "a, +b"),
        ("## 1. a\n- **Task:** x **[COMPLETE]**\n## 2. b\n- **Task:** y«| **[COMPLETE]**»\n  - z [DONE]\n", "+a, b"),
        ("## 1. Overview\n## 2. a [«TODO|COMPLETE»]\n## 3. b ✅\n## 4. c - Done\n## 5. ~~d~~\n", "a, +b, +c, +d"),
        (
            "# Implementation plan\n## Step 1: Add is(done)«| **[COMPLETE]**» ##\nText\nMore\nMore\n## Notes\n",
            "Add is(done)",
        ),
        ("Sure:\n```json\n[{\"title\": \"a\", \"passes\": «false|true»}]\n```\n", "a"),
    ] {
        assert_shape("md", sample, titles);
    }
}

#[test]
fn what_cannot_be_read_is_refused() {
    assert_refused("md", "# Product\n## Users\n", "describe the work");
    assert_refused("md", "## US-1: a\n## US-1: b\n", "p.md:2:1: duplicate story id");
    assert_refused("md", "## US-1: a\nStatus: archived\n", "could mean done or open");
    assert_refused("md", "---\nmodel: [\n---\n- [ ] a\n", "invalid YAML");
}

#[test]
fn fields_front_matter_and_prose_are_read() {
    let prd = read(
        "md",
        "---\nqualityChecks: make test\ndependsOn: [base]\n---\n# Shop\n\nSell\nthings.\n\n\
         ### US-1: Pay\n**Priority:** P0\n**Depends on:** Task 3 and US-2 (cart), the core\n**Model:** Order\n\
         #### Acceptance criteria\n- Cards work\n\
         ### US-2: Cart\nmodel: opus\n- [ ] Adds\n### Task 3: List\nPriority: low\n- [ ] Shows\n## Limits\nNo cookies.",
    );
    assert_eq!((prd.project.as_deref(), prd.description.as_str()), (Some("Shop"), "Sell things."));
    assert_eq!((prd.quality_checks.as_deref(), &prd.depends_on[..]), (Some("make test"), &["base".to_owned()][..]));
    assert_eq!(prd.order().iter().map(|story| story.title.as_str()).collect::<Vec<_>>(), ["List", "Cart", "Pay"]);
    assert_eq!(prd.stories[0].acceptance_criteria, ["Cards work"]);
    assert_eq!((prd.stories[0].model.as_deref(), prd.stories[1].model.as_deref()), (None, Some("opus")));
    assert!(String::from_utf8(prd.agent_copy()).unwrap().contains("No cookies."));
}

#[test]
fn stories_are_found_under_looser_labels() {
    for (sample, titles) in [
        ("## P0-1: a\n- [« |x»] c\n- [« |x»] d\n## P1-1: b\n- [x] c\n", "a, +b"),
        ("## Task 1—a\n- [« |x»] c\n## Task B: b\n- [x] c\n", "a, +b"),
        ("- [x] T013 a\n- [« |x»] T013a b\n", "+a, b"),
        ("# Shop\n**US-1: a**\n- [« |x»] c\n- [x] d\n\n**US-2:** b\n- [x] c\n", "a, +b"),
        ("## Phase 1\n### Task 1: a\n- [x] c\n### Task 2: b\n- [x] c\n## Phase 2\n- [« |x»] c\n", "+a, +b, c"),
        ("## Stage 1: a\nStatus: Complete\n## Stage 2: b\nStatus: «Not yet started|Done»\n## Testing\nText\n", "+a, b"),
        ("# Plan\n## Completed\n### 1. a\n## Remaining\n### 2. b«| **[COMPLETE]**»\n", "+a, b"),
        ("## Task 1: a — DONE (in May)\n## Task 2: Show a ✓ on rows«| **[COMPLETE]**»\n", "+a, Show a on rows"),
    ] {
        assert_shape("md", sample, titles);
    }
}

#[test]
fn a_plan_can_be_a_plain_list() {
    let plan = "# Plan\n## Overview\n- no task\n## Remaining tasks\n### Soon\n1. **a**«| **[COMPLETE]**»\n   - detail\n\
                2. b (done)\n### Later\n- None\n## Completed\n- c\n## Notes\n- no task\n";
    assert_shape("md", plan, "a, +b, +c");
}

#[test]
fn a_cancelled_story_is_left_out_and_not_marked() {
    assert_shape(
        "md",
        "- [ ] ~~a~~ (no need)\n- [« |x»] ~~b~~ c\n- [ ] [SKIPPED] d\n- [ ] f - SKIPPED\n- [x] ~~e~~\n",
        "b c, +e",
    );
    let headings = "## US-1: a\nStatus: Won't do\n- [ ] c\n## US-2: b (cancelled)\n- [ ] c\n\
                    ## US-3: List (cancelled) orders\nDepends on: US-1\n- [« |x»] c\n";
    assert_shape("md", headings, "List (cancelled) orders");
}

#[test]
fn open_boxes_that_are_not_read_get_a_warning() {
    for (text, words) in [
        ("## Next\n    - [ ] b", "indented as code"),
        ("\n```sh\nmake\n## Next\n- [ ] b", "never closed"),
        ("\n| Part | Done |\n|---|---|\n| b | [ ] |\n| c | [ ] |", "kind of box"),
        ("- **[ ]** b", "kind of box"),
        ("- ☐ b", "kind of box"),
        ("  - [ ] b", "is marked as done"),
    ] {
        let warnings = read("md", &format!("- [x] a\n{text}\n")).warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(words)), "{warnings:?} for:\n{text}");
    }
    assert_eq!(read("md", "- [x] a\n\n```\n- [ ] b\n```\n").warnings, [""; 0]);
}
