//! `ralphd add`: puts a copy of a task file in the queue.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;

use super::{Exit, Global, Project, print_err, print_out, reading, validate};
use crate::config::Overrides;
use crate::layout::EXCLUDES;
use crate::prd::Prd;
pub use crate::queue::slug_of;
use crate::queue::{Entry, State, objective};
use crate::{files, text};

const NOTES_FILE: &str = "progress.txt";

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd add tasks/login.md")]
pub struct AddArgs {
    /// A JSON, YAML or Markdown task file
    file: PathBuf,
    /// Add it as a draft, which does not run until `ralphd publish`
    #[arg(long)]
    draft: bool,
    /// The name of the PRD [default: the file's name]
    #[arg(long)]
    name: Option<String>,
    /// The tag to work on, if a Task Master file has several tags with open tasks
    #[arg(long)]
    tag: Option<String>,
}

pub fn run(global: &Global, args: &AddArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let Some(prd) = validate::read_and_report(&args.file, args.tag.as_deref()) else { return Ok(Exit::Failure) };
    let name = args.name.clone().unwrap_or_else(|| default_name(&args.file, &prd));
    let extension = args.file.extension().map_or("json".into(), |extension| extension.to_string_lossy().to_lowercase());
    let state = if args.draft { State::Draft } else { State::Ready };

    let entry = match notes_beside(&args.file)? {
        None => enqueue(&project, &name, &extension, state, &prd.bytes())?,
        Some(notes) => {
            // It is a draft until it has its notes, because an agent may start at once.
            let draft = enqueue(&project, &name, &extension, State::Draft, &prd.bytes())?;
            files::write_durably(&project.layout.progress(draft.slug()), text::decode(&notes).text.as_bytes())?;
            print_err(&format!("Its agents also get the notes in {NOTES_FILE} from the same folder."));
            if args.draft { draft } else { project.queue.rename(&draft, State::Ready)? }
        }
    };
    print_out(&project.layout.show(&project.queue.path(&entry)));
    let counts = reading::story_counts(&prd);
    if args.draft {
        print_err(&format!("Added a draft with {counts}. To make it ready, run `ralphd publish {}`.", entry.slug()));
    } else {
        print_err(&format!("Queued {counts}."));
    }
    Ok(Exit::Success)
}

/// Other loop tools keep their agents' notes beside a file that is always named `prd.json`.
fn notes_beside(file: &Path) -> Result<Option<Vec<u8>>> {
    if !file.ends_with("prd.json") {
        return Ok(None);
    }
    let notes = file.with_file_name(NOTES_FILE);
    files::if_exists(fs::read(&notes)).with_context(|| format!("cannot read {}", notes.display()))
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
