//! A temporary index, with which git can read a checkout's files and leave the user's index alone.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use tempfile::TempDir;

use super::Git;

/// The index file is deleted when this is dropped.
pub struct ScratchIndex {
    checkout: PathBuf,
    folder: TempDir,
}

impl ScratchIndex {
    pub fn empty(checkout: &Path) -> Result<Self> {
        Ok(Self { checkout: checkout.to_owned(), folder: tempfile::tempdir()? })
    }

    pub fn copy_of(checkout: &Path, index_file: &Path) -> Result<Self> {
        let index = Self::empty(checkout)?;
        fs::copy(index_file, index.file())?;
        Ok(index)
    }

    /// The git program, in the checkout and with this index.
    pub fn git(&self) -> Git {
        Git::in_dir(&self.checkout).env("GIT_INDEX_FILE", self.file())
    }

    fn file(&self) -> PathBuf {
        self.folder.path().join("index")
    }
}
