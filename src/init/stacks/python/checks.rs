//! The tests and the linters of a Python project. Each check is what follows `python -m`.

use super::install::Requirements;
use super::{Manager, PythonProject};
use crate::git::submodules::declared_paths;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::{Found, Sources, pre_commit};
use crate::init::stacks::{adopt_surroundings, command_line, has_flag, unpinned};
use crate::text::shell_word;

/// Each linter as CI calls it, and the flag with which it only reports.
const LINTERS: [(&[&str], &str); 6] = [
    (&["ruff", "check"], "--no-fix"),
    (&["ruff", "format"], "--check"),
    (&["black"], "--check"),
    (&["isort"], "--check"),
    (&["flake8"], ""),
    (&["mypy"], ""),
];
/// A flag of pytest's, and the plugin that adds it.
const PLUGINS: [(&str, &str); 4] = [
    ("--cov", "pytest-cov"),
    ("--numprocesses", "pytest-xdist"),
    ("-n ", "pytest-xdist"),
    ("--timeout", "pytest-timeout"),
];
const PYTEST_CONFIGS: [&str; 4] = ["pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"];

pub fn is_test(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

impl PythonProject<'_> {
    /// A linter becomes a check only in the version that the project uses, because another may be red from the start.
    pub(super) fn linters(
        &self,
        sources: &Sources,
        requirements: &mut Requirements,
        recipe: &mut Recipe,
    ) -> Vec<Sourced> {
        let mut checks: Vec<Sourced> = Vec::new();
        let mut suggest = |command: &str, reason: &str| {
            recipe.add_optional(self.folder, &format!(".venv/bin/python -m {command}"), reason)
        };
        let hooks = if self.folder.path.is_empty() { pre_commit::linters(self.folder.files) } else { Vec::new() };
        for hook in &hooks {
            let command = format!("{} {}", hook.package, hook.arguments);
            match &hook.exact_version {
                Some(_) if !pre_commit::is_enforced(self.folder, sources) => {
                    suggest(&command, &format!("{} has this, but CI does not run it", pre_commit::FILE));
                }
                Some(version) => {
                    requirements.add_package(&format!("{}=={version}", hook.package));
                    checks.push(Sourced::new(command, pre_commit::FILE));
                }
                None => suggest(&command, &format!("{} runs this, but in a custom way", pre_commit::FILE)),
            }
        }
        for (call, only_report) in LINTERS {
            let package = call[0];
            let Some(found) = sources.find(self.folder, call).find(|found| !has_flag(found.args, &["--version"]))
            else {
                continue;
            };
            if hooks.iter().any(|hook| hook.package == package) {
                continue;
            }
            let mut args: Vec<String> = found.args.iter().filter(|word| !word.contains("fix")).cloned().collect();
            if !only_report.is_empty() && !has_flag(&args, &[only_report]) {
                args.insert(0, only_report.to_owned());
            }
            let command = command_line(&call.join(" "), &args);
            let exact = format!("{package}==");
            let is_pinned =
                self.is_locked(package) || found.job.steps.iter().any(|step| has_flag(&step.words, &[&exact]));
            if is_pinned && !found.args.iter().any(|word| word.contains('$')) {
                requirements.add_from_job(found.job, self);
                requirements.add_locked(package, self);
                checks.push(Sourced::new(command, &found.step.source));
            } else {
                suggest(&command, &unpinned(&found.step.source));
            }
        }
        let has_ruff_config =
            self.setting(&["tool", "ruff"]).is_some() || self.folder.find(&["ruff.toml", ".ruff.toml"]).is_some();
        if !sources.has_ci && checks.is_empty() && has_ruff_config {
            requirements.add_locked("ruff", self);
            checks.push(Sourced::new("ruff check --no-fix .", "the settings for ruff"));
        }
        checks
    }

    pub(super) fn is_locked(&self, package: &str) -> bool {
        let lockfile = if self.manager == Manager::Poetry { "poetry.lock" } else { "uv.lock" };
        self.folder.text(lockfile).contains(&format!("\nname = \"{package}\"\n"))
    }

    pub(super) fn tests(
        &self,
        sources: &Sources,
        requirements: &mut Requirements,
        recipe: &mut Recipe,
    ) -> Option<Sourced> {
        let run_by_project = |module: &'static [&'static str]| {
            let is_usual = |found: &Found<'_>| !has_flag(found.args, &["--version", "--collect-only", "--codspeed"]);
            Some((module[0], sources.find(self.folder, module).find(is_usual)?))
        };
        let mut check = match run_by_project(&["pytest"]).or_else(|| run_by_project(&["unittest"])) {
            Some((module, found)) => {
                requirements.source = Some(found.job.source.clone());
                let installs_something = requirements.add_from_job(found.job, self);
                if !installs_something && module == "pytest" {
                    requirements.add_usual(self);
                }
                adopt_surroundings(&found, recipe);
                let command = |args: &[String]| {
                    let args: Vec<String> =
                        args.iter().filter(|word| !word.contains("snapshot-update")).cloned().collect();
                    command_line(module, &args)
                };
                let other_runs = found.job.steps_in(self.folder).filter_map(|step| step.args_of(&[module]));
                for other in other_runs.filter(|args| *args != found.args) {
                    let reason = format!("{} also runs this, which may be slow or need a server", found.job.source);
                    recipe.add_optional(self.folder, &format!(".venv/bin/python -m {}", command(other)), &reason);
                }
                Sourced::new(command(found.args), &found.step.source)
            }
            None => {
                let check = self.tests_by_file_names()?;
                requirements.add_usual(self);
                check
            }
        };
        if check.value.starts_with("pytest") {
            requirements.add_locked("pytest", self);
            // A submodule's own tests belong to another project, with other dependencies.
            for path in declared_paths(&self.folder.text(".gitmodules")) {
                check.value += &format!(" --ignore {}", shell_word(path));
            }
            let configs = PYTEST_CONFIGS.map(|name| self.folder.text(name)).concat();
            let default_flags =
                configs.split_once("addopts").and_then(|(_, rest)| rest.split("\n\n").next()).unwrap_or_default();
            for (flag, plugin) in PLUGINS {
                if check.value.contains(flag) || default_flags.contains(flag) {
                    requirements.add_locked(plugin, self);
                }
            }
        }
        Some(check)
    }

    /// Both pytest and unittest fail if there is no test, so a project without test files gets no such check.
    fn tests_by_file_names(&self) -> Option<Sourced> {
        let folder = self.folder;
        let tests: Vec<&str> = folder.names().filter(|name| is_test(name)).collect();
        let first = tests.first()?;
        let test_folder = first.rsplit_once('/').map_or("", |(path, _)| path);
        let suits_unittest = |test: &&str| {
            test.strip_prefix(test_folder).is_some_and(|name| name.trim_start_matches('/').starts_with("test_"))
                && folder.text(test).contains("TestCase")
        };
        let mut manifests = PYTEST_CONFIGS.into_iter().chain(["setup.py"]).chain(self.requirement_files());
        let names_pytest = manifests.any(|name| folder.text(name).contains("pytest"));
        let command = if names_pytest || !tests.iter().all(suits_unittest) {
            "pytest".to_owned()
        } else if test_folder.is_empty() || folder.has(&format!("{test_folder}/__init__.py")) {
            "unittest discover".to_owned()
        } else {
            format!("unittest discover -s {}", shell_word(test_folder))
        };
        Some(Sourced::new(command, format!("test files such as {}", folder.join(first))))
    }
}
