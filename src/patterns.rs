//! Path patterns in `.gitignore` syntax, as the settings use them.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

#[derive(Clone, Debug)]
pub struct Patterns(Gitignore);

impl Patterns {
    pub fn new<T: AsRef<str>>(patterns: &[T]) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        for pattern in patterns.iter().map(AsRef::as_ref) {
            // People write `./src` for a path from the root, which `.gitignore` spells `/src`.
            let anchored = pattern.strip_prefix("./").map(|rest| format!("/{rest}"));
            builder.add_line(None, anchored.as_deref().unwrap_or(pattern))?;
        }
        builder.build().map(Self)
    }

    /// Whether the patterns match a relative `path`, or a folder above it.
    pub fn covers(&self, path: &Path, is_folder: bool) -> bool {
        self.0.matched_path_or_any_parents(path, is_folder).is_ignore()
    }
}
