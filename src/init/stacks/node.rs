//! Projects with a `package.json`.

use serde_json::Value;

use super::adopt_surroundings;
use crate::init::files::Folder;
use crate::init::recipe::{Recipe, Sourced};
use crate::init::sources::versions::{self, Toolchain};
use crate::init::sources::{Found, Sources};

const NODE: Toolchain = Toolchain { names: &["node", "nodejs"], files: &[".nvmrc", ".node-version"] };
/// The major version in the default image.
const DEFAULT_NODE: &str = "24";

struct PackageManager {
    name: &'static str,
    lockfiles: &'static [&'static str],
    locked_install: &'static str,
    unlocked_install: &'static str,
    cache: &'static str,
    /// Runs a script in each package of a workspace that has it.
    run_everywhere: &'static str,
}

const NPM: PackageManager = PackageManager {
    name: "npm",
    lockfiles: &["package-lock.json", "npm-shrinkwrap.json"],
    locked_install: "npm ci",
    unlocked_install: "npm install --no-package-lock",
    cache: "~/.npm",
    run_everywhere: "npm run --workspaces --if-present",
};

const OTHER_MANAGERS: [PackageManager; 3] = [
    PackageManager {
        name: "pnpm",
        lockfiles: &["pnpm-lock.yaml"],
        locked_install: "pnpm install --frozen-lockfile",
        unlocked_install: "pnpm install --no-lockfile",
        cache: "~/.cache/pnpm",
        run_everywhere: "pnpm --recursive --if-present run",
    },
    PackageManager {
        name: "bun",
        lockfiles: &["bun.lock", "bun.lockb"],
        locked_install: "bun install --frozen-lockfile",
        unlocked_install: "bun install --no-save",
        cache: "~/.bun",
        run_everywhere: "bun run --filter '*'",
    },
    PackageManager {
        name: "yarn",
        lockfiles: &["yarn.lock"],
        locked_install: "yarn install --frozen-lockfile",
        unlocked_install: "yarn install",
        cache: "~/.cache/yarn",
        run_everywhere: "yarn workspaces run",
    },
];

/// Each group gives one check at most. The build comes first, because the others may need its output.
const SCRIPTS: [&[&str]; 7] = [
    &["build"],
    &["typecheck", "type-check", "check-types", "test:types"],
    &["lint", "lint:check"],
    &["format:check", "check:format", "prettier:check"],
    &["test", "test:unit", "test:ci"],
    &["test:integration"],
    &["test:e2e", "e2e"],
];
const SLOW_SCRIPTS: [&str; 3] = ["test:integration", "test:e2e", "e2e"];
const BROWSER_RUNNERS: [&str; 5] = ["playwright", "cypress", "puppeteer", "wdio", "karma"];
/// A script with one of these words changes files, publishes something or never ends.
const NOT_CHECKING: [&str; 12] = [
    "--fix",
    "--write",
    "-w",
    "--apply",
    "--watch",
    "--watchAll",
    "--updateSnapshot",
    "-u",
    "--update",
    "publish",
    "deploy",
    "gh-pages",
];

struct Package<'a> {
    folder: Folder<'a>,
    json: Value,
    /// The `package.json` of each package in its workspace.
    members: Vec<Value>,
    manager: &'static PackageManager,
}

pub fn detect(folder: Folder<'_>, sources: &Sources, recipe: &mut Recipe) {
    let manifest = folder.join("package.json");
    let json: Value = serde_json::from_str(&folder.text("package.json")).unwrap_or_else(|error| {
        recipe.warnings.push(format!("{manifest} cannot be read ({error}), so none of its scripts became a check"));
        Value::Null
    });
    let is_workspace = !json["workspaces"].is_null() || folder.has("pnpm-workspace.yaml");
    let member_files = folder.names().filter(|name| is_workspace && name.ends_with("/package.json"));
    let members = member_files.filter_map(|name| serde_json::from_str(&folder.text(name)).ok()).collect();
    let package = Package { folder, manager: package_manager(folder, &json), json, members };

    let checks_before = recipe.fast.len() + recipe.full.len();
    for group in SCRIPTS {
        package.add_check(group, sources, recipe);
    }
    if recipe.fast.len() + recipe.full.len() == checks_before {
        package.add_check(&["check", "validate"], sources, recipe);
    }
    // A package.json without checks is often there only for a tool such as a formatter.
    if recipe.fast.len() + recipe.full.len() > checks_before {
        recipe.add_stack(package.manager.name);
        package.add_setup(recipe);
        package.add_tools(sources, recipe);
    }
}

