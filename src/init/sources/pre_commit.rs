//! The linters that `.pre-commit-config.yaml` pins. pre-commit itself is no check, because its hooks fix files.

use serde_json::Value;

use super::Sources;
use crate::init::files::{Folder, ProjectFiles};

pub const FILE: &str = ".pre-commit-config.yaml";

/// Each hook's id, its package on PyPI, and the arguments with which it only reports.
const HOOKS: [(&str, &str, &str); 4] = [
    ("ruff", "ruff", "check --no-fix ."),
    ("ruff-check", "ruff", "check --no-fix ."),
    ("ruff-format", "ruff", "format --check ."),
    ("black", "black", "--check ."),
];
/// With these arguments a hook still looks for the same problems.
const HARMLESS_ARGUMENTS: [&str; 5] = ["--fix", "--show-fixes", "--exit-non-zero-on-fix", "--unsafe-fixes", "--quiet"];

pub struct Linter {
    pub package: &'static str,
    pub arguments: &'static str,
    /// `None` if the version is unknown, or if the hook runs on chosen files or with settings of its own.
    pub exact_version: Option<String>,
}

/// Whether the hooks hold for every commit. If CI does not run them, some files may never have passed them.
pub fn is_enforced(root: Folder<'_>, sources: &Sources) -> bool {
    let uses_own_service = root.text(FILE).lines().any(|line| line == "ci:");
    let mut runs = [["pre-commit", "run"], ["prek", "run"]].into_iter();
    !sources.has_ci || uses_own_service || runs.any(|command| sources.find(root, &command).next().is_some())
}

pub fn linters(files: &ProjectFiles) -> Vec<Linter> {
    let text = files.text(FILE);
    let config: Value = serde_saphyr::from_str(&text).unwrap_or_default();
    let mut linters = Vec::new();
    for repo in config["repos"].as_array().into_iter().flatten() {
        for hook in repo["hooks"].as_array().into_iter().flatten() {
            let Some((_, package, arguments)) = HOOKS.iter().find(|(id, ..)| hook["id"] == *id) else { continue };
            let picks_files = [&config, hook].iter().any(|at| !at["files"].is_null() || !at["exclude"].is_null());
            let mut own_arguments = hook["args"].as_array().into_iter().flatten().filter_map(Value::as_str);
            let is_plain = !picks_files && own_arguments.all(|argument| HARMLESS_ARGUMENTS.contains(&argument));
            let exact_version = if is_plain { repo["rev"].as_str().and_then(|rev| version(&text, rev)) } else { None };
            linters.push(Linter { package, arguments, exact_version });
        }
    }
    linters
}

/// A `rev` is a tag, or a commit with the tag in a comment: `rev: 0a1b… # frozen: v0.6.9`.
fn version(text: &str, rev: &str) -> Option<String> {
    let line = text.lines().find(|line| line.contains(rev))?;
    let tag = line.split_once("frozen:").map_or(rev, |(_, tag)| tag).trim().trim_start_matches('v');
    let is_version = tag.contains('.') && tag.chars().all(|c| c.is_ascii_digit() || c == '.');
    is_version.then(|| tag.to_owned())
}
