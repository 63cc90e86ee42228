//! The user's git settings: config values, identity, filters and ignore rules.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use git2::Repository;

use super::{Oid, Repo, classify_libgit2_error};
use crate::error::Problem;
use crate::files;
use crate::sync::blocking;

#[derive(Clone, Debug)]
pub struct Identity {
    pub name: String,
    pub email: String,
}

impl Identity {
    /// Reads `Name <email> time`, as `git var` prints it. The email must not be empty.
    fn parse(line: &str) -> Option<Self> {
        let (name, rest) = line.split_once(" <")?;
        let (email, _) = rest.split_once('>')?;
        (!email.is_empty()).then(|| Self { name: name.to_owned(), email: email.to_owned() })
    }
}

/// Whether `path` is a `.gitattributes` file. Letter case is ignored, because some disks ignore it.
pub fn is_attributes_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".gitattributes"))
}

impl Repo {
    /// Reads the settings as the user's checkout sees them. A linked worktree can have settings of its own.
    fn with_config<T>(&self, read: impl FnOnce(&git2::Config) -> Result<T>) -> Result<T> {
        if self.git_dir == self.common {
            return self.with(|repo| read(&repo.config()?));
        }
        blocking(|| read(&Repository::open(&self.git_dir)?.config()?)).map_err(classify_libgit2_error)
    }

    pub fn setting(&self, key: &str) -> Option<String> {
        self.with_config(|config| Ok(config.get_string(key)?)).ok()
    }

    /// The keys that match the regular expression `pattern`, with their values. A later one overrides an
    /// earlier one.
    pub(super) fn settings_matching(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        self.with_config(|config| {
            let mut settings = Vec::new();
            let mut entries = config.entries(Some(pattern))?;
            while let Some(entry) = entries.next() {
                let entry = entry?;
                let value = if entry.has_value() { entry.value() } else { Ok("true") };
                if let Ok(name) = entry.name()
                    && let Ok(value) = value
                {
                    settings.push((name.to_owned(), value.to_owned()));
                }
            }
            Ok(settings)
        })
    }

    /// The identity that the user has set for commits. Git is not allowed to guess one.
    pub fn identity(&self) -> Result<Identity> {
        let git_var = |variable| self.git().setting("user.useConfigOnly=true").args(["var", variable]).text();
        let line = git_var("GIT_AUTHOR_IDENT").or_else(|_| git_var("GIT_COMMITTER_IDENT")).unwrap_or_default();
        let Some(identity) = Identity::parse(&line) else {
            bail!(Problem::new(
                "git has no identity to commit with",
                "set one with `git config --global user.name \"Your Name\"` \
                 and `git config --global user.email you@example.com`",
            ));
        };
        Ok(identity)
    }

    /// The names of the clean and smudge filters that the user has configured.
    pub(super) fn filters(&self) -> Result<Vec<String>> {
        let settings = self.settings_matching(r"^filter\..*\.(clean|smudge|process)$")?;
        let filter_name = |key: &str| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned());
        let mut names: Vec<String> = settings.iter().filter_map(|(key, _)| filter_name(key)).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// The configured filters that the attributes in `commit` name. LFS counts even if it is not configured.
    pub fn filters_in_use(&self, commit: Oid) -> Result<Vec<String>> {
        let mut attributes = fs::read(self.common.join("info/attributes")).unwrap_or_default();
        for (path, _) in self.files(commit)?.iter().filter(|(path, _)| is_attributes_file(path)) {
            attributes.push(b'\n');
            attributes.extend(self.read_file(commit, path)?.unwrap_or_default());
        }
        let attributes = String::from_utf8_lossy(&attributes);
        let rules = attributes.lines().filter(|line| !line.trim_start().starts_with('#'));
        let named: Vec<&str> =
            rules.flat_map(str::split_whitespace).filter_map(|word| word.strip_prefix("filter=")).collect();

        let mut names = self.filters()?;
        if !names.iter().any(|name| name == "lfs") {
            names.push("lfs".to_owned());
        }
        names.retain(|name| named.contains(&name.as_str()));
        Ok(names)
    }

    /// Adds patterns to `info/exclude`, which is never tracked.
    pub fn exclude(&self, patterns: &[&str]) -> Result<()> {
        let file = self.common.join("info/exclude");
        let mut content = files::if_exists(fs::read(&file))?.unwrap_or_default();
        let existing = String::from_utf8_lossy(&content).into_owned();
        let is_missing = |pattern: &&str| !existing.lines().any(|line| line == *pattern);
        let missing: Vec<&str> = patterns.iter().copied().filter(is_missing).collect();
        if missing.is_empty() {
            return Ok(());
        }
        content.extend(format!("\n# ralphd's own files\n{}\n", missing.join("\n")).bytes());
        files::write_durably(&file, &content).with_context(|| format!("cannot write {}", file.display()))
    }

    /// The ignore rules that are not in tracked files. A later rule overrides an earlier one.
    pub fn local_excludes(&self) -> String {
        let configured = self.with_config(|config| Ok(config.get_path("core.excludesFile")?)).ok();
        let global_file = configured.or_else(default_excludes_file);
        let mut rules = String::new();
        for file in global_file.into_iter().chain([self.common.join("info/exclude")]) {
            if let Ok(bytes) = fs::read(file) {
                rules.push_str(&String::from_utf8_lossy(&bytes));
                rules.push('\n');
            }
        }
        rules
    }
}

/// The file that git reads when `core.excludesFile` is not set.
fn default_excludes_file() -> Option<PathBuf> {
    let config_home = match std::env::var_os("XDG_CONFIG_HOME") {
        Some(dir) => PathBuf::from(dir),
        None => std::env::home_dir()?.join(".config"),
    };
    Some(config_home.join("git/ignore"))
}
