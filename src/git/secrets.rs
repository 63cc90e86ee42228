//! Looks for secrets in a branch's commits.

use std::collections::HashMap;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use git2::{Repository, Tree};

use super::history::{Parents, walk};
use super::trees::{GITLINK, differing_paths, entry};
use super::{Oid, Repo};
use crate::process::bounded::{Bounds, group_of};
use crate::redact::Secrets;

/// A larger file is searched as a stream, and is never in memory as a whole.
const MAX_READ_BYTES: usize = 16 << 20;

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
                    if self.adds_secret(repo, &tree, &parents, &path, secrets)? {
                        return Ok(Some(format!("{} in commit {id}", secrets.redact(&path.to_string_lossy()))));
                    }
                }
            }
            Ok(None)
        })
    }

    /// Whether `tree` adds a secret to the name or the content of the file at `path`. A secret that a parent
    /// already had in this file does not count, because the user committed it.
    fn adds_secret(
        &self,
        repo: &Repository,
        tree: &Tree<'_>,
        parents: &[Tree<'_>],
        path: &Path,
        secrets: &Secrets,
    ) -> Result<bool> {
        let store = repo.odb()?;
        let blob = |tree: &Tree<'_>| {
            let (_, id) = entry(tree, path).filter(|(mode, _)| *mode != GITLINK)?;
            Some((id, store.read_header(id.0).ok()?.0))
        };
        let Some((new, size)) = blob(tree) else { return Ok(false) };
        let old: Vec<(Oid, usize)> = parents.iter().filter_map(blob).collect();
        if old.is_empty() && secrets.found_in(path.as_os_str().as_encoded_bytes()) {
            return Ok(true);
        }
        if old.iter().any(|(id, _)| *id == new) {
            return Ok(false);
        }
        if size > MAX_READ_BYTES || old.iter().any(|(_, size)| *size > MAX_READ_BYTES) {
            let found = self.secrets_in(new, secrets)?;
            let mut added = found.len();
            for (id, _) in old.iter().filter(|_| !found.is_empty()) {
                let before = self.secrets_in(*id, secrets)?;
                added = added.min(found.iter().filter(|(secret, count)| before.get(*secret) < Some(count)).count());
            }
            return Ok(added > 0);
        }
        let new = repo.find_blob(new.0)?;
        if !secrets.found_in(new.content()) {
            return Ok(false);
        }
        let old = old.iter().map(|(id, _)| repo.find_blob(id.0)).collect::<Result<Vec<_>, _>>()?;
        let had_secret = old.iter().any(|old| secrets.found_in(old.content()));
        let is_old = |line: &[u8]| old.iter().any(|old| memchr::memmem::find(old.content(), line).is_some());
        Ok(!had_secret
            || new.content().split(|byte| *byte == b'\n').any(|line| secrets.found_in(line) && !is_old(line)))
    }

    /// How often each secret is in a blob. libgit2 cannot stream an object from a pack, so git does it.
    fn secrets_in(&self, blob: Oid, secrets: &Secrets) -> Result<HashMap<String, usize>> {
        let mut command = self.git().args(["cat-file", "blob", &blob.to_string()]).into_command();
        let mut git = command.stdin(Stdio::null()).stderr(Stdio::null()).spawn().context("cannot run git")?;
        let content = git.stdout.take().context("git has no output")?;
        let (counts, status) = Bounds::current().watch(group_of(&git), "git cat-file", || {
            let counts = secrets.count_in(content);
            Ok((counts, git.wait()?))
        })?;
        ensure!(status.success(), "git cannot read the object {blob}");
        Ok(counts?)
    }
}
