//! The manual says what the program does.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn files_in(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let paths = ignore::Walk::new(root().join(folder)).map(|file| file.unwrap().into_path());
    let paths = paths.filter(|path| path.extension().is_some_and(|it| it == extension));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

fn pages() -> Vec<(PathBuf, String)> {
    let places = ["docs", "README.md", "CONTRIBUTING.md", "SECURITY.md", "CHANGELOG.md"];
    places.iter().flat_map(|place| files_in(place, "md")).collect()
}

#[test]
fn every_example_of_a_config_loads() {
    let example = Regex::new(r"(?s)```toml\n(.*?)```").unwrap();
    let p = Project::new();
    for (path, text) in pages() {
        for found in example.captures_iter(&text) {
            p.drop_file("config.toml", &found[1]);
            let run = p.run(&["--print-config"]);
            assert!(run.stdout.contains("workers"), "{}: {}", path.display(), run.output());
        }
    }
}

/// The anchor that GitHub gives to a heading.
fn anchor(heading: &str) -> String {
    let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    title.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            let target = if found[1].is_empty() { path.clone() } else { path.with_file_name(&found[1]) };
            let has_heading = |wanted: regex::Match| {
                let page = std::fs::read_to_string(&target).unwrap();
                page.lines().any(|line| line.starts_with('#') && anchor(line) == wanted.as_str())
            };
            assert!(target.exists() && found.get(2).is_none_or(has_heading), "{}: {}", path.display(), &found[0]);
        }
    }
}

#[test]
fn every_message_in_the_troubleshooting_page_is_one_of_the_programs() {
    let line_break = Regex::new(r"\\\n\s*").unwrap();
    let source: String = files_in("src", "rs").iter().map(|(_, code)| line_break.replace_all(code, "")).collect();
    let page = include_str!("../../docs/troubleshooting.md");
    let quote = Regex::new("“([^”]+)”").unwrap();
    assert!(quote.find_iter(page).count() > 20, "the messages were not found");
    let quotes = quote.captures_iter(page).map(|found| found.get(1).unwrap().as_str());
    let missing: Vec<_> =
        quotes.flat_map(|quote| quote.split('…')).filter(|part| !source.contains(part.trim())).collect();
    assert!(missing.is_empty(), "the program does not say {missing:?}");
}

#[test]
fn the_architecture_page_names_code_that_exists() {
    let page = include_str!("../../docs/architecture.md");
    let path = Regex::new(r"`(\w[\w/-]*(?:/|\.rs|\.sh))`").unwrap();
    for found in path.captures_iter(page) {
        let path = &found[1];
        assert!(root().join("src").join(path).exists() || root().join(path).exists(), "there is no {path}");
    }

    let sources = files_in("src", "rs");
    let function = Regex::new(r"`(?:\w+::)*(\w+)::(\w+)`").unwrap();
    assert!(function.find_iter(page).count() > 30, "the functions were not found");
    for found in function.captures_iter(page) {
        let owner = &found[1];
        let owner_is_type = Regex::new(&format!(r"(impl|trait)(<.*>)? {owner}\b")).unwrap();
        let definition = Regex::new(&format!(r"fn {}\b", &found[2])).unwrap();
        let is_defined = sources.iter().any(|(path, code)| {
            let is_in_module = path.with_extension("").iter().any(|part| part == owner);
            definition.is_match(code) && (is_in_module || owner_is_type.is_match(code))
        });
        assert!(is_defined, "there is no {}", &found[0]);
    }
}
