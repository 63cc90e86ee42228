//! The small repository that commands in a worktree see in place of the real one.

use std::fmt::Write as _;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Index, IndexEntryExtendedFlag, IndexEntryFlag};

use super::Worktree;
use crate::files;
use crate::git::trees::index_entry;
use crate::git::{Identity, Oid, Repo, StagedFile, branch_ref};

/// What a sandbox's git shows.
#[derive(Clone, Debug)]
pub struct CheckoutSpec {
    /// HEAD is detached without one.
    pub branch: Option<String>,
    pub commit: Oid,
    pub target: String,
    pub target_commit: Oid,
    /// A merge of the target that is in progress.
    pub merging: Option<Merging>,
}

#[derive(Clone, Debug)]
pub struct Merging {
    /// The files, with conflict markers.
    pub tree: Oid,
    pub stages: Vec<StagedFile>,
}

impl CheckoutSpec {
    /// The tree or commit whose files are written out.
    pub fn files(&self) -> Oid {
        self.merging.as_ref().map_or(self.commit, |merging| merging.tree)
    }
}

pub struct Seed<'a> {
    pub view: &'a CheckoutSpec,
    pub identity: &'a Identity,
    pub excludes: &'a str,
    /// Tracked files that are absent, and must not show as deleted.
    pub hidden: &'a [PathBuf],
    pub contained: bool,
}

/// Settings that decide what a file's content is. A filter's command only works on the host.
const CONTENT_SETTINGS: &str = r"^core\.(autocrlf|eol|filemode|symlinks|ignorecase|precomposeunicode)$";
const PROGRAM_SETTINGS: &str = r"^(filter|merge)\..+\.|^lfs\.";

fn config_line(config: &mut String, key: &str, value: &str) {
    let quote = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let header = section.split_once('.').map_or(section.to_owned(), |(top, sub)| format!("{top} \"{}\"", quote(sub)));
    let _ = writeln!(config, "[{header}]\n\t{name} = \"{}\"", quote(value));
}

fn config(repo: &Repo, seed: &Seed<'_>) -> Result<String> {
    let mut config = String::new();
    // The index was written on the host, where owners and change times may differ.
    for (key, value) in [
        ("core.repositoryformatversion", "0"),
        ("core.bare", "false"),
        ("core.checkStat", "minimal"),
        ("core.trustctime", "false"),
        ("core.fsmonitor", "false"),
        ("gc.auto", "0"),
        ("maintenance.auto", "false"),
        ("commit.gpgsign", "false"),
        ("user.name", &seed.identity.name),
        ("user.email", &seed.identity.email),
    ] {
        config_line(&mut config, key, value);
    }
    let mut pattern = CONTENT_SETTINGS.to_owned();
    if !seed.contained {
        config_line(&mut config, "lfs.storage", &repo.common.join("lfs").to_string_lossy());
        pattern = format!("{pattern}|{PROGRAM_SETTINGS}");
    }
    for (key, value) in repo.settings_matching(&pattern)? {
        config_line(&mut config, &key, &value);
    }
    Ok(config)
}

/// The repository's files, apart from its objects and its index.
pub fn plain_files(repo: &Repo, seed: &Seed<'_>) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let view = seed.view;
    let mut refs = repo.refs("refs/tags/*")?;
    refs.push((branch_ref(&view.target), view.target_commit));
    refs.extend(view.branch.as_deref().map(|branch| (branch_ref(branch), view.commit)));
    let head =
        view.branch.as_deref().map_or_else(|| view.commit.to_string(), |branch| format!("ref: {}", branch_ref(branch)));
    let mut texts = vec![
        ("packed-refs", refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect()),
        ("HEAD", head + "\n"),
        ("config", config(repo, seed)?),
        ("info/exclude", seed.excludes.to_owned()),
    ];
    if view.merging.is_some() {
        texts.push(("MERGE_HEAD", format!("{}\n", view.target_commit)));
        texts.push(("MERGE_MSG", format!("Merge branch '{}'\n", view.target)));
        texts.push(("ORIG_HEAD", format!("{}\n", view.commit)));
    }
    let mut all: Vec<_> = texts.into_iter().map(|(name, text)| (name, text.into_bytes())).collect();
    for name in ["shallow", "info/attributes"] {
        all.extend(files::if_exists(fs::read(repo.common.join(name)))?.map(|bytes| (name, bytes)));
    }
    Ok(all)
}

