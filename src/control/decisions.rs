//! What the owner decides about finished work, and answers to an agent's question.
//!
//! `seen` is the branch's tip that the owner was shown, if the caller knows it. Nothing is decided about another.

use anyhow::{Result, bail};

use super::{Reopening, make_ready, open_store, start_obstacle};
use crate::error::Problem;
use crate::git::{Oid, Repo};
use crate::layout::Layout;
use crate::queue::account::OwnerNote;
use crate::queue::summary::{Delivery, Summary};
use crate::queue::{Entry, Found, State};
use crate::state::{Approver, Record, Store};
use crate::text::{count, shell_word};

/// Sends a held PRD, or a branch that was delivered, through the gate to land as it is now.
pub fn approve(repo: &Repo, layout: &Layout, found: &Found, seen: Option<Oid>) -> Result<String> {
    let store = open_store(layout)?;
    let slug = shell_word(found.slug());
    let mut approved = slug.to_string();
    match found {
        Found::Queued(entry) => {
            let (mut record, held) = held_record(&store, entry)?;
            let hint = format!("run `ralphd retry {slug}`, so that it is checked again");
            record.approved = Some(unchanged_head(repo, &held, seen, &hint)?);
            if let Some(guard) = record.guard.as_mut().filter(|guard| guard.needs_approval()) {
                guard.approver = Some(Approver::Owner);
                approved = format!("{} of {slug}", count(guard.stops().count(), "finding", "findings"));
            }
            store.save(&record)?;
            make_ready(layout, entry, None)?;
        }
        Found::Archived(archived) => {
            let mut reopening = Reopening::of(repo, layout, archived)?;
            let delivered = reopening.delivered().clone();
            if let Some(url) = delivered.pull_request.as_ref().filter(|_| delivered.result == Delivery::PullRequest) {
                bail!(Problem::new(format!("{slug} is a pull request"), format!("merge it at {url}")));
            }
            // The owner may have added commits to the branch, and `ralphd diff` does not show those.
            let hint = format!(
                "merge the branch yourself, or run `ralphd reject {slug} --note TEXT` to have it checked again"
            );
            reopening.record.approved = Some(unchanged_head(repo, &delivered, seen, &hint)?);
            reopening.land();
            reopening.commit(&store)?;
        }
    }
    Ok(format!("Approved {approved}, which goes to the gate again{}", start_obstacle(layout)?))
}

/// Gives finished work back to an agent, with what is to be changed.
pub fn reject(repo: &Repo, layout: &Layout, found: &Found, note: &str, seen: Option<Oid>) -> Result<String> {
    let store = open_store(layout)?;
    if note.trim().is_empty() {
        bail!(Problem::new("the note is empty", "say what the agent must change"));
    }
    match found {
        Found::Queued(entry) => {
            let (mut record, held) = held_record(&store, entry)?;
            require_seen(&held, seen)?;
            request_change(&mut record, note);
            store.save(&record)?;
            make_ready(layout, entry, None)?;
        }
        Found::Archived(archived) => {
            let mut reopening = Reopening::of(repo, layout, archived)?;
            require_seen(reopening.delivered(), seen)?;
            request_change(&mut reopening.record, note);
            reopening.commit(&store)?;
        }
    }
    Ok(format!("{} goes back to an agent, with your note{}", shell_word(found.slug()), start_obstacle(layout)?))
}

/// Makes a PRD ready whose agent has asked something.
pub fn answer(layout: &Layout, entry: &Entry, text: &str) -> Result<String> {
    let slug = shell_word(entry.slug());
    let is_held = open_store(layout)?.record(&entry.id)?.is_some_and(|record| record.awaiting_approval().is_some());
    if entry.state != State::Blocked || is_held {
        let hint = format!("run `ralphd show {slug}` to see its state");
        bail!(Problem::new(format!("{slug} is not waiting for an answer"), hint));
    }
    if text.trim().is_empty() {
        bail!(Problem::new("the answer is empty", format!("to continue without one, run `ralphd retry {slug}`")));
    }
    make_ready(layout, entry, Some(text))?;
    Ok(format!("{slug} is ready, with your answer{}", start_obstacle(layout)?))
}

/// Takes back an approval. Work that only waited for one gets `note` as a request, or no agent would read it. In any
/// other case the note is returned.
pub(super) fn reconsider<'a>(layout: &Layout, entry: &Entry, mut note: Option<&'a str>) -> Result<Option<&'a str>> {
    let store = Store::new(layout);
    // The daemon deals with a record that cannot be read.
    let Ok(Some(mut record)) = store.record(&entry.id) else { return Ok(note) };
    record.withdraw_approval();
    let has_passed_gate = record.held.is_some() && !record.is_held_by_guard();
    if let Some(note) = note.take_if(|note| has_passed_gate && !note.trim().is_empty()) {
        request_change(&mut record, note);
    }
    if note.is_some_and(|note| note.trim().is_empty()) {
        withdraw_rejection(&mut record);
    }
    store.save(&record)?;
    Ok(note)
}

fn request_text(note: &str) -> String {
    format!("The owner has read the change, and sends it back:\n\n{note}")
}

/// Takes back the last rejection, unless an agent has dealt with it.
fn withdraw_rejection(record: &mut Record) {
    let is_open = |note: &mut OwnerNote| record.requests.last() == Some(&request_text(&note.text));
    if record.account.notes.pop_if(is_open).is_some() {
        record.requests.pop();
    }
}

fn request_change(record: &mut Record, note: &str) {
    record.withdraw_approval();
    record.waits_for_prerequisite = false;
    record.rejected = record.held.as_ref().and_then(|held| held.head);
    let request = request_text(note);
    if !record.requests.contains(&request) {
        record.requests.push(request);
        record.account.notes.push(OwnerNote { question: None, text: note.to_owned(), is_rejection: true });
    }
}

fn held_record(store: &Store, entry: &Entry) -> Result<(Record, Summary)> {
    let record = store.record(&entry.id)?.filter(|_| entry.state == State::Blocked);
    if let Some(record) = record
        && let Some(held) = record.awaiting_approval().cloned()
    {
        return Ok((record, held));
    }
    let slug = shell_word(entry.slug());
    let cause = format!("{slug} is not waiting for your approval: it is {}", entry.state);
    let hint = match entry.state {
        State::Ready | State::Running => format!("to stop it, or to undo an approval, run `ralphd cancel {slug}`"),
        _ => format!("run `ralphd show {slug}` to see its state"),
    };
    bail!(Problem::new(cause, hint))
}

fn require_seen(work: &Summary, seen: Option<Oid>) -> Result<()> {
    if seen.is_some() && seen != work.head {
        bail!(Problem::new(format!("{} has changed since you saw it", shell_word(&work.slug)), "review it again"));
    }
    Ok(())
}

fn unchanged_head(repo: &Repo, work: &Summary, seen: Option<Oid>, hint: &str) -> Result<Oid> {
    require_seen(work, seen)?;
    match repo.tip(&work.branch)? {
        Some(tip) if Some(tip) == work.head => Ok(tip),
        _ => bail!(Problem::new(format!("the branch {} has changed since it passed the checks", work.branch), hint)),
    }
}
