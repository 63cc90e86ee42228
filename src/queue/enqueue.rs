//! Puts a new PRD in the queue.

use std::io::ErrorKind;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use super::{Entry, PrdId, Queue, State};
use crate::files;

const MAX_NAME_BYTES: usize = 100;

impl Queue {
    /// Writes a PRD into the queue in one step, as `prd-<date>-<time>-<name>`, under a slug that is not taken.
    pub fn enqueue(&self, name: &str, extension: &str, state: State, bytes: &[u8], zone: &TimeZone) -> Result<Entry> {
        let queued = self.scan().context("cannot read the queue")?;
        let name = slug_of(name);
        let mut time = Timestamp::now();
        loop {
            let stamp = time.to_zoned_datetime(zone.clone()).strftime("%Y-%m-%d-%H%M%S").to_string();
            time += SignedDuration::from_secs(1);
            // The queue is sorted by name, so each PRD needs a second of its own to keep the order of arrival.
            if queued.iter().any(|entry| entry.slug().starts_with(&stamp)) {
                continue;
            }
            let id = PrdId { slug: format!("{stamp}-{name}"), extension: extension.to_owned() };
            let entry = Entry { file_name: id.file_name(state, 1), id, state };
            let path = self.path(&entry);
            match files::create_durably(&path, bytes) {
                Ok(()) => return Ok(entry),
                Err(error) if error.kind() == ErrorKind::AlreadyExists && path.symlink_metadata().is_ok() => {}
                Err(error) => return Err(error).with_context(|| format!("cannot write {}", path.display())),
            }
        }
    }
}

/// `name` as lower-case words and hyphens, short enough for a file name in any script.
pub fn slug_of(name: &str) -> String {
    let is_separator = |character: char| !character.is_alphanumeric() && character != '_';
    let words: Vec<&str> = name.split(is_separator).filter(|word| !word.is_empty()).collect();
    let slug = words.join("-").to_lowercase();
    match slug[..slug.floor_char_boundary(MAX_NAME_BYTES)].trim_end_matches('-') {
        "" => "tasks".to_owned(),
        slug => slug.to_owned(),
    }
}
