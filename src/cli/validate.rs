//! `ralphd validate`: checks task files, or the config and the queue, and shows what it understood.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use serde_json::{Value, json};

use super::{Exit, Global, Project, print_err, print_out};
use crate::config::{CheckLevel, Config, Overrides};
use crate::prd::{self, Prd, PrdError, Story};
use crate::queue::dependencies::names;
use crate::queue::{Entry, State, archive, objective};
use crate::text;
use crate::workflow::Workflow;

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd validate\n  ralphd validate tasks/login.md --json")]
pub struct ValidateArgs {
    /// Task files [default: the config and the whole queue]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

struct Report {
    file: String,
    prd: Result<Prd, PrdError>,
    /// What is wrong with its `dependsOn`, which only the queue can tell.
    unmet: Option<String>,
}

pub fn run(global: &Global, args: &ValidateArgs) -> Result<Exit> {
    if args.files.is_empty() {
        return validate_queue(global, args.json);
    }
    let reports: Vec<Report> = args.files.iter().map(|file| Report::of(file.display().to_string(), file)).collect();
    match &reports[..] {
        [only] if args.json => print_out(&format!("{:#}", only.to_json())),
        _ if args.json => print_out(&format!("{:#}", reports.iter().map(Report::to_json).collect::<Value>())),
        _ => {}
    }
    reports.iter().for_each(|report| report.show(None, args.json));
    Ok(Exit::from_success(reports.iter().all(Report::is_valid)))
}

fn validate_queue(global: &Global, as_json: bool) -> Result<Exit> {
    let project = Project::open(global)?;
    let config = project.config(&Overrides::default())?;
    let scan = project.queue.scan().context("cannot read the queue")?;
    let read = |entry: &Entry| Report::of(entry.file_name.clone(), &project.queue.path(entry));
    let mut reports: Vec<Report> = scan.entries.iter().map(read).collect();
    if reports.iter().any(|report| !report.depends_on().is_empty()) {
        check_prerequisites(&scan.entries, &mut reports, &finished_slugs(&project, &config)?);
    }

    let invalid = reports.iter().filter(|report| !report.is_valid()).count();
    reports.iter().for_each(|report| report.show(Some(&config), as_json));
    for problem in crate::prompt::tags::problems(&project.layout) {
        print_err(&format!("warning: {problem}"));
    }
    for name in &scan.misnamed {
        print_err(&format!(
            "warning: {} is not in the queue; `ralphd add` it, or name it like prd-<name>.json",
            text::one_line(name)
        ));
    }
    print_out(&if as_json {
        let prds: Value = reports.iter().map(Report::to_json).collect();
        format!("{:#}", json!({"valid": invalid == 0, "prds": prds, "misnamed": scan.misnamed}))
    } else {
        format!("The config is valid. The queue has {}, {invalid} invalid.", text::count(reports.len(), "PRD", "PRDs"))
    });
    Ok(Exit::from_success(invalid == 0))
}

/// The archive's PRDs, and those that landed from another clone.
fn finished_slugs(project: &Project, config: &Config) -> Result<Vec<String>> {
    let archived = archive::list(&project.layout).context("cannot read the archive")?;
    let mut slugs: Vec<String> = archived.into_iter().map(|archived| archived.slug).collect();
    let target = config.merge.target.clone().or_else(|| project.repo.current_branch());
    if let Some(tip) = target.map(|branch| project.repo.tip(&branch)).transpose()?.flatten() {
        slugs.extend(project.repo.landed_slugs(tip)?);
    }
    Ok(slugs)
}

fn check_prerequisites(entries: &[Entry], reports: &mut [Report], finished: &[String]) {
    let mut needs = vec![Vec::new(); entries.len()];
    for (own, report) in reports.iter_mut().enumerate().filter(|(own, _)| entries[*own].state != State::Done) {
        for name in report.depends_on().to_vec() {
            let meant = (0..entries.len()).filter(|other| names(&name, entries[*other].slug()));
            let (itself, others): (Vec<usize>, Vec<usize>) =
                meant.partition(|other| entries[*other].id == entries[own].id);
            if !others.is_empty() || finished.iter().any(|slug| names(&name, slug)) {
                needs[own].extend(others);
            } else if !itself.is_empty() {
                needs[own].push(own);
            } else {
                let known = entries.iter().map(Entry::slug).chain(finished.iter().map(String::as_str)).map(objective);
                let advice = text::closest(&name, known)
                    .map_or("add it, or remove the name".into(), |slug| format!("did you mean `{slug}`?"));
                report.unmet =
                    Some(format!("it depends on `{name}`, which is in neither the queue nor the archive; {advice}"));
            }
        }
    }
    while let Some(cycle) = prd::cycle_in(&needs) {
        let slugs: Vec<&str> = cycle.iter().chain(cycle.first()).map(|index| entries[*index].slug()).collect();
        for index in cycle {
            reports[index].unmet =
                Some(format!("its dependsOn forms a cycle: {}; remove one link", slugs.join(" -> ")));
            needs[index].clear();
        }
    }
}

impl Report {
    fn of(file: String, path: &Path) -> Self {
        let prd = Prd::read(path);
        let unmet = prd.as_ref().ok().and_then(|prd| Workflow::read(prd).err()).map(|error| format!("{error:#}"));
        Self { file, prd, unmet }
    }

