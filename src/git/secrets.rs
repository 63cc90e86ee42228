//! Looks for secrets in a branch's commits.

use std::collections::HashSet;
use std::io::BufRead;
use std::path::Path;

use anyhow::Result;
use git2::Tree;

use super::history::{Parents, walk};
use super::trees::{GITLINK, differing_paths, entry};
use super::{Oid, Repo};
use crate::redact::Secrets;

impl Repo {
    /// Describes the first place where a secret is added, in the commits of `tip` that `base` lacks.
    pub fn find_secret(&self, tip: Oid, base: Oid, secrets: &Secrets) -> Result<Option<String>> {
        if secrets.is_empty() {
            return Ok(None);
        }
        self.with(|repo| {
            for commit in walk(repo, tip, base, Parents::All)?.iter().rev() {
                let id = Oid(commit.id()).short();
                if secrets.found_in(commit.message_bytes()) || secrets.found_in(commit.raw_header_bytes()) {
                    return Ok(Some(format!("the message of commit {id}")));
                }
                let tree = commit.tree()?;
                let parents = commit.parents().map(|parent| parent.tree()).collect::<Result<Vec<_>, _>>()?;
                for path in differing_paths(repo, parents.first(), &tree)? {
                    if self.adds_secret(&tree, &parents, &path, secrets)? {
                        return Ok(Some(format!("{} in commit {id}", secrets.redact(&path.to_string_lossy()))));
                    }
                }
            }
            Ok(None)
        })
    }

    /// Whether `tree` adds a secret to the name or the content of the file at `path`. One that a parent had in this
    /// file, as often and in the same line, does not count, because the user committed it.
    fn adds_secret(&self, tree: &Tree<'_>, parents: &[Tree<'_>], path: &Path, secrets: &Secrets) -> Result<bool> {
        let blob = |tree: &Tree<'_>| entry(tree, path).filter(|(mode, _)| *mode != GITLINK).map(|(_, id)| id);
        let Some(new) = blob(tree) else { return Ok(false) };
        let old: Vec<Oid> = parents.iter().filter_map(blob).collect();
        if old.is_empty() && secrets.found_in(path.as_os_str().as_encoded_bytes()) {
            return Ok(true);
        }
        if old.contains(&new) {
            return Ok(false);
        }
        let count = |blob| self.stream_blob(blob, |content| secrets.count_in(content));
        let mut added = count(new)?;
        if added.is_empty() {
            return Ok(false);
        }
        for blob in &old {
            let before = count(*blob)?;
            added.retain(|secret, count| before.get(secret) < Some(count));
        }
        if !added.is_empty() {
            return Ok(true);
        }
        // One line may be as large as its file, so lines are read only where the user has committed a secret.
        let mut changed = self.lines_with_secrets(new, secrets)?;
        for blob in old {
            changed = &changed - &self.lines_with_secrets(blob, secrets)?;
        }
        Ok(!changed.is_empty())
    }

    fn lines_with_secrets(&self, blob: Oid, secrets: &Secrets) -> Result<HashSet<Vec<u8>>> {
        self.stream_blob(blob, |content| {
            content.split(b'\n').filter(|line| line.as_ref().map_or(true, |line| secrets.found_in(line))).collect()
        })
    }
}