/// Makes the repository anew at `dir`, borrowing the real objects.
pub fn seed(worktree: &Worktree, dir: &Path, seed: &Seed<'_>) -> Result<()> {
    let repo = &worktree.repo;
    files::remove_any(dir)?;
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info"] {
        fs::create_dir_all(dir.join(folder))?;
    }
    for (name, bytes) in plain_files(repo, seed)? {
        fs::write(dir.join(name), bytes)?;
    }
    fs::write(dir.join("objects/info/alternates"), repo.common.join("objects").as_os_str().as_encoded_bytes())?;
    seed_index(&worktree.index_file(), &dir.join("index"), seed)
}

fn seed_index(source: &Path, path: &Path, seed: &Seed<'_>) -> Result<()> {
    let Some(meta) = files::if_exists(fs::metadata(source))? else { return Ok(()) };
    fs::copy(source, path)?;
    let stages = seed.view.merging.as_ref().map_or(&[][..], |merging| &merging.stages);
    if !seed.hidden.is_empty() || !stages.is_empty() {
        let mut index = Index::open(path)?;
        for mut entry in seed.hidden.iter().filter_map(|path| index.get_path(path, 0)).collect::<Vec<_>>() {
            entry.flags |= IndexEntryFlag::EXTENDED.bits();
            entry.flags_extended |= IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
            index.add(&entry)?;
        }
        for file in stages.iter().filter(|file| !seed.hidden.contains(&file.path)) {
            if index.get_path(&file.path, 0).is_some() {
                index.remove(&file.path, 0)?;
            }
            index.add(&index_entry(&file.path, file.mode, file.id, file.stage))?;
        }
        index.write()?;
    }
    // Git distrusts files as new as the index; a later date would hide an edit in the same second.
    Ok(fs::File::options().write(true).open(path)?.set_modified(meta.modified()?)?)
}

fn read(dir: &Path, name: &str) -> Option<String> {
    String::from_utf8(files::read_untrusted(dir, Path::new(name), 64 << 20)?).ok()
}

pub fn resolve(dir: &Path, name: &str) -> Option<Oid> {
    let packed =
        || read(dir, "packed-refs")?.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix(' ')?.parse().ok());
    read(dir, name).map_or_else(packed, |loose| loose.parse().ok())
}

/// Where HEAD is, read without running git on a repository that an agent could write.
pub fn head(dir: &Path) -> Option<Oid> {
    let head = read(dir, "HEAD")?;
    head.strip_prefix("ref:").map_or_else(|| head.parse().ok(), |name| resolve(dir, name.trim()))
}

pub fn is_merging(dir: &Path) -> bool {
    read(dir, "MERGE_HEAD").is_some()
}

/// The object folder, left with nothing but plain loose objects and packs.
pub fn plain_objects(dir: &Path) -> io::Result<PathBuf> {
    files::make_plain_folder(dir, Path::new("objects"))?;
    let objects = dir.join("objects");
    for folder in fs::read_dir(&objects)? {
        let folder = folder?;
        let is_pack = folder.file_name() == "pack";
        if !folder.file_type()?.is_dir() || !(is_pack || folder.file_name().len() == 2) {
            files::remove_any(&folder.path())?;
            continue;
        }
        for file in fs::read_dir(folder.path())? {
            let file = file?;
            let is_object = !is_pack || file.path().extension().is_some_and(|kind| kind == "pack" || kind == "idx");
            if !is_object || !file.file_type()?.is_file() {
                files::remove_any(&file.path())?;
            }
        }
    }
    Ok(objects)
}
