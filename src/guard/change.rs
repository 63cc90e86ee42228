//! One changed file, and the differences between two lists.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;

use crate::git::{Oid, Repo};
use crate::text::decode;

const MAX_BYTES: usize = 8 << 20;

pub struct ChangedFile {
    pub real_path: PathBuf,
    /// The path as text.
    pub path: String,
    /// `None` where the file does not exist.
    pub old: Option<String>,
    pub new: Option<String>,
    /// The numbers of the added and of the removed lines. Several rules ask for them.
    added: OnceLock<HashSet<usize>>,
    removed: OnceLock<HashSet<usize>>,
}

/// A line without its indentation.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    pub text: &'a str,
}

impl ChangedFile {
    pub fn read(repo: &Repo, base: Oid, head: Oid, path: PathBuf) -> Result<Self> {
        let text_at = |commit| {
            let Some(size) = repo.file_size(commit, &path)? else { return anyhow::Ok(None) };
            let bytes = if size > MAX_BYTES { None } else { repo.read_file(commit, &path)? };
            let text = bytes.as_deref().map(|bytes| decode(bytes).text).filter(|text| !text.contains('\0'));
            // One line stands for a huge or binary file, so that the rules still see that it changed.
            Ok(Some(match text {
                Some(text) => text.replace("\r\n", "\n").replace('\r', "\n"),
                None => format!("unread content {:?}", repo.entries(commit, std::slice::from_ref(&path))?),
            }))
        };
        Ok(Self {
            old: text_at(base)?,
            new: text_at(head)?,
            added: OnceLock::new(),
            removed: OnceLock::new(),
            path: path.to_string_lossy().into_owned(),
            real_path: path,
        })
    }

    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    pub fn old_text(&self) -> &str {
        self.old.as_deref().unwrap_or_default()
    }

    pub fn new_text(&self) -> &str {
        self.new.as_deref().unwrap_or_default()
    }

    /// A line that only moved is neither added nor removed.
    pub fn added_lines(&self) -> Vec<Line<'_>> {
        own_lines(self.new_text(), self.old_text(), &self.added)
    }

    pub fn removed_lines(&self) -> Vec<Line<'_>> {
        own_lines(self.old_text(), self.new_text(), &self.removed)
    }
}

/// The lines of `text` that `other` lacks.
fn own_lines<'a>(text: &'a str, other: &str, cache: &OnceLock<HashSet<usize>>) -> Vec<Line<'a>> {
    let numbers = cache
        .get_or_init(|| without(lines(text), lines(other), |line| line.text).iter().map(|line| line.number).collect());
    lines(text).filter(|line| numbers.contains(&line.number)).collect()
}

/// The lines that are not empty.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    let numbered = text.lines().zip(1..).map(|(text, number)| Line { number, text: text.trim() });
    numbered.filter(|line| !line.text.is_empty())
}

/// The `items` that are left when each of `others` takes away one with the same key.
pub fn without<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    others: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut counts: HashMap<K, usize> = HashMap::new();
    for other in others {
        *counts.entry(key(&other)).or_default() += 1;
    }
    let is_left = |item: &T| match counts.get_mut(&key(item)) {
        Some(count @ 1..) => {
            *count -= 1;
            false
        }
        _ => true,
    };
    items.into_iter().filter(is_left).collect()
}

/// The share of words that two lists have in common, from 0 to 1.
pub fn similarity<T: Eq + Hash>(one: &[T], other: &[T]) -> f64 {
    let shared = one.len() - without(one, other, |word| *word).len();
    2.0 * shared as f64 / (one.len() + other.len()).max(1) as f64
}
