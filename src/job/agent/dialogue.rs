//! Runs an agent's CLI in the sandbox. An ACP agent is talked to meanwhile, and any other gets its prompt on stdin.

use std::time::Duration;

use anyhow::Result;
use bytes::{Bytes, BytesMut};
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::codec::{Decoder, LinesCodec};
use tokio_util::sync::CancellationToken;

use super::transcript::MAX_LINE;
use crate::agent::Choice;
use crate::agent::acp::{self, Turn};
use crate::config::Tool;
use crate::process::{CommandIo, CommandSpec, Exit, LiveInput, Stream};
use crate::sandbox::Sandbox;

/// How long an ACP agent has to answer a cancel, and to exit once its input is closed.
const GRACE: Duration = Duration::from_secs(2);

pub async fn run_cli(sandbox: &dyn Sandbox, choice: &Choice, command: CommandSpec, io: CommandIo) -> Result<Exit> {
    if choice.tool() == Tool::Acp {
        run_acp(sandbox, choice, command, io).await
    } else {
        sandbox.run_agent(command, io).await
    }
}

async fn run_acp(sandbox: &dyn Sandbox, choice: &Choice, mut command: CommandSpec, io: CommandIo) -> Result<Exit> {
    let prompt = String::from_utf8(std::mem::take(&mut command.stdin))?;
    let turn = Turn { prompt, work_dir: sandbox.work_dir(), model: choice.model.clone() };
    let (to_agent, input) = mpsc::channel(16);
    let (to_client, from_agent) = mpsc::channel(16);
    let (output, chunks) = mpsc::channel(16);
    let (stop, exited) = (CancellationToken::new(), CancellationToken::new());
    command.live_input = Some(LiveInput::new(input));

    let relay = relay_output(chunks, &io, to_client, to_agent.downgrade());
    let run = async {
        let exit = sandbox.run_agent(command, CommandIo { output, stop: stop.clone() }).await;
        exited.cancel();
        exit
    };
    let talk = async {
        let give_up = async {
            exited.run_until_cancelled(io.stop.cancelled()).await;
            sleep(GRACE).await;
        };
        let ended = tokio::select! {
            ended = acp::converse(turn, from_agent, to_agent, io.stop.clone()) => ended,
            () = give_up => Err(None),
        };
        if let Err(Some(line)) = &ended {
            io.send(Stream::Stdout, format!("\n{line}\n").into()).await;
        }
        let stays = exited.run_until_cancelled(io.stop.run_until_cancelled(sleep(GRACE))).await.is_some();
        if stays {
            stop.cancel();
        }
        ended.is_ok()
    };
    let (exit, (), has_ended_turn) = tokio::join!(run, relay, talk);
    let exit = exit?;
    // Such an agent is a server, so its own exit code says little about its work.
    let code = match (has_ended_turn, exit.code) {
        (true, _) => 0,
        (false, code) if code == 0 || stop.is_cancelled() => 1,
        (false, code) => code,
    };
    Ok(Exit { code, ..exit })
}

/// Passes all output on to `io`, and the messages in it to the client.
async fn relay_output(
    mut chunks: mpsc::Receiver<(Stream, Bytes)>,
    io: &CommandIo,
    to_client: mpsc::Sender<String>,
    to_agent: mpsc::WeakSender<String>,
) {
    let mut codec = LinesCodec::new_with_max_length(MAX_LINE);
    let mut buffer = BytesMut::new();
    while let Some((stream, chunk)) = chunks.recv().await {
        if stream == Stream::Stdout {
            buffer.extend_from_slice(&chunk);
        }
        io.send(stream, chunk).await;
        while let Some(line) = codec.decode(&mut buffer).transpose() {
            // Agents also print banners and logs here.
            let Some(message) = line.ok().filter(|line| line.trim_start().starts_with('{')) else { continue };
            // An agent that reads no answers must not fill the daemon's memory with them.
            if let Some(answers) = to_agent.upgrade() {
                let _ = io.stop.run_until_cancelled(answers.reserve()).await;
            }
            let _ = to_client.send(message).await;
        }
    }
}
