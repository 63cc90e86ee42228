//! From an idea to a PRD, and from a PRD to a draft.

use std::io::Write;

use super::*;

const MARKDOWN: &str = "# Export\n\n## Overview\nOrders as CSV.\n\n## Stories\n### US-001: Export orders\nA command.\n\n\
                        **Acceptance criteria:**\n- [ ] It prints a header\n\n## Non-goals\n- Excel\n";
const ASK: &str = r#"echo '{"questions": [{"question": "Who may?", "options": ["Everyone", "Admins"]}, "How often?"]}' > "$RALPH_REPORT""#;

fn write(text: &str) -> String {
    format!("cat > \"$RALPH_OUTPUT\" <<'END'\n{text}\nEND\n")
}

fn draft(criteria: &[&str]) -> Value {
    json!({ "userStories": [{ "id": "S1", "title": "Export", "acceptanceCriteria": criteria, "passes": false }] })
}

fn last_line(run: &Run) -> String {
    run.stdout.lines().last().unwrap().to_owned()
}

#[test]
fn an_idea_becomes_a_prd_then_a_valid_draft_then_landed_work() {
    let prepare = |p: &Project| {
        p.check("fast", "record checks ran");
        let mut with_checks = draft(&["A header"]);
        with_checks["qualityChecks"] = "true".into();
        let attempts = ["{\"userStories\": [".to_owned(), draft(&[]).to_string(), with_checks.to_string()];
        let [first, second, third] = attempts.map(|text| write(&text));
        p.agent(&format!(
            "case $RALPH_STAGE$CALL in
                prd1) echo stray > stray; commit; {} ;;
                convert1) {first} ;; convert2) cp \"$RALPH_OUTPUT\" \"$SHARED/handed\"; {second} ;; convert3) {third} ;;
                convert4) {} ;;
                *) finish_story ;;
            esac",
            write(MARKDOWN),
            write(&draft(&["A header"]).to_string()),
        ));
    };
    with_and_without_a_daemon(prepare, |p| {
        let start = p.rev("main");
        p.write("tasks/prd-export.md", "mine\n");
        let path = last_line(&p.run(&["prd", "Export", "Orders as CSV"]).exits(0));
        assert_eq!((path.as_str(), p.read(&path).trim()), ("tasks/prd-export-2.md", MARKDOWN.trim()));
        assert_eq!(p.read("tasks/prd-export.md"), "mine\n");

        let path = last_line(&p.run(&["convert", &path, "--name", "export"]).exits(0));
        assert!(path.ends_with("-export~draft.json"), "{path}");
        for (call, words) in
            [(1, "It prints a header"), (2, "output.json"), (3, "no acceptanceCriteria"), (4, "qualityChecks")]
        {
            assert_mentions(&p.prompt(&job(p), call), &[words]);
        }
        assert_eq!(p.records("handed"), ["{\"userStories\": ["]);
        assert_eq!((p.rev("main"), p.git(&["branch", "--list", "ralph-*"])), (start, String::new()));
        assert!(p.records("checks").is_empty());

        p.run(&["publish", "export"]).exits(0);
        if p.status()["daemon"].is_null() {
            p.once().exits(0);
        }
        wait_until("it has landed", || p.landed().len() == 1);
        assert!(!p.exists("stray"));
    });
}

#[test]
fn questions_are_asked_on_a_terminal() {
    let prepare = |p: &Project| p.agent(&format!("if [ $CALL = 1 ]; then {ASK}; else {}fi", write(MARKDOWN)));
    with_and_without_a_daemon(prepare, |p| {
        let terminal = nix::pty::openpty(None, None).unwrap();
        let mut keyboard = std::fs::File::from(terminal.master);
        keyboard.write_all(b"b\nEvery night\n").unwrap();
        p.spawn(p.ralphd(&["prd", "export", "idea"]).stdin(terminal.slave)).wait().exits(0).says(&["B. Admins"]);
        assert_mentions(&p.prompt(&job(p), 2), &["1. Who may?", "1. Admins\n2. Every night"]);
        assert!(p.exists("tasks/prd-export.md"));
    });
}

#[test]
fn without_a_terminal_the_answers_come_from_a_file() {
    let p = Project::new();
    p.agent(&format!("if grep -q 'Only admins' \"$PROMPT\"; then {}else {ASK}; fi", write(MARKDOWN)));
    p.run(&["prd", "export", "idea"]).exits(1).says(&["Who may?", "--answers"]);
    p.run(&["prd", "export", "idea", "--answers", "missing.txt"]).exits(2).says(&["missing.txt"]);
    p.write("answers.txt", "Only admins\n");
    p.run(&["prd", "export", "idea", "--answers", "answers.txt"]).exits(0);
    assert_eq!(p.worked(&job(&p)), ["prd", "prd"]);
    p.assert_state(&job(&p), "archived");
}

