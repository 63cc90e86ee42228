//! The rules of `docs/architecture.md` about which code may use which, checked on the source text.

use std::path::Path;

use regex::Regex;

/// Highest first. A module imports only from the rows below its own.
const LAYERS: &[&[&str]] = &[
    &["cli"],
    &["doctor", "fuzz", "init", "service", "ui"],
    &["supervisor"],
    &["job"],
    &["prompt"],
    &["clean", "github", "workflow"],
    &["control", "landing", "status"],
    &["sandbox"],
    &["events", "state"],
    &["queue"],
    &["agent", "prd"],
    &["egress", "guard"],
    &["config", "git"],
    &["json_file", "layout", "network", "patterns", "process", "redact"],
    &["files"],
    &["error", "failpoint", "sync", "text", "usage"],
];

/// A crate, and the only folder that may name it.
const OWNERS: &[(&str, &str)] = &[
    ("git2", "git/"),
    ("libgit2_sys", "git/"),
    ("tree_sitter", "guard/syntax/"),
    ("bollard", "sandbox/docker/"),
    ("kube", "sandbox/kubernetes/"),
    ("k8s_openapi", "sandbox/kubernetes/"),
];

struct Source {
    /// From `src/`.
    path: String,
    /// Without its comment lines.
    code: String,
}

impl Source {
    fn module(&self) -> &str {
        self.path.split(['/', '.']).next().unwrap()
    }

    /// The top-level modules that this file names, as `crate::a`, `crate::{a, b::c}` or `super::a`.
    fn imports(&self) -> Vec<String> {
        let depth = self.path.trim_end_matches("/mod.rs").split('/').count();
        let outside_tests = self.code.split("#[cfg(test)]\nmod tests {").next().unwrap();
        let above_module = Regex::new(&format!(r"(^|[^:]){}", "super::".repeat(depth))).unwrap();
        assert!(!above_module.is_match(outside_tests), "{} must name other modules with `crate::`", self.path);

        let first_word = Regex::new(r"^\s*(\w+)").unwrap();
        let paths = self.code.split("crate::").skip(1).flat_map(|rest| match rest.strip_prefix('{') {
            Some(group) => items_of(group),
            None => vec![rest],
        });
        paths.filter_map(|path| Some(first_word.captures(path)?[1].to_owned())).collect()
    }
}

/// The items of a `use` group, from the text after its opening brace.
fn items_of(group: &str) -> Vec<&str> {
    let mut items = vec![group];
    let mut depth = 0;
    for (offset, character) in group.char_indices() {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            ',' if depth == 0 => items.push(&group[offset + 1..]),
            _ => {}
        }
    }
    items
}

fn sources() -> Vec<Source> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut sources = Vec::new();
    for file in ignore::WalkBuilder::new(&root).standard_filters(false).build() {
        let file = file.unwrap().into_path();
        let path = file.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
        if path.ends_with(".rs") && path != "lib.rs" && path != "main.rs" {
            let text = std::fs::read_to_string(file).unwrap();
            let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            sources.push(Source { path, code: lines.join("\n") });
        }
    }
    assert!(sources.len() > 100, "the sources were not found");
    sources
}

fn row(module: &str) -> usize {
    let row = LAYERS.iter().position(|row| row.contains(&module));
    row.unwrap_or_else(|| panic!("add `{module}` to LAYERS"))
}

#[test]
fn imports_point_down() {
    let mut upward = Vec::new();
    for source in sources() {
        for used in source.imports() {
            if used != source.module() && row(&used) <= row(source.module()) {
                upward.push(format!("{} imports `{used}`", source.path));
            }
        }
    }
    assert!(upward.is_empty(), "these imports do not point down: {upward:#?}");
}

#[test]
fn every_form_of_import_is_seen() {
    let code = "use crate::a::X;\nuse crate::{b, c::{Y, Z},\n d,\n};\nfn f() { crate::e::g(h, i) }".to_owned();
    assert_eq!(Source { path: "job/mod.rs".into(), code }.imports(), ["a", "b", "c", "d", "e"]);
}

#[test]
fn the_parts_of_a_job_do_not_know_the_job() {
    let job = Regex::new(r"\bJob\b").unwrap();
    let sources = sources();
    for part in ["job/agent/", "job/branch/", "job/workspace/"] {
        let files: Vec<_> = sources.iter().filter(|source| source.path.starts_with(part)).collect();
        assert!(!files.is_empty(), "there is no {part}");
        for source in files {
            assert!(!job.is_match(&source.code), "{} names `Job`", source.path);
        }
    }
}

#[test]
fn only_the_branch_changes_its_tips() {
    let change = Regex::new(r"&mut [\w.]*tips\b|\.tips(\.\w+)?( = |\.take\(|\.replace\()").unwrap();
    let sources = sources();
    let writers: Vec<_> =
        sources.iter().filter(|source| change.is_match(&source.code)).map(|source| &source.path).collect();
    assert!(!writers.is_empty() && writers.iter().all(|path| path.starts_with("job/branch/")), "{writers:?}");
}

#[test]
fn each_outside_system_is_behind_one_folder() {
    let sources = sources();
    for (library, folder) in OWNERS {
        let name = Regex::new(&format!(r"\b{library}::")).unwrap();
        let users: Vec<_> =
            sources.iter().filter(|source| name.is_match(&source.code)).map(|source| &source.path).collect();
        assert!(!users.is_empty(), "nothing uses {library}");
        assert!(users.iter().all(|path| path.starts_with(folder)), "only {folder} may use {library}: {users:?}");
    }
}
