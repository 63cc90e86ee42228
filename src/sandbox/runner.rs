//! Runs one command to its end, in a container or as a plain process. Knows nothing of git.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

pub use super::docker::Docker;
pub use super::docker::engine::Engine;
pub use super::host::Host;
use crate::config::Mount;
pub use crate::error::Unavailable;
use crate::process::{CommandIo, CommandSpec};
pub use crate::process::{Exit, Stream};
use crate::text;

/// The home folder inside a container.
pub(super) const CONTAINER_HOME: &str = "/tmp/worker";

/// Tells this repository's containers and processes from another's.
pub(super) fn repository_id(root: &Path) -> String {
    text::digest([root.as_os_str().as_bytes()])[..10].to_owned()
}

/// Where on this machine's disk a command runs.
#[derive(Clone, Debug)]
pub struct RunLocation {
    pub slot: usize,
    /// The working directory: the same path inside and outside a container.
    pub directory: PathBuf,
    /// All that a container sees of the host, with absolute paths. A host process ignores them.
    pub mounts: Vec<Mount>,
}

#[async_trait]
pub trait Runner: Send + Sync {
    /// Whether commands are kept from the rest of the machine.
    fn is_isolated(&self) -> bool;

    /// Changes when the tools that commands see change: the image's id, or `host`.
    fn identity(&self) -> String;

    /// The uid and gid that must own what commands write to, where they are not ours.
    fn owner(&self) -> Option<(u32, u32)>;

    /// Runs a command. When this returns `Ok`, no process of it is left.
    async fn run(&self, place: &RunLocation, process: CommandSpec, command_io: CommandIo) -> Result<Exit, Unavailable>;

    /// Runs a command on the user's terminal, and returns its exit code.
    async fn run_interactive(&self, place: &RunLocation, process: CommandSpec) -> Result<i32, Unavailable>;

    /// Ends what this repository left running, in one slot or in all, and returns how many.
    async fn sweep(&self, slot: Option<usize>) -> Result<usize, Unavailable>;
}

// The names under which the integration tests import these three types.
pub use crate::process::{CommandIo as Wire, CommandSpec as Process};
pub use RunLocation as Place;
