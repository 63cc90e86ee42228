//! The state that each released format version stored, kept in `archive/`, still loads and resumes.

use std::path::{Path, PathBuf};

use crate::support::*;

fn versions() -> Vec<PathBuf> {
    let folders = std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("archive")).unwrap().flatten();
    folders.map(|folder| folder.path()).filter(|folder| folder.is_dir()).collect()
}

fn open(version: &Path) -> Project {
    let p = Project::new();
    let from = version.display();
    p.sh(&format!(
        "git fetch -q --force --update-head-ok '{from}/repository.bundle' 'refs/*:refs/*' && git reset -q --hard
         rm -r .ralph && cp -R '{from}/.ralph' .ralph"
    ));
    p
}

#[test]
fn the_current_format_is_on_record() {
    let current = format!("v{}", ralphd::state::VERSION);
    assert!(versions().iter().any(|version| version.ends_with(&current)), "run scripts/record-archive");
}

#[test]
fn every_state_is_read() {
    for version in versions() {
        let p = open(&version);
        for (slug, state) in [
            ("idea", "draft"),
            ("later", "ready"),
            ("interrupted", "running"),
            ("red", "failed"),
            ("clash", "conflict"),
            ("stuck", "blocked"),
            ("landed", "done"),
            ("unfiled", "done"),
        ] {
            assert_eq!(p.status_of(slug)["state"], state, "{slug} in {}", version.display());
        }
        assert_mentions(p.status_of("red")["reason"].as_str().unwrap(), &["out of iterations"]);
        p.run(&["report", "--since", "3650d"]).says(&["landed", "red", "clash"]);
    }
}

#[test]
fn the_work_goes_on_where_it_stopped() {
    for version in versions() {
        let p = open(&version);
        p.run(&["retry", "--all"]).exits(0);
        p.config("workers = 1");
        p.check("fast", "test ! -e broken");
        p.agent("if is resolve; then echo both > contested.txt; commit; else rm -f broken; finish_story; fi");
        p.once().exits(0);

        p.assert_landed(&["landed", "unfiled", "later", "interrupted", "red", "clash", "stuck"]);
        p.assert_state("idea", "draft");
        p.assert_state("unfiled", "archived");
        assert_eq!(p.worked("interrupted"), ["S2"]);
        assert_eq!(p.worked("red"), ["S2"]);
        assert_eq!(p.worked("clash"), ["resolve"]);
        assert_mentions(&p.notes("interrupted"), &["did S1", "finished S2"]);
        assert!(p.ralph("runs/interrupted/iter-002.txt").exists());
        assert_eq!(p.show("main", "red-S1.txt").as_deref(), Some("S1\n"));
    }
}

#[test]
fn a_started_prd_keeps_the_stories_that_the_first_release_found() {
    let p = open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("archive/v1"));
    let plan = "# Plan\n## Task 1: Read\n## Task 2: Print\n## Success criteria\n- [x] S1 Reads\n- [ ] S2 Prints\n";
    p.sh(r#"cd .ralph && rm prd-* && cd state/jobs && sed 's/"json"/"md"/' red.json > red.md && rm *.json"#);
    p.drop_file("prd-red~failed.md", plan);
    p.drop_file("prd-new.md", plan);
    p.run(&["retry", "red"]).exits(0);
    p.agent("rm -f broken; finish_story");
    p.once().exits(0).says(&["An earlier ralphd started this PRD"]);
    assert_eq!(p.worked("red"), ["S2"]);
    assert_eq!(p.worked("new"), ["read-f53148", "print-164073"]);
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let p = Project::new();
    p.drop_file("state/version", "999\n");
    p.prd("a", 1);
    p.once().exits(2).says(&["999", "upgrade"]);
    p.assert_state("a", "ready");
}
