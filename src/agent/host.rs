//! The variables, files and programs of the daemon's machine that an agent may need.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::tools::claude_settings::LOCAL_FILE;
use crate::git::Repo;

/// A snapshot of the daemon's variables and home folder. It holds credentials, so it has no `Debug`.
#[derive(Clone)]
pub struct Host {
    variables: BTreeMap<String, String>,
    home: Option<PathBuf>,
    pub(super) is_root: bool,
    /// The top folder of the user's checkout.
    pub(super) checkout: Option<PathBuf>,
    pub(super) local_claude_settings: Value,
}

impl Host {
    pub fn current() -> Self {
        let variables =
            std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        Self { is_root: nix::unistd::geteuid().is_root(), ..Self::new(variables, std::env::home_dir()) }
    }

    /// This machine, with the settings that the agents' CLIs have in the user's checkout.
    pub fn with_checkout(repo: &Repo) -> Self {
        // The file can say where the key is sent. So it is read once, and never if an agent's work could have brought it.
        let path = repo.root().join(LOCAL_FILE);
        let is_readable = path.is_file() && is_users_own(repo, Path::new(LOCAL_FILE));
        let local_claude_settings = if is_readable { read_json(&path) } else { Value::Null };
        Self { checkout: Some(repo.root().to_owned()), local_claude_settings, ..Self::current() }
    }

    pub fn new(variables: impl IntoIterator<Item = (String, String)>, home: Option<PathBuf>) -> Self {
        Self {
            variables: variables.into_iter().collect(),
            home,
            is_root: false,
            checkout: None,
            local_claude_settings: Value::Null,
        }
    }

    /// This host, with `variables` on top of its own.
    pub(super) fn overlaid(&self, variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut host = self.clone();
        host.variables.extend(variables);
        host
    }

    /// An empty variable counts as unset.
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.trim().is_empty())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.trim().to_lowercase().as_str()))
    }

    pub(super) fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.variables.keys().filter_map(|name| Some((name.as_str(), self.get(name)?)))
    }

    /// The variables that one of `patterns` names. A pattern that ends in `*` is a prefix.
    pub fn matching<'a>(&'a self, patterns: &'a [&str]) -> impl Iterator<Item = (&'a str, &'a str)> {
        let matches = |name: &str, pattern: &str| match pattern.strip_suffix('*') {
            Some(prefix) => name.starts_with(prefix),
            None => name == pattern,
        };
        self.variables().filter(move |(name, _)| patterns.iter().any(|pattern| matches(name, pattern)))
    }

    pub(super) fn in_home(&self, relative: &str) -> PathBuf {
        self.home.as_deref().unwrap_or(Path::new("/nonexistent")).join(relative)
    }

    /// The path in `variable`, else `default` below the home folder.
    pub(super) fn path(&self, variable: &str, default: &str) -> PathBuf {
        self.get(variable).map_or_else(|| self.in_home(default), PathBuf::from)
    }

    /// Whether `program` is certainly missing. A relative path never is, because it may exist only in a worktree.
    pub(super) fn lacks_program(&self, program: &str) -> bool {
        if program.contains('/') {
            return program.starts_with('/') && !Path::new(program).exists();
        }
        self.get("PATH").is_some_and(|path| !std::env::split_paths(path).any(|folder| folder.join(program).is_file()))
    }
}

/// A CLI's own JSON file, or `Null` if it is absent or unreadable.
pub(super) fn read_json(path: &Path) -> Value {
    let text = fs::read_to_string(path).unwrap_or_default();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// Whether the file is neither tracked, in any letter case, nor reached through a link.
fn is_users_own(repo: &Repo, path: &Path) -> bool {
    let is_plain = crate::files::is_plain_below(repo.root(), path) && !repo.root().join(path).is_symlink();
    is_plain && repo.tracks_in_any_case(path).is_ok_and(|is_tracked| !is_tracked)
}
