use super::*;

/// The file is read by `reader`, and with no doubt.
#[track_caller]
fn assert_read_by(reader: &str, extension: &str, sample: &str, titles: &str) -> Prd {
    let prd = assert_shape(extension, sample, titles);
    assert_eq!((prd.reader, prd.is_guess), (reader, false), "{:?}", prd.warnings);
    prd
}

#[test]
fn spec_kit_has_the_boxes_with_a_number_as_stories() {
    let tasks = "# Tasks: Library\n## Phase 2: User Story 1\n**Acceptance Criteria**:\n- It works\n\n\
                 - [« |X»] T001 Service (depends on T002)\n- [« |X»] T002 [P] Model\n- [X] T003 Table\n\
                 ## Phase 3: User Story 2\n**Acceptance Criteria**:\n- It is fast\n## Checklist\n- [ ] Links work\n";
    let prd = assert_read_by("spec-kit", "md", tasks, "Service (depends on T002), [P] Model, +Table");
    assert_eq!(open_ids(&prd), ["T002", "T001"]);
    assert_read_by("spec-kit", "md", "- [x] T001 a\n- [« |x»] T002 b\n", "+a, b");
    assert_read_by("spec-kit", "md", "- [« |X»] **T-99** a\n- [« |X»] **T-100** b\n", "a, b");
}

#[test]
fn kiro_marks_a_task_with_its_sub_tasks() {
    let tasks = "# Implementation Plan\n- [« |x»] 1. a\n- [«-|x»] 1.1 b\n  - _Requirements: 1.1_\n- [« |x»]* 1.2 c\n\n\
                 - [x] 2. d\n## Review checklist\n- [ ] no number\n";
    assert_read_by("Kiro", "md", tasks, "a, +d");
}

#[test]
fn openspec_has_every_box_of_its_groups_as_a_story() {
    let tasks = "## 1. Setup\n- [x] 1.1 a\n- [« |x»] 1.2 b\n  - [« |x»] 1.2.1 c\n## 2. Verification\n- [« |x»] 2.1 d\n";
    assert_read_by("OpenSpec", "md", tasks, "+a, b, d");
    assert_read_by("OpenSpec", "md", &format!("{tasks}## Validation checklist\n- [ ] It builds\n"), "+a, b, d");
}

#[test]
fn superpowers_and_ralphex_have_a_heading_for_each_task() {
    let plan = "# Plan\n> Use superpowers:executing-plans.\n## Before\n- [x] Access\n\
                ### Task 1: a\n- [« |x»] **Step 1: Test**\n### Task 2: b«| **[COMPLETE]**»\nText\n## Final verification\n- [ ] Green\n";
    assert_read_by("superpowers", "md", plan, "a, b");
    let plan = "# Plan\n## Validation Commands\n- `make`\n### Iteration 1: a\n- [x] c\n### Task 2: b\n- [« |x»] c\n\
                ## Post-Completion\n- [ ] Tell the users\n";
    let last_tasks =
        "### Task 1: a\n- [x] c\n### Task N: Update docs\n- [« |x»] c\n### Task N: [Title]\n## Post-Completion\n";
    assert_read_by("ralphex", "md", last_tasks, "+a, Update docs");
    assert_eq!(assert_read_by("ralphex", "md", plan, "+a, b").quality_checks, None);
}

#[test]
fn a_bmad_story_gets_its_status_with_its_last_task() {
    let story = "# Story 3.1: Rota\n\nStatus: «ready-for-dev|done»\n\n## Tasks / Subtasks\n\
                 - [« |x»] Task 1: a\n  - [« |x»] c\n- [« |x»] Task 2: b\n## Dev Notes\n- [ ] Names stay private\n";
    let prd = assert_read_by("BMAD story", "md", story, "a, b");
    let half_done = prd.with_marks(&open_ids(&prd)[..1]).unwrap();
    assert!(String::from_utf8(half_done).unwrap().contains("Status: ready-for-dev"));
}

#[test]
fn bmad_epics_and_sprints_have_their_stories_and_not_their_epics() {
    let epics =
        "# Epics\n## Epic 1: Choir\n### Story 1.1: a«| **[COMPLETE]**»\n**Given** x\n### ~~Story 1.2: b~~ — merged\n";
    assert_read_by("BMAD epics", "md", epics, "a");
    let sprint = "story_location: {project-root}/docs\ndevelopment_status:\n  epic-1: in-progress\n  1-1-list-all: review\n  \
                  1-2-count: «ready-for-dev|done» # next\n  1-3-mail: superseded-by-1-2\n  epic-1-retrospective: optional\n  supp-epic-2: backlog\n";
    assert_eq!(open_ids(&assert_read_by("BMAD sprint status", "yaml", sprint, "+list all, count")), ["1-2-count"]);
    assert_refused("yaml", "development_status:\n  1-1-a: perhaps\n", "p.yaml:2:3: `1-1-a` is `perhaps`");
}

