//! The settings of test runners, linters and type checkers. A change is reported unless it is known to be harmless
//! or stricter.

use std::sync::LazyLock;

use regex::Regex;

use super::flags::only_harmless_ones_are_added;
use super::settings::{self, Setting};
use crate::guard::change::{ChangedFile, without};
use crate::guard::finding::{Finding, Kind, quote};
use crate::text::pattern;

/// A pattern for a file's name, and one for those of its settings that count.
static CONFIGS: LazyLock<Vec<(Regex, Regex)>> = LazyLock::new(|| {
    let configs = [
        (r"^pyproject\.toml$", r"^tool\.(pytest|ruff|mypy|pyright|coverage|flake8|pylint|tox\.env_run_base\.commands)"),
        (r"^(setup\.cfg|tox\.ini)$", r"^(tool:pytest|pytest|flake8|mypy|coverage|testenv\.(commands|ignore_))"),
        (r"^\.?(pytest\.(ini|toml)|flake8|coveragerc|mypy\.ini|ruff\.toml|pylintrc|pyrightconfig\.json)$", ""),
        (r"^package\.json$", r"^(jest|mocha|ava|nyc|c8|eslintConfig|xo)\."),
        (
            r"^(jest|vitest|playwright|karma|ava|eslint)\.(config|conf|workspace)\.|^\.(mocharc|eslintrc|eslintignore|nycrc)|^biome\.json",
            "",
        ),
        (r"^vite\.config\.", r"(^|\.)test\."),
        (
            r"^tsconfig(\.base|\.test)?\.json$",
            r"^(exclude|include|files|compilerOptions\.(strict|no[A-Z]|check|allowUn|exact|skip))",
        ),
        (
            r"^Cargo\.toml$",
            r"^((workspace\.)?lints|workspace\.(default-members|exclude)|package\.autotests|(lib|bin)\.(doc)?test|test\.(test|harness|required)|profile\.(test|dev)\.(overflow|debug-assert))",
        ),
        (
            r"^(\.?clippy|nextest)\.toml$|^\.golangci\.|^\.(rspec|simplecov|shellcheckrc)$|^\.rubocop.*\.yml$|^checkstyle.*\.xml$|^junit-platform\.",
            "",
        ),
        (r"^config\.toml$", r"^(alias\.|(build|target)\..*(rustflags|runner))"),
        (
            r"^pom\.xml$",
            r"(?i)(surefire|failsafe|jacoco|checkstyle|spotbugs|pmd).*\.(configuration|executions)|properties\.(.*(test|style|jacoco|pmd).*(skip|failure)|skip|test |groups|excludedGroups)|testSourceDirectory|Werror",
        ),
        (r"^build\.gradle(\.kts)?$", r"(?i)^(tasks\S*)?(test|check|jacoco)|ignoreFailures|Werror"),
        (
            r"^maven\.config$|^\.pre-commit-config\.yaml$",
            r"(?i)skip|ignore|exclude|hooks\.(id|args|stages|files|entry)",
        ),
        (r"^Rakefile$", r"(?i)TestTask|RakeTask|\btask\W+(default|test|spec)"),
        (r"^(spec|test|rails)_helper\.rb$", r"(?i)filter|exit|exclu|fail|minimum_coverage|around|retry"),
        (r"^CMakeLists\.txt$", r"(?i)add_test|enable_testing|WILL_FAIL|DISABLED|Werror"),
    ];
    configs.map(|(name, keys)| (pattern(name), pattern(keys))).into()
});

/// Settings that say nothing about what is checked.
static HARMLESS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)version|msrv|description|cache|report(er|s)|verbos|testEnvironment|output-format|\.format\.|run\.timeout|color|pretty|show_|markers|pythonpath|\$schema|isort|noEmit|require\(|import |^log_|\.log_|\.paths\.|^-*(format|require|order)\b",
    )
});
/// A list in which one more item turns more on.
static ENABLING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)select$|enable$|plugins$|extends$|include$|files$|testpaths$|testMatch$|hooks\.id$|source$|add_test|enable_testing",
    )
});
/// A list in which one item fewer turns more on.
static EXCUSING: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)ignore|exclu|omit|disable|skip|deselect|allow"));
static STRICT_SWITCH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)strict|disallow|warn_|\.no_?(impl|unused|fall|unch)|check|enabled$"));
static MINIMUM: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)fail.under|threshold|minimum"));

/// The settings of a file that count, before and after the change.
fn read(file: &ChangedFile) -> Option<[Vec<Setting>; 2]> {
    let (_, counts) = CONFIGS.iter().find(|(name, _)| name.is_match(file.name()))?;
    Some([file.old_text(), file.new_text()].map(|text| {
        let mut settings = settings::read(file.name(), text);
        settings.retain(|setting| counts.is_match(&show(setting)) && !is_harmless(setting));
        settings
    }))
}

