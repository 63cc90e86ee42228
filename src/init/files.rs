//! The files of a project, as `init` reads them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use crate::git::{self, Repo};
use crate::text;

/// The repository's files that git does not ignore.
pub struct ProjectFiles {
    root: PathBuf,
    tracked: BTreeSet<String>,
    untracked: BTreeSet<String>,
    /// Every name that detection has asked about.
    consulted: RefCell<BTreeSet<String>>,
}

impl ProjectFiles {
    pub fn list(repo: &Repo) -> Result<Self> {
        let names = |paths: Vec<PathBuf>| paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        Ok(Self {
            root: repo.root().to_owned(),
            tracked: names(git::tracked_files(repo)?),
            untracked: names(git::untracked_files(repo)?),
            consulted: RefCell::default(),
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.consulted.borrow_mut().insert(name.to_owned());
        self.tracked.contains(name) || self.untracked.contains(name)
    }

    /// The file's text, without spaces at the ends of its lines. It is empty if the file is missing or cannot be read.
    pub fn text(&self, name: &str) -> String {
        if !self.has(name) {
            return String::new();
        }
        let bytes = fs::read(self.root.join(name)).unwrap_or_default();
        text::decode(&bytes).text.lines().map(|line| format!("{}\n", line.trim_end())).collect()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tracked.iter().chain(&self.untracked).map(String::as_str)
    }

    /// The files that detection relied on, and that agents would not see.
    pub fn consulted_but_untracked(&self) -> Vec<String> {
        self.consulted.borrow().intersection(&self.untracked).cloned().collect()
    }
}

/// One project's folder in the repository. A monorepo has several.
#[derive(Clone, Copy)]
pub struct Folder<'a> {
    pub files: &'a ProjectFiles,
    /// It is empty for the root.
    pub path: &'a str,
}

impl<'a> Folder<'a> {
    /// The path of this folder's file `name`, from the repository's root.
    pub fn join(self, name: &str) -> String {
        if self.path.is_empty() { name.to_owned() } else { format!("{}/{name}", self.path) }
    }

    pub fn has(self, name: &str) -> bool {
        self.files.has(&self.join(name))
    }

    /// The first of `names` that exists.
    pub fn find<'n>(self, names: &[&'n str]) -> Option<&'n str> {
        names.iter().copied().find(|name| self.has(name))
    }

    pub fn text(self, name: &str) -> String {
        self.files.text(&self.join(name))
    }

    /// The files in and below this folder, relative to it.
    pub fn names(self) -> impl Iterator<Item = &'a str> {
        let prefix = self.join("");
        self.files.names().filter_map(move |name| name.strip_prefix(&prefix))
    }

    /// A shell command that runs `command` in this folder.
    pub fn run(self, command: &str) -> String {
        if self.path.is_empty() {
            command.to_owned()
        } else {
            format!("cd {} && {command}", text::shell_word(self.path))
        }
    }
}
