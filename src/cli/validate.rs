//! `ralphd validate`: checks task files, or the config and the queue, and shows what it understood.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use super::{Exit, Global, Project, print_err, print_out, reading};
use crate::config::{self, Config, Overrides};
use crate::error::Problem;
use crate::git::Repo;
use crate::prd::{Prd, PrdError};
use crate::queue::dependencies::{self, DependencyError};
use crate::queue::{Entry, archive, has_prd_extension, misnamed, objective};
use crate::text;
use crate::workflow::Workflow;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  ralphd validate\n  ralphd validate login\n  ralphd validate tasks/login.md --json"
)]
pub struct ValidateArgs {
    /// Task files, or the names of PRDs in the queue [default: the config and the whole queue]
    #[arg(value_name = "FILE_OR_NAME")]
    files: Vec<PathBuf>,
    /// The tag to read, if a Task Master file has several tags with open tasks
    #[arg(long, requires = "files")]
    tag: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The result of validating one task file.
struct FileReport {
    file: String,
    prd: Result<Prd>,
    /// What is wrong with a file that could be parsed: its workflow options, or its `dependsOn`.
    problem: Option<Problem>,
    /// The config that applies to a PRD in the queue.
    config: Option<Rc<Config>>,
}

pub fn run(global: &Global, args: &ValidateArgs) -> Result<Exit> {
    if args.files.is_empty() {
        return validate_queue(global, args.json);
    }
    let read = |file: &PathBuf| read_file_or_name(global, file, args.tag.as_deref());
    let reports: Vec<FileReport> = args.files.iter().map(read).collect();
    if args.json {
        let json = match &reports[..] {
            [only] => only.to_json(),
            all => all.iter().map(FileReport::to_json).collect(),
        };
        print_out(&format!("{json:#}"));
    }
    // A file can be validated outside any repository too.
    let repo = Repo::discover(global.work_dir()).ok();
    for report in &reports {
        report.print(repo.as_ref().map(Repo::root), args.json);
    }
    Ok(Exit::from_success(reports.iter().all(FileReport::is_valid)))
}

/// Reads the file, or the PRD of that name in the queue if there is no such file.
fn read_file_or_name(global: &Global, file: &Path, tag: Option<&str>) -> FileReport {
    let name = file.display().to_string();
    if file.is_file() || name.contains('/') {
        return FileReport::read(name, file, tag);
    }
    let report = match find_queued(global, &name) {
        Ok((project, entry)) => read_queued(&project, &entry),
        // For a name like `plan.md`, the missing file is the more useful error.
        Err(_) if has_prd_extension(&name) => return FileReport::read(name, file, tag),
        Err(error) => Err(error),
    };
    report.unwrap_or_else(|error| FileReport { file: name, prd: Err(error), problem: None, config: None })
}

fn find_queued(global: &Global, name: &str) -> Result<(Project, Entry)> {
    let project = Project::open(global)?;
    let entry = project.queue.find(name)?;
    Ok((project, entry))
}

/// Reads the whole queue, because the PRD's `dependsOn` can only be checked against the others.
fn read_queued(project: &Project, entry: &Entry) -> Result<FileReport> {
    let report = read_queue(project)?.into_iter().find(|report| report.file == entry.file_name);
    report.with_context(|| format!("{} has just been renamed; try again", text::one_line(&entry.file_name)))
}

fn read_queue(project: &Project) -> Result<Vec<FileReport>> {
    let config = Rc::new(project.config(&Overrides::default())?);
    let entries = project.queue.scan().context("cannot read the queue")?;
    let read = |entry: &Entry| FileReport {
        config: Some(Rc::clone(&config)),
        ..FileReport::read(entry.file_name.clone(), &project.queue.path(entry), None)
    };
    let mut reports: Vec<FileReport> = entries.iter().map(read).collect();
    if reports.iter().any(|report| !report.depends_on().is_empty()) {
        check_dependencies(&entries, &mut reports, &finished_slugs(project, &config)?);
    }
    Ok(reports)
}

fn validate_queue(global: &Global, as_json: bool) -> Result<Exit> {
    let project = Project::open(global)?;
    let reports = read_queue(&project)?;
    let invalid = reports.iter().filter(|report| !report.is_valid()).count();
    for report in &reports {
        report.print(Some(project.repo.root()), as_json);
    }
    for problem in crate::prompt::tags::problems(&project.layout) {
        print_err(&format!("warning: {problem}"));
    }
    let misnamed = misnamed::find(&project.layout);
    let slips = config::slips(&project.layout.config_file());
    for problem in slips.into_iter().chain(misnamed.iter().map(|name| misnamed::explain(name))) {
        print_err(&format!("warning: {problem}"));
    }
    if as_json {
        let prds: Value = reports.iter().map(FileReport::to_json).collect();
        print_out(&format!("{:#}", json!({"valid": invalid == 0, "prds": prds, "misnamed": misnamed})));
    } else {
        let prds = text::count(reports.len(), "PRD", "PRDs");
        let has_config = project.layout.config_file().exists();
        let verdict = if has_config { "The config is valid" } else { "There is no config file, so the defaults apply" };
        print_out(&format!("{verdict}. The queue has {prds}, {invalid} invalid."));
    }
    Ok(Exit::from_success(invalid == 0))
}

/// The slugs of the archived PRDs, and of those that landed from another clone.
fn finished_slugs(project: &Project, config: &Config) -> Result<Vec<String>> {
    let archived = archive::list(&project.layout).context("cannot read the archive")?;
    let mut slugs: Vec<String> = archived.into_iter().map(|archived| archived.slug).collect();
    let target = config.merge.target.clone().or_else(|| project.repo.current_branch());
    if let Some(branch) = target
        && let Some(tip) = project.repo.tip(&branch)?
    {
        slugs.extend(project.repo.landed_slugs(tip)?);
    }
    Ok(slugs)
}

/// Adds the problems with `dependsOn` to the reports. `reports[i]` belongs to `entries[i]`.
fn check_dependencies(entries: &[Entry], reports: &mut [FileReport], finished: &[String]) {
    let depends_on: Vec<&[String]> = reports.iter().map(FileReport::depends_on).collect();
    let errors = dependencies::check_queue(entries, &depends_on, finished);
    for (report, error) in reports.iter_mut().zip(errors) {
        let Some(error) = error else { continue };
        report.problem = Some(match error {
            DependencyError::Cycle(slugs) => Problem::new(
                format!("its dependsOn forms a cycle: {}", slugs.join(" -> ")),
                "remove one of these dependencies",
            ),
            DependencyError::Unknown(name) => {
                let known = entries.iter().map(Entry::slug).chain(finished.iter().map(String::as_str)).map(objective);
                let hint = text::closest(&name, known)
                    .map_or("add that PRD, or remove it from dependsOn".into(), |slug| {
                        format!("did you mean `{slug}`?")
                    });
                Problem::new(format!("it depends on `{name}`, which is not in the queue or the archive"), hint)
            }
        });
    }
}

impl FileReport {
    fn read(file: String, path: &Path, tag: Option<&str>) -> Self {
        let prd = Prd::read_with_tag(path, tag).map_err(anyhow::Error::from);
        let workflow_error = prd.as_ref().ok().and_then(|prd| Workflow::read(prd).err());
        Self { file, prd, problem: workflow_error.as_ref().map(Problem::from_error), config: None }
    }

