//! The jobs of GitHub Actions, GitLab CI and Travis CI that run on Linux for each change.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::{Job, Server, parse_yaml, shell, shell_words};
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

/// An action, or a service of Travis CI, with one of these in its name starts that official image.
const SERVERS: [&str; 5] = ["postgres", "mysql", "mariadb", "mongo", "redis"];

/// Such as `redis==${{ matrix.redis-version }}`.
static LIBRARY_FROM_MATRIX: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"([\w.-]+)==\$\{\{\s*matrix\.([\w-]+)\s*\}\}(?:["'\s]|$)"#).expect("the pattern is valid")
});

pub fn read(files: &ProjectFiles, warnings: &mut Vec<String>) -> Vec<Job> {
    let is_ci_file = |name: &&str| {
        let is_workflow = name.starts_with(WORKFLOWS) && (name.ends_with(".yml") || name.ends_with(".yaml"));
        is_workflow || [".gitlab-ci.yml", ".travis.yml"].contains(name)
    };
    let mut named_jobs = Vec::new();
    for file in files.names().filter(is_ci_file) {
        let Some(document) = parse_yaml(files, file, warnings) else { continue };
        let read_jobs = if file.starts_with(WORKFLOWS) { github_jobs } else { script_jobs };
        named_jobs.extend(read_jobs(file, &document));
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
    let matrix = &definition["strategy"]["matrix"];
    let services = definition["services"].as_object().into_iter().flatten();
    job.servers.extend(services.map(|(name, service)| github_server(name, service, matrix, file)));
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
        job.servers.extend(server_of_action(step, matrix, file));
        if action.contains("pre-commit") || action.contains("prek") {
            job.steps.extend(shell::parse("pre-commit run", "", file));
        }
        job.versions.extend(versions(step, matrix));
        job.library_versions.extend(library_versions(step, matrix));
    }
    job
}

fn github_server(name: &str, service: &Value, matrix: &Value, file: &str) -> Server {
    // These are options of `docker create`.
    let options = shell_words(&service["options"]);
    let options = super::split_flags(&options);
    let values_of =
        |flags: &'static [&str]| options.windows(2).filter(|pair| flags.contains(&pair[0])).map(|pair| pair[1]);
    let set_by_options = values_of(&["-e", "--env"]).filter_map(|variable| variable.split_once('='));
    Server {
        name: name.to_owned(),
        image: with_first_of_matrix(service["image"].as_str().or(service.as_str()).unwrap_or_default(), matrix),
        env: variables(&service["env"])
            .chain(set_by_options.map(|(name, value)| (name.into(), value.into())))
            .collect(),
        command: shell_words(&service["command"]),
        ports: texts(&service["ports"]),
        health_check: values_of(&["--health-cmd"]).next().map(String::from),
        unsupported: values_of(&["--entrypoint"]).map(|_| "its entrypoint").collect(),
        source: file.to_owned(),
    }
}

fn server_of_action(step: &Value, matrix: &Value, file: &str) -> Option<Server> {
    let action = step["uses"].as_str()?.to_lowercase();
    let name = SERVERS.into_iter().find(|server| action.contains(server))?;
    let version = variables(&step["with"]).find(|(key, _)| key.ends_with("version"));
    let image =
        version.map_or(name.to_owned(), |(_, version)| format!("{name}:{}", with_first_of_matrix(&version, matrix)));
    Some(Server { name: name.to_owned(), image, source: file.to_owned(), ..Server::default() })
}

/// Replaces `${{ matrix.KEY }}` in `text` with the first value of that key.
fn with_first_of_matrix(text: &str, matrix: &Value) -> String {
    let replace = || {
        let (before, rest) = text.split_once("${{")?;
        let (expression, after) = rest.split_once("}}")?;
        let value = matrix_values(matrix, expression.trim().strip_prefix("matrix.")?).into_iter().next()?;
        Some(format!("{before}{value}{after}"))
    };
    replace().unwrap_or_else(|| text.to_owned())
}

/// GitLab names an image, and gives it the job's variables. Travis names a server of its own machines.
fn server_of_script_job(service: &Value, job: &Job) -> Option<Server> {
    let written = service["name"].as_str().or(service.as_str())?;
    let is_travis = job.source == ".travis.yml";
    let image = if is_travis { SERVERS.into_iter().find(|server| written.contains(server))? } else { written };
    let name = service["alias"].as_str().or_else(|| image.split(':').next()?.rsplit('/').next())?;
    // Docker inside Docker needs rights that no service gets.
    if name == "docker" || image.contains("dind") {
        return None;
    }
    let is_for_server =
        |(variable, _): &(String, String)| SERVERS.iter().any(|server| variable.to_lowercase().starts_with(server));
    Some(Server {
        name: name.to_owned(),
        image: image.to_owned(),
        env: job.env.clone().into_iter().filter(is_for_server).chain(variables(&service["variables"])).collect(),
        command: shell_words(&service["command"]),
        source: job.source.clone(),
        ..Server::default()
    })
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

fn library_versions(step: &Value, matrix: &Value) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for capture in LIBRARY_FROM_MATRIX.captures_iter(step["run"].as_str().unwrap_or_default()) {
        let (_, [library, key]) = capture.extract();
        found.extend(matrix_values(matrix, key).into_iter().map(|version| (library.to_owned(), version)));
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
        let services = [definition, &document["default"], document].into_iter().find_map(|at| at.get("services"));
        let services = services.map(|list| list.as_array().map_or(std::slice::from_ref(list), Vec::as_slice));
        job.servers =
            services.into_iter().flatten().filter_map(|service| server_of_script_job(service, &job)).collect();
        let phases = ["before_install", "install", "before_script", "script"];
        let lines = phases.iter().flat_map(|phase| texts(definition.get(phase).unwrap_or(&document[phase])));
        job.steps = shell::parse(&lines.collect::<Vec<_>>().join("\n"), "", file);
        (name.to_owned(), job)
    };
    definitions.map(read).collect()
}

pub(super) fn variables(table: &Value) -> impl Iterator<Item = (String, String)> {
    table.as_object().into_iter().flatten().filter_map(|(name, value)| Some((name.clone(), texts(value).pop()?)))
}

/// A scalar, or the scalars of a list, as text.
pub(super) fn texts(value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(texts).collect(),
        Value::String(text) => vec![text.clone()],
        // YAML reads an unquoted Python 3.10 as the number 3.1.
        Value::Number(number) if number.as_f64() == Some(3.1) => vec!["3.10".to_owned()],
        Value::Number(_) | Value::Bool(_) => vec![value.to_string()],
        Value::Null | Value::Object(_) => Vec::new(),
    }
}
