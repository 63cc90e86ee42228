//! Runs the git program, with hooks and background helpers off.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;

use crate::error::from_tool_message;
use crate::process::ProcessGroupGuard;
use crate::sync::blocking;

const SETTINGS: [&str; 6] = [
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "submodule.recurse=false",
    "gc.auto=0",
    "maintenance.auto=false",
    "core.useReplaceRefs=false",
];

/// Set when ralphd is started from a hook, and wrong for every call of ours.
pub const HOOK_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

pub struct Git {
    command: Command,
    input: Vec<u8>,
    verb: String,
}

impl Git {
    pub fn in_dir(dir: &Path) -> Self {
        let mut command = Command::new("git");
        // In a group of its own, Ctrl+C cannot stop it halfway through the user's files.
        command.current_dir(dir).process_group(0).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0");
        for name in HOOK_VARIABLES {
            command.env_remove(name);
        }
        SETTINGS.into_iter().fold(Self { command, input: Vec::new(), verb: String::new() }, Self::setting)
    }

    /// `key=value`. Settings go before the arguments.
    pub fn setting(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    pub fn args<T: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = T>) -> Self {
        for arg in args {
            if self.verb.is_empty() {
                self.verb = arg.as_ref().to_string_lossy().into_owned();
            }
            self.command.arg(arg);
        }
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn input(self, input: impl Into<Vec<u8>>) -> Self {
        Self { input: input.into(), ..self }
    }

    /// Paths for `-z --stdin`.
    pub fn input_paths<'a>(self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        self.input(paths.into_iter().flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat()).collect::<Vec<_>>())
    }

    /// With all three streams piped, for a caller that talks to it.
    pub fn into_command(mut self) -> Command {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.command
    }

    /// Runs it, whatever its exit status.
    pub fn output(mut self) -> Result<Output> {
        let (input, verb, began) = (std::mem::take(&mut self.input), self.verb.clone(), Instant::now());
        let output = blocking(|| {
            let mut child = self.into_command().spawn()?;
            let mut stdin = child.stdin.take();
            std::thread::scope(|scope| {
                // If git stops reading, its exit status says why.
                let mut feed = move || stdin.take().map(|mut stdin| stdin.write_all(&input));
                scope.spawn(move || drop(feed()));
                child.wait_with_output()
            })
        });
        tracing::debug!(took = ?began.elapsed(), "git {verb}");
        output.context("cannot run git")
    }

    /// Its stdout, or an error with its own words.
    pub fn run(self) -> Result<Vec<u8>> {
        let verb = self.verb.clone();
        succeeded(&verb, self.output()?)
    }

    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim().to_owned())
    }

    /// For calls over the network, which may never return.
    pub async fn output_within(self, limit: Duration) -> Result<Output> {
        let verb = self.verb.clone();
        let mut command = tokio::process::Command::from(self.into_command());
        let child = command.stdin(Stdio::null()).spawn().context("cannot run git")?;
        // SIGTERM lets git remove its locks. A git that asked for a password on the terminal is stopped,
        // and needs SIGCONT before it can end.
        let group = ProcessGroupGuard::new(&child, &[Signal::SIGTERM, Signal::SIGCONT]);
        let output = tokio::time::timeout(limit, child.wait_with_output()).await;
        let output = output.map_err(|_| anyhow!("git {verb} timed out"))?;
        group.disarm();
        output.context("cannot run git")
    }
}

pub fn succeeded(verb: &str, output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(from_tool_message(format!("git {verb} failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}

pub fn path_from(bytes: &[u8]) -> PathBuf {
    PathBuf::from(OsStr::from_bytes(bytes))
}

/// The major and minor version of the git on `PATH`.
pub fn version() -> Result<(u32, u32)> {
    let text = Git::in_dir(Path::new("/")).args(["version"]).text().context("ralphd needs git; install it")?;
    let mut numbers = text.split([' ', '.']).filter_map(|part| part.parse().ok());
    numbers.next().zip(numbers.next()).with_context(|| format!("cannot read the version in \"{text}\""))
}
