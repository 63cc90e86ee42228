//! ralphd's own `git status`, for a worktree that an agent could write to. It follows no link and opens
//! no pipe.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use git2::{Index, IndexEntry, IndexTime};
use ignore::gitignore::{Gitignore, GitignoreBuilder};

use crate::files;
use crate::git::program::path_from;
use crate::git::trees::GITLINK;
use crate::patterns::Patterns;

/// The deepest nesting of folders. It is more than any real project has, and the stack can hold it.
const MAX_DEPTH: usize = 512;

/// What is in a worktree, compared with its index. Paths are relative to the worktree.
#[derive(Debug, Default)]
pub struct WorktreeStatus {
    /// Tracked files that may have changed.
    pub touched: Vec<PathBuf>,
    /// Tracked files that are gone.
    pub missing: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    /// Ignored files and folders outside the kept ones, each folder before its contents.
    pub ignored: Vec<PathBuf>,
    /// The roots of the ignored paths that `setup.keep` names.
    pub kept: Vec<PathBuf>,
    /// The folders that are not ignored, each before its contents.
    pub folders: Vec<PathBuf>,
    /// Every file in those folders, whether it is tracked, untracked or ignored.
    pub files: Vec<PathBuf>,
}

impl WorktreeStatus {
    /// The folders that git would not write out, each before its contents.
    pub fn empty_folders(&self) -> Vec<PathBuf> {
        let filled = folders_above(self.files.iter().map(|file| file.as_os_str().as_bytes()));
        self.folders.iter().filter(|folder| !filled.contains(*folder)).cloned().collect()
    }
}

/// Most files follow one of the same folder, and comparing bytes is much faster than parsing each path.
fn folders_above<'a>(files: impl Iterator<Item = &'a [u8]>) -> HashSet<PathBuf> {
    let mut parents: Vec<&[u8]> = files.filter_map(|file| Some(&file[..memchr::memrchr(b'/', file)?])).collect();
    parents.dedup();
    let mut folders = HashSet::new();
    for parent in parents {
        folders.extend(path_from(parent).ancestors().map(Path::to_owned));
    }
    folders
}

pub(super) struct StatusWalk<'a> {
    root: &'a Path,
    keep: &'a Patterns,
    /// The index entries whose files have not been found yet. A `PathBuf` would be slow to hash.
    unseen: HashMap<OsString, IndexEntry>,
    /// The folders that hold tracked files. They are entered even if they are ignored.
    tracked_folders: HashSet<PathBuf>,
    /// When the index was written, in seconds and nanoseconds.
    index_written: (i64, i64),
    /// The ignore rules that apply in the current folder, the outermost first.
    rules: Vec<Gitignore>,
    /// The value of `core.ignoreCase`.
    ignore_case: bool,
    status: WorktreeStatus,
}

fn parse_rules(folder: &Path, text: &str, ignore_case: bool) -> Gitignore {
    let mut builder = GitignoreBuilder::new(Path::new("/").join(folder));
    // This call cannot fail.
    let _ = builder.case_insensitive(ignore_case);
    for line in text.trim_start_matches('\u{feff}').lines() {
        // To git, braces are plain characters, and a bad pattern matches nothing.
        let line = if line.contains('\\') { line.to_owned() } else { line.replace('{', "\\{").replace('}', "\\}") };
        let _ = builder.add_line(None, &line);
    }
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}

impl<'a> StatusWalk<'a> {
    pub fn new(root: &'a Path, index: &Index, excludes: &str, keep: &'a Patterns, ignore_case: bool) -> Self {
        let entries: Vec<IndexEntry> = index.iter().collect();
        let tracked_folders = folders_above(entries.iter().map(|entry| entry.path.as_slice()));
        let by_path = |mut entry: IndexEntry| (OsString::from_vec(std::mem::take(&mut entry.path)), entry);
        let unseen = entries.into_iter().map(by_path).collect();
        let written = index.path().and_then(|path| fs::metadata(path).ok());
        let index_written = written.map_or((0, 0), |metadata| (metadata.mtime(), metadata.mtime_nsec()));
        Self {
            root,
            keep,
            unseen,
            tracked_folders,
            index_written,
            rules: vec![parse_rules(Path::new(""), excludes, ignore_case)],
            ignore_case,
            status: WorktreeStatus::default(),
        }
    }

    /// Walks the worktree. It removes pipes, sockets and devices on the way, so that git never opens one.
    pub fn run(mut self) -> io::Result<WorktreeStatus> {
        self.enter(Path::new(""), &fs::symlink_metadata(self.root)?, false, 0)?;
        self.unseen.retain(|_, entry| entry.mode != GITLINK);
        self.match_other_spellings();
        self.status.missing = self.unseen.into_keys().map(PathBuf::from).collect();
        Ok(self.status)
    }