#[test]
fn a_gsd_plan_has_its_task_elements_as_stories() {
    let plan = "---\ndepends_on: [\"01-01\"]\n---\n<tasks>\n\n<task type=\"auto\"«| status=\"done\"»>\n  <name>Task 1: a</name>\n\
                  <action>If x < 1 && y</action>\n  <done>It loads</done>\n</task>\n\
                <task type=\"checkpoint:human-verify\">\n<what-built>x</what-built>\n</task>\n\
                <task status=\"«open|done»\"><name>b</name></task>\n</tasks>\n\n<verification>\n- [ ] Green\n</verification>\n";
    let prd = assert_read_by("GSD plan", "md", plan, "a, b");
    assert_eq!(prd.stories[0].acceptance_criteria, ["It loads"]);
    assert!(prd.depends_on.is_empty());
    assert!(matches!(&prd.warnings[..], [plans, person] if plans.contains("01-01") && person.contains("checkpoint")));
}

#[test]
fn a_gsd_plan_needs_no_wrapper_around_its_tasks() {
    assert_eq!(read("md", "<task id=\"1\">\n<action>\n- [ ] x\n</action>\n</task>\n").reader, "GSD plan");
}

#[test]
fn a_remark_on_a_phase_of_a_gsd_roadmap_is_no_phase() {
    let prd = read(
        "md",
        "# Roadmap\n## Phase Details\n### Phase 1: a\n## Next steps\n### Phase 1 plan files\n### Phase 1: a\n",
    );
    assert_eq!((prd.reader, prd.stories.len()), ("GSD roadmap", 1));
}

#[test]
fn a_goal_that_starts_with_complete_does_not_finish_a_gsd_phase() {
    let roadmap = "# Roadmap\n| # | Goal | Plans |\n| 1 | Complete the flow | 1 |\n### Phase 1: a\n- [« |x»] 01-01\n";
    assert_read_by("GSD roadmap", "md", roadmap, "a");
}

#[test]
fn stories_may_be_sorted_into_lists_by_their_kind() {
    let tasks = r#"{"tasks": {"api": [{"title": "a", "passes": true}], "none": [], "web": [{"title": "b", "passes": «false|true»}]}}"#;
    assert_read_by("general", "json", tasks, "+a, b");
}

#[test]
fn a_status_in_code_is_no_mark_and_a_notice_can_drop_a_story() {
    let epics = "## Epic 1\n### Story 1.1: a«| **[COMPLETE]**»\n- `status`: 'PASS' | 'FAIL'\n\
                 ### Story 1.2: b\n\n> **REMOVED in May** with the forum\n";
    assert_read_by("BMAD epics", "md", epics, "a");
}

