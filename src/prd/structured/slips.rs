//! Warns of keys that are almost one of ralphd's, such as `qualityCheck`. They would be ignored without a word.

use std::collections::HashSet;

use super::tree::{MapEntry, Node};
use crate::prd::error::Diagnostic;
use crate::prd::words::{fold, is_one_of};

const HEADER_KEYS: [&str; 3] = ["qualityChecks", "workingDirectory", "dependsOn"];
const STORY_KEYS: [&str; 7] =
    ["passes", "dependsOn", "acceptanceCriteria", "priority", "e2eCheckpoint", "description", "title"];
/// Real words and keys that are close to ours.
const OTHER_KEYS: &str = "passed dependents dependent";

pub fn in_header(header: &Node, warnings: &mut Vec<Diagnostic>) {
    warnings.extend(header.entries().iter().filter_map(|entry| slip(header, entry, &HEADER_KEYS)));
}

/// Each misspelt key gets one warning, however many stories have it.
pub fn in_stories<'a>(stories: impl Iterator<Item = &'a Node>, warnings: &mut Vec<Diagnostic>) {
    let mut seen = HashSet::new();
    for story in stories {
        let new_keys = story.entries().iter().filter(|entry| seen.insert(&entry.name));
        warnings.extend(new_keys.filter_map(|entry| slip(story, entry, &STORY_KEYS)));
    }
}

fn slip(holder: &Node, entry: &MapEntry, keys: &[&str]) -> Option<Diagnostic> {
    let is_meant = |key: &&&str| {
        let name = fold(key);
        let most_edits = if name.len() > 8 { 2 } else { 1 };
        entry.name.len().abs_diff(name.len()) <= most_edits
            && strsim::osa_distance(&entry.name, &name) <= most_edits
            && !holder.has(&name)
    };
    let meant = keys.iter().find(is_meant).filter(|_| !is_one_of(&entry.name, OTHER_KEYS))?;
    Some(entry.diagnostic("is not a key that ralphd knows, so it has no effect", &format!("did you mean `{meant}`?")))
}
