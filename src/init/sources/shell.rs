//! Splits a shell script into simple commands. It runs nothing, and skips what it cannot read.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;

/// Stands for a value that only the CI service or the task runner knows.
const UNKNOWN: &str = "$UNKNOWN";

/// A GitHub expression, a tag of just or Task, or a variable of make.
static EXPRESSION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$?\{\{.*?\}\}|\$\([^)]*\)").expect("the pattern is valid"));

/// After one of these words, the name of a program is an argument and not the program that runs.
const NOT_RUNNERS: [&str; 8] = ["install", "add", "echo", "uninstall", "which", "sync", "tox", "nox"];
const FLAGS_WITH_NAMES: [&str; 5] = ["--with", "--group", "--extra", "--only-group", "--from"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    pub words: Vec<String>,
    /// Where it runs, from the repository's root.
    pub folder: String,
    /// The variables that are set for this command alone.
    pub env: BTreeMap<String, String>,
    pub source: String,
}

impl Step {
    pub fn new(words: Vec<String>, folder: &str, source: &str) -> Self {
        Self { words, folder: folder.to_owned(), env: BTreeMap::new(), source: source.to_owned() }
    }

    /// The arguments of `command`, if this step runs it, by itself or through a runner such as `uv run`.
    pub fn args_of(&self, command: &[&str]) -> Option<&[String]> {
        let (program, subcommand) = command.split_first()?;
        let is_value = |index: usize| index > 0 && FLAGS_WITH_NAMES.contains(&self.words[index - 1].as_str());
        let is_program = |index: &usize| self.words[*index].rsplit('/').next() == Some(program) && !is_value(*index);
        let start = (0..self.words.len()).find(is_program)?;
        if self.words[..start].iter().any(|word| NOT_RUNNERS.contains(&word.as_str())) {
            return None;
        }
        let (next, args) = self.words[start + 1..].split_at_checked(subcommand.len())?;
        (next == subcommand).then_some(args)
    }
}

pub fn parse(script: &str, folder: &str, source: &str) -> Vec<Step> {
    let script = script.replace("\\\n", " ").replace("$(MAKE)", "make");
    let script = EXPRESSION.replace_all(&script, regex::NoExpand(UNKNOWN));
    let mut folder = enter("", folder);
    let mut steps = Vec::new();
    for line in script.lines().filter_map(shlex::split) {
        let words: Vec<String> = line.into_iter().flat_map(split_semicolon).collect();
        for command in words.split(|word| word == "&&" || word == ";") {
            let mut step = Step::new(Vec::new(), &folder, source);
            for word in command.iter().take_while(|word| !word.trim_start_matches('2').starts_with(['|', '>'])) {
                match word.split_once('=') {
                    Some((name, value)) if step.words.is_empty() => drop(step.env.insert(name.into(), value.into())),
                    _ if step.words.is_empty() && ["sudo", "time", "env", "exec", "then"].contains(&word.as_str()) => {}
                    _ => step.words.push(word.clone()),
                }
            }
            match step.words.as_slice() {
                [] => {}
                [cd, path] if cd == "cd" => folder = enter(&folder, path),
                _ => steps.push(step),
            }
        }
    }
    steps
}

fn split_semicolon(word: String) -> Vec<String> {
    match word.strip_suffix(';') {
        Some(rest) if !rest.is_empty() => vec![rest.to_owned(), ";".to_owned()],
        _ => vec![word],
    }
}

/// The folder that `cd path` leads to from `folder`.
pub fn enter(folder: &str, path: &str) -> String {
    let mut parts: Vec<&str> = Vec::new();
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()),
            name => parts.push(name),
        }
    }
    parts.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_becomes_its_commands_with_their_folders() {
        let steps = parse(
            "sudo apt-get update; cd web && A=1 npm test \\\n  -- ${{ matrix.x }} | tee log\n# no\ncd ..\nls",
            ".",
            "ci",
        );
        let seen: Vec<_> = steps.iter().map(|step| (step.folder.as_str(), step.words.join(" "))).collect();
        assert_eq!(seen, [("", "apt-get update".into()), ("web", "npm test -- $UNKNOWN".into()), ("", "ls".into())]);
        assert_eq!(steps[1].env["A"], "1");
    }

    #[test]
    fn a_program_is_found_behind_a_runner_but_not_as_an_argument() {
        let args = |script: &str| parse(script, "", "ci")[0].args_of(&["pytest"]).map(|args| args.join(" "));
        assert_eq!(args("uv run --with pytest pytest -x").as_deref(), Some("-x"));
        assert_eq!(args("coverage run -m pytest tests").as_deref(), Some("tests"));
        assert_eq!(args("pip install pytest"), None);
    }
}
