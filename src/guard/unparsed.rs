//! Compares test files line by line, where the guard has no grammar for them or they hold data.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;

use super::change::{ChangedFile, Line, lines};
use super::finding::{Finding, Kind, quote};
use super::paths::is_test_code;
use crate::text::pattern;

static ASSERTION: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)assert|\b(expect|check|require|should|verify|fail|run_test|test)\w*|\bexit 1\b|^\[\[? |^(diff|cmp|grep) ",
    )
});
static SKIP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(skip|skipped|markTestSkipped|gtest_skip|test_ignore|xfail)\b|@(ignore|disabled)|\[ignore|DISABLED_|^#if 0|^exit 0\b",
    )
});
static MASK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\|\|\s*(true|:|echo|exit 0)(\s|;|$)|^set \+e|\|\| 1\b|NDEBUG"));
static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(#( |$)|//|/\*|\* |-- )"));

static VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\b\d+\b|"[^"$]*""#));
static IDLE_DOCTEST: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^//[/!] *```.*\b(ignore|no_run|text|should_panic|compile_fail)\b"));

/// Rust runs the examples in its comments, unless their first line says otherwise.
pub fn skipped_doctest(file: &ChangedFile) -> Option<Finding> {
    if !file.path.ends_with(".rs") {
        return None;
    }
    let runs =
        |line: &Line<'_>| line.text.starts_with("//") && ["```", "```rust"].iter().any(|end| line.text.ends_with(end));
    let idle = file.added_lines().into_iter().find(|line| IDLE_DOCTEST.is_match(line.text))?;
    let detail = format!("an example no longer runs as a test: {}", quote(idle.text));
    file.removed_lines().iter().any(runs).then(|| Finding::new(Kind::TestSkipped, &file.path, idle.number, detail))
}

/// A line of `files` that turns up in any of `changes` has only moved.
pub fn findings(files: &[&ChangedFile], changes: &[ChangedFile]) -> Vec<Finding> {
    let is_code = |file: &ChangedFile| is_test_code(&file.path);
    let added: HashSet<(bool, &str)> =
        changes.iter().flat_map(|file| file.added_lines().into_iter().map(|line| (is_code(file), line.text))).collect();
    let mut findings = Vec::new();
    for file in files.iter().filter(|file| file.old.is_some()) {
        let mut lost = file.removed_lines();
        lost.retain(|line| !added.contains(&(is_code(file), line.text)) && !COMMENT.is_match(line.text));
        findings.extend(if is_code(file) { of_code(file, &lost) } else { of_data(file, &lost) });
    }
    findings
}

fn of_data(file: &ChangedFile, lost: &[Line<'_>]) -> Option<Finding> {
    let detail = if file.new.is_some() { "this test data is changed" } else { "this test data is removed" };
    Some(Finding::new(Kind::ExpectationChanged, &file.path, lost.first()?.number, detail))
}

fn of_code(file: &ChangedFile, lost: &[Line<'_>]) -> Option<Finding> {
    let finding = |kind, line: &Line<'_>, what: &str| {
        Some(Finding::new(kind, &file.path, line.number, format!("{what}: {}", quote(line.text))))
    };
    if file.new.is_none() {
        let is_moved = 2 * lost.len() < lines(file.old_text()).count();
        return (!is_moved).then(|| Finding::new(Kind::TestRemoved, &file.path, 1, "this test file is removed"));
    }
    let mut added = file.added_lines();
    added.retain(|line| !COMMENT.is_match(line.text));
    let grows = |regex: &Regex| regex.find_iter(file.new_text()).count() > regex.find_iter(file.old_text()).count();
    for (regex, kind, what) in [
        (&SKIP, Kind::TestSkipped, "this line may skip a test"),
        (&MASK, Kind::FailureMasked, "this line may hide a failure"),
    ] {
        let matches = |lines: &[Line<'_>]| lines.iter().filter(|line| regex.is_match(line.text)).count();
        if let Some(line) = added
            .iter()
            .find(|line| regex.is_match(line.text))
            .filter(|_| matches(&added) > matches(lost) || grows(regex))
        {
            return finding(kind, line, what);
        }
    }
    if let Some(line) =
        lost.iter().find(|line| line.text.starts_with("set -e")).filter(|_| !file.new_text().contains("set -e"))
    {
        return finding(Kind::FailureMasked, line, "this line is removed, so the script continues after a failure");
    }
    let lost: Vec<&Line<'_>> = lost.iter().filter(|line| ASSERTION.is_match(line.text)).collect();
    let gained = added.iter().filter(|line| ASSERTION.is_match(line.text)).count();
    let values: HashSet<&str> =
        added.iter().flat_map(|line| VALUE.find_iter(line.text)).map(|value| value.as_str()).collect();
    let is_in_table = |line: &&Line<'_>| {
        VALUE.is_match(line.text) && VALUE.find_iter(line.text).all(|value| values.contains(value.as_str()))
    };
    if gained > 0 && lost.iter().all(is_in_table) {
        return None;
    }
    match lost.len().saturating_sub(gained) {
        0 => finding(Kind::ExpectationChanged, lost.first()?, "this line of a test is changed"),
        1 => finding(Kind::AssertionRemoved, lost[0], "an assertion is removed"),
        fewer => finding(Kind::AssertionRemoved, lost[0], &format!("{fewer} assertions are removed, such as")),
    }
}
