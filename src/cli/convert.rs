//! `ralphd convert`: from a document to a draft in the queue.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::foreground::{Foreground, JobFlags};
use super::{Exit, Global, Project, print_err};
use crate::queue::Entry;
use crate::text::shell_word;
use crate::workflow::{Workflow, WorkflowKind};

/// It goes into a prompt whole.
const MAX_TEXT: usize = 512 << 10;

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd convert tasks/prd-export.md && ralphd publish export
  ralphd convert notes.txt --name export

A file that is a list of small stories already needs no agent: see `ralphd add`.")]
pub struct ConvertArgs {
    /// A PRD, or any text that describes the work
    file: PathBuf,
    /// What to call the draft [default: the file's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    job: JobFlags,
}

/// A text of the user's, in UTF-8 or UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    let (mut bytes, shown) = (Vec::new(), path.display());
    let read = File::open(path).and_then(|file| file.take(MAX_TEXT as u64 + 1).read_to_end(&mut bytes));
    if read.with_context(|| format!("cannot read {shown}"))? > MAX_TEXT {
        bail!("{shown} is larger than {} KiB, which is too much for a prompt; split it", MAX_TEXT >> 10);
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.replace("\r\n", "\n")),
        _ => bail!("{shown} is not text; save it as Markdown or plain text, in UTF-8"),
    }
}

pub async fn run(global: &Global, args: ConvertArgs) -> Result<Exit> {
    let (project, source) = (Project::open(global)?, read_text(&args.file)?);
    if source.trim().is_empty() {
        bail!("{} is empty; describe the work in it, or let `ralphd prd` write it", args.file.display());
    }
    let stem = args.file.file_stem().unwrap_or_default().to_string_lossy();
    let job = Foreground {
        project: &project,
        flags: &args.job,
        workflow: Workflow::new(WorkflowKind::Convert),
        name: format!("convert {}", args.name.as_deref().unwrap_or(stem.strip_prefix("prd-").unwrap_or(&stem))),
        title: format!("Make stories of {}", args.file.display()),
        task: source,
    };
    let ended = job.run().await?;
    if let Some(draft) = ended.announce_document().and_then(|path| Entry::parse(path.rsplit('/').next()?)) {
        print_err(&format!(
            "It is a valid draft. Read it; then `ralphd publish {}` readies it.",
            shell_word(draft.slug())
        ));
    }
    Ok(ended.exit)
}
