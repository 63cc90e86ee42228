//! `ralphd undo`: a PRD whose branch reverts the work of another.
//!
//! The revert is made here and its story is marked as done, so the job goes straight to the gate. That merges it
//! with whatever has landed since, as it does for any branch.

use std::path::PathBuf;

use anyhow::{Result, bail};
use serde_json::json;

use crate::config::Config;
use crate::control;
use crate::error::Problem;
use crate::git::{Change, Merge, Oid, REVERTS, Repo, Reverts, branch_ref};
use crate::landing::Target;
use crate::landing::message::{as_chore, is_conventional};
use crate::layout::Layout;
use crate::prd::Prd;
use crate::queue::archive::{self, Archived};
use crate::queue::dependencies::DependencyName;
use crate::queue::summary::Summary;
use crate::queue::{Entry, Found, Queue, State, branch_name, objective};
use crate::state::Record;
use crate::text::{one_line, shell_word, some_of};

/// The slug of the PRD that `prd` undoes.
pub fn undone_by(prd: &Prd) -> Option<&str> {
    prd.options.as_ref()?.get("undoes")?.as_str()
}

/// The slug of a PRD that is about to undo `slug`. It is one of `entries`, or waits in `archive` to be merged.
pub fn under_way(repo: &Repo, queue: &Queue, entries: &[Entry], archive: &[Archived], slug: &str) -> Option<String> {
    let may_undo = |other: &str| objective(other).starts_with("undo-");
    let undoes = |file: PathBuf| Prd::read(&file).is_ok_and(|prd| undone_by(&prd) == Some(slug));
    let is_queued = |entry: &&Entry| entry.state != State::Draft && may_undo(entry.slug()) && undoes(queue.path(entry));
    let is_delivered = |archived: &&Archived| {
        may_undo(&archived.slug)
            && archived.prd_file().is_some_and(undoes)
            && archived.summary().is_some_and(|summary| summary.is_open(repo).unwrap_or(false))
    };
    let queued = entries.iter().find(is_queued).map(|entry| &entry.id.slug);
    queued.or_else(|| archive.iter().find(is_delivered).map(|archived| &archived.slug)).cloned()
}

pub fn queue(repo: &Repo, layout: &Layout, config: &Config, found: &Found) -> Result<String> {
    let store = control::open_store(layout)?;
    let slug = shell_word(found.slug());
    let Found::Archived(archived) = found else {
        bail!(Problem::new(format!("{slug} has not landed"), format!("to stop it, run `ralphd cancel {slug}`")));
    };
    let queue = Queue::new(layout);
    if let Some(undo) = under_way(repo, &queue, &queue.scan()?, &archive::list(layout)?, &archived.slug) {
        bail!("{slug} is already being undone by {undo}");
    }
    let Some((summary, change)) = landed_change(repo, archived)? else {
        bail!(Problem::new(format!("ralphd has no record of a commit for {slug}"), "if it has one, use `git revert`"));
    };
    let mut config = config.clone();
    config.merge.target.get_or_insert_with(|| summary.target.clone());
    let target = Target::find(repo, &store, &config)?.known_tip()?;
    let reverted = reverted_commits(repo, &summary, change)?;
    let revert = make_revert(repo, &summary, change, &reverted, target)?;

    let name = objective(&archived.slug);
    let task = format!(
        "Revert the change of the PRD {name}, which is `git diff {} {}`. Keep all later work.",
        change.from, change.to
    );
    let prd = json!({
        "description": format!("Undo {name}."),
        "ralphd": {"undoes": archived.slug, "reverts": reverted},
        "userStories": [{"id": "undo", "title": format!("Undo {name}"), "description": task, "passes": revert.is_some()}],
    });
    // It is a draft until it has its branch, or a job would find nothing to do.
    let bytes = format!("{prd:#}\n").into_bytes();
    let draft = queue.enqueue(&format!("undo-{name}"), "json", State::Draft, &bytes, &config.timezone())?;
    if let Some(revert) = revert {
        let branch = branch_name(draft.slug());
        repo.set_ref(&branch_ref(&branch), revert)?;
        store.save(&Record { approved: Some(revert), ..Record::new(draft.id.clone(), branch) })?;
    }
    queue.rename(&draft, State::Ready)?;

    let queued = format!("Queued {}, which reverts {slug}{}", draft.slug(), control::start_obstacle(layout)?);
    let dependents = landed_dependents(repo, layout, &archived.slug, target)?;
    if dependents.is_empty() {
        return Ok(queued);
    }
    Ok(format!(
        "{queued}\nThese PRDs depend on it, and are kept unless you undo them too: {}",
        one_line(&some_of(&dependents, 30))
    ))
}

