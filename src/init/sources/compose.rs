//! The containers that a project's compose file starts from ready-made images.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

use super::ci::{texts, variables};
use super::{Server, parse_yaml, shell, shell_words};
use crate::init::files::ProjectFiles;
use crate::text::shell_word;

/// A file for the tests comes before the one for development.
const STEMS: [&str; 6] = [
    "compose.test",
    "docker-compose.test",
    "compose",
    "docker-compose",
    ".devcontainer/compose",
    ".devcontainer/docker-compose",
];
/// The value of a variable with one of these in its name is not copied from a file such as `.env`.
const SECRET_WORDS: [&str; 4] = ["PASS", "SECRET", "KEY", "TOKEN"];

/// `$$`, `$NAME`, `${NAME}` or `${NAME:-default}`.
static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$\$|\$(\w+)|\$\{(\w+)(?::?-([^}]*)|[^}]*)\}").expect("the pattern is valid"));

/// Reads the first file that names an image. A file that only overrides another may name none.
pub fn read(files: &ProjectFiles, warnings: &mut Vec<String>) -> Vec<Server> {
    let names = STEMS.iter().flat_map(|stem| ["yaml", "yml"].map(|extension| format!("{stem}.{extension}")));
    for file in names.filter(|name| files.has(name)) {
        let Some(document) = parse_yaml(files, &file, warnings) else { continue };
        let services = document["services"].as_object().into_iter().flatten();
        // The project's own programs are built, and a service with a profile starts only on request.
        let servers: Vec<Server> = services
            .filter(|(_, service)| service["build"].is_null() && service["profiles"].is_null())
            .filter_map(|(name, service)| server(name, service, files, &file))
            .collect();
        if !servers.is_empty() {
            return servers;
        }
    }
    Vec::new()
}

fn server(name: &str, service: &Value, files: &ProjectFiles, file: &str) -> Option<Server> {
    let folder = file.rsplit_once('/').map_or("", |(folder, _)| folder);
    let read_env_file = |path: &str| env_file(&files.text(&shell::enter(folder, path)));
    let dotenv = read_env_file(".env");
    let fill = |text: &String| interpolate(text, &dotenv);

    let mut env: BTreeMap<String, String> =
        texts(&service["env_file"]).iter().flat_map(|path| read_env_file(path)).collect();
    env.extend(variables(&service["environment"]));
    let listed = texts(&service["environment"]);
    env.extend(
        listed.iter().filter_map(|entry| entry.split_once('=')).map(|(name, value)| (name.into(), value.into())),
    );

    let mut unsupported = Vec::new();
    if service["volumes"].to_string().contains("initdb.d") {
        unsupported.push("its scripts in initdb.d");
    }
    if !service["entrypoint"].is_null() {
        unsupported.push("its entrypoint");
    }
    Some(Server {
        name: name.to_owned(),
        image: interpolate(service["image"].as_str()?, &dotenv),
        env: env.iter().map(|(name, value)| (name.clone(), fill(value))).collect(),
        command: shell_words(&service["command"]).iter().map(fill).collect(),
        ports: texts(&service["ports"]).iter().map(fill).collect(),
        health_check: health_check(&service["healthcheck"]["test"]).as_ref().map(fill),
        unsupported,
        source: file.to_owned(),
    })
}

fn health_check(test: &Value) -> Option<String> {
    match texts(test).as_slice() {
        [form, words @ ..] if form == "CMD" => {
            Some(words.iter().map(|word| shell_word(word)).collect::<Vec<_>>().join(" "))
        }
        [form, script] if form == "CMD-SHELL" => Some(script.clone()),
        [script] if script != "NONE" => Some(script.clone()),
        _ => None,
    }
}

/// The variables of a file such as `.env`, without its secrets.
fn env_file(text: &str) -> BTreeMap<String, String> {
    let read = |line: &str| {
        let assignment = shlex::split(line.trim().trim_start_matches("export "))?.join(" ");
        let (name, value) = assignment.split_once('=')?;
        let is_secret = SECRET_WORDS.iter().any(|word| name.contains(word));
        (!is_secret).then(|| (name.trim().to_owned(), value.trim().to_owned()))
    };
    text.lines().filter_map(read).collect()
}

/// A variable without a known value stays as it is written.
fn interpolate(text: &str, dotenv: &BTreeMap<String, String>) -> String {
    let fill = |found: &Captures<'_>| {
        let set = found.get(1).or(found.get(2)).and_then(|name| dotenv.get(name.as_str()));
        set.map(String::as_str).or(found.get(3).map(|default| default.as_str())).unwrap_or(&found[0]).to_owned()
    };
    VARIABLE.replace_all(text, fill).into_owned()
}
