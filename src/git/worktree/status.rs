//! Looks through a worktree that an agent could write. No link is followed and no pipe opened.

use std::collections::HashMap;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::files;
use crate::git::program::path_from;
use crate::git::trees::GITLINK;
use crate::patterns::Patterns;

/// Deeper than any real project, and shallow enough for the stack.
const MAX_DEPTH: usize = 512;

/// Paths are relative to the worktree.
#[derive(Debug, Default)]
pub struct Survey {
    /// Tracked files that may have changed.
    pub touched: Vec<PathBuf>,
    /// Tracked files that are gone.
    pub missing: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    /// Ignored files and folders outside the kept ones, each folder before its contents.
    pub ignored: Vec<PathBuf>,
    /// The tops of what `keep` names and is ignored.
    pub kept: Vec<PathBuf>,
    /// The folders that are not ignored, each before its contents.
    pub folders: Vec<PathBuf>,
    /// Every file that is in such a folder.
    pub files: Vec<PathBuf>,
}

impl Survey {
    /// The folders that git would not write out, each before its contents.
    pub fn empty_folders(&self) -> Vec<PathBuf> {
        let filled: std::collections::HashSet<&Path> = self.files.iter().flat_map(|file| file.ancestors()).collect();
        self.folders.iter().filter(|folder| !filled.contains(folder.as_path())).cloned().collect()
    }
}

pub(super) struct Surveyor<'a> {
    root: &'a Path,
    keep: &'a Patterns,
    /// The entries that have not been met yet.
    unseen: HashMap<PathBuf, IndexEntry>,
    /// The folders that hold tracked files, and so are entered even if ignored.
    tracked_folders: std::collections::HashSet<PathBuf>,
    index_written: (i64, i64),
    rules: Vec<Gitignore>,
    survey: Survey,
}

fn rules(folder: &Path, text: &str) -> Gitignore {
    let mut builder = GitignoreBuilder::new(Path::new("/").join(folder));
    for line in text.trim_start_matches('\u{feff}').lines() {
        // To git, braces are plain characters, and a bad pattern matches nothing.
        let line = if line.contains('\\') { line.to_owned() } else { line.replace('{', "\\{").replace('}', "\\}") };
        let _ = builder.add_line(None, &line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

impl<'a> Surveyor<'a> {
    pub fn new(root: &'a Path, index: &Index, excludes: &str, keep: &'a Patterns) -> Self {
        let unseen: HashMap<_, _> = index.iter().map(|entry| (path_from(&entry.path), entry)).collect();
        let mut tracked_folders = std::collections::HashSet::new();
        for path in unseen.keys() {
            for folder in path.ancestors().skip(1) {
                if tracked_folders.contains(folder) {
                    break;
                }
                tracked_folders.insert(folder.to_owned());
            }
        }
        let written = index.path().and_then(|path| fs::metadata(path).ok());
        let index_written = written.map_or((0, 0), |meta| (meta.mtime(), meta.mtime_nsec()));
        Self {
            root,
            keep,
            unseen,
            tracked_folders,
            index_written,
            rules: vec![rules(Path::new(""), excludes)],
            survey: Survey::default(),
        }
    }

    /// Pipes, sockets and devices are removed on the way, so that git never meets one.
    pub fn run(mut self) -> io::Result<Survey> {
        self.enter(Path::new(""), &fs::symlink_metadata(self.root)?, false, 0)?;
        self.survey.missing =
            self.unseen.into_iter().filter(|(_, e)| e.mode != GITLINK).map(|(path, _)| path).collect();
        Ok(self.survey)
    }

    fn enter(&mut self, folder: &Path, meta: &Metadata, ignored: bool, depth: usize) -> io::Result<()> {
        let full = self.root.join(folder);
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep")));
        } else if !ignored || meta.mode() & 0o500 != 0o500 {
            allow_owner(&full, meta, 0o700)?;
        }
        let own = (!ignored).then(|| files::read_untrusted(&full, Path::new(".gitignore"), 4 << 20)).flatten();
        self.rules.extend(own.as_ref().map(|text| rules(folder, &String::from_utf8_lossy(text))));
        for item in fs::read_dir(&full)? {
            let item = item?;
            let path = folder.join(item.file_name());
            let is_git = item.file_name().eq_ignore_ascii_case(".git");
            match files::if_exists(item.metadata())? {
                None => {}
                Some(_) if is_git && depth == 0 => {}
                Some(meta) if meta.is_dir() => self.visit_folder(path, &meta, ignored || is_git, depth)?,
                Some(meta) if meta.is_file() || meta.is_symlink() => self.visit_file(path, &meta, ignored || is_git)?,
                Some(_) => fs::remove_file(item.path())?,
            }
        }
        self.rules.truncate(self.rules.len() - usize::from(own.is_some()));
        Ok(())
    }

    fn visit_folder(&mut self, path: PathBuf, meta: &Metadata, within_ignored: bool, depth: usize) -> io::Result<()> {
        let is_gitlink = self.unseen.get(&path).is_some_and(|entry| entry.mode == GITLINK);
        let holds_tracked = is_gitlink || self.tracked_folders.contains(&path);
        let ignored = within_ignored || is_gitlink || self.is_ignored(&path, true);
        if ignored && !holds_tracked && self.keep.covers(&path, true) {
            self.survey.kept.push(path);
            return Ok(());
        }
        let list = if ignored && !holds_tracked { &mut self.survey.ignored } else { &mut self.survey.folders };
        list.push(path.clone());
        self.enter(&path, meta, ignored, depth + 1)
    }

    fn visit_file(&mut self, path: PathBuf, meta: &Metadata, within_ignored: bool) -> io::Result<()> {
        let tracked = self.unseen.remove(&path);
        if tracked.is_some() || !within_ignored {
            self.survey.files.push(path.clone());
            allow_owner(&self.root.join(&path), meta, 0o400)?;
        }
        match tracked {
            Some(entry) if self.is_unchanged(&entry, meta) => {}
            Some(_) => self.survey.touched.push(path),
            None if !within_ignored && !self.is_ignored(&path, false) => self.survey.untracked.push(path),
            None if self.keep.covers(&path, false) => self.survey.kept.push(path),
            None => self.survey.ignored.push(path),
        }
        Ok(())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let rooted = Path::new("/").join(path);
        let mut verdicts = self.rules.iter().rev().map(|rules| rules.matched(&rooted, is_folder));
        verdicts.find(|verdict| !verdict.is_none()).is_some_and(|verdict| verdict.is_ignore())
    }

    /// The change time decides, since no program can set it. A file as new as the index proves nothing.
    fn is_unchanged(&self, entry: &IndexEntry, meta: &Metadata) -> bool {
        let time = |time: IndexTime| (i64::from(time.seconds()), i64::from(time.nanoseconds()));
        time(entry.ctime) == (meta.ctime(), meta.ctime_nsec())
            && time(entry.mtime) == (meta.mtime(), meta.mtime_nsec())
            && (entry.ino, entry.file_size) == (meta.ino() as u32, meta.size() as u32)
            && time(entry.ctime) < self.index_written
    }
}

fn allow_owner(path: &Path, meta: &Metadata, bits: u32) -> io::Result<()> {
    if meta.is_symlink() || meta.mode() & bits == bits {
        return Ok(());
    }
    fs::set_permissions(path, Permissions::from_mode(meta.mode() | bits))
}
