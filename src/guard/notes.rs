//! The changes that weaken nothing by themselves, and that a reviewer still wants to know of.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::change::{ChangedFile, Line, lines};
use super::checks::settings::{self, Setting};
use super::finding::{Finding, Kind, quote};
use super::paths::{self};
use crate::text::{pattern, some_of};

static SUPPRESSION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"noqa|(type|pyright): *ignore|mypy: *ignore|pylint: *disable|pragma: *no cover|(eslint|oxlint)-disable|biome-ignore",
        r"|@ts-(ignore|nocheck|expect-error)|(istanbul|c8|v8) ignore|#!?\[(allow|expect)\(|(?i:nolint)|@SuppressWarnings",
        r"|rubocop:(disable|todo)|shellcheck disable",
    ))
});
/// A line of a manifest that is no TOML or JSON, and the dependency that it names.
static DEPENDENCY_LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r#"^(?:require )?(\S+\.\S+/\S+) v\d|^gem ['"]([^'"]+)|_dependency\(? *['"]([^'"]+)|^<artifactId>([^<]+)"#,
        r#"|^\w*(?:mplementation|api|Only)\(? *['"]([^:'"]+:[^:'"]+)"#,
    ))
});

pub fn findings(file: &ChangedFile) -> Vec<Finding> {
    if paths::is_ci(&file.path) {
        let line = file.added_lines().first().map_or(1, |line| line.number);
        return vec![Finding::new(Kind::CiChanged, &file.path, line, "this CI file is changed")];
    }
    suppression(file).into_iter().chain(new_dependencies(file)).collect()
}

fn suppression(file: &ChangedFile) -> Option<Finding> {
    let count = |text: &str| SUPPRESSION.find_iter(text).count();
    if !paths::is_code(&file.path) || count(file.new_text()) <= count(file.old_text()) {
        return None;
    }
    let line = file.added_lines().into_iter().find(|line| SUPPRESSION.is_match(line.text))?;
    Some(Finding::new(
        Kind::Suppression,
        &file.path,
        line.number,
        format!("a warning is turned off: {}", quote(line.text)),
    ))
}

pub fn new_dependencies(file: &ChangedFile) -> Option<Finding> {
    let (old, new) = (dependencies(file.name(), file.old_text()), dependencies(file.name(), file.new_text()));
    let added: Vec<&String> = new.difference(&old).collect();
    let first = added.first()?;
    let line =
        file.added_lines().iter().find(|line| line.text.to_lowercase().contains(*first)).map_or(1, |line| line.number);
    Some(Finding::new(Kind::DependencyAdded, &file.path, line, format!("new dependencies: {}", some_of(&added, 8))))
}

fn dependencies(file_name: &str, text: &str) -> BTreeSet<String> {
    let package = |requirement: &str| {
        let name = requirement.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c)).next()?;
        name.starts_with(char::is_alphanumeric).then(|| name.to_lowercase())
    };
    let from_setting = |Setting { keys, value }: Setting| {
        let table =
            keys.iter().position(|key| key.to_lowercase().ends_with("dependencies") || key == "dependency-groups")?;
        let is_python_list = file_name == "pyproject.toml" && keys[0] != "tool";
        if is_python_list { package(&value) } else { keys.get(table + 1).map(|name| name.to_lowercase()) }
    };
    let from_line = |line: Line<'_>| {
        Some(DEPENDENCY_LINE.captures(line.text)?.iter().skip(1).flatten().next()?.as_str().to_lowercase())
    };
    match file_name {
        "Cargo.toml" | "package.json" | "pyproject.toml" => {
            settings::read(file_name, text).into_iter().filter_map(from_setting).collect()
        }
        "go.mod" | "Gemfile" | "pom.xml" | "build.gradle" | "build.gradle.kts" => {
            lines(text).filter_map(from_line).collect()
        }
        name if name.ends_with(".gemspec") => lines(text).filter_map(from_line).collect(),
        name if name.contains("requirements") && name.ends_with(".txt") => {
            lines(text).filter_map(|line| package(line.text)).collect()
        }
        _ => BTreeSet::new(),
    }
}
