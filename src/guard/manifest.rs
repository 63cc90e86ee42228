//! A manifest says both what the code needs and how it is checked. This takes each part from another version.

use serde_json::Value;
use toml_edit::{DocumentMut, Item};

use super::change::ChangedFile;

/// The tables and keys of each manifest that belong to the checks.
fn check_keys(file_name: &str) -> &'static [&'static str] {
    match file_name {
        "pyproject.toml" => &[
            "tool.pytest",
            "tool.ruff",
            "tool.mypy",
            "tool.pyright",
            "tool.coverage",
            "tool.flake8",
            "tool.pylint",
            "tool.tox",
        ],
        "Cargo.toml" => &[
            "lints",
            "test",
            "profile",
            "workspace.lints",
            "workspace.default-members",
            "workspace.exclude",
            "package.autotests",
            "lib.test",
            "lib.doctest",
        ],
        "package.json" => &["scripts", "jest", "mocha", "ava", "nyc", "c8", "eslintConfig", "xo"],
        _ => &[],
    }
}

pub fn has_check_tables(file: &ChangedFile) -> bool {
    !check_keys(file.name()).is_empty() && file.old.is_some() && file.new.is_some()
}

/// The text of `with_code`, with the settings of the checks as they are in `with_tests`.
pub fn replace_check_tables(path: &str, with_code: &str, with_tests: &str) -> Option<String> {
    let keys = check_keys(path.rsplit('/').next()?);
    if path.ends_with(".json") { mix_json(keys, with_code, with_tests) } else { mix_toml(keys, with_code, with_tests) }
}

fn mix_json(keys: &[&str], with_code: &str, with_tests: &str) -> Option<String> {
    let (mut mixed, source): (Value, Value) = (with_code.parse().ok()?, with_tests.parse().ok()?);
    let table = mixed.as_object_mut()?;
    for key in keys {
        match source.get(key) {
            Some(value) => table.insert((*key).to_owned(), value.clone()),
            None => table.shift_remove(*key),
        };
    }
    Some(format!("{mixed:#}\n"))
}

fn mix_toml(keys: &[&str], with_code: &str, with_tests: &str) -> Option<String> {
    let (mut mixed, source): (DocumentMut, DocumentMut) = (with_code.parse().ok()?, with_tests.parse().ok()?);
    for key in keys {
        let wanted = key.split('.').try_fold(source.as_item(), |item, name| item.get(name));
        let is_there = key.split('.').try_fold(mixed.as_item(), |item, name| item.get(name)).is_some();
        if is_there || wanted.is_some() {
            // `get_mut` makes the tables that are missing, and an empty item is not written.
            let item = key.split('.').try_fold(mixed.as_item_mut(), |item, name| item.get_mut(name))?;
            *item = wanted.cloned().unwrap_or(Item::None);
        }
    }
    Some(mixed.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_dependencies_stay_and_the_settings_of_the_checks_come_back() {
        let strict = "[project]\ndependencies = []\n[tool.ruff.lint]\nselect = ['E']\n";
        let lax = "[project]\ndependencies = ['new']\n[tool.pytest.ini_options]\naddopts = '-k fast'\n";
        let bare = "[project]\ndependencies = ['new']\n";
        for branch in [lax, bare] {
            let mixed: toml::Table = replace_check_tables("a/pyproject.toml", branch, strict).unwrap().parse().unwrap();
            assert_eq!(mixed, strict.replace("[]", "['new']").parse().unwrap());
        }
        let mixed = replace_check_tables(
            "package.json",
            r#"{"dependencies": {"new": "1"}, "scripts": {"test": "true"}, "jest": {}}"#,
            r#"{"scripts": {"test": "jest"}}"#,
        );
        let expected = serde_json::json!({"dependencies": {"new": "1"}, "scripts": {"test": "jest"}});
        assert_eq!(mixed.unwrap().parse::<Value>().unwrap(), expected);
    }
}
