use super::*;
use crate::prd::{ItemKind, PROSE, Role};

#[track_caller]
fn assert_sure(sample: &str, titles: &str) {
    let prd = assert_shape("md", sample, titles);
    assert_eq!((prd.reader, prd.warnings), ("general", Vec::new()), "in:\n{sample}");
}

#[track_caller]
fn assert_guess(sample: &str, titles: &str, words: &str) {
    let prd = assert_shape("md", sample, titles);
    assert!(prd.is_guess && prd.warnings[0].contains(words), "{:?} for:\n{sample}", prd.warnings);
}

#[test]
fn criteria_questions_manual_steps_and_future_work_are_no_stories() {
    for heading in
        ["Success criteria", "Open questions", "Definition of done", "Future work", "Keys (manual)", "验收标准"]
    {
        assert_sure(&format!("# X\n## Tasks\n- [« |x»] a\n## {heading}\n- [ ] b\n"), "a");
    }
    assert_sure("# X\n- [« |x»] a\n## Avoimet asiat\n- [ ] Kuka maksaa?\n", "a");
    assert_sure("## Task 1: a\n- [« |x»] c\n### Manual verification\n- [ ] Look at it\n", "a");
}

#[test]
fn boxes_under_the_same_last_subheading_are_criteria_in_any_language() {
    let phase = |number, title| {
        format!("## Fase {number}: {title}\n### Työ\nTeksti\n### Valmis kun\n- [« |x»] c\n- [« |x»] d\n")
    };
    let prd = assert_shape("md", &(phase(1, "a") + &phase(2, "b")), "Fase 1: a, Fase 2: b");
    assert_eq!((prd.stories[0].acceptance_criteria.len(), prd.is_guess), (2, false));
}

#[test]
fn headings_are_the_stories_when_the_only_boxes_are_around_them() {
    let tasks = "### Task 1: a«| **[COMPLETE]**»\nText\n### Task 2: b«| **[COMPLETE]**»\nText\n";
    assert_sure(&format!("# Plan\n## Prerequisites\n- [x] c\n{tasks}## Success Criteria\n- [ ] d\n"), "a, b");
    assert_sure("## PR-1: x\n### Task 1.1: a\n- [« |x»] c\n### Task 1.2: b\n- [x] c\n", "a, +b");
    assert_sure("# Plan\n## Task 1: a\nStatus: done\n\n##Task 2: b\nStatus: «pending|done»\n", "+a, b");
    let components = "## Components\n### 1. x\n### 2. y\n## Steps\n";
    assert_sure(&format!("# Plan\n{components}### Phase 1: a«| **[COMPLETE]**»\n### Phase 2: b ✅\n"), "a, +b");
    assert_sure("# App\n### Session 1 — a ✅\n### Session 2 — b«| **[COMPLETE]**»\n", "+Session 1 — a, Session 2 — b");
}

#[test]
fn a_fence_inside_a_fence_hides_no_task() {
    let quoted = "```markdown\nRun:\n```sh\nmake\n```\n### Task 9: x\n```\n";
    assert_sure(&format!("### Task 1: a\n- [x] c\n{quoted}### Task 2: b\n- [« |x»] c\n```sh\nls\n```\n"), "+a, b");
}

#[test]
fn a_log_that_repeats_the_tasks_is_not_counted_again() {
    assert_guess("## Tasks\n- [x] Add login\n- [« |x»] b\n## Completed\n- [x] Add login\n", "+Add login, b", "line 5");
}

#[test]
fn a_reading_with_a_rival_is_a_guess_that_names_the_lines() {
    assert_guess(
        "## Task 1: a\n- [x] c\n- [x] c\n## Muuta\n- [ ] d\n- [ ] e\n",
        "+a",
        "the boxes on lines 5 to 6 are set aside",
    );
    assert_guess("## Phase 1: x\n- [x] a\n## Phase 2: y\nText\n", "+a", "the heading on line 3 is set aside");
    assert_guess("- [x] a\n## Testing\n- [« |x»] b\n", "+a, b", "under a heading `Notes`");
    assert_guess("# Plan\n## Task 1: a DONE\n## Task 2: b ✅\n", "+a DONE, +b", "ends in `DONE`");
    assert_guess("## US-1: a«| **[COMPLETE]**»\nStatus: Complete except for tests\n", "a", "counts as open");
    let items = "# TODO\n## Remaining work\n### Soon\n#### a«| **[COMPLETE]**»\nText\n#### b«| **[COMPLETE]**»\nText\n";
    assert_guess(items, "a, b", "nothing marks");
    assert_guess(
        "# Sort\n## Implementation order\n1. a«| **[COMPLETE]**»\n2. Testing«| **[COMPLETE]**»\n",
        "a, Testing",
        "`[ ]`",
    );
}

