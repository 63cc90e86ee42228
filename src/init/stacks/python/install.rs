//! What a Python project's checks need, and the command that installs it.

use std::collections::BTreeSet;

use toml::Value;

use super::{Manager, PythonProject};
use crate::init::sources::{Job, Sources, versions};
use crate::init::stacks::has_flag;
use crate::text::shell_word;

const EXTRAS: [&str; 2] = ["project", "optional-dependencies"];
const GROUPS: [&str; 1] = ["dependency-groups"];
/// The usual names of the extras, groups and requirements files that hold test tools.
const FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];
/// CI installs these to run or report its jobs, and the checks do not need them.
const CI_TOOLS: [&str; 12] =
    ["pip", "tox", "nox", "uv", "poetry", "hatch", "pdm", "build", "twine", "codecov", "coveralls", "pre-commit"];
/// Groups that include groups are followed this far.
const MAX_DEPTH: usize = 5;

#[derive(Default)]
pub struct Requirements {
    files: BTreeSet<String>,
    extras: BTreeSet<String>,
    groups: BTreeSet<String>,
    packages: BTreeSet<String>,
    /// The file that says what the tests need.
    pub source: Option<String>,
}

impl Requirements {
    pub fn add_package(&mut self, requirement: &str) {
        self.packages.insert(requirement.to_owned());
    }

    /// Makes sure that `package` is installed, from one of the project's own lists if one has it.
    pub(super) fn add_locked(&mut self, package: &str, project: &PythonProject<'_>) {
        let has_package = |requirements: Vec<String>| requirements.iter().any(|other| package_name(other) == package);
        let in_group = |name: &String| has_package(project.group(name, MAX_DEPTH));
        let in_extra = |name: &String| has_package(project.extra(name));
        let is_installed = self.groups.iter().any(in_group)
            || self.extras.iter().any(in_extra)
            || has_package(self.packages.iter().cloned().collect())
            || (project.manager == Manager::Poetry && project.is_locked(package));
        if is_installed {
            return;
        }
        let smallest_group =
            project.names(&GROUPS).into_iter().filter(in_group).min_by_key(|name| project.group(name, MAX_DEPTH).len());
        if let Some(group) = smallest_group {
            self.groups.insert(group);
        } else if let Some(extra) = project.names(&EXTRAS).into_iter().find(in_extra) {
            self.extras.insert(extra);
        } else {
            self.add_package(package);
        }
    }

    /// Adds what a job installs. Returns whether that is more than the project itself.
    pub(super) fn add_from_job(&mut self, job: &Job, project: &PythonProject<'_>) -> bool {
        let mut found = Self::default();
        for step in job.steps_in(project.folder) {
            if let Some(args) = step.args_of(&["pip", "install"]).or(step.args_of(&["pip3", "install"])) {
                found.read_flags(args, project);
                found.read_packages(args);
            } else if let Some(args) = step.args_of(&["uv"]).or(step.args_of(&["poetry", "install"])) {
                found.read_flags(args, project);
            }
        }
        found.files.retain(|name| project.folder.has(name));
        found.extras.retain(|name| project.extra_names().contains(name));
        found.groups.retain(|name| project.group_names().contains(name));
        let is_more =
            [&found.files, &found.extras, &found.groups, &found.packages].iter().any(|names| !names.is_empty());
        self.files.extend(found.files);
        self.extras.extend(found.extras);
        self.groups.extend(found.groups);
        self.packages.extend(found.packages);
        is_more
    }

    fn read_flags(&mut self, args: &[String], project: &PythonProject<'_>) {
        let words = crate::init::sources::split_flags(args);
        for pair in words.windows(2) {
            let names = pair[1].split(',').map(|name| name.trim_start_matches("./").to_owned());
            match pair[0] {
                "-r" | "--requirement" | "-Ur" => self.files.extend(names),
                "--extra" | "--extras" | "-E" => self.extras.extend(names),
                "--group" | "--only-group" | "--with" => self.groups.extend(names),
                _ => {}
            }
        }
        if words.contains(&"--all-extras") {
            self.extras.extend(project.extra_names());
        }
        if words.contains(&"--all-groups") {
            self.groups.extend(project.group_names());
        }
    }

