//! Finds out whether work that landed has been taken back, and takes it back.

use std::collections::HashMap;
use std::sync::LazyLock;

use anyhow::Result;
use jiff::Timestamp;
use regex::Regex;

use super::{Identity, Oid, Repo};
use crate::text::pattern;

/// How `git revert` names a commit.
pub const REVERTS: &str = "This reverts commit ";
static REVERTED_ID: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("{REVERTS}([0-9a-f]{{7,}})")));

const DAY: i64 = 24 * 60 * 60;
/// For work that is younger than this, only so much of the history is read.
const RECENT: i64 = 30 * DAY;

/// The difference between two commits, of which `from` is an ancestor of `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    pub from: Oid,
    pub to: Oid,
}

/// What is known about the reverts on one tip of the target.
#[derive(Default)]
pub struct Reverts {
    target: Option<Oid>,
    /// The time from which on the history has been read.
    since: Option<i64>,
    /// For each commit, those whose messages say that they revert it.
    reverted_by: HashMap<Oid, Vec<Oid>>,
    answers: HashMap<Change, bool>,
}

impl Reverts {
    /// Whether `target` has had `change`, and has it no longer.
    pub fn is_undone(&mut self, repo: &Repo, target: Oid, change: Change) -> Result<bool> {
        if self.target != Some(target) {
            *self = Self { target: Some(target), ..Self::default() };
        }
        if let Some(answer) = self.answers.get(&change) {
            return Ok(*answer);
        }
        let answer = self.find_out(repo, target, change)?;
        self.answers.insert(change, answer);
        Ok(answer)
    }

    fn find_out(&mut self, repo: &Repo, target: Oid, Change { from, to }: Change) -> Result<bool> {
        let paths = repo.changed_paths(from, to)?;
        let now = repo.entries(target, &paths)?;
        if now == repo.entries(to, &paths)? {
            return Ok(false);
        }
        self.read_back_to(repo, target, from)?;
        let mut own_commits = repo.commits(to, from)?.into_iter().filter(|commit| !commit.is_merge).peekable();
        if self.is_reverted(to, 0) && repo.first_parent(to)? == Some(from)
            || own_commits.peek().is_some() && own_commits.all(|commit| self.is_reverted(commit.id, 0))
        {
            return Ok(true);
        }
        // A person may have put the files back under any message. If a later PRD did, that was its task.
        Ok(now == repo.entries(from, &paths)?
            && repo
                .commits_touching(target, to, &paths)?
                .first()
                .is_some_and(|last| last.trailer("Ralph-PRD").is_none()))
    }

    /// A revert counts unless it was reverted itself.
    fn is_reverted(&self, commit: Oid, depth: usize) -> bool {
        const MAX_DEPTH: usize = 16;
        let mut reverts = self.reverted_by.get(&commit).into_iter().flatten();
        depth < MAX_DEPTH && reverts.any(|revert| !self.is_reverted(*revert, depth + 1))
    }

    fn read_back_to(&mut self, repo: &Repo, target: Oid, commit: Oid) -> Result<()> {
        let needed = repo.with(|repo| Ok(repo.find_commit(commit.0)?.time().seconds()))? - DAY;
        if self.since.is_some_and(|since| since <= needed) {
            return Ok(());
        }
        let recently = Timestamp::now().as_second() - RECENT;
        let since = if recently <= needed { recently } else { i64::MIN };
        let log = ["rev-list", "--no-commit-header", "--format=%x00%H %B", "--fixed-strings", "--grep", REVERTS];
        let limit = (since > 0).then(|| format!("--max-age={since}"));
        let text = repo.git().args(log).args(limit).args([target.to_string()]).text()?;
        self.reverted_by.clear();
        for (id, message) in text.split('\0').filter_map(|entry| entry.split_once(' ')) {
            let revert: Oid = id.parse()?;
            for named in REVERTED_ID.captures_iter(message) {
                let Ok(Some(reverted)) = repo.find_revision(&named[1]) else { continue };
                let Some(parent) = repo.first_parent(reverted)? else { continue };
                // The revert of a merge takes back every commit that came with it.
                for commit in repo.commits(reverted, parent)? {
                    self.reverted_by.entry(commit.id).or_default().push(revert);
                }
            }
        }
        self.since = Some(since);
        Ok(())
    }
}

impl Repo {
    /// A commit with the files of `newer`, which also descends from `older`. After a squash or a rebase, `newer` has
    /// replaced `older`, and only a merge with this commit treats it so.
    pub fn bridge(&self, identity: &Identity, older: Oid, newer: Oid) -> Result<Oid> {
        self.commit(identity, self.tree_of(newer)?, &[newer, older], "Merge the commits that this version replaces")
    }
}