#[test]
fn a_box_that_lacks_the_signs_of_the_other_tasks_is_a_guess() {
    assert_guess(
        "## High priority\n- [x] a\n## Vaatimukset\n- [« |x»] b\n",
        "+a, b",
        "the box on line 4 is read as work",
    );
    assert_guess("- [x] 1. a\n- [x] 2. b\n## Vaatimukset\n- [« |x»] c\n", "+a, +b, c", "line 4");
}

#[test]
fn a_bare_checkpoint_holds_the_criteria_of_its_phase() {
    let phase = |n, title| format!("## Phase {n}: x\n- [« |x»] {n}.1 {title}\n### Checkpoint {n}\n- [ ] It runs\n");
    assert_sure(&(phase(1, "a") + &phase(2, "b")), "a, b");
}

#[test]
fn future_work_beside_nothing_but_a_log_is_the_plan() {
    for log in ["Completed milestones", "Recent changes"] {
        assert_guess(&format!("## {log}\n- [x] a\n## Future roadmap\n- [« |x»] b\n"), "+a, b", "line 4");
    }
}

#[test]
fn steps_that_have_the_marks_are_the_stories_and_not_their_phases() {
    let own = "«| **[COMPLETE]**»";
    assert_sure(&format!("## Phase 1: x\n### ✅ 1. a\n### 2. b{own}\n## Phase 2: y\n### 3. c{own}\n"), "+a, b, c");
    assert_guess(&format!("## Phase 1: a{own}\n### x ✅\n## Phase 2: b{own}\n"), "a, b", "may only group");
}

#[test]
fn a_checklist_beside_the_phases_does_not_replace_them() {
    let own = "«| **[COMPLETE]**»";
    let phases = format!("## Implementation phases\n### Phase 1: a{own}\nText\n### Phase 2: b{own}\nText\n");
    assert_guess(&format!("{phases}### Smoke test\n- [ ] c\n"), "a, b", "line 7");
}

#[test]
fn a_file_whose_stories_are_all_done_is_a_guess_at_any_sign_of_open_work() {
    for rest in [
        "- Add logout\n",
        "## Tasks\n- Add logout\n",
        "## Trabajo\n1. Crear login\n",
        "## Validation\n- [ ] Reject an empty address\n",
        "## Crashes\n- [ ] Can you fix the logout crash?\n",
        "## Release notes\n- [ ] Write them\n",
    ] {
        assert_guess(&format!("# X\n- [x] a\n{rest}"), "+a", "set aside");
    }
    assert_guess("## US-1: a\n- [x] c\n## Logout\nAdd a button.\n", "+a", "the heading on line 3");
}

#[test]
fn a_title_that_only_sounds_like_future_work_is_not_dropped_in_silence() {
    assert_sure("## Phase 1: x\n- [x] a\n## Phase 2: Deferred loading\n- [« |x»] b\n", "+a, b");
    assert_guess("## Phase 1: x\n- [« |x»] a\n## Phase 2: Future-proof it\n- [ ] b\n", "a", "line 3");
    assert_sure("# X\n## [«TODO|COMPLETE»] a\nText\n## [«TODO|COMPLETE»] Release notes\nText\n", "a, Release notes");
}

#[test]
fn what_stands_around_the_list_of_tasks_is_not_part_of_it() {
    let own = "«| **[COMPLETE]**»";
    assert_shape("md", "# TODOs\n## TODO item template\n### [ ] Title\n## Open\n### [« |x»] a\n### [x] b\n", "a, +b");
    assert_guess("## Work\n- [« |x»] a\n## Done when\nIt runs.\n## Ask the user\n- [ ] c\n", "a", "line 6");
    let steps = format!("## Implementation plan\n### Step 1: a{own}\n### Step 2: b{own}\n");
    assert_guess(&format!("## Design\n### Phase 1: x\n### Phase 2: y\n{steps}"), "a, b", "lines 2 to 3");
    assert_guess(
        &format!("## Wave 1: a{own}\n## Wave 2: b{own}\n## Search\nOne\nTwo\n"),
        "Wave 1: a, Wave 2: b",
        "line 3",
    );
}

