//! Reads what a project says about how it is tested. Each source becomes a list of jobs, so that the stacks need not
//! know which file a command came from.

mod ci;
pub mod compose;
pub mod devcontainer;
pub mod pre_commit;
mod shell;
mod tasks;
mod tox;
pub mod versions;

use std::collections::BTreeMap;

pub use shell::Step;
pub use tasks::make_targets;

use super::files::{Folder, ProjectFiles};

/// Commands that run one after the other in one environment, such as a CI job or a tox environment.
#[derive(Default)]
pub struct Job {
    pub source: String,
    pub steps: Vec<Step>,
    pub env: BTreeMap<String, String>,
    /// The servers that run beside it.
    pub servers: Vec<Server>,
    /// The versions that it runs with, by the names of [`versions::Toolchain`].
    pub versions: Vec<(String, String)>,
    /// The versions of libraries that its matrix installs, by the library's name.
    pub library_versions: Vec<(String, String)>,
}

/// A container beside a project's own code. A text with `$` in it has a value that only CI or the user knows.
#[derive(Clone, Default)]
pub struct Server {
    pub name: String,
    pub image: String,
    pub env: BTreeMap<String, String>,
    pub command: Vec<String>,
    /// Such as `5433:5432`.
    pub ports: Vec<String>,
    /// The project's own shell command for whether it is up.
    pub health_check: Option<String>,
    /// The parts of its definition that a service cannot have, such as "its entrypoint".
    pub unsupported: Vec<&'static str>,
    pub source: String,
}

fn parse_yaml(files: &ProjectFiles, file: &str, warnings: &mut Vec<String>) -> Option<serde_json::Value> {
    let warn = |error: &serde_saphyr::Error| {
        let message = error.to_string();
        let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
        warnings.push(format!("{file} cannot be read as YAML ({cause}), so it was ignored"));
    };
    // A password such as 0123 must keep its zero.
    let options = serde_saphyr::options! { leading_zero_numbers_as_strings: true };
    serde_saphyr::from_str_with_options(&files.text(file), options).inspect_err(warn).ok()
}

/// The words of a command, with each `--flag=value` as two.
pub fn split_flags(words: &[String]) -> Vec<&str> {
    words.iter().flat_map(|word| word.splitn(if word.starts_with("--") { 2 } else { 1 }, '=')).collect()
}

/// A command that is written as a list, or as one line.
fn shell_words(command: &serde_json::Value) -> Vec<String> {
    command.as_str().map_or_else(|| ci::texts(command), |line| shlex::split(line).unwrap_or_default())
}

impl Job {
    pub fn steps_in<'a>(&'a self, folder: Folder<'a>) -> impl Iterator<Item = &'a Step> {
        self.steps.iter().filter(move |step| step.folder == folder.path)
    }
}

/// A command that a job runs.
pub struct Found<'a> {
    pub job: &'a Job,
    pub step: &'a Step,
    /// The words after those that were looked for.
    pub args: &'a [String],
}

pub struct Sources {
    /// The most specific sources come first.
    pub jobs: Vec<Job>,
    pub has_ci: bool,
}

impl Sources {
    pub fn read(files: &ProjectFiles, warnings: &mut Vec<String>) -> Self {
        let ci_jobs = ci::read(files, warnings);
        let has_ci = !ci_jobs.is_empty();
        let mut jobs = tox::read(files);
        jobs.extend(ci_jobs);
        if !has_ci {
            jobs.extend(tasks::usual_tasks(files));
        }
        for job in &mut jobs {
            job.steps = tasks::expand(files, std::mem::take(&mut job.steps));
        }
        Self { jobs, has_ci }
    }

    /// Each step in `folder` that runs `command`, such as `["cargo", "test"]`.
    pub fn find<'a>(&'a self, folder: Folder<'a>, command: &'a [&str]) -> impl Iterator<Item = Found<'a>> {
        let steps = self.jobs.iter().flat_map(move |job| job.steps_in(folder).map(move |step| (job, step)));
        steps.filter_map(|(job, step)| Some(Found { job, step, args: step.args_of(command)? }))
    }
}
