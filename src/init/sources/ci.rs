//! The jobs of GitHub Actions, GitLab CI and Travis CI that run on Linux for each change.

use serde_json::Value;

use super::{Job, shell};
use crate::init::files::ProjectFiles;

const WORKFLOWS: &str = ".github/workflows/";
/// A workflow or a job with one of these in its name does something other than check a change.
const OTHER_PURPOSES: [&str; 12] = [
    "release",
    "publish",
    "deploy",
    "docs",
    "bench",
    "fuzz",
    "miri",
    "nightly",
    "codeql",
    "downstream",
    "wasm",
    "cross",
];

/// An action with one of these in its name starts that server.
const SERVERS: [&str; 5] = ["postgres", "mysql", "mariadb", "mongo", "redis"];

pub fn read(files: &ProjectFiles, warnings: &mut Vec<String>) -> Vec<Job> {
    let is_ci_file = |name: &&str| {
        let is_workflow = name.starts_with(WORKFLOWS) && (name.ends_with(".yml") || name.ends_with(".yaml"));
        is_workflow || [".gitlab-ci.yml", ".travis.yml"].contains(name)
    };
    let mut named_jobs = Vec::new();
    for file in files.names().filter(is_ci_file) {
        match serde_saphyr::from_str::<Value>(&files.text(file)) {
            Ok(document) if file.starts_with(WORKFLOWS) => named_jobs.extend(github_jobs(file, &document)),
            Ok(document) => named_jobs.extend(script_jobs(file, &document)),
            Err(_) => warnings.push(format!("{file} cannot be read as YAML, so its commands were left aside")),
        }
    }
    named_jobs.retain(|(name, _)| !has_other_purpose(name));
    // The job that is called "test" usually runs the tests in their plainest form.
    named_jobs.sort_by_key(|(name, _)| (!["test", "tests"].contains(&name.as_str()), !name.contains("test")));
    named_jobs.into_iter().map(|(_, job)| job).collect()
}

fn has_other_purpose(name: &str) -> bool {
    let name = name.to_lowercase();
    !name.contains("test") && OTHER_PURPOSES.iter().any(|word| name.contains(word))
}

fn github_jobs(file: &str, workflow: &Value) -> Vec<(String, Job)> {
    let triggers = workflow["on"].to_string();
    let runs_on_changes = ["push", "pull_request", "workflow_call"].iter().any(|event| triggers.contains(event));
    if !runs_on_changes || has_other_purpose(file) {
        return Vec::new();
    }
    let jobs = workflow["jobs"].as_object().into_iter().flatten();
    let on_linux = jobs.filter(|(_, job)| !is_for_another_system(&job["runs-on"]));
    on_linux.map(|(name, job)| (name.clone(), github_job(file, workflow, job))).collect()
}

fn is_for_another_system(value: &Value) -> bool {
    let text = value.to_string().to_lowercase();
    let names_other = ["windows", "macos"].iter().any(|system| text.contains(system));
    names_other && !text.contains("!=") && !text.contains("ubuntu")
}

fn github_job(file: &str, workflow: &Value, definition: &Value) -> Job {
    let mut job = Job { source: file.to_owned(), ..Job::default() };
    job.env.extend(variables(&workflow["env"]).chain(variables(&definition["env"])));
    job.services = definition["services"].as_object().into_iter().flatten().map(|(name, _)| name.clone()).collect();
    let default_folder =
        [definition, workflow].iter().find_map(|at| at["defaults"]["run"]["working-directory"].as_str());
    let steps = definition["steps"].as_array().into_iter().flatten();
    for step in steps.filter(|step| !is_for_another_system(&step["if"])) {
        let folder = step["working-directory"].as_str().or(default_folder).unwrap_or_default();
        for mut command in shell::parse(step["run"].as_str().unwrap_or_default(), folder, file) {
            command.env.extend(variables(&step["env"]));
            job.steps.push(command);
        }
        let action = step["uses"].as_str().unwrap_or_default();
        job.services.extend(SERVERS.into_iter().filter(|server| action.contains(server)).map(String::from));
        if action.contains("pre-commit") || action.contains("prek") {
            job.steps.extend(shell::parse("pre-commit run", "", file));
        }
        job.versions.extend(versions(step, &definition["strategy"]["matrix"]));
    }
    job
}

/// The versions that a step such as `actions/setup-go` installs.
fn versions(step: &Value, matrix: &Value) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (key, value) in step["with"].as_object().into_iter().flatten() {
        let tool = if key == "toolchain" { Some("rust") } else { key.strip_suffix("-version") };
        let Some(tool) = tool else { continue };
        for written in texts(value) {
            let matrix_key = written.split_once("matrix.").map(|(_, rest)| rest.trim_end_matches(['}', ' ']));
            let values = matrix_key.map_or_else(|| vec![written.clone()], |key| matrix_values(matrix, key));
            found.extend(values.into_iter().map(|version| (tool.to_owned(), version)));
        }
    }
    if let Some((_, version)) = step["uses"].as_str().and_then(|action| action.split_once("/rust-toolchain@")) {
        found.push(("rust".to_owned(), version.to_owned()));
    }
    found
}

fn matrix_values(matrix: &Value, key: &str) -> Vec<String> {
    let included = matrix["include"].as_array().into_iter().flatten();
    [matrix].into_iter().chain(included).flat_map(|entry| texts(&entry[key])).collect()
}

/// GitLab has a `script` in each job, and Travis has one at the top.
fn script_jobs(file: &str, document: &Value) -> Vec<(String, Job)> {
    let named = document.as_object().into_iter().flatten().map(|(name, job)| (name.as_str(), job));
    let definitions = [("test", document)].into_iter().chain(named).filter(|(_, job)| !job["script"].is_null());
    let read = |(name, definition): (&str, &Value)| {
        let mut job = Job { source: file.to_owned(), ..Job::default() };
        job.env.extend(variables(&document["variables"]).chain(variables(&definition["variables"])));
        job.services = texts(&definition["services"]);
        let phases = ["before_install", "install", "before_script", "script"];
        let lines = phases.iter().flat_map(|phase| texts(definition.get(phase).unwrap_or(&document[phase])));
        job.steps = shell::parse(&lines.collect::<Vec<_>>().join("\n"), "", file);
        (name.to_owned(), job)
    };
    definitions.map(read).collect()
}

fn variables(table: &Value) -> impl Iterator<Item = (String, String)> {
    table.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), texts(value).pop()?)))
}

/// A scalar, or the scalars of a list, as text.
fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) => vec![text.clone()],
        // YAML reads an unquoted Python 3.10 as the number 3.1.
        Value::Number(number) if number.as_f64() == Some(3.1) => vec!["3.10".to_owned()],
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
        Value::Null | Value::Object(_) => Vec::new(),
    }
}
