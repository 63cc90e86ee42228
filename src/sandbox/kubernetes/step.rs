//! Runs one command in a pod's work container, and leaves none of its processes behind.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use tokio::sync::mpsc;

use super::exec::{Target, keep_end};
use super::parcel::{Parcel, quote};
use super::slot::Slot;
use super::{WORK, said};
use crate::error::Unavailable;
use crate::process::{CANNOT_RUN, CommandIo, CommandSpec, Exit, Stream};
use crate::sandbox::runner::CONTAINER_HOME;

/// A command that is told to stop is killed after two seconds, unless it did away with its watcher.
const STOP_TIMEOUT: Duration = Duration::from_secs(8);
const FINISH_TIMEOUT: Duration = Duration::from_secs(300);
const KILLED: i32 = 137;

pub fn work_parcel() -> Parcel {
    Parcel::new(include_str!("work.sh"))
}

/// Shell code that sets the variables of `process`, and makes its argv the shell's arguments.
pub fn command_script(process: &CommandSpec) -> Vec<u8> {
    let home = (&"HOME".to_owned(), &CONTAINER_HOME.to_owned());
    let variables = process.env.iter().map(|(name, value)| (name, value)).chain([home]);
    let exports =
        variables.map(|(name, value)| [b"export ", &quote(format!("{name}={value}").as_bytes())[..], b"\n"].concat());
    let words = process.argv.iter().map(|word| [b" ", &quote(word.as_bytes())[..]].concat());
    exports.chain([b"set --".to_vec()]).chain(words).flatten().collect()
}

fn flaw(process: &CommandSpec) -> Option<&'static str> {
    let is_name = |name: &str| {
        !name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let is_odd = process.env.iter().any(|(name, _)| !is_name(name));
    process.flaw().or(is_odd.then_some("in a pod, a variable's name can only hold letters, digits and `_`"))
}

/// Returns the command's exit code. That the script failed before it is an error.
async fn start(target: Target<'_>, process: CommandSpec, command_io: CommandIo) -> Result<i32, Unavailable> {
    let mut parcel = work_parcel();
    parcel.file("command", command_script(&process)).file("stdin", process.stdin);
    parcel.call("step", &[&process.stop_signal.as_str().trim_start_matches("SIG")]);
    let (output, mut chunks) = mpsc::channel::<(Stream, Bytes)>(1);
    let run = async {
        tokio::select! {
            code = target.run(parcel, CommandIo { output, stop: command_io.stop.clone() }) => code,
            () = async { command_io.stop.cancelled().await; tokio::time::sleep(STOP_TIMEOUT).await } => Ok(KILLED),
        }
    };
    let relay = async {
        let (mut has_begun, mut early) = (false, Vec::new());
        while let Some((stream, chunk)) = chunks.recv().await {
            match stream {
                _ if has_begun => command_io.send(stream, chunk).await,
                // The two streams are not in order, so this may yet turn out to be the command's.
                Stream::Stderr => keep_end(&mut early, &chunk),
                Stream::Stdout => {
                    has_begun = true;
                    let first = [(Stream::Stderr, std::mem::take(&mut early).into()), (stream, chunk.slice(1..))];
                    for (stream, chunk) in first.into_iter().filter(|(_, chunk)| !chunk.is_empty()) {
                        command_io.send(stream, chunk).await;
                    }
                }
            }
        }
        (!has_begun).then_some(early)
    };
    match tokio::join!(run, relay) {
        (Ok(_), Some(early)) if !command_io.stop.is_cancelled() => {
            Err(Unavailable::new(format!("cannot start a command in the pod {}: {}", target.pod, said(&early))))
        }
        (code, _) => code,
    }
}

impl Slot {
    /// Ends every process. Returns whether one was killed for lack of memory since the last time.
    async fn finish(&self, target: Target<'_>) -> Result<bool> {
        let mut parcel = work_parcel();
        // The command may have filled the place where parcels are opened.
        parcel.line("finish").is_bare = true;
        let (code, count, said) = target.ask_briefly(parcel, FINISH_TIMEOUT).await?;
        if code != 0 {
            return Err(Unavailable::new(format!("cannot end the processes in the pod {}: {said}", target.pod)).into());
        }
        self.desk().may_be_running = false;
        let count = count.parse().unwrap_or(0);
        self.pod.change(|record| std::mem::replace(&mut record.memory_kills, count) < count)
    }

    pub(super) async fn make_sure_nothing_runs(&self) -> Result<()> {
        if self.desk().may_be_running && self.pod.record().name.is_some() {
            let (pod, before) = self.pod.ready(WORK).await?;
            let target = Target { cluster: &self.runtime.site.cluster, pod: &pod, container: WORK };
            if let Err(error) = self.finish(target).await {
                self.pod.inquest(target, before, true).await?;
                return Err(error);
            }
        }
        self.desk().may_be_running = false;
        Ok(())
    }

    pub(super) async fn run(&self, process: CommandSpec, command_io: CommandIo) -> Result<Exit> {
        if let Some(flaw) = flaw(&process) {
            return Ok(command_io.refuse(CANNOT_RUN, flaw).await);
        }
        let (pod, before) = self.pod.ready(WORK).await?;
        let target = Target { cluster: &self.runtime.site.cluster, pod: &pod, container: WORK };
        self.desk().may_be_running = true;
        let ended = async {
            let code = start(target, process, command_io).await?;
            Ok(Exit { code, out_of_memory: self.finish(target).await? && code != 0 })
        };
        let ended: Result<Exit> = ended.await;
        if ended.as_ref().is_ok_and(|exit| exit.code == 0) {
            return ended;
        }
        // A command that went with its pod or its container has not failed by itself.
        let Some(deaths) = self.pod.inquest(target, before, ended.is_err()).await? else { return ended };
        self.desk().may_be_running = false;
        self.pod.change(|record| record.memory_kills = 0)?;
        match deaths.out_of_memory {
            true => Ok(Exit { code: KILLED, out_of_memory: true }),
            false => Err(Unavailable::new(format!("the work container of the pod {pod} was restarted")).into()),
        }
    }
}
