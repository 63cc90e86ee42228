//! What changed between two commits.

use anyhow::Result;
use git2::{Delta, Diff, DiffOptions, Patch, Repository};
use serde::{Deserialize, Serialize};

use super::trees::find_tree;
use super::{Oid, Repo};

/// A larger file counts as binary, so that it is never loaded.
const MAX_TEXT_BYTES: i64 = 8 << 20;
/// What a row costs beside its text, so that many short rows count too.
const ROW_BYTES: usize = 60;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// Lines added and removed; `None` for a binary file.
    pub lines: Option<(usize, usize)>,
}

#[derive(Serialize)]
pub struct FileDiff {
    #[serde(flatten)]
    pub change: FileChange,
    /// What happened to the file apart from its content, such as "new".
    pub remark: Option<String>,
    #[serde(rename = "diff")]
    pub rows: Vec<DiffRow>,
    /// Whether rows were left out.
    pub is_cut: bool,
}

#[derive(Serialize)]
pub struct DiffRow {
    /// `+`, `-`, a space, or `@` at the start of a hunk.
    pub sign: char,
    pub old: Option<u32>,
    pub new: Option<u32>,
    pub text: String,
}

impl FileDiff {
    pub fn size(&self) -> usize {
        self.rows.iter().map(|row| row.text.len() + ROW_BYTES).sum()
    }
}

impl Repo {
    /// The patch between two commits. None of the user's diff programs runs.
    pub fn patch(&self, from: Oid, to: Oid) -> Result<Vec<u8>> {
        let flags = ["diff", "--no-color", "--no-ext-diff", "--no-textconv"];
        self.git().args(flags).args([from.to_string(), to.to_string()]).run()
    }

    pub fn diff(&self, from: Oid, to: Oid) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.patch(from, to)?).trim_end().to_owned())
    }

    pub fn diffstat(&self, from: Oid, to: Oid) -> Result<Vec<FileChange>> {
        self.with(|repo| {
            let diff = diff_trees(repo, from, to)?;
            (0..diff.deltas().len()).map(|index| Ok(read_file(&diff, index, &mut 0)?.change)).collect()
        })
    }

    /// Every changed file, with at most `max_bytes` of rows in all. No file gets more than a quarter of that, so
    /// that a lock file does not crowd out the code.
    pub fn file_diffs(&self, from: Oid, to: Oid, max_bytes: usize) -> Result<Vec<FileDiff>> {
        self.with(|repo| {
            let mut diff = diff_trees(repo, from, to)?;
            diff.find_similar(Some(git2::DiffFindOptions::new().renames(true)))?;
            let mut room = max_bytes;
            let mut files = Vec::new();
            for index in 0..diff.deltas().len() {
                let share = room.min(max_bytes / 4);
                let mut left = share;
                files.push(read_file(&diff, index, &mut left)?);
                room -= share - left;
            }
            Ok(files)
        })
    }
}

fn diff_trees(repo: &Repository, from: Oid, to: Oid) -> Result<Diff<'_>> {
    let (old, new) = (find_tree(repo, from)?, find_tree(repo, to)?);
    Ok(repo.diff_tree_to_tree(Some(&old), Some(&new), Some(DiffOptions::new().max_size(MAX_TEXT_BYTES)))?)
}

/// Takes the size of the rows that it reads from `room`.
fn read_file(diff: &Diff<'_>, index: usize, room: &mut usize) -> Result<FileDiff> {
    let path = |file: git2::DiffFile<'_>| String::from_utf8_lossy(file.path_bytes().unwrap_or_default()).into_owned();
    let Some(delta) = diff.get_delta(index) else { anyhow::bail!("the diff has no file {index}") };
    let (old_mode, new_mode) = (u32::from(delta.old_file().mode()), u32::from(delta.new_file().mode()));
    let remark = match delta.status() {
        Delta::Added if new_mode == u32::from(git2::FileMode::Link) => Some("new symbolic link".to_owned()),
        Delta::Added => Some("new".to_owned()),
        Delta::Deleted => Some("deleted".to_owned()),
        Delta::Renamed => Some(format!("was {}", path(delta.old_file()))),
        _ => (old_mode != new_mode).then(|| format!("mode changed from {old_mode:o} to {new_mode:o}")),
    };
    let change = FileChange { path: path(delta.new_file()), lines: None };
    let mut file = FileDiff { change, remark, rows: Vec::new(), is_cut: false };
    let Some(mut patch) = Patch::from_diff(diff, index)?.filter(|patch| !patch.delta().flags().is_binary()) else {
        return Ok(file);
    };
    let (_context, added, removed) = patch.line_stats()?;
    file.change.lines = Some((added, removed));
    patch.print(&mut |_, _, line| {
        let sign = match line.origin() {
            'H' => '@',
            sign @ ('+' | '-' | ' ') => sign,
            _ => return true,
        };
        match room.checked_sub(line.content().len() + ROW_BYTES).filter(|_| !file.is_cut) {
            Some(left) => {
                *room = left;
                let text = String::from_utf8_lossy(line.content());
                let text = text.lines().next().unwrap_or_default().to_owned();
                file.rows.push(DiffRow { sign, old: line.old_lineno(), new: line.new_lineno(), text });
            }
            None => file.is_cut = true,
        }
        true
    })?;
    Ok(file)
}