    fn read_packages(&mut self, args: &[String]) {
        let flags_with_value = [
            "-r",
            "-Ur",
            "--requirement",
            "-c",
            "--group",
            "--python",
            "--no-binary",
            "--only-binary",
            "--upgrade-strategy",
        ];
        for (index, word) in args.iter().enumerate() {
            let is_value = index > 0 && flags_with_value.contains(&args[index - 1].as_str());
            let name = package_name(word);
            let is_ci_tool = CI_TOOLS.contains(&name.as_str()) || name.starts_with("tox-");
            if let Some((_, extras)) = word.split_once(".[") {
                self.extras.extend(extras.trim_end_matches(']').split(',').map(|extra| extra.trim().to_owned()));
            } else if word.starts_with(char::is_alphabetic)
                && !is_value
                && !is_ci_tool
                && !word.contains(['$', '/', '*'])
            {
                self.add_package(word);
            }
        }
    }

    /// Keeps each dependency at or below the newest version that CI tests, because a later one may break the tests.
    pub(super) fn limit_to_tested(&mut self, sources: &Sources, project: &PythonProject<'_>) {
        for dependency in strings(project.setting(&["project", "dependencies"])) {
            let name = package_name(&dependency);
            let tested = sources.jobs.iter().flat_map(|job| &job.library_versions);
            let tested: Vec<&String> =
                tested.filter(|(library, _)| package_name(library) == name).map(|(_, version)| version).collect();
            let is_exact = |version: &&String| version.split('.').all(|part| part.parse::<u32>().is_ok());
            if tested.iter().all(is_exact)
                && let Some(newest) = tested.into_iter().max_by_key(|version| versions::parts(version))
            {
                self.add_package(&format!("{name}<={newest}"));
            }
        }
    }

    /// Adds the lists that have the usual names. Those for development count only if there are none for tests.
    pub(super) fn add_usual(&mut self, project: &PythonProject<'_>) {
        for names in [&FOR_TESTS[..], &["dev"]] {
            let is_named = |name: &&str| name.split(['-', '_', '/', '.']).any(|word| names.contains(&word));
            let files: Vec<&str> = project.requirement_files().filter(is_named).collect();
            let extras: Vec<String> =
                project.extra_names().into_iter().filter(|name| names.contains(&name.as_str())).collect();
            let groups: Vec<String> =
                project.group_names().into_iter().filter(|name| names.contains(&name.as_str())).collect();
            let has_found = !files.is_empty() || !extras.is_empty() || !groups.is_empty();
            self.files.extend(files.into_iter().map(String::from));
            self.extras.extend(extras);
            self.groups.extend(groups);
            if has_found {
                return;
            }
        }
    }
}

/// The `pytest` of `pytest>=8; python_version > "3.9"`.
fn package_name(requirement: &str) -> String {
    let name = requirement.split(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).next().unwrap_or_default();
    name.to_lowercase().replace('_', "-")
}

fn strings(list: Option<&Value>) -> Vec<String> {
    list.and_then(Value::as_array).into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

/// ` FLAG NAME` for each name.
fn flags<'a>(flag: &str, names: impl IntoIterator<Item = &'a String>) -> String {
    names.into_iter().map(|name| format!("{flag} {}", shell_word(name))).collect()
}

