//! The description of a run, and the builder with which each adapter makes one.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;
use serde_json::Value;
use url::Url;

use super::{Host, ModelRoutes, WriteBack};
use crate::config::{Config, Program};
use crate::error::Problem;
use crate::text::shell_word;

/// The file in which an image with a browser lists its MCP servers, in Claude Code's format.
pub(super) const IMAGE_MCP_FILE: &str = "/etc/ralphd/mcp.json";
pub(super) const BROWSER_SERVER: &str = "chrome-devtools";

const PROXY_VARIABLES: &[&str] = &["HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy", "no_proxy"];
const MAX_SETTINGS_FILE_BYTES: u64 = 1 << 20;

pub struct Request<'a> {
    pub config: &'a Config,
    pub host: &'a Host,
    pub program: &'a Program,
    pub model: Option<&'a str>,
    /// Whether the agent runs in a container or a pod.
    pub is_isolated: bool,
    /// The most that the run may cost. Only CLIs that can enforce it are told.
    pub budget_usd: Option<f64>,
    /// An empty, private, writable folder, as the agent sees it. It is deleted after the run.
    pub state_dir: &'a Path,
    /// The worktree, as the agent sees it.
    pub work_dir: &'a Path,
}

/// How to start an agent. The prompt goes to stdin, or into an ACP session. Only `argv` may be shown, because the rest holds credentials.
pub struct Launch {
    pub argv: Vec<String>,
    pub env: Vec<(String, String)>,
    /// Variables that a host process must not inherit.
    pub without_env: Vec<String>,
    /// Files to write before the run, at paths relative to [`Request::state_dir`].
    pub files: Vec<(PathBuf, Vec<u8>)>,
    pub write_back: Option<WriteBack>,
    pub stop_signal: Signal,
    pub routes: ModelRoutes,
}

pub(super) struct LaunchBuilder<'a> {
    pub request: &'a Request<'a>,
    /// The request's host, plus the variables that the CLI's own settings add.
    pub host: Host,
    pub write_back: Option<WriteBack>,
    pub stop_signal: Signal,
    pub routes: ModelRoutes,
    argv: Vec<String>,
    env: BTreeMap<String, String>,
    files: BTreeMap<PathBuf, Vec<u8>>,
    /// Shell code that tells the CLI about the image's browser. It runs only if the image has one.
    browser_script: Option<String>,
}

impl<'a> LaunchBuilder<'a> {
    pub fn new(request: &'a Request<'a>) -> Self {
        let Program { tool, command, .. } = request.program;
        Self {
            request,
            host: request.host.clone(),
            write_back: None,
            stop_signal: Signal::SIGTERM,
            routes: ModelRoutes::new(request.config),
            argv: if command.is_empty() { vec![tool.name().into()] } else { command.clone() },
            env: BTreeMap::new(),
            files: BTreeMap::new(),
            browser_script: None,
        }
    }

    /// Whether the agent gets the user's own CLI settings.
    pub fn uses_user_config(&self) -> bool {
        self.request.config.agent.user_config
    }

    /// A PRD may ask for a tool that the config has no command for.
    pub fn require_command(&self) -> Result<(), Problem> {
        let Program { tool, command, .. } = self.request.program;
        if command.is_empty() {
            return Err(Problem::without_hint(format!(
                "the agent `{tool}` needs `tool = \"{tool}\"` and `command = [\"./program\"]` under [agent]"
            )));
        }
        Ok(())
    }

