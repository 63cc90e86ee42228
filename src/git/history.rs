//! Questions about commits and their ancestry.

use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{Repository, Sort};

use super::trees::{changed, entry};
use super::{Oid, Repo, found};
use crate::redact::Secrets;

#[derive(Clone, Debug)]
pub struct CommitInfo {
    pub id: Oid,
    pub message: String,
}

impl CommitInfo {
    pub fn subject(&self) -> &str {
        self.message.lines().next().unwrap_or_default()
    }

    pub fn trailer(&self, key: &str) -> Option<&str> {
        self.message.lines().rev().find_map(|line| line.trim_start().strip_prefix(key)?.strip_prefix(": "))
    }

    /// `<short id> <subject>`.
    pub fn line(&self) -> String {
        format!("{} {}", self.id.short(), self.subject())
    }
}

fn walk(repo: &Repository, tip: Oid, without: Oid, first_parent: bool) -> Result<Vec<git2::Commit<'_>>> {
    let mut walk = repo.revwalk()?;
    walk.set_sorting(Sort::TOPOLOGICAL)?;
    walk.push(tip.0)?;
    walk.hide(without.0)?;
    if first_parent {
        walk.simplify_first_parent()?;
    }
    walk.map(|id| Ok(repo.find_commit(id?)?)).collect()
}

fn info(commit: &git2::Commit<'_>) -> CommitInfo {
    CommitInfo { id: Oid(commit.id()), message: String::from_utf8_lossy(commit.message_bytes()).into_owned() }
}

impl Repo {
    pub fn has_commit(&self, commit: Oid) -> Result<bool> {
        self.with(|repo| Ok(found(repo.find_commit(commit.0))?.is_some()))
    }

    /// Whether `commit` is `tip` or one of its ancestors. A commit that no longer exists is the ancestor of nothing.
    pub fn is_ancestor(&self, commit: Oid, tip: Oid) -> Result<bool> {
        Ok(tip == commit || self.with(|repo| Ok(found(repo.graph_descendant_of(tip.0, commit.0))? == Some(true)))?)
    }

    pub fn merge_base(&self, one: Oid, other: Oid) -> Result<Option<Oid>> {
        self.with(|repo| Ok(found(repo.merge_base(one.0, other.0))?.map(Oid)))
    }

    /// The commits of `tip` that `without` lacks, newest first.
    pub fn commits(&self, tip: Oid, without: Oid) -> Result<Vec<CommitInfo>> {
        self.with(|repo| Ok(walk(repo, tip, without, false)?.iter().map(info).collect()))
    }

    /// Those on the first-parent line of `tip` that changed one of `paths`.
    pub fn commits_touching(&self, tip: Oid, without: Oid, paths: &[PathBuf]) -> Result<Vec<CommitInfo>> {
        self.with(|repo| {
            let mut touching = Vec::new();
            for commit in walk(repo, tip, without, true)? {
                let (after, before) = (commit.tree()?, commit.parents().next().map(|p| p.tree()).transpose()?);
                if paths.iter().any(|path| entry(&after, path) != before.as_ref().and_then(|tree| entry(tree, path))) {
                    touching.push(info(&commit));
                }
            }
            Ok(touching)
        })
    }

    /// Whether `target` descends from `head`, or names it in a `Ralph-Head` trailer on its
    /// first-parent line. Off that line, the messages are agents'.
    pub fn has_landed(&self, target: Oid, head: Oid) -> Result<bool> {
        let name = head.to_string();
        if !self.has_commit(head)? {
            // A squashed branch's commits do not survive `git gc`.
            let grep = format!("--grep=Ralph-Head: {name}");
            return Ok(!self
                .git()
                .args(["rev-list", "--first-parent", "-1", &grep, &target.to_string()])
                .run()?
                .is_empty());
        }
        let names_head = |commit: &git2::Commit<'_>| info(commit).trailer("Ralph-Head") == Some(&name);
        Ok(self.is_ancestor(head, target)?
            || self.with(|repo| Ok(walk(repo, target, head, true)?.iter().any(names_head)))?)
    }

    /// The slugs that `Ralph-PRD` trailers on the first-parent line of `target` name.
    pub fn landed_slugs(&self, target: Oid) -> Result<Vec<String>> {
        let log = ["rev-list", "--first-parent", "--no-commit-header", "--grep=^Ralph-PRD: "];
        let git = self.git().args(log).args(["--format=%(trailers:key=Ralph-PRD,valueonly)", &target.to_string()]);
        Ok(git.text()?.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect())
    }

    /// The first place where a commit of `tip`'s own brings in a secret.
    pub fn find_secret(&self, tip: Oid, without: Oid, secrets: &Secrets) -> Result<Option<String>> {
        if secrets.is_empty() {
            return Ok(None);
        }
        self.with(|repo| {
            for commit in walk(repo, tip, without, false)?.iter().rev() {
                let name = Oid(commit.id()).short();
                if secrets.found_in(commit.message_bytes()) || secrets.found_in(commit.raw_header_bytes()) {
                    return Ok(Some(format!("the message of commit {name}")));
                }
                let tree = commit.tree()?;
                let parents = commit.parents().map(|parent| parent.tree()).collect::<Result<Vec<_>, _>>()?;
                for path in changed(repo, parents.first(), &tree)? {
                    if brings_secret(repo, &tree, &parents, &path, secrets) {
                        return Ok(Some(format!("{} in commit {name}", secrets.redact(&path.to_string_lossy()))));
                    }
                }
            }
            Ok(None)
        })
    }
}

/// A secret that the user had committed to this file before is not the branch's doing.
fn brings_secret(
    repo: &Repository,
    tree: &git2::Tree<'_>,
    parents: &[git2::Tree<'_>],
    path: &Path,
    secrets: &Secrets,
) -> bool {
    let blob = |tree: &git2::Tree<'_>| repo.find_blob(entry(tree, path)?.1.0).ok();
    let Some(new) = blob(tree) else { return false };
    let named = secrets.found_in(path.as_os_str().as_encoded_bytes());
    if !named && !secrets.found_in(new.content()) {
        return false;
    }
    let old: Vec<_> = parents.iter().filter_map(blob).collect();
    let is_old = |line: &[u8]| old.iter().any(|blob| memchr::memmem::find(blob.content(), line).is_some());
    let had_one = old.iter().any(|blob| named || secrets.found_in(blob.content()));
    !had_one || new.content().split(|byte| *byte == b'\n').any(|line| secrets.found_in(line) && !is_old(line))
}
