//! Task files of every shape, through `validate`, `add`, `publish` and the daemon.

use std::fs;
use std::path::{Path, PathBuf};

use regex::{Captures, Regex};

use crate::support::*;

const FIXTURES: [&str; 4] = ["native.json", "tasks.yaml", "checklist.md", "headings.md"];

fn source_file(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn fixture(name: &str) -> String {
    source_file(&format!("tests/fixtures/prds/{name}"))
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

fn prd_names(p: &Project) -> Vec<String> {
    p.queue_names().into_iter().filter(|name| name.starts_with("prd-")).collect()
}

#[test]
fn validate_shows_what_it_understood_without_a_repository() {
    let p = Project::new();
    for name in FIXTURES {
        fs::write(p.home.join(name), fixture(name)).unwrap();
        let validate = |args: &[&str]| p.spawn(p.ralphd(args).current_dir(&p.home)).wait().exits(0);
        let report = validate(&["validate", "--json", name]).json();
        assert_eq!((&report["stories_total"], &report["stories_done"]), (&json!(3), &json!(1)), "{name}");
        assert_eq!(report["order"], json!([report["stories"][2]["id"], report["stories"][1]["id"]]), "{name}");

        let text = validate(&["validate", name]).says(&["Café till", "3 stories", "1 done", "checks"]).stdout;
        assert!(text.find("Apply a code").unwrap() < text.find("Print the saving").unwrap(), "{text}");
    }
}

#[test]
fn validate_reports_every_file_and_fails_for_a_bad_one() {
    let p = Project::new();
    p.write("bad.json", "{\n  \"userStories\": [}");
    p.write("good.json", r#"[{"title": "a\u001b[2J\nforged"}]"#);
    let run = p.run(&["validate", "bad.json", "gone.md", "good.json"]).exits(1);
    assert!(!run.says(&["bad.json:2:19", "gone.md", "a forged"]).output().contains('\x1b'));
    let reports = p.run(&["validate", "--json", "bad.json", "good.json"]).exits(1).json();
    assert_eq!((&reports[0]["line"], &reports[1]["valid"]), (&json!(2), &json!(true)));
}

#[test]
fn validate_takes_the_name_of_a_queued_prd() {
    let p = Project::new();
    p.prd("login", 2);
    p.run(&["validate", "login"]).exits(0).says(&["prd-login.json", "2 stories"]);
    p.run(&["validate", "logn"]).exits(1).says(&["did you mean login"]);
    p.run(&["validate", "prd-login.json"]).exits(0);
    // A missing file is never taken for the PRD of a similar name.
    p.run(&["validate", "login.json"]).exits(1).says(&["no such file"]);
    p.prd("v1.2-todo", 1);
    p.run(&["validate", "v1.2-todo"]).exits(0);
    p.write("login/form.py", "");
    p.run(&["validate", "login"]).exits(0).says(&["prd-login.json"]);
    p.write("TODO", "- [ ] A task\n");
    p.run(&["validate", "TODO"]).exits(1).says(&["format"]);
}

#[test]
fn validate_checks_a_named_prd_against_the_queue_and_the_config() {
    let p = Project::new();
    p.prd("login", 1);
    p.write(".ralph/prd-next.json", r#"{"dependsOn": ["nope"], "userStories": [{"id": "S1", "title": "Go on"}]}"#);
    p.run(&["validate", "next"]).exits(1).says(&["depends on `nope`"]);
    p.run(&["validate", "login"]).exits(0);
    p.config("workers = 'many'");
    p.run(&["validate", "login"]).exits(1).says(&["config.toml"]);
}

#[test]
fn validate_checks_the_config_and_the_whole_queue() {
    let p = Project::new();
    let needs = |slug, other| p.prd_with(slug, 1, |prd| prd["dependsOn"] = json!([other]));
    p.prd("2026-01-02-030405-base", 1);
    p.drop_file("archive/2026-01-01/prd-old~done/prd-old~done.json", stories(1).to_string());
    p.drop_file("prd.json", "{}");
    needs("a", "base");
    needs("b", "old");
    p.run(&["validate"]).exits(0).says(&["prd-a.json", "prd-b.json", "prd.json"]);

    needs("a", "bsae");
    p.run(&["validate"]).exits(1).says(&["bsae", "did you mean `base`"]);
    needs("a", "b");
    needs("b", "a");
    assert_eq!(p.run(&["validate", "--json"]).exits(1).says(&["cycle"]).json()["valid"], false);
    p.config("wokers = 2");
    p.run(&["validate"]).exits(2).says(&["config.toml", "workers"]);
}

#[test]
fn add_queues_an_exact_copy_and_never_overwrites() {
    let p = Project::new();
    let bytes = utf16(&fixture("checklist.md"));
    p.write("docs/My Plan.MD", &bytes);
    let paths = [(); 2].map(|()| p.run(&["add", "docs/My Plan.MD"]).exits(0).stdout.trim().to_owned());
    assert_ne!(paths[0], paths[1]);
    let stamped = Regex::new(r"^\.ralph/prd-\d{4}-\d\d-\d\d-\d{6}-my-plan\.md$").unwrap();
    for path in paths {
        assert!(stamped.is_match(&path), "{path}");
        assert_eq!(fs::read(p.path.join(path)).unwrap(), bytes);
    }
    assert!(!p.git(&["status", "--porcelain", "-uall"]).contains("prd-"));

    p.write("prd.json", fixture("native.json"));
    p.run(&["add", "prd.json"]).exits(0).says(&["-café-till.json"]);
    p.run(&["add", "prd.json", "--name", "../x~done"]).exits(0).says(&["-x-done.json"]);
    p.write("empty.json", r#"{"userStories": []}"#);
    p.run(&["add", "empty.json"]).exits(1).says(&["no stories"]);
    assert_eq!(prd_names(&p).len(), 4);
}

#[test]
fn prds_added_in_a_row_keep_their_order() {
    let p = Project::new();
    p.write("tasks.yaml", fixture("tasks.yaml"));
    let paths = ["d", "c", "b", "a"].map(|name| p.run(&["add", "tasks.yaml", "--name", name]).exits(0).stdout.clone());
    assert!(paths.is_sorted(), "{paths:?}");
}

#[test]
fn publish_readies_one_valid_draft() {
    let p = Project::new();
    p.write("tasks.yaml", fixture("tasks.yaml"));
    p.run(&["add", "--draft", "--name", "codes", "tasks.yaml"]).exits(0).says(&["-codes~draft.yaml"]);
    p.run(&["publish", "cods"]).exits(2).says(&["codes"]);
    p.run(&["publish", "codes"]).exits(0);
    assert!(matches!(&prd_names(&p)[..], [only] if only.ends_with("-codes.yaml")));
    p.run(&["publish", "codes"]).exits(2).says(&["ready"]);

    p.drop_file("prd-bad~draft.json", "{");
    p.run(&["publish", "bad"]).exits(1).says(&["prd-bad~draft.json:1"]);
    p.assert_state("bad", "draft");
    for slug in ["2026-01-01-twin", "2026-01-02-twin"] {
        p.drop_file(&format!("prd-{slug}~draft.md"), "- [ ] a");
    }
    p.run(&["publish", "twin"]).exits(2).says(&["2026-01-01-twin", "2026-01-02-twin"]);
    p.run(&["publish", ".ralph/prd-2026-01-02-twin~draft.md"]).exits(0);
    p.assert_state("2026-01-02-twin", "ready");
}

#[test]
fn the_schema_files_are_current() {
    let p = Project::new();
    for kind in ["prd", "config"] {
        let file = format!("config/{kind}.schema.json");
        let printed = p.run(&["schema", kind]).exits(0).stdout;
        assert!(printed == source_file(&file), "run `cargo run -- schema {kind} > {file}`");
    }
}

#[test]
fn config_is_read_as_people_type_it() {
    let p = Project::new();
    let print = |config: &[u8]| {
        p.drop_file("config.toml", config);
        p.run(&["--print-config"])
    };
    let plain = "workers = 3\nruntime = 'host'\n[checks]\nfast = ['make test']\nfix_attempts = 1\n\
        [merge]\npush = true\n[container]\ncpus = 1.5\n[agent]\nenv = ['Foo']\naliases.Opus = 'Big'\nmodels.fix = 'Small'\n";
    let typed = "Workers = '3'\nRUNTIME = ' Host'\n[Checks]\nfast = 'make test'\nfixAttempts = 1.0\n\
        [merge]\npush = 'True'\n[container]\ncpus = '1.5'\n[agent]\nenv = 'Foo'\naliases.Opus = 'Big'\nmodels.Fix = 'Small'\n";
    assert_eq!(print(&utf16(typed)).exits(0).stdout, print(plain.as_bytes()).exits(0).stdout);

    print(b"workers = 1\nWorkers = 2").exits(2).says(&["config.toml:2:1", "Workers"]);
    print(b"\n[Merge]\npush = 'perhaps'").exits(2).says(&["config.toml:3:8", "perhaps"]);
    print(b"agent.command = 'my agent'").exits(2).says(&["config.toml:1"]);
}

#[test]
fn every_shape_drains_with_only_its_marks_changed() {
    let p = Project::new();
    let slug = |name: &str| name.split('.').next().unwrap().to_owned();
    for name in FIXTURES {
        p.drop_file(&format!("prd-{name}"), utf16(&fixture(name)));
    }
    p.drop_file("prd-wrapped.json", r#"{"prd": {"migration_strategy": {"phases": []}}}"#);
    p.once().exits(1);

    p.assert_state("wrapped", "failed");
    assert_mentions(&p.failure("wrapped"), &["no stories"]);
    p.assert_landed(&["native", "tasks", "checklist", "headings"]);
    for name in FIXTURES {
        let marked = fixture(name).replace("false", "true").replace("[ ]", "[x]").replace("[x] This is", "[ ] This is");
        assert!(fs::read(p.prd_path(&slug(name))).unwrap() == utf16(&marked), "{name}");
        assert_eq!(p.worked(&slug(name)).len(), 2, "{name}");
    }
}

#[test]
fn edits_to_a_running_prd_are_picked_up_and_kept() {
    let p = Project::new();
    p.agent("raise started; await edited; finish_story");
    p.drop_file("prd-a.md", "- [ ] First\n- [ ] Second\n");
    let daemon = p.start_with(&["--once"]);
    p.await_flag("started");
    let edited = "# Mine\n\n- [ ] Inserted above\n- [ ] First\n- [ ] Second, reworded\n";
    p.drop_file("prd-a~running.md", edited);
    p.raise("edited");
    daemon.wait().exits(0);

    assert_eq!(fs::read_to_string(p.prd_path("a")).unwrap(), edited.replace("[ ]", "[x]"));
    assert_eq!(p.worked("a").len(), 3);
    assert_mentions(&p.prompt("a", 2), &["Inserted above"]);
    assert_mentions(&p.prompt("a", 3), &["Second, reworded"]);
}

#[test]
fn a_half_saved_edit_is_never_overwritten() {
    let p = Project::new();
    p.agent("raise started; await edited; finish_story; raise finished");
    p.drop_file("prd-a.json", r#"[{"id": "A", "done": false}]"#);
    let daemon = p.start_with(&["--once"]);
    p.await_flag("started");
    let broken = r#"[{"id": "A", "done": false}, {"id": "B", "#;
    p.drop_file("prd-a~running.json", broken);
    p.raise("edited");
    daemon.wait().exits(1);

    assert_eq!(fs::read_to_string(p.prd_path("a")).unwrap(), broken);
    p.assert_landed(&[]);
    assert!(p.show("ralph-a", "a-A.txt").is_some());
}

fn corpus() -> PathBuf {
    std::env::var_os("RALPHD_PRD_CORPUS").expect("RALPHD_PRD_CORPUS names the folder of real PRDs").into()
}

/// Other projects' task files, each with its number of stories and of done ones.
fn corpus_of_others() -> Vec<(PathBuf, u64, u64)> {
    let folder = corpus().canonicalize().unwrap().join("others");
    let manifest = fs::read_to_string(folder.join("manifest.tsv")).unwrap();
    let rows = manifest.lines().skip(1).map(|row| row.split('\t').collect::<Vec<_>>());
    let files: Vec<_> =
        rows.map(|row| (folder.join(row[0]), row[5].parse().unwrap(), row[6].parse().unwrap())).collect();
    assert!(!files.is_empty());
    files
}

/// The text with every story marked as open. It does not use the parser under test.
fn reopened(text: &str) -> String {
    [
        (r#"\b((?:passes|passed|completed|tested)"?: )true"#, "${1}false"),
        (r#"("status": ")(?:done|pending|todo|in_progress)""#, "${1}open\""),
        (r"(?m)^(\s*- \[)[x-]\]", "${1} ]"),
        (r" \*\*\[COMPLETE\]\*\*", ""),
    ]
    .iter()
    .fold(text.to_owned(), |text, (mark, open)| Regex::new(mark).unwrap().replace_all(&text, *open).into_owned())
}

#[test]
#[ignore = "needs RALPHD_PRD_CORPUS"]
fn the_corpus_validates_with_the_right_counts() {
    let p = Project::new();
    let mut files = corpus_of_others();
    for path in
        fs::read_dir(corpus().canonicalize().unwrap().join("opentabs")).unwrap().map(|item| item.unwrap().path())
    {
        let Ok(prd) = serde_json::from_slice::<Value>(&fs::read(&path).unwrap()) else { continue };
        let stories = prd["userStories"].as_array().unwrap();
        files.push((path, stories.len() as u64, stories.iter().filter(|story| story["passes"] == true).count() as u64));
    }
    let reports =
        p.spawn(p.ralphd(&["validate", "--json"]).args(files.iter().map(|file| &file.0))).wait().exits(0).json();
    for (index, (path, total, done)) in files.iter().enumerate() {
        let counts = ["stories_total", "stories_done"].map(|key| reports[index][key].as_u64());
        assert_eq!(counts, [Some(*total), Some(*done)], "{}", path.display());
    }
}

#[test]
#[ignore = "needs RALPHD_PRD_CORPUS"]
fn the_corpus_of_other_shapes_drains_with_only_its_marks_changed() {
    let p = Project::new();
    p.agent(r#"finish_story; [ "$CALL" = 1 ] || mark_all"#);
    let own_checks = Regex::new(r#"(?s)"qualityGates": \{.*?\}"#).unwrap();
    let mut inputs = Vec::new();
    for (path, total, done) in corpus_of_others() {
        let text = fs::read_to_string(&path).unwrap();
        let text = if done == total { reopened(&text) } else { text };
        let text = own_checks.replace(&text, |_: &Captures| r#""qualityGates": {"here": "test -f README.md"}"#);
        p.drop_file(&format!("prd-{}", path.file_name().unwrap().display()), text.as_bytes());
        inputs.push((path.file_stem().unwrap().display().to_string(), text.into_owned(), total));
    }
    p.start_with(&["--once"]).wait_up_to(DEADLINE * 5).exits(0);

    p.assert_landed(&inputs.iter().map(|(slug, ..)| slug.as_str()).collect::<Vec<_>>());
    for (slug, input, total) in inputs {
        let path = p.prd_path(&slug);
        assert!(reopened(&fs::read_to_string(&path).unwrap()) == reopened(&input), "{slug} changed beyond its marks");
        assert_eq!(p.run(&["validate", "--json", path.to_str().unwrap()]).json()["stories_done"], total, "{slug}");
    }
}

#[test]
fn the_notes_beside_another_tools_prd_come_along() {
    let p = Project::new();
    p.agent("cp \"$RALPH_PROGRESS\" seen; finish_story");
    p.write(
        p.root.join("old/prd.json"),
        r#"{"project": "p", "userStories": [{"id": "1", "title": "a", "status": "open"}]}"#,
    );
    p.write(p.root.join("old/progress.txt"), "\u{feff}Old learnings\n");
    p.run(&["add", p.root.join("old/prd.json").to_str().unwrap()]).exits(0).says(&["progress.txt"]);
    p.once().exits(0);
    assert_eq!(p.read("seen"), "Old learnings\n");
}

#[test]
fn slips_in_the_config_are_named() {
    let p = Project::new();
    for (config, words) in [
        ("checks.fast = [“npm test”]", &["config.toml:1", "curly quotes"][..]),
        ("workers\u{a0}= 2", &["no-break space"]),
        ("```toml\nworkers = 2\n```", &["Markdown code fence"]),
        ("[agent]\nworkers = 2", &["config.toml:2", "above the first table"]),
        ("[limits]\nfast = ['make']", &["under [checks]"]),
        ("[checks]\nfast = ['a']\n[checks]\nfull = ['b']", &["config.toml:3", "[checks] appears twice"]),
        ("workers = 1\nworkers = 2", &["`workers` appears twice"]),
    ] {
        p.drop_file("config.toml", config);
        p.run(&["validate"]).exits(2).says(words);
    }
}

#[test]
fn a_small_number_for_the_time_of_a_run_gets_a_warning() {
    let p = Project::new();
    p.config("limits.iteration = 20");
    let words = ["after 20 seconds", "iterations = 20"];
    p.run(&["validate"]).exits(0).says(&words);
    p.run(&["doctor"]).says(&words);
    p.once().exits(0).says(&words);
    p.config("limits.iteration = '20s'");
    assert!(!p.run(&["validate"]).exits(0).output().contains("iterations"));
}

#[test]
fn a_file_under_another_name_is_shown_with_what_to_do() {
    let p = Project::new();
    let misnamed = ["TODO.md", "config.toml.txt", "dark mode.json", "prd-a.json.txt", "prds/sub.yaml"];
    for name in misnamed.iter().chain(&["README.md", "RALPH.md", "specs/api.md", "prd-a.md.bak", "progress-a.txt"]) {
        p.drop_file(name, "- [ ] Add a toggle\n");
    }
    let words = ["ralphd add .ralph/TODO.md", "ralphd add '.ralph/dark mode.json'", "config.toml.txt is ignored"];
    for command in ["--once", "status", "doctor", "validate"] {
        p.run(&[command]).says(&words);
    }
    assert_eq!(p.run(&["status", "--json"]).json()["misnamed"], json!(misnamed));
    p.run(&["add", ".ralph/TODO.md"]).exits(0);
}
