//! `ralphd publish`: readies a draft.

use std::io::ErrorKind;

use anyhow::{Context, Result, bail};
use clap::Args;

use super::{Exit, Global, Project, print_out, validate};
use crate::queue::dependencies::names;
use crate::queue::{Entry, State};
use crate::{files, text};

#[derive(Args)]
#[command(after_help = "Examples:\n  ralphd publish login")]
pub struct PublishArgs {
    /// The draft's slug, objective or file name
    name: String,
}

pub fn run(global: &Global, args: &PublishArgs) -> Result<Exit> {
    let Project { queue, layout, .. } = Project::open(global)?;
    let entries = queue.scan().context("cannot read the queue")?.entries;
    let draft = find_draft(&entries, args.name.rsplit('/').next().unwrap_or_default())?;
    if validate::read_or_explain(&queue.path(draft)).is_none() {
        return Ok(Exit::Failure);
    }
    let ready = layout.ralph().join(draft.id.file_name(State::Ready, 1));
    let shown = text::one_line(&layout.show(&ready)).into_owned();
    match files::rename_no_replace(&queue.path(draft), &ready) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("{shown} exists already; rename the draft"),
        renamed => renamed.with_context(|| format!("cannot rename the draft to {shown}"))?,
    }
    print_out(&shown);
    Ok(Exit::Success)
}

fn find_draft<'a>(entries: &'a [Entry], name: &str) -> Result<&'a Entry> {
    let drafts = || entries.iter().filter(|entry| entry.state == State::Draft);
    let mut meant: Vec<&Entry> = drafts().filter(|draft| draft.file_name == name || draft.slug() == name).collect();
    if meant.is_empty() {
        meant = drafts().filter(|draft| names(name, draft.slug())).collect();
    }
    let listed = |entries: &[&Entry]| {
        text::some_of(&entries.iter().map(|entry| text::one_line(&entry.file_name)).collect::<Vec<_>>(), 8)
    };
    match (&meant[..], entries.iter().find(|entry| names(name, entry.slug()))) {
        ([draft], _) => Ok(draft),
        ([_, ..], _) => bail!("`{name}` could be any of {}; give the file name", listed(&meant)),
        ([], Some(other)) => bail!("`{name}` is no draft: it is {}", other.state),
        ([], None) if drafts().next().is_none() => bail!("there is no draft; `ralphd add --draft FILE` makes one"),
        ([], None) => bail!("no draft is called `{name}`; the drafts are {}", listed(&drafts().collect::<Vec<_>>())),
    }
}
