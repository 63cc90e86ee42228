//! What the owner can tell the queue and its daemon. Each order returns one line for a person.
//!
//! An order is a rename or a file in `state/control/`, so it needs no socket and outlives a crash.

mod follow;
mod idle;

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
pub use follow::{ArchiveBaseline, Follower, LOOK_EVERY, PrdOutcome};
pub use idle::until_idle;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User, geteuid};

use crate::config::MAX_WORKERS;
use crate::files;
use crate::layout::Layout;
use crate::queue::{Entry, Queue, State, failure_report, lock};
use crate::state::pauses::Pauses;
use crate::state::{Controls, Store};
use crate::text::{count, shell_word, some_of};

const NO_DAEMON: &str = "ralphd is not running here";

/// Refuses everyone but the user who runs this queue. Root too, whose files the daemon could not remove.
pub fn require_owner(layout: &Layout) -> Result<()> {
    let owned = if lock::holder(layout).is_some() { layout.pid_file() } else { layout.state() };
    match files::if_exists(fs::metadata(owned))?.map(|meta| Uid::from_raw(meta.uid())) {
        Some(owner) if owner != geteuid() => {
            let name = User::from_uid(owner).ok().flatten().map_or_else(|| format!("uid {owner}"), |user| user.name);
            bail!("only its owner, {name}, can control this queue; run the command as that user")
        }
        _ => Ok(()),
    }
}

/// Makes the PRD a draft. If it runs, the daemon ends its step and keeps its branch.
pub fn cancel(layout: &Layout, entry: &Entry) -> Result<String> {
    require_owner(layout)?;
    let (queue, slug) = (Queue::new(layout), entry.slug());
    let mut entry = entry.clone();
    loop {
        match entry.state {
            State::Draft => return Ok(format!("{slug} is a draft already")),
            State::Done => bail!("{slug} is done already"),
            _ if files::if_exists(queue.rename(&entry, State::Draft))?.is_some() => break,
            // The daemon renamed it first.
            _ => entry = queue.current(&entry.id)?.with_context(|| format!("{slug} has left the queue"))?,
        }
    }
    failure_report::remove(layout, slug)?;
    Ok(format!("Cancelled {slug}; it is a draft now, and `ralphd retry {}` goes on with it", shell_word(slug)))
}

/// Makes a parked PRD or a draft ready. Its agents read `note` until it is done.
pub fn retry(layout: &Layout, entry: &Entry, note: Option<&str>) -> Result<String> {
    require_owner(layout)?;
    make_ready(layout, entry, note)?;
    let already = if entry.state == State::Ready { " already" } else { "" };
    let noted = note.map_or("", |note| if note.trim().is_empty() { ", with no note" } else { ", with your note" });
    Ok(format!("{} is ready{already}{noted}{}", entry.slug(), why_it_would_wait(layout)?))
}

/// Retries what is failed, in conflict or blocked. Drafts stay drafts.
pub fn retry_all(layout: &Layout, note: Option<&str>) -> Result<String> {
    require_owner(layout)?;
    let mut parked = Queue::new(layout).scan()?.entries;
    parked.retain(|entry| entry.state.is_parked());
    if parked.is_empty() {
        return Ok("Nothing to retry: no PRD is failed, in conflict or blocked".to_owned());
    }
    parked.iter().try_for_each(|entry| make_ready(layout, entry, note))?;
    let slugs: Vec<_> = parked.iter().map(Entry::slug).collect();
    let ready = count(slugs.len(), "PRD is", "PRDs are");
    Ok(format!("{ready} ready again: {}{}", some_of(&slugs, 8), why_it_would_wait(layout)?))
}

fn make_ready(layout: &Layout, entry: &Entry, note: Option<&str>) -> Result<()> {
    let slug = entry.slug();
    match entry.state {
        State::Done => bail!("{slug} is done already"),
        State::Running if lock::holder(layout).is_some() => {
            bail!("{slug} is running; to start it over, first run `ralphd cancel {}`", shell_word(slug))
        }
        _ => {}
    }
    // Before the rename, at which an agent may start.
    if let Some(note) = note {
        let store = open_store(layout)?;
        if note.trim().is_empty() { store.remove_note(&entry.id) } else { store.leave_note(&entry.id, note) }?;
    }
    if entry.state != State::Ready {
        files::if_exists(Queue::new(layout).rename(entry, State::Ready))?
            .with_context(|| format!("{slug} is no longer {}; see `ralphd status`", entry.state))?;
    }
    Ok(())
}

