//! Projects with a `Cargo.toml`.

use toml::Table;

use super::{adopt_surroundings, command_line, has_flag, unpinned};
use crate::init::files::Folder;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::versions::{self, Toolchain, lookup};
use crate::init::sources::{Found, Job, Sources};

const RUST: Toolchain = Toolchain { names: &["rust"], files: &["rust-toolchain"] };
/// A test run with one of these flags is a special one.
const SPECIAL: [&str; 12] = [
    "--target",
    "-Z",
    "--no-run",
    "--doc",
    "--no-default-features",
    "--manifest-path",
    "-p",
    "--package",
    "--bench",
    "--example",
    "--test",
    "--release",
];

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let manifest = folder.join("Cargo.toml");
    recipe.add_stack("cargo");
    let version = pinned_version(folder, recipe);
    let is_pinned = version.is_some();
    recipe.image.add_conda("rust", version, &manifest);
    let locked = if folder.has("Cargo.lock") { " --locked" } else { "" };
    recipe.add_setup(folder, &format!("cargo fetch{locked}"), &manifest, &["Cargo.toml", "Cargo.lock"]);
    recipe.keep_in(folder, "target");
    recipe.add_cache("~/.cargo");

    let format_config = if sources.has_ci { None } else { folder.find(&["rustfmt.toml", ".rustfmt.toml"]) };
    let format_step = sources.find(folder, &["cargo", "fmt"]).find(|found| !uses_nightly(found.job));
    if let Some(source) = format_step.map(|found| found.step.source.as_str()).or(format_config) {
        recipe.add_fast(folder, "cargo fmt --all --check", source);
    }
    if let Some(found) = sources.find(folder, &["cargo", "clippy"]).find(|found| !has_flag(found.args, &["--fix"])) {
        let command = command_line("cargo clippy", found.args);
        if is_pinned {
            recipe.add_fast(folder, &command, &found.step.source);
        } else {
            recipe.add_optional(folder, &command, &unpinned(&found.step.source));
        }
    }

    // Where a job also runs on nightly, its features may need that.
    let is_usual = |found: &Found<'_>| {
        let may_need_nightly = uses_nightly(found.job) && has_flag(found.args, &["--all-features", "--features"]);
        !has_flag(found.args, &SPECIAL) && !may_need_nightly
    };
    match sources.find(folder, &["cargo", "test"]).find(is_usual) {
        Some(found) => {
            recipe.add_fast(folder, &command_line("cargo test", found.args), &found.step.source);
            adopt_surroundings(&found, recipe);
        }
        None => recipe.add_fast(folder, &format!("cargo test --workspace{locked}"), &manifest),
    }
}

fn uses_nightly(job: &Job) -> bool {
    job.versions.iter().any(|(_, version)| version.contains("nightly"))
}

/// CI's versions are not used, because they are the oldest that the library supports, and tests often need more.
fn pinned_version(folder: Folder<'_>, recipe: &mut Recipe) -> Option<Sourced> {
    let file = "rust-toolchain.toml";
    let table: Table = folder.text(file).parse().unwrap_or_default();
    let Some(channel) = lookup(&table, &["toolchain", "channel"]).and_then(toml::Value::as_str) else {
        return RUST.pinned(folder).map(|version| versions::cut(version, 2));
    };
    if channel.starts_with("nightly") || channel.starts_with("beta") {
        recipe.warnings.push(format!(
            "{file} asks for {channel}, and conda-forge has only stable Rust; install it in .ralph/Dockerfile"
        ));
    }
    Some(versions::cut(Sourced::new(versions::number(channel)?, folder.join(file)), 2))
}