    fn depends_on(&self) -> &[String] {
        self.prd.as_ref().map_or(&[], |prd| &prd.depends_on)
    }

    fn error(&self) -> Option<String> {
        if let Err(error) = &self.prd {
            return Some(format!("{error:#}"));
        }
        let problem = self.problem.as_ref()?;
        Some(text::one_line(&format!("{}: {problem}", self.file)).into_owned())
    }

    fn is_valid(&self) -> bool {
        self.error().is_none()
    }

    fn to_json(&self) -> Value {
        match &self.prd {
            Ok(prd) => json!({
                "file": self.file, "valid": self.is_valid(), "error": self.error(),
                "stories_total": prd.stories.len(), "stories_done": prd.done_count(),
                "project": prd.project, "description": prd.description,
                "quality_checks": prd.quality_checks, "working_directory": prd.working_directory,
                "depends_on": prd.depends_on, "agent": prd.agent, "model": prd.model,
                "order": prd.order().iter().map(|story| &story.id).collect::<Vec<_>>(),
                "stories": prd.stories, "warnings": prd.warnings,
                "reader": prd.reader, "guess": prd.is_guess, "items": prd.items(),
            }),
            Err(error) => {
                let (line, column) = error.downcast_ref().and_then(PrdError::place).unzip();
                json!({"file": self.file, "valid": false, "error": self.error(), "line": line, "column": column})
            }
        }
    }

    /// Prints what was understood, unless the output is JSON. Warnings and errors go to stderr in either case.
    fn print(&self, root: Option<&Path>, as_json: bool) {
        if let Ok(prd) = &self.prd {
            if !as_json {
                for line in reading::describe(&self.file, prd, self.config.as_deref(), root) {
                    print_out(&line);
                }
            }
            print_warnings(prd);
        }
        if let Some(error) = self.error() {
            print_err(&format!("error: {error}"));
        }
    }
}

fn print_warnings(prd: &Prd) {
    for warning in &prd.warnings {
        print_err(&format!("warning: {warning}"));
    }
}

/// Reads a PRD and prints its warnings. If it is invalid, prints the error and returns `None`.
pub fn read_and_report(path: &Path, tag: Option<&str>) -> Option<Prd> {
    match Prd::read_with_tag(path, tag) {
        Ok(prd) => {
            print_warnings(&prd);
            Some(prd)
        }
        Err(error) => {
            print_err(&format!("error: {error}"));
            None
        }
    }
}