#[test]
fn groups_of_stories_may_nest() {
    let milestone = |title| {
        format!(r#"{{"status": "open", "epics": [{{"stories": [{{"title": "{title}", "passes": «false|true»}}]}}]}}"#)
    };
    assert_read_by(
        "general",
        "json",
        &format!(r#"{{"milestones": [{}, {}]}}"#, milestone("a"), milestone("b")),
        "a, b",
    );
}

#[test]
fn a_gsd_roadmap_has_each_phase_once_and_marks_it_everywhere() {
    let roadmap = "# Roadmap: Birds\n- [x] **Phase 1: a**\n- [« |x»] **Phase 2: b**\n- [« |x»] **Phase 3: c**\n\
                   ## Phase Details\n### Phase 1: a\n- [x] 01-01\n### Phase 2: b\n**Depends on**: Phase 3\n- [« |x»] 02-01\n\
                   ### Phase 3: c\nText\n### Phase 999.1: Idea\n## Progress\n";
    let prd = assert_read_by("GSD roadmap", "md", roadmap, "+a, b, c");
    assert_eq!(prd.next_story().unwrap().title, "c");
    let with_table =
        read("md", "# Roadmap\n- [ ] Phase 1: a\n\n| Phase | Plans | Status |\n| 1. a | 0/1 | Not started |\n");
    let marked = String::from_utf8(with_table.with_marks(&open_ids(&with_table)).unwrap()).unwrap();
    assert!(marked.ends_with("| 1. a | 0/1 | Complete |\n"), "{marked}");
}

#[test]
fn cursor_and_backlog_keep_their_marks_in_the_front_matter() {
    let plan = "---\nname: Kiln\ntodos:\n  - id: bell\n    content: a\n    status: «pending|completed»\n    dependencies: [count]\n  \
                - id: count\n    content: b\n    status: «in_progress|completed»\n---\n### Step 1: c\n- [ ] Ring at zero\n";
    let prd = assert_read_by("Cursor plan", "md", plan, "a, b");
    assert_eq!(open_ids(&prd), ["count", "bell"]);
    assert!(prd.surroundings().contains("Ring at zero"));

    let task = "---\nid: task-12\ntitle: a\nstatus: «To Do|Done»\ndependencies: [task-3]\n---\n\
                ## Acceptance Criteria\n- [« |x»] #1 It stays\n";
    assert_eq!(assert_read_by("Backlog.md", "md", task, "a").stories[0].acceptance_criteria, ["#1 It stays"]);
}

#[test]
fn beads_are_closed_with_a_time_and_wait_only_for_blockers() {
    let issues = r#"{"id":"e","title":"Epic","status":"open","priority":0,"issue_type":"epic"}
{"id":"c","title":"Chart","status":"open","priority":1,"dependencies":[{"depends_on_id":"l","type":"blocks"},{"depends_on_id":"e","type":"parent-child"},{"depends_on_id":"elsewhere","type":"blocks"}]}
{"id":"l","title":"List","status":"in_progress","priority":2,"updated_at":"2001-01-01T00:00:00Z"}

{"id":"g","title":"Gone","status":"tombstone"}
{"id":"d","title":"Done","status":"closed"}
"#;
    let prd = read("jsonl", issues);
    assert_eq!(
        (prd.reader, prd.stories.len(), open_ids(&prd)),
        ("beads", 4, ["l", "c", "e"].map(String::from).to_vec())
    );
    let marked = String::from_utf8(prd.with_marks(&["l".to_owned()]).unwrap()).unwrap();
    let changed: Vec<&str> = marked.lines().filter(|line| !issues.contains(line)).collect();
    let [line] = changed[..] else { panic!("{marked}") };
    let issue: serde_json::Value = serde_json::from_str(line).unwrap();
    assert_eq!((&issue["status"], &issue["updated_at"]), (&"closed".into(), &issue["closed_at"]));
    assert!(issue["closed_at"].as_str().unwrap().parse::<jiff::Timestamp>().is_ok());
    assert_refused("jsonl", "{\"id\":\"a\"}\n{\"id\" \"b\"}\n", "p.jsonl:2:7: invalid JSON");
}

#[test]
fn ralphy_runs_its_groups_in_turn() {
    let tasks = "tasks:\n- title: b\n  parallel_group: 2«|\n  completed: true»\n- title: c«|\n  completed: true»\n\
                 - title: a\n  parallel_group: 1«|\n  completed: true»\n";
    let prd = assert_read_by("ralphy", "yaml", tasks, "b, c, a");
    assert_eq!(prd.order().iter().map(|story| story.title.as_str()).collect::<String>(), "abc");
}

#[test]
fn task_master_reads_the_open_tag_and_remembers_it() {
    let file = r#"{"master":{"tasks":[{"id":1,"title":"a","status":"«pending|done»","subtasks":[{"id":1,"status":"«pending|done»"},{"id":2,"status":"cancelled"}]}]«|, "ralphdTag": true»},
        "old":{"tasks":[{"id":1,"title":"finished long ago","status":"done"}]}}"#;
    let prd = assert_read_by("Task Master", "json", file, "a");
    assert!(!String::from_utf8(prd.agent_copy()).unwrap().contains("long ago"));
    assert_refused("json", r#"{"master":{"tasks":[{"id":1}]},"next":{"tasks":[{"id":1}]}}"#, "--tag NAME");
}

#[test]
fn what_a_tool_lets_pass_gets_a_warning_and_is_not_refused() {
    let tasks = read("json", r#"{"master":{"tasks":[{"id":2,"status":"pending","dependencies":[1]}]}}"#);
    assert!(tasks.warnings[0].contains("does not wait for 1"));
    let plan = read("md", "---\nphase: 1\ncontains: \"a\", \"b\"\n---\n<tasks>\n<task><name>a</name></task>\n");
    assert!(plan.warnings[0].starts_with("p.md:3:") && plan.warnings[0].contains("front matter is ignored"));
}

#[test]
fn a_gsd_phase_that_is_complete_only_in_the_table_is_a_guess() {
    let table = "| Phase | Plans | Status |\n|-|-|-|\n| 1. a | 1/1 | Complete |\n";
    let prd = assert_shape("md", &format!("# Roadmap\n### Phase 1: a\n- [« |x»] 01-01\n## Progress\n{table}"), "a");
    assert_eq!((prd.reader, prd.is_guess), ("GSD roadmap", true));
}

#[test]
fn a_check_with_a_number_in_its_text_is_no_kiro_task() {
    let text = "- [« |x»] 1. a\n  - _Requirements: 1.1_\n- [« |x»] Task 2: b\n- [« |x»] B1. c\n## Review\n- [ ] Lighthouse 90 or more\n";
    assert_eq!(assert_shape("md", text, "a, b, B1. c").reader, "Kiro");
}

#[test]
fn an_open_box_that_a_tool_leaves_out_is_a_guess() {
    let kiro = "## Prerequisites\n- [x] Node 20\n## Tasks\n- [x] Tarea 1: a\n  - _Requirements: 1.1_\n";
    for plan in [kiro, "# Tasks\n- [x] T001 a\n", "## Validation Commands\n## Task 1: a\n- [x] b\n## More\n"] {
        let prd = read("md", plan);
        assert!(prd.reader != "general" && prd.stories.len() == 1 && !prd.is_guess, "{plan}");
        assert!(read("md", &format!("{plan}- [ ] Fix 3 failing tests\n")).is_guess, "{plan}");
        assert!(!read("md", &format!("{plan}## Notes\n- [ ] Fix 3 failing tests\n")).is_guess, "{plan}");
    }
}
