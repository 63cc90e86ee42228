//! Which of the user's files a job takes to its branch: specs and plans, never code or secrets.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::SPECS;
use crate::files;
use crate::git::Repo;
use crate::layout::FOLDER;
use crate::prd::Prd;
use crate::sandbox::is_hidden_from_agents;

const PROSE: [&str; 7] = ["md", "markdown", "mdx", "txt", "rst", "adoc", "org"];
/// Below `specs/`, these count too: an API's description, a mock-up.
const IN_SPECS: [&str; 10] = ["json", "yaml", "yml", "csv", "feature", "svg", "png", "jpg", "jpeg", "pdf"];

fn ends_in(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|end| extensions.iter().any(|known| end.eq_ignore_ascii_case(known)))
}

/// The files and folders that `task` names, from `here` or from `root`. Those below `root` are relative to it;
/// of the others, only documents are listed.
pub fn named_in(task: &str, root: &Path, here: &Path) -> Vec<PathBuf> {
    let quoted = ['"', '\'', '`'].into_iter().flat_map(|quote| task.split(quote).skip(1).step_by(2));
    let words = task.split(|c: char| c.is_whitespace() || "\"'`,;()[]<>".contains(c));
    let mut found = Vec::new();
    for word in words.chain(quoted).chain(task.lines()) {
        let word = word.trim().trim_start_matches('@').trim_end_matches(['.', ':', '!', '?']);
        let word = word.split_once(['*', '#']).map_or(word, |(path, _)| path);
        let place = [here, root].into_iter().find_map(|from| from.join(word).canonicalize().ok());
        // A plain word such as "docs" is prose, even where a folder has that name.
        let place = place.filter(|place| place.is_file() || word.contains('/') || word == SPECS);
        let relative = place.and_then(|place| match place.strip_prefix(root) {
            Ok(relative) => Some(relative.to_owned()),
            Err(_) => ends_in(&place, &PROSE).then_some(place),
        });
        found.extend(relative.filter(|path| path.file_name().is_some() && path.to_str().is_some()));
    }
    found.sort();
    found.dedup();
    found
}

/// The documents at or below `named` that git does not ignore.
pub fn documents(repo: &Repo, named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut paths = repo.files_in_checkout(named)?;
    paths.retain(|path| is_document(repo.root(), path));
    Ok(paths)
}

fn is_document(root: &Path, path: &Path) -> bool {
    let is_plain =
        files::is_plain_below(root, path) && root.join(path).symlink_metadata().is_ok_and(|meta| meta.is_file());
    let is_prose = ends_in(path, &PROSE) || path.starts_with(SPECS) && ends_in(path, &IN_SPECS);
    let is_build_input = path.file_name().is_some_and(|name| {
        let name = name.to_string_lossy();
        name == "CMakeLists.txt" || name.starts_with("requirements") && name.ends_with(".txt")
    });
    let is_ours_or_secret = path.starts_with(FOLDER) || is_hidden_from_agents(path);
    is_plain && !is_ours_or_secret && !is_build_input && (is_prose || Prd::read(&root.join(path)).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_found_as_people_write_them() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        for path in ["docs/a.md", "docs/my plan.md", "specs/s.md", "sub/b.md", "c.md"] {
            files::write_atomically(&root.join(path), b"").unwrap();
        }
        let task =
            "Follow ./docs/a.md, \"docs/my plan.md\" and @b.md (see specs/*.md). Mend docs. Not ../.. or / but c.md.";
        let expected = ["c.md", "docs/a.md", "docs/my plan.md", "specs", "sub/b.md"].map(PathBuf::from);
        assert_eq!(named_in(task, &root, &root.join("sub")), expected);
    }
}
