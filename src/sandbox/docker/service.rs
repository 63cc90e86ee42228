//! The container of one service: whether it is ready, whether it has ended, and the end of its log.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bollard::exec::StartExecResults;
use bollard::models::{ContainerCreateBody, ExecConfig};
use futures_util::StreamExt;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::container::Container;
use crate::error::{Problem, Unavailable};
use crate::process::NOT_FOUND;
use crate::sandbox::network::service_problem;
use crate::sandbox::runner::Engine;
use crate::sync::lock;
use crate::text;

const POLL_INTERVAL: Duration = Duration::from_millis(150);
/// How long the last output of a container that has ended may take to arrive.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);
/// A service without a `ready` command counts as ready once it has run for this long.
const SETTLING_TIME: Duration = Duration::from_secs(2);
const MAX_TAIL: usize = 4 << 10;

/// The last bytes of some output. Clones share them.
#[derive(Clone, Default)]
pub struct OutputTail(Arc<Mutex<Vec<u8>>>);

impl OutputTail {
    pub fn push(&self, chunk: &[u8]) {
        let mut tail = lock(&self.0);
        tail.extend_from_slice(chunk);
        let excess = tail.len().saturating_sub(MAX_TAIL);
        tail.drain(..excess);
    }

    pub fn text(&self) -> String {
        text::plain(String::from_utf8_lossy(&lock(&self.0)).trim()).into_owned()
    }
}

pub struct RunningService {
    engine: Engine,
    name: String,
    container_id: String,
    log: OutputTail,
    log_ended: CancellationToken,
    _reader: AbortOnDropHandle<()>,
}

impl RunningService {
    pub async fn start(
        engine: &Engine,
        name: &str,
        container_name: &str,
        request: &ContainerCreateBody,
    ) -> Result<Self, Unavailable> {
        let start = async {
            let container = Container::create(engine, container_name, request).await?;
            let streams = container.attach(request).await?;
            container.start().await?;
            Ok((container.id().to_owned(), streams))
        };
        let refused =
            |error: Unavailable| Unavailable(service_problem(name, &format!("cannot start: {error}"), String::new()));
        let (container_id, mut streams) = start.await.map_err(refused)?;
        let (log, log_ended) = (OutputTail::default(), CancellationToken::new());
        let (tail, ended) = (log.clone(), log_ended.clone());
        let reader = tokio::spawn(async move {
            while let Some(Ok(frame)) = streams.output.next().await {
                tail.push(&frame.into_bytes());
            }
            ended.cancel();
        });
        let _reader = AbortOnDropHandle::new(reader);
        Ok(Self { engine: engine.clone(), name: name.to_owned(), container_id, log, log_ended, _reader })
    }

    pub async fn wait_until_ready(&self, ready: Option<&str>, limit: Duration) -> Result<(), Unavailable> {
        let Some(ready) = ready else {
            let _ = timeout(SETTLING_TIME, self.log_ended.cancelled()).await;
            return self.ending().await.map_or(Ok(()), |problem| Err(Unavailable(problem)));
        };
        let problem = |how: &str, output: &str| {
            Unavailable(service_problem(&self.name, how, format!("{}\n$ {ready}\n{output}", self.log.text())))
        };
        let mut last_output = String::new();
        let poll = async {
            loop {
                let (code, output) = self.exec(ready).await;
                if let Some(ended) = self.ending().await {
                    return Err(Unavailable(ended));
                }
                match code {
                    Some(0) => return Ok(()),
                    Some(NOT_FOUND) => {
                        return Err(problem("does not have a program that its `ready` command needs", &output));
                    }
                    _ => last_output = output,
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        let polled = timeout(limit, poll).await;
        polled
            .unwrap_or_else(|_| Err(problem(&format!("was not ready within {}", text::duration(limit)), &last_output)))
    }

    /// Runs `script` in the container. Returns its exit code if it has one, and what it or the engine said.
    async fn exec(&self, script: &str) -> (Option<i32>, String) {
        let client = self.engine.client();
        let request = ExecConfig {
            cmd: Some(["sh", "-c", script].map(String::from).into()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..ExecConfig::default()
        };
        let said = OutputTail::default();
        let run = async {
            let id = client.create_exec(&self.container_id, request).await?.id;
            if let StartExecResults::Attached { mut output, .. } = client.start_exec(&id, None).await? {
                while let Some(frame) = output.next().await {
                    said.push(&frame?.into_bytes());
                }
            }
            client.inspect_exec(&id).await
        };
        match run.await {
            Ok(ended) => {
                let code = ended.exit_code.filter(|_| ended.running != Some(true));
                (code.and_then(|code| code.try_into().ok()), said.text())
            }
            Err(error) => (None, error.to_string()),
        }
    }

    /// How the service has ended, if it has.
    pub async fn ending(&self) -> Option<Problem> {
        let details = Container::new(&self.engine, self.container_id.clone()).inspect().await;
        let how = match details.map(|details| details.state.unwrap_or_default()) {
            Ok(state) if state.running == Some(true) => return None,
            Ok(state) if state.oom_killed == Some(true) => format!("ran out of memory (services.{}.memory)", self.name),
            Ok(state) => format!("has stopped (exit {})", state.exit_code.unwrap_or_default()),
            Err(_) => "is gone".to_owned(),
        };
        let _ = timeout(OUTPUT_TIMEOUT, self.log_ended.cancelled()).await;
        Some(service_problem(&self.name, &how, self.log.text()))
    }
}
