//! Finds a repository's projects, and the setup, the checks and the tools that each one needs.

mod go;
mod java;
mod native;
mod node;
mod python;
mod registries;
mod ruby;
mod rust;
mod services;

use std::collections::BTreeSet;

use super::files::{Folder, ProjectFiles};
use super::recipe::{Recipe, Sourced};
use super::sources::devcontainer::Devcontainer;
use super::sources::{Found, Sources, Step};
use crate::text::shell_word;

struct Stack {
    /// A folder with one of these files is a project.
    manifests: &'static [&'static str],
    detect: fn(Folder<'_>, &Sources, &mut Recipe),
}

const STACKS: [Stack; 6] = [
    Stack { manifests: &["package.json"], detect: node::detect },
    Stack { manifests: &["Cargo.toml"], detect: rust::detect },
    Stack { manifests: &python::MANIFESTS, detect: python::detect },
    Stack { manifests: &["go.mod"], detect: go::detect },
    Stack { manifests: &["pom.xml", "build.gradle", "build.gradle.kts", "build.xml"], detect: java::detect },
    Stack { manifests: &["Gemfile", "Rakefile"], detect: ruby::detect },
];

/// A folder whose name starts with one of these holds no project of the repository's own.
const SIDE_FOLDERS: [&str; 16] = [
    ".", "_", "bench", "ci", "contrib", "demo", "doc", "example", "fixture", "fuzz", "sample", "script", "test",
    "third", "tool", "vendor",
];
/// A variable with one of these in its name is about CI itself, is a secret, or makes warnings fatal.
const SKIPPED_VARIABLES: [&str; 14] = [
    "COLOR",
    "TOKEN",
    "SECRET",
    "GITHUB",
    "HOME",
    "PATH",
    "VERSION",
    "RUSTFLAGS",
    "RUSTDOC",
    "TOX",
    "UV_",
    "PIP_",
    "COV",
    "RALPH_",
];

/// Each package manager, and the stacks whose setup does its work.
const INSTALLERS: [(&str, &[&str]); 4] = [
    ("pip", &["pip", "uv", "poetry"]),
    ("pip3", &["pip", "uv", "poetry"]),
    ("npm", &["npm", "pnpm", "yarn", "bun"]),
    ("gem", &["bundler"]),
];

pub fn detect(files: &ProjectFiles) -> Recipe {
    let mut recipe = Recipe::default();
    let sources = Sources::read(files, &mut recipe.warnings);
    let root = Folder { files, path: "" };
    for stack in &STACKS {
        if root.find(stack.manifests).is_some() {
            (stack.detect)(root, &sources, &mut recipe);
        }
    }
    // A Makefile beside another stack usually wraps the same commands.
    if recipe.fast.is_empty() {
        native::detect(root, &sources, &mut recipe);
    }
    for stack in STACKS.iter().filter(|stack| root.find(stack.manifests).is_none()) {
        for path in project_folders(files, stack.manifests) {
            (stack.detect)(Folder { files, path }, &sources, &mut recipe);
        }
    }
    // Test files alone make a Python project only if no other stack was found.
    if recipe.stacks.is_empty() && python::has_tests(root) {
        python::detect(root, &sources, &mut recipe);
    }
    warn_about_other_installs(&mut recipe);
    services::detect(files, &sources, &mut recipe);
    recipe.allowed_hosts = registries::presets(files, &recipe);
    if let Some(devcontainer) = Devcontainer::read(files) {
        recipe.own_image = devcontainer.image();
        add_variables(devcontainer.variables(), devcontainer.file, &mut recipe);
    }
    recipe
}

/// The outermost folders with one of `manifests`, one or two levels below the root.
fn project_folders<'a>(files: &'a ProjectFiles, manifests: &[&str]) -> Vec<&'a str> {
    let with_manifest =
        files.names().filter_map(|path| path.rsplit_once('/')).filter(|(_, name)| manifests.contains(name));
    let is_side = |name: &str| SIDE_FOLDERS.iter().any(|start| name.to_lowercase().starts_with(start));
    let folders: BTreeSet<&str> = with_manifest
        .map(|(folder, _)| folder)
        .filter(|folder| folder.split('/').count() <= 2 && !folder.split('/').any(is_side))
        .collect();
    let is_nested = |folder: &str| folder.split_once('/').is_some_and(|(parent, _)| folders.contains(parent));
    folders.iter().copied().filter(|folder| !is_nested(folder)).collect()
}