    fn depends_on(&self) -> &[String] {
        self.prd.as_ref().map_or(&[], |prd| &prd.depends_on)
    }

    fn error(&self) -> Option<String> {
        let unmet = || self.unmet.as_ref().map(|cause| text::one_line(&format!("{}: {cause}", self.file)).into_owned());
        self.prd.as_ref().err().map(PrdError::to_string).or_else(unmet)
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
            }),
            Err(error) => {
                let (line, column) = error.place().unzip();
                json!({"file": self.file, "valid": false, "error": self.error(), "line": line, "column": column})
            }
        }
    }

    /// Problems go to stderr, beside JSON too.
    fn show(&self, config: Option<&Config>, as_json: bool) {
        if let Ok(prd) = &self.prd {
            if !as_json {
                describe(&self.file, prd, config).iter().for_each(|line| print_out(line));
            }
            warn(prd);
        }
        self.error().iter().for_each(|error| print_err(&format!("error: {error}")));
    }
}

fn describe(file: &str, prd: &Prd, config: Option<&Config>) -> Vec<String> {
    let mut lines = vec![format!("{}: {}", text::one_line(file), counts(prd))];
    let facts = [
        ("project", prd.project.clone()),
        ("checks", Some(checks(prd, config))),
        ("folder", prd.working_directory.clone()),
        ("after", (!prd.depends_on.is_empty()).then(|| prd.depends_on.join(", "))),
        ("agent", prd.agent.map(|agent| agent.to_string())),
        ("model", prd.model.clone()),
    ];
    lines
        .extend(facts.iter().filter_map(|(name, fact)| Some(format!("  {name:<8}{}", text::one_line(fact.as_ref()?)))));
    let done = prd.stories.iter().filter(|story| story.passes).map(|story| ("done".to_owned(), story));
    let open = (1..).map(|place: usize| format!("{place}.")).zip(prd.order());
    lines.extend(done.chain(open).map(|(place, story)| format!("  {place:<8}{}", text::one_line(&summary(story)))));
    lines
}

fn checks(prd: &Prd, config: Option<&Config>) -> String {
    let Some(Config { checks, .. }) = config else {
        return prd.quality_checks.clone().unwrap_or_else(|| "those of the project's config".into());
    };
    let commands = checks.commands(CheckLevel::Gate, prd.quality_checks.as_deref());
    if commands.is_empty() { "none: its work would land unchecked".into() } else { commands.join("; ") }
}

fn summary(story: &Story) -> String {
    let details = [
        (!story.passes && !story.depends_on.is_empty())
            .then(|| format!("after {}", text::some_of(&story.depends_on, 4))),
        story.agent.map(|agent| agent.to_string()),
        story.model.clone(),
        story.e2e_checkpoint.then(|| "checkpoint".to_owned()),
    ];
    let details: Vec<String> = details.into_iter().flatten().collect();
    let details = if details.is_empty() { String::new() } else { format!(" ({})", details.join("; ")) };
    format!("{}  {}{details}", story.id, text::shorten(&story.title, 80))
}

/// "3 stories, 1 done".
pub fn counts(prd: &Prd) -> String {
    format!("{}, {} done", text::count(prd.stories.len(), "story", "stories"), prd.done_count())
}

fn warn(prd: &Prd) {
    prd.warnings.iter().for_each(|warning| print_err(&format!("warning: {warning}")));
}

/// The PRD, or `None` once its error has been shown.
pub fn read_or_explain(path: &Path) -> Option<Prd> {
    Prd::read(path).inspect(warn).inspect_err(|error| print_err(&format!("error: {error}"))).ok()
}
