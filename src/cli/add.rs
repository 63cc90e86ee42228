//! `ralphd add`: puts a copy of a task file in the queue.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out, validate};
use crate::config::Overrides;
use crate::layout::EXCLUDES;
use crate::prd::Prd;
pub use crate::queue::slug_of;
use crate::queue::{Entry, State, objective};

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd add tasks/login.md")]
pub struct AddArgs {
    /// A JSON, YAML or Markdown task file
    file: PathBuf,
    /// Keep it from running until `ralphd publish`
    #[arg(long)]
    draft: bool,
    /// What to call it [default: the file's name]
    #[arg(long)]
    name: Option<String>,
}

pub fn run(global: &Global, args: &AddArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Some(prd) = validate::read_and_report(&args.file) else { return Ok(Exit::Failure) };
    let name = args.name.clone().unwrap_or_else(|| default_name(&args.file, &prd));
    let extension = args.file.extension().map_or("json".into(), |extension| extension.to_string_lossy().to_lowercase());
    let state = if args.draft { State::Draft } else { State::Ready };

    let entry = enqueue(&project, &name, &extension, state, &prd.bytes())?;
    print_out(&project.layout.show(&project.queue.path(&entry)));
    let counts = validate::story_counts(&prd);
    if args.draft {
        print_err(&format!("Added a draft with {counts}. `ralphd publish {}` readies it.", entry.slug()));
    } else {
        print_err(&format!("Queued {counts}."));
    }
    Ok(Exit::Success)
}

/// Puts a PRD in the project's queue, after making sure that git ignores the queue's files.
pub fn enqueue(project: &Project, name: &str, extension: &str, state: State, bytes: &[u8]) -> Result<Entry> {
    let zone = project.config(&Overrides::default())?.timezone();
    project.repo.exclude(EXCLUDES)?;
    project.queue.enqueue(name, extension, state, bytes, &zone)
}

fn default_name(file: &Path, prd: &Prd) -> String {
    let queued = file.file_name().and_then(|name| Entry::parse(name.to_str()?));
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    match (queued, &prd.project) {
        (Some(entry), _) => objective(entry.slug()).to_owned(),
        (None, Some(project)) if stem.eq_ignore_ascii_case("prd") => project.clone(),
        (None, _) => stem.into_owned(),
    }
}
