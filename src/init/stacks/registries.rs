//! The presets of `network.allow` that a project's build tools need.

use crate::init::files::ProjectFiles;
use crate::init::recipe::Recipe;

/// Each preset, and the build tools that download from its hosts.
const PRESETS: [(&str, &[&str]); 7] = [
    ("@npm", &["npm", "pnpm", "yarn", "bun"]),
    ("@pypi", &["pip", "uv", "poetry"]),
    ("@cargo", &["cargo"]),
    ("@go", &["go"]),
    ("@maven", &["maven", "gradle"]),
    ("@rubygems", &["bundler"]),
    // Gradle's wrapper is sent there for its download.
    ("@github", &["gradle"]),
];

/// The files that can name a dependency by its repository.
const DEPENDENCY_FILES: [&str; 9] = [
    "package-lock.json",
    "pnpm-lock.yaml",
    "yarn.lock",
    "Cargo.lock",
    "uv.lock",
    "poetry.lock",
    "pyproject.toml",
    "requirements.txt",
    "CMakeLists.txt",
];
const GITHUB_DEPENDENCIES: [&str; 5] = [
    "git+https://github.com/",
    "git = \"https://github.com/",
    "codeload.github.com/",
    "GIT_REPOSITORY https://github.com/",
    "URL https://github.com/",
];

pub fn presets(files: &ProjectFiles, recipe: &Recipe) -> Vec<&'static str> {
    let mut listed = files.names().filter(|path| DEPENDENCY_FILES.contains(&path.rsplit('/').next().unwrap_or(path)));
    let needs_github = listed.any(|path| {
        let text = files.text(path);
        GITHUB_DEPENDENCIES.iter().any(|sign| text.contains(sign))
    });
    let is_needed = |(preset, tools): &(&str, &[&str])| {
        tools.iter().any(|tool| recipe.stacks.contains(tool)) || (*preset == "@github" && needs_github)
    };
    PRESETS.into_iter().filter(is_needed).map(|(preset, _)| preset).collect()
}
