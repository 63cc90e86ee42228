//! Which version of a language's toolchain the project asks for.

use toml::{Table, Value};

use super::Sources;
use super::devcontainer::Devcontainer;
use crate::init::files::Folder;
use crate::init::recipe::Sourced;

pub struct Toolchain {
    /// Its name in CI and in mise, followed by its other names.
    pub names: &'static [&'static str],
    /// Files that hold only its version.
    pub files: &'static [&'static str],
}

impl Toolchain {
    /// The one version that the project's developers use.
    pub fn pinned(&self, folder: Folder<'_>) -> Option<Sourced> {
        let root = Folder { path: "", ..folder };
        [folder, root].into_iter().find_map(|at| self.in_version_files(at)).or_else(|| {
            let devcontainer = Devcontainer::read(folder.files)?;
            Some(Sourced::new(number(devcontainer.version(self.names.first()?)?)?, devcontainer.file))
        })
    }

    fn in_version_files(&self, folder: Folder<'_>) -> Option<Sourced> {
        let found = |file: &str, written: Option<&str>| Some(Sourced::new(number(written?)?, folder.join(file)));
        let own_file = self.files.iter().find_map(|file| {
            let text = folder.text(file);
            found(file, text.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#')))
        });
        let mise = ["mise.toml", ".mise.toml"].iter().find_map(|file| {
            let table: Table = folder.text(file).parse().ok()?;
            let entry = self.names.iter().find_map(|name| table.get("tools")?.get(name))?;
            found(file, entry.get("version").or(entry.get(0)).unwrap_or(entry).as_str())
        });
        let tool_versions = folder.text(".tool-versions");
        let mut lines = tool_versions.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let line = lines.find(|words| words.first().is_some_and(|name| self.names.contains(name)));
        own_file.or(mise).or_else(|| found(".tool-versions", line?.get(1).copied()))
    }

    /// The versions that CI runs with, from the oldest to the newest.
    pub fn tested(&self, sources: &Sources) -> Vec<Sourced> {
        let mut versions = Vec::new();
        for job in &sources.jobs {
            let own = job.versions.iter().filter(|(tool, _)| self.names.contains(&tool.as_str()));
            let plain = own.filter(|(_, written)| written.chars().all(|c| c.is_ascii_digit() || ".x^".contains(c)));
            versions.extend(plain.filter_map(|(_, written)| Some(Sourced::new(number(written)?, &job.source))));
        }
        versions.sort_by_key(|version| parts(&version.value));
        versions
    }

    /// The pinned version, else the newest one of CI. It is `None` if CI also runs the latest release.
    pub fn version(&self, folder: Folder<'_>, sources: &Sources) -> Option<Sourced> {
        let mut written = sources.jobs.iter().flat_map(|job| &job.versions);
        let means_latest = |version: &str| ["stable", "latest", "lts/*", "node", "current"].contains(&version);
        let follows_latest =
            written.any(|(tool, version)| self.names.contains(&tool.as_str()) && means_latest(version));
        self.pinned(folder).or_else(|| if follows_latest { None } else { self.tested(sources).pop() })
    }
}

/// The digits and dots of a version as people write it: `v20.1`, `1.21.x`, `temurin-17.0.2+8` or `>=3.9`.
pub fn number(written: &str) -> Option<String> {
    let start = written.find(|c: char| c.is_ascii_digit())?;
    let digits: String = written[start..].chars().take_while(|c| c.is_ascii_digit() || *c == '.').collect();
    let is_other_release = ["nightly", "beta", "pypy", "jruby"].iter().any(|word| written.contains(word));
    (!is_other_release).then(|| digits.trim_end_matches('.').to_owned())
}

/// A version as numbers that can be compared.
pub fn parts(version: &str) -> Vec<u32> {
    version.split('.').filter_map(|part| part.parse().ok()).collect()
}

/// `version` with at most `count` parts. conda-forge does not have every patch release.
pub fn cut(version: Sourced, count: usize) -> Sourced {
    Sourced { value: version.value.split('.').take(count).collect::<Vec<_>>().join("."), ..version }
}

/// The value at a path of keys.
pub fn lookup<'a>(table: &'a Table, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, key| value.get(key))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_is_read_in_every_common_spelling() {
        for (written, expected) in
            [("v20.1.0", "20.1.0"), ("1.21.x", "1.21"), ("temurin-17.0.2+8", "17.0.2"), (">=3.9,<4", "3.9")]
        {
            assert_eq!(number(written).as_deref(), Some(expected));
        }
        assert_eq!([number("lts/*"), number("nightly-2025-01-01")], [None, None]);
    }
}
