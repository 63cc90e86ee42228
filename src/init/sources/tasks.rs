//! Looks inside `make test`, `just test`, `task test` and the project's own scripts, to see what they run.

use serde_json::Value;

use super::Job;
use super::shell::{self, Step};
use crate::init::files::{Folder, ProjectFiles};

/// Tasks that call tasks are followed this far.
const MAX_DEPTH: usize = 3;

const RUNNERS: [(&str, &[&str]); 3] = [
    ("make", &["GNUmakefile", "makefile", "Makefile"]),
    ("just", &["justfile", "Justfile", ".justfile"]),
    ("task", &["Taskfile.yml", "Taskfile.yaml"]),
];

/// For a project without CI, its tasks `test` and `lint` say what is checked.
pub fn usual_tasks(files: &ProjectFiles) -> Option<Job> {
    let root = Folder { files, path: "" };
    let (runner, file) = RUNNERS.iter().find_map(|(runner, names)| Some((runner, root.find(names)?)))?;
    let calls = ["lint", "test"].map(|task| Step::new(vec![(*runner).to_owned(), task.to_owned()], "", file));
    let steps = calls.iter().flat_map(|call| called_by(files, call)).collect();
    Some(Job { source: file.to_owned(), steps, ..Job::default() })
}

/// `steps`, each followed by the steps of the tasks or the script that it runs.
pub fn expand(files: &ProjectFiles, steps: Vec<Step>) -> Vec<Step> {
    steps.into_iter().flat_map(|step| with_inner_steps(files, step, MAX_DEPTH)).collect()
}

fn with_inner_steps(files: &ProjectFiles, step: Step, depth: usize) -> Vec<Step> {
    let mut inner = if depth == 0 { Vec::new() } else { called_by(files, &step) };
    for called in &mut inner {
        called.env.extend(step.env.clone());
    }
    [step].into_iter().chain(inner.into_iter().flat_map(|step| with_inner_steps(files, step, depth - 1))).collect()
}

fn called_by(files: &ProjectFiles, step: &Step) -> Vec<Step> {
    let folder = Folder { files, path: &step.folder };
    for (runner, names) in RUNNERS {
        if let Some(tasks) = step.args_of(&[runner])
            && let Some(name) = folder.find(names)
        {
            let text = folder.text(name);
            let script_of = |task: &String| {
                if runner == "task" { taskfile_script(&text, task) } else { recipe(&text, runner, task) }
            };
            return tasks
                .iter()
                .flat_map(|task| shell::parse(&script_of(task), folder.path, &folder.join(name)))
                .collect();
        }
    }
    let Some(word) = step.words.iter().find(|word| !["sh", "bash"].contains(&word.as_str())) else { return Vec::new() };
    let path = shell::enter(folder.path, word);
    let text = files.text(&path);
    let is_shell_script =
        path.ends_with(".sh") || text.lines().next().is_some_and(|line| line.starts_with("#!") && line.contains("sh"));
    // Such scripts often write `${PREFIX}pytest`, for a virtual environment that may not exist.
    if is_shell_script { shell::parse(&text.replace("${PREFIX}", ""), folder.path, &path) } else { Vec::new() }
}

/// The commands of a rule in a Makefile or a justfile, after a call of each rule that it depends on.
fn recipe(text: &str, runner: &str, task: &str) -> String {
    let mut lines = text.lines().skip_while(|line| !rule_names(line).any(|name| name == task));
    let Some((_, prerequisites)) = lines.next().and_then(|header| header.split_once(':')) else { return String::new() };
    let body = lines.take_while(|line| line.starts_with([' ', '\t']) || line.trim().is_empty());
    let commands: Vec<&str> = body.map(|line| line.trim_start().trim_start_matches(['@', '-'])).collect();
    format!("{runner} {prerequisites}\n{}", commands.join("\n"))
}

fn rule_names(line: &str) -> impl Iterator<Item = &str> {
    let (names, rest) = line.split_once(':').unwrap_or_default();
    let is_assignment = names.contains('=') || rest.trim_start_matches(':').starts_with('=');
    let is_rule = !line.starts_with([' ', '\t', '#']) && !is_assignment;
    if is_rule { names } else { "" }.split_whitespace()
}

pub fn make_targets(makefile: &str) -> Vec<&str> {
    makefile.lines().flat_map(rule_names).collect()
}

fn taskfile_script(text: &str, task: &str) -> String {
    let document: Value = serde_saphyr::from_str(text).unwrap_or_default();
    let commands = document["tasks"][task]["cmds"].as_array().into_iter().flatten();
    commands.filter_map(|command| command.as_str().or(command["cmd"].as_str())).collect::<Vec<_>>().join("\n")
}
