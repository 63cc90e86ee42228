//! Detects a repository's build tools, and the setup commands and checks that go with them.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use anyhow::Result;

use super::{node, python};
use crate::git::{self, Repo};
use crate::text;

/// The repository's files that git does not ignore.
pub struct ProjectFiles {
    root: PathBuf,
    tracked: BTreeSet<String>,
    untracked: BTreeSet<String>,
    /// Every name that detection has asked about.
    consulted: RefCell<BTreeSet<String>>,
}

impl ProjectFiles {
    pub fn list(repo: &Repo) -> Result<Self> {
        let names = |paths: Vec<PathBuf>| paths.iter().map(|path| path.to_string_lossy().into_owned()).collect();
        Ok(Self {
            root: repo.root().to_owned(),
            tracked: names(git::tracked_files(repo)?),
            untracked: names(git::untracked_files(repo)?),
            consulted: RefCell::default(),
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.consulted.borrow_mut().insert(name.to_owned());
        self.tracked.contains(name) || self.untracked.contains(name)
    }

    pub fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    /// The file's text. It is empty if the file is missing or cannot be read.
    pub fn text(&self, name: &str) -> String {
        if !self.has(name) {
            return String::new();
        }
        let bytes = fs::read(self.root.join(name)).unwrap_or_default();
        text::decode(&bytes).text.into_owned()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tracked.iter().chain(&self.untracked).map(String::as_str)
    }

    /// The files that detection relied on, and that agents would not see.
    pub fn consulted_but_untracked(&self) -> Vec<String> {
        self.consulted.borrow().intersection(&self.untracked).cloned().collect()
    }
}

/// A program that the default image does not hold.
pub struct MissingTool {
    pub name: &'static str,
    /// The Dockerfile instructions that install it.
    pub dockerfile: &'static str,
}

pub struct SetupStep {
    pub command: String,
    /// The command runs again when one of these files changes.
    pub inputs: Vec<&'static str>,
}

/// The settings that detection found.
#[derive(Default)]
pub struct Recipe {
    pub sources: Vec<&'static str>,
    pub setup: Vec<SetupStep>,
    pub keep: Vec<&'static str>,
    pub caches: Vec<&'static str>,
    pub fast: Vec<String>,
    pub full: Vec<String>,
    pub missing_tools: Vec<MissingTool>,
    pub warnings: Vec<String>,
}

pub fn detect(files: &ProjectFiles) -> Recipe {
    let mut recipe = Recipe::default();
    for detect_stack in [node::detect, detect_cargo, python::detect, detect_go, detect_make] {
        detect_stack(files, &mut recipe);
    }
    recipe
}

fn detect_cargo(files: &ProjectFiles, recipe: &mut Recipe) {
    if !files.has("Cargo.toml") {
        return;
    }
    recipe.sources.push("cargo");
    let manifest = files.text("Cargo.toml");
    let locked = if files.has("Cargo.lock") { " --locked" } else { "" };
    recipe.setup.push(SetupStep { command: format!("cargo fetch{locked}"), inputs: vec!["Cargo.toml", "Cargo.lock"] });
    recipe.keep.push("/target");
    recipe.caches.push("~/.cargo");
    // rustfmt and clippy are added only if the project configures them. A check that fails from the start
    // would stop all work.
    if files.has_any(&["rustfmt.toml", ".rustfmt.toml"]) {
        recipe.fast.push("cargo fmt --all --check".to_owned());
    }
    if files.has_any(&["clippy.toml", ".clippy.toml"]) || manifest.contains("lints.clippy") {
        recipe.fast.push(format!("cargo clippy --workspace --all-targets{locked}"));
    }
    recipe.fast.push(format!("cargo test --workspace{locked}"));
    recipe.missing_tools.push(MissingTool {
        name: "cargo",
        dockerfile: "ENV RUSTUP_HOME=/opt/rustup PATH=/opt/cargo/bin:$PATH\n\
            RUN curl -fsS https://sh.rustup.rs | CARGO_HOME=/opt/cargo sh -s -- -y --no-modify-path \
            && chmod -R a+rwX /opt/rustup",
    });
}

fn detect_go(files: &ProjectFiles, recipe: &mut Recipe) {
    if !files.has("go.mod") {
        return;
    }
    recipe.sources.push("go");
    recipe.setup.push(SetupStep { command: "go mod download".to_owned(), inputs: vec!["go.mod", "go.sum"] });
    recipe.caches.extend(["~/go", "~/.cache/go-build"]);
    recipe.fast.extend(["go vet ./...", "go test ./..."].map(String::from));
    recipe.missing_tools.push(MissingTool {
        name: "go",
        dockerfile: "COPY --from=docker.io/library/golang:1-bookworm /usr/local/go /usr/local/go\n\
            ENV PATH=/usr/local/go/bin:$PATH",
    });
}

/// A Makefile is used only if no other stack gave a check, because it usually wraps the same commands.
fn detect_make(files: &ProjectFiles, recipe: &mut Recipe) {
    let Some(name) = ["GNUmakefile", "makefile", "Makefile"].into_iter().find(|name| files.has(name)) else { return };
    if !recipe.fast.is_empty() {
        return;
    }
    recipe.sources.push("make");
    let makefile = files.text(name);
    let targets = make_targets(&makefile);
    for choices in [&["build", "all"][..], &["lint"], &["test", "tests", "check"]] {
        if let Some(target) = choices.iter().find(|target| targets.contains(target)) {
            recipe.fast.push(format!("make {target}"));
        }
    }
}

fn make_targets(makefile: &str) -> Vec<&str> {
    let mut targets = Vec::new();
    for line in makefile.lines().filter(|line| !line.starts_with(['\t', '#'])) {
        let Some((names, rest)) = line.split_once(':') else { continue };
        let is_assignment = names.contains('=') || rest.trim_start_matches(':').starts_with('=');
        if !is_assignment {
            targets.extend(names.split_whitespace());
        }
    }
    targets
}
