//! The service file with which systemd or launchd runs the daemon for one repository.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use minijinja::{Environment, context};

use crate::agent::{self, Host};
use crate::config::user_config_path;
use crate::error::Problem;
use crate::text::{self, shell_word};
use crate::{files, network};

/// With these variables, a service finds the same programs, engine and settings as the user's shell.
/// None of them holds a credential.
const INHERITED_VARIABLES: [&str; 14] = [
    "PATH",
    "LANG",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "KUBECONFIG",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_STATE_HOME",
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "PI_CODING_AGENT_DIR",
    "GH_CONFIG_DIR",
    "GNUPGHOME",
];

/// A token is a secret, and the path of ssh-agent's socket changes with each login. So these stay out of the service
/// file, and the user is told. The same goes for proxies, whose address may have a password.
const UNCARRIED_VARIABLES: [&str; 3] = ["SSH_AUTH_SOCK", "GH_TOKEN", "GITHUB_TOKEN"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum ServiceManager {
    Systemd,
    Launchd,
}

pub struct Service {
    pub file: PathBuf,
    /// The user's file of `NAME=value` lines.
    pub credentials: PathBuf,
    manager: ServiceManager,
    name: String,
    root: PathBuf,
    home: PathBuf,
}

impl Service {
    pub fn new(manager: Option<ServiceManager>, root: &Path) -> Result<Self> {
        let native = if cfg!(target_os = "macos") { ServiceManager::Launchd } else { ServiceManager::Systemd };
        let manager = manager.unwrap_or(native);
        let home = std::env::home_dir().context("HOME is not set")?;
        let config = user_config_path().context("HOME is not set")?;
        let name = service_name(root);
        let file = match manager {
            ServiceManager::Systemd => {
                let config_home = config.ancestors().nth(2).unwrap_or(&home);
                config_home.join(format!("systemd/user/{name}.service"))
            }
            ServiceManager::Launchd => home.join(format!("Library/LaunchAgents/{name}.plist")),
        };
        Ok(Self { file, credentials: config.with_file_name("env"), manager, name, root: root.to_owned(), home })
    }

    /// The file's text, for a daemon with these flags.
    pub fn render(&self, flags: &[String]) -> Result<String> {
        let root = path_text(&self.root)?;
        let credentials = path_text(&self.credentials)?;
        let mut argv = vec![path_text(&ralphd_path()?)?, "-C".to_owned(), root.clone()];
        // launchd has no setting for a file of variables.
        if self.manager == ServiceManager::Launchd {
            argv.extend(["--env-file".to_owned(), credentials.clone()]);
        }
        argv.extend_from_slice(flags);
        // Each variable is a list of its name and its value.
        let names = INHERITED_VARIABLES.into_iter().chain(network::certificate_variables());
        let variables: Vec<_> =
            names.filter_map(|name| Some(vec![name.to_owned(), std::env::var(name).ok()?])).collect();
        let has_control_character = |word: &&String| word.contains(char::is_control);
        if let Some(word) =
            argv.iter().chain(variables.iter().flatten()).chain([&credentials]).find(has_control_character)
        {
            bail!("{word:?} has a control character, so it cannot be written to a service file");
        }
        let template = match self.manager {
            ServiceManager::Systemd => include_str!("../config/service/systemd.service"),
            ServiceManager::Launchd => include_str!("../config/service/launchd.plist"),
        };
        let name = self.name.clone();
        let errors = path_text(&self.home.join(format!("Library/Logs/{name}.log")))?;
        let values = context! { name, root, argv, variables, credentials, errors };
        Ok(template_engine().render_str(template, values)? + "\n")
    }

    /// The variables of this shell that ralphd uses, and that the service would not have.
    pub fn missing_variables(&self) -> Result<Vec<String>> {
        let in_file = read_variables(&self.credentials)?;
        let is_set = |name: &String| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let mut names = agent::credential_names(&Host::current());
        let others = network::proxy_variables().into_iter().chain(UNCARRIED_VARIABLES.map(str::to_owned));
        names.extend(others.filter(is_set));
        names.retain(|name| in_file.iter().all(|(known, _)| known != name));
        Ok(names)
    }

    /// The shell commands that start the service, now and at each login.
    pub fn start_commands(&self) -> Vec<String> {
        match self.manager {
            ServiceManager::Systemd => vec![
                "systemctl --user daemon-reload".to_owned(),
                format!("systemctl --user enable --now {}", self.name),
                "loginctl enable-linger  # to keep it running after you log out".to_owned(),
            ],
            ServiceManager::Launchd => {
                vec![format!("launchctl bootstrap gui/$(id -u) {}", shell_word(&self.file.to_string_lossy()))]
            }
        }
    }

    /// The folder above the repository that macOS keeps a launchd agent out of, if there is one.
    pub fn protected_folder(&self) -> Option<PathBuf> {
        if self.manager != ServiceManager::Launchd {
            return None;
        }
        let folders = ["Documents", "Desktop", "Downloads"].map(|name| self.home.join(name));
        folders.into_iter().find(|folder| self.root.starts_with(folder))
    }

    pub fn stop_command(&self) -> String {
        match self.manager {
            ServiceManager::Systemd => format!("systemctl --user stop {} && systemctl --user daemon-reload", self.name),
            ServiceManager::Launchd => format!("launchctl bootout gui/$(id -u)/{}", self.name),
        }
    }

    /// The file, and the link that `systemctl enable` makes to it.
    pub fn installed_files(&self) -> Vec<PathBuf> {
        let link = self.file.with_file_name(format!("default.target.wants/{}.service", self.name));
        [self.file.clone(), link].into_iter().filter(|path| path.symlink_metadata().is_ok()).collect()
    }
}

/// Reads the user's file of `NAME=value` lines, if there is one. A value may be in quotes, and nothing in it is
/// expanded.
pub fn read_variables(file: &Path) -> Result<Vec<(String, String)>> {
    let bytes = files::if_exists(fs::read(file)).with_context(|| format!("cannot read {}", file.display()))?;
    let bytes = bytes.unwrap_or_default();
    let mut variables = Vec::new();
    for (index, line) in text::decode(&bytes).text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let (name, value) = line.strip_prefix("export ").unwrap_or(line).split_once('=').unwrap_or_default();
        let name = name.trim();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') || value.contains('\0') {
            let cause = format!("{}:{}: this line sets no variable", file.display(), index + 1);
            bail!(Problem::new(cause, "write it like NAME=value"));
        }
        let value = value.trim();
        let unquoted = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        variables.push((name.to_owned(), unquoted.unwrap_or(value).to_owned()));
    }
    Ok(variables)
}

