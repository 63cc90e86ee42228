//! Merges without a worktree. The git program does this, because libgit2 misses folder renames and merge drivers.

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
    /// Git's messages about the conflicts.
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
static SUPPORTS_ATTRIBUTE_SOURCE: LazyLock<bool> =
    LazyLock::new(|| program::version().is_ok_and(|version| version >= (2, 43)));

impl Repo {
    /// Merges two commits. The attributes in `trusted` choose the merge drivers, so that an agent cannot.
    pub fn merge(&self, ours: Oid, theirs: Oid, trusted: Oid) -> Result<Merge> {
        for (newer, older) in [(ours, theirs), (theirs, ours)] {
            if self.is_ancestor(older, newer)? {
                return Ok(Merge::Clean { tree: self.tree_of(newer)? });
            }
        }
        let mut git = self.git().args(["merge-tree", "--write-tree", "-z", &ours.to_string(), &theirs.to_string()]);
        if *SUPPORTS_ATTRIBUTE_SOURCE {
            git = git.env("GIT_ATTR_SOURCE", trusted.to_string());
        }
        let output = git.output()?;
        if output.status.code() == Some(1) && !output.stdout.is_empty() {
            let conflicts = parse_conflicts(&output.stdout).context("cannot parse the output of git merge-tree")?;
            return Ok(Merge::Conflicted(conflicts));
        }
        let stdout = succeeded("merge-tree", output)?;
        Ok(Merge::Clean { tree: String::from_utf8_lossy(&stdout).trim_end_matches('\0').parse()? })
    }
}

fn parse_conflicts(output: &[u8]) -> Option<Conflicts> {
    let mut fields = output.split(|byte| *byte == 0);
    let tree = str::from_utf8(fields.next()?).ok()?.parse().ok()?;
    let stages = fields.by_ref().take_while(|field| !field.is_empty()).map(parse_stage).collect::<Option<_>>()?;
    // The fields of each message are a count, that many paths, a kind, and the text.
    let mut report = String::new();
    while let Some(path_count) = fields.next().and_then(|count| str::from_utf8(count).ok()?.parse::<usize>().ok()) {
        let text = fields.nth(path_count + 1).unwrap_or_default();
        report += &String::from_utf8_lossy(text);
    }
    Some(Conflicts { tree, stages, report })
}

/// Reads `<mode> <id> <stage>\t<path>`.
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
