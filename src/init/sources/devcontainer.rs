//! What `devcontainer.json` says about the project's tools. Its mounts, its arguments for Docker and its commands for
//! the user's own machine are never used.

use serde_json::Value;

use crate::init::files::{Folder, ProjectFiles};
use crate::init::recipe::Sourced;

pub struct Devcontainer {
    pub file: &'static str,
    settings: Value,
}

impl Devcontainer {
    pub fn read(files: &ProjectFiles) -> Option<Self> {
        let file = Folder { files, path: "" }.find(&[".devcontainer/devcontainer.json", ".devcontainer.json"])?;
        let settings = jsonc_parser::parse_to_serde_value(&files.text(file), &Default::default()).ok()?;
        Some(Self { file, settings })
    }

    pub fn image(&self) -> Option<Sourced> {
        Some(Sourced::new(self.settings["image"].as_str()?, self.file))
    }

    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let table = self.settings["containerEnv"].as_object().into_iter().flatten();
        table.filter_map(|(name, value)| Some((name.as_str(), value.as_str()?)))
    }

    /// The version of a feature such as `ghcr.io/devcontainers/features/go:1`.
    pub fn version(&self, tool: &str) -> Option<&str> {
        let mut features = self.settings["features"].as_object().into_iter().flatten();
        features.find(|(id, _)| id.contains(&format!("/{tool}:")))?.1["version"].as_str()
    }
}
