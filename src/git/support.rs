//! Kinds of repository that cannot be served, refused by name.

use std::fs;
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use git2::ErrorCode;

use super::trees::GITLINK;
use super::{Oid, Repo, program};

const PARTIAL: &str =
    "this is a partial clone, whose missing objects a sandbox cannot fetch; use a full or a shallow clone";

pub(super) fn explain_unopened(dir: &Path, error: &git2::Error) -> anyhow::Error {
    let (place, said) = (dir.display(), error.message().to_lowercase());
    if said.contains("refstorage") {
        anyhow!("this repository uses reftable, which ralphd cannot read; run `git refs migrate --ref-format=files`")
    } else if said.contains("sha256") || said.contains("object format") {
        anyhow!("this repository uses SHA-256 object names, which ralphd cannot read; use a SHA-1 repository")
    } else if said.contains("partialclone") {
        anyhow!(PARTIAL)
    } else if error.code() == ErrorCode::Owner {
        anyhow!(
            "{place} belongs to another user; run ralphd as its owner, or add its exact path to git's safe.directory"
        )
    } else if error.code() == ErrorCode::NotFound {
        anyhow!("{place} is not in a git repository; run ralphd in your project, or name it with -C")
    } else {
        anyhow!("cannot open the repository at {place}: {}", error.message())
    }
}

/// In any letter case, as some disks ignore it.
pub fn is_attributes_file(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.eq_ignore_ascii_case(".gitattributes"))
}

impl Repo {
    /// The user's settings whose keys match `pattern`, weakest first.
    pub fn settings_matching(&self, pattern: &str) -> Result<Vec<(String, String)>> {
        self.with_config(|config| {
            let mut found = Vec::new();
            config.entries(Some(pattern))?.for_each(|entry| {
                let value = if entry.has_value() { entry.value() } else { Ok("true") };
                if let (Ok(name), Ok(value)) = (entry.name(), value) {
                    found.push((name.to_owned(), value.to_owned()));
                }
            })?;
            Ok(found)
        })
    }

    /// The names of the clean and smudge filters that the user has configured.
    pub fn filters(&self) -> Result<Vec<String>> {
        let settings = self.settings_matching(r"^filter\..*\.(clean|smudge|process)$")?;
        let mut names: Vec<String> = settings
            .iter()
            .filter_map(|(key, _)| Some(key.strip_prefix("filter.")?.rsplit_once('.')?.0.to_owned()))
            .collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// The filters that attributes in `commit` name, where git would run them. LFS always counts.
    pub fn filters_in_use(&self, commit: Oid) -> Result<Vec<String>> {
        let mut attributes = fs::read(self.common.join("info/attributes")).unwrap_or_default();
        for (path, _) in self.files(commit)?.iter().filter(|(path, _)| is_attributes_file(path)) {
            attributes.push(b'\n');
            attributes.extend(self.read_file(commit, path)?.unwrap_or_default());
        }
        let text = String::from_utf8_lossy(&attributes);
        let words = || text.lines().filter(|line| !line.trim_start().starts_with('#')).flat_map(str::split_whitespace);
        let mut names = self.filters()?;
        if !names.iter().any(|name| name == "lfs") {
            names.push("lfs".to_owned());
        }
        names.retain(|name| words().any(|word| word.strip_prefix("filter=") == Some(name)));
        Ok(names)
    }

    /// Fails where a tree could come out silently wrong.
    pub fn check_support(&self, target: Oid, contained: bool) -> Result<()> {
        let version = program::version()?;
        if version < (2, 38) {
            bail!(
                "git {}.{} is too old: ralphd needs `git merge-tree --write-tree`; install git 2.38 or later",
                version.0,
                version.1
            );
        }
        if self.settings_matching(r"^remote\..*\.promisor$")?.iter().any(|(_, value)| value != "false") {
            bail!(PARTIAL);
        }
        let paths: Vec<_> = self.files(target)?.into_iter().map(|(path, _)| path).collect();
        if paths.iter().any(|path| path == Path::new(".gitmodules")) {
            let entries = self.entries(target, &paths)?;
            if let Some((path, _)) =
                paths.iter().zip(entries).find(|(_, entry)| entry.is_some_and(|(mode, _)| mode == GITLINK))
            {
                bail!(
                    "this repository has submodules ({}), which ralphd does not check out, so checks would run on an \
                     incomplete tree; run ralphd in a repository without submodules",
                    path.display()
                );
            }
        }
        let configured = self.filters()?;
        match self.filters_in_use(target)?.first().map(String::as_str) {
            Some("lfs") if !configured.iter().any(|name| name == "lfs") => {
                bail!("this repository uses Git LFS, which is not set up here; install it and run `git lfs install`")
            }
            Some(name) if contained => bail!(
                "this repository uses the git filter `{name}`{}, which a container cannot run; use --no-docker",
                if name == "lfs" { " (Git LFS)" } else { "" }
            ),
            _ => Ok(()),
        }
    }
}
