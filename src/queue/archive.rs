//! Finished PRDs, in `archive/<date>/prd-<slug>~done/`.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::name::date_of;
pub use super::summary::{Delivery, Summary};
use super::{Entry, PrdId, State};
use crate::layout::Layout;
use crate::{failpoint, files};

const SUMMARY_FILE: &str = "summary.json";
const NOTES_FILE: &str = "progress.txt";

/// One PRD's folder in the archive.
#[derive(Clone, Debug)]
pub struct Archived {
    pub slug: String,
    pub folder: PathBuf,
}

impl Archived {
    /// A PRD that the opentabs daemon archived has no summary.
    pub fn summary(&self) -> Option<Summary> {
        serde_json::from_slice(&fs::read(self.folder.join(SUMMARY_FILE)).ok()?).ok()
    }

    pub fn save_summary(&self, summary: &Summary) -> io::Result<()> {
        let json = serde_json::to_string_pretty(summary)? + "\n";
        files::write_durably(&self.folder.join(SUMMARY_FILE), json.as_bytes())
    }

    /// Moves the PRD and its notes back to the queue, as the file of `ready`. The summary stays until the PRD is
    /// done again. The PRD is moved last, so this can be repeated after a crash.
    pub fn take_out(&self, layout: &Layout, file: &Path, ready: &PrdId) -> io::Result<()> {
        files::if_exists(fs::rename(self.folder.join(NOTES_FILE), layout.progress(&self.slug)))?;
        failpoint::hit("reopening");
        files::rename_no_replace(file, &layout.ralph().join(ready.file_name(State::Ready, 1)))
    }

    /// Whether the PRD has been taken out again, and is one of `queue`.
    pub fn is_back_in(&self, queue: &[Entry]) -> bool {
        queue.iter().any(|entry| entry.slug() == self.slug) && self.prd_file().is_none()
    }

    pub fn prd_file(&self) -> Option<PathBuf> {
        let mut items = fs::read_dir(&self.folder).ok()?.flatten();
        let prd = items.find(|item| item.file_name().to_str().and_then(Entry::parse).is_some())?;
        Some(prd.path())
    }
}

/// Every archived PRD, sorted by folder and so by date. This reads the whole archive: keep it off hot paths.
pub fn list(layout: &Layout) -> io::Result<Vec<Archived>> {
    let mut found = Vec::new();
    collect(&layout.archive(), 1, &mut found)?;
    found.sort_by(|a, b| a.folder.cmp(&b.folder));
    Ok(found)
}

/// Adds the PRD folders in `folder`, and those up to `depth` levels further down.
fn collect(folder: &Path, depth: usize, found: &mut Vec<Archived>) -> io::Result<()> {
    for item in files::if_exists(fs::read_dir(folder))?.into_iter().flatten() {
        let item = item?;
        let entry = Entry::parse(&format!("{}.json", item.file_name().to_string_lossy()));
        let archived = entry
            .filter(|entry| entry.state == State::Done)
            .map(|entry| Archived { slug: entry.id.slug, folder: item.path() });
        // The opentabs daemon nests an undated PRD in a folder of the same name.
        if let Some(archived) = archived
            && (depth == 0 || archived.prd_file().is_some())
        {
            found.push(archived);
        } else if depth > 0 {
            collect(&item.path(), depth - 1, found)?;
        }
    }
    Ok(())
}

/// The first free folder for a PRD, relative to the archive.
pub fn free_folder(layout: &Layout, slug: &str, zone: &TimeZone) -> PathBuf {
    let today = || Timestamp::now().to_zoned_datetime(zone.clone()).date().to_string();
    let day = PathBuf::from(date_of(slug).map_or_else(today, str::to_owned));
    let mut folder = day.join(format!("prd-{slug}~done"));
    let mut copy = 1;
    while layout.archive().join(&folder).exists() {
        copy += 1;
        folder = day.join(format!("prd-{slug}~done-{copy}"));
    }
    folder
}

/// Moves a `~done` PRD and its notes into `folder`. The PRD is moved last, so this can be repeated after a crash.
pub fn store(layout: &Layout, entry: &Entry, folder: &Path, summary: Option<&Summary>) -> io::Result<Archived> {
    let archived = Archived { slug: entry.id.slug.clone(), folder: layout.archive().join(folder) };
    let folder = &archived.folder;
    fs::create_dir_all(folder)?;
    if let Some(summary) = summary {
        archived.save_summary(summary)?;
    }
    let notes = folder.join(NOTES_FILE);
    if !notes.exists() {
        let moved = files::if_exists(fs::rename(layout.progress(entry.slug()), &notes))?;
        if moved.is_none() {
            fs::write(&notes, "")?;
        }
    }
    failpoint::hit("archiving");
    files::rename_no_replace(&layout.ralph().join(&entry.file_name), &folder.join(entry.id.file_name(State::Done, 1)))?;
    Ok(archived)
}
