//! Reads a file's lines as they are appended, across its rotation.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::rotating::rotated_path;

pub struct Tail {
    path: PathBuf,
    file: Option<BufReader<File>>,
    unfinished_line: Vec<u8>,
}

/// Returns `None` unless `path` is a regular file.
fn inode(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|meta| meta.ino())
}

/// Opens only a regular file. `--log` may name a pipe or a device, and reading one could block, or take
/// lines away from its real reader.
fn open(path: &Path) -> Option<BufReader<File>> {
    inode(path).and_then(|_| File::open(path).ok()).map(BufReader::new)
}

/// Opens the file that comes after the `finished` one, or the oldest file if none is finished.
fn next_file(path: &Path, finished: Option<&fs::Metadata>) -> Option<BufReader<File>> {
    let is_unread = |rotated: fs::Metadata| {
        finished.is_none_or(|old| old.ino() != rotated.ino() && old.modified().ok() <= rotated.modified().ok())
    };
    // The current file is opened first. In the other order, a rotation between the two would skip a file.
    let current = open(path);
    open(&rotated_path(path)).filter(|rotated| rotated.get_ref().metadata().is_ok_and(is_unread)).or(current)
}

impl Tail {
    /// Starts at the oldest line that is still kept. The file need not exist yet.
    pub fn from_start(path: PathBuf) -> Self {
        Self { file: next_file(&path, None), path, unfinished_line: Vec::new() }
    }

    pub fn from_end(path: PathBuf) -> Self {
        let newest = open(&path).or_else(|| open(&rotated_path(&path)));
        let file = newest.and_then(|mut file| file.seek(SeekFrom::End(0)).ok().map(|_| file));
        Self { path, file, unfinished_line: Vec::new() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Calls `on_line` with each new, complete line, without its line break.
    pub fn read(&mut self, mut on_line: impl FnMut(&str)) {
        // There may be three files to read: the open one, one that was filled and rotated since, and the current one.
        for _ in 0..3 {
            let metadata = self.file.as_ref().and_then(|file| file.get_ref().metadata().ok());
            // This is checked before reading. A file that was already rotated gets no more lines, so none is missed.
            let is_replaced = inode(&self.path) != metadata.as_ref().map(MetadataExt::ino);
            if let Some(metadata) = &metadata {
                self.read_open_file(metadata.len(), &mut on_line);
            }
            if !is_replaced {
                return;
            }
            let Some(next) = next_file(&self.path, metadata.as_ref()) else { return };
            self.file = Some(next);
            self.unfinished_line.clear();
        }
    }

    /// Like `read`. If `path` names another file than before, it finishes the old one and goes on with that.
    pub fn follow(&mut self, path: PathBuf, mut on_line: impl FnMut(&str)) {
        if path != self.path {
            self.read(&mut on_line);
            *self = Self::from_start(path);
        }
        self.read(on_line);
    }

    fn read_open_file(&mut self, size: u64, on_line: &mut impl FnMut(&str)) {
        let Some(file) = &mut self.file else { return };
        let is_truncated = file.stream_position().is_ok_and(|position| position > size);
        if is_truncated {
            let rewound = file.rewind();
            if rewound.is_ok() {
                self.unfinished_line.clear();
            }
        }
        while let Ok(1..) = file.read_until(b'\n', &mut self.unfinished_line) {
            if let Some(line) = self.unfinished_line.strip_suffix(b"\n") {
                on_line(&String::from_utf8_lossy(line));
                self.unfinished_line.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;
    use crate::events::rotating::RotatingFile;

    #[test]
    fn no_line_is_lost_or_repeated_over_two_rotations() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut tail = Tail::from_start(path.clone());
        let mut file = RotatingFile::open(&path, 4).unwrap();
        let mut after = |writes: &[&str]| {
            for text in writes {
                file.write_all(text.as_bytes()).unwrap();
                file.flush().unwrap();
            }
            let mut lines = Vec::new();
            tail.read(|line| lines.push(line.to_owned()));
            lines.join(",")
        };
        assert_eq!(after(&["a\nb"]), "a");
        assert_eq!(after(&["\n", "ccc\n", "ddd\n"]), "b,ccc,ddd");
        assert_eq!(after(&[]), "");
        assert_eq!(after(&["eee\n"]), "eee");
    }

    #[test]
    fn from_end_skips_old_lines_in_the_middle_of_a_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        fs::write(rotated_path(&path), "old\n").unwrap();
        let mut tail = Tail::from_end(path.clone());
        fs::write(&path, "new\n").unwrap();
        let mut lines = Vec::new();
        tail.read(|line| lines.push(line.to_owned()));
        assert_eq!(lines, ["new"]);
    }
}
