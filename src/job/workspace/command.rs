//! Runs one of the project's commands in the sandbox: setup, a check, or a command in a prompt template.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::sys::signal::Signal;
use tokio_util::sync::CancellationToken;

use super::environment::add_slot_proxy;
use super::output_log::OutputLog;
use super::run_file::{self, RunFile};
use super::watchdog::{self, KillReason, Limits};
use super::{Client, Workspace, WorkspaceKind, missing_program};
use crate::agent::Launch;
use crate::config::Config;
use crate::error::Problem;
use crate::events::{CommandStatus, EventKind, Purpose};
use crate::job::exit::{JobExit, StepResult};
use crate::process::{CommandIo, CommandSpec, Exit, Stream};
use crate::state::Feedback;
use crate::{agent, text};

/// This many bytes are shown from the end of the stderr of a template's command.
const MAX_STDERR_TAIL: usize = 4 << 10;
/// This many lines from the end of a failed command's output go into the log.
const LOGGED_LINES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKind {
    Setup,
    Check,
    /// A command in a prompt template.
    Prompt,
}

impl CommandKind {
    /// The value of `$RALPH_STAGE`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Setup => "setup",
            Self::Check => "check",
            Self::Prompt => "prompt",
        }
    }

    /// The sandbox keeps only what setup makes, so it treats a template's command as a check.
    fn purpose(self) -> Purpose {
        if self == Self::Setup { Purpose::Setup } else { Purpose::Check }
    }
}

/// How a setup command or a check ended.
pub struct CommandResult {
    pub kind: CommandKind,
    pub command: String,
    pub exit_code: i32,
    /// Why it counts as failed, such as "exit 1".
    pub failure: Option<String>,
    pub has_timed_out: bool,
    pub changed_tracked_files: Vec<PathBuf>,
    /// The end of its output, without secrets.
    pub output: String,
    seconds: f64,
    /// The file in `runs/<slug>/` that has all of its output.
    file_name: Option<String>,
}

impl CommandResult {
    /// For example, "the check `npm test` failed (exit 1)".
    pub fn headline(&self) -> String {
        let subject = if self.kind == CommandKind::Setup { "the setup command" } else { "the check" };
        let failure = self.failure.as_deref().unwrap_or_default();
        format!("{subject} `{}` failed ({failure})", text::shorten(&self.command, 200))
    }

    /// The program whose absence made the command fail, if that is the cause.
    pub fn missing_program(&self) -> Option<&str> {
        missing_program::find(&self.output)
    }

    /// The failure and its output, for the next agent.
    pub fn feedback(&self) -> Feedback {
        let quoted: String = self.output.lines().map(|line| format!("\n    {line}")).collect();
        Feedback::FailedCommand(format!("{}. The end of its output:\n{quoted}", self.headline()))
    }
}

/// The result of [`Workspace::run`].
pub struct CommandEnd {
    pub exit: Exit,
    killed: Option<KillReason>,
    changed_tracked_files: Vec<PathBuf>,
}

pub fn explain_exit(exit: Exit, config: &Config) -> String {
    if exit.out_of_memory {
        format!(
            "killed, probably because it ran out of memory; raise container.memory (now {})",
            config.container.memory
        )
    } else {
        format!("exit {}", exit.code)
    }
}

impl Workspace {
    /// Describes a command with the environment and the network of `kind`. It gets no model credentials.
    pub fn command(&self, kind: CommandKind, argv: &[&str]) -> CommandSpec {
        let network = match kind {
            CommandKind::Check => &self.config.checks.network,
            CommandKind::Setup | CommandKind::Prompt => &self.config.container.network,
        };
        let mut env = self.variables(kind.name(), network);
        env.extend(self.passed_variables(kind));
        add_slot_proxy(&mut env, &self.config);
        CommandSpec {
            argv: argv.iter().map(ToString::to_string).collect(),
            env: env.into_iter().collect(),
            without_env: [agent::credential_names(&self.host), self.withheld_variables()].concat(),
            stdin: Vec::new(),
            live_input: None,
            network: network.clone(),
            stop_signal: Signal::SIGTERM,
            linger: Duration::ZERO,
        }
    }

