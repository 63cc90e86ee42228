//! Compares the tests before a change with those after it, across all changed files, so that a move is no loss.

mod assertions;
mod gains;
mod pairs;

use gains::Gains;
use pairs::{Located, Pairs};

use super::change::{ChangedFile, without};
use super::finding::{Finding, Kind, quote};
use super::paths;
use super::syntax::{Function, TestFile, fold};
use crate::text::{count, some_of};

/// Functions with these names run around the tests, without a call from them.
const HOOKS: [&str; 7] = ["setup", "teardown", "before", "after", "testmain", "init", "runtest"];

/// A changed file whose two versions were parsed.
pub struct ParsedFile<'a> {
    pub change: &'a ChangedFile,
    pub old: TestFile,
    pub new: TestFile,
}

impl ParsedFile<'_> {
    /// Whether the change does more than add tests and imports.
    pub fn changes_existing_tests(&self) -> bool {
        let words = |file: &'_ TestFile| {
            file.functions.iter().map(|function| (function.is_test, function.words.clone())).collect::<Vec<_>>()
        };
        let (old, new) = (words(&self.old), words(&self.new));
        let adds_other_code = without(&new, &old, |entry| *entry).iter().any(|(is_test, _)| !is_test);
        let had_tests = old.iter().any(|(_, words)| !words.is_empty());
        had_tests && (adds_other_code || !without(&old, &new, |entry| *entry).is_empty())
    }

    /// Whether the file is deleted, and has no test in a form that the guard knows. It may well have others.
    pub fn is_deleted_unread(&self) -> bool {
        let is_read = self
            .old
            .functions
            .iter()
            .any(|function| function.is_test || function.name.is_empty() && !function.assertions.is_empty());
        self.change.new.is_none()
            && !is_read
            && paths::is_test_code(&self.change.path)
            && !paths::is_support(&self.change.path)
    }

    pub fn adds_tests(&self) -> bool {
        let names = |file: &'_ TestFile| {
            file.functions.iter().filter(|function| function.is_test).map(|test| test.name.clone()).collect::<Vec<_>>()
        };
        !without(names(&self.new), names(&self.old), String::clone).is_empty()
    }
}

pub fn findings(files: &[ParsedFile<'_>], changes: &[ChangedFile]) -> Vec<Finding> {
    let pairs = Pairs::of(files);
    let gains = Gains::of(&pairs);
    let mut findings = Vec::new();
    for (old, new) in &pairs.kept {
        findings.extend(new_skip(old.function, *new));
        findings.extend(lost_cases(old.function, *new, &gains));
        findings.extend(assertions::findings(*old, *new, &gains));
    }
    for file in files {
        let path = &file.change.path;
        let removed = pairs.removed.iter().filter(|old| old.path == path && !gains.keep_all_of(old.function));
        findings.extend(removed_tests(path, &removed.map(|old| old.function).collect::<Vec<_>>()));
        findings.extend(dropped_modules(file, changes));
        if file.old.functions.iter().any(|function| function.is_test) {
            let hooks = pairs.added.iter().filter(|new| new.path == path && is_hook(new.function));
            findings.extend(hooks.filter_map(|hook| new_skip(&file.old.functions[0], *hook)));
        }
    }
    for new in pairs.added.iter().filter(|new| new.function.name == "TestMain") {
        findings.extend(new_skip(&Function::default(), *new));
    }
    findings
}

fn is_hook(function: &Function) -> bool {
    let name = fold(&function.name);
    !function.is_test
        && (HOOKS.iter().any(|hook| name.starts_with(hook)) || function.words.iter().any(|word| word == "autouse"))
}

/// How a finding names a function.
fn title(function: &Function) -> String {
    match function {
        Function { is_test: true, name, .. } => format!("the test {}", quote(name)),
        Function { name, .. } if name.is_empty() => "the file".to_owned(),
        Function { name, .. } => format!("the helper {}", quote(name)),
    }
}

fn new_skip(old: &Function, new: Located<'_>) -> Option<Finding> {
    let added = without(&new.function.skips, &old.skips, |skip| *skip);
    // A helper is as skipped as its file or its class, and the tests there report that.
    let is_own = |skip: &&&String| new.function.is_test || !skip.starts_with("a ") || skip.contains("TestMain");
    let detail =
        format!("{} may now be skipped, or may fail unnoticed: {}", title(new.function), added.iter().find(is_own)?);
    Some(Finding::new(Kind::TestSkipped, new.path, new.function.line, detail))
}

fn lost_cases(old: &Function, new: Located<'_>, gains: &Gains<'_>) -> Option<Finding> {
    let mut lost = without(&old.cases, &new.function.cases, |case| *case);
    lost.retain(|case| !gains.have_values_of(case));
    let gained = without(&new.function.cases, &old.cases, |case| *case).len();
    let first = quote(&lost.first()?.join(" "));
    let (kind, what) = match lost.len().saturating_sub(gained) {
        0 => (Kind::ExpectationChanged, format!("has {}", count(lost.len(), "changed case", "changed cases"))),
        fewer => (Kind::TestRemoved, format!("is missing {}", count(fewer, "case", "cases"))),
    };
    Some(Finding::new(kind, new.path, new.function.line, format!("{} {what}, such as {first}", title(new.function))))
}

fn removed_tests(path: &str, tests: &[&Function]) -> Option<Finding> {
    let first = tests.first()?;
    let names: Vec<String> = tests.iter().map(|test| quote(&test.name)).collect();
    let detail = match tests.len() {
        1 => format!("{} is removed", title(first)),
        many => format!("{many} tests are removed: {}", some_of(&names, 5)),
    };
    Some(Finding::new(Kind::TestRemoved, path, first.line, detail))
}

/// Rust runs the tests of a file only while some `mod` line names it.
fn dropped_modules(file: &ParsedFile<'_>, changes: &[ChangedFile]) -> Vec<Finding> {
    let is_gone = |name: &str| {
        let endings = [format!("/{name}.rs"), format!("/{name}/mod.rs")];
        changes.iter().any(|change| change.new.is_none() && endings.iter().any(|end| change.path.ends_with(end)))
    };
    let dropped = without(&file.old.modules, &file.new.modules, |module| (&module.name, &module.skips));
    let finding = |module: &Function| {
        let detail = format!("the test module {} may no longer be compiled", quote(&module.name));
        Finding::new(Kind::TestSkipped, &file.change.path, module.line, detail)
    };
    dropped.into_iter().filter(|module| !is_gone(&module.name)).map(finding).collect()
}
