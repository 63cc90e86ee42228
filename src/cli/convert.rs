//! `ralphd convert`: has an agent turn a document into a draft in the queue.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;

use super::foreground::{ForegroundJob, JobFlags};
use super::{Exit, Global, Project, print_err, print_out};
use crate::error::Problem;
use crate::queue::Entry;
use crate::text::{self, shell_word};
use crate::workflow::{Workflow, WorkflowKind};

/// The whole text goes into a prompt, so its size is limited.
const MAX_TEXT_BYTES: usize = 512 << 10;

#[derive(Args)]
#[command(after_help = "Examples:
  ralphd convert tasks/prd-export.md && ralphd publish export
  ralphd convert notes.txt --name export

If the file is already a list of small stories, use `ralphd add`, which needs no agent.")]
pub struct ConvertArgs {
    /// A PRD, or any text that describes the work
    file: PathBuf,
    /// The name of the draft [default: the file's name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    job: JobFlags,
}

/// Reads a text file of the user's, in UTF-8 or UTF-16.
pub fn read_text(path: &Path) -> Result<String> {
    let name = path.display();
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_TEXT_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {name}"))?;
    if bytes.len() > MAX_TEXT_BYTES {
        let cause = format!("{name} is larger than {} KiB, which is too much for a prompt", MAX_TEXT_BYTES >> 10);
        bail!(Problem::new(cause, "split it into smaller files"));
    }
    let decoded = text::decode(&bytes);
    if decoded.is_damaged || decoded.text.contains('\0') {
        bail!(Problem::new(format!("{name} is not a text file"), "save it as Markdown or plain text, in UTF-8"));
    }
    Ok(decoded.text.replace("\r\n", "\n"))
}

pub async fn run(global: &Global, args: ConvertArgs) -> Result<Exit> {
    let project = Project::open(global)?;
    let source = read_text(&args.file)?;
    if source.trim().is_empty() {
        let cause = format!("{} is empty", args.file.display());
        bail!(Problem::new(cause, "describe the work in it, or let `ralphd prd` write it"));
    }
    let stem = args.file.file_stem().unwrap_or_default().to_string_lossy();
    let default_name = stem.strip_prefix("prd-").unwrap_or(&stem);
    let job = ForegroundJob {
        project: &project,
        flags: &args.job,
        workflow: Workflow::new(WorkflowKind::Convert),
        name: format!("convert {}", args.name.as_deref().unwrap_or(default_name)),
        title: format!("Make stories of {}", args.file.display()),
        task: source,
    };
    let result = job.run().await?;
    if let Some(path) = result.document() {
        print_out(path);
        if let Some(draft) = path.rsplit('/').next().and_then(Entry::parse) {
            let slug = shell_word(draft.slug());
            print_err(&format!("The draft is valid. Read it, then run `ralphd publish {slug}` to make it ready."));
        }
    }
    Ok(result.exit)
}
