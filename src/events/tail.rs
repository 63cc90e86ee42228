//! Reads a file's lines as they are appended, across its rotation.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::rotating::rotated_path;

/// Each process has its own files at these paths, so a reader would find its own output there.
const PER_PROCESS_PATHS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self"];

/// A place in a file. It stays valid when the file is rotated.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    inode: u64,
    offset: u64,
}

impl Position {
    pub fn end_of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|meta| Self { inode: meta.ino(), offset: meta.len() })
    }
}

pub struct Tail {
    path: PathBuf,
    file: Option<BufReader<File>>,
    unfinished_line: Vec<u8>,
}

/// Returns `None` unless `path` is a regular file, and the same one for every process.
fn inode(path: &Path) -> Option<u64> {
    if PER_PROCESS_PATHS.iter().any(|prefix| path.starts_with(prefix)) {
        return None;
    }
    fs::metadata(path).ok().filter(fs::Metadata::is_file).map(|meta| meta.ino())
}

fn inode_of_open(file: &BufReader<File>) -> Option<u64> {
    file.get_ref().metadata().ok().map(|meta| meta.ino())
}

/// Opens only a regular file. `--log` may name a pipe or a device, and reading one could block, or take
/// lines away from its real reader.
fn open(path: &Path) -> Option<BufReader<File>> {
    inode(path).and_then(|_| File::open(path).ok()).map(BufReader::new)
}

fn open_at(path: &Path, position: Position) -> Option<BufReader<File>> {
    let mut files = [open(path), open(&rotated_path(path))].into_iter().flatten();
    let mut file = files.find(|file| inode_of_open(file) == Some(position.inode))?;
    file.seek(SeekFrom::Start(position.offset)).ok()?;
    Some(file)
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

    /// Whether the path names something that has no lines to read, such as a pipe or a device.
    pub fn is_stream(&self) -> bool {
        self.path.exists() && inode(&self.path).is_none()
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

    /// Goes on with another file, at `start` if that is still kept, and otherwise at its oldest line.
    pub fn switch_to(&mut self, path: PathBuf, start: Option<Position>) {
        let is_same_file = self.file.as_ref().and_then(inode_of_open).is_some_and(|open| Some(open) == inode(&path));
        if !is_same_file {
            self.file = start.and_then(|start| open_at(&path, start)).or_else(|| next_file(&path, None));
            self.unfinished_line.clear();
        }
        self.path = path;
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
