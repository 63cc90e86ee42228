//! Projects with a `go.mod`.

use super::{adopt_surroundings, command_line, has_flag};
use crate::init::files::Folder;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::Sources;
use crate::init::sources::versions::{self, Toolchain};

const GO: Toolchain = Toolchain { names: &["go", "golang"], files: &[".go-version"] };

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let manifest = folder.join("go.mod");
    recipe.add_stack("go");
    recipe.image.add_conda("go-nocgo", version(folder, sources), &manifest);
    // This build of Go brings no C compiler of its own. It works with the image's.
    recipe.image.env.extend([("CC", "gcc"), ("CXX", "g++"), ("CGO_ENABLED", "1")]);
    recipe.add_setup(folder, "go mod download", &manifest, &["go.mod", "go.sum"]);
    recipe.add_cache("~/go");
    recipe.add_cache("~/.cache/go-build");

    match sources.find(folder, &["go", "vet"]).next() {
        Some(found) => recipe.add_fast(folder, "go vet ./...", &found.step.source),
        None if !sources.has_ci => recipe.add_fast(folder, "go vet ./...", &manifest),
        None => {}
    }
    let mut tests = sources.find(folder, &["go", "test"]);
    match tests.find(|found| has_flag(found.args, &["./..."]) && !has_flag(found.args, &["-bench", "-fuzz", "-run"])) {
        Some(found) => {
            recipe.add_fast(folder, &command_line("go test", found.args), &found.step.source);
            adopt_surroundings(&found, recipe);
        }
        None => recipe.add_fast(folder, "go test ./...", &manifest),
    }
}

/// The version that the project uses, unless `go.mod` needs a later one.
fn version(folder: Folder<'_>, sources: &Sources) -> Option<Sourced> {
    let text = folder.text("go.mod");
    let directive = |name: &str| versions::number(text.lines().find_map(|line| line.strip_prefix(name))?);
    let toolchain = directive("toolchain ").map(|version| Sourced::new(version, folder.join("go.mod")));
    let minimum = Sourced::new(directive("go ").unwrap_or_default(), folder.join("go.mod"));
    let used = versions::cut(toolchain.or_else(|| GO.version(folder, sources))?, 2);
    let is_too_old = versions::parts(&used.value) < versions::parts(&versions::cut(minimum.clone(), 2).value);
    Some(if is_too_old { versions::cut(minimum, 2) } else { used })
}