    pub fn user_args(&self) -> &'a [String] {
        &self.request.program.args
    }

    pub fn args<'w>(&mut self, words: impl IntoIterator<Item = &'w str>) {
        self.argv.extend(words.into_iter().map(String::from));
    }

    pub fn model_flag(&mut self) {
        if let Some(model) = self.request.model {
            self.args(["--model", model]);
        }
    }

    pub fn env(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    /// The value that the run gets, as far as it is set by now.
    pub fn env_value(&self, name: &str) -> Option<String> {
        self.env.get(name).cloned()
    }

    pub fn remove_env(&mut self, name: &str) {
        self.env.remove(name);
    }

    /// Sets a variable to the host's value, or to `default` if the host has none.
    pub fn env_default(&mut self, name: &str, default: &str) {
        self.env.insert(name.into(), self.host.get(name).unwrap_or(default).into());
    }

    /// Passes on the host's variables with these names. `NAME_*` matches a prefix.
    pub fn inherit_env(&mut self, patterns: &[&str]) {
        self.env.extend(self.host.matching(patterns).map(|(name, value)| (name.into(), value.into())));
    }

    /// A path in the state folder, as the agent sees it.
    pub fn state_path(&self, relative: &str) -> String {
        self.request.state_dir.join(relative).to_string_lossy().into_owned()
    }

    /// Sets a variable to a path in the state folder.
    pub fn env_path(&mut self, variable: &str, relative: &str) {
        self.env(variable, &self.state_path(relative));
    }

    /// Adds a file to the state folder.
    pub fn file(&mut self, relative: &str, bytes: impl Into<Vec<u8>>) {
        self.files.insert(relative.into(), bytes.into());
    }

    /// Adds a file to the state folder, and sets a variable to its path.
    pub fn env_file(&mut self, variable: &str, bytes: impl Into<Vec<u8>>) {
        let relative = format!("files/{}", variable.to_lowercase());
        self.file(&relative, bytes);
        self.env_path(variable, &relative);
    }

    /// Gives a container its own copy of the file that a variable of the host names.
    pub fn copy_env_file(&mut self, variable: &str) -> Result<(), Problem> {
        if self.request.is_isolated
            && let Some(path) = self.host.get(variable)
        {
            let bytes = fs::read(path).map_err(|error| {
                Problem::without_hint(format!("{variable} points to {path}, which cannot be read: {error}"))
            })?;
            self.env_file(variable, bytes);
        }
        Ok(())
    }

    /// Copies the files and folders `names` from `from` to `to` in the state folder. Missing ones are skipped.
    pub fn copy_user_files(&mut self, from: &Path, names: &[&str], to: &str) {
        for path in names.iter().map(|name| from.join(name)).filter(|path| path.exists()) {
            let walk = ignore::WalkBuilder::new(path)
                .standard_filters(false)
                .follow_links(true)
                .max_filesize(Some(MAX_SETTINGS_FILE_BYTES))
                .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != "node_modules")
                .build();
            for entry in walk.flatten().filter(|entry| entry.path().is_file()) {
                if let Ok(relative) = entry.path().strip_prefix(from)
                    && let Ok(bytes) = fs::read(entry.path())
                {
                    self.files.insert(Path::new(to).join(relative), bytes);
                }
            }
        }
    }

    /// Adds these arguments if the image has a browser.
    pub fn browser_args(&mut self, words: [&str; 2]) {
        self.browser_script = Some(format!("set -- \"$@\" {}", words.map(shell_word).join(" ")));
    }

    /// Sets a variable to a file with this content if the image has a browser.
    pub fn browser_env_file(&mut self, variable: &str, content: String) {
        self.file("browser.json", content);
        self.browser_script = Some(format!("export {variable}={}", shell_word(&self.state_path("browser.json"))));
    }

    /// Puts a file with this content in the state folder if the image has a browser.
    pub fn browser_file(&mut self, relative: &str, content: String) {
        self.file("browser.json", content);
        let [from, to] = ["browser.json", relative].map(|path| shell_word(&self.state_path(path)).into_owned());
        self.browser_script = Some(format!("cp {from} {to}"));
    }

    pub fn build(mut self) -> Launch {
        self.argv.extend_from_slice(self.user_args());
        let mut inherited: Vec<&str> = self.request.config.agent.env.iter().map(String::as_str).collect();
        // A slot's own network decides on the proxies.
        if !self.request.config.has_slot_network() {
            inherited.extend(PROXY_VARIABLES);
        }
        // A value that the adapter set wins, because it may be the path of the container's copy of a file.
        for (name, value) in self.host.matching(&inherited) {
            self.env.entry(name.into()).or_insert_with(|| value.into());
        }
        self.routes.hide_keys(&mut self.env, &mut self.files);
        if self.request.is_isolated
            && let Some(browser_script) = self.browser_script
        {
            let script = format!("if [ -f {IMAGE_MCP_FILE} ]; then {browser_script}; fi; exec \"$@\"");
            self.argv.splice(..0, ["sh".into(), "-c".into(), script, "sh".into()]);
        }
        Launch {
            argv: self.argv,
            env: self.env.into_iter().collect(),
            // With this variable, Claude Code believes that it runs inside another session, and refuses to start.
            without_env: vec!["CLAUDECODE".into()],
            files: self.files.into_iter().collect(),
            write_back: self.write_back,
            stop_signal: self.stop_signal,
            routes: self.routes,
        }
    }
}

/// The `command` and `args` of the browser's MCP server, for CLIs that cannot read [`IMAGE_MCP_FILE`].
pub(super) fn browser_server() -> Value {
    let file: Value = serde_json::from_str(include_str!("../../worker-image/mcp.json")).unwrap_or_default();
    file["mcpServers"][BROWSER_SERVER].clone()
}

/// `url` without its user, password and query.
///
/// The rest stays as it was written. [`Url`] would print it differently, for example with an added slash, so it only
/// decides how far the credentials can reach.
pub(super) fn without_credentials(url: &str) -> String {
    let scheme_length = url.find(|c: char| !c.is_ascii_alphanumeric() && !"+-.".contains(c)).unwrap_or(0);
    let has_scheme = url[scheme_length..].starts_with("://");
    let (scheme, rest) = url.split_at(if has_scheme { scheme_length + "://".len() } else { 0 });
    // In a valid URL, the credentials come before the path. In any other text, a password may hold `/` and `?`.
    let is_valid = has_scheme && !rest.starts_with('/') && Url::parse(url).is_ok();
    let authority = if is_valid { rest.split(['/', '?']).next().unwrap_or(rest) } else { rest };
    let start = authority.rfind('@').map_or(0, |index| index + 1);
    let end = rest.find('?').unwrap_or(rest.len());
    format!("{scheme}{}", rest.get(start..end).unwrap_or_default())
}
