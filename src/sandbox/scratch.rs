//! Scratch slots, in which commands such as `ralphd shell` get a sandbox beside a running daemon.
//! Each belongs to the process that holds its lock.

use std::fs::{self, File, TryLockError};

use anyhow::{Context, Result};

use crate::files;
use crate::layout::Layout;

/// The daemon's own slots have lower numbers than this.
const FIRST_SCRATCH_SLOT: usize = 1000;

/// Whether a daemon must leave this slot's files and processes alone.
pub fn is_scratch(slot: usize) -> bool {
    slot >= FIRST_SCRATCH_SLOT
}

/// Takes the lock on a scratch slot, unless a living process has it.
pub fn try_claim(layout: &Layout, slot: usize) -> Result<Option<File>> {
    let path = layout.slot(slot).with_extension("lock");
    fs::create_dir_all(path.parent().unwrap_or(&path))?;
    let file = File::create(&path).with_context(|| format!("cannot open {}", path.display()))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error.into()),
    }
}

pub struct ScratchSlot {
    number: usize,
    _lock: File,
}

impl ScratchSlot {
    /// Takes the first scratch slot that is free and empty.
    pub fn claim(layout: &Layout) -> Result<Self> {
        let mut number = FIRST_SCRATCH_SLOT;
        loop {
            let lock = try_claim(layout, number)?;
            // A worktree that a killed command left behind may hold a person's edits.
            if let Some(lock) = lock
                && !files::has_contents(&layout.worktree(number))
            {
                return Ok(Self { number, _lock: lock });
            }
            number += 1;
        }
    }

    pub fn number(&self) -> usize {
        self.number
    }
}
