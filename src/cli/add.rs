//! `ralphd add`: puts a copy of a task file in the queue.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use jiff::{SignedDuration, Timestamp};

use super::{Exit, Global, Project, print_err, print_out, validate};
use crate::config::Overrides;
use crate::files;
use crate::layout::EXCLUDES;
use crate::prd::Prd;
use crate::queue::{Entry, PrdId, State, objective};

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
    let Some(prd) = validate::read_or_explain(&args.file) else { return Ok(Exit::Failure) };
    let name = args.name.clone().unwrap_or_else(|| default_name(&args.file, &prd));
    let extension = args.file.extension().map_or("json".into(), |extension| extension.to_string_lossy().to_lowercase());
    let state = if args.draft { State::Draft } else { State::Ready };

    let entry = enqueue(&project, &name, &extension, state, &prd.bytes())?;
    print_out(&project.layout.show(&project.queue.path(&entry)));
    print_err(&match state {
        State::Draft => {
            format!("Added a draft with {}. `ralphd publish {}` readies it.", validate::counts(&prd), entry.slug())
        }
        _ => format!("Queued {}.", validate::counts(&prd)),
    });
    Ok(Exit::Success)
}

/// Writes a PRD into the queue in one step, as `prd-<date>-<time>-<name>`, under a slug that is not taken.
pub fn enqueue(project: &Project, name: &str, extension: &str, state: State, bytes: &[u8]) -> Result<Entry> {
    let zone = project.config(&Overrides::default())?.timezone();
    project.repo.exclude(EXCLUDES)?;
    let queued = project.queue.scan().context("cannot read the queue")?.entries;
    let (name, mut time) = (slug_of(name), Timestamp::now());
    loop {
        let stamp = time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d-%H%M%S").to_string();
        // The queue goes by name, so only a second of its own keeps a PRD's place in the order of arrival.
        time += SignedDuration::from_secs(1);
        let id = PrdId { slug: format!("{stamp}-{name}"), extension: extension.to_owned() };
        if queued.iter().any(|entry| entry.slug().starts_with(&stamp)) {
            continue;
        }
        let entry = Entry { file_name: id.file_name(state, 1), id, state };
        let path = project.queue.path(&entry);
        match files::create_durably(&path, bytes) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() => {}
            written => return written.map(|()| entry).with_context(|| format!("cannot write {}", path.display())),
        }
    }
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

/// Lower-case words and hyphens, short enough for a file name in any script.
pub fn slug_of(name: &str) -> String {
    let words: Vec<&str> = name.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|w| !w.is_empty()).collect();
    let slug = words.join("-").to_lowercase();
    match slug[..slug.floor_char_boundary(100)].trim_end_matches('-') {
        "" => "tasks".to_owned(),
        slug => slug.to_owned(),
    }
}
