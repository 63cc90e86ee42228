//! The files in `runs/<slug>/`, which keep the output of agents, setup and checks.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;

use crate::config::Size;

/// A file that stops growing at its cap. It is only there for people to read, so a failed write is ignored.
pub struct RunFile {
    file: BufWriter<File>,
    bytes_left: u64,
    cap: Size,
}

impl RunFile {
    pub fn create(path: &Path, cap: Size) -> io::Result<Self> {
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        Ok(Self { file: BufWriter::with_capacity(64 << 10, File::create(path)?), bytes_left: cap.0, cap })
    }

    pub fn is_full(&self) -> bool {
        self.bytes_left == 0
    }

    pub fn write(&mut self, bytes: &[u8]) {
        if self.is_full() {
            return;
        }
        let fitting = &bytes[..bytes.len().min(usize::try_from(self.bytes_left).unwrap_or(usize::MAX))];
        self.bytes_left -= fitting.len() as u64;
        let _ = self.file.write_all(fitting);
        if self.is_full() {
            let _ = writeln!(self.file, "\n[cut at {}; see log.run_file_size]", self.cap);
        }
    }

    pub fn flush(&mut self) {
        let _ = self.file.flush();
    }
}

/// The highest number among the files named `<kind>-<number>...` in `folder`.
pub fn last_number(folder: &Path, kind: &str) -> u32 {
    let number = |name: &str| name.strip_prefix(kind)?.strip_prefix('-')?.split(['.', '-']).next()?.parse().ok();
    let items = fs::read_dir(folder).into_iter().flatten().flatten();
    items.filter_map(|item| number(item.file_name().to_str()?)).max().unwrap_or(0)
}
