//! The containers that a project's compose file starts from ready-made images.

use regex::{Captures, Regex};
use serde_json::Value;

use super::ci::{texts, variables};
use super::{Server, shell_words};
use crate::init::files::ProjectFiles;

/// A file for the tests comes before the one for development.
const STEMS: [&str; 6] = [
    "compose.test",
    "docker-compose.test",
    "compose",
    "docker-compose",
    ".devcontainer/compose",
    ".devcontainer/docker-compose",
];
/// The value of a variable with one of these in its name is not copied from `.env`.
const SECRET_WORDS: [&str; 4] = ["PASS", "SECRET", "KEY", "TOKEN"];

pub fn read(files: &ProjectFiles, warnings: &mut Vec<String>) -> Vec<Server> {
    let mut names = STEMS.iter().flat_map(|stem| ["yaml", "yml"].map(|extension| format!("{stem}.{extension}")));
    let Some(file) = names.find(|name| files.has(name)) else { return Vec::new() };
    let Ok(document) = serde_saphyr::from_str::<Value>(&files.text(&file)) else {
        warnings.push(format!("{file} cannot be read as YAML, so its services were left aside"));
        return Vec::new();
    };
    let dotenv = files.text(".env");
    let read = |(name, service): (&String, &Value)| {
        let listed = texts(&service["environment"]);
        let listed =
            listed.iter().filter_map(|entry| entry.split_once('=')).map(|(name, value)| (name.into(), value.into()));
        let env = variables(&service["environment"]).chain(listed);
        Some(Server {
            name: name.clone(),
            image: interpolate(service["image"].as_str()?, &dotenv),
            env: env.map(|(name, value): (String, String)| (name, interpolate(&value, &dotenv))).collect(),
            command: shell_words(&service["command"]).iter().map(|word| interpolate(word, &dotenv)).collect(),
            ports: texts(&service["ports"]).iter().map(|port| interpolate(port, &dotenv)).collect(),
            source: file.clone(),
        })
    };
    let services = document["services"].as_object().into_iter().flatten();
    // The project's own programs are built, and a service with a profile starts only on request.
    services
        .filter(|(_, service)| service["build"].is_null() && service["profiles"].is_null())
        .filter_map(read)
        .collect()
}

/// Fills in `${NAME}` and `${NAME:-default}`. A variable without a known value stays as it is written.
fn interpolate(text: &str, dotenv: &str) -> String {
    let pattern = Regex::new(r"\$\{(\w+)(?::?-([^}]*)|[^}]*)\}").expect("the pattern is valid");
    let fill = |found: &Captures<'_>| {
        let name = &found[1];
        let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
        let mut lines = dotenv.lines().filter_map(|line| line.split_once('='));
        let set = lines
            .find(|(key, _)| key.trim() == name && !is_secret)
            .map(|(_, value)| value.trim().trim_matches(['"', '\'']));
        set.or(found.get(2).map(|default| default.as_str())).unwrap_or(&found[0]).to_owned()
    };
    pattern.replace_all(text, fill).into_owned()
}
