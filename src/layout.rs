//! The paths of the files under `.ralph/`.

use std::path::{Path, PathBuf};

pub const FOLDER: &str = ".ralph";
/// The project's config, from the top of the checkout.
pub const CONFIG_FILE: &str = ".ralph/config.toml";

/// The daemon's own files, for the repository's `info/exclude`.
pub const EXCLUDES: &[&str] = &[
    "/.ralph/prd-*",
    "/.ralph/progress-*",
    "/.ralph/*.failure.txt",
    "/.ralph/*.merge-conflict.txt",
    "/.ralph/ralph.log*",
    "/.ralph/.ralph.pid",
    "/.ralph/.ralphd-tmp*",
    "/.ralph/archive/",
    "/.ralph/runs/",
    "/.ralph/state/",
    "/.ralph/worktrees/",
];

#[derive(Clone, Debug)]
pub struct Layout {
    root: PathBuf,
}

impl Layout {
    /// `root` is the top of the user's checkout.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn ralph(&self) -> PathBuf {
        self.root.join(FOLDER)
    }

    pub fn dockerfile(&self) -> PathBuf {
        self.ralph().join("Dockerfile")
    }

    pub fn config_file(&self) -> PathBuf {
        self.root.join(CONFIG_FILE)
    }

    pub fn log(&self) -> PathBuf {
        self.ralph().join("ralph.log")
    }

    pub fn pid_file(&self) -> PathBuf {
        self.ralph().join(".ralph.pid")
    }

    pub fn archive(&self) -> PathBuf {
        self.ralph().join("archive")
    }

    pub fn state(&self) -> PathBuf {
        self.ralph().join("state")
    }

    pub fn journal(&self) -> PathBuf {
        self.state().join("events.jsonl")
    }

    /// The folder with a slot's private git directory, its home folder and its stored state.
    pub fn slot(&self, slot: usize) -> PathBuf {
        self.state().join("slots").join(slot.to_string())
    }

    pub fn worktrees(&self) -> PathBuf {
        self.ralph().join("worktrees")
    }

    pub fn worktree(&self, slot: usize) -> PathBuf {
        self.worktrees().join(format!("w{slot}"))
    }

    pub fn all_runs(&self) -> PathBuf {
        self.ralph().join("runs")
    }

    pub fn runs(&self, slug: &str) -> PathBuf {
        // The slug of `prd-...json` is `..`, which must not name the parent folder.
        let only_dots = slug.chars().all(|c| c == '.');
        self.all_runs().join(if only_dots { format!("_{slug}") } else { slug.to_owned() })
    }

    pub fn progress(&self, slug: &str) -> PathBuf {
        self.ralph().join(format!("progress-{slug}.txt"))
    }

    pub fn failure_note(&self, slug: &str) -> PathBuf {
        self.ralph().join(format!("{slug}.failure.txt"))
    }

    pub fn conflict_note(&self, slug: &str) -> PathBuf {
        self.ralph().join(format!("{slug}.merge-conflict.txt"))
    }

    /// `path` as a person in the checkout would type it.
    pub fn show(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }
}
