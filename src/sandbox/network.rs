//! The trait for a slot's own network, with its relay and its services.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::egress::Tunnel;
use crate::error::{Problem, Unavailable};

/// What `hostname` prints in a slot's own network.
pub const SLOT_HOST_NAME: &str = "ralph-slot";
/// A database that makes its files can take half a minute on a busy machine.
const MAX_READY_TIME: Duration = Duration::from_secs(120);

/// A network that is up.
pub struct Link {
    pub tunnel: Tunnel,
    /// The value of `CommandSpec::network` for a command in it.
    pub network: String,
}

#[async_trait]
pub trait SlotNetwork: Send + Sync {
    /// Starts the relay, and waits until the services are ready. `cancel` ends that wait with an error.
    async fn start(&self, cancel: &CancellationToken) -> Result<Arc<Link>>;

    /// Says which service has ended since it was ready, if one has.
    async fn ended_service(&self) -> Option<Problem>;

    /// Removes the services with their data. A pod loses its files too, and `Sandbox::take_loss` then says so.
    async fn stop(&self) -> Result<()>;
}

/// How long a service may take until it is ready.
pub(super) fn ready_timeout(config: &Config) -> Duration {
    config.limits.step.0.min(MAX_READY_TIME)
}

/// `how` continues "the service NAME".
pub(super) fn service_problem(name: &str, how: &str, log: String) -> Problem {
    let hint = format!("check [services.{name}] in .ralph/config.toml");
    Problem::new(format!("the service {name} {how}"), hint).with_output(log)
}

pub(super) fn interrupted() -> Unavailable {
    Unavailable::new("the start of the slot's network was interrupted")
}

pub(super) fn relay_error(cause: &str) -> Unavailable {
    Unavailable::new(format!("the relay of the slot's network did not start: {cause}"))
}
