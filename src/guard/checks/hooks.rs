//! Files that a test runner loads by itself, and that can change the result of every test.

use std::sync::LazyLock;

use regex::Regex;

use crate::guard::change::ChangedFile;
use crate::guard::finding::{Finding, Kind, quote};
use crate::guard::paths::pattern;

/// Python loads these before any test. The last two would replace the runner itself.
static STARTUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|/)(site|user)customize\.py$|^(pytest|unittest)(\.py|/__(main|init)__\.py)$"));
static HOOK_FILE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^conftest\.py$|^(jest|vitest)[.-]setup\.|^setup(Tests)?\.[jt]s$|^__init__\.py$"));
/// A plain fixture is none of these: only a test that asks for it gets it.
static HOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"def (pytest_(collect|ignore|runtest|pyfunc|session|unconfigure|make|generate|cmdline)|load_tests)|collect_ignore",
        r"|autouse *= *True|\.(skip|xfail|outcome|exitstatus|retryTimes)\b|\b_?exit\(|exitCode|global(This)?\.(expect|it|test) *=",
    ))
});

pub fn findings(file: &ChangedFile) -> Vec<Finding> {
    if STARTUP.is_match(&file.path) && file.new.is_some() {
        return vec![Finding::new(Kind::CheckChanged, &file.path, 1, "Python runs this file before any test")];
    }
    if !HOOK_FILE.is_match(file.name())
        || file.name() == "__init__.py" && !crate::guard::paths::is_for_tests(&file.path)
    {
        return Vec::new();
    }
    let line = file.added_lines().into_iter().find(|line| HOOK.is_match(line.text));
    let finding = line.map(|line| {
        Finding::new(
            Kind::CheckChanged,
            &file.path,
            line.number,
            format!("a hook of the test runner gains {}", quote(line.text)),
        )
    });
    finding.into_iter().collect()
}
