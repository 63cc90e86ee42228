//! Finds packages that a check on the host can use although they are not in its slot.
//!
//! A slot lies inside the user's checkout, and its commands have the user's environment. So a check can pass with a
//! package that the project does not declare.

use std::fs;
use std::path::Path;

use crate::agent::Host;
use crate::layout::Layout;
use crate::text::some_of;

/// The variables that list folders in which programs or packages are looked for.
const SEARCH_PATHS: [&str; 8] =
    ["VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH", "GEM_HOME", "RUBYLIB", "CLASSPATH", "PATH"];

/// Describes each such source, for the slot whose worktree is `slot`.
pub fn find(layout: &Layout, slot: &Path, host: &Host) -> Vec<String> {
    let mut found = Vec::new();
    // Node looks for a package in every folder above the file that asks for it.
    for folder in slot.ancestors().skip(1).map(|folder| folder.join("node_modules")) {
        let mut extra = node_packages(&folder);
        extra.retain(|name| !slot.join("node_modules").join(name).exists());
        if !extra.is_empty() {
            found.push(format!("packages in your own {} ({})", layout.show(&folder), some_of(&extra, 3)));
        }
    }
    for (name, value) in host.matching(&SEARCH_PATHS) {
        if let Some(folder) = std::env::split_paths(value).find(|folder| folder.starts_with(layout.root())) {
            found.push(format!("{} through ${name}", folder.display()));
        }
    }
    found
}

/// The names of the packages in a `node_modules` folder, sorted.
fn node_packages(folder: &Path) -> Vec<String> {
    let mut packages = Vec::new();
    for name in visible_names(folder) {
        if name.starts_with('@') {
            packages.extend(visible_names(&folder.join(&name)).map(|package| format!("{name}/{package}")));
        } else {
            packages.push(name);
        }
    }
    packages.sort();
    packages
}

fn visible_names(folder: &Path) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name().to_string_lossy().into_owned()).filter(|name| !name.starts_with('.'))
}