fn why_it_would_wait(layout: &Layout) -> Result<&'static str> {
    Ok(if lock::holder(layout).is_none() {
        "; no daemon is running, so start one with `ralphd`"
    } else if Store::new(layout).controls()?.paused {
        "; the queue is paused until `ralphd resume`"
    } else {
        ""
    })
}

/// Starts no PRD and no agent until [`resume`], across restarts too.
pub fn pause(layout: &Layout) -> Result<String> {
    let before = give_order(layout, |controls| controls.paused = true)?;
    Ok(match (before.paused, lock::holder(layout)) {
        (true, _) => "The queue is paused already; `ralphd resume` goes on",
        (false, Some(_)) => "Paused: running agents finish, and no new one starts until `ralphd resume`",
        (false, None) => "Paused: the next daemon starts nothing until `ralphd resume`",
    }
    .to_owned())
}

/// Lifts a pause, a drain, the pauses of providers and the hold on a red target.
pub fn resume(layout: &Layout) -> Result<String> {
    let pauses = Pauses::load(&open_store(layout)?)?;
    let (stops, is_served) = (pauses.current(), lock::holder(layout).is_some());
    let before = give_order(layout, |controls| {
        *controls = Controls { paused: false, drain: false, resumes: controls.resumes.wrapping_add(1), ..*controls };
    })?;
    if !is_served {
        pauses.change(std::mem::take)?;
    }
    let mut lifted: Vec<String> = stops.providers.keys().map(|provider| format!("the pause of {provider}")).collect();
    lifted.extend(before.paused.then(|| "the pause of the queue".to_owned()));
    lifted.extend((before.drain && is_served).then(|| "the drain".to_owned()));
    lifted.extend(stops.hold.map(|_| "the hold on the red target".to_owned()));
    Ok(if lifted.is_empty() {
        "Nothing was paused".to_owned()
    } else {
        format!("Resumed: lifted {}", lifted.join(", "))
    })
}

/// Sets the number of slots until the daemon stops. PRDs in slots that go away finish first.
pub fn scale(layout: &Layout, workers: usize) -> Result<String> {
    if !(1..=MAX_WORKERS).contains(&workers) {
        bail!("the number of slots must be between 1 and {MAX_WORKERS}; to start nothing, run `ralphd pause`");
    } else if lock::holder(layout).is_none() {
        bail!("{NO_DAEMON}; start it with `ralphd --workers {workers}`, or set `workers` in .ralph/config.toml");
    }
    give_order(layout, |controls| controls.workers = Some(workers))?;
    Ok(format!("Using {} until the daemon stops", count(workers, "slot", "slots")))
}

/// Asks the daemon to stop: now, or with `drain` once its running PRDs have ended. Returns its pid.
pub fn stop(layout: &Layout, drain: bool) -> Result<Option<i32>> {
    require_owner(layout)?;
    let Some(pid) = lock::holder(layout) else { return Ok(None) };
    if drain {
        give_order(layout, |controls| controls.drain = true)?;
    } else if let Err(error) = kill(Pid::from_raw(pid), Signal::SIGTERM)
        && (error != Errno::ESRCH || lock::holder(layout).is_some())
    {
        bail!(
            "cannot signal ralphd (pid {pid}): {error}; if it runs in a container or on another machine, stop it there"
        );
    }
    Ok(Some(pid))
}

/// Returns the orders as they were.
fn give_order(layout: &Layout, change: impl FnOnce(&mut Controls)) -> Result<Controls> {
    let mut before = Controls::default();
    open_store(layout)?.change_controls(|controls| {
        before = controls.clone();
        change(controls);
    })?;
    Ok(before)
}

/// The state folder, made if no daemon has run here yet.
pub fn open_store(layout: &Layout) -> Result<Store> {
    require_owner(layout)?;
    let store = Store::new(layout);
    if !layout.state().exists() {
        crate::git::Repo::discover(layout.root())?.exclude(crate::layout::EXCLUDES)?;
    }
    store.prepare()?;
    Ok(store)
}
