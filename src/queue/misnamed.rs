//! Files in `.ralph/` that look like a PRD or a config, but that ralphd does not read because of their name.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::name::{Entry, has_prd_extension};
use crate::error::Problem;
use crate::layout::{CONFIG_FILE, FOLDER, Layout};
use crate::text::{one_line, shell_word};

const OWN_FOLDERS: [&str; 5] = ["archive", "prompts", "runs", "state", "worktrees"];
/// The names, without their ending, of instructions and status files. Some are those of other Ralph tools.
const NOT_TASKS: [&str; 8] = ["agent", "agents", "claude", "progress", "prompt", "ralph", "readme", "status"];
/// A file in a folder counts only if its path has one of these words, since such folders often hold documents.
const TASK_WORDS: [&str; 6] = ["prd", "task", "todo", "stories", "plan", "feature"];
const NOTE_AND_BACKUP_ENDINGS: [&str; 9] =
    [".failure.txt", ".merge-conflict.txt", "~", ".tmp", ".swp", ".bak", ".part", ".orig", ".old"];

/// The paths of these files, from `.ralph/`. A folder that cannot be listed has none.
pub fn find(layout: &Layout) -> Vec<String> {
    let mut found = Vec::new();
    for (name, file_type) in list(&layout.ralph()) {
        if !file_type.is_dir() {
            let is_queued = file_type.is_file() && Entry::parse(&name).is_some();
            found.extend((!is_queued && is_misnamed(layout, &name)).then_some(name));
        } else if !OWN_FOLDERS.contains(&name.as_str()) {
            let files = list(&layout.ralph().join(&name)).into_iter().filter(|(_, file_type)| !file_type.is_dir());
            let paths = files.map(|(file, _)| format!("{name}/{file}"));
            let has_task_word = |path: &String| TASK_WORDS.iter().any(|word| path.to_lowercase().contains(word));
            found.extend(paths.filter(|path| has_prd_extension(path) && has_task_word(path)));
        }
    }
    found.sort();
    found
}

/// Why the file at `path` is not read, and what to do about it.
pub fn explain(path: &str) -> Problem {
    let file = format!("{FOLDER}/{}", one_line(path));
    if is_like_config(path) {
        return Problem::new(format!("{file} is ignored"), format!("ralphd's settings must be in {CONFIG_FILE}"));
    }
    let hint = if has_prd_extension(path) {
        format!("to queue a copy, run `ralphd add {}`, and then remove this file", shell_word(&file))
    } else {
        "rename it like prd-login.json, prd-login.yaml or prd-login.md".to_owned()
    };
    Problem::new(
        format!("{file} is not in the queue, which accepts only regular files with names like prd-login.md"),
        hint,
    )
}

fn list(folder: &Path) -> Vec<(String, fs::FileType)> {
    let items = fs::read_dir(folder).into_iter().flatten().flatten();
    let items =
        items.filter_map(|item| Some((item.file_name().to_string_lossy().into_owned(), item.file_type().ok()?)));
    items.filter(|(name, _)| !name.starts_with('.')).collect()
}

fn is_misnamed(layout: &Layout, name: &str) -> bool {
    let lower = name.to_lowercase();
    if NOTE_AND_BACKUP_ENDINGS.iter().any(|ending| lower.ends_with(ending)) || lower.starts_with("progress-") {
        return false;
    }
    if is_like_config(name) {
        // On a disk that ignores letter case, `Config.toml` is the config.
        return !is_same_file(&layout.ralph().join(name), &layout.config_file());
    }
    // An editor may have added `.txt`.
    let lower = lower.strip_suffix(".txt").filter(|rest| has_prd_extension(rest)).unwrap_or(&lower);
    let stem = lower.trim_start_matches('@').split('.').next().unwrap_or_default();
    lower.starts_with("prd") || (has_prd_extension(lower) && !NOT_TASKS.contains(&stem))
}

fn is_like_config(name: &str) -> bool {
    let lower = name.to_lowercase();
    let is_config = lower.split('.').next() == Some("config") || lower.ends_with(".toml");
    is_config && !lower.starts_with("prd") && !lower.contains("example") && !lower.ends_with(".md")
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| fs::metadata(path).ok().map(|meta| (meta.dev(), meta.ino()));
    identity(a) == identity(b)
}
