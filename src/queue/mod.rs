//! The queue: PRD files in `.ralph/`, whose names are their states.

pub mod archive;
pub mod cache;
pub mod dependencies;
pub mod failure_report;
mod find;
pub mod lock;
mod name;
pub mod watch;

use std::fs;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

pub use find::Found;
pub use name::{Entry, PrdId, State, branch_name, date_of, objective};

use crate::files;
use crate::layout::Layout;

#[derive(Clone, Debug)]
pub struct Queue {
    layout: Layout,
}

#[derive(Debug, Default)]
pub struct Scan {
    /// In the order in which they are taken.
    pub entries: Vec<Entry>,
    /// Files that look meant for the queue but are not in it.
    pub misnamed: Vec<String>,
}

impl Queue {
    pub fn new(layout: &Layout) -> Self {
        Self { layout: layout.clone() }
    }

    pub fn path(&self, entry: &Entry) -> PathBuf {
        self.layout.ralph().join(&entry.file_name)
    }

    pub fn scan(&self) -> io::Result<Scan> {
        let mut scan = Scan::default();
        for item in files::if_exists(fs::read_dir(self.layout.ralph()))?.into_iter().flatten() {
            let item = item?;
            let Some(kind) = files::if_exists(item.file_type())?.filter(|kind| !kind.is_dir()) else { continue };
            let name = item.file_name();
            match name.to_str().and_then(Entry::parse).filter(|_| kind.is_file()) {
                Some(entry) => scan.entries.push(entry),
                None if name::looks_misnamed(&name.to_string_lossy()) => {
                    scan.misnamed.push(name.to_string_lossy().into_owned());
                }
                None => {}
            }
        }
        // A PRD that was put back beside a newer one of its name owns the branch, and goes first.
        scan.entries.sort_by_cached_key(|entry| {
            let plain = entry.id.file_name(State::Ready, 1);
            let is_newer = plain == entry.file_name;
            (plain, is_newer, entry.file_name.clone())
        });
        Ok(scan)
    }

    /// Where a PRD is now. Of several files with its name, the one that runs or will run counts.
    pub fn current(&self, id: &PrdId) -> io::Result<Option<Entry>> {
        let rank = |entry: &Entry| (entry.state == State::Running, entry.state == State::Ready, entry.state);
        Ok(self.scan()?.entries.into_iter().filter(|entry| entry.id == *id).max_by_key(rank))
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
