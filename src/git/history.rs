//! Questions about commits and their ancestry.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

use anyhow::Result;
use git2::{Repository, Sort};

use super::trees::entry;
use super::{Oid, Repo, if_found};

#[derive(Clone, Debug)]
pub struct CommitInfo {
    pub id: Oid,
    pub message: String,
    pub is_merge: bool,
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

/// Which parents of a merge commit a walk follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Parents {
    All,
    First,
}

/// The commits of `tip` that `base` lacks, newest first.
pub(super) fn walk(repo: &Repository, tip: Oid, base: Oid, parents: Parents) -> Result<Vec<git2::Commit<'_>>> {
    let mut walk = repo.revwalk()?;
    walk.set_sorting(Sort::TOPOLOGICAL)?;
    walk.push(tip.0)?;
    walk.hide(base.0)?;
    if parents == Parents::First {
        walk.simplify_first_parent()?;
    }
    walk.map(|id| Ok(repo.find_commit(id?)?)).collect()
}

fn commit_info(commit: &git2::Commit<'_>) -> CommitInfo {
    let message = String::from_utf8_lossy(commit.message_bytes()).into_owned();
    CommitInfo { id: Oid(commit.id()), message, is_merge: commit.parent_count() > 1 }
}

impl Repo {
    pub fn has_commit(&self, commit: Oid) -> Result<bool> {
        self.with(|repo| Ok(if_found(repo.find_commit(commit.0))?.is_some()))
    }

    /// Whether `commit` is `tip` or one of its ancestors. A commit that no longer exists is the ancestor of nothing.
    pub fn is_ancestor(&self, commit: Oid, tip: Oid) -> Result<bool> {
        if tip == commit {
            return Ok(true);
        }
        // The walk below has no error code of its own for a missing commit.
        if !self.has_commit(commit)? || !self.has_commit(tip)? {
            return Ok(false);
        }
        self.with(|repo| Ok(repo.graph_descendant_of(tip.0, commit.0)?))
    }

    pub fn first_parent(&self, commit: Oid) -> Result<Option<Oid>> {
        self.with(|repo| Ok(repo.find_commit(commit.0)?.parent_ids().next().map(Oid)))
    }

    pub fn merge_base(&self, one: Oid, other: Oid) -> Result<Option<Oid>> {
        self.with(|repo| Ok(if_found(repo.merge_base(one.0, other.0))?.map(Oid)))
    }

    /// The commits of `tip` that `base` lacks, newest first.
    pub fn commits(&self, tip: Oid, base: Oid) -> Result<Vec<CommitInfo>> {
        self.with(|repo| Ok(walk(repo, tip, base, Parents::All)?.iter().map(commit_info).collect()))
    }

    /// Up to `count` recent commits of `tip` that are no merges. A commit with the trailer `key` is left out, and
    /// so is the branch that it merged.
    pub fn recent_commits_without(&self, tip: Oid, key: &str, count: usize) -> Result<Vec<CommitInfo>> {
        self.with(|repo| {
            let mut found = Vec::new();
            let mut seen = HashSet::new();
            let mut next = VecDeque::from([repo.find_commit(tip.0)?]);
            while found.len() < count
                && let Some(commit) = next.pop_front()
            {
                let info = commit_info(&commit);
                let is_left_out = info.trailer(key).is_some();
                for parent in commit.parents().take(if is_left_out { 1 } else { usize::MAX }) {
                    let is_new = seen.insert(parent.id());
                    if is_new {
                        next.push_back(parent);
                    }
                }
                if !is_left_out && !info.is_merge {
                    found.push(info);
                }
            }
            Ok(found)
        })
    }

    /// The commits on the first-parent line of `tip` that `base` lacks, and that changed one of `paths`.
    pub fn commits_touching(&self, tip: Oid, base: Oid, paths: &[PathBuf]) -> Result<Vec<CommitInfo>> {
        self.with(|repo| {
            let mut touching = Vec::new();
            for commit in walk(repo, tip, base, Parents::First)? {
                let after = commit.tree()?;
                let before = commit.parents().next().map(|parent| parent.tree()).transpose()?;
                let entry_before = |path| before.as_ref().and_then(|tree| entry(tree, path));
                if paths.iter().any(|path| entry(&after, path) != entry_before(path)) {
                    touching.push(commit_info(&commit));
                }
            }
            Ok(touching)
        })
    }

    /// Whether `target` descends from `head`, or names it in a `Ralph-Head` trailer. Only trailers on the
    /// first-parent line count, because agents write the messages of the other commits.
    pub fn has_landed(&self, target: Oid, head: Oid) -> Result<bool> {
        let head_id = head.to_string();
        if !self.has_commit(head)? {
            // `git gc` removes the commits of a squashed branch, so only the trailer can be left.
            let grep = format!("--grep=Ralph-Head: {head_id}");
            let matches = self.git().args(["rev-list", "--first-parent", "-1", &grep, &target.to_string()]).run()?;
            return Ok(!matches.is_empty());
        }
        if self.is_ancestor(head, target)? {
            return Ok(true);
        }
        let names_head = |commit: &git2::Commit<'_>| commit_info(commit).trailer("Ralph-Head") == Some(&head_id);
        self.with(|repo| Ok(walk(repo, target, head, Parents::First)?.iter().any(names_head)))
    }

    /// Each commit on the first-parent line of `target` that has a `Ralph-PRD` trailer, with that slug. The newest
    /// comes first.
    pub fn landings(&self, target: Oid) -> Result<Vec<(Oid, String)>> {
        let log = ["rev-list", "--first-parent", "--no-commit-header", "--grep=^Ralph-PRD: "];
        let format = "--format=%x00%H %(trailers:key=Ralph-PRD,valueonly)";
        let text = self.git().args(log).args([format, &target.to_string()]).text()?;
        let mut landings = Vec::new();
        for (id, slugs) in text.split('\0').filter_map(|entry| entry.split_once(' ')) {
            let commit: Oid = id.parse()?;
            landings.extend(slugs.lines().filter(|slug| !slug.is_empty()).map(|slug| (commit, slug.to_owned())));
        }
        Ok(landings)
    }

    pub fn landed_slugs(&self, target: Oid) -> Result<Vec<String>> {
        Ok(self.landings(target)?.into_iter().map(|(_, slug)| slug).collect())
    }

    /// The tip of `branch`, or that of a remote's branch of this name if that is ahead of it.
    pub fn newest_tip(&self, branch: &str) -> Result<Option<Oid>> {
        let Some(mut tip) = self.tip(branch)? else { return Ok(None) };
        for (_, remote_tip) in self.refs(&format!("refs/remotes/*/{branch}"))? {
            if self.is_ancestor(tip, remote_tip)? {
                tip = remote_tip;
            }
        }
        Ok(Some(tip))
    }
}
