//! The owner's commands to the queue and its daemon. Most return one line to show to the user.
//!
//! A command renames a PRD or writes a file in `state/control/`, so it needs no socket and survives a crash.

mod decisions;
mod follow;
mod idle;
mod reopen;
mod stuck;

use std::fs;
use std::os::unix::fs::MetadataExt;

use anyhow::{Context, Result, bail};
pub use decisions::{answer, approve, reject};
pub use follow::{ArchiveBaseline, Follower, POLL_INTERVAL, PrdOutcome};
pub use idle::until_idle;
use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User, geteuid};
pub use reopen::Reopening;
pub use stuck::until_stuck;

use crate::config::MAX_WORKERS;
use crate::error::Problem;
use crate::files;
use crate::git::Repo;
use crate::layout::{EXCLUDES, Layout};
use crate::queue::{Entry, Queue, State, failure_report, lock};
use crate::state::pauses::Pauses;
use crate::state::{Controls, Store};
use crate::text::{count, shell_word, some_of};

/// Refuses everyone but the user who runs this queue. That includes root, because the daemon could not remove
/// the files that root writes.
pub fn require_owner(layout: &Layout) -> Result<()> {
    let path = if lock::holder(layout).is_some() { layout.pid_file() } else { layout.state() };
    match files::if_exists(fs::metadata(path))?.map(|meta| Uid::from_raw(meta.uid())) {
        Some(owner) if owner != geteuid() => {
            let name = User::from_uid(owner).ok().flatten().map_or_else(|| format!("uid {owner}"), |user| user.name);
            let cause = format!("only its owner, {name}, can control this queue");
            bail!(Problem::new(cause, "run the command as that user"))
        }
        _ => Ok(()),
    }
}

/// Makes the PRD a draft. If it runs, the daemon ends its step and keeps its branch.
pub fn cancel(layout: &Layout, entry: &Entry) -> Result<String> {
    require_owner(layout)?;
    let queue = Queue::new(layout);
    let slug = entry.slug();
    let mut entry = entry.clone();
    loop {
        match entry.state {
            State::Draft => return Ok(format!("{slug} is already a draft")),
            State::Done => bail!("{slug} is already done"),
            _ => {}
        }
        let renamed = files::if_exists(queue.rename(&entry, State::Draft))?;
        if renamed.is_some() {
            break;
        }
        // The daemon renamed the file first, so the cancellation is tried again under the new name.
        entry = queue.current(&entry.id)?.with_context(|| format!("{slug} is no longer in the queue"))?;
    }
    // A job that runs takes the approval back itself, and owns its record until then.
    if entry.state != State::Running || lock::holder(layout).is_none() {
        decisions::reconsider(layout, &entry, None)?;
    }
    failure_report::remove(layout, slug)?;
    Ok(format!("Cancelled {slug}; it is now a draft. To continue it, run `ralphd retry {}`", shell_word(slug)))
}

/// Makes a parked PRD or a draft ready. Its next agent reads `note`, and all later ones do if it answers a question.
pub fn retry(layout: &Layout, entry: &Entry, note: Option<&str>) -> Result<String> {
    require_owner(layout)?;
    make_ready(layout, entry, note)?;
    let already = if entry.state == State::Ready { " already" } else { "" };
    let with_note = match note {
        None => "",
        Some(note) if note.trim().is_empty() => ", with no note",
        Some(_) => ", with your note",
    };
    Ok(format!("{} is ready{already}{with_note}{}", entry.slug(), start_obstacle(layout)?))
}

/// Retries every PRD that is failed, in conflict or blocked, or that another machine started. Drafts stay drafts.
pub fn retry_all(layout: &Layout, note: Option<&str>) -> Result<String> {
    require_owner(layout)?;
    let mut parked = Queue::new(layout).scan()?;
    parked.retain(|entry| entry.state.is_parked() || was_started_elsewhere(layout, entry));
    if parked.is_empty() {
        return Ok("Nothing to retry: no PRD is failed, in conflict or blocked".to_owned());
    }
    for entry in &parked {
        make_ready(layout, entry, note)?;
    }
    let slugs: Vec<_> = parked.iter().map(Entry::slug).collect();
    let ready = count(slugs.len(), "PRD is", "PRDs are");
    Ok(format!("{ready} ready again: {}{}", some_of(&slugs, 8), start_obstacle(layout)?))
}

/// A clone can bring `~running` files. A PRD that a daemon has started here always has a record.
fn was_started_elsewhere(layout: &Layout, entry: &Entry) -> bool {
    entry.state == State::Running && matches!(Store::new(layout).record(&entry.id), Ok(None))
}

