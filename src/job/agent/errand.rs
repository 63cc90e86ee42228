//! Runs an agent outside any job, to edit a few files. Its other work is thrown away.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, Result, bail};
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::dialogue::run_cli;
use super::transcript::Transcript;
use crate::agent::{self, Choice, Ending, Request, WriteBack};
use crate::config::Stage;
use crate::egress::Meter;
use crate::error::Problem;
use crate::job::workspace::watchdog::{self, Limits};
use crate::job::workspace::{Client, Workspace};
use crate::process::CommandIo;
use crate::redact::Secrets;
use crate::sandbox::AgentInput;
use crate::state::Store;

/// The value of `$RALPH_STAGE`, and the name of the run files in `state/`.
const STAGE: &str = "assist";

/// Returns `files` as the agent left them.
pub async fn run_errand(
    workspace: &Workspace,
    store: &Store,
    prompt: String,
    files: Vec<(PathBuf, Vec<u8>)>,
    cancel: &CancellationToken,
) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    let config = workspace.config();
    let sandbox = workspace.sandbox();
    let host = workspace.host();
    agent::check_models(config)?;
    let choice = Choice::usual(config, host, Stage::Fix);
    agent::access(config, host, &choice, workspace.is_isolated())?;
    let mut launch = agent::launch(&Request {
        config,
        host,
        program: &choice.program,
        model: choice.model.as_deref(),
        is_isolated: workspace.is_isolated(),
        budget_usd: config.limits.usd_per_prd,
        state_dir: &sandbox.agent_dir(),
        work_dir: &sandbox.work_dir(),
    })?;
    let has_login = launch.write_back.as_mut().is_none_or(WriteBack::claim);
    if !has_login {
        bail!(Problem::new("another run is using the agent's login", "try again when that run has finished"));
    }
    sandbox.prepare_agent(AgentInput { work: files, private: std::mem::take(&mut launch.files) }).await?;

    let secrets = Secrets::new(agent::secrets(config, host));
    let mut transcript =
        Transcript::open(&store.file(STAGE), config.log.run_file_size, choice.tool(), &secrets, workspace.events())?;
    let mut command = workspace.agent_command(&launch, STAGE, prompt);
    let meter = Arc::new(Meter::new(config.clone(), choice.model.clone(), config.limits.usd_per_prd));
    let client = Client::Agent { routes: &launch.routes, meter: meter.clone() };
    let session = workspace.network.connect(config, client, &mut command, cancel).await?;
    let read = |stream, chunk: &[u8]| {
        transcript.read(stream, chunk);
        transcript.has_result()
    };
    let limits = Limits::for_agent(&config.limits);
    let start = |io: CommandIo| session.watch(io.stop.clone(), run_cli(sandbox, &choice, command, io));
    let (exit, killed) = watchdog::follow(sandbox, &limits, cancel, start, read).await;
    drop(session);
    if let Some(login) = &launch.write_back
        && let Some(bytes) = sandbox.agent_file(&login.from).await
    {
        login.save(&bytes)?;
    }
    let ending = Ending { code: exit?.code, stopped: killed.is_some(), changed: true, now: Timestamp::now() };
    if let Some(usd) = meter.complete(transcript.finish(ending).usage, None).cost_usd {
        workspace.events().info(format!("The agent's run cost ${usd:.2}"));
    }
    if cancel.is_cancelled() {
        bail!("interrupted");
    }
    let output = sandbox.collect().await?.context("the sandbox was lost during the agent's run")?;
    if output.files.values().any(|bytes| secrets.found_in(bytes)) {
        bail!(Problem::new("the agent wrote one of your secrets into a file, so nothing is kept", "try again"));
    }
    Ok(output.files)
}
