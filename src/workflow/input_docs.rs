//! Which of the user's files a job takes to its branch: specs and plans, never code or secrets.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::SPECS;
use crate::files;
use crate::git::Repo;
use crate::layout::FOLDER;
use crate::prd::Prd;
use crate::sandbox::is_hidden_from_agents;

const PROSE_EXTENSIONS: [&str; 7] = ["md", "markdown", "mdx", "txt", "rst", "adoc", "org"];
/// Below `specs/`, these are documents too, such as an API's description or a mock-up.
const SPEC_EXTENSIONS: [&str; 10] = ["json", "yaml", "yml", "csv", "feature", "svg", "png", "jpg", "jpeg", "pdf"];

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|extension| extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

/// The files and folders that `task` names, relative to `current_dir` or to `root`. Paths below `root` are
/// returned relative to it. Of the paths outside it, only documents are returned.
pub fn named_in(task: &str, root: &Path, current_dir: &Path) -> Vec<PathBuf> {
    let quoted = ['"', '\'', '`'].into_iter().flat_map(|quote| task.split(quote).skip(1).step_by(2));
    let words = task.split(|c: char| c.is_whitespace() || "\"'`,;()[]<>".contains(c));
    let mut found = Vec::new();
    for word in words.chain(quoted).chain(task.lines()) {
        let word = word.trim().trim_start_matches('@').trim_end_matches(['.', ':', '!', '?']);
        let word = word.split_once(['*', '#']).map_or(word, |(path, _)| path);
        let Some(path) = [current_dir, root].into_iter().find_map(|from| from.join(word).canonicalize().ok()) else {
            continue;
        };
        // A plain word such as "docs" is prose, even if a folder has that name.
        if !path.is_file() && !word.contains('/') && word != SPECS {
            continue;
        }
        let path = match path.strip_prefix(root) {
            Ok(relative) => relative.to_owned(),
            Err(_) if has_extension(&path, &PROSE_EXTENSIONS) => path,
            Err(_) => continue,
        };
        if path.file_name().is_some() && path.to_str().is_some() {
            found.push(path);
        }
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
    let is_prose =
        has_extension(path, &PROSE_EXTENSIONS) || path.starts_with(SPECS) && has_extension(path, &SPEC_EXTENSIONS);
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
            "Follow ./docs/a.md, \"docs/my plan.md\" and @b.md (see specs/*.md). Fix docs. Not ../.. or / but c.md.";
        let expected = ["c.md", "docs/a.md", "docs/my plan.md", "specs", "sub/b.md"].map(PathBuf::from);
        assert_eq!(named_in(task, &root, &root.join("sub")), expected);
    }
}