#[test]
fn no_draft_comes_of_an_agent_that_never_writes_a_valid_one() {
    let p = Project::new();
    p.write("empty.md", " \n");
    p.write("binary.md", b"\xff\x00\x01");
    p.run(&["convert", "empty.md"]).exits(2).says(&["empty"]);
    p.run(&["convert", "binary.md"]).exits(2).says(&["not a text file"]);
    p.agent(&format!("mark; {PROMISE}"));
    p.run(&["convert", "README.md"]).exits(1).says(&["nothing was written", "failed"]);
    assert!(!p.queue_names().iter().any(|name| name.contains("~draft")));
}

#[test]
fn the_real_claude_code_takes_an_idea_to_landed_work() {
    let (p, _model) = crate::real_agents::project("claude", |p| {
        let prd = write(MARKDOWN);
        let stories = write(&draft(&["A header"]).to_string());
        let turns = |name: &str, body: &str| json!([{ "shell": p.script_command(name, body) }, { "text": "Done." }]);
        json!({
            "product requirements document": turns("prd", &prd),
            "It prints a header": turns("convert", &stories),
            "A header": turns("implement", "finish_story"),
        })
    });
    p.env("ANTHROPIC_API_KEY", "dummy-key-of-the-mock-model");
    p.check("fast", "ls ./*-S1.txt");
    p.run(&["prd", "export", "Orders as CSV"]).exits(0);
    p.run(&["convert", "tasks/prd-export.md"]).exits(0);
    p.run(&["publish", "export"]).exits(0);
    p.once().exits(0);
    assert!(p.landed()[0].ends_with("-export"));
    p.assert_nothing_runs();
}

#[test]
fn the_note_of_a_retry_answers_the_questions_too() {
    let p = Project::new();
    p.agent(&format!("case $CALL in 1) {ASK} ;; 2) echo RALPH_BLOCKED ;; *) {} ;; esac", write(MARKDOWN)));
    p.run(&["prd", "export", "idea"]).exits(1);
    for (note, exit) in [("Only admins", 1), ("Every night", 0)] {
        p.run(&["retry", "prd-export", "--note", note]).exits(0);
        p.once().exits(exit);
    }
    assert_mentions(&p.prompt(&job(&p), 3), &["Who may?", "Only admins", "Every night"]);
    assert!(p.exists("tasks/prd-export.md"));
}

#[test]
fn answers_and_the_document_outlast_a_failure() {
    let p = Project::new();
    p.agent(&format!("case $CALL in 1) {ASK} ;; 2) {} ;; esac", write(MARKDOWN)));
    p.run(&["prd", "export", "idea"]).exits(1);
    p.write("answers.txt", "Only admins\n");
    p.write("tasks", "a file, where the folder would be\n");
    let failed = p.run(&["prd", "export", "idea", "--answers", "answers.txt"]).exits(1);
    failed.says(&["cannot write tasks/prd-export.md", "is kept in"]);
    p.sh("rm tasks");
    p.run(&["prd", "export", "idea"]).exits(0);
    assert_mentions(&p.prompt(&job(&p), 3), &["Only admins"]);
    assert_eq!(p.read("tasks/prd-export.md").trim(), MARKDOWN.trim());
}

#[test]
fn a_draft_replaces_the_checks_only_where_the_owners_text_does() {
    let p = Project::new();
    let plain = draft(&["A header"]);
    let mut checked = plain.clone();
    checked["qualityChecks"] = "make test".into();
    p.agent(&format!("case $CALL in 1) {} ;; *) {} ;; esac", write(&checked.to_string()), write(&plain.to_string())));
    for (name, source, is_kept) in [
        ("mention.md", "# Export\n- [ ] `make test` passes\n", false),
        ("part.txt", "qualityChecks: make test && make lint\nExport orders.\n", false),
        ("line.txt", "Export orders.\nqualityChecks: `make test`\n", true),
        ("key.json", &checked.to_string(), true),
    ] {
        p.write(name, source);
        let path = last_line(&p.run(&["convert", name]).exits(0));
        assert_eq!(p.read(&path).contains("qualityChecks"), is_kept, "{name}");
    }
}
