//! The queue: PRD files in `.ralph/`, whose names are their states.

pub mod account;
pub mod archive;
pub mod cache;
pub mod dependencies;
mod enqueue;
pub mod failure_report;
mod find;
pub mod lock;
pub mod misnamed;
mod name;
pub mod summary;
pub mod watch;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

pub use enqueue::slug_of;
pub use find::{Found, find_draft};
pub use name::{Entry, PrdId, State, branch_name, has_prd_extension, objective};

use crate::files;
use crate::layout::Layout;

#[derive(Clone, Debug)]
pub struct Queue {
    layout: Layout,
}

impl Queue {
    pub fn new(layout: &Layout) -> Self {
        Self { layout: layout.clone() }
    }

    pub fn path(&self, entry: &Entry) -> PathBuf {
        self.layout.ralph().join(&entry.file_name)
    }

    /// The PRDs, in the order in which the scheduler takes them.
    pub fn scan(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for item in files::if_exists(fs::read_dir(self.layout.ralph()))?.into_iter().flatten() {
            let item = item?;
            let Some(file_type) = files::if_exists(item.file_type())? else { continue };
            if file_type.is_file() {
                entries.extend(item.file_name().to_str().and_then(Entry::parse));
            }
        }
        // A PRD that was made ready beside a newer one of the same name has a suffix, such as `~ready-2`.
        // It owns the branch, so it goes first.
        entries.sort_by_cached_key(|entry| {
            let plain_name = entry.id.file_name(State::Ready, 1);
            let is_newer = plain_name == entry.file_name;
            (plain_name, is_newer, entry.file_name.clone())
        });
        Ok(entries)
    }

    /// The current file of a PRD. Of several files with its name, the running or ready one is preferred.
    pub fn current(&self, id: &PrdId) -> io::Result<Option<Entry>> {
        let rank = |entry: &Entry| (entry.state == State::Running, entry.state == State::Ready, entry.state);
        Ok(self.scan()?.into_iter().filter(|entry| entry.id == *id).max_by_key(rank))
    }

    /// Moves a PRD to another state. No file is overwritten: a taken name gets a number.
    pub fn rename(&self, entry: &Entry, state: State) -> io::Result<Entry> {
        let mut copy = 1;
        loop {
            let renamed = Entry { id: entry.id.clone(), state, file_name: entry.id.file_name(state, copy) };
            match files::rename_no_replace(&self.path(entry), &self.path(&renamed)) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => copy += 1,
                other => return other.map(|()| renamed),
            }
        }
    }
}