fn landed_change(repo: &Repo, archived: &Archived) -> Result<Option<(Summary, Change)>> {
    let Some(summary) = archived.summary() else { return Ok(None) };
    Ok(summary.change(repo)?.map(|change| (summary, change)))
}

/// The commits that the message of the revert names, by which the work is later known to be undone.
fn reverted_commits(repo: &Repo, summary: &Summary, change: Change) -> Result<Vec<Oid>> {
    if summary.commit == Some(change.to) {
        return Ok(vec![change.to]);
    }
    let own = repo.commits(change.to, change.from)?.into_iter().filter(|commit| !commit.is_merge);
    Ok(own.map(|commit| commit.id).chain(summary.following.merge_commit).collect())
}

/// The commit that reverts `change`. It is `None` if an agent has to make it.
fn make_revert(repo: &Repo, summary: &Summary, change: Change, reverted: &[Oid], target: Oid) -> Result<Option<Oid>> {
    let slug = shell_word(&summary.slug);
    if summary.is_undone(repo, target, &mut Reverts::default())? {
        bail!("{slug} is already undone");
    }
    let identity = repo.identity()?;
    let named: Vec<String> = reverted.iter().map(|id| format!("{REVERTS}{id}.")).collect();
    let mut message = format!("Revert {}\n\n{}", one_line(objective(&summary.slug)), named.join("\n"));
    if is_conventional(repo, target, target)? {
        message = as_chore(&message.replace(".\n", ".\n\n"));
    }
    let revert = repo.commit(&identity, repo.tree_of(change.from)?, &[change.to], &message)?;
    let absent = || {
        let hint =
            format!("run `ralphd show {slug}` to see where it is; if it was merged elsewhere, run `git fetch` first");
        Problem::new(format!("{} does not have the work of {slug}", summary.target), hint)
    };
    match repo.merge(revert, repo.bridge(&identity, change.to, target)?, target)? {
        Merge::Clean { tree } if tree == repo.tree_of(target)? => bail!(absent()),
        _ if repo.is_ancestor(change.to, target)? => Ok(Some(revert)),
        // The work was squashed or rebased, so a merge of `revert` would change nothing.
        Merge::Clean { tree } => Ok(Some(repo.commit(&identity, tree, &[target], &message)?)),
        Merge::Conflicted(_) if summary.is_open(repo)? => bail!(absent()),
        Merge::Conflicted(_) => Ok(None),
    }
}

/// The names of the PRDs that are done and depend on `slug`, directly or through each other.
fn landed_dependents(repo: &Repo, layout: &Layout, slug: &str, target: Oid) -> Result<Vec<String>> {
    let mut others: Vec<(Archived, Vec<DependencyName>)> = Vec::new();
    for archived in archive::list(layout)?.into_iter().filter(|archived| archived.slug != slug) {
        let prd = archived.prd_file().and_then(|file| Prd::read(&file).ok());
        others.extend(prd.map(|prd| (archived, DependencyName::list(&prd.depends_on))));
    }
    let (mut pending, mut names, mut reverts) = (vec![slug.to_owned()], Vec::new(), Reverts::default());
    while let Some(slug) = pending.pop() {
        for (archived, _) in others.extract_if(.., |(_, needs)| needs.iter().any(|name| name.matches(&slug))) {
            let is_undone =
                archived.summary().map_or(Ok(false), |summary| summary.is_undone(repo, target, &mut reverts))?;
            if !is_undone {
                names.push(objective(&archived.slug).to_owned());
            }
            pending.push(archived.slug);
        }
    }
    Ok(names)
}
