//! Finds the tools that would scan the slots' worktrees too when the user runs them in their checkout.

use std::fs;
use std::path::Path;

use super::Findings;
use crate::layout::FOLDER;

/// A tool that enters dot folders, and does not read `.git/info/exclude`.
struct Linter {
    name: &'static str,
    /// How the names of its config files start.
    config_prefixes: &'static [&'static str],
    /// Other files in which `.ralph` can be excluded.
    ignore_files: &'static [&'static str],
    fix: &'static str,
}

const LINTERS: [Linter; 7] = [
    Linter {
        name: "eslint",
        config_prefixes: &["eslint.config."],
        ignore_files: &[],
        fix: "add { ignores: [\".ralph/**\"] } to its config",
    },
    Linter {
        name: "prettier",
        config_prefixes: &[".prettierrc", "prettier.config."],
        ignore_files: &[".prettierignore", ".gitignore"],
        fix: "add the line .ralph/ to .prettierignore",
    },
    Linter {
        name: "knip",
        config_prefixes: &["knip.", ".knip."],
        ignore_files: &[".gitignore"],
        fix: "add \".ralph/**\" to `ignore` in its config",
    },
    Linter {
        name: "jest",
        config_prefixes: &["jest.config."],
        ignore_files: &["package.json"],
        fix: "add \"<rootDir>/.ralph/\" to `modulePathIgnorePatterns` in its config",
    },
    Linter {
        name: "vitest",
        config_prefixes: &["vitest.config."],
        ignore_files: &[],
        fix: "add \".ralph/**\" to `test.exclude` in its config",
    },
    Linter {
        name: "biome",
        config_prefixes: &["biome.json"],
        ignore_files: &[".gitignore"],
        fix: "add \"!.ralph\" to `files.includes` in its config",
    },
    Linter {
        name: "flake8",
        config_prefixes: &[".flake8"],
        ignore_files: &[],
        fix: "add `extend-exclude = .ralph` to .flake8",
    },
];

pub(super) fn examine(root: &Path, findings: &mut Findings) {
    let items = fs::read_dir(root).into_iter().flatten().flatten();
    let names: Vec<String> = items.map(|item| item.file_name().to_string_lossy().into_owned()).collect();
    let mentions_ralph = |file: &str| fs::read_to_string(root.join(file)).is_ok_and(|text| text.contains(FOLDER));
    let mut has_warned = false;
    for Linter { name, config_prefixes, ignore_files, fix } in LINTERS {
        let is_config = |file: &&str| config_prefixes.iter().any(|prefix| file.starts_with(prefix));
        let configs: Vec<&str> = names.iter().map(String::as_str).filter(is_config).collect();
        let Some(config) = configs.first() else { continue };
        if !configs.iter().chain(ignore_files).any(|file| mentions_ralph(file)) {
            let text = format!("{name} ({config}) may scan .ralph/worktrees when you run it in your checkout");
            findings.warning("linters", &text, fix);
            has_warned = true;
        }
    }
    if !has_warned {
        findings.ok("linters", "no known linter scans .ralph/worktrees");
    }
}
