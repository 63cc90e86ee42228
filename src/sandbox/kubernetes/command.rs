//! Runs one command in a pod's work container, and leaves none of its processes behind.

use std::future::pending;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::exec::{PodContainer, append_to_tail};
use super::payload::{Payload, quote};
use super::slot::PodSandbox;
use super::{WORK, short_text};
use crate::error::Unavailable;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit, KILLED, Stream};
use crate::sandbox::runner::CONTAINER_HOME;

/// How long to wait for a command that is told to stop. `work.sh` kills it after two seconds, unless the
/// command has killed the process that would do so.
const STOP_TIMEOUT: Duration = Duration::from_secs(8);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(300);

pub fn work_payload() -> Payload {
    Payload::new(include_str!("work.sh"))
}

/// Shell code that exports the variables of `command`, and makes its argv the shell's arguments.
pub fn command_script(command: &CommandSpec) -> Vec<u8> {
    let variables = command.env.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let mut script = Vec::new();
    for (name, value) in variables.chain([("HOME", CONTAINER_HOME)]) {
        script.extend(b"export ");
        script.extend(quote(format!("{name}={value}").as_bytes()));
        script.push(b'\n');
    }
    script.extend(b"set --");
    for word in &command.argv {
        script.push(b' ');
        script.extend(quote(word.as_bytes()));
    }
    script
}

/// Why no pod could start `command`. Its variables have to pass through a shell.
fn invalid_reason(command: &CommandSpec) -> Option<&'static str> {
    if let Some(reason) = command.invalid_reason() {
        return Some(reason);
    }
    let is_shell_name = |name: &str| {
        !name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let has_bad_name = command.env.iter().any(|(name, _)| !is_shell_name(name));
    has_bad_name.then_some("in a pod, a variable's name can only have letters, digits and `_`")
}

/// Returns the command's exit code. It is an error if the script failed before it started the command.
async fn execute(container: PodContainer<'_>, command: CommandSpec, command_io: CommandIo) -> Result<i32, Unavailable> {
    let mut payload = work_payload();
    payload.file("command", command_script(&command));
    if command.live_input.is_none() {
        payload.file("stdin", command.stdin);
    }
    payload.call("run_command", &[&command.stop_signal.as_str().trim_start_matches("SIG")]);
    let (output, chunks) = mpsc::channel(1);
    let started = CancellationToken::new();
    let (lines, more_input) = mpsc::channel(1);
    let pass_on_input = async {
        if let Some(input) = &command.live_input {
            // An earlier line could be read together with the payload, and be lost.
            started.cancelled().await;
            while let Some(line) = input.next_line().await {
                let _ = lines.send(format!(">{line}\n")).await;
            }
            let _ = lines.send(".\n".to_owned()).await;
        }
        pending().await
    };
    let give_up = async {
        command_io.stop.cancelled().await;
        tokio::time::sleep(STOP_TIMEOUT).await;
    };
    let run = async {
        tokio::select! {
            code = container.run(payload, more_input, CommandIo { output, stop: command_io.stop.clone() }) => code,
            never = pass_on_input => never,
            () = give_up => Ok(KILLED),
        }
    };
    let (code, script_error) = tokio::join!(run, relay_output(chunks, &command_io, &started));
    let code = code?;
    if let Some(stderr) = script_error
        && !command_io.stop.is_cancelled()
    {
        let message = format!("cannot start a command in the pod {}: {}", container.pod, short_text(&stderr));
        return Err(Unavailable::new(message));
    }
    Ok(code)
}

/// Passes on the command's output, which follows the one byte that `work.sh` prints to stdout as it starts
/// the command. If that byte never comes, returns the script's stderr.
async fn relay_output(
    mut chunks: mpsc::Receiver<(Stream, Bytes)>,
    command_io: &CommandIo,
    started: &CancellationToken,
) -> Option<Vec<u8>> {
    let mut early_stderr = Vec::new();
    let first_stdout = loop {
        match chunks.recv().await {
            Some((Stream::Stdout, chunk)) => break chunk,
            // The two streams can overtake each other, so this may already be the command's.
            Some((Stream::Stderr, chunk)) => append_to_tail(&mut early_stderr, &chunk),
            None => return Some(early_stderr),
        }
    };
    started.cancel();
    for (stream, chunk) in [(Stream::Stderr, Bytes::from(early_stderr)), (Stream::Stdout, first_stdout.slice(1..))] {
        if !chunk.is_empty() {
            command_io.send(stream, chunk).await;
        }
    }
    while let Some((stream, chunk)) = chunks.recv().await {
        command_io.send(stream, chunk).await;
    }
    None
}