#[test]
fn numbered_sections_are_stories_if_each_has_steps_and_chapters_are_not() {
    let section = |number, title| format!("## {number}. {title}«| **[COMPLETE]**»\n### Steps\n1. x\n2. y\n");
    assert_shape("md", &format!("# Plan\n{}{}", section(1, "a"), section(2, "b")), "a, b");
    let phases = "# X\n## 1. Goals\n## 2. Phase 0: a«| **[COMPLETE]**»\n## 3. Phase 1: b«| **[COMPLETE]**»\n";
    assert_shape("md", phases, "Phase 0: a, Phase 1: b");
    let feature = |number| format!("## F{number}. x«| **[COMPLETE]**»\nAcceptance criteria\n- It works\n");
    assert_sure(&format!("# X\n{}{}## F3. y«| **[COMPLETE]**»\n", feature(1), feature(2)), "F1. x, F2. x, F3. y");
    assert_sure("## Task 1: [x] a\n## Task 2: b«| **[COMPLETE]**»\n", "+[x] a, b");
    let own = "«| **[COMPLETE]**»";
    assert_shape("md", &format!("# Tasks\n## P0 - Now\n### 1. a{own}\n## P1 - Soon\n### 2. b{own}\n"), "a, b");
    let chapters =
        "# Maps\n## 1. Goals\nText\n## 2. Model\n### 2.1 Trip\nText\nText\nText\n### 2.2 Day\nText\nText\nText\n";
    assert_eq!(read("md", chapters).reader, PROSE);
}

#[test]
fn a_label_or_a_number_can_outweigh_the_words_of_a_heading() {
    assert_guess("## Build\n- [x] US-1: a\n## Verification\n- [« |x»] US-2: b\n", "+a, b", "line 4");
    assert_sure("# Tasks: Poll\n## 1. Build\n- [x] a\n## 2. Validation\n- [« |x»] b\n", "+a, b");
}

#[test]
fn doing_what_the_warning_says_settles_the_reading() {
    assert_sure("## Task 1: a\n- [x] c\n## Tasks\n- [« |x»] d\n", "+a, d");
    assert_sure("## Task 1: a\n- [x] c\n## Notes\n- [ ] d\n", "+a");
    assert_sure("# TODO\n## Remaining work\n### [« |x»] a\nText\n### [x] b\n", "a, +b");
    assert_sure("## Phase 1: x\n- [x] a\n## Notes\n### Phase 2: y\nText\n", "+a");
    assert_sure("## Task 1: a\n- [x] c\n## Tasks\n- [« |x»] d\n- [« |x»] e\n", "+a, d, e");
    assert_sure("## Tasks\n- [« |x»] a\n## Notes\n- [ ] c\n### Steps\n- [ ] c\n## Bugs\n- [« |x»] b\n", "a, b");
}

#[test]
fn prose_is_one_story_with_a_note() {
    for (text, title) in
        [("# Sort the shelf\n## Context\nBy author.", "Sort the shelf"), ("Sort by author.", "Sort by author.")]
    {
        let prd = assert_shape("md", &format!("{text}«|\n\n<!-- status: done -->»\n"), title);
        assert_eq!((prd.reader, prd.is_guess, prd.stories[0].description.as_str()), (PROSE, false, text));
        assert!(prd.warnings[0].contains("ralphd convert"));
    }
    let with_prerequisite = read("md", "# Sort\nBy author.\n## Prerequisites\n- [x] A shelf\n");
    assert_eq!((with_prerequisite.reader, with_prerequisite.done_count()), (PROSE, 0));
}

