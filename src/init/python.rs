//! Python projects, with uv or with pip and a virtual environment.

use toml::{Table, Value};

use super::stacks::{MissingTool, ProjectFiles, Recipe, SetupStep};
use crate::text::shell_word;

const REQUIREMENTS: [&str; 5] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements-test.txt",
    "dev-requirements.txt",
    "requirements/dev.txt",
];
/// The usual names of the extras and groups that hold test tools.
const DEV_GROUPS: [&str; 4] = ["dev", "test", "tests", "lint"];

const VENV_PYTHON: &str = ".venv/bin/python";

/// A module to run with `python -m`.
struct ModuleCheck {
    module: &'static str,
    arguments: String,
}

pub fn detect(files: &ProjectFiles, recipe: &mut Recipe) {
    let tests: Vec<&str> = files.names().filter(|name| is_test(name)).collect();
    let has_manifest = files.has_any(&["pyproject.toml", "setup.py"]) || files.has_any(&REQUIREMENTS);
    // Test files alone make a Python project only if no other stack was found.
    if !has_manifest && (tests.is_empty() || !recipe.sources.is_empty()) {
        return;
    }
    let pyproject = match files.text("pyproject.toml").parse::<Table>() {
        Ok(table) => table,
        Err(error) => {
            recipe.warnings.push(format!("pyproject.toml cannot be read ({}), so it was left aside", error.message()));
            Table::new()
        }
    };
    let manifests =
        REQUIREMENTS.iter().chain(&["pyproject.toml", "setup.py"]).map(|name| files.text(name)).collect::<String>();
    let checks = find_checks(files, &pyproject, &manifests, &tests);
    let tools: Vec<&str> = checks.iter().map(|check| check.module).filter(|module| *module != "unittest").collect();

    let uses_uv = files.has("uv.lock") || lookup(&pyproject, &["tool", "uv"]).is_some();
    let install =
        if uses_uv { Some(uv_install(files, &pyproject, &tools)) } else { pip_install(files, &pyproject, &tools) };
    let python = if install.is_some() { VENV_PYTHON } else { "python3" };
    recipe.sources.push(if uses_uv { "uv" } else { "pip" });
    recipe.fast.extend(checks.iter().map(|check| format!("{python} -m {}{}", check.module, check.arguments)));
    if let Some(command) = install {
        let inputs = vec!["pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "*requirements*"];
        recipe.setup.push(SetupStep { command, inputs });
        recipe.keep.extend(["/.venv", "*.egg-info"]);
        recipe.caches.push(if uses_uv { "~/.cache/uv" } else { "~/.cache/pip" });
    }
    if uses_uv {
        recipe.missing_tools.push(MissingTool { name: "uv", dockerfile: "RUN pip install --break-system-packages uv" });
    }
}

fn is_test(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

/// The value at a path of keys.
fn lookup<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
}

/// `manifests` is the text of all files that can list dependencies.
fn find_checks(files: &ProjectFiles, pyproject: &Table, manifests: &str, tests: &[&str]) -> Vec<ModuleCheck> {
    let is_configured =
        |tool: &str, config_files: &[&str]| lookup(pyproject, &["tool", tool]).is_some() || files.has_any(config_files);
    let check = |module, arguments: &str| ModuleCheck { module, arguments: arguments.to_owned() };
    let mut checks = Vec::new();
    if is_configured("ruff", &["ruff.toml", ".ruff.toml"]) {
        checks.push(check("ruff", " check ."));
    }
    if is_configured("mypy", &["mypy.ini", ".mypy.ini"]) {
        let lists_files = lookup(pyproject, &["tool", "mypy", "files"]).is_some();
        checks.push(check("mypy", if lists_files { "" } else { " ." }));
    }
    // Both pytest and unittest fail if there is no test.
    let Some(first) = tests.first() else { return checks };
    let folder = first.rsplit_once('/').map_or("", |(folder, _)| folder);
    let suits_unittest = |test: &&str| {
        test.strip_prefix(folder).is_some_and(|name| name.trim_start_matches('/').starts_with("test_"))
            && files.text(test).contains("TestCase")
    };
    let needs_pytest = manifests.contains("pytest") || files.has("pytest.ini") || !tests.iter().all(suits_unittest);
    let test_check = if needs_pytest {
        check("pytest", "")
    } else if folder.is_empty() || files.has(&format!("{folder}/__init__.py")) {
        check("unittest", " discover")
    } else {
        check("unittest", &format!(" discover -s {}", shell_word(folder)))
    };
    checks.push(test_check);
    checks
}

/// The names and contents of the [`DEV_GROUPS`] in the table at `keys`.
fn dev_groups<'a>(pyproject: &'a Table, keys: &'a [&str]) -> impl Iterator<Item = (&'static str, &'a Value)> {
    DEV_GROUPS.into_iter().filter_map(|name| Some((name, lookup(pyproject, keys)?.get(name)?)))
}

fn uv_install(files: &ProjectFiles, pyproject: &Table, tools: &[&str]) -> String {
    let mut command = if files.has("uv.lock") { "uv sync --locked" } else { "uv sync" }.to_owned();
    for (flag, keys) in [("--extra", &["project", "optional-dependencies"][..]), ("--group", &["dependency-groups"])] {
        for (name, _) in dev_groups(pyproject, keys) {
            command.push_str(&format!(" {flag} {name}"));
        }
    }
    let lockfile = files.text("uv.lock");
    let unlisted: Vec<&str> =
        tools.iter().copied().filter(|tool| !lockfile.contains(&format!("name = \"{tool}\""))).collect();
    if unlisted.is_empty() { command } else { format!("{command} && uv pip install {}", unlisted.join(" ")) }
}

/// The strings in a TOML array, quoted for the shell.
fn shell_words(list: &Value) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items.filter_map(Value::as_str).map(|item| shell_word(item).into_owned()).collect()
}

/// The setup command, or `None` if there is nothing to install.
fn pip_install(files: &ProjectFiles, pyproject: &Table, tools: &[&str]) -> Option<String> {
    let mut packages: Vec<String> =
        REQUIREMENTS.iter().filter(|name| files.has(name)).map(|name| format!("-r {name}")).collect();
    let extras: Vec<_> = dev_groups(pyproject, &["project", "optional-dependencies"]).collect();
    let has_src_layout = pyproject.contains_key("project") && files.names().any(|name| name.starts_with("src/"));
    if pyproject.contains_key("build-system") || files.has("setup.py") || has_src_layout {
        let names: Vec<&str> = extras.iter().map(|(name, _)| *name).collect();
        packages.push(if names.is_empty() { "-e .".to_owned() } else { format!("-e '.[{}]'", names.join(",")) });
    } else {
        // This application runs in place, and pip may be unable to build it. So only its dependencies are installed.
        if let Some(dependencies) = lookup(pyproject, &["project", "dependencies"]) {
            packages.extend(shell_words(dependencies));
        }
        packages.extend(extras.iter().flat_map(|(_, list)| shell_words(list)));
    }
    packages.extend(dev_groups(pyproject, &["dependency-groups"]).flat_map(|(_, list)| shell_words(list)));
    for tool in tools {
        if !packages.iter().any(|item| item == tool) {
            packages.push((*tool).to_owned());
        }
    }
    if packages.is_empty() {
        return None;
    }
    Some(format!("python3 -m venv .venv && .venv/bin/pip install {}", packages.join(" ")))
}