impl PodSandbox {
    /// Ends every process in the work container. Returns whether one has been killed for lack of memory since
    /// the last call.
    async fn clean_up(&self, container: PodContainer<'_>) -> Result<bool> {
        let mut payload = work_payload();
        payload.line("clean_up");
        // The command may have filled the folder where payloads are unpacked.
        payload.is_script_only = true;
        let output = container.run_short_script(payload, CLEAN_UP_TIMEOUT).await?;
        if output.code != 0 {
            let message = format!("cannot stop the processes in the pod {}: {}", container.pod, output.stderr);
            return Err(Unavailable::new(message).into());
        }
        self.state().command_may_be_running = false;
        let oom_kills = output.stdout.parse().unwrap_or(0);
        let earlier_oom_kills = self.pod.update(|record| std::mem::replace(&mut record.oom_kills, oom_kills))?;
        Ok(oom_kills > earlier_oom_kills)
    }

    pub(super) async fn ensure_nothing_runs(&self) -> Result<()> {
        if self.state().command_may_be_running && self.pod.record().name.is_some() {
            let (pod, restarts_before) = self.pod.ready(WORK).await?;
            let container = self.container(&pod, WORK);
            if let Err(error) = self.clean_up(container).await {
                self.pod.diagnose(container, restarts_before, true).await?;
                return Err(error);
            }
        }
        self.state().command_may_be_running = false;
        Ok(())
    }

    pub(super) async fn run(&self, command: CommandSpec, command_io: CommandIo) -> Result<Exit> {
        if let Some(reason) = invalid_reason(&command) {
            return Ok(command_io.fail_to_start(CANNOT_RUN, reason).await);
        }
        let (pod, restarts_before) = self.pod.ready(WORK).await?;
        let container = self.container(&pod, WORK);
        self.state().command_may_be_running = true;
        let run = async {
            let code = execute(container, command, command_io).await?;
            let had_oom_kill = self.clean_up(container).await?;
            anyhow::Ok(Exit { code, out_of_memory: had_oom_kill && code != 0 })
        };
        let result = run.await;
        if result.as_ref().is_ok_and(|exit| exit.code == 0) {
            return result;
        }
        // If the command ended along with its pod or its container, the failure is not its own.
        let restarts = self.pod.diagnose(container, restarts_before, result.is_err()).await?;
        let Some(restarts) = restarts else { return result };
        self.state().command_may_be_running = false;
        self.pod.update(|record| record.oom_kills = 0)?;
        if restarts.out_of_memory {
            Ok(Exit { code: KILLED, out_of_memory: true })
        } else {
            Err(Unavailable::new(format!("the work container of the pod {pod} was restarted")).into())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ffi::OsString;
    use std::os::unix::ffi::OsStringExt;

    use nix::sys::signal::Signal;

    use super::*;

    #[test]
    fn a_shell_reads_back_every_word_and_variable_unchanged() {
        let words = ["plain", "", "it's $HOME `id` \\ \"x\" !^", "two\nlines\n", "a=b", "~", "*", "#", "日本語"];
        for value in words {
            let command = CommandSpec {
                argv: words.map(String::from).into(),
                env: vec![("VALUE".into(), value.into())],
                without_env: Vec::new(),
                stdin: Vec::new(),
                live_input: None,
                network: String::new(),
                stop_signal: Signal::SIGTERM,
                linger: Duration::ZERO,
            };
            let mut script = command_script(&command);
            script.extend(b"\nprintf '%s|' \"$VALUE\" \"$HOME\" \"$@\"");
            let output = std::process::Command::new("sh").arg("-c").arg(OsString::from_vec(script)).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{value}|/tmp/worker|{}|", words.join("|")));
        }
    }
}