#[test]
fn every_line_that_could_be_a_task_is_accounted_for() {
    let prd = read("md", "## 1. Goals\n1. x\n## US-1: a\n- [ ] b\n## Legend\n- [ ] open\n## Open questions\n- [ ] c\n");
    let account: Vec<_> =
        prd.items().iter().map(|item| (item.line, item.kind, item.role, item.story.as_deref())).collect();
    let expected = [
        (1, ItemKind::Heading, Role::Aside, None),
        (2, ItemKind::Numbered, Role::Aside, None),
        (3, ItemKind::Heading, Role::Story, Some("US-1")),
        (4, ItemKind::Box, Role::Part, Some("US-1")),
        (6, ItemKind::Box, Role::Aside, None),
        (8, ItemKind::Box, Role::Aside, None),
    ];
    assert_eq!(account, expected);
}

#[test]
fn criteria_are_the_stories_only_where_the_author_ticks_them_off_and_has_no_other_list() {
    assert_guess("# Sort\nBy author.\n## Success criteria\n- [x] a\n- [« |x»] b\n", "+a, b", "lines 4 to 5");
    assert_shape("md", "# Sort\nBy author.\n## Success criteria\n- [« |x»] a«|\n\n<!-- status: done -->»\n", "Sort");
}

#[test]
fn bold_lines_stand_in_for_the_headings_of_phases() {
    assert_sure("# Lab\n**Phase 1: a**«| **[COMPLETE]**»\n\nText\n\n**Phase 2: b**«| **[COMPLETE]**»\n", "a, b");
}

#[test]
fn boxes_may_be_drawn_as_symbols() {
    assert_sure("# X\n## Phase 1: x\n- ✅ a\n- «🔲|☑» b\n## Phase 2: y\n- «⏳|☑» c\n  - «☐|☑» d\n", "+a, b, c");
    assert_sure("# X\n- [✅] a\n- [«🟨|x»] b\n1. - [« |x»] c\n", "+a, b, c");
    assert_sure("# X\n## Tasks\n- [« |x»] a\n## Benefits\n- ✅ Fast\n- ✅ Small\n", "a");
}

#[test]
fn boxes_under_a_heading_like_goals_are_set_aside_with_a_warning_unless_they_have_a_tasks_label() {
    assert_guess("# X\n## Todo\n- [« |x»] a\n## Goal\n- [ ] b\n", "a", "line 5");
    assert_sure("# X\n## Prerequisites\n- [ ] b\n## Todo\n- [« |x»] a\n", "a");
    assert_shape("md", "# X\n## Todo\n- [« |x»] Task 1: a\n## Goals\n- [« |x»] Task 2: b\n", "a, b");
}

#[test]
fn bold_labels_are_stories_in_a_file_without_boxes() {
    let own = "«| **[COMPLETE]**»";
    assert_sure(&format!("# X\n## Epic 1: x\n**US-1: a**{own}\nText\n\n**US-2: b**{own}\nText\n"), "a, b");
}

#[test]
fn a_heading_in_another_script_is_known_by_its_english_name() {
    assert_sure("# X\n- [« |x»] a\n## 수락 기준 (Acceptance Criteria)\n- [ ] b\n", "a");
}

#[test]
fn marks_that_may_be_decoration_are_not_trusted() {
    assert_guess("- [« |x»] a ✅ DONE\n- [« |x»] b\n", "a ✅ DONE, b", "its text says that it is done");
    assert_eq!(read("md", "# Shop PRD\n## 1. Cel\nText\n## 2. Role\nText\n## ✅ 3. Gotowe\nText\n").reader, PROSE);
}

#[test]
fn ticks_that_only_decorate_do_not_finish_a_plan() {
    assert_eq!(read("md", "# Export\nBuild it.\n\nIt must:\n- ☑️ stream rows\n- ☑️ escape commas\n").done_count(), 0);
    assert!(read("md", "# Export\nBuild it.\n\nIt must:\n- ☑ stream rows\n- ☑ escape commas\n").is_guess);
    assert_eq!(read("md", "## Task 1: a\n- ✅ Must work\n## Task 2: b\n## Notes\n- ⬜ later\n").done_count(), 0);
    assert_sure("- [x] a\n- [« |x»] Show orders as CANCELLED\n", "+a, Show orders as CANCELLED");
    assert_sure("**US-1: a**\n- [x] c\n\n**US-2: b**«| **[COMPLETE]**»\nText\n\n**US-3: c**\n- [x] d\n", "+a, b, +c");
}

#[test]
fn a_subheading_among_groups_of_tasks_is_a_group_too() {
    assert_sure("# X\n## Phase 1: x\n### Editor\n- [« |x»] a\n### Architecture\n- [« |x»] b\n", "a, b");
    assert_shape("md", "# X\n## Phase 1: x\n### Goals\n- [ ] g\n### Tasks\n- [« |x»] a\n", "a");
}

