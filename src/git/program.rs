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

use crate::error::{Problem, from_tool_message};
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

/// Git sets these for a hook. If a hook started ralphd, they would send every git call to the wrong place.
pub const HOOK_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
];

/// One call of the git program.
pub struct Git {
    command: Command,
    input: Vec<u8>,
    /// The first argument, for messages.
    subcommand: String,
}

impl Git {
    pub fn in_dir(dir: &Path) -> Self {
        let mut command = Command::new("git");
        // Git gets its own process group, so that Ctrl+C cannot stop it halfway through the user's files.
        command.current_dir(dir).process_group(0).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0");
        for name in HOOK_VARIABLES {
            command.env_remove(name);
        }
        let mut git = Self { command, input: Vec::new(), subcommand: String::new() };
        for setting in SETTINGS {
            git = git.setting(setting);
        }
        git
    }

    /// Adds `-c key=value`. Call this before [`Self::args`].
    pub fn setting(mut self, setting: &str) -> Self {
        self.command.args(["-c", setting]);
        self
    }

    pub fn args<T: AsRef<OsStr>>(mut self, args: impl IntoIterator<Item = T>) -> Self {
        for arg in args {
            if self.subcommand.is_empty() {
                self.subcommand = arg.as_ref().to_string_lossy().into_owned();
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

    /// Sets the input to a list of paths, in the form that `-z --stdin` reads.
    pub fn input_paths<'a>(self, paths: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let mut input = Vec::new();
        for path in paths {
            input.extend_from_slice(path.as_os_str().as_bytes());
            input.push(0);
        }
        self.input(input)
    }

    /// The command with all three streams piped, for a caller that reads and writes them itself.
    pub fn into_command(mut self) -> Command {
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        self.command
    }

    /// Runs git. An exit status that is not zero is no error here.
    pub fn output(mut self) -> Result<Output> {
        let input = std::mem::take(&mut self.input);
        let subcommand = self.subcommand.clone();
        let began = Instant::now();
        let output = blocking(|| {
            let mut child = self.into_command().spawn()?;
            let stdin = child.stdin.take();
            std::thread::scope(|scope| {
                if let Some(mut stdin) = stdin {
                    scope.spawn(move || {
                        // If git stops reading, its exit status says why.
                        let _ = stdin.write_all(&input);
                    });
                }
                child.wait_with_output()
            })
        });
        tracing::debug!(took = ?began.elapsed(), "git {subcommand}");
        output.context("cannot run git")
    }

    /// Runs git and returns its stdout. If git fails, the error holds its stderr.
    pub fn run(self) -> Result<Vec<u8>> {
        let subcommand = self.subcommand.clone();
        succeeded(&subcommand, self.output()?)
    }

    /// Like [`Self::run`], as trimmed text.
    pub fn text(self) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run()?).trim().to_owned())
    }

    /// Like [`Self::output`], for a call over the network, which may never return.
    pub async fn output_within(self, timeout: Duration) -> Result<Output> {
        let subcommand = self.subcommand.clone();
        let mut command = tokio::process::Command::from(self.into_command());
        let child = command.stdin(Stdio::null()).spawn().context("cannot run git")?;
        // SIGTERM lets git remove its locks. A git that asked for a password on the terminal is stopped,
        // and needs SIGCONT before it can end.
        let group = ProcessGroupGuard::new(&child, &[Signal::SIGTERM, Signal::SIGCONT]);
        let output = tokio::time::timeout(timeout, child.wait_with_output()).await;
        let output = output.map_err(|_| anyhow!("git {subcommand} timed out"))?;
        group.disarm();
        output.context("cannot run git")
    }
}

/// The stdout of a local git command that succeeded. The error is transient if git reports a shortage.
pub fn succeeded(subcommand: &str, output: Output) -> Result<Vec<u8>> {
    if output.status.success() {
        return Ok(output.stdout);
    }
    Err(from_tool_message(format!("git {subcommand} failed: {}", String::from_utf8_lossy(&output.stderr).trim())))
}

pub fn path_from(bytes: &[u8]) -> PathBuf {
    PathBuf::from(OsStr::from_bytes(bytes))
}

/// The major and minor version of the git on `PATH`.
pub fn version() -> Result<(u32, u32)> {
    let git = Git::in_dir(Path::new("/")).args(["version"]);
    let text = git.text().context(Problem::new("ralphd needs git", "install it"))?;
    let mut numbers = text.split([' ', '.']).filter_map(|part| part.parse().ok());
    numbers.next().zip(numbers.next()).with_context(|| format!("cannot read the version in \"{text}\""))
}