impl PythonProject<'_> {
    pub(super) fn requirement_files(&self) -> impl Iterator<Item = &str> {
        let is_near = |name: &str| {
            !name.contains('/')
                || ["requirements/", "tests/"]
                    .iter()
                    .any(|folder| name.strip_prefix(folder).is_some_and(|rest| !rest.contains('/')))
        };
        self.folder.names().filter(move |name| name.contains("requirements") && name.ends_with(".txt") && is_near(name))
    }

    fn names(&self, keys: &[&str]) -> Vec<String> {
        self.setting(keys).and_then(Value::as_table).into_iter().flat_map(|table| table.keys().cloned()).collect()
    }

    fn group_names(&self) -> Vec<String> {
        [self.names(&GROUPS), self.names(&["tool", "poetry", "group"])].concat()
    }

    /// Those of `setup.py` and `setup.cfg` are guessed from their text. pip only warns of a wrong one.
    fn extra_names(&self) -> Vec<String> {
        let legacy = self.folder.text("setup.py") + &self.folder.text("setup.cfg");
        let declared = legacy.split_once("extras_require").map_or("", |(_, rest)| rest);
        let words: BTreeSet<&str> = declared.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').collect();
        let guessed =
            FOR_TESTS.iter().chain(&["dev", "all"]).filter(|name| words.contains(**name)).map(ToString::to_string);
        self.names(&EXTRAS).into_iter().chain(self.names(&["tool", "poetry", "extras"])).chain(guessed).collect()
    }

    fn extra(&self, name: &str) -> Vec<String> {
        strings(self.setting(&EXTRAS).and_then(|extras| extras.get(name)))
    }

    fn group(&self, name: &str, depth: usize) -> Vec<String> {
        let list = self.setting(&GROUPS).and_then(|groups| groups.get(name));
        let included =
            list.and_then(Value::as_array).into_iter().flatten().filter_map(|item| item.get("include-group")?.as_str());
        let mut requirements = strings(list);
        if depth > 0 {
            requirements.extend(included.flat_map(|other| self.group(other, depth - 1)));
        }
        requirements
    }

    /// The setup command, or `None` if there is nothing to install.
    pub(super) fn install_command(&self, needs: &Requirements, sources: &Sources) -> Option<String> {
        let unlisted = flags(" -r", &needs.files) + &flags("", &needs.packages);
        let and_unlisted = |installer: &str| {
            if unlisted.is_empty() { String::new() } else { format!(" && {installer} install{unlisted}") }
        };
        match self.manager {
            Manager::Uv => {
                // `--locked` also fails on a lock file that is out of date, so it is used only if the project does.
                let is_strict = sources.find(self.folder, &["uv"]).any(|found| has_flag(found.args, &["--locked"]));
                let lock_flag = if is_strict { " --locked" } else { " --frozen" };
                let locked = if self.folder.has("uv.lock") { lock_flag } else { "" };
                let members = if self.setting(&["tool", "uv", "workspace"]).is_some() { " --all-packages" } else { "" };
                let lists = flags(" --extra", &needs.extras) + &flags(" --group", &needs.groups);
                Some(format!("uv sync{locked}{members}{lists}{}", and_unlisted("uv pip")))
            }
            Manager::Poetry => {
                let lists = flags(" --extras", &needs.extras) + &flags(" --with", &needs.groups);
                Some(format!("python3 -m venv .venv && poetry install{lists}{}", and_unlisted(".venv/bin/pip")))
            }
            Manager::Pip => {
                let arguments = self.pip_arguments(needs) + &unlisted;
                (!arguments.is_empty()).then(|| format!("python3 -m venv .venv && .venv/bin/pip install{arguments}"))
            }
        }
    }

    /// The project and its groups, in the words of a pip that knows no groups.
    fn pip_arguments(&self, needs: &Requirements) -> String {
        let has_src_layout =
            self.pyproject.contains_key("project") && self.folder.names().any(|name| name.starts_with("src/"));
        let is_package = self.pyproject.contains_key("build-system") || self.folder.has("setup.py") || has_src_layout;
        let mut requirements: Vec<String> = needs.groups.iter().flat_map(|name| self.group(name, MAX_DEPTH)).collect();
        let mut arguments = String::new();
        if is_package {
            let extras: Vec<&str> = needs.extras.iter().map(String::as_str).collect();
            let target = if extras.is_empty() { ".".to_owned() } else { format!(".[{}]", extras.join(",")) };
            arguments += &flags(" -e", [&target]);
        } else {
            // This application runs in place, and pip may be unable to build it. So only its dependencies are installed.
            requirements.extend(strings(self.setting(&["project", "dependencies"])));
            requirements.extend(needs.extras.iter().flat_map(|name| self.extra(name)));
            if self.folder.has("requirements.txt") && !needs.files.contains("requirements.txt") {
                arguments += " -r requirements.txt";
            }
        }
        arguments + &flags("", &requirements)
    }
}
