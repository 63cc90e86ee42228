//! `ralphd publish`: makes a draft ready.

use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use clap::Args;

use super::{Exit, Global, Project, print_out, validate};
use crate::error::Problem;
use crate::queue::{State, find_draft};
use crate::{files, text};

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd publish login")]
pub struct PublishArgs {
    /// The draft's name (with or without its timestamp), or its file name
    name: String,
}

pub fn run(global: &Global, args: &PublishArgs) -> Result<Exit> {
    let Project { queue, layout, .. } = Project::open(global)?;
    let entries = queue.scan().context("cannot read the queue")?;
    let draft = find_draft(&entries, &args.name)?;
    if validate::read_and_report(&queue.path(draft), None).is_none() {
        return Ok(Exit::Failure);
    }
    let ready = layout.ralph().join(draft.id.file_name(State::Ready, 1));
    let shown = text::one_line(&layout.show(&ready)).into_owned();
    match files::rename_no_replace(&queue.path(draft), &ready) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            bail!(Problem::new(format!("{shown} already exists"), "rename the draft"))
        }
        renamed => renamed.with_context(|| format!("cannot rename the draft to {shown}"))?,
    }
    print_out(&shown);
    Ok(Exit::Success)
}