    /// Describes the command that starts an agent.
    pub fn agent_command(&self, launch: &Launch, stage: &str, prompt: String) -> CommandSpec {
        let network = self.config.container.network.clone();
        let mut env = self.variables(stage, &network);
        // A dummy key that `[env]` holds for the project's tests must not replace the agent's own.
        env.extend(launch.env.iter().cloned());
        add_slot_proxy(&mut env, &self.config);
        CommandSpec {
            argv: launch.argv.clone(),
            env: env.into_iter().collect(),
            without_env: [launch.without_env.clone(), self.withheld_variables()].concat(),
            stdin: prompt.into_bytes(),
            live_input: None,
            network,
            stop_signal: launch.stop_signal,
            linger: self.config.limits.result_grace.0,
        }
    }

    /// Runs `command` until it ends, `timeout` is over, or `cancel` fires.
    pub async fn run(
        &self,
        purpose: Purpose,
        mut command: CommandSpec,
        timeout: Duration,
        cancel: &CancellationToken,
        mut on_output: impl FnMut(Stream, &[u8]),
    ) -> Result<CommandEnd> {
        let limits = Limits { total: timeout, idle: None, grace: Duration::ZERO };
        let client = if purpose == Purpose::Setup { Client::Setup } else { Client::Check };
        let session = self.network.connect(&self.config, client, &mut command, cancel).await?;
        let start = |io: CommandIo| session.watch(io.stop.clone(), self.sandbox.run_command(purpose, command, io));
        // Only an agent can give its result before it exits.
        let read = |stream: Stream, chunk: &[u8]| {
            on_output(stream, chunk);
            false
        };
        let (run, killed) = watchdog::follow(self.sandbox(), &limits, cancel, start, read).await;
        let run = run?;
        Ok(CommandEnd { exit: run.exit, killed, changed_tracked_files: run.changed_tracked })
    }

    /// Runs a shell script within `limits.step`. The second value says why it failed, if it did.
    async fn run_script(
        &self,
        kind: CommandKind,
        script: &str,
        cancel: &CancellationToken,
        on_output: impl FnMut(Stream, &[u8]),
    ) -> StepResult<(CommandEnd, Option<String>)> {
        let timeout = self.config.limits.step;
        let command = self.command(kind, &["sh", "-c", script]);
        let end = self.run(kind.purpose(), command, timeout.0, cancel, on_output).await?;
        let failure = match end.killed {
            Some(KillReason::Interrupted) => return Err(JobExit::Interrupted),
            Some(_) => format!("timed out after {timeout}; raise limits.step"),
            None if end.exit.code != 0 => explain_exit(end.exit, &self.config),
            None => return Ok((end, None)),
        };
        // A failure during a shutdown or on a full disk says nothing about the command.
        self.ensure_can_run(cancel)?;
        Ok((end, Some(failure)))
    }

    /// Runs a setup command or a check, and keeps its output.
    pub(super) async fn run_logged(
        &self,
        kind: CommandKind,
        script: &str,
        cancel: &CancellationToken,
    ) -> StepResult<CommandResult> {
        self.ensure_can_run(cancel)?;
        let (file_name, file) = self.create_run_file(kind, script)?.unzip();
        let mut log = OutputLog::new(file, &self.secrets);
        let started = Instant::now();
        let show = match self.kind {
            WorkspaceKind::Scratch { show_output, .. } => show_output,
            WorkspaceKind::Daemon => None,
        };
        let mut redactor = self.secrets.stream();
        let on_output = |stream: Stream, chunk: &[u8]| {
            if let Some(show) = show {
                show(&redactor.push(chunk));
            }
            log.push(stream, chunk);
        };
        let result = self.run_script(kind, script, cancel, on_output).await;
        if let Some(show) = show {
            show(&redactor.finish());
        }
        let output = log.finish();
        let (end, failure) = result?;
        Ok(CommandResult {
            kind,
            command: script.to_owned(),
            exit_code: end.exit.code,
            failure,
            has_timed_out: end.killed.is_some(),
            changed_tracked_files: end.changed_tracked_files,
            output,
            seconds: started.elapsed().as_secs_f64(),
            file_name,
        })
    }