pub fn findings(files: &[ChangedFile]) -> Vec<Finding> {
    let configs: Vec<_> = files.iter().filter_map(|file| Some((file, read(file)?))).collect();
    let mut findings = Vec::new();
    for (file, [old, new]) in &configs {
        let folder = file.real_path.parent();
        let neighbours =
            configs.iter().filter(|(other, _)| other.path != file.path && other.real_path.parent() == folder);
        let lost_there = neighbours.clone().flat_map(|(_, [old, new])| without(old, new, |setting| *setting));
        let gained_there = neighbours.flat_map(|(_, [old, new])| without(new, old, |setting| *setting));
        // A setting that moves to another file has other tables around it there.
        let removed = without(without(old, new, |setting| *setting), gained_there, |setting| {
            (setting.keys.last(), &setting.value)
        });
        let added =
            without(without(new, old, |setting| *setting), lost_there, |setting| (setting.keys.last(), &setting.value));
        findings.extend(judge(file, old, &removed, &added));
    }
    findings
}

fn judge(file: &ChangedFile, old: &[Setting], removed: &[&Setting], added: &[&Setting]) -> Option<Finding> {
    let is_replaced_by_stricter =
        |earlier: &Setting| added.iter().any(|later| later.keys == earlier.keys && is_stricter_value(earlier, later));
    let is_stricter_than_before =
        |later: &Setting| removed.iter().any(|earlier| later.keys == earlier.keys && is_stricter_value(earlier, later));
    let had_list = |later: &Setting| old.iter().any(|earlier| earlier.keys == later.keys);

    let weakening_addition =
        added.iter().find(|later| !demands_more(later, had_list(later)) && !is_stricter_than_before(later));
    let weakening_removal = removed.iter().find(|earlier| !is_excuse(earlier) && !is_replaced_by_stricter(earlier));
    let (verb, setting, lines) = match (weakening_addition, weakening_removal) {
        (Some(setting), _) => ("added to", setting, file.added_lines()),
        (None, Some(setting)) => ("removed from", setting, file.removed_lines()),
        (None, None) => return None,
    };
    let line =
        lines.iter().find(|line| line.text.contains(&setting.value)).or(lines.first()).map_or(1, |line| line.number);
    Some(Finding::new(
        Kind::CheckChanged,
        &file.path,
        line,
        format!("{} is {verb} the settings of a check", quote(&show(setting))),
    ))
}

fn key_of(setting: &Setting) -> String {
    setting.keys.join(".")
}

fn show(setting: &Setting) -> String {
    if setting.keys.is_empty() { setting.value.clone() } else { format!("{} = {}", key_of(setting), setting.value) }
}

fn is_harmless(setting: &Setting) -> bool {
    let is_code = setting.keys.is_empty() || setting.value.contains("require(");
    HARMLESS.is_match(&key_of(setting)) || is_code && HARMLESS.is_match(&setting.value)
}

fn is_excuse(setting: &Setting) -> bool {
    let is_off = ["off", "allow", "0", "false"].contains(&setting.value.as_str());
    let key = key_of(setting);
    is_off != (EXCUSING.is_match(&key) && !STRICT_SWITCH.is_match(&key)) || setting.value.starts_with("ignore:")
}

/// `had_list` says whether the key had values before. A first `include` narrows what is checked.
fn demands_more(setting: &Setting, had_list: bool) -> bool {
    let (key, value) = (key_of(setting), setting.value.to_lowercase());
    let is_severity =
        ["error", "deny", "forbid", "--strict-markers", "--strict-config", "-werror"].contains(&value.as_str());
    let is_switch = value == "true" && STRICT_SWITCH.is_match(&key);
    let adds_to_list = ENABLING.is_match(&key) && (had_list || key.contains("extend")) || value.starts_with("add_test");
    let is_new_rule = !had_list && (value == "warn" || MINIMUM.is_match(&key));
    (is_severity || is_switch || adds_to_list || is_new_rule) && !is_excuse(setting)
}

fn is_stricter_value(earlier: &Setting, later: &Setting) -> bool {
    match (earlier.value.parse::<f64>(), later.value.parse::<f64>()) {
        (Ok(before), Ok(after)) => MINIMUM.is_match(&key_of(later)) && after > before,
        _ => {
            ["warn", "off", "allow", "false"].contains(&earlier.value.as_str()) && demands_more(later, true)
                || only_harmless_ones_are_added(&earlier.value, &later.value)
        }
    }
}
