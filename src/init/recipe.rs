//! What `init` has found out about a project. Each finding keeps its source, for a comment in the written files.

use std::collections::BTreeMap;

use super::files::Folder;
use super::sources::Step;

/// A value, and the file or the reason that it comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sourced {
    pub value: String,
    pub source: String,
}

impl Sourced {
    pub fn new(value: impl Into<String>, source: impl Into<String>) -> Self {
        Self { value: value.into(), source: source.into() }
    }
}

pub struct SetupStep {
    pub command: Sourced,
    /// The command runs again when one of these files changes.
    pub inputs: Vec<String>,
}

pub struct Service {
    pub image: String,
    pub env: BTreeMap<String, String>,
    pub command: Vec<String>,
    pub ready: Option<String>,
    pub source: String,
}

/// What the image needs beyond the default one.
#[derive(Default)]
pub struct ImageNeeds {
    pub debian: Vec<Sourced>,
    /// Packages of conda-forge, such as `go-nocgo=1.22`.
    pub conda: Vec<Sourced>,
    /// Programs from PyPI.
    pub pypi: Vec<Sourced>,
    pub env: BTreeMap<&'static str, &'static str>,
}

#[derive(Default)]
pub struct Recipe {
    /// The names of the build tools, such as `npm`.
    pub stacks: Vec<&'static str>,
    pub env: BTreeMap<String, Sourced>,
    pub setup: Vec<SetupStep>,
    pub keep: Vec<String>,
    pub caches: Vec<&'static str>,
    pub fast: Vec<Sourced>,
    pub full: Vec<Sourced>,
    /// Checks of the project's that may be red before any work. The source says why they are left out.
    pub optional: Vec<Sourced>,
    pub services: BTreeMap<String, Service>,
    pub allowed_hosts: Vec<&'static str>,
    pub image: ImageNeeds,
    /// An image of the project's own.
    pub own_image: Option<Sourced>,
    /// The steps in which CI installs packages for the chosen checks.
    pub ci_installs: Vec<Step>,
    pub warnings: Vec<String>,
}

impl Recipe {
    pub fn add_stack(&mut self, name: &'static str) {
        push_new(&mut self.stacks, name);
    }

    pub fn add_setup(&mut self, folder: Folder<'_>, command: &str, source: &str, inputs: &[&str]) {
        let inputs = inputs.iter().map(ToString::to_string).collect();
        self.setup.push(SetupStep { command: Sourced::new(folder.run(command), source), inputs });
    }

    pub fn add_fast(&mut self, folder: Folder<'_>, command: &str, source: &str) {
        add_once(&mut self.fast, Sourced::new(folder.run(command), source));
    }

    pub fn add_full(&mut self, folder: Folder<'_>, command: &str, source: &str) {
        add_once(&mut self.full, Sourced::new(folder.run(command), source));
    }

    pub fn add_optional(&mut self, folder: Folder<'_>, command: &str, reason: &str) {
        add_once(&mut self.optional, Sourced::new(folder.run(command), reason));
    }

    /// Keeps the folder's `name` from one PRD to the next.
    pub fn keep_in(&mut self, folder: Folder<'_>, name: &str) {
        push_new(&mut self.keep, format!("/{}", folder.join(name)));
    }

    /// Keeps `pattern` at any depth.
    pub fn keep_everywhere(&mut self, pattern: &str) {
        push_new(&mut self.keep, pattern.to_owned());
    }

    pub fn add_cache(&mut self, path: &'static str) {
        push_new(&mut self.caches, path);
    }
}

impl ImageNeeds {
    pub fn is_empty(&self) -> bool {
        self.debian.is_empty() && self.conda.is_empty() && self.pypi.is_empty()
    }

    pub fn add_debian(&mut self, package: &str, source: &str) {
        add_once(&mut self.debian, Sourced::new(package, source));
    }

    pub fn add_pypi(&mut self, package: &str, source: &str) {
        add_once(&mut self.pypi, Sourced::new(package, source));
    }

    /// Without a version, the package is the newest one and `needed_by` is its source. The first version wins.
    pub fn add_conda(&mut self, package: &str, version: Option<Sourced>, needed_by: &str) {
        if self.conda.iter().any(|earlier| earlier.value.split('=').next() == Some(package)) {
            return;
        }
        self.conda.push(match version {
            Some(Sourced { value, source }) => Sourced::new(format!("{package}={value}"), source),
            None => Sourced::new(package, format!("{needed_by}, in the newest version because none is pinned")),
        });
    }
}

fn push_new<T: PartialEq>(list: &mut Vec<T>, item: T) {
    if !list.contains(&item) {
        list.push(item);
    }
}

fn add_once(list: &mut Vec<Sourced>, item: Sourced) {
    if list.iter().all(|earlier| earlier.value != item.value) {
        list.push(item);
    }
}
