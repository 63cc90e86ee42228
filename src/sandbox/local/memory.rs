//! What a slot remembers about its worktree, across jobs and restarts.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::git::Oid;
use crate::git::worktree::Survey;
use crate::patterns::Patterns;
use crate::sandbox::{CheckoutSpec, Stamps};

/// A folder with more of setup's files than this is excluded as a whole.
const MANY: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    /// Whether containers worked here, or plain processes.
    pub contained: Option<bool>,
    pub stamps: Stamps,
    /// What setup left that git would not ignore. A folder ends in `/`.
    pub leavings: BTreeSet<String>,
    /// The tops of all that setup made, kept or not.
    pub made_by_setup: BTreeSet<String>,
    /// The folders that setup left empty.
    pub folders: BTreeSet<String>,
    /// What setup or checks made that `setup.keep` names, and git would not ignore.
    pub kept: BTreeSet<String>,
    pub run: Option<AgentRun>,
}

/// The state of the worktree before an agent got it.
#[derive(Clone, Serialize, Deserialize)]
pub struct AgentRun {
    pub commit: Oid,
    pub files: Oid,
    pub target: Oid,
    /// The n-th is in the slot's `hidden/<n>`.
    pub hidden: Vec<String>,
    pub handed: Vec<PathBuf>,
    /// The tops of what was ignored.
    pub ignored: BTreeSet<String>,
}

impl AgentRun {
    pub fn new<'a>(
        view: &CheckoutSpec,
        survey: &Survey,
        hidden: impl IntoIterator<Item = &'a PathBuf>,
        handed: Vec<PathBuf>,
    ) -> Self {
        Self {
            commit: view.commit,
            files: view.files(),
            target: view.target_commit,
            hidden: hidden.into_iter().map(|path| name(path)).collect(),
            ignored: tops(&survey.ignored).into_iter().map(|path| name(path)).collect(),
            handed,
        }
    }
}

pub fn name(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Those of `paths` that are not inside another of them.
pub fn tops<'a>(paths: impl IntoIterator<Item = &'a PathBuf> + Clone) -> Vec<&'a PathBuf> {
    let all: HashSet<&Path> = paths.clone().into_iter().map(PathBuf::as_path).collect();
    paths.into_iter().filter(|path| path.parent().is_none_or(|parent| !all.contains(parent))).collect()
}

pub fn is_within(path: &Path, tops: &BTreeSet<String>) -> bool {
    path.ancestors().any(|part| tops.contains(part.to_string_lossy().as_ref()))
}

/// Ignore rules, made to match at the top alone where they would match at any depth. Further down,
/// a name such as `target` or `build` may well be a folder of source code.
pub fn at_the_top(rules: &str) -> String {
    let is_loose = |rule: &str| !rule.starts_with('!') && !rule.trim_end_matches('/').contains('/');
    rules.lines().map(|rule| format!("{}{rule}\n", if is_loose(rule) { "/" } else { "" })).collect()
}

/// The tracked files, and the folders above them.
fn tracked_paths(survey: &Survey) -> HashSet<&Path> {
    let untracked: HashSet<&PathBuf> = survey.untracked.iter().collect();
    survey.files.iter().filter(|file| !untracked.contains(file)).flat_map(|file| file.ancestors()).collect()
}

impl Memory {
    /// Notes what `keep` names among the untracked files of setup or a check. Returns whether there was any.
    pub fn note_kept(&mut self, survey: &Survey, keep: &Patterns) -> bool {
        let named: Vec<&PathBuf> = survey.untracked.iter().filter(|file| keep.covers(file, false)).collect();
        let tracked = if named.is_empty() { HashSet::new() } else { tracked_paths(survey) };
        for file in &named {
            let is_kept =
                |folder: &&Path| *folder != Path::new("") && !tracked.contains(folder) && keep.covers(folder, true);
            self.kept.insert(name(file.ancestors().skip(1).filter(is_kept).last().unwrap_or(file)));
        }
        !named.is_empty()
    }

    /// Notes what one setup command added between two surveys.
    pub fn note_setup(&mut self, before: &Survey, after: &Survey) {
        let untracked: HashSet<&PathBuf> = after.untracked.iter().collect();
        let shared = tracked_paths(after);
        let mut counts: HashMap<&Path, usize> = HashMap::new();
        for folder in untracked.iter().flat_map(|file| file.ancestors().skip(1)) {
            *counts.entry(folder).or_default() += 1;
        }
        for file in &after.untracked {
            let is_bulk =
                |folder: &&Path| !folder.as_os_str().is_empty() && counts[folder] > MANY && !shared.contains(folder);
            let bulk = file.ancestors().skip(1).filter(is_bulk).last();
            self.leavings.insert(bulk.map_or_else(|| name(file), |folder| name(folder) + "/"));
            self.made_by_setup.insert(name(bulk.unwrap_or(file)));
        }
        let old: HashSet<&PathBuf> = before.ignored.iter().chain(&before.kept).collect();
        let new = tops(&after.ignored).into_iter().chain(&after.kept).filter(|path| !old.contains(path));
        self.made_by_setup.extend(new.map(|path| name(path)));
        self.folders.extend(after.empty_folders().iter().map(|folder| name(folder)));
    }

    /// Whether a changed `.gitignore` has uncovered something of setup's, which the next cleaning takes.
    pub fn is_setup_uncovered(&self, survey: &Survey, was_ignored: impl Fn(&Path) -> bool) -> bool {
        survey.untracked.iter().any(|path| was_ignored(path) && is_within(path, &self.made_by_setup))
    }

    /// The leavings and what is kept, as ignore rules.
    pub fn exclude_rules(&self) -> String {
        let escape = |c: char| match c {
            '*' | '?' | '[' | ']' | '{' | '}' | '\\' | ' ' => format!("\\{c}"),
            '\n' | '\r' | char::REPLACEMENT_CHARACTER => "*".to_owned(),
            _ => c.to_string(),
        };
        self.leavings
            .iter()
            .chain(&self.kept)
            .map(|path| format!("/{}\n", path.chars().map(escape).collect::<String>()))
            .collect()
    }
}
