//! A file that is appended to, and moved to `<name>.1` when it is full.

use std::fs::{self, File, OpenOptions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct RotatingFile {
    path: PathBuf,
    file: BufWriter<File>,
    size: u64,
    max_size: u64,
}

/// The file that holds the older lines of `path`.
pub fn rotated_path(path: &Path) -> PathBuf {
    path.with_added_extension("1")
}

impl RotatingFile {
    pub fn open(path: &Path, max_size: u64) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(Path::new(".")))?;
        let file = OpenOptions::new().append(true).create(true).open(path)?;
        let meta = file.metadata()?;
        // `--log /dev/null` and the like must never be renamed.
        let max_size = if fs::symlink_metadata(path)?.is_file() { max_size } else { u64::MAX };
        Ok(Self { path: path.to_owned(), size: meta.len(), file: BufWriter::new(file), max_size })
    }

    /// Another program, such as logrotate, may have emptied, moved or removed the file.
    fn notice_outside_changes(&mut self) {
        let open = self.file.get_ref().metadata().ok();
        // With the size from before `copytruncate`, an early rotation would replace logrotate's copy.
        self.size = open.as_ref().map_or(self.size, fs::Metadata::len);
        let is_moved = fs::metadata(&self.path).ok().map(|meta| meta.ino()) != open.map(|meta| meta.ino());
        // A folder that is gone is not created again. If no new file can be opened, the old one is better than none.
        if is_moved
            && self.path.parent().is_some_and(Path::is_dir)
            && let Ok(reopened) = Self::open(&self.path, self.max_size)
        {
            *self = reopened;
        }
    }
}

impl Write for RotatingFile {
    /// Callers write whole lines, so that no line is split between two files.
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        // The buffer is empty once after each flush, which keeps this check cheap.
        if self.file.buffer().is_empty() {
            self.notice_outside_changes();
        }
        if self.size > 0 && self.size.saturating_add(lines.len() as u64) > self.max_size {
            self.file.flush()?;
            crate::files::if_exists(fs::rename(&self.path, rotated_path(&self.path)))?;
            *self = Self::open(&self.path, self.max_size)?;
        }
        self.file.write_all(lines)?;
        self.size += lines.len() as u64;
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_was_copied_and_emptied_is_not_rotated_early() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut file = RotatingFile::open(&path, 6).unwrap();
        file.write_all(b"old\n").unwrap();
        file.flush().unwrap();
        fs::copy(&path, rotated_path(&path)).unwrap();
        fs::write(&path, "").unwrap();
        file.write_all(b"new\n").unwrap();
        file.flush().unwrap();
        assert_eq!(fs::read_to_string(rotated_path(&path)).unwrap(), "old\n");
        assert_eq!(fs::read_to_string(&path).unwrap(), "new\n");
    }
}
