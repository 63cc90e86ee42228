//! A workspace's own network: when it starts and starts anew, and what each command may reach through it.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, bail};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::network_log::NetworkLog;
use crate::agent::ModelRoutes;
use crate::config::{Config, NetworkMode, SetupReach};
use crate::egress::{self, Allowlist, Gateway, Meter, Proxy, Refusal};
use crate::error::{Problem, Unavailable};
use crate::events::Events;
use crate::git::Oid;
use crate::process::{CommandSpec, NO_NETWORK};
use crate::sandbox::{Link, SlotNetwork};
use crate::sync::lock;
use crate::text;

/// Who is about to use the network.
pub enum Client<'a> {
    Setup,
    Check,
    Agent { routes: &'a ModelRoutes, meter: Arc<Meter> },
}

pub struct Network {
    /// `None` in the `host` mode, where this type does nothing.
    slot: Option<Arc<dyn SlotNetwork>>,
    events: Events,
    state: Mutex<State>,
    log: Arc<NetworkLog>,
}

#[derive(Default)]
struct State {
    link: Option<Arc<Link>>,
    /// Whether an agent or a check has been in the network, and may have left data or a bound port behind.
    is_used: bool,
    /// Whether the services may be gone or half filled. The next setup then starts the network anew.
    must_restart: bool,
    /// The tree whose `init` commands have filled the services.
    filled_from: Option<Oid>,
}

/// One command's use of the network. Dropping it closes the command's connections.
pub struct Session(Option<(Arc<Link>, AbortOnDropHandle<()>)>);

impl Network {
    pub fn new(slot: Option<Arc<dyn SlotNetwork>>, events: Events) -> Self {
        Self { slot, log: Arc::new(NetworkLog::new(events.clone())), events, state: Mutex::default() }
    }

    /// Takes the network of another sandbox. The last one must be stopped.
    pub(super) fn replace(&mut self, slot: Option<Arc<dyn SlotNetwork>>) {
        self.slot = slot;
        self.forget();
    }

    /// Starts the network if it is not up, and puts `command` into it.
    pub async fn connect(
        &self,
        config: &Config,
        client: Client<'_>,
        command: &mut CommandSpec,
        cancel: &CancellationToken,
    ) -> Result<Session> {
        if command.network == NO_NETWORK {
            return Ok(Session(None));
        }
        let Some(link) = self.start(config, cancel).await? else { return Ok(Session(None)) };
        command.network.clone_from(&link.network);
        let is_setup = matches!(client, Client::Setup);
        lock(&self.state).is_used |= !is_setup;
        let is_open =
            config.network_mode() == NetworkMode::Open || (is_setup && config.network.setup == SetupReach::Open);
        let mut allowlist =
            if is_open { Allowlist::any_host(&config.network) } else { Allowlist::named(&config.network) };
        let mut gateway = None;
        if let Client::Agent { routes, meter } = client {
            allowlist = allowlist.with_trusted(&routes.direct);
            gateway = Some(Gateway::new(&routes.gateway, meter));
        }
        let log = self.log.clone();
        let proxy = Proxy::new(allowlist, move |failure| log.request_failed(failure));
        let server = egress::serve(&link.tunnel, proxy, gateway);
        Ok(Session(Some((link, server))))
    }

    /// A sentence for each host that a command of this workspace was kept from.
    pub fn refusals(&self) -> BTreeSet<Refusal> {
        self.log.refusals()
    }

    pub(super) async fn start(&self, config: &Config, cancel: &CancellationToken) -> Result<Option<Arc<Link>>> {
        let Some(slot) = &self.slot else { return Ok(None) };
        {
            let mut state = lock(&self.state);
            if state.link.take_if(|link| link.tunnel.closed().is_cancelled()).is_some() {
                // Only `Workspace::set_up` can fill new services, so the step has to begin again.
                state.must_restart = true;
                bail!(relay_lost());
            }
            if state.link.is_some() {
                return Ok(state.link.clone());
            }
        }
        let began = Instant::now();
        let started = slot.start(cancel).await;
        let link = started.inspect_err(|error| self.log.service_failed(&Problem::from_error(error)))?;
        if !config.services.is_empty() {
            let names: Vec<&String> = config.services.keys().collect();
            self.events.info(format!("Started {} in {}", text::some_of(&names, 8), text::duration(began.elapsed())));
        }
        lock(&self.state).link = Some(link.clone());
        Ok(Some(link))
    }

    /// Logs and returns which service has ended, if one has.
    pub(super) async fn ended_service(&self) -> Option<Problem> {
        lock(&self.state).link.as_ref()?;
        let problem = self.slot.as_ref()?.ended_service().await?;
        self.log.service_failed(&problem);
        Some(problem)
    }

    pub(super) async fn needs_repair(&self) -> bool {
        let must_restart = {
            let state = lock(&self.state);
            state.must_restart || state.link.as_ref().is_some_and(|link| link.tunnel.closed().is_cancelled())
        };
        must_restart || self.ended_service().await.is_some()
    }

    /// Whether checks on `tree` would find the services as a new clone's are.
    pub(super) fn is_fresh_for(&self, tree: Oid) -> bool {
        let state = lock(&self.state);
        !state.is_used && state.filled_from.is_none_or(|filled_from| filled_from == tree)
    }

    /// Notes that the `init` commands of `tree` are about to run. Returns `false` if some have run already.
    pub(super) fn begin_filling(&self, tree: Oid) -> bool {
        let mut state = lock(&self.state);
        let is_empty = state.filled_from.is_none();
        state.filled_from.get_or_insert(tree);
        is_empty
    }

    pub(super) fn set_must_restart(&self, must_restart: bool) {
        lock(&self.state).must_restart = must_restart;
    }

    pub(super) async fn stop(&self) -> Result<()> {
        if let Some(slot) = &self.slot {
            // If this fails, it must be tried again before the services are trusted.
            self.set_must_restart(true);
            slot.stop().await?;
        }
        self.forget();
        Ok(())
    }

    /// Call this when the network is gone.
    pub(super) fn forget(&self) {
        *lock(&self.state) = State::default();
    }
}

impl Session {
    /// Awaits a command. If the relay is lost meanwhile, this cancels `stop`, and the command's end means nothing.
    pub async fn watch<T>(&self, stop: CancellationToken, run: impl Future<Output = Result<T>>) -> Result<T> {
        let Some((link, _)) = &self.0 else { return run.await };
        let closed = link.tunnel.closed();
        let stop_without_relay = async {
            closed.cancelled().await;
            stop.cancel();
            pending().await
        };
        let ended = tokio::select! {
            ended = run => ended?,
            never = stop_without_relay => never,
        };
        if closed.is_cancelled() {
            bail!(relay_lost());
        }
        Ok(ended)
    }
}

fn relay_lost() -> Unavailable {
    Unavailable::new("the relay of the slot's network has stopped")
}
