//! Accepts or refuses an agent's resolution of a conflict with the target.

use std::io::{self, BufRead, Read};
use std::path::Path;

use anyhow::Result;

use super::Branch;
use crate::config::Config;
use crate::git::stream::MAX_READ_BYTES;
use crate::git::{Merge, Oid};
use crate::sandbox::AgentOutput;
use crate::state::Feedback;

pub enum Resolution {
    /// The branch has moved to this commit.
    Accepted(Oid),
    /// The branch has not moved. The text tells the user why, and where the agent's work is.
    Refused(String),
}

/// The ref that keeps a refused resolution until the PRD is done.
pub(super) fn refused_ref(branch: &str) -> String {
    format!("refs/ralphd/refused/{branch}")
}

pub(super) fn merging_ref(branch: &str) -> String {
    format!("refs/ralphd/merging/{branch}")
}

impl Branch<'_> {
    /// Merges `target` into the branch at `ours`. The conflict markers name the two branches, and not their commits.
    pub fn merge_with_labels(&self, ours: Oid, target: Oid) -> Result<Merge> {
        let mut merge = self.repo.merge(ours, target, target)?;
        let Merge::Conflicted(conflicts) = &mut merge else { return Ok(merge) };
        for path in conflicts.paths() {
            if self.repo.file_size(conflicts.tree, &path)? > Some(MAX_READ_BYTES) {
                continue;
            }
            let Some(Ok(text)) = self.repo.read_file(conflicts.tree, &path)?.map(String::from_utf8) else { continue };
            let labelled = text
                .replace(&format!("<<< {ours}"), &format!("<<< {} (this branch)", self.name))
                .replace(&format!(">>> {target}"), &format!(">>> {}", self.target.name));
            if labelled != text {
                conflicts.tree = self.repo.replace_file(conflicts.tree, &path, labelled.as_bytes())?;
            }
        }
        Ok(merge)
    }

    /// Keeps the files with the conflict markers under a ref, so that `git gc` leaves them while an agent works.
    pub fn keep_conflicted_tree(&self, tree: Oid) -> Result<()> {
        self.repo.set_ref(&merging_ref(self.name), self.commit(tree, &[], "The conflict that an agent resolves")?)
    }

    /// `output` is from an agent that was given the unfinished merge of `target` into the branch at `ours`.
    pub fn add_resolution(
        &mut self,
        config: &Config,
        ours: Oid,
        target: Oid,
        output: &AgentOutput,
    ) -> Result<Resolution> {
        let merged = self.commit_resolution(ours, target, output)?;
        if let Some(fault) = self.find_fault(ours, target, merged, output)? {
            let reference = refused_ref(self.name);
            self.repo.set_ref(&reference, merged)?;
            self.events.warn(format!("the conflict resolution was rejected: {fault}"));
            let note = format!("The last conflict resolution was rejected, and the merge was restarted: {fault}");
            self.feedback.push(Feedback::Note(note));
            return Ok(Resolution::Refused(format!(
                "An agent's conflict resolution was rejected: {fault}. It is kept as {reference}."
            )));
        }
        let commit = self.undo_protected(config, merged, target)?;
        self.advance(ours, commit)?;
        self.mark_green(commit);
        Ok(Resolution::Accepted(commit))
    }

    /// Finishes the merge if the agent did not commit it.
    fn commit_resolution(&self, ours: Oid, target: Oid, output: &AgentOutput) -> Result<Oid> {
        let mut parents = vec![output.head];
        if !self.repo.is_ancestor(ours, output.head)? {
            parents.push(ours);
        }
        if output.merging && !self.repo.is_ancestor(target, output.head)? {
            parents.push(target);
        }
        if parents.len() == 1 && self.repo.tree_of(output.head)? == output.tree {
            return Ok(output.head);
        }
        self.commit(output.tree, &parents, &self.merge_message())
    }

    /// Says why `result` is no proper merge of `ours` and `theirs`.
    fn find_fault(&self, ours: Oid, theirs: Oid, result: Oid, output: &AgentOutput) -> Result<Option<String>> {
        let repo = self.repo;
        let target_name = self.target.name.as_str();
        let Merge::Conflicted(conflicts) = self.merge_with_labels(ours, theirs)? else {
            return Ok(Some("there was no conflict".to_owned()));
        };
        if !repo.is_ancestor(theirs, result)? {
            return Ok(Some(format!("it drops the commits of {target_name}")));
        }
        let conflicted = conflicts.paths();
        let edited = repo.changed_paths(conflicts.tree, result)?;
        for path in conflicted.iter().chain(&edited) {
            if self.has_new_markers(path, result, ours, theirs)? {
                return Ok(Some(format!("conflict markers are left in {}", path.display())));
            }
        }
        if edited.is_empty() && output.head == ours {
            return Ok(Some("the conflicts were not resolved".to_owned()));
        }

        // An agent that takes one side's files as they are keeps the other side's commits, but not their changes.
        for (side, other_side) in [(ours, target_name), (theirs, "the branch")] {
            let differs_from_side = repo.changed_paths(side, result)?;
            let mut dropped =
                edited.iter().find(|path| !conflicted.contains(path) && !differs_from_side.contains(path));
            if differs_from_side.is_empty() {
                dropped = dropped.or(conflicted.first());
            }
            if let Some(path) = dropped {
                return Ok(Some(format!("it drops what {other_side} changed in {}", path.display())));
            }
        }
        Ok(None)
    }

    /// A file may hold lines that look like conflict markers, so only more of them than both sides had count.
    fn has_new_markers(&self, path: &Path, result: Oid, ours: Oid, theirs: Oid) -> Result<bool> {
        let count = |commit: Oid| self.repo.stream_file(commit, path, count_markers);
        let (merged, ours, theirs) = (count(result)?, count(ours)?, count(theirs)?);
        Ok((0..MARKERS.len()).any(|kind| merged[kind] > ours[kind] + theirs[kind]))
    }
}

const MARKERS: [&[u8]; 3] = [b"<<<<<<<", b"=======", b">>>>>>>"];

/// Counts the lines that begin with each of the [`MARKERS`].
fn count_markers(content: &mut dyn BufRead) -> io::Result<[usize; 3]> {
    let mut counts = [0; 3];
    let mut start = Vec::new();
    while content.take(8).read_until(b'\n', &mut start)? > 0 {
        if let Some(kind) = MARKERS.iter().position(|marker| *marker == start.trim_ascii_end()) {
            counts[kind] += 1;
        }
        if !start.ends_with(b"\n") {
            content.skip_until(b'\n')?;
        }
        start.clear();
    }
    Ok(counts)
}