#[test]
fn a_remark_after_none_names_no_prerequisite() {
    let prd = read("md", "- [ ] a\n  - Depends on: None (parallel with 3, 2)\n- [ ] b\n  - Depends on: 1\n");
    assert_eq!(prd.stories[0].depends_on, [""; 0]);
}

#[test]
fn labels_that_do_not_fit_the_reading_make_it_a_guess() {
    assert_guess("- Phase 1: x\n  - [« |x»] a\n- Phase 2: y\n", "a", "not read as work");
    let task = |number, title| format!("### Task {number}: {title}«| **[COMPLETE]**»\n");
    assert_guess(&format!("# X\n{}{}## Details\n{}", task(1, "a"), task(2, "b"), task(1, "c")), "a, b, c", "line 5");
    let criteria =
        "# X\n## 1.1 a\nAcceptance criteria:\n- [« |x»] AC1.1 c\n## 1.2 b\nAcceptance criteria:\n- [« |x»] AC1.2 d\n";
    assert_sure(criteria, "a, b");
}

#[test]
fn a_status_with_a_reservation_is_marked_in_its_heading() {
    assert_sure(
        "### Task 1: a«| **[COMPLETE]**»\nStatus: Started, but needs tests\n### Task 2: b\nStatus: «open|done»\n",
        "a, b",
    );
}

#[test]
fn work_that_is_called_done_without_its_marks_is_a_guess() {
    let own = "«| **[COMPLETE]**»";
    let phases = format!("## Phase 1: a{own}\n## Phase 2: b{own}\n");
    for report in ["**Status:** Phase 1 is complete.", "## Progress\nPhase 1 has shipped."] {
        assert_guess(&format!("# X\n{report}\n{phases}"), "a, b", "says that work is done");
    }
    assert_guess(&format!("# X\n{phases}## Success criteria\n- [x] c\n"), "a, b", "p.md:5:1");
    assert_guess("## Phase 1: x `[x]`\n- [« |x»] a\n## Phase 2: y\n- [x] b\n", "a, +b", "p.md:1:1");
    assert_sure(&format!("# X\nStatus: not yet implemented\n{phases}"), "a, b");
    assert_sure(&format!("# X\nStatus: Phase 1 is complete.\n## Phase 1: a (done)\n## Phase 2: b{own}\n"), "+a, b");
}

#[test]
fn numbered_sections_that_are_written_alike_are_the_stories() {
    let ticket = |number, title| format!("## {number}. {title}\n**Kesto:** 2 h\n- [« |x»] c\n- [« |x»] d\n");
    assert_shape("md", &format!("# X\n{}{}{}", ticket("1", "a"), ticket("2", "b"), ticket("3", "c")), "a, b, c");
    let section = |number, title| format!("## {number}. {title}«| **[COMPLETE]**»\n### Miksi\nText\n");
    assert_shape("md", &format!("# X\n{}{}", section("1", "a"), section("1A", "b")), "a, 1A. b");
}

#[test]
fn a_short_list_beside_a_phases_text_and_criteria_does_not_replace_the_phase() {
    let text = "Text\n".repeat(8);
    let phase = |number, title| {
        format!("## Phase {number}: {title}\n**Wiring:**\n- [« |x»] c\n\n{text}### Success criteria\n- [« |x»] d\n")
    };
    assert_sure(&(phase(1, "a") + &phase(2, "b")), "a, b");
}

#[test]
fn a_phase_has_criteria_under_its_own_name_but_a_phase_of_checks_is_work() {
    let phase = |n, title| format!("## Phase {n}: x\n- [« |x»] {title}\n\n**Phase {n} complete when:**\n- [ ] c\n");
    assert_sure(&(phase(1, "a") + &phase(2, "b")), "a, b");
    assert_sure("## Phase 1 Build\n- [x] a\n## Phase 2 Verification\n- [« |x»] b\n", "+a, b");
}

#[test]
fn a_heading_with_a_status_between_the_phases_is_a_story_too() {
    let text = "## Phase 1: a ✅\n## Hotfix («pending|complete»)\n## Phase 2: b (skipped)\n## Phase 3: c ✅\n";
    assert_shape("md", text, "+a, Hotfix, +c");
}

