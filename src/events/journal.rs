//! `state/events.jsonl`: the events, for reports and for commands that follow a job.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::FileExt;

use super::rotating::{RotatingFile, rotated_path};
use super::{Event, Sink};
use crate::layout::Layout;
use crate::redact::Secrets;

const MAX_SIZE: u64 = 32 << 20;

pub struct Journal {
    file: RotatingFile,
    secrets: Secrets,
}

impl Journal {
    pub fn open(layout: &Layout, secrets: Secrets) -> io::Result<Self> {
        let mut file = RotatingFile::open(&layout.journal(), MAX_SIZE)?;
        // A crash may have cut the last line short.
        if !ends_with_newline(layout)? {
            file.write_all(b"\n")?;
        }
        Ok(Self { file, secrets })
    }
}

fn ends_with_newline(layout: &Layout) -> io::Result<bool> {
    let file = File::open(layout.journal())?;
    let mut last = *b"\n";
    file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
    Ok(last == *b"\n")
}

impl Sink for Journal {
    fn receive(&mut self, event: &Event) {
        if event.kind.is_agent_output() {
            return;
        }
        let Ok(json) = serde_json::to_string(event) else { return };
        let line = json + "\n";
        let line = self.secrets.redact(&line);
        // No decision depends on the journal, and a full disk is reported by the work that it stops.
        let _ = self.file.write_all(line.as_bytes()).and_then(|()| self.file.flush());
    }
}

/// Every event that is still kept, oldest first. Damaged lines are skipped.
pub fn read(layout: &Layout) -> impl Iterator<Item = Event> + use<> {
    lines(layout).filter_map(|line| serde_json::from_slice(&line).ok())
}

/// The events about one PRD. The other lines are not parsed, which saves time.
pub fn read_about(layout: &Layout, slug: &str) -> Vec<Event> {
    let field = format!("\"slug\":{}", serde_json::Value::from(slug));
    let finder = memchr::memmem::Finder::new(&field);
    let matching = lines(layout).filter(|line| finder.find(line).is_some());
    matching.filter_map(|line| serde_json::from_slice(&line).ok()).collect()
}

fn lines(layout: &Layout) -> impl Iterator<Item = Vec<u8>> + use<> {
    [rotated_path(&layout.journal()), layout.journal()]
        .into_iter()
        .filter_map(|path| File::open(path).ok())
        .flat_map(|file| BufReader::new(file).split(b'\n').map_while(Result::ok))
}