/// The manager that `package.json` names, or else the one whose lockfile exists, or else npm.
fn package_manager(folder: Folder<'_>, package: &Value) -> &'static PackageManager {
    let declared = package["packageManager"].as_str().and_then(|text| text.split('@').next());
    let is_used = |manager: &&PackageManager| match declared {
        Some(name) => name == manager.name,
        None => folder.find(manager.lockfiles).is_some(),
    };
    OTHER_MANAGERS.iter().find(is_used).unwrap_or(&NPM)
}

impl Package<'_> {
    fn add_setup(&self, recipe: &mut Recipe) {
        let Self { folder, manager, .. } = *self;
        match folder.find(manager.lockfiles) {
            Some(lockfile) => {
                recipe.add_setup(folder, manager.locked_install, &folder.join(lockfile), &["package.json", lockfile])
            }
            None => recipe.add_setup(folder, manager.unlocked_install, &folder.join("package.json"), &["package.json"]),
        }
        recipe.keep_everywhere("node_modules");
        if manager.name == "pnpm" {
            // In a container, pnpm puts its store in the project, because HOME is on another mount.
            recipe.keep_everywhere("/.pnpm-store");
        }
        recipe.add_cache(manager.cache);
    }

    fn add_tools(&self, sources: &Sources, recipe: &mut Recipe) {
        let manifest = self.folder.join("package.json");
        let tested = NODE.tested(sources);
        let runs_on_default = tested.iter().any(|version| versions::cut(version.clone(), 1).value == DEFAULT_NODE);
        let version = if runs_on_default { NODE.pinned(self.folder) } else { NODE.version(self.folder, sources) };
        let major = version.map(|version| versions::cut(version, 1)).filter(|version| version.value != DEFAULT_NODE);
        if major.is_some() {
            recipe.image.add_conda("nodejs", major, &manifest);
        }
        let declared = self.json["packageManager"].as_str().and_then(versions::number);
        let is_classic_yarn = declared.as_ref().is_none_or(|version| version.starts_with("1."));
        match self.manager.name {
            "npm" => {}
            "yarn" if is_classic_yarn => {
                recipe.image.add_conda("yarn", Some(Sourced::new("1", "yarn.lock")), &manifest)
            }
            // pnpm fetches the version that package.json names by itself.
            name => recipe.image.add_conda(name, None, &manifest),
        }
    }

    /// Adds the script of `group` that CI runs, or else the first one that exists.
    fn add_check(&self, group: &[&str], sources: &Sources, recipe: &mut Recipe) {
        let folder = self.folder;
        let mut scripts: Vec<(&str, String, String)> =
            group.iter().filter_map(|name| self.script(name).map(|(command, body)| (*name, command, body))).collect();
        scripts.sort_by_key(|(name, ..)| self.run_by_ci(name, sources).is_none());
        let changes_files = |body: &str| body.split_whitespace().any(|word| NOT_CHECKING.contains(&word));
        let Some((name, command, body)) = scripts.iter().find(|(_, _, body)| !changes_files(body)) else {
            for (_, command, _) in &scripts {
                recipe.add_optional(
                    folder,
                    command,
                    "this script changes files, publishes or never exits, but a check must only report problems",
                );
            }
            return;
        };
        let found = self.run_by_ci(name, sources);
        let source = found.as_ref().map_or_else(|| folder.join("package.json"), |found| found.step.source.clone());
        let needs_browser = BROWSER_RUNNERS.iter().any(|runner| body.contains(runner));
        if needs_browser {
            recipe.warnings.push(format!(
                "`{command}` needs a browser, which the default image does not have; run `ralphd image build \
                 --browser`"
            ));
        }
        if needs_browser || SLOW_SCRIPTS.contains(name) {
            recipe.add_full(folder, command, &source);
        } else {
            recipe.add_fast(folder, command, &source);
        }
        if let Some(found) = found {
            adopt_surroundings(&found, recipe);
        }
    }

    /// The command that runs a script, and the script's text with that of the scripts that it calls.
    fn script(&self, name: &str) -> Option<(String, String)> {
        // `npm init` writes a test script that only fails.
        let body_in = |json: &Value| {
            json["scripts"][name].as_str().filter(|body| !body.contains("no test specified")).map(String::from)
        };
        let in_members: Vec<String> = self.members.iter().filter_map(body_in).collect();
        let Some(body) = body_in(&self.json) else {
            return (!in_members.is_empty())
                .then(|| (format!("{} {name}", self.manager.run_everywhere), in_members.join(" ")));
        };
        let mut bodies = self.bodies_run_by(name);
        let calls_members =
            ["--filter", "--workspace", "--recursive", "-r ", "turbo"].iter().any(|sign| body.contains(sign));
        if calls_members {
            bodies.extend(in_members.iter().map(String::as_str));
        }
        Some((format!("{} run {name}", self.manager.name), bodies.join(" ")))
    }

    /// The texts of a script, of its `pre` and `post` scripts, and of all that these call, also as `lint:*`.
    fn bodies_run_by(&self, name: &str) -> Vec<&str> {
        let mut unseen: Vec<(&String, &Value)> = self.json["scripts"].as_object().into_iter().flatten().collect();
        let mut words = vec![name];
        let mut bodies = Vec::new();
        while let Some(word) = words.pop() {
            let is_called = |script: &str| match word.strip_suffix('*') {
                Some(prefix) => !prefix.is_empty() && script.starts_with(prefix.trim_end_matches('*')),
                None => ["", "pre", "post"].iter().any(|hook| script.strip_prefix(hook) == Some(word)),
            };
            for (_, body) in unseen.extract_if(.., |(script, _)| is_called(script)) {
                let body = body.as_str().unwrap_or_default();
                words.extend(body.split_whitespace().map(|word| word.trim_matches(['"', '\''])));
                bodies.push(body);
            }
        }
        bodies
    }

    fn run_by_ci<'a>(&'a self, script: &str, sources: &'a Sources) -> Option<Found<'a>> {
        let mut calls = sources.find(self.folder, std::slice::from_ref(&self.manager.name));
        calls.find(|found| found.args.iter().find(|word| *word != "run").is_some_and(|word| word == script))
    }
}