/// Takes the variables and the system packages of the job that runs a chosen check.
fn adopt_surroundings(found: &Found<'_>, recipe: &mut Recipe) {
    let Found { job, step, .. } = found;
    let variables = job.env.iter().chain(&step.env).map(|(name, value)| (name.as_str(), value.as_str()));
    add_variables(variables, &job.source, recipe);
    for step in &job.steps {
        if INSTALLERS.iter().any(|(program, _)| step.args_of(&[program, "install"]).is_some()) {
            recipe.ci_installs.push(step.clone());
        }
        let uses_apt = step.words.first().is_some_and(|program| program == "apt-get" || program == "apt");
        let pairs = step.words.windows(2).skip_while(|pair| pair[0] != "install");
        let packages = pairs.filter(|pair| pair[0] != "-t").map(|pair| &pair[1]);
        for package in packages.filter(|word| uses_apt && is_package_name(word)) {
            recipe.image.add_debian(package, &step.source);
        }
    }
}

/// Names what CI installs for the checks with the package manager of a stack that the project does not have.
fn warn_about_other_installs(recipe: &mut Recipe) {
    let lacks = |stacks: &[&str]| !stacks.iter().any(|stack| recipe.stacks.contains(stack));
    let is_other = |step: &&Step| {
        INSTALLERS.iter().any(|(program, stacks)| step.args_of(&[program, "install"]).is_some() && lacks(stacks))
    };
    let warn = |step: &Step| {
        format!(
            "{} also runs `{}`; if the checks need that, add it to .ralph/Dockerfile",
            step.source,
            step.words.join(" ")
        )
    };
    let warnings: BTreeSet<String> = recipe.ci_installs.iter().filter(is_other).map(warn).collect();
    recipe.warnings.extend(warnings);
}

fn is_package_name(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_lowercase())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
}

fn add_variables<'a>(variables: impl Iterator<Item = (&'a str, &'a str)>, source: &str, recipe: &mut Recipe) {
    for (name, value) in variables {
        let is_skipped = SKIPPED_VARIABLES.iter().any(|word| name.contains(word));
        // Agents must not be pointed at a real server.
        let is_remote = url::Url::parse(value)
            .is_ok_and(|url| url.host_str().is_some_and(|host| host.contains('.') && host != "127.0.0.1"));
        if crate::config::is_variable_name(name) && !is_skipped && !is_remote && !value.contains('$') {
            recipe.env.entry(name.to_owned()).or_insert_with(|| Sourced::new(value, source));
        }
    }
}

/// `program` with those of `args` that can be repeated outside CI. A flag goes with its unknown value.
fn command_line(program: &str, args: &[String]) -> String {
    let is_unknown = |word: &String| word.contains(['$', '`']);
    let mut words = vec![program.into()];
    for (index, word) in args.iter().enumerate() {
        let lacks_value = word.starts_with('-')
            && !word.contains('=')
            && args.get(index + 1).is_some_and(|next| is_unknown(next) && !next.starts_with('-'));
        if !is_unknown(word) && !lacks_value {
            // A glob or a setting such as `--cov=src` needs no quotes, and a glob must not have them.
            let is_plain =
                !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=:,*@".contains(c));
            words.push(if is_plain { word.into() } else { shell_word(word) });
        }
    }
    words.join(" ")
}

/// Whether an argument starts with one of `flags`.
fn has_flag(args: &[String], flags: &[&str]) -> bool {
    args.iter().any(|word| flags.iter().any(|flag| word.starts_with(flag)))
}

/// The reason why a linter is only suggested.
fn unpinned(source: &str) -> String {
    format!("{source} runs this without a pinned version, and a different version may find new problems")
}
