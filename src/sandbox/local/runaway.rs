//! A command that fills the disk. It fails its own PRD, and what it wrote is removed so that the others can go on.

use std::cmp::Reverse;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use crate::error::Problem;
use crate::layout::Layout;
use crate::{files, text};

/// A command is blamed for a full disk if it wrote this much, or a tenth of the disk. Less is ordinary work, which
/// only met a disk that was nearly full.
const MIN_BLAMED_BYTES: u64 = 1 << 30;

/// The files that a command wrote, largest first.
pub struct Runaway(Vec<(PathBuf, u64)>);

impl Runaway {
    /// Returns what was written below `folders` since `start`, if that has filled a disk.
    pub fn find(folders: &[&Path], start: SystemTime) -> Option<Self> {
        let full_disk = folders.iter().find(|folder| files::disk_is_full(folder))?;
        let min_bytes = MIN_BLAMED_BYTES.min(files::disk_space(full_disk)?.total / 10);
        let mut written = Vec::new();
        for (path, metadata) in folders.iter().flat_map(|folder| files::all_files(folder)) {
            let changed = Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
            if SystemTime::UNIX_EPOCH + changed >= start {
                written.push((path, metadata.blocks() * 512));
            }
        }
        written.sort_by_key(|(_, bytes)| Reverse(*bytes));
        let runaway = Self(written);
        (runaway.total() >= min_bytes).then_some(runaway)
    }

    fn total(&self) -> u64 {
        self.0.iter().map(|(_, bytes)| bytes).sum()
    }

    /// Removes the largest files, until nine tenths of the bytes are free again. The small ones may be source code.
    pub fn remove(self, layout: &Layout) -> Result<Problem> {
        let total = self.total();
        let mut left = total;
        let mut removed = Vec::new();
        for (path, bytes) in self.0 {
            if left <= total / 10 {
                break;
            }
            files::remove_any(&path)?;
            removed.push(layout.show(&path));
            left -= bytes;
        }
        Ok(Problem::new(
            format!("one of its commands filled the disk with {}", text::size(total)),
            format!("Find out why before you retry it. ralphd removed {}.", text::some_of(&removed, 5)),
        ))
    }
}