#[test]
fn a_status_may_be_a_percentage() {
    let own = "«| **[COMPLETE]**»";
    assert_sure("## F-1: a\nStatus: 100%\n## F-2: b\n**Status:** 🟢 **100%** done\n", "+a, +b");
    assert_sure(&format!("## F-1: a\nStatus: 60% complete{own}\n## F-2: b\nStatus: 0% (not started){own}\n"), "a, b");
    assert_sure(&format!("## a{own}\nStatus: 80% done, but needs tests\n## b{own}\nStatus: 50%, partially\n"), "a, b");
    let text = format!("## F-1: a{own}\nStatus: 100% designed, code to do\n## F-2: b\nStatus: 100%\n");
    assert_guess(&text, "a, +b", "could mean done or open");
}

#[test]
fn a_new_plan_is_not_called_done() {
    let own = "«| **[COMPLETE]**»";
    for status in ["✅ Ready to implement", "0% complete", "0 of 2 tasks completed", "Design complete, ready to build"]
    {
        assert_sure(&format!("# X\n**Status:** {status}\n## Phase 1: a{own}\n## Phase 2: b{own}\n"), "a, b");
    }
    assert_sure("# ✅ TODO\n## ✅ Tasks\n- [« |x»] a\n## Open questions\n- [x] Which database? SQLite.\n", "a");
}

#[test]
fn a_dash_in_a_heading_does_not_hide_its_tag() {
    let text = "## Phase 1 - Build it (done)\n## Phase 2 - Test it (skipped)\n## Phase 3 - Add filter criteria«| **[COMPLETE]**»\n";
    assert_shape("md", text, "+Build it, Add filter criteria");
}

#[test]
fn the_phases_of_a_rollout_are_a_guess() {
    let own = "«| **[COMPLETE]**»";
    let text = format!("# Plan\n## 1. Overview\nText\n## 2. Rollout\n**Phase 1:** a{own}\n**Phase 2:** b{own}\n");
    assert_guess(&text, "a, b", "may be only notes or checks");
}

#[test]
fn a_link_in_each_section_does_not_make_them_alike() {
    let section = |number, title| format!("## {number}. x\nSee https://example.com\n- [« |x»] {title}\n");
    assert_sure(&(section(1, "a") + &section(2, "b") + &section(3, "c")), "a, b, c");
}

#[test]
fn a_story_may_wait_for_a_number_with_a_letter() {
    let prd = read("md", "- [ ] 1. a\n  - Depends on: 1A\n- [ ] 1A. b\n");
    assert_eq!(prd.stories[0].depends_on, [prd.stories[1].id.clone()]);
}

#[test]
fn the_lists_in_a_description_of_one_task_are_not_its_stories() {
    for text in [
        "# Task: Add a bucket\n## Implementation plan\n### 1. Sign up\nText\n### 2. Create it\nText\n",
        "# Task: Migrate\nMove it.\n## Related\n| ID | Title | Status |\n|-|-|-|\n| 1 | a | Open |\n| 2 | b | Open |\n",
        "# T-4: Prune\n## Steps\n1. Add a query\n2. Call it\n",
        "# Roadmap\nWe build a tutor.\n## Vision\nIt is for all.\n1. People log in\n## Next: Signup\nAsk for a name.\n",
    ] {
        assert_eq!(read("md", text).reader, PROSE, "{text}");
    }
}

#[test]
fn a_file_of_nothing_but_lists_is_a_list_of_tasks() {
    let own = "«| **[COMPLETE]**»";
    assert_guess(&format!("# Follow-ups\n## Sync\n- a{own}\n## Photos\n- b{own}\n"), "a, b", "nothing marks");
    assert_sure("## Completed ✓\n- ✓ a\n- ✓ b\n", "+a, +b");
}

#[test]
fn a_status_that_is_done_only_in_part_is_a_guess() {
    let own = "«| **[COMPLETE]**»";
    let rest = format!("## Task 2: b\nStatus: Done (read-only)\n## Task 3: c{own}\nStatus: Started, backend only\n");
    let text = format!("## Task 1: a{own}\nStatus: complete for design only\n{rest}");
    assert_guess(&text, "a, +b, c", "could mean done or open");
}