    /// A disk that ignores letter case or Unicode forms may list a tracked file under another spelling, such as
    /// `Docs/b.md` for `docs/b.md`. That is neither a deletion nor a new file.
    fn match_other_spellings(&mut self) {
        let root = self.root;
        let file_at = |path: &Path| {
            let metadata = fs::symlink_metadata(root.join(path)).ok()?;
            (!metadata.is_dir() && files::is_plain_below(root, path)).then_some(metadata)
        };
        let respelled = self.unseen.extract_if(|path, _| file_at(Path::new(path)).is_some());
        let respelled: Vec<(PathBuf, IndexEntry)> = respelled.map(|(path, entry)| (path.into(), entry)).collect();
        if respelled.is_empty() {
            return;
        }
        let inode = |path: &Path| files::inode(&root.join(path));
        let mut tracked_names: HashMap<Option<u64>, usize> = HashMap::new();
        for (path, _) in &respelled {
            *tracked_names.entry(inode(path)).or_default() += 1;
        }

        let status = &mut self.status;
        let listed = status.files.iter().chain(&status.ignored);
        let listed: HashSet<PathBuf> =
            listed.filter(|path| tracked_names.contains_key(&inode(path))).cloned().collect();
        let not_tracked: HashSet<&PathBuf> = status.untracked.iter().chain(&status.ignored).collect();
        for path in listed.iter().filter(|path| !not_tracked.contains(path)) {
            *tracked_names.entry(inode(path)).or_default() += 1;
        }
        let listed_and_above: HashSet<&Path> = listed.iter().flat_map(|path| path.ancestors()).collect();
        for list in [&mut status.files, &mut status.touched, &mut status.untracked, &mut status.ignored] {
            list.retain(|path| !listed_and_above.contains(path.as_path()));
        }

        for (path, entry) in respelled {
            // If two tracked names share one file, nothing tells whose content it holds.
            let has_one_name = tracked_names.get(&inode(&path)) == Some(&1);
            if has_one_name && file_at(&path).is_some_and(|metadata| !self.is_unchanged(&entry, &metadata)) {
                self.status.touched.push(path.clone());
            }
            self.status.files.push(path);
        }
    }

    fn enter(&mut self, folder: &Path, metadata: &Metadata, ignored: bool, depth: usize) -> io::Result<()> {
        let absolute = self.root.join(folder);
        if depth > MAX_DEPTH {
            return Err(io::Error::other(format!("folders are nested more than {MAX_DEPTH} deep")));
        }
        if !ignored || metadata.mode() & 0o500 != 0o500 {
            self.add_permissions(folder, metadata, 0o700)?;
        }
        let outer_rules = self.rules.len();
        if !ignored && let Some(text) = files::read_untrusted(&absolute, Path::new(".gitignore"), 4 << 20) {
            self.rules.push(parse_rules(folder, &String::from_utf8_lossy(&text), self.ignore_case));
        }
        for entry in fs::read_dir(&absolute)? {
            let entry = entry?;
            let name = entry.file_name();
            let is_git = name.eq_ignore_ascii_case(".git");
            let path = folder.join(name);
            let Some(metadata) = files::if_exists(entry.metadata())? else { continue };
            if is_git && depth == 0 {
                continue;
            }
            if metadata.is_dir() {
                self.visit_folder(path, &metadata, ignored || is_git, depth)?;
            } else if metadata.is_file() || metadata.is_symlink() {
                self.visit_file(path, &metadata, ignored || is_git)?;
            } else {
                fs::remove_file(entry.path())?;
            }
        }
        self.rules.truncate(outer_rules);
        Ok(())
    }

    fn visit_folder(
        &mut self,
        path: PathBuf,
        metadata: &Metadata,
        within_ignored: bool,
        depth: usize,
    ) -> io::Result<()> {
        let is_gitlink = self.unseen.get(path.as_os_str()).is_some_and(|entry| entry.mode == GITLINK);
        let holds_tracked = is_gitlink || self.tracked_folders.contains(&path);
        let ignored = within_ignored || is_gitlink || self.is_ignored(&path, true);
        if ignored && !holds_tracked && self.keep.covers(&path, true) {
            self.status.kept.push(path);
            return Ok(());
        }
        let list = if ignored && !holds_tracked { &mut self.status.ignored } else { &mut self.status.folders };
        list.push(path.clone());
        self.enter(&path, metadata, ignored, depth + 1)
    }

    fn visit_file(&mut self, path: PathBuf, metadata: &Metadata, within_ignored: bool) -> io::Result<()> {
        let tracked = self.unseen.remove(path.as_os_str());
        if tracked.is_some() || !within_ignored {
            self.status.files.push(path.clone());
            self.add_permissions(&path, metadata, 0o400)?;
        }
        if let Some(entry) = tracked {
            if !self.is_unchanged(&entry, metadata) {
                self.status.touched.push(path);
            }
        } else if !within_ignored && !self.is_ignored(&path, false) {
            self.status.untracked.push(path);
        } else if self.keep.covers(&path, false) {
            self.status.kept.push(path);
        } else {
            self.status.ignored.push(path);
        }
        Ok(())
    }

    fn is_ignored(&self, path: &Path, is_folder: bool) -> bool {
        let rooted = Path::new("/").join(path);
        let mut matches = self.rules.iter().rev().map(|rules| rules.matched(&rooted, is_folder));
        matches.find(|matched| !matched.is_none()).is_some_and(|matched| matched.is_ignore())
    }

    /// Whether the file is certainly as the index has it. This relies on the change time, which no program
    /// can set. A file that is as new as the index may have changed again within the same tick.
    fn is_unchanged(&self, entry: &IndexEntry, metadata: &Metadata) -> bool {
        let time = |time: IndexTime| (i64::from(time.seconds()), i64::from(time.nanoseconds()));
        time(entry.ctime) == (metadata.ctime(), metadata.ctime_nsec())
            && time(entry.mtime) == (metadata.mtime(), metadata.mtime_nsec())
            && (entry.ino, entry.file_size) == (metadata.ino() as u32, metadata.size() as u32)
            && time(entry.ctime) < self.index_written
    }

    /// Gives the owner the permission `bits`, which a command may have taken away.
    fn add_permissions(&self, path: &Path, metadata: &Metadata, bits: u32) -> io::Result<()> {
        if metadata.is_symlink() || metadata.mode() & bits == bits {
            return Ok(());
        }
        fs::set_permissions(self.root.join(path), Permissions::from_mode(metadata.mode() | bits))
    }
}
