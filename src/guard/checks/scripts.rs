//! The scripts, make targets and package scripts that the checks run.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::flags::only_harmless_ones_are_added;
use super::settings;
use crate::git::{Oid, Repo};
use crate::guard::change::{ChangedFile, lines, without};
use crate::guard::finding::{Finding, Kind, quote};
use crate::guard::paths::{self};
use crate::text::pattern;

/// The usual names, for a repository whose checks ralphd does not know.
static USUAL_SCRIPT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^((scripts?|bin|tools|ci|\.ci|tests?)/)?((run[-_]?)?(tests?|checks?|lint|ci)|run)(\.sh)?$")
});
static USUAL_TASK: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(?i)^(pre|post)?(tests?|check|lint|type-?check|vet|ci)([:_-](unit|ci|all|types))?$"));
/// The start of a rule or a variable in a Makefile or a justfile.
static MAKE_ENTRY: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:export +)?([\w./-]+)[^:=#]*[:=]"));

/// A script that a check's script calls may be the code under test. It belongs to the check if its path is like this.
static TOOL_PATH: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^(scripts?|tools|\.?ci|hack)/|(^|/)(check|lint|verify|run[-_]?(all|tests?))[^/]*$"));
/// A call of another script in `package.json`.
static SCRIPT_CALL: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:-]+)"));

/// A line that runs one more of the usual checkers, and does nothing else.
static CHECK_STEP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(pytest|mypy|ruff check|flake8|tsc|eslint|shellcheck|cargo (test|clippy|fmt --check)|go (test|vet))[\w ./=-]*$",
    )
});
/// These decide whether make runs any rule as it is written.
const MAKE_SETTINGS: [&str; 5] = [".IGNORE", ".ONESHELL", ".SHELLFLAGS", "MAKEFLAGS", "SHELL"];

/// Scripts that call scripts are followed this far.
const MAX_DEPTH: usize = 4;

/// Every word of the checks' commands, and of the scripts and tasks that those name.
pub struct CheckScripts {
    words: BTreeSet<String>,
    /// The words of the commands themselves that stand where a program does.
    programs: BTreeSet<String>,
}

impl CheckScripts {
    pub fn find(repo: &Repo, base: Oid, commands: &[String]) -> Result<Self> {
        let read = |path: &str| {
            anyhow::Ok(repo.read_file(base, Path::new(path))?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
        };
        let mut all_tasks = Vec::new();
        for name in ["Makefile", "justfile", "package.json"] {
            all_tasks.extend(tasks(name, &read(name)?.unwrap_or_default()));
        }
        let mut words = BTreeSet::new();
        let usual = all_tasks.iter().map(|(name, _)| name).filter(|name| USUAL_TASK.is_match(name));
        let mut text = commands.iter().chain(usual).cloned().collect::<Vec<_>>().join("\n");
        for _ in 0..MAX_DEPTH {
            let new: Vec<String> =
                words_of(&text).filter(|word| words.insert((*word).to_owned())).map(String::from).collect();
            text.clear();
            for word in &new {
                text.extend(
                    all_tasks
                        .iter()
                        .filter(|(name, _)| name == word && name != "build")
                        .map(|(_, body)| format!("{body}\n")),
                );
                let is_inside = !word.starts_with('/') && !word.contains("..");
                let script = if is_inside { read(word)?.filter(|text| is_shell_script(word, text)) } else { None };
                text.extend(script.map(|script| code_lines(&script).join("\n") + "\n"));
            }
        }
        let program = |command: &str| {
            words_of(command)
                .find(|word| !["sh", "bash", "exec"].contains(word) && !word.starts_with('-'))
                .map(String::from)
        };
        let programs =
            commands.iter().flat_map(|command| command.split(['&', ';', '|', '\n'])).filter_map(program).collect();
        Ok(Self { words, programs })
    }

    /// Whether a check or one of its scripts names the file.
    pub fn name(&self, path: &str) -> bool {
        self.words.contains(path)
    }

    pub fn findings(&self, file: &ChangedFile) -> Vec<Finding> {
        let Some(old) = &file.old else { return Vec::new() };
        let finding = |what: String| {
            let line = file.added_lines().first().or(file.removed_lines().first()).map_or(1, |line| line.number);
            Finding::new(Kind::CheckChanged, &file.path, line, what)
        };
        if self.is_script(file) {
            let how = difference(old, file.new_text()).filter(|_| !only_adds_checkers(old, file.new_text()));
            return how.map(|how| finding(format!("the script of a check {how}"))).into_iter().collect();
        }
        let (before, after) = (tasks(file.name(), old), tasks(file.name(), file.new_text()));
        let is_setting = |name: &String| MAKE_SETTINGS.contains(&name.as_str());
        let is_run = |name: &&String| {
            self.words.contains(*name) && *name != "build" || USUAL_TASK.is_match(name) || is_setting(name)
        };
        // A new task changes an existing check only if it runs by itself.
        let is_hook = |name: &&String| name.starts_with("pre") || name.starts_with("post") || is_setting(name);
        let names = before.keys().chain(after.keys().filter(|name| is_hook(name) && !before.contains_key(*name)));
        let changed = names.filter(is_run).filter_map(|name| {
            let body = |tasks: &'_ BTreeMap<String, String>| tasks.get(name).cloned().unwrap_or_default();
            let (old_body, new_body) = (body(&before), body(&after));
            let how = difference(&old_body, &new_body).filter(|_| !only_adds_steps(&old_body, &new_body))?;
            Some(finding(format!("the task {} of a check {how}", quote(name))))
        });
        changed.collect()
    }

    fn is_script(&self, file: &ChangedFile) -> bool {
        let is_shell = is_shell_script(&file.path, file.old_text());
        let is_tool = self.words.contains(&file.path)
            && TOOL_PATH.is_match(&file.path)
            && (is_shell || paths::is_code(&file.path));
        is_tool || is_shell && (self.programs.contains(&file.path) || USUAL_SCRIPT.is_match(&file.path))
    }
}

fn is_shell_script(path: &str, text: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    path.ends_with(".sh") || first_line.starts_with("#!") && first_line.contains("sh")
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && !"_-./:".contains(c));
    words.map(|word| word.trim_start_matches("./").trim_end_matches(':')).filter(|word| !word.is_empty())
}

