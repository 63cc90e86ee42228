//! Runs the git program, with hooks and background helpers off.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use nix::sys::signal::Signal;

use crate::error::{Problem, from_tool_message};
use crate::process::ProcessGroupGuard;
use crate::process::bounded::{Bounds, without_terminal};
use crate::sync::lock;

const SETTINGS: [&str; 11] = [
    "core.hooksPath=/dev/null",
    // The path above does not turn off the hooks that the config names. These are the events that ralphd causes.
    "hook.reference-transaction.enabled=false",
    "hook.post-index-change.enabled=false",
    "hook.post-checkout.enabled=false",
    "hook.pre-push.enabled=false",
    // By default, a power cut can leave a loose object empty.
    "core.fsync=objects,derived-metadata,reference",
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

/// The hooks that the user's config has named. Git 2.54 can turn them off only by name.
static CONFIGURED_HOOKS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Turns these hooks off for every later call.
pub fn disable_hooks<'a>(names: impl Iterator<Item = &'a str>) {
    lock(&CONFIGURED_HOOKS).extend(names.map(str::to_owned));
}

/// One call of the git program.
pub struct Git {
    command: Command,
    input: Vec<u8>,
    /// The first argument, for messages.
    subcommand: String,
    bounds: Bounds,
}

impl Git {
    /// Git with the user's settings and no others. Use it only to read them.
    pub fn reading_config(dir: &Path) -> Self {
        let mut command = Command::new("git");
        without_terminal(&mut command).current_dir(dir).env("LC_ALL", "C").env("GIT_TERMINAL_PROMPT", "0");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        for name in HOOK_VARIABLES {
            command.env_remove(name);
        }
        Self { command, input: Vec::new(), subcommand: String::new(), bounds: Bounds::current() }
    }

    pub fn in_dir(dir: &Path) -> Self {
        let mut git = Self::reading_config(dir);
        for setting in SETTINGS {
            git = git.setting(setting);
        }
        for name in lock(&CONFIGURED_HOOKS).iter() {
            git = git.turn_off(&format!("hook.{name}.enabled"));
        }
        git
    }

    /// Sets `key` to nothing, which git reads as false. Unlike [`Self::setting`], this takes a key with `=` in it.
    pub fn turn_off(mut self, key: &str) -> Self {
        self.command.env("RALPHD_EMPTY", "").arg(format!("--config-env={key}=RALPHD_EMPTY"));
        self
    }

    /// On macOS, makes one sync do for all the objects that this call writes. Git does not promise that this is safe
    /// on the file systems of Linux, so each object is synced there.
    pub fn writing_many_objects(self) -> Self {
        if cfg!(target_os = "macos") { self.setting("core.fsyncMethod=batch") } else { self }
    }

    /// Lowers the time limit to `timeout`.
    pub fn within(mut self, timeout: Duration) -> Self {
        self.bounds.timeout = self.bounds.timeout.min(timeout);
        self
    }

    pub fn stdin(mut self, source: impl Into<Stdio>) -> Self {
        self.command.stdin(source);
        self
    }

    pub fn stdout(mut self, sink: impl Into<Stdio>) -> Self {
        self.command.stdout(sink);
        self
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

    /// The command, for a caller that reads and writes its streams and limits its time.
    pub fn into_command(self) -> Command {
        self.command
    }

    /// Runs git. An exit status that is not zero is no error here.
    pub fn output(self) -> Result<Output> {
        let name = format!("git {}", self.subcommand);
        let began = Instant::now();
        let output = self.bounds.output(self.command, &self.input, &name);
        tracing::debug!(took = ?began.elapsed(), "{name}");
        output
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
        // SIGTERM lets git remove its locks.
        let group = ProcessGroupGuard::new(&child, &[Signal::SIGTERM]);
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
