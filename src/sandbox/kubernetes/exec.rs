//! Runs a parcel's script in a container, and notices when the pod or the connection goes meanwhile.

use std::future::pending;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::cluster::Cluster;
use super::condition::Condition;
use super::parcel::Parcel;
use super::{CLERK, said};
use crate::error::Unavailable;
use crate::process::{CommandIo, Stream};

/// A connection to a lost node stays open and silent, so the pod's status is read this often.
const LOOK_AT_POD: Duration = Duration::from_secs(10);
/// An API server that is away for this many looks has taken the connection with it.
const MAX_MISSED_LOOKS: u32 = 3;
/// The most that is kept of what our own scripts say.
const MAX_SAID: usize = 8 << 10;

/// One container of one pod.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub cluster: &'a Cluster,
    pub pod: &'a str,
    pub container: &'static str,
}

pub fn exit_code(status: Option<Status>) -> Result<i32, String> {
    let status = status.ok_or("it closed early")?;
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let causes = status.details.and_then(|details| details.causes).unwrap_or_default();
    let code = causes.into_iter().find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    code.and_then(|cause| cause.message?.parse().ok())
        .ok_or_else(|| said(status.message.unwrap_or_default().as_bytes()))
}

async fn forward(from: Option<impl AsyncRead + Unpin>, stream: Stream, to: &mpsc::Sender<(Stream, Bytes)>) {
    let Some(mut from) = from else { return };
    let mut buffer = BytesMut::with_capacity(64 << 10);
    while let Ok(1..) = from.read_buf(&mut buffer).await {
        let _ = to.send((stream, buffer.split().freeze())).await;
        buffer.reserve(16 << 10);
    }
}

pub fn keep_end(kept: &mut Vec<u8>, chunk: &[u8]) {
    kept.extend(chunk);
    kept.drain(..kept.len().saturating_sub(MAX_SAID));
}

impl Target<'_> {
    pub fn broken(&self, cause: impl std::fmt::Display) -> Unavailable {
        Unavailable::new(format!("the connection to the pod {} broke: {cause}", self.pod))
    }

    /// Returns the script's exit code. `wire.stop` sends it a line.
    pub async fn run(&self, parcel: Parcel, command_io: CommandIo) -> Result<i32, Unavailable> {
        let is_bare = parcel.is_bare;
        let (length, mut archive) = parcel.seal().map_err(|error| self.broken(error))?;
        // What goes to the work container may hold credentials, and stays in memory.
        let folder = if self.container == CLERK { "/ralph/private" } else { "/dev/shm" };
        let opener = match is_bare {
            true => format!("eval \"$(head -c {length})\""),
            false => format!(
                "in=$(mktemp -d {folder}/errand.XXXXXX) && trap 'rm -rf \"$in\"' EXIT && \
                 head -c {length} | tar -xmf - -C \"$in\" && . \"$in/script\""
            ),
        };
        let mut process = self.cluster.exec(self.pod, self.container, &opener, false).await?;
        let (stdin, stdout, stderr) = (process.stdin(), process.stdout(), process.stderr());
        let status = process.take_status().ok_or_else(|| self.broken("it has no status"))?;
        let CommandIo { output, stop } = &command_io;
        let talk = async {
            let mut stdin = stdin;
            // If a write fails, the status says why.
            if let Some(stdin) = &mut stdin
                && tokio::io::copy(&mut archive, stdin).await.is_ok()
            {
                stop.cancelled().await;
                let _ = stdin.write_all(b"\n").await;
            }
            pending().await
        };
        let listen = async {
            tokio::join!(status, forward(stdout, Stream::Stdout, output), forward(stderr, Stream::Stderr, output)).0
        };
        tokio::select! {
            status = listen => exit_code(status).map_err(|cause| self.broken(cause)),
            trouble = self.disappears() => Err(trouble),
            never = talk => never,
        }
    }

    async fn disappears(&self) -> Unavailable {
        let mut missed = 0;
        loop {
            tokio::time::sleep(LOOK_AT_POD).await;
            match self.cluster.get(self.pod).await.map(|pod| Condition::of(pod.as_ref(), self.container)) {
                Ok(Condition::Gone(how)) => return Unavailable::new(format!("the pod {} {how}", self.pod)),
                Ok(_) => missed = 0,
                Err(refusal) if missed + 1 == MAX_MISSED_LOOKS => return refusal.into(),
                Err(_) => missed += 1,
            }
        }
    }

    /// Runs a script of ours, whose stdout goes to `keep`. Returns its exit code and its stderr.
    pub async fn ask(
        &self,
        parcel: Parcel,
        limit: Duration,
        mut keep: impl FnMut(&[u8]) -> anyhow::Result<()> + Send,
    ) -> anyhow::Result<(i32, String)> {
        let (output, mut chunks) = mpsc::channel::<(Stream, Bytes)>(16);
        let run = async {
            let run =
                tokio::time::timeout(limit, self.run(parcel, CommandIo { output, stop: CancellationToken::new() }));
            anyhow::Ok(run.await.map_err(|_| self.broken("no answer"))??)
        };
        let read = async {
            let mut complaints = Vec::new();
            while let Some((stream, chunk)) = chunks.recv().await {
                match stream {
                    Stream::Stdout => keep(&chunk)?,
                    Stream::Stderr => keep_end(&mut complaints, &chunk),
                }
            }
            Ok(said(&complaints))
        };
        tokio::try_join!(run, read)
    }

    /// The same for a script that says little. Returns its exit code, its stdout and its stderr.
    pub async fn ask_briefly(&self, parcel: Parcel, limit: Duration) -> anyhow::Result<(i32, String, String)> {
        let mut answer = Vec::new();
        let keep = |chunk: &[u8]| {
            keep_end(&mut answer, chunk);
            Ok(())
        };
        let (code, complaints) = self.ask(parcel, limit, keep).await?;
        Ok((code, said(&answer), complaints))
    }
}