fn code_lines(text: &str) -> Vec<&str> {
    lines(text).map(|line| line.text).filter(|line| !line.starts_with('#') || line.starts_with("#!")).collect()
}

/// Says how the commands in two texts differ. It continues a sentence about them.
fn difference(old: &str, new: &str) -> Option<String> {
    let (old, new) = (code_lines(old), code_lines(new));
    if old.len() == new.len() && old.iter().zip(&new).all(|(before, after)| only_harmless_ones_are_added(before, after))
    {
        return None;
    }
    match (without(&old, &new, |line| *line).first(), without(&new, &old, |line| *line).first()) {
        (Some(lost), Some(gained)) => Some(format!("now has {} instead of {}", quote(gained), quote(lost))),
        (Some(lost), None) => Some(format!("no longer has {}", quote(lost))),
        (None, Some(gained)) => Some(format!("now also has {}", quote(gained))),
        (None, None) => Some("now has its lines in another order".to_owned()),
    }
}

/// Without `set -e`, a further command would hide the exit code of the one before it.
fn only_adds_checkers(old: &str, new: &str) -> bool {
    let (before, after) = (code_lines(old), code_lines(new));
    let is_kept = |line: &&str| before.contains(line) || !CHECK_STEP.is_match(line);
    before.iter().any(|line| line.starts_with("set -e"))
        && after.iter().copied().filter(is_kept).eq(before.iter().copied())
}

/// Whether a task runs all that it ran before, and then more. Make and `&&` stop at the first failure.
fn only_adds_steps(old: &str, new: &str) -> bool {
    let Some(rest) = new.strip_prefix(old.trim_end()).filter(|_| !old.is_empty()) else { return false };
    (rest.starts_with('\n') || rest.starts_with(" && ")) && !rest.contains(['|', ';']) && !rest.contains(':')
}

/// The text of each task and variable in a file of a task runner, by its name.
fn tasks(file_name: &str, text: &str) -> BTreeMap<String, String> {
    let mut tasks: BTreeMap<String, String> = BTreeMap::new();
    if file_name == "package.json" {
        for setting in settings::read(file_name, text) {
            if let [table, name] = setting.keys.as_slice()
                && table == "scripts"
            {
                tasks.insert(name.clone(), setting.value);
            }
        }
        // A script that is split into named steps runs the same commands.
        let written = tasks.clone();
        let inline = |call: &regex::Captures<'_>| written.get(&call[1]).cloned().unwrap_or_else(|| call[0].to_owned());
        for body in tasks.values_mut() {
            *body = SCRIPT_CALL.replace_all(body, inline).into_owned();
        }
    } else if ["makefile", "gnumakefile", "justfile"].contains(&file_name.to_lowercase().as_str()) {
        let mut name = String::new();
        for line in text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#')) {
            if let Some(entry) = MAKE_ENTRY.captures(line) {
                entry[1].clone_into(&mut name);
            }
            *tasks.entry(name.clone()).or_default() +=
                &format!("{}\n", line.split("##").next().unwrap_or_default().trim_end());
        }
    }
    tasks
}
