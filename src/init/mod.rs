//! Prepares a repository: a first config, a pre-commit hook, and skills for the agent CLIs.

pub mod assist;
mod config_text;
mod dockerfile;
mod files;
pub mod hook;
mod ralphi;
mod recipe;
pub mod skills;
mod sources;
mod stacks;

use std::fs;

use anyhow::Result;
use files::ProjectFiles;
use recipe::Sourced;

use crate::config::Tool;
use crate::git::Repo;
use crate::layout::Layout;

/// The settings that the flags of `ralphd init` ask for.
#[derive(Clone, Copy, Default)]
pub struct InitOptions {
    pub tool: Option<Tool>,
    pub no_docker: bool,
}

/// A config for this repository, and what its owner should know about it.
pub struct Proposal {
    pub text: String,
    /// It is `None` if the default image will do, or if the project has a Dockerfile already.
    pub dockerfile: Option<String>,
    /// What the config was made from, such as `npm`.
    pub sources: Vec<&'static str>,
    pub warnings: Vec<String>,
}

pub fn propose(repo: &Repo, mut options: InitOptions) -> Result<Proposal> {
    let layout = Layout::new(repo.root());
    let script = fs::read_to_string(layout.ralph().join("ralph.sh")).unwrap_or_default();
    if script.contains("plugins/e2e-test") {
        let text = config_text::with_options(include_str!("../../config/examples/opentabs.toml"), options)?;
        return Ok(Proposal { text, dockerfile: None, sources: vec!["opentabs' ralph.sh"], warnings: Vec::new() });
    }

    let files = ProjectFiles::list(repo)?;
    let mut recipe = stacks::detect(&files);
    let mut loop_settings = Vec::new();
    if let Some(import) = ralphi::import(repo.root())? {
        recipe.add_stack(ralphi::FILE);
        if !import.commands.is_empty() {
            recipe.fast = import.commands.into_iter().map(|command| Sourced::new(command, ralphi::FILE)).collect();
            recipe.full.clear();
        }
        options.tool = options.tool.or(import.tool);
        recipe.warnings.extend(import.warnings);
        loop_settings = import.settings;
    }
    if options.no_docker && !recipe.services.is_empty() {
        let names = crate::text::some_of(&recipe.services.keys().collect::<Vec<_>>(), 5);
        recipe.warnings.push(format!("the host runtime starts no services, so start these yourself: {names}"));
    }
    let mut warnings = std::mem::take(&mut recipe.warnings);
    let uses_default_image = !options.no_docker && !layout.dockerfile().exists();
    let dockerfile = if uses_default_image { dockerfile::render(&recipe.image) } else { None };
    let uncommitted = files.consulted_but_untracked();
    if !uncommitted.is_empty() {
        warnings.push(format!("agents and checks see only committed files, so commit {}", uncommitted.join(", ")));
    }
    if recipe.fast.is_empty() && recipe.full.is_empty() {
        warnings.push("found no tests or linters; until you fill in [checks], work lands unchecked".to_owned());
    }
    Ok(Proposal {
        text: config_text::render(&recipe, &loop_settings, options),
        dockerfile,
        sources: recipe.stacks,
        warnings,
    })
}
