//! The private repository, which commands in a worktree see in place of the real one. It borrows the real
//! objects, and is made again for each command.

use std::collections::BTreeSet;
use std::fmt::Write as _;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Index, IndexEntryExtendedFlag, IndexEntryFlag};

use super::{Worktree, index_error};
use crate::files;
use crate::git::remote::tracking_ref;
use crate::git::submodules::{self, Expanded, Gitlink};
use crate::git::trees::{GITLINK, index_entry};
use crate::git::{Identity, Oid, Repo, StagedFile, branch_ref, lfs, partial_clone};

/// What is checked out in a sandbox, and which refs its git shows.
#[derive(Clone, Debug)]
pub struct CheckoutSpec {
    /// Without a branch, HEAD is detached.
    pub branch: Option<String>,
    pub commit: Oid,
    pub target: String,
    pub target_commit: Oid,
    /// A merge of the target that is in progress.
    pub merging: Option<Merging>,
    /// The files with those of the submodules. The sandbox fills this in.
    pub submodules: Option<Expanded>,
}

#[derive(Clone, Debug)]
pub struct Merging {
    /// The files, with conflict markers.
    pub tree: Oid,
    /// The index entries of the files that conflict.
    pub stages: Vec<StagedFile>,
}

impl CheckoutSpec {
    /// A checkout of `commit` on no branch.
    pub fn detached(commit: Oid, target: &str, target_commit: Oid) -> Self {
        Self { branch: None, commit, target: target.to_owned(), target_commit, merging: None, submodules: None }
    }

    /// This checkout, once all that it needs is in the repository's store.
    pub fn complete(&self, repo: &Repo) -> Result<Self> {
        partial_clone::fetch_missing_files(repo, self.files())?;
        Ok(Self { submodules: submodules::expand(repo, self.files())?, ..self.clone() })
    }

    /// The tree or commit whose files are written out.
    pub fn files(&self) -> Oid {
        let own_files = self.merging.as_ref().map_or(self.commit, |merging| merging.tree);
        self.submodules.as_ref().map_or(own_files, |expanded| expanded.tree)
    }

    /// The folders of the submodules that stay empty, each after the folders above it. Without its folder, git
    /// takes a submodule for deleted.
    pub fn empty_submodule_folders(&self) -> Vec<&Path> {
        let absent = self.submodules.iter().flat_map(|expanded| &expanded.absent);
        let folders: BTreeSet<&Path> = absent.flat_map(|path| path.ancestors()).collect();
        folders.into_iter().filter(|folder| !folder.as_os_str().is_empty()).collect()
    }

    /// The submodules whose files are written out.
    pub fn gitlinks(&self) -> &[Gitlink] {
        self.submodules.as_ref().map_or(&[], |expanded| &expanded.gitlinks)
    }
}

pub struct PrivateRepoSpec<'a> {
    pub checkout: &'a CheckoutSpec,
    pub identity: &'a Identity,
    pub excludes: &'a str,
    /// Tracked files that are absent, and must not show as deleted.
    pub hidden: &'a [PathBuf],
    /// Whether the commands run in a container or a pod.
    pub isolated: bool,
}

/// The user's settings that decide what a file's content is. They are always copied.
const CONTENT_SETTINGS: [&str; 6] =
    ["core.autocrlf", "core.eol", "core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode"];

/// Whether a setting belongs to a program, such as a filter. Such settings work only on the host.
fn is_program_setting(key: &str) -> bool {
    let is_for_driver = |section| key.strip_prefix(section).is_some_and(|rest: &str| rest.contains('.'));
    is_for_driver("filter.") || is_for_driver("merge.") || key.starts_with("lfs.")
}

fn push_setting(config: &mut String, key: &str, value: &str) {
    let escape = |text: &str| text.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    let (section, name) = key.rsplit_once('.').unwrap_or_default();
    let header = match section.split_once('.') {
        Some((section, subsection)) => format!("{section} \"{}\"", escape(subsection)),
        None => section.to_owned(),
    };
    let _ = writeln!(config, "[{header}]\n\t{name} = \"{}\"", escape(value));
}

fn config(repo: &Repo, spec: &PrivateRepoSpec<'_>) -> Result<String> {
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
        ("user.name", &spec.identity.name),
        ("user.email", &spec.identity.email),
    ] {
        push_setting(&mut config, key, value);
    }
    if !spec.isolated {
        push_setting(&mut config, "lfs.storage", &repo.common.join("lfs").to_string_lossy());
    } else if lfs::store(repo).is_some() {
        for (key, value) in lfs::CONTAINER_SETTINGS {
            push_setting(&mut config, key, value);
        }
    }
    if spec.checkout.submodules.is_some() {
        // The files are there already, so a build's own `git submodule update` would fail to clone into them.
        for name in submodules::names(repo, spec.checkout.files())? {
            push_setting(&mut config, &format!("submodule.{name}.update"), "none");
        }
    }
    let is_copied = |key: &str| CONTENT_SETTINGS.contains(&key) || (!spec.isolated && is_program_setting(key));
    for (key, value) in repo.settings_matching(is_copied)? {
        push_setting(&mut config, &key, &value);
    }
    Ok(config)
}

