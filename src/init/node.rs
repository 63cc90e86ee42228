//! Projects with a `package.json`.

use serde_json::Value;

use super::stacks::{MissingTool, ProjectFiles, Recipe, SetupStep};

struct PackageManager {
    name: &'static str,
    lockfiles: &'static [&'static str],
    locked_install: &'static str,
    unlocked_install: &'static str,
    cache: &'static str,
    /// The Dockerfile instructions that install it, if the default image lacks it.
    dockerfile: Option<&'static str>,
}

const NPM: PackageManager = PackageManager {
    name: "npm",
    lockfiles: &["package-lock.json", "npm-shrinkwrap.json"],
    locked_install: "npm ci",
    unlocked_install: "npm install --no-package-lock",
    cache: "~/.npm",
    dockerfile: None,
};

const OTHER_MANAGERS: [PackageManager; 3] = [
    PackageManager {
        name: "pnpm",
        lockfiles: &["pnpm-lock.yaml"],
        locked_install: "pnpm install --frozen-lockfile",
        unlocked_install: "pnpm install --no-lockfile",
        cache: "~/.cache/pnpm",
        dockerfile: Some("RUN npm install --global pnpm"),
    },
    PackageManager {
        name: "bun",
        lockfiles: &["bun.lock", "bun.lockb"],
        locked_install: "bun install --frozen-lockfile",
        unlocked_install: "bun install --no-save",
        cache: "~/.bun",
        dockerfile: Some("RUN npm install --global bun"),
    },
    PackageManager {
        name: "yarn",
        lockfiles: &["yarn.lock"],
        locked_install: "yarn install --frozen-lockfile",
        unlocked_install: "yarn install",
        cache: "~/.cache/yarn",
        dockerfile: Some("RUN npm install --global --force corepack && corepack enable yarn"),
    },
];

/// In each group, the first script that exists becomes a check. The build comes first, because the others
/// may need its output.
const FAST_SCRIPTS: [&[&str]; 5] =
    [&["build"], &["typecheck", "type-check", "check-types"], &["lint"], &["format:check"], &["test", "test:unit"]];
const FULL_SCRIPTS: [&[&str]; 2] = [&["test:integration"], &["test:e2e", "e2e"]];

pub fn detect(files: &ProjectFiles, recipe: &mut Recipe) {
    if !files.has("package.json") {
        return;
    }
    let package: Value = match serde_json::from_str(&files.text("package.json")) {
        Ok(package) => package,
        Err(error) => {
            let warning = format!("package.json cannot be read ({error}), so none of its scripts became a check");
            recipe.warnings.push(warning);
            Value::Null
        }
    };
    let manager = package_manager(files, &package);
    recipe.sources.push(manager.name);
    add_setup(files, manager, recipe);
    add_checks(&package, manager, recipe);
    if !package["devDependencies"]["@playwright/test"].is_null() {
        let warning = "Playwright needs a browser, which the default image lacks: `ralphd image build --browser`";
        recipe.warnings.push(warning.to_owned());
    }
}

/// The manager that `package.json` names, or else the one whose lockfile exists, or else npm.
fn package_manager(files: &ProjectFiles, package: &Value) -> &'static PackageManager {
    let declared = package["packageManager"].as_str().and_then(|text| text.split('@').next());
    let is_used = |manager: &&PackageManager| match declared {
        Some(name) => name == manager.name,
        None => files.has_any(manager.lockfiles),
    };
    OTHER_MANAGERS.iter().find(is_used).unwrap_or(&NPM)
}

fn add_setup(files: &ProjectFiles, manager: &PackageManager, recipe: &mut Recipe) {
    let step = match manager.lockfiles.iter().find(|lockfile| files.has(lockfile)) {
        Some(lockfile) => {
            SetupStep { command: manager.locked_install.to_owned(), inputs: vec!["package.json", lockfile] }
        }
        None => SetupStep { command: manager.unlocked_install.to_owned(), inputs: vec!["package.json"] },
    };
    recipe.setup.push(step);
    recipe.keep.push("node_modules");
    if manager.name == "pnpm" {
        // In a container, pnpm puts its store in the project, because HOME is on another mount.
        recipe.keep.push("/.pnpm-store");
    }
    recipe.caches.push(manager.cache);
    if let Some(dockerfile) = manager.dockerfile {
        recipe.missing_tools.push(MissingTool { name: manager.name, dockerfile });
    }
}

fn add_checks(package: &Value, manager: &PackageManager, recipe: &mut Recipe) {
    // `npm init` writes a test script that only fails.
    let has_script =
        |name: &str| package["scripts"][name].as_str().is_some_and(|script| !script.contains("no test specified"));
    let commands = |groups: &[&[&str]]| -> Vec<String> {
        let scripts = groups.iter().filter_map(|group| group.iter().find(|name| has_script(name)));
        scripts.map(|script| format!("{} run {script}", manager.name)).collect()
    };
    let mut fast = commands(&FAST_SCRIPTS);
    if fast.is_empty() {
        fast = commands(&[&["check", "validate"]]);
    }
    recipe.fast.extend(fast);
    recipe.full.extend(commands(&FULL_SCRIPTS));
}
