//! What a file is for, going by its path.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::pattern;

static TEST_FOLDER: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)(^|/)(tests?|specs?|__tests__|testing|e2e|test-?suite|unit_?tests?|testdata|__snapshots__|__mocks__)/",
    )
});
static TEST_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"(^|/)(tests?\.|test[_-]|conftest\.py$)[^/]*$|([._-](tests?|spec)|Tests?)\.[^/.]+$|\.(bats|snap|golden)$")
});
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"\.(py|[cm]?[jt]sx?|rs|go|java|rb|c|h|cc|cpp|cxx|hpp|cs|php|kt|scala|swift|exs?|lua|pl|t|dart|zig|sh|bash|bats)$",
    )
});
static DATA_FOLDER: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|/)(testdata|_*fixtures?_*|__snapshots__|snapshots|data)/"));
static CI: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\.(github/(workflows|actions)|circleci|buildkite)/|^(\.gitlab-ci|\.travis|azure-pipelines)\.yml$|^Jenkinsfile$",
    )
});
static VENDORED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(^|/)(node_modules|vendor|third_party)/"));
static SUPPORT: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)__init__|conftest|helper|util|support|fixture|common|mock|setup"));
static PROSE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\.(md|mdx|rst|adoc)$"));

/// Whether the file belongs to the tests, as code or as data.
pub fn is_for_tests(path: &str) -> bool {
    let is_known_name = TEST_NAME.is_match(path) && (CODE.is_match(path) || !path.contains('.') || is_snapshot(path));
    (TEST_FOLDER.is_match(path) || is_known_name) && !PROSE.is_match(path)
}

pub fn is_in_test_folder(path: &str) -> bool {
    TEST_FOLDER.is_match(path)
}

fn is_snapshot(path: &str) -> bool {
    path.ends_with(".snap") || path.ends_with(".golden")
}

pub fn is_test_code(path: &str) -> bool {
    is_for_tests(path) && CODE.is_match(path) && (TEST_NAME.is_match(path) || !DATA_FOLDER.is_match(path))
}

/// Whether a file of the tests is named like one that only helps them.
pub fn is_support(path: &str) -> bool {
    SUPPORT.is_match(path)
}

pub fn is_code(path: &str) -> bool {
    CODE.is_match(path)
}

pub fn is_ci(path: &str) -> bool {
    CI.is_match(path)
}

pub fn is_vendored(path: &str) -> bool {
    VENDORED.is_match(path)
}
