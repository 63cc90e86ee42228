//! The environments of tox and the sessions of nox, as the pip commands and the checks that they stand for.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use toml::{Table, Value};

use super::{Job, Step, shell};
use crate::init::files::ProjectFiles;

/// The names of the environments that check the code, apart from the default one.
const CHECKING: [&str; 10] = ["test", "tests", "lint", "style", "format", "ruff", "flake8", "typing", "types", "mypy"];

static SUBSTITUTION: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{[^{}]*\}").expect("the pattern is valid"));
static POSARGS: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\{posargs:?([^{}]*)\}").expect("the pattern is valid"));
static NOX_INSTALL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"session\.install\(([^()]*)\)").expect("the pattern is valid"));

/// One environment, in the words of either of tox's formats.
#[derive(Default)]
struct Environment {
    deps: Vec<String>,
    extras: Vec<String>,
    groups: Vec<String>,
    commands: Vec<String>,
    env: BTreeMap<String, String>,
}

impl Environment {
    fn into_job(self, source: &str) -> Job {
        let mut words = vec!["pip".to_owned(), "install".to_owned()];
        for dep in self.deps.iter().map(|dep| substitute(dep)) {
            match dep.strip_prefix("-r") {
                Some(file) => words.extend(["-r".to_owned(), file.trim().to_owned()]),
                None => words.push(dep),
            }
        }
        words.extend(self.extras.iter().map(|extra| format!(".[{extra}]")));
        words.extend(self.groups.iter().flat_map(|group| ["--group".to_owned(), group.clone()]));
        let mut steps = vec![Step::new(words, "", source)];
        steps.extend(shell::parse(&substitute(&self.commands.join("\n")), "", source));
        let env = self.env.into_iter().map(|(name, value)| (name, substitute(&value))).collect();
        Job { source: source.to_owned(), steps, env, ..Job::default() }
    }
}

/// Fills in what is known of tox's `{…}`. The rest becomes a variable, which marks its word as unknown.
fn substitute(text: &str) -> String {
    let text = text.replace("{toxinidir}/", "").replace("{envpython}", "python");
    SUBSTITUTION.replace_all(&POSARGS.replace_all(&text, "$1"), regex::NoExpand("$UNKNOWN")).into_owned()
}

pub fn read(files: &ProjectFiles) -> Vec<Job> {
    let table = |name: &str| Value::Table(files.text(name).parse::<Table>().unwrap_or_default());
    let pyproject = table("pyproject.toml");
    let mut jobs = from_ini(&files.text("tox.ini"), "tox.ini");
    jobs.extend(from_toml(&table("tox.toml"), "tox.toml"));
    if let Some(tox) = pyproject.get("tool").and_then(|tool| tool.get("tox")) {
        jobs.extend(from_toml(tox, "[tool.tox] in pyproject.toml"));
    }
    jobs.extend(from_nox(&files.text("noxfile.py")));
    jobs
}

fn from_ini(text: &str, source: &str) -> Vec<Job> {
    let names = ["testenv".to_owned()].into_iter().chain(CHECKING.map(|name| format!("testenv:{name}")));
    let read = |name: String| {
        let section = text.split_once(&format!("[{name}]\n"))?.1;
        let section = section.split("\n[").next()?;
        let names = |key: &str| {
            ini_lines(section, key).iter().flat_map(|line| line.split(',')).map(|name| name.trim().to_owned()).collect()
        };
        let variables = [ini_lines(section, "setenv"), ini_lines(section, "set_env")].concat();
        let variables = variables.iter().filter_map(|line| line.split_once('='));
        let environment = Environment {
            deps: ini_lines(section, "deps"),
            extras: names("extras"),
            groups: names("dependency_groups"),
            commands: ini_lines(section, "commands"),
            env: variables.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect(),
        };
        Some(environment.into_job(source))
    };
    names.filter_map(read).collect()
}

/// The lines of a key's value. A line such as `py38: mock` is for some environments only, and is left out.
fn ini_lines(section: &str, key: &str) -> Vec<String> {
    let mut lines = section.lines().skip_while(|line| line.split('=').next().map(str::trim_end) != Some(key));
    let first = lines.next().and_then(|line| line.split_once('=')).map(|(_, value)| value);
    let rest = lines.take_while(|line| line.is_empty() || line.starts_with([' ', '\t', '#']));
    let is_conditional = |line: &str| line.split_whitespace().next().is_some_and(|word| word.ends_with(':'));
    let values = first.into_iter().chain(rest).map(|line| line.split('#').next().unwrap_or_default().trim());
    values.filter(|line| !line.is_empty() && !is_conditional(line)).map(String::from).collect()
}

fn from_toml(tox: &Value, source: &str) -> Vec<Job> {
    let named = CHECKING.iter().filter_map(|name| tox.get("env")?.get(name));
    let read = |table: &Value| {
        let list = |key: &str| table.get(key).and_then(Value::as_array).cloned().unwrap_or_default();
        let strings = |items: &[Value]| items.iter().filter_map(Value::as_str).map(String::from).collect::<Vec<_>>();
        let command = |words: &Value| shlex::try_join(strings(words.as_array()?).iter().map(String::as_str)).ok();
        let variables = table.get("set_env").and_then(Value::as_table).into_iter().flatten();
        let environment = Environment {
            deps: strings(&list("deps")),
            extras: strings(&list("extras")),
            groups: strings(&list("dependency_groups")),
            commands: list("commands").iter().filter_map(command).collect(),
            env: variables.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect(),
        };
        environment.into_job(source)
    };
    tox.get("env_run_base").into_iter().chain(named).map(read).collect()
}

/// A noxfile is a program, so only what its test session installs by name is taken from it.
fn from_nox(text: &str) -> Option<Job> {
    let start = ["\ndef tests(", "\ndef test("].iter().find_map(|header| text.find(header))?;
    let body = text[start + 1..].split("\ndef ").next()?;
    let arguments =
        NOX_INSTALL.captures_iter(body).filter_map(|call| call.get(1)).flat_map(|list| list.as_str().split(','));
    let literals = arguments.filter_map(|argument| argument.trim().strip_prefix('"')?.strip_suffix('"'));
    let commands = if body.contains("\"pytest\"") { vec!["pytest".to_owned()] } else { Vec::new() };
    let mut job = Environment { commands, ..Environment::default() }.into_job("noxfile.py");
    job.steps.first_mut()?.words.extend(literals.map(String::from));
    Some(job)
}
