//! The user's git settings: config values, identity, filters and ignore rules.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::{Git, Oid, Repo, program};
use crate::error::Problem;
use crate::files;
use crate::sync::lock;

/// A step asks for settings many times, and each reading is a call of git.
const MAX_CACHE_AGE: Duration = Duration::from_secs(1);

/// A key and its value.
type Setting = (String, String);

#[derive(Debug, Default)]
pub(super) struct SettingsCache(Mutex<Option<(Instant, Arc<Vec<Setting>>)>>);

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
    /// Every setting, as git itself reads them in the user's checkout. libgit2 would miss some kinds of include.
    fn all_settings(&self) -> Result<Arc<Vec<Setting>>> {
        if let Some((read_at, settings)) = &*lock(&self.settings.0)
            && read_at.elapsed() < MAX_CACHE_AGE
        {
            return Ok(settings.clone());
        }
        let listed = Git::reading_config(&self.root).args(["config", "--list", "-z"]).run()?;
        let listed = String::from_utf8_lossy(&listed);
        let entries = listed.split_terminator('\0').map(|entry| entry.split_once('\n').unwrap_or((entry, "true")));
        let settings: Vec<Setting> = entries.map(|(key, value)| (key.to_owned(), value.to_owned())).collect();
        program::disable_hooks(
            settings.iter().filter_map(|(key, _)| key.strip_prefix("hook.")?.strip_suffix(".event")),
        );
        let settings = Arc::new(settings);
        *lock(&self.settings.0) = Some((Instant::now(), settings.clone()));
        Ok(settings)
    }

    /// The section and the last part of `key` must be in lower case, as git lists them.
    pub fn setting(&self, key: &str) -> Result<Option<String>> {
        Ok(self.all_settings()?.iter().rfind(|(name, _)| name == key).map(|(_, value)| value.clone()))
    }

    pub(super) fn is_enabled(&self, key: &str) -> Result<bool> {
        Ok(self.setting(key)?.is_some_and(|value| git2::Config::parse_bool(value).unwrap_or(false)))
    }

    /// The keys that match `pattern`, with their values. A later one overrides an earlier one.
    pub(super) fn settings_matching(&self, pattern: impl Fn(&str) -> bool) -> Result<Vec<Setting>> {
        Ok(self.all_settings()?.iter().filter(|(key, _)| pattern(key)).cloned().collect())
    }

    /// Where git looks for the hook of `event`.
    pub fn hook_file(&self, event: &str) -> Result<PathBuf> {
        let folder = self.setting("core.hookspath")?;
        Ok(folder.map_or_else(|| self.common.join("hooks"), |path| self.root.join(path)).join(event))
    }

    /// Whether the user has a hook for `event`, as a file or in the config.
    pub fn has_hook(&self, event: &str) -> Result<bool> {
        let events = self.settings_matching(|key| key.starts_with("hook.") && key.ends_with(".event"))?;
        Ok(self.hook_file(event)?.exists() || events.iter().any(|(_, value)| value == event))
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
        let settings =
            self.settings_matching(|key| [".clean", ".smudge", ".process"].iter().any(|end| key.ends_with(end)))?;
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
    pub fn local_excludes(&self) -> Result<String> {
        let global_file = if self.setting("core.excludesfile")?.is_some() {
            Some(self.root.join(self.git().args(["config", "--type=path", "core.excludesFile"]).text()?))
        } else {
            default_excludes_file()
        };
        let mut rules = String::new();
        for file in global_file.into_iter().chain([self.common.join("info/exclude")]) {
            if let Ok(bytes) = fs::read(file) {
                rules.push_str(&String::from_utf8_lossy(&bytes));
                rules.push('\n');
            }
        }
        Ok(rules)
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
