//! Files that a test runner loads by itself, and that can change the result of every test.

use std::sync::LazyLock;

use regex::Regex;

use crate::guard::change::ChangedFile;
use crate::guard::finding::{Finding, Kind, quote};
use crate::guard::paths::is_for_tests;
use crate::text::pattern;

/// Python loads these before any test. The last two would replace the runner itself.
static STARTUP: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|/)(site|user)customize\.py$|^(pytest|unittest)(\.py|/__(main|init)__\.py)$"));
static HOOK_FILE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^conftest\.py$|^(jest|vitest)[.-]setup\.|^setup(Tests)?\.[jt]s$|^(spec|test)_helper\.rb$|^__init__\.py$")
});
/// A plain fixture is none of these: only a test that asks for it gets it.
static HOOK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"def (pytest_(collect|ignore|runtest|pyfunc|session|unconfigure|make|generate|cmdline)|load_tests)|collect_ignore",
        r"|autouse *= *True|\.(skip|xfail|outcome|exitstatus|retryTimes)\b|\b_?exit\(|exitCode|global(This)?\.(expect|it|test) *=",
    ))
});

pub fn is_hook_file(file: &ChangedFile) -> bool {
    let is_package_of_code = file.name() == "__init__.py" && !is_for_tests(&file.path);
    HOOK_FILE.is_match(file.name()) && !is_package_of_code && file.old_text().trim() != file.new_text().trim()
}

pub fn finding(file: &ChangedFile) -> Option<Finding> {
    let (line, detail) = if STARTUP.is_match(&file.path) && file.new.is_some() {
        (1, "Python runs this file before any test".to_owned())
    } else if file.name().trim_start_matches('.') == "pytest.ini" && file.old.is_none() {
        (1, "this new file replaces any other settings of pytest".to_owned())
    } else if is_hook_file(file) {
        let line = file.added_lines().into_iter().find(|line| HOOK.is_match(line.text))?;
        (line.number, format!("{} is added to a hook of the test runner", quote(line.text)))
    } else {
        return None;
    };
    Some(Finding::new(Kind::CheckChanged, &file.path, line, detail))
}
