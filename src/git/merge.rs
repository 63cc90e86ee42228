//! Merges in memory, with git's own strategy: libgit2 misses folder renames and merge drivers.

use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::program::{self, path_from, succeeded};
use super::{Oid, Repo};

pub enum Merge {
    Clean { tree: Oid },
    Conflicted(Conflicts),
}

#[derive(Clone, Debug)]
pub struct Conflicts {
    /// The result, with conflict markers.
    pub tree: Oid,
    pub stages: Vec<StagedFile>,
    /// What git says about them.
    pub report: String,
}

/// One side of a conflicted file, as an index holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StagedFile {
    pub path: PathBuf,
    pub mode: u32,
    pub id: Oid,
    pub stage: u16,
}

impl Conflicts {
    pub fn paths(&self) -> Vec<PathBuf> {
        let mut paths: Vec<PathBuf> = self.stages.iter().map(|file| file.path.clone()).collect();
        paths.dedup();
        paths
    }
}

/// Before 2.43, `merge-tree` crashes when it is given a source of attributes.
static TAKES_ATTRIBUTE_SOURCE: LazyLock<bool> =
    LazyLock::new(|| program::version().is_ok_and(|found| found >= (2, 43)));

impl Repo {
    /// Merges two commits. Merge drivers are chosen by the attributes in `trusted`, not an agent's.
    pub fn merge(&self, ours: Oid, theirs: Oid, trusted: Oid) -> Result<Merge> {
        for (newer, older) in [(ours, theirs), (theirs, ours)] {
            if self.is_ancestor(older, newer)? {
                return Ok(Merge::Clean { tree: self.tree_of(newer)? });
            }
        }
        let mut git = self.git().args(["merge-tree", "--write-tree", "-z", &ours.to_string(), &theirs.to_string()]);
        if *TAKES_ATTRIBUTE_SOURCE {
            git = git.env("GIT_ATTR_SOURCE", trusted.to_string());
        }
        let output = git.output()?;
        if output.status.code() == Some(1) && !output.stdout.is_empty() {
            return parse_conflicts(&output.stdout)
                .map(Merge::Conflicted)
                .context("cannot read what git merge-tree said");
        }
        let stdout = succeeded("merge-tree", output)?;
        Ok(Merge::Clean { tree: String::from_utf8_lossy(&stdout).trim_end_matches('\0').parse()? })
    }
}

fn parse_conflicts(output: &[u8]) -> Option<Conflicts> {
    let mut fields = output.split(|byte| *byte == 0);
    let tree = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    let stages = fields.by_ref().take_while(|field| !field.is_empty()).map(parse_stage).collect::<Option<_>>()?;
    // Each message is: a count, that many paths, a kind, and the sentence.
    let mut report = String::new();
    while let Some(paths) = fields.next().and_then(|count| str::from_utf8(count).ok()?.parse::<usize>().ok()) {
        report += &String::from_utf8_lossy(fields.nth(paths + 1).unwrap_or_default());
    }
    Some(Conflicts { tree, stages, report })
}

fn parse_stage(field: &[u8]) -> Option<StagedFile> {
    let (head, path) = field.split_at(memchr::memchr(b'\t', field)?);
    let mut words = str::from_utf8(head).ok()?.split(' ');
    Some(StagedFile {
        mode: u32::from_str_radix(words.next()?, 8).ok()?,
        id: words.next()?.parse().ok()?,
        stage: words.next()?.parse().ok()?,
        path: path_from(&path[1..]),
    })
}