/// The name has the repository's folder for people to read, and a digest of its path to be unique.
fn service_name(root: &Path) -> String {
    let folder = root.file_name().unwrap_or_default().to_string_lossy();
    let folder: String = folder.chars().take(40).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
    format!("ralphd-{folder}-{}", &text::digest([root.as_os_str().as_encoded_bytes()])[..6])
}

fn path_text(path: &Path) -> Result<String> {
    path.to_str().map(String::from).with_context(|| format!("{} is not valid UTF-8", path.display()))
}

/// The engine, with filters that escape text for a systemd unit and for a launchd property list.
fn template_engine() -> Environment<'static> {
    let mut engine = Environment::new();
    engine.add_filter("unit_text", |text: &str| text.replace('%', "%%"));
    engine.add_filter("unit_word", unit_word);
    engine.add_filter("unit_argument", |text: &str| unit_word(text).replace('$', "$$"));
    engine.add_filter("xml", |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"));
    engine
}

fn unit_word(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}

/// The path of this program. A link on `PATH` is preferred, because a package manager keeps its link
/// valid after an upgrade.
fn ralphd_path() -> Result<PathBuf> {
    let real = std::env::current_exe()?.canonicalize()?;
    let path = std::env::var_os("PATH").unwrap_or_default();
    let mut candidates = std::env::split_paths(&path).filter(|dir| dir.is_absolute()).map(|dir| dir.join("ralphd"));
    Ok(candidates.find(|link| link.canonicalize().is_ok_and(|target| target == real)).unwrap_or(real))
}
