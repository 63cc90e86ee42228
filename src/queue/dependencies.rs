//! A PRD's `dependsOn`.

use super::{Entry, objective};

/// Whether `name`, as a `dependsOn` has it, means the PRD `slug`.
pub fn names(name: &str, slug: &str) -> bool {
    let entry = Entry::parse(name).or_else(|| Entry::parse(&format!("{name}.json")));
    let (slug, spellings) = (slug.to_lowercase(), [Some(name), entry.as_ref().map(Entry::slug)]);
    spellings
        .into_iter()
        .flatten()
        .map(|name| name.trim().to_lowercase())
        .any(|name| name == slug || name == objective(&slug))
}