    fn create_run_file(&self, kind: CommandKind, script: &str) -> Result<Option<(String, RunFile)>> {
        let (WorkspaceKind::Daemon, Some(slug)) = (&self.kind, &self.slug) else { return Ok(None) };
        let folder = self.layout.runs(slug);
        let name = format!("{}-{:03}.txt", kind.name(), run_file::last_number(&folder, kind.name()) + 1);
        let mut file = RunFile::create(&folder.join(&name), self.config.log.run_file_size)?;
        file.write(self.secrets.redact(&format!("$ {script}\n")).as_bytes());
        Ok(Some((name, file)))
    }

    /// Runs a template's command, and returns up to `max_bytes` of its stdout, without secrets. If the
    /// command fails, the problem has the end of its stderr.
    pub async fn capture(
        &self,
        script: &str,
        max_bytes: usize,
        cancel: &CancellationToken,
    ) -> StepResult<Result<String, Problem>> {
        self.ensure_can_run(cancel)?;
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let mut stdout_redactor = self.secrets.stream();
        let mut stderr_redactor = self.secrets.stream();
        let on_output = |stream: Stream, chunk: &[u8]| {
            if stream == Stream::Stderr {
                stderr.extend(stderr_redactor.push(chunk));
                stderr.drain(..stderr.len().saturating_sub(MAX_STDERR_TAIL));
            } else if stdout.len() <= max_bytes {
                stdout.extend(stdout_redactor.push(chunk));
            }
        };
        let (_, failure) = self.run_script(CommandKind::Prompt, script, cancel, on_output).await?;
        if let Some(failure) = failure {
            stderr.extend(stderr_redactor.finish());
            let cause = format!("`{}` failed ({failure})", text::shorten(script, 200));
            return Ok(Err(Problem::without_hint(cause).with_output(String::from_utf8_lossy(&stderr))));
        }
        stdout.extend(stdout_redactor.finish());
        if stdout.len() > max_bytes {
            stdout.truncate(max_bytes);
            stdout.extend(b"\n[The rest of this output is cut off.]\n");
        }
        Ok(Ok(String::from_utf8_lossy(&stdout).into_owned()))
    }

    pub(super) fn announce(&self, result: &CommandResult, status: CommandStatus) {
        self.announce_without_output(result, status);
        if status == CommandStatus::Failed {
            let lines: Vec<&str> = result.output.lines().filter(|line| !line.trim().is_empty()).collect();
            for line in &lines[lines.len().saturating_sub(LOGGED_LINES)..] {
                self.events.emit(EventKind::Notice { text: (*line).to_owned() });
            }
        }
    }

    pub(super) fn announce_without_output(&self, result: &CommandResult, status: CommandStatus) {
        self.events.emit(EventKind::CommandEnded {
            purpose: result.kind.purpose(),
            command: result.command.clone(),
            verdict: status,
            detail: result.failure.clone().unwrap_or_default(),
            seconds: result.seconds,
            output: result.file_name.clone(),
        });
    }

    pub(super) fn announce_skipped(&self, kind: CommandKind, command: &str, reason: &str) {
        self.events.emit(EventKind::CommandEnded {
            purpose: kind.purpose(),
            command: command.to_owned(),
            verdict: CommandStatus::Skipped,
            detail: reason.to_owned(),
            seconds: 0.0,
            output: None,
        });
    }
}