fn make_ready(layout: &Layout, entry: &Entry, mut note: Option<&str>) -> Result<()> {
    let slug = entry.slug();
    match entry.state {
        State::Done => bail!("{slug} is already done"),
        State::Running if lock::holder(layout).is_some() && !was_started_elsewhere(layout, entry) => {
            let hint = format!("to restart it, first run `ralphd cancel {}`", shell_word(slug));
            bail!(Problem::new(format!("{slug} is running"), hint))
        }
        _ => {}
    }
    // A user who cancels a PRD or gives it a note has changed their mind about it.
    if entry.state == State::Draft || note.is_some() {
        note = decisions::reconsider(layout, entry, note)?;
    }
    // The note is saved first, because an agent may start as soon as the file is renamed.
    if let Some(note) = note {
        let store = open_store(layout)?;
        if note.trim().is_empty() {
            store.remove_note(&entry.id)?;
        } else {
            store.save_note(&entry.id, note)?;
        }
    }
    if entry.state != State::Ready {
        files::if_exists(Queue::new(layout).rename(entry, State::Ready))?
            .with_context(|| Problem::new(format!("{slug} is no longer {}", entry.state), "see `ralphd status`"))?;
    }
    Ok(())
}

/// The end of a retry's message, which says why the PRD will not start yet. It is empty if nothing is in the way.
pub fn start_obstacle(layout: &Layout) -> Result<&'static str> {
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
    let before = open_store(layout)?.change_controls(|controls| controls.paused = true)?;
    let message = if before.paused {
        "The queue is already paused; to continue, run `ralphd resume`"
    } else if lock::holder(layout).is_some() {
        "Paused: running agents will finish, and no new agent starts until you run `ralphd resume`"
    } else {
        "Paused: the next daemon starts nothing until you run `ralphd resume`"
    };
    Ok(message.to_owned())
}

/// Lifts a pause, a drain, the pauses of providers and the hold on a red target.
pub fn resume(layout: &Layout) -> Result<String> {
    let pauses = Pauses::load(&open_store(layout)?)?;
    let saved = pauses.current();
    let has_daemon = lock::holder(layout).is_some();
    let before = open_store(layout)?.change_controls(|controls| {
        *controls = Controls { paused: false, drain: false, resumes: controls.resumes.wrapping_add(1), ..*controls };
    })?;
    // A running daemon lifts the saved pauses itself, when it sees `resumes` change.
    if !has_daemon {
        pauses.change(std::mem::take)?;
    }
    let mut lifted: Vec<String> = saved.providers.keys().map(|provider| format!("the pause of {provider}")).collect();
    if before.paused {
        lifted.push("the pause of the queue".to_owned());
    }
    if before.drain && has_daemon {
        lifted.push("the planned stop (--drain)".to_owned());
    }
    if saved.hold.is_some() {
        lifted.push("the pause for failing checks on the target branch".to_owned());
    }
    if lifted.is_empty() {
        return Ok("Nothing was paused".to_owned());
    }
    Ok(format!("Resumed: ended {}", lifted.join(", ")))
}

/// Sets the number of slots until the daemon stops. PRDs in slots that go away finish first.
pub fn scale(layout: &Layout, workers: usize) -> Result<String> {
    if !(1..=MAX_WORKERS).contains(&workers) {
        let cause = format!("the number of slots must be between 1 and {MAX_WORKERS}");
        bail!(Problem::new(cause, "to start nothing, run `ralphd pause`"));
    }
    if lock::holder(layout).is_none() {
        let hint = format!("start it with `ralphd --workers {workers}`, or set `workers` in .ralph/config.toml");
        bail!(Problem::new("ralphd is not running here", hint));
    }
    open_store(layout)?.change_controls(|controls| controls.workers = Some(workers))?;
    Ok(format!("Using {} until the daemon stops", count(workers, "slot", "slots")))
}

/// Asks the daemon to stop: now, or with `drain` once its running PRDs have ended. Returns its pid.
pub fn stop(layout: &Layout, drain: bool) -> Result<Option<i32>> {
    require_owner(layout)?;
    let Some(pid) = lock::holder(layout) else { return Ok(None) };
    if drain {
        open_store(layout)?.change_controls(|controls| controls.drain = true)?;
        return Ok(Some(pid));
    }
    match kill(Pid::from_raw(pid), Signal::SIGTERM) {
        Ok(()) => Ok(Some(pid)),
        // The daemon has ended since its pid was read.
        Err(Errno::ESRCH) if lock::holder(layout).is_none() => Ok(Some(pid)),
        Err(error) => bail!(Problem::new(
            format!("cannot signal ralphd (pid {pid}): {error}"),
            "if it runs in a container or on another machine, stop it there",
        )),
    }
}

/// Opens the state folder, and creates it if no daemon has run here yet.
pub fn open_store(layout: &Layout) -> Result<Store> {
    require_owner(layout)?;
    let store = Store::new(layout);
    if !layout.state().exists() {
        Repo::discover(layout.root())?.exclude(EXCLUDES)?;
    }
    store.prepare()?;
    Ok(store)
}
