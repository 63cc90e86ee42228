//! The files that a PRD's text names.

use std::path::PathBuf;

use super::Prd;

impl Prd {
    /// The words of its description and its open stories that could be paths in the repository, sorted.
    pub fn named_paths(&self) -> &[PathBuf] {
        self.original.named_paths.get_or_init(|| {
            let stories = self.stories.iter().filter(|story| !story.passes);
            let texts = stories.flat_map(|story| {
                [&story.title, &story.description, &story.notes].into_iter().chain(&story.acceptance_criteria)
            });
            let mut named: Vec<PathBuf> =
                texts.chain([&self.description]).flat_map(|text| words_like_paths(text)).collect();
            named.sort();
            named.dedup();
            named
        })
    }
}

/// The relative paths that `text` may name, inside the repository.
fn words_like_paths(text: &str) -> impl Iterator<Item = PathBuf> {
    let words = text.split(|c: char| c.is_whitespace() || "`'\"()[]<>,;:#*@".contains(c));
    let words = words.map(|word| word.trim_end_matches(['.', '!', '?']).trim_start_matches("./"));
    let is_inside = |word: &&str| !word.starts_with('/') && !word.starts_with(".git/") && !word.contains("..");
    words.filter(|word| word.contains(['.', '/'])).filter(is_inside).map(PathBuf::from)
}
