//! The manual says what the program does.

use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let paths = std::fs::read_dir(root.join("docs")).unwrap().map(|page| page.unwrap().path());
    let paths = paths.filter(|path| path.is_file()).chain([root.join("README.md")]);
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn the_documented_defaults_are_the_defaults() {
    let page = include_str!("../../docs/configuration.md");
    let documented = page.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    let p = Project::new();
    p.drop_file("config.toml", "");
    let defaults = p.run(&["--print-config"]).exits(0).stdout;
    p.drop_file("config.toml", documented);
    assert_eq!(p.run(&["--print-config"]).exits(0).stdout, defaults);
}

/// The full name of each key and table under `table`, such as `limits.idle`.
fn settings(schema: &Value, table: &Value, prefix: &str) -> Vec<String> {
    let mut names = Vec::new();
    if let Some(reference) = table["$ref"].as_str() {
        names.extend(settings(schema, schema.pointer(&reference[1..]).unwrap(), prefix));
    }
    // An optional table is a choice between the table and null.
    for choice in table["anyOf"].as_array().into_iter().flatten() {
        names.extend(settings(schema, choice, prefix));
    }
    for (key, value) in table["properties"].as_object().into_iter().flatten() {
        names.push(format!("{prefix}{key}"));
        // The keys of `[agent.models]` are the names of the stages, so the manual does not list them again.
        if key != "models" {
            names.extend(settings(schema, value, &format!("{prefix}{key}.")));
        }
    }
    names
}

/// The full names of the settings that a page documents. A name counts in three places: whole and in backticks,
/// under its section in a TOML example, or in the first column of a table whose heading is the section.
fn documented_settings(page: &str) -> Vec<String> {
    let dotted_name = Regex::new(r"`\[?(\w+(?:\.\w+)+)[]` ]").unwrap();
    let mut names: Vec<String> = dotted_name.captures_iter(page).map(|found| found[1].to_owned()).collect();

    let example = Regex::new(r"(?s)```toml\n(.*?)```").unwrap();
    let section = Regex::new(r"^\[+([\w.]+)\]").unwrap();
    let assignment = Regex::new(r"^(?:# )?([\w.]+) = ").unwrap();
    for example in example.captures_iter(page) {
        let mut prefix = String::new();
        for line in example[1].lines() {
            if let Some(found) = section.captures(line) {
                names.push(found[1].to_owned());
                prefix = format!("{}.", &found[1]);
            } else if let Some(found) = assignment.captures(line) {
                names.push(format!("{prefix}{}", &found[1]));
            }
        }
    }

    let table = Regex::new(r"(?m)^\| `\[([\w.]+)\]` \|.*\n((?:\|.*\n)+)").unwrap();
    let key = Regex::new(r"`(\w+)`").unwrap();
    for table in table.captures_iter(page) {
        for first_cell in table[2].lines().filter_map(|row| row.split('|').nth(1)) {
            names.extend(key.captures_iter(first_cell).map(|found| format!("{}.{}", &table[1], &found[1])));
        }
    }
    names
}

#[test]
fn every_setting_is_in_the_manual() {
    let documented: Vec<String> = pages().iter().flat_map(|(_, page)| documented_settings(page)).collect();
    let schema = Project::new().run(&["schema", "config"]).exits(0).json();
    let settings = settings(&schema, &schema, "");
    for known in ["workers", "limits.idle", "github.enabled"] {
        assert!(settings.iter().any(|name| name == known), "the walk through the schema missed `{known}`");
    }
    let missing: Vec<_> = settings.iter().filter(|name| !documented.contains(name)).collect();
    assert!(missing.is_empty(), "no page has these under their section or by their full name: {missing:?}");
}

#[test]
fn every_link_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#]+)(#[^)]*)?\)").unwrap();
    for (path, text) in pages() {
        for found in link.captures_iter(&text) {
            assert!(path.with_file_name(&found[1]).exists(), "{} links to {}", path.display(), &found[1]);
        }
    }
}

#[test]
fn the_architecture_page_names_code_that_exists() {
    let page = include_str!("../../docs/architecture.md");
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let path = Regex::new(r"`(\w[\w/-]*(?:/|\.rs|\.sh))`").unwrap();
    for found in path.captures_iter(page) {
        let path = &found[1];
        assert!(root.join("src").join(path).exists() || root.join(path).exists(), "there is no {path}");
    }

    let files = ignore::Walk::new(root.join("src")).map(|file| file.unwrap().into_path()).filter(|path| path.is_file());
    let sources: Vec<_> = files.map(|path| (std::fs::read_to_string(&path).unwrap(), path)).collect();
    let function = Regex::new(r"`(?:\w+::)*(\w+)::(\w+)`").unwrap();
    assert!(function.find_iter(page).count() > 30, "the functions were not found");
    for found in function.captures_iter(page) {
        let owner = &found[1];
        let owner_is_type = Regex::new(&format!(r"(impl|trait)(<.*>)? {owner}\b")).unwrap();
        let definition = Regex::new(&format!(r"fn {}\b", &found[2])).unwrap();
        let is_defined = sources.iter().any(|(code, path)| {
            let is_in_module = path.with_extension("").iter().any(|part| part == owner);
            definition.is_match(code) && (is_in_module || owner_is_type.is_match(code))
        });
        assert!(is_defined, "there is no {}", &found[0]);
    }
}
