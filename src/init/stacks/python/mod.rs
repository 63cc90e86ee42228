//! Python projects, with pip, uv or Poetry. Each gets a virtual environment in `.venv`.

mod checks;
mod install;

use toml::{Table, Value};

use crate::init::files::Folder;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::Sources;
use crate::init::sources::versions::{self, Toolchain, lookup};
use install::Requirements;

pub const MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.py", "requirements.txt", "requirements-dev.txt"];

const PYTHON: Toolchain = Toolchain { names: &["python"], files: &[".python-version"] };
/// The version in the default image.
const DEFAULT_PYTHON: &str = "3.11";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Manager {
    Pip,
    Uv,
    Poetry,
}

struct PythonProject<'a> {
    folder: Folder<'a>,
    pyproject: Table,
    manager: Manager,
}

pub fn has_tests(folder: Folder<'_>) -> bool {
    folder.names().any(checks::is_test)
}

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let pyproject = folder.text("pyproject.toml").parse::<Table>().unwrap_or_else(|error| {
        let file = folder.join("pyproject.toml");
        recipe.warnings.push(format!("{file} cannot be read ({}), so it was ignored", error.message()));
        Table::new()
    });
    let has_tool = |name: &str| lookup(&pyproject, &["tool", name]).is_some();
    let manager = if folder.has("uv.lock") || has_tool("uv") {
        Manager::Uv
    } else if folder.has("poetry.lock") || has_tool("poetry") {
        Manager::Poetry
    } else {
        Manager::Pip
    };
    let project = PythonProject { folder, pyproject, manager };

    let mut requirements = Requirements::default();
    let mut checks = project.linters(sources, &mut requirements, recipe);
    checks.extend(project.tests(sources, &mut requirements, recipe));
    // Without a check, the files are for a helper such as a documentation generator.
    if checks.is_empty() {
        return;
    }
    if manager == Manager::Pip {
        requirements.limit_to_tested(sources, &project);
    }
    let python = match project.install_command(&requirements, sources) {
        Some(command) => {
            project.add_setup(&command, &requirements, recipe);
            // Tests may start the project's own programs, which are on PATH only in an active environment.
            if project.has_programs() { ". .venv/bin/activate && python" } else { ".venv/bin/python" }
        }
        None => "python3",
    };
    for check in checks {
        recipe.add_fast(folder, &format!("{python} -m {}", check.value), &check.source);
    }
    project.add_tools(sources, recipe);
}

impl PythonProject<'_> {
    fn setting(&self, keys: &[&str]) -> Option<&Value> {
        lookup(&self.pyproject, keys)
    }

    fn manifest(&self) -> String {
        self.folder.join(self.folder.find(&MANIFESTS).unwrap_or("the test files"))
    }

    fn has_programs(&self) -> bool {
        self.setting(&["project", "scripts"]).or(self.setting(&["tool", "poetry", "scripts"])).is_some()
            || ["setup.py", "setup.cfg"].iter().any(|name| self.folder.text(name).contains("console_scripts"))
    }

    fn add_setup(&self, command: &str, requirements: &Requirements, recipe: &mut Recipe) {
        let inputs = ["pyproject.toml", "setup.py", "setup.cfg", "uv.lock", "poetry.lock", "*requirements*"];
        let source = requirements.source.clone().unwrap_or_else(|| self.manifest());
        recipe.add_setup(self.folder, command, &source, &inputs);
        recipe.keep_in(self.folder, ".venv");
        recipe.keep_everywhere("*.egg-info");
    }

    fn add_tools(&self, sources: &Sources, recipe: &mut Recipe) {
        let (name, cache) = match self.manager {
            Manager::Pip => ("pip", "~/.cache/pip"),
            Manager::Uv => ("uv", "~/.cache/uv"),
            Manager::Poetry => ("poetry", "~/.cache/pypoetry"),
        };
        recipe.add_stack(name);
        recipe.add_cache(cache);
        if self.manager != Manager::Pip {
            recipe.image.add_pypi(name, &self.manifest());
        }
        if let Some(version) = self.version(sources).filter(|version| version.value != DEFAULT_PYTHON) {
            recipe.image.add_conda("python", Some(version), &self.manifest());
        }
    }

    /// The pinned version. Without one, it is the supported version that is nearest to the image's.
    fn version(&self, sources: &Sources) -> Option<Sourced> {
        if let Some(pinned) = PYTHON.pinned(self.folder) {
            // uv insists on the patch release too.
            return Some(if self.manager == Manager::Uv { pinned } else { versions::cut(pinned, 2) });
        }
        let declared = self.setting(&["project", "requires-python"]).or(self.setting(&[
            "tool",
            "poetry",
            "dependencies",
            "python",
        ]));
        let lower_bound =
            declared.and_then(Value::as_str).and_then(|range| range.split(',').find(|part| !part.contains(['<', '!'])));
        let minimum = lower_bound
            .and_then(versions::number)
            .map(|version| versions::cut(Sourced::new(version, self.manifest()), 2));
        let is_newer = |version: &Sourced| versions::parts(&version.value) > versions::parts(DEFAULT_PYTHON);
        let mut tested: Vec<Sourced> =
            PYTHON.tested(sources).into_iter().map(|version| versions::cut(version, 2)).collect();
        // CI may run the tests with one version only, or with none that is as new as the image's.
        tested.retain(|version| version.value.starts_with("3."));
        let only_older =
            tested.last().filter(|newest| versions::parts(&newest.value) < versions::parts(DEFAULT_PYTHON));
        match minimum {
            Some(minimum) if is_newer(&minimum) => Some(minimum),
            Some(_) => only_older.cloned(),
            None => only_older.or(tested.first().filter(|oldest| is_newer(oldest))).cloned(),
        }
    }
}
