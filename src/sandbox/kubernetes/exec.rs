//! Runs a payload's script in a container, and notices if the pod or the connection is lost meanwhile.

use std::future::pending;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::payload::Payload;
use super::pod_state::PodState;
use super::{SIDECAR, short_text};
use crate::error::Unavailable;
use crate::process::{CommandIo, Stream};

/// A connection to a lost node stays open and silent, so the pod's status is read this often.
const WATCH_INTERVAL: Duration = Duration::from_secs(10);
/// If the status cannot be read this many times in a row, the connection counts as lost too.
const MAX_FAILED_READS: u32 = 3;
/// How many bytes are kept from the end of a script's output.
const MAX_OUTPUT: usize = 8 << 10;

/// One container of one pod.
#[derive(Clone, Copy)]
pub struct PodContainer<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a str,
    pub name: &'static str,
}

/// The result of a script that prints little. Each text is one short line.
pub struct ScriptOutput {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl PodContainer<'_> {
    pub fn connection_error(&self, cause: impl std::fmt::Display) -> Unavailable {
        Unavailable::new(format!("the connection to the pod {} broke: {cause}", self.pod))
    }

    /// The exit code in the status that ends an exec.
    pub fn exit_code(&self, status: Option<Status>) -> Result<i32, Unavailable> {
        let status = status.ok_or_else(|| self.connection_error("it closed early"))?;
        if status.status.as_deref() == Some("Success") {
            return Ok(0);
        }
        let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
        let exit_cause = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
        let code = exit_cause.and_then(|cause| cause.message?.parse().ok());
        code.ok_or_else(|| self.connection_error(short_text(status.message.unwrap_or_default().as_bytes())))
    }

    /// Runs the payload's script, and returns its exit code. Its stdin gets `more_input`, and an empty line on
    /// `command_io.stop`.
    pub async fn run(
        &self,
        payload: Payload,
        mut more_input: mpsc::Receiver<String>,
        command_io: CommandIo,
    ) -> Result<i32, Unavailable> {
        let is_script_only = payload.is_script_only;
        let (length, mut reader) = payload.into_reader().map_err(|error| self.connection_error(error))?;
        let loader = if is_script_only { format!("eval \"$(head -c {length})\"") } else { self.archive_loader(length) };
        let mut process = self.cluster.exec(self.pod, self.name, &loader, false).await?;
        let stdin = process.stdin();
        let stdout = process.stdout();
        let stderr = process.stderr();
        let status = process.take_status().ok_or_else(|| self.connection_error("it has no status"))?;
        let CommandIo { output, stop } = &command_io;
        let write = async {
            // stdin stays open until the end, because the script takes its closing as a request to stop.
            let mut stdin = stdin;
            if let Some(stdin) = &mut stdin {
                // If a write fails, the status says why.
                let sent = tokio::io::copy(&mut reader, stdin).await;
                if sent.is_ok() {
                    while let Some(Some(text)) = stop.run_until_cancelled(more_input.recv()).await {
                        let _ = stdin.write_all(text.as_bytes()).await;
                    }
                    stop.cancelled().await;
                    let _ = stdin.write_all(b"\n").await;
                }
            }
            pending().await
        };
        let read = async {
            tokio::join!(status, forward(stdout, Stream::Stdout, output), forward(stderr, Stream::Stderr, output)).0
        };
        tokio::select! {
            status = read => self.exit_code(status),
            error = self.wait_until_lost() => Err(error),
            never = write => never,
        }
    }

    /// Shell code that unpacks an archive of `length` bytes from stdin into `$in`, and runs its script.
    fn archive_loader(&self, length: u64) -> String {
        // A payload for the work container may hold credentials, so it is unpacked in memory.
        let folder = if self.name == SIDECAR { "/ralph/private" } else { "/dev/shm" };
        format!(
            "in=$(mktemp -d {folder}/errand.XXXXXX) && trap 'rm -rf \"$in\"' EXIT && \
             head -c {length} | tar -xmf - -C \"$in\" && . \"$in/script\""
        )
    }

    async fn wait_until_lost(&self) -> Unavailable {
        let mut failed_reads = 0;
        loop {
            tokio::time::sleep(WATCH_INTERVAL).await;
            match self.cluster.get(self.pod).await.map(|pod| PodState::of(pod.as_ref(), self.name)) {
                Ok(PodState::Gone(how)) => return Unavailable::new(format!("the pod {} {how}", self.pod)),
                Ok(_) => failed_reads = 0,
                Err(error) => {
                    failed_reads += 1;
                    if failed_reads == MAX_FAILED_READS {
                        return error.into();
                    }
                }
            }
        }
    }

    /// Runs one of ralphd's own scripts, and passes its stdout to `on_stdout`. Returns its exit code and
    /// its stderr.
    pub async fn run_script(
        &self,
        payload: Payload,
        timeout: Duration,
        mut on_stdout: impl FnMut(&[u8]) -> anyhow::Result<()> + Send,
    ) -> anyhow::Result<(i32, String)> {
        let (output, mut chunks) = mpsc::channel::<(Stream, Bytes)>(16);
        let run = async {
            let command_io = CommandIo { output, stop: CancellationToken::new() };
            let (_, no_input) = mpsc::channel(1);
            let finished = tokio::time::timeout(timeout, self.run(payload, no_input, command_io)).await;
            anyhow::Ok(finished.map_err(|_| self.connection_error("no answer"))??)
        };
        let read = async {
            let mut stderr = Vec::new();
            while let Some((stream, chunk)) = chunks.recv().await {
                match stream {
                    Stream::Stdout => on_stdout(&chunk)?,
                    Stream::Stderr => append_to_tail(&mut stderr, &chunk),
                }
            }
            Ok(short_text(&stderr))
        };
        tokio::try_join!(run, read)
    }

    /// Like [`Self::run_script`], for a script that prints little.
    pub async fn run_short_script(&self, payload: Payload, timeout: Duration) -> anyhow::Result<ScriptOutput> {
        let mut stdout = Vec::new();
        let on_stdout = |chunk: &[u8]| {
            append_to_tail(&mut stdout, chunk);
            Ok(())
        };
        let (code, stderr) = self.run_script(payload, timeout, on_stdout).await?;
        Ok(ScriptOutput { code, stdout: short_text(&stdout), stderr })
    }
}

async fn forward(from: Option<impl AsyncRead + Unpin>, stream: Stream, to: &mpsc::Sender<(Stream, Bytes)>) {
    let Some(mut from) = from else { return };
    let mut buffer = BytesMut::with_capacity(64 << 10);
    while let Ok(1..) = from.read_buf(&mut buffer).await {
        let _ = to.send((stream, buffer.split().freeze())).await;
        buffer.reserve(16 << 10);
    }
}

/// Appends `chunk`, and keeps only the last [`MAX_OUTPUT`] bytes.
pub fn append_to_tail(tail: &mut Vec<u8>, chunk: &[u8]) {
    tail.extend(chunk);
    tail.drain(..tail.len().saturating_sub(MAX_OUTPUT));
}
