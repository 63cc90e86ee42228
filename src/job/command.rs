//! Runs one setup or check command.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::Job;
use super::run_file::{self, RunFile};
use super::stop::{Flow, Stop};
use super::watchdog::{self, Cut, Limits};
use crate::events::{CommandStatus, EventKind, Purpose};
use crate::process::{CommandSpec, Exit, Stream};
use crate::{agent, text};

/// How much of the end of a command's output an agent or a person is shown.
const TAIL: usize = 16 << 10;

pub struct Ran {
    pub purpose: Purpose,
    pub command: String,
    /// Why it counts as failed.
    pub problem: Option<String>,
    pub changed_tracked: bool,
    pub output: String,
    seconds: f64,
    file: String,
}

impl Ran {
    /// "the check `npm test` failed (exit 1)".
    pub fn headline(&self) -> String {
        let what = if self.purpose == Purpose::Setup { "the setup command" } else { "the check" };
        format!(
            "{what} `{}` failed ({})",
            text::shorten(&self.command, 200),
            self.problem.as_deref().unwrap_or_default()
        )
    }

    /// The failure with its output, for an agent.
    pub fn report(&self) -> String {
        let quoted: String = self.output.lines().map(|line| format!("\n    {line}")).collect();
        format!("Run by the supervisor, {}. The end of its output:\n{quoted}", self.headline())
    }
}

impl Job {
    /// What every command of this job is told.
    pub(super) fn variables(&self, stage: &str) -> Vec<(String, String)> {
        let slot = self.slot.to_string();
        [("CI", "1"), ("RALPH_STAGE", stage), ("RALPH_SLUG", self.entry.slug()), ("RALPH_SLOT", &slot)]
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }

    pub(super) fn withheld_variables(&self) -> Vec<String> {
        crate::github::withheld_variables(&self.config, self.entry.slug())
    }

    /// A command of the project's, which gets no credentials.
    pub(super) fn shell_process(&self, stage: &str, network: &str, command: &str) -> CommandSpec {
        CommandSpec {
            argv: vec!["sh".into(), "-c".into(), command.into()],
            env: self.variables(stage),
            without_env: [agent::credential_names(&self.context.host), self.withheld_variables()].concat(),
            stdin: Vec::new(),
            network: network.to_owned(),
            stop_signal: Signal::SIGTERM,
            linger: Duration::ZERO,
        }
    }

    pub(super) fn explain_exit(&self, exit: Exit) -> String {
        if exit.out_of_memory {
            format!("killed for running out of memory; raise container.memory, now {}", self.config.container.memory)
        } else {
            format!("exit {}", exit.code)
        }
    }

    pub(super) async fn run_command(&mut self, purpose: Purpose, command: &str) -> Flow<Ran> {
        self.may_go_on()?;
        let (kind, network) = match purpose {
            Purpose::Setup => ("setup", &self.config.container.network),
            Purpose::Check => ("check", &self.config.checks.network),
        };
        let process = self.shell_process(kind, network, command);
        let folder = self.context.layout.runs(self.entry.slug());
        let name = format!("{kind}-{:03}.txt", run_file::last_number(&folder, kind) + 1);
        let mut file = RunFile::create(&folder.join(&name), self.config.log.run_file_size)?;
        file.write(self.context.secrets.redact(&format!("$ {command}\n")).as_bytes());
        let mut tail = Vec::new();
        let mut keep = |bytes: Vec<u8>| {
            file.write(text::plain(&String::from_utf8_lossy(&bytes)).as_bytes());
            file.flush();
            tail.extend(bytes);
            tail.drain(..tail.len().saturating_sub(TAIL));
        };

        let mut redactors = [self.context.secrets.stream(), self.context.secrets.stream()];
        let mut broken_characters = [Vec::new(), Vec::new()];
        let (began, step) = (Instant::now(), self.config.limits.step);
        let limits = Limits { total: step.0, idle: None, grace: Duration::ZERO };
        let start = |command_io| self.sandbox.run_command(purpose, process, command_io);
        let (run, cut) = watchdog::follow(&*self.sandbox, &limits, &self.interrupt, start, |stream, chunk| {
            let side = usize::from(stream == Stream::Stderr);
            keep(whole_characters(&mut broken_characters[side], redactors[side].push(chunk)));
            false
        })
        .await;
        for (rest, redactor) in broken_characters.into_iter().zip(redactors) {
            keep([rest, redactor.finish()].concat());
        }

        let run = run?;
        let problem = match cut {
            Some(Cut::Interrupted) => return Err(Stop::Interrupted),
            Some(_) => Some(format!("timed out after {step}; raise limits.step")),
            None => (run.exit.code != 0).then(|| self.explain_exit(run.exit)),
        };
        if problem.is_some() {
            self.may_go_on()?;
        }
        let output = text::plain(&String::from_utf8_lossy(&tail)).into_owned();
        let seconds = began.elapsed().as_secs_f64();
        Ok(Ran {
            purpose,
            command: command.to_owned(),
            problem,
            changed_tracked: run.changed_tracked,
            output,
            seconds,
            file: name,
        })
    }

    pub(super) fn announce(&self, ran: &Ran, verdict: CommandStatus) {
        self.events.emit(EventKind::CommandEnded {
            purpose: ran.purpose,
            command: ran.command.clone(),
            verdict,
            detail: ran.problem.clone().unwrap_or_default(),
            seconds: ran.seconds,
            output: Some(ran.file.clone()),
        });
        if verdict == CommandStatus::Failed {
            let lines: Vec<&str> = ran.output.lines().filter(|line| !line.trim().is_empty()).collect();
            for line in &lines[lines.len().saturating_sub(5)..] {
                self.events.emit(EventKind::Notice { text: (*line).to_owned() });
            }
        }
    }

    pub(super) fn announce_skipped(&self, purpose: Purpose, command: &str, why: &str) {
        let (command, detail) = (command.to_owned(), why.to_owned());
        self.events.emit(EventKind::CommandEnded {
            purpose,
            command,
            verdict: CommandStatus::Skipped,
            detail,
            seconds: 0.0,
            output: None,
        });
    }
}

/// `held` and then `bytes`, less a character that the chunk's end cut in two, which is held instead.
fn whole_characters(held: &mut Vec<u8>, bytes: Vec<u8>) -> Vec<u8> {
    let mut all = [std::mem::take(held), bytes].concat();
    let broken = all.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
    *held = all.split_off(all.len() - broken);
    all
}
