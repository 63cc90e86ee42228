//! What the owner's checkout has and a sandbox does not. The daemon says this at its start, and so does `doctor`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::Config;
use crate::error::Problem;
use crate::git::{Oid, Repo, submodules};
use crate::prd::Prd;
use crate::{sandbox, text};

/// The files in which agent CLIs look for a project's instructions. Agents get these even if git ignores them.
const INSTRUCTION_FILES: [&str; 4] = ["AGENTS.md", "AGENTS.override.md", "CLAUDE.local.md", "CLAUDE.md"];
/// These can hold secrets and start programs, so agents get them only if they are committed.
const AGENT_SETTINGS: [&str; 5] = [".claude", ".codex", ".mcp.json", ".opencode", "opencode.json"];

/// Whether agent CLIs take instructions or settings from the file at `path`, in any folder.
pub fn is_read_by_agents(path: &Path) -> bool {
    let names = INSTRUCTION_FILES.iter().chain(&AGENT_SETTINGS).chain(&[".agents", ".pi", "opencode.jsonc"]);
    names.into_iter().any(|name| path.iter().any(|part| part.eq_ignore_ascii_case(name)))
}

/// The warnings about the project as a whole.
pub fn of_project(repo: &Repo, config: &Config, target: Oid) -> Result<Vec<Problem>> {
    let mut problems = Vec::new();
    for entry in &config.setup.copy {
        if sandbox::paths_to_copy(repo.root(), entry).is_empty() {
            let cause = format!("setup.copy lists {entry}, which does not exist");
            problems.push(Problem::new(cause, "create it, or remove it from the list"));
        }
    }
    for (key, names) in [("setup.env", &config.setup.env), ("checks.env", &config.checks.env)] {
        for name in names.iter().filter(|name| !name.ends_with('*') && std::env::var_os(name).is_none()) {
            problems
                .push(Problem::new(format!("{key} lists {name}, which is not set"), "set it before you start ralphd"));
        }
    }
    for path in missing_from(repo, target, paths(&INSTRUCTION_FILES))? {
        if !repo.ignores(&path)? {
            let cause = format!("agents do not get {}, because it is not committed", path.display());
            problems.push(Problem::new(cause, "commit it, or add it to .gitignore to share it only with agents"));
        }
    }
    for name in AGENT_SETTINGS {
        let uncommitted = missing_from(repo, target, settings_files(repo.root(), name))?;
        if !uncommitted.is_empty() {
            let cause =
                format!("agents do not get {}, because uncommitted settings may contain secrets", list(&uncommitted));
            problems.push(Problem::new(cause, "commit those that agents need"));
        }
    }
    for path in submodules::expand(repo, target)?.into_iter().flat_map(|expanded| expanded.absent) {
        let cause =
            format!("the submodule {} is not checked out here, so it is empty for agents and checks", path.display());
        problems.push(Problem::new(cause, "run `git submodule update --init --recursive`"));
    }
    problems.extend(skipped_hooks(repo)?);
    Ok(problems)
}

/// The file `name`, or the files in the folder `name`. Claude Code keeps whole checkouts in `.claude/worktrees`.
fn settings_files(root: &Path, name: &str) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(root.join(name));
    walk.standard_filters(false)
        .filter_entry(|entry| entry.file_name() != "worktrees" && entry.file_name() != "node_modules");
    let files = walk.build().flatten().filter(|entry| entry.path().is_file());
    files.filter_map(|entry| Some(entry.path().strip_prefix(root).ok()?.to_owned())).collect()
}

fn list(paths: &[PathBuf]) -> String {
    text::some_of(&paths.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(), 5)
}

fn skipped_hooks(repo: &Repo) -> Result<Option<Problem>> {
    let mut hooks = Vec::new();
    for event in ["pre-commit", "commit-msg", "pre-push"] {
        let script = fs::read_to_string(repo.hook_file(event)?).unwrap_or_default();
        // ralphd uploads LFS files itself, and that is all that the three lines of LFS's own hook do.
        let is_from_lfs = script.contains("git lfs pre-push") && script.lines().count() <= 3;
        if repo.has_hook(event)? && !runs_our_checks(&script) && !is_from_lfs {
            hooks.push(event);
        }
    }
    if hooks.is_empty() {
        return Ok(None);
    }
    Ok(Some(Problem::new(
        format!("ralphd and its agents run no git hooks, so your {} hook does not see their work", hooks.join(" or ")),
        "put the hook's commands in checks.always",
    )))
}

/// Whether a hook with this text runs `ralphd check`.
pub fn runs_our_checks(script: &str) -> bool {
    script.contains("ralphd check") || script.contains("ralphd -C . check")
}

/// A warning if `prd` names files of the checkout that are not on `target` as they are.
pub fn of_prd(repo: &Repo, prd: &Prd, target: Oid) -> Result<Option<Problem>> {
    let mut named = prd.named_paths().to_vec();
    named.retain(|path| repo.root().join(path).is_file() && !sandbox::is_hidden_from_agents(path));
    let mut uncommitted = missing_from(repo, target, named.clone())?;
    uncommitted.extend(repo.uncommitted(&named)?);
    uncommitted.sort();
    uncommitted.dedup();
    let given = instruction_files(repo, target)?;
    uncommitted.retain(|path| !given.contains(path));
    if uncommitted.is_empty() {
        return Ok(None);
    }
    Ok(Some(Problem::new(
        format!("the PRD mentions {}, but agents see only committed files", list(&uncommitted)),
        "commit what they need, and retry the PRD",
    )))
}

/// The instruction files that git ignores in the checkout, and that `commit` lacks.
pub fn instruction_files(repo: &Repo, commit: Oid) -> Result<Vec<PathBuf>> {
    let mut ignored = Vec::new();
    for path in missing_from(repo, commit, paths(&INSTRUCTION_FILES))? {
        if repo.ignores(&path)? {
            ignored.push(path);
        }
    }
    Ok(ignored)
}

fn paths(names: &[&str]) -> Vec<PathBuf> {
    names.iter().map(PathBuf::from).collect()
}

/// Those of `paths` that exist in the checkout and not in `commit`.
fn missing_from(repo: &Repo, commit: Oid, mut paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    paths.retain(|path| repo.root().join(path).exists());
    let entries = repo.entries(commit, &paths)?;
    Ok(paths.into_iter().zip(entries).filter(|(_, entry)| entry.is_none()).map(|(path, _)| path).collect())
}
