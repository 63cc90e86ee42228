//! The trait for running one command, in a container or as a host process. A runner knows nothing of git.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

pub use super::docker::Docker;
pub use super::docker::engine::Engine;
pub use super::host::HostRunner;
use super::network::SlotNetwork;
use crate::config::{Config, Mount, Tool};
pub use crate::error::Unavailable;
use crate::process::{CommandIo, CommandSpec};
pub use crate::process::{Exit, Stream};
use crate::text;

/// The home folder inside a container.
pub(super) const CONTAINER_HOME: &str = "/tmp/worker";

/// An id that tells this repository's containers and processes from those of other repositories.
pub(super) fn repository_id(root: &Path) -> String {
    text::digest([root.as_os_str().as_bytes()])[..10].to_owned()
}

/// Where on this machine's disk a command runs.
#[derive(Clone, Debug)]
pub struct RunLocation {
    pub slot: usize,
    /// The working directory. It has the same path inside and outside a container.
    pub directory: PathBuf,
    /// Everything that a container sees of the host, with absolute paths. The host runner ignores them.
    pub mounts: Vec<Mount>,
}

#[async_trait]
pub trait Runner: Send + Sync {
    /// Whether commands are isolated from the rest of the machine.
    fn is_isolated(&self) -> bool;

    /// A value that changes whenever the tools that commands see change: the image's id, or `host`.
    fn identity(&self) -> String;

    /// The uid and gid that must own the folders that commands write to, if they are not ralphd's own.
    fn owner(&self) -> Option<(u32, u32)>;

    /// Whether containers run in a virtual machine, which caches the folders that it shares with them.
    fn caches_files(&self) -> bool {
        false
    }

    /// A network of its own for `slot`, if the runner can make one.
    fn network(&self, _slot: usize, _config: &Config) -> Option<Arc<dyn SlotNetwork>> {
        None
    }

    /// What to say if `program` cannot be found.
    fn explain_missing(&self, program: &str) -> String {
        format!("{program}: command not found")
    }

    /// Runs a command. When this returns `Ok`, none of its processes is left.
    async fn run(
        &self,
        location: &RunLocation,
        command: CommandSpec,
        command_io: CommandIo,
    ) -> Result<Exit, Unavailable>;

    /// Runs a command on the user's terminal, and returns its exit code.
    async fn run_interactive(&self, location: &RunLocation, command: CommandSpec) -> Result<i32, Unavailable>;

    /// Ends what it keeps running for the next job.
    async fn go_idle(&self) -> Result<(), Unavailable> {
        Ok(())
    }

    /// Ends this repository's containers or processes, in one slot or in all, and returns their number.
    async fn sweep(&self, slot: Option<usize>) -> Result<usize, Unavailable>;
}

/// What to do if the image lacks an agent's `program`.
pub(super) fn how_to_install(program: &str) -> String {
    match program.parse::<Tool>() {
        Ok(tool) if !tool.needs_command() => format!("add it with `ralphd image build --agent {tool}`"),
        _ => "install it in .ralph/Dockerfile".to_owned(),
    }
}

/// Runs a short command, and returns its exit with all that it printed.
pub(super) async fn run_for_output(
    runner: &dyn Runner,
    location: &RunLocation,
    command: CommandSpec,
) -> Result<(Exit, String), Unavailable> {
    let (output, mut chunks) = mpsc::channel(64);
    let run = runner.run(location, command, CommandIo { output, stop: CancellationToken::new() });
    let read = async {
        let mut output = Vec::new();
        while let Some((_, chunk)) = chunks.recv().await {
            output.extend(chunk);
        }
        output
    };
    let (exit, output) = tokio::join!(run, read);
    Ok((exit?, String::from_utf8_lossy(&output).into_owned()))
}

// The names under which the integration tests import these three types.
pub use crate::process::{CommandIo as Wire, CommandSpec as Process};
pub use RunLocation as Place;