/// The names and contents of the private repository's files, apart from its objects and its index.
pub fn metadata_files(repo: &Repo, spec: &PrivateRepoSpec<'_>) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let checkout = spec.checkout;
    let mut refs = repo.refs("refs/tags/*")?;
    refs.push((branch_ref(&checkout.target), checkout.target_commit));
    // Checks of changed files commonly compare with `origin/main`.
    refs.push((tracking_ref("origin", &checkout.target), checkout.target_commit));
    let mut head = checkout.commit.to_string();
    if let Some(branch) = &checkout.branch {
        refs.push((branch_ref(branch), checkout.commit));
        head = format!("ref: {}", branch_ref(branch));
    }
    let mut texts = vec![
        ("packed-refs", refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect()),
        ("HEAD", head + "\n"),
        ("config", config(repo, spec)?),
        ("info/exclude", spec.excludes.to_owned()),
    ];
    if checkout.merging.is_some() {
        texts.push(("MERGE_HEAD", format!("{}\n", checkout.target_commit)));
        texts.push(("MERGE_MSG", format!("Merge branch '{}'\n", checkout.target)));
        texts.push(("ORIG_HEAD", format!("{}\n", checkout.commit)));
    }
    let mut all: Vec<_> = texts.into_iter().map(|(name, text)| (name, text.into_bytes())).collect();
    for name in ["shallow", "info/attributes"] {
        if let Some(bytes) = files::if_exists(fs::read(repo.common.join(name)))? {
            all.push((name, bytes));
        }
    }
    Ok(all)
}

/// Replaces whatever is at `dir` with a new private repository for `worktree`.
pub fn create(worktree: &Worktree, dir: &Path, spec: &PrivateRepoSpec<'_>) -> Result<()> {
    let repo = &worktree.repo;
    files::empty_folder(dir)?;
    for folder in ["objects/info", "objects/pack", "refs/heads", "refs/tags", "info"] {
        fs::create_dir_all(dir.join(folder))?;
    }
    for (name, bytes) in metadata_files(repo, spec)? {
        fs::write(dir.join(name), bytes)?;
    }
    fs::write(dir.join("objects/info/alternates"), repo.common.join("objects").as_os_str().as_encoded_bytes())?;
    copy_index(&worktree.index_file(), &dir.join("index"), spec)
}

/// Makes an agent's repository one that a person can read with git: it has the history again, and nothing that
/// makes git run a program.
pub fn prepare_for_reading(repo: &Repo, dir: &Path) -> Result<()> {
    for name in ["config", "config.worktree", "commondir", "hooks"] {
        files::remove_any(&dir.join(name))?;
    }
    let objects = repo.common.join("objects");
    Ok(files::write_untrusted(dir, Path::new("objects/info/alternates"), objects.as_os_str().as_encoded_bytes())?)
}

fn copy_index(source: &Path, path: &Path, spec: &PrivateRepoSpec<'_>) -> Result<()> {
    let Some(metadata) = files::if_exists(fs::metadata(source))? else { return Ok(()) };
    fs::copy(source, path)?;
    let stages = spec.checkout.merging.as_ref().map_or(&[][..], |merging| &merging.stages);
    let gitlinks = spec.checkout.gitlinks();
    if !spec.hidden.is_empty() || !stages.is_empty() || !gitlinks.is_empty() {
        let mut index = Index::open(path).map_err(index_error)?;
        for Gitlink { path, commit } in gitlinks {
            index
                .remove_dir(path, 0)
                .and_then(|()| index.add(&index_entry(path, GITLINK, *commit, 0)))
                .map_err(index_error)?;
        }
        for mut entry in spec.hidden.iter().filter_map(|path| index.get_path(path, 0)).collect::<Vec<_>>() {
            entry.flags |= IndexEntryFlag::EXTENDED.bits();
            entry.flags_extended |= IndexEntryExtendedFlag::SKIP_WORKTREE.bits();
            index.add(&entry).map_err(index_error)?;
        }
        for file in stages.iter().filter(|file| !spec.hidden.contains(&file.path)) {
            if index.get_path(&file.path, 0).is_some() {
                index.remove(&file.path, 0).map_err(index_error)?;
            }
            index.add(&index_entry(&file.path, file.mode, file.id, file.stage)).map_err(index_error)?;
        }
        index.write().map_err(index_error)?;
    }
    // The copy keeps the time of the original index. Git reads every file again that is at least that new, so a
    // later time would hide an edit in the same second.
    Ok(fs::File::options().write(true).open(path)?.set_modified(metadata.modified()?)?)
}

fn read(dir: &Path, name: &str) -> Option<String> {
    String::from_utf8(files::read_untrusted(dir, Path::new(name), 64 << 20)?).ok()
}

/// The commit that the ref `name` points to, in the private repository at `dir`.
pub fn resolve(dir: &Path, name: &str) -> Option<Oid> {
    if let Some(loose) = read(dir, name) {
        return loose.parse().ok();
    }
    read(dir, "packed-refs")?.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix(' ')?.parse().ok())
}

/// The commit at HEAD. This does not run git, because an agent could write to the repository.
pub fn head(dir: &Path) -> Option<Oid> {
    let head = read(dir, "HEAD")?;
    match head.strip_prefix("ref:") {
        Some(name) => resolve(dir, name.trim()),
        None => head.parse().ok(),
    }
}

pub fn is_merging(dir: &Path) -> bool {
    read(dir, "MERGE_HEAD").is_some()
}

/// Removes everything from the object folder except regular files that are loose objects or packs, and
/// returns that folder.
pub fn sanitize_objects(dir: &Path) -> io::Result<PathBuf> {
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
